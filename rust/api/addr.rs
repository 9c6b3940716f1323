// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Addresses.

use core::net::IpAddr;

/// An address without its port.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub enum Host {
    /// The wildcard.
    #[default]
    Any,
    /// An IP address.
    Ip {
        /// Never an IPv4-mapped one.
        addr: IpAddr,
        /// The index of an interface, or 0.
        zone: u32,
    },
    /// An InfiniBand port.
    Gid {
        /// In network byte order.
        gid: [u8; 16],
        /// The partition; 0 is the default one.
        pkey: u16,
    },
}

/// An address and a port.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub struct Addr {
    /// The address.
    pub host: Host,
    /// A 16-bit port, or a UD QPN in the RFC 4755 profiles.
    pub port: u32,
}

impl From<Host> for Addr {
    fn from(host: Host) -> Self {
        Self { host, port: 0 }
    }
}
