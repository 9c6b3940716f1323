// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers of core kernel and network interfaces that the `kernel` crate lacks.

#[cfg(not(all(CONFIG_IPV6, CONFIG_64BIT)))]
compile_error!("ib_accord needs a 64-bit kernel with CONFIG_IPV6");

pub mod chardev;
mod global;
mod memcg;
pub mod net;
mod process;
mod ratelimit;
pub mod trace;
pub mod work;

pub use global::{Global, Published};
pub use memcg::MemoryGroup;
pub use process::{PastProcess, Process};
pub use ratelimit::RateLimit;

use accord_bindings as bindings;
use kernel::time::{ClockSource, Monotonic, RealTime, NSEC_PER_MSEC, NSEC_PER_USEC};

/// A random number that a peer cannot guess.
pub fn random() -> u64 {
    // SAFETY: This may be called in any context.
    unsafe { bindings::get_random_u64() }
}

/// Lets other tasks run, on a kernel that would not preempt the caller. This may sleep.
pub fn cond_resched() {
    // SAFETY: This takes no arguments, and only sleeps.
    unsafe { bindings::accord_cond_resched() }
}

/// The monotonic clock, in milliseconds.
pub fn now_ms() -> u64 {
    (Monotonic::ktime_get() / NSEC_PER_MSEC).unsigned_abs()
}

/// The monotonic clock, in microseconds.
pub fn now_us() -> u64 {
    (Monotonic::ktime_get() / NSEC_PER_USEC).unsigned_abs()
}

/// The milliseconds since the epoch.
pub fn real_time_ms() -> u64 {
    (RealTime::ktime_get() / NSEC_PER_MSEC).unsigned_abs()
}
