// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The CM and the way to the peer, as an exchange needs them.

use crate::{
    conn::{Resolution, SendFailed, Turn, Why},
    wire::{self, Reason, SidrStatus},
    Millis, Qpn,
};

/// What a peer compare needs to know of where a connection is.
#[allow(missing_docs)]
pub struct Ends {
    pub local_guid: u64,
    pub local_gid: [u8; 16],
    pub peer_gid: [u8; 16],
    pub peer_port: u32,
}

/// What is done on a CM id. `data` is the private data, with its header.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Outbound<'a> {
    /// A REQ or SIDR_REQ, as the format has it.
    Req {
        qpn: Qpn,
        data: &'a [u8],
    },
    Rep {
        qpn: Qpn,
        data: &'a [u8],
    },
    SidrRep {
        status: SidrStatus,
        qpn: Qpn,
        qkey: u32,
        data: &'a [u8],
    },
    Rtu(&'a [u8]),
    /// A consumer's, which is to be marked as such.
    Rej(&'a [u8]),
    Drep,
    /// See [`CmOps::prepare_mra`](crate::conn::CmOps::prepare_mra).
    Mra,
    /// See [`CmOps::notify`](crate::conn::CmOps::notify).
    Established,
}

/// What has happened on a CM id. `data` is the whole private data field.
#[allow(missing_docs)]
pub enum Inbound<'a, R> {
    /// `rest` is what only the transport reads.
    Rep {
        guid: u64,
        qpn: Qpn,
        rest: R,
        data: &'a [u8],
    },
    SidrRep {
        status: SidrStatus,
        qpn: Qpn,
        qkey: u32,
        data: &'a [u8],
    },
    /// It is marked if a consumer sent it, and not the CM.
    Rej {
        reason: Reason,
        is_marked: bool,
        data: &'a [u8],
    },
    /// An RTU, or the result of [`Outbound::Established`].
    Established,
    Mra,
    Dreq,
    Drep,
    /// A message was never answered, or could not be sent.
    Timeout,
    /// See [`Message::Turn`](crate::conn::Message::Turn), and those that follow it.
    Turn,
    Recalled,
    Gone(Why),
}

/// One connection's view of the CM.
pub trait Transport {
    /// A CM id.
    type Id;
    /// A REQ or SIDR_REQ on a new id, which is still the CM's.
    type Request<'r>;
    /// The part of a REP that only the transport reads.
    type Rep;

    /// Where the current exchange is.
    fn ends(&self) -> Ends;

    /// Looks for the way to the peer, for a new exchange.
    fn resolve(&mut self) -> Resolution;

    /// Reports that the way found led nowhere.
    fn forget_path(&mut self);

    /// Goes to the next smaller MTU, and says if there is one.
    fn lower_mtu(&mut self) -> bool;

    /// Whether another connection differs from this one in its IP addresses alone. If so, later
    /// exchanges take all the addresses of the peer's port for one.
    fn merge_addresses(&mut self) -> bool;

    /// How many lanes the connect asks for. `None` if there is no connect.
    fn lanes(&self) -> Option<u8>;

    /// The connect's key, addresses and data.
    fn request_header(&self) -> Option<wire::Request<'_>>;

    /// What a reply says of our end, and its data unless the application gives other.
    fn reply_header(&self) -> wire::Reply<'_>;

    /// Makes an id.
    fn create_id(&mut self) -> Result<Self::Id, SendFailed>;

    /// Gives an id up. It is destroyed once the peer has been told.
    fn release_id(&mut self, id: Self::Id);

    /// The same for one that is up: see [`CmOps::disconnect`](crate::conn::CmOps::disconnect).
    fn disconnect(&mut self, id: Self::Id) -> bool;

    /// Asks for room at the port, for a request that names `qpn`.
    fn take_turn(&mut self, id: &Self::Id, qpn: Qpn) -> Result<Turn, SendFailed>;

    /// Whether a request of another process that names `qpn` may be in flight.
    fn is_resting(&mut self, qpn: Qpn) -> bool;

    /// See [`CmOps::watch`](crate::conn::CmOps::watch).
    fn watch(&mut self, id: &Self::Id);

    /// See [`CmOps::verify`](crate::conn::CmOps::verify).
    fn verify(&mut self, id: &Self::Id);

    /// Does it.
    fn send(&mut self, id: &mut Self::Id, message: Outbound<'_>) -> Result<(), SendFailed>;

    /// Takes a request's id, and the path that it came by.
    fn keep(&mut self, request: Self::Request<'_>) -> Self::Id;

    /// Answers a request with a consumer's REJ.
    fn refuse(&mut self, request: Self::Request<'_>, data: &[u8]);

    /// Takes the QP's attributes from a REP, or with `None` from a SIDR_REP that has this `mtu`.
    ///
    /// Returns how long the peer can wait for an answer, unless it has taken its REP back already.
    fn take_reply(&mut self, id: &Self::Id, rep: Option<Self::Rep>, mtu: u8) -> Option<Millis>;
}
