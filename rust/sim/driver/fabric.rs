// SPDX-License-Identifier: GPL-2.0

//! The switch and the HCAs: all that is under the simulator's lock.

use ibdevsim_subnet::{Mtu, Qpn, Slot, Storage, Subnet};
use kernel::prelude::*;

use crate::{context::Context, hca::Hca, qp::Qp, schedule::Schedule, stats::MadLog};

pub(crate) struct Heap;

impl Storage for Heap {
    type Slice<T> = KVVec<T>;
    type Error = Error;

    fn filled<T: Clone>(value: T, len: usize) -> Result<KVVec<T>> {
        Ok(KVVec::from_elem(value, len, GFP_KERNEL)?)
    }
}

pub(crate) struct Fabric {
    pub(crate) subnet: Subnet<Heap>,
    hcas: [Option<KBox<Hca>>; Slot::COUNT as usize],
    pub(crate) schedule: Schedule,
    pub(crate) log: MadLog,
    /// The payload of the one packet that is in flight.
    pub(crate) buffer: KVec<u8>,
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
}
