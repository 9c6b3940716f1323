// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An `rdma_cm_id` that ib_accord carries.

pub mod event;
mod query;
mod shadow;

pub use query::path_record;
pub use shadow::Shadow;

use crate::ucma::abi::{self, Path};
use accord_abi::uapi::{self, ib_accord_port, ib_accord_qp_attr, ib_accord_route_event};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::{collections::BTreeSet, time::Instant};

/// As in rdma_cm. Those from `Requesting` on are the states of its id in ib_cm.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum State {
    Idle,
    Bound,
    Listening,
    AddrQuery,
    AddrResolved,
    RouteQuery,
    RouteResolved,
    Requesting,
    Requested,
    Replied,
    Accepted,
    /// Up as far as the program can tell, though the module has yet to say so.
    Notified,
    /// The same, and the program has disconnected since.
    Dismissed,
    Up,
    Closing,
    /// The peer has disconnected, and the program has not.
    Closed,
    /// Until then.
    Timewait(Instant),
    Ended,
    /// Its device has gone.
    Removed,
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub tos: Option<u8>,
    pub ack_timeout: Option<u8>,
    pub reuse_addr: bool,
    pub af_only: Option<bool>,
}

/// An endpoint of the module's, and what it was made with.
#[derive(Clone, Copy)]
pub struct Endpoint {
    pub handle: u64,
    pub addr: SocketAddr,
    pub flags: u32,
    /// Whether the port is held only toward one peer.
    pub has_peer: bool,
}

/// Where an id's traffic leaves.
#[derive(Clone, Copy)]
pub struct Source {
    pub port: ib_accord_port,
    pub pkey: u16,
    pub ifindex: u32,
}

impl Source {
    pub fn is_roce(&self) -> bool {
        self.port.link == uapi::LINK_ETHERNET
    }
}

pub struct Id {
    pub shadow: Shadow,
    pub space: u16,
    pub state: State,
    pub options: Options,
    /// Those that were set when the route was resolved. Later ones do not change the path.
    pub path_options: Options,
    pub src: Option<SocketAddr>,
    pub dst: Option<SocketAddr>,
    pub endpoint: Option<Endpoint>,
    pub source: Option<Source>,
    /// The module's route or connection, until its last event: its type and its handle.
    pub object: Option<(u16, u64)>,
    /// What resolving the address has found. On RoCE that includes the path.
    pub route: Option<Box<ib_accord_route_event>>,
    pub path: Option<Path>,
    /// As far as they are known.
    pub qp: ib_accord_qp_attr,
    pub peer_qpn: u32,
    /// That of the open prompt.
    pub exchange: u32,
    /// The Q_Key of a UD id, once it has been asked for.
    pub qkey: Option<u32>,
    /// Whether a listener has stopped taking requests, since so many are unread.
    pub is_full: bool,
    /// The numbers of its memberships.
    pub groups: BTreeSet<u32>,
}

impl Id {
    pub fn new(shadow: Shadow, space: u16) -> Self {
        Self {
            shadow,
            space,
            state: State::Idle,
            options: Options::default(),
            path_options: Options::default(),
            src: None,
            dst: None,
            endpoint: None,
            source: None,
            object: None,
            route: None,
            path: None,
            qp: ib_accord_qp_attr::default(),
            peer_qpn: 0,
            exchange: 0,
            qkey: None,
            is_full: false,
            groups: BTreeSet::new(),
        }
    }

    pub fn is_datagram(&self) -> bool {
        matches!(self.space, abi::PS_UDP | abi::PS_IPOIB)
    }

    pub fn is_roce(&self) -> bool {
        self.source.is_some_and(|it| it.is_roce())
    }

    pub fn port_num(&self) -> u8 {
        self.source.map_or(0, |it| it.port.port_num as u8)
    }

    /// Whether it has, or has had, an exchange with a peer.
    pub fn has_exchange(&self) -> bool {
        self.state >= State::Requesting
    }

    pub fn service_id(&self, addr: Option<SocketAddr>) -> u64 {
        (u64::from(self.space) << 16) | u64::from(addr.map_or(0, |it| it.port()))
    }
}

/// The wildcard of an address's family, with no port.
pub fn wildcard(like: SocketAddr) -> SocketAddr {
    match like {
        SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
        SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
    }
}

/// rdma_cm takes a loopback address for the wildcard.
pub fn is_any(addr: SocketAddr) -> bool {
    addr.ip().is_unspecified() || addr.ip().is_loopback()
}

/// The GID that RoCE gives an address.
pub fn gid_of(addr: SocketAddr) -> [u8; 16] {
    match addr.ip() {
        IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
        IpAddr::V6(ip) => ip.octets(),
    }
}
