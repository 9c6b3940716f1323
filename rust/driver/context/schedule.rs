// SPDX-License-Identifier: GPL-2.0

//! Which of a context's objects have an event, and which a timeout.

use crate::{
    api::Handle,
    object::{Bookkeeping, Object},
    proto::{Instant, Millis},
    util::index::Index,
};

pub(super) struct Schedule {
    timeouts: Index<(Instant, Handle)>,
    /// When the timer is set for.
    armed: Option<Instant>,
    /// The objects that have an event, in the order in which they got it.
    ready: Index<u64>,
    next_turn: u64,
    has_news: bool,
}

impl Schedule {
    pub(super) fn new() -> Self {
        Self {
            timeouts: Index::new(),
            armed: None,
            ready: Index::new(),
            next_turn: 0,
            has_news: false,
        }
    }

    /// Brings the indexes in line with an object.
    pub(super) fn update(&mut self, handle: Handle, object: &mut dyn Object) {
        let (timeout, has_event) = (object.timeout(), object.has_event());
        let bookkeeping = object.bookkeeping();
        let key = timeout.map(|due| (due, handle));
        self.timeouts.set(&mut bookkeeping.timeout, key, handle);
        if !has_event {
            self.withdraw(handle, bookkeeping);
        } else if bookkeeping.ready.key().is_none() {
            self.ready
                .set(&mut bookkeeping.ready, Some(self.next_turn), handle);
            self.next_turn += 1;
            self.has_news = true;
        }
    }

    /// Takes away an object's turn at being read.
    pub(super) fn withdraw(&mut self, handle: Handle, bookkeeping: &mut Bookkeeping) {
        self.ready.set(&mut bookkeeping.ready, None, handle);
    }

    /// Takes an object out of both indexes.
    pub(super) fn forget(&mut self, handle: Handle, bookkeeping: &mut Bookkeeping) {
        self.timeouts.set(&mut bookkeeping.timeout, None, handle);
        self.withdraw(handle, bookkeeping);
    }

    pub(super) fn first_ready(&self) -> Option<Handle> {
        self.ready.first().map(|(_, handle)| handle)
    }

    pub(super) fn first_due(&self, now: Instant) -> Option<Handle> {
        let ((due, _), handle) = self.timeouts.first()?;
        (due <= now).then_some(handle)
    }

    /// The delay to set the timer to, if it is not set early enough.
    pub(super) fn arm(&mut self, now: Instant) -> Option<Millis> {
        let ((due, _), _) = self.timeouts.first()?;
        self.armed.is_none_or(|armed| due < armed).then(|| {
            self.armed = Some(due);
            now.until(due)
        })
    }

    /// Notes that the timer has run.
    pub(super) fn disarm(&mut self) {
        self.armed = None;
    }

    /// Has readers woken for something that is no object's event.
    pub(super) fn add_news(&mut self) {
        self.has_news = true;
    }

    /// Whether an event has come since this was last asked.
    pub(super) fn take_news(&mut self) -> bool {
        core::mem::take(&mut self.has_news)
    }
}
