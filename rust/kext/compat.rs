// SPDX-License-Identifier: GPL-2.0

//! All that differs between the kernels that are supported. Kbuild sets `linux_7_2` for that one.

use kernel::{bindings, types::Opaque};

#[allow(improper_ctypes)] // Only its address is taken.
extern "C" {
    static __this_module: Opaque<bindings::module>;
}

/// The module that this crate is linked into. `kernel::module::this_module` came in Linux 7.3.
pub(crate) const THIS_MODULE: *mut bindings::module = Opaque::cast_into(&raw const __this_module);

#[cfg(not(linux_7_2))]
pub use kernel::sync::poll::PollCondVarBox;
#[cfg(linux_7_2)]
pub use poll::PollCondVarBox;

#[cfg(linux_7_2)]
mod poll {
    use kernel::{
        prelude::*,
        sync::{poll::PollCondVar, LockClassKey},
    };

    /// A boxed [`PollCondVar`]. Unlike that of Linux 7.3, it waits for RCU when it is dropped.
    pub struct PollCondVarBox(Pin<KBox<PollCondVar>>);

    impl PollCondVarBox {
        /// Allocates one.
        pub fn new(name: &'static CStr, key: Pin<&'static LockClassKey>) -> Result<Self> {
            Ok(Self(KBox::pin_init(
                PollCondVar::new(name, key),
                GFP_KERNEL,
            )?))
        }
    }

    impl core::ops::Deref for PollCondVarBox {
        type Target = PollCondVar;

        fn deref(&self) -> &PollCondVar {
            &self.0
        }
    }
}
