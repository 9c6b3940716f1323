// SPDX-License-Identifier: GPL-2.0

//! Questions to the subnet administrator.

use crate::{bindings, Gid, GidEntry, Path};
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*,
    sync::{Arc, SetOnce},
    types::ForeignOwnable,
};

type Answer = SetOnce<Result<Path>>;

/// What the subnet manager's QoS rules choose a path by, besides its ends.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
#[allow(missing_docs)]
pub struct PathClass {
    pub tos: Option<u8>,
    pub service_id: Option<u64>,
}

/// A path record query.
///
/// One that is dropped runs to its end, since `ib_sa_cancel_query` can race with the answer.
pub struct PathQuery {
    answer: Arc<Answer>,
}

impl PathQuery {
    /// Asks for one reversible path. The core repeats the question until `timeout_ms`.
    pub fn send(
        from: &GidEntry,
        to: Gid,
        pkey: u16,
        class: PathClass,
        timeout_ms: u32,
    ) -> Result<Self> {
        let mut question = bindings::sa_path_rec {
            rec_type: bindings::sa_path_rec_type_SA_PATH_REC_TYPE_IB,
            sgid: from.gid().into_raw(),
            dgid: to.into_raw(),
            pkey: pkey.to_be(),
            qos_class: u16::from(class.tos.unwrap_or(0)).to_be(),
            service_id: class.service_id.unwrap_or(0).to_be(),
            numb_path: 1,
            reversible: 1,
            ..Default::default()
        };
        let port = from.port();
        if port.is_roce() {
            return Err(EOPNOTSUPP);
        }
        let answer = Arc::new(Answer::new(), GFP_KERNEL)?;
        let context = answer.clone().into_foreign();
        let mut raw = ptr::null_mut();
        // SAFETY: The port exists and has an SA, and the question is read during the call. The
        // SA client is unregistered before the module goes, which waits for the callback.
        let id = unsafe {
            let PathClass { tos, service_id } = class;
            let class = tos.map_or(0, |_| bindings::accord_path_mask_qos_class())
                | service_id.map_or(0, |_| bindings::accord_path_mask_service_id());
            bindings::ib_sa_path_rec_get(
                port.device().sa_client(),
                port.device().as_raw(),
                port.number(),
                &mut question,
                bindings::accord_path_mask() | class,
                timeout_ms as c_ulong,
                bindings::GFP_KERNEL,
                Some(Self::answered),
                context,
                &mut raw,
            )
        };
        // SAFETY: After a failure the callback is never called, so the reference is still ours.
        to_result(id).inspect_err(|_| drop(unsafe { Arc::<Answer>::from_foreign(context) }))?;
        Ok(Self { answer })
    }

    /// The answer, once there is one.
    pub fn answer(&self) -> Option<Result<Path>> {
        self.answer.copy()
    }

    /// # Safety
    ///
    /// `context` must be an `Arc<Answer>`, which this takes over. `path` must be null or valid.
    unsafe extern "C" fn answered(
        status: c_int,
        path: *mut bindings::sa_path_rec,
        _paths: c_uint,
        context: *mut c_void,
    ) {
        // SAFETY: By the caller's promise.
        let (answer, path) = unsafe { (Arc::<Answer>::from_foreign(context), path.as_ref()) };
        answer.populate(to_result(status).and(path.copied().map(Path).ok_or(ENODATA)));
    }
}
