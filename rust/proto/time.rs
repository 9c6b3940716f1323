// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Time, as the caller tells it.

/// A span of time.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Millis(pub u32);

impl Millis {
    /// A timeout as the CM encodes it, 4.096 µs × 2ⁿ, rounded up. Only five bits of `n` count.
    pub fn from_cm_timeout(n: u8) -> Self {
        // At most 2⁴³ ns, which is under 2²⁴ ms.
        Self((4096u64 << (n & 31)).div_ceil(1_000_000) as u32)
    }
}

/// Milliseconds since some fixed moment.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Instant(pub u64);

impl Instant {
    /// After every other.
    pub const NEVER: Self = Self(u64::MAX);

    /// The moment `span` later.
    pub fn after(self, span: Millis) -> Self {
        Self(self.0.saturating_add(span.0.into()))
    }

    /// How long it is until `later`; zero if that has passed.
    pub fn until(self, later: Self) -> Millis {
        Millis(u32::try_from(later.0.saturating_sub(self.0)).unwrap_or(u32::MAX))
    }
}
