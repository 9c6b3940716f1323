// SPDX-License-Identifier: GPL-2.0

//! Objects by number.

use core::ops::RangeInclusive;

use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNodeReservation};

/// The most objects of one kind in an HCA.
pub(crate) const MAX_OBJECTS: u32 = 1 << 16;

/// An object on its way into a table. It is made before the lock is taken and, if the table has
/// no room, dropped after the lock is released, since either may sleep.
pub(crate) struct Reserved<T>(Option<(T, RBTreeNodeReservation<u32, T>)>);

impl<T> Reserved<T> {
    pub(crate) fn new(object: T) -> Result<Self> {
        Ok(Self(Some((
            object,
            RBTreeNodeReservation::new(GFP_KERNEL)?,
        ))))
    }
}

/// Numbers are handed out in a cycle, so that a stale one names nothing for as long as possible.
pub(crate) struct Table<T> {
    objects: RBTree<u32, T>,
    len: u32,
    numbers: RangeInclusive<u32>,
    step: u32,
    next: u32,
}

impl<T> Table<T> {
    /// `numbers` must have more than [`MAX_OBJECTS`] steps.
    pub(crate) fn with_numbers(numbers: RangeInclusive<u32>, step: u32, first: u32) -> Self {
        Self {
            objects: RBTree::new(),
            len: 0,
            numbers,
            step,
            next: first,
        }
    }

    pub(crate) fn new() -> Self {
        Self::with_numbers(1..=u32::MAX, 1, 1)
    }

    pub(crate) fn insert(&mut self, new: &mut Reserved<T>) -> Result<u32> {
        loop {
            let number = self.next;
            let next = number
                .checked_add(self.step)
                .filter(|next| self.numbers.contains(next));
            self.next = next.unwrap_or(*self.numbers.start());
            if self.get(number).is_none() {
                return self.insert_at(number, new);
            }
        }
    }

    pub(crate) fn insert_at(&mut self, number: u32, new: &mut Reserved<T>) -> Result<u32> {
        if self.get(number).is_some() {
            return Err(EBUSY);
        }
        let (object, node) = new.0.take_if(|_| self.len < MAX_OBJECTS).ok_or(ENOMEM)?;
        self.objects.insert(node.into_node(number, object));
        self.len += 1;
        Ok(number)
    }

    /// The caller drops the object once it has released the lock.
    #[must_use]
    pub(crate) fn remove(&mut self, number: u32) -> Option<T> {
        self.objects.remove(&number).inspect(|_| self.len -= 1)
    }

    pub(crate) fn get(&self, number: u32) -> Option<&T> {
        self.objects.get(&number)
    }

    pub(crate) fn get_mut(&mut self, number: u32) -> Option<&mut T> {
        self.objects.get_mut(&number)
    }

    /// The lowest number in use that is at least `number`.
    pub(crate) fn first_from(&self, number: u32) -> Option<u32> {
        Some(*self.objects.cursor_lower_bound(&number)?.current().0)
    }
}
