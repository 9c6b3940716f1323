// SPDX-License-Identifier: GPL-2.0

//! A group's events.

use super::{Group, McastAddr};
use crate::{
    api::{
        self,
        event::{Details, EventType, GroupDetails, QpAttr},
        Cause, Description, Handle, Host, Specifics,
    },
    object::{Bookkeeping, Object},
    proto::{
        group::{Event, State},
        Instant,
    },
};
use kext::net::Namespace;
use rdma::AhAttr;

impl Group {
    /// Those of the last membership, or else as much as is known.
    fn attributes(&self) -> (McastAddr, QpAttr) {
        let mcast = self.body.mcast;
        let unjoined = || (mcast, mcast.address_attr(&AhAttr::default()));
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
    fn bookkeeping(&mut self) -> &mut Bookkeeping {
        &mut self.bookkeeping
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
        let ((mcast, attr), target) = (self.attributes(), &self.body.target);
        Description {
            cause: self.machine.trouble(),
            local: mcast.local.into(),
            peer: target.join.group.into(),
            dgid: attr.dgid,
            port: mcast.port_id(),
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
        let ((type_, cause), (mcast, qp)) = (self.next_event()?, self.attributes());
        let details = Details::Group(GroupDetails {
            group: self.body.target.join.group,
            local: mcast.local,
            qp,
            port: mcast.port_id(),
            ifindex: self.body.target.ifindex,
            ipoib: self.ipoib,
            is_roce: mcast.is_roce,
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
