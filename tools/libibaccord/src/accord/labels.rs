// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What goes with each event of a handle: the caller's own pointer, and a count.

use crate::error::Result;
use crate::event::{Delivery, Event};
use crate::{handle::Handle, sys::ioctl::Group};
use accord_abi::Cause;
use std::collections::{HashMap, VecDeque};

#[derive(Default)]
struct Label {
    user_data: u64,
    /// It is the listener's, and the caller has yet to hear of the request.
    is_inherited: bool,
    events: u64,
}

/// One for each endpoint, and for each other object until its last event has been returned.
#[derive(Default)]
pub(super) struct Labels {
    all: HashMap<Handle, Label>,
    /// The group of each `MulticastSent` that is queued.
    pub(super) sent_to: VecDeque<Option<Group>>,
}

impl Labels {
    pub(super) fn get(&self, handle: impl Into<Handle>) -> Result<u64> {
        let label = self.all.get(&handle.into()).ok_or(Cause::BadHandle)?;
        Ok(label.user_data)
    }

    /// That of a handle, or 0 if it has ended.
    pub(super) fn of(&self, handle: impl Into<Handle>) -> u64 {
        self.all.get(&handle.into()).map_or(0, |it| it.user_data)
    }

    pub(super) fn set(&mut self, handle: impl Into<Handle>, user_data: u64) {
        let label = self.all.entry(handle.into()).or_default();
        (label.user_data, label.is_inherited) = (user_data, false);
    }

    /// Whether the caller has not made it, named it or had an event of it.
    pub(super) fn is_unknown(&self, handle: impl Into<Handle>) -> bool {
        let label = self.all.get(&handle.into());
        label.is_none_or(|label| label.is_inherited)
    }

    /// Gives a connection's pointer, which is its endpoint's if the connection is new.
    pub(super) fn inherit(&mut self, conn: Handle, endpoint: Handle) -> u64 {
        if let Some(label) = self.all.get(&conn) {
            return label.user_data;
        }
        let label = Label {
            user_data: self.of(endpoint),
            is_inherited: true,
            events: 0,
        };
        self.all.entry(conn).or_insert(label).user_data
    }

    pub(super) fn remove(&mut self, handle: impl Into<Handle>) {
        self.all.remove(&handle.into());
    }

    pub(super) fn deliver(&mut self, mut event: Event) -> Delivery {
        let handle = match event {
            Event::MulticastSent { .. } => self.sent_to.pop_front().flatten().map(Handle::from),
            _ => event.handle(),
        };
        let label = handle.and_then(|handle| self.all.get_mut(&handle));
        let (user_data, sequence) = label.map_or((0, 0), |label| {
            (label.is_inherited, label.events) = (false, label.events + 1);
            (label.user_data, label.events - 1)
        });
        event.set_user_data(user_data);
        Delivery {
            event,
            handle,
            user_data,
            sequence,
        }
    }
}
