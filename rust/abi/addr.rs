// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Addresses.

use crate::{uapi, Cause};
use core::net::{IpAddr, Ipv6Addr};

/// An address without its port.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Host {
    /// The wildcard.
    Any,
    /// An IP address.
    Ip {
        /// Never an IPv4-mapped one, once decoded.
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
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Addr {
    /// The address.
    pub host: Host,
    /// A 16-bit port, or a UD QPN in the RFC 4755 profiles.
    pub port: u32,
}

impl TryFrom<uapi::ib_accord_addr> for Addr {
    type Error = Cause;

    fn try_from(raw: uapi::ib_accord_addr) -> Result<Self, Cause> {
        if raw.reserved != 0 {
            return Err(Cause::Reserved);
        }
        let host = match (raw.family, raw.pkey, raw.ifindex) {
            (uapi::FAMILY_ANY, 0, 0) if raw.addr == [0; 16] => Host::Any,
            (uapi::FAMILY_IP, 0, zone) if i32::try_from(zone).is_ok() => Host::Ip {
                addr: Ipv6Addr::from(raw.addr).to_canonical(),
                zone,
            },
            (uapi::FAMILY_GID, pkey, 0) => Host::Gid {
                gid: raw.addr,
                pkey,
            },
            _ => return Err(Cause::BadValue),
        };
        Ok(Self {
            host,
            port: raw.port,
        })
    }
}

impl From<Addr> for uapi::ib_accord_addr {
    fn from(Addr { host, port }: Addr) -> Self {
        let (family, pkey, ifindex, addr) = match host {
            Host::Any => (uapi::FAMILY_ANY, 0, 0, [0; 16]),
            Host::Ip { addr, zone } => {
                let addr = match addr {
                    IpAddr::V4(addr) => addr.to_ipv6_mapped(),
                    IpAddr::V6(addr) => addr,
                };
                (uapi::FAMILY_IP, 0, zone, addr.octets())
            }
            Host::Gid { gid, pkey } => (uapi::FAMILY_GID, pkey, 0, gid),
        };
        Self {
            family,
            pkey,
            port,
            ifindex,
            reserved: 0,
            addr,
        }
    }
}
