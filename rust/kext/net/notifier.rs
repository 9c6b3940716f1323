// SPDX-License-Identifier: GPL-2.0

//! News of interfaces, addresses and neighbours, from all namespaces.

use super::NetDevice;
use crate::bindings;
use kernel::{error::to_result, prelude::*, types::Opaque};

/// Who is told.
pub trait Observer {
    /// Something has changed, or is about to. This must not sleep.
    fn changed();

    /// An interface has come up, so that the stack has listed its groups again. The RTNL is held.
    fn relisted();

    /// An interface is being removed, or is leaving its namespace. The RTNL is held.
    fn leaving(interface: &NetDevice);
}

type Callback = unsafe extern "C" fn(*mut bindings::notifier_block, c_ulong, *mut c_void) -> c_int;
type ChainFn = unsafe extern "C" fn(*mut bindings::notifier_block) -> c_int;

/// # Invariants
///
/// `block` is on the chain that `unregister` takes it off.
struct Link {
    block: Pin<KBox<Opaque<bindings::notifier_block>>>,
    unregister: ChainFn,
}

impl Link {
    /// # Safety
    ///
    /// The two functions must be those of one chain, and `callback` must suit it.
    unsafe fn new(register: ChainFn, unregister: ChainFn, callback: Callback) -> Result<Self> {
        let block = bindings::notifier_block {
            notifier_call: Some(callback),
            ..Default::default()
        };
        let block = KBox::pin(Opaque::new(block), GFP_KERNEL)?;
        // SAFETY: The block is pinned, and is unregistered before it is freed.
        to_result(unsafe { register(block.get()) })?;
        Ok(Self { block, unregister })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // SAFETY: It is registered. This waits for running callbacks.
        unsafe { (self.unregister)(self.block.get()) };
    }
}

/// An [`Observer`] is told for as long as this exists.
pub struct Notifiers {
    _links: [Link; 4],
}

// SAFETY: Any thread may unregister a notifier.
unsafe impl Send for Notifiers {}
// SAFETY: There are no methods on `&Notifiers`.
unsafe impl Sync for Notifiers {}

impl Notifiers {
    /// Registers `O`.
    pub fn new<O: Observer>() -> Result<Self> {
        use bindings::*;

        // SAFETY: Each pair is of one chain. Only `of_interface` looks at its argument.
        let links = unsafe {
            [
                Link::new(
                    register_netdevice_notifier,
                    unregister_netdevice_notifier,
                    of_interface::<O>,
                )?,
                Link::new(
                    register_inetaddr_notifier,
                    unregister_inetaddr_notifier,
                    of_any::<O>,
                )?,
                Link::new(
                    register_inet6addr_notifier,
                    unregister_inet6addr_notifier,
                    of_any::<O>,
                )?,
                Link::new(
                    register_netevent_notifier,
                    unregister_netevent_notifier,
                    of_any::<O>,
                )?,
            ]
        };
        Ok(Self { _links: links })
    }
}

extern "C" fn of_any<O: Observer>(
    _block: *mut bindings::notifier_block,
    _event: c_ulong,
    _info: *mut c_void,
) -> c_int {
    O::changed();
    bindings::NOTIFY_DONE as c_int
}

/// # Safety
///
/// Only the netdevice chain may call this.
unsafe extern "C" fn of_interface<O: Observer>(
    _block: *mut bindings::notifier_block,
    event: c_ulong,
    info: *mut c_void,
) -> c_int {
    match event as bindings::netdev_cmd {
        bindings::netdev_cmd_NETDEV_UP
        | bindings::netdev_cmd_NETDEV_CHANGE
        | bindings::netdev_cmd_NETDEV_POST_TYPE_CHANGE => O::relisted(),
        bindings::netdev_cmd_NETDEV_UNREGISTER => {
            let info = info.cast::<bindings::netdev_notifier_info>();
            // SAFETY: The chain passes this structure, whose interface the RTNL keeps.
            if let Some(interface) = unsafe { NetDevice::hold((*info).dev) } {
                O::leaving(&interface);
            }
        }
        _ => (),
    }
    O::changed();
    bindings::NOTIFY_DONE as c_int
}
