// SPDX-License-Identifier: GPL-2.0

//! News of interfaces, addresses and neighbours, from all namespaces.

use super::{NeighbourEntry, NetDevice};
use crate::bindings;
use kernel::{container_of, error::to_result, prelude::*, sync::Arc, types::Opaque};

/// Who is told.
pub trait Observer: Send + Sync {
    /// Something has changed, or is about to. This must not sleep.
    fn changed(&self);

    /// A neighbour's entry has a new state or address. This must not sleep.
    fn neighbour_updated(&self, entry: &NeighbourEntry);

    /// An interface has come up, so that the stack has listed its groups again. The RTNL is held.
    fn interface_up(&self);

    /// An interface is being removed, or is leaving its namespace. The RTNL is held.
    fn interface_unregistering(&self, interface: &NetDevice);
}

pub(super) type Callback =
    unsafe extern "C" fn(*mut bindings::notifier_block, c_ulong, *mut c_void) -> c_int;
type ChainFn = unsafe extern "C" fn(*mut bindings::notifier_block) -> c_int;

struct Block {
    raw: Opaque<bindings::notifier_block>,
    observer: Arc<dyn Observer>,
}

/// # Invariants
///
/// `block` is on the chain that `unregister` takes it off.
struct Notifier {
    block: Pin<KBox<Block>>,
    unregister: ChainFn,
}

impl Notifier {
    /// # Safety
    ///
    /// The two functions must be those of one chain, and `callback` must suit it.
    unsafe fn new(
        observer: &Arc<dyn Observer>,
        [register, unregister]: [ChainFn; 2],
        callback: Callback,
    ) -> Result<Self> {
        let raw = Opaque::new(bindings::notifier_block {
            notifier_call: Some(callback),
            ..Default::default()
        });
        let observer = observer.clone();
        let block = KBox::pin(Block { raw, observer }, GFP_KERNEL)?;
        // SAFETY: The block is pinned, and is unregistered before it is freed.
        to_result(unsafe { register(block.raw.get()) })?;
        Ok(Self { block, unregister })
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        // SAFETY: It is registered. This waits for running callbacks.
        unsafe { (self.unregister)(self.block.raw.get()) };
    }
}

/// An [`Observer`] is told for as long as this exists.
///
/// # Examples
///
/// ```
/// use kernel::sync::Arc;
/// use kext::net::{NeighbourEntry, NetDevice, Notifiers, Observer};
///
/// struct Log;
///
/// impl Observer for Log {
///     fn changed(&self) {}
///
///     fn neighbour_updated(&self, _: &NeighbourEntry) {}
///
///     fn interface_up(&self) {}
///
///     fn interface_unregistering(&self, interface: &NetDevice) {
///         pr_info!("interface {} is going\n", interface.index());
///     }
/// }
///
/// fn watch() -> Result<Notifiers> {
///     Notifiers::new(Arc::new(Log, GFP_KERNEL)?)
/// }
/// ```
pub struct Notifiers {
    _chains: [Notifier; 4],
}

// SAFETY: Any thread may unregister a notifier.
unsafe impl Send for Notifiers {}
// SAFETY: There are no methods on `&Notifiers`.
unsafe impl Sync for Notifiers {}

impl Notifiers {
    /// Registers `observer`.
    pub fn new(observer: Arc<dyn Observer>) -> Result<Self> {
        use bindings::*;

        let links = [register_netdevice_notifier, unregister_netdevice_notifier];
        let ipv4 = [register_inetaddr_notifier, unregister_inetaddr_notifier];
        let ipv6 = [register_inet6addr_notifier, unregister_inet6addr_notifier];
        let neighbours = [register_netevent_notifier, unregister_netevent_notifier];
        // SAFETY: Each pair is of one chain. `of_any` does not look at the chain's argument.
        let chains = unsafe {
            [
                Notifier::new(&observer, links, of_interface)?,
                Notifier::new(&observer, ipv4, of_any)?,
                Notifier::new(&observer, ipv6, of_any)?,
                Notifier::new(&observer, neighbours, of_neighbour)?,
            ]
        };
        Ok(Self { _chains: chains })
    }
}

/// # Safety
///
/// `raw` must be that of a [`Block`] that lives during `'a`.
unsafe fn observer<'a>(raw: *mut bindings::notifier_block) -> &'a dyn Observer {
    // SAFETY: By the caller's promise.
    unsafe { &*(*container_of!(Opaque::cast_from(raw), Block, raw)).observer }
}

/// # Safety
///
/// Only a chain may call this, for a [`Notifier`].
unsafe extern "C" fn of_any(
    block: *mut bindings::notifier_block,
    _event: c_ulong,
    _info: *mut c_void,
) -> c_int {
    // SAFETY: Unregistering the block waits for this function.
    unsafe { observer(block) }.changed();
    bindings::NOTIFY_DONE as c_int
}

/// # Safety
///
/// Only the netevent chain may call this, for a [`Notifier`].
unsafe extern "C" fn of_neighbour(
    block: *mut bindings::notifier_block,
    event: c_ulong,
    info: *mut c_void,
) -> c_int {
    // SAFETY: Unregistering the block waits for this function.
    let observer = unsafe { observer(block) };
    match event as bindings::netevent_notif_type {
        bindings::netevent_notif_type_NETEVENT_NEIGH_UPDATE => {
            // SAFETY: With this event the chain passes an entry, which its caller holds.
            observer.neighbour_updated(unsafe { NeighbourEntry::from_raw(info.cast()) })
        }
        _ => observer.changed(),
    }
    bindings::NOTIFY_DONE as c_int
}

/// # Safety
///
/// Only the netdevice chain may call this, for a [`Notifier`].
unsafe extern "C" fn of_interface(
    block: *mut bindings::notifier_block,
    event: c_ulong,
    info: *mut c_void,
) -> c_int {
    // SAFETY: Unregistering the block waits for this function.
    let observer = unsafe { observer(block) };
    match event as bindings::netdev_cmd {
        bindings::netdev_cmd_NETDEV_UP
        | bindings::netdev_cmd_NETDEV_CHANGE
        | bindings::netdev_cmd_NETDEV_POST_TYPE_CHANGE => observer.interface_up(),
        bindings::netdev_cmd_NETDEV_UNREGISTER => {
            let info = info.cast::<bindings::netdev_notifier_info>();
            // SAFETY: The chain passes this structure, whose interface the RTNL keeps.
            observer.interface_unregistering(unsafe { NetDevice::from_raw((*info).dev) });
        }
        _ => (),
    }
    observer.changed();
    bindings::NOTIFY_DONE as c_int
}
