// SPDX-License-Identifier: GPL-2.0

//! The `ib_client`, which is told of devices.

use crate::{bindings, device::Owner, Device};
use core::marker::PhantomData;
use kernel::{
    error::{from_result, to_result},
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
    types::Opaque,
};

/// A user of RDMA devices. Its methods may sleep.
pub trait Client {
    /// The name by which the core knows it.
    const NAME: &'static CStr;

    /// A device has appeared. After an error, no clone of it may remain.
    fn add(device: &Device) -> Result;

    /// A device is going. Its removal waits until every clone of it has been dropped.
    fn remove(device: &Device);

    /// A port's state, LID, P_Keys, GIDs or subnet manager has changed.
    fn changed();
}

/// The registered client. The core's callbacks do not say whom they are for, so a module has one.
static CLIENT: Atomic<*mut bindings::ib_client> = Atomic::new(core::ptr::null_mut());
/// Its client of the SA, which outlives every device.
static SA_CLIENT: Atomic<*mut bindings::ib_sa_client> = Atomic::new(core::ptr::null_mut());

impl Device {
    /// The SA client, which is valid while any device is.
    pub(crate) fn sa_client(&self) -> *mut bindings::ib_sa_client {
        SA_CLIENT.load(Relaxed)
    }
}

/// A registered client. Dropping it removes every device, and waits for queries that are out.
///
/// # Invariants
///
/// `raw` and `sa` are registered, and [`CLIENT`] and [`SA_CLIENT`] point to them.
pub struct Registration<C> {
    raw: Pin<KBox<Opaque<bindings::ib_client>>>,
    sa: Pin<KBox<Opaque<bindings::ib_sa_client>>>,
    _client: PhantomData<fn() -> C>,
}

// SAFETY: Any thread may unregister a client.
unsafe impl<C> Send for Registration<C> {}
// SAFETY: There are no methods on `&Registration`.
unsafe impl<C> Sync for Registration<C> {}

impl<C: Client> Registration<C> {
    /// Registers `C`, which is told of the existing devices before this returns.
    pub fn new() -> Result<Self> {
        let raw = bindings::ib_client {
            name: C::NAME.as_char_ptr(),
            add: Some(Self::add),
            remove: Some(Self::remove),
            ..Default::default()
        };
        let raw = KBox::pin(Opaque::new(raw), GFP_KERNEL)?;
        let sa = KBox::pin(Opaque::zeroed(), GFP_KERNEL)?;
        let claimed = CLIENT.cmpxchg(core::ptr::null_mut(), raw.get(), Relaxed);
        claimed.map_err(|_| EBUSY)?;
        // SAFETY: It is pinned. This only initialises it, so there is nothing to undo on failure.
        unsafe { bindings::ib_sa_register_client(sa.get()) };
        SA_CLIENT.store(sa.get(), Relaxed);
        // SAFETY: The client is pinned, and is unregistered before it is freed.
        to_result(unsafe { bindings::ib_register_client(raw.get()) })
            .inspect_err(|_| CLIENT.store(core::ptr::null_mut(), Relaxed))?;
        Ok(Self {
            raw,
            sa,
            _client: PhantomData,
        })
    }

    /// # Safety
    ///
    /// Only the core may call this, as [`CLIENT`]'s `add`.
    unsafe extern "C" fn add(raw: *mut bindings::ib_device) -> c_int {
        from_result(|| {
            // SAFETY: The device is registered until `remove` has returned, or we fail.
            let owner = unsafe { Owner::new(raw, C::changed) }?;
            C::add(owner.device())?;
            // SAFETY: This is the client's `add`, where it may set its data.
            unsafe { bindings::ib_set_client_data(raw, CLIENT.load(Relaxed), owner.into_raw()) };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only the core may call this, as [`CLIENT`]'s `remove`.
    unsafe extern "C" fn remove(_raw: *mut bindings::ib_device, data: *mut c_void) {
        // SAFETY: `add` has set the data, and the core calls this once.
        let owner = unsafe { Owner::from_raw(data) };
        C::remove(owner.device());
    }
}

impl<C> Drop for Registration<C> {
    fn drop(&mut self) {
        // SAFETY: Both are registered. Once the devices have gone, nothing can start a query.
        unsafe {
            bindings::ib_unregister_client(self.raw.get());
            bindings::ib_sa_unregister_client(self.sa.get());
        }
        CLIENT.store(core::ptr::null_mut(), Relaxed);
    }
}
