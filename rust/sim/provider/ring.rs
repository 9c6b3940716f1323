// SPDX-License-Identifier: GPL-2.0

//! Rings in memory that a process maps. The process can write any of it at any time, so the
//! kernel keeps its own copy of the geometry and of its index, and masks the other index.

use core::mem::offset_of;
use core::ptr::NonNull;

use kernel::error::to_result;
use kernel::page::{PAGE_SHIFT, PAGE_SIZE};
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Relaxed, Release};
use kernel::sync::Arc;
use kernel::types::Opaque;

use crate::c;

const HEADER: usize = size_of::<c::rxe_queue_buf>();
const PRODUCER: usize = offset_of!(c::rxe_queue_buf, producer_index);
const CONSUMER: usize = offset_of!(c::rxe_queue_buf, consumer_index);

/// # Invariants
///
/// `base` is `size` bytes from `vmalloc_user`, ours to free, and `size` is at least [`HEADER`].
struct Pages {
    base: NonNull<c_void>,
    size: usize,
}

// SAFETY: The memory is used only through atomics and `ibdevsim_copy`.
unsafe impl Send for Pages {}
// SAFETY: As for `Send`.
unsafe impl Sync for Pages {}

impl Pages {
    fn word<const AT: usize>(&self) -> &Atomic<u32> {
        const { assert!(AT % 4 == 0 && AT < HEADER) };
        // SAFETY: The word is aligned, lies in the header, and is only ever used atomically.
        unsafe { Atomic::from_ptr(self.base.as_ptr().byte_add(AT).cast()) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: By the invariant. A process that still maps the pages holds them itself.
        unsafe { c::vfree(self.base.as_ptr()) }
    }
}

#[repr(C)]
struct Entry {
    entry: Opaque<c::rdma_user_mmap_entry>,
    pages: Arc<Pages>,
}

/// A ring's place among the offsets that a process may map.
///
/// # Invariants
///
/// The entry is the start of a `KBox<Entry>`, and is inserted in a context that is still alive.
pub(crate) struct Mapping(*mut c::rdma_user_mmap_entry);

impl Mapping {
    /// What the process passes to `mmap`.
    pub(crate) fn info(&self) -> c::mminfo {
        // SAFETY: By the invariant the entry is valid, and these fields are fixed by now.
        let (first, count) = unsafe { ((*self.0).start_pgoff, (*self.0).npages) };
        c::mminfo {
            offset: (first as u64) << PAGE_SHIFT,
            size: (count << PAGE_SHIFT) as u32,
            pad: 0,
        }
    }

    /// # Safety
    ///
    /// Only for `ib_device_ops`.
    pub(crate) unsafe extern "C" fn mmap(
        context: *mut c::ib_ucontext,
        vma: *mut c::vm_area_struct,
    ) -> c_int {
        // SAFETY: The core passes a valid context and area. Every entry of the context starts
        // an `Entry`, which the reference keeps, and the core has checked the area's size.
        unsafe {
            let entry = c::rdma_user_mmap_entry_get(context, vma);
            if entry.is_null() {
                return EINVAL.to_errno();
            }
            let pages: &Pages = &(*entry.cast::<Entry>()).pages;
            let result = c::remap_vmalloc_range(vma, pages.base.as_ptr(), 0);
            c::rdma_user_mmap_entry_put(entry);
            result
        }
    }

    /// # Safety
    ///
    /// Only for `ib_device_ops`.
    pub(crate) unsafe extern "C" fn free(entry: *mut c::rdma_user_mmap_entry) {
        // SAFETY: The last reference to the box that `Ring::new` leaked is gone.
        drop(unsafe { KBox::from_raw(entry.cast::<Entry>()) });
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { c::rdma_user_mmap_entry_remove(self.0) }
    }
}

/// One end of a ring. Dropping it may sleep.
///
/// # Invariants
///
/// `pages` has room for `mask + 1` slots of `slot_size` bytes after its header, and `index` is
/// at most `mask`.
pub(crate) struct Ring {
    pages: Arc<Pages>,
    slot_size: usize,
    mask: u32,
    index: u32,
}

impl Ring {
    /// A ring that holds at least `entries` of `entry_size` bytes.
    ///
    /// # Safety
    ///
    /// `context` is valid until the mapping is dropped.
    pub(crate) unsafe fn new(
        context: *mut c::ib_ucontext,
        entries: u32,
        entry_size: usize,
    ) -> Result<(Self, Mapping)> {
        // One slot stays empty, to tell a full ring from an empty one.
        let slots = entries
            .checked_add(1)
            .and_then(u32::checked_next_power_of_two);
        let slots = slots.ok_or(EINVAL)?;
        let slot_size = entry_size.next_power_of_two();
        let size = slot_size.checked_mul(slots as usize).ok_or(EINVAL)?;
        let size = (HEADER + size).next_multiple_of(PAGE_SIZE);
        // SAFETY: It has no requirements.
        let base = NonNull::new(unsafe { c::ibdevsim_vmalloc_user(size) }).ok_or(ENOMEM)?;
        // INVARIANT: Just allocated.
        let pages = Arc::new(Pages { base, size }, GFP_KERNEL)?;
        let log2_size = pages.word::<{ offset_of!(c::rxe_queue_buf, log2_elem_size) }>();
        log2_size.store(slot_size.ilog2(), Relaxed);
        let mask = pages.word::<{ offset_of!(c::rxe_queue_buf, index_mask) }>();
        mask.store(slots - 1, Relaxed);

        let entry = Entry {
            entry: Opaque::zeroed(),
            pages: pages.clone(),
        };
        let entry = KBox::into_raw(KBox::new(entry, GFP_KERNEL)?).cast();
        // SAFETY: The context is valid. If it takes the entry, `Mapping::free` frees it.
        to_result(unsafe { c::rdma_user_mmap_entry_insert(context, entry, pages.size) })
            // SAFETY: It did not take it.
            .inspect_err(|_| unsafe { Mapping::free(entry) })?;
        // INVARIANT: Both by the steps above.
        let ring = Self {
            pages,
            slot_size,
            mask: slots - 1,
            index: 0,
        };
        Ok((ring, Mapping(entry)))
    }

    pub(crate) fn capacity(&self) -> u32 {
        self.mask
    }

    /// The address of `len` bytes at `offset` in the current slot, if they fit there.
    fn place(&self, offset: usize, len: usize) -> Option<*mut c_void> {
        let at = HEADER + self.index as usize * self.slot_size + offset;
        (offset + len <= self.slot_size).then(|| self.pages.base.as_ptr().wrapping_byte_add(at))
    }

    /// For the consumer: how many entries wait.
    pub(crate) fn waiting(&self) -> u32 {
        let producer = self.pages.word::<PRODUCER>().load(Acquire);
        producer.wrapping_sub(self.index) & self.mask
    }

    /// For the consumer: copies out a part of the oldest entry.
    pub(crate) fn read(&self, offset: usize, to: &mut [u8]) -> Option<()> {
        let from = self.place(offset, to.len())?;
        // SAFETY: By the invariant the slot lies in the pages.
        unsafe { c::ibdevsim_copy(to.as_mut_ptr().cast(), from, to.len()) };
        Some(())
    }

    /// For the consumer: gives `count` slots back.
    pub(crate) fn consume(&mut self, count: u32) {
        self.index = self.index.wrapping_add(count) & self.mask;
        self.pages.word::<CONSUMER>().store(self.index, Release);
    }

    /// For the producer: adds an entry, unless the ring is full.
    pub(crate) fn produce(&mut self, entry: &[u8]) -> Option<()> {
        let next = (self.index + 1) & self.mask;
        if next == self.pages.word::<CONSUMER>().load(Acquire) & self.mask {
            return None;
        }
        let to = self.place(0, entry.len())?;
        // SAFETY: By the invariant the slot lies in the pages.
        unsafe { c::ibdevsim_copy(to, entry.as_ptr().cast(), entry.len()) };
        self.index = next;
        self.pages.word::<PRODUCER>().store(next, Release);
        Some(())
    }
}
