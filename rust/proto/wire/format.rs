// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The table of wire profiles, and what is done alike for all.

use super::{
    bytes::{PrivateData, Reader},
    profile::{PortSpace, Profile},
    reason::{Reason, SidrStatus},
    Kind, Reject, Reply, Request, Sender,
};
use crate::{
    conn::{Refuser, Rej, Rules},
    Qpn,
};

macro_rules! formats {
    ($($(#[$doc:meta])* $name:ident = $profile:path,)*) => {
        /// A wire profile, for connections or for UD service lookups. Each has its own ports.
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        pub enum Format {
            $($(#[$doc])* $name,)*
        }

        impl Format {
            /// Every one.
            pub const ALL: &'static [Self] = &[$(Self::$name),*];

            fn profile(self) -> &'static Profile {
                match self {
                    $(Self::$name => &$profile,)*
                }
            }
        }
    };
}

formats! {
    /// Our own.
    Native = super::native::CONNECTED,
    /// Our own, over SIDR.
    NativeLookup = super::native::LOOKUP,
    /// IPoIB's connected mode, as the RFC has it.
    Rfc4755 = super::rfc4755::STANDARD,
    /// The same with the Service IDs that Linux uses.
    Rfc4755Linux = super::rfc4755::LINUX,
    /// The RDMA IP CM service, in the TCP port space.
    RdmaCm = super::rdma_cm::TCP,
    /// The RDMA IP CM service, in the UDP port space.
    RdmaCmLookup = super::rdma_cm::UDP,
    /// The same in the InfiniBand port space, for connections.
    RdmaCmIb = super::rdma_cm::IB,
    /// The same in the IPoIB port space, for lookups.
    RdmaCmIpoib = super::rdma_cm::IPOIB,
}

impl Format {
    /// The format of the profile with this number, for lookups or for connections. If the profile
    /// has several, it is the usual one.
    pub fn of(number: u8, is_lookup: bool) -> Option<Self> {
        let mut all = Self::ALL.iter().copied();
        all.find(|format| (format.number(), format.is_lookup()) == (number, is_lookup))
    }

    /// The number of its profile.
    pub fn number(self) -> u8 {
        self.profile().number
    }

    /// How crossings are settled.
    pub fn rules(self) -> Rules {
        self.profile().rules
    }

    /// What its ports are.
    pub fn ports(self) -> PortSpace {
        self.profile().ports
    }

    /// Whether this is over SIDR.
    pub fn is_lookup(self) -> bool {
        self.rules() == Rules::Lookup
    }

    /// Whether the ports are shared with rdma_cm, and requests name IP addresses.
    pub fn is_rdma_cm(self) -> bool {
        self.ports() == PortSpace::RdmaCm
    }

    /// Which of rdma_cm's port spaces it has, if any.
    pub fn rdma_cm_space(self) -> Option<u16> {
        self.is_rdma_cm()
            .then_some((self.service_id(0) >> 16) as u16)
    }

    /// The largest port. All its bits are set.
    pub fn max_port(self) -> u32 {
        match self.ports() {
            PortSpace::Qpn | PortSpace::KernelQpn => 0xff_ffff,
            PortSpace::Own | PortSpace::RdmaCm => 0xffff,
        }
    }

    /// The Service ID of `port`.
    pub fn service_id(self, port: u32) -> u64 {
        self.profile().service_prefix | u64::from(port & self.max_port())
    }

    /// The format and port of a Service ID.
    pub fn of_service_id(id: u64) -> Option<(Self, u32)> {
        Self::ALL.iter().find_map(|&format| {
            let port = id as u32 & format.max_port();
            (format.service_id(port) == id).then_some((format, port))
        })
    }

    /// An empty private data field of a message.
    fn field(self, kind: Kind) -> PrivateData {
        PrivateData::new(match (self.is_lookup(), kind) {
            (false, Kind::Request) => 92,
            (false, Kind::Reply) => 196,
            (false, Kind::Reject) => 148,
            (true, Kind::Request) => 216,
            (true, _) => 136,
        })
    }

    /// How many bytes of a message are the application's, in a connection of `lanes` QPs.
    pub fn room(self, kind: Kind, lanes: usize) -> usize {
        let lanes = if self.is_lookup() { 1 } else { lanes };
        let header = self.profile().codec.header_len(kind, lanes);
        self.field(kind).free().saturating_sub(header)
    }

    /// Encodes a request. Returns `None` if it does not fit, or lacks what the format needs.
    pub fn encode_request(self, request: &Request<'_>) -> Option<PrivateData> {
        let mut out = self.field(Kind::Request);
        self.profile().codec.put_request(&mut out, request)?;
        Some(out)
    }

    /// Decodes the private data of a request that names the QP `primary`.
    pub fn decode_request(self, primary: Qpn, field: &[u8]) -> Option<Request<'_>> {
        let codec = self.profile().codec;
        codec.take_request(Reader::new(field), primary)
    }

    /// Encodes a reply. Returns `None` if it does not fit.
    pub fn encode_reply(self, reply: &Reply<'_>) -> Option<PrivateData> {
        let (codec, mut out) = (self.profile().codec, self.field(Kind::Reply));
        codec.put_sender(&mut out, reply.sender)?;
        codec.put_reply(&mut out, reply)?;
        out.put(reply.data).map(|()| out)
    }

    /// Decodes the private data of a reply that names the QP `primary`.
    pub fn decode_reply(self, primary: Qpn, field: &[u8]) -> Option<Reply<'_>> {
        self.profile().codec.take_reply(Reader::new(field), primary)
    }

    /// The private data of an RTU, or of a REJ for any reason but [`Reason::CONSUMER`].
    pub fn encode_bare(self, sender: Sender) -> PrivateData {
        let mut out = self.field(Kind::Reject);
        // The field is larger than any header.
        let _ = self.profile().codec.put_sender(&mut out, sender);
        out
    }

    /// The private data of the stack's refusal of a request. `None` if it is better left unanswered.
    pub fn encode_refusal(self, sender: Sender, reason: Reason) -> Option<PrivateData> {
        // Other programs give up on any REJ, but repeat a request that is ignored, as after a SYN.
        let gives_up = matches!(self.rules(), Rules::Rfc4755 | Rules::Plain);
        (reason != Reason::NO_RESOURCES || !gives_up).then(|| self.encode_bare(sender))
    }

    /// Encodes a reject. Returns `None` if it does not fit.
    pub fn encode_reject(self, sender: Sender, reject: Reject<'_>) -> Option<PrivateData> {
        let mut out = self.encode_bare(sender);
        self.profile().codec.put_reject(&mut out, reject)?;
        Some(out)
    }

    /// The meaning of a REJ, and the application's data in it.
    ///
    /// `outranked` is whether the sender would win a crossing. Only RFC 4755 needs to know.
    pub fn decode_reject(self, reason: Reason, field: &[u8], outranked: bool) -> (Rej, &[u8]) {
        let codec = self.profile().codec;
        let rej = match reason {
            _ if codec.is_consumers(reason) => {
                return codec.take_reject(Reader::new(field), outranked);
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
            SidrStatus::REJECT => return self.decode_reject(Reason::CONSUMER, field, false),
            SidrStatus::UNSUPPORTED => Rej::NoListener,
            SidrStatus::NO_QP => Rej::Busy,
            _ => Rej::Final(Refuser::Stack),
        };
        (rej, &[])
    }

    /// Whether a consumer's reject with this data is what the peer's kernel sends by itself.
    pub fn could_be_the_stacks(self, field: &[u8]) -> bool {
        self.profile().codec.could_be_the_stacks(field)
    }
}
