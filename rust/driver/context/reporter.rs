// SPDX-License-Identifier: GPL-2.0

//! Tells tracers, monitors and `QUERY` of a context's objects.

use crate::{
    api::{self, Cause, Handle, Info, Owner},
    monitor::{as_owner, Viewer},
    object::Object,
    shared::Shared,
};
use kernel::sync::Arc;
use kext::{trace, Process};

pub(super) struct Reporter {
    pub(super) token: u32,
    /// Who opened the file.
    pub(super) owner: Arc<Process>,
    pub(super) shared: Arc<Shared>,
}

impl Reporter {
    fn info(&self, handle: Handle, object: &dyn Object) -> Info {
        Info {
            context: self.token,
            handle,
            state: object.state(),
            description: object.describe(),
        }
    }

    /// The object, if the calling task, which is `viewer`, may see it.
    pub(super) fn show(
        &self,
        handle: Handle,
        object: &dyn Object,
        viewer: &Viewer,
    ) -> Option<(Info, Owner)> {
        let is_seen = viewer.sees(object.namespace(), &self.owner);
        is_seen.then(|| (self.info(handle, object), as_owner(&self.owner)))
    }

    /// Reports an object's state, if that is new.
    pub(super) fn note(&self, handle: Handle, object: &mut dyn Object) {
        self.report(object.state(), object, |object| self.info(handle, object));
    }

    /// Reports the end of an object that is dropped in whatever state it has.
    pub(super) fn note_dropped(&self, handle: Handle, object: &mut dyn Object) {
        self.report(api::State::Ended, object, |object| {
            let mut info = self.info(handle, object);
            (info.state, info.description.cause) = (api::State::Ended, Some(Cause::Closed));
            info
        });
    }

    fn report(
        &self,
        state: api::State,
        object: &mut dyn Object,
        info: impl Fn(&dyn Object) -> Info,
    ) {
        if object.bookkeeping().reported.replace(state) == Some(state) {
            return;
        }
        if trace::is_enabled() {
            (self.shared.trace)(&info(object));
        }
        if self.shared.monitors.any() {
            self.shared
                .monitors
                .publish(info(object), object.namespace(), &self.owner);
        }
    }
}
