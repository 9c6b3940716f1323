// SPDX-License-Identifier: GPL-2.0

//! A multicast membership: the protocol's state machine, and all that it acts on.

mod event;
mod sa;
mod target;

pub(crate) use sa::Link;
pub(crate) use target::Target;

use super::Standing;
use crate::{
    addr::port_defaults::Reading,
    api::{event::QpAttr, Cause, Counter, Host, IpoibFlags},
    counters::{self, Counted},
    device::sa_checks::Ticket,
    ipoib::Claim,
    proto::{self, group::State, Instant},
    shared::Shared,
};
use rdma::{GroupRecord, Membership};
use target::Seat;

pub(crate) type Machine = proto::group::Group<Cause>;

/// All of a group but its state machine.
struct Body {
    target: Target,
    /// Of the last attempt.
    seat: Seat,
    /// Of the last attempt that succeeded, with the attributes that it gave.
    joined: Option<(Seat, QpAttr)>,
    /// On InfiniBand, the attempt or what it gave.
    membership: Option<Membership>,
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
        if let (true, Some(site)) = (was_full, &self.seat.site) {
            shared.senders.note_leave(site, self.seat.mgid);
        }
        (self.ticket, self.reading) = (None, None);
    }
}

pub(crate) struct Group {
    machine: Machine,
    body: Body,
    /// The local address and IPoIB's state, as in the last event that was read.
    told: Option<(Host, IpoibFlags)>,
    /// IPoIB's state, as of the last input.
    ipoib: IpoibFlags,
    standing: Standing,
    _counted: Counted<{ Counter::Groups as usize }>,
}

impl Group {
    pub(crate) fn new(target: Target, seat: Seat) -> Result<Self, Cause> {
        let now = Instant(kext::now_ms());
        let deadline = now.after(proto::Millis(target.join.deadline_ms));
        Ok(Self {
            machine: Machine::new(now, deadline, Cause::NoSa),
            body: Body {
                target,
                seat,
                joined: None,
                membership: None,
                reading: None,
                port_changes: 0,
                ticket: None,
                template: None,
                is_blocked: false,
                claim: None,
            },
            told: None,
            ipoib: IpoibFlags::default(),
            standing: Standing::new()?,
            _counted: Counted::new(),
        })
    }

    /// Gives it an input. Every change to a group goes through here.
    pub(crate) fn drive(
        &mut self,
        now: Instant,
        shared: &Shared,
        f: impl FnOnce(&mut Machine, &mut Link<'_>),
    ) {
        let before = self.machine.state();
        f(
            &mut self.machine,
            &mut Link::new(now, shared, &mut self.body),
        );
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

    /// Whether [`Link::glance`] would find nothing new.
    pub(crate) fn is_quiet(&self) -> bool {
        let is_known = match self.body.membership.as_ref().and_then(Membership::status) {
            Some(status) => status.is_ok() && self.machine.state() == State::Member,
            None => true,
        };
        let is_void = self.body.claim.as_ref().is_some_and(Claim::is_void);
        is_known && self.body.reading.is_none() && !is_void && self.ipoib == self.ipoib_flags()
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

    /// A claim must not be dropped under a session's lock.
    pub(crate) fn take_claim(&mut self) -> Option<Claim> {
        self.body.claim.take()
    }
}
