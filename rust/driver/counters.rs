// SPDX-License-Identifier: GPL-2.0

//! The counters of `enum ib_accord_counter`.

use crate::abi::uapi;
use kernel::sync::atomic::{Atomic, Relaxed};

const COUNT: usize = uapi::COUNTER_REJOINS as usize + 1;

static COUNTERS: [Atomic<u64>; COUNT] = [const { Atomic::new(0) }; COUNT];

pub(crate) fn count(counter: u32) {
    if let Some(counter) = COUNTERS.get(counter as usize) {
        counter.add(1, Relaxed);
    }
}

pub(crate) fn read() -> [u64; COUNT] {
    let mut values = COUNTERS.each_ref().map(|counter| counter.load(Relaxed));
    values[uapi::COUNTER_CM_IDS as usize] = rdma::cm::Id::live() as u64;
    values
}

/// Adds one to a counter for as long as it exists.
pub(crate) struct Counted<const COUNTER: u32>(());

impl<const COUNTER: u32> Counted<COUNTER> {
    pub(crate) fn new() -> Self {
        count(COUNTER);
        Self(())
    }
}

impl<const COUNTER: u32> Drop for Counted<COUNTER> {
    fn drop(&mut self) {
        COUNTERS[COUNTER as usize].fetch_sub(1, Relaxed);
    }
}
