// SPDX-License-Identifier: GPL-2.0

//! What the fabric's thread has to do, in order of time.

use core::mem;

use ibdevsim_subnet::{Qpn, Slot};
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNodeReservation};
use kernel::time::{Delta, Instant, Monotonic};
use provider::{CqId, Event, Handle, SrqId};

use crate::mad::Delayed;

/// An object that has events for its consumer.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    Cq(CqId),
    Qp(Qpn),
    Srq(SrqId),
}

pub(crate) enum Task {
    /// Send a QP's next packet.
    Send(Slot, Qpn),
    /// Run a consumer's handlers.
    Signal(Slot, Source),
    /// Release a MAD that a fault rule held back.
    Release(KBox<Delayed>),
}

/// When a task is due, in nanoseconds, and then a serial number.
type Due = (i64, u64);

/// The memory for one task, so that an object can be scheduled without an allocation.
pub(crate) struct Ticket {
    /// Absent while the task is on the agenda.
    spare: Option<RBTreeNodeReservation<Due, Option<Task>>>,
    due: Due,
}

impl Ticket {
    pub(crate) fn new(flags: kernel::alloc::Flags) -> Result<Self> {
        Ok(Self {
            spare: Some(RBTreeNodeReservation::new(flags)?),
            due: (0, 0),
        })
    }

    pub(crate) fn is_queued(&self) -> bool {
        self.spare.is_none()
    }
}

pub(crate) enum Next {
    /// A task, and the ticket to give back to its object.
    Task(Task, Ticket),
    Sleep(Option<Delta>),
}

pub(crate) struct Agenda {
    tasks: RBTree<Due, Option<Task>>,
    start: Instant<Monotonic>,
    /// The clock's last reading, which is good enough for tasks that are due at once.
    now: i64,
    serial: u64,
    stirred: bool,
}

impl Agenda {
    pub(crate) fn new() -> Self {
        Self {
            tasks: RBTree::new(),
            start: Instant::now(),
            now: 0,
            serial: 0,
            stirred: false,
        }
    }

    /// The time since the module was loaded.
    pub(crate) fn clock(&mut self) -> Delta {
        let elapsed = self.start.elapsed();
        self.now = elapsed.as_nanos();
        elapsed
    }

    /// Whether a task has been added since the last call.
    pub(crate) fn take_stirred(&mut self) -> bool {
        mem::take(&mut self.stirred)
    }

    fn add(&mut self, ticket: &mut Ticket, time: i64, task: Task) {
        if let Some(spare) = ticket.spare.take() {
            self.serial += 1;
            self.stirred = true;
            ticket.due = (time, self.serial);
            self.tasks.insert(spare.into_node(ticket.due, Some(task)));
        }
    }

    /// Adds a task behind those that are due, unless the ticket is in use.
    pub(crate) fn soon(&mut self, ticket: &mut Ticket, task: Task) {
        self.add(ticket, self.now, task);
    }

    /// Adds a task for later, in place of any that has the ticket.
    pub(crate) fn after(&mut self, ticket: &mut Ticket, delay: Delta, task: Task) {
        self.cancel(ticket);
        let time = self.clock() + delay;
        self.add(ticket, time.as_nanos(), task);
    }

    pub(crate) fn cancel(&mut self, ticket: &mut Ticket) {
        if ticket.is_queued() {
            let node = self.tasks.remove_node(&ticket.due);
            ticket.spare = node.map(|node| node.into_reservation());
        }
    }

    /// Drops the tasks of an HCA that is gone.
    pub(crate) fn forget(&mut self, gone: Slot) {
        let mut cursor = self.tasks.cursor_front_mut();
        while let Some(at) = cursor {
            let slot = at.current().1.as_ref().map(|task| match task {
                Task::Send(slot, _) | Task::Signal(slot, _) => *slot,
                Task::Release(delayed) => delayed.from,
            });
            cursor = match slot == Some(gone) {
                true => at.remove_current().0,
                false => at.move_next(),
            };
        }
    }

    pub(crate) fn next(&mut self) -> Next {
        self.clock();
        let Some(mut first) = self.tasks.cursor_front_mut() else {
            return Next::Sleep(None);
        };
        let (&due, task) = first.current_mut();
        let Some(task) = task.take_if(|_| due.0 <= self.now) else {
            return Next::Sleep(Some(Delta::from_nanos(due.0 - self.now)));
        };
        let spare = Some(first.remove_current().1.into_reservation());
        Next::Task(task, Ticket { spare, due })
    }
}

/// A set of events.
#[derive(Clone, Copy, Default)]
pub(crate) struct Events(u32);

impl Events {
    pub(crate) fn iter(self) -> impl Iterator<Item = Event> {
        let has = move |&event: &Event| self.0 & (1 << event as u32) != 0;
        Event::ALL.into_iter().filter(has)
    }
}

/// The events that an object's consumer has yet to hear of. Its handlers cannot be run under the
/// world's lock, since they call verbs.
pub(crate) struct Signal {
    pub(crate) handle: Handle,
    pending: Events,
    ticket: Ticket,
}

impl Signal {
    pub(crate) fn new(handle: Handle) -> Result<Self> {
        Ok(Self {
            handle,
            pending: Events::default(),
            ticket: Ticket::new(GFP_KERNEL)?,
        })
    }

    pub(crate) fn post(&mut self, agenda: &mut Agenda, slot: Slot, source: Source, event: Event) {
        self.pending.0 |= 1 << event as u32;
        agenda.soon(&mut self.ticket, Task::Signal(slot, source));
    }

    /// The events, now that their task has come up.
    pub(crate) fn take(&mut self, ticket: Ticket) -> (Handle, Events) {
        self.ticket = ticket;
        (self.handle.clone(), mem::take(&mut self.pending))
    }

    pub(crate) fn cancel(&mut self, agenda: &mut Agenda) {
        self.pending = Events::default();
        agenda.cancel(&mut self.ticket);
    }
}
