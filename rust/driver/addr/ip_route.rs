// SPDX-License-Identifier: GPL-2.0

//! The first stage of a route: what the IP stack's tables say.

use super::src_addr::is_link_local;
use crate::api::{Cause, Host};
use compat::errno::{EAFNOSUPPORT, ENOBUFS};
use core::net::IpAddr;
use kernel::{prelude::*, sync::aref::ARef};
use kext::net::{HardwareAddress, Namespace, NetDevice, Route};

/// The way out of the host, in numbers that hold no reference.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) struct Egress {
    pub(crate) source: IpAddr,
    pub(crate) next_hop: IpAddr,
    pub(crate) interface: u32,
    pub(crate) mtu: u32,
    pub(crate) vlan: Option<u16>,
    /// Zero unless the interface is Ethernet.
    pub(crate) mac: [u8; 6],
    pub(crate) hop_limit: u8,
    /// Whether the peer is on this host, in this namespace.
    pub(crate) is_local: bool,
}

pub(crate) struct IpRoute {
    pub(crate) egress: Egress,
    pub(crate) interface: ARef<NetDevice>,
}

/// The start of a link-layer address, which on Ethernet is all of it.
pub(crate) fn mac(&[a, b, c, d, e, f, ..]: &HardwareAddress) -> [u8; 6] {
    [a, b, c, d, e, f]
}

/// Unless `through` is 0, the route leaves by that interface.
pub(crate) fn lookup(
    namespace: &Namespace,
    to: IpAddr,
    from: Option<IpAddr>,
    through: u32,
) -> Result<Route, Cause> {
    Route::lookup(namespace, to, from, through).map_err(|error| match error {
        _ if error == ENOMEM || error == ENOBUFS => Cause::NoMemory,
        _ if error == EAFNOSUPPORT => Cause::NotLocal,
        _ => Cause::NoRoute,
    })
}

impl IpRoute {
    /// Finds the way that packets from `local` to `to` will take.
    pub(crate) fn find(
        namespace: &Namespace,
        local: Host,
        to: IpAddr,
        zone: u32,
    ) -> Result<Self, Cause> {
        let (from, own_zone) = match local {
            Host::Ip { addr, zone } => (Some(addr), zone),
            _ => (None, 0),
        };
        let zone = if zone == 0 { own_zone } else { zone };
        if zone == 0 && is_link_local(to) {
            return Err(Cause::NeedsZone);
        }
        // An address in a VRF sends by that VRF's table, as a socket bound to the VRF would.
        let owner = from.and_then(|from| namespace.device_with(from, own_zone));
        let vrf = owner.filter(|_| zone == 0).map(|owner| owner.vrf());
        let mut route = lookup(namespace, to, from, vrf.unwrap_or(zone))?;
        if !route.is_unicast {
            return Err(Cause::BadValue);
        }
        let source = route.source;
        if from.is_none() && !route.is_local {
            // A rule may match the source that has just been chosen.
            route = lookup(namespace, to, Some(source), zone)?;
        }

        // The RDMA core and the drivers send through the interface of the source GID, whatever
        // the tables prefer. The stack would use the loopback for its own addresses.
        let routed = route.device().filter(|_| !route.is_local);
        let owns = |it: &NetDevice| namespace.device_with(source, it.index()).is_some();
        let interface = match routed {
            Some(routed) if from.is_none() || owns(&routed) => routed,
            _ => {
                let owner = namespace.device_with(source, zone).ok_or(Cause::NoRoute)?;
                if !route.is_local {
                    route = lookup(namespace, to, Some(source), owner.index())?;
                }
                owner
            }
        };
        let egress = Egress {
            source,
            next_hop: route.next_hop(),
            interface: interface.index(),
            mtu: interface.mtu(),
            vlan: interface
                .vlan()
                .or_else(|| interface.lowers().next()?.vlan()),
            mac: if interface.is_infiniband() {
                [0; 6]
            } else {
                mac(&interface.address())
            },
            hop_limit: route.hop_limit(),
            is_local: route.is_local,
        };
        Ok(Self { egress, interface })
    }
}
