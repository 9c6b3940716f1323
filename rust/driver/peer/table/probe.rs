// SPDX-License-Identifier: GPL-2.0

//! Sends probes, takes their answers, and answers the peers'.

use super::{
    ending::ENDING_PATIENCE,
    member::{List, Place, Stage},
    Peer, PortKey, Table, Task,
};
use crate::{
    api::Counter,
    counters,
    peer::{soft_roce, News},
    proto::{
        conn::Why,
        peer::{Pace, Responder, TRIES},
        wire::{
            probe::{Probe, Report, Word, MAX_ENTRIES, SERVICE_ID},
            Reason, SidrStatus,
        },
        Instant, Millis,
    },
    util::index::Index,
};
use kernel::prelude::{KVec, Result, GFP_KERNEL};
use rdma::{cm, Path};

/// How many probes of each [`Pool`] a port has out.
const POOL_SIZE: usize = 8;
/// How long a probe keeps its place if another waits.
const LEASE_MS: u32 = 200;
/// After a probe that could not be sent.
const RETRY: Millis = Millis(500);
/// In the context of a probe's id, where a connection's has its slot.
const NO_SLOT: u32 = u32::MAX;

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Pool {
    /// To learn whether a peer may have slots. There may be thousands that never answer.
    Scouts,
    /// For connections that are up, and for endings.
    Watchers,
}

/// A pool, whether the last probe failed, and a turn.
pub(crate) type Rank = (Pool, bool, u64);

/// A probe that is out.
struct Flight {
    id: cm::Id,
    peer: u32,
    pool: Pool,
    sent: Instant,
    sent_us: u64,
    timeout: Millis,
    lease: Instant,
    probe: Probe,
}

/// A port's probes.
pub(crate) struct Prober {
    ids: cm::IdOwner,
    /// It has the capacity for both pools.
    flights: KVec<Flight>,
    queue: Index<Rank, u32>,
}

impl Prober {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            ids: cm::IdOwner::uncounted()?,
            flights: KVec::with_capacity(2 * POOL_SIZE, GFP_KERNEL)?,
            queue: Index::new(),
        })
    }

    pub(crate) fn has_queue(&self) -> bool {
        self.queue.first().is_some()
    }

    pub(crate) fn forget(&mut self, number: u32, peer: &mut Peer) {
        self.queue.set(&mut peer.rank, None, number);
        self.take(|it| it.peer == number);
    }

    fn take(&mut self, is: impl Fn(&Flight) -> bool) -> Option<Flight> {
        let position = self.flights.iter().position(is)?;
        self.flights.remove(position).ok()
    }
}

/// The number of the peer that an id probes, if it is a probe's.
pub(crate) fn peer_of(tag: cm::IdTag) -> Option<u32> {
    (tag.context as u32 == NO_SLOT).then_some((tag.context >> 32) as u32)
}

/// Answers a request to the probes' Service ID, with what `report` gives.
pub(crate) fn reply(request: cm::Request<'_>, report: impl FnOnce(&Probe) -> Report) {
    let probe = Probe::decode(request.data).filter(|_| request.connection.is_none());
    let data = probe.map(|probe| report(&probe).encode());
    let status = data.map_or(SidrStatus::UNSUPPORTED_VERSION, |_| SidrStatus::SUCCESS);
    request.refuse(
        Reason::INVALID_SERVICE_ID.0,
        status.0,
        data.as_deref().unwrap_or(&[]),
    );
}

impl Table {
    /// Has a peer probed at `time`, or sooner.
    pub(crate) fn ask(&mut self, number: u32, time: Instant) -> Option<()> {
        let peer = self.peers.get_mut(&number)?;
        peer.ask_at = Some(peer.ask_at.map_or(time, |old| old.min(time)));
        self.wake(Task::Peer(number), time);
        Some(())
    }

    /// Has a peer probed as soon as its port has room.
    pub(crate) fn queue_probe(&mut self, number: u32) -> Option<()> {
        let serial = self.next_serial();
        let peer = self.peers.get_mut(&number)?;
        let has_failed = peer.liveness.failures() > 0;
        let rank = match (peer.has_queue, has_failed, peer.ups + peer.endings) {
            (true, false, _) if peer.liveness.heard().is_some() => (Pool::Scouts, false, serial),
            // The newest first, or one call would wait behind all that a dead rack has had.
            (true, false, _) => (Pool::Scouts, false, u64::MAX - serial),
            (_, true, 0) => (Pool::Scouts, true, serial),
            _ => (Pool::Watchers, has_failed, serial),
        };
        if peer
            .rank
            .key()
            .is_none_or(|old| (old.0, old.1) != (rank.0, rank.1))
        {
            let port = peer.key.port;
            self.gates
                .get_mut(&port)?
                .prober
                .queue
                .set(&mut peer.rank, Some(rank), number);
            self.wake(Task::Gate(port), self.now);
        }
        Some(())
    }

    pub(crate) fn send_probes(&mut self, port: PortKey) {
        for pool in [Pool::Scouts, Pool::Watchers] {
            let is_unfinished = (0..=POOL_SIZE).all(|_| self.send_next(port, pool).is_some());
            if is_unfinished {
                self.wake(Task::Gate(port), self.now);
            }
        }
    }

    fn send_next(&mut self, port: PortKey, pool: Pool) -> Option<()> {
        let (now, prober) = (self.now, &mut self.gates.get_mut(&port)?.prober);
        let first = prober.queue.starting_at(&(pool, false, 0)).next();
        let (_, number) = first.filter(|(rank, _)| rank.0 == pool)?;
        if prober.flights.iter().filter(|it| it.pool == pool).count() >= POOL_SIZE {
            let flight = prober.take(|it| it.pool == pool && now >= it.lease)?;
            return self.miss(&flight, true);
        }
        let peer = self.peers.get_mut(&number)?;
        prober.queue.set(&mut peer.rank, None, number);
        peer.ask_at = None;
        if self.send_probe(number, pool).is_none() {
            let peer = self.peers.get_mut(&number)?;
            peer.liveness.excuse();
            peer.not_before = now.after(RETRY);
            self.ask(number, now);
        }
        Some(())
    }

    fn send_probe(&mut self, number: u32, pool: Pool) -> Option<()> {
        let key = self.peers.get(&number)?.key;
        let port = self.gates.get(&key.port)?.device.port(key.port.1)?;
        let source = port
            .gid_at(key.gid_index)
            .filter(|it| it.gid() == key.local.gid && it.is_usable())?;
        let lacks_neighbour = soft_roce::would_wait(&source, key.remote)?;
        let (pkey, probe) = (port.pkey_at(key.pkey_index)?, self.compose(number)?);
        let patience = self.shortest_keepalive(number).unwrap_or(ENDING_PATIENCE);

        let (peer, gate) = (self.peers.get_mut(&number)?, self.gates.get_mut(&key.port)?);
        let mut path = Path::along(&source, key.remote, pkey, peer.addresses.current());
        // Each probe takes another of the network's equal paths, so that one bad link misleads none.
        path.set_flow_label(kext::random() as u32);
        let context = (number as usize) << 32 | NO_SLOT as usize;
        let mut id = cm::Id::new(&gate.prober.ids, &gate.device, context).ok()?;
        let Pace {
            timeout,
            is_decisive,
        } = peer.liveness.ask(self.now, patience);
        let request = cm::SidrReq {
            source: &source,
            path: &path,
            service_id: SERVICE_ID,
            timeout_ms: timeout.0,
            cm_retries: TRIES - 1,
            data: &probe.encode(),
        };
        let sent_us = kext::now_us();
        id.send_sidr_req(&request).ok()?;
        counters::count(Counter::Probes);
        let lease = match (pool, is_decisive) {
            (Pool::Scouts, _) => self.now.after(Millis(LEASE_MS)),
            (Pool::Watchers, false) => self
                .now
                .after(Millis(LEASE_MS << peer.liveness.failures().min(3))),
            (Pool::Watchers, true) => Instant::NEVER,
        };
        let flight = Flight {
            id,
            peer: number,
            pool,
            sent: self.now,
            sent_us,
            timeout,
            lease,
            probe,
        };
        gate.prober.flights.push_within_capacity(flight).ok()?;
        (peer.is_probe_out, peer.lacks_neighbour) = (true, lacks_neighbour);
        Some(())
    }

    /// The endings that are untold, and the exchanges in doubt.
    fn urgent(&self, number: u32) -> impl Iterator<Item = (Place, u32)> + '_ {
        self.list(number, List::Untold)
            .chain(self.list(number, List::Suspect))
    }

    /// Names what is urgent, and then the exchanges that are up, in turn.
    fn compose(&mut self, number: u32) -> Option<Probe> {
        let (mut probe, mut cursor) = (Probe::default(), self.peers.get(&number)?.cursor);
        let start = cursor;
        let urgent = self.urgent(number);
        let earlier = self
            .list(number, List::Up)
            .take_while(|(place, _)| *place < start);
        let ups = self.list_from(start).chain(earlier);
        let all = urgent.chain(ups.inspect(|(place, _): &(Place, u32)| cursor = place.next()));
        let members = all.filter_map(|(_, local)| self.members.get(&local));
        probe.extend(members.map(|it| match it.stage {
            Stage::Untold(word) => (word, it.ids()),
            _ => (Word::Held, it.ids()),
        }));
        self.peers.get_mut(&number)?.cursor = cursor;
        Some(probe)
    }

    /// Takes the event of a probe's id.
    pub(crate) fn end_probe(
        &mut self,
        number: u32,
        tag: cm::IdTag,
        event: &cm::Event<'_>,
    ) -> Option<()> {
        let port = self.peers.get(&number)?.key.port;
        let prober = &mut self.gates.get_mut(&port)?.prober;
        let flight = prober.take(|it| it.id.tag() == tag)?;
        if prober.has_queue() {
            self.wake(Task::Gate(port), self.now);
        }
        let cm::Event::SidrRep(rep) = event else {
            return self.miss(&flight, false);
        };
        // A late answer may be to a repeat, after an outage.
        let delay = flight
            .sent
            .until(self.now)
            .min(Millis(2 * flight.timeout.0));
        self.time_probe(number, flight.sent);
        let peer = self.land(number)?;
        peer.liveness.time(delay);
        if delay < flight.timeout {
            peer.rtt_us = kext::now_us()
                .saturating_sub(flight.sent_us)
                .try_into()
                .unwrap_or(0);
        }
        match (SidrStatus(rep.status), Report::decode(rep.data)) {
            (SidrStatus::SUCCESS, Some(report)) => self.take_report(number, &flight.probe, report),
            (status, _) => {
                let peer = self.peers.get_mut(&number)?;
                peer.audit.stop();
                // A CM also refuses by itself, if it could not send the module's answer.
                let is_cm = status == SidrStatus::UNSUPPORTED
                    || peer.liveness.responder() == Responder::Unknown;
                self.hear(number, is_cm.then_some(Responder::Cm))
            }
        }
    }

    /// Lets more requests go if the answer was prompt, and has another probe follow them.
    fn time_probe(&mut self, number: u32, sent: Instant) -> Option<()> {
        let peer = self.peers.get_mut(&number)?;
        let may_widen = peer.window.report(self.now, sent, peer.has_queue);
        self.refile(number);
        may_widen.then(|| self.ask(number, self.now))?
    }

    fn land(&mut self, number: u32) -> Option<&mut Peer> {
        self.wake(Task::Peer(number), self.now);
        let peer = self.peers.get_mut(&number)?;
        (peer.is_probe_out, peer.probed) = (false, Some(self.now));
        Some(peer)
    }

    /// Notes a probe that has had no answer.
    fn miss(&mut self, flight: &Flight, is_cut_short: bool) -> Option<()> {
        let (now, end) = (self.now, if is_cut_short { flight.lease } else { self.now });
        let sends = flight.sent.until(end).0 / flight.timeout.0 + 1;
        let peer = self.land(flight.peer)?;
        peer.liveness
            .miss(now, sends.try_into().unwrap_or(TRIES), is_cut_short);
        peer.addresses.turn();
        // The port may have failed the send at once.
        peer.not_before = flight.sent.after(Millis(LEASE_MS));
        if peer.may_be_told() && self.urgent(flight.peer).next().is_some() {
            self.ask(flight.peer, self.now);
        }
        Some(())
    }

    fn take_report(&mut self, number: u32, probe: &Probe, report: Report) -> Option<()> {
        self.hear(number, Some(Responder::Module));
        let (mut asked, mut has_found) = (0, false);
        for (word, ids, is_held) in report.results(probe) {
            asked += u32::from(word == Word::Held);
            let Some(member) = self.members.get_mut(&ids.local) else {
                continue;
            };
            member.is_vouched |= is_held;
            let stage = member.stage;
            let is_gone = !is_held && self.is_modules(self.members.get(&ids.local)?);
            match stage {
                Stage::Untold(_) if word != Word::Held => self.finish(ids.local),
                Stage::Suspect if is_held => self.advance(ids.local, |_| Some(Stage::Open)),
                Stage::Suspect | Stage::Up if is_gone => {
                    has_found = true;
                    self.end(ids.local, Why::PeerRestarted, ids.remote)
                }
                _ => None,
            };
        }
        if probe.entries().len() == MAX_ENTRIES && self.urgent(number).next().is_some() {
            self.ask(number, self.now);
        }
        let serial = self.next_serial();
        let peer = self.peers.get_mut(&number)?;
        if asked > 0 && peer.digest == report.digest {
            peer.vouched_before = serial;
        }
        if asked > 0 {
            let difference = peer.digest.wrapping_sub(report.digest);
            peer.audit
                .report(self.now, difference, [asked, peer.ups], has_found);
        }
        Some(())
    }

    /// Ends an exchange that the peer has no longer.
    pub(crate) fn end(&mut self, local: u32, why: Why, remote: u32) -> Option<()> {
        match self.members.get(&local)?.stage {
            stage if stage.is_ending() => return self.finish(local),
            Stage::Open | Stage::Suspect | Stage::Up => self.set_stage(local, Stage::Over),
            // Its connection knows whether another id has replied since.
            Stage::Idle | Stage::Sent(_) => (),
            _ => return None,
        }
        // A request that has only just got its slot has had no part in that exchange.
        self.members.get(&local).filter(|it| it.news.is_none())?;
        self.post(local, Some(News::Gone(why, remote)))
    }

    /// Answers a peer's probe.
    pub(crate) fn report(&mut self, probe: &Probe) -> Report {
        let mut ended = Probe::default();
        let find = |local| Some(self.members.get(&local)?.ids());
        let mut report = Report::answering(probe, find, |word, ids| ended.extend([(word, ids)]));
        let held = report.results(probe).find(|&(.., is_held)| is_held);
        if let Some(number) = held.and_then(|(_, ids, _)| Some(self.members.get(&ids.local)?.peer))
        {
            report.digest = self.peers.get(&number).map_or(0, |it| it.digest);
            self.hear(number, None);
        }
        for &(word, ids) in ended.entries() {
            self.end(ids.local, word.why(), ids.remote);
        }
        report
    }
}
