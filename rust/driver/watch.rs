// SPDX-License-Identifier: GPL-2.0

//! Carries news to the sessions, from callers that cannot take their locks.
//!
//! News says only that something has happened. Each object then compares what it holds with what
//! is there now, so nothing depends on the order of notifications, or on how many were merged.

use crate::{api::Kind, CORE};
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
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
    not_before: Atomic<u64>,
}

impl Job for Survey {
    fn run(&self) {
        CORE.with(|core| {
            let start = kext::now_ms();
            if let Some(rest @ 1..) = self.not_before.load(Relaxed).checked_sub(start) {
                return core.watch.survey.set(rest.try_into().unwrap_or(u32::MAX));
            }
            core.ports.configure(&core.hcas).follow_addresses();
            let mut sound = None;
            for session in core.sessions.iter() {
                session.each(Kind::ALL, |state, it| {
                    state.review(&core.hcas, it, &mut sound)
                });
            }
            let end = kext::now_ms();
            self.not_before
                .store(end + (end - start) * REST_FACTOR, Relaxed);
        });
    }
}

/// Collects what is cheap to see: the SA's answers, IPoIB's state, routing changes, monitors' news.
struct Glance;

impl Job for Glance {
    fn run(&self) {
        CORE.with(|core| {
            for session in core.sessions.iter() {
                if core.monitors.has_unread(session.token()) {
                    session.with(|state| state.wake_monitor(&core.monitors));
                }
                session.each(&[Kind::Group, Kind::Route], |state, handle| {
                    state.glance(&core.hcas, handle)
                });
            }
        });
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
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            survey <- Timer::new(Survey { not_before: Atomic::new(0) }),
            glance <- Timer::new(Glance),
            answers <- Timer::new(Glance),
        })
    }
}

/// Has the SA's answers collected.
pub(crate) struct SaAnswers;

impl rdma::SaCallback for SaAnswers {
    fn answered(&self) {
        glance_soon();
    }
}

/// Has every object reviewed. This, and those below, may be called in any context.
pub(crate) fn survey_soon() {
    CORE.with(|core| core.watch.survey.set_if_idle(SETTLE_MS));
}

pub(crate) fn glance_now() {
    CORE.with(|core| core.watch.glance.set(0));
}

pub(crate) fn glance_soon() {
    CORE.with(|core| core.watch.answers.set_if_idle(GATHER_MS));
}

/// For a resolved route, which calls this again at each glance.
pub(crate) fn glance_later() {
    CORE.with(|core| core.watch.glance.set_if_idle(ROUTE_POLL_MS));
}
