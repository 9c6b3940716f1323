// SPDX-License-Identifier: GPL-2.0

//! Traces each message that is sent.

use crate::bindings;
use kernel::{error::to_result, prelude::*};

/// What a trace shows of a message, besides its id. What a message lacks is 0.
pub(super) struct Message {
    pub(super) name: &'static CStr,
    pub(super) service_id: u64,
    pub(super) qpn: u32,
    /// A REJ's reason, or a SIDR_REP's status.
    pub(super) status: u16,
}

impl Message {
    pub(super) fn named(name: &'static CStr) -> Self {
        Self {
            name,
            service_id: 0,
            qpn: 0,
            status: 0,
        }
    }

    /// Calls `send` with `id`. The trace event comes first, so that it precedes those of any answer.
    ///
    /// # Safety
    ///
    /// `id` must be valid.
    pub(super) unsafe fn send(
        self,
        id: *mut bindings::ib_cm_id,
        send: impl FnOnce(*mut bindings::ib_cm_id) -> c_int,
    ) -> Result {
        let name = self.name.as_char_ptr();
        // SAFETY: The id is valid by the caller's promise, and `name` is a C string.
        unsafe { bindings::accord_trace_cm_send(id, name, self.service_id, self.qpn, self.status) };
        // SAFETY: By the caller's promise.
        to_result(send(id)).inspect_err(|error| unsafe {
            bindings::accord_trace_cm_send_err(id, error.to_errno())
        })
    }
}
