// SPDX-License-Identifier: GPL-2.0

//! Who may see which objects, and the files that follow their changes.

use crate::{
    api::{
        event::{Change, Details, Event, EventType, MAX_UNREAD},
        Cause, Handle, Info, Owner,
    },
    util::alloc::no_memory,
    wake::Wake,
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{AtomicFlag, Relaxed},
        Arc, Mutex,
    },
    task::Kuid,
};
use kext::{net::Namespace, Process};

/// Each monitor costs every state change on the host a little.
const MAX_MONITORS_PER_USER: usize = 32;

/// Takes an event for the caller, and says whether there was room for it.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(&Event<'_>) -> bool;

/// Somebody who looks at objects.
pub(crate) struct Viewer {
    namespace: ARef<Namespace>,
    user: Kuid,
    is_admin: bool,
}

impl Viewer {
    pub(crate) fn current() -> Result<Self, Cause> {
        let namespace = Namespace::current().ok_or(Cause::NotLocal)?;
        Ok(Self {
            is_admin: namespace.may_administer(false),
            user: Kuid::current_euid(),
            namespace,
        })
    }

    pub(crate) fn sees_user(&self, user: u32) -> bool {
        self.is_admin || user == self.user.into_raw().val
    }

    /// Whether it may see what a user has, or had, in the namespace with this cookie.
    pub(crate) fn sees(&self, namespace: u64, user: u32) -> bool {
        namespace == self.namespace.cookie() && self.sees_user(user)
    }

    pub(crate) fn sees_object(&self, namespace: &Namespace, owner: &Process) -> bool {
        self.sees(namespace.cookie(), owner.user.into_raw().val)
    }
}

/// A process, as the calling task's namespaces number it.
pub(crate) fn as_owner(process: &Process) -> Owner {
    let ((uid, pid), command) = (process.ids(), process.command);
    Owner { uid, pid, command }
}

/// With the owner of its object.
type Unread = (Change, Arc<Process>);

struct Monitor {
    /// Of its context.
    token: u32,
    viewer: Viewer,
    /// `MAX_UNREAD` places, of which `unread` from `first` on are filled.
    ring: KVVec<Option<Unread>>,
    first: usize,
    unread: usize,
}

impl Monitor {
    fn take_oldest(&mut self) -> Option<Unread> {
        let oldest = self.ring.get_mut(self.first)?.take()?;
        (self.first, self.unread) = ((self.first + 1) % MAX_UNREAD, self.unread - 1);
        Some(oldest)
    }

    /// The next change carries the count, so the reader learns of it even if no other follows.
    fn drop_oldest(&mut self) {
        if let (Some(dropped), Some(Some(next))) =
            (self.take_oldest(), self.ring.get_mut(self.first))
        {
            next.0.missed = dropped.0.missed.saturating_add(1);
        }
    }

    fn push(&mut self, info: Info, owner: &Arc<Process>) {
        if self.unread == MAX_UNREAD {
            self.drop_oldest();
        }
        let next = (self.first + self.unread) % MAX_UNREAD;
        let Some(place) = self.ring.get_mut(next) else {
            return;
        };
        let change = Change {
            info,
            time_ms: kext::now_ms(),
            missed: 0,
        };
        *place = Some((change, owner.clone()));
        self.unread += 1;
    }

    /// Gives `sink` the oldest change, and says whether it has taken one.
    fn pop(&mut self, sink: Sink<'_>) -> bool {
        let Some(Some((change, owner))) = self.ring.get(self.first) else {
            return false;
        };
        let event = Event {
            type_: EventType::State,
            handle: Handle::default(),
            cause: None,
            details: Details::Change(*change, as_owner(owner)),
        };
        sink(&event) && self.take_oldest().is_some()
    }
}

#[pin_data]
pub(crate) struct Monitors {
    #[pin]
    all: Mutex<KVVec<Monitor>>,
    any: AtomicFlag,
    wake: Arc<dyn Wake>,
}

impl Monitors {
    pub(crate) fn new(wake: Arc<dyn Wake>) -> impl PinInit<Self> {
        pin_init!(Self {
            all <- new_mutex!(KVVec::new(), "Monitors::all"),
            any: AtomicFlag::new(false),
            wake,
        })
    }

    /// Makes a context a monitor for the calling task, unless it is one.
    pub(crate) fn add(&self, token: u32) -> Result<(), Cause> {
        let mut ring = KVVec::with_capacity(MAX_UNREAD, GFP_KERNEL_ACCOUNT).map_err(no_memory)?;
        for _ in 0..MAX_UNREAD {
            ring.push_within_capacity(None).map_err(no_memory)?;
        }
        let (viewer, mut all) = (Viewer::current()?, self.all.lock());
        if all.iter().any(|it| it.token == token) {
            return Ok(());
        }
        if all
            .iter()
            .filter(|it| it.viewer.user == viewer.user)
            .count()
            >= MAX_MONITORS_PER_USER
        {
            return Err(Cause::TooManyObjects);
        }
        let monitor = Monitor {
            token,
            viewer,
            ring,
            first: 0,
            unread: 0,
        };
        all.push(monitor, GFP_KERNEL).map_err(no_memory)?;
        self.any.store(true, Relaxed);
        Ok(())
    }

    pub(crate) fn remove(&self, token: u32) {
        let mut all = self.all.lock();
        all.retain(|it| it.token != token);
        self.any.store(!all.is_empty(), Relaxed);
    }

    pub(crate) fn any(&self) -> bool {
        self.any.load(Relaxed)
    }

    pub(crate) fn publish(&self, info: Info, namespace: &Namespace, owner: &Arc<Process>) {
        let mut all = self.all.lock();
        for monitor in all
            .iter_mut()
            .filter(|it| it.viewer.sees_object(namespace, owner))
        {
            monitor.push(info, owner);
            if monitor.unread == 1 {
                self.wake.poll_now();
            }
        }
    }

    pub(crate) fn has_unread(&self, token: u32) -> bool {
        self.any()
            && self
                .all
                .lock()
                .iter()
                .any(|it| it.token == token && it.unread > 0)
    }

    /// Gives `sink` as many events as it takes, and says whether any are left.
    pub(crate) fn take_events(&self, token: u32, sink: Sink<'_>) -> bool {
        let mut all = self.all.lock();
        let Some(monitor) = all.iter_mut().find(|it| it.token == token) else {
            return false;
        };
        while monitor.pop(sink) {}
        monitor.unread > 0
    }
}
