// SPDX-License-Identifier: GPL-2.0

//! Tells tracers, monitors and `QUERY` of a session's objects.

use crate::{
    abi::{uapi, Cause},
    monitor::{with_owner, Viewer},
    object::Object,
    slab::Handle,
    CORE,
};
use kernel::sync::Arc;
use kext::{trace, Process};

#[derive(Clone)]
pub(super) struct Reporter {
    pub(super) token: u32,
    /// Who opened the file.
    pub(super) owner: Arc<Process>,
}

impl Reporter {
    fn info(&self, handle: Handle, object: &dyn Object) -> uapi::ib_accord_info {
        uapi::ib_accord_info {
            handle: handle.0,
            file: self.token,
            object: handle.object(),
            state: object.state(),
            ..object.describe()
        }
    }

    /// The object, if the calling task, which is `viewer`, may see it.
    pub(super) fn show(
        &self,
        handle: Handle,
        object: &dyn Object,
        viewer: &Viewer,
    ) -> Option<uapi::ib_accord_info> {
        let is_seen = viewer.sees(object.namespace(), &self.owner);
        is_seen.then(|| with_owner(self.info(handle, object), &self.owner))
    }

    /// Reports an object's state, if that is new.
    pub(super) fn note(&self, handle: Handle, object: &mut dyn Object) {
        self.report(object.state(), object, |object| self.info(handle, object));
    }

    /// Reports the end of an object that is dropped in whatever state it has.
    pub(super) fn note_dropped(&self, handle: Handle, object: &mut dyn Object) {
        self.report(uapi::STATE_ENDED, object, |object| uapi::ib_accord_info {
            state: uapi::STATE_ENDED,
            cause: Cause::Closed as u16,
            ..self.info(handle, object)
        });
    }

    fn report(
        &self,
        state: u16,
        object: &mut dyn Object,
        info: impl Fn(&dyn Object) -> uapi::ib_accord_info,
    ) {
        if object.standing().reported.replace(state) == Some(state) {
            return;
        }
        if trace::is_enabled() {
            trace::state(zerocopy::transmute!(info(object)));
        }
        CORE.with(|core| {
            if core.monitors.any() {
                core.monitors
                    .publish(info(object), object.namespace(), &self.owner);
            }
        });
    }
}
