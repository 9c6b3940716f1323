// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Moving a QP through its states.

use crate::addr::Gid;
use crate::error::{Error, ErrorKind, Result};
use crate::ffi;
use accord_abi::{uapi, Cause};
use ffi::{ibv_qp_attr_mask as Mask, ibv_qp_state as State};
use ibaccord_engine::Qpn;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{ffi::CStr, io, marker::PhantomData, mem, ptr::NonNull};

/// What `ibv_modify_qp` and `ibv_create_ah` need, in their own encodings.
pub type QpAttr = uapi::ib_accord_qp_attr;

/// A sender that finds no receive posted waits 5.12 ms.
const MIN_RNR_TIMER: u8 = 18;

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
    /// That of the `ibv_qp`, even once it is gone; or 0.
    address: usize,
    lent: PhantomData<&'a ffi::ibv_qp>,
}

impl QpRef<'_> {
    /// A QP of libibverbs, whose states the library is to set.
    ///
    /// # Safety
    ///
    /// `qp` comes from libibverbs, and is not destroyed while the result lives.
    pub unsafe fn from_raw(qp: NonNull<ffi::ibv_qp>) -> Self {
        // SAFETY: The caller vouches for `qp`.
        let (qpn, srq) = unsafe { ((*qp.as_ptr()).qp_num, (*qp.as_ptr()).srq) };
        Self {
            raw: Some(qp),
            address: qp.as_ptr() as usize,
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
            address: 0,
            lent: PhantomData,
        }
    }

    /// A QP that was lent from `address`, and that its owner has destroyed too early.
    pub fn destroyed(qpn: Qpn, address: usize) -> Self {
        Self {
            address,
            ..Self::number(qpn, false, None)
        }
    }

    pub(crate) fn address(self) -> usize {
        self.address
    }

    /// Whether it is a UD QP, or else an RC QP. A number has either type.
    pub(crate) fn has_type(self, is_datagram: bool) -> bool {
        use ffi::ibv_qp_type::{IBV_QPT_RC, IBV_QPT_UD};

        let wanted = if is_datagram { IBV_QPT_UD } else { IBV_QPT_RC };
        // SAFETY: `qp` is valid by the invariant.
        (self.raw).is_none_or(|qp| unsafe { (*qp.as_ptr()).qp_type } == wanted)
    }

    /// Whether it is on the device of this name. A number is on every device.
    pub(crate) fn is_on(self, device: &str) -> bool {
        self.raw.is_none_or(|qp| {
            // SAFETY: `qp` is valid by the invariant, and keeps its context and device alive.
            let name = unsafe {
                let device = (*(*qp.as_ptr()).context).device;
                CStr::from_ptr(ffi::ibv_get_device_name(device))
            };
            name.to_bytes() == device.as_bytes()
        })
    }

    /// Fails if the QP is real, and could not take this path.
    pub(crate) fn check_path(self, given: &QpAttr) -> Result<()> {
        self.raw.map_or(Ok(()), |_| check_ah_attr(given))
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

    /// Whether it has been beyond INIT, by the state that libibverbs last set.
    pub(crate) fn is_used(self) -> bool {
        let Some(qp) = self.raw else { return false };
        // SAFETY: `qp` is valid by the invariant. A supplier may lend it in another thread too.
        let state = unsafe { AtomicU32::from_ptr(&raw mut (*qp.as_ptr()).state) }.load(Relaxed);
        !matches!(state, State::IBV_QPS_RESET | State::IBV_QPS_INIT)
    }

    /// From any state to INIT. A Q_Key makes it the step of a UD QP.
    ///
    /// irdma takes RESET for ERR, and then fails this with `EINVAL`.
    pub(crate) fn modify_init(
        self,
        port_num: u8,
        pkey_index: u16,
        qkey: Option<u32>,
    ) -> Result<()> {
        if self.is_used() {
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

    pub(crate) fn modify_rtr(
        self,
        given: &QpAttr,
        port_num: u8,
        peer: Qpn,
        min_rnr_timer: Option<u8>,
    ) -> Result<()> {
        use ffi::ibv_access_flags as Access;

        self.check_path(given)?;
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
            attr.min_rnr_timer = min_rnr_timer.unwrap_or(MIN_RNR_TIMER);
            Mask::IBV_QP_ACCESS_FLAGS
                | Mask::IBV_QP_AV
                | Mask::IBV_QP_PATH_MTU
                | Mask::IBV_QP_DEST_QPN
                | Mask::IBV_QP_RQ_PSN
                | Mask::IBV_QP_MAX_DEST_RD_ATOMIC
                | Mask::IBV_QP_MIN_RNR_TIMER
        })
    }

    pub(crate) fn modify_rts(self, given: &QpAttr) -> Result<()> {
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
    pub(crate) fn modify_ud_rts(self) -> Result<()> {
        self.modify((State::IBV_QPS_RTR, "RTR"), |_| Mask(0))?;
        self.modify((State::IBV_QPS_RTS, "RTS"), |_| Mask::IBV_QP_SQ_PSN)
    }

    pub(crate) fn attach(self, mgid: Gid, mlid: u16) -> Result<()> {
        let Some(qp) = self.raw else { return Ok(()) };
        let gid = ffi::ibv_gid { raw: mgid.0 };
        // SAFETY: `qp` is valid by the invariant, and `gid` outlives the call.
        check(unsafe { ffi::ibv_attach_mcast(qp.as_ptr(), &gid, mlid) }).map_err(|error| {
            let error = error.context(format_args!("cannot attach QP {} to {mgid}", self.qpn));
            match error.errno() {
                Some(libc::EOPNOTSUPP) => error
                    .context("the device cannot receive multicast, as its driver attaches no QPs")
                    .with_cure("join send-only, or receive with a UDP socket"),
                _ => error.with_cure("check the device's max_mcast_* limits in `ibv_devinfo -v`"),
            }
        })
    }

    pub(crate) fn detach(self, mgid: Gid, mlid: u16) {
        let Some(qp) = self.raw else { return };
        // This fails only if the device is gone, and its attachments with it.
        // SAFETY: `qp` is valid by the invariant, and the GID outlives the call.
        unsafe { ffi::ibv_detach_mcast(qp.as_ptr(), &ffi::ibv_gid { raw: mgid.0 }, mlid) };
    }

    /// Moves it to the error state, which flushes its work requests.
    pub(crate) fn modify_err(self) {
        // This fails only if the device is gone, which has stopped the QP too.
        let _ = self.modify((State::IBV_QPS_ERR, "ERR"), |_| Mask(0));
    }

    fn query(self, mask: Mask) -> Option<ffi::ibv_qp_attr> {
        let qp = self.raw?;
        // SAFETY: Both structures hold only numbers and raw pointers.
        let (mut attr, mut init) = unsafe { (mem::zeroed(), mem::zeroed()) };
        // SAFETY: `qp` is valid by the invariant, and both structures outlive the call.
        let errno = unsafe { ffi::ibv_query_qp(qp.as_ptr(), &mut attr, mask.0 as i32, &mut init) };
        (errno == 0).then_some(attr)
    }

    /// Whether a packet has arrived since the receive PSN was set to `first`.
    pub(crate) fn has_received(self, first: u32) -> bool {
        let psn = self.query(Mask::IBV_QP_RQ_PSN).map(|attr| attr.rq_psn);
        // A driver that does not report the PSN leaves it zero.
        psn.is_some_and(|psn| psn != 0 && (psn ^ first) & 0xff_ffff != 0)
    }

    /// Whether the device has stopped it, or its send queue.
    pub(crate) fn has_failed(self) -> bool {
        let state = self.query(Mask::IBV_QP_STATE).map(|attr| attr.qp_state);
        matches!(state, Some(State::IBV_QPS_SQE | State::IBV_QPS_ERR))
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
        match check(unsafe { ffi::ibv_set_ece(qp.as_ptr(), &mut ece) }) {
            // mlx5 names its vendor even where the card has no ECE.
            Err(error) if error.errno() != Some(libc::EOPNOTSUPP) => {
                Err(error.context("ibv_set_ece"))
            }
            _ => Ok(()),
        }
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
pub(crate) fn mtu_bytes(given: &QpAttr) -> usize {
    match given.path_mtu {
        // 6 and 7 are Omni-Path's.
        code @ 1..=6 => 128 << code,
        7 => 10240,
        _ => 0,
    }
}

/// Fails if libibverbs cannot express these address attributes.
pub fn check_ah_attr(given: &QpAttr) -> Result<()> {
    let index = given.sgid_index;
    if index <= u8::MAX.into() {
        return Ok(());
    }
    let message =
        format!("the source GID has index {index}, and libibverbs can name only 0 to 255");
    Err(
        Error::new(ErrorKind::Cause(Cause::NoGid), message).with_cure(
            "use another source address, or remove others from the device and add this one again",
        ),
    )
}

/// The argument of `ibv_create_ah`, for these attributes on that port.
///
/// If [`check_ah_attr`] fails, the result has port 0, which every verb refuses.
pub fn ah_attr(given: &QpAttr, port_num: u8) -> ffi::ibv_ah_attr {
    let sgid_index = u8::try_from(given.sgid_index);
    ffi::ibv_ah_attr {
        grh: ffi::ibv_global_route {
            dgid: ffi::ibv_gid { raw: given.dgid },
            flow_label: given.flow_label,
            sgid_index: sgid_index.unwrap_or(0),
            hop_limit: given.hop_limit,
            traffic_class: given.traffic_class,
        },
        dlid: given.dlid,
        sl: given.sl,
        src_path_bits: given.src_path_bits,
        static_rate: given.static_rate,
        is_global: given.is_global,
        port_num: sgid_index.map_or(0, |_| port_num),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mtu_code_has_its_size() {
        let of = |path_mtu| {
            mtu_bytes(&QpAttr {
                path_mtu,
                ..QpAttr::default()
            })
        };
        assert_eq!([0, 1, 5, 6, 7, 8].map(of), [0, 256, 4096, 8192, 10240, 0]);
    }
}
