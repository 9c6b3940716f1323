// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Service IDs and private data, in each wire profile.
//!
//! Decoders take the whole private data field of a message, and trust none of it.

mod bytes;
mod format;
mod names;
mod native;
pub mod probe;
mod profile;
mod rdma_cm;
mod reason;
mod rfc4755;

pub use bytes::PrivateData;
pub use format::Format;
pub use names::{Digest, Names};
pub use profile::PortSpace;
pub use reason::{Reason, SidrStatus};

use crate::{conn::Refusal, Qpns};
use core::net::IpAddr;

/// The messages that carry an application's data.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Kind {
    /// REQ or SIDR_REQ.
    Request,
    /// REP or SIDR_REP.
    Reply,
    /// REJ, or a SIDR_REP that refuses.
    Reject,
}

/// What every set-up message says of its sender, in the formats that have room for it.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub struct Sender {
    /// Its port, or its UD QPN.
    pub port: u32,
    /// RFC 4755: the largest message that it receives.
    pub recv_mtu: u32,
}

/// The private data of a request. A format leaves out, and decodes as zero, what it cannot carry.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Request<'a> {
    /// Who asks.
    pub sender: Sender,
    /// The pairing key.
    pub key: u64,
    /// The nonce of the challenge that this answers.
    pub echo: u64,
    /// The sender's QPs.
    pub qpns: Qpns,
    /// The sender's GID, which a SIDR_REQ does not otherwise reveal.
    pub gid: [u8; 16],
    /// The two ends in short, on InfiniBand.
    pub names: Option<Names>,
    /// The source and destination addresses. They follow `names` if the data leaves room.
    pub ips: Option<(IpAddr, IpAddr)>,
    /// The application's.
    pub data: &'a [u8],
}

/// The private data of a reply.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Reply<'a> {
    /// Who answers.
    pub sender: Sender,
    /// Whether it had a request out.
    pub crossed: bool,
    /// Whether a call to its GID would reach its namespace, on InfiniBand.
    pub is_home: bool,
    /// The code of the largest MTU that its interface carries, in a lookup on RoCE. Otherwise 0.
    pub mtu: u8,
    /// The sender's QPs.
    pub qpns: Qpns,
    /// The application's.
    pub data: &'a [u8],
}

/// What a REJ with [`Reason::CONSUMER`] is to say.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Reject<'a> {
    /// The application refuses, with its data.
    Application(&'a [u8]),
    /// The connection turns a request away.
    Refusal(Refusal),
}
