// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps the requests in flight below what a port can have outstanding.
//!
//! ib_mad lets a port have 128 unanswered REQs and REPs, and queues the rest in order. Two hosts
//! that each sent more REQs would have their REPs stuck behind them, until those timed out.

use crate::value::Conn;
use alloc::collections::{BTreeSet, VecDeque};
use core::{mem, time::Duration};

const DEFAULT_SIZE: usize = 64;
/// A request holds its place for one or two of these, so that absent peers hold up nobody.
const PERIOD: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Window {
    pub(crate) size: usize,
    /// Connects that wait for a place. Some may have moved on since.
    pub(crate) queue: VecDeque<Conn>,
    /// The requests in flight, of this period and of the one before.
    pub(crate) young: BTreeSet<Conn>,
    old: BTreeSet<Conn>,
    /// When this period ends.
    pub(crate) due: Option<Duration>,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            size: DEFAULT_SIZE,
            queue: VecDeque::new(),
            young: BTreeSet::new(),
            old: BTreeSet::new(),
            due: None,
        }
    }
}

impl Window {
    /// The module has news of this connection, so its request is in flight no longer.
    pub(crate) fn release(&mut self, conn: Conn) {
        if !self.young.remove(&conn) {
            self.old.remove(&conn);
        }
    }

    /// The connect whose turn it is, if there is room.
    pub(crate) fn next(&mut self) -> Option<Conn> {
        self.can_admit().then(|| self.queue.pop_front())?
    }

    pub(crate) fn can_admit(&self) -> bool {
        self.in_flight() < self.size && !self.queue.is_empty()
    }

    /// Keeps a period running for as long as requests are in flight.
    pub(crate) fn set_timer(&mut self, now: Duration) {
        self.due = (self.in_flight() > 0).then(|| self.due.unwrap_or(now + PERIOD));
    }

    pub(crate) fn expire(&mut self, now: Duration) {
        if self.due.take_if(|due| *due <= now).is_some() {
            self.old = mem::take(&mut self.young);
        }
    }

    fn in_flight(&self) -> usize {
        self.young.len() + self.old.len()
    }
}
