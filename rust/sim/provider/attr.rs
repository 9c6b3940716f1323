// SPDX-License-Identifier: GPL-2.0

//! The plain values that verbs take: numbers of objects, sizes, rights and addresses.

use ibdevsim_subnet::{Gid, Lid, Port};
use kernel::prelude::*;

use crate::c;

/// IPoIB's connected mode needs 16.
pub(crate) const MAX_SGE: usize = 16;
pub(crate) const MAX_INLINE: usize = MAX_SGE * size_of::<Sge>();

/// A driver's number for a CQ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CqId(pub u32);

/// A driver's number for an SRQ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SrqId(pub u32);

/// A driver's number for one of user space's address handles. It must not be 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct AhId(pub u32);

/// A memory region's L_Key and R_Key.
#[derive(Clone, Copy, Default, PartialEq, Eq, FromBytes, IntoBytes)]
#[repr(transparent)]
pub struct Key(pub u32);

/// Which entries of a CQ raise its next event.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CqNotify {
    /// Failures, and receives of solicited messages.
    Solicited,
    /// All.
    Any,
}

/// One buffer of a request, laid out as in the rings.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Sge {
    /// Where it starts.
    pub address: u64,
    /// Its size.
    pub len: u32,
    /// The region that it claims to lie in.
    pub key: Key,
}

/// How much a device holds.
pub struct Limits {
    /// QPs; likewise CQs, SRQs, memory regions and user space's address handles.
    pub objects: u32,
    /// Requests in a work queue.
    pub requests: u32,
    /// Entries in a CQ.
    pub completions: u32,
    /// Attachments of a QP to a group.
    pub attachments: u32,
    /// RDMA reads that a QP may be set to have in flight.
    pub reads: u8,
    /// Bytes in a message.
    pub message: u32,
}

/// A protection domain. No two that exist at once are equal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PdId(usize);

impl PdId {
    pub(crate) fn new(pd: *mut c::ib_pd) -> Self {
        Self(pd.addr())
    }
}

/// A set of access rights.
#[derive(Clone, Copy, Default)]
pub struct Access(pub(crate) u32);

impl Access {
    /// Needs no right.
    pub const LOCAL_READ: Self = Self(0);
    /// Receives and RDMA reads may land here.
    pub const LOCAL_WRITE: Self = Self(c::IB_ACCESS_LOCAL_WRITE);
    /// A peer may write.
    pub const REMOTE_WRITE: Self = Self(c::IB_ACCESS_REMOTE_WRITE);
    /// A peer may read.
    pub const REMOTE_READ: Self = Self(c::IB_ACCESS_REMOTE_READ);

    /// Whether it has all of `wanted`.
    pub fn allows(self, wanted: Self) -> bool {
        self.0 & wanted.0 == wanted.0
    }
}

/// The part of an address that goes in a global route header.
#[derive(Clone, Copy)]
pub struct GlobalRoute {
    /// The DGID.
    pub destination: Gid,
    /// The SGID's place in the port's table.
    pub source_index: u8,
    /// The flow label.
    pub flow_label: u32,
    /// The traffic class.
    pub traffic_class: u8,
    /// The hop limit.
    pub hop_limit: u8,
}

/// An address vector.
#[derive(Clone, Copy, Default)]
pub struct AhAttr {
    /// The DLID.
    pub lid: Lid,
    /// The low bits of the SLID.
    pub path_bits: u8,
    /// The service level.
    pub sl: u8,
    /// Present if packets carry a GRH.
    pub global: Option<GlobalRoute>,
    static_rate: u8,
}

pub(crate) fn read_gid(gid: &c::ib_gid) -> Gid {
    // SAFETY: Both members of the union are 16 bytes of integers.
    Gid(u128::from_be_bytes(unsafe { gid.raw }))
}

impl AhAttr {
    pub(crate) fn read(attr: &c::rdma_ah_attr) -> Result<Self> {
        // SAFETY: Every member of the union is made of integers.
        let ib = unsafe { attr.__bindgen_anon_1.ib };
        let global = (u32::from(attr.ah_flags) & c::IB_AH_GRH != 0).then(|| GlobalRoute {
            destination: read_gid(&attr.grh.dgid),
            source_index: attr.grh.sgid_index,
            flow_label: attr.grh.flow_label & 0xf_ffff,
            traffic_class: attr.grh.traffic_class,
            hop_limit: attr.grh.hop_limit,
        });
        if attr.sl > 15 || global.is_some_and(|grh| usize::from(grh.source_index) >= Port::GUIDS) {
            return Err(EINVAL);
        }
        Ok(Self {
            lid: Lid(ib.dlid),
            path_bits: ib.src_path_bits,
            sl: attr.sl,
            global,
            static_rate: attr.static_rate,
        })
    }

    pub(crate) fn to_c(self) -> c::rdma_ah_attr {
        let mut attr = c::rdma_ah_attr {
            type_: c::RDMA_AH_ATTR_TYPE_IB,
            port_num: 1,
            sl: self.sl,
            static_rate: self.static_rate,
            ..Default::default()
        };
        attr.__bindgen_anon_1.ib.dlid = self.lid.0;
        attr.__bindgen_anon_1.ib.src_path_bits = self.path_bits;
        if let Some(global) = self.global {
            attr.ah_flags = c::IB_AH_GRH as u8;
            attr.grh.dgid.raw = global.destination.0.to_be_bytes();
            attr.grh.sgid_index = global.source_index;
            attr.grh.flow_label = global.flow_label;
            attr.grh.traffic_class = global.traffic_class;
            attr.grh.hop_limit = global.hop_limit;
        }
        attr
    }
}

/// The service of a QP.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum QpType {
    /// QP 0.
    Smi = c::IB_QPT_SMI,
    /// QP 1.
    Gsi = c::IB_QPT_GSI,
    /// Reliable connection.
    Rc = c::IB_QPT_RC,
    /// Unreliable datagram.
    Ud = c::IB_QPT_UD,
}

/// The size of a work queue.
#[derive(Clone, Copy, Default)]
pub struct Capacity {
    /// How many requests it holds.
    pub requests: u32,
    pub(crate) sges: u32,
    pub(crate) inline: u32,
}

impl Capacity {
    pub(crate) fn new(requests: u32, sges: u32, inline: u32, limits: &Limits) -> Result<Self> {
        if requests > limits.requests || sges as usize > MAX_SGE || inline as usize > MAX_INLINE {
            return Err(EINVAL);
        }
        Ok(Self {
            requests,
            sges,
            inline,
        })
    }
}

/// What is fixed about a QP.
#[derive(Clone, Copy)]
pub struct QpInitAttr {
    /// Its service.
    pub kind: QpType,
    /// Its protection domain.
    pub pd: PdId,
    /// Where its sends complete.
    pub send_cq: CqId,
    /// Where its receives complete.
    pub recv_cq: CqId,
    /// Where its receives come from, if it has no queue of its own.
    pub srq: Option<SrqId>,
    /// The size of its send queue.
    pub send: Capacity,
    /// The size of its receive queue.
    pub recv: Capacity,
    /// Whether every send completes, asked to or not.
    pub signal_all: bool,
    /// Whether it is spared its own multicast packets.
    pub block_loopback: bool,
}

/// The state of an SRQ.
#[derive(Clone, Copy)]
pub struct SrqAttr {
    /// Its size.
    pub capacity: Capacity,
    /// The number of requests below which it raises an event, or 0.
    pub limit: u32,
}
