// SPDX-License-Identifier: GPL-2.0 OR MIT

//! All that lies between the CM and a connection's state machine: its ids, the QPs that each side
//! has named, and what goes into and comes out of each message.
//!
//! The kernel and the model checker both run this. Each provides a [`Transport`].

mod answer;
mod receive;
mod request;
mod send;
mod transport;

pub use answer::{Answer, Invalid};
pub use request::{dispatch, Endpoint, Req};
pub use transport::{Ends, Inbound, Outbound, Transport};

use crate::{
    wire::{Format, Sender},
    Qpn, Qpns, Rank,
};
use core::borrow::BorrowMut;

/// The most private data that an application gets from one message, a REP.
pub const MAX_DATA: usize = 196;

/// The large parts of an exchange, which a connection can free once it is up.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct HandshakeData {
    /// The QPs that the application has last named.
    pub local: Qpns,
    /// The peer's, in the current exchange.
    pub remote: Qpns,
    data: [u8; MAX_DATA],
    data_len: u8,
}

impl Default for HandshakeData {
    fn default() -> Self {
        Self {
            local: Qpns::default(),
            remote: Qpns::default(),
            data: [0; MAX_DATA],
            data_len: 0,
        }
    }
}

impl HandshakeData {
    /// A SIDR_REQ has room for no more, after any profile's header.
    fn set_data(&mut self, data: &[u8]) {
        let kept = self.data.iter_mut().zip(data);
        kept.for_each(|(kept, byte)| *kept = *byte);
        self.data_len = data.len().min(MAX_DATA) as u8;
    }
}

/// What the peer has said of itself in the current exchange.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub struct RemoteQp {
    /// Its CA GUID.
    pub guid: u64,
    /// That of its first lane.
    pub qpn: Qpn,
    /// From a SIDR_REP.
    pub qkey: u32,
    /// From an RFC 4755 header.
    pub recv_mtu: u32,
    /// Whether a call to its GID would reach its namespace.
    pub is_home: bool,
    /// Whether its CM has asked for time, because its program has not answered yet.
    pub has_sent_mra: bool,
}

/// A connection's current exchange. `I` is a CM id, and `H` holds a [`HandshakeData`].
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Exchange<I, H> {
    /// Its endpoint's.
    pub format: Format,
    /// Its endpoint's.
    pub sender: Sender,
    /// The id in use.
    pub current: Option<I>,
    /// One whose REQ has lost a crossing.
    pub parked: Option<I>,
    /// How many QPs each side has.
    pub lanes: u8,
    /// The first lane of the QPs that the application has last named.
    pub local_qpn: Qpn,
    /// Whether it named those in this exchange. If not, they are spent.
    pub has_local_qps: bool,
    /// The peer.
    pub remote: RemoteQp,
    /// Of the last REJ, or the status of a SIDR_REP.
    pub reason: u16,
    /// `None` once its owner has freed it.
    pub handshake: Option<H>,
}

impl<I, H: BorrowMut<HandshakeData>> Exchange<I, H> {
    /// One in which nothing has been said.
    pub fn new(format: Format, sender: Sender, handshake: H) -> Self {
        Self {
            format,
            sender,
            current: None,
            parked: None,
            lanes: 1,
            local_qpn: Qpn::default(),
            has_local_qps: false,
            remote: RemoteQp::default(),
            reason: 0,
            handshake: Some(handshake),
        }
    }

    /// Our QPs, and the peer's, as far as they have been named in this exchange.
    pub fn qpns(&self) -> [Qpns; 2] {
        let [local, remote] = match self.handshake.as_ref().map(H::borrow) {
            Some(handshake) => [handshake.local, handshake.remote],
            None => [self.local_qpn, self.remote.qpn].map(|qpn| Qpns::from_iter([qpn])),
        };
        let local = self.has_local_qps.then_some(local);
        [local.unwrap_or_default(), remote]
    }

    /// The application's data in the peer's last message.
    pub fn data(&self) -> &[u8] {
        let handshake = self.handshake.as_ref().map(H::borrow);
        let data = handshake.and_then(|it| it.data.get(..it.data_len.into()));
        data.unwrap_or(&[])
    }

    fn handshake_mut(&mut self) -> Option<&mut HandshakeData> {
        self.handshake.as_mut().map(H::borrow_mut)
    }

    /// Keeps what the peer has said.
    fn hear(&mut self, remote: RemoteQp, qpns: Qpns, data: &[u8]) {
        self.remote = remote;
        if let Some(handshake) = self.handshake_mut() {
            handshake.remote = qpns;
            handshake.set_data(data);
        }
    }
}

/// An exchange with its transport, for the length of one input. The state machine acts through it.
pub struct Cm<'a, T: Transport, H> {
    exchange: &'a mut Exchange<T::Id, H>,
    transport: T,
    /// What the application has given for the message that its answer sends.
    data: Option<&'a [u8]>,
    qkey: u32,
}

impl<'a, T: Transport, H> Cm<'a, T, H> {
    /// Puts the two together.
    pub fn new(exchange: &'a mut Exchange<T::Id, H>, transport: T) -> Self {
        Self {
            exchange,
            transport,
            data: None,
            qkey: 0,
        }
    }

    /// Whether the peer, asking with this GUID and QP, would win a crossing.
    fn is_outranked(&self, guid: u64, qpn: Qpn, gid: [u8; 16]) -> bool {
        let (exchange, ends) = (&*self.exchange, self.transport.ends());
        let ours = Rank {
            guid: ends.local_guid,
            qpn: exchange.local_qpn,
            gid: ends.local_gid,
            port: exchange.sender.port,
        };
        let theirs = Rank {
            guid,
            qpn,
            gid,
            port: ends.peer_port,
        };
        theirs.outranks(&ours, exchange.format.rules())
    }
}
