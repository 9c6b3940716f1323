// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Endpoints, and the options of their calls. `None` leaves the choice to the module: see
//! `Documentation/abi.md`.

use super::file::Call;
use super::route::Route;
use crate::addr::{Addr, Host};
use crate::error::{Error, Result};
use accord_abi::{uapi::*, Cause};
use accord_proto::wire::{Format, Kind};
use ibaccord_engine::Accept;
use std::time::Duration;

/// A bound address and port, valid until [`Accord::unbind`](crate::Accord::unbind).
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Endpoint(pub(crate) u64, pub(crate) u32);

impl Endpoint {
    /// The endpoint with this handle and port.
    pub fn from_id(id: u64, port: u32) -> Self {
        Self(id, port)
    }

    /// The module's handle.
    pub fn id(self) -> u64 {
        self.0
    }

    /// Its port, which the module chose if 0 was asked for.
    pub fn port(self) -> u32 {
        self.1
    }
}

/// What goes on the wire, and so who can be at the other end.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[repr(u32)]
pub enum Profile {
    /// ib_accord's own. Only this has keys, lanes and private data of exact length.
    #[default]
    Native = PROFILE_NATIVE,
    /// IPoIB's connected mode, as RFC 4755 has it.
    Rfc4755 = PROFILE_RFC4755,
    /// The same, with the Service IDs of Linux's IPoIB.
    Rfc4755Linux = PROFILE_RFC4755_LINUX,
    /// That of librdmacm programs.
    RdmaCm = PROFILE_RDMA_CM,
}

/// How many bytes of private data a connection's messages hold.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Room {
    /// In [`Connect::data`].
    pub connect: usize,
    /// In [`Accept::data`].
    pub accept: usize,
    /// In a reject.
    pub reject: usize,
}

impl Profile {
    /// The room for private data in a connection of `lanes` QPs.
    pub fn room(self, lanes: u8) -> Room {
        let format = match self {
            Self::Native => Format::Native,
            Self::Rfc4755 => Format::Rfc4755,
            Self::Rfc4755Linux => Format::Rfc4755Linux,
            Self::RdmaCm => Format::RdmaCm,
        };
        let room = |kind| format.room(kind, usize::from(lanes).clamp(1, MAX_LANES));
        Room {
            connect: room(Kind::Request),
            accept: room(Kind::Reply),
            reject: room(Kind::Reject),
        }
    }
}

/// The options of [`Accord::bind`](crate::Accord::bind).
#[derive(Clone, Debug, Default)]
pub struct Bind {
    /// The wire profile. Each has its own ports.
    pub profile: Profile,
    /// Makes an endpoint for UD service lookups and datagrams, in place of connections.
    pub datagram: bool,
    /// The Q_Key of a datagram endpoint. The default is librdmacm's, 0x01234567.
    pub qkey: Option<u32>,
    /// The receive MTU that the RFC 4755 profiles announce.
    pub recv_mtu: Option<u32>,
    /// Shares the port with this user's other endpoints that say so, as `SO_REUSEPORT` does. A
    /// connect for a pair that another of them holds fails with [`Cause::PortInUse`].
    pub reuse_port: bool,
}

impl Bind {
    pub(crate) fn call(&self, local: Addr) -> Call {
        Call::new(OBJECT_ENDPOINT, ENDPOINT_BIND, 0)
            .addr(ATTR_LOCAL, local)
            .number(ATTR_PROFILE, self.profile as u32)
            .flags(&[
                (self.datagram, BIND_DATAGRAM),
                (self.reuse_port, BIND_REUSEPORT),
            ])
            .optional(ATTR_RECV_MTU, self.recv_mtu)
            .number(ATTR_OUT_PORT, 0u8)
    }
}

/// The options of [`Accord::listen`](crate::Accord::listen).
#[derive(Clone, Debug, Default)]
pub struct Listen {
    /// How many requests may wait for a decision. 0 stops listening.
    pub backlog: Option<u32>,
    /// For each request, from its arrival until it is up.
    pub deadline: Option<Duration>,
    /// Accepts every request like this, in batches, with no [`Event::Request`](crate::Event).
    pub accept: Option<Accept>,
}

impl Listen {
    pub(crate) fn call(&self, endpoint: Endpoint) -> Call {
        let timer = self.accept.as_ref().and_then(|it| it.min_rnr_timer);
        Call::new(OBJECT_ENDPOINT, ENDPOINT_LISTEN, endpoint.0)
            .unless(check_rnr_timer(timer))
            .optional(ATTR_BACKLOG, self.backlog)
            .deadline(self.deadline)
    }
}

/// The options of [`Accord::connect`](crate::Accord::connect).
#[derive(Clone, Debug, Default)]
pub struct Connect {
    /// The source address, on a wildcard endpoint.
    pub from: Option<Host>,
    /// A resolved route, which gives both addresses. The peer is then [`Addr::any`] with its port.
    pub route: Option<Route>,
    /// Keeps several connections between one pair apart.
    pub key: u64,
    /// Private data. The peer gets it whichever side's request is used.
    pub data: Vec<u8>,
    /// How many QPs, up to 16. If the peer's request is used, so is its number.
    pub lanes: Option<u8>,
    /// Ends as rejected if the peer is not there, rather than ask until the deadline.
    pub no_wait: bool,
    /// Shows the peer's reply or request as an [`Event::Request`](crate::Event), for you to
    /// accept or reject.
    pub confirm: bool,
    /// From the call until it is up.
    pub deadline: Option<Duration>,
    /// How long the peer's host may be silent before the connection goes down with
    /// [`Cause::PeerLost`]. The default is 60 s, and zero is for ever.
    pub keepalive: Option<Duration>,
    /// A CM message is repeated after 4.096 µs × 2ⁿ.
    pub cm_timeout: Option<u8>,
    /// How often it is repeated.
    pub cm_retries: Option<u8>,
    /// How many reads and atomics the peer may have outstanding.
    pub responder_resources: Option<u8>,
    /// How many we may.
    pub initiator_depth: Option<u8>,
    /// How often the QPs repeat a packet.
    pub retry_count: Option<u8>,
    /// How often the peer repeats a send that found no receive. 7 is for ever.
    pub rnr_retry_count: Option<u8>,
    /// How long the peer waits before it repeats a send that found no receive, as the code of
    /// `ibv_modify_qp`: 0 to 31. The default is 18, which is 5.12 ms.
    pub min_rnr_timer: Option<u8>,
    /// The QPs wait 4.096 µs × 2ⁿ for an ACK.
    pub ack_timeout: Option<u8>,
    /// The type of service, or traffic class.
    pub tos: Option<u8>,
    /// The flow label of every lane. By default, or with 0, each lane has its own on RoCE.
    pub flow_label: Option<u32>,
    /// An upper limit to the path MTU, in bytes.
    pub mtu: Option<u16>,
}

impl Connect {
    /// Its terms, for a request of the peer's that serves it.
    pub(crate) fn as_accept(&self) -> Accept {
        Accept {
            data: Some(self.data.clone()),
            responder_resources: self.responder_resources,
            initiator_depth: self.initiator_depth,
            rnr_retry_count: self.rnr_retry_count,
            min_rnr_timer: self.min_rnr_timer,
            keepalive: self.keepalive,
        }
    }

    pub(crate) fn call(&self, endpoint: Endpoint, peer: Addr) -> Call {
        let mut call = Call::new(OBJECT_ENDPOINT, ENDPOINT_CONNECT, endpoint.0);
        if !self.data.is_empty() {
            call = call.buffer(ATTR_DATA, &*self.data);
        }
        call.unless(check_rnr_timer(self.min_rnr_timer))
            .addr(ATTR_PEER, peer)
            .source(self.from)
            .optional(ATTR_ROUTE, self.route.map(Route::id))
            .optional(ATTR_KEY, Some(self.key).filter(|&key| key != 0))
            .optional(ATTR_LANES, self.lanes.filter(|&lanes| lanes != 1))
            .optional(ATTR_FLAGS, self.no_wait.then_some(CONNECT_NO_WAIT))
            .deadline(self.deadline)
            .millis(ATTR_KEEPALIVE_MS, self.keepalive)
            .optional(ATTR_CM_TIMEOUT, self.cm_timeout)
            .optional(ATTR_CM_RETRIES, self.cm_retries)
            .optional(ATTR_RESPONDER_RESOURCES, self.responder_resources)
            .optional(ATTR_INITIATOR_DEPTH, self.initiator_depth)
            .optional(ATTR_RETRY_COUNT, self.retry_count)
            .optional(ATTR_RNR_RETRY_COUNT, self.rnr_retry_count)
            .optional(ATTR_ACK_TIMEOUT, self.ack_timeout)
            .optional(ATTR_TOS, self.tos)
            .optional(ATTR_FLOW_LABEL, self.flow_label)
            .optional(ATTR_MTU, self.mtu)
            .number(ATTR_OUT_EXISTING, 0u8)
    }
}

pub(crate) fn add_accept(mut call: Call, options: &Accept) -> Call {
    if let Some(data) = &options.data {
        call = call.buffer(ATTR_DATA, &**data);
    }
    call.optional(ATTR_RESPONDER_RESOURCES, options.responder_resources)
        .optional(ATTR_INITIATOR_DEPTH, options.initiator_depth)
        .optional(ATTR_RNR_RETRY_COUNT, options.rnr_retry_count)
        .millis(ATTR_KEEPALIVE_MS, options.keepalive)
}

/// The module checks the other options, but never sees this one.
pub(crate) fn check_rnr_timer(code: Option<u8>) -> Result<()> {
    match code {
        Some(32..) => Err(Error::from(Cause::BadValue).context("RNR timer (0 to 31)")),
        _ => Ok(()),
    }
}
