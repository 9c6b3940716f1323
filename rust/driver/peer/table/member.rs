// SPDX-License-Identifier: GPL-2.0

//! One exchange with a peer, and the lists in which its stage puts it.

use super::{PeerKey, Table, Task};
use crate::{
    account::Account,
    api::Counter,
    counters,
    peer::News,
    proto::{
        peer::{CommIds, Responder},
        wire::probe::Word,
        Millis,
    },
    util::index::Entry,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use rdma::{cm, AhAttr};

/// In place of a keepalive time of 0, so that it sorts last.
pub(crate) const NEVER: Millis = Millis(u32::MAX);

/// Whose members they are. It outlives its context.
pub(crate) struct Caller {
    pub(crate) token: u32,
    pub(crate) account: Arc<Account>,
    /// How many of its DREQs wait at a gate.
    unsent: Atomic<u32>,
    /// How often its listeners have accepted on a QPN that rests.
    pub(crate) refusals: Atomic<u64>,
}

impl Caller {
    pub(crate) fn new(token: u32, account: &Arc<Account>) -> Result<Arc<Self>> {
        let caller = Self {
            token,
            account: account.clone(),
            unsent: Atomic::new(0),
            refusals: Atomic::new(0),
        };
        Ok(Arc::new(caller, GFP_KERNEL_ACCOUNT)?)
    }

    pub(crate) fn unsent(&self) -> u32 {
        self.unsent.load(Relaxed)
    }
}

/// An id that is to be a member, and whose it is.
#[derive(Clone, Copy)]
pub(crate) struct Applicant<'a> {
    pub(crate) id: &'a cm::Id,
    pub(crate) caller: &'a Arc<Caller>,
    /// The cookie of its connection's namespace.
    pub(crate) namespace: u64,
}

/// The messages that need a slot. A SIDR_REQ counts as a REQ.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Kind {
    Req,
    Dreq,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Stage {
    /// Nothing of ours is out, and nothing is owed.
    Idle,
    Queued(Kind),
    /// It has a slot.
    Sent(Kind),
    /// We have answered the peer's REQ, so that it will not ask again.
    Open,
    /// The same, and the next probe asks about it.
    Suspect,
    Up,
    /// It has no id any more, and the next probe tells of its end.
    Untold(Word),
    /// The peer knows that it is over.
    Over,
}

impl Stage {
    pub(crate) fn is_ending(self) -> bool {
        matches!(
            self,
            Self::Queued(Kind::Dreq) | Self::Sent(Kind::Dreq) | Self::Untold(_)
        )
    }
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum List {
    /// Those that have news, whatever their peer. Its peer number is 0.
    Mail,
    /// By user, and then in order of arrival.
    Queued(Kind),
    Untold,
    Suspect,
    /// By keepalive time.
    Up,
    Rest,
}

/// A member's key in the roster.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Place {
    pub(crate) peer: u32,
    pub(crate) list: List,
    pub(crate) group: u32,
    pub(crate) serial: u64,
}

impl Place {
    pub(crate) fn start(peer: u32, list: List) -> Self {
        Self {
            peer,
            list,
            group: 0,
            serial: 0,
        }
    }

    /// The least that comes after it.
    pub(crate) fn next(self) -> Self {
        let serial = self.serial + 1;
        Self { serial, ..self }
    }
}

pub(crate) struct Member {
    pub(crate) tag: cm::IdTag,
    /// The peer's communication ID, or 0.
    pub(crate) remote: u32,
    pub(crate) peer: u32,
    pub(crate) caller: Arc<Caller>,
    pub(crate) namespace: u64,
    /// Its id, from its release until the DREQ has been answered.
    pub(crate) id: Option<cm::Id>,
    pub(crate) keepalive: Millis,
    /// The serial number at which `remote` became known.
    bound: u64,
    pub(crate) stage: Stage,
    /// Whether the other end can only be a module's.
    is_native: bool,
    /// Whether the peer's module has said that it holds the other end.
    pub(crate) is_vouched: bool,
    /// Whether its connection has let go of it, and whether that waits for [`News::Parted`].
    pub(crate) is_released: bool,
    pub(crate) is_awaited: bool,
    /// Whether its connection knows the peer as silent.
    pub(crate) is_warned: bool,
    pub(crate) news: Option<News>,
    place: Entry<Place, u32>,
}

// With its tree node's links and key, it fills a slab object of 128 bytes. The next has 192.
static_assert!(size_of::<Member>() <= 96);

impl Member {
    pub(crate) fn ids(&self) -> CommIds {
        CommIds {
            local: self.tag.local_id(),
            remote: self.remote,
        }
    }

    fn place(&self, serial: u64) -> Place {
        let (peer, list, group) = match self.stage {
            _ if self.news.is_some() => (0, List::Mail, 0),
            Stage::Queued(kind) => (self.peer, List::Queued(kind), self.caller.account.user()),
            Stage::Untold(_) => (self.peer, List::Untold, 0),
            Stage::Suspect => (self.peer, List::Suspect, 0),
            Stage::Up => (self.peer, List::Up, self.keepalive.0),
            _ => (self.peer, List::Rest, 0),
        };
        Place {
            peer,
            list,
            group,
            serial,
        }
    }
}

impl Table {
    /// Makes an id a member, unless it is one, and returns its local ID.
    pub(crate) fn enrol(
        &mut self,
        Applicant {
            id,
            caller,
            namespace,
        }: Applicant<'_>,
        key: PeerKey,
        address: impl FnOnce() -> Result<AhAttr>,
    ) -> Result<u32> {
        let (tag, local) = (id.tag(), id.tag().local_id());
        if self.members.get(&local).is_some() {
            return Ok(local);
        }
        let number = self.peer_number(key)?;
        let add = || {
            let peer = self.peers.get_mut(&number).ok_or(ENOENT)?;
            // A request's path may lead nowhere, and must not get others' connections ended.
            if peer.ups == 0 && peer.endings == 0 {
                peer.addresses.reset(address()?);
            }
            let member = Member {
                tag,
                remote: 0,
                peer: number,
                caller: caller.clone(),
                namespace,
                id: None,
                keepalive: NEVER,
                bound: 0,
                stage: Stage::Idle,
                is_native: false,
                is_vouched: false,
                is_released: false,
                is_awaited: false,
                is_warned: false,
                news: None,
                place: Entry::new().map_err(|_| ENOMEM)?,
            };
            self.members
                .try_create_and_insert(local, member, GFP_KERNEL_ACCOUNT)?;
            peer.members += 1;
            Ok(())
        };
        add().inspect_err(|_: &Error| self.wake(Task::Peer(number), self.now))?;
        self.file(local);
        Ok(local)
    }

    /// Notes the peer's ID in an exchange.
    pub(crate) fn bind(&mut self, local: u32, remote: u32, is_native: bool) -> Option<()> {
        let serial = self.next_serial();
        let member = self
            .members
            .get_mut(&local)
            .filter(|it| it.remote == 0 && remote != 0)?;
        (member.remote, member.bound, member.is_native) = (remote, serial, is_native);
        let peer = self.peers.get_mut(&member.peer)?;
        peer.digest = peer.digest.wrapping_add(member.ids().term());
        Some(())
    }

    /// Whether the peer's module has said, of this exchange or of all together, that it holds it.
    pub(crate) fn is_vouched(&self, member: &Member) -> bool {
        let before = self
            .peers
            .get(&member.peer)
            .map_or(0, |it| it.vouched_before);
        member.is_vouched || (member.remote != 0 && member.bound < before)
    }

    /// Whether a module on the peer's host speaks for the other end. It may be rdma_cm's instead.
    pub(crate) fn is_modules(&self, member: &Member) -> bool {
        member.is_native || self.is_vouched(member)
    }

    /// The members in one of a peer's lists.
    pub(crate) fn list(&self, peer: u32, list: List) -> impl Iterator<Item = (Place, u32)> + '_ {
        self.list_from(Place::start(peer, list))
    }

    pub(crate) fn list_from(&self, from: Place) -> impl Iterator<Item = (Place, u32)> + '_ {
        let all = self.roster.starting_at(&from);
        all.take_while(move |(it, _)| (it.peer, it.list) == (from.peer, from.list))
    }

    /// A peer's first member at `from` or after, in any list.
    pub(crate) fn member_from(&self, from: Place) -> Option<(Place, u32)> {
        let first = self.roster.starting_at(&from).next();
        first.filter(|(it, _)| it.peer == from.peer)
    }

    /// Puts a member at the end of the list in which it belongs.
    fn file(&mut self, local: u32) -> Option<()> {
        let serial = self.next_serial();
        let member = self.members.get_mut(&local)?;
        let place = member.place(serial);
        let is_same = |old: &Place| old.list == List::Rest && place.list == List::Rest;
        if !member.place.key().is_some_and(is_same) {
            self.roster.set(&mut member.place, Some(place), local);
        }
        Some(())
    }

    /// Moves a member to the stage that `next` gives for its present one.
    pub(crate) fn advance(
        &mut self,
        local: u32,
        next: impl FnOnce(Stage) -> Option<Stage>,
    ) -> Option<()> {
        let member = self.members.get_mut(&local)?;
        let (old, number) = (member.stage, member.peer);
        let (new, peer) = (next(old)?, self.peers.get_mut(&number)?);
        member.stage = new;

        // It is -1, 0 or 1.
        let change = |is: fn(Stage) -> bool| u32::from(is(new)).wrapping_sub(is(old).into());
        peer.ups = peer.ups.wrapping_add(change(|it| it == Stage::Up));
        member
            .caller
            .unsent
            .add(change(|it| it == Stage::Queued(Kind::Dreq)), Relaxed);
        if new.is_ending() != old.is_ending() {
            if peer.endings == 0 {
                peer.owed_since = self.now;
            }
            if peer.endings == 0 || old.is_ending() {
                peer.progressed = self.now;
            }
            peer.endings = peer.endings.wrapping_add(change(Stage::is_ending));
            self.endings = self.endings.wrapping_add(change(Stage::is_ending));
            counters::set(Counter::Endings, self.endings.into());
            match new.is_ending() {
                true => member.caller.account.overdraw(),
                false => member.caller.account.give_back(),
            }
        }
        self.file(local);
        if let Stage::Sent(_) = old {
            self.free_slot(number, local, new);
        }
        if let Stage::Sent(_) | Stage::Queued(_) = old {
            self.refile(number);
        }
        if new == Stage::Suspect {
            self.ask(number, self.now);
        }
        Some(())
    }

    pub(crate) fn set_stage(&mut self, local: u32, stage: Stage) {
        self.advance(local, |_| Some(stage));
    }

    /// Takes an event of a member's id. Returns what it had out.
    pub(crate) fn observe(&mut self, local: u32, event: &cm::Event<'_>) -> Option<Kind> {
        let member = self.members.get(&local)?;
        let (stage, number) = (member.stage, member.peer);
        if !matches!(event, cm::Event::Timeout) {
            if let Stage::Sent(_) = stage {
                self.time_answer(number, local);
            }
            self.hear(number, None);
        }
        let is_last = matches!(
            event,
            cm::Event::Rej { .. } | cm::Event::Dreq | cm::Event::Drep
        );
        match (stage, event) {
            (_, cm::Event::Mra) => (),
            (Stage::Sent(Kind::Dreq), cm::Event::Timeout) => self.fail_dreq(local)?,
            _ if stage.is_ending() && is_last => self.finish(local)?,
            (Stage::Sent(Kind::Req), cm::Event::Timeout) => self.set_stage(local, Stage::Over),
            // After a REJ the id may ask again.
            (Stage::Sent(Kind::Req), _) => self.set_stage(local, Stage::Idle),
            (Stage::Idle, cm::Event::Dreq) => self.set_stage(local, Stage::Over),
            (Stage::Open | Stage::Suspect | Stage::Up, _) if is_last => {
                self.set_stage(local, Stage::Over)
            }
            _ => (),
        }
        Some(if stage.is_ending() {
            Kind::Dreq
        } else {
            Kind::Req
        })
    }

    /// Takes any message from a peer, or with a `responder` the answer to a probe.
    pub(crate) fn hear(&mut self, number: u32, responder: Option<Responder>) -> Option<()> {
        let peer = self.peers.get_mut(&number)?;
        let was_held_up = peer.has_queue && !peer.is_responsive(self.now);
        let is_new = responder.is_some_and(|it| it != peer.liveness.responder());
        match responder {
            Some(responder) => peer.liveness.answer(self.now, responder),
            None => peer.liveness.hear(self.now),
        }
        peer.has_dreq_failed = false;
        if core::mem::take(&mut peer.is_silent) || (is_new && responder == Some(Responder::Cm)) {
            self.begin_sweep(number);
        }
        if was_held_up {
            self.refile(number);
        }
        Some(())
    }

    /// Has the worker bring news to a member's connection, in place of any that is on its way.
    pub(crate) fn post(&mut self, local: u32, news: Option<News>) -> Option<()> {
        let member = self.members.get_mut(&local)?;
        if core::mem::replace(&mut member.news, news).is_some() != news.is_some() {
            self.file(local);
        }
        Some(())
    }

    /// The member that has had news for longest.
    pub(crate) fn first_mail(&self) -> Option<u32> {
        let (place, local) = self.roster.first()?;
        (place.list == List::Mail).then_some(local)
    }

    pub(crate) fn take_mail(&mut self) -> Option<(cm::IdTag, News)> {
        let local = self.first_mail()?;
        let member = self.members.get(&local)?;
        let (tag, news) = (member.tag, member.news?);
        match member.is_released {
            true => self.remove(local),
            false => self.post(local, None),
        };
        Some((tag, news))
    }

    /// Frees a member. If it has an id, the CM sends what that calls for, once.
    pub(crate) fn remove(&mut self, local: u32) -> Option<()> {
        self.set_stage(local, Stage::Over);
        let mut member = self.members.remove(&local)?;
        self.roster.set(&mut member.place, None, local);
        let peer = self.peers.get_mut(&member.peer)?;
        if member.remote != 0 {
            peer.digest = peer.digest.wrapping_sub(member.ids().term());
        }
        peer.awaited -= u32::from(member.is_awaited);
        peer.members -= 1;
        if peer.members == 0 {
            self.wake(Task::Peer(member.peer), self.now);
        }
        Some(())
    }
}
