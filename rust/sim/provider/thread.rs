// SPDX-License-Identifier: GPL-2.0

//! A kernel thread that is joined when its owner drops it.

use kernel::error::from_err_ptr;
use kernel::prelude::*;
use kernel::sync::Arc;

use crate::c;

/// What a thread does.
pub trait Job: Send + Sync + 'static {
    /// The thread's body.
    fn run(&self);

    /// Makes [`Self::run`] return soon.
    fn stop(&self);
}

/// A running thread, with the highest priority of an ordinary task.
///
/// # Invariants
///
/// We hold a reference to `task`, which uses `job` until it is stopped.
pub struct Thread<T: Job> {
    task: *mut c::task_struct,
    job: Arc<T>,
}

// SAFETY: Any thread may stop a kthread, and `T` is `Send + Sync`.
unsafe impl<T: Job> Send for Thread<T> {}
// SAFETY: A shared reference allows nothing.
unsafe impl<T: Job> Sync for Thread<T> {}

impl<T: Job> Thread<T> {
    /// Starts `job`.
    pub fn spawn(name: &CStr, job: Arc<T>) -> Result<Self> {
        let data = Arc::as_ptr(&job).cast_mut().cast();
        // SAFETY: `data` is what `run` expects, and `drop` keeps it until the thread has ended.
        let task = unsafe { c::ibdevsim_kthread_run(Some(Self::run), data, name.as_char_ptr()) };
        // INVARIANT: The shim took the reference.
        Ok(Self {
            task: from_err_ptr(task)?,
            job,
        })
    }

    /// # Safety
    ///
    /// `data` points to a `T` that outlives the call.
    unsafe extern "C" fn run(data: *mut c_void) -> c_int {
        // SAFETY: By the caller's promise.
        unsafe { &*data.cast::<T>() }.run();
        0
    }
}

impl<T: Job> Drop for Thread<T> {
    fn drop(&mut self) {
        self.job.stop();
        // SAFETY: By the invariant.
        unsafe { c::kthread_stop_put(self.task) };
    }
}

/// Lets other tasks run, in a loop that might otherwise never sleep.
pub fn relax() {
    // SAFETY: It has no requirements, beyond a context that may sleep.
    unsafe { c::ibdevsim_cond_resched() }
}
