// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps the requests in flight below what a port can have outstanding.
//!
//! ib_mad lets a port have 128 unanswered REQs and REPs, and queues the rest in order. Two hosts
//! that each sent more REQs would have their REPs stuck behind them, until those timed out.

use super::{Accord, Phase, Timer};
use crate::{Conn, Info, Prompt, Supplier};
use std::collections::{HashSet, VecDeque};
use std::{mem, time::Duration};

const DEFAULT_WINDOW: usize = 64;
/// A request holds its place for one or two of these, so that absent peers hold up nobody.
const PERIOD: Duration = Duration::from_millis(500);

pub(super) struct Pace {
    window: usize,
    /// Connects that wait for a place. Some may have moved on since.
    queue: VecDeque<Conn>,
    /// The requests in flight, of this period and of the one before.
    young: HashSet<Conn>,
    old: HashSet<Conn>,
    is_timed: bool,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self {
            window: DEFAULT_WINDOW,
            queue: VecDeque::new(),
            young: HashSet::new(),
            old: HashSet::new(),
            is_timed: false,
        }
    }

    /// The module has news of this connection, so its request is in flight no longer.
    pub(super) fn release(&mut self, conn: Conn) {
        if !self.young.remove(&conn) {
            self.old.remove(&conn);
        }
    }

    pub(super) fn end_period(&mut self) {
        self.old = mem::take(&mut self.young);
        self.is_timed = false;
    }

    fn in_flight(&self) -> usize {
        self.young.len() + self.old.len()
    }
}

impl<S: Supplier> Accord<S> {
    /// Sets how many new requests may be unanswered at once. The default is 64, and the least 1.
    ///
    /// Further connects wait their turn, and take no QP until then. A request stops counting
    /// after a second at most.
    pub fn set_window(&mut self, requests: usize) {
        self.pace.window = requests.max(1);
    }

    pub(super) fn await_turn(&mut self, info: Info) {
        self.pace.queue.push_back(info.conn);
        let state = self.conns.entry(info.conn).or_default();
        state.phase = Phase::Queued(Box::new(info));
    }

    /// Offers QPs for as many of the waiting connects as there is room for.
    pub(super) fn admit(&mut self) {
        while self.pace.in_flight() < self.pace.window {
            let Some(conn) = self.pace.queue.pop_front() else {
                break;
            };
            let Some(state) = self.conns.get_mut(&conn).filter(|state| !state.ended) else {
                continue;
            };
            match mem::replace(&mut state.phase, Phase::Waiting) {
                Phase::Queued(info) => {
                    self.pace.young.insert(conn);
                    self.agree_soon(Prompt::NeedQp, &info, &Default::default());
                }
                later => state.phase = later,
            }
        }
        if self.pace.in_flight() > 0 && !mem::replace(&mut self.pace.is_timed, true) {
            self.after(PERIOD, Timer::Period);
        }
    }
}
