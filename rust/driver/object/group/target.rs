// SPDX-License-Identifier: GPL-2.0

//! From a group and an interface to an MGID and a port.

use crate::{
    addr::{
        port_defaults::Class,
        src_addr::{carries, ip_host, Site, Source},
    },
    api::{event::QpAttr, request::Join, Cause, Host, PortId},
    device::Hcas,
    proto::{mgid, Instant},
};
use core::net::{IpAddr, Ipv4Addr};
use kernel::sync::aref::ARef;
use kext::net::{Namespace, NetDevice};
use rdma::{Address, Gid, RoceVersion};

/// A group on an interface.
pub(crate) struct Target {
    pub(crate) namespace: ARef<Namespace>,
    pub(crate) ifindex: u32,
    pub(crate) join: Join,
    /// On RoCE, once a port has been found.
    pub(crate) class: Option<Class>,
}

/// Where a membership is, or would be if it were asked for now.
#[derive(Clone, Copy)]
pub(crate) struct Seat {
    /// `None` while there is no GID to join from.
    pub(crate) site: Option<Site>,
    pub(crate) mgid: Gid,
    /// The interface's address of the group's family, or the wildcard.
    pub(crate) local: Host,
    pub(crate) is_roce: bool,
}

impl Seat {
    pub(crate) fn device(&self) -> Option<u32> {
        self.site.map(|site| site.device)
    }

    pub(crate) fn port_id(&self) -> PortId {
        self.site.map(|site| site.port_id()).unwrap_or_default()
    }

    /// Whether a membership at one holds at the other.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let sites = self.site.zip(other.site);
        self.mgid == other.mgid && sites.is_some_and(|(ours, theirs)| ours.is_like(&theirs))
    }

    /// The attributes for sending to the group.
    pub(crate) fn address_attr(&self, address: &Address) -> QpAttr {
        match self.site {
            Some(site) => site.address_attr(self.mgid, address),
            None => QpAttr {
                dgid: self.mgid.0,
                ..Default::default()
            },
        }
    }
}

impl Target {
    pub(crate) fn is_roce_v1(&self) -> bool {
        self.version() == Some(RoceVersion::V1)
    }

    fn version(&self) -> Option<RoceVersion> {
        self.class?.version
    }

    /// Takes a port's defaults. The first version stays, since the MGID depends on it.
    pub(crate) fn follow(&mut self, mut class: Class) {
        class.version = self.version().or(class.version);
        self.class = Some(class);
    }

    pub(crate) fn interface(&self) -> Result<ARef<NetDevice>, Cause> {
        self.namespace
            .device(self.ifindex)
            .ok_or(Cause::NoInterface)
    }

    /// As much of the seat as the interface alone gives.
    fn outline(&self, interface: &NetDevice) -> Result<Seat, Cause> {
        let is_roce = !interface.is_infiniband();
        let broadcast = Gid::of_ipoib(&interface.broadcast()).0;
        let (mgid, address) = match self.join.group {
            Host::Ip { addr, .. } => {
                let mgid = match (is_roce, self.join.flags.rdma_udp) {
                    (true, _) => Gid(mgid::of_roce(addr, self.is_roce_v1())),
                    (false, true) => Gid(mgid::of_rdma_udp(addr, broadcast)),
                    (false, false) => Gid(mgid::of_ip(addr, broadcast)),
                };
                (mgid, self.namespace.source_for(interface, addr))
            }
            Host::Gid { gid, .. } if !is_roce => (Gid(gid), None),
            _ => return Err(Cause::BadValue),
        };
        Ok(Seat {
            site: None,
            mgid,
            local: address.map_or(Host::Any, |address| ip_host(address, self.ifindex)),
            is_roce,
        })
    }

    pub(crate) fn locate(
        &self,
        hcas: &Hcas,
        interface: &NetDevice,
    ) -> Result<(Source, Seat), Cause> {
        let mut seat = self.outline(interface)?;
        let from = match seat.local {
            Host::Ip { addr, .. } => addr,
            // InfiniBand needs no address, and RoCE has no GID for this one.
            _ => IpAddr::V4(Ipv4Addr::UNSPECIFIED),
        };
        let source = Source::on(hcas, &self.namespace, interface, from, self.version());
        let source = source.map_err(|cause| match cause {
            Cause::NoGid if self.is_down(hcas, interface) => Cause::PortDown,
            _ => cause,
        })?;
        seat.site = Some(source.site);
        Ok((source, seat))
    }

    /// The seat for a new join, by the defaults as read after `since`. No session may be locked.
    ///
    /// It fails only for what waiting is not likely to mend.
    pub(crate) fn first_seat(
        &mut self,
        hcas: &Hcas,
        interface: &NetDevice,
        since: Instant,
    ) -> Result<Seat, Cause> {
        let outline = self.outline(interface)?;
        let mut found = self.locate(hcas, interface);
        if outline.is_roce {
            found = found.and_then(|(source, _)| {
                self.follow(Class::read(source, &self.namespace, since)?);
                self.locate(hcas, interface)
            });
        }
        match found {
            Ok((_, seat)) => Ok(seat),
            Err(Cause::PortDown) => Ok(outline),
            // A GID follows its address with a lag, and so does a failover.
            Err(Cause::NoGid) if outline.is_roce && outline.local != Host::Any => Ok(outline),
            Err(cause) => Err(cause),
        }
    }

    /// A port that is down may lack its GIDs and P_Keys.
    fn is_down(&self, hcas: &Hcas, interface: &NetDevice) -> bool {
        if !interface.is_infiniband() {
            return !interface.is_usable();
        }
        hcas.visible_in(&self.namespace).any(|hca| {
            let mut ports = hca.device.ports();
            ports.any(|port| carries(port, interface) && !port.is_active())
        })
    }
}
