// SPDX-License-Identifier: GPL-2.0

//! Carries news to the contexts, from callers that cannot take their locks.
//!
//! News says only that something has happened. Each object then compares what it holds with what
//! is there now, so nothing depends on the order of notifications, or on how many were merged.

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
/// Nothing tells a module of routing changes in all namespaces, so routes look for themselves.
const ROUTE_POLL_MS: u32 = 250;

/// The SA answers a batch of joins one by one, and a poll visits every group.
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

/// Collects what is cheap to see: the SA's answers, IPoIB's state, routing changes, monitors' news.
struct Poll(Arc<Contexts>);

impl Job for Poll {
    fn run(self: &Timer<Self>) {
        for context in self.0.iter() {
            if context.shared().monitors.has_unread(context.token()) {
                context.with(State::wake_monitor);
            }
            context.each(&[Kind::Group, Kind::Route], State::poll);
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
}

impl Watch {
    pub(crate) fn new(
        contexts: &Arc<Contexts>,
        service_ids: &Arc<ServiceIds>,
        devices: &Arc<Devices>,
    ) -> impl PinInit<Self> {
        let ask = Ask(devices.clone());
        let [poll, answers] = [(); 2].map(|()| Poll(contexts.clone()));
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
        })
    }

    /// Waits for the jobs, which never run again.
    pub(crate) fn stop(&self) {
        self.revalidate.stop();
        self.poll.stop();
        self.answers.stop();
        self.ask.stop();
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
        self.answers.set_if_idle(GATHER_MS);
    }

    fn poll_later(&self) {
        self.poll.set_if_idle(ROUTE_POLL_MS);
    }
}

impl rdma::SaCallback for Watch {
    fn answered(&self) {
        self.poll_soon();
    }

    fn path_answered(&self) {
        self.ask.set(0);
    }
}
