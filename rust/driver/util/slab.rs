// SPDX-License-Identifier: GPL-2.0

//! A file's objects of one type, by handle.

use super::alloc::no_memory;
use crate::api::{Cause, Handle, Kind};
use kernel::prelude::*;

struct Slot<T> {
    generation: u32,
    next_free: u32,
    value: Option<KBox<T>>,
}

/// Its owner applies the limits.
pub(crate) struct Slab<T> {
    slots: KVVec<Slot<T>>,
    /// `slots.len()` if none is free.
    first_free: u32,
    kind: Kind,
}

impl<T> Slab<T> {
    pub(crate) fn new(kind: Kind) -> Self {
        Self {
            slots: KVVec::new(),
            first_free: 0,
            kind,
        }
    }

    /// Every slot that may be in use.
    pub(crate) fn slots(&self) -> core::ops::Range<u32> {
        0..self.slots.len() as u32
    }

    /// The handle of what is in `slot`.
    pub(crate) fn handle_at(&self, slot: u32) -> Option<Handle> {
        let entry = self.slots.get(slot as usize)?;
        (entry.value.is_some()).then(|| Handle::new(self.kind, slot, entry.generation))
    }

    pub(crate) fn get(&self, handle: Handle) -> Option<&T> {
        let slot = self.slots.get(handle.slot() as usize)?;
        let current = Handle::new(self.kind, handle.slot(), slot.generation) == handle;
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
        let handle = Handle::new(self.kind, index, slot.generation);
        slot.value = Some(space.write(make(handle)));
        self.first_free = slot.next_free;
        Ok(handle)
    }

    pub(crate) fn remove(&mut self, handle: Handle) -> Option<KBox<T>> {
        self.get(handle)?;
        let slot = self.slots.get_mut(handle.slot() as usize)?;
        slot.generation = slot.generation.wrapping_add(1);
        slot.next_free = core::mem::replace(&mut self.first_free, handle.slot());
        slot.value.take()
    }
}
