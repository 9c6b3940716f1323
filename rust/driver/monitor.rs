// SPDX-License-Identifier: GPL-2.0

//! Who may see which objects, and the files that follow their changes.

use crate::{
    abi::{event, uapi, Cause},
    errno::no_memory,
    watch,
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

    pub(crate) fn sees(&self, namespace: &Namespace, owner: &Process) -> bool {
        namespace.id() == self.namespace.id() && (self.is_admin || owner.user == self.user)
    }
}

/// Adds the owner, as the calling task's namespaces number it.
pub(crate) fn with_owner(info: uapi::ib_accord_info, owner: &Process) -> uapi::ib_accord_info {
    let (uid, pid) = owner.ids();
    uapi::ib_accord_info {
        command: owner.command,
        uid,
        pid,
        ..info
    }
}

struct Change {
    info: uapi::ib_accord_info,
    owner: Arc<Process>,
    time_ms: u64,
    missed: u32,
}

struct Monitor {
    /// Of its session.
    token: u32,
    viewer: Viewer,
    /// `MAX_UNREAD` places, of which `unread` from `first` on are filled.
    ring: KVVec<Option<Change>>,
    first: usize,
    unread: usize,
}

impl Monitor {
    fn take_oldest(&mut self) -> Option<Change> {
        let oldest = self.ring.get_mut(self.first)?.take()?;
        (self.first, self.unread) = ((self.first + 1) % uapi::MAX_UNREAD, self.unread - 1);
        Some(oldest)
    }

    /// The next change carries the count, so the reader learns of it even if no other follows.
    fn drop_oldest(&mut self) {
        if let (Some(dropped), Some(Some(next))) =
            (self.take_oldest(), self.ring.get_mut(self.first))
        {
            next.missed = dropped.missed.saturating_add(1);
        }
    }

    fn push(&mut self, info: uapi::ib_accord_info, owner: &Arc<Process>) {
        if self.unread == uapi::MAX_UNREAD {
            self.drop_oldest();
        }
        let next = (self.first + self.unread) % uapi::MAX_UNREAD;
        let Some(place) = self.ring.get_mut(next) else {
            return;
        };
        *place = Some(Change {
            info,
            owner: owner.clone(),
            time_ms: kext::now_ms(),
            missed: 0,
        });
        self.unread += 1;
        if self.unread == 1 {
            watch::glance_now();
        }
    }

    fn pop(&mut self, out: &mut [u8]) -> Option<usize> {
        type Event = uapi::ib_accord_state_event;
        let change = self.ring.get(self.first)?.as_ref()?;
        let fields = Event {
            hdr: event::header::<Event>(uapi::OBJECT_MODULE, uapi::EVENT_STATE, 0),
            time_ms: change.time_ms,
            missed: change.missed,
            reserved: 0,
            info: with_owner(change.info, &change.owner),
        };
        let length = event::encode(out, &fields)?;
        self.take_oldest().map(|_| length)
    }
}

#[pin_data]
pub(crate) struct Monitors {
    #[pin]
    all: Mutex<KVVec<Monitor>>,
    any: AtomicFlag,
}

impl Monitors {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            all <- new_mutex!(KVVec::new(), "Monitors::all"),
            any: AtomicFlag::new(false),
        })
    }

    /// Makes a session a monitor for the calling task, unless it is one.
    pub(crate) fn add(&self, token: u32) -> Result<(), Cause> {
        let mut ring =
            KVVec::with_capacity(uapi::MAX_UNREAD, GFP_KERNEL_ACCOUNT).map_err(no_memory)?;
        for _ in 0..uapi::MAX_UNREAD {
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

    pub(crate) fn publish(
        &self,
        info: uapi::ib_accord_info,
        namespace: &Namespace,
        owner: &Arc<Process>,
    ) {
        let mut all = self.all.lock();
        for monitor in all.iter_mut().filter(|it| it.viewer.sees(namespace, owner)) {
            monitor.push(info, owner);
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

    /// Moves as many events as fit to `out`. Returns their length, and whether any are left.
    pub(crate) fn take_events(&self, token: u32, out: &mut [u8]) -> (usize, bool) {
        let (mut all, mut used) = (self.all.lock(), 0);
        let Some(monitor) = all.iter_mut().find(|it| it.token == token) else {
            return (0, false);
        };
        while let Some(length) = monitor.pop(out.get_mut(used..).unwrap_or_default()) {
            used += length;
        }
        (used, monitor.unread > 0)
    }
}
