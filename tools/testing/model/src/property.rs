// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What must hold.

use crate::{
    cm::CmState,
    host::Slot,
    names::Name,
    setup::{Pace, Setup},
    step::{Act, Step},
    system::Process,
    world::{Peer, World},
};
use accord_proto::conn::{End, Event, Refuser, Rules};

/// A part of the promise.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Property {
    /// There are never two connections for one key, and a crossing adds exactly one.
    OneConnection,
    /// Both sides agree on roles, QPNs and whether requests crossed.
    Agreement,
    /// No connection stays up at one side alone.
    NoHalfOpen,
    /// After a process has died, its successor never has to wait until ib_cm's retries run out.
    Healing,
    /// A connection that is up stays up, until a fault strikes one of its own ids.
    Survival,
    /// A connect has one outcome, and fails only for a reason.
    OneOutcome,
    /// Once the faults stop, every run comes to rest.
    NoLivelock,
    /// At rest there are only connections that are up, and nothing once they are closed.
    NothingLeft,
    /// QPs can receive from the REP on, send once up, stop at a close, and rest before they go back.
    QpLifeCycle,
}
use Property::*;

pub type Violation = (Property, &'static str);
pub type Checked<T = ()> = Result<T, Violation>;

/// No run without faults is nearly this long. One that counts exchanges for ever has no cycle.
pub const MAX_STEPS: usize = 400;
pub const ENDLESS: Violation = (NoLivelock, "a run without faults does not end");
pub const CYCLE: Violation = (
    NoLivelock,
    "a run without faults returns to an earlier state",
);

/// How many RFC 4755 rejects a connect takes for crossings.
const DOUBTS: u8 = 3;

pub fn require(holds: bool, property: Property, otherwise: &'static str) -> Checked {
    holds.then_some(()).ok_or((property, otherwise))
}

/// A connection that is up: its side, its id and the peer's id.
pub struct Established(usize, Name, Name);

pub fn check_freed(slot: &Slot) -> Checked {
    let told = slot.past.told_end || !slot.conn.is_known();
    require(told, OneOutcome, "a handle gets no last event")?;
    let id = slot.exchange.current.or(slot.exchange.parked);
    require(id.is_none(), NothingLeft, "a freed connection holds an id")
}

impl World {
    pub fn established(&self) -> Vec<Established> {
        let mut all = Vec::new();
        for (side, peer) in self.peers.iter().enumerate() {
            let ids = peer.host.up().map(|up| peer.host.cm.get(up.id()));
            all.extend(ids.map(|id| Established(side, id.name, id.remote)));
        }
        all
    }

    pub fn check_step(&self, setup: &Setup, before: &[Established]) -> Checked {
        for &Established(side, id, remote) in before {
            let (peer, other) = (&self.peers[side], &self.peers[1 - side]);
            let stays = peer.host.up().any(|slot| slot.id() == id);
            let struck = peer.struck.has(id) || other.struck.has(remote);
            require(stays || struck, Survival, "a good connection goes down")?;
        }
        for peer in &self.peers {
            let holders = peer.host.slots.iter().filter(|slot| slot.conn.holds_pair());
            require(holders.count() <= 1, OneConnection, "two hold the pair")?;
            let one = self.rough || peer.host.up().count() <= expected(setup);
            require(one, OneConnection, "one connection too many is up")?;
            // The rest of spent QPs is counted from `UP`, so their REQ must stop by then.
            let quiet = peer.host.up().all(|slot| slot.exchange.parked.is_none());
            require(quiet, NothingLeft, "a lost request outlives the crossing")?;
        }
        for slot in self.peers[0].host.up() {
            match self.partner(0, slot) {
                Some(partner) => check_partners(setup, slot, partner)?,
                None => require(
                    setup.rules() != Rules::Paired || self.peers[1].host.up().count() == 0,
                    OneConnection,
                    "the sides are up in different exchanges",
                )?,
            }
        }
        Ok(())
    }

    /// Checks and notes the event that the application is about to read.
    pub fn check_event(&mut self, setup: &Setup, side: usize, slot: usize) -> Checked {
        let peer_has_rejected = self.peers[1 - side].has_rejected;
        let Slot { conn, past, .. } = &mut self.peers[side].host.slots[slot];
        let event = conn.event().expect("there is no event to read");
        let is_down = matches!(event, Event::End(End::Down(_)));
        let in_order = !past.told_end && past.told_up == is_down;
        require(in_order, OneOutcome, "an event comes out of order")?;
        past.told_up |= event == Event::Up;
        past.told_end |= matches!(event, Event::End(_));

        let has_reason = match event {
            _ if past.given_up || !conn.is_called() || !setup.wait => true,
            Event::End(End::Rejected(Refuser::Application)) => match setup.rules() {
                Rules::Rfc4755 => peer_has_rejected || past.doubts > DOUBTS,
                _ => peer_has_rejected,
            },
            // rdma_cm's programs take the REJ of a destroyed id for a refusal too.
            Event::End(End::Rejected(Refuser::Stack)) => {
                setup.rules() == Rules::Plain && self.rough
            }
            Event::End(_) => is_down,
            _ => true,
        };
        // The winner's request then finds no connect, and perhaps no listener.
        self.rough |= past.doubts > DOUBTS;
        require(has_reason, OneOutcome, "a connect fails without a reason")
    }

    /// Checks an id whose retries must run out. That takes half a minute by default.
    pub fn check_time_out(&self, setup: &Setup, side: usize, id: Name) -> Checked {
        let mut slots = self.peers[side].host.slots.iter();
        let stalls = slots.any(|slot| slot.id() == id && slot.conn.is_called());
        require(
            self.rough || !stalls,
            NoLivelock,
            "the network alone makes a connect wait in vain",
        )?;
        let is_excused = self.is_hostile || setup.rules() != Rules::Paired;
        require(
            is_excused || !stalls,
            Healing,
            "a restart makes a connect wait in vain",
        )
    }

    /// Checks a world in which nothing more has to happen.
    pub fn check_rest(&self, setup: &Setup) -> Checked {
        for (side, peer) in self.peers.iter().enumerate() {
            let (host, up) = (&peer.host, peer.host.up().count());
            require(host.slots.len() == up, NoLivelock, "a connection is stuck")?;
            require(host.cm.ids.len() == up, NothingLeft, "an id is left over")?;
            let one = self.rough || up == expected(setup);
            require(one, OneConnection, "the calls give no connection")?;

            for slot in host.up() {
                let id = host.cm.get(slot.id());
                let deaf = id.state != CmState::Established;
                require(!deaf, Agreement, "ib_cm is down, and the connection up")?;
                // On the other wires the peer may be a stock one, of which its host's module knows nothing.
                let deserted = setup.rules() != Rules::Paired
                    && !host.peers.vouched.has(id.name)
                    && self.peers[1 - side].unheard.has(id.remote);
                let whole = deserted || self.partner(side, slot).is_some();
                require(whole, NoHalfOpen, "a connection is half-open")?;
            }
        }
        self.clone().check_closing(setup)
    }

    fn check_closing(&mut self, setup: &Setup) -> Checked {
        self.peers.iter_mut().for_each(|peer| peer.calls = 0);
        for side in 0..2 {
            for slot in (0..self.peers[usize::from(side)].host.slots.len() as u8).rev() {
                let act = Act::Close(slot);
                self.take(setup, Pace::Loose, Step { side, act })?;
            }
            self.settle(setup)?;
        }
        let is_empty = |Peer { host, process, .. }: &Peer| {
            let mut host = host.clone();
            host.peers.resting = Default::default();
            host == Default::default()
                && process.engine == Process::default().engine
                && process.supplier.lent == Default::default()
        };
        require(
            self.peers.iter().all(is_empty),
            NothingLeft,
            "closing leaves something",
        )
    }
}

/// How many connections there are in the end, if only the network is at fault.
fn expected(setup: &Setup) -> usize {
    match setup.rules() {
        Rules::Paired => 1,
        _ => setup.existing + 1,
    }
}

fn check_partners(setup: &Setup, larger: &Slot, smaller: &Slot) -> Checked {
    let (a, b) = (&larger.conn, &smaller.conn);
    require(
        a.is_active() != b.is_active(),
        Agreement,
        "both have one role",
    )?;
    let (ours, theirs) = (&larger.exchange, &smaller.exchange);
    let mirrored = ours.qpns().iter().eq(theirs.qpns().iter().rev());
    require(mirrored, Agreement, "they name different QPs")?;
    let asked = setup.lanes[usize::from(b.is_active())];
    require(
        ours.lanes == asked,
        Agreement,
        "the lanes are not the request's",
    )?;
    let by_rank = setup.same_guid || a.is_active() || !(a.has_crossed() || b.has_crossed());
    require(by_rank, Agreement, "the smaller side won a crossing")?;
    // An RFC 4755 REP has no room to say so.
    let same = a.has_crossed() == b.has_crossed() || setup.rules() == Rules::Rfc4755;
    require(same, Agreement, "only one says that requests crossed")
}
