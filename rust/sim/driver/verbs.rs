// SPDX-License-Identifier: GPL-2.0

//! An HCA as the RDMA core sees it.

use ibdevsim_subnet::{Gid, Lid, Mad, Port, Qpn, Slot};
use kernel::prelude::*;
use kernel::rbtree::RBTreeNode;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use provider::{
    Access, AhAttr, AhId, Capacity, Completion, CompletionRing, CqId, CqNotify, Handle, Key,
    Limits, PdId, Provider, QpAttr, QpInitAttr, QpModify, QpType, RecvRing, Request, SendRequest,
    SendRing, SrqAttr, SrqId, Umem,
};

use crate::context::{Context, Mr};
use crate::hca::{Hca, MAX_ATTACHMENTS};
use crate::table::{Reserved, MAX_OBJECTS};
use crate::{cq::Cq, name::Name, qp::Qp, queue::WorkQueue};
use crate::{rc::MAX_MESSAGE, schedule::Schedule, simulator::Simulator, srq::Srq};

/// How many packets a process sends itself when it rings the doorbell. A process that spins on
/// its CQ would otherwise keep the thread waiting for the CPU.
const DOORBELL_PACKETS: usize = 64;

/// A slot of the switch, and the HCA in it.
pub(crate) struct Device {
    pub(crate) sim: Arc<Simulator>,
    pub(crate) slot: Slot,
    /// How long a QP command takes, in microseconds.
    pub(crate) command_us: Atomic<u32>,
}

impl Device {
    pub(crate) fn new(sim: Arc<Simulator>, name: Name) -> Result<Self> {
        let mut hca = Some(Hca::new(name)?);
        let Some(slot) = sim.with(|fabric| fabric.add(&mut hca)) else {
            pr_info!("all {} ports of the switch are in use\n", Slot::COUNT);
            return Err(ENOSPC);
        };
        let command_us = Atomic::new(0);
        Ok(Self {
            sim,
            slot,
            command_us,
        })
    }

    /// Stands for the firmware, which works on several commands at once.
    fn await_command(&self) {
        if let microseconds @ 1.. = self.command_us.load(Relaxed) {
            provider::thread::sleep(microseconds);
        }
    }

    pub(crate) fn hca<R>(&self, f: impl FnOnce(&mut Hca) -> Result<R>) -> Result<R> {
        self.sim
            .with(|fabric| f(fabric.hca(self.slot).ok_or(ENODEV)?))
    }

    fn qp<R>(&self, qpn: Qpn, f: impl FnOnce(&mut Qp, &mut Context<'_>) -> Result<R>) -> Result<R> {
        self.sim.with(|fabric| {
            let (qp, mut cx) = fabric.qp(self.slot, qpn).ok_or(EINVAL)?;
            f(qp, &mut cx)
        })
    }

    /// Flushes the kernel's RC QPs, as a driver does whose card has gone.
    ///
    /// IPoIB stops polling before it is removed. With a send still under way, it then destroys
    /// its CQs before that QP, and leaks them.
    pub(crate) fn fail_kernel_connections(&self) {
        let first_from = |number| self.hca(|hca| Ok(hca.qps.first_from(number)));
        let mut next = 0;
        while let Ok(Some(number)) = first_from(next) {
            // It may have been destroyed meanwhile.
            let _ = self.qp(Qpn(number), |qp, cx| {
                if qp.init.kind == QpType::Rc && matches!(qp.sends, WorkQueue::Kernel(_)) {
                    qp.fail(cx);
                }
                Ok(())
            });
            next = number + 1;
        }
    }

    fn cq<R>(&self, id: CqId, f: impl FnOnce(&mut Cq) -> R) -> Option<R> {
        self.sim
            .with(|fabric| fabric.hca(self.slot)?.objects.cqs.get_mut(id.0).map(f))
    }

    fn srq<R>(&self, id: SrqId, f: impl FnOnce(&mut Srq) -> Result<R>) -> Result<R> {
        self.hca(|hca| f(hca.objects.srqs.get_mut(id.0).ok_or(EINVAL)?))
    }

    /// Takes an object out under the lock, and drops it outside.
    fn destroy<T>(&self, take: impl FnOnce(&mut Hca, &mut Schedule) -> Option<T>) {
        drop(self.sim.with(|fabric| {
            let (hca, schedule) = fabric.hca_and_schedule(self.slot)?;
            take(hca, schedule)
        }));
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        drop(self.sim.with(|fabric| fabric.remove(self.slot)));
    }
}

impl Provider for Device {
    const LIMITS: Limits = Limits {
        objects: MAX_OBJECTS,
        requests: (1 << 15) - 1,
        completions: (1 << 20) - 1,
        attachments: MAX_ATTACHMENTS,
        reads: 16,
        message: MAX_MESSAGE,
    };

    fn with_port<R>(&self, f: impl FnOnce(&mut Port) -> R) -> Result<R> {
        self.sim
            .with(|fabric| fabric.subnet.port_mut(self.slot).map(f).ok_or(ENODEV))
    }

    fn set_node_desc(&self, description: &[u8; 64]) {
        self.sim
            .with(|fabric| fabric.subnet.describe(self.slot, description));
    }

    fn process_mad(&self, mad: &mut Mad) -> bool {
        self.sim
            .with(|fabric| fabric.subnet.ask_hca(self.slot, mad))
    }

    fn create_ah(&self, pd: PdId, address: AhAttr) -> Result<AhId> {
        let mut new = Reserved::new((pd, address))?;
        self.hca(|hca| hca.objects.ahs.insert(&mut new).map(AhId))
    }

    fn destroy_ah(&self, ah: AhId) {
        self.destroy(|hca, _| hca.objects.ahs.remove(ah.0));
    }

    fn reg_mr(&self, pd: PdId, memory: Umem, start: u64, access: Access) -> Result<Key> {
        let mut new = Reserved::new(Mr {
            pd,
            memory,
            start,
            access,
        })?;
        self.hca(|hca| hca.objects.mrs.insert(&mut new).map(Key))
    }

    fn dereg_mr(&self, key: Key) {
        self.destroy(|hca, _| hca.objects.mrs.remove(key.0));
    }

    fn create_cq(&self, handle: Handle, size: u32, ring: Option<CompletionRing>) -> Result<CqId> {
        let mut new = Reserved::new(Cq::new(handle, size, ring)?)?;
        self.hca(|hca| hca.objects.cqs.insert(&mut new).map(CqId))
    }

    fn destroy_cq(&self, cq: CqId) {
        self.destroy(|hca, schedule| {
            hca.objects.cqs.get_mut(cq.0)?.events.cancel(schedule);
            hca.objects.cqs.remove(cq.0)
        });
    }

    fn poll_cq(&self, cq: CqId) -> Option<Completion> {
        self.cq(cq, Cq::poll)?
    }

    fn req_notify_cq(&self, cq: CqId, arm: CqNotify) -> bool {
        self.cq(cq, |cq| cq.arm(arm)).unwrap_or(false)
    }

    fn create_srq(
        &self,
        handle: Handle,
        pd: PdId,
        capacity: Capacity,
        ring: Option<RecvRing>,
    ) -> Result<SrqId> {
        let mut new = Reserved::new(Srq::new(handle, pd, capacity, ring)?)?;
        self.hca(|hca| hca.objects.srqs.insert(&mut new).map(SrqId))
    }

    fn destroy_srq(&self, srq: SrqId) {
        self.destroy(|hca, schedule| {
            hca.objects.srqs.get_mut(srq.0)?.events.cancel(schedule);
            hca.objects.srqs.remove(srq.0)
        });
    }

    fn modify_srq(&self, srq: SrqId, limit: u32) -> Result {
        self.srq(srq, |srq| srq.set_limit(limit))
    }

    fn query_srq(&self, srq: SrqId) -> Result<SrqAttr> {
        self.srq(srq, |srq| Ok(srq.attr))
    }

    fn post_srq_recv(&self, srq: SrqId, request: Request) -> Result {
        self.srq(srq, |srq| srq.queue.push(request))
    }

    fn create_qp(
        &self,
        handle: Handle,
        init: QpInitAttr,
        send: Option<SendRing>,
        recv: Option<RecvRing>,
    ) -> Result<Qpn> {
        self.await_command();
        let mut new = Reserved::new(Qp::new(handle, init, send, recv)?)?;
        self.hca(|hca| {
            let qpn = Qpn(match init.kind {
                QpType::Smi => hca.qps.insert_at(Qpn::SMI.0, &mut new),
                QpType::Gsi => hca.qps.insert_at(Qpn::GSI.0, &mut new),
                QpType::Rc | QpType::Ud => hca.qps.insert(&mut new),
            }?);
            hca.qps.get_mut(qpn.0).ok_or(EINVAL)?.qpn = qpn;
            Ok(qpn)
        })
    }

    fn destroy_qp(&self, qpn: Qpn) {
        self.await_command();
        self.destroy(|hca, schedule| {
            let qp = hca.qps.get_mut(qpn.0)?;
            qp.cancel(schedule);
            if qp.ever_attached {
                hca.mcast.detach_all(qpn);
            }
            hca.qps.remove(qpn.0)
        });
    }

    fn modify_qp(&self, qpn: Qpn, change: &QpModify<'_>) -> Result {
        self.await_command();
        self.qp(qpn, |qp, cx| qp.modify(cx, change))
    }

    fn query_qp(&self, qpn: Qpn) -> Result<(QpInitAttr, QpAttr)> {
        self.await_command();
        self.qp(qpn, |qp, _| Ok((qp.init, qp.attr)))
    }

    fn post_send(&self, qpn: Qpn, request: SendRequest) -> Result {
        self.qp(qpn, |qp, cx| {
            qp.post_send(cx, Some(request)).map(|()| qp.kick(cx))
        })
    }

    fn post_recv(&self, qpn: Qpn, request: Request) -> Result {
        self.qp(qpn, |qp, cx| qp.post_recv(cx, request))
    }

    fn doorbell(&self, qpn: Qpn) -> Result {
        self.qp(qpn, |qp, cx| qp.post_send(cx, None))?;
        if (0..DOORBELL_PACKETS).all(|_| self.sim.with(|fabric| fabric.send(self.slot, qpn))) {
            self.sim.with(|fabric| fabric.kick(self.slot, qpn));
        }
        Ok(())
    }

    fn attach_mcast(&self, qpn: Qpn, group: Gid, lid: Lid) -> Result {
        let node = RBTreeNode::new((group, lid, qpn), (), GFP_KERNEL)?;
        self.hca(|hca| {
            hca.qps.get_mut(qpn.0).ok_or(EINVAL)?.ever_attached = true;
            hca.mcast.attach(node)
        })
    }

    fn detach_mcast(&self, qpn: Qpn, group: Gid, lid: Lid) -> Result {
        self.hca(|hca| hca.mcast.detach(&(group, lid, qpn)))
    }
}
