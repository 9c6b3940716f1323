// SPDX-License-Identifier: GPL-2.0

//! Keeps a connect's route up with a failover, at either end.

use super::{Peer, Resolver};
use crate::{
    addr::ip_route::{lookup, mac},
    api::Host,
    device::Devices,
};
use kext::net::Neighbour;
use rdma::Gid;

impl Resolver {
    /// Goes with the local address to another port, GID or interface, and says if it has.
    pub(crate) fn follow_source(&mut self, devices: &Devices) -> bool {
        let Host::Ip { addr, zone } = self.source.host else {
            return false;
        };
        let last = match self.peer {
            Peer::Ip { interface, .. } => interface,
            Peer::Gid(_) => zone,
        };
        let owner = self.namespace.device_with(addr, last);
        let Some(owner) = owner.or_else(|| self.namespace.device_with(addr, zone)) else {
            return false;
        };
        let has_moved = self.source.follow(devices, &self.namespace, &owner);
        if let (true, Peer::Ip { interface, .. }) = (has_moved, &mut self.peer) {
            *interface = owner.index();
        }
        if has_moved {
            self.unprepare();
        }
        has_moved
    }

    /// The next hop's MAC, as it was last used. Zero if there is none.
    pub(crate) fn last_mac(&self) -> [u8; 6] {
        self.hop.as_ref().map(mac).unwrap_or_default()
    }

    /// Whether the next hop has another MAC or GID than when it was last used.
    pub(crate) fn has_hop_moved(&self) -> bool {
        let (
            Peer::Ip {
                to,
                from,
                interface,
            },
            Some(used),
        ) = (self.peer, self.hop.filter(|_| !self.is_local))
        else {
            return false;
        };
        let route = lookup(&self.namespace, to, Some(from), interface);
        match route.ok().and_then(|route| route.peek_neighbour()) {
            Some(Neighbour::Known(now)) if self.source.entry.port().is_roce() => now != used,
            Some(Neighbour::Known(now)) => Gid::of_ipoib(&now) != Gid::of_ipoib(&used),
            _ => false,
        }
    }
}
