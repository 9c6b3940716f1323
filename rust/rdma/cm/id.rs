// SPDX-License-Identifier: GPL-2.0

//! CM ids, and the messages sent on them.

use super::{handler, message::Message, IdTag, QpAttr, Rep, Req, SidrRep, SidrReq};
use crate::{bindings, Device, GidAttr};
use core::ptr;
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kext::work::{DeferredDrop, DropQueue, DropReservation, HasWorkqueue, Workqueue};

const MASK_24: u32 = 0xff_ffff;

static LIVE: Atomic<usize> = Atomic::new(0);

/// # Invariants
///
/// It owns `raw`, which is an id of `device`.
struct RawId {
    raw: *mut bindings::ib_cm_id,
    device: ARef<Device>,
    /// What it adds to [`LIVE`].
    weight: usize,
}

// SAFETY: Any thread may use or destroy an id.
unsafe impl Send for RawId {}
// SAFETY: The CM does its own locking.
unsafe impl Sync for RawId {}

// SAFETY: The device keeps its workqueue until its last reference, of which we hold one, has gone.
unsafe impl HasWorkqueue for RawId {
    fn workqueue(&self) -> &Workqueue {
        self.device.workqueue()
    }
}

impl Drop for RawId {
    fn drop(&mut self) {
        // SAFETY: The id is ours. This runs in a worker that holds no lock.
        unsafe {
            bindings::accord_trace_cm_destroy(self.raw);
            bindings::ib_destroy_cm_id(self.raw);
        }
        LIVE.fetch_sub(self.weight, Relaxed);
    }
}

/// Stands for one user of [`Id`]s, who can wait until the CM is done with those it has dropped.
///
/// Owners take turns at a device's workers, so none waits long for another's ids.
#[derive(Clone)]
pub struct IdOwner {
    queue: Arc<DropQueue<RawId>>,
    weight: usize,
}

impl IdOwner {
    /// Allocates.
    pub fn new() -> Result<Self> {
        DropQueue::new().map(|queue| Self { queue, weight: 1 })
    }

    /// One whose ids [`Id::live`] leaves out.
    pub fn uncounted() -> Result<Self> {
        DropQueue::new().map(|queue| Self { queue, weight: 0 })
    }

    /// Waits until the ids that it has dropped are destroyed. Their handlers must be able to run.
    ///
    /// The CM has then sent their last messages, and has forgotten their QPNs.
    pub fn wait_for_dropped(&self) {
        self.queue.drain();
    }
}

/// The memory for an [`Id`].
pub struct IdReservation {
    space: DropReservation<RawId>,
    weight: usize,
}

impl IdReservation {
    /// Allocates.
    pub fn new(owner: &IdOwner) -> Result<Self> {
        let (space, weight) = (DropReservation::new(&owner.queue)?, owner.weight);
        Ok(Self { space, weight })
    }

    /// # Safety
    ///
    /// `raw` must be an id of `device`, which this takes over.
    pub(super) unsafe fn fill(self, device: &Device, raw: *mut bindings::ib_cm_id) -> Id {
        let (device, weight) = (device.into(), self.weight);
        LIVE.add(weight, Relaxed);
        Id(self.space.fill(RawId {
            raw,
            device,
            weight,
        }))
    }
}

/// One exchange of CM messages.
///
/// Destroying an id waits for its handler, so a worker does that. Dropping one is then safe in a
/// handler, and under a lock that a handler takes. The CM sends whatever REJ, DREQ or DREP the
/// id's state calls for, once.
///
/// # Examples
///
/// ```
/// use rdma::cm::{Id, IdOwner, Req};
///
/// // The answer comes to `Handler::event`, with `context` in its source.
/// fn connect(owner: &IdOwner, req: &Req<'_>, context: usize) -> Result<Id> {
///     let mut id = Id::new(owner, req.source.port().device(), context)?;
///     id.send_req(req)?;
///     Ok(id)
/// }
///
/// fn abort(owner: &IdOwner, id: Id) {
///     drop(id);
///     owner.wait_for_dropped();
/// }
/// ```
pub struct Id(DeferredDrop<RawId>);

fn length(data: &[u8]) -> Result<u8> {
    data.len().try_into().map_err(|_| EINVAL)
}

impl Id {
    /// Makes an id, whose events go to the [`Handler`](super::Handler) with `context`.
    pub fn new(owner: &IdOwner, device: &Device, context: usize) -> Result<Self> {
        let space = IdReservation::new(owner)?;
        let context = ptr::without_provenance_mut(context);
        // SAFETY: The device is valid, and outlives the id.
        let raw = unsafe { bindings::ib_create_cm_id(device.as_raw(), Some(handler), context) };
        // SAFETY: The id is new, and of this device.
        Ok(unsafe { space.fill(device, from_err_ptr(raw)?) })
    }

    /// How many exist, counting those that have been dropped but not yet destroyed.
    pub fn live() -> usize {
        LIVE.load(Relaxed)
    }

    /// What its events are marked with.
    pub fn tag(&self) -> IdTag {
        // SAFETY: The id is valid.
        unsafe { IdTag::of(self.0.raw) }
    }

    /// The peer's communication ID, as on the wire. It is 0 until a REQ or REP has come.
    pub fn remote_id(&self) -> u32 {
        // SAFETY: The id is valid. The CM may be writing the field, which is one aligned word.
        u32::from_be(unsafe { (&raw const (*self.0.raw).remote_id).read_volatile() })
    }

    /// The attributes for our QP, once a REP has come.
    pub fn qp_attr(&self) -> Result<QpAttr> {
        // SAFETY: The id is valid.
        unsafe { QpAttr::of(self.0.raw) }
    }

    /// The CM would take another device's entry, and hold it past that device's removal.
    fn own(&self, entry: &GidAttr) -> Result<*const bindings::ib_gid_attr> {
        let is_ours = entry.port().device().as_raw() == self.0.device.as_raw();
        is_ours.then(|| entry.as_raw()).ok_or(EXDEV)
    }

    /// Sends a REQ. The id must be new, or idle after a REJ. If this fails, drop the id.
    pub fn send_req(&mut self, req: &Req<'_>) -> Result {
        let mut path = req.path.0;
        let mut param = bindings::ib_cm_req_param {
            primary_path: &mut path,
            ppath_sgid_attr: self.own(req.source)?,
            service_id: req.service_id.to_be(),
            qp_num: req.qp.qpn & MASK_24,
            qp_type: bindings::ib_qp_type_IB_QPT_RC,
            starting_psn: req.qp.psn & MASK_24,
            private_data: req.data.as_ptr().cast(),
            private_data_len: length(req.data)?,
            responder_resources: req.qp.responder_resources,
            initiator_depth: req.qp.initiator_depth,
            remote_cm_response_timeout: req.cm_timeout.min(31),
            local_cm_response_timeout: req.cm_timeout.min(31),
            max_cm_retries: req.cm_retries.min(15),
            flow_control: req.qp.flow_control.into(),
            retry_count: req.retry_count.min(7),
            rnr_retry_count: req.qp.rnr_retry_count.min(7),
            srq: req.qp.srq.into(),
            ece: req.qp.ece.into_raw(),
            ..Default::default()
        };
        let message = Message {
            service_id: req.service_id,
            qpn: param.qp_num,
            ..Message::named(c"REQ")
        };
        // SAFETY: All are valid during the call, and `&mut self` keeps other senders out.
        unsafe { message.send(self.0.raw, |id| bindings::ib_send_cm_req(id, &mut param)) }
    }

    /// Sends a REP.
    pub fn send_rep(&mut self, rep: &Rep<'_>) -> Result {
        let mut param = bindings::ib_cm_rep_param {
            qp_num: rep.qp.qpn & MASK_24,
            starting_psn: rep.qp.psn & MASK_24,
            private_data: rep.data.as_ptr().cast(),
            private_data_len: length(rep.data)?,
            responder_resources: rep.qp.responder_resources,
            initiator_depth: rep.qp.initiator_depth,
            // "Failover not supported": we never load an alternate path.
            failover_accepted: 1,
            flow_control: rep.qp.flow_control.into(),
            rnr_retry_count: rep.qp.rnr_retry_count.min(7),
            srq: rep.qp.srq.into(),
            ece: rep.qp.ece.into_raw(),
        };
        let message = Message {
            qpn: param.qp_num,
            ..Message::named(c"REP")
        };
        // SAFETY: All are valid during the call.
        unsafe { message.send(self.0.raw, |id| bindings::ib_send_cm_rep(id, &mut param)) }
    }

    /// Sends an RTU.
    pub fn send_rtu(&mut self, data: &[u8]) -> Result {
        let (len, data) = (length(data)?, data.as_ptr().cast());
        // SAFETY: Both are valid during the call.
        unsafe {
            Message::named(c"RTU").send(self.0.raw, |id| bindings::ib_send_cm_rtu(id, data, len))
        }
    }

    /// Rejects the peer's REQ or REP. To withdraw one of our own, drop the id.
    ///
    /// A consumer's REJ is marked with a byte of additional information. That tells it from the
    /// one that the CM sends, for the same reason, when an id is destroyed.
    pub fn send_rej(&mut self, reason: u16, data: &[u8]) -> Result {
        // SAFETY: The id is valid.
        unsafe { send_rej(self.0.raw, reason, data) }
    }

    /// Sends a DREQ, and repeats it until it is answered.
    pub fn send_dreq(&mut self) -> Result {
        // SAFETY: The id is valid.
        unsafe {
            Message::named(c"DREQ").send(self.0.raw, |id| {
                bindings::ib_send_cm_dreq(id, ptr::null(), 0)
            })
        }
    }

    /// Answers a DREQ, which also makes the CM forget the peer's QP.
    pub fn send_drep(&mut self) -> Result {
        // SAFETY: The id is valid.
        unsafe {
            Message::named(c"DREP").send(self.0.raw, |id| {
                bindings::ib_send_cm_drep(id, ptr::null(), 0)
            })
        }
    }

    /// Sends a SIDR_REQ.
    pub fn send_sidr_req(&mut self, req: &SidrReq<'_>) -> Result {
        let mut path = req.path.0;
        let mut param = bindings::ib_cm_sidr_req_param {
            path: &mut path,
            sgid_attr: self.own(req.source)?,
            service_id: req.service_id.to_be(),
            timeout_ms: req.timeout_ms as c_ulong,
            private_data: req.data.as_ptr().cast(),
            private_data_len: length(req.data)?,
            max_cm_retries: req.cm_retries,
        };
        let message = Message {
            service_id: req.service_id,
            ..Message::named(c"SIDR_REQ")
        };
        // SAFETY: All are valid during the call.
        unsafe {
            message.send(self.0.raw, |id| {
                bindings::ib_send_cm_sidr_req(id, &mut param)
            })
        }
    }

    /// Sends a SIDR_REP.
    pub fn send_sidr_rep(&mut self, rep: &SidrRep<'_>) -> Result {
        // SAFETY: The id is valid.
        unsafe { send_sidr_rep(self.0.raw, rep) }
    }

    /// Has the CM answer repetitions of the peer's REQ or REP with an MRA.
    pub fn prepare_mra(&mut self) -> Result {
        // SAFETY: The id is valid.
        unsafe { Message::named(c"MRA").send(self.0.raw, |id| bindings::ib_prepare_cm_mra(id)) }
    }

    /// Reports that data has come before the RTU.
    pub fn notify(&mut self) -> Result {
        let event = bindings::ib_event_type_IB_EVENT_COMM_EST;
        // SAFETY: The id is valid.
        to_result(unsafe { bindings::ib_cm_notify(self.0.raw, event) })
    }
}

/// # Safety
///
/// `id` must be valid.
pub(super) unsafe fn send_rej(id: *mut bindings::ib_cm_id, reason: u16, data: &[u8]) -> Result {
    let (len, data) = (length(data)?, data.as_ptr().cast());
    let message = Message {
        status: reason,
        ..Message::named(c"REJ")
    };
    let (reason, mut mark) = (reason.into(), 1u8);
    let marks = u8::from(reason == bindings::ib_cm_rej_reason_IB_CM_REJ_CONSUMER_DEFINED);
    // SAFETY: All are valid during the call.
    unsafe {
        message.send(id, |id| {
            bindings::ib_send_cm_rej(id, reason, (&raw mut mark).cast(), marks, data, len)
        })
    }
}

/// # Safety
///
/// `id` must be valid.
pub(super) unsafe fn send_sidr_rep(id: *mut bindings::ib_cm_id, rep: &SidrRep<'_>) -> Result {
    let mut param = bindings::ib_cm_sidr_rep_param {
        qp_num: rep.qpn & MASK_24,
        qkey: rep.qkey,
        status: rep.status.into(),
        private_data: rep.data.as_ptr().cast(),
        private_data_len: length(rep.data)?,
        ..Default::default()
    };
    let message = Message {
        qpn: param.qp_num,
        status: rep.status.into(),
        ..Message::named(c"SIDR_REP")
    };
    // SAFETY: Both are valid during the call.
    unsafe { message.send(id, |id| bindings::ib_send_cm_sidr_rep(id, &mut param)) }
}
