// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Objects of libibverbs that destroy themselves.
//!
//! They do not borrow their parents: the structure that holds them drops the children first.

use super::qp::{check, QpRef};
use crate::error::{Error, ErrorKind, Result};
use crate::ffi;
use crate::limit;
use std::ffi::{c_int, CStr};
use std::{io, mem, ptr, ptr::NonNull, slice};

/// Invariant: `ptr` is valid until `destroy`, which only `drop` calls.
pub(crate) struct Owned<T> {
    ptr: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T) -> c_int,
}

// SAFETY: libibverbs' objects are not tied to a thread.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: A shared reference gives only the pointer.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    ///
    /// `ptr` is what the verb `what` has just returned, and `destroy` is its opposite.
    pub(crate) unsafe fn new(
        ptr: *mut T,
        destroy: unsafe extern "C" fn(*mut T) -> c_int,
        what: &str,
    ) -> Result<Self> {
        let Some(ptr) = NonNull::new(ptr) else {
            let error = Error::last(what);
            return Err(
                match error.errno().and_then(|it| limit::of_verb(what, it)) {
                    Some(cure) => error.with_cure(cure),
                    None => error,
                },
            );
        };
        Ok(Self { ptr, destroy })
    }

    pub(crate) fn as_ptr(&self) -> *mut T {
        self.ptr.as_ptr()
    }
}

impl Owned<ffi::ibv_qp> {
    pub(crate) fn lend(&self) -> QpRef<'_> {
        // SAFETY: The QP lives as long as the result.
        unsafe { QpRef::from_raw(self.ptr) }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { (self.destroy)(self.as_ptr()) };
    }
}

pub(crate) fn open_device(name: &str) -> Result<Owned<ffi::ibv_context>> {
    let missing = || {
        Error::new(ErrorKind::Other, "libibverbs does not list the device").with_cure(
            "install libibverbs and its providers (ibverbs-providers), run `modprobe ib_uverbs`, \
             and check `ibv_devices`",
        )
    };
    // Without these, libibverbs would list no device, and might never look for its providers again.
    limit::check_files(3)?;
    let mut count = 0;
    // SAFETY: `count` outlives the call.
    let list = unsafe { ffi::ibv_get_device_list(&mut count) };
    if list.is_null() {
        return Err(missing());
    }
    // SAFETY: The list has `count` devices, each with a name. It is freed last, and an open
    // context does not need it.
    unsafe {
        let is_it = |device: &&*mut ffi::ibv_device| {
            CStr::from_ptr(ffi::ibv_get_device_name(**device)).to_bytes() == name.as_bytes()
        };
        let device = slice::from_raw_parts(list, count as usize)
            .iter()
            .find(is_it);
        let context = device.ok_or_else(missing).and_then(|&device| {
            let context = ffi::ibv_open_device(device);
            Owned::new(context, ffi::ibv_close_device, "ibv_open_device")
        });
        ffi::ibv_free_device_list(list);
        context
    }
}

impl Owned<ffi::ibv_context> {
    pub(crate) fn alloc_pd(&self) -> Result<Owned<ffi::ibv_pd>> {
        // SAFETY: The context is valid, and the verb comes with its opposite.
        unsafe {
            Owned::new(
                ffi::ibv_alloc_pd(self.as_ptr()),
                ffi::ibv_dealloc_pd,
                "ibv_alloc_pd",
            )
        }
    }

    pub(crate) fn create_comp_channel(&self) -> Result<Owned<ffi::ibv_comp_channel>> {
        // SAFETY: The context is valid, and the verb comes with its opposite.
        unsafe {
            let channel = ffi::ibv_create_comp_channel(self.as_ptr());
            Owned::new(
                channel,
                ffi::ibv_destroy_comp_channel,
                "ibv_create_comp_channel",
            )
        }
    }

    pub(crate) fn create_cq(
        &self,
        size: usize,
        channel: Option<&Owned<ffi::ibv_comp_channel>>,
    ) -> Result<Owned<ffi::ibv_cq>> {
        let channel = channel.map_or(ptr::null_mut(), Owned::as_ptr);
        // SAFETY: The context and any channel are valid, and the verb comes with its opposite.
        unsafe {
            let cq = ffi::ibv_create_cq(self.as_ptr(), size as c_int, ptr::null_mut(), channel, 0);
            Owned::new(cq, ffi::ibv_destroy_cq, "ibv_create_cq")
        }
    }
}

/// Registered memory, in slots of one size.
pub(crate) struct Slots {
    // The device loses its access before the memory goes.
    mr: Owned<ffi::ibv_mr>,
    /// Only ever reached through raw pointers, since the device writes to it.
    memory: Vec<u8>,
    pub(crate) size: usize,
    pub(crate) count: usize,
}

impl Slots {
    pub(crate) fn new(pd: &Owned<ffi::ibv_pd>, count: usize, size: usize) -> Result<Self> {
        let mut memory = Vec::new();
        let len = count.saturating_mul(size);
        let reserved = memory.try_reserve_exact(len);
        reserved.map_err(|_| {
            Error::from(io::Error::from_raw_os_error(libc::ENOMEM))
                .context(format_args!("cannot allocate {len} bytes of buffers"))
                .with_cure("check `ulimit -v` and `ulimit -d`, or use fewer and smaller buffers")
        })?;
        memory.resize(len, 0u8);
        let access = ffi::ibv_access_flags::IBV_ACCESS_LOCAL_WRITE.0 as c_int;
        // SAFETY: `pd` is valid, and the memory outlives the region.
        let mr = unsafe {
            let mr = ffi::ibv_reg_mr(pd.as_ptr(), memory.as_mut_ptr().cast(), len, access);
            Owned::new(mr, ffi::ibv_dereg_mr, "ibv_reg_mr")
        }?;
        Ok(Self {
            mr,
            memory,
            size,
            count,
        })
    }

    fn start(&mut self, slot: usize, len: usize) -> *mut u8 {
        assert!(slot < self.count && len <= self.size);
        self.memory.as_mut_ptr().wrapping_add(slot * self.size)
    }

    fn sge(&mut self, slot: usize, len: usize) -> ffi::ibv_sge {
        ffi::ibv_sge {
            addr: self.start(slot, len) as u64,
            length: len as u32,
            // SAFETY: The region is valid.
            lkey: unsafe { (*self.mr.as_ptr()).lkey },
        }
    }

    /// Copies out what a completed receive left in `slot`.
    pub(crate) fn read(&mut self, slot: usize, len: usize) -> Vec<u8> {
        let len = len.min(self.size);
        // SAFETY: `start` checks the range, and the device is done with the slot.
        unsafe { slice::from_raw_parts(self.start(slot, len), len) }.to_vec()
    }

    /// Offers `slot` to a QP or SRQ. `post` is given a valid work request.
    pub(crate) fn receive(
        &mut self,
        slot: usize,
        wr_id: u64,
        post: impl FnOnce(*mut ffi::ibv_recv_wr, *mut *mut ffi::ibv_recv_wr) -> c_int,
    ) -> Result<()> {
        let mut sge = self.sge(slot, self.size);
        let mut wr = ffi::ibv_recv_wr {
            wr_id,
            next: ptr::null_mut(),
            sg_list: &mut sge,
            num_sge: 1,
        };
        check(post(&mut wr, &mut ptr::null_mut())).map_err(|e| e.context("cannot post a receive"))
    }

    /// Sends `data` through `slot`, which no earlier send may be using.
    pub(crate) fn send(
        &mut self,
        qp: &Owned<ffi::ibv_qp>,
        (slot, wr_id): (usize, u64),
        data: &[u8],
        ud: Option<ffi::ud_t>,
    ) -> Result<()> {
        let mut sge = self.sge(slot, data.len());
        // SAFETY: `start` checks the range, and `data` cannot lie in memory that we never lend.
        unsafe {
            (self.start(slot, data.len())).copy_from_nonoverlapping(data.as_ptr(), data.len())
        };
        // SAFETY: The structure holds only numbers and raw pointers.
        let mut wr: ffi::ibv_send_wr = unsafe { mem::zeroed() };
        wr.wr_id = wr_id;
        wr.sg_list = &mut sge;
        // To some devices, an entry of length 0 means 2 GiB.
        wr.num_sge = (!data.is_empty()).into();
        wr.opcode = ffi::ibv_wr_opcode::IBV_WR_SEND;
        if let Some(ud) = ud {
            wr.wr.ud = ud;
        }
        // SAFETY: `qp` is valid, and the work request outlives the call.
        check(unsafe { ffi::ibv_post_send(qp.as_ptr(), &mut wr, &mut ptr::null_mut()) })
    }
}
