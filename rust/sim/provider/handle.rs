// SPDX-License-Identifier: GPL-2.0

//! References to the core's objects that stay safe after the object is gone.

use compat::SpinLockIrq;
use ibdevsim_subnet::PortEvent;
use kernel::prelude::*;
use kernel::sync::{Arc, Mutex};
use kernel::{new_mutex, static_lock_class};

use crate::c;

/// Something to tell the consumer of a CQ, QP or SRQ.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Event {
    /// An armed CQ got an entry. It is no asynchronous event, so it has no code of its own.
    Completion = 31,
    /// A CQ overflowed.
    CqError = c::IB_EVENT_CQ_ERR,
    /// A QP in RTR got its first packet.
    Established = c::IB_EVENT_COMM_EST,
    /// A QP failed because its peer sent an invalid request.
    QpRequestError = c::IB_EVENT_QP_REQ_ERR,
    /// A QP failed because its peer lacked a right.
    QpAccessError = c::IB_EVENT_QP_ACCESS_ERR,
    /// A failed QP will take nothing more from its SRQ.
    LastWqe = c::IB_EVENT_QP_LAST_WQE_REACHED,
    /// An SRQ fell below its limit.
    SrqLimit = c::IB_EVENT_SRQ_LIMIT_REACHED,
}

impl Event {
    /// Every event, in an order in which one object's can happen.
    pub const ALL: [Self; 7] = [
        Self::Completion,
        Self::CqError,
        Self::Established,
        Self::QpRequestError,
        Self::QpAccessError,
        Self::LastWqe,
        Self::SrqLimit,
    ];
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Target {
    Device(*mut c::ib_device),
    Cq(*mut c::ib_cq),
    Qp(*mut c::ib_qp),
    Srq(*mut c::ib_srq),
}

impl Target {
    /// Drops an event that is for another kind of object, whose handler would take the wrong
    /// member of `element`.
    ///
    /// # Safety
    ///
    /// The object is valid.
    unsafe fn call(self, event: Event) {
        let mut record = c::ib_event {
            event: event as u32,
            ..Default::default()
        };
        // SAFETY: Each handler gets its own object, and the context that was stored beside it.
        unsafe {
            let (handler, context) = match (self, event) {
                (Self::Cq(cq), Event::Completion) => {
                    if let Some(handler) = (*cq).comp_handler {
                        handler(cq, (*cq).cq_context);
                    }
                    return;
                }
                (Self::Cq(cq), Event::CqError) => {
                    (record.device, record.element.cq) = ((*cq).device, cq);
                    ((*cq).event_handler, (*cq).cq_context)
                }
                (
                    Self::Qp(qp),
                    Event::Established
                    | Event::QpRequestError
                    | Event::QpAccessError
                    | Event::LastWqe,
                ) => {
                    (record.device, record.element.qp) = ((*qp).device, qp);
                    ((*qp).event_handler, (*qp).qp_context)
                }
                (Self::Srq(srq), Event::SrqLimit) => {
                    (record.device, record.element.srq) = ((*srq).device, srq);
                    ((*srq).event_handler, (*srq).srq_context)
                }
                _ => return,
            };
            if let Some(handler) = handler {
                handler(&mut record, context);
            }
        }
    }
}

/// # Invariants
///
/// `target` is valid while `listening` is true, and while `epoch` is not `None`.
#[pin_data]
struct Inner {
    target: Target,
    #[pin]
    listening: Mutex<bool>,
    /// Counts the resets, each of which gives the consumer its buffers back.
    #[pin]
    epoch: SpinLockIrq<Option<u64>>,
}

// SAFETY: The core's objects may be used from any thread, and `target` is used only under a lock.
unsafe impl Send for Inner {}
// SAFETY: As for `Send`.
unsafe impl Sync for Inner {}

/// The way to tell a device's, CQ's, QP's or SRQ's consumer of events.
#[derive(Clone)]
pub struct Handle(Arc<Inner>);

impl Handle {
    /// A handle that does nothing until it is opened. A driver gets it while its object is only
    /// half made.
    pub(crate) fn new(target: Target) -> Result<Self> {
        // INVARIANT: Neither condition holds.
        let inner = pin_init!(Inner {
            target,
            listening <- new_mutex!(false),
            epoch <- SpinLockIrq::new(None, c"Handle::epoch", static_lock_class!()),
        });
        Ok(Self(Arc::pin_init(inner, GFP_KERNEL)?))
    }

    /// Makes it work, if it does not yet. May sleep.
    ///
    /// # Safety
    ///
    /// The target is whole, is not being destroyed, and stays valid until [`Self::revoke`] returns.
    pub(crate) unsafe fn open(&self) {
        // INVARIANT: By the caller's promise.
        self.0.epoch.lock().get_or_insert(0);
        *self.0.listening.lock() = true;
    }

    /// Waits for a running handler, and lets no other start.
    pub(crate) fn silence(&self) {
        *self.0.listening.lock() = false;
    }

    /// Ends every lease.
    pub(crate) fn reset(&self) {
        if let Some(epoch) = &mut *self.0.epoch.lock() {
            *epoch += 1;
        }
    }

    pub(crate) fn revoke(&self) {
        self.silence();
        *self.0.epoch.lock() = None;
    }

    pub(crate) fn lease(&self) -> Lease {
        Lease {
            epoch: *self.0.epoch.lock(),
            inner: self.0.clone(),
        }
    }

    /// Runs the consumer's handler, which may call back into the driver. May sleep.
    pub fn raise(&self, event: Event) {
        let listening = self.0.listening.lock();
        if !*listening {
            return;
        }
        // SAFETY: By the invariant the target is valid. Bottom halves are off as in an
        // interrupt, so that any polling which the handler schedules runs when it returns.
        unsafe {
            c::ibdevsim_bh_disable();
            self.0.target.call(event);
            c::ibdevsim_bh_enable();
        }
    }

    /// Tells a device's users that its port has changed. May sleep.
    pub fn report(&self, change: PortEvent) {
        let listening = self.0.listening.lock();
        let (true, Target::Device(device)) = (*listening, self.0.target) else {
            return;
        };
        let mut record = c::ib_event {
            device,
            event: match change {
                PortEvent::Down => c::IB_EVENT_PORT_ERR,
                PortEvent::Lid => c::IB_EVENT_LID_CHANGE,
                PortEvent::Sm => c::IB_EVENT_SM_CHANGE,
                PortEvent::Gids => c::IB_EVENT_GID_CHANGE,
                PortEvent::Pkeys => c::IB_EVENT_PKEY_CHANGE,
                PortEvent::Reregister => c::IB_EVENT_CLIENT_REREGISTER,
                PortEvent::Active => c::IB_EVENT_PORT_ACTIVE,
            },
            ..Default::default()
        };
        record.element.port_num = 1;
        // SAFETY: By the invariant the device is valid, and the count keeps it registered.
        unsafe {
            if c::ibdevsim_device_try_get(device) {
                c::ib_dispatch_event(&record);
                c::ib_device_put(device);
            }
        }
    }
}

/// A claim on a QP or SRQ and on the buffers posted to it, until it is reset or destroyed.
pub(crate) struct Lease {
    inner: Arc<Inner>,
    epoch: Option<u64>,
}

impl Lease {
    /// What it is on, if it still holds. The result is only good for comparing.
    pub(crate) fn target(&self) -> Option<Target> {
        self.with(|target| target)
    }

    /// Runs `f`, which must not sleep, if the lease still holds. It holds until `f` returns.
    pub(crate) fn with<R>(&self, f: impl FnOnce(Target) -> R) -> Option<R> {
        let epoch = self.inner.epoch.lock();
        (epoch.is_some() && *epoch == self.epoch).then(|| f(self.inner.target))
    }
}
