// SPDX-License-Identifier: GPL-2.0

//! RDMA devices.

use crate::{bindings, client::with_client, Port};
use core::ptr::NonNull;
use kernel::{
    container_of,
    prelude::*,
    sync::{
        aref::AlwaysRefCounted,
        atomic::{Atomic, AtomicFlag, Relaxed},
        Completion, Refcount,
    },
    types::Opaque,
};
use kext::{
    net::{Namespace, NamespaceId},
    work::Workqueue,
};

/// How many CM ids are destroyed at a time, for all their owners together.
const MAX_DESTROYING: u8 = 16;

/// Counts a port's events.
pub(crate) struct PortEvents {
    pub(crate) all: Atomic<u32>,
    pub(crate) of_lid: Atomic<u32>,
    /// Whether its first GID has been waited for in vain.
    pub(crate) lacks_gid: AtomicFlag,
}

/// A device that has not been removed. Its removal waits for every reference.
///
/// # Invariants
///
/// It belongs to a [`ClientData`]. `raw` and `sa_client` are registered while `users` is not zero.
///
/// # Examples
///
/// ```
/// use rdma::{Device, GidAttr};
///
/// // The entry holds a reference to the device, so drop it when the client is told to remove that.
/// fn first_gid(device: &Device) -> Option<GidAttr> {
///     device.ports().find(|port| port.is_active())?.default_gid()
/// }
/// ```
#[pin_data]
pub struct Device {
    raw: *mut bindings::ib_device,
    sa_client: *mut bindings::ib_sa_client,
    users: Refcount,
    #[pin]
    unused: Completion,
    /// Destroys its CM ids.
    workqueue: Workqueue,
    /// By port number.
    port_events: KVec<PortEvents>,
    #[pin]
    handler: Opaque<bindings::ib_event_handler>,
}

// SAFETY: Any thread may use a registered device, and the count is atomic.
unsafe impl Send for Device {}
// SAFETY: The core's functions do their own locking.
unsafe impl Sync for Device {}

// SAFETY: The `ClientData` frees the device only after the count has reached zero.
unsafe impl AlwaysRefCounted for Device {
    fn inc_ref(&self) {
        self.users.inc();
    }

    unsafe fn dec_ref(this: NonNull<Self>) {
        let this = this.as_ptr();
        // SAFETY: The caller gives up a reference. The device stays until `unused` is completed.
        unsafe {
            if (*this).users.dec_and_test() {
                (*this).unused.complete_all();
            }
        }
    }
}

impl Device {
    /// The C structure.
    pub fn as_raw(&self) -> *mut bindings::ib_device {
        self.raw
    }

    pub(crate) fn sa_client(&self) -> *mut bindings::ib_sa_client {
        self.sa_client
    }

    pub(crate) fn workqueue(&self) -> &Workqueue {
        &self.workqueue
    }

    /// The number by which user space knows it.
    pub fn index(&self) -> u32 {
        // SAFETY: The device is registered, so this does not change.
        unsafe { (*self.as_raw()).index }
    }

    /// Its name, padded with zeros. One that is being changed may be read half old and half new.
    pub fn name(&self) -> [u8; 64] {
        // SAFETY: The device is valid.
        let mut name = unsafe { (&raw const (*self.as_raw()).name).read_volatile() };
        let text = name.iter().take_while(|&&byte| byte != 0).count().min(63);
        name[text..].fill(0);
        name
    }

    /// Its CA GUID.
    pub fn node_guid(&self) -> u64 {
        // SAFETY: The device is registered, so this does not change.
        u64::from_be(unsafe { (*self.as_raw()).node_guid })
    }

    /// Whether it has rxe's driver ID. ibdevsim has it too, on InfiniBand.
    pub fn has_rxe_driver(&self) -> bool {
        // SAFETY: The device is registered, so this does not change.
        unsafe { (*self.as_raw()).ops.driver_id == bindings::rdma_driver_id_RDMA_DRIVER_RXE }
    }

    /// How many RDMA reads a QP can serve, and how many it can have out, as far as the CM can say.
    pub fn read_depths(&self) -> (u8, u8) {
        // SAFETY: The device is registered, so these do not change.
        let attrs = unsafe { &(*self.as_raw()).attrs };
        let capped = |depth| u8::try_from(depth).unwrap_or(u8::MAX);
        (
            capped(attrs.max_qp_rd_atom),
            capped(attrs.max_qp_init_rd_atom),
        )
    }

    /// Whether its QPs can serve an RDMA FLUSH, of either kind.
    pub fn can_flush(&self) -> bool {
        let kinds = bindings::ib_device_cap_flags_IB_DEVICE_FLUSH_GLOBAL
            | bindings::ib_device_cap_flags_IB_DEVICE_FLUSH_PERSISTENT;
        // SAFETY: The device is registered, so this does not change.
        unsafe { (*self.as_raw()).attrs.device_cap_flags & kinds as u64 != 0 }
    }

    /// The namespace that it belongs to.
    pub fn namespace(&self) -> NamespaceId {
        // SAFETY: The device is valid.
        NamespaceId::of(unsafe { bindings::accord_rdma_dev_net(self.as_raw()) })
    }

    /// Whether programs in `namespace` can use it.
    pub fn is_visible_in(&self, namespace: &Namespace) -> bool {
        // SAFETY: Both are valid.
        unsafe { bindings::rdma_dev_access_netns(self.as_raw(), namespace.as_raw()) }
    }

    /// Its ports that the InfiniBand CM serves.
    pub fn ports(&self) -> impl Iterator<Item = Port<'_>> {
        // SAFETY: The device is registered, so this does not change.
        let last = unsafe { (*self.as_raw()).phys_port_cnt };
        (1..=last).filter_map(|number| Port::new(self, number))
    }

    /// The port with this number, if the InfiniBand CM serves it.
    pub fn port(&self, number: u32) -> Option<Port<'_>> {
        Port::new(self, number)
    }

    /// The sum of its ports' [`Port::changes`].
    pub fn fabric_changes(&self) -> u32 {
        let ports = self.port_events.iter();
        ports.fold(0, |sum, port| port.all.load(Relaxed).wrapping_add(sum))
    }

    pub(crate) fn port_events(&self, port: u32) -> Option<&PortEvents> {
        self.port_events.get(port as usize)
    }

    /// # Safety
    ///
    /// `handler` must be that of a live `Self`, and `event` must be valid.
    unsafe extern "C" fn event(
        handler: *mut bindings::ib_event_handler,
        event: *mut bindings::ib_event,
    ) {
        // SAFETY: By the caller's promise. Unregistering waits for this function.
        let this = unsafe { &*container_of!(Opaque::cast_from(handler), Self, handler) };
        // SAFETY: By the caller's promise.
        let kind = unsafe { (*event).event };
        if kind != bindings::ib_event_type_IB_EVENT_DEVICE_FATAL {
            // SAFETY: Handlers get only that event and those of a port, which have its number.
            if let Some(events) = this.port_events(unsafe { (*event).element.port_num }) {
                events.all.add(1, Relaxed);
                if kind == bindings::ib_event_type_IB_EVENT_LID_CHANGE {
                    events.of_lid.add(1, Relaxed);
                }
            }
        }
        with_client(|client| client.port_changed());
    }
}

/// What the client keeps for a device. Dropping it waits for all references to the device.
///
/// # Invariants
///
/// It owns one count of the device's `users`. The device's `handler` is registered.
pub(crate) struct ClientData(Pin<KBox<Device>>);

impl ClientData {
    /// # Safety
    ///
    /// `raw` and `sa_client` must stay registered until the result has been dropped.
    pub(crate) unsafe fn new(
        raw: *mut bindings::ib_device,
        sa_client: *mut bindings::ib_sa_client,
    ) -> Result<Self> {
        let mut port_events = KVec::new();
        // SAFETY: The device is registered, so this does not change.
        for _ in 0..=unsafe { (*raw).phys_port_cnt } {
            let none = PortEvents {
                all: Atomic::new(0),
                of_lid: Atomic::new(0),
                lacks_gid: AtomicFlag::new(false),
            };
            port_events.push(none, GFP_KERNEL)?;
        }
        let device = try_pin_init!(Device {
            raw,
            sa_client,
            users: Refcount::new(1),
            unused <- Completion::new(),
            workqueue: Workqueue::new(c"ib_accord", MAX_DESTROYING)?,
            port_events,
            handler: Opaque::new(bindings::ib_event_handler {
                device: *raw,
                handler: Some(Device::event),
                ..Default::default()
            }),
        });
        let device = KBox::pin_init(device, GFP_KERNEL)?;
        // SAFETY: The handler is pinned, and `drop` unregisters it.
        unsafe { bindings::ib_register_event_handler(device.handler.get()) };
        Ok(Self(device))
    }

    pub(crate) fn device(&self) -> &Device {
        &self.0
    }
}

impl Drop for ClientData {
    fn drop(&mut self) {
        // A worker that drops the last count is waited for when the workqueue is dropped.
        if !self.0.users.dec_and_test() {
            self.0.unused.wait_for_completion();
        }
        // SAFETY: The handler is registered.
        unsafe { bindings::ib_unregister_event_handler(self.0.handler.get()) };
    }
}
