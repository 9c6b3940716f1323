// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use kernel::prelude::*;
use provider::{Completion, CompletionRing, CqNotify, Event, Handle};

use crate::{queue::Fifo, schedule::EventQueue};

enum Entries {
    Kernel(Fifo<Completion>),
    User(CompletionRing),
}

pub(crate) struct Cq {
    pub(crate) events: EventQueue,
    entries: Entries,
    armed: Option<CqNotify>,
    /// A CQ that has overflowed takes nothing more.
    overflowed: bool,
}

impl Cq {
    pub(crate) fn new(handle: Handle, size: u32, ring: Option<CompletionRing>) -> Result<Self> {
        Ok(Self {
            events: EventQueue::new(handle)?,
            entries: match ring {
                Some(ring) => Entries::User(ring),
                None => Entries::Kernel(Fifo::new(size as usize)?),
            },
            armed: None,
            overflowed: false,
        })
    }

    /// Adds an entry, and returns the event that this raises.
    pub(crate) fn push(&mut self, completion: Completion, solicited: bool) -> Option<Event> {
        if self.overflowed {
            return None;
        }
        self.overflowed = match &mut self.entries {
            Entries::Kernel(fifo) => fifo.push(completion).is_err(),
            Entries::User(ring) => !ring.push(&completion),
        };
        if self.overflowed {
            return Some(Event::CqError);
        }
        let woken = self.armed.take_if(|arm| solicited || *arm == CqNotify::Any);
        woken.map(|_| Event::Completion)
    }

    pub(crate) fn poll(&mut self) -> Option<Completion> {
        match &mut self.entries {
            Entries::Kernel(fifo) => fifo.pop(),
            Entries::User(_) => None,
        }
    }

    /// Says whether there are entries to poll already.
    pub(crate) fn arm(&mut self, arm: CqNotify) -> bool {
        self.armed = self.armed.max(Some(arm));
        matches!(&self.entries, Entries::Kernel(fifo) if fifo.len() != 0)
    }
}
