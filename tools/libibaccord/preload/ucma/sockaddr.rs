// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Socket addresses, as commands carry them.

use std::net::{SocketAddr, SocketAddrV4, SocketAddrV6};
use zerocopy::{network_endian as be, FromBytes, FromZeros, IntoBytes};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

const AF_INET: u16 = libc::AF_INET as u16;
const AF_INET6: u16 = libc::AF_INET6 as u16;
const AF_IB: u16 = 27;

/// A `struct sockaddr_storage`. The fields are those of `sockaddr_in6`.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Sockaddr {
    family: u16,
    /// Or the P_Key.
    port: be::U16,
    /// Or the IPv4 address.
    flow_info: [u8; 4],
    /// Or the GID.
    addr: [u8; 16],
    /// The scope, or the Service ID.
    rest: [u8; 104],
}

impl Sockaddr {
    /// An `AF_IB` address.
    pub fn of_gid(gid: [u8; 16], pkey: u16, service_id: u64) -> Self {
        let mut it = Self::new_zeroed();
        (it.family, it.port, it.addr) = (AF_IB, pkey.into(), gid);
        let _ = service_id.to_be().write_to_prefix(&mut it.rest);
        it
    }

    /// That of its family's structure, or 0.
    pub fn size(&self) -> u16 {
        match self.family {
            AF_INET => 16,
            AF_INET6 => 28,
            AF_IB => 48,
            _ => 0,
        }
    }

    /// `None` if it is of another family.
    pub fn ip(&self) -> Option<SocketAddr> {
        let (port, flow_info) = (self.port.get(), u32::from_be_bytes(self.flow_info));
        let (scope, _) = u32::read_from_prefix(&self.rest).ok()?;
        match self.family {
            AF_INET => Some(SocketAddrV4::new(self.flow_info.into(), port).into()),
            AF_INET6 => Some(SocketAddrV6::new(self.addr.into(), port, flow_info, scope).into()),
            _ => None,
        }
    }
}

impl From<Option<SocketAddr>> for Sockaddr {
    fn from(addr: Option<SocketAddr>) -> Self {
        let mut it = Self::new_zeroed();
        it.port = addr.map_or(0, |addr| addr.port()).into();
        match addr {
            Some(SocketAddr::V4(addr)) => (it.family, it.flow_info) = (AF_INET, addr.ip().octets()),
            Some(SocketAddr::V6(addr)) => {
                (it.family, it.addr) = (AF_INET6, addr.ip().octets());
                it.flow_info = addr.flowinfo().to_be_bytes();
                let _ = addr.scope_id().write_to_prefix(&mut it.rest);
            }
            None => (),
        }
        it
    }
}
