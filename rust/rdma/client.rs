// SPDX-License-Identifier: GPL-2.0

//! The `ib_client`, which is told of devices.

use crate::{bindings, cm, device::ClientData, Device};
use kernel::{
    error::{from_result, to_result},
    prelude::*,
    sync::Arc,
    types::{ForeignOwnable, Opaque},
};
use kext::{Global, Published};

/// A user of RDMA devices. Its methods may sleep.
pub trait Client: cm::Handler + Send + Sync {
    /// A device has appeared. After an error, no reference to it may remain.
    fn add(&self, device: &Device) -> Result;

    /// A device is going. Its removal waits until every reference to it has been dropped.
    fn remove(&self, device: &Device);

    /// A port's state, LID, P_Keys, GIDs or subnet manager has changed.
    fn port_changed(&self);
}

struct Registered {
    raw: Opaque<bindings::ib_client>,
    sa: Opaque<bindings::ib_sa_client>,
    client: Arc<dyn Client>,
}

// SAFETY: Any thread may unregister a client.
unsafe impl Send for Registered {}
// SAFETY: Only the core touches the C structures, under its own locks.
unsafe impl Sync for Registered {}

/// The core's `add` does not say whom it is for, and [a CM id cannot](cm). So a module has one client.
static REGISTERED: Global<Registered> = Global::empty();

/// Calls `f` with the client, unless it has been unregistered.
pub(crate) fn with_client(f: impl FnOnce(&dyn Client)) {
    REGISTERED.with(|it| f(&*it.client));
}

/// A registered client. Dropping it removes every device, and waits for queries that are out.
///
/// # Invariants
///
/// `registered` is in [`REGISTERED`], and its `raw` and `sa` are registered.
///
/// # Examples
///
/// ```
/// use kernel::sync::Arc;
/// use rdma::{cm, Client, Device, Registration};
///
/// struct Log;
///
/// impl Client for Log {
///     fn add(&self, device: &Device) -> Result {
///         pr_info!("device {} has {} ports\n", device.index(), device.ports().count());
///         Ok(())
///     }
///
///     fn remove(&self, _: &Device) {}
///
///     fn port_changed(&self) {}
/// }
///
/// impl cm::Handler for Log {
///     fn request(&self, _: cm::Request<'_>) {}
///
///     fn event(&self, _: cm::IdTag, _: cm::Event<'_>) {}
/// }
///
/// fn register() -> Result<Registration> {
///     Registration::new(c"example", Arc::new(Log, GFP_KERNEL)?)
/// }
/// ```
pub struct Registration {
    registered: Published<Registered>,
}

impl Registration {
    /// Registers `client`, which is told of the existing devices before this returns.
    ///
    /// Fails with `EBUSY` if the module has a client already.
    pub fn new(name: &'static CStr, client: Arc<dyn Client>) -> Result<Self> {
        let raw = Opaque::new(bindings::ib_client {
            name: name.as_char_ptr(),
            add: Some(add),
            remove: Some(remove),
            ..Default::default()
        });
        let sa = Opaque::zeroed();
        let registered = Arc::new(Registered { raw, sa, client }, GFP_KERNEL)?;
        let registered = REGISTERED.publish(registered)?;
        // SAFETY: Both are pinned, and are unregistered before they are freed. The first call only
        // initialises the SA client, so there is nothing to undo if the second fails.
        to_result(unsafe {
            bindings::ib_sa_register_client(registered.sa.get());
            bindings::ib_register_client(registered.raw.get())
        })?;
        Ok(Self { registered })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: Both are registered. Once the devices have gone, nothing can start a query.
        unsafe {
            bindings::ib_unregister_client(self.registered.raw.get());
            bindings::ib_sa_unregister_client(self.registered.sa.get());
        }
    }
}

/// # Safety
///
/// Only the core may call this, as the `add` of the client in [`REGISTERED`].
unsafe extern "C" fn add(raw: *mut bindings::ib_device) -> c_int {
    let add = |it: &Registered| {
        // SAFETY: The device is registered until `remove` has returned, or we fail. The SA client
        // is unregistered after every device has been removed.
        let data = KBox::new(unsafe { ClientData::new(raw, it.sa.get()) }?, GFP_KERNEL)?;
        it.client.add(data.device())?;
        // SAFETY: This is the client's `add`, where it may set its data.
        unsafe { bindings::ib_set_client_data(raw, it.raw.get(), data.into_foreign()) };
        Ok(0)
    };
    from_result(|| REGISTERED.with(add).unwrap_or(Err(ENODEV)))
}

/// # Safety
///
/// Only the core may call this, as the `remove` of the client in [`REGISTERED`].
unsafe extern "C" fn remove(_raw: *mut bindings::ib_device, data: *mut c_void) {
    // SAFETY: `add` has set the data, and the core calls this once.
    let data = unsafe { KBox::<ClientData>::from_foreign(data) };
    with_client(|client| client.remove(data.device()));
}
