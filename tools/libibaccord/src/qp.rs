// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Moving a QP through its states.

use crate::{ffi, uapi, Error, Gid, Result};
use ffi::{ibv_qp_attr_mask as Mask, ibv_qp_state as State};
use std::{fmt, io, marker::PhantomData, mem, ptr::NonNull};

/// What `ibv_modify_qp` and `ibv_create_ah` need, in their own encodings.
pub type QpAttr = uapi::ib_accord_qp_attr;

/// A sender that finds no receive posted waits 5.12 ms.
const MIN_RNR_TIMER: u8 = 18;

/// The number of a QP.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Qpn(pub u32);

impl fmt::Display for Qpn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A vendor's options for enhanced connection establishment.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Ece {
    /// The vendor's id, 24 bits.
    pub vendor: u32,
    /// Bits whose meaning is the vendor's.
    pub options: u32,
}

/// A supplier's QP, lent to the library.
#[derive(Clone, Copy, Debug)]
pub struct QpRef<'a> {
    pub(crate) qpn: Qpn,
    pub(crate) srq: bool,
    ece: Option<Ece>,
    /// Invariant: valid for `'a`.
    raw: Option<NonNull<ffi::ibv_qp>>,
    lent: PhantomData<&'a ffi::ibv_qp>,
}

impl QpRef<'_> {
    /// A QP of libibverbs, whose states the library is to set.
    ///
    /// # Safety
    ///
    /// `qp` comes from libibverbs, and is not destroyed or modified while the result lives.
    pub unsafe fn from_raw(qp: NonNull<ffi::ibv_qp>) -> Self {
        // SAFETY: The caller vouches for `qp`.
        let (qpn, srq) = unsafe { ((*qp.as_ptr()).qp_num, (*qp.as_ptr()).srq) };
        Self {
            raw: Some(qp),
            ..Self::number(Qpn(qpn), !srq.is_null(), None)
        }
    }

    /// Only what the peer is to be told. The library sets no states.
    pub fn number(qpn: Qpn, srq: bool, ece: Option<Ece>) -> Self {
        Self {
            qpn,
            srq,
            ece,
            raw: None,
            lent: PhantomData,
        }
    }

    fn modify(
        self,
        (state, name): (State::Type, &str),
        fill: impl FnOnce(&mut ffi::ibv_qp_attr) -> Mask,
    ) -> Result<()> {
        let Some(qp) = self.raw else { return Ok(()) };
        // SAFETY: The structure holds only numbers.
        let mut attr: ffi::ibv_qp_attr = unsafe { mem::zeroed() };
        attr.qp_state = state;
        let mask = fill(&mut attr) | Mask::IBV_QP_STATE;
        // SAFETY: `qp` is valid by the invariant, and `attr` outlives the call.
        let errno = unsafe { ffi::ibv_modify_qp(qp.as_ptr(), &mut attr, mask.0 as i32) };
        check(errno).map_err(|e| e.context(format_args!("cannot move QP {} to {name}", self.qpn)))
    }

    /// From any state to INIT. A Q_Key makes it the step of a UD QP.
    pub(crate) fn init(self, port_num: u8, pkey_index: u16, qkey: Option<u32>) -> Result<()> {
        // SAFETY: `qp` is valid by the invariant.
        let state = self.raw.map(|qp| unsafe { (*qp.as_ptr()).state });
        if state != Some(State::IBV_QPS_RESET) {
            self.modify((State::IBV_QPS_RESET, "RESET"), |_| Mask(0))?;
        }
        self.modify((State::IBV_QPS_INIT, "INIT"), |attr| {
            attr.port_num = port_num;
            attr.pkey_index = pkey_index;
            attr.qkey = qkey.unwrap_or(0);
            let own = qkey.map_or(Mask::IBV_QP_ACCESS_FLAGS, |_| Mask::IBV_QP_QKEY);
            Mask::IBV_QP_PORT | Mask::IBV_QP_PKEY_INDEX | own
        })
    }

    pub(crate) fn ready_to_receive(self, given: &QpAttr, port_num: u8, peer: Qpn) -> Result<()> {
        use ffi::ibv_access_flags as Access;

        let mut access = Access::IBV_ACCESS_REMOTE_WRITE;
        if given.max_dest_rd_atomic > 0 {
            access |= Access::IBV_ACCESS_REMOTE_READ | Access::IBV_ACCESS_REMOTE_ATOMIC;
        }
        self.modify((State::IBV_QPS_RTR, "RTR"), |attr| {
            attr.qp_access_flags = access.0;
            attr.ah_attr = ah_attr(given, port_num);
            attr.path_mtu = given.path_mtu.into();
            attr.dest_qp_num = peer.0;
            attr.rq_psn = given.rq_psn;
            attr.max_dest_rd_atomic = given.max_dest_rd_atomic;
            attr.min_rnr_timer = MIN_RNR_TIMER;
            Mask::IBV_QP_ACCESS_FLAGS
                | Mask::IBV_QP_AV
                | Mask::IBV_QP_PATH_MTU
                | Mask::IBV_QP_DEST_QPN
                | Mask::IBV_QP_RQ_PSN
                | Mask::IBV_QP_MAX_DEST_RD_ATOMIC
                | Mask::IBV_QP_MIN_RNR_TIMER
        })
    }

    pub(crate) fn ready_to_send(self, given: &QpAttr) -> Result<()> {
        self.modify((State::IBV_QPS_RTS, "RTS"), |attr| {
            attr.sq_psn = given.sq_psn;
            attr.timeout = given.timeout;
            attr.retry_cnt = given.retry_cnt;
            attr.rnr_retry = given.rnr_retry;
            attr.max_rd_atomic = given.max_rd_atomic;
            Mask::IBV_QP_SQ_PSN
                | Mask::IBV_QP_TIMEOUT
                | Mask::IBV_QP_RETRY_CNT
                | Mask::IBV_QP_RNR_RETRY
                | Mask::IBV_QP_MAX_QP_RD_ATOMIC
        })
    }

    /// Takes a UD QP from INIT to RTS.
    pub(crate) fn ready_for_datagrams(self) -> Result<()> {
        self.modify((State::IBV_QPS_RTR, "RTR"), |_| Mask(0))?;
        self.modify((State::IBV_QPS_RTS, "RTS"), |_| Mask::IBV_QP_SQ_PSN)
    }

    pub(crate) fn attach(self, mgid: Gid, mlid: u16) -> Result<()> {
        let Some(qp) = self.raw else { return Ok(()) };
        let gid = ffi::ibv_gid { raw: mgid.0 };
        // SAFETY: `qp` is valid by the invariant, and `gid` outlives the call.
        check(unsafe { ffi::ibv_attach_mcast(qp.as_ptr(), &gid, mlid) }).map_err(|error| {
            let error = error.context(format_args!("cannot attach QP {} to {mgid}", self.qpn));
            error.with_cure("check the device's max_mcast_* limits in `ibv_devinfo -v`")
        })
    }

    pub(crate) fn detach(self, mgid: Gid, mlid: u16) {
        let Some(qp) = self.raw else { return };
        // This fails only if the device is gone, and its attachments with it.
        // SAFETY: `qp` is valid by the invariant, and the GID outlives the call.
        unsafe { ffi::ibv_detach_mcast(qp.as_ptr(), &ffi::ibv_gid { raw: mgid.0 }, mlid) };
    }

    /// Moves it to the error state, which flushes its work requests.
    pub(crate) fn stop(self) {
        // This fails only if the device is gone, which has stopped the QP too.
        let _ = self.modify((State::IBV_QPS_ERR, "ERR"), |_| Mask(0));
    }

    /// Whether a packet has arrived since the receive PSN was set to `first`.
    pub(crate) fn has_received(self, first: u32) -> bool {
        let Some(qp) = self.raw else { return false };
        // SAFETY: Both structures hold only numbers and raw pointers.
        let (mut attr, mut init) = unsafe { (mem::zeroed(), mem::zeroed()) };
        let mask = Mask::IBV_QP_RQ_PSN.0 as i32;
        // SAFETY: `qp` is valid by the invariant, and both structures outlive the call.
        let errno = unsafe { ffi::ibv_query_qp(qp.as_ptr(), &mut attr, mask, &mut init) };
        // A driver that does not report the PSN leaves it zero.
        errno == 0 && attr.rq_psn != 0 && (attr.rq_psn ^ first) & 0xff_ffff != 0
    }

    pub(crate) fn ece(self) -> Option<Ece> {
        let Some(qp) = self.raw else { return self.ece };
        // SAFETY: The structure holds only numbers.
        let mut ece: ffi::ibv_ece = unsafe { mem::zeroed() };
        // SAFETY: `qp` is valid by the invariant, and `ece` outlives the call.
        let errno = unsafe { ffi::ibv_query_ece(qp.as_ptr(), &mut ece) };
        (errno == 0 && ece.vendor_id != 0).then_some(Ece {
            vendor: ece.vendor_id,
            options: ece.options,
        })
    }

    /// Narrows the QP's options to the peer's. Another vendor's mean nothing to it.
    pub(crate) fn agree_ece(self, peer: Ece) -> Result<()> {
        let Some(qp) = self.raw else { return Ok(()) };
        if self.ece().is_none_or(|ours| ours.vendor != peer.vendor) {
            return Ok(());
        }
        let mut ece = ffi::ibv_ece {
            vendor_id: peer.vendor,
            options: peer.options,
            comp_mask: 0,
        };
        // SAFETY: `qp` is valid by the invariant, and `ece` outlives the call.
        check(unsafe { ffi::ibv_set_ece(qp.as_ptr(), &mut ece) })
            .map_err(|error| error.context("ibv_set_ece"))
    }
}

/// For the verbs that return an errno. Some providers negate it.
pub(crate) fn check(errno: i32) -> Result<()> {
    match errno {
        0 => Ok(()),
        _ => Err(Error::from(io::Error::from_raw_os_error(errno.abs()))),
    }
}

/// `path_mtu` in bytes, or 0 if it is not known.
pub(crate) fn mtu(given: &QpAttr) -> usize {
    match given.path_mtu {
        code @ 1..=5 => 128 << code,
        _ => 0,
    }
}

/// The argument of `ibv_create_ah`, for these attributes on that port.
pub fn ah_attr(given: &QpAttr, port_num: u8) -> ffi::ibv_ah_attr {
    ffi::ibv_ah_attr {
        grh: ffi::ibv_global_route {
            dgid: ffi::ibv_gid { raw: given.dgid },
            flow_label: given.flow_label,
            sgid_index: given.sgid_index as u8,
            hop_limit: given.hop_limit,
            traffic_class: given.traffic_class,
        },
        dlid: given.dlid,
        sl: given.sl,
        src_path_bits: given.src_path_bits,
        static_rate: given.static_rate,
        is_global: given.is_global,
        port_num,
    }
}
