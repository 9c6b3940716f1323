// SPDX-License-Identifier: GPL-2.0

//! A device's ports.

use crate::{bindings, Device, Gid, GidAttr, Mtu, RoceVersion};
use core::{net::IpAddr, ptr};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{aref::ARef, atomic::Relaxed},
    time::{delay::fsleep, Delta},
};
use kext::net::{has_tables_for, NetDevice};

/// How long the core may take over an entry of the GID table, if its worker is preempted.
const REWRITE_MS: u32 = 200;

/// A port that the InfiniBand CM serves.
///
/// # Invariants
///
/// `number` is a port of `device`.
#[derive(Clone, Copy)]
pub struct Port<'a> {
    device: &'a Device,
    number: u32,
}

/// What the driver says of a port.
pub struct PortStatus {
    /// An `enum ib_port_state`.
    pub state: u8,
    /// The active MTU.
    pub mtu: Option<Mtu>,
    /// Its base LID, on InfiniBand.
    pub lid: u16,
    /// The LID of its subnet manager.
    pub sm_lid: u16,
}

impl<'a> Port<'a> {
    pub(crate) fn new(device: &'a Device, number: u32) -> Option<Self> {
        // SAFETY: The device is valid, and the second call is made only for a port that it has.
        let served = unsafe {
            bindings::accord_is_port_valid(device.as_raw(), number)
                && bindings::accord_cap_ib_cm(device.as_raw(), number)
        };
        served.then_some(Self { device, number })
    }

    /// # Safety
    ///
    /// `number` must be a port of `device`.
    pub(crate) unsafe fn new_unchecked(device: &'a Device, number: u32) -> Self {
        Self { device, number }
    }

    /// The device.
    pub fn device(self) -> &'a Device {
        self.device
    }

    /// Its number.
    pub fn number(self) -> u32 {
        self.number
    }

    /// Whether it is on Ethernet, rather than InfiniBand.
    pub fn is_roce(self) -> bool {
        // SAFETY: The port exists.
        unsafe { bindings::accord_protocol_roce(self.device.as_raw(), self.number) }
    }

    /// Whether it was active at its last event, or on RoCE whether its interface has a carrier.
    ///
    /// The core leaves a bond's events to the driver, and bnxt_re, irdma and rxe send none.
    pub fn is_active(self) -> bool {
        if self.is_roce() {
            return self.ethernet().is_some_and(|it| it.is_usable());
        }
        let mut state = bindings::ib_port_state_IB_PORT_DOWN;
        // SAFETY: The device and `state` are valid.
        unsafe {
            bindings::ib_get_cached_port_state(self.device.as_raw(), self.number, &mut state)
        };
        state == bindings::ib_port_state_IB_PORT_ACTIVE
    }

    /// Counts the events after which a path from the SA may be wrong.
    pub fn changes(self) -> u32 {
        let events = self.device.port_events(self.number);
        events.map_or(0, |events| events.all.load(Relaxed))
    }

    /// Counts the times that it has been given a LID.
    pub fn lid_changes(self) -> u32 {
        let events = self.device.port_events(self.number);
        events.map_or(0, |events| events.of_lid.load(Relaxed))
    }

    /// Asks the driver, which may be slow and may take the RTNL.
    pub fn query(self) -> Result<PortStatus> {
        let mut attr = bindings::ib_port_attr::default();
        // SAFETY: The device and `attr` are valid.
        to_result(unsafe {
            bindings::ib_query_port(self.device.as_raw(), self.number, &mut attr)
        })?;
        Ok(PortStatus {
            state: attr.state as u8,
            mtu: Mtu::from_code(attr.active_mtu as u8),
            lid: attr.lid as u16,
            sm_lid: attr.sm_lid as u16,
        })
    }

    /// The Ethernet interface of a RoCE port.
    pub fn ethernet(self) -> Option<ARef<NetDevice>> {
        if !self.is_roce() {
            return None;
        }
        // SAFETY: The device is valid. The result is null, or comes with a reference.
        unsafe {
            NetDevice::adopt(bindings::ib_device_get_netdev(
                self.device.as_raw(),
                self.number,
            ))
        }
    }

    /// The IPoIB interface with this GID and P_Key. If several share them, the one with `address`, if any.
    pub fn ipoib(self, gid: Gid, pkey: u16, address: Option<IpAddr>) -> Option<ARef<NetDevice>> {
        if address.is_some_and(|address| !has_tables_for(address)) {
            return None;
        }
        // Given no address to choose by, or 0.0.0.0, IPoIB would log a warning and take the first.
        // An address of no family is nobody's.
        let address = address.map(|address| crate::ip_port::socket_address(address, 0));
        let address = address.unwrap_or_default();
        // SAFETY: All are valid, and the address's family has its tables. The result is null, or
        // comes with a reference.
        unsafe {
            NetDevice::adopt(bindings::ib_get_net_dev_by_params(
                self.device.as_raw(),
                self.number,
                pkey,
                &gid.into_raw(),
                (&raw const address).cast(),
            ))
        }
    }

    /// The first P_Key in its table, that of the default partition.
    pub fn default_pkey(self) -> Option<u16> {
        self.pkey_at(0)
    }

    /// The P_Key that has this index in its table now.
    pub fn pkey_at(self, index: u16) -> Option<u16> {
        let mut pkey = 0;
        // SAFETY: The device and `pkey` are valid.
        let failed = unsafe {
            bindings::ib_get_cached_pkey(self.device.as_raw(), self.number, index.into(), &mut pkey)
        };
        (failed == 0).then_some(pkey)
    }

    /// Where its table has `pkey`, as a full member if possible.
    pub fn pkey_index(self, pkey: u16) -> Option<u16> {
        let mut index = 0;
        // SAFETY: The device and `index` are valid.
        let failed = unsafe {
            bindings::ib_find_cached_pkey(self.device.as_raw(), self.number, pkey, &mut index)
        };
        (failed == 0).then_some(index)
    }

    /// The first entry of its GID table.
    pub fn default_gid(self) -> Option<GidAttr> {
        self.gid_at(0)
    }

    /// Makes a search of the GID table, and again if that was being rewritten. This may sleep.
    ///
    /// Whenever a subnet manager starts, the core deletes each InfiniBand GID and adds it again,
    /// under a lock that readers cannot take. A port never loses its first GID otherwise.
    fn search(self, look: impl Fn() -> Option<GidAttr>) -> Option<GidAttr> {
        let found = look();
        if found.is_some() || self.is_roce() {
            return found;
        }
        let lacks_gid = &self.device.port_events(self.number)?.lacks_gid;
        let mut pauses = 0..if lacks_gid.load(Relaxed) {
            0
        } else {
            REWRITE_MS
        };
        while self.entry_at(0).is_none() {
            if pauses.next().is_none() {
                lacks_gid.store(true, Relaxed);
                return None;
            }
            fsleep(Delta::from_millis(1));
        }
        lacks_gid.store(false, Relaxed);
        look()
    }

    /// The entry of its GID table that has this index now.
    pub fn gid_at(self, index: u16) -> Option<GidAttr> {
        self.search(|| self.entry_at(index))
    }

    fn entry_at(self, index: u16) -> Option<GidAttr> {
        // SAFETY: The device is valid. The result is an error, or an entry of it with a reference.
        unsafe {
            GidAttr::adopt(
                self.device,
                bindings::rdma_get_gid_attr(self.device.as_raw(), self.number, index.into()),
            )
        }
    }

    /// The entry for `gid` on an InfiniBand port.
    pub fn infiniband_gid(self, gid: Gid) -> Option<GidAttr> {
        self.search(|| self.find_gid(gid, bindings::ib_gid_type_IB_GID_TYPE_IB, ptr::null_mut()))
    }

    /// The RoCE entry for `address` on `interface`.
    pub fn roce_gid(
        self,
        address: IpAddr,
        interface: &NetDevice,
        version: RoceVersion,
    ) -> Option<GidAttr> {
        let kind = match version {
            RoceVersion::V1 => bindings::ib_gid_type_IB_GID_TYPE_ROCE,
            RoceVersion::V2 => bindings::ib_gid_type_IB_GID_TYPE_ROCE_UDP_ENCAP,
        };
        self.find_gid(address.into(), kind, interface.as_raw())
    }

    fn find_gid(
        self,
        gid: Gid,
        kind: bindings::ib_gid_type,
        interface: *mut bindings::net_device,
    ) -> Option<GidAttr> {
        let device = self.device.as_raw();
        // SAFETY: The device and GID are valid, and the interface is only compared. The result
        // is an error, or an entry of the device with a reference.
        unsafe {
            let entry = bindings::rdma_find_gid_by_port(
                device,
                &gid.into_raw(),
                kind,
                self.number,
                interface,
            );
            GidAttr::adopt(self.device, entry)
        }
    }
}
