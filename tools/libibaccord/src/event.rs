// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Events, and what they tell of connections.

use crate::{advice, ffi, qp, uapi, Addr, Cause, Ece, Error, Guid, QpAttr, Qpn};
use crate::{Answer, Change, Conn, Group, Membership, Packet, Path, Prompt, UdQp};
use accord_abi::event::ConnEvent;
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

/// Whose request made the connection.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Role {
    /// Ours.
    Active,
    /// The peer's.
    Passive,
}

impl Role {
    pub(crate) fn from_flags(flags: u32) -> Self {
        match flags & uapi::CONN_F_ACTIVE {
            0 => Self::Passive,
            _ => Self::Active,
        }
    }
}

/// A connection as it was at an event. What is not known yet is zero or empty.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// The connection.
    pub conn: Conn,
    /// Its endpoint.
    pub endpoint: Endpoint,
    /// Our address.
    pub local: Addr,
    /// The peer's. On InfiniBand, a request that we did not ask for may name only a GID.
    pub peer: Addr,
    /// The pairing key.
    pub key: u64,
    /// Whose request is in use.
    pub role: Role,
    /// Whether both sides had sent a request.
    pub crossed: bool,
    /// The peer's private data. Only the native profile strips the zeros that pad it.
    pub data: Vec<u8>,
    /// Our QP in each lane.
    pub local_qpns: Vec<Qpn>,
    /// The peer's QP in each lane.
    pub peer_qpns: Vec<Qpn>,
    /// Our device's GUID.
    pub local_guid: Guid,
    /// The peer's.
    pub peer_guid: Guid,
    /// Our device, as in [`Port::device`](crate::Port::device).
    pub device: u32,
    /// Its port.
    pub port_num: u8,
    /// The path, and the QPs' attributes.
    pub qp: QpAttr,
    /// Whether the peer receives through an SRQ.
    pub peer_srq: bool,
    /// Whether the peer's CM has acknowledged our request, which waits for its program.
    pub peer_mra: bool,
    /// The peer's ECE options.
    pub peer_ece: Option<Ece>,
    /// The receive MTU of an RFC 4755 peer.
    pub peer_recv_mtu: u32,
    /// Why it ended, or what has changed.
    pub cause: Option<Cause>,
    /// The reason in the last REJ, or the status of a lookup's answer.
    pub reason: u16,
    /// The failure of a QP or its supplier, if that made the library close the connection.
    pub fault: Option<Error>,
    /// In [`Event::Merged`], the connection to use.
    pub other: Option<Conn>,
    /// How long spent QPs rest before the supplier gets them back.
    pub linger: Duration,
    pub(crate) exchange: u32,
}

impl Info {
    pub(crate) fn decode(event: &ConnEvent<'_>) -> Self {
        let raw = &event.fields;
        let flag = |flag| raw.flags & flag != 0;
        Self {
            conn: Conn::from_id(raw.hdr.handle),
            endpoint: Endpoint(raw.endpoint, raw.local.port),
            local: Addr::from_raw(raw.local),
            peer: Addr::from_raw(raw.peer),
            key: raw.key,
            role: Role::from_flags(raw.flags),
            crossed: flag(uapi::CONN_F_CROSSED),
            data: event.data.to_vec(),
            local_qpns: event.local_qpns().map(Qpn).collect(),
            peer_qpns: event.peer_qpns().map(Qpn).collect(),
            local_guid: Guid(raw.local_guid),
            peer_guid: Guid(raw.peer_guid),
            device: raw.device,
            port_num: raw.port_num as u8,
            qp: raw.qp,
            peer_srq: flag(uapi::CONN_F_PEER_SRQ),
            peer_mra: flag(uapi::CONN_F_PEER_MRA),
            peer_ece: (raw.ece_vendor != 0).then_some(Ece {
                vendor: raw.ece_vendor,
                options: raw.ece_options,
            }),
            peer_recv_mtu: raw.peer_recv_mtu,
            cause: Cause::from_raw(raw.cause),
            reason: raw.reason,
            fault: None,
            other: (raw.other != 0).then_some(Conn::from_id(raw.other)),
            linger: Duration::from_millis(raw.linger_ms.into()),
            exchange: raw.exchange,
        }
    }

    /// How many QPs it has.
    pub fn lanes(&self) -> usize {
        self.local_qpns.len()
    }

    /// The path MTU, in bytes, or 0 while it is not known.
    pub fn mtu(&self) -> usize {
        qp::mtu(&self.qp)
    }

    /// Why it was rejected, failed or went down, with what to check.
    pub fn error(&self) -> Error {
        advice::of_conn(self)
    }

    /// In [`Event::Found`] on the asking side, the service that answered.
    pub fn destination(&self) -> Destination {
        Destination {
            endpoint: self.endpoint,
            device: self.device,
            port_num: self.port_num,
            qpn: self.peer_qpns.first().copied().unwrap_or_default(),
            path: self.qp,
        }
    }
}

/// A peer's UD QP, and the way there from one of our datagram endpoints.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Destination {
    /// Our endpoint.
    pub endpoint: Endpoint,
    /// Our device.
    pub device: u32,
    /// Its port.
    pub port_num: u8,
    /// The peer's QP.
    pub qpn: Qpn,
    /// The address attributes, `pkey_index` and `qkey`.
    pub path: QpAttr,
}

impl Destination {
    /// From its parts.
    pub fn new(endpoint: Endpoint, (device, port_num): (u32, u8), qpn: Qpn, path: QpAttr) -> Self {
        Self {
            endpoint,
            device,
            port_num,
            qpn,
            path,
        }
    }

    /// The argument of `ibv_create_ah`.
    pub fn ah_attr(&self) -> ffi::ibv_ah_attr {
        qp::ah_attr(&self.path, self.port_num)
    }
}

/// Something that the caller should know. Each connection, group and route has one last event.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A peer waits for [`accept`](crate::Accord::accept) or [`reject`](crate::Accord::reject),
    /// now or later.
    Request(Info),
    /// Send now.
    Up(Info),
    /// The address, GID index, neighbour or port under a connection has changed. With no
    /// [`Info::cause`], all is as it was again.
    Changed(Info),
    /// Last: it was up, and has ended.
    Down(Info),
    /// Last: the peer's application or stack refused.
    Rejected(Info),
    /// Last: any other end before it was up, also by our own close or reject.
    Failed(Info),
    /// Last: the peer has a connection with us under this key already, [`Info::other`].
    Merged(Info),
    /// Last: a UD service lookup was answered, by the peer or by us.
    Found(Info),
    /// [`Verbs`](crate::Verbs) received a message. This comes between `Up` and `Down`.
    Message {
        /// The connection.
        conn: Conn,
        /// Its lane.
        lane: usize,
        /// The message.
        data: Vec<u8>,
    },
    /// The peer's device has acknowledged the oldest send on this lane.
    Sent {
        /// The connection.
        conn: Conn,
        /// Its lane.
        lane: usize,
    },
    /// [`Verbs`](crate::Verbs) received a datagram.
    Datagram {
        /// Where to send a reply. A datagram does not tell its sender's Q_Key, so this has ours.
        from: Destination,
        /// The payload.
        data: Vec<u8>,
    },
    /// As [`Event::Changed`], for an endpoint that is bound to one address.
    EndpointChanged {
        /// The endpoint.
        endpoint: Endpoint,
        /// Its address.
        local: Addr,
        /// What has changed.
        cause: Option<Cause>,
    },
    /// Send to the group, and attach QPs to it.
    Joined(Membership),
    /// The group's datagrams are being missed. The module is rejoining, or a QP has failed.
    Lost(Membership),
    /// The gap is over. The library has reattached its QPs, but your address handles may be stale.
    Rejoined(Membership),
    /// [`Membership::ipoib`] has changed.
    Ipoib(Membership),
    /// The interface's address, [`Membership::local`], has changed or gone. Only on InfiniBand.
    GroupChanged(Membership),
    /// Last: the group ended before it was joined.
    JoinFailed(Membership),
    /// Last: it was joined, and has ended, by our own leave or for [`Membership::error`].
    Left(Membership),
    /// [`Verbs`](crate::Verbs) received a datagram for a group. Each attached QP gets a copy.
    Multicast {
        /// The group.
        group: Group,
        /// The QP.
        qp: UdQp,
        /// The datagram.
        packet: Packet,
    },
    /// The oldest datagram that this QP had to send is off its queue.
    MulticastSent {
        /// The QP.
        qp: UdQp,
        /// It may not have left, because the QP failed or was replaced.
        dropped: bool,
    },
    /// The way is known, and holds until [`Event::Stale`].
    Resolved(Path),
    /// Last: a stage of the resolution failed, or we closed it.
    Unresolved(Path),
    /// Last: the route has changed, or we closed it.
    Stale(Path),
    /// For a [monitor](crate::Accord::monitor).
    State(Change),
}

impl Event {
    /// The state of the connection, if the event is about one and not about its data.
    pub fn info(&self) -> Option<&Info> {
        match self {
            Self::Request(info)
            | Self::Up(info)
            | Self::Changed(info)
            | Self::Down(info)
            | Self::Rejected(info)
            | Self::Failed(info)
            | Self::Merged(info)
            | Self::Found(info) => Some(info),
            _ => None,
        }
    }

    /// The connection, if the event is about one or about its data.
    pub fn conn(&self) -> Option<Conn> {
        match self {
            Self::Message { conn, .. } | Self::Sent { conn, .. } => Some(*conn),
            _ => self.info().map(|info| info.conn),
        }
    }

    /// Whether this ends its connection, group or route.
    pub fn is_last(&self) -> bool {
        match self {
            Self::Request(_) | Self::Up(_) | Self::Changed(_) => false,
            Self::JoinFailed(_) | Self::Left(_) | Self::Unresolved(_) | Self::Stale(_) => true,
            _ => self.info().is_some(),
        }
    }
}

/// What the library does between events, for [`Accord::observe`](crate::Accord::observe).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Step<'a> {
    /// The module asked.
    Prompt(Prompt, &'a Info),
    /// The library called.
    Answer {
        /// The connection.
        conn: Conn,
        /// The call.
        answer: Answer,
        /// The QPs that it named.
        qpns: &'a [Qpn],
        /// Why it failed. [`Cause::Superseded`] is no fault.
        error: Option<&'a Error>,
    },
    /// Spent QPs begin their rest.
    Resting {
        /// The connection that spent them.
        conn: Conn,
        /// The QPs.
        qpns: &'a [Qpn],
        /// For how long.
        linger: Duration,
    },
    /// The supplier got these QPs back.
    Returned(&'a [Qpn]),
}
