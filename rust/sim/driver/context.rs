// SPDX-License-Identifier: GPL-2.0

//! What a QP uses as it works: its port, CQs, SRQ, memory regions and address handles.

use ibdevsim_subnet::{Port, Quirks, Slot};
use provider::{Access, AhAttr, Completion, CqId, Event, Key, PdId, Request, Sge, SrqId, Umem};

use crate::schedule::{Element, Schedule};
use crate::{cq::Cq, srq::Srq, table::Table};

pub(crate) struct Mr {
    pub(crate) pd: PdId,
    pub(crate) memory: Umem,
    pub(crate) start: u64,
    pub(crate) access: Access,
}

pub(crate) struct Objects {
    pub(crate) cqs: Table<Cq>,
    pub(crate) srqs: Table<Srq>,
    pub(crate) mrs: Table<Mr>,
    pub(crate) ahs: Table<(PdId, AhAttr)>,
}

impl Objects {
    /// The memory of a buffer and its place there, if its key covers all of it for this use.
    pub(crate) fn find(&self, pd: PdId, buffer: &Sge, access: Access) -> Option<(&Umem, usize)> {
        let Key(key) = buffer.key;
        let region = self.mrs.get(key)?;
        let offset = usize::try_from(buffer.address.checked_sub(region.start)?).ok()?;
        let end = offset.checked_add(buffer.len as usize)?;
        (region.pd == pd && region.access.allows(access) && end <= region.memory.size())
            .then_some((&region.memory, offset))
    }
}

pub(crate) struct Context<'a> {
    pub(crate) slot: Slot,
    pub(crate) quirks: Quirks,
    pub(crate) port: &'a mut Port,
    pub(crate) objects: &'a mut Objects,
    pub(crate) schedule: &'a mut Schedule,
}

impl Context<'_> {
    pub(crate) fn complete(&mut self, id: CqId, completion: Completion, solicited: bool) {
        let Some(cq) = self.objects.cqs.get_mut(id.0) else {
            return;
        };
        if let Some(event) = cq.push(completion, solicited) {
            cq.events
                .post(self.schedule, self.slot, Element::Cq(id), event);
        }
    }

    /// The next request of an SRQ, and the domain of its buffers.
    pub(crate) fn take_shared(&mut self, id: SrqId) -> Option<(Request, PdId)> {
        let srq = self.objects.srqs.get_mut(id.0)?;
        let request = srq.queue.pop()?;
        if srq.trip_limit() {
            srq.events
                .post(self.schedule, self.slot, Element::Srq(id), Event::SrqLimit);
        }
        Some((request, srq.pd))
    }
}
