// SPDX-License-Identifier: GPL-2.0

//! RDMA devices.

use crate::{bindings, Port};
use core::{mem::ManuallyDrop, ptr::NonNull};
use kernel::{
    container_of,
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed},
        Completion, Refcount,
    },
    types::Opaque,
};
use kext::{
    net::{Namespace, NamespaceId},
    work::Reaper,
};

/// Destroying a CM id mostly waits, for a send to be cancelled.
const REAPERS: u8 = 4;

/// Counts a port's events.
pub(crate) struct Changes {
    pub(crate) all: Atomic<u32>,
    pub(crate) of_lid: Atomic<u32>,
    /// Whether its first GID has been waited for in vain.
    pub(crate) lacks_gid: AtomicFlag,
}

#[pin_data]
pub(crate) struct Shared {
    raw: *mut bindings::ib_device,
    users: Refcount,
    #[pin]
    unused: Completion,
    reaper: Reaper,
    /// By port number.
    changes: KVec<Changes>,
    notify: fn(),
    #[pin]
    events: Opaque<bindings::ib_event_handler>,
}

/// A device that has not been removed. Its removal waits until this is dropped.
///
/// # Invariants
///
/// It owns one count of `users`. While any exist, the [`Owner`] does, so the device is registered.
pub struct Device(NonNull<Shared>);

// SAFETY: Any thread may use a registered device, and the count is atomic.
unsafe impl Send for Device {}
// SAFETY: The core's functions do their own locking.
unsafe impl Sync for Device {}

impl Device {
    fn shared(&self) -> &Shared {
        // SAFETY: The owner frees this only after our count has gone.
        unsafe { self.0.as_ref() }
    }

    pub(crate) fn as_raw(&self) -> *mut bindings::ib_device {
        self.shared().raw
    }

    /// A pointer from which [`Self::borrow`] makes this again.
    pub(crate) fn as_context(&self) -> *mut c_void {
        self.0.as_ptr().cast()
    }

    /// # Safety
    ///
    /// `context` must be from [`Self::as_context`] of a device that outlives the result.
    pub(crate) unsafe fn borrow(context: *mut c_void) -> ManuallyDrop<Self> {
        // SAFETY: By the caller's promise, it is not null.
        ManuallyDrop::new(Self(unsafe { NonNull::new_unchecked(context.cast()) }))
    }

    pub(crate) fn reaper(&self) -> &Reaper {
        &self.shared().reaper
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
        let ports = self.shared().changes.iter();
        ports.fold(0, |sum, port| port.all.load(Relaxed).wrapping_add(sum))
    }

    pub(crate) fn changes(&self, port: u32) -> Option<&Changes> {
        self.shared().changes.get(port as usize)
    }

    /// Waits until the CM ids that have been dropped are destroyed. Handlers must be able to run.
    pub fn flush_ids(&self) {
        self.reaper().flush();
    }
}

impl Clone for Device {
    fn clone(&self) -> Self {
        self.shared().users.inc();
        Self(self.0)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        if self.shared().users.dec_and_test() {
            self.shared().unused.complete_all();
        }
    }
}

/// The first reference to a device. Dropping it waits for all the others.
///
/// # Invariants
///
/// It owns the box that the device points to, whose `events` is registered.
pub(crate) struct Owner(ManuallyDrop<Device>);

impl Owner {
    /// # Safety
    ///
    /// `raw` must stay registered until the result has been dropped.
    pub(crate) unsafe fn new(raw: *mut bindings::ib_device, notify: fn()) -> Result<Self> {
        let mut changes = KVec::new();
        // SAFETY: The device is registered, so this does not change.
        for _ in 0..=unsafe { (*raw).phys_port_cnt } {
            let none = Changes {
                all: Atomic::new(0),
                of_lid: Atomic::new(0),
                lacks_gid: AtomicFlag::new(false),
            };
            changes.push(none, GFP_KERNEL)?;
        }
        let shared = try_pin_init!(Shared {
            raw,
            users: Refcount::new(1),
            unused <- Completion::new(),
            reaper: Reaper::new(c"ib_accord", REAPERS)?,
            changes,
            notify,
            events: Opaque::new(bindings::ib_event_handler {
                device: *raw,
                handler: Some(Self::event),
                ..Default::default()
            }),
        });
        let shared = KBox::pin_init(shared, GFP_KERNEL)?;
        // SAFETY: The handler is pinned, and `drop` unregisters it. The box is never moved out of.
        let shared = unsafe {
            bindings::ib_register_event_handler(shared.events.get());
            KBox::leak(Pin::into_inner_unchecked(shared))
        };
        Ok(Self(ManuallyDrop::new(Device(shared.into()))))
    }

    pub(crate) fn device(&self) -> &Device {
        &self.0
    }

    pub(crate) fn into_raw(self) -> *mut c_void {
        ManuallyDrop::new(self).0.as_context()
    }

    /// # Safety
    ///
    /// `raw` must be from [`Self::into_raw`], and be used once.
    pub(crate) unsafe fn from_raw(raw: *mut c_void) -> Self {
        // SAFETY: The count that `into_raw` kept is ours now.
        Self(unsafe { Device::borrow(raw) })
    }

    /// # Safety
    ///
    /// `handler` must be the `events` of a live [`Shared`], and `event` must be valid.
    unsafe extern "C" fn event(
        handler: *mut bindings::ib_event_handler,
        event: *mut bindings::ib_event,
    ) {
        // SAFETY: By the caller's promise. Unregistering waits for this function.
        let shared = unsafe { &*container_of!(Opaque::cast_from(handler), Shared, events) };
        // SAFETY: By the caller's promise.
        let kind = unsafe { (*event).event };
        if kind != bindings::ib_event_type_IB_EVENT_DEVICE_FATAL {
            // SAFETY: Handlers get only that event and those of a port, which have its number.
            let port = unsafe { (*event).element.port_num };
            if let Some(changes) = shared.changes.get(port as usize) {
                changes.all.add(1, Relaxed);
                if kind == bindings::ib_event_type_IB_EVENT_LID_CHANGE {
                    changes.of_lid.add(1, Relaxed);
                }
            }
        }
        (shared.notify)();
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let shared = self.0 .0.as_ptr();
        // SAFETY: The device is not used again. The box is ours, and once the count has reached
        // zero and the handler is unregistered, nobody else has a pointer to it. A worker that
        // dropped the last count is waited for when the reaper is dropped.
        unsafe {
            ManuallyDrop::drop(&mut self.0);
            (*shared).unused.wait_for_completion();
            bindings::ib_unregister_event_handler((*shared).events.get());
            drop(KBox::from_raw(shared));
        }
    }
}
