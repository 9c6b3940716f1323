// SPDX-License-Identifier: GPL-2.0

//! What CM messages say, besides their private data.

use crate::{bindings, AhAttr, GidAttr, Path};
use kernel::{error::to_result, prelude::*};

/// Enhanced connection establishment: a vendor's options for a QP.
#[derive(Clone, Copy, Default)]
pub struct Ece {
    /// 24 bits; 0 if there are none.
    pub vendor: u32,
    /// The vendor's.
    pub options: u32,
}

impl Ece {
    pub(super) fn from_raw(raw: bindings::rdma_ucm_ece) -> Self {
        Self {
            vendor: raw.vendor_id,
            options: raw.attr_mod,
        }
    }

    pub(super) fn into_raw(self) -> bindings::rdma_ucm_ece {
        bindings::rdma_ucm_ece {
            vendor_id: self.vendor & 0xff_ffff,
            attr_mod: self.options,
        }
    }
}

/// What both a REQ and a REP say of their sender's QP.
#[derive(Clone, Copy, Default)]
pub struct QpParam {
    /// The QP.
    pub qpn: u32,
    /// The first PSN that it is to receive.
    pub psn: u32,
    /// How many reads it serves at once.
    pub responder_resources: u8,
    /// How many reads it has out at once.
    pub initiator_depth: u8,
    /// How often the other QP is to retry after an RNR NAK.
    pub rnr_retry_count: u8,
    /// Whether it has a shared receive queue.
    pub srq: bool,
    /// Whether it gives end-to-end credits.
    pub flow_control: bool,
    /// Its vendor's options.
    pub ece: Ece,
}

/// A REQ for an RC connection.
#[allow(missing_docs)]
pub struct Req<'a> {
    pub source: &'a GidAttr,
    pub path: &'a Path,
    pub service_id: u64,
    pub qp: QpParam,
    pub retry_count: u8,
    /// For both sides, as 4.096 µs × 2ⁿ.
    pub cm_timeout: u8,
    pub cm_retries: u8,
    pub data: &'a [u8],
}

/// A REP.
#[allow(missing_docs)]
pub struct Rep<'a> {
    pub qp: QpParam,
    pub data: &'a [u8],
}

/// A SIDR_REQ.
#[allow(missing_docs)]
pub struct SidrReq<'a> {
    pub source: &'a GidAttr,
    pub path: &'a Path,
    pub service_id: u64,
    pub timeout_ms: u32,
    pub cm_retries: u8,
    pub data: &'a [u8],
}

/// A SIDR_REP.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct SidrRep<'a> {
    pub status: u8,
    pub qpn: u32,
    pub qkey: u32,
    pub data: &'a [u8],
}

/// What a REQ or REP that we received says of its sender.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Remote {
    pub guid: u64,
    pub qpn: u32,
    pub srq: bool,
    pub flow_control: bool,
    pub ece: Ece,
}

/// What the CM has worked out for our QP, from the peer's REQ or REP.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct QpAttr {
    pub address: AhAttr,
    pub path_mtu: u8,
    pub sq_psn: u32,
    pub timeout: u8,
    pub retry_cnt: u8,
    pub rnr_retry: u8,
    pub max_rd_atomic: u8,
    pub max_dest_rd_atomic: u8,
}

impl QpAttr {
    /// Fails unless the id has a REQ or REP from the peer, and has not been rejected since.
    ///
    /// # Safety
    ///
    /// `id` must be valid.
    pub(super) unsafe fn of(id: *mut bindings::ib_cm_id) -> Result<Self> {
        let (mut raw, mut mask) = (bindings::ib_qp_attr::default(), 0);
        for state in [
            bindings::ib_qp_state_IB_QPS_RTR,
            bindings::ib_qp_state_IB_QPS_RTS,
        ] {
            raw.qp_state = state;
            // SAFETY: All are valid. The address attributes are a shallow copy, whose pointer we
            // neither follow nor put.
            to_result(unsafe { bindings::ib_cm_init_qp_attr(id, &mut raw, &mut mask) })?;
        }
        Ok(Self {
            address: AhAttr::from_raw(&raw.ah_attr),
            path_mtu: raw.path_mtu as u8,
            sq_psn: raw.sq_psn,
            timeout: raw.timeout,
            retry_cnt: raw.retry_cnt,
            rnr_retry: raw.rnr_retry,
            max_rd_atomic: raw.max_rd_atomic,
            max_dest_rd_atomic: raw.max_dest_rd_atomic,
        })
    }
}
