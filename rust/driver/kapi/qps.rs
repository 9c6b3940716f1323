// SPDX-License-Identifier: GPL-2.0

//! A kernel caller's QPs, from their making until they may go back.

use crate::{
    api::{event::ConnDetails, request::Qps},
    proto::{Instant, Millis, Qpn, MAX_LANES},
    util::index,
};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::Arc,
};
use rdma::{cm::QpAttr, AhAttr, Device, Gid, GidAttr, RemoteEnd};
use ulp::{Cookie, LentQp, Ulp};

/// When QPs may go back, and a number that no others have.
type Due = (Instant, u64);
/// With the index of their device.
type Lanes = (u32, KVec<LentQp>);

/// The GID entry that an event names, if that is still as it was.
pub(super) fn source_of(device: &Device, details: &ConnDetails<'_>) -> Option<GidAttr> {
    let entry = device
        .port(details.port.num)?
        .gid_at(details.qp.sgid_index)?;
    (entry.gid().0 == details.qp.sgid).then_some(entry)
}

/// The QPs of one exchange, a lane each.
pub(super) struct QpSet {
    pub(super) device: u32,
    qps: KVec<LentQp>,
    /// Its place among those that rest.
    place: RBTreeNodeReservation<Due, Lanes>,
}

impl QpSet {
    /// Has the caller make them, and gives them in INIT with their receives posted.
    pub(super) fn new(
        ulp: &Arc<Ulp>,
        view: &mut ulp::Conn,
        device: &Device,
        pkey_index: u16,
    ) -> Result<Self> {
        let place = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let mut qps = KVec::with_capacity(view.lanes.into(), GFP_KERNEL)?;
        for _ in 0..view.lanes {
            let mut qp = ulp.create_qp(view, device)?;
            qp.modify_init(view.port_num, pkey_index)?;
            qp.post_receives()?;
            qps.push(qp, GFP_KERNEL)?;
        }
        Ok(Self {
            device: device.index(),
            qps,
            place,
        })
    }

    /// What an offer or an accept says of them.
    pub(super) fn describe(&self) -> Qps {
        Qps {
            qpns: self.qps.iter().map(|qp| Qpn::new(qp.number())).collect(),
            srq: self.qps.iter().any(|qp| qp.has_srq()),
            ..Qps::default()
        }
    }

    pub(super) fn cookies(&self) -> [Cookie; MAX_LANES] {
        core::array::from_fn(|lane| self.qps.get(lane).map(LentQp::cookie).unwrap_or_default())
    }

    /// Takes them to RTS. As in rdma_cm, the passive side does so before it replies, so that it can
    /// answer data that overtakes the RTU.
    pub(super) fn connect(&mut self, source: &GidAttr, details: &ConnDetails<'_>) -> Result {
        let it = &details.qp;
        let attr = QpAttr {
            address: AhAttr {
                flow_label: it.flow_label,
                dlid: it.dlid,
                dmac: it.dmac,
                is_global: it.is_global,
                hop_limit: it.hop_limit,
                traffic_class: it.traffic_class,
                sl: it.sl,
                src_path_bits: it.src_path_bits,
                static_rate: it.static_rate,
            },
            sq_psn: it.sq_psn,
            path_mtu: it.path_mtu,
            timeout: it.timeout,
            retry_cnt: it.retry_cnt,
            rnr_retry: it.rnr_retry,
            max_rd_atomic: it.max_rd_atomic,
            max_dest_rd_atomic: it.max_dest_rd_atomic,
        };
        for (qp, qpn) in self.qps.iter_mut().zip(details.qpns[1].iter()) {
            let (gid, qpn, psn) = (Gid(it.dgid), qpn.get(), it.rq_psn);
            qp.modify_rts(source, &RemoteEnd { gid, qpn, psn }, &attr)?;
        }
        Ok(())
    }

    pub(super) fn stop(&mut self) {
        self.qps.iter_mut().for_each(LentQp::stop);
    }
}

/// Spent QPs. A late request may still name them, and would end the next connection that had
/// their numbers.
pub(super) struct Resting {
    by_due: RBTree<Due, Lanes>,
    serial: u64,
}

impl Resting {
    pub(super) fn new() -> Self {
        Self {
            by_due: RBTree::new(),
            serial: 0,
        }
    }

    pub(super) fn add(&mut self, sets: KVec<QpSet>, linger: Millis) {
        let due = Instant(kext::now_ms()).after(linger);
        for QpSet { device, qps, place } in sets {
            self.serial += 1;
            self.by_due
                .insert(place.into_node((due, self.serial), (device, qps)));
        }
    }

    /// Gives back those whose time is over, and says how long the next have left.
    pub(super) fn expire(&mut self) -> Option<Millis> {
        loop {
            let (first, now) = (self.by_due.cursor_front_mut()?, Instant(kext::now_ms()));
            let (due, _) = *first.current().0;
            if due > now {
                return Some(now.until(due));
            }
            first.remove_current();
            kext::cond_resched();
        }
    }

    /// Gives back those of one device, or of all, at once.
    pub(super) fn clear(&mut self, device: Option<u32>) {
        index::retain(self.by_due.cursor_front_mut(), |_, (theirs, _)| {
            kext::cond_resched();
            Some(device.is_some_and(|device| device != *theirs))
        });
    }
}
