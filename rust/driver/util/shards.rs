// SPDX-License-Identifier: GPL-2.0

//! Tables that every CM message consults, split so that different keys seldom share a lock.

use kernel::prelude::*;

const BITS: u32 = 6;

#[pin_data]
pub(crate) struct Shards<T> {
    #[pin]
    all: [T; 1 << BITS],
}

impl<T> Shards<T> {
    pub(crate) fn new<I: PinInit<T>>(make: impl Fn() -> I) -> impl PinInit<Self> {
        pin_init!(Self {
            all <- pin_init::pin_init_array_from_fn(move |_| make()),
        })
    }

    /// The part that holds `key`.
    pub(crate) fn of(&self, key: u64) -> &T {
        // Only `BITS` bits are left.
        &self.all[(key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - BITS)) as usize]
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.all.iter()
    }
}
