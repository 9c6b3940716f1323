// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A device's completions and asynchronous events.

use super::{post_own, post_shared, Device, Kind, SEND, SERIAL, SHARED};
use crate::error::{Error, ErrorKind, Result};
use crate::extras::verbs::datagram;
use crate::ffi;
use crate::supplier::{Activity, Owner};
use crate::sys::poll::Epoll;
use ibaccord_engine::Qpn;
use std::ffi::CStr;
use std::mem::{self, MaybeUninit};
use std::sync::atomic::Ordering::Relaxed;
use std::{io, ptr};

type Report<'a> = &'a mut dyn FnMut(Owner, Qpn, Activity);

impl Device {
    pub(in crate::extras::verbs) fn poll(
        &mut self,
        epoll: &Epoll,
        ready: &[u64],
        report: Report<'_>,
    ) -> Result<()> {
        if self.removed {
            return Ok(());
        }
        let [completions, events] = self.fds().map(|(_, token)| ready.contains(&token));
        let alive = (!completions || self.rearm()) && (!events || self.read_events(report));
        for index in 0..self.cqs.len() {
            self.poll_cq(index, report);
            let cq = &self.cqs[index];
            cq.free.fetch_add(cq.owed.swap(0, Relaxed), Relaxed);
        }
        self.removed = !alive;
        self.sweep();
        if !alive {
            // Its descriptors would be readable for ever. The module ends the connections.
            return self.fds().iter().try_for_each(|(fd, _)| epoll.remove(*fd));
        }
        Ok(())
    }

    /// Arms the CQs that have signalled. Returns whether the device is still there.
    fn rearm(&self) -> bool {
        let (mut cq, mut context) = (ptr::null_mut(), ptr::null_mut());
        for _ in &self.cqs {
            // SAFETY: The channel is valid, and gives only CQs that are.
            unsafe {
                if ffi::ibv_get_cq_event(self.handles.channel.as_ptr(), &mut cq, &mut context) != 0
                {
                    return is_drained();
                }
                ffi::ibv_ack_cq_events(cq, 1);
                ffi::ibv_req_notify_cq(cq, 0);
            }
        }
        true
    }

    /// Returns whether the device is still there.
    fn read_events(&mut self, report: Report<'_>) -> bool {
        use ffi::ibv_event_type::*;

        loop {
            let mut event = MaybeUninit::<ffi::ibv_async_event>::zeroed();
            let event = event.as_mut_ptr();
            // SAFETY: The context is valid, and `event` has room.
            if unsafe { ffi::ibv_get_async_event(self.handles.context.as_ptr(), event) } != 0 {
                return is_drained();
            }
            // SAFETY: The call filled it in. The type is read as a number, because a newer
            // kernel has types that the enum lacks.
            let kind = unsafe { (&raw const (*event).event_type).cast::<u32>().read() };
            let broken = |why| Some(Activity::Broken(Error::new(ErrorKind::Other, why)));
            let activity = match kind {
                _ if kind == IBV_EVENT_COMM_EST as u32 => Some(Activity::Arrived),
                _ if kind == IBV_EVENT_QP_FATAL as u32 => broken("the QP failed"),
                _ if kind == IBV_EVENT_QP_REQ_ERR as u32 => broken("the peer sent a bad request"),
                _ if kind == IBV_EVENT_QP_ACCESS_ERR as u32 => broken("the peer was denied access"),
                _ => None,
            };
            let is_last_wqe = kind == IBV_EVENT_QP_LAST_WQE_REACHED as u32;
            if activity.is_some() || is_last_wqe {
                // SAFETY: These types come with a QP, which is valid until the acknowledgement.
                let qpn = Qpn(unsafe { (*(*event).element.qp).qp_num });
                match (self.queues.get_mut(&qpn), activity) {
                    (Some(queue), Some(activity)) => report(queue.owner, qpn, activity),
                    (Some(queue), None) => queue.uses_srq = false,
                    (None, _) => {}
                }
            }
            // SAFETY: The event came from the call above.
            unsafe { ffi::ibv_ack_async_event(event) };
            if kind == IBV_EVENT_DEVICE_FATAL as u32 {
                return false;
            }
        }
    }

    /// Takes what the CQ held when it was armed, at least. What comes later signals again.
    fn poll_cq(&mut self, index: usize, report: Report<'_>) {
        const BATCH: usize = 32;

        let cq = self.cqs[index].cq.as_ptr();
        // SAFETY: The structure holds only numbers.
        let mut batch: [ffi::ibv_wc; BATCH] = unsafe { mem::zeroed() };
        // SAFETY: The CQ is valid.
        for _ in 0..=unsafe { (*cq).cqe } as usize / BATCH {
            // SAFETY: The CQ is valid, and `batch` has room.
            let count = unsafe { ffi::ibv_poll_cq(cq, BATCH as i32, batch.as_mut_ptr()) };
            for wc in batch.iter_mut().take(count.max(0) as usize) {
                let activity = self
                    .complete(wc)
                    .unwrap_or_else(|e| Some(Activity::Broken(e)));
                let qpn = Qpn(wc.qp_num);
                if let Some((queue, activity)) = self.queues.get(&qpn).zip(activity) {
                    report(queue.owner, qpn, activity);
                }
            }
            if count < BATCH as i32 {
                break;
            }
        }
    }

    fn complete(&mut self, wc: &mut ffi::ibv_wc) -> Result<Option<Activity>> {
        let (slot, len) = (wc.wr_id as u32 as usize, wc.byte_len as usize);
        let succeeded = wc.status == ffi::ibv_wc_status::IBV_WC_SUCCESS;
        if let Some((srq, slots)) = self.srq.as_mut().filter(|_| wc.wr_id & SHARED != 0) {
            let data = succeeded.then(|| slots.read(slot, len));
            post_shared(srq, slots, slot)?;
            return Ok(Some(Activity::Received(data.ok_or_else(|| failure(wc))?)));
        }
        let queue = self.queues.get_mut(&Qpn(wc.qp_num));
        let Some(queue) = queue.filter(|queue| queue.serial == wc.wr_id & !(SERIAL - 1)) else {
            return Ok(None);
        };
        let Some(buffers) = &mut queue.buffers else {
            return Ok(None);
        };
        if wc.wr_id & SEND != 0 {
            buffers.sending.pop_front();
        }
        let slots = match &mut buffers.receives {
            _ if !succeeded => return Err(failure(wc)),
            Some(slots) if wc.wr_id & SEND == 0 => slots,
            _ => return Ok(Some(Activity::Sent)),
        };
        let data = slots.read(slot, len);
        post_own(&queue.qp, queue.serial, slots, slot)?;
        Ok(match queue.kind {
            Kind::Connected => Some(Activity::Received(data)),
            Kind::Unicast(from) => datagram::unicast(&self.handles.context, from, wc, &data),
            Kind::Multicast(link) => datagram::multicast(link, wc, data),
        })
    }
}

/// Whether the read that has just failed did so only for want of events.
fn is_drained() -> bool {
    io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock
}

fn failure(wc: &ffi::ibv_wc) -> Error {
    use ffi::ibv_wc_status::*;

    // SAFETY: The call gives a static string for any status.
    let text = unsafe { CStr::from_ptr(ffi::ibv_wc_status_str(wc.status)) };
    let message = format!("QP {} failed: {}", wc.qp_num, text.to_string_lossy());
    let error = Error::new(ErrorKind::Completion(wc.status), message);
    match wc.status {
        IBV_WC_RETRY_EXC_ERR => error.with_cure("check that the peer lives, and the path's MTU"),
        IBV_WC_RNR_RETRY_EXC_ERR => error.with_cure("the peer must post more receives"),
        IBV_WC_LOC_LEN_ERR | IBV_WC_REM_INV_REQ_ERR => {
            error.with_cure("a message may have been longer than the receiver's buffer")
        }
        _ => error,
    }
}
