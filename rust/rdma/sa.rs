// SPDX-License-Identifier: GPL-2.0

//! Questions to the subnet administrator.

use crate::{bindings, Gid, GidAttr, Path};
use compat::errno::{ENODATA, EOPNOTSUPP};
use core::ptr;
use kernel::{
    error::to_result,
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
    types::ForeignOwnable,
};

/// As long as the core gives a join.
const CHECK_TIMEOUT_MS: u32 = 3000;

/// Who is told that the SA has answered, or has failed to.
///
/// These are called in a worker of the core, which they hold up. They must not wait for the SA.
pub trait SaCallback: Send + Sync {
    /// For a join or a check.
    fn answered(&self);

    /// For a membership that had been granted, and has been lost.
    fn membership_lost(&self);

    /// For a path query.
    fn path_answered(&self);
}

/// The number by which a trace matches a query's result to its start.
pub(crate) fn next_query() -> u32 {
    static NEXT: Atomic<u32> = Atomic::new(1);
    NEXT.fetch_add(1, Relaxed)
}

#[pin_data]
struct Answer {
    query: u32,
    sent_us: u64,
    /// Set before `path`.
    took_us: Atomic<u64>,
    /// The core frees a query only after its callback has set this.
    #[pin]
    path: Mutex<Option<Result<Path>>>,
    callback: Arc<dyn SaCallback>,
    method: fn(&dyn SaCallback),
}

/// What the subnet manager's QoS rules choose a path by, besides its ends.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
#[allow(missing_docs)]
pub struct PathClass {
    pub tos: Option<u8>,
    pub service_id: Option<u64>,
}

/// A path record query.
///
/// Dropping it cancels it.
///
/// # Invariants
///
/// `id` and `raw` are those of the query whose callback sets `answer`.
///
/// # Examples
///
/// ```
/// use kernel::sync::Arc;
/// use rdma::{Gid, GidAttr, PathClass, PathQuery, SaCallback};
///
/// fn ask(from: &GidAttr, to: Gid, callback: Arc<dyn SaCallback>) -> Result<PathQuery> {
///     let pkey = from.port().default_pkey().ok_or(ENODEV)?;
///     let class = PathClass {
///         tos: None,
///         service_id: None,
///     };
///     PathQuery::send(from, to, pkey, class, 1000, callback)
/// }
///
/// fn mtu_code(query: &PathQuery) -> Result<u8> {
///     Ok(query.answer().ok_or(EAGAIN)??.mtu_code())
/// }
/// ```
pub struct PathQuery {
    answer: Arc<Answer>,
    id: c_int,
    raw: *mut bindings::ib_sa_query,
}

// SAFETY: Any thread may cancel a query.
unsafe impl Send for PathQuery {}

impl Drop for PathQuery {
    fn drop(&mut self) {
        // `ib_sa_cancel_query` uses the query outside the core's lock, so it must not end meanwhile.
        let path = self.answer.path.lock();
        if path.is_none() {
            // SAFETY: The query lives until its callback has had the lock that we hold. The call
            // leaves that callback to a worker.
            unsafe { bindings::ib_sa_cancel_query(self.id, self.raw) };
        }
    }
}

impl PathQuery {
    /// Asks for one reversible path. The core repeats the question until `timeout_ms`.
    pub fn send(
        from: &GidAttr,
        to: Gid,
        pkey: u16,
        class: PathClass,
        timeout_ms: u32,
        callback: Arc<dyn SaCallback>,
    ) -> Result<Self> {
        let question = bindings::sa_path_rec {
            dgid: to.into_raw(),
            pkey: pkey.to_be(),
            qos_class: u16::from(class.tos.unwrap_or(0)).to_be(),
            service_id: class.service_id.unwrap_or(0).to_be(),
            reversible: 1,
            ..Default::default()
        };
        // SAFETY: These return constants.
        let mask = unsafe {
            let PathClass { tos, service_id } = class;
            bindings::accord_path_mask()
                | tos.map_or(0, |_| bindings::accord_path_mask_qos_class())
                | service_id.map_or(0, |_| bindings::accord_path_mask_service_id())
        };
        Self::start(from, question, mask, timeout_ms, callback, |it| {
            it.path_answered()
        })
    }

    fn start(
        from: &GidAttr,
        mut question: bindings::sa_path_rec,
        mask: bindings::ib_sa_comp_mask,
        timeout_ms: u32,
        callback: Arc<dyn SaCallback>,
        method: fn(&dyn SaCallback),
    ) -> Result<Self> {
        let port = from.port();
        if port.is_roce() {
            return Err(EOPNOTSUPP);
        }
        question.rec_type = bindings::sa_path_rec_type_SA_PATH_REC_TYPE_IB;
        (question.sgid, question.numb_path) = (from.gid().into_raw(), 1);
        let (query, mut raw) = (next_query(), ptr::null_mut());
        let answer = pin_init!(Answer {
            query,
            sent_us: kext::now_us(),
            took_us: Atomic::new(0),
            path <- new_mutex!(None, "Answer::path"),
            callback,
            method,
        });
        let answer = Arc::pin_init(answer, GFP_KERNEL)?;
        let context = answer.clone().into_foreign();
        // SAFETY: The port exists and has an SA, and the question is read during the call. The
        // SA client is unregistered before the module goes, which waits for the callback.
        let id = unsafe {
            bindings::accord_trace_sa_path(query, &mut question);
            bindings::ib_sa_path_rec_get(
                port.device().sa_client(),
                port.device().as_raw(),
                port.number(),
                &mut question,
                mask,
                timeout_ms as c_ulong,
                bindings::GFP_KERNEL,
                Some(Self::answered),
                context,
                &mut raw,
            )
        };
        // SAFETY: After a failure the callback is never called, so the reference is still ours.
        to_result(id).inspect_err(|_| unsafe {
            bindings::accord_trace_sa_path_done(query, ptr::null_mut(), id);
            drop(Arc::<Answer>::from_foreign(context));
        })?;
        Ok(Self { answer, id, raw })
    }

    /// The answer, once there is one.
    pub fn answer(&self) -> Option<Result<Path>> {
        *self.answer.path.lock()
    }

    /// How many microseconds that took to come, once it has.
    pub fn took_us(&self) -> u64 {
        self.answer.took_us.load(Relaxed)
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
        let (answer, path) = unsafe {
            let answer = Arc::<Answer>::from_foreign(context);
            bindings::accord_trace_sa_path_done(answer.query, path, status);
            (answer, path.as_ref())
        };
        let path = to_result(status).and(path.copied().map(Path).ok_or(ENODATA));
        (answer.took_us).store(kext::now_us().saturating_sub(answer.sent_us), Relaxed);
        *answer.path.lock() = Some(path);
        (answer.method)(&*answer.callback);
    }
}

/// Whether the SA is serving a port. It asks what a working SA never refuses: the path from the
/// port to its subnet manager.
///
/// It names the manager by LID. The core tells ibacm no LIDs, so a cache cannot answer for the SA.
pub struct SaCheck(PathQuery);

impl SaCheck {
    /// Asks. `callback` is called once [`Self::has_passed`] has its value.
    pub fn send(from: &GidAttr, callback: Arc<dyn SaCallback>) -> Result<Self> {
        // This comes first, since asking a RoCE port's driver may take the RTNL.
        if from.port().is_roce() {
            return Err(EOPNOTSUPP);
        }
        let mut question = bindings::sa_path_rec::default();
        question.__bindgen_anon_1.ib.dlid = from.port().query()?.sm_lid.to_be();
        // SAFETY: This returns a constant.
        let mask = unsafe { bindings::accord_path_mask_to_lid() };
        let method = |it: &dyn SaCallback| it.answered();
        PathQuery::start(from, question, mask, CHECK_TIMEOUT_MS, callback, method).map(Self)
    }

    /// Whether the SA gave a path. `None` while the question is out.
    pub fn has_passed(&self) -> Option<bool> {
        self.0.answer().map(|path| path.is_ok())
    }
}
