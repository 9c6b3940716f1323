// SPDX-License-Identifier: GPL-2.0

//! From a group and an interface to an MGID and a port.

use crate::{
    addr::{
        port_defaults::PortDefaults,
        src_addr::{carries, ip_host, SgidAttr, SrcAddr},
    },
    api::{event::QpAttr, request::Join, Cause, Host, PortId},
    device::Devices,
    proto::{mgid, Instant},
};
use core::net::{IpAddr, Ipv4Addr};
use kernel::sync::aref::ARef;
use kext::net::{Namespace, NetDevice};
use rdma::{AhAttr, Gid, RoceVersion};

/// A group on an interface.
pub(crate) struct Target {
    /// Who joins.
    pub(crate) user: u32,
    pub(crate) namespace: ARef<Namespace>,
    pub(crate) ifindex: u32,
    pub(crate) join: Join,
    /// On RoCE, once a port has been found.
    pub(crate) class: Option<PortDefaults>,
}

/// Where a membership is, or would be if it were asked for now.
#[derive(Clone, Copy)]
pub(crate) struct McastAddr {
    /// `None` while there is no GID to join from.
    pub(crate) sgid: Option<SgidAttr>,
    pub(crate) mgid: Gid,
    /// The interface's address of the group's family, or the wildcard.
    pub(crate) local: Host,
    pub(crate) is_roce: bool,
}

impl McastAddr {
    pub(crate) fn device(&self) -> Option<u32> {
        self.sgid.map(|sgid| sgid.device)
    }

    pub(crate) fn port_id(&self) -> PortId {
        self.sgid.map(|sgid| sgid.port_id()).unwrap_or_default()
    }

    /// Whether a membership at one holds at the other.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let sites = self.sgid.zip(other.sgid);
        self.mgid == other.mgid && sites.is_some_and(|(ours, theirs)| ours.is_like(&theirs))
    }

    /// The attributes for sending to the group.
    pub(crate) fn address_attr(&self, address: &AhAttr) -> QpAttr {
        match self.sgid {
            Some(sgid) => sgid.address_attr(self.mgid, address),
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
    pub(crate) fn follow(&mut self, mut class: PortDefaults) {
        class.version = self.version().or(class.version);
        self.class = Some(class);
    }

    pub(crate) fn interface(&self) -> Result<ARef<NetDevice>, Cause> {
        self.namespace
            .device(self.ifindex)
            .ok_or(Cause::NoInterface)
    }

    /// As much of the address as the interface alone gives.
    fn outline(&self, interface: &NetDevice) -> Result<McastAddr, Cause> {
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
        Ok(McastAddr {
            sgid: None,
            mgid,
            local: address.map_or(Host::Any, |address| ip_host(address, self.ifindex)),
            is_roce,
        })
    }

    pub(crate) fn locate(
        &self,
        devices: &Devices,
        interface: &NetDevice,
    ) -> Result<(SrcAddr, McastAddr), Cause> {
        let mut mcast = self.outline(interface)?;
        let from = match mcast.local {
            Host::Ip { addr, .. } => addr,
            // InfiniBand needs no address, and RoCE has no GID for this one.
            _ => IpAddr::V4(Ipv4Addr::UNSPECIFIED),
        };
        let source = SrcAddr::on(devices, &self.namespace, interface, from, self.version());
        let source = source.map_err(|cause| match cause {
            Cause::NoGid if self.is_down(devices, interface) => Cause::PortDown,
            _ => cause,
        })?;
        mcast.sgid = Some(source.sgid);
        Ok((source, mcast))
    }

    /// The address for a new join, by the defaults as read after `since`. No context may be locked.
    ///
    /// It fails only for what waiting is not likely to mend.
    pub(crate) fn first_addr(
        &mut self,
        devices: &Devices,
        interface: &NetDevice,
        since: Instant,
    ) -> Result<McastAddr, Cause> {
        let outline = self.outline(interface)?;
        let mut found = self.locate(devices, interface);
        if outline.is_roce {
            found = found.and_then(|(source, _)| {
                self.follow(PortDefaults::read(source, &self.namespace, since)?);
                self.locate(devices, interface)
            });
        }
        match found {
            Ok((_, mcast)) => Ok(mcast),
            Err(Cause::PortDown) => Ok(outline),
            // A GID follows its address with a lag, and so does a failover.
            Err(Cause::NoGid) if outline.is_roce && outline.local != Host::Any => Ok(outline),
            Err(cause) => Err(cause),
        }
    }

    /// A port that is down may lack its GIDs and P_Keys.
    fn is_down(&self, devices: &Devices, interface: &NetDevice) -> bool {
        if !interface.is_infiniband() {
            return !interface.is_usable();
        }
        devices.visible_in(&self.namespace).any(|device| {
            let mut ports = device.ib.ports();
            ports.any(|port| carries(port, interface) && !port.is_active())
        })
    }
}
