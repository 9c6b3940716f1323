// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the caller is told.

use crate::sys::ioctl::{
    Change, Destination, Endpoint, Group, Info, Membership, Packet, Path, UdQp,
};
use crate::{addr::Addr, error::Error, ffi, handle::Handle};
use accord_abi::Cause;
use ibaccord_engine::{Answer, Conn, Prompt, Qpn};
use std::time::Duration;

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
    /// A QP that you [handed over](crate::Accord::hand_over) is yours again.
    Returned(ReturnedQp),
}

/// A QP that the library no longer holds.
#[derive(Clone, Copy, Debug)]
pub struct ReturnedQp {
    /// Its number.
    pub qpn: Qpn,
    /// If so, it is in ERR and has had its rest. If not, it is as you left it.
    pub was_used: bool,
    pub(crate) address: usize,
}

impl ReturnedQp {
    /// The `ibv_qp`, or null if the supplier lent only a number.
    pub fn as_ptr(&self) -> *mut ffi::ibv_qp {
        self.address as _
    }
}

/// An event, with what the library keeps for its handle.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Delivery {
    /// The event.
    pub event: Event,
    /// What it is about. That of a `MulticastSent` is its group, which may have ended.
    pub handle: Option<Handle>,
    /// The handle's [pointer](crate::Accord::set_user_data), or 0.
    pub user_data: u64,
    /// How many events of the handle were returned before this one, to any thread.
    pub sequence: u64,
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

    /// The endpoint, connection, group or route that the event names.
    pub fn handle(&self) -> Option<Handle> {
        use Event::*;

        Some(match self {
            Joined(it) | Lost(it) | Rejoined(it) | Ipoib(it) | GroupChanged(it)
            | JoinFailed(it) | Left(it) => it.group.into(),
            Resolved(path) | Unresolved(path) | Stale(path) => path.route.into(),
            Multicast { group, .. } => (*group).into(),
            Datagram { from, .. } => from.endpoint.into(),
            EndpointChanged { endpoint, .. } => (*endpoint).into(),
            _ => self.conn()?.into(),
        })
    }

    pub(crate) fn set_user_data(&mut self, user_data: u64) {
        use Event::*;

        match self {
            Request(it) | Up(it) | Changed(it) | Down(it) | Rejected(it) | Failed(it)
            | Merged(it) | Found(it) => it.user_data = user_data,
            Joined(it) | Lost(it) | Rejoined(it) | Ipoib(it) | GroupChanged(it)
            | JoinFailed(it) | Left(it) => it.user_data = user_data,
            Resolved(it) | Unresolved(it) | Stale(it) => it.user_data = user_data,
            _ => {}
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
