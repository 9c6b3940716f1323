// SPDX-License-Identifier: GPL-2.0

//! MADs on the wire: where they are counted and logged, and fault rules act.

use ibdevsim_subnet::fault::Action;
use ibdevsim_subnet::{Mad, Pkey, Qpn, Slot};
use kernel::prelude::*;
use kernel::time::Delta;

use crate::packet::{Datagram, Delayed, Header};
use crate::schedule::{Task, Timer};
use crate::{fabric::Fabric, stats::LogEntry};

/// MADs that one HCA holds back. Any more are lost.
const MAX_DELAYED: u32 = 4096;

impl Fabric {
    /// Sends a MAD, unless the sender's fault rules say otherwise.
    pub(crate) fn send_mad(&mut self, from: Slot, datagram: Datagram, mad: &Mad) -> Option<()> {
        let header = datagram.header;
        let hca = self.hca(from)?;
        let name = hca.name;
        hca.mad_counts.add(mad, 1, 0);
        let mut rules = hca.faults.iter_mut();
        let fault = rules.find_map(|rule| rule.apply(header.lids.destination, mad));

        let to = match fault {
            None | Some(Action::Duplicate(_)) => self.carry(from, datagram, mad.clone()),
            Some(Action::Drop | Action::Delay(_)) => None,
        };
        if let Some(Action::Duplicate(ms) | Action::Delay(ms)) = fault {
            self.hold(from, datagram, mad, ms);
        }
        if header.qpn == Qpn::GSI {
            let entry = LogEntry {
                time: self.schedule.clock(),
                from: name,
                to: to.and_then(|to| Some(self.hca(to)?.name)),
                lids: header.lids,
                pkey: header.pkey,
                fault,
                mad: mad.clone(),
            };
            self.log.push(entry);
        }
        Some(())
    }

    fn hold(&mut self, from: Slot, datagram: Datagram, mad: &Mad, ms: u32) -> Option<()> {
        let hca = self.hca(from)?;
        if hca.delayed == MAX_DELAYED {
            return None;
        }
        let mad = mad.clone();
        let delayed = Delayed {
            from,
            datagram,
            mad,
        };
        let task = Task::Release(KBox::new(delayed, GFP_NOWAIT).ok()?);
        let mut timer = Timer::new(GFP_NOWAIT).ok()?;
        hca.delayed += 1;
        self.schedule
            .after(&mut timer, Delta::from_millis(ms.into()), task);
        Some(())
    }

    pub(crate) fn release(&mut self, delayed: &Delayed) -> Option<Slot> {
        self.hca(delayed.from)?.delayed -= 1;
        self.carry(delayed.from, delayed.datagram, delayed.mad.clone())
    }

    /// Takes a MAD across the fabric. Returns the HCA that received it, or the switch's response.
    fn carry(&mut self, from: Slot, mut datagram: Datagram, mut mad: Mad) -> Option<Slot> {
        self.hca(from)?.quirks.on_send(&mut mad);
        let header = &mut datagram.header;
        let lid = header.lids.destination;
        let to = if header.qpn == Qpn::SMI {
            self.subnet.forward_smp(from, &mut header.lids, &mut mad)?
        } else if self.subnet.is_switch(lid) {
            (header.qpn, datagram.source, header.grh) = (datagram.source, Qpn::GSI, None);
            let (lids, pkey) = (&mut header.lids, &mut header.pkey);
            self.subnet.forward_to_switch(from, lids, pkey, &mut mad)?
        } else if lid.is_multicast() {
            return None;
        } else {
            self.subnet.forward(from, lid, Mad::SIZE).next()?
        };
        self.hca(to)?.quirks.on_receive(&mut mad);
        self.receive_mad(to, &datagram, &mad)
    }

    fn receive_mad(&mut self, at: Slot, datagram: &Datagram, mad: &Mad) -> Option<Slot> {
        self.receive_unicast(at, datagram, &mad.0).then_some(())?;
        self.hca(at)?.mad_counts.add(mad, 0, 1);
        Some(at)
    }

    /// Delivers the switch's trap, if it has one.
    pub(crate) fn send_trap(&mut self) -> Option<Slot> {
        let (to, lids, mad) = self.subnet.take_trap()?;
        let datagram = Datagram {
            header: Header {
                lids,
                sl: 0,
                grh: None,
                pkey: Pkey::DEFAULT,
                qpn: Qpn::SMI,
            },
            source: Qpn::SMI,
            qkey: 0,
            immediate: None,
            solicited: false,
        };
        self.receive_mad(to, &datagram, &mad)
    }
}
