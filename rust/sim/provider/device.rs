// SPDX-License-Identifier: GPL-2.0

//! A device with one InfiniBand port, and its registration.

use core::ptr::{self, NonNull};

use ibdevsim_subnet::{Gid, Guid, Lid, Mad, Port, Qpn};
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::{device, faux};

use crate::handle::Target;
use crate::work::KERNEL_KEY;
use crate::{c, ops, Access, AhAttr, Capacity, Completion, CompletionRing, Handle, Limits, PdId};
use crate::{
    QpAttr, QpInitAttr, QpModify, RecvRing, Request, SendRequest, SendRing, SrqAttr, Umem,
};

/// A driver's number for a CQ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CqId(pub u32);

/// A driver's number for an SRQ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SrqId(pub u32);

/// A driver's number for one of user space's address handles. It must not be 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct AhId(pub u32);

/// A memory region's L_Key and R_Key.
#[derive(Clone, Copy, Default, PartialEq, Eq, FromBytes, IntoBytes)]
#[repr(transparent)]
pub struct Key(pub u32);

/// Which entries of a CQ raise its next event.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CqNotify {
    /// Failures, and receives of solicited messages.
    Solicited,
    /// All.
    Any,
}

/// The verbs of a driver.
///
/// An object of user space comes with its rings, and the kernel's with none. The methods that
/// post, poll or arm, and [`Self::with_port`], must not sleep.
pub trait Provider: Send + Sync + 'static {
    /// The module that holds the driver.
    const MODULE: &'static ThisModule;
    /// The device's limits. The sizes of queues are checked before the driver is called.
    const LIMITS: Limits;

    /// Runs `f` on the port.
    fn with_port<R>(&self, f: impl FnOnce(&mut Port) -> R) -> Result<R>;
    /// Sets the NodeDescription.
    fn describe(&self, description: &[u8; 64]);
    /// Turns `mad` into its response, if it is for one of the device's own agents.
    fn answer(&self, mad: &mut Mad) -> bool;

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
    fn poll(&self, cq: CqId) -> Option<Completion>;
    /// Asks for one event, and says whether a kernel CQ holds entries already.
    fn arm(&self, cq: CqId, arm: CqNotify) -> bool;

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
    fn attach(&self, qpn: Qpn, group: Gid, lid: Lid) -> Result;
    /// Detaches it.
    fn detach(&self, qpn: Qpn, group: Gid, lid: Lid) -> Result;
}

/// What the core allocates for a device.
#[repr(C)]
struct Allocation<T> {
    device: c::ib_device,
    driver: *const T,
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

/// A registered device. Dropping it removes the device, without waiting for user space.
///
/// # Invariants
///
/// `device` was registered, and `_count` keeps its memory. It may have been unregistered since:
/// rdma_rxe does that to every device with its driver ID when it is unloaded.
pub struct Registration<T: Provider> {
    device: NonNull<c::ib_device>,
    handle: Handle,
    _count: ARef<device::Device>,
    driver: KBox<T>,
    /// IPoIB needs a parent for its netdev. It is last, to outlive its children.
    _parent: faux::Registration,
}

// SAFETY: Any thread may unregister a device, and `T` is `Send + Sync`.
unsafe impl<T: Provider> Send for Registration<T> {}
// SAFETY: A shared reference gives only `&T` and `&Handle`.
unsafe impl<T: Provider> Sync for Registration<T> {}

impl<T: Provider> Registration<T> {
    /// Registers a device. The core's clients use it before this returns.
    pub fn new(name: &CStr, parent: faux::Registration, guid: Guid, driver: T) -> Result<Self> {
        // The core would give such a name to `sscanf` and `snprintf` as their format.
        if name.to_bytes().contains(&b'%') {
            return Err(EINVAL);
        }
        let driver = KBox::new(driver, GFP_KERNEL)?;
        let mut description = [0; 64];
        description
            .iter_mut()
            .zip(name.to_bytes())
            .for_each(|(to, from)| *to = *from);
        driver.describe(&description);

        // SAFETY: The size is that of a struct which starts with an `ib_device`.
        let device = unsafe { c::ibdevsim_alloc_device(size_of::<Allocation<T>>()) };
        let device = NonNull::new(device).ok_or(ENOMEM)?;
        let raw = device.as_ptr();
        let parent_device: &faux::Device<device::Bound> = parent.as_ref();
        let parent_device: &device::Device<device::Bound> = parent_device.as_ref();
        // SAFETY: Nobody else knows the new device yet. A `Device` is a `struct device`.
        let count = unsafe {
            (*raw.cast::<Allocation<T>>()).driver = &*driver;
            (*c::ibdevsim_device(raw)).parent = ptr::from_ref(parent_device).cast_mut().cast();
            (*raw).node_type = c::RDMA_NODE_IB_CA as u8;
            (*raw).node_guid = guid.0.to_be();
            (*raw).node_desc = description;
            (*raw).phys_port_cnt = 1;
            (*raw).num_comp_vectors = 1;
            (*raw).local_dma_lkey = KERNEL_KEY.0;
            (*raw).uverbs_cmd_mask |=
                (1 << c::IB_USER_VERBS_CMD_POST_SEND) | (1 << c::IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);
            c::ib_set_device_ops(raw, &ops::table::<T>());
            device::Device::get_device(c::ibdevsim_device(raw))
        };
        let handle = Handle::new(Target::Device(raw)).and_then(|handle| {
            // SAFETY: The device is set up, `name` is no format, and `driver` is kept until the
            // device is unregistered.
            to_result(unsafe { c::ib_register_device(raw, name.as_char_ptr(), ptr::null_mut()) })
                .map(|()| handle)
        });
        // SAFETY: The device is allocated and not registered.
        let handle = handle.inspect_err(|_| unsafe { c::ib_dealloc_device(raw) })?;
        // SAFETY: `drop` revokes the handle before it lets go of `count`.
        unsafe { handle.open() };
        // INVARIANT: Just registered.
        Ok(Self {
            device,
            handle,
            _count: count,
            driver,
            _parent: parent,
        })
    }

    /// The driver.
    pub fn driver(&self) -> &T {
        &self.driver
    }

    /// The way to report changes of the port.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }
}

impl<T: Provider> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant the memory is valid. With `dealloc_driver` set, this does
        // nothing to a device that is already unregistered, and otherwise deallocates it too.
        unsafe { c::ib_unregister_device(self.device.as_ptr()) };
        self.handle.revoke();
    }
}
