// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Service IDs and private data, in each wire profile.
//!
//! Decoders take the whole private data field of a message, and trust none of it.

mod bytes;
mod names;
mod native;
mod rdma_cm;
mod reason;
mod rfc4755;

pub use bytes::PrivateData;
pub use names::{Digest, Names};
pub use reason::{Reason, SidrStatus};

use crate::{
    conn::{Refusal, Refuser, Rej, Rules},
    Qpn, Qpns,
};
use bytes::Reader;
use core::net::IpAddr;

/// A wire profile, for connections or for UD service lookups. Each has its own ports.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Format {
    /// Our own.
    Native,
    /// Our own, over SIDR.
    NativeLookup,
    /// IPoIB's connected mode, as the RFC has it.
    Rfc4755,
    /// The same with the Service IDs that Linux uses.
    Rfc4755Linux,
    /// The RDMA IP CM service, in the TCP port space.
    RdmaCm,
    /// The RDMA IP CM service, in the UDP port space.
    RdmaCmLookup,
}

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
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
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

impl Format {
    const ALL: [Self; 6] = [
        Self::Native,
        Self::NativeLookup,
        Self::Rfc4755,
        Self::Rfc4755Linux,
        Self::RdmaCm,
        Self::RdmaCmLookup,
    ];

    /// How crossings are settled.
    pub fn rules(self) -> Rules {
        match self {
            Self::Native => Rules::Paired,
            Self::Rfc4755 | Self::Rfc4755Linux => Rules::Rfc4755,
            Self::RdmaCm => Rules::Plain,
            Self::NativeLookup | Self::RdmaCmLookup => Rules::Lookup,
        }
    }

    /// Whether this is over SIDR.
    pub fn is_lookup(self) -> bool {
        self.rules() == Rules::Lookup
    }

    /// Whether the ports are shared with rdma_cm, and requests name IP addresses.
    pub fn is_rdma_cm(self) -> bool {
        matches!(self, Self::RdmaCm | Self::RdmaCmLookup)
    }

    /// The largest port. All its bits are set.
    pub fn max_port(self) -> u32 {
        match self.rules() {
            Rules::Rfc4755 => 0xff_ffff,
            _ => 0xffff,
        }
    }

    fn service_prefix(self) -> u64 {
        match self {
            // The block of an external organisation, with the locally administered ID 02-41-43.
            Self::Native => 0x1102_4143_0000_0000,
            Self::NativeLookup => 0x1102_4143_0001_0000,
            Self::Rfc4755 => 0x0100_0000_0000_0000,
            Self::Rfc4755Linux => 0x1000_0000_0000_0000,
            Self::RdmaCm => 0x0000_0000_0106_0000,
            Self::RdmaCmLookup => 0x0000_0000_0111_0000,
        }
    }

    /// The Service ID of `port`.
    pub fn service_id(self, port: u32) -> u64 {
        self.service_prefix() | u64::from(port & self.max_port())
    }

    /// The format and port of a Service ID.
    pub fn of_service_id(id: u64) -> Option<(Self, u32)> {
        Self::ALL.into_iter().find_map(|format| {
            let port = id as u32 & format.max_port();
            (format.service_id(port) == id).then_some((format, port))
        })
    }

    /// The size of a message's private data field.
    fn field(self, kind: Kind) -> usize {
        match (self.is_lookup(), kind) {
            (false, Kind::Request) => 92,
            (false, Kind::Reply) => 196,
            (false, Kind::Reject) => 148,
            (true, Kind::Request) => 216,
            (true, _) => 136,
        }
    }

    /// How many bytes of a message are the application's, in a connection of `lanes` QPs.
    pub fn room(self, kind: Kind, lanes: usize) -> usize {
        let header = match (self, kind) {
            (Self::Native, _) => native::header(kind, lanes),
            (Self::NativeLookup, Kind::Request) => native::LOOKUP_HEADER,
            (Self::NativeLookup, _) => native::header(kind, 1),
            (Self::Rfc4755 | Self::Rfc4755Linux, _) => rfc4755::HEADER,
            (Self::RdmaCm | Self::RdmaCmLookup, Kind::Request) => rdma_cm::HEADER,
            (Self::RdmaCm | Self::RdmaCmLookup, _) => 0,
        };
        self.field(kind).saturating_sub(header)
    }

    /// Encodes a request. Returns `None` if it does not fit, or lacks what the format needs.
    pub fn encode_request(self, request: &Request<'_>) -> Option<PrivateData> {
        let mut out = PrivateData::new(self.field(Kind::Request));
        match self {
            Self::Native => return native::put_request(&mut out, request).map(|()| out),
            Self::NativeLookup => return native::put_lookup(&mut out, request).map(|()| out),
            Self::Rfc4755 | Self::Rfc4755Linux => rfc4755::put(&mut out, request.sender),
            Self::RdmaCm | Self::RdmaCmLookup => rdma_cm::put(&mut out, request),
        }?;
        out.put(request.data).map(|()| out)
    }

    /// Decodes the private data of a request that names the QP `primary`.
    pub fn decode_request(self, primary: Qpn, field: &[u8]) -> Option<Request<'_>> {
        let mut field = Reader::new(field);
        let mut request = Request {
            qpns: Qpns::from_iter([primary]),
            ..Request::default()
        };
        match self {
            Self::Native => return native::take_request(field, primary),
            Self::NativeLookup => return native::take_lookup(field),
            Self::Rfc4755 | Self::Rfc4755Linux => request.sender = rfc4755::take(&mut field)?,
            Self::RdmaCm | Self::RdmaCmLookup => rdma_cm::take(&mut field, &mut request)?,
        }
        request.data = field.rest();
        Some(request)
    }

    /// Encodes a reply. Returns `None` if it does not fit.
    pub fn encode_reply(self, reply: &Reply<'_>) -> Option<PrivateData> {
        let mut out = PrivateData::new(self.field(Kind::Reply));
        match self {
            Self::Native | Self::NativeLookup => native::put_reply(&mut out, reply)?,
            Self::Rfc4755 | Self::Rfc4755Linux => rfc4755::put(&mut out, reply.sender)?,
            Self::RdmaCm | Self::RdmaCmLookup => (),
        }
        out.put(reply.data).map(|()| out)
    }

    /// Decodes the private data of a reply that names the QP `primary`.
    pub fn decode_reply(self, primary: Qpn, field: &[u8]) -> Option<Reply<'_>> {
        let mut field = Reader::new(field);
        let sender = match self {
            Self::Native | Self::NativeLookup => return native::take_reply(field, primary),
            Self::Rfc4755 | Self::Rfc4755Linux => rfc4755::take(&mut field)?,
            Self::RdmaCm | Self::RdmaCmLookup => Sender::default(),
        };
        Some(Reply {
            sender,
            qpns: Qpns::from_iter([primary]),
            data: field.rest(),
            ..Reply::default()
        })
    }

    /// The private data of an RTU, or of a REJ for any reason but [`Reason::CONSUMER`].
    pub fn encode_bare(self, sender: Sender) -> PrivateData {
        let mut out = PrivateData::new(self.field(Kind::Reject));
        if self.rules() == Rules::Rfc4755 {
            // The field is larger than the header.
            let _ = rfc4755::put(&mut out, sender);
        }
        out
    }

    /// Encodes a reject. Returns `None` if it does not fit.
    pub fn encode_reject(self, sender: Sender, reject: Reject<'_>) -> Option<PrivateData> {
        let mut out = self.encode_bare(sender);
        match (self, reject) {
            (Self::Native | Self::NativeLookup, _) => native::put_reject(&mut out, reject)?,
            (_, Reject::Application(data)) => out.put(data)?,
            (_, Reject::Refusal(_)) => (),
        }
        Some(out)
    }

    /// The meaning of a REJ, and the application's data in it.
    ///
    /// `outranked` is whether the sender would win a crossing. Only RFC 4755 needs to know.
    pub fn decode_reject(self, reason: Reason, field: &[u8], outranked: bool) -> (Rej, &[u8]) {
        let rej = match reason {
            Reason::CONSUMER => return self.decode_consumer_reject(field, outranked),
            // `rdma_reject_ece`.
            Reason::VENDOR_OPTION if self.is_rdma_cm() => {
                return (Rej::Final(Refuser::Application), field);
            }
            Reason::NO_RESOURCES => Rej::Busy,
            Reason::TIMEOUT => Rej::GaveUp,
            Reason::INVALID_SERVICE_ID => Rej::NoListener,
            Reason::STALE_CONNECTION => Rej::Stale,
            _ => Rej::Final(Refuser::Stack),
        };
        (rej, &[])
    }

    /// The meaning of a SIDR_REP that refuses, and the application's data in it.
    pub fn decode_lookup_refusal(self, status: SidrStatus, field: &[u8]) -> (Rej, &[u8]) {
        let rej = match status {
            SidrStatus::REJECT => return self.decode_consumer_reject(field, false),
            SidrStatus::UNSUPPORTED => Rej::NoListener,
            SidrStatus::NO_QP => Rej::Busy,
            _ => Rej::Final(Refuser::Stack),
        };
        (rej, &[])
    }

    /// Whether a consumer's reject with this data is what the peer's kernel sends by itself.
    ///
    /// rdma_cm does so if its listener on the port is for another address or namespace, or if a
    /// process ends before it has answered. Its programs' rejects without data look the same.
    pub fn could_be_the_stacks(self, field: &[u8]) -> bool {
        self.is_rdma_cm() && field.iter().all(|&byte| byte == 0)
    }

    fn decode_consumer_reject(self, field: &[u8], outranked: bool) -> (Rej, &[u8]) {
        let application = Rej::Final(Refuser::Application);
        let mut field = Reader::new(field);
        match self {
            Self::Native | Self::NativeLookup => {
                native::take_reject(field).unwrap_or((Rej::Final(Refuser::Stack), &[]))
            }
            Self::Rfc4755 | Self::Rfc4755Linux => {
                let sender = rfc4755::take(&mut field).unwrap_or_default();
                let data = field.rest();
                match data.iter().all(|&byte| byte == 0) {
                    // No QP has the number 0: the peer's CM sent this as it destroyed the id.
                    true if sender.port == 0 => (Rej::GaveUp, &[]),
                    true if outranked => (Rej::MaybeCrossed, data),
                    _ => (application, data),
                }
            }
            Self::RdmaCm | Self::RdmaCmLookup => (application, field.rest()),
        }
    }
}
