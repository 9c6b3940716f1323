// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The steps that connect an RC QP, in a form that can wait for a worker.

use super::qp::{Ece, QpAttr, QpRef};
use crate::error::{Error, Result};
use crate::sys::threads::Threads;
use ibaccord_engine::Qpn;
use std::mem;

/// What the step to RTR needs, besides the attributes.
#[derive(Clone, Copy)]
pub(crate) struct Rtr {
    pub(crate) port_num: u8,
    pub(crate) peer: Qpn,
    pub(crate) peer_ece: Option<Ece>,
    pub(crate) min_rnr_timer: Option<u8>,
}

/// To RTR, to RTS, or both.
#[derive(Clone, Copy)]
pub(crate) struct Transition {
    pub(crate) attr: QpAttr,
    pub(crate) rtr: Option<Rtr>,
    pub(crate) rts: bool,
}

struct Task(QpRef<'static>, Transition);

// SAFETY: libibverbs' objects are not tied to a thread.
unsafe impl Send for Task {}
// SAFETY: One thread alone runs a task.
unsafe impl Sync for Task {}

impl Transition {
    pub(crate) fn apply(&self, qp: QpRef<'_>) -> Result<()> {
        if let Some(rtr) = self.rtr {
            rtr.peer_ece.map_or(Ok(()), |ece| qp.agree_ece(ece))?;
            qp.modify_rtr(&self.attr, rtr.port_num, rtr.peer, rtr.min_rnr_timer)?;
        }
        self.rts
            .then(|| qp.modify_rts(&self.attr))
            .unwrap_or(Ok(()))
    }

    /// Applies each to its QP, several at once. Gives the failures, by index.
    pub(crate) fn apply_all<'a>(
        threads: &Threads,
        all: impl Iterator<Item = (QpRef<'a>, Self)>,
    ) -> Vec<(usize, Error)> {
        let task = |(qp, transition)| {
            // SAFETY: The QP is used only until `run_all` returns, which is within `'a`.
            let qp = unsafe { mem::transmute::<QpRef<'a>, QpRef<'static>>(qp) };
            Task(qp, transition)
        };
        threads.run_all(all.map(task).collect(), |task| task.1.apply(task.0))
    }
}
