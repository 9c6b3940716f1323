// SPDX-License-Identifier: GPL-2.0

//! Work completions.

use ibdevsim_subnet::{Lid, Qpn};
use kernel::prelude::*;

use crate::c;
use crate::handle::{Lease, Target};

/// Why a request failed.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum WcStatus {
    /// The message does not fit.
    Length = c::IB_WC_LOC_LEN_ERR,
    /// The request makes no sense.
    Operation = c::IB_WC_LOC_QP_OP_ERR,
    /// A key does not cover its buffer.
    Protection = c::IB_WC_LOC_PROT_ERR,
    /// The QP had failed.
    Flushed = c::IB_WC_WR_FLUSH_ERR,
    /// The peer found the request invalid.
    RemoteInvalid = c::IB_WC_REM_INV_REQ_ERR,
    /// The peer's key does not cover the buffer.
    RemoteAccess = c::IB_WC_REM_ACCESS_ERR,
    /// The peer's receive failed.
    RemoteOperation = c::IB_WC_REM_OP_ERR,
    /// The peer never answered.
    RetriesExceeded = c::IB_WC_RETRY_EXC_ERR,
    /// The peer never had a receive.
    RnrRetriesExceeded = c::IB_WC_RNR_RETRY_EXC_ERR,
}

/// The kind of request that has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum WcOpcode {
    /// A send.
    Send = c::IB_WC_SEND,
    /// An RDMA write.
    Write = c::IB_WC_RDMA_WRITE,
    /// An RDMA read.
    Read = c::IB_WC_RDMA_READ,
    /// A receive.
    Recv = c::IB_WC_RECV,
    /// A receive that an RDMA write with immediate data took.
    RecvWrite = c::IB_WC_RECV_RDMA_WITH_IMM,
}

/// Immediate data, in the byte order that the sender gave it.
#[derive(Clone, Copy)]
pub struct Immediate(pub(crate) u32);

/// What a receive's completion says of the packet.
#[derive(Clone, Copy, Default)]
pub struct RecvInfo {
    /// The sender's QP.
    pub qpn: Qpn,
    /// The SLID.
    pub lid: Lid,
    /// The service level.
    pub sl: u8,
    /// The low bits of the DLID.
    pub path_bits: u8,
    /// The entry of the P_Key table that admitted it.
    pub pkey_index: u16,
    /// Whether the buffer starts with a GRH.
    pub has_grh: bool,
    /// The immediate data.
    pub immediate: Option<Immediate>,
}

/// How a request ended.
#[derive(Clone, Copy)]
pub struct Outcome {
    /// What it was.
    pub opcode: WcOpcode,
    /// How many bytes it moved, or why it failed.
    pub result: Result<u32, WcStatus>,
    /// For a receive, what arrived.
    pub recv: RecvInfo,
}

/// Who gets the completion of a kernel request.
pub(crate) struct Owner {
    /// The QP or SRQ that the request was posted to.
    pub(crate) queue: Lease,
    /// The QP that, by the driver's account, carried it out.
    pub(crate) qp: Lease,
}

/// An entry of a CQ.
pub struct Completion {
    pub(crate) id: u64,
    pub(crate) qpn: Qpn,
    pub(crate) outcome: Outcome,
    /// Present if the request was the kernel's.
    pub(crate) owner: Option<Owner>,
}

impl Completion {
    pub(crate) fn to_user(&self) -> c::ib_uverbs_wc {
        let (result, recv) = (self.outcome.result, self.outcome.recv);
        let mut wc = c::ib_uverbs_wc {
            wr_id: self.id,
            status: result.map_or_else(|status| status as u32, |_| c::IB_WC_SUCCESS),
            opcode: self.outcome.opcode as u32,
            byte_len: result.unwrap_or(0),
            qp_num: self.qpn.0,
            src_qp: recv.qpn.0,
            wc_flags: if recv.has_grh { c::IB_WC_GRH } else { 0 },
            pkey_index: recv.pkey_index,
            slid: recv.lid.0,
            sl: recv.sl,
            dlid_path_bits: recv.path_bits,
            port_num: 1,
            ..Default::default()
        };
        if let Some(Immediate(data)) = recv.immediate {
            wc.wc_flags |= c::IB_WC_WITH_IMM;
            wc.ex.imm_data = data;
        }
        wc
    }

    /// The entry for a kernel consumer of `cq`, if that is where its request completes, and its
    /// QP has not been reset or destroyed since. Otherwise the pointers in it would be another
    /// consumer's, or stale.
    pub(crate) fn to_kernel(&self, cq: *mut c::ib_cq) -> Option<c::ib_wc> {
        let owner = self.owner.as_ref()?;
        let queue = owner.queue.target()?;
        let qp = owner.qp.with(|target| {
            let Target::Qp(qp) = target else { return None };
            // SAFETY: The QP is valid while the lease holds.
            let (send_cq, recv_cq, srq) = unsafe { ((*qp).send_cq, (*qp).recv_cq, (*qp).srq) };
            let its_cq = match self.outcome.opcode {
                WcOpcode::Recv | WcOpcode::RecvWrite => recv_cq,
                WcOpcode::Send | WcOpcode::Write | WcOpcode::Read => send_cq,
            };
            (its_cq == cq && [target, Target::Srq(srq)].contains(&queue)).then_some(qp)
        })??;
        let from = self.to_user();
        let mut wc = c::ib_wc {
            qp,
            status: from.status,
            opcode: from.opcode,
            byte_len: from.byte_len,
            src_qp: from.src_qp,
            wc_flags: from.wc_flags as c_int,
            pkey_index: from.pkey_index,
            slid: from.slid.into(),
            sl: from.sl,
            dlid_path_bits: from.dlid_path_bits,
            port_num: 1,
            ..Default::default()
        };
        wc.__bindgen_anon_1.wr_id = self.id;
        wc.ex.imm_data = self.outcome.recv.immediate.map_or(0, |data| data.0);
        Some(wc)
    }
}
