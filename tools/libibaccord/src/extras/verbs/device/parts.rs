// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Makes a QP and its buffers, in any thread. Each part holds those that it rests on.
//!
//! In these structures, field order is teardown order.

use crate::error::Result;
use crate::extras::verbs::datagram::Target;
use crate::ffi;
use crate::sys::verbs::{Owned, Slots};
use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::Arc;

pub(super) struct Handles {
    pub(super) channel: Owned<ffi::ibv_comp_channel>,
    pub(super) pd: Owned<ffi::ibv_pd>,
    pub(super) context: Owned<ffi::ibv_context>,
}

pub(super) struct Cq {
    pub(super) cq: Owned<ffi::ibv_cq>,
    pub(super) free: AtomicUsize,
    /// The entries of destroyed QPs, which may be in use until the next poll.
    pub(super) owed: AtomicUsize,
    pub(super) handles: Arc<Handles>,
}

/// The SRQ that one QP uses, and its share of a CQ.
pub(super) struct Room {
    srq: Option<Arc<Owned<ffi::ibv_srq>>>,
    cq: Arc<Cq>,
    completions: usize,
    has_had_qp: bool,
}

impl Room {
    pub(super) fn take(
        cq: Arc<Cq>,
        completions: usize,
        srq: Option<Arc<Owned<ffi::ibv_srq>>>,
    ) -> Self {
        cq.free.fetch_sub(completions, Relaxed);
        Self {
            srq,
            cq,
            completions,
            has_had_qp: false,
        }
    }

    pub(super) fn has_srq(&self) -> bool {
        self.srq.is_some()
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        let count = if self.has_had_qp {
            &self.cq.owed
        } else {
            &self.cq.free
        };
        count.fetch_add(self.completions, Relaxed);
    }
}

pub(super) struct Buffers {
    /// None with an SRQ.
    pub(super) receives: Option<Slots>,
    pub(super) sends: Slots,
    /// The outstanding sends, oldest first, with the address handles of datagrams.
    pub(super) sending: VecDeque<Option<Arc<Owned<ffi::ibv_ah>>>>,
    /// The group that was sent to last. A peer's handle is not kept, since its MAC may change.
    pub(super) group: Option<(Target, Arc<Owned<ffi::ibv_ah>>)>,
    pub(super) next_send: usize,
}

/// A QP that is yet to be made.
pub(in crate::extras::verbs) struct Plan {
    pub(super) qp_type: ffi::ibv_qp_type::Type,
    /// Each is a depth, and the size of a slot.
    pub(super) sends: (usize, usize),
    pub(super) receives: (usize, usize),
    pub(super) room: Room,
}

/// A QP that its device has yet to hear of.
pub(in crate::extras::verbs) struct Parts {
    pub(in crate::extras::verbs) qp: Owned<ffi::ibv_qp>,
    pub(super) buffers: Buffers,
    pub(super) room: Room,
}

impl Plan {
    pub(in crate::extras::verbs) fn make(self) -> Result<Parts> {
        let Self {
            qp_type,
            sends,
            receives,
            mut room,
        } = self;
        let slots = |(depth, size)| Slots::new(&room.cq.handles.pd, depth, size);
        let buffers = Buffers {
            receives: room.srq.is_none().then(|| slots(receives)).transpose()?,
            sends: slots(sends)?,
            sending: VecDeque::new(),
            group: None,
            next_send: 0,
        };
        // SAFETY: The structure holds only numbers and raw pointers.
        let mut init: ffi::ibv_qp_init_attr = unsafe { mem::zeroed() };
        init.qp_type = qp_type;
        (init.send_cq, init.recv_cq) = (room.cq.cq.as_ptr(), room.cq.cq.as_ptr());
        init.sq_sig_all = 1;
        (init.cap.max_send_wr, init.cap.max_send_sge) = (sends.0 as u32, 1);
        match &room.srq {
            Some(srq) => init.srq = srq.as_ptr(),
            None => (init.cap.max_recv_wr, init.cap.max_recv_sge) = (receives.0 as u32, 1),
        }
        // SAFETY: The PD and all that `init` names are valid.
        let qp = unsafe {
            let qp = ffi::ibv_create_qp(room.cq.handles.pd.as_ptr(), &mut init);
            Owned::new(qp, ffi::ibv_destroy_qp, "ibv_create_qp")
        }?;
        room.has_had_qp = true;
        Ok(Parts { qp, buffers, room })
    }
}
