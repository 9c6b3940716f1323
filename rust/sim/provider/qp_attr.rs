// SPDX-License-Identifier: GPL-2.0

//! A QP's attributes, and the rules for changing them.

use compat::errno::EOPNOTSUPP;
use ibdevsim_subnet::{Lid, Mtu, Port, Psn, Qpn, Quirks};
use kernel::prelude::*;

use crate::attr::{Access, AhAttr, QpType};
use crate::c;

/// The state of a QP. SQD is not offered.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum QpState {
    /// Takes no requests.
    #[default]
    Reset = c::IB_QPS_RESET,
    /// Takes receive requests, but no packets.
    Init = c::IB_QPS_INIT,
    /// Receives.
    Rtr = c::IB_QPS_RTR,
    /// Receives and sends.
    Rts = c::IB_QPS_RTS,
    /// A datagram QP after a failed send: it receives, and flushes sends.
    SendError = c::IB_QPS_SQE,
    /// Flushes everything.
    Error = c::IB_QPS_ERR,
}

/// What `modify_qp` sets.
#[derive(Clone, Copy, Default)]
pub struct QpAttr {
    /// The state.
    pub state: QpState,
    /// What the peer may do.
    pub access: Access,
    /// The P_Key's place in the port's table.
    pub pkey_index: u16,
    /// The Q_Key.
    pub qkey: u32,
    /// The way to the peer.
    pub path: AhAttr,
    /// The path's MTU.
    pub mtu: Mtu,
    /// The peer.
    pub peer: Qpn,
    /// The PSN of the next request to send.
    pub send_psn: Psn,
    /// The PSN of the next request expected.
    pub recv_psn: Psn,
    /// The exponent of the wait for an acknowledgement; 0 is for ever.
    pub timeout: u8,
    /// How often to send again for lack of one.
    pub retries: u8,
    /// How often to send again to a peer that has no receive; 7 is for ever.
    pub rnr_retries: u8,
    /// The code for how long the peer should then wait.
    pub rnr_timer: u8,
    /// RDMA reads that it may have in flight.
    pub reads: u8,
    /// RDMA reads that the peer may have in flight.
    pub peer_reads: u8,
}

impl QpAttr {
    pub(crate) fn to_c(self) -> c::ib_qp_attr {
        c::ib_qp_attr {
            qp_state: self.state as u32,
            cur_qp_state: self.state as u32,
            qp_access_flags: self.access.0 as c_int,
            pkey_index: self.pkey_index,
            port_num: 1,
            qkey: self.qkey,
            ah_attr: self.path.to_c(),
            path_mtu: self.mtu.code().into(),
            dest_qp_num: self.peer.0,
            sq_psn: self.send_psn.get(),
            rq_psn: self.recv_psn.get(),
            timeout: self.timeout,
            retry_cnt: self.retries,
            rnr_retry: self.rnr_retries,
            min_rnr_timer: self.rnr_timer,
            max_rd_atomic: self.reads,
            max_dest_rd_atomic: self.peer_reads,
            ..Default::default()
        }
    }
}

/// The arguments of one `modify_qp`.
pub struct QpModify<'a> {
    pub(crate) attr: &'a c::ib_qp_attr,
    pub(crate) mask: u32,
    pub(crate) max_reads: u8,
}

impl QpModify<'_> {
    fn has(&self, bit: u32) -> bool {
        self.mask & bit != 0
    }

    fn next_state(&self, current: QpState) -> Result<QpState> {
        if !self.has(c::IB_QP_STATE) {
            return Ok(current);
        }
        match self.attr.qp_state {
            c::IB_QPS_RESET => Ok(QpState::Reset),
            c::IB_QPS_INIT => Ok(QpState::Init),
            c::IB_QPS_RTR => Ok(QpState::Rtr),
            c::IB_QPS_RTS => Ok(QpState::Rts),
            c::IB_QPS_ERR => Ok(QpState::Error),
            c::IB_QPS_SQD => Err(EOPNOTSUPP),
            _ => Err(EINVAL),
        }
    }

    /// The attributes after the change, if it is a valid one for a QP of this kind.
    pub fn apply(&self, kind: QpType, quirks: Quirks, mut qp: QpAttr) -> Result<QpAttr> {
        let attr = self.attr;
        if self.mask & !c::IB_QP_ATTR_STANDARD_BITS != 0 || self.has(c::IB_QP_ALT_PATH) {
            return Err(EOPNOTSUPP);
        }
        let state = self.next_state(qp.state)?;
        // SAFETY: The states and the kind are valid indices of the core's table.
        if !unsafe { c::ib_modify_qp_is_ok(qp.state as u32, state as u32, kind as u32, self.mask) }
            || (self.has(c::IB_QP_PORT) && attr.port_num != 1)
            || (self.has(c::IB_QP_PKEY_INDEX) && usize::from(attr.pkey_index) >= Port::PKEYS)
        {
            return Err(EINVAL);
        }
        if state == QpState::Reset {
            return Ok(QpAttr::default());
        }
        qp.state = state;

        for (bit, field, value, max) in [
            (c::IB_QP_TIMEOUT, &mut qp.timeout, attr.timeout, 31),
            (c::IB_QP_RETRY_CNT, &mut qp.retries, attr.retry_cnt, 7),
            (c::IB_QP_RNR_RETRY, &mut qp.rnr_retries, attr.rnr_retry, 7),
            (
                c::IB_QP_MIN_RNR_TIMER,
                &mut qp.rnr_timer,
                attr.min_rnr_timer,
                31,
            ),
            (
                c::IB_QP_MAX_QP_RD_ATOMIC,
                &mut qp.reads,
                attr.max_rd_atomic,
                self.max_reads,
            ),
            (
                c::IB_QP_MAX_DEST_RD_ATOMIC,
                &mut qp.peer_reads,
                attr.max_dest_rd_atomic,
                self.max_reads,
            ),
        ] {
            if self.has(bit) {
                *field = (value <= max).then_some(value).ok_or(EINVAL)?;
            }
        }
        if self.has(c::IB_QP_ACCESS_FLAGS) {
            qp.access = Access(attr.qp_access_flags as u32);
        }
        if self.has(c::IB_QP_PKEY_INDEX) {
            qp.pkey_index = attr.pkey_index;
        }
        if self.has(c::IB_QP_QKEY) {
            qp.qkey = attr.qkey;
        }
        if self.has(c::IB_QP_AV) {
            qp.path = AhAttr::read(&attr.ah_attr)?;
            if qp.path.lid >= Lid::MULTICAST {
                return Err(EINVAL);
            }
        }
        if self.has(c::IB_QP_PATH_MTU) {
            qp.mtu = quirks.path_mtu(attr.path_mtu).ok_or(EINVAL)?;
        }
        if self.has(c::IB_QP_DEST_QPN) {
            qp.peer = Qpn::truncate(attr.dest_qp_num);
        }
        if self.has(c::IB_QP_SQ_PSN) {
            qp.send_psn = Psn::truncate(attr.sq_psn);
        }
        if self.has(c::IB_QP_RQ_PSN) {
            qp.recv_psn = Psn::truncate(attr.rq_psn);
        }
        Ok(qp)
    }
}
