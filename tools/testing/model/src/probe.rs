// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a module keeps for its peer, after the driver's `peer` layer, and the probes between two.
//!
//! A probe and its answer are one step. That hides nothing, since what they say stays true: an
//! exchange that is gone never comes back.

use crate::{
    cm::CmState,
    host::Host,
    names::{InUse, Name, Names},
    setup::{Bug, Setup},
    world::World,
};
use accord_proto::{
    cm::Inbound,
    conn::{Rules, State, Why},
    peer::CommIds,
    wire::probe::{Probe, Report, Word},
};

/// An exchange that has ended here, and that the peer has yet to hear of.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Ending {
    pub local: Name,
    pub remote: Name,
    /// `None` while its id lives, and repeats a DREQ.
    pub word: Option<Word>,
    /// Whether a probe may stand in for the DREQ.
    pub is_modules: bool,
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Peers {
    /// Sorted.
    pub endings: Vec<Ending>,
    /// The ids that have sent a REP or an MRA, or are up, and that the peer has not ended.
    pub open: Names,
    pub up: Names,
    /// Those of which the peer's module has said that it holds them.
    pub vouched: Names,
    /// The QPNs that a dead process's REQ may name.
    pub resting: Names,
}

impl Peers {
    pub fn mark(&self, ours: &mut InUse, theirs: &mut InUse) {
        for ending in &self.endings {
            ours.ids.add(ending.local);
            theirs.ids.add(ending.remote);
        }
    }

    pub fn forget(&mut self, id: Name) {
        for names in [&mut self.open, &mut self.up, &mut self.vouched] {
            names.remove(id);
        }
    }

    pub fn owe(&mut self, ending: Ending) {
        let at = self.endings.partition_point(|other| *other < ending);
        self.endings.insert(at, ending);
    }

    pub fn take(&mut self, id: Name) -> Option<Ending> {
        let at = self.endings.iter().position(|it| it.local == id)?;
        Some(self.endings.remove(at))
    }
}

fn ids(local: Name, remote: Name) -> CommIds {
    CommIds {
        local: local.into(),
        remote: remote.into(),
    }
}

impl Host {
    pub fn destroy_soon(&mut self, id: Name) {
        self.released.push(id);
        self.released.sort_unstable();
    }

    /// Is done with an ending's DREQ. Unless it `was_heard`, a probe follows if one may.
    pub fn end_dreq(&mut self, id: Name, was_heard: bool) {
        let Some(ending) = self.peers.take(id) else {
            return;
        };
        if ending.word.is_none() {
            self.destroy_soon(id);
        }
        if !was_heard && ending.is_modules {
            let word = ending.word.or(Some(Word::Closed));
            self.peers.owe(Ending { word, ..ending });
        }
    }

    /// The exchange that has this local ID. The module learns the peer's only when it replies.
    fn member(&self, local: Name) -> Option<CommIds> {
        let ending = self.peers.endings.iter().find(|it| it.local == local);
        ending.map(|it| ids(local, it.remote)).or_else(|| {
            let mut exchanges = self.slots.iter().map(|slot| &slot.exchange);
            exchanges.find(|it| [it.current, it.parked].contains(&Some(local)))?;
            let remote = self.cm.get(local).remote;
            Some(ids(local, remote * Name::from(self.peers.open.has(local))))
        })
    }

    fn probe(&self, setup: &Setup) -> Probe {
        let mut probe = Probe::default();
        let endings = self.peers.endings.iter();
        probe.extend(endings.filter_map(|it| Some((it.word?, ids(it.local, it.remote)))));
        let asked = self.slots.iter().filter(|slot| match slot.conn.state() {
            State::Up => true,
            State::Accepted => setup.rules() == Rules::Paired && !setup.has(Bug::NeverVerify),
            _ => false,
        });
        let asked = asked.filter(|slot| self.peers.open.has(slot.id()));
        probe.extend(asked.map(|slot| (Word::Held, ids(slot.id(), self.cm.get(slot.id()).remote))));
        probe
    }
}

impl World {
    /// Whether a probe from `side` would end anything.
    pub fn has_news(&self, setup: &Setup, side: usize) -> bool {
        let host = &self.peers[side].host;
        let is_gone = |ids: CommIds| {
            let theirs = self.peers[1 - side].host.member(ids.remote as Name);
            let is_modules =
                setup.rules() == Rules::Paired || host.peers.vouched.has(ids.local as Name);
            is_modules
                && !theirs.is_some_and(|it| it.may_be(ids.reversed()))
                && !setup.has(Bug::TrustAnswer)
        };
        let probe = host.probe(setup);
        let mut entries = probe.entries().iter();
        entries.any(|&(word, ids)| word != Word::Held || is_gone(ids))
    }

    pub fn probe(&mut self, setup: &Setup, side: usize) {
        let probe = self.peers[side].host.probe(setup);
        let asked = Probe::decode(&probe.encode()).expect("our own probe does not decode");
        let (host, mut ended) = (&self.peers[1 - side].host, Vec::new());
        let find = |local| host.member(local as Name);
        let report = Report::answering(&asked, find, |word, ids| ended.push((word.why(), ids)));
        for (why, ids) in ended {
            self.end(setup, 1 - side, why, ids);
        }

        let report = Report::decode(&report.encode()).expect("our own report does not decode");
        for (word, ids, is_held) in report.results(&probe) {
            let (peers, local) = (&mut self.peers[side].host.peers, ids.local as Name);
            match (word, is_held || setup.has(Bug::TrustAnswer)) {
                // The other profile needs no voucher.
                (Word::Held, true) if setup.rules() != Rules::Paired => peers.vouched.add(local),
                (Word::Held, true) => (),
                (Word::Held, false)
                    if setup.rules() == Rules::Paired || peers.vouched.has(local) =>
                {
                    self.end(setup, side, Why::PeerRestarted, ids);
                }
                (Word::Held, false) => (),
                _ => drop(peers.take(local)),
            }
        }
    }

    fn end(&mut self, setup: &Setup, side: usize, why: Why, ids: CommIds) {
        let (host, local) = (&mut self.peers[side].host, ids.local as Name);
        if host.peers.endings.iter().any(|it| it.local == local) {
            return host.end_dreq(local, true);
        }
        host.peers.forget(local);
        if [0, ids.remote].contains(&host.cm.get(local).remote.into()) {
            self.driver(setup, side).receive(local, Inbound::Gone(why));
        }
    }

    /// The keepalive time has passed in silence, and so has the patience with endings.
    pub fn lose_peer(&mut self, setup: &Setup, side: usize) {
        let ups: Vec<_> = self.peers[side].host.up().map(|slot| slot.id()).collect();
        for id in ups {
            self.peers[side].struck.add(id);
            self.driver(setup, side)
                .receive(id, Inbound::Gone(Why::PeerLost));
        }
        let peer = &mut self.peers[side];
        while let Some(&Ending { local, word, .. }) = peer.host.peers.endings.first() {
            peer.unheard.add(local);
            peer.host.end_dreq(local, true);
            if word.is_none() && peer.host.cm.get(local).state == CmState::DreqSent {
                peer.host.cm.time_out(local);
            }
        }
        peer.host.cm.sent.clear();
    }
}
