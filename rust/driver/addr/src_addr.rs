// SPDX-License-Identifier: GPL-2.0

//! From a local address to a device, a port and a GID.

mod ipoib;
mod revalidate;

pub(crate) use ipoib::{address_with, home};

use crate::{
    api::{event::QpAttr, Cause, Host, PortId},
    device::{Device, Devices},
    proto::Instant,
};
use core::net::IpAddr;
use kernel::sync::Arc;
use kext::net::{Namespace, NetDevice};
use rdma::{AhAttr, Gid, GidAttr, Port, RoceVersion};

/// The bit of a P_Key that marks a full member.
const FULL_MEMBER: u16 = 0x8000;
const ROCE_PKEY: u16 = 0xffff;

/// A local address, as far as a request shows it.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct ScopedGid {
    pub(crate) gid: Gid,
    /// The partition on InfiniBand. On RoCE, the interface of a link-local GID, or else the VRF.
    pub(crate) scope: u32,
}

/// An entry of a port's GID table with its P_Key, in numbers that hold no reference.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) struct SgidAttr {
    pub(crate) scoped_gid: ScopedGid,
    pub(crate) guid: u64,
    pub(crate) device: u32,
    pub(crate) port: u32,
    pub(crate) gid_index: u16,
    pub(crate) pkey_index: u16,
    /// With the bit of a full member, whether or not the port is one.
    pub(crate) pkey: u16,
    /// The port's count of them, when this was made.
    lid_changes: u32,
    /// The device's limits on reads served, and on reads out.
    pub(crate) read_depths: (u8, u8),
}

impl SgidAttr {
    /// Fails if the port is not in the partition, or if a RoCE GID has been removed.
    pub(crate) fn new(entry: &GidAttr, pkey: u16) -> Option<Self> {
        let (port, gid) = (entry.port(), entry.gid());
        let scope = match (port.is_roce(), is_link_local(gid.to_ip())) {
            (true, true) => entry.interface()?.index(),
            (true, false) => entry.interface()?.vrf(),
            (false, _) => (pkey & !FULL_MEMBER).into(),
        };
        Some(Self {
            scoped_gid: ScopedGid { gid, scope },
            guid: port.device().node_guid(),
            device: port.device().index(),
            port: port.number(),
            gid_index: entry.index(),
            pkey_index: port.pkey_index(pkey)?,
            pkey: pkey | FULL_MEMBER,
            lid_changes: port.lid_changes(),
            read_depths: port.device().read_depths(),
        })
    }

    pub(crate) fn gid(&self) -> Gid {
        self.scoped_gid.gid
    }

    pub(crate) fn port_id(&self) -> PortId {
        PortId {
            device: self.device,
            num: self.port,
        }
    }

    /// The attributes for sending from here to `to`.
    pub(crate) fn address_attr(&self, to: Gid, address: &AhAttr) -> QpAttr {
        QpAttr {
            sgid: self.gid().0,
            dgid: to.0,
            flow_label: address.flow_label,
            pkey_index: self.pkey_index,
            dlid: address.dlid,
            dmac: address.dmac,
            sgid_index: self.gid_index,
            is_global: address.is_global,
            hop_limit: address.hop_limit,
            traffic_class: address.traffic_class,
            sl: address.sl,
            src_path_bits: address.src_path_bits,
            static_rate: address.static_rate,
            ..Default::default()
        }
    }
}

pub(crate) fn is_link_local(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(address) if address.is_unicast_link_local())
}

pub(crate) fn zone_of(address: IpAddr, interface: u32) -> u32 {
    if is_link_local(address) {
        interface
    } else {
        0
    }
}

/// An address on an interface, with a zone if it needs one.
pub(crate) fn ip_host(addr: IpAddr, interface: u32) -> Host {
    let zone = zone_of(addr, interface);
    Host::Ip { addr, zone }
}

/// Whether `interface` sends through `port`.
pub(crate) fn carries(port: Port<'_>, interface: &NetDevice) -> bool {
    match (interface.is_infiniband(), port.is_roce()) {
        (true, false) => port
            .infiniband_gid(Gid::of_ipoib(&interface.address()))
            .is_some(),
        (false, true) => port
            .ethernet()
            .is_some_and(|lower| interface.rests_on(&lower)),
        _ => false,
    }
}

/// Whether it does, or would after a failover. An IPoIB bond has the GID of its active member.
pub(crate) fn may_carry(port: Port<'_>, interface: &NetDevice) -> bool {
    carries(port, interface) || interface.lowers().any(|member| carries(port, &member))
}

/// Makes `0.0.0.0` and `::` the wildcard.
pub(crate) fn wild(host: Host) -> Host {
    match host {
        Host::Ip { addr, .. } if addr.is_unspecified() => Host::Any,
        _ => host,
    }
}

/// A local address that can be sent from. Its device's removal waits until this is dropped.
#[derive(Clone)]
pub(crate) struct SrcAddr {
    pub(crate) entry: GidAttr,
    pub(crate) device: Arc<Device>,
    pub(crate) sgid: SgidAttr,
    pub(crate) pkey: u16,
    pub(crate) host: Host,
    default_tos: u8,
}

impl SrcAddr {
    /// The source for a local address of `namespace`.
    pub(crate) fn of(devices: &Devices, namespace: &Namespace, host: Host) -> Result<Self, Cause> {
        match host {
            Host::Any => Err(Cause::NotLocal),
            Host::Ip { addr, zone: 0 } if is_link_local(addr) => Err(Cause::NeedsZone),
            Host::Ip { addr, zone } => {
                let interface = namespace.device_with(addr, zone).ok_or(Cause::NotLocal)?;
                Self::on(devices, namespace, &interface, addr, None)
            }
            Host::Gid { gid, pkey } => {
                let mut found = Self::infiniband(devices, namespace, pkey, |port| {
                    port.infiniband_gid(Gid(gid))
                });
                found.next().unwrap_or(Err(Cause::NotLocal))
            }
        }
    }

    /// The source for `address` on `interface`.
    ///
    /// With no `version`, it is RoCE v2 where there is such a GID, until [`Self::follow_defaults`].
    pub(crate) fn on(
        devices: &Devices,
        namespace: &Namespace,
        interface: &NetDevice,
        address: IpAddr,
        version: Option<RoceVersion>,
    ) -> Result<Self, Cause> {
        // Several devices can have the GID: those of a bond's members, or of a macvlan and its parent.
        let unfitness = |port: Port<'_>| match port.ethernet() {
            Some(lower) => (!lower.is_usable(), *lower != *interface),
            None => (false, false),
        };
        let (mut found, mut best) = (Err(Cause::NoDevice), None);
        for device in devices.visible_in(namespace) {
            for port in device.ib.ports().filter(|&port| carries(port, interface)) {
                let (entry, pkey) = if port.is_roce() {
                    let gid = |version| port.roce_gid(address, interface, version);
                    let any = || gid(RoceVersion::V2).or_else(|| gid(RoceVersion::V1));
                    (version.map_or_else(any, gid), ROCE_PKEY)
                } else {
                    let entry = port.infiniband_gid(Gid::of_ipoib(&interface.address()));
                    (entry, ipoib::pkey_of(interface))
                };
                match (entry, unfitness(port)) {
                    (Some(entry), rank) if best.is_none_or(|best| rank < best) => {
                        found =
                            Self::new(&device, entry, pkey, ip_host(address, interface.index()));
                        best = Some(rank);
                    }
                    _ => found = found.or(Err(Cause::NoGid)),
                }
                if best == Some((false, false)) {
                    return found;
                }
            }
        }
        found
    }

    /// On RoCE, takes up what rdma_cm's configfs says for its port, as read after `since`: the TOS,
    /// and the version unless one is given. This may wait, and no context may be locked.
    pub(crate) fn follow_defaults(
        &mut self,
        namespace: &Namespace,
        since: Instant,
        version: Option<RoceVersion>,
    ) -> Result<(), Cause> {
        let Some(present) = self.entry.roce_version() else {
            return Ok(());
        };
        let defaults = self.device.defaults.of(namespace, &self.entry, since)?;
        if let Some(wanted) = version.or(defaults.version).filter(|&it| it != present) {
            let interface = self.entry.interface().ok_or(Cause::NoGid)?;
            let port = self.entry.port();
            let entry = port.roce_gid(self.entry.gid().to_ip(), &interface, wanted);
            *self = Self::new(
                &self.device,
                entry.ok_or(Cause::NoGid)?,
                self.pkey,
                self.host,
            )?;
        }
        self.default_tos = defaults.tos;
        Ok(())
    }

    /// The administrator's, after [`Self::follow_defaults`]. Otherwise, and on InfiniBand, 0.
    pub(crate) fn default_tos(&self) -> u8 {
        self.default_tos
    }

    /// Its SGID attribute, for an exchange that begins now.
    pub(crate) fn sgid_now(&self) -> SgidAttr {
        let lid_changes = self.entry.port().lid_changes();
        SgidAttr {
            lid_changes,
            ..self.sgid
        }
    }

    /// The best of the namespace's InfiniBand ports from which to reach `peer` in a partition.
    pub(crate) fn toward(
        devices: &Devices,
        namespace: &Namespace,
        peer: Gid,
        pkey: u16,
    ) -> Result<Self, Cause> {
        let unfitness = |source: &Result<Self, Cause>| match source {
            Ok(source) => (
                false,
                !source.entry.port().is_active(),
                source.sgid.gid().0[..8] != peer.0[..8],
            ),
            Err(_) => (true, true, true),
        };
        let sources = Self::infiniband(devices, namespace, pkey, |port| port.default_gid());
        sources
            .min_by_key(unfitness)
            .unwrap_or(Err(Cause::NoDevice))
    }

    /// The GIDs that `pick` finds on InfiniBand ports, whose requests would come to `namespace`.
    fn infiniband<'a>(
        devices: &'a Devices,
        namespace: &'a Namespace,
        pkey: u16,
        pick: impl Fn(Port<'_>) -> Option<GidAttr> + Copy + 'a,
    ) -> impl Iterator<Item = Result<Self, Cause>> + 'a {
        devices.visible_in(namespace).flat_map(move |device| {
            let ports = device.ib.ports().count();
            (0..ports).filter_map(move |nth| {
                let port = device.ib.ports().nth(nth).filter(|port| !port.is_roce())?;
                let entry = pick(port)?;
                let (gid, pkey) = (
                    entry.gid(),
                    if pkey == 0 {
                        port.default_pkey()?
                    } else {
                        pkey
                    },
                );
                let host = Host::Gid { gid: gid.0, pkey };
                (home(port, gid, pkey) == namespace.id())
                    .then(|| Self::new(&device, entry, pkey, host))
            })
        })
    }

    fn new(device: &Arc<Device>, entry: GidAttr, pkey: u16, host: Host) -> Result<Self, Cause> {
        Ok(Self {
            sgid: SgidAttr::new(&entry, pkey).ok_or(Cause::NoGid)?,
            entry,
            device: device.clone(),
            pkey,
            host,
            default_tos: 0,
        })
    }
}
