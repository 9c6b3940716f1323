// SPDX-License-Identifier: GPL-2.0

//! A multicast membership: the protocol's state machine, and all that it acts on.

mod event;
mod sa;
mod target;

pub(crate) use sa::Sa;
pub(crate) use target::Target;

use super::Bookkeeping;
use crate::{
    addr::port_defaults::Reading,
    api::{event::QpAttr, Cause, Counter, Host, IpoibFlags},
    counters::{self, Counted},
    device::{
        join_quota::{JoinQuota, Permit},
        sa_checks::Ticket,
    },
    ipoib::Claim,
    proto::{self, group::State, Instant},
    shared::Shared,
    util::index::Entry,
};
use kernel::sync::Arc;
use rdma::{GroupRecord, Membership};
use target::McastAddr;

pub(crate) type Machine = proto::group::Group<Cause>;

/// What a group waits for.
#[derive(Clone, Copy, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Pending {
    /// That of the SA, or of the worker that reads a port's defaults.
    #[default]
    Answer,
    /// Its turn to ask, at this device.
    Turn(Option<u32>),
}

/// All of a group but its state machine.
struct Body {
    target: Target,
    /// Of the last attempt.
    mcast: McastAddr,
    /// Of the last attempt that succeeded, with the attributes that it gave.
    joined: Option<(McastAddr, QpAttr)>,
    /// On InfiniBand, the attempt or what it gave.
    membership: Option<Membership>,
    /// Until the SA has answered that attempt.
    permit: Option<Permit>,
    /// Of an attempt that waits for one: the quota, and whether it may create the group.
    queued: Option<(Arc<JoinQuota>, bool)>,
    /// On RoCE, what the attempt waits for.
    reading: Option<Reading>,
    /// The port's count of changes when the SA was asked.
    port_changes: u32,
    /// The check that is to show whether its refusal is real.
    ticket: Option<Ticket>,
    /// The broadcast group, as last seen. IPoIB is not a member of it while the interface is down.
    template: Option<GroupRecord>,
    /// Whether the host itself is in the way. A pause is cut short when it no longer is.
    is_blocked: bool,
    /// Until the group has ended.
    claim: Option<Claim>,
}

impl Body {
    /// Ends the attempt or the membership.
    fn leave(&mut self, shared: &Shared) {
        let was_full = self.membership.take().is_some() && !self.target.join.flags.send_only;
        if let (true, Some(sgid)) = (was_full, &self.mcast.sgid) {
            shared.senders.note_leave(sgid, self.mcast.mgid);
        }
        (self.ticket, self.reading, self.permit, self.queued) = (None, None, None, None);
    }
}

pub(crate) struct Group {
    machine: Machine,
    body: Body,
    /// The local address and IPoIB's state, as in the last event that was read.
    told: Option<(Host, IpoibFlags)>,
    /// IPoIB's state, as of the last input.
    ipoib: IpoibFlags,
    bookkeeping: Bookkeeping,
    /// Its place among the groups that are pending.
    pub(crate) place: Entry<(Pending, u64)>,
    _counted: Counted<{ Counter::Groups as usize }>,
}

impl Group {
    pub(crate) fn new(target: Target, mcast: McastAddr) -> Result<Self, Cause> {
        let now = Instant(kext::now_ms());
        let deadline = now.after(proto::Millis(target.join.deadline_ms));
        Ok(Self {
            machine: Machine::new(now, deadline, Cause::NoSa),
            body: Body {
                target,
                mcast,
                joined: None,
                membership: None,
                permit: None,
                queued: None,
                reading: None,
                port_changes: 0,
                ticket: None,
                template: None,
                is_blocked: false,
                claim: None,
            },
            told: None,
            ipoib: IpoibFlags::default(),
            bookkeeping: Bookkeeping::new()?,
            place: Entry::new()?,
            _counted: Counted::new(),
        })
    }

    /// Gives it an input. Every change to a group goes through here.
    pub(crate) fn drive(
        &mut self,
        now: Instant,
        shared: &Shared,
        f: impl FnOnce(&mut Machine, &mut Sa<'_>),
    ) {
        let before = self.machine.state();
        f(&mut self.machine, &mut Sa::new(now, shared, &mut self.body));
        self.ipoib = self.ipoib_flags();
        match (before, self.machine.state()) {
            (State::Rejoining, State::Member) => counters::count(Counter::Rejoins),
            (State::Joining, State::Failed(_)) if now >= self.machine.deadline() => {
                counters::count(Counter::Timeouts);
            }
            _ => (),
        }
    }

    /// For a group that is about to be dropped in whatever state it has.
    pub(crate) fn leave(&mut self, shared: &Shared) {
        self.body.leave(shared);
    }

    /// Whether [`Sa::poll`] would find nothing new.
    pub(crate) fn is_quiet(&self) -> bool {
        let is_known = match self.body.membership.as_ref().and_then(Membership::status) {
            Some(status) => status.is_ok() && self.machine.state() == State::Member,
            None => true,
        };
        let is_void = self.body.claim.as_ref().is_some_and(Claim::is_void);
        let (queued, user) = (self.body.queued.as_ref(), self.body.target.user);
        let has_turn = queued.is_some_and(|(quota, _)| !quota.is_used_up(user));
        is_known
            && !has_turn
            && self.body.reading.is_none()
            && !is_void
            && self.ipoib == self.ipoib_flags()
    }

    pub(crate) fn pending(&self) -> Option<Pending> {
        let is_asking = self.body.membership.is_some() && self.machine.state() != State::Member;
        match self.body.queued {
            _ if self.has_ended() => None,
            Some(_) => Some(Pending::Turn(self.body.mcast.device())),
            None => (is_asking || self.body.reading.is_some()).then_some(Pending::Answer),
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.machine.has_ended()
    }

    pub(crate) fn ipoib_flags(&self) -> IpoibFlags {
        self.body
            .claim
            .as_ref()
            .map(Claim::flags)
            .unwrap_or_default()
    }

    pub(crate) fn give_claim(&mut self, claim: Claim) {
        self.body.claim = Some(claim);
    }

    /// A claim must not be dropped under a context's lock.
    pub(crate) fn take_claim(&mut self) -> Option<Claim> {
        self.body.claim.take()
    }
}
