// SPDX-License-Identifier: GPL-2.0

//! The ways in to a context's connections: from its file, and from the CM.

use super::{CachedRoute, State};
use crate::{
    api::{request::Answer, Cause, Error, Handle},
    object::{
        conn::{Cm, ConnParam, Connection, Env, Identity, Pair, Parts},
        Object,
    },
    peer::News,
    proto::{wire::Digest, Conn, Millis},
    service_ids::PairClaim,
};
use kernel::prelude::KBox;
use rdma::{cm, Gid};

/// How long a batch goes on with a route, before it looks again.
const ROUTE_LIFETIME: Millis = Millis(100);

impl State {
    pub(crate) fn take_route(&mut self, endpoint: Handle) -> Option<CachedRoute> {
        let cached = self.cached.take();
        cached.filter(|it| it.endpoint == endpoint && self.now < it.since.after(ROUTE_LIFETIME))
    }

    pub(crate) fn forget_route(&mut self) {
        self.cached = None;
    }

    /// Adds a connection, which the caller must then settle. `pair` is for one that knows its own.
    pub(super) fn add_conn(
        &mut self,
        endpoint: Handle,
        pair: Option<Pair>,
        make: impl FnOnce(Identity, Parts) -> Connection,
    ) -> Result<Handle, Cause> {
        let context = self.reporter.token;
        self.objects.add(|all| {
            let owner = all.endpoints.get_mut(endpoint).ok_or(Cause::BadHandle)?;
            let (parts, namespace) = (
                Parts::new(owner.format, owner.sender)?,
                owner.namespace().into(),
            );
            let claim = owner.shared_port.as_ref();
            let mut claim = claim
                .map(|it| PairClaim::new(it, (context, endpoint)))
                .transpose()?;
            if let Some((claim, pair)) = claim.as_mut().zip(pair) {
                claim.hold(pair.tuple())?;
            }
            let handle = all.conns.insert(|handle| {
                let identity = Identity {
                    handle,
                    endpoint,
                    namespace,
                    claim,
                };
                make(identity, parts)
            })?;
            owner.conns += 1;
            Ok(handle)
        })
    }

    /// The connection that has `pair`, or else the first of its kin that `also` takes.
    pub(super) fn holder(
        &self,
        pair: Pair,
        also: Option<fn(&Connection) -> bool>,
    ) -> Option<Handle> {
        pair.holder(&self.pairs).or_else(|| {
            let (also, mut kin) = (also?, pair.kin(&self.pairs));
            kin.find(|&handle| self.objects.conns.get(handle).is_some_and(also))
        })
    }

    /// Starts a connect, or joins it to the connection that its pair has. Says if it was joined.
    pub(crate) fn connect(
        &mut self,
        cached: CachedRoute,
        param: KBox<ConnParam>,
        peer_gid: Option<Gid>,
    ) -> Result<(Handle, bool), Cause> {
        let endpoint = cached.endpoint;
        self.endpoint(endpoint)?;
        if self.is_closing {
            return Err(Cause::BadHandle);
        }
        if param.resolver.source.device.is_gone() {
            return Err(Cause::NoDevice);
        }
        self.cached = Some(cached);
        let pair = peer_gid.map(|gid| param.pair(endpoint, gid));
        let holder = pair.and_then(|pair| {
            let is_to_gid = pair.addresses.peer == Digest::NONE;
            self.holder(pair, is_to_gid.then_some(Connection::is_peer_home))
        });
        if let Some((handle, conn)) =
            holder.and_then(|it| Some((it, self.objects.conns.get_mut(it)?)))
        {
            conn.join(param);
            self.reindex(handle);
            return Ok((handle, true));
        }
        let now = self.now;
        let make = |identity, parts| Connection::call(now, identity, parts, param);
        let handle = self.add_conn(endpoint, pair, make)?;
        self.settle(handle);
        Ok((handle, false))
    }

    /// Gives an input to a connection whose handle the application has.
    fn command<R>(
        &mut self,
        handle: Handle,
        f: impl FnOnce(&mut Connection, Env<'_>) -> R,
    ) -> Result<R, Cause> {
        let known = self
            .objects
            .conns
            .get(handle)
            .is_some_and(|conn| conn.machine().is_known());
        known
            .then(|| self.input(handle, f))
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
        self.command(handle, |conn, env| conn.answer(env, exchange, answer))?
    }

    pub(crate) fn notify(&mut self, handle: Handle) -> Result<(), Cause> {
        self.command(handle, |conn, env| {
            conn.drive(env, |conn, cm| conn.notify(cm))
        })
    }

    pub(crate) fn close(&mut self, handle: Handle) -> Result<(), Cause> {
        self.command(handle, |conn, env| {
            conn.drive(env, |conn, cm| conn.close(cm))
        })
    }

    /// Takes an event of a CM id that belongs, or once belonged, to the connection in `slot`.
    pub(crate) fn receive(&mut self, slot: u32, tag: cm::IdTag, event: cm::Event<'_>) {
        if let Some(handle) = self.objects.conns.handle_at(slot) {
            self.input(handle, |conn, env| conn.receive(env, tag, event));
        }
    }

    /// The same for news of its peer.
    pub(crate) fn take_news(&mut self, slot: u32, tag: cm::IdTag, news: News) {
        if let Some(handle) = self.objects.conns.handle_at(slot) {
            self.input(handle, |conn, env| conn.take_news(env, tag, news));
        }
    }

    /// Gives a connection an input. Every change to a connection goes through here.
    pub(super) fn input<R>(
        &mut self,
        handle: Handle,
        f: impl FnOnce(&mut Connection, Env<'_>) -> R,
    ) -> Option<R> {
        let result = self.with_conn(handle, f)?;
        self.settle(handle);
        Some(result)
    }

    /// Lends a connection what it acts on.
    pub(super) fn with_conn<R>(
        &mut self,
        handle: Handle,
        f: impl FnOnce(&mut Connection, Env<'_>) -> R,
    ) -> Option<R> {
        let env = Env {
            now: self.now,
            pairs: &self.pairs,
            ids: &self.ids,
            caller: &self.caller,
            shared: &self.shared,
        };
        Some(f(self.objects.conns.get_mut(handle)?, env))
    }

    /// The same for an input that goes straight to the state machine.
    pub(super) fn drive(&mut self, handle: Handle, f: impl FnOnce(&mut Conn, &mut Cm<'_>)) {
        self.input(handle, |conn, env| conn.drive(env, f));
    }

    /// Does what is due for a connection.
    pub(super) fn settle(&mut self, handle: Handle) {
        let Some(conn) = self.objects.conns.get_mut(handle) else {
            return;
        };
        self.reporter.note(handle, conn);
        let merge = self.with_conn(handle, |conn, env| {
            conn.drive(env, |conn, cm| conn.expire(env.now, cm));
            conn.offer_own_qp(env);
            let merge = conn.take_merge();
            conn.update_counters(env.now);
            merge
        });
        self.reindex(handle);

        if let Some((other, param)) = merge.flatten() {
            // The caller must learn of the merge before it reads the events of `other`.
            if let Some(conn) = self.objects.conns.get_mut(other) {
                self.schedule.withdraw(other, conn.bookkeeping());
                conn.join(param);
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
        conn.release_pair();
        self.pairs.set(&mut conn.entries.pair, pair, handle);
        let (backlogged, finished) = (conn.machine().is_backlogged(), conn.machine().is_finished());
        let was_backlogged = core::mem::replace(&mut conn.is_backlogged, backlogged);
        if let Some(endpoint) = self.objects.endpoints.get_mut(conn.endpoint()) {
            endpoint.waiting = endpoint.waiting + u32::from(backlogged) - u32::from(was_backlogged);
            endpoint.conns -= u32::from(finished);
        }
        self.refresh(handle);
    }
}
