// SPDX-License-Identifier: GPL-2.0

//! Carries news to the contexts, from callers that cannot take their locks.
//!
//! News says only that something has happened. Each object then compares what it holds with what
//! is there now, so nothing depends on the order of notifications, or on how many were merged.

use super::routes::{self, RouteWatch};
use crate::{
    api::Kind,
    context::{Contexts, State},
    device::Devices,
    proto::Instant,
    service_ids::ServiceIds,
    wake::Wake,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kext::work::{Job, Timer};

/// One command causes a burst of notifications, and a GID table follows its interface with a lag.
const SETTLE_MS: u32 = 20;
/// A revalidation is followed by a rest this many times as long, however often neighbours change.
const REST_FACTOR: u64 = 4;

/// The SA answers a batch of joins one by one. After the first, its answers wait this long.
const GATHER_MS: u32 = 4;
/// While path queries are out.
const QUERY_POLL_MS: u32 = 250;

/// Checks every object against the devices and the network stack.
struct Revalidate {
    contexts: Arc<Contexts>,
    service_ids: Arc<ServiceIds>,
    not_before: Atomic<u64>,
}

impl Job for Revalidate {
    fn run(self: &Timer<Self>) {
        let start = kext::now_ms();
        if let Some(rest @ 1..) = self.not_before.load(Relaxed).checked_sub(start) {
            return self.set(rest.try_into().unwrap_or(u32::MAX));
        }
        self.service_ids.configure().follow_addresses();
        let mut valid = None;
        for context in self.contexts.iter() {
            context.each(Kind::ALL, |state, it| state.revalidate(it, &mut valid));
        }
        let end = kext::now_ms();
        self.not_before
            .store(end + (end - start) * REST_FACTOR, Relaxed);
    }
}

/// Collects what is cheap to see: the SA's answers, IPoIB's state and monitors' news.
struct Poll {
    contexts: Arc<Contexts>,
    /// Whether it is for all groups, or for those that wait for an answer.
    is_for_all: bool,
    last_run: Atomic<u64>,
}

impl Job for Poll {
    fn run(self: &Timer<Self>) {
        self.last_run.store(kext::now_ms(), Relaxed);
        for context in self.contexts.iter() {
            if context.shared().monitors.has_unread(context.token()) {
                context.with(State::wake_monitor);
            }
            match self.is_for_all {
                true => context.each(&[Kind::Group], State::poll_group),
                false => context.poll_pending(),
            }
        }
    }
}

/// Sends the path queries whose turn has come, and cancels those that nobody wants any more.
struct Ask(Arc<Devices>);

impl Job for Ask {
    fn run(self: &Timer<Self>) {
        for device in self.0.iter() {
            if device.paths.advance(Instant(kext::now_ms())) {
                self.set_if_idle(QUERY_POLL_MS);
            }
        }
    }
}

#[pin_data]
pub(crate) struct Watch {
    #[pin]
    revalidate: Timer<Revalidate>,
    #[pin]
    poll: Timer<Poll>,
    #[pin]
    answers: Timer<Poll>,
    #[pin]
    ask: Timer<Ask>,
    #[pin]
    routes: Timer<RouteWatch>,
}

impl Watch {
    pub(crate) fn new(
        contexts: &Arc<Contexts>,
        service_ids: &Arc<ServiceIds>,
        devices: &Arc<Devices>,
    ) -> impl PinInit<Self> {
        let ask = Ask(devices.clone());
        let [poll, answers] = [true, false].map(|is_for_all| Poll {
            contexts: contexts.clone(),
            is_for_all,
            last_run: Atomic::new(0),
        });
        let routes = RouteWatch::new(contexts.clone());
        let revalidate = Revalidate {
            contexts: contexts.clone(),
            service_ids: service_ids.clone(),
            not_before: Atomic::new(0),
        };
        pin_init!(Self {
            revalidate <- Timer::new(revalidate),
            poll <- Timer::new(poll),
            answers <- Timer::new(answers),
            ask <- Timer::new(ask),
            routes <- routes,
        })
    }

    /// Waits for the jobs, which never run again.
    pub(crate) fn stop(&self) {
        self.revalidate.stop();
        self.poll.stop();
        self.answers.stop();
        self.ask.stop();
        self.routes.end();
    }
}

impl Wake for Watch {
    fn revalidate_soon(&self) {
        self.revalidate.set_if_idle(SETTLE_MS);
    }

    fn poll_now(&self) {
        self.poll.set(0);
    }

    fn poll_soon(&self) {
        let is_burst = kext::now_ms() < self.answers.last_run.load(Relaxed) + u64::from(GATHER_MS);
        self.answers
            .set_if_idle(if is_burst { GATHER_MS } else { 0 });
    }

    fn routes_recount(&self) {
        self.routes.look_within(routes::LATER_MS);
    }

    fn routes_changing(&self) {
        self.routes.look_within(routes::SOON_MS);
    }
}

impl rdma::SaCallback for Watch {
    fn answered(&self) {
        self.poll_soon();
    }

    fn membership_lost(&self) {
        self.poll.set_if_idle(GATHER_MS);
    }

    fn path_answered(&self) {
        self.ask.set(0);
    }
}
