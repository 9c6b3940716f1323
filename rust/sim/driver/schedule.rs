// SPDX-License-Identifier: GPL-2.0

//! What the simulator's thread has to do, in order of time.

use core::mem;

use ibdevsim_subnet::{Qpn, Slot};
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNodeReservation};
use kernel::time::{Delta, Instant, Monotonic};
use provider::{CqId, Event, Handle, SrqId};

use crate::packet::Delayed;

/// An object that has events for its consumer.
#[derive(Clone, Copy)]
pub(crate) enum Element {
    Cq(CqId),
    Qp(Qpn),
    Srq(SrqId),
}

pub(crate) enum Task {
    /// Send a QP's next packet.
    Send(Slot, Qpn),
    /// Run a consumer's handlers.
    Raise(Slot, Element),
    /// Release a MAD that a fault rule held back.
    Release(KBox<Delayed>),
}

/// When a task is due, in nanoseconds, and then a serial number.
type Due = (i64, u64);

/// The memory for one task, so that an object can be scheduled without an allocation.
pub(crate) struct Timer {
    /// Absent while the task is on the schedule.
    spare: Option<RBTreeNodeReservation<Due, Option<Task>>>,
    due: Due,
}

impl Timer {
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
    /// A task, and the timer to give back to its object.
    Task(Task, Timer),
    Sleep(Option<Delta>),
}

pub(crate) struct Schedule {
    tasks: RBTree<Due, Option<Task>>,
    start: Instant<Monotonic>,
    /// The clock's last reading, which is good enough for tasks that are due at once.
    now: i64,
    serial: u64,
    added: bool,
}

impl Schedule {
    pub(crate) fn new() -> Self {
        Self {
            tasks: RBTree::new(),
            start: Instant::now(),
            now: 0,
            serial: 0,
            added: false,
        }
    }

    /// The time since the module was loaded.
    pub(crate) fn clock(&mut self) -> Delta {
        let elapsed = self.start.elapsed();
        self.now = elapsed.as_nanos();
        elapsed
    }

    /// Whether a task has been added since the last call.
    pub(crate) fn take_added(&mut self) -> bool {
        mem::take(&mut self.added)
    }

    fn add(&mut self, timer: &mut Timer, time: i64, task: Task) {
        if let Some(spare) = timer.spare.take() {
            self.serial += 1;
            self.added = true;
            timer.due = (time, self.serial);
            self.tasks.insert(spare.into_node(timer.due, Some(task)));
        }
    }

    /// Adds a task behind those that are due, unless the timer is in use.
    pub(crate) fn soon(&mut self, timer: &mut Timer, task: Task) {
        self.add(timer, self.now, task);
    }

    /// Adds a task for later, in place of any that has the timer.
    pub(crate) fn after(&mut self, timer: &mut Timer, delay: Delta, task: Task) {
        self.cancel(timer);
        let time = self.clock() + delay;
        self.add(timer, time.as_nanos(), task);
    }

    pub(crate) fn cancel(&mut self, timer: &mut Timer) {
        if timer.is_queued() {
            let node = self.tasks.remove_node(&timer.due);
            timer.spare = node.map(|node| node.into_reservation());
        }
    }

    /// Drops the tasks of an HCA that is gone.
    pub(crate) fn forget(&mut self, gone: Slot) {
        let mut cursor = self.tasks.cursor_front_mut();
        while let Some(at) = cursor {
            let slot = at.current().1.as_ref().map(|task| match task {
                Task::Send(slot, _) | Task::Raise(slot, _) => *slot,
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
        Next::Task(task, Timer { spare, due })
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
/// simulator's lock, since they call verbs.
pub(crate) struct EventQueue {
    pub(crate) handle: Handle,
    pending: Events,
    timer: Timer,
}

impl EventQueue {
    pub(crate) fn new(handle: Handle) -> Result<Self> {
        Ok(Self {
            handle,
            pending: Events::default(),
            timer: Timer::new(GFP_KERNEL)?,
        })
    }

    pub(crate) fn post(
        &mut self,
        schedule: &mut Schedule,
        slot: Slot,
        element: Element,
        event: Event,
    ) {
        self.pending.0 |= 1 << event as u32;
        schedule.soon(&mut self.timer, Task::Raise(slot, element));
    }

    /// The events, now that their task has come up.
    pub(crate) fn take(&mut self, timer: Timer) -> (Handle, Events) {
        self.timer = timer;
        (self.handle.clone(), mem::take(&mut self.pending))
    }

    pub(crate) fn cancel(&mut self, schedule: &mut Schedule) {
        self.pending = Events::default();
        schedule.cancel(&mut self.timer);
    }
}
