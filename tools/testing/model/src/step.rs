// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What can happen next.

use crate::{
    cm::CmState::{MraRepRcvd, RepSent, Timewait},
    host::{Slot, DEADLINE, NOW},
    names::Name,
    setup::{Pace, Setup},
    world::{Peer, World},
};
use accord_proto::conn::{Rules, State};

/// One thing that happens at one side. A `u8` is an index into its connections or its packets.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Act {
    // What must happen sooner or later.
    Callback(Name),
    Destroy(Name),
    Expire(u8),
    Read(u8),
    Call,
    /// The library sends its answers. `high` picks the range of a new QPN.
    Flush {
        high: bool,
    },
    /// The caller accepts what it was shown.
    Accept(u8),
    Deliver(u8),
    /// A request that was queued may go.
    Turn(u8),
    /// Nothing else is left to do, so every timer of both sides runs out once.
    Tick,

    // What may happen.
    /// A packet that was held back arrives after all.
    DeliverLate(u8),
    /// Data arrives before the RTU.
    Data(u8),

    // Faults.
    /// Holds a packet back, for any time or for ever.
    Lose(u8),
    /// Delivers a packet, and holds a copy back.
    Duplicate(u8),
    DuplicateLate(u8),
    /// A pause or an MRA timer ends while other things are under way.
    Hurry(u8),
    /// The library's timers run out, and find no data.
    Wake,
    ExitTimewait(Name),
    TimeOut(Name),
    Deadline(u8),
    /// The port takes a request's slot back.
    Recall(u8),
    /// A probe and its answer, while other things are under way.
    Probe,
    /// The peer has been silent for too long, though it lives.
    LosePeer,
    /// Cancels or disconnects.
    Close(u8),
    Reject(u8),
    /// The process is killed and started again. After a reboot, ib_cm has told nobody.
    Restart {
        reboot: bool,
        same_qpn: bool,
    },
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Step {
    pub side: u8,
    pub act: Act,
}

impl Act {
    pub fn is_optional(self) -> bool {
        matches!(self, Self::DeliverLate(_) | Self::Data(_))
    }

    pub fn is_network_fault(self) -> bool {
        matches!(
            self,
            Self::Lose(_) | Self::Duplicate(_) | Self::DuplicateLate(_)
        )
    }

    /// Whether it is a fault that may rightly end a connection or a connect.
    pub fn is_rough(self) -> bool {
        matches!(
            self,
            Self::TimeOut(_)
                | Self::Deadline(_)
                | Self::Recall(_)
                | Self::LosePeer
                | Self::Close(_)
                | Self::Reject(_)
                | Self::Restart { .. }
        )
    }

    pub fn is_immediate(self, pace: Pace) -> bool {
        match self {
            Self::Callback(_) | Self::Destroy(_) => pace == Pace::Prompt,
            Self::Expire(_) | Self::Read(_) => pace < Pace::Loose,
            _ => false,
        }
    }
}

impl Peer {
    /// The library has read an event, and does nothing else until it has answered.
    fn is_in_turn(&self) -> bool {
        self.process.engine.has_replies()
    }

    fn can_decide(&self, slot: &Slot) -> bool {
        let state = self.process.engine.conns().get(&slot.handle());
        !self.is_in_turn() && !slot.past.given_up && state.is_some_and(|it| it.awaits_caller())
    }
}

impl World {
    /// Gives what the hosts have to do.
    pub fn chores(&self, setup: &Setup, mut give: impl FnMut(Step)) {
        for (side, peer) in (0..).zip(&self.peers) {
            let mut give = |act| give(Step { side, act });
            let host = &peer.host;
            for id in host.cm.ids.iter().filter(|id| !id.events.is_empty()) {
                give(Act::Callback(id.name));
            }
            for &id in &host.released {
                give(Act::Destroy(id));
            }
            for (index, slot) in (0..).zip(&host.slots) {
                if slot.conn.timeout() == Some(NOW) {
                    give(Act::Expire(index));
                }
                if matches!(slot.conn.state(), State::Queued { .. }) {
                    give(Act::Turn(index));
                }
                if slot.conn.event().is_some() && !peer.is_in_turn() {
                    give(Act::Read(index));
                }
                if peer.can_decide(slot) {
                    give(Act::Accept(index));
                }
            }
            if peer.is_in_turn() {
                give(Act::Flush { high: false });
                let mut states = host.slots.iter().map(|slot| slot.conn.state());
                if setup.same_guid && states.any(|state| state == State::AwaitingQp) {
                    give(Act::Flush { high: true });
                }
            }
            let holder = host.holder().map(|slot| &host.slots[slot].conn);
            if peer.calls > 0 && holder.is_none_or(|conn| !conn.is_called()) {
                give(Act::Call);
            }
        }
    }

    /// The steps that are no faults. If all are optional, the world is at rest.
    pub fn steps(&self, setup: &Setup) -> Vec<Step> {
        let mut steps = Vec::with_capacity(16);
        self.chores(setup, |step| steps.push(step));
        for (side, peer) in (0..).zip(&self.peers) {
            let acts = (0..peer.inbox.len() as u8).map(Act::Deliver);
            steps.extend(acts.map(|act| Step { side, act }));
        }
        if steps.is_empty() && (self.has_timers() || (0..2).any(|side| self.has_news(setup, side)))
        {
            let act = Act::Tick;
            steps.push(Step { side: 0, act });
        }
        for (side, peer) in (0..).zip(&self.peers) {
            let mut give = |act| steps.push(Step { side, act });
            (0..peer.late.len() as u8).for_each(|packet| give(Act::DeliverLate(packet)));
            for (index, slot) in (0..).zip(&peer.host.slots) {
                let awaits_rtu = |id| matches!(peer.host.cm.get(id).state, RepSent | MraRepRcvd);
                if slot.conn.state() == State::Accepted
                    && !peer.is_in_turn()
                    && awaits_rtu(slot.id())
                    && self.partner(side.into(), slot).is_some()
                {
                    give(Act::Data(index));
                }
            }
        }
        steps
    }

    fn has_timers(&self) -> bool {
        self.peers.iter().map(|peer| &peer.host).any(|host| {
            host.cm.ids.iter().any(|id| id.repeats.is_some())
                || host.slots.iter().any(|slot| pause(&slot.conn).is_some())
        })
    }

    pub fn faults(&self, setup: &Setup) -> Vec<Step> {
        // A packet can wait while the hosts are busy, so losing it any sooner shows nothing new.
        let mut idle = true;
        self.chores(setup, |_| idle = false);

        let mut faults = Vec::with_capacity(32);
        for (side, peer) in (0..).zip(&self.peers) {
            let mut give = |act| faults.push(Step { side, act });
            for packet in 0..peer.inbox.len() as u8 {
                give(Act::Duplicate(packet));
                if idle {
                    give(Act::Lose(packet));
                }
            }
            (0..peer.late.len() as u8).for_each(|packet| give(Act::DuplicateLate(packet)));
            for id in &peer.host.cm.ids {
                if id.repeats.is_some() {
                    give(Act::TimeOut(id.name));
                } else if id.state == Timewait {
                    give(Act::ExitTimewait(id.name));
                }
            }
            for (slot, conn) in (0..).zip(peer.host.slots.iter().map(|slot| &slot.conn)) {
                if pause(conn).is_some() {
                    give(Act::Hurry(slot));
                }
                if conn.state() == State::Requesting && setup.is_crowded {
                    give(Act::Recall(slot));
                }
                if conn.timeout().is_some() {
                    give(Act::Deadline(slot));
                }
                if !matches!(conn.state(), State::Closing | State::Ended(_)) {
                    give(Act::Close(slot));
                }
                if matches!(conn.state(), State::Replied | State::Requested)
                    && conn.event().is_none()
                    && peer.can_decide(&peer.host.slots[usize::from(slot)])
                {
                    give(Act::Reject(slot));
                }
            }
            if !peer.is_in_turn() && peer.process.engine.timeout().is_some() {
                give(Act::Wake);
            }
            let is_up = peer.host.up().next().is_some();
            if self.has_news(setup, side.into()) || (is_up && setup.rules() != Rules::Paired) {
                give(Act::Probe);
            }
            if idle && (is_up || !peer.host.peers.endings.is_empty()) {
                give(Act::LosePeer);
            }
            for reboot in [false, true] {
                for same_qpn in [false, true] {
                    if !same_qpn || peer.last_qpn() != 0 {
                        give(Act::Restart { reboot, same_qpn });
                    }
                }
            }
        }
        faults
    }
}

/// When a timer runs out that is neither due, nor the deadline, nor only the cause of a probe.
pub fn pause(conn: &accord_proto::Conn) -> Option<accord_proto::Instant> {
    let due = conn.timeout().filter(|_| conn.state() != State::Accepted);
    due.filter(|&due| NOW < due && due < DEADLINE)
}
