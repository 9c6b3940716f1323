// SPDX-License-Identifier: GPL-2.0

//! Tells a peer of the exchanges that have ended here, until it has heard or counts as lost.
//!
//! The CM repeats a DREQ only on a living id, seconds apart, and holds a slot meanwhile. So if a
//! DREQ to another module is overdue, its id is destroyed and a probe says the same. A probe also
//! follows a REJ that the peer would otherwise not miss, since the CM never repeats one.

use super::{
    member::{Kind, Stage},
    Peer, Table, Task,
};
use crate::{
    peer::News,
    proto::{peer::Responder, wire::probe::Word, Instant, Millis},
};
use rdma::cm;

/// How long a peer may be silent before its endings are dropped.
pub(crate) const ENDING_PATIENCE: Millis = Millis(60_000);
/// How long it may be, before a connection that is closing stops waiting for it.
const CLOSING_PATIENCE: Millis = Millis(1000);
/// The same if it answers probes and no DREQ. rdma_cm leaves those to its program, which may be stopped.
const STALL_PATIENCE: Millis = Millis(10_000);
/// A REJ gets this start on the probe that follows it, since it may have a reason and data.
const REJ_LEAD: Millis = Millis(250);

impl Peer {
    fn unheard_since(&self) -> Instant {
        self.liveness
            .heard()
            .unwrap_or_default()
            .max(self.owed_since)
    }

    /// When its endings are dropped, unless it is heard first.
    pub(crate) fn gives_up_at(&self) -> Instant {
        match self.liveness.is_lost(ENDING_PATIENCE) {
            true => Instant(0),
            false => self.unheard_since().after(ENDING_PATIENCE),
        }
    }

    /// When connections that are closing stop waiting, unless it is heard first.
    pub(crate) fn parts_at(&self) -> Instant {
        let stalled = self.progressed.after(STALL_PATIENCE);
        self.unheard_since().after(CLOSING_PATIENCE).min(stalled)
    }

    /// Whether it may be a module's, so that a probe can tell it anything.
    pub(crate) fn may_be_told(&self) -> bool {
        match self.liveness.responder() {
            Responder::Unknown => self.liveness.failures() < 4,
            responder => responder == Responder::Module,
        }
    }
}

impl Table {
    /// Takes an id over from its connection. Returns whether that is to wait for [`News::Parted`].
    pub(crate) fn release(&mut self, id: cm::Id, is_awaited: bool) -> Option<bool> {
        let local = id.tag().local_id();
        self.post(local, None);
        let member = self.members.get_mut(&local)?;
        let (stage, number) = (member.stage, member.peer);
        member.is_released = true;
        match stage {
            Stage::Up => {
                member.id = Some(id);
                self.send_dreq_soon(local)
            }
            Stage::Open | Stage::Suspect => self.tell(local, Word::Withdrawn),
            _ => self.remove(local),
        };

        if self.give_up(local).is_some() {
            return None;
        }
        let member = self.members.get_mut(&local)?;
        let peer = self.peers.get_mut(&number)?;
        let (is_awaited, parts_at) = (is_awaited && self.now < peer.parts_at(), peer.parts_at());
        member.is_awaited = is_awaited;
        peer.awaited += u32::from(is_awaited);
        self.wake(Task::Peer(number), parts_at);
        Some(is_awaited)
    }

    /// Drops an ending, if its peer counts as lost.
    pub(crate) fn give_up(&mut self, local: u32) -> Option<()> {
        let member = self.members.get(&local)?;
        let peer = self
            .peers
            .get(&member.peer)
            .filter(|it| self.now >= it.gives_up_at())?;
        let is_paced = peer.lacks_neighbour && member.stage == Stage::Queued(Kind::Dreq);
        if is_paced && !self.gates.get_mut(&peer.key.port)?.trickle.take(self.now) {
            return None;
        }
        // Or each of the others would get the slot that this one leaves.
        self.peers.get_mut(&member.peer)?.has_dreq_failed = true;
        self.finish(local)
    }

    /// Sends the DREQ of a member that has a slot.
    pub(crate) fn send_dreq(&mut self, local: u32) -> Option<()> {
        match self.members.get_mut(&local)?.id.as_mut()?.send_dreq() {
            Ok(()) => Some(()),
            // Memory is short, or the CM has had or sent a DREQ that we have yet to hear of.
            Err(_) => self.tell(local, Word::Closed),
        }
    }

    fn send_dreq_soon(&mut self, local: u32) -> Option<()> {
        match self.ask_for_slot(local, Kind::Dreq) {
            Ok(true) => self.send_dreq(local),
            Ok(false) => Some(()),
            Err(_) => self.tell(local, Word::Closed),
        }
    }

    /// Gives up on a DREQ. Each costs an ending, so no more go until the peer is heard.
    pub(crate) fn fail_dreq(&mut self, local: u32) -> Option<()> {
        let number = self.members.get(&local)?.peer;
        self.peers.get_mut(&number)?.has_dreq_failed = true;
        self.tell(local, Word::Closed)
    }

    /// Destroys a member's id, and leaves its ending to a probe if the peer can take that.
    fn tell(&mut self, local: u32, word: Word) -> Option<()> {
        let member = self.members.get(&local)?;
        let number = member.peer;
        // A module does not act on an exchange that it lacks, so a withdrawal needs no voucher.
        let is_for_module = word == Word::Withdrawn || self.is_modules(member);
        if !(is_for_module && self.peers.get(&number)?.may_be_told()) {
            return self.finish(local);
        }
        self.members.get_mut(&local)?.id = None;
        self.set_stage(local, Stage::Untold(word));
        self.ask(
            number,
            match word {
                Word::Withdrawn => self.now.after(REJ_LEAD),
                _ => self.now,
            },
        )
    }

    /// Is done with an ending.
    pub(crate) fn finish(&mut self, local: u32) -> Option<()> {
        let member = self.members.get_mut(&local)?;
        member.id = None;
        if !core::mem::take(&mut member.is_awaited) {
            return self.remove(local);
        }
        self.peers.get_mut(&member.peer)?.awaited -= 1;
        self.set_stage(local, Stage::Over);
        self.post(local, Some(News::Parted))
    }
}
