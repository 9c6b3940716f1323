// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Locks on top of the C library's.
//!
//! ThreadSanitizer and helgrind know pthread's mutex, but not the futex under Rust's. With that,
//! they would report a race in each program whose callbacks run in more than one thread.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// How many conditions a [`Monitor`] has.
const CONDITIONS: usize = 16;

/// Invariant: it does not move.
struct Raw {
    mutex: UnsafeCell<libc::pthread_mutex_t>,
    conditions: [UnsafeCell<libc::pthread_cond_t>; CONDITIONS],
}

/// A value with a mutex, and numbered conditions to wait for.
pub struct Monitor<T> {
    raw: Box<Raw>,
    value: UnsafeCell<T>,
}

// SAFETY: Only the holder of the mutex reaches the value, and pthread's objects are for any thread.
unsafe impl<T: Send> Sync for Monitor<T> {}

/// Invariant: this thread holds the mutex.
pub struct Locked<'a, T>(&'a Monitor<T>, PhantomData<*mut T>);

/// Tells this thread from all others that run.
pub fn this_thread() -> usize {
    // SAFETY: The call has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

impl<T> Monitor<T> {
    /// Unlocked, with this value.
    pub fn new(value: T) -> Self {
        let raw = Box::new(Raw {
            mutex: UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER),
            conditions: [const { UnsafeCell::new(libc::PTHREAD_COND_INITIALIZER) }; CONDITIONS],
        });
        Self {
            raw,
            value: UnsafeCell::new(value),
        }
    }

    /// Blocks until the mutex is free, and so for ever if this thread holds it.
    pub fn lock(&self) -> Locked<'_, T> {
        // SAFETY: The mutex is initialised and has not moved. glibc's and musl's default kind
        // blocks its owner.
        unsafe { libc::pthread_mutex_lock(self.raw.mutex.get()) };
        Locked(self, PhantomData)
    }
}

/// An `Arc` orders its drop after all other uses by atomics, which a race detector does not see.
impl<T> Drop for Monitor<T> {
    fn drop(&mut self) {
        drop(self.lock());
        // SAFETY: The mutex is initialised and free, and is not used again.
        unsafe { libc::pthread_mutex_destroy(self.raw.mutex.get()) };
    }
}

impl<T> Locked<'_, T> {
    fn condition(&self, number: usize) -> *mut libc::pthread_cond_t {
        self.0.raw.conditions[number % CONDITIONS].get()
    }

    /// Sleeps on a condition, with the mutex free, until `is_met`.
    pub fn wait_until(&mut self, condition: usize, is_met: impl Fn(&T) -> bool) {
        while !is_met(self) {
            // SAFETY: Both are initialised and in place, and this thread holds the mutex.
            unsafe { libc::pthread_cond_wait(self.condition(condition), self.0.raw.mutex.get()) };
        }
    }

    /// Wakes those who sleep on a condition. If nobody does, that takes no system call.
    pub fn notify(&self, condition: usize) {
        // SAFETY: The condition is initialised and in place.
        unsafe { libc::pthread_cond_broadcast(self.condition(condition)) };
    }
}

impl<T> Deref for Locked<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: By the invariant.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Locked<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: By the invariant.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Locked<'_, T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { libc::pthread_mutex_unlock(self.0.raw.mutex.get()) };
    }
}

#[derive(Default)]
struct Tickets {
    next: usize,
    serving: usize,
    owner: Option<usize>,
}

/// A lock that threads get in the order in which they asked.
///
/// A plain mutex goes straight back to a thread that takes it in a loop, before a sleeper wakes.
pub(crate) struct FairLock<T> {
    tickets: Monitor<Tickets>,
    value: UnsafeCell<T>,
}

// SAFETY: Only the thread whose ticket is being served reaches the value.
unsafe impl<T: Send> Sync for FairLock<T> {}

/// Invariant: this thread's ticket is being served.
pub(crate) struct FairGuard<'a, T>(&'a FairLock<T>, PhantomData<*mut T>);

impl<T> FairLock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            tickets: Monitor::new(Tickets::default()),
            value: UnsafeCell::new(value),
        }
    }

    /// Gives `None` if this thread holds it already.
    pub(crate) fn lock(&self) -> Option<FairGuard<'_, T>> {
        let (thread, mut tickets) = (Some(this_thread()), self.tickets.lock());
        if tickets.owner == thread {
            return None;
        }
        let ticket = tickets.next;
        tickets.next = ticket.wrapping_add(1);
        tickets.wait_until(ticket, |now| now.serving == ticket);
        tickets.owner = thread;
        Some(FairGuard(self, PhantomData))
    }
}

impl<T> Deref for FairGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: By the invariant.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for FairGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: By the invariant.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for FairGuard<'_, T> {
    fn drop(&mut self) {
        let mut tickets = self.0.tickets.lock();
        (tickets.serving, tickets.owner) = (tickets.serving.wrapping_add(1), None);
        tickets.notify(tickets.serving);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::thread;

    #[test]
    fn threads_are_served_in_order_and_the_owner_is_refused() {
        let lock = FairLock::new(Vec::new());
        let count = 2 * CONDITIONS + 1;
        thread::scope(|scope| {
            let (lock, first) = (&lock, lock.lock());
            assert!(lock.lock().is_none());
            for index in 0..count {
                scope.spawn(move || lock.lock().unwrap().push(index));
                while lock.tickets.lock().next < index + 2 {
                    thread::yield_now();
                }
            }
            drop(first);
            lock.lock().unwrap().push(count);
        });
        assert_eq!(*lock.lock().unwrap(), Vec::from_iter(0..=count));
    }
}
