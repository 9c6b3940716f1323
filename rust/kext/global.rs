// SPDX-License-Identifier: GPL-2.0

//! A module's state, for callbacks that are given no pointer to it.

use crate::bindings;
use core::{marker::PhantomData, ops::Deref, ptr};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Release},
        Arc,
    },
    types::ScopeGuard,
};

/// A static slot for an [`Arc`]. Readers take no lock, and may sleep.
///
/// # Invariants
///
/// `value` is null, or points to a `T` that lives until an SRCU grace period after `value` has
/// been cleared.
pub struct Global<T> {
    value: Atomic<*mut c_void>,
    _type: PhantomData<Arc<T>>,
}

impl<T: Send + Sync> Global<T> {
    /// An empty slot.
    pub const fn empty() -> Self {
        Self {
            value: Atomic::new(ptr::null_mut()),
            _type: PhantomData,
        }
    }

    /// Fills the slot until the result is dropped. Fails if it is full.
    pub fn publish(&'static self, value: Arc<T>) -> Result<Published<T>> {
        let raw = Arc::as_ptr(&value).cast_mut().cast();
        // INVARIANT: `Published` keeps the value until it has cleared the slot and waited.
        let filled = self.value.cmpxchg(ptr::null_mut(), raw, Full);
        filled.map_err(|_| EBUSY)?;
        Ok(Published { slot: self, value })
    }

    /// Calls `f` with the value, if there is one.
    pub fn with<R>(&self, f: impl FnOnce(&T) -> R) -> Option<R> {
        // SAFETY: The SRCU domain is static.
        let index = unsafe { bindings::accord_globals_read_lock() };
        // SAFETY: `index` is from the call above, on this thread.
        let _unlock = ScopeGuard::new(|| unsafe { bindings::accord_globals_read_unlock(index) });
        // SAFETY: By the invariant, the value outlives this read-side section.
        unsafe { self.value.load(Acquire).cast::<T>().as_ref() }.map(f)
    }
}

/// Empties a [`Global`] when dropped, and waits for its readers.
pub struct Published<T: 'static> {
    slot: &'static Global<T>,
    value: Arc<T>,
}

impl<T> Deref for Published<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for Published<T> {
    fn drop(&mut self) {
        self.slot.value.store(ptr::null_mut(), Release);
        // SAFETY: The SRCU domain is static.
        unsafe { bindings::accord_globals_synchronize() }
    }
}
