// SPDX-License-Identifier: GPL-2.0

//! A device's InfiniBand paths. All connections to one service of a peer share one question to the SA.
//!
//! ib_sa has 16 questions out for each port, and keeps the rest in order. So only a few go to it
//! at a time, by user, and those that it has refused before go last.

use crate::{
    api::{report::Histogram, Counter},
    counters,
    proto::{Instant, Millis},
    util::index::{self, Index},
};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{Arc, Mutex},
};
use rdma::{Gid, GidAttr, Path, PathClass, PathQuery, SaCallback};

/// The table is emptied when it would grow past this.
const MAX_PATHS: usize = 65536;
/// How many questions are out at a time.
const MAX_ASKING: usize = 8;
/// Whoever waits for a path looks for it at least once a second.
const UNWANTED: Millis = Millis(2500);
/// How many questions are dropped or sent before others get a turn at the lock.
const QUESTIONS_PER_TURN: usize = 256;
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
    /// For its turn, with the source to ask from.
    Waiting(GidAttr),
    Asking(PathQuery),
    Known(Path),
    Refused,
}

/// A user, whether the question has been refused before, and its turn.
type Rank = (u32, bool, u64);

struct Entry {
    state: State,
    /// When to ask again.
    until: Instant,
    /// When it was last looked for.
    wanted: Instant,
    refusals: u8,
    /// Whether it has been refused since then. The pause begins when that is seen.
    is_refusal_unseen: bool,
    rank: index::Entry<Rank, Key>,
}

impl Entry {
    fn refused(&mut self) {
        (self.state, self.is_refusal_unseen) = (State::Refused, true);
        self.until = Instant(0);
    }

    fn begin_pause(&mut self, now: Instant) {
        self.until = now.after(Millis(FIRST_PAUSE_MS << self.refusals));
        self.refusals = MAX_DOUBLINGS.min(self.refusals + 1);
    }

    fn is_wanted(&self, now: Instant) -> bool {
        now < self.wanted.after(UNWANTED)
    }
}

struct Table {
    entries: RBTree<Key, Entry>,
    len: usize,
    queue: Index<Rank, Key>,
    asking: [Option<Key>; MAX_ASKING],
    last_user: u32,
    serial: u64,
    /// The device's count of fabric changes, when the entries were asked for.
    changes: u32,
}

impl Table {
    fn new(changes: u32) -> Self {
        Self {
            entries: RBTree::new(),
            len: 0,
            queue: Index::new(),
            asking: [None; MAX_ASKING],
            last_user: 0,
            serial: 0,
            changes,
        }
    }

    /// Finds or makes an entry, and queues its question if it is time to.
    fn want(&mut self, now: Instant, source: &GidAttr, key: &Key, user: u32) -> Option<()> {
        if self.entries.get(key).is_none() {
            let due = Entry {
                state: State::Refused,
                until: now,
                wanted: now,
                refusals: 0,
                is_refusal_unseen: false,
                rank: index::Entry::new().ok()?,
            };
            self.entries
                .try_create_and_insert(*key, due, GFP_KERNEL_ACCOUNT)
                .ok()?;
            self.len += 1;
        }
        let entry = self.entries.get_mut(key)?;
        let is_refusal_fresh =
            core::mem::take(&mut entry.is_refusal_unseen) && entry.is_wanted(now);
        if is_refusal_fresh {
            entry.begin_pause(now);
        }
        entry.wanted = now;
        if now >= entry.until && matches!(entry.state, State::Known(_) | State::Refused) {
            self.serial += 1;
            let rank = match entry.refusals {
                // The newest first, or one call would wait behind all that a dead rack has had.
                0 => (user, false, u64::MAX - self.serial),
                _ => (user, true, self.serial),
            };
            entry.state = State::Waiting(source.clone());
            self.queue.set(&mut entry.rank, Some(rank), *key);
        }
        Some(())
    }

    /// Drops an entry, which cancels its question.
    fn remove(&mut self, key: &Key) {
        if let Some(mut entry) = self.entries.remove(key) {
            self.queue.set(&mut entry.rank, None, *key);
            self.len -= 1;
        }
        for asked in &mut self.asking {
            asked.take_if(|it| it == key);
        }
    }

    /// Takes the answer to a question that is out. Returns whether it still is.
    fn collect(&mut self, now: Instant, key: &Key) -> bool {
        let Some(entry) = self.entries.get_mut(key) else {
            return false;
        };
        let State::Asking(query) = &entry.state else {
            return false;
        };
        let answer = query.answer();
        if answer.is_some() {
            counters::time(Histogram::PathQuery, query.took_us());
        }
        match answer {
            Some(Ok(path)) => (entry.state, entry.refusals) = (State::Known(path), 0),
            Some(Err(_)) => entry.refused(),
            None if entry.is_wanted(now) => return true,
            None => self.remove(key),
        }
        false
    }

    /// Sends or drops the question whose turn it is, if there is one and room for it.
    fn ask_next(&mut self, now: Instant, callback: &Arc<dyn SaCallback>) -> Option<()> {
        let room = self.asking.iter_mut().find(|it| it.is_none())?;
        let later = self
            .queue
            .starting_at(&(self.last_user, true, u64::MAX))
            .next();
        let ((user, ..), key) = later.or(self.queue.first())?;
        let entry = self.entries.get_mut(&key)?;
        self.queue.set(&mut entry.rank, None, key);
        let (State::Waiting(source), true) = (&entry.state, entry.is_wanted(now)) else {
            self.remove(&key);
            return Some(());
        };
        self.last_user = user;
        match PathQuery::send(
            source,
            key.to,
            key.pkey,
            key.class,
            QUERY_TIMEOUT_MS,
            callback.clone(),
        ) {
            Ok(query) => {
                counters::count(Counter::PathQueries);
                (entry.state, entry.until) = (State::Asking(query), now.after(LIFETIME));
                *room = Some(key);
            }
            Err(_) => entry.refused(),
        }
        Some(())
    }

    fn is_busy(&self) -> bool {
        self.asking.iter().any(Option::is_some) || self.queue.first().is_some()
    }

    fn advance(&mut self, now: Instant, callback: &Arc<dyn SaCallback>) {
        let mut asking = self.asking;
        for asked in &mut asking {
            asked.take_if(|key| !self.collect(now, key));
        }
        self.asking = asking;
        (0..QUESTIONS_PER_TURN).try_for_each(|_| self.ask_next(now, callback));
    }
}

#[pin_data]
pub(crate) struct PathCache {
    #[pin]
    table: Mutex<Table>,
    /// Has [`Self::advance`] called soon.
    callback: Arc<dyn SaCallback>,
}

impl PathCache {
    pub(crate) fn new(callback: Arc<dyn SaCallback>) -> impl PinInit<Self> {
        pin_init!(Self {
            table <- new_mutex!(Table::new(0), "PathCache::table"),
            callback,
        })
    }

    /// Returns what is known, and asks the SA if it is time to. `source` has the key's GID.
    pub(crate) fn look(&self, now: Instant, source: &GidAttr, key: &Key, user: u32) -> Lookup {
        let changes = source.port().device().fabric_changes();
        let mut table = self.table.lock();
        if table.changes != changes || (table.len >= MAX_PATHS && table.entries.get(key).is_none())
        {
            *table = Table::new(changes);
        }
        let was_busy = table.is_busy();
        table.want(now, source, key, user);
        if table.is_busy() {
            table.advance(now, &self.callback);
            if !was_busy {
                self.callback.path_answered();
            }
        }
        match table
            .entries
            .get(key)
            .map(|entry| (&entry.state, entry.until))
        {
            Some((State::Waiting(_) | State::Asking(_), _)) => Lookup::Pending,
            Some((&State::Known(path), until)) => Lookup::Found(path, Stamp(until)),
            Some((State::Refused, _)) | None => Lookup::Failed,
        }
    }

    /// Moves the questions on, and says whether to call again after a while.
    pub(crate) fn advance(&self, now: Instant) -> bool {
        let mut table = self.table.lock();
        table.advance(now, &self.callback);
        table.is_busy()
    }

    /// Drops a path. With a stamp, not if another connection has had it replaced already.
    pub(crate) fn forget(&self, key: &Key, stamp: Option<Stamp>) {
        let mut table = self.table.lock();
        let is_meant = |entry: &Entry| match entry.state {
            State::Waiting(_) => false,
            _ => stamp.is_none_or(|stamp| Stamp(entry.until) == stamp),
        };
        if table.entries.get(key).is_some_and(is_meant) {
            table.remove(key);
        }
    }
}
