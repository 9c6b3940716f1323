// SPDX-License-Identifier: GPL-2.0

//! From a peer's address to a path: route, neighbour, and on InfiniBand the SA.

mod revalidate;

use super::{
    ip_route::{lookup, Egress, IpRoute},
    src_addr::{carries, zone_of, SgidAttr, SrcAddr},
};
use crate::{
    api::{Cause, Host, PortId},
    device::{
        path_cache::{self, Lookup},
        Devices,
    },
    proto::Instant,
};
use core::net::IpAddr;
use kernel::{prelude::*, sync::aref::ARef, task::Kuid};
use kext::net::{HardwareAddress, Namespace, Neighbour, NetDevice};
use rdma::{Gid, Mtu, Path, PathClass, RoceHop, RoceVersion};

/// Why there is no path yet.
pub(crate) enum Unresolved {
    /// A question is out.
    Pending(Cause),
    Failed(Cause),
}

#[derive(Clone, Copy)]
enum Peer {
    Ip {
        to: IpAddr,
        from: IpAddr,
        /// The index of the source's interface.
        interface: u32,
    },
    Gid(Gid),
}

struct Hop {
    interface: ARef<NetDevice>,
    address: HardwareAddress,
    hop_limit: u8,
}

/// A source that suits a peer. The rest of the way is looked up afresh for each exchange.
#[derive(Clone)]
pub(crate) struct Resolver {
    pub(crate) source: SrcAddr,
    /// Whether the peer is on this host, in this namespace.
    pub(crate) is_local: bool,
    namespace: ARef<Namespace>,
    /// In whose turn the SA is asked.
    user: u32,
    peer: Peer,
    /// Whether a failure of the neighbour entry is news, rather than from before our time.
    solicited: bool,
    used: Option<(path_cache::Key, path_cache::Stamp)>,
    /// The version that a gateway calls for, or that the caller has asked for.
    version: Option<RoceVersion>,
    /// The next hop's link-layer address, when it was last used.
    hop: Option<HardwareAddress>,
    /// What [`Self::prepare`] found, for the first exchange.
    prepared: Option<(Gid, Path)>,
}

/// What the stages of a search have found, whether or not it succeeded.
#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    pub(crate) egress: Option<Egress>,
    pub(crate) port: Option<PortId>,
    pub(crate) sgid: Option<SgidAttr>,
}

/// The two ends of a route.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) struct Ends {
    /// The wildcard leaves the choice to the routing tables.
    pub(crate) local: Host,
    pub(crate) peer: Host,
    /// `None` leaves the choice to the administrator.
    pub(crate) version: Option<RoceVersion>,
}

fn port_under(devices: &Devices, namespace: &Namespace, interface: &NetDevice) -> Option<PortId> {
    devices.visible_in(namespace).find_map(|device| {
        let port = device.ib.ports().find(|&port| carries(port, interface))?;
        Some(PortId {
            device: device.ib.index(),
            num: port.number(),
        })
    })
}

impl Resolver {
    /// Finds the source for the peer, as a socket bound to the local address would. Its port may
    /// be down.
    ///
    /// If either end is a GID, this takes IPoIB's locks, and no context may be locked.
    pub(crate) fn find(
        devices: &Devices,
        namespace: ARef<Namespace>,
        ends: Ends,
        progress: &mut Progress,
    ) -> Result<Self, Cause> {
        Self::find_near(devices, namespace, ends, progress, None)
    }

    /// Spares the search of the devices, if the way out is that of `near`. This has just been
    /// found for the same local end.
    pub(crate) fn find_near(
        devices: &Devices,
        namespace: ARef<Namespace>,
        ends: Ends,
        progress: &mut Progress,
        near: Option<&Self>,
    ) -> Result<Self, Cause> {
        let near = near.and_then(|near| match (near.peer, ends.peer) {
            (
                Peer::Ip {
                    from, interface, ..
                },
                Host::Ip { .. },
            ) => Some(((from, interface), &near.source)),
            _ => None,
        });
        let bound = match (ends.local, near) {
            (Host::Any, _) => None,
            (Host::Ip { .. }, Some((_, source))) => Some(source.clone()),
            _ => Some(SrcAddr::of(devices, &namespace, ends.local)?),
        };
        let (source, peer, is_local) = match ends.peer {
            Host::Ip { addr: to, zone } if !to.is_unspecified() && !to.is_multicast() => {
                let IpRoute { egress, interface } =
                    IpRoute::find(&namespace, ends.local, to, zone)?;
                progress.egress = Some(egress);
                let source = match near {
                    Some((ip_route, source)) if ip_route == (egress.source, egress.interface) => {
                        source.clone()
                    }
                    _ => SrcAddr::on(devices, &namespace, &interface, egress.source, ends.version)
                        .inspect_err(|_| {
                            progress.port = port_under(devices, &namespace, &interface)
                        })?,
                };
                if bound.is_some_and(|bound| bound.sgid.scoped_gid != source.sgid.scoped_gid) {
                    return Err(Cause::NotLocal);
                }
                let (from, interface) = (egress.source, egress.interface);
                (
                    source,
                    Peer::Ip {
                        to,
                        from,
                        interface,
                    },
                    egress.is_local,
                )
            }
            Host::Gid { gid, pkey } if gid != [0; 16] && gid[0] != 0xff => {
                let (source, gid) = (bound, Gid(gid));
                let source =
                    source.map_or_else(|| SrcAddr::toward(devices, &namespace, gid, pkey), Ok)?;
                let port = source.entry.port();
                if port.is_roce()
                    || (pkey != 0 && port.pkey_index(pkey) != Some(source.sgid.pkey_index))
                {
                    return Err(Cause::NotLocal);
                }
                let is_local = source.sgid.gid() == gid;
                (source, Peer::Gid(gid), is_local)
            }
            _ => return Err(Cause::BadValue),
        };
        progress.port = Some(source.sgid.port_id());
        progress.sgid = Some(source.sgid);
        // RoCE v1 has no IP header to be routed by.
        let has_gateway = matches!((progress.egress, peer), (Some(egress), Peer::Ip { to, .. })
            if !egress.is_local && egress.next_hop != to);
        Ok(Self {
            source,
            is_local,
            namespace,
            user: Kuid::current_euid().into_raw().val,
            peer,
            solicited: false,
            used: None,
            version: ends.version.or(has_gateway.then_some(RoceVersion::V2)),
            hop: None,
            prepared: None,
        })
    }

    /// See [`SrcAddr::follow_defaults`].
    pub(crate) fn follow_defaults(&mut self, since: Instant) -> Result<(), Cause> {
        self.source
            .follow_defaults(&self.namespace, since, self.version)
    }

    /// Whether anything can be sent from its source now.
    pub(crate) fn check_source(&self) -> Result<(), Cause> {
        let entry = &self.source.entry;
        match entry.is_usable() {
            true => Ok(()),
            false if entry.port().is_roce() && entry.interface().is_none() => Err(Cause::NoGid),
            false => Err(Cause::PortDown),
        }
    }

    /// Looks for the path ahead of the first exchange, so that clones need not.
    pub(crate) fn prepare(&mut self, now: Instant, class: PathClass) {
        if self.prepared.is_none() && self.check_source().is_ok() {
            let found = self
                .peer_gid()
                .and_then(|to| Ok((to, self.path(now, to, class)?)));
            self.prepared = found.ok();
        }
    }

    /// For a route whose first exchange may be a long way off.
    pub(crate) fn unprepare(&mut self) {
        self.prepared = None;
    }

    /// The source and destination, if they are IP addresses.
    pub(crate) fn ips(&self) -> Option<(IpAddr, IpAddr)> {
        match self.peer {
            Peer::Ip { from, to, .. } => Some((from, to)),
            Peer::Gid(_) => None,
        }
    }

    fn next_hop(&mut self) -> Result<Hop, Unresolved> {
        let Peer::Ip {
            to,
            from,
            interface,
        } = self.peer
        else {
            return Err(Unresolved::Failed(Cause::NoRoute));
        };
        let (zone, interface) = (zone_of(to, interface), self.namespace.device(interface));
        let interface = interface.ok_or(Unresolved::Failed(Cause::NoRoute))?;
        let through = match (self.is_local, zone) {
            (true, 0) => interface.vrf(),
            _ => interface.index(),
        };
        let route = lookup(&self.namespace, to, Some(from), through).map_err(Unresolved::Failed)?;
        let neighbour = match route.is_local {
            true => {
                let owner = self.namespace.device_with(to, zone);
                owner.map_or(Neighbour::Failed, |owner| Neighbour::Known(owner.address()))
            }
            // Soliciting again at once would hide the failure from the others who wait for it.
            false
                if self.solicited && matches!(route.peek_neighbour(), Some(Neighbour::Failed)) =>
            {
                self.solicited = false;
                return Err(Unresolved::Failed(Cause::NoNeighbour));
            }
            false => route.neighbour(),
        };
        match (neighbour, core::mem::replace(&mut self.solicited, true)) {
            (Neighbour::Known(address), _) => Ok(Hop {
                interface,
                address: *self.hop.insert(address),
                hop_limit: route.hop_limit(),
            }),
            (Neighbour::Failed, true) => Err(Unresolved::Failed(Cause::NoNeighbour)),
            _ => Err(Unresolved::Pending(Cause::NoNeighbour)),
        }
    }

    /// The peer's GID. That of an IPoIB address is known only once the neighbour has answered.
    pub(crate) fn peer_gid(&mut self) -> Result<Gid, Unresolved> {
        if let Some((gid, _)) = self.prepared {
            return Ok(gid);
        }
        match self.peer {
            Peer::Gid(gid) => Ok(gid),
            Peer::Ip { to, .. } if self.source.entry.port().is_roce() => Ok(to.into()),
            Peer::Ip { .. } => self.next_hop().map(|hop| Gid::of_ipoib(&hop.address)),
        }
    }

    /// The path to the [`Self::peer_gid`], if it is known. Asks, but does not wait.
    pub(crate) fn path(
        &mut self,
        now: Instant,
        to: Gid,
        class: PathClass,
    ) -> Result<Path, Unresolved> {
        if let Some((_, path)) = self.prepared.take() {
            return Ok(path);
        }
        if self.source.entry.port().is_roce() {
            let tos = class.tos.unwrap_or(self.source.default_tos());
            let hop = self.next_hop()?;
            let hop = RoceHop {
                mac: hop.address,
                hop_limit: hop.hop_limit,
                mtu: Mtu::of_ethernet(&hop.interface).ok_or(Unresolved::Failed(Cause::NoPath))?,
                traffic_class: tos,
                service_level: hop.interface.priority_of(tos),
            };
            return Ok(Path::roce(&self.source.entry, to, &hop));
        }
        let key = self.key(to, class);
        match self
            .source
            .device
            .paths
            .look(now, &self.source.entry, &key, self.user)
        {
            Lookup::Found(path, stamp) => {
                self.used = Some((key, stamp));
                Ok(path)
            }
            Lookup::Pending => Err(Unresolved::Pending(Cause::NoPath)),
            Lookup::Failed => Err(Unresolved::Failed(Cause::NoPath)),
        }
    }

    fn key(&self, to: Gid, class: PathClass) -> path_cache::Key {
        path_cache::Key {
            from: self.source.sgid.gid(),
            to,
            pkey: self.source.pkey,
            class,
        }
    }

    /// Has the SA asked again, whatever it has said before.
    pub(crate) fn distrust_path(&self, to: Gid, class: PathClass) {
        self.source.device.paths.forget(&self.key(to, class), None);
    }

    /// Has the SA asked again, since the last path led nowhere.
    pub(crate) fn forget_path(&mut self) {
        if let Some((key, stamp)) = self.used.take() {
            self.source.device.paths.forget(&key, Some(stamp));
        }
    }
}
