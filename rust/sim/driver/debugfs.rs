// SPDX-License-Identifier: GPL-2.0

//! debugfs: lines of `key=value` words. The lock is taken for one line at a time.

use core::fmt::{self, Formatter};

use ibdevsim_subnet::{Mad, Qpn, Slot};
use kernel::debugfs::{Dir, File, Scope};
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::uaccess::UserSliceReader;
use provider::{QpState, QpType};

use crate::{hca::Hca, queue::WorkQueue, simulator::Simulator, stats::LogEntry};

pub(crate) struct RootFiles {
    _log: Pin<KBox<File<Arc<Simulator>>>>,
    dir: Dir,
}

pub(crate) type HcaFiles = Pin<KBox<Scope<HcaView>>>;

impl RootFiles {
    pub(crate) fn new(sim: Arc<Simulator>) -> Result<Self> {
        let dir = Dir::new(c"ibdevsim");
        // No HCA's name has a dot.
        let log = dir.read_write_callback_file(c"gsi.log", sim, &show_log, &clear_log);
        Ok(Self {
            _log: KBox::pin_init(log, GFP_KERNEL)?,
            dir,
        })
    }

    pub(crate) fn hca(&self, name: &CStr, sim: Arc<Simulator>, slot: Slot) -> Result<HcaFiles> {
        let files = self.dir.scope(HcaView { sim, slot }, name, |view, dir| {
            dir.read_callback_file(c"mads", view, &HcaView::mads);
            dir.read_callback_file(c"qps", view, &HcaView::qps);
            dir.read_callback_file(c"groups", view, &HcaView::groups);
        });
        KBox::pin_init(files, GFP_KERNEL)
    }
}

fn clear_log(sim: &Arc<Simulator>, _: &mut UserSliceReader) -> Result {
    sim.with(|fabric| fabric.log.clear());
    Ok(())
}

fn show_log(sim: &Arc<Simulator>, f: &mut Formatter<'_>) -> fmt::Result {
    for number in sim.with(|fabric| fabric.log.numbers()) {
        if let Some(entry) = sim.with(|fabric| fabric.log.get(number).cloned()) {
            writeln!(f, "seq={number} {entry}")?;
        }
    }
    Ok(())
}

impl fmt::Display for LogEntry {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        // `{:02x}` on each byte would make a full log take seconds to read under emulation.
        let mut hex = [0; 2 * Mad::SIZE];
        for (pair, byte) in hex.chunks_exact_mut(2).zip(self.mad.0) {
            pair.copy_from_slice(
                &[byte >> 4, byte & 15].map(|n| b"0123456789abcdef"[usize::from(n)]),
            );
        }
        write!(
            f,
            "us={} from={} to={} slid={} dlid={} pkey={:#06x} fault={} ",
            self.time.as_micros_ceil(),
            self.from,
            self.to
                .as_ref()
                .map_or(&"-" as &dyn fmt::Display, |name| name),
            self.lids.source.0,
            self.lids.destination.0,
            self.pkey.0,
            self.fault.map_or("none", |action| action.name()),
        )?;
        write!(
            f,
            "class={:#04x} method={:#04x} attr={:#06x} mad={}",
            self.mad.class(),
            self.mad.method(),
            self.mad.attribute(),
            core::str::from_utf8(&hex).unwrap_or_default(),
        )
    }
}

/// The HCA that a directory is about.
pub(crate) struct HcaView {
    sim: Arc<Simulator>,
    slot: Slot,
}

impl HcaView {
    fn hca<R>(&self, f: impl FnOnce(&Hca) -> Option<R>) -> Option<R> {
        self.sim.with(|fabric| f(fabric.hca(self.slot)?))
    }

    fn mads(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for count in (0..).map_while(|i| self.hca(|hca| hca.mad_counts.get(i))) {
            let (class, attr) = count.kind;
            write!(f, "class={class:#04x} attr={attr:#06x} ")?;
            writeln!(f, "sent={} received={}", count.sent, count.received)?;
        }
        Ok(())
    }

    fn groups(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut next = Default::default();
        while let Some((gid, lid, qpn)) = self.hca(|hca| hca.mcast.first_from(next)) {
            writeln!(f, "mgid={gid} mlid={:#06x} qpn={:#08x}", lid.0, qpn.0)?;
            next = (gid, lid, Qpn(qpn.0 + 1));
        }
        Ok(())
    }

    fn qps(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut next = 0;
        while let Some(number) = self.hca(|hca| hca.qps.first_from(next)) {
            self.qp(Qpn(number), f)?;
            next = number + 1;
        }
        Ok(())
    }

    fn qp(&self, qpn: Qpn, f: &mut Formatter<'_>) -> fmt::Result {
        let Some((kind, attr, owner, pkey, counts)) = self.sim.with(|fabric| {
            let (qp, cx) = fabric.qp(self.slot, qpn)?;
            let owner = match qp.sends {
                WorkQueue::Kernel(_) => "kernel",
                WorkQueue::User(_) => "user",
            };
            let pkey = cx.port.pkey(qp.attr.pkey_index)?;
            Some((qp.init.kind, qp.attr, owner, pkey, qp.counts))
        }) else {
            return Ok(());
        };
        let service = match kind {
            QpType::Smi => "SMI",
            QpType::Gsi => "GSI",
            QpType::Rc => "RC",
            QpType::Ud => "UD",
        };
        let state = match attr.state {
            QpState::Reset => "RESET",
            QpState::Init => "INIT",
            QpState::Rtr => "RTR",
            QpState::Rts => "RTS",
            QpState::SendError => "SQE",
            QpState::Error => "ERR",
        };
        write!(
            f,
            "qpn={:#08x} type={service} state={state} owner={owner} pkey={:#06x} \
             sent={} received={} dropped={}",
            qpn.0, pkey.0, counts.sent, counts.received, counts.dropped
        )?;
        if kind == QpType::Rc {
            let (peer, lid) = (attr.peer.0, attr.path.lid.0);
            write!(f, " peer={peer:#08x} dlid={lid} retries={}", counts.retries)?;
            write!(f, " rnr_timer={}", attr.rnr_timer)?;
        }
        writeln!(f)
    }
}
