// SPDX-License-Identifier: GPL-2.0

//! All that differs between the kernels that are supported: Linux 7.3, and 7.2, for which Kbuild
//! sets `linux_7_2`.

use kernel::{bindings, types::Opaque, ThisModule};

#[allow(improper_ctypes)] // Only its address is taken.
extern "C" {
    static __this_module: Opaque<bindings::module>;
}

/// The module that this crate is linked into, in place of `kernel::module::this_module`.
pub const THIS_MODULE: ThisModule =
    // SAFETY: That is what C's `THIS_MODULE` is.
    unsafe { ThisModule::from_ptr(Opaque::cast_into(&raw const __this_module)) };

pub use series::*;

#[cfg(not(linux_7_2))]
mod series {
    use kernel::{device, faux};

    pub use kernel::{
        error::code as errno,
        sync::{lock::spinlock::SpinLockIrq, poll::PollCondVarBox},
    };

    /// The `struct device` of a faux device.
    pub fn faux_device(registration: &faux::Registration) -> &device::Device {
        let faux: &faux::Device<device::Bound> = registration.as_ref();
        let bound: &device::Device<device::Bound> = faux.as_ref();
        bound
    }

    /// Takes the `value()` of a module parameter.
    pub fn parameter<T: Copy>(value: T) -> T {
        value
    }

    /// A limit, as `struct ib_device_attr` has it.
    pub fn device_limit(limit: u32) -> u32 {
        limit
    }
}

#[cfg(linux_7_2)]
mod series {
    use kernel::{
        bindings, device, faux,
        prelude::*,
        sync::{
            lock::{spinlock::SpinLockBackend, Backend, Lock},
            poll::PollCondVar,
            LockClassKey,
        },
    };

    /// The `struct device` of a faux device.
    pub fn faux_device(registration: &faux::Registration) -> &device::Device {
        registration.as_ref()
    }

    /// Takes the `value()` of a module parameter.
    pub fn parameter<T: Copy>(value: &T) -> T {
        *value
    }

    /// A limit, as `struct ib_device_attr` has it.
    pub fn device_limit(limit: u32) -> i32 {
        limit.try_into().unwrap_or(i32::MAX)
    }

    /// The error codes.
    #[allow(missing_docs)]
    pub mod errno {
        pub use kernel::error::code::*;
        use kernel::{bindings, error::Error};

        macro_rules! declare {
            ($($name:ident)*) => {$(
                // SAFETY: An `Error` is a negative errno and nothing else.
                pub const $name: Error = unsafe { core::mem::transmute(-(bindings::$name as i32)) };
            )*};
        }

        declare! {
            EADDRINUSE EADDRNOTAVAIL EAFNOSUPPORT EBADFD ECONNREFUSED EDQUOT EHOSTUNREACH ELOOP
            ENETDOWN ENETUNREACH ENOBUFS ENODATA EOPNOTSUPP EPROTONOSUPPORT ESTALE
        }
    }

    /// A boxed [`PollCondVar`]. Unlike that of Linux 7.3, it waits for RCU when it is dropped.
    pub struct PollCondVarBox(Pin<KBox<PollCondVar>>);

    impl PollCondVarBox {
        /// Allocates one.
        pub fn new(name: &'static CStr, key: Pin<&'static LockClassKey>) -> Result<Self> {
            KBox::pin_init(PollCondVar::new(name, key), GFP_KERNEL).map(Self)
        }
    }

    impl core::ops::Deref for PollCondVarBox {
        type Target = PollCondVar;

        fn deref(&self) -> &PollCondVar {
            &self.0
        }
    }

    /// A spinlock that keeps interrupts off while it is held. Only the simulator has any.
    pub type SpinLockIrq<T> = Lock<T, IrqSave>;

    /// The backend of [`SpinLockIrq`].
    pub struct IrqSave;

    // SAFETY: A spinlock gives mutual exclusion, and `relock` takes it anew. Without PREEMPT_RT, a
    // `spinlock_t` is a `raw_spinlock_t`.
    #[cfg(not(CONFIG_PREEMPT_RT))]
    unsafe impl Backend for IrqSave {
        type State = bindings::spinlock_t;
        /// The interrupt flags.
        type GuardState = c_ulong;

        #[inline]
        unsafe fn init(
            ptr: *mut Self::State,
            name: *const c_char,
            key: *mut bindings::lock_class_key,
        ) {
            // SAFETY: The requirements are the same.
            unsafe { SpinLockBackend::init(ptr, name, key) }
        }

        #[inline]
        unsafe fn lock(ptr: *mut Self::State) -> c_ulong {
            // SAFETY: The caller has initialised the lock.
            unsafe { bindings::_raw_spin_lock_irqsave(ptr.cast()) }
        }

        /// There is no such function to call, and a try may always fail.
        #[inline]
        unsafe fn try_lock(_: *mut Self::State) -> Option<c_ulong> {
            None
        }

        #[inline]
        unsafe fn unlock(ptr: *mut Self::State, flags: &c_ulong) {
            // SAFETY: The caller holds the lock, which gave it the flags.
            unsafe { bindings::_raw_spin_unlock_irqrestore(ptr.cast(), *flags) }
        }

        #[inline]
        unsafe fn assert_is_held(ptr: *mut Self::State) {
            // SAFETY: The requirements are the same.
            unsafe { SpinLockBackend::assert_is_held(ptr) }
        }
    }
}
