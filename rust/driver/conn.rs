// SPDX-License-Identifier: GPL-2.0

//! A connection: the protocol's state machine, and all that it acts on.

mod answer;
mod event;
mod link;
mod pair;
mod receive;
mod review;
mod sides;

pub(crate) use link::Link;
pub(crate) use pair::{Addresses, Pair};
pub(crate) use review::{Finding, Footing};
pub(crate) use sides::{Outgoing, Theirs};

use crate::{
    abi::{uapi, Addr, Cause},
    counters::{self, Counted},
    incoming::Arrival,
    index::{Entry, Index},
    object::{Notice, Standing},
    proto::{
        conn::{End, Request, State},
        wire::{Digest, Format, Sender},
        Conn, Instant, Qpns,
    },
    slab::Handle,
    source::Site,
};
use kernel::prelude::{static_assert, KBox};
use kernel::sync::aref::ARef;
use kext::net::Namespace;
use rdma::{cm, Gid};
use sides::{Bulk, Ours};

/// What a connection gets from its session and its endpoint.
pub(crate) struct Identity {
    pub(crate) handle: Handle,
    /// The session's token.
    pub(crate) session: u32,
    pub(crate) endpoint: Handle,
    pub(crate) namespace: ARef<Namespace>,
    pub(crate) format: Format,
    pub(crate) sender: Sender,
}

impl Identity {
    /// The context of its CM ids: which session, and which slot of its connections.
    fn context(&self) -> usize {
        (self.session as usize) << 32 | self.handle.slot() as usize
    }
}

pub(crate) fn split_context(context: usize) -> (u32, u32) {
    ((context >> 32) as u32, context as u32)
}

/// Where a connection is in its session's indexes.
pub(crate) struct Entries {
    pub(crate) pair: Entry<Pair>,
    pub(crate) standing: Standing,
    pub(crate) backlogged: bool,
}

/// The memory for a connection's parts, taken while failure is still harmless.
pub(crate) struct Parts {
    entries: Entries,
    bulk: KBox<Bulk>,
}

impl Parts {
    pub(crate) fn new() -> Result<Self, Cause> {
        let entries = Entries {
            pair: Entry::new()?,
            standing: Standing::new()?,
            backlogged: false,
        };
        let bulk = Bulk::new()?;
        Ok(Self { entries, bulk })
    }
}

/// All of a connection but its state machine.
struct Body {
    identity: Identity,
    key: u64,
    local: Addr,
    peer: Addr,
    /// `None` until an IPoIB neighbour has answered.
    peer_gid: Option<Gid>,
    addresses: Addresses,
    /// Where the current exchange is.
    site: Site,
    /// The terms of the connect, for as long as another request may be needed.
    outgoing: Option<KBox<Outgoing>>,
    current: Option<cm::Id>,
    parked: Option<cm::Id>,
    lanes: u8,
    ours: Ours,
    theirs: Theirs,
    bulk: Option<KBox<Bulk>>,
    /// Of the last REJ or SIDR_REP.
    reason: u16,
    /// The stage at which the way to the peer was last missing.
    unresolved: Cause,
}

impl Body {
    fn new(identity: Identity, key: u64, local: Addr, peer: Addr, site: Site) -> Self {
        Self {
            identity,
            key,
            local,
            peer,
            peer_gid: None,
            addresses: Addresses::ALL,
            site,
            outgoing: None,
            current: None,
            parked: None,
            lanes: 1,
            ours: Ours::default(),
            theirs: Theirs::default(),
            bulk: None,
            reason: 0,
            unresolved: Cause::NoNeighbour,
        }
    }

    fn pair(&self) -> Option<Pair> {
        Some(Pair {
            endpoint: self.identity.endpoint,
            place: self.site.place,
            peer: self.peer_gid?,
            port: self.peer.port,
            key: self.key,
            addresses: self.addresses,
        })
    }

    /// Our QPs, and the peer's.
    fn qpns(&self) -> [Qpns; 2] {
        match &self.bulk {
            Some(bulk) => [bulk.ours, bulk.theirs],
            None => [self.ours.qpn, self.theirs.qpn()].map(|qpn| Qpns::from_iter([qpn])),
        }
    }

    /// Keeps what the peer has said.
    fn hear(&mut self, theirs: Theirs, qpns: Qpns, data: &[u8]) {
        self.theirs = theirs;
        if let Some(bulk) = &mut self.bulk {
            bulk.theirs = qpns;
            bulk.set_data(data);
        }
    }

    fn other(&self) -> Option<Handle> {
        self.bulk.as_ref()?.other
    }

    /// Lowers the peer's wishes for our QP to what the device and the connect allow.
    fn limit_qp(&mut self) {
        let (qp, (serves, issues)) = (&mut self.theirs.qp, self.site.read_depths);
        let asked = self
            .outgoing
            .as_ref()
            .map(|it| it.resources)
            .unwrap_or_default();
        qp.max_dest_rd_atomic =
            lowest(qp.max_dest_rd_atomic.min(serves), asked.responder_resources);
        qp.max_rd_atomic = lowest(qp.max_rd_atomic.min(issues), asked.initiator_depth);
        if let Some(timeout) = self.outgoing.as_ref().and_then(|it| it.options.ack_timeout) {
            qp.timeout = timeout;
        }
    }
}

fn lowest(limit: u8, wish: Option<u8>) -> u8 {
    wish.map_or(limit, |wish| wish.min(limit))
}

pub(crate) struct Connection {
    machine: Conn,
    body: Body,
    pub(crate) entries: Entries,
    notice: Notice,
    /// Whether its coming up, and its end, are in the counters.
    tallied: (bool, bool),
    _counted: Counted<{ uapi::COUNTER_CONNS }>,
}

// The next size of slab would double what a connection costs.
static_assert!(size_of::<Connection>() <= 512);

impl Connection {
    fn new(machine: Conn, mut body: Body, Parts { entries, bulk }: Parts) -> Self {
        body.bulk = Some(bulk);
        Self {
            machine,
            body,
            entries,
            notice: Notice::default(),
            tallied: (false, false),
            _counted: Counted::new(),
        }
    }

    /// A connect.
    pub(crate) fn call(
        now: Instant,
        identity: Identity,
        parts: Parts,
        outgoing: KBox<Outgoing>,
    ) -> Self {
        let machine = Conn::connect(now, identity.format.rules(), outgoing.call, kext::random());
        let source = &outgoing.route.source;
        let local = Addr {
            host: source.host,
            port: identity.sender.port,
        };
        let mut body = Body::new(identity, outgoing.key, local, outgoing.peer, source.site);
        (body.addresses, body.outgoing) = (outgoing.addresses(), Some(outgoing));
        Self::new(machine, body, parts)
    }

    /// A listener's connection. Its link is still to [adopt](Link::adopt) the request.
    pub(crate) fn requested(
        now: Instant,
        identity: Identity,
        parts: Parts,
        arrival: &Arrival<'_>,
        deadline: Instant,
    ) -> Self {
        let request = Request {
            outranks: false,
            echo: arrival.echo,
            patience: arrival.patience,
        };
        let machine = Conn::requested(
            now,
            identity.format.rules(),
            &request,
            deadline,
            kext::random(),
        );
        let body = Body::new(
            identity,
            arrival.key,
            arrival.local,
            arrival.peer,
            arrival.site,
        );
        Self::new(machine, body, parts)
    }

    /// Lets it serve a connect to its peer, unless it is the application's to decide.
    pub(crate) fn join(&mut self, mut outgoing: KBox<Outgoing>) {
        if !self.machine.call(outgoing.call) {
            return;
        }
        outgoing.route.unprepare();
        (self.body.local.host, self.body.peer) = (outgoing.route.source.host, outgoing.peer);
        if self.machine.state() != State::Up {
            self.body.outgoing = Some(outgoing);
        }
        if self.machine.state() == State::Requested {
            self.body.limit_qp();
        }
    }

    pub(crate) fn machine(&self) -> &Conn {
        &self.machine
    }

    pub(crate) fn parts<'a>(
        &'a mut self,
        now: Instant,
        pairs: &'a Index<Pair>,
        ids: &'a cm::IdOwner,
    ) -> (&'a mut Conn, Link<'a>) {
        (
            &mut self.machine,
            Link::new(now, &mut self.body, pairs, ids),
        )
    }

    pub(crate) fn endpoint(&self) -> Handle {
        self.body.identity.endpoint
    }

    /// The pair that it holds, if any.
    pub(crate) fn pair(&self) -> Option<Pair> {
        self.body.pair().filter(|_| self.machine.holds_pair())
    }

    /// Whether its peer has said that a call to its GID would reach it.
    pub(crate) fn is_peer_home(&self) -> bool {
        self.body.theirs.is_home
    }

    /// Whether it is a connect to a GID, which nobody has answered.
    pub(crate) fn is_calling_gid(&self) -> bool {
        self.machine.is_calling() && self.body.addresses.peer == Digest::NONE
    }

    pub(crate) fn uses(&self, device: u32) -> bool {
        let route = self.body.outgoing.as_ref().map(|it| &it.route);
        self.body.site.device == device || route.is_some_and(|it| it.source.site.device == device)
    }

    /// If it has just been merged: the connection that is to serve its connect, and the terms.
    pub(crate) fn take_merge(&mut self) -> Option<(Handle, KBox<Outgoing>)> {
        Some((self.body.other()?, self.body.outgoing.take()?))
    }

    /// Counts what has happened, and lets go of what is no longer needed.
    pub(crate) fn take_stock(&mut self, now: Instant) {
        let state = self.machine.state();
        let came_up = matches!(
            state,
            State::Up | State::Closing | State::Ended(End::Down(_))
        );
        if came_up && !core::mem::replace(&mut self.tallied.0, true) {
            self.body.outgoing = None;
            counters::count(uapi::COUNTER_ESTABLISHED);
            if self.machine.has_crossed() {
                counters::count(uapi::COUNTER_CROSSINGS);
            }
        }
        let State::Ended(end) = state else {
            return;
        };
        if !core::mem::replace(&mut self.tallied.1, true) {
            self.body.outgoing = None;
            match end {
                End::Rejected(_) => counters::count(uapi::COUNTER_REJECTS),
                End::Failed(_) if now >= self.machine.deadline() => {
                    counters::count(uapi::COUNTER_TIMEOUTS)
                }
                _ => (),
            }
        }
    }
}
