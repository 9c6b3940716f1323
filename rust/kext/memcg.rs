// SPDX-License-Identifier: GPL-2.0

//! Charging a process for memory that is allocated on its behalf.

use crate::bindings;
use kernel::{prelude::*, types::ScopeGuard};

/// A memory cgroup.
///
/// # Invariants
///
/// It owns a reference count of the cgroup, unless the pointer is null.
pub struct MemoryGroup(*mut c_void);

// SAFETY: Any thread may drop a reference.
unsafe impl Send for MemoryGroup {}
// SAFETY: Any number of threads may charge a cgroup.
unsafe impl Sync for MemoryGroup {}

impl MemoryGroup {
    /// That of the calling task.
    pub fn current() -> Self {
        // SAFETY: The result is null, or comes with a reference.
        Self(unsafe { bindings::accord_get_current_memcg() })
    }

    /// None, which leaves the charge to whichever task allocates.
    pub fn none() -> Self {
        Self(core::ptr::null_mut())
    }

    /// Has this pay for what `f` allocates with `GFP_KERNEL_ACCOUNT`.
    pub fn charge<R>(&self, f: impl FnOnce() -> R) -> R {
        // SAFETY: We hold the cgroup until the guard has put the old one back.
        let old = unsafe { bindings::accord_set_active_memcg(self.0) };
        // SAFETY: Whoever made `old` active holds it, further up this stack.
        let _restore = ScopeGuard::new(|| unsafe {
            bindings::accord_set_active_memcg(old);
        });
        f()
    }
}

impl Clone for MemoryGroup {
    fn clone(&self) -> Self {
        // SAFETY: We own a reference, and null is ignored.
        unsafe { bindings::accord_get_memcg(self.0) };
        Self(self.0)
    }
}

impl Drop for MemoryGroup {
    fn drop(&mut self) {
        // SAFETY: We own a reference, and null is ignored.
        unsafe { bindings::accord_put_memcg(self.0) }
    }
}
