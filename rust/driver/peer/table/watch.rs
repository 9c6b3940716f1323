// SPDX-License-Identifier: GPL-2.0

//! Decides when a peer is probed, and what its silence means for each of its members.

use super::{
    gate::QUIET,
    member::{List, Place, Stage, NEVER},
    Table, Task, MEMBERS_PER_STEP,
};
use crate::{
    peer::News,
    proto::{conn::Why, peer::Responder, Instant, Millis},
};
use rdma::{cm, AhAttr};

/// How long a peer that has answered is remembered without members.
const LINGER: Millis = Millis(5000);

impl Table {
    /// Notes that an exchange is up.
    pub(crate) fn watch(&mut self, local: u32, address: AhAttr, keepalive: Millis) -> Option<()> {
        let number = self.members.get(&local)?.peer;
        let before = self.shortest_keepalive(number).unwrap_or(NEVER);
        let keepalive = if keepalive.0 == 0 { NEVER } else { keepalive };
        self.members.get_mut(&local)?.keepalive = keepalive;
        self.peers.get_mut(&number)?.addresses.add(address);
        self.advance(local, |stage| (stage != Stage::Over).then_some(Stage::Up));
        if keepalive < before {
            self.wake(Task::Peer(number), self.now);
        }
        Some(())
    }

    pub(crate) fn shortest_keepalive(&self, number: u32) -> Option<Millis> {
        let (place, _) = self.list(number, List::Up).next()?;
        Some(Millis(place.group)).filter(|&it| it != NEVER)
    }

    /// Has each of a peer's members compared with what is known of the peer now.
    pub(crate) fn begin_sweep(&mut self, number: u32) -> Option<()> {
        self.peers.get_mut(&number)?.sweep = Some(Place::start(number, List::Mail));
        self.wake(Task::Peer(number), self.now);
        Some(())
    }

    /// Does what is due for a peer.
    pub(crate) fn tend(&mut self, number: u32) -> Option<(cm::IdTag, News)> {
        let (now, keepalive) = (self.now, self.shortest_keepalive(number));
        let has_untold = self.list(number, List::Untold).next().is_some();
        let peer = self.peers.get_mut(&number)?;
        let liveness = peer.liveness;
        let trickle = match peer.lacks_neighbour {
            true => self.gates.get(&peer.key.port)?.trickle.next(),
            false => Instant(0),
        };
        if peer.members == 0 {
            match liveness.heard().map(|heard| heard.after(LINGER)) {
                Some(end) if now < end => self.wake(Task::Peer(number), end),
                _ => drop(self.remove_peer(number)),
            }
            return None;
        }
        if peer.sweep.is_some() {
            self.wake(Task::Peer(number), now);
            return self.sweep(number);
        }

        // A sweep leaves none of these in the past.
        let silent_at = keepalive
            .and_then(|it| liveness.silent_at(it))
            .filter(|_| !peer.is_silent);
        let verdicts = [
            silent_at,
            keepalive.filter(|&it| liveness.is_lost(it)).map(|_| now),
            (peer.awaited > 0).then(|| peer.parts_at()),
            (peer.endings > 0).then(|| peer.gives_up_at().max(trickle)),
            (has_untold && !peer.may_be_told()).then_some(now),
        ];
        let verdict_at = verdicts.into_iter().flatten().min();
        if verdict_at.is_some_and(|time| time <= now) {
            peer.is_silent |= silent_at.is_some_and(|time| time <= now);
            self.begin_sweep(number);
            return None;
        }

        if peer.ups == 0 {
            peer.audit.stop();
        }
        let after_last = |pause: Millis| peer.probed.map_or(now, |it| it.after(pause));
        // Peers that came up together drift apart.
        let jittered =
            |it: Millis| Millis(it.0 - it.0 / 256 * (number.wrapping_mul(0x9e37_79b9) >> 27));
        let reasons = [
            peer.ask_at,
            keepalive.map(|it| after_last(jittered(liveness.interval(it)))),
            peer.audit.is_running().then_some(now),
            peer.has_queue
                .then(|| peer.window.answered().map_or(now, |it| it.after(QUIET))),
        ];
        let probe_at = reasons
            .into_iter()
            .flatten()
            .min()
            .filter(|_| !peer.is_probe_out);
        // Nothing would ever take old silence back.
        if probe_at.is_none() && !peer.is_probe_out && peer.endings == 0 {
            peer.liveness.excuse();
        }
        let probe_at = probe_at.map(|time| time.max(peer.not_before));
        if probe_at.is_some_and(|time| time <= now) {
            self.queue_probe(number);
        }
        let later = probe_at.filter(|&time| time > now);
        self.wake(
            Task::Peer(number),
            later.into_iter().chain(verdict_at).min()?,
        );
        None
    }

    /// Goes on with a sweep, as far as the first member that has news.
    fn sweep(&mut self, number: u32) -> Option<(cm::IdTag, News)> {
        for _ in 0..MEMBERS_PER_STEP {
            let next = self.member_from(self.peers.get(&number)?.sweep?);
            self.peers.get_mut(&number)?.sweep = next.map(|(place, _)| place.next());
            if let news @ Some(_) = self.judge(next?.1) {
                return news;
            }
        }
        None
    }

    fn judge(&mut self, local: u32) -> Option<(cm::IdTag, News)> {
        let (now, member) = (self.now, self.members.get(&local)?);
        // Its module has been unloaded, or its host has started again without one.
        let is_vouched = self.is_vouched(member);
        let member = self.members.get_mut(&local)?;
        let peer = self.peers.get_mut(&member.peer)?;
        let is_disowned = is_vouched && peer.liveness.responder() == Responder::Cm;
        let (tag, remote, is_watched) = (member.tag, member.remote, member.keepalive != NEVER);
        let is_lost = peer.liveness.is_lost(member.keepalive);
        let is_futile = matches!(member.stage, Stage::Untold(_)) && !peer.may_be_told();
        match member.stage {
            Stage::Up if is_disowned => self.end(local, Why::PeerRestarted, remote).and(None),
            Stage::Up if is_watched && member.is_warned != peer.is_silent => {
                member.is_warned = peer.is_silent;
                Some((tag, News::Silent(peer.is_silent)))
            }
            Stage::Up if is_watched && is_lost => Some((tag, News::Gone(Why::PeerLost, remote))),
            _ if is_futile => self.finish(local).and(None),
            _ if member.is_awaited && now >= peer.parts_at() => {
                member.is_awaited = false;
                peer.awaited -= 1;
                Some((tag, News::Parted))
            }
            stage if stage.is_ending() => self.give_up(local).and(None),
            _ => None,
        }
    }
}
