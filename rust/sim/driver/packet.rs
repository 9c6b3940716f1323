// SPDX-License-Identifier: GPL-2.0

//! Packets and their headers.

use ibdevsim_subnet::{Gid, Lids, Mad, Pkey, Port, Qpn, Slot};
use provider::{AhAttr, GlobalRoute, Immediate, RecvInfo};

/// A global route header.
#[derive(Clone, Copy)]
pub(crate) struct Grh {
    source: Gid,
    route: GlobalRoute,
}

impl Grh {
    pub(crate) const SIZE: usize = 40;

    pub(crate) fn destination(&self) -> Gid {
        self.route.destination
    }

    /// As on the wire, in front of `len` more bytes.
    pub(crate) fn to_bytes(self, len: usize) -> [u8; Self::SIZE] {
        const IBA_TRANSPORT: u8 = 0x1b;
        let route = self.route;
        let first = (6 << 28) | (u32::from(route.traffic_class) << 20) | route.flow_label;
        let mut bytes = [0; Self::SIZE];
        bytes[..4].copy_from_slice(&first.to_be_bytes());
        bytes[4..6].copy_from_slice(&(len as u16).to_be_bytes());
        bytes[6..8].copy_from_slice(&[IBA_TRANSPORT, route.hop_limit]);
        bytes[8..24].copy_from_slice(&self.source.0.to_be_bytes());
        bytes[24..].copy_from_slice(&route.destination.0.to_be_bytes());
        bytes
    }
}

/// What is in a packet's LRH, GRH and BTH, whatever its service.
#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub(crate) lids: Lids,
    pub(crate) sl: u8,
    pub(crate) grh: Option<Grh>,
    pub(crate) pkey: Pkey,
    /// The destination.
    pub(crate) qpn: Qpn,
}

impl Header {
    pub(crate) fn new(port: &Port, to: &AhAttr, qpn: Qpn, pkey_index: u16) -> Self {
        Self {
            lids: Lids {
                source: port.path_lid(to.path_bits),
                destination: to.lid,
            },
            sl: to.sl,
            grh: to.global.map(|route| Grh {
                source: port.gid(route.source_index.into()).unwrap_or_default(),
                route,
            }),
            pkey: port.pkey(pkey_index).unwrap_or_default(),
            qpn,
        }
    }

    /// Whether a unicast packet's DGID, if it has one, is the port's.
    pub(crate) fn is_for(&self, port: &Port) -> bool {
        self.grh.is_none_or(|grh| port.has_gid(grh.destination()))
    }

    /// Whether a QP with this entry of the P_Key table may take the packet.
    pub(crate) fn passes_pkey(&self, port: &mut Port, index: u16) -> bool {
        let passes = port.pkey(index).is_some_and(|own| own.admits(self.pkey));
        if !passes {
            port.count_pkey_violation();
        }
        passes
    }

    /// What the completion says of a packet from the QP `qpn`.
    pub(crate) fn recv_info(
        &self,
        port: &Port,
        qpn: Qpn,
        immediate: Option<Immediate>,
    ) -> RecvInfo {
        RecvInfo {
            qpn,
            lid: self.lids.source,
            sl: self.sl,
            path_bits: port.path_bits(self.lids.destination).unwrap_or(0),
            immediate,
            ..Default::default()
        }
    }
}

/// A datagram's headers.
#[derive(Clone, Copy)]
pub(crate) struct Datagram {
    pub(crate) header: Header,
    pub(crate) source: Qpn,
    pub(crate) qkey: u32,
    pub(crate) immediate: Option<Immediate>,
    pub(crate) solicited: bool,
}

/// A MAD that a rule holds back.
pub(crate) struct Delayed {
    pub(crate) from: Slot,
    pub(crate) datagram: Datagram,
    pub(crate) mad: Mad,
}
