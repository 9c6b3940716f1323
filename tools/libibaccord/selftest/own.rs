// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A supplier such as a program with verbs code of its own would write. It reuses its QPs.

use ibaccord::{ffi, Need, QpRef, Result, Supplier};
use std::ptr::{self, NonNull};
use std::{ffi::CStr, mem, slice};

/// Its objects live until the process ends.
pub struct Own {
    pd: *mut ffi::ibv_pd,
    cq: *mut ffi::ibv_cq,
    mr: *mut ffi::ibv_mr,
    /// Every QP that it has made.
    pub made: Vec<NonNull<ffi::ibv_qp>>,
    spare: Vec<NonNull<ffi::ibv_qp>>,
    /// Each method that was called, with the state that the QP had.
    pub calls: Vec<(&'static str, ffi::ibv_qp_state::Type)>,
}

impl Own {
    pub fn new() -> Self {
        Self {
            pd: ptr::null_mut(),
            cq: ptr::null_mut(),
            mr: ptr::null_mut(),
            made: Vec::new(),
            spare: Vec::new(),
            calls: Vec::new(),
        }
    }

    /// A QP in RESET, on the device with this name.
    pub fn create_qp(
        &mut self,
        device: &str,
        kind: ffi::ibv_qp_type::Type,
    ) -> NonNull<ffi::ibv_qp> {
        if self.pd.is_null() {
            self.open(device);
        }
        // SAFETY: All zeros is a valid start, and the PD and CQ are valid.
        let qp = unsafe {
            let mut init: ffi::ibv_qp_init_attr = mem::zeroed();
            (init.send_cq, init.recv_cq, init.qp_type) = (self.cq, self.cq, kind);
            (init.cap.max_send_wr, init.cap.max_send_sge) = (1, 1);
            (init.cap.max_recv_wr, init.cap.max_recv_sge) = (1, 1);
            NonNull::new(ffi::ibv_create_qp(self.pd, &mut init)).unwrap()
        };
        self.made.push(qp);
        qp
    }

    fn open(&mut self, name: &str) {
        let mut count = 0;
        let buffer = Vec::leak(vec![0u8; 64]).as_mut_ptr();
        // SAFETY: Each pointer is checked before it is used, and nothing is ever freed.
        unsafe {
            let list = ffi::ibv_get_device_list(&mut count);
            assert!(!list.is_null());
            let mut devices = slice::from_raw_parts(list, count as usize).iter();
            let named = |d: &&_| CStr::from_ptr(ffi::ibv_get_device_name(**d)).to_str() == Ok(name);
            let context = ffi::ibv_open_device(*devices.find(named).unwrap());
            assert!(!context.is_null());
            self.pd = ffi::ibv_alloc_pd(context);
            self.cq = ffi::ibv_create_cq(context, 16, ptr::null_mut(), ptr::null_mut(), 0);
            assert!(!self.pd.is_null() && !self.cq.is_null());
            let access = ffi::ibv_access_flags::IBV_ACCESS_LOCAL_WRITE.0 as i32;
            self.mr = ffi::ibv_reg_mr(self.pd, buffer.cast(), 64, access);
            assert!(!self.mr.is_null());
        }
    }

    /// The message in the next completion that is no flush, if there is one.
    pub fn received(&mut self) -> Option<Vec<u8>> {
        // SAFETY: The CQ and the region are valid, and the completion says how much was written.
        unsafe {
            let mut wc: ffi::ibv_wc = mem::zeroed();
            while ffi::ibv_poll_cq(self.cq, 1, &mut wc) == 1 {
                if wc.status != ffi::ibv_wc_status::IBV_WC_WR_FLUSH_ERR {
                    assert_eq!(wc.status, ffi::ibv_wc_status::IBV_WC_SUCCESS);
                    let data = slice::from_raw_parts((*self.mr).addr.cast(), wc.byte_len as usize);
                    return Some(data.to_vec());
                }
            }
            None
        }
    }

    /// Posts a SEND of no bytes.
    pub fn send_nothing(qp: NonNull<ffi::ibv_qp>) {
        // SAFETY: QPs are never destroyed, and the request outlives the call.
        let result = unsafe {
            let mut wr: ffi::ibv_send_wr = mem::zeroed();
            wr.opcode = ffi::ibv_wr_opcode::IBV_WR_SEND;
            ffi::ibv_post_send(qp.as_ptr(), &mut wr, &mut ptr::null_mut())
        };
        assert_eq!(result, 0);
    }

    pub fn state(qp: NonNull<ffi::ibv_qp>) -> ffi::ibv_qp_state::Type {
        // SAFETY: QPs are never destroyed.
        unsafe { qp.as_ref() }.state
    }
}

impl Supplier for Own {
    type Qp = NonNull<ffi::ibv_qp>;

    fn supply(&mut self, need: &Need<'_>) -> Result<Self::Qp> {
        let kind = match need.qkey {
            Some(_) => ffi::ibv_qp_type::IBV_QPT_UD,
            None => ffi::ibv_qp_type::IBV_QPT_RC,
        };
        let spare = self.spare.pop();
        let qp = spare.unwrap_or_else(|| self.create_qp(&need.port.name, kind));
        self.calls.push(("supply", Self::state(qp)));
        Ok(qp)
    }

    fn lend<'a>(&'a self, qp: &'a Self::Qp) -> QpRef<'a> {
        // SAFETY: QPs are never destroyed, and only the library modifies them.
        unsafe { QpRef::from_raw(*qp) }
    }

    fn post_receives(&mut self, qp: &mut Self::Qp) -> Result<()> {
        self.calls.push(("post_receives", Self::state(*qp)));
        // SAFETY: The QP and the region are valid, and the request outlives the call.
        unsafe {
            let mut sge = ffi::ibv_sge {
                addr: (*self.mr).addr as u64,
                length: 64,
                lkey: (*self.mr).lkey,
            };
            let mut wr: ffi::ibv_recv_wr = mem::zeroed();
            (wr.sg_list, wr.num_sge) = (&mut sge, 1);
            assert_eq!(
                ffi::ibv_post_recv(qp.as_ptr(), &mut wr, &mut ptr::null_mut()),
                0
            );
        }
        Ok(())
    }

    fn retire(&mut self, qp: &mut Self::Qp) {
        self.calls.push(("retire", Self::state(*qp)));
    }

    fn take_back(&mut self, qp: Self::Qp) {
        self.calls.push(("take_back", Self::state(qp)));
        self.spare.push(qp);
    }
}
