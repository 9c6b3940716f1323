// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use kernel::prelude::*;
use provider::{Capacity, Handle, PdId, RecvRing, SrqAttr};

use crate::{queue::WorkQueue, schedule::EventQueue};

pub(crate) struct Srq {
    pub(crate) events: EventQueue,
    pub(crate) pd: PdId,
    pub(crate) attr: SrqAttr,
    pub(crate) queue: WorkQueue<RecvRing>,
}

impl Srq {
    pub(crate) fn new(
        handle: Handle,
        pd: PdId,
        capacity: Capacity,
        ring: Option<RecvRing>,
    ) -> Result<Self> {
        Ok(Self {
            events: EventQueue::new(handle)?,
            pd,
            attr: SrqAttr { capacity, limit: 0 },
            queue: WorkQueue::new(ring, capacity)?,
        })
    }

    pub(crate) fn set_limit(&mut self, limit: u32) -> Result {
        if limit > self.attr.capacity.requests {
            return Err(EINVAL);
        }
        self.attr.limit = limit;
        Ok(())
    }

    /// Whether it has fallen below its limit, which then no longer applies.
    pub(crate) fn trip_limit(&mut self) -> bool {
        let below = self.queue.waiting() < self.attr.limit;
        if below {
            self.attr.limit = 0;
        }
        below
    }
}
