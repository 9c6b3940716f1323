// SPDX-License-Identifier: GPL-2.0

//! MADs on the wire: where they are counted, logged and meddled with.

use ibdevsim_subnet::fault::{Action, Rule};
use ibdevsim_subnet::{Lids, Mad, Pkey, Qpn, Slot};
use kernel::prelude::*;
use kernel::time::Delta;

use crate::fabric::Fabric;
use crate::hca::Name;
use crate::packet::Header;
use crate::queue::Fifo;
use crate::schedule::{Task, Timer};
use crate::ud::Datagram;

pub(crate) const MAX_RULES: usize = 16;
/// Pairs of class and attribute that one HCA counts.
const MAX_COUNTS: usize = 256;
/// MADs that one HCA holds back. Any more are lost.
const MAX_DELAYED: u32 = 4096;
const LOG_ENTRIES: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) struct Count {
    pub(crate) class: u8,
    pub(crate) attribute: u16,
    pub(crate) sent: u64,
    pub(crate) received: u64,
}

/// One HCA's fault rules and MAD counts. Both vectors keep the capacity that they start with.
pub(crate) struct Watch {
    pub(crate) rules: KVec<Rule>,
    /// In order of class and attribute.
    pub(crate) counts: KVec<Count>,
    delayed: u32,
}

impl Watch {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            rules: KVec::with_capacity(MAX_RULES, GFP_KERNEL)?,
            counts: KVec::with_capacity(MAX_COUNTS, GFP_KERNEL)?,
            delayed: 0,
        })
    }

    fn count(&mut self, mad: &Mad, sent: u64, received: u64) {
        let (class, attribute) = (mad.class(), mad.attribute());
        let key = |count: &Count| (count.class, count.attribute);
        match self.counts.binary_search_by_key(&(class, attribute), key) {
            Ok(index) => {
                self.counts[index].sent += sent;
                self.counts[index].received += received;
            }
            Err(index) => {
                let count = Count {
                    class,
                    attribute,
                    sent,
                    received,
                };
                // A full table counts only the kinds that it has.
                let _ = self.counts.insert_within_capacity(index, count);
            }
        }
    }
}

/// A MAD that a rule holds back.
pub(crate) struct Delayed {
    pub(crate) from: Slot,
    datagram: Datagram,
    mad: Mad,
}

/// A MAD that was sent to QP 1.
#[derive(Clone)]
pub(crate) struct LogEntry {
    pub(crate) time: Delta,
    pub(crate) from: Name,
    /// The HCA that received it there and then.
    pub(crate) to: Option<Name>,
    pub(crate) lids: Lids,
    pub(crate) pkey: Pkey,
    pub(crate) fault: Option<Action>,
    pub(crate) mad: Mad,
}

/// The latest MADs, numbered from 1.
pub(crate) struct MadLog {
    entries: Fifo<LogEntry>,
    last: u64,
}

impl MadLog {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            entries: Fifo::new(LOG_ENTRIES)?,
            last: 0,
        })
    }

    fn push(&mut self, entry: LogEntry) {
        if self.entries.is_full() {
            self.entries.pop();
        }
        self.last += u64::from(self.entries.push(entry).is_ok());
    }

    pub(crate) fn clear(&mut self) {
        self.entries.clear();
    }

    /// The numbers of the entries that it holds.
    pub(crate) fn numbers(&self) -> core::ops::Range<u64> {
        self.last + 1 - self.entries.len() as u64..self.last + 1
    }

    pub(crate) fn get(&self, number: u64) -> Option<&LogEntry> {
        self.entries
            .get(number.checked_sub(self.numbers().start)? as usize)
    }
}

impl Fabric {
    /// Sends a MAD, unless the sender's fault rules say otherwise.
    pub(crate) fn send_mad(&mut self, from: Slot, datagram: Datagram, mad: &Mad) -> Option<()> {
        let Header {
            lids, pkey, qpn, ..
        } = datagram.header;
        let hca = self.hca(from)?;
        let name = hca.name;
        hca.watch.count(mad, 1, 0);
        let mut rules = hca.watch.rules.iter_mut();
        let fault = rules.find_map(|rule| rule.apply(lids.destination, mad));

        let to = match fault {
            None | Some(Action::Duplicate(_)) => self.carry(from, datagram, mad.clone()),
            Some(Action::Drop | Action::Delay(_)) => None,
        };
        if let Some(Action::Duplicate(ms) | Action::Delay(ms)) = fault {
            self.hold(from, datagram, mad, ms);
        }
        if qpn == Qpn::GSI {
            let entry = LogEntry {
                time: self.schedule.clock(),
                from: name,
                to: to.and_then(|to| Some(self.hca(to)?.name)),
                lids,
                pkey,
                fault,
                mad: mad.clone(),
            };
            self.log.push(entry);
        }
        Some(())
    }

    fn hold(&mut self, from: Slot, datagram: Datagram, mad: &Mad, ms: u32) -> Option<()> {
        let watch = &mut self.hca(from)?.watch;
        if watch.delayed == MAX_DELAYED {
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
        watch.delayed += 1;
        self.schedule
            .after(&mut timer, Delta::from_millis(ms.into()), task);
        Some(())
    }

    pub(crate) fn release(&mut self, delayed: &Delayed) -> Option<Slot> {
        self.hca(delayed.from)?.watch.delayed -= 1;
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
        self.hca(at)?.watch.count(mad, 0, 1);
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
