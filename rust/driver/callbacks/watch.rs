// SPDX-License-Identifier: GPL-2.0

//! Carries news to the sessions, from callers that cannot take their locks.
//!
//! News says only that something has happened. Each object then compares what it holds with what
//! is there now, so nothing depends on the order of notifications, or on how many were merged.

use crate::{
    api::Kind,
    context::{Sessions, State},
    service_ids::Ports,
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
/// A survey is followed by a rest this many times as long, however often neighbours change.
const REST_FACTOR: u64 = 4;
/// Nothing tells a module of routing changes in all namespaces, so routes look for themselves.
const ROUTE_POLL_MS: u32 = 250;

/// The SA answers a batch of joins one by one, and a glance visits every group.
const GATHER_MS: u32 = 4;

/// Checks every object against the devices and the network stack.
struct Survey {
    sessions: Arc<Sessions>,
    ports: Arc<Ports>,
    not_before: Atomic<u64>,
}

impl Job for Survey {
    fn run(self: &Timer<Self>) {
        let start = kext::now_ms();
        if let Some(rest @ 1..) = self.not_before.load(Relaxed).checked_sub(start) {
            return self.set(rest.try_into().unwrap_or(u32::MAX));
        }
        self.ports.configure().follow_addresses();
        let mut sound = None;
        for session in self.sessions.iter() {
            session.each(Kind::ALL, |state, it| state.review(it, &mut sound));
        }
        let end = kext::now_ms();
        self.not_before
            .store(end + (end - start) * REST_FACTOR, Relaxed);
    }
}

/// Collects what is cheap to see: the SA's answers, IPoIB's state, routing changes, monitors' news.
struct Glance(Arc<Sessions>);

impl Job for Glance {
    fn run(self: &Timer<Self>) {
        for session in self.0.iter() {
            if session.shared().monitors.has_unread(session.token()) {
                session.with(State::wake_monitor);
            }
            session.each(&[Kind::Group, Kind::Route], State::glance);
        }
    }
}

#[pin_data]
pub(crate) struct Watch {
    #[pin]
    survey: Timer<Survey>,
    #[pin]
    glance: Timer<Glance>,
    #[pin]
    answers: Timer<Glance>,
}

impl Watch {
    pub(crate) fn new(sessions: &Arc<Sessions>, ports: &Arc<Ports>) -> impl PinInit<Self> {
        let [glance, answers] = [(); 2].map(|()| Glance(sessions.clone()));
        let survey = Survey {
            sessions: sessions.clone(),
            ports: ports.clone(),
            not_before: Atomic::new(0),
        };
        pin_init!(Self {
            survey <- Timer::new(survey),
            glance <- Timer::new(glance),
            answers <- Timer::new(answers),
        })
    }

    /// Waits for the jobs, which never run again.
    pub(crate) fn stop(&self) {
        self.survey.stop();
        self.glance.stop();
        self.answers.stop();
    }
}

impl Wake for Watch {
    fn survey_soon(&self) {
        self.survey.set_if_idle(SETTLE_MS);
    }

    fn glance_now(&self) {
        self.glance.set(0);
    }

    fn glance_soon(&self) {
        self.answers.set_if_idle(GATHER_MS);
    }

    fn glance_later(&self) {
        self.glance.set_if_idle(ROUTE_POLL_MS);
    }
}

impl rdma::SaCallback for Watch {
    fn answered(&self) {
        self.glance_soon();
    }
}
