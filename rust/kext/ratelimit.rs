// SPDX-License-Identifier: GPL-2.0

//! Log messages that users or peers can cause, and so must not flood the log with.
//!
//! C's `struct ratelimit_state` holds a spinlock, which Rust cannot initialise in a static.

use kernel::sync::atomic::{Atomic, Relaxed};

/// The kernel's defaults.
const INTERVAL_MS: u64 = 5000;
const BURST: u64 = 10;

/// Allows ten events in five seconds. It takes no lock, so it serves in any context.
///
/// # Examples
///
/// The log macros each hold one.
///
/// ```
/// fn report(port: u16) {
///     kext::warn_ratelimited!("the backlog of port {} is full\n", port);
/// }
/// ```
pub struct RateLimit {
    interval_end: Atomic<u64>,
    events: Atomic<u64>,
}

impl RateLimit {
    /// One that has seen no event.
    pub const fn unused() -> Self {
        Self {
            interval_end: Atomic::new(0),
            events: Atomic::new(0),
        }
    }

    /// Counts an event. If it is allowed, returns how many were refused in the last interval and
    /// have not been reported yet.
    pub fn allow(&self) -> Option<u64> {
        let (now, end) = (crate::now_ms(), self.interval_end.load(Relaxed));
        if now >= end
            && self
                .interval_end
                .cmpxchg(end, now + INTERVAL_MS, Relaxed)
                .is_ok()
        {
            return Some(self.events.xchg(1, Relaxed).saturating_sub(BURST));
        }
        (self.events.fetch_add(1, Relaxed) < BURST).then_some(0)
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! print_ratelimited {
    ($print:ident, $($arg:tt)+) => {{
        static LIMIT: $crate::RateLimit = $crate::RateLimit::unused();
        if let Some(suppressed) = LIMIT.allow() {
            if suppressed != 0 {
                ::kernel::$print!("{} messages like the next were suppressed\n", suppressed);
            }
            ::kernel::$print!($($arg)+);
        }
    }};
}

/// [`kernel::pr_warn!`], with a [`RateLimit`] for each place that uses it.
#[macro_export]
macro_rules! warn_ratelimited {
    ($($arg:tt)+) => { $crate::print_ratelimited!(pr_warn, $($arg)+) };
}

/// [`kernel::pr_info!`], with a [`RateLimit`] for each place that uses it.
#[macro_export]
macro_rules! info_ratelimited {
    ($($arg:tt)+) => { $crate::print_ratelimited!(pr_info, $($arg)+) };
}
