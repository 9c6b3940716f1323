// SPDX-License-Identifier: GPL-2.0

//! Path records, and the address attributes that come from them.

use crate::{bindings, Gid, GidAttr, RoceVersion};
use kernel::{error::to_result, prelude::*};
use kext::net::{HardwareAddress, NetDevice};

/// Ethernet has no SA to ask. 4.096 µs × 2¹⁶ is 268 ms, as rdma_cm assumes.
const ROCE_PACKET_LIFETIME: u8 = 16;

/// Omni-Path's 10,240 bytes. Its other addition to InfiniBand's five MTUs is a power of two.
const LARGEST_MTU: u8 = 7;

/// An MTU of InfiniBand or of Omni-Path.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub struct Mtu(u8);

impl Mtu {
    /// From an `enum ib_mtu` or an `enum opa_mtu`.
    pub fn from_code(code: u8) -> Option<Self> {
        (1..=LARGEST_MTU).contains(&code).then_some(Self(code))
    }

    /// The largest that is at most `bytes`.
    pub fn at_most(bytes: u16) -> Option<Self> {
        let mut all = (1..=LARGEST_MTU).rev().map(Self);
        all.find(|mtu| mtu.bytes() <= bytes)
    }

    /// The largest whose RoCE packets fit on `interface`.
    pub fn of_ethernet(interface: &NetDevice) -> Option<Self> {
        let bytes = interface.mtu().try_into().ok()?;
        // SAFETY: This is arithmetic.
        Self::from_code(unsafe { bindings::accord_iboe_get_mtu(bytes) } as u8)
    }

    /// Its `enum ib_mtu`.
    pub fn code(self) -> u8 {
        self.0
    }

    /// Its size.
    pub fn bytes(self) -> u16 {
        match self.0 {
            LARGEST_MTU => 10_240,
            code => 128 << code,
        }
    }
}

/// What the IP stack knows of the way to a RoCE peer.
pub struct RoceHop {
    /// The next hop's MAC.
    pub mac: HardwareAddress,
    /// The TTL.
    pub hop_limit: u8,
    /// The interface's MTU.
    pub mtu: Mtu,
    /// The TOS.
    pub traffic_class: u8,
    /// The priority that goes with it.
    pub service_level: u8,
}

/// A path record. The core can use it without sleeping for an address.
#[derive(Clone, Copy)]
pub struct Path(pub(crate) bindings::sa_path_rec);

impl Path {
    /// A RoCE path.
    pub fn roce(from: &GidAttr, to: Gid, hop: &RoceHop) -> Self {
        let exactly = bindings::ib_sa_selector_IB_SA_EQ as u8;
        let mut path = bindings::sa_path_rec {
            rec_type: match from.roce_version() {
                Some(RoceVersion::V1) => bindings::sa_path_rec_type_SA_PATH_REC_TYPE_ROCE_V1,
                _ => bindings::sa_path_rec_type_SA_PATH_REC_TYPE_ROCE_V2,
            },
            sgid: from.gid().into_raw(),
            dgid: to.into_raw(),
            hop_limit: hop.hop_limit,
            traffic_class: hop.traffic_class,
            sl: hop.service_level,
            reversible: 1,
            pkey: 0xffff,
            mtu_selector: exactly,
            mtu: hop.mtu.0,
            rate_selector: exactly,
            rate: bindings::ib_rate_IB_RATE_PORT_CURRENT as u8,
            packet_life_time_selector: exactly,
            packet_life_time: ROCE_PACKET_LIFETIME,
            ..Default::default()
        };
        path.__bindgen_anon_1.roce = bindings::sa_path_rec_roce {
            route_resolved: true,
            dmac: core::array::from_fn(|byte| hop.mac[byte]),
        };
        Self(path)
    }

    /// One that leads where `address` does. It serves for management datagrams, not for a REQ.
    pub fn along(from: &GidAttr, to: Gid, pkey: u16, address: &AhAttr) -> Self {
        let mut hop = RoceHop {
            mac: HardwareAddress::default(),
            hop_limit: address.hop_limit,
            mtu: Mtu(1),
            traffic_class: address.traffic_class,
            service_level: address.sl,
        };
        hop.mac[..address.dmac.len()].copy_from_slice(&address.dmac);
        let Self(mut path) = Self::roce(from, to, &hop);
        if !from.port().is_roce() {
            path.rec_type = bindings::sa_path_rec_type_SA_PATH_REC_TYPE_IB;
            path.__bindgen_anon_1.ib = bindings::sa_path_rec_ib {
                dlid: address.dlid.to_be(),
                slid: u16::from(address.src_path_bits).to_be(),
                raw_traffic: 0,
            };
            // The core adds a GRH if there is a hop limit.
            path.hop_limit *= u8::from(address.is_global);
            (path.pkey, path.rate) = (pkey.to_be(), address.static_rate);
        }
        Self(path)
    }

    /// Lowers the MTU to `mtu`, if it is higher.
    pub fn limit_mtu(&mut self, mtu: Mtu) {
        self.0.mtu = self.0.mtu.min(mtu.0);
    }

    /// Sets the flow label, from the low 20 bits of `label`.
    pub fn set_flow_label(&mut self, label: u32) {
        self.0.flow_label = (label & 0xf_ffff).to_be();
    }

    /// The ACK timeout that goes with its packet lifetime: a round trip, as 4.096 µs × 2ⁿ.
    pub fn ack_timeout(&self) -> u8 {
        self.0.packet_life_time.saturating_add(1).min(31)
    }

    /// Sets the packet lifetime from an ACK timeout.
    pub fn set_ack_timeout(&mut self, timeout: u8) {
        self.0.packet_life_time = timeout.min(31).saturating_sub(1);
    }

    /// Its MTU, as an `enum ib_mtu`.
    pub fn mtu_code(&self) -> u8 {
        self.0.mtu
    }

    /// The LID that it starts from, or 0 on RoCE.
    pub fn slid(&self) -> u16 {
        if self.0.rec_type != bindings::sa_path_rec_type_SA_PATH_REC_TYPE_IB {
            return 0;
        }
        // SAFETY: The type says which member is in use.
        u16::from_be(unsafe { self.0.__bindgen_anon_1.ib.slid })
    }

    /// The address attributes for sending along it from `source`.
    pub fn address(&self, source: &GidAttr) -> Result<AhAttr> {
        let port = source.port();
        if port.is_roce() == (self.0.rec_type == bindings::sa_path_rec_type_SA_PATH_REC_TYPE_IB) {
            return Err(EINVAL);
        }
        let (mut path, mut raw) = (self.0, bindings::rdma_ah_attr::default());
        // SAFETY: All are valid, and the entry is of this port.
        to_result(unsafe {
            let device = port.device().as_raw();
            bindings::ib_init_ah_attr_from_path(
                device,
                port.number(),
                &mut path,
                &mut raw,
                source.as_raw(),
            )
        })?;
        let address = AhAttr::from_raw(&raw);
        // SAFETY: It has been initialised, and holds a reference to the entry.
        unsafe { bindings::rdma_destroy_ah_attr(&mut raw) };
        Ok(address)
    }
}

/// The part of `struct ibv_ah_attr` that is not in the source's [`GidAttr`] or the peer's GID.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct AhAttr {
    pub is_global: bool,
    pub flow_label: u32,
    pub hop_limit: u8,
    pub traffic_class: u8,
    pub sl: u8,
    pub static_rate: u8,
    pub dlid: u16,
    pub src_path_bits: u8,
    /// The next hop on RoCE.
    pub dmac: [u8; 6],
}

impl AhAttr {
    pub(crate) fn from_raw(raw: &bindings::rdma_ah_attr) -> Self {
        let (dlid, src_path_bits) = match raw.type_ {
            bindings::rdma_ah_attr_type_RDMA_AH_ATTR_TYPE_IB => {
                // SAFETY: The type says which member is in use.
                let ib = unsafe { raw.__bindgen_anon_1.ib };
                (ib.dlid, ib.src_path_bits)
            }
            bindings::rdma_ah_attr_type_RDMA_AH_ATTR_TYPE_OPA => {
                // SAFETY: The type says which member is in use.
                let opa = unsafe { raw.__bindgen_anon_1.opa };
                (opa.dlid as u16, opa.src_path_bits)
            }
            _ => (0, 0),
        };
        let dmac = match raw.type_ {
            // SAFETY: The type says which member is in use.
            bindings::rdma_ah_attr_type_RDMA_AH_ATTR_TYPE_ROCE => unsafe {
                raw.__bindgen_anon_1.roce.dmac
            },
            _ => [0; 6],
        };
        Self {
            dmac,
            is_global: u32::from(raw.ah_flags) & bindings::ib_ah_flags_IB_AH_GRH != 0,
            flow_label: raw.grh.flow_label,
            hop_limit: raw.grh.hop_limit,
            traffic_class: raw.grh.traffic_class,
            sl: raw.sl,
            static_rate: raw.static_rate,
            dlid,
            src_path_bits,
        }
    }
}
