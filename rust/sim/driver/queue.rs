// SPDX-License-Identifier: GPL-2.0

//! Queues of a fixed size.

use kernel::prelude::*;
use provider::{Capacity, WorkRing};

pub(crate) struct Fifo<T> {
    slots: KVVec<Option<T>>,
    head: usize,
    len: usize,
}

impl<T> Fifo<T> {
    pub(crate) fn new(capacity: usize) -> Result<Self> {
        let mut slots = KVVec::with_capacity(capacity, GFP_KERNEL)?;
        for _ in 0..capacity {
            slots.push_within_capacity(None)?;
        }
        Ok(Self {
            slots,
            head: 0,
            len: 0,
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_full(&self) -> bool {
        self.len == self.slots.len()
    }

    /// The item that has `index` older ones before it.
    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        (index < self.len).then(|| self.slots[(self.head + index) % self.slots.len()].as_ref())?
    }

    pub(crate) fn push(&mut self, item: T) -> Result {
        if self.is_full() {
            return Err(ENOMEM);
        }
        let tail = (self.head + self.len) % self.slots.len();
        self.slots[tail] = Some(item);
        self.len += 1;
        Ok(())
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        let item = self.slots.get_mut(self.head)?.take()?;
        self.head = (self.head + 1) % self.slots.len();
        self.len -= 1;
        Some(item)
    }

    pub(crate) fn clear(&mut self) {
        while self.pop().is_some() {}
    }
}

/// A send or receive queue.
pub(crate) enum WorkQueue<R: WorkRing> {
    Kernel(Fifo<R::Item>),
    User(R),
}

impl<R: WorkRing> WorkQueue<R> {
    pub(crate) fn new(ring: Option<R>, capacity: Capacity) -> Result<Self> {
        Ok(match ring {
            Some(ring) => Self::User(ring),
            None => Self::Kernel(Fifo::new(capacity.requests as usize)?),
        })
    }

    /// User space can refill its ring as fast as it is emptied, so loops under the lock stop at
    /// this number rather than when the queue is empty.
    pub(crate) fn waiting(&self) -> u32 {
        match self {
            Self::Kernel(fifo) => fifo.len() as u32,
            Self::User(ring) => ring.waiting(),
        }
    }

    pub(crate) fn push(&mut self, request: R::Item) -> Result {
        match self {
            Self::Kernel(fifo) => fifo.push(request),
            Self::User(_) => Err(EINVAL),
        }
    }

    pub(crate) fn pop(&mut self) -> Option<R::Item> {
        match self {
            Self::Kernel(fifo) => fifo.pop(),
            Self::User(ring) => ring.pop(),
        }
    }

    pub(crate) fn clear(&mut self) {
        match self {
            Self::Kernel(fifo) => fifo.clear(),
            Self::User(ring) => ring.clear(),
        }
    }
}
