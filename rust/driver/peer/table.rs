// SPDX-License-Identifier: GPL-2.0

//! The peers, and what is due for each.

mod ending;
mod gate;
mod listing;
mod member;
mod probe;
mod watch;

pub(crate) use member::{Applicant, Caller, Kind, Stage};
pub(crate) use probe::{peer_of, reply};

use super::{addresses::Addresses, resting::Resting, News};
use crate::{
    addr::src_addr::{ScopedGid, SgidAttr},
    api::Counter,
    counters::Counted,
    proto::{
        peer::{Audit, Liveness, Window},
        Instant, Millis,
    },
    util::index::{self, Entry, Index},
};
use gate::Gate;
use kernel::{prelude::*, rbtree::RBTree};
use member::{List, Member, Place};
use probe::Rank;
use rdma::{cm, Gid};

/// How many members are visited before others get a turn at the lock.
pub(crate) const MEMBERS_PER_STEP: usize = 64;

/// A device's index, and the number of its port.
pub(crate) type PortKey = (u32, u32);

/// A local and a remote port. On RoCE each address counts as a port, and so does each partition
/// on InfiniBand, since one may be cut off while another is not.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct PeerKey {
    pub(crate) port: PortKey,
    pub(crate) gid_index: u16,
    pub(crate) pkey_index: u16,
    pub(crate) local: ScopedGid,
    pub(crate) remote: Gid,
}

impl PeerKey {
    pub(crate) fn new(sgid: &SgidAttr, remote: Gid) -> Self {
        Self {
            port: (sgid.device, sgid.port),
            gid_index: sgid.gid_index,
            pkey_index: sgid.pkey_index,
            local: sgid.scoped_gid,
            remote,
        }
    }
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Task {
    Gate(PortKey),
    Peer(u32),
}

pub(crate) type Due = Entry<(Instant, Task), ()>;

pub(crate) struct Peer {
    pub(crate) key: PeerKey,
    pub(crate) addresses: Addresses,
    pub(crate) liveness: Liveness,
    pub(crate) window: Window,
    pub(crate) audit: Audit,
    /// Of the last probe that was answered before it was repeated, or 0.
    pub(crate) rtt_us: u32,
    /// Of the members whose remote ID is known.
    pub(crate) digest: u64,
    /// Those that were bound before this serial number, the peer's module has held.
    pub(crate) vouched_before: u64,
    /// How many members it has: in all, that are up, that are endings, and that are waited for.
    pub(crate) members: u32,
    pub(crate) ups: u32,
    pub(crate) endings: u32,
    pub(crate) awaited: u32,
    /// Since when it has had endings without a break.
    pub(crate) owed_since: Instant,
    /// When the last of them was done with, or else the same.
    pub(crate) progressed: Instant,
    /// Whether any member waits at the gate.
    pub(crate) has_queue: bool,
    /// Whether a DREQ has gone unanswered since it was last heard.
    pub(crate) has_dreq_failed: bool,
    /// Whether its last probe had to wait for a neighbour, on soft RoCE.
    pub(crate) lacks_neighbour: bool,
    /// Whether its connections are to know it as silent.
    pub(crate) is_silent: bool,
    /// Where a visit to all its members goes on, if one is under way.
    pub(crate) sweep: Option<Place>,
    /// After which of those that are up the next probe begins.
    pub(crate) cursor: Place,
    /// When a probe is wanted, besides those of the keepalive.
    pub(crate) ask_at: Option<Instant>,
    /// When the last probe ended.
    pub(crate) probed: Option<Instant>,
    pub(crate) not_before: Instant,
    pub(crate) is_probe_out: bool,
    /// Its place among those whose probes wait at the gate.
    pub(crate) rank: Entry<Rank, u32>,
    pub(crate) due: Due,
    _counted: Counted<{ Counter::Peers as usize }>,
}

pub(crate) struct Table {
    pub(crate) now: Instant,
    /// By local communication ID.
    pub(crate) members: RBTree<u32, Member>,
    /// The members again, in lists.
    pub(crate) roster: Index<Place, u32>,
    numbers: RBTree<PeerKey, u32>,
    /// By a number that is not 0.
    pub(crate) peers: RBTree<u32, Peer>,
    pub(crate) gates: RBTree<PortKey, Gate>,
    pub(crate) resting: Resting,
    /// Over all peers.
    pub(crate) endings: u32,
    pub(crate) due: Index<(Instant, Task), ()>,
    /// When the timer is set for, or 0 from when the job has been queued until it has finished.
    armed: Option<Instant>,
    serial: u64,
}

impl Table {
    pub(crate) fn new() -> Self {
        Self {
            now: Instant::default(),
            members: RBTree::new(),
            roster: Index::new(),
            numbers: RBTree::new(),
            peers: RBTree::new(),
            gates: RBTree::new(),
            resting: Resting::default(),
            endings: 0,
            due: Index::new(),
            armed: None,
            serial: 0,
        }
    }

    pub(crate) fn read_clock(&mut self) {
        self.now = Instant(kext::now_ms());
    }

    /// A number that is larger than the last.
    pub(crate) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// The delay to set the timer to, if it is not set early enough.
    pub(crate) fn earlier_timeout(&mut self) -> Option<Millis> {
        // A long timer may fire late, so that one which is overdue is set again too.
        let due = match self.first_mail() {
            Some(_) => Instant(0),
            None => Some(self.due.first()?.0 .0)
                .filter(|&due| due > self.now)
                .unwrap_or_default(),
        };
        self.armed.is_none_or(|armed| due < armed).then(|| {
            self.armed = Some(due);
            self.now.until(due)
        })
    }

    /// The same, once the job has found nothing more to do.
    pub(crate) fn rearm(&mut self) -> Option<Millis> {
        self.armed = None;
        self.earlier_timeout()
    }

    /// Does a bounded piece of what is due, and returns the news that came of it, if any did.
    /// `None` if nothing is due.
    pub(crate) fn step(&mut self) -> Option<Option<(cm::IdTag, News)>> {
        if let news @ Some(_) = self.take_mail() {
            return Some(news);
        }
        let ((_, task), ()) = self.due.first().filter(|it| it.0 .0 <= self.now)?;
        self.set_due(task, |_| None);
        Some(match task {
            Task::Peer(number) => self.tend(number),
            Task::Gate(port) => {
                self.run_gate(port);
                None
            }
        })
    }

    /// Hands on a slot that has just come free, and returns the id whose request may now go.
    pub(crate) fn pass_turn(&mut self) -> Option<cm::IdTag> {
        // A flow that has been served is filed again, which calls for a second run.
        for _ in 0..2 {
            let first = self.due.first().filter(|it| it.0 .0 <= self.now);
            if let Some(((_, task @ Task::Gate(port)), ())) = first {
                self.set_due(task, |_| None);
                self.run_gate(port);
            }
        }
        let news = self.members.get(&self.first_mail()?)?.news;
        matches!(news, Some(News::Turn)).then(|| Some(self.take_mail()?.0))?
    }

    /// Has a task run at `time`, or sooner.
    pub(crate) fn wake(&mut self, task: Task, time: Instant) {
        let time = time.max(self.now);
        self.set_due(task, |old| Some(old.map_or(time, |old| old.min(time))));
    }

    fn set_due(&mut self, task: Task, time: impl FnOnce(Option<Instant>) -> Option<Instant>) {
        let entry = match task {
            Task::Gate(port) => self.gates.get_mut(&port).map(|it| &mut it.due),
            Task::Peer(number) => self.peers.get_mut(&number).map(|it| &mut it.due),
        };
        if let Some(entry) = entry {
            let time = time(entry.key().map(|it| it.0));
            self.due.set(entry, time.map(|time| (time, task)), ());
        }
    }

    /// The number of a peer, which is made if it is new. It goes again unless it gets a member.
    pub(crate) fn peer_number(&mut self, key: PeerKey) -> Result<u32> {
        if let Some(&number) = self.numbers.get(&key) {
            return Ok(number);
        }
        self.gates.get(&key.port).ok_or(ENODEV)?;
        let mut number = 0;
        while number == 0 || self.peers.get(&number).is_some() {
            number = self.next_serial() as u32;
        }
        let peer = Peer {
            key,
            addresses: Addresses::default(),
            liveness: Liveness::default(),
            window: Window::default(),
            audit: Audit::default(),
            rtt_us: 0,
            digest: 0,
            vouched_before: 0,
            members: 0,
            ups: 0,
            endings: 0,
            awaited: 0,
            owed_since: self.now,
            progressed: self.now,
            has_queue: false,
            has_dreq_failed: false,
            lacks_neighbour: false,
            is_silent: false,
            sweep: None,
            cursor: Place::start(number, List::Up),
            ask_at: None,
            probed: None,
            not_before: self.now,
            is_probe_out: false,
            rank: Entry::new().map_err(|_| ENOMEM)?,
            due: Entry::new().map_err(|_| ENOMEM)?,
            _counted: Counted::new(),
        };
        self.peers
            .try_create_and_insert(number, peer, GFP_KERNEL_ACCOUNT)?;
        let named = self
            .numbers
            .try_create_and_insert(key, number, GFP_KERNEL_ACCOUNT);
        named.inspect_err(|_| drop(self.peers.remove(&number)))?;
        Ok(number)
    }

    /// Frees a peer that has no members.
    pub(crate) fn remove_peer(&mut self, number: u32) -> Option<()> {
        self.set_due(Task::Peer(number), |_| None);
        self.refile(number);
        let mut peer = self.peers.remove(&number)?;
        self.numbers.remove(&peer.key);
        self.gates
            .get_mut(&peer.key.port)?
            .prober
            .forget(number, &mut peer);
        self.wake(Task::Gate(peer.key.port), self.now);
        Some(())
    }

    pub(crate) fn add_gates(&mut self, device: &rdma::Device) -> Result {
        for port in device.ports() {
            let key = (device.index(), port.number());
            self.gates
                .try_create_and_insert(key, Gate::new(device)?, GFP_KERNEL)?;
        }
        Ok(())
    }

    /// Removes some of what a device has here, and says whether to go on.
    pub(crate) fn clear_device(&mut self, device: u32) -> bool {
        let first = PeerKey {
            port: (device, 0),
            gid_index: 0,
            pkey_index: 0,
            local: ScopedGid {
                gid: Gid::default(),
                scope: 0,
            },
            remote: Gid::default(),
        };
        let peer = index::first_from(&self.numbers, first).filter(|it| it.0.port.0 == device);
        if let Some((_, number)) = peer {
            for _ in 0..MEMBERS_PER_STEP {
                let Some((_, local)) = self.member_from(Place::start(number, List::Mail)) else {
                    self.remove_peer(number);
                    break;
                };
                self.remove(local);
            }
            return true;
        }
        let gate = self
            .gates
            .cursor_lower_bound(&first.port)
            .map(|it| *it.current().0);
        let Some(port) = gate.filter(|port| port.0 == device) else {
            return false;
        };
        self.set_due(Task::Gate(port), |_| None);
        self.gates.remove(&port);
        true
    }
}
