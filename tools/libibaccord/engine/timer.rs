// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What takes time: the rest of spent QPs, and the look for data when an RTU is lost.

use crate::state::{Engine, Phase};
use crate::system::{System, Types};
use crate::value::Conn;
use alloc::vec::Vec;
use core::time::Duration;

/// The pauses between looks for data double from the first to the longest.
const FIRST_PROBE: Duration = Duration::from_millis(250);
const LONGEST_PROBE: Duration = Duration::from_secs(2);

impl<T: Types> Engine<T> {
    /// When [`end_rests`](Self::end_rests) or [`expire`](Self::expire) next has work.
    pub fn timeout(&self) -> Option<Duration> {
        let rest = self.resting.front().map(|rest| rest.0);
        let timer = self.timers.first().map(|timer| timer.0);
        [rest, timer, self.window.due].into_iter().flatten().min()
    }

    /// Gives back the QPs that have rested by `now`.
    pub fn end_rests(&mut self, sys: &mut impl System<T>, now: Duration) {
        let rested = self.resting.partition_point(|rest| rest.0 <= now);
        (self.resting.drain(..rested)).for_each(|(_, qps)| sys.give_back(qps));
    }

    /// Runs the other timers that are due at `now`.
    pub fn expire(&mut self, sys: &mut impl System<T>, now: Duration) {
        self.window.expire(now);
        let due = self.timers.iter().take_while(|timer| timer.0 <= now);
        for conn in due.map(|timer| timer.1).collect::<Vec<_>>() {
            let state = self.entry(conn);
            // This covers a lost RTU when the completions and asynchronous events are not ours.
            let is_accepted = matches!(state.phase, Phase::Accepted(_));
            if is_accepted && state.sets.last().is_some_and(|qps| sys.has_received(qps)) {
                self.on_data(conn);
            }
            match self.take_phase(conn) {
                Phase::Accepted(waited) => self.await_rtu(sys, conn, Some(waited)),
                Phase::Short(response, _) => self.agree_soon(sys, *response),
                other => self.entry(conn).phase = other,
            }
        }
    }

    pub(crate) fn await_rtu(&mut self, sys: &impl System<T>, conn: Conn, waited: Option<Duration>) {
        let pause = waited.map_or(FIRST_PROBE, |waited| LONGEST_PROBE.min(2 * waited));
        self.entry(conn).phase = Phase::Accepted(pause);
        self.set_timer(conn, Some(sys.now() + pause));
    }

    /// Keeps spent QPs from the supplier while a message in flight may name them.
    pub(crate) fn rest(&mut self, sys: &mut impl System<T>, info: &T::Info, sets: Vec<T::Qps>) {
        for mut qps in sets {
            sys.retire(&mut qps, info);
            let due = sys.now() + T::header(info).linger;
            let place = self.resting.partition_point(|rest| rest.0 <= due);
            self.resting.insert(place, (due, qps));
        }
    }
}
