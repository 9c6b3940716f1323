// SPDX-License-Identifier: GPL-2.0

//! A connection: the protocol's state machine, and all that it acts on.

mod answer;
mod event;
mod pair;
mod param;
mod receive;
mod req_info;
mod revalidate;
mod transport;

pub(crate) use pair::{Addresses, Pair};
pub(crate) use param::{ConnParam, RemoteQp};
pub(crate) use req_info::{refuse, Incoming, ReqInfo};
pub(crate) use revalidate::{Dependencies, Finding};

use super::{Bookkeeping, Notice};
use crate::{
    addr::src_addr::SgidAttr,
    api::{request::KEEPALIVE_MS, Addr, Cause, Counter, Handle},
    counters::{self, Counted},
    peer::Caller,
    proto::{
        self,
        cm::{Exchange, HandshakeData},
        conn::{End, State, Why},
        wire::{Digest, Format, Reason, Sender},
        Conn, Instant, Millis,
    },
    service_ids::PairClaim,
    shared::Shared,
    util::{
        alloc::no_memory,
        index::{Entry, Index},
    },
};
use kernel::{
    prelude::*,
    sync::{aref::ARef, Arc},
};
use kext::net::Namespace;
use param::LocalQp;
use rdma::{cm, Gid};
use transport::CmTransport;

/// What the state machine acts through.
pub(crate) type Cm<'a> = proto::cm::Cm<'a, CmTransport<'a>, KBox<HandshakeData>>;

/// What a context lends a connection for the length of one input.
#[derive(Clone, Copy)]
pub(crate) struct Env<'a> {
    pub(crate) now: Instant,
    pub(crate) pairs: &'a Index<Pair>,
    pub(crate) ids: &'a cm::IdOwner,
    pub(crate) caller: &'a Arc<Caller>,
    pub(crate) shared: &'a Shared,
}

/// What a connection gets from its context and its endpoint.
pub(crate) struct Identity {
    pub(crate) handle: Handle,
    pub(crate) endpoint: Handle,
    pub(crate) namespace: ARef<Namespace>,
    /// If its endpoint shares the port.
    pub(crate) claim: Option<KBox<PairClaim>>,
}

impl Identity {
    /// The context of its CM ids: which context, and which slot of its connections.
    fn id_context(&self, caller: &Caller) -> usize {
        (caller.token as usize) << 32 | self.handle.slot() as usize
    }
}

pub(crate) fn split_id_context(context: usize) -> (u32, u32) {
    ((context >> 32) as u32, context as u32)
}

/// Where a connection is in its context's indexes.
pub(crate) struct Entries {
    pub(crate) pair: Entry<Pair>,
    pub(crate) bookkeeping: Bookkeeping,
}

/// The memory for a connection's parts, taken while failure is still harmless.
pub(crate) struct Parts {
    entries: Entries,
    exchange: Exchange<cm::Id, KBox<HandshakeData>>,
}

impl Parts {
    pub(crate) fn new(format: Format, sender: Sender) -> Result<Self, Cause> {
        let entries = Entries {
            pair: Entry::new()?,
            bookkeeping: Bookkeeping::new()?,
        };
        let handshake =
            KBox::new(HandshakeData::default(), GFP_KERNEL_ACCOUNT).map_err(no_memory)?;
        let exchange = Exchange::new(format, sender, handshake);
        Ok(Self { entries, exchange })
    }
}

/// All of a connection but its state machine and its exchange.
struct Body {
    identity: Identity,
    key: u64,
    local: Addr,
    peer: Addr,
    /// `None` until an IPoIB neighbour has answered.
    peer_gid: Option<Gid>,
    addresses: Addresses,
    /// Where the current exchange is.
    sgid: SgidAttr,
    /// The parameters of the connect, for as long as another request may be needed.
    param: Option<KBox<ConnParam>>,
    local_qp: LocalQp,
    remote_qp: RemoteQp,
    /// The connection that turned out to hold the pair, or else the default.
    other: Handle,
    /// The stage at which the way to the peer was last missing.
    unresolved: Cause,
    /// How long the peer may be silent. 0 is for ever.
    keepalive: Millis,
}

impl Body {
    fn new(identity: Identity, key: u64, local: Addr, peer: Addr, sgid: SgidAttr) -> Self {
        Self {
            identity,
            key,
            local,
            peer,
            peer_gid: None,
            addresses: Addresses::ALL,
            sgid,
            param: None,
            local_qp: LocalQp::default(),
            remote_qp: RemoteQp::default(),
            other: Handle::default(),
            unresolved: Cause::NoNeighbour,
            keepalive: Millis(KEEPALIVE_MS),
        }
    }

    fn pair(&self) -> Option<Pair> {
        Some(Pair {
            endpoint: self.identity.endpoint,
            scoped_gid: self.sgid.scoped_gid,
            peer: self.peer_gid?,
            port: self.peer.port,
            key: self.key,
            addresses: self.addresses,
        })
    }

    /// Lowers the peer's wishes for our QP to what the device and the connect allow.
    fn limit_qp(&mut self) {
        let (qp, (serves, issues)) = (&mut self.remote_qp.qp, self.sgid.read_depths);
        let asked = self
            .param
            .as_ref()
            .filter(|_| !self.local_qp.is_verbatim)
            .map(|it| it.resources)
            .unwrap_or_default();
        qp.max_dest_rd_atomic =
            lowest(qp.max_dest_rd_atomic.min(serves), asked.responder_resources);
        qp.max_rd_atomic = lowest(qp.max_rd_atomic.min(issues), asked.initiator_depth);
        if let Some(timeout) = self.param.as_ref().and_then(|it| it.options.ack_timeout) {
            qp.timeout = timeout;
        }
    }
}

fn lowest(limit: u8, wish: Option<u8>) -> u8 {
    wish.map_or(limit, |wish| wish.min(limit))
}

/// How much of a connection's life is in the counters.
#[derive(Eq, PartialEq)]
enum Tallied {
    Nothing,
    Up,
    End,
}

pub(crate) struct Connection {
    machine: Conn,
    exchange: Exchange<cm::Id, KBox<HandshakeData>>,
    body: Body,
    pub(crate) entries: Entries,
    notice: Notice,
    /// Whether its endpoint counts it as waiting.
    pub(crate) is_backlogged: bool,
    tallied: Tallied,
    _counted: Counted<{ Counter::Conns as usize }>,
}

// The next size of slab would double what a connection costs.
static_assert!(size_of::<Connection>() <= 512);

impl Connection {
    fn new(machine: Conn, body: Body, Parts { entries, exchange }: Parts) -> Self {
        Self {
            machine,
            exchange,
            body,
            entries,
            notice: Notice::default(),
            is_backlogged: false,
            tallied: Tallied::Nothing,
            _counted: Counted::new(),
        }
    }

    /// A connect.
    pub(crate) fn call(
        now: Instant,
        identity: Identity,
        parts: Parts,
        param: KBox<ConnParam>,
    ) -> Self {
        let mut machine = Conn::connect(
            now,
            parts.exchange.format.rules(),
            param.call,
            kext::random(),
        );
        if param.qps.is_some() {
            machine.keep_qp();
        }
        let source = &param.resolver.source;
        let local = Addr {
            host: source.host,
            port: parts.exchange.sender.port,
        };
        let mut body = Body::new(identity, param.key, local, param.peer, source.sgid);
        body.keepalive = param.keepalive;
        (body.addresses, body.param) = (param.addresses(), Some(param));
        Self::new(machine, body, parts)
    }

    /// A listener's connection. It is still to [adopt](Cm::adopt) the request.
    pub(crate) fn requested(
        now: Instant,
        identity: Identity,
        parts: Parts,
        info: &ReqInfo<'_>,
        deadline: Instant,
    ) -> Self {
        let (rules, request) = (parts.exchange.format.rules(), info.req.judged(false));
        let machine = Conn::requested(now, rules, &request, deadline, kext::random());
        let body = Body::new(
            identity,
            info.req.header.key,
            info.local,
            info.peer,
            info.sgid,
        );
        Self::new(machine, body, parts)
    }

    /// Lets it serve a connect to its peer, unless it is the application's to decide.
    pub(crate) fn join(&mut self, mut param: KBox<ConnParam>) {
        if !self.machine.call(param.call) {
            return;
        }
        param.resolver.unprepare();
        (self.body.local.host, self.body.peer) = (param.resolver.source.host, param.peer);
        if self.machine.state() != State::Up {
            (self.body.keepalive, self.body.param) = (param.keepalive, Some(param));
        }
        if self.machine.state() == State::Requested {
            self.body.limit_qp();
        }
    }

    pub(crate) fn machine(&self) -> &Conn {
        &self.machine
    }

    /// Gives the state machine an input.
    pub(crate) fn drive(&mut self, env: Env<'_>, f: impl FnOnce(&mut Conn, &mut Cm<'_>)) {
        let (machine, mut cm) = self.parts(env);
        f(machine, &mut cm);
    }

    fn parts<'a>(&'a mut self, env: Env<'a>) -> (&'a mut Conn, Cm<'a>) {
        let transport = CmTransport {
            env,
            format: self.exchange.format,
            body: &mut self.body,
            rnr_retry_count: None,
            reason: Reason::CONSUMER,
        };
        (&mut self.machine, Cm::new(&mut self.exchange, transport))
    }

    pub(crate) fn endpoint(&self) -> Handle {
        self.body.identity.endpoint
    }

    /// The pair that it holds, if any.
    pub(crate) fn pair(&self) -> Option<Pair> {
        self.body.pair().filter(|_| self.machine.holds_pair())
    }

    /// Leaves its pair to the port's other endpoints, if it needs that no longer.
    pub(crate) fn release_pair(&mut self) {
        if let (Some(claim), false) = (&mut self.body.identity.claim, self.machine.holds_pair()) {
            claim.release();
        }
    }

    /// Whether its peer has said that a call to its GID would reach it.
    pub(crate) fn is_peer_home(&self) -> bool {
        self.exchange.remote.is_home
    }

    /// Whether it is a connect to a GID, which nobody has answered.
    pub(crate) fn is_calling_gid(&self) -> bool {
        self.machine.is_calling() && self.body.addresses.peer == Digest::NONE
    }

    pub(crate) fn uses(&self, device: u32) -> bool {
        let resolver = self.body.param.as_ref().map(|it| &it.resolver);
        self.body.sgid.device == device
            || resolver.is_some_and(|it| it.source.sgid.device == device)
    }

    /// If it has just been merged: the connection that is to serve its connect, and the parameters.
    pub(crate) fn take_merge(&mut self) -> Option<(Handle, KBox<ConnParam>)> {
        let other = Some(self.body.other).filter(|&it| it != Handle::default());
        Some((other?, self.body.param.take()?))
    }

    /// Counts what has happened, and lets go of what is no longer needed.
    pub(crate) fn update_counters(&mut self, now: Instant) {
        let state = self.machine.state();
        let came_up = matches!(
            state,
            State::Up | State::Closing | State::Ended(End::Down(_))
        );
        if came_up && self.tallied == Tallied::Nothing {
            (self.tallied, self.body.param) = (Tallied::Up, None);
            counters::count(Counter::Established);
            if self.machine.has_crossed() {
                counters::count(Counter::Crossings);
            }
        }
        let State::Ended(end) = state else {
            return;
        };
        if core::mem::replace(&mut self.tallied, Tallied::End) != Tallied::End {
            self.body.param = None;
            match end {
                End::Failed(Why::SameGuid) => {
                    let SgidAttr { device, guid, .. } = self.body.sgid;
                    kext::warn_ratelimited!(
                        "a peer has the node GUID of device {}, {:016x}\n",
                        device,
                        guid
                    );
                }
                End::Down(Why::PeerLost) => counters::count(Counter::Losses),
                End::Rejected(_) => counters::count(Counter::Rejects),
                End::Failed(_) if now >= self.machine.deadline() => {
                    counters::count(Counter::Timeouts)
                }
                _ => (),
            }
        }
    }
}
