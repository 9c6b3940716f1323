// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers of the RDMA core.

use accord_bindings as bindings;
use kernel::{error::to_result, prelude::*, types::Opaque};

/// The `pr_*!` macros look for this in the crate that calls them.
const __LOG_PREFIX: &[u8] = b"ib_accord\0";

/// A registered `ib_client`.
pub struct Client(Pin<KBox<Opaque<bindings::ib_client>>>);

// SAFETY: Any thread may unregister a client.
unsafe impl Send for Client {}
// SAFETY: There are no methods on `&Client`.
unsafe impl Sync for Client {}

unsafe extern "C" fn add(device: *mut bindings::ib_device) -> c_int {
    // SAFETY: The core passes a registered device, whose name is a C string.
    let name = unsafe { CStr::from_char_ptr(bindings::accord_ib_device_name(device)) };
    pr_info!("added {}\n", name);
    0
}

impl Client {
    /// Registers a client that logs each device.
    pub fn register(name: &'static CStr) -> Result<Self> {
        let client = bindings::ib_client {
            name: name.as_char_ptr(),
            add: Some(add),
            ..Default::default()
        };
        let client = KBox::pin(Opaque::new(client), GFP_KERNEL)?;
        // SAFETY: The client is pinned, and is unregistered before it is freed.
        to_result(unsafe { bindings::ib_register_client(client.get()) })?;
        Ok(Self(client))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // SAFETY: `register` registered it.
        unsafe { bindings::ib_unregister_client(self.0.get()) }
    }
}
