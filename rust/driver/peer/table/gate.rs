// SPDX-License-Identifier: GPL-2.0

//! Shares a port's slots for unanswered messages: by user, and then by peer.
//!
//! ib_mad gives all of a port's CM users 128 slots, first come first served, and a message to a
//! silent host keeps its slot through all its retries. So nothing is sent without a slot from here.
//! The more a user holds, the more must be free for it to get another. That leaves room for others
//! without knowing how many they are.

use super::{
    member::{Kind, List, Place, Stage},
    probe::Prober,
    Due, Peer, PortKey, Table, Task,
};
use crate::{
    peer::{soft_roce::Trickle, News},
    proto::{conn::Turn, peer::Responder, Instant, Millis},
    util::index::{Entry, Index},
};
use kernel::{
    prelude::{KVec, Result, ENODEV, ENOENT, ENOMEM, GFP_KERNEL, GFP_KERNEL_ACCOUNT},
    rbtree::RBTree,
    sync::aref::ARef,
};

/// With the probes' 16, this leaves 16 to rdma_cm and IPoIB at the worst.
const SLOTS: usize = 96;
/// While others wait, silent peers keep more than one slot each only up to this many.
const FEW: usize = 16;
/// A peer that was heard within this may have many slots.
const RESPONSIVE: Millis = Millis(1000);
/// One that has something waiting or overdue is probed after this, so that it stays so.
pub(crate) const QUIET: Millis = Millis(500);
const OVERDUE: Millis = Millis(250);
/// How often the slots are searched for what is overdue.
const SCAN: Millis = Millis(125);

/// One user's messages of one kind to one peer. They go in order.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
struct Flow {
    peer: u32,
    kind: Kind,
    user: u32,
}

/// What a flow's next message asks for. The best comes first.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Claim {
    /// Its only slot, toward a peer that answers.
    First,
    /// The only slot of a peer that has not been heard lately.
    Doubtful,
    Further,
}

/// A user, its flow's claim and kind, and that flow's turn.
type Rank = (u32, (Claim, Kind), u64);
const FIRST_RANK: Rank = (0, (Claim::First, Kind::Req), 0);

struct Slot {
    member: u32,
    flow: Flow,
    since: Instant,
    /// Of a REQ that is out: its QPN, and when the CM first repeats it.
    request: Option<(u32, Instant)>,
}

pub(crate) struct Gate {
    pub(crate) device: ARef<rdma::Device>,
    /// Those in use. It has the capacity for all.
    slots: KVec<Slot>,
    /// The flows that wait, and those of them that their peer's state does not hold back.
    flows: RBTree<Flow, Entry<Rank, Flow>>,
    ready: Index<Rank, Flow>,
    last_user: u32,
    scanned: Instant,
    pub(crate) prober: Prober,
    pub(crate) trickle: Trickle,
    pub(crate) due: Due,
}

impl Peer {
    pub(crate) fn is_responsive(&self, now: Instant) -> bool {
        let heard = self.liveness.heard();
        heard.is_some_and(|heard| now < heard.after(RESPONSIVE)) && !self.has_dreq_failed
    }
}

impl Gate {
    pub(crate) fn new(device: &rdma::Device) -> Result<Self> {
        Ok(Self {
            device: device.into(),
            slots: KVec::with_capacity(SLOTS, GFP_KERNEL)?,
            flows: RBTree::new(),
            ready: Index::new(),
            last_user: 0,
            scanned: Instant::default(),
            prober: Prober::new()?,
            trickle: Trickle::default(),
            due: Entry::new().map_err(|_| ENOMEM)?,
        })
    }

    fn count(&self, is: impl Fn(&Flow) -> bool) -> usize {
        self.slots.iter().filter(|slot| is(&slot.flow)).count()
    }

    fn claim(&self, now: Instant, flow: Flow, peer: &Peer) -> Option<Claim> {
        if peer.is_responsive(now) {
            return match self.count(|it| *it == flow) {
                0 => Some(Claim::First),
                held if flow.kind == Kind::Req && held >= peer.window.size(now) => None,
                _ => Some(Claim::Further),
            };
        }
        let is_held_back = (flow.kind == Kind::Dreq && peer.has_dreq_failed)
            || self.count(|it| (it.peer, it.kind) == (flow.peer, flow.kind)) > 0;
        (!is_held_back).then_some(Claim::Doubtful)
    }

    /// One user alone gets 64 slots for one peer, 86 for many, and 48 for those that are silent.
    fn admits(&self, Flow { user, kind, .. }: Flow, claim: Claim) -> bool {
        let (held, free) = (self.count(|it| it.user == user), SLOTS - self.slots.len());
        match claim {
            Claim::First => held < 8 * free,
            Claim::Doubtful => free > SLOTS / 2 || (held < 2 && free > 8),
            Claim::Further => {
                held < 4 * free && self.count(|it| (it.user, it.kind) == (user, kind)) < 2 * free
            }
        }
    }

    /// The flow whose turn it is, with its claim as it was filed.
    fn next_flow(&self) -> Option<(Flow, Claim)> {
        let first_from = |from: Rank| self.ready.starting_at(&from).next();
        let heads = |from| {
            core::iter::successors(first_from(from), move |&((user, claim, _), _)| {
                first_from((user, claim, u64::MAX))
            })
        };
        let later = heads((self.last_user, (Claim::Further, Kind::Dreq), u64::MAX));
        let earlier = heads(FIRST_RANK).take_while(|it| it.0 .0 <= self.last_user);
        let mut all = later.chain(earlier);
        let ((_, (claim, _), _), flow) =
            all.find(|&((_, (claim, _), _), flow)| self.admits(flow, claim))?;
        Some((flow, claim))
    }
}

impl Table {
    fn flow_of(&self, local: u32, kind: Kind) -> Option<(PortKey, Flow)> {
        let member = self.members.get(&local)?;
        let (peer, user) = (member.peer, member.caller.account.user());
        Some((self.peers.get(&peer)?.key.port, Flow { peer, kind, user }))
    }

    fn head(&self, flow: Flow) -> Option<u32> {
        let from = Place {
            group: flow.user,
            ..Place::start(flow.peer, List::Queued(flow.kind))
        };
        let first = self.list_from(from).next();
        first
            .filter(|(place, _)| place.group == flow.user)
            .map(|(_, local)| local)
    }

    pub(crate) fn take_turn(&mut self, local: u32, qpn: u32, timeout: Millis) -> Result<Turn> {
        // Any news is of an earlier request.
        self.post(local, None);
        let stage = self.members.get(&local).ok_or(ENOENT)?.stage;
        if stage != Stage::Sent(Kind::Req) && !self.ask_for_slot(local, Kind::Req)? {
            return Ok(Turn::Later);
        }
        let (port, _) = self.flow_of(local, Kind::Req).ok_or(ENOENT)?;
        let slots = &mut self.gates.get_mut(&port).ok_or(ENODEV)?.slots;
        if let Some(slot) = slots.iter_mut().rfind(|slot| slot.member == local) {
            slot.request = Some((qpn, self.now.after(timeout)));
        }
        Ok(Turn::Now)
    }

    /// Gives a member a slot and returns true, or else queues it.
    pub(crate) fn ask_for_slot(&mut self, local: u32, kind: Kind) -> Result<bool> {
        let (port, flow) = self.flow_of(local, kind).ok_or(ENOENT)?;
        let gate = self.gates.get_mut(&port).ok_or(ENODEV)?;
        if gate.flows.get(&flow).is_some() {
            self.set_stage(local, Stage::Queued(kind));
            return Ok(false);
        }
        let claim = gate.claim(self.now, flow, self.peers.get(&flow.peer).ok_or(ENOENT)?);
        if claim.is_some_and(|claim| gate.admits(flow, claim)) {
            return self.grant(port, flow, local).map(|()| true).ok_or(ENOENT);
        }
        let entry = Entry::new().map_err(|_| ENOMEM)?;
        gate.flows
            .try_create_and_insert(flow, entry, GFP_KERNEL_ACCOUNT)?;
        self.set_stage(local, Stage::Queued(kind));
        self.refile(flow.peer);
        Ok(false)
    }

    fn grant(&mut self, port: PortKey, flow: Flow, member: u32) -> Option<()> {
        let slot = Slot {
            member,
            flow,
            since: self.now,
            request: None,
        };
        self.gates
            .get_mut(&port)?
            .slots
            .push_within_capacity(slot)
            .ok()?;
        self.set_stage(member, Stage::Sent(flow.kind));
        self.wake(Task::Gate(port), self.now.after(OVERDUE));
        Some(())
    }

    /// Notes that the peer has answered what a member has out.
    pub(crate) fn time_answer(&mut self, number: u32, local: u32) -> Option<()> {
        let peer = self.peers.get_mut(&number)?;
        let slots = &self.gates.get(&peer.key.port)?.slots;
        let slot = slots.iter().find(|slot| slot.member == local)?;
        peer.window.answer(self.now, slot.since, peer.has_queue);
        Some(())
    }

    /// Takes a member's slot back, as it goes on to the stage `next`.
    pub(crate) fn free_slot(&mut self, number: u32, local: u32, next: Stage) -> Option<()> {
        let port = self.peers.get(&number)?.key.port;
        let gate = self.gates.get_mut(&port)?;
        let position = gate.slots.iter().position(|slot| slot.member == local)?;
        let slot = gate.slots.remove(position).ok()?;
        if gate.ready.first().is_some() {
            self.wake(Task::Gate(port), self.now);
        }
        // If it was sent once and answered, no copy is left.
        let (qpn, _) = slot
            .request
            .filter(|&(_, repeated)| next != Stage::Idle || self.now >= repeated)?;
        let token = self.members.get(&local)?.caller.token;
        self.resting.add(self.now, (port.0, qpn), token);
        Some(())
    }

    /// Brings the claims of a peer's flows up to date, and drops the flows that are empty.
    pub(crate) fn refile(&mut self, number: u32) -> Option<()> {
        let (port, mut has_queue, mut is_ready) = (self.peers.get(&number)?.key.port, false, false);
        let mut from = Some(Flow {
            peer: number,
            kind: Kind::Req,
            user: 0,
        });
        while let Some(start) = from {
            let Some(at) = self.gates.get(&port)?.flows.cursor_lower_bound(&start) else {
                break;
            };
            let flow = *at.current().0;
            if flow.peer != number {
                break;
            }
            from = at.peek_next().map(|(next, _)| *next);
            let (is_empty, turn) = (self.head(flow).is_none(), self.next_serial());
            let gate = self.gates.get_mut(&port)?;
            let claim = gate
                .claim(self.now, flow, self.peers.get(&number)?)
                .filter(|_| !is_empty);
            let entry = gate.flows.get_mut(&flow)?;
            if entry.key().map(|rank| rank.1 .0) != claim {
                gate.ready.set(
                    entry,
                    claim.map(|claim| (flow.user, (claim, flow.kind), turn)),
                    flow,
                );
                is_ready |= claim.is_some();
            }
            if is_empty {
                gate.flows.remove(&flow);
            }
            has_queue |= !is_empty;
        }
        let had_queue = core::mem::replace(&mut self.peers.get_mut(&number)?.has_queue, has_queue);
        if has_queue && !had_queue {
            self.wake(Task::Peer(number), self.now);
        }
        if is_ready {
            self.wake(Task::Gate(port), self.now);
        }
        Some(())
    }

    /// Hands out the slots that are free, and sees to what is overdue.
    pub(crate) fn run_gate(&mut self, port: PortKey) -> Option<()> {
        let gate = self.gates.get_mut(&port)?;
        if self.now >= gate.scanned.after(SCAN) {
            gate.scanned = self.now;
            for index in (0..gate.slots.len()).rev() {
                self.check_slot(port, index);
            }
        }
        let is_unfinished = (0..SLOTS).all(|_| self.serve_next(port).is_some());
        self.send_probes(port);
        let gate = self.gates.get(&port)?;
        if is_unfinished {
            self.wake(Task::Gate(port), self.now);
        } else if !gate.slots.is_empty() || gate.prober.has_queue() {
            self.wake(Task::Gate(port), gate.scanned.after(SCAN));
        }
        Some(())
    }

    fn serve_next(&mut self, port: PortKey) -> Option<()> {
        let gate = self.gates.get_mut(&port)?;
        let (flow, claim) = gate.next_flow()?;
        // Its peer may have gone quiet since it was filed.
        let is_current = gate.claim(self.now, flow, self.peers.get(&flow.peer)?) == Some(claim);
        // It is filed again at the end of its user's line.
        gate.ready.set(gate.flows.get_mut(&flow)?, None, flow);
        gate.last_user = flow.user;
        let Some(local) = self.head(flow).filter(|_| is_current) else {
            return self.refile(flow.peer);
        };
        self.grant(port, flow, local)?;
        match flow.kind {
            Kind::Req => self.post(local, Some(News::Turn)),
            Kind::Dreq => self.send_dreq(local),
        }
    }

    fn check_slot(&mut self, port: PortKey, index: usize) -> Option<()> {
        let (now, gate) = (self.now, self.gates.get(&port)?);
        let slot = gate
            .slots
            .get(index)
            .filter(|it| now >= it.since.after(OVERDUE))?;
        let (local, flow, member) = (slot.member, slot.flow, self.members.get(&slot.member)?);
        let liveness = self.peers.get(&flow.peer)?.liveness;
        let heard = liveness.heard().unwrap_or_default();
        let is_late = now >= slot.since.after(Millis(2 * liveness.delay().0));
        if flow.kind == Kind::Dreq
            && is_late
            && liveness.responder() == Responder::Module
            && self.is_modules(member)
        {
            return self.fail_dreq(local);
        }
        let in_use = gate.slots.len();
        let is_in_the_way =
            in_use > SLOTS / 2 || (in_use > FEW && gate.count(|it| it.peer == flow.peer) > 1);
        // To recall requests from a peer that is only slow would add to its load.
        let is_silent = liveness.failures() > 0 && now >= heard.max(slot.since).after(RESPONSIVE);
        let mut waiting = gate.ready.starting_at(&FIRST_RANK);
        let is_recalled = flow.kind == Kind::Req
            && is_in_the_way
            && is_silent
            && waiting.any(|(_, other)| other.peer != flow.peer);
        drop(waiting);
        if is_recalled {
            // A REP may still overtake the news, and the request be lost or late all the same.
            let request = &mut self.gates.get_mut(&port)?.slots.get_mut(index)?.request;
            *request = request.map(|(qpn, _)| (qpn, now));
            self.set_stage(local, Stage::Idle);
            return self.post(local, Some(News::Recalled));
        }
        if (flow.kind == Kind::Dreq || is_in_the_way) && now >= heard.after(QUIET) {
            self.ask(flow.peer, now);
        }
        Some(())
    }
}
