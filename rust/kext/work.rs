// SPDX-License-Identifier: GPL-2.0

//! Deferred work that can be cancelled or waited for, as a module that unloads must.

use crate::bindings;
use core::{mem::ManuallyDrop, ops::Deref, ptr::NonNull};
use kernel::{container_of, prelude::*, time::msecs_to_jiffies, types::Opaque};

/// What a [`Timer`] does. It runs in a worker, and may sleep.
///
/// It borrows nothing, since a timer that is leaked still runs it.
pub trait Job: Send + Sync + 'static {
    /// Does it.
    fn run(&self);
}

/// Runs a job after a delay.
///
/// # Invariants
///
/// `work` is initialised, and its function is `Self::run`.
#[pin_data(PinnedDrop)]
pub struct Timer<J: Job> {
    #[pin]
    work: Opaque<bindings::delayed_work>,
    job: J,
}

// SAFETY: Any thread may queue or disable a work item, and `J` is `Send`.
unsafe impl<J: Job> Send for Timer<J> {}
// SAFETY: The workqueue code does its own locking, and `J` is `Sync`.
unsafe impl<J: Job> Sync for Timer<J> {}

impl<J: Job> Timer<J> {
    /// A timer that is not set.
    pub fn new(job: J) -> impl PinInit<Self> {
        pin_init!(Self {
            job,
            // SAFETY: `work` is valid for writes, and pinned.
            work <- Opaque::ffi_init(|work| unsafe {
                bindings::accord_init_delayed_work(work, Some(Self::run))
            }),
        })
    }

    /// Runs the job in `ms` milliseconds, in place of any earlier setting.
    pub fn set(&self, ms: u32) {
        // SAFETY: The work is initialised, and is disabled before it is freed.
        unsafe { bindings::accord_mod_delayed_work(self.work.get(), msecs_to_jiffies(ms)) }
    }

    /// Runs the job in `ms` milliseconds, unless the timer is set already. This never sleeps.
    pub fn set_if_idle(&self, ms: u32) {
        // SAFETY: The work is initialised, and is disabled before it is freed.
        unsafe { bindings::accord_queue_delayed_work(self.work.get(), msecs_to_jiffies(ms)) }
    }

    /// Waits for the job, if it is running. It never runs again.
    pub fn stop(&self) {
        // SAFETY: The work is initialised.
        unsafe { bindings::disable_delayed_work_sync(self.work.get()) };
    }

    /// # Safety
    ///
    /// `work` must be that of a live `Self`.
    unsafe extern "C" fn run(work: *mut bindings::work_struct) {
        // SAFETY: By the caller's promise. `drop` waits for this function.
        let timer = unsafe {
            let delayed = container_of!(work, bindings::delayed_work, work);
            &*container_of!(Opaque::cast_from(delayed), Self, work)
        };
        timer.job.run();
    }
}

#[pinned_drop]
impl<J: Job> PinnedDrop for Timer<J> {
    fn drop(self: Pin<&mut Self>) {
        self.stop();
    }
}

/// Workers that drop values whose destructors wait. Dropping it waits for them.
///
/// # Invariants
///
/// It owns the workqueue.
pub struct Reaper(NonNull<bindings::workqueue_struct>);

// SAFETY: Any thread may use or destroy a workqueue.
unsafe impl Send for Reaper {}
// SAFETY: The workqueue code does its own locking.
unsafe impl Sync for Reaper {}

impl Reaper {
    /// Makes a workqueue for up to `workers` destructors at a time.
    pub fn new(name: &CStr, workers: u8) -> Result<Self> {
        // SAFETY: `name` is a C string, which is copied.
        let queue = unsafe { bindings::accord_alloc_workqueue(name.as_char_ptr(), workers.into()) };
        NonNull::new(queue).map(Self).ok_or(ENOMEM)
    }

    /// Waits until the values handed over so far have been dropped.
    pub fn flush(&self) {
        // SAFETY: The workqueue is ours.
        unsafe { bindings::accord_flush_workqueue(self.0.as_ptr()) }
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        // SAFETY: The workqueue is ours, and is not used again.
        unsafe { bindings::destroy_workqueue(self.0.as_ptr()) }
    }
}

/// A value that knows which [`Reaper`] is to drop it.
///
/// # Safety
///
/// The reaper must stay valid until the value's destructor has begun, and after that must be
/// freed only by dropping it.
pub unsafe trait Mortal: Send + 'static {
    /// The reaper.
    fn reaper(&self) -> &Reaper;
}

struct Grave<T> {
    work: Opaque<bindings::work_struct>,
    value: T,
}

/// The memory for a [`Reaped`], taken while failure is still harmless.
pub struct Plot<T>(KBox<core::mem::MaybeUninit<Grave<T>>>);

impl<T: Mortal> Plot<T> {
    /// Allocates.
    pub fn new() -> Result<Self> {
        Ok(Self(KBox::new_uninit(GFP_KERNEL_ACCOUNT)?))
    }

    /// Moves `value` in.
    pub fn fill(self, value: T) -> Reaped<T> {
        let work = Opaque::uninit();
        Reaped(ManuallyDrop::new(self.0.write(Grave { work, value })))
    }
}

/// A box whose contents are dropped by a worker. Dropping the box neither waits nor allocates.
pub struct Reaped<T: Mortal>(ManuallyDrop<KBox<Grave<T>>>);

// SAFETY: The work item is touched only in `drop`, and `T` is `Send`.
unsafe impl<T: Mortal> Send for Reaped<T> {}

impl<T: Mortal> Reaped<T> {
    /// # Safety
    ///
    /// `work` must be that of a leaked `KBox<Grave<T>>`, which this takes over.
    unsafe extern "C" fn reap(work: *mut bindings::work_struct) {
        // SAFETY: By the caller's promise. A work function may free its work item.
        drop(unsafe {
            KBox::from_raw(container_of!(Opaque::cast_from(work), Grave<T>, work).cast_mut())
        });
    }
}

impl<T: Mortal> Deref for Reaped<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T: Mortal> Drop for Reaped<T> {
    fn drop(&mut self) {
        let queue = self.reaper().0.as_ptr();
        // SAFETY: The box is not used again.
        let grave = KBox::into_raw(unsafe { ManuallyDrop::take(&mut self.0) });
        // SAFETY: The grave stays in place until `reap` frees it. `Mortal` promises that the
        // queue is valid until then, and destroying it waits for this call and for `reap`.
        unsafe {
            let work = Opaque::cast_into(&raw const (*grave).work);
            bindings::accord_init_work(work, Some(Self::reap));
            bindings::accord_queue_work(queue, work);
        }
    }
}
