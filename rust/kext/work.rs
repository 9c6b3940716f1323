// SPDX-License-Identifier: GPL-2.0

//! Deferred work that can be cancelled or waited for, as a module that unloads must.

mod deferred_drop;

pub use deferred_drop::{DeferredDrop, DropQueue, DropReservation, HasWorkqueue};

use crate::bindings;
use core::ptr::NonNull;
use kernel::{container_of, prelude::*, time::msecs_to_jiffies, types::Opaque};

/// What a [`Timer`] does. It runs in a worker, and may sleep.
///
/// It borrows nothing, since a timer that is leaked still runs it.
pub trait Job: Send + Sync + Sized + 'static {
    /// Does it, and may set the timer again.
    fn run(self: &Timer<Self>);
}

/// Runs a job after a delay. It holds the job, and dereferences to it.
///
/// # Invariants
///
/// `work` is initialised, and its function is `Self::expired`.
///
/// # Examples
///
/// ```
/// use kext::work::{Job, Timer};
///
/// struct Remind;
///
/// impl Job for Remind {
///     fn run(self: &Timer<Self>) {
///         pr_info!("a second has passed\n");
///     }
/// }
///
/// // Dropping the result cancels the job, or waits for it.
/// fn remind() -> Result<Pin<KBox<Timer<Remind>>>> {
///     let timer = KBox::pin_init(Timer::new(Remind), GFP_KERNEL)?;
///     Timer::set(&timer, 1000);
///     Ok(timer)
/// }
/// ```
#[pin_data(PinnedDrop)]
pub struct Timer<J: Job> {
    #[pin]
    work: Opaque<bindings::delayed_work>,
    #[pin]
    job: J,
}

// SAFETY: Any thread may queue or disable a work item, and `J` is `Send`.
unsafe impl<J: Job> Send for Timer<J> {}
// SAFETY: The workqueue code does its own locking, and `J` is `Sync`.
unsafe impl<J: Job> Sync for Timer<J> {}

impl<J: Job> Timer<J> {
    /// A timer that is not set.
    pub fn new(job: impl PinInit<J>) -> impl PinInit<Self> {
        pin_init!(Self {
            job <- job,
            // SAFETY: `work` is valid for writes, and pinned.
            work <- Opaque::ffi_init(|work| unsafe {
                bindings::accord_init_delayed_work(work, Some(Self::expired))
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
    unsafe extern "C" fn expired(work: *mut bindings::work_struct) {
        // SAFETY: By the caller's promise. `drop` waits for this function.
        let timer = unsafe {
            let delayed = container_of!(work, bindings::delayed_work, work);
            &*container_of!(Opaque::cast_from(delayed), Self, work)
        };
        J::run(timer);
    }
}

impl<J: Job> core::ops::Deref for Timer<J> {
    type Target = J;

    fn deref(&self) -> &J {
        &self.job
    }
}

#[pinned_drop]
impl<J: Job> PinnedDrop for Timer<J> {
    fn drop(self: Pin<&mut Self>) {
        self.stop();
    }
}

/// An unbound workqueue. Dropping it waits for its work.
///
/// # Invariants
///
/// It owns the workqueue.
pub struct Workqueue(NonNull<bindings::workqueue_struct>);

// SAFETY: Any thread may use or destroy a workqueue.
unsafe impl Send for Workqueue {}
// SAFETY: The workqueue code does its own locking.
unsafe impl Sync for Workqueue {}

impl Workqueue {
    /// Makes one that runs up to `max_active` work items at a time.
    pub fn new(name: &CStr, max_active: u8) -> Result<Self> {
        let (name, max_active) = (name.as_char_ptr(), max_active.into());
        // SAFETY: `name` is a C string, which is copied.
        let queue = unsafe { bindings::accord_alloc_workqueue(name, max_active) };
        NonNull::new(queue).map(Self).ok_or(ENOMEM)
    }
}

impl Drop for Workqueue {
    fn drop(&mut self) {
        // SAFETY: The workqueue is ours, and is not used again.
        unsafe { bindings::destroy_workqueue(self.0.as_ptr()) }
    }
}
