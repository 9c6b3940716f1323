// SPDX-License-Identifier: GPL-2.0

//! Where a packet goes: by the port states and the tables that the subnet manager has set.

use core::mem;

use crate::ids::{Lid, Pkey, Slot, Slots};
use crate::mad::{class, Hop, Mad};
use crate::{perf, port::LinkState, subnet::Subnet, switch::Storage};

/// The addresses in a packet's local route header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lids {
    /// The SLID.
    pub source: Lid,
    /// The DLID.
    pub destination: Lid,
}

impl Lids {
    const PERMISSIVE: Self = Self {
        source: Lid::PERMISSIVE,
        destination: Lid::PERMISSIVE,
    };

    fn reverse(&mut self) {
        mem::swap(&mut self.source, &mut self.destination);
    }
}

/// The least state of the sending and of the receiving port in which a link carries a packet.
#[derive(Clone, Copy)]
struct Lane(LinkState, LinkState);

const MANAGEMENT: Lane = Lane(LinkState::Init, LinkState::Init);
const DATA: Lane = Lane(LinkState::Active, LinkState::Armed);

#[derive(Clone, Copy)]
enum Toward {
    Switch,
    Hca,
}

impl<S: Storage> Subnet<S> {
    /// Takes a packet over one link, if the link is able.
    fn cross(&mut self, slot: Slot, toward: Toward, lane: Lane, bytes: usize) -> Option<Slot> {
        let (near, far) = self.ends(slot)?;
        let (sender, receiver) = match toward {
            Toward::Switch => (far, near),
            Toward::Hca => (near, far),
        };
        if sender.state() < lane.0 || receiver.state() < lane.1 {
            return None;
        }
        sender.counters.sent.count(bytes);
        receiver.counters.received.count(bytes);
        Some(slot)
    }

    fn owns(&self, slot: Slot, lid: Lid) -> bool {
        self.port(slot)
            .is_some_and(|port| port.path_bits(lid).is_some())
    }

    /// Takes a unicast packet from the switch to the HCA that has `lid`.
    fn descend(&mut self, lid: Lid, lane: Lane, bytes: usize) -> Option<Slot> {
        let slot = Slot::new(self.switch.route(lid)?)?;
        self.cross(slot, Toward::Hca, lane, bytes)
            .filter(|&slot| self.owns(slot, lid))
    }

    /// The HCAs that get a data packet from `from`. An HCA loops back what it sends to itself
    /// or to a group; the switch never returns a packet the way it came.
    pub fn forward(&mut self, from: Slot, lid: Lid, bytes: usize) -> Slots {
        let mut reached = Slots::default();
        if self.port(from).map(|port| port.state()) != Some(LinkState::Active) {
            return reached;
        }
        let is_own = self.owns(from, lid);
        if is_own || lid.is_multicast() {
            reached.insert(from);
        }
        if is_own || self.cross(from, Toward::Switch, DATA, bytes).is_none() {
            return reached;
        }
        for slot in self.switch.members(lid).filter(|&slot| slot != from) {
            if self.cross(slot, Toward::Hca, DATA, bytes).is_some() {
                reached.insert(slot);
            }
        }
        if let Some(slot) = self.descend(lid, DATA, bytes) {
            reached.insert(slot);
        }
        reached
    }

    /// Whether `lid` is the switch's own.
    pub fn is_switch(&self, lid: Lid) -> bool {
        self.switch.own_port().path_bits(lid).is_some() && self.switch.route(lid) == Some(0)
    }

    /// Takes a GSI MAD to the switch, and returns the HCA that gets the response. The arguments
    /// become the response's.
    pub fn forward_to_switch(
        &mut self,
        from: Slot,
        lids: &mut Lids,
        pkey: &mut Pkey,
        mad: &mut Mad,
    ) -> Option<Slot> {
        self.cross(from, Toward::Switch, DATA, Mad::SIZE)?;
        let own = self.switch.own_port();
        *pkey = own.pkey(own.find_pkey(*pkey)?)?;
        if mad.class() != class::PERF || !mad.is_request() {
            return None;
        }
        let number = perf::selected_port(mad);
        let port = self.switch.ports.get_mut(usize::from(number));
        perf::answer(mad, port.map(|port| &mut port.counters));
        lids.reverse();
        self.descend(lids.destination, DATA, Mad::SIZE)
    }

    /// The HCA that gets an SMP from `from`, or the switch's response to it. The arguments
    /// become what that HCA receives.
    pub fn forward_smp(&mut self, from: Slot, lids: &mut Lids, mad: &mut Mad) -> Option<Slot> {
        if !mad.is_smp() {
            return None;
        }
        if self.owns(from, lids.destination) {
            return Some(from);
        }
        self.cross(from, Toward::Switch, MANAGEMENT, Mad::SIZE)?;
        let by_lid = lids.destination != Lid::PERMISSIVE;
        if by_lid && !self.is_switch(lids.destination) {
            return self.descend(lids.destination, MANAGEMENT, Mad::SIZE);
        }
        let hop = match mad.class() {
            class::SMP_DIRECTED => mad.hop(from.number())?,
            _ => Hop::Here,
        };
        let slot = match hop {
            Hop::Here if !self.ask_switch(from, mad) => return None,
            Hop::Here if by_lid => {
                lids.reverse();
                return self.descend(lids.destination, MANAGEMENT, Mad::SIZE);
            }
            Hop::Here => from,
            Hop::Port(port) => Slot::new(port)?,
            Hop::Lid(lid) => return self.send_from_switch(lid, lids),
        };
        *lids = Lids::PERMISSIVE;
        self.cross(slot, Toward::Hca, MANAGEMENT, Mad::SIZE)
    }

    fn send_from_switch(&mut self, destination: Lid, lids: &mut Lids) -> Option<Slot> {
        *lids = Lids {
            source: self.switch.own_port().lid(),
            destination,
        };
        self.descend(destination, MANAGEMENT, Mad::SIZE)
    }

    /// The switch's trap, if a link has changed and the subnet manager can be reached.
    pub fn take_trap(&mut self) -> Option<(Slot, Lids, Mad)> {
        if !mem::take(&mut self.switch.trap_due) {
            return None;
        }
        let mut lids = Lids::PERMISSIVE;
        let slot = self.send_from_switch(self.switch.own_port().sm().0, &mut lids)?;
        Some((slot, lids, self.switch.link_trap()))
    }
}
