// SPDX-License-Identifier: GPL-2.0

//! The states of an RC queue pair that somebody else has made.

use crate::{bindings, cm::QpAttr, Device, Gid, GidAttr};
use bindings::{
    ib_qp_attr_mask_IB_QP_ACCESS_FLAGS as ACCESS_FLAGS, ib_qp_attr_mask_IB_QP_AV as AV,
    ib_qp_attr_mask_IB_QP_DEST_QPN as DEST_QPN,
    ib_qp_attr_mask_IB_QP_MAX_DEST_RD_ATOMIC as MAX_DEST_RD_ATOMIC,
    ib_qp_attr_mask_IB_QP_MAX_QP_RD_ATOMIC as MAX_RD_ATOMIC,
    ib_qp_attr_mask_IB_QP_MIN_RNR_TIMER as RNR_TIMER, ib_qp_attr_mask_IB_QP_PATH_MTU as PATH_MTU,
    ib_qp_attr_mask_IB_QP_PKEY_INDEX as PKEY_INDEX, ib_qp_attr_mask_IB_QP_PORT as PORT,
    ib_qp_attr_mask_IB_QP_RETRY_CNT as RETRY_CNT, ib_qp_attr_mask_IB_QP_RNR_RETRY as RNR_RETRY,
    ib_qp_attr_mask_IB_QP_RQ_PSN as RQ_PSN, ib_qp_attr_mask_IB_QP_SQ_PSN as SQ_PSN,
    ib_qp_attr_mask_IB_QP_STATE as STATE, ib_qp_attr_mask_IB_QP_TIMEOUT as TIMEOUT,
};
use kernel::{error::to_result, prelude::*, types::Opaque};

/// 5.12 ms, as in the library.
const MIN_RNR_TIMER: u8 = 18;

/// The other end of a QP.
#[allow(missing_docs)]
pub struct RemoteEnd {
    pub gid: Gid,
    pub qpn: u32,
    /// The first that we receive.
    pub psn: u32,
}

/// A queue pair.
///
/// # Examples
///
/// ```
/// use rdma::{Port, Qp};
///
/// fn prepare(qp: &mut Qp, port: Port<'_>) -> Result {
///     if !qp.is_rc_on(port.device()) {
///         return Err(EINVAL);
///     }
///     qp.modify_init(port.number(), 0)
/// }
/// ```
#[repr(transparent)]
pub struct Qp(Opaque<bindings::ib_qp>);

// SAFETY: A QP is not tied to a thread.
unsafe impl Send for Qp {}
// SAFETY: A shared reference reads only what never changes. The core does not lock a QP while it
// modifies that, so those methods take `&mut self`.
unsafe impl Sync for Qp {}

impl Qp {
    /// The C structure.
    pub fn as_raw(&self) -> *mut bindings::ib_qp {
        self.0.get()
    }

    /// Its number.
    pub fn number(&self) -> u32 {
        // SAFETY: The QP is valid, and this does not change.
        unsafe { (*self.as_raw()).qp_num }
    }

    /// Whether it receives through a shared queue.
    pub fn has_srq(&self) -> bool {
        // SAFETY: The QP is valid, and this does not change.
        unsafe { !(*self.as_raw()).srq.is_null() }
    }

    /// Whether it is an RC QP of that device.
    pub fn is_rc_on(&self, device: &Device) -> bool {
        // SAFETY: The QP is valid, and these do not change.
        let found = unsafe { ((*self.as_raw()).qp_type, (*self.as_raw()).device) };
        found == (bindings::ib_qp_type_IB_QPT_RC, device.as_raw())
    }

    fn modify(
        &mut self,
        qp_state: bindings::ib_qp_state,
        mask: bindings::ib_qp_attr_mask,
        attr: bindings::ib_qp_attr,
    ) -> Result {
        let mut attr = bindings::ib_qp_attr { qp_state, ..attr };
        // SAFETY: The QP is valid. Any GID entry in `attr` is held by the caller during the call.
        to_result(unsafe {
            bindings::ib_modify_qp(self.as_raw(), &mut attr, (mask | STATE) as c_int)
        })
    }

    /// From RESET to INIT.
    pub fn modify_init(&mut self, port_num: u32, pkey_index: u16) -> Result {
        let attr = bindings::ib_qp_attr {
            port_num,
            pkey_index,
            ..Default::default()
        };
        self.modify(
            bindings::ib_qp_state_IB_QPS_INIT,
            PORT | PKEY_INDEX | ACCESS_FLAGS,
            attr,
        )
    }

    /// From INIT through RTR to RTS.
    pub fn modify_rts(&mut self, source: &GidAttr, remote: &RemoteEnd, given: &QpAttr) -> Result {
        let (port, address) = (source.port(), &given.address);
        if !self.is_rc_on(port.device()) {
            return Err(EINVAL);
        }
        let mut attr = bindings::ib_qp_attr {
            // SAFETY: This only picks constants.
            qp_access_flags: unsafe { bindings::accord_qp_access(given.max_dest_rd_atomic > 0) },
            path_mtu: given.path_mtu.into(),
            dest_qp_num: remote.qpn,
            rq_psn: remote.psn,
            sq_psn: given.sq_psn,
            max_dest_rd_atomic: given.max_dest_rd_atomic,
            max_rd_atomic: given.max_rd_atomic,
            min_rnr_timer: MIN_RNR_TIMER,
            timeout: given.timeout,
            retry_cnt: given.retry_cnt,
            rnr_retry: given.rnr_retry,
            ..Default::default()
        };
        let ah = &mut attr.ah_attr;
        (ah.sl, ah.static_rate) = (address.sl, address.static_rate);
        // SAFETY: The port exists, and the MAC has six bytes.
        unsafe {
            bindings::accord_ah_set_link(
                ah,
                port.device().as_raw(),
                port.number(),
                address.dlid,
                address.src_path_bits,
                address.dmac.as_ptr(),
            );
        }
        if address.is_global {
            ah.ah_flags = bindings::ib_ah_flags_IB_AH_GRH as u8;
            ah.grh = bindings::ib_global_route {
                sgid_attr: source.as_raw(),
                sgid_index: source.index().try_into()?,
                dgid: remote.gid.into_raw(),
                flow_label: address.flow_label,
                hop_limit: address.hop_limit,
                traffic_class: address.traffic_class,
            };
        }
        let mask =
            ACCESS_FLAGS | AV | PATH_MTU | DEST_QPN | RQ_PSN | MAX_DEST_RD_ATOMIC | RNR_TIMER;
        self.modify(bindings::ib_qp_state_IB_QPS_RTR, mask, attr)?;
        let mask = SQ_PSN | TIMEOUT | RETRY_CNT | RNR_RETRY | MAX_RD_ATOMIC;
        self.modify(bindings::ib_qp_state_IB_QPS_RTS, mask, attr)
    }

    /// From any state to ERR, after which no peer can reach memory through it.
    pub fn modify_err(&mut self) {
        // This fails only if the device has failed, which has stopped the QP too.
        let _ = self.modify(bindings::ib_qp_state_IB_QPS_ERR, 0, Default::default());
    }
}
