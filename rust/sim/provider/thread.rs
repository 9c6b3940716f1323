// SPDX-License-Identifier: GPL-2.0

//! Sleeping, and a kernel thread that is joined when its owner drops it.

use core::ptr::NonNull;

use kernel::error::from_err_ptr;
use kernel::prelude::*;
use kernel::sync::{aref::ARef, Arc};
use kernel::task::Task;

use crate::c;

/// Sleeps for that long. Unlike `fsleep`, it gives the timer next to no slack.
pub fn sleep(microseconds: u32) {
    // SAFETY: This takes any number, and only sleeps.
    unsafe { c::ibdevsim_usleep(microseconds as usize) }
}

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
/// `task` is a kthread, which uses `job` until it is stopped.
pub struct Thread<T: Job> {
    task: ARef<Task>,
    job: Arc<T>,
}

impl<T: Job> Thread<T> {
    /// Starts `job`.
    pub fn spawn(name: &CStr, job: Arc<T>) -> Result<Self> {
        let data = Arc::as_ptr(&job).cast_mut().cast();
        // SAFETY: `data` is what `run` expects, and `drop` keeps it until the thread has ended.
        let task = unsafe { c::ibdevsim_kthread_run(Some(Self::run), data, name.as_char_ptr()) };
        let task = NonNull::new(from_err_ptr(task)?).ok_or(ENOMEM)?;
        // SAFETY: A `Task` is a `task_struct`, and the shim took a reference for us.
        let task = unsafe { ARef::from_raw(task.cast()) };
        // INVARIANT: Just started.
        Ok(Self { task, job })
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
        unsafe { c::kthread_stop(self.task.as_ptr()) };
    }
}
