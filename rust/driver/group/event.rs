// SPDX-License-Identifier: GPL-2.0

//! A group's events.

use super::{Group, Seat};
use crate::{
    abi::{event, request::Terms, uapi, Addr, Cause, Host},
    object::{code, Object, Standing},
    proto::{
        group::{Event, State},
        Instant,
    },
    slab::Handle,
};
use kext::net::Namespace;
use rdma::Address;

type Fields = uapi::ib_accord_group_event;

fn raw(host: Host) -> uapi::ib_accord_addr {
    Addr { host, port: 0 }.into()
}

impl Group {
    /// Those of the last membership, or else as much as is known.
    fn attributes(&self) -> (Seat, uapi::ib_accord_qp_attr) {
        let seat = self.body.seat;
        let unjoined = || (seat, seat.address_attr(&Address::default()));
        self.body.joined.unwrap_or_else(unjoined)
    }

    /// The type of the next event, and its cause.
    fn event(&self) -> Option<(u16, Option<Cause>)> {
        if let Some(event) = self.machine.event() {
            return Some(match event {
                Event::Joined => (uapi::EVENT_JOINED, None),
                Event::Lost(cause) => (uapi::EVENT_LOST, Some(cause)),
                Event::Rejoined => (uapi::EVENT_REJOINED, None),
                Event::Failed(cause) => (uapi::EVENT_FAILED, Some(cause)),
                Event::Down(cause) => (uapi::EVENT_DOWN, Some(cause)),
            });
        }
        let (local, ipoib) = self.told.filter(|_| !self.machine.has_ended())?;
        match self.body.joined?.0.local {
            now if now == local => (self.ipoib != ipoib).then_some((uapi::EVENT_IPOIB, None)),
            Host::Any => Some((uapi::EVENT_CHANGED, Some(Cause::NotLocal))),
            _ => Some((uapi::EVENT_CHANGED, Some(Cause::RouteChanged))),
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

    fn state(&self) -> u16 {
        match self.machine.state() {
            State::Joining => uapi::STATE_JOINING,
            State::Member => uapi::STATE_JOINED,
            State::Rejoining => uapi::STATE_REJOINING,
            State::Failed(_) | State::Down(_) => uapi::STATE_ENDED,
        }
    }

    fn describe(&self) -> uapi::ib_accord_info {
        let ((seat, attr), target) = (self.attributes(), &self.body.target);
        uapi::ib_accord_info {
            local: raw(seat.local),
            peer: raw(target.join.group),
            dgid: attr.dgid,
            device: seat.device().unwrap_or(0),
            port_num: seat.site.map_or(0, |site| site.port),
            ifindex: target.ifindex,
            flags: target.join.flags,
            ipoib: self.ipoib_flags(),
            cause: code(self.machine.trouble()),
            mlid: attr.dlid,
            terms: match target.join.terms {
                Terms::Bypass => uapi::TERMS_BYPASS,
                Terms::Share => uapi::TERMS_SHARE,
                Terms::Exclusive => uapi::TERMS_EXCLUSIVE,
            },
            ..Default::default()
        }
    }

    fn has_event(&self) -> bool {
        self.event().is_some()
    }

    fn take_event(&mut self, handle: Handle, out: &mut [u8]) -> Option<usize> {
        let ((type_, cause), (seat, qp)) = (self.event()?, self.attributes());
        let fields = Fields {
            hdr: event::header::<Fields>(uapi::OBJECT_GROUP, type_, handle.0),
            group: raw(self.body.target.join.group),
            local: raw(seat.local),
            qp,
            device: seat.device().unwrap_or(0),
            port_num: seat.site.map_or(0, |site| site.port),
            ifindex: self.body.target.ifindex,
            ipoib: self.ipoib,
            cause: code(cause),
            link: if seat.is_roce {
                uapi::LINK_ETHERNET
            } else {
                uapi::LINK_INFINIBAND
            },
            ..Default::default()
        };
        let length = event::encode(out, &fields)?;
        self.machine.consume_event();
        self.told = Some((seat.local, self.ipoib));
        Some(length)
    }
}
