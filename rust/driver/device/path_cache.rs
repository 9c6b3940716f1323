// SPDX-License-Identifier: GPL-2.0

//! A device's InfiniBand paths. All connections to one service of a peer share one question to the SA.

use crate::{
    api::Counter,
    counters,
    proto::{Instant, Millis},
};
use kernel::{new_mutex, prelude::*, rbtree::RBTree, sync::Mutex};
use rdma::{Gid, GidAttr, Path, PathClass, PathQuery};

/// The table is emptied when it would grow past this.
const MAX_PATHS: usize = 65536;
/// No event tells us when a remote port gets another LID.
const LIFETIME: Millis = Millis(30_000);
/// The core repeats a question ten times within this.
const QUERY_TIMEOUT_MS: u32 = 5000;
/// The pause after a refusal, which doubles up to six times.
const FIRST_PAUSE_MS: u32 = 64;
const MAX_DOUBLINGS: u8 = 6;

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Key {
    pub(crate) from: Gid,
    pub(crate) to: Gid,
    pub(crate) pkey: u16,
    pub(crate) class: PathClass,
}

/// Tells one answer for a key from the next.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) struct Stamp(Instant);

pub(crate) enum Lookup {
    Found(Path, Stamp),
    Pending,
    Failed,
}

enum State {
    Asking(PathQuery),
    Known(Path),
    Refused,
}

struct Entry {
    state: State,
    /// When to ask again.
    until: Instant,
    refusals: u8,
}

impl Entry {
    fn refused(&mut self, now: Instant) {
        self.state = State::Refused;
        self.until = now.after(Millis(FIRST_PAUSE_MS << self.refusals));
        self.refusals = MAX_DOUBLINGS.min(self.refusals + 1);
    }

    fn look(&mut self, now: Instant, source: &GidAttr, key: &Key) -> Lookup {
        if now >= self.until {
            match PathQuery::send(source, key.to, key.pkey, key.class, QUERY_TIMEOUT_MS) {
                Ok(query) => {
                    counters::count(Counter::PathQueries);
                    (self.state, self.until) = (State::Asking(query), now.after(LIFETIME));
                }
                Err(_) => self.refused(now),
            }
        }
        if let State::Asking(query) = &self.state {
            match query.answer() {
                Some(Ok(path)) => (self.state, self.refusals) = (State::Known(path), 0),
                Some(Err(_)) => self.refused(now),
                None => (),
            }
        }
        match self.state {
            State::Asking(_) => Lookup::Pending,
            State::Known(path) => Lookup::Found(path, Stamp(self.until)),
            State::Refused => Lookup::Failed,
        }
    }
}

#[derive(Default)]
struct Table {
    entries: RBTree<Key, Entry>,
    len: usize,
    /// The device's count of fabric changes, when the entries were asked for.
    changes: u32,
}

#[pin_data]
pub(crate) struct PathCache {
    #[pin]
    table: Mutex<Table>,
}

impl PathCache {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            table <- new_mutex!(Table::default(), "PathCache::table"),
        })
    }

    /// Returns what is known, and asks the SA if it is time to. `source` has the key's GID.
    pub(crate) fn look(&self, now: Instant, source: &GidAttr, key: &Key) -> Lookup {
        let changes = source.port().device().fabric_changes();
        let mut table = self.table.lock();
        if table.changes != changes || (table.len >= MAX_PATHS && table.entries.get(key).is_none())
        {
            *table = Table {
                changes,
                ..Table::default()
            };
        }
        if table.entries.get(key).is_none() {
            let due = Entry {
                state: State::Refused,
                until: now,
                refusals: 0,
            };
            if table
                .entries
                .try_create_and_insert(*key, due, GFP_KERNEL)
                .is_ok()
            {
                table.len += 1;
            }
        }
        let entry = table.entries.get_mut(key);
        entry.map_or(Lookup::Failed, |entry| entry.look(now, source, key))
    }

    /// Drops a path. With a stamp, not if another connection has had it replaced already.
    pub(crate) fn forget(&self, key: &Key, stamp: Option<Stamp>) {
        let mut table = self.table.lock();
        let is_meant = |entry: &Entry| stamp.is_none_or(|stamp| Stamp(entry.until) == stamp);
        if table.entries.get(key).is_some_and(is_meant) {
            table.entries.remove(key);
            table.len -= 1;
        }
    }
}
