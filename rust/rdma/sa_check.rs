// SPDX-License-Identifier: GPL-2.0

//! Whether the subnet administrator is serving a port.

use crate::{bindings, GidEntry};
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*,
    sync::{Arc, SetOnce},
    types::ForeignOwnable,
};

/// As long as the core gives a join.
const TIMEOUT_MS: c_ulong = 3000;

struct Outcome {
    has_passed: SetOnce<bool>,
    notify: fn(),
}

/// A question that a working SA never refuses: the path from a port to its subnet manager.
///
/// It names the manager by LID. The core tells ibacm no LIDs, so a cache cannot answer for the SA.
/// One that is dropped runs to its end.
pub struct SaCheck(Arc<Outcome>);

impl SaCheck {
    /// Asks. `notify` is called once [`Self::has_passed`] has its value.
    pub fn send(from: &GidEntry, notify: fn()) -> Result<Self> {
        let port = from.port();
        if port.is_roce() {
            return Err(EOPNOTSUPP);
        }
        let (device, mut attr) = (port.device(), bindings::ib_port_attr::default());
        // SAFETY: The device and `attr` are valid.
        to_result(unsafe { bindings::ib_query_port(device.as_raw(), port.number(), &mut attr) })?;
        let mut question = bindings::sa_path_rec {
            rec_type: bindings::sa_path_rec_type_SA_PATH_REC_TYPE_IB,
            sgid: from.gid().into_raw(),
            numb_path: 1,
            ..Default::default()
        };
        question.__bindgen_anon_1.ib.dlid = (attr.sm_lid as u16).to_be();

        let has_passed = SetOnce::new();
        let outcome = Arc::new(Outcome { has_passed, notify }, GFP_KERNEL)?;
        let context = outcome.clone().into_foreign();
        // SAFETY: The port exists and has an SA, and the question is read during the call. The
        // module stays until the callback has run, since unregistering the SA client waits for it.
        let sent = to_result(unsafe {
            bindings::ib_sa_path_rec_get(
                device.sa_client(),
                device.as_raw(),
                port.number(),
                &mut question,
                bindings::accord_path_mask_to_lid(),
                TIMEOUT_MS,
                bindings::GFP_KERNEL,
                Some(Self::finish),
                context,
                &mut ptr::null_mut(),
            )
        });
        if sent.is_err() {
            // SAFETY: The callback will not be called, so the reference is still ours.
            drop(unsafe { Arc::<Outcome>::from_foreign(context) });
        }
        sent.map(|()| Self(outcome))
    }

    /// Whether the SA gave a path. `None` while the question is out.
    pub fn has_passed(&self) -> Option<bool> {
        self.0.has_passed.copy()
    }

    /// # Safety
    ///
    /// `context` must be an `Arc<Outcome>`, which this takes over.
    unsafe extern "C" fn finish(
        status: c_int,
        _: *mut bindings::sa_path_rec,
        _: c_uint,
        context: *mut c_void,
    ) {
        // SAFETY: By the caller's promise.
        let outcome = unsafe { Arc::<Outcome>::from_foreign(context) };
        outcome.has_passed.populate(status == 0);
        (outcome.notify)();
    }
}
