// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The state of both peers and the network, and what each step does to it.

use crate::{
    cm::{CmState, GAVE_UP},
    host::{Driver, Host, Slot, DEADLINE},
    names::{InUse, Name, Names, HIGH},
    packet::{Kind, Packet},
    property::{self, Checked},
    setup::{Bug, Pace, Setup},
    step::{pause, Act, Step},
    system::Process,
};
use accord_proto::{
    cm::Inbound,
    conn::{Rules, State},
};
use std::mem::take;

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Peer {
    pub host: Host,
    pub process: Process,
    /// The packets on their way to it, sorted.
    pub inbox: Vec<Packet>,
    /// Those held back, which need never arrive.
    pub late: Vec<Packet>,
    /// How many more times its application will call.
    pub calls: u8,
    /// The numbers that two of its processes have had.
    shared_qpns: Names,
    /// Its ids that a fault has ended. Only their connections may go down.
    pub struck: Names,
    /// Those of them whose end the other side was never told of.
    pub unheard: Names,
    /// Whether its application has rejected anything.
    pub has_rejected: bool,
}

impl Peer {
    pub fn last_qpn(&self) -> Name {
        let mut qpns = self.host.slots.iter().map(Slot::qpn);
        qpns.rfind(|&qpn| qpn != 0).unwrap_or(0)
    }

    fn give_up(&mut self, slot: usize) {
        let slot = &mut self.host.slots[slot];
        slot.past.given_up = true;
        self.struck.add(slot.id());
    }
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct World {
    pub peers: [Peer; 2],
    /// Whether there has been a fault other than loss, delay and duplication.
    pub rough: bool,
    /// Whether there has been one other than those and the death of a process.
    pub is_hostile: bool,
}

fn insert(packets: &mut Vec<Packet>, packet: Packet) {
    packets.insert(packets.partition_point(|other| *other < packet), packet);
}

impl World {
    pub fn new(setup: &Setup) -> Checked<Self> {
        let mut world = Self::default();
        for _ in 0..setup.existing {
            world.call_together(setup)?;
            world.settle(setup)?;
        }
        if setup.together {
            world.call_together(setup)?;
        } else {
            [world.peers[0].calls, world.peers[1].calls] = setup.calls;
        }
        Ok(world)
    }

    fn call_together(&mut self, setup: &Setup) -> Checked {
        (0..2).try_for_each(|side| {
            self.peers[usize::from(side)].calls = 1;
            let act = Act::Call;
            self.take(setup, Pace::Lagging, Step { side, act })
        })
    }

    /// Runs to rest, by one of the ways that have no fault.
    pub fn settle(&mut self, setup: &Setup) -> Checked {
        for _ in 0..property::MAX_STEPS {
            match self.steps(setup).first() {
                Some(&step) if !step.act.is_optional() => self.take(setup, Pace::Loose, step)?,
                _ => return Ok(()),
            }
        }
        Err(property::ENDLESS)
    }

    /// The connection at the other side that is up, in the same exchange as `slot`.
    pub fn partner(&self, side: usize, slot: &Slot) -> Option<&Slot> {
        let ours = self.peers[side].host.cm.get(slot.id());
        let host = &self.peers[1 - side].host;
        host.up()
            .find(|other| other.id() == ours.remote && host.cm.get(ours.remote).remote == ours.name)
    }

    pub fn in_use(&self) -> [InUse; 2] {
        let [mut ours, mut theirs] = [InUse::default(); 2];
        for peer in &self.peers {
            peer.host.mark(&mut ours, &mut theirs);
            ours.qpns.add(peer.process.supplier.inherited);
            ours.qpns.add_all(peer.process.supplier.lent);
            for packet in peer.inbox.iter().chain(&peer.late) {
                packet.mark(&mut theirs, &mut ours);
            }
            (ours, theirs) = (theirs, ours);
        }
        [ours, theirs]
    }

    pub fn driver<'a>(&'a mut self, setup: &'a Setup, side: usize) -> Driver<'a> {
        Driver {
            setup,
            side,
            names: self.in_use()[side],
            host: &mut self.peers[side].host,
        }
    }

    /// Takes a step, and then those that are immediate at this pace.
    pub fn take(&mut self, setup: &Setup, pace: Pace, step: Step) -> Checked {
        let mut next = Some(step);
        while let Some(Step { side, act }) = next.take() {
            let before = self.established();
            self.act(setup, side.into(), act)?;
            self.transmit();
            self.check_step(setup, &before)?;
            self.tidy(setup)?;
            self.chores(setup, |step| {
                next = next.or(step.act.is_immediate(pace).then_some(step));
            });
        }
        Ok(())
    }

    fn transmit(&mut self) {
        for side in 0..2 {
            for packet in take(&mut self.peers[side].host.cm.sent) {
                insert(&mut self.peers[1 - side].inbox, packet);
            }
        }
    }

    /// Frees the connections that are finished, and forgets the names that nothing refers to.
    fn tidy(&mut self, setup: &Setup) -> Checked {
        let is_freed = |slot: &Slot| match slot.conn.state() {
            State::Ended(_) => slot.conn.is_finished() || setup.has(Bug::FreeEarly),
            _ => false,
        };
        for peer in &mut self.peers {
            let slots = &mut peer.host.slots;
            while let Some(slot) = slots.iter().position(is_freed) {
                property::check_freed(&slots.remove(slot))?;
            }
        }
        self.drop_dead_letters();
        if self.rough {
            for (names, peer) in self.in_use().iter().zip(&mut self.peers) {
                peer.struck.keep(names.ids);
                peer.unheard.keep(names.ids);
                peer.shared_qpns.keep(names.qpns);
                peer.host.peers.resting.keep(names.qpns);
            }
        }
        Ok(())
    }

    /// Drops what can have no effect any more, which spares the search its orderings.
    fn drop_dead_letters(&mut self) {
        let [ours, theirs] = &mut self.peers;
        let ids = [ours.host.cm.names(), theirs.host.cm.names()];
        for (peer, [ours, theirs]) in [(ours, ids), (theirs, [ids[1], ids[0]])] {
            // The peer's ids that we know, or may yet come to know.
            let mut known = peer.host.cm.remote_names();
            let packets = peer.inbox.iter().chain(&peer.late);
            let reqs = packets.filter(|packet| packet.kind == Kind::Req);
            reqs.for_each(|req| known.add(req.local));
            let is_live = |packet: &Packet| match packet.kind {
                Kind::Req => true,
                Kind::Rej(_, GAVE_UP) => known.has(packet.local),
                Kind::Dreq => ours.has(packet.remote) || theirs.has(packet.local),
                _ => ours.has(packet.remote),
            };
            peer.inbox.retain(is_live);
            peer.late.retain(is_live);
            for &id in &peer.host.released {
                peer.host.cm.id(id).events.clear();
            }
        }
    }

    fn act(&mut self, setup: &Setup, side: usize, act: Act) -> Checked {
        let is_death = matches!(act, Act::Restart { reboot: false, .. }) && !self.rough;
        self.is_hostile |= act.is_rough() && !is_death;
        self.rough |= act.is_rough();
        let peer = &mut self.peers[side];
        match act {
            Act::Turn(slot) | Act::Recall(slot) => {
                let id = peer.host.slots[usize::from(slot)].id();
                let mut event = Inbound::Turn;
                if act == Act::Recall(slot) {
                    peer.struck.add(id);
                    event = Inbound::Recalled;
                }
                self.driver(setup, side).receive(id, event);
            }
            Act::Probe => self.probe(setup, side),
            Act::LosePeer => self.lose_peer(setup, side),
            Act::Callback(id) => self.driver(setup, side).callback(id),
            Act::Destroy(id) => {
                peer.host.released.retain(|&other| other != id);
                peer.host.cm.destroy(id);
            }
            Act::Expire(slot) | Act::Hurry(slot) => self.expire(setup, side, slot.into()),
            Act::Read(slot) => return self.read(setup, side, slot.into()),
            Act::Call => {
                peer.calls -= 1;
                return self.connect(setup, side);
            }
            Act::Flush { high } => return self.flush(setup, side, high),
            Act::Accept(slot) => return self.decide(setup, side, slot.into(), true),
            Act::Wake => return self.wake(setup, side, 0),
            Act::Tick => return self.tick(setup),
            Act::Data(slot) => return self.receive_data(setup, side, slot.into()),
            Act::Deliver(at) | Act::Duplicate(at) | Act::Lose(at) => {
                let packet = peer.inbox.remove(at.into());
                if act != Act::Deliver(at) {
                    insert(&mut peer.late, packet);
                }
                if act == Act::Lose(at) {
                    self.miss(side, packet);
                } else {
                    self.deliver(setup, side, packet);
                }
            }
            Act::DeliverLate(at) => {
                let packet = peer.late.remove(at.into());
                self.deliver(setup, side, packet);
            }
            Act::DuplicateLate(at) => {
                let packet = peer.late[usize::from(at)];
                self.deliver(setup, side, packet);
            }
            Act::ExitTimewait(id) => peer.host.cm.exit_timewait(id),
            Act::TimeOut(id) => {
                peer.struck.add(id);
                peer.unheard.add(id);
                peer.host.cm.time_out(id);
            }
            Act::Deadline(slot) => self.pass_deadline(setup, side, slot.into()),
            Act::Close(slot) | Act::Reject(slot) => {
                let conn = &peer.host.slots[usize::from(slot)].conn;
                peer.has_rejected |= act == Act::Reject(slot) || conn.is_backlogged();
                peer.give_up(slot.into());
                return match act {
                    Act::Reject(_) => self.decide(setup, side, slot.into(), false),
                    _ => self.close(setup, side, slot.into()),
                };
            }
            Act::Restart { reboot, same_qpn } => self.restart(setup, side, reboot, same_qpn),
        }
        Ok(())
    }

    /// Notes that `side` has missed a packet, in case that was its sender's last word.
    fn miss(&mut self, side: usize, packet: Packet) {
        let sender = &mut self.peers[1 - side];
        if matches!(packet.kind, Kind::Rej(..) | Kind::Dreq) && sender.struck.has(packet.local) {
            sender.unheard.add(packet.local);
        }
    }

    fn deliver(&mut self, setup: &Setup, side: usize, packet: Packet) {
        // ib_cm drops a REJ that has overtaken its REP.
        if !self.peers[side].host.cm.remote_names().has(packet.local) {
            self.miss(side, packet);
        }
        let mut ids = self.in_use()[side].ids;
        ids.add(packet.remote);
        let Some(victim) = self.peers[side].host.cm.receive(packet, &mut ids) else {
            return;
        };
        // ib_cm cannot tell which of two processes with one QPN is the dead one. Only the module that
        // saw the first die can keep its REQ's number from the second.
        let is_spared =
            !self.is_hostile && packet.kind == Kind::Req && setup.rules() == Rules::Paired;
        if self.peers[1 - side].shared_qpns.has(packet.qpn % HIGH) && !is_spared {
            self.peers[side].struck.add(victim);
            self.peers[1 - side].struck.add(packet.local);
            self.peers[1 - side].unheard.add(packet.local);
        }
    }

    fn expire(&mut self, setup: &Setup, side: usize, slot: usize) {
        self.driver(setup, side).with(slot, |conn, cm| {
            conn.expire(conn.timeout().expect("no timer is set"), cm);
        });
    }

    fn pass_deadline(&mut self, setup: &Setup, side: usize, slot: usize) {
        self.peers[side].give_up(slot);
        let mut driver = self.driver(setup, side);
        driver.with(slot, |conn, cm| conn.expire(DEADLINE, cm));
    }

    /// Lets time pass, fairly. Only what could never succeed runs out of it.
    fn tick(&mut self, setup: &Setup) -> Checked {
        // Probes come sooner than the CM's retries run out.
        if let Some(side) = (0..2).find(|&side| self.has_news(setup, side)) {
            self.probe(setup, side);
            return Ok(());
        }
        let repeats = self.peers.each_ref().map(|peer| {
            let ids = peer.host.cm.ids.iter();
            ids.filter_map(|id| id.repeats).collect::<Vec<_>>()
        });
        for side in 0..2 {
            let nobody = !setup.listens[1 - side] && self.peers[1 - side].host.holder().is_none();
            for slot in 0..self.peers[side].host.slots.len() {
                let conn = &self.peers[side].host.slots[slot].conn;
                if nobody && matches!(conn.state(), State::Refused { .. }) {
                    self.pass_deadline(setup, side, slot);
                } else if pause(conn).is_some() {
                    self.expire(setup, side, slot);
                    let id = self.peers[side].host.slots[slot].id();
                    self.driver(setup, side).receive(id, Inbound::Turn);
                }
            }
        }
        self.transmit();
        let names = self.in_use();
        for (side, packets) in repeats.into_iter().enumerate() {
            for packet in packets {
                // A REQ is ignored only while its REP is being repeated.
                let other = &self.peers[1 - side].host.cm;
                let is_ignored = other.ignores(packet, names[1 - side].ids);
                // After an MRA it is not repeated for a minute.
                let is_hushed = self.peers[side].host.cm.get(packet.local).state
                    == CmState::MraReqRcvd
                    && !other.remote_names().has(packet.local);
                if is_hushed || (packet.kind != Kind::Req && is_ignored) {
                    self.check_time_out(setup, side, packet.local)?;
                    self.peers[side].host.cm.time_out(packet.local);
                } else {
                    insert(&mut self.peers[1 - side].inbox, packet);
                }
            }
        }
        Ok(())
    }

    fn restart(&mut self, setup: &Setup, side: usize, reboot: bool, same_qpn: bool) {
        let ids = self.in_use()[side].ids;
        let theirs = &self.peers[1 - side];
        let packets = theirs.inbox.iter().chain(&theirs.late);
        let in_flight: Names = packets
            .filter(|it| it.kind == Kind::Req)
            .map(|it| it.qpn)
            .collect();
        let peer = &mut self.peers[side];
        peer.host.peers.resting.add_all(in_flight);
        let inherited = if same_qpn { peer.last_qpn() } else { 0 };
        peer.process = Process::default();
        peer.process.supplier.inherited = inherited;
        peer.shared_qpns.add(inherited);
        peer.struck = ids;
        peer.calls = setup.calls[side].min(1);
        if reboot {
            peer.host = Host::default();
            peer.unheard = ids;
            return;
        }
        let mut driver = self.driver(setup, side);
        for slot in 0..driver.host.slots.len() {
            driver.with(slot, |conn, cm| conn.remove_device(cm));
        }
        driver.host.slots.clear();
    }
}
