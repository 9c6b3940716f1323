// SPDX-License-Identifier: GPL-2.0

//! Endpoints, connections, groups and routes, and what they have in common.

pub(crate) mod conn;
pub(crate) mod endpoint;
pub(crate) mod group;
pub(crate) mod route;
mod timeline;

use crate::{
    api::{self, event::Event, Cause, Description, Handle},
    proto::Instant,
    util::{alloc::no_memory, index::Entry},
};
use kernel::prelude::*;
use kext::net::Namespace;
use timeline::Timeline;

/// An object's events are made from its state when they are read, so there is no queue.
pub(crate) trait Object {
    fn bookkeeping(&mut self) -> &mut Bookkeeping;

    fn namespace(&self) -> &Namespace;

    /// When it next has something to do.
    fn timeout(&self) -> Option<Instant>;

    /// It is freed when it has ended and has no event.
    fn state(&self) -> api::State;

    fn describe(&self) -> Description;

    fn has_event(&self) -> bool;

    fn event(&self, handle: Handle) -> Option<Event<'_>>;

    /// Notes that the caller has the event.
    fn consume_event(&mut self);
}

/// What a context keeps of an object.
pub(crate) struct Bookkeeping {
    pub(crate) timeout: Entry<(Instant, Handle)>,
    pub(crate) ready: Entry<u64>,
    pub(crate) timeline: KBox<Timeline>,
}

impl Bookkeeping {
    pub(crate) fn new() -> Result<Self, Cause> {
        Ok(Self {
            timeout: Entry::new()?,
            ready: Entry::new()?,
            timeline: KBox::new(Timeline::new(), GFP_KERNEL_ACCOUNT).map_err(no_memory)?,
        })
    }
}

/// Decides on `CHANGED` events: one when something breaks, and one when all is well again.
#[derive(Default)]
pub(crate) struct Notice {
    fault: Option<Cause>,
    is_fault_told: bool,
    /// A change that breaks nothing.
    change: Option<Cause>,
}

impl Notice {
    pub(crate) fn fault(&self) -> Option<Cause> {
        self.fault
    }

    /// Takes the outcome of a check. What follows from a fault does not replace it.
    pub(crate) fn set(&mut self, outcome: Result<(), Cause>) {
        self.fault = outcome.err().map(|cause| self.fault.unwrap_or(cause));
    }

    /// Has a fault told in place of any other, or takes it back.
    pub(crate) fn overrule(&mut self, fault: Option<Cause>) {
        (self.fault, self.change) = (fault, fault.filter(|_| self.is_fault_told));
    }

    /// Notes a harmless change. If a fault has been told, the news of its end covers that.
    pub(crate) fn change(&mut self, cause: Cause) {
        self.change = Some(cause).filter(|_| !self.is_fault_told);
    }

    pub(crate) fn is_unread(&self) -> bool {
        self.fault.is_some() != self.is_fault_told || self.change.is_some()
    }

    /// For the event.
    pub(crate) fn cause(&self) -> Option<Cause> {
        self.fault.or(self.change)
    }

    pub(crate) fn consume(&mut self) {
        (self.is_fault_told, self.change) = (self.fault.is_some(), None);
    }
}
