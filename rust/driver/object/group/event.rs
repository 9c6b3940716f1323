// SPDX-License-Identifier: GPL-2.0

//! A group's events.

use super::{Group, Seat};
use crate::{
    api::{
        self,
        event::{Details, EventType, GroupDetails, QpAttr},
        Cause, Description, Handle, Host, Specifics,
    },
    object::{Object, Standing},
    proto::{
        group::{Event, State},
        Instant,
    },
};
use kext::net::Namespace;
use rdma::Address;

impl Group {
    /// Those of the last membership, or else as much as is known.
    fn attributes(&self) -> (Seat, QpAttr) {
        let seat = self.body.seat;
        let unjoined = || (seat, seat.address_attr(&Address::default()));
        self.body.joined.unwrap_or_else(unjoined)
    }

    /// The type of the next event, and its cause.
    fn next_event(&self) -> Option<(EventType, Option<Cause>)> {
        if let Some(event) = self.machine.event() {
            return Some(match event {
                Event::Joined => (EventType::Joined, None),
                Event::Lost(cause) => (EventType::Lost, Some(cause)),
                Event::Rejoined => (EventType::Rejoined, None),
                Event::Failed(cause) => (EventType::Failed, Some(cause)),
                Event::Down(cause) => (EventType::Down, Some(cause)),
            });
        }
        let (local, ipoib) = self.told.filter(|_| !self.machine.has_ended())?;
        match self.body.joined?.0.local {
            now if now == local => (self.ipoib != ipoib).then_some((EventType::Ipoib, None)),
            Host::Any => Some((EventType::Changed, Some(Cause::NotLocal))),
            _ => Some((EventType::Changed, Some(Cause::RouteChanged))),
        }
    }
}

impl Object for Group {
    fn standing(&mut self) -> &mut Standing {
        &mut self.standing
    }

    fn namespace(&self) -> &Namespace {
        &self.body.target.namespace
    }

    fn timeout(&self) -> Option<Instant> {
        self.machine.timeout()
    }

    fn state(&self) -> api::State {
        match self.machine.state() {
            State::Joining => api::State::Joining,
            State::Member => api::State::Joined,
            State::Rejoining => api::State::Rejoining,
            State::Failed(_) | State::Down(_) => api::State::Ended,
        }
    }

    fn describe(&self) -> Description {
        let ((seat, attr), target) = (self.attributes(), &self.body.target);
        Description {
            cause: self.machine.trouble(),
            local: seat.local.into(),
            peer: target.join.group.into(),
            dgid: attr.dgid,
            port: seat.port_id(),
            specifics: Specifics::Group {
                ifindex: target.ifindex,
                flags: target.join.flags,
                terms: target.join.terms,
                ipoib: self.ipoib_flags(),
                mlid: attr.dlid,
            },
        }
    }

    fn has_event(&self) -> bool {
        self.next_event().is_some()
    }

    fn event(&self, handle: Handle) -> Option<api::event::Event<'_>> {
        let ((type_, cause), (seat, qp)) = (self.next_event()?, self.attributes());
        let details = Details::Group(GroupDetails {
            group: self.body.target.join.group,
            local: seat.local,
            qp,
            port: seat.port_id(),
            ifindex: self.body.target.ifindex,
            ipoib: self.ipoib,
            is_roce: seat.is_roce,
        });
        Some(api::event::Event {
            type_,
            handle,
            cause,
            details,
        })
    }

    fn consume_event(&mut self) {
        self.machine.consume_event();
        self.told = Some((self.attributes().0.local, self.ipoib));
    }
}
