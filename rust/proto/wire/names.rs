// SPDX-License-Identifier: GPL-2.0 OR MIT

//! IP addresses, in the few bytes that a request on InfiniBand can spare for them.
//!
//! All the addresses of a port share its GID, whichever namespaces they are in. Both short forms
//! are remainders by a prime, so that addresses which are close never have the same.

use core::net::{IpAddr, Ipv4Addr};

const DIGEST_PRIME: u64 = 4_294_967_291;
const TAG_PRIME: u32 = 1_048_573;

/// An address in 32 bits. That of an IPv4 address is the address.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Digest(pub(super) u32);

impl Digest {
    /// Of an end that is named by its GID.
    pub const NONE: Self = Self(0);
    /// Of no address. It is free to stand for all of them.
    pub const ALL: Self = Self(u32::MAX);

    /// Never [`Self::NONE`] or [`Self::ALL`].
    pub fn of(address: IpAddr) -> Self {
        let reduce = |rest: u64, &byte: &u8| ((rest << 8) | u64::from(byte)) % DIGEST_PRIME;
        let rest = match address {
            IpAddr::V4(address) => address.octets().iter().fold(0, reduce),
            IpAddr::V6(address) => address.octets().iter().fold(0, reduce),
        };
        Self((rest as u32).max(1))
    }

    /// The address, if it is known to be an IPv4 one.
    pub fn to_ipv4(self) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.0)
    }

    /// 20 bits, by which a host finds one of its own addresses. Only [`Self::NONE`] has 0.
    pub fn tag(self) -> u32 {
        match self {
            Self::NONE => 0,
            Self(digest) => 1 + digest % TAG_PRIME,
        }
    }
}

/// What a native request on InfiniBand says of its two ends, however much data it has.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Names {
    /// The [tag](Digest::tag) of the address that was called.
    pub to: u32,
    /// The sender's address. A lookup has no room for it.
    pub from: Digest,
    /// Whether a call to the sender's GID would reach the sender's namespace.
    pub is_home: bool,
}
