// SPDX-License-Identifier: GPL-2.0

//! A session's objects, and the indexes that follow its connections' state.

use crate::{
    abi::{uapi, Cause},
    conn::{Connection, Link, Pair},
    endpoint::Endpoint,
    index::Index,
    proto::{Conn, Instant, Millis},
    slab::{Handle, Slab},
};
use kernel::prelude::*;

/// How many timeouts are handled before CM handlers get a turn at the lock.
const TIMEOUTS_PER_TICK: usize = 64;

pub(crate) struct State {
    pub(super) token: u32,
    pub(super) now: Instant,
    pub(super) endpoints: Slab<Endpoint, { uapi::OBJECT_ENDPOINT }>,
    pub(super) conns: Slab<Connection, { uapi::OBJECT_CONN }>,
    /// The connection that holds each pair.
    pub(super) pairs: Index<Pair>,
    timeouts: Index<(Instant, Handle)>,
    /// When the timer is set for.
    armed: Option<Instant>,
    /// The connections that have an event, in the order in which they got it.
    ready: Index<u64>,
    next_turn: u64,
    has_news: bool,
    /// Whether the file holds events that a read could not deliver.
    has_undelivered: bool,
}

impl State {
    pub(super) fn new(token: u32) -> Self {
        Self {
            token,
            now: Instant::default(),
            endpoints: Slab::new(),
            conns: Slab::new(),
            pairs: Index::new(),
            timeouts: Index::new(),
            armed: None,
            ready: Index::new(),
            next_turn: 0,
            has_news: false,
            has_undelivered: false,
        }
    }

    pub(super) fn read_clock(&mut self) {
        self.now = Instant(kext::now_ms());
    }

    /// The delay to set the timer to, if it is not set early enough.
    pub(super) fn earlier_timeout(&mut self) -> Option<Millis> {
        let ((due, _), _) = self.timeouts.first()?;
        self.armed.is_none_or(|armed| due < armed).then(|| {
            self.armed = Some(due);
            self.now.until(due)
        })
    }

    pub(super) fn tick(&mut self) {
        self.armed = None;
        for _ in 0..TIMEOUTS_PER_TICK {
            match self.timeouts.first() {
                Some(((due, _), handle)) if due <= self.now => self.settle(handle),
                _ => break,
            }
        }
    }

    /// Whether an event has come since this was last asked.
    pub(super) fn take_news(&mut self) -> bool {
        core::mem::take(&mut self.has_news)
    }

    pub(super) fn is_readable(&self) -> bool {
        self.has_undelivered || self.ready.first().is_some()
    }

    pub(crate) fn set_undelivered(&mut self, any: bool) {
        self.has_undelivered = any;
        self.has_news |= any;
    }

    /// Moves as many events as fit to `out`, and returns their length.
    pub(crate) fn take_events(&mut self, out: &mut [u8]) -> Result<usize> {
        let mut used = 0;
        while let Some((_, handle)) = self.ready.first() {
            let room = out.get_mut(used..).unwrap_or_default();
            match self
                .conns
                .get_mut(handle)
                .and_then(|conn| conn.take_event(room))
            {
                Some(length) => used += length,
                None if used == 0 => return Err(ENOSPC),
                None => break,
            }
            self.reindex(handle);
        }
        Ok(used)
    }

    pub(super) fn check_room(&self) -> Result<(), Cause> {
        if self.endpoints.len() + self.conns.len() >= uapi::MAX_OBJECTS {
            return Err(Cause::TooManyObjects);
        }
        Ok(())
    }

    pub(crate) fn add_endpoint(&mut self, endpoint: Endpoint) -> Result<Handle, Cause> {
        self.check_room()?;
        self.endpoints.insert(|_| endpoint)
    }

    pub(crate) fn endpoint(&mut self, handle: Handle) -> Result<&mut Endpoint, Cause> {
        self.endpoints.get_mut(handle).ok_or(Cause::BadHandle)
    }

    /// Takes an endpoint out, and closes its connections.
    pub(crate) fn remove_endpoint(&mut self, handle: Handle) -> Result<KBox<Endpoint>, Cause> {
        let endpoint = self.endpoints.remove(handle).ok_or(Cause::BadHandle)?;
        if endpoint.conns > 0 {
            self.drive_all(
                |conn| conn.endpoint() == handle,
                |conn, link| conn.close(link),
            );
        }
        Ok(endpoint)
    }

    pub(crate) fn remove_device(&mut self, device: u32) {
        self.drive_all(
            |conn| conn.uses(device),
            |conn, link| conn.remove_device(link),
        );
    }

    /// Drops every connection, and returns the endpoints, whose ports are still to be freed.
    pub(crate) fn clear(&mut self) -> impl Iterator<Item = KBox<Endpoint>> {
        let mut endpoints = core::mem::replace(self, Self::new(self.token)).endpoints;
        endpoints
            .slots()
            .filter_map(move |slot| endpoints.remove(endpoints.handle_at(slot)?))
    }

    fn drive_all(
        &mut self,
        pick: impl Fn(&Connection) -> bool,
        f: impl Fn(&mut Conn, &mut Link<'_>),
    ) {
        for slot in self.conns.slots() {
            let handle = self.conns.handle_at(slot);
            if let Some(handle) = handle.filter(|&handle| self.conns.get(handle).is_some_and(&pick))
            {
                self.drive(handle, &f);
            }
        }
    }

    /// Gives a connection an input. Every change to a connection goes through here.
    pub(super) fn drive<R>(
        &mut self,
        handle: Handle,
        f: impl FnOnce(&mut Conn, &mut Link<'_>) -> R,
    ) -> Option<R> {
        let (machine, mut link) = self.conns.get_mut(handle)?.parts(self.now, &self.pairs);
        let result = f(machine, &mut link);
        self.settle(handle);
        Some(result)
    }

    /// Does what is due for a connection.
    pub(super) fn settle(&mut self, handle: Handle) {
        let Some(conn) = self.conns.get_mut(handle) else {
            return;
        };
        let (machine, mut link) = conn.parts(self.now, &self.pairs);
        machine.expire(self.now, &mut link);
        let merge = conn.take_merge();
        conn.take_stock(self.now);
        self.reindex(handle);

        if let Some((other, outgoing)) = merge {
            // The caller must learn of the merge before it reads the events of `other`.
            if let Some(conn) = self.conns.get_mut(other) {
                self.ready.set(&mut conn.entries.ready, None, other);
                conn.join(outgoing);
            }
            self.reindex(other);
        }
    }

    /// Brings the indexes in line with a connection, and frees it if it has finished.
    pub(super) fn reindex(&mut self, handle: Handle) {
        let Some(conn) = self.conns.get_mut(handle) else {
            return;
        };
        let (pair, timeout) = (conn.pair(), conn.machine().timeout());
        self.pairs.set(&mut conn.entries.pair, pair, handle);
        self.timeouts.set(
            &mut conn.entries.timeout,
            timeout.map(|due| (due, handle)),
            handle,
        );
        if conn.machine().event().is_none() {
            self.ready.set(&mut conn.entries.ready, None, handle);
        } else if !conn.entries.ready.is_indexed() {
            self.ready
                .set(&mut conn.entries.ready, Some(self.next_turn), handle);
            self.next_turn += 1;
            self.has_news = true;
        }

        let (backlogged, finished) = (conn.machine().is_backlogged(), conn.machine().is_finished());
        let was_backlogged = core::mem::replace(&mut conn.entries.backlogged, backlogged);
        if let Some(endpoint) = self.endpoints.get_mut(conn.endpoint()) {
            endpoint.waiting = endpoint.waiting + u32::from(backlogged) - u32::from(was_backlogged);
            endpoint.conns -= u32::from(finished);
        }
        if finished {
            self.conns.remove(handle);
        }
    }
}
