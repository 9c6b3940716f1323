// SPDX-License-Identifier: GPL-2.0

//! From a peer's address to a path: route, neighbour, and on InfiniBand the SA.

use crate::{
    abi::{Cause, Host},
    hca::Hcas,
    paths::{self, Lookup},
    proto::Instant,
    source::{is_link_local, Source},
};
use core::net::IpAddr;
use kernel::prelude::*;
use kext::net::{self, HardwareAddress, Namespace, Neighbour, NetDevice};
use rdma::{Gid, Mtu, Path, RoceHop};

/// Why there is no path yet.
pub(crate) enum Stall {
    /// A question is out.
    Pending(Cause),
    Failed(Cause),
}

enum Peer {
    Ip {
        to: IpAddr,
        from: IpAddr,
        zone: u32,
        /// The index of the source's interface.
        interface: u32,
    },
    Gid(Gid),
}

struct Hop {
    interface: NetDevice,
    address: HardwareAddress,
    hop_limit: u8,
}

/// A source that suits a peer. The rest of the way is looked up afresh for each exchange.
pub(crate) struct Route {
    pub(crate) source: Source,
    /// Whether the peer is on this host, in this namespace.
    pub(crate) is_local: bool,
    namespace: Namespace,
    peer: Peer,
    /// Whether a failure of the neighbour entry is news, rather than from before our time.
    solicited: bool,
    used: Option<(paths::Key, paths::Stamp)>,
}

fn lookup(
    namespace: &Namespace,
    to: IpAddr,
    from: Option<IpAddr>,
    zone: u32,
) -> Result<net::Route, Cause> {
    net::Route::lookup(namespace, to, from, zone).map_err(|error| match error {
        _ if error == ENOMEM || error == ENOBUFS => Cause::NoMemory,
        _ if error == EAFNOSUPPORT => Cause::NotLocal,
        _ => Cause::NoRoute,
    })
}

/// The interface that sends. The stack would use the loopback for its own addresses.
fn egress(namespace: &Namespace, route: &net::Route, zone: u32) -> Result<NetDevice, Cause> {
    let interface = match route.is_local {
        true => namespace.device_with(route.source, zone),
        false => route.device(),
    };
    interface.ok_or(Cause::NoRoute)
}

impl Route {
    /// Finds the source for `peer`, as a socket bound to `local` would.
    pub(crate) fn find(
        hcas: &Hcas,
        namespace: Namespace,
        local: Host,
        peer: Host,
    ) -> Result<Self, Cause> {
        let bound = match local {
            Host::Any => None,
            _ => Some(Source::of(hcas, &namespace, local)?),
        };
        let (source, peer, is_local) = match peer {
            Host::Ip { addr, zone } if !addr.is_unspecified() && !addr.is_multicast() => {
                Self::find_ip(hcas, &namespace, bound, addr, zone)?
            }
            Host::Gid { gid, pkey } if gid != [0; 16] && gid[0] != 0xff => {
                let (source, gid) = (bound, Gid(gid));
                let source =
                    source.map_or_else(|| Source::toward(hcas, &namespace, gid, pkey), Ok)?;
                let port = source.entry.port();
                if port.is_roce()
                    || (pkey != 0 && port.pkey_index(pkey) != Some(source.site.pkey_index))
                {
                    return Err(Cause::NotLocal);
                }
                let is_local = source.site.place.gid == gid;
                (source, Peer::Gid(gid), is_local)
            }
            _ => return Err(Cause::BadValue),
        };
        if !source.entry.port().is_active() {
            return Err(Cause::PortDown);
        }
        Ok(Self {
            source,
            is_local,
            namespace,
            peer,
            solicited: false,
            used: None,
        })
    }

    fn find_ip(
        hcas: &Hcas,
        namespace: &Namespace,
        bound: Option<Source>,
        to: IpAddr,
        zone: u32,
    ) -> Result<(Source, Peer, bool), Cause> {
        let (from, zone) = match bound.as_ref().map(|source| source.host) {
            Some(Host::Ip { addr, zone: own }) => (Some(addr), if zone == 0 { own } else { zone }),
            _ => (None, zone),
        };
        if zone == 0 && is_link_local(to) {
            return Err(Cause::NeedsZone);
        }
        let route = lookup(namespace, to, from, zone)?;
        if !route.is_unicast {
            return Err(Cause::BadValue);
        }
        let interface = egress(namespace, &route, zone)?;
        let source = Source::on(hcas, namespace, &interface, route.source)?;
        if bound.is_some_and(|bound| bound.site.place != source.site.place) {
            return Err(Cause::NotLocal);
        }
        let peer = Peer::Ip {
            to,
            from: route.source,
            zone,
            interface: interface.index(),
        };
        Ok((source, peer, route.is_local))
    }

    /// The source and destination, if they are IP addresses.
    pub(crate) fn ips(&self) -> Option<(IpAddr, IpAddr)> {
        match self.peer {
            Peer::Ip { from, to, .. } => Some((from, to)),
            Peer::Gid(_) => None,
        }
    }

    fn next_hop(&mut self) -> Result<Hop, Stall> {
        let Peer::Ip {
            to,
            from,
            zone,
            interface: index,
        } = self.peer
        else {
            return Err(Stall::Failed(Cause::NoRoute));
        };
        let route = lookup(&self.namespace, to, Some(from), zone).map_err(Stall::Failed)?;
        let interface = egress(&self.namespace, &route, zone).map_err(Stall::Failed)?;
        if interface.index() != index {
            return Err(Stall::Failed(Cause::NoRoute));
        }
        let neighbour = match route.is_local {
            true => {
                let owner = self.namespace.device_with(to, zone);
                owner.map_or(Neighbour::Failed, |owner| Neighbour::Known(owner.address()))
            }
            false => route.neighbour(),
        };
        match (neighbour, core::mem::replace(&mut self.solicited, true)) {
            (Neighbour::Known(address), _) => Ok(Hop {
                interface,
                address,
                hop_limit: route.hop_limit(),
            }),
            (Neighbour::Failed, true) => Err(Stall::Failed(Cause::NoNeighbour)),
            _ => Err(Stall::Pending(Cause::NoNeighbour)),
        }
    }

    /// The peer's GID. That of an IPoIB address is known only once the neighbour has answered.
    pub(crate) fn peer_gid(&mut self) -> Result<Gid, Stall> {
        match self.peer {
            Peer::Gid(gid) => Ok(gid),
            Peer::Ip { to, .. } if self.source.entry.port().is_roce() => Ok(to.into()),
            Peer::Ip { .. } => self.next_hop().map(|hop| Gid::of_ipoib(&hop.address)),
        }
    }

    /// The path to the [`Self::peer_gid`], if it is known. Asks, but does not wait.
    pub(crate) fn path(&mut self, now: Instant, to: Gid, tos: Option<u8>) -> Result<Path, Stall> {
        let from = self.source.site.place.gid;
        if self.source.entry.port().is_roce() {
            let (hop, tos) = (self.next_hop()?, tos.unwrap_or(0));
            let hop = RoceHop {
                mac: hop.address,
                hop_limit: hop.hop_limit,
                mtu: Mtu::of_ethernet(&hop.interface).ok_or(Stall::Failed(Cause::NoPath))?,
                traffic_class: tos,
                service_level: hop.interface.priority_of(tos),
            };
            return Ok(Path::roce(from, to, &hop));
        }
        let key = paths::Key {
            from,
            to,
            pkey: self.source.pkey,
            qos_class: tos,
        };
        match self.source.hca.paths.look(now, &self.source.entry, &key) {
            Lookup::Found(path, stamp) => {
                self.used = Some((key, stamp));
                Ok(path)
            }
            Lookup::Pending => Err(Stall::Pending(Cause::NoPath)),
            Lookup::Failed => Err(Stall::Failed(Cause::NoPath)),
        }
    }

    /// Has the SA asked again, since the last path led nowhere.
    pub(crate) fn forget_path(&mut self) {
        if let Some((key, stamp)) = self.used.take() {
            self.source.hca.paths.forget(&key, stamp);
        }
    }
}
