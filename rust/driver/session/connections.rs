// SPDX-License-Identifier: GPL-2.0

//! The ways in to a session's connections: from its file, and from the CM.

use super::State;
use crate::{
    abi::{request::Answer, Cause, Error},
    conn::{Connection, Identity, Link, Outgoing, Pair, Parts},
    incoming::Arrival,
    object::Object,
    proto::{
        wire::{Digest, Reason},
        Conn, Instant, Millis,
    },
    route::{Ends, Route},
    slab::Handle,
};
use kernel::prelude::KBox;
use rdma::{cm, Gid, PathClass};

/// How long a batch goes on with a route, before it looks again.
const ROUTE_LIFETIME: Millis = Millis(100);

/// The route of a batch's last connect, for its next. It holds a device, so it is kept where a
/// removal finds it, and not by a caller who may be stuck in a page fault.
pub(crate) struct Recent {
    pub(crate) endpoint: Handle,
    pub(crate) since: Instant,
    pub(crate) ends: Ends,
    pub(crate) class: PathClass,
    pub(crate) route: Route,
}

impl State {
    pub(crate) fn take_route(&mut self, endpoint: Handle) -> Option<Recent> {
        let recent = self.recent.take();
        recent.filter(|it| it.endpoint == endpoint && self.now < it.since.after(ROUTE_LIFETIME))
    }

    pub(crate) fn forget_route(&mut self) {
        self.recent = None;
    }

    /// Adds a connection, which the caller must then settle.
    fn add_conn(
        &mut self,
        endpoint: Handle,
        make: impl FnOnce(Identity, Parts) -> Connection,
    ) -> Result<Handle, Cause> {
        self.objects.check_room()?;
        let parts = Parts::new()?;
        let owner = self
            .objects
            .endpoints
            .get_mut(endpoint)
            .ok_or(Cause::BadHandle)?;
        let handle = self.objects.conns.insert(|handle| {
            let identity = Identity {
                handle,
                session: self.reporter.token,
                endpoint,
                namespace: owner.namespace().into(),
                format: owner.format,
                sender: owner.sender,
            };
            make(identity, parts)
        })?;
        owner.conns += 1;
        Ok(handle)
    }

    /// The connection that has `pair`, or else the first of its kin that `also` takes.
    fn holder(&self, pair: Pair, also: Option<fn(&Connection) -> bool>) -> Option<Handle> {
        pair.holder(&self.pairs).or_else(|| {
            let (also, mut kin) = (also?, pair.kin(&self.pairs));
            kin.find(|&handle| self.objects.conns.get(handle).is_some_and(also))
        })
    }

    /// Starts a connect, or joins it to the connection that its pair has. Says if it was joined.
    pub(crate) fn connect(
        &mut self,
        recent: Recent,
        outgoing: KBox<Outgoing>,
        peer_gid: Option<Gid>,
    ) -> Result<(Handle, bool), Cause> {
        let endpoint = recent.endpoint;
        self.endpoint(endpoint)?;
        if outgoing.route.source.hca.is_gone() {
            return Err(Cause::NoDevice);
        }
        self.recent = Some(recent);
        let holder = peer_gid.and_then(|gid| {
            let pair = outgoing.pair(endpoint, gid);
            let is_to_gid = pair.addresses.peer == Digest::NONE;
            self.holder(pair, is_to_gid.then_some(Connection::is_peer_home))
        });
        if let Some((handle, conn)) =
            holder.and_then(|it| Some((it, self.objects.conns.get_mut(it)?)))
        {
            conn.join(outgoing);
            self.reindex(handle);
            return Ok((handle, true));
        }
        let now = self.now;
        let make = |identity, parts| Connection::call(now, identity, parts, outgoing);
        let handle = self.add_conn(endpoint, make)?;
        self.settle(handle);
        Ok((handle, false))
    }

    /// Gives an input to a connection whose handle the application has.
    fn command<R>(
        &mut self,
        handle: Handle,
        f: impl FnOnce(&mut Conn, &mut Link<'_>) -> R,
    ) -> Result<R, Cause> {
        let known = self
            .objects
            .conns
            .get(handle)
            .is_some_and(|conn| conn.machine().is_known());
        known
            .then(|| self.drive(handle, f))
            .flatten()
            .ok_or(Cause::BadHandle)
    }

    #[inline(never)]
    pub(crate) fn answer(
        &mut self,
        handle: Handle,
        exchange: u32,
        answer: &Answer,
    ) -> Result<(), Error> {
        self.command(handle, |conn, link| link.answer(conn, exchange, answer))?
    }

    pub(crate) fn notify(&mut self, handle: Handle) -> Result<(), Cause> {
        self.command(handle, |conn, link| conn.notify(link))
    }

    pub(crate) fn close(&mut self, handle: Handle) -> Result<(), Cause> {
        self.command(handle, |conn, link| conn.close(link))
    }

    /// Takes an event of a CM id that belongs, or once belonged, to the connection in `slot`.
    pub(crate) fn receive(&mut self, slot: u32, source: cm::Source, event: cm::Event<'_>) {
        if let Some(handle) = self.objects.conns.handle_at(slot) {
            self.drive(handle, |conn, link| link.receive(conn, source, event));
        }
    }

    /// Takes a request: for the connection that holds its pair, or else for the listener.
    pub(crate) fn request(
        &mut self,
        endpoint: Handle,
        arrival: &Arrival<'_>,
        request: cm::Request<'_>,
    ) {
        let Some(it) = self.objects.endpoints.get(endpoint) else {
            return arrival.refuse(request, Reason::INVALID_SERVICE_ID);
        };
        let Ok(space) = cm::IdSpace::new(&self.ids) else {
            return arrival.refuse(request, Reason::NO_RESOURCES);
        };
        let (backlog, deadline) = (it.backlog, self.now.after(it.request_deadline));
        let sender = it.sender;

        let mut unclaimed = Some((request, space));
        let is_from_gid = arrival.theirs.is_home;
        let pair = arrival.pair(endpoint);
        if let Some(holder) = self.holder(pair, is_from_gid.then_some(Connection::is_calling_gid)) {
            unclaimed = unclaimed.and_then(|(request, space)| {
                self.drive(holder, |conn, link| {
                    link.judge(conn, arrival, request, space)
                })?
            });
        }
        let Some((request, space)) = unclaimed else {
            return;
        };
        if backlog == 0 {
            return arrival.refuse_as(sender, request, Reason::INVALID_SERVICE_ID);
        }

        let now = self.now;
        let make = |identity, parts| Connection::requested(now, identity, parts, arrival, deadline);
        let has_room = self
            .objects
            .endpoints
            .get(endpoint)
            .is_some_and(|it| it.waiting < backlog);
        match has_room.then(|| self.add_conn(endpoint, make)) {
            Some(Ok(handle)) => {
                self.drive(handle, |_, link| link.adopt(arrival, request, space));
            }
            _ => arrival.refuse(request, Reason::NO_RESOURCES),
        }
    }

    /// Gives a connection an input. Every change to a connection goes through here.
    pub(super) fn drive<R>(
        &mut self,
        handle: Handle,
        f: impl FnOnce(&mut Conn, &mut Link<'_>) -> R,
    ) -> Option<R> {
        let conn = self.objects.conns.get_mut(handle)?;
        let (machine, mut link) = conn.parts(self.now, &self.pairs, &self.ids);
        let result = f(machine, &mut link);
        self.settle(handle);
        Some(result)
    }

    /// Does what is due for a connection.
    pub(super) fn settle(&mut self, handle: Handle) {
        let Some(conn) = self.objects.conns.get_mut(handle) else {
            return;
        };
        self.reporter.note(handle, conn);
        let (machine, mut link) = conn.parts(self.now, &self.pairs, &self.ids);
        machine.expire(self.now, &mut link);
        let merge = conn.take_merge();
        conn.take_stock(self.now);
        self.reindex(handle);

        if let Some((other, outgoing)) = merge {
            // The caller must learn of the merge before it reads the events of `other`.
            if let Some(conn) = self.objects.conns.get_mut(other) {
                self.agenda.withdraw(other, conn.standing());
                conn.join(outgoing);
            }
            self.reindex(other);
        }
    }

    /// Brings the indexes and its endpoint's counts in line with a connection.
    pub(super) fn reindex(&mut self, handle: Handle) {
        let Some(conn) = self.objects.conns.get_mut(handle) else {
            return;
        };
        let pair = conn.pair();
        self.pairs.set(&mut conn.entries.pair, pair, handle);
        let (backlogged, finished) = (conn.machine().is_backlogged(), conn.machine().is_finished());
        let was_backlogged = core::mem::replace(&mut conn.entries.backlogged, backlogged);
        if let Some(endpoint) = self.objects.endpoints.get_mut(conn.endpoint()) {
            endpoint.waiting = endpoint.waiting + u32::from(backlogged) - u32::from(was_backlogged);
            endpoint.conns -= u32::from(finished);
        }
        self.refresh(handle);
    }
}
