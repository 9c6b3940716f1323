// SPDX-License-Identifier: GPL-2.0

//! Everything that is under the fabric's lock.

use core::mem;

use ibdevsim_subnet::{Changes, Mtu, Qpn, Slot, Storage, Subnet};
use kernel::prelude::*;
use kernel::time::Delta;
use provider::{Handle, QpKind};

use crate::hca::{Context, Hca};
use crate::mad::Log;
use crate::qp::Qp;
use crate::schedule::{Agenda, Events, Next, Source, Task, Ticket};

pub(crate) struct Heap;

impl Storage for Heap {
    type Slice<T> = KVVec<T>;
    type Error = Error;

    fn filled<T: Clone>(value: T, len: usize) -> Result<KVVec<T>> {
        Ok(KVVec::from_elem(value, len, GFP_KERNEL)?)
    }
}

/// What the thread does once it has released the lock.
pub(crate) enum Errand {
    Nothing,
    Raise(Handle, Events),
    Report(Handle, Changes),
    Sleep(Option<Delta>),
}

pub(crate) struct World {
    pub(crate) subnet: Subnet<Heap>,
    hcas: [Option<KBox<Hca>>; Slot::COUNT as usize],
    pub(crate) agenda: Agenda,
    pub(crate) log: Log,
    /// The payload of the one packet that is in flight.
    buffer: KVec<u8>,
    pub(crate) stopping: bool,
}

impl World {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            subnet: Subnet::new()?,
            hcas: Default::default(),
            agenda: Agenda::new(),
            log: Log::new()?,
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
        self.agenda.forget(slot);
        self.hcas[slot.index()].take()
    }

    pub(crate) fn hca(&mut self, slot: Slot) -> Option<&mut Hca> {
        self.hcas[slot.index()].as_deref_mut()
    }

    pub(crate) fn hca_and_agenda(&mut self, slot: Slot) -> Option<(&mut Hca, &mut Agenda)> {
        Some((self.hcas[slot.index()].as_deref_mut()?, &mut self.agenda))
    }

    pub(crate) fn qp(&mut self, slot: Slot, qpn: Qpn) -> Option<(&mut Qp, Context<'_>)> {
        let hca = self.hcas[slot.index()].as_deref_mut()?;
        let cx = Context {
            slot,
            quirks: hca.quirks,
            port: self.subnet.port_mut(slot)?,
            objects: &mut hca.objects,
            agenda: &mut self.agenda,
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
            QpKind::Rc => self.send_request(slot, qpn, &mut buffer),
            _ => self.send_datagram(slot, qpn, &mut buffer),
        };
        self.buffer = buffer;
        self.qp(slot, qpn).is_some_and(|(qp, _)| qp.is_ready())
    }

    /// Leaves a QP's further packets to the thread.
    pub(crate) fn schedule(&mut self, slot: Slot, qpn: Qpn) {
        if let Some((qp, mut cx)) = self.qp(slot, qpn) {
            qp.schedule(&mut cx);
        }
    }

    /// Does the next thing that is due.
    pub(crate) fn step(&mut self) -> Errand {
        self.send_trap();
        let errand = match self.subnet.take_changes() {
            Some((slot, changes)) => {
                let handle = self.hca(slot).and_then(|hca| hca.handle.clone());
                handle.map(|handle| Errand::Report(handle, changes))
            }
            None => match self.agenda.next() {
                Next::Task(task, ticket) => self.perform(task, ticket),
                Next::Sleep(time) => Some(Errand::Sleep(time)),
            },
        };
        errand.unwrap_or(Errand::Nothing)
    }

    fn perform(&mut self, task: Task, ticket: Ticket) -> Option<Errand> {
        match task {
            Task::Send(slot, qpn) => {
                self.qp(slot, qpn)?.0.ticket = ticket;
                if self.send(slot, qpn) {
                    self.schedule(slot, qpn);
                }
                None
            }
            Task::Release(delayed) => self.release(&delayed).and(None),
            Task::Signal(slot, source) => {
                let hca = self.hca(slot)?;
                let signal = match source {
                    Source::Cq(id) => &mut hca.objects.cqs.get_mut(id.0)?.signal,
                    Source::Qp(qpn) => &mut hca.qps.get_mut(qpn.0)?.signal,
                    Source::Srq(id) => &mut hca.objects.srqs.get_mut(id.0)?.signal,
                };
                let (handle, events) = signal.take(ticket);
                Some(Errand::Raise(handle, events))
            }
        }
    }
}
