// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Addresses, as `struct ib_accord_addr` has them.

use crate::uapi;
use accord_api::{Addr, Cause, Host};
use core::net::{IpAddr, Ipv6Addr};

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
