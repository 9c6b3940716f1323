// SPDX-License-Identifier: GPL-2.0

//! Follows the routing tables of the namespaces in which a caller holds a resolved route.

use crate::{api::Kind, context::Contexts, util::index, wake::Wake};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
};
use kext::{
    net::{FibNotifiers, FibObserver, Namespace, NamespaceId},
    work::{Job, Timer},
};

/// A change is announced before it is made. One that is slow to follow, a second look finds.
pub(super) const SOON_MS: u32 = 20;
pub(super) const LATER_MS: u32 = 250;
/// Some changes are not announced at all, such as an exception that an ICMP redirect makes.
const AT_LAST_MS: u32 = 5000;

struct Alarm(Arc<dyn Wake>);

impl FibObserver for Alarm {
    fn changing(&self) {
        self.0.routes_changing();
    }
}

struct Watched {
    namespace: ARef<Namespace>,
    /// Where they could not be registered, routes are polled.
    notifiers: Option<FibNotifiers<Alarm>>,
    has_routes: bool,
}

#[pin_data]
pub(super) struct RouteWatch {
    contexts: Arc<Contexts>,
    /// The job holds this throughout, and nobody else takes it until the job has been stopped.
    #[pin]
    watched: Mutex<RBTree<NamespaceId, Watched>>,
    /// The time for which a caller has set the timer, if one has.
    due: Atomic<u64>,
}

impl RouteWatch {
    pub(super) fn new(contexts: Arc<Contexts>) -> impl PinInit<Timer<Self>> {
        Timer::new(pin_init!(Self {
            contexts,
            watched <- new_mutex!(RBTree::new(), "RouteWatch::watched"),
            due: Atomic::new(u64::MAX),
        }))
    }

    /// Has the routes looked at within that time. This never sleeps.
    pub(super) fn look_within(self: &Timer<Self>, ms: u32) {
        let due = kext::now_ms() + u64::from(ms);
        if due < self.due.load(Relaxed) {
            self.due.store(due, Relaxed);
            self.set(ms);
        }
    }

    /// Waits for the job, and lets go of all namespaces.
    pub(super) fn end(self: &Timer<Self>) {
        self.stop();
        *self.watched.lock() = RBTree::new();
    }
}

impl Job for RouteWatch {
    fn run(self: &Timer<Self>) {
        let is_prompted = self.due.xchg(u64::MAX, Relaxed) != u64::MAX;
        let mut looks_again = is_prompted;
        let (mut watched, mut wake) = (self.watched.lock(), None);
        for context in self.contexts.iter() {
            wake.get_or_insert_with(|| context.shared().wake.clone());
            context.each(&[Kind::Route], |state, handle| {
                let Some(namespace) = state.poll_route(handle, !is_prompted) else {
                    return;
                };
                if let Some(known) = watched.get_mut(&namespace.id()) {
                    known.has_routes = true;
                    return;
                }
                let new = Watched {
                    namespace: namespace.into(),
                    notifiers: None,
                    has_routes: true,
                };
                let _ = watched.try_create_and_insert(namespace.id(), new, GFP_KERNEL);
                looks_again = true;
            });
        }

        index::retain(watched.cursor_front_mut(), |_, it| {
            let Some(wake) = wake
                .as_ref()
                .filter(|_| core::mem::take(&mut it.has_routes))
            else {
                return Some(false);
            };
            if it.notifiers.is_none() {
                it.notifiers = FibNotifiers::new(&it.namespace, Alarm(wake.clone())).ok();
                looks_again = true;
            }
            Some(true)
        });
        if looks_again {
            self.set_if_idle(LATER_MS);
        } else if !watched.is_empty() {
            self.set_if_idle(AT_LAST_MS);
        }
    }
}
