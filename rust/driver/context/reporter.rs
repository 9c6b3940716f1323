// SPDX-License-Identifier: GPL-2.0

//! Tells tracers, monitors, the metrics, the history and `QUERY` of a context's objects.

use crate::{
    api::{
        report::{Course, Histogram, Record},
        Cause, Description, Handle, Info, Kind, Owner, State,
    },
    counters,
    monitor::{as_owner, Viewer},
    object::Object,
    shared::Shared,
};
use kernel::sync::Arc;
use kext::{net::Namespace, trace, Process};

pub(super) struct Reporter {
    pub(super) token: u32,
    /// Who opened the file.
    pub(super) owner: Arc<Process>,
    pub(super) shared: Arc<Shared>,
}

impl Reporter {
    fn info(&self, handle: Handle, object: &dyn Object, age_ms: u64) -> Info {
        Info {
            context: self.token,
            handle,
            state: object.state(),
            age_ms,
            description: object.describe(),
        }
    }

    /// The object, if the calling task, which is `viewer`, may see it.
    pub(super) fn show(
        &self,
        handle: Handle,
        object: &mut dyn Object,
        viewer: &Viewer,
    ) -> Option<(Info, Owner)> {
        viewer
            .sees_object(object.namespace(), &self.owner)
            .then(|| {
                let age_ms = object.bookkeeping().timeline.age_us() / 1000;
                (self.info(handle, object, age_ms), as_owner(&self.owner))
            })
    }

    /// Reports an object's state, if that is new.
    pub(super) fn note(&self, handle: Handle, object: &mut dyn Object) {
        let state = object.state();
        if object.bookkeeping().timeline.state != Some(state) {
            self.report(handle, object, state);
        }
    }

    /// Reports the end of an object that is dropped in whatever state it has.
    pub(super) fn note_dropped(&self, handle: Handle, object: &mut dyn Object) {
        if object.bookkeeping().timeline.state != Some(State::Ended) {
            self.report(handle, object, State::Ended);
        }
    }

    /// Reports a call that has failed to make an object.
    pub(super) fn note_failure(&self, namespace: &Namespace, description: Description) {
        let info = Info {
            context: self.token,
            handle: Handle::default(),
            state: State::Ended,
            age_ms: 0,
            description,
        };
        self.record(namespace, info, Course::default(), State::Ended);
    }

    #[inline(never)]
    fn report(&self, handle: Handle, object: &mut dyn Object, state: State) {
        let timeline = &mut object.bookkeeping().timeline;
        let (old, age_us) = (timeline.state, timeline.age_us());
        timeline.change(state, age_us / 1000);
        let course = timeline.course();
        if let Some(kind) = handle.kind() {
            counters::change_state(kind, old, state);
        }
        let has_come_up = matches!(state, State::Up | State::Joined | State::Resolved)
            && old != Some(State::Rejoining);
        let is_watched = trace::is_enabled() || self.shared.monitors.any();
        if !(has_come_up || is_watched || state == State::Ended) {
            return;
        }

        let mut info = self.info(handle, object, age_us / 1000);
        if info.state != state {
            (info.state, info.description.cause) = (state, Some(Cause::Closed));
        }
        match state {
            State::Ended => self.record(object.namespace(), info, course, old.unwrap_or(state)),
            State::Up => counters::time(Histogram::Setup, age_us),
            State::Joined if has_come_up => counters::time(Histogram::Join, age_us),
            _ => (),
        }
        if has_come_up {
            let it = &info.description;
            self.shared
                .port_counters
                .count(it.port, it.specifics.kind(), None);
        }
        if trace::is_enabled() {
            (self.shared.trace)(&info);
        }
        if self.shared.monitors.any() {
            self.shared
                .monitors
                .publish(info, object.namespace(), &self.owner);
        }
    }

    fn record(&self, namespace: &Namespace, info: Info, course: Course, last_state: State) {
        let it = &info.description;
        match (it.specifics.kind(), it.cause) {
            // Nothing has gone wrong with these, and no traffic has ended.
            (Kind::Endpoint, _) | (Kind::Route, Some(Cause::Closed)) | (_, None) => return,
            (kind, cause) => self.shared.port_counters.count(it.port, kind, cause),
        }
        let record = Record {
            info,
            time_ms: kext::real_time_ms(),
            course,
            last_state,
        };
        self.shared.history.add(record, namespace, &self.owner);
    }
}
