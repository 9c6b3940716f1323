// SPDX-License-Identifier: GPL-2.0

//! What a driver implements.

use ibdevsim_subnet::{Gid, Lid, Mad, Port, Qpn};
use kernel::prelude::*;

use crate::attr::{
    Access, AhAttr, AhId, Capacity, CqId, CqNotify, Key, Limits, PdId, QpInitAttr, SrqAttr, SrqId,
};
use crate::qp_attr::{QpAttr, QpModify};
use crate::rxe::{CompletionRing, RecvRing, SendRing};
use crate::work::{Request, SendRequest};
use crate::{c, completion::Completion, handle::Handle, memory::Umem};

/// The verbs of a driver.
///
/// An object of user space comes with its rings, and the kernel's with none. The methods that
/// post, poll or arm, and [`Self::with_port`], must not sleep.
pub trait Provider: Send + Sync + 'static {
    /// The device's limits. The sizes of queues are checked before the driver is called.
    const LIMITS: Limits;

    /// Runs `f` on the port.
    fn with_port<R>(&self, f: impl FnOnce(&mut Port) -> R) -> Result<R>;
    /// Sets the NodeDescription.
    fn set_node_desc(&self, description: &[u8; 64]);
    /// Turns `mad` into its response, if it is for one of the device's own agents.
    fn process_mad(&self, mad: &mut Mad) -> bool;

    /// Records an address for user space's datagrams.
    fn create_ah(&self, pd: PdId, address: AhAttr) -> Result<AhId>;
    /// Forgets it.
    fn destroy_ah(&self, ah: AhId);

    /// Makes a memory region, whose first byte has the address `start`.
    fn reg_mr(&self, pd: PdId, memory: Umem, start: u64, access: Access) -> Result<Key>;
    /// Destroys it.
    fn dereg_mr(&self, key: Key);

    /// Makes a CQ.
    fn create_cq(&self, handle: Handle, entries: u32, ring: Option<CompletionRing>)
        -> Result<CqId>;
    /// Destroys it.
    fn destroy_cq(&self, cq: CqId);
    /// Takes the oldest entry of a kernel CQ.
    fn poll_cq(&self, cq: CqId) -> Option<Completion>;
    /// Asks for one event, and says whether a kernel CQ holds entries already.
    fn req_notify_cq(&self, cq: CqId, arm: CqNotify) -> bool;

    /// Makes an SRQ.
    fn create_srq(
        &self,
        handle: Handle,
        pd: PdId,
        capacity: Capacity,
        ring: Option<RecvRing>,
    ) -> Result<SrqId>;
    /// Destroys it.
    fn destroy_srq(&self, srq: SrqId);
    /// Sets its limit.
    fn modify_srq(&self, srq: SrqId, limit: u32) -> Result;
    /// Its state.
    fn query_srq(&self, srq: SrqId) -> Result<SrqAttr>;
    /// Adds a request to a kernel SRQ.
    fn post_srq_recv(&self, srq: SrqId, request: Request) -> Result;

    /// Makes a QP.
    fn create_qp(
        &self,
        handle: Handle,
        init: QpInitAttr,
        send: Option<SendRing>,
        recv: Option<RecvRing>,
    ) -> Result<Qpn>;
    /// Destroys it.
    fn destroy_qp(&self, qpn: Qpn);
    /// Changes it.
    fn modify_qp(&self, qpn: Qpn, change: &QpModify<'_>) -> Result;
    /// Its state.
    fn query_qp(&self, qpn: Qpn) -> Result<(QpInitAttr, QpAttr)>;
    /// Adds a send request to a kernel QP. If it has buffers, it is signaled.
    fn post_send(&self, qpn: Qpn, request: SendRequest) -> Result;
    /// Adds a receive request to a kernel QP.
    fn post_recv(&self, qpn: Qpn, request: Request) -> Result;
    /// User space says that it has added to a QP's send ring.
    fn doorbell(&self, qpn: Qpn) -> Result;
    /// Attaches a UD QP to a group.
    fn attach_mcast(&self, qpn: Qpn, group: Gid, lid: Lid) -> Result;
    /// Detaches it.
    fn detach_mcast(&self, qpn: Qpn, group: Gid, lid: Lid) -> Result;
}

/// What the core allocates for a device.
#[repr(C)]
pub(crate) struct Allocation<T> {
    device: c::ib_device,
    pub(crate) driver: *const T,
}

/// The driver of a device.
///
/// # Safety
///
/// The core is calling one of the operations of `device`, which a `Registration<T>` made. The
/// result is not used after that call.
pub(crate) unsafe fn driver<'a, T>(device: *mut c::ib_device) -> &'a T {
    // SAFETY: The registration keeps the driver for as long as the core makes calls.
    unsafe { &*(*device.cast::<Allocation<T>>()).driver }
}
