// SPDX-License-Identifier: GPL-2.0

//! What is counted over all contexts.

use crate::api::Counter;
use kernel::sync::atomic::{Atomic, Relaxed};

const COUNT: usize = Counter::ALL.len();

static COUNTERS: [Atomic<u64>; COUNT] = [const { Atomic::new(0) }; COUNT];

pub(crate) fn count(counter: Counter) {
    COUNTERS[counter as usize].add(1, Relaxed);
}

pub(crate) fn set(counter: Counter, value: u64) {
    COUNTERS[counter as usize].store(value, Relaxed);
}

pub(crate) fn read() -> [u64; COUNT] {
    let mut values = COUNTERS.each_ref().map(|counter| counter.load(Relaxed));
    values[Counter::CmIds as usize] = rdma::cm::Id::live() as u64;
    values
}

/// Adds one to a counter for as long as it exists.
pub(crate) struct Counted<const COUNTER: usize>(());

impl<const COUNTER: usize> Counted<COUNTER> {
    pub(crate) fn new() -> Self {
        COUNTERS[COUNTER].add(1, Relaxed);
        Self(())
    }
}

impl<const COUNTER: usize> Drop for Counted<COUNTER> {
    fn drop(&mut self) {
        COUNTERS[COUNTER].fetch_sub(1, Relaxed);
    }
}
