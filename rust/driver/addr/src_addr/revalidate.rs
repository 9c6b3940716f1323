// SPDX-License-Identifier: GPL-2.0

//! Whether a source address or an SGID attribute is still as it was.
//!
//! Nothing here takes a lock that a context may not.

use super::{is_link_local, SgidAttr, SrcAddr};
use crate::{
    api::{Cause, Host},
    device::Devices,
};
use kernel::sync::aref::ARef;
use kext::net::{Namespace, NetDevice};
use rdma::{Gid, GidAttr};

impl SrcAddr {
    /// Goes with its address on `interface` to another port or GID index, and says if it has.
    pub(crate) fn follow(
        &mut self,
        devices: &Devices,
        namespace: &Namespace,
        interface: &NetDevice,
    ) -> bool {
        let Host::Ip { addr, .. } = self.host else {
            return false;
        };
        let (port, version) = (self.entry.port(), self.entry.roce_version());
        let is_there = match version {
            Some(_) => port.is_active() && self.entry.interface().as_deref() == Some(interface),
            None => Gid::of_ipoib(&interface.address()) == self.sgid.gid(),
        };
        if is_there {
            return false;
        }
        match Self::on(devices, namespace, interface, addr, version) {
            Ok(moved) if !moved.sgid.is_like(&self.sgid) => {
                let default_tos = self.default_tos;
                *self = Self {
                    default_tos,
                    ..moved
                };
                true
            }
            _ => false,
        }
    }
}

impl SgidAttr {
    /// Whether the two call for the same QP attributes, on the same device.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let numbers = |it: &Self| {
            (
                it.scoped_gid,
                it.device,
                it.port,
                it.gid_index,
                it.pkey_index,
            )
        };
        numbers(self) == numbers(other)
    }

    /// Checks that a QP set up here, for the address `host`, still works.
    pub(crate) fn check(
        &self,
        devices: &Devices,
        namespace: &Namespace,
        host: Host,
    ) -> Result<GidAttr, Cause> {
        let device = devices.get(self.device).ok_or(Cause::DeviceRemoved)?;
        let port = device.ib.port(self.port).ok_or(Cause::DeviceRemoved)?;
        let has_address = match host {
            // A RoCE port's default GID is link-local, and need not be an interface's address.
            Host::Ip { addr, .. } if port.is_roce() && is_link_local(addr) => true,
            Host::Ip { addr, zone } => namespace.device_with(addr, zone).is_some(),
            _ => true,
        };
        let entry = port.gid_at(self.gid_index).filter(|entry| {
            let is_ours = |it: ARef<NetDevice>| it.namespace() == namespace.id();
            let is_ours = !port.is_roce() || entry.interface().is_some_and(is_ours);
            has_address && is_ours && entry.gid() == self.gid()
        });
        let Some(entry) = entry else {
            return self
                .find_again(devices, namespace, host)
                .and(Err(Cause::GidChanged));
        };
        if !entry.is_usable() {
            return Err(Cause::PortDown);
        }
        let pkey_index = port.pkey_index(self.pkey);
        if pkey_index != Some(self.pkey_index) || port.lid_changes() != self.lid_changes {
            return Err(Cause::FabricChanged);
        }
        Ok(entry)
    }

    /// Where `host`, which was here, is now.
    pub(crate) fn find_again(
        &self,
        devices: &Devices,
        namespace: &Namespace,
        host: Host,
    ) -> Result<Self, Cause> {
        let found = match host {
            Host::Gid { pkey, .. } => {
                let found = devices.visible_in(namespace).find_map(|device| {
                    let mut ports = device.ib.ports().filter(|port| !port.is_roce());
                    ports.find_map(|port| port.infiniband_gid(self.gid()))
                });
                found
                    .and_then(|entry| Self::new(&entry, pkey))
                    .ok_or(Cause::NoGid)
            }
            _ => SrcAddr::of(devices, namespace, host).map(|source| source.sgid),
        };
        found.map_err(|cause| {
            devices
                .get(self.device)
                .map_or(Cause::DeviceRemoved, |_| cause)
        })
    }
}
