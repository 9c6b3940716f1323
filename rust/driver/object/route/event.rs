// SPDX-License-Identifier: GPL-2.0

//! A route's events.

use super::{Route, State};
use crate::{
    addr::src_addr::ip_host,
    api::{
        self,
        event::{Details, Event, EventType, GidType, QpAttr, RouteDetails},
        Cause, Description, Handle, Host, Specifics,
    },
    object::{Bookkeeping, Object},
    proto::Instant,
};
use kext::net::Namespace;
use rdma::RoceVersion;

impl Route {
    fn cause(&self) -> Option<Cause> {
        match self.state {
            State::Ended(cause) => Some(cause),
            _ => None,
        }
    }

    /// Whether it has ended without having been resolved.
    pub(crate) fn has_failed(&self) -> bool {
        self.found.is_none() && self.cause().is_some()
    }

    /// The type of the next event, and its cause.
    fn next_event(&self) -> Option<(EventType, Option<Cause>)> {
        match (self.told, self.found, self.cause()) {
            (0, Some(_), _) => Some((EventType::Resolved, None)),
            (0, None, cause @ Some(_)) => Some((EventType::Failed, cause)),
            (1, Some(_), cause @ Some(_)) if !self.is_once => Some((EventType::Down, cause)),
            _ => None,
        }
    }

    /// What has been found so far.
    fn details(&self) -> RouteDetails {
        let (egress, found) = (self.progress.egress, self.found.unwrap_or_default());
        let routed = egress.map(|egress| ip_host(egress.source, egress.interface));
        let local = self.origin.map(|origin| origin.host).or(routed);
        let qp = self
            .progress
            .sgid
            .map(|sgid| sgid.address_attr(self.peer_gid, &found.address));
        RouteDetails {
            local: local.unwrap_or(self.ends.local),
            peer: self.ends.peer,
            next_hop: match (egress, self.ends.peer) {
                (Some(egress), _) => ip_host(egress.next_hop, egress.interface),
                (None, peer @ Host::Gid { .. }) => peer,
                (None, _) => Host::Any,
            },
            qp: QpAttr {
                path_mtu: found.path_mtu,
                timeout: found.ack_timeout,
                ..qp.unwrap_or_default()
            },
            port: self.progress.port,
            ifindex: egress.map_or(0, |egress| egress.interface),
            is_local: self.origin.is_some_and(|it| it.is_local),
            vlan: egress.and_then(|egress| egress.vlan),
            pkey: self.origin.map_or(0, |origin| origin.pkey),
            slid: found.slid,
            smac: egress.map_or([0; 6], |egress| egress.mac),
            dmac: found.address.dmac,
            gid_type: self.origin.map(|origin| match origin.version {
                None => GidType::Infiniband,
                Some(RoceVersion::V1) => GidType::RoceV1,
                Some(RoceVersion::V2) => GidType::RoceV2,
            }),
        }
    }
}

impl Object for Route {
    fn bookkeeping(&mut self) -> &mut Bookkeeping {
        &mut self.bookkeeping
    }

    fn namespace(&self) -> &Namespace {
        &self.namespace
    }

    fn timeout(&self) -> Option<Instant> {
        match self.state {
            State::Resolving { next_look, .. } => Some(next_look),
            _ => None,
        }
    }

    fn state(&self) -> api::State {
        match self.state {
            State::Resolving { .. } => api::State::Resolving,
            State::Resolved => api::State::Resolved,
            State::Ended(_) => api::State::Ended,
        }
    }

    fn describe(&self) -> Description {
        let it = self.details();
        Description {
            cause: self.cause(),
            local: it.local.into(),
            peer: it.peer.into(),
            dgid: it.qp.dgid,
            port: it.port.unwrap_or_default(),
            specifics: Specifics::Route {
                ifindex: it.ifindex,
            },
        }
    }

    fn has_event(&self) -> bool {
        self.next_event().is_some()
    }

    fn event(&self, handle: Handle) -> Option<Event<'_>> {
        let ((type_, cause), details) = (self.next_event()?, Details::Route(self.details()));
        Some(Event {
            type_,
            handle,
            cause,
            details,
        })
    }

    fn consume_event(&mut self) {
        self.told += 1;
    }
}
