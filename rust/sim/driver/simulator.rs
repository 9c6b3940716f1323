// SPDX-License-Identifier: GPL-2.0

//! The lock around the fabric, and the thread that keeps it moving.

use core::mem;

use compat::SpinLockIrq;
use ibdevsim_subnet::{Mad, PortEvents, Qpn, Slot};
use kernel::prelude::*;
use kernel::sync::{Arc, CondVar};
use kernel::task::{might_sleep, MAX_SCHEDULE_TIMEOUT};
use kernel::time::{msecs_to_jiffies, Delta, Jiffies};
use kernel::{new_condvar, static_lock_class};
use provider::{thread::Job, Handle, QpType};

use crate::fabric::Fabric;
use crate::schedule::{Element, Events, Next, Task, Timer};

#[pin_data]
pub(crate) struct Simulator {
    /// Consumers post with interrupts off, so this is held with them off too.
    #[pin]
    fabric: SpinLockIrq<Fabric>,
    #[pin]
    wake: CondVar,
}

impl Simulator {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let fabric = Fabric::new()?;
        let sim = pin_init!(Self {
            fabric <- SpinLockIrq::new(fabric, c"Simulator::fabric", static_lock_class!()),
            wake <- new_condvar!(),
        });
        Arc::pin_init(sim, GFP_KERNEL)
    }

    /// Runs `f`, which must not sleep, and wakes the thread if that has left it work.
    pub(crate) fn with<R>(&self, f: impl FnOnce(&mut Fabric) -> R) -> R {
        let mut fabric = self.fabric.lock();
        let result = f(&mut fabric);
        let has_work = fabric.schedule.take_added() || fabric.subnet.has_events();
        drop(fabric);
        if has_work {
            self.wake.notify_one();
        }
        result
    }
}

impl Job for Simulator {
    fn run(&self) {
        loop {
            // This loop may never sleep otherwise.
            might_sleep();
            let mut fabric = self.fabric.lock();
            if fabric.stopping {
                return;
            }
            match fabric.step() {
                None => {}
                Some(Step::Raise(handle, events)) => {
                    drop(fabric);
                    events.iter().for_each(|event| handle.raise(event));
                }
                Some(Step::Report(handle, events)) => {
                    drop(fabric);
                    events.iter().for_each(|event| handle.report(event));
                }
                Some(Step::Sleep(time)) => {
                    let jiffies = time.map_or(MAX_SCHEDULE_TIMEOUT as Jiffies, |time| {
                        msecs_to_jiffies((time.as_micros_ceil() as u64).div_ceil(1000) as u32)
                    });
                    fabric.schedule.take_added();
                    let _ = self.wake.wait_interruptible_timeout(&mut fabric, jiffies);
                }
            }
        }
    }

    fn stop(&self) {
        self.fabric.lock().stopping = true;
        self.wake.notify_one();
    }
}

/// What the thread does once it has released the lock.
enum Step {
    Raise(Handle, Events),
    Report(Handle, PortEvents),
    Sleep(Option<Delta>),
}

impl Fabric {
    /// Sends a QP's next packet, if it is ready to. Says whether it is then ready again.
    pub(crate) fn send(&mut self, slot: Slot, qpn: Qpn) -> bool {
        let Some((qp, _)) = self.qp(slot, qpn).filter(|(qp, _)| qp.is_ready()) else {
            return false;
        };
        let kind = qp.init.kind;
        let mut buffer = mem::take(&mut self.buffer);
        match kind {
            QpType::Rc => self.send_request(slot, qpn, &mut buffer),
            _ => self.send_datagram(slot, qpn, &mut buffer),
        };
        self.buffer = buffer;
        self.qp(slot, qpn).is_some_and(|(qp, _)| qp.is_ready())
    }

    fn send_datagram(&mut self, from: Slot, qpn: Qpn, buffer: &mut [u8]) -> Option<()> {
        let (qp, mut cx) = self.qp(from, qpn)?;
        let (datagram, payload) = qp.next_datagram(&mut cx, buffer)?;
        let to = datagram.header.qpn;
        // QP 0 has a lane to itself, and QPs 0 and 1 take nothing but whole MADs.
        if (qpn == Qpn::SMI) != (to == Qpn::SMI) {
            return None;
        }
        if to <= Qpn::GSI {
            return self.send_mad(from, datagram, &Mad(payload.try_into().ok()?));
        }
        self.deliver(from, &datagram, payload);
        Some(())
    }

    /// Leaves a QP's further packets to the thread.
    pub(crate) fn kick(&mut self, slot: Slot, qpn: Qpn) {
        if let Some((qp, mut cx)) = self.qp(slot, qpn) {
            qp.kick(&mut cx);
        }
    }

    /// Does the next thing that is due.
    fn step(&mut self) -> Option<Step> {
        self.send_trap();
        if let Some((slot, events)) = self.subnet.take_changes() {
            return Some(Step::Report(self.hca(slot)?.handle.clone()?, events));
        }
        match self.schedule.next() {
            Next::Task(task, timer) => self.perform(task, timer),
            Next::Sleep(time) => Some(Step::Sleep(time)),
        }
    }

    fn perform(&mut self, task: Task, timer: Timer) -> Option<Step> {
        match task {
            Task::Send(slot, qpn) => {
                self.qp(slot, qpn)?.0.timer = timer;
                if self.send(slot, qpn) {
                    self.kick(slot, qpn);
                }
                None
            }
            Task::Release(delayed) => self.release(&delayed).and(None),
            Task::Raise(slot, element) => {
                let hca = self.hca(slot)?;
                let queue = match element {
                    Element::Cq(id) => &mut hca.objects.cqs.get_mut(id.0)?.events,
                    Element::Qp(qpn) => &mut hca.qps.get_mut(qpn.0)?.events,
                    Element::Srq(id) => &mut hca.objects.srqs.get_mut(id.0)?.events,
                };
                let (handle, events) = queue.take(timer);
                Some(Step::Raise(handle, events))
            }
        }
    }
}
