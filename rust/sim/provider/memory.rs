// SPDX-License-Identifier: GPL-2.0

//! A process's memory, pinned for a memory region.

use core::ops::Range;

use kernel::device::Device;
use kernel::error::from_err_ptr;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::aref::ARef;

use crate::{c, completion::WcStatus};

/// A range of a process's memory. Dropping it may sleep.
///
/// # Invariants
///
/// `umem` is ours to release. `pages` are the kernel's addresses of pages that it pins, for
/// writing if `writable`.
pub struct Umem {
    umem: *mut c::ib_umem,
    pages: KVVec<*mut c_void>,
    /// Where the range starts in the first page.
    start: usize,
    len: usize,
    writable: bool,
    /// Releasing `umem` uses the device.
    _device: ARef<Device>,
}

// SAFETY: Any thread may release a umem, and the pages are used only through `ibdevsim_copy`.
unsafe impl Send for Umem {}
// SAFETY: As for `Send`.
unsafe impl Sync for Umem {}

impl Umem {
    /// Pins memory of the current process.
    ///
    /// # Safety
    ///
    /// `device` is valid.
    pub(crate) unsafe fn pin(
        device: *mut c::ib_device,
        address: usize,
        len: usize,
        access: c_int,
    ) -> Result<Self> {
        // SAFETY: The device is valid, and the core checks the range.
        let umem = from_err_ptr(unsafe { c::ibdevsim_umem_get(device, address, len, access) })?;
        // INVARIANT: We just got `umem`, and there are no pages yet.
        let mut memory = Self {
            umem,
            pages: KVVec::new(),
            start: address % PAGE_SIZE,
            len,
            // SAFETY: `umem` is valid.
            writable: unsafe { (*umem).writable() } != 0,
            // SAFETY: The device is valid, so its count is not zero.
            _device: unsafe { Device::get_device(c::ibdevsim_device(device)) },
        };
        let max = (memory.start + len).div_ceil(PAGE_SIZE);
        memory.pages.reserve(max, GFP_KERNEL)?;
        // SAFETY: There is room for `max` addresses, and the shim says how many it wrote.
        unsafe {
            let count = c::ibdevsim_umem_pages(umem, memory.pages.as_mut_ptr(), max);
            memory.pages.inc_len(count);
        }
        Ok(memory)
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.len
    }

    /// Calls `copy` for each piece of `len` bytes at `offset` that lies in one page, with the
    /// piece's address and its place among those bytes.
    fn pieces(
        &self,
        offset: usize,
        len: usize,
        mut copy: impl FnMut(*mut c_void, Range<usize>),
    ) -> Result<(), WcStatus> {
        if offset.checked_add(len).is_none_or(|end| end > self.len) {
            return Err(WcStatus::Protection);
        }
        let mut done = 0;
        while done < len {
            let at = self.start + offset + done;
            let page = self.pages.get(at / PAGE_SIZE).ok_or(WcStatus::Protection)?;
            let end = len.min(done + PAGE_SIZE - at % PAGE_SIZE);
            copy(page.wrapping_byte_add(at % PAGE_SIZE), done..end);
            done = end;
        }
        Ok(())
    }

    /// Fills `to` from `offset`.
    pub fn read(&self, offset: usize, to: &mut [u8]) -> Result<(), WcStatus> {
        self.pieces(offset, to.len(), |from, range| {
            let to = &mut to[range];
            // SAFETY: The piece lies in a pinned page.
            unsafe { c::ibdevsim_copy(to.as_mut_ptr().cast(), from, to.len()) }
        })
    }

    /// Stores `from` at `offset`.
    pub fn write(&self, offset: usize, from: &[u8]) -> Result<(), WcStatus> {
        if !self.writable {
            return Err(WcStatus::Protection);
        }
        self.pieces(offset, from.len(), |to, range| {
            let from = &from[range];
            // SAFETY: The piece lies in a page that is pinned for writing.
            unsafe { c::ibdevsim_copy(to, from.as_ptr().cast(), from.len()) }
        })
    }
}

impl Drop for Umem {
    fn drop(&mut self) {
        // SAFETY: By the invariant it is ours to release, and its device is still held.
        unsafe { c::ib_umem_release(self.umem) }
    }
}
