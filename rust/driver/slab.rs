// SPDX-License-Identifier: GPL-2.0

//! A file's objects of one type, by handle.

use crate::{abi::Cause, errno::no_memory, users::Account};
use kernel::{prelude::*, sync::Arc};

const SLOT_BITS: u32 = 24;

static_assert!(crate::abi::uapi::MAX_OBJECTS <= 1 << SLOT_BITS);

/// A generation, an object type and a slot, from the high bits to the low.
#[derive(Clone, Copy, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Handle(pub(crate) u64);

impl Handle {
    /// Its `enum ib_accord_object`.
    pub(crate) fn object(self) -> u16 {
        (self.0 as u32 >> SLOT_BITS) as u16
    }

    pub(crate) fn slot(self) -> u32 {
        self.0 as u32 & ((1 << SLOT_BITS) - 1)
    }
}

struct Slot<T> {
    generation: u32,
    next_free: u32,
    value: Option<KBox<T>>,
}

/// `OBJECT` is an `enum ib_accord_object`. The owner applies the file's limit.
pub(crate) struct Slab<T, const OBJECT: u16> {
    slots: KVVec<Slot<T>>,
    /// `slots.len()` if none is free.
    first_free: u32,
    len: usize,
    account: Arc<Account>,
}

impl<T, const OBJECT: u16> Slab<T, OBJECT> {
    pub(crate) fn new(account: &Arc<Account>) -> Self {
        Self {
            slots: KVVec::new(),
            first_free: 0,
            len: 0,
            account: account.clone(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Every slot that may be in use.
    pub(crate) fn slots(&self) -> core::ops::Range<u32> {
        0..self.slots.len() as u32
    }

    fn handle(slot: u32, generation: u32) -> Handle {
        Handle(u64::from(generation) << 32 | u64::from(OBJECT) << SLOT_BITS | u64::from(slot))
    }

    /// The handle of what is in `slot`.
    pub(crate) fn handle_at(&self, slot: u32) -> Option<Handle> {
        let entry = self.slots.get(slot as usize)?;
        (entry.value.is_some()).then(|| Self::handle(slot, entry.generation))
    }

    pub(crate) fn get(&self, handle: Handle) -> Option<&T> {
        let slot = self.slots.get(handle.slot() as usize)?;
        let current = Self::handle(handle.slot(), slot.generation) == handle;
        slot.value.as_deref().filter(|_| current)
    }

    pub(crate) fn get_mut(&mut self, handle: Handle) -> Option<&mut T> {
        self.get(handle)?;
        self.slots
            .get_mut(handle.slot() as usize)?
            .value
            .as_deref_mut()
    }

    /// Adds what `make` makes, which is told its handle. Nothing can fail once `make` is called.
    pub(crate) fn insert(&mut self, make: impl FnOnce(Handle) -> T) -> Result<Handle, Cause> {
        let space = KBox::new_uninit(GFP_KERNEL_ACCOUNT).map_err(no_memory)?;
        let index = self.first_free;
        if index as usize == self.slots.len() {
            let slot = Slot {
                generation: 0,
                next_free: index + 1,
                value: None,
            };
            self.slots
                .push(slot, GFP_KERNEL_ACCOUNT)
                .map_err(no_memory)?;
        }
        let slot = self.slots.get_mut(index as usize).ok_or(Cause::NoMemory)?;
        self.account.take()?;
        let handle = Self::handle(index, slot.generation);
        slot.value = Some(space.write(make(handle)));
        self.first_free = slot.next_free;
        self.len += 1;
        Ok(handle)
    }

    pub(crate) fn remove(&mut self, handle: Handle) -> Option<KBox<T>> {
        self.get(handle)?;
        let slot = self.slots.get_mut(handle.slot() as usize)?;
        slot.generation = slot.generation.wrapping_add(1);
        slot.next_free = core::mem::replace(&mut self.first_free, handle.slot());
        self.len -= 1;
        self.account.give_back(1);
        slot.value.take()
    }
}

impl<T, const OBJECT: u16> Drop for Slab<T, OBJECT> {
    fn drop(&mut self) {
        self.account.give_back(self.len);
    }
}
