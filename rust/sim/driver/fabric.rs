// SPDX-License-Identifier: GPL-2.0

//! Everything that is under the simulator's lock.

use core::mem;

use ibdevsim_subnet::{Mtu, PortEvents, Qpn, Slot, Storage, Subnet};
use kernel::prelude::*;
use kernel::time::Delta;
use provider::{Handle, QpType};

use crate::hca::{Context, Hca};
use crate::mad::MadLog;
use crate::qp::Qp;
use crate::schedule::{Element, Events, Next, Schedule, Task, Timer};

pub(crate) struct Heap;

impl Storage for Heap {
    type Slice<T> = KVVec<T>;
    type Error = Error;

    fn filled<T: Clone>(value: T, len: usize) -> Result<KVVec<T>> {
        Ok(KVVec::from_elem(value, len, GFP_KERNEL)?)
    }
}

/// What the thread does once it has released the lock.
pub(crate) enum Step {
    Nothing,
    Raise(Handle, Events),
    Report(Handle, PortEvents),
    Sleep(Option<Delta>),
}

pub(crate) struct Fabric {
    pub(crate) subnet: Subnet<Heap>,
    hcas: [Option<KBox<Hca>>; Slot::COUNT as usize],
    pub(crate) schedule: Schedule,
    pub(crate) log: MadLog,
    /// The payload of the one packet that is in flight.
    buffer: KVec<u8>,
    pub(crate) stopping: bool,
}

impl Fabric {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            subnet: Subnet::new()?,
            hcas: Default::default(),
            schedule: Schedule::new(),
            log: MadLog::new()?,
            buffer: KVec::from_elem(0, Mtu::OPA.bytes(), GFP_KERNEL)?,
            stopping: false,
        })
    }

    /// Takes `hca` if the switch has a free port.
    pub(crate) fn add(&mut self, hca: &mut Option<KBox<Hca>>) -> Option<Slot> {
        let slot = self.subnet.add()?;
        self.hcas[slot.index()] = hca.take();
        self.hca(slot)?.number_qps(slot);
        Some(slot)
    }

    /// The caller drops the HCA once it has released the lock.
    #[must_use]
    pub(crate) fn remove(&mut self, slot: Slot) -> Option<KBox<Hca>> {
        self.subnet.remove(slot);
        self.schedule.forget(slot);
        self.hcas[slot.index()].take()
    }

    pub(crate) fn hca(&mut self, slot: Slot) -> Option<&mut Hca> {
        self.hcas[slot.index()].as_deref_mut()
    }

    pub(crate) fn hca_and_schedule(&mut self, slot: Slot) -> Option<(&mut Hca, &mut Schedule)> {
        Some((self.hcas[slot.index()].as_deref_mut()?, &mut self.schedule))
    }

    pub(crate) fn qp(&mut self, slot: Slot, qpn: Qpn) -> Option<(&mut Qp, Context<'_>)> {
        let hca = self.hcas[slot.index()].as_deref_mut()?;
        let cx = Context {
            slot,
            quirks: hca.quirks,
            port: self.subnet.port_mut(slot)?,
            objects: &mut hca.objects,
            schedule: &mut self.schedule,
        };
        Some((hca.qps.get_mut(qpn.0)?, cx))
    }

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

    /// Leaves a QP's further packets to the thread.
    pub(crate) fn kick(&mut self, slot: Slot, qpn: Qpn) {
        if let Some((qp, mut cx)) = self.qp(slot, qpn) {
            qp.kick(&mut cx);
        }
    }

    /// Does the next thing that is due.
    pub(crate) fn step(&mut self) -> Step {
        self.send_trap();
        let errand = match self.subnet.take_changes() {
            Some((slot, changes)) => {
                let handle = self.hca(slot).and_then(|hca| hca.handle.clone());
                handle.map(|handle| Step::Report(handle, changes))
            }
            None => match self.schedule.next() {
                Next::Task(task, timer) => self.perform(task, timer),
                Next::Sleep(time) => Some(Step::Sleep(time)),
            },
        };
        errand.unwrap_or(Step::Nothing)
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
            Task::Raise(slot, source) => {
                let hca = self.hca(slot)?;
                let events = match source {
                    Element::Cq(id) => &mut hca.objects.cqs.get_mut(id.0)?.events,
                    Element::Qp(qpn) => &mut hca.qps.get_mut(qpn.0)?.events,
                    Element::Srq(id) => &mut hca.objects.srqs.get_mut(id.0)?.events,
                };
                let (handle, events) = events.take(timer);
                Some(Step::Raise(handle, events))
            }
        }
    }
}
