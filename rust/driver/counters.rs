// SPDX-License-Identifier: GPL-2.0

//! What is counted over all contexts.

mod by_port;

pub(crate) use by_port::PortCounters;

use crate::api::{
    report::{Histogram, Metric},
    Counter, Kind, State,
};
use kernel::sync::atomic::{Atomic, Relaxed};

const COUNT: usize = Counter::ALL.len();

static COUNTERS: [Atomic<u64>; COUNT] = [const { Atomic::new(0) }; COUNT];

/// The bounds of a histogram's buckets grow fourfold from 64 µs to 67 s, and the last has none.
const BOUNDS_US: [u64; 12] = {
    let (mut bounds, mut index) = ([u64::MAX; 12], 0);
    while index + 1 < bounds.len() {
        bounds[index] = 64 << (2 * index);
        index += 1;
    }
    bounds
};

/// By histogram: how many times fell in each bucket, and their sum.
static TIMES: [([Atomic<u64>; BOUNDS_US.len()], Atomic<u64>); Histogram::ALL.len()] =
    [const { ([const { Atomic::new(0) }; BOUNDS_US.len()], Atomic::new(0)) }; Histogram::ALL.len()];

/// Each type of object, with the states that it can be in before its end.
const STATES: [(Kind, &[State]); 4] = {
    use State::*;
    [
        (Kind::Endpoint, &[Bound, Listening]),
        (
            Kind::Conn,
            &[
                Resolving, AwaitingQp, Requesting, Refused, Replied, Requested, Accepted, Up,
                Closing,
            ],
        ),
        (Kind::Group, &[Joining, Joined, Rejoining]),
        (Kind::Route, &[Resolving, Resolved]),
    ]
};

/// By the numbers of the type and the state.
static OBJECTS: [[Atomic<u64>; State::ALL.len()]; Kind::Route as usize + 1] =
    [const { [const { Atomic::new(0) }; State::ALL.len()] }; Kind::Route as usize + 1];

/// Counts an object in another state. It has none before its first, and after its end.
pub(crate) fn change_state(kind: Kind, old: Option<State>, new: State) {
    let gauges = &OBJECTS[kind as usize];
    if let Some(old) = old {
        gauges[old as usize].fetch_sub(1, Relaxed);
    }
    gauges[new as usize].add(1, Relaxed);
}

pub(crate) fn time(histogram: Histogram, micros: u64) {
    let (buckets, sum) = &TIMES[histogram as usize];
    if let Some((bucket, _)) = buckets.iter().zip(BOUNDS_US).find(|it| micros <= it.1) {
        bucket.add(1, Relaxed);
        sum.add(micros, Relaxed);
    }
}

/// Gives `f` the gauges and the histograms.
pub(crate) fn each_metric(mut f: impl FnMut(Metric, u64)) {
    for (kind, states) in STATES {
        for &state in states {
            f(
                Metric::Objects(kind, state),
                OBJECTS[kind as usize][state as usize].load(Relaxed),
            );
        }
    }
    for (&histogram, (buckets, sum)) in Histogram::ALL.iter().zip(&TIMES) {
        let mut so_far = 0u64;
        for (bucket, bound) in buckets.iter().zip(BOUNDS_US) {
            so_far = so_far.wrapping_add(bucket.load(Relaxed));
            f(Metric::Bucket(histogram, bound), so_far);
        }
        f(Metric::Sum(histogram), sum.load(Relaxed));
    }
}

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
