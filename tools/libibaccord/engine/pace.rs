// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Makes QPs for requests only as fast as the peers answer.
//!
//! The module paces the wire. Without this window, though, a large batch would have all its QPs
//! made before the first reply is read, and half of them would be spent on crossings.

use crate::value::Conn;
use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use core::{mem, time::Duration};

const DEFAULT_SIZE: usize = 64;
/// A request holds its place for one or two of these, so that a slow peer gets more in the end.
const PERIOD: Duration = Duration::from_millis(500);

type Gid = [u8; 16];

/// The connects to one remote port.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
struct Line {
    /// Those that wait for a place. Some may have moved on since.
    queue: VecDeque<Conn>,
    in_flight: usize,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Window {
    pub(crate) size: usize,
    lines: BTreeMap<Gid, Line>,
    /// The lines that have a queue, by how many they have in flight.
    waiting: BTreeSet<(usize, Gid)>,
    /// The requests in flight, of this period and of the one before.
    young: BTreeMap<Conn, Gid>,
    old: BTreeMap<Conn, Gid>,
    /// When this period ends.
    pub(crate) due: Option<Duration>,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            size: DEFAULT_SIZE,
            lines: BTreeMap::new(),
            waiting: BTreeSet::new(),
            young: BTreeMap::new(),
            old: BTreeMap::new(),
            due: None,
        }
    }
}

impl Window {
    fn change<R>(&mut self, peer: Gid, f: impl FnOnce(&mut Line) -> R) -> R {
        let line = self.lines.entry(peer).or_default();
        self.waiting.remove(&(line.in_flight, peer));
        let result = f(line);
        if !line.queue.is_empty() {
            self.waiting.insert((line.in_flight, peer));
        } else if line.in_flight == 0 {
            self.lines.remove(&peer);
        }
        result
    }

    pub(crate) fn enqueue(&mut self, conn: Conn, peer: Gid) {
        self.change(peer, |line| line.queue.push_back(conn));
    }

    /// The connect whose turn it is, if there is room. That is of the peer with the fewest in flight.
    pub(crate) fn next(&mut self) -> Option<Conn> {
        let &(_, peer) = self.waiting.first().filter(|_| self.can_admit())?;
        self.change(peer, |line| line.queue.pop_front())
    }

    /// A peer that has nothing in flight always has room, so that silent ones hold up nobody.
    pub(crate) fn can_admit(&self) -> bool {
        let first = self.waiting.first();
        first.is_some_and(|&(own, _)| own == 0 || self.in_flight() < self.size)
    }

    /// Gives a place to the connect whose turn it is.
    pub(crate) fn take(&mut self, conn: Conn, peer: Gid) {
        self.young.insert(conn, peer);
        self.change(peer, |line| line.in_flight += 1);
    }

    /// The module has news of this connection, so its request is in flight no longer.
    pub(crate) fn release(&mut self, conn: Conn) {
        if let Some(peer) = self.young.remove(&conn).or_else(|| self.old.remove(&conn)) {
            self.change(peer, |line| line.in_flight -= 1);
        }
    }

    /// Keeps a period running for as long as requests are in flight.
    pub(crate) fn set_timer(&mut self, now: Duration) {
        self.due = (self.in_flight() > 0).then(|| self.due.unwrap_or(now + PERIOD));
    }

    pub(crate) fn expire(&mut self, now: Duration) {
        if self.due.take_if(|due| *due <= now).is_some() {
            for peer in mem::replace(&mut self.old, mem::take(&mut self.young)).into_values() {
                self.change(peer, |line| line.in_flight -= 1);
            }
        }
    }

    fn in_flight(&self) -> usize {
        self.young.len() + self.old.len()
    }
}
