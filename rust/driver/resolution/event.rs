// SPDX-License-Identifier: GPL-2.0

//! A route's events.

use super::{Resolution, State};
use crate::{
    abi::{event, uapi, Addr, Cause, Host},
    object::{code, flag, Object, Standing},
    proto::Instant,
    slab::Handle,
    source::ip_host,
};
use kext::net::Namespace;
use rdma::RoceVersion;

type Event = uapi::ib_accord_route_event;

fn raw(host: Host) -> uapi::ib_accord_addr {
    Addr { host, port: 0 }.into()
}

impl Resolution {
    fn cause(&self) -> Option<Cause> {
        match self.state {
            State::Ended(cause) => Some(cause),
            _ => None,
        }
    }

    /// The type of the next event, and its cause.
    fn event(&self) -> Option<(u16, Option<Cause>)> {
        match (self.told, self.found, self.cause()) {
            (0, Some(_), _) => Some((uapi::EVENT_RESOLVED, None)),
            (0, None, cause @ Some(_)) => Some((uapi::EVENT_FAILED, cause)),
            (1, Some(_), cause @ Some(_)) => Some((uapi::EVENT_DOWN, cause)),
            _ => None,
        }
    }

    /// What has been found so far.
    fn fields(&self) -> Event {
        let (leg, found) = (self.trail.leg, self.found.unwrap_or_default());
        let routed = leg.map(|leg| ip_host(leg.source, leg.interface));
        let local = self.origin.map(|origin| origin.host).or(routed);
        let (device, port_num) = self.trail.port.unwrap_or_default();
        let vlan = leg.and_then(|leg| leg.vlan);
        let qp = self
            .trail
            .site
            .map(|site| site.address_attr(self.peer_gid, &found.address));
        Event {
            local: raw(local.unwrap_or(self.ends.local)),
            peer: raw(self.ends.peer),
            next_hop: raw(match (leg, self.ends.peer) {
                (Some(leg), _) => ip_host(leg.next_hop, leg.interface),
                (None, peer @ Host::Gid { .. }) => peer,
                (None, _) => Host::Any,
            }),
            qp: uapi::ib_accord_qp_attr {
                path_mtu: found.path_mtu,
                timeout: found.ack_timeout,
                ..qp.unwrap_or_default()
            },
            device,
            port_num,
            ifindex: leg.map_or(0, |leg| leg.interface),
            flags: flag(
                uapi::ROUTE_F_LOCAL,
                self.origin.is_some_and(|it| it.is_local),
            ) | flag(uapi::ROUTE_F_VLAN, vlan.is_some())
                | flag(uapi::ROUTE_F_DEVICE, self.trail.port.is_some()),
            vlan: vlan.unwrap_or(0),
            pkey: self.origin.map_or(0, |origin| origin.pkey),
            slid: found.slid,
            smac: leg.map_or([0; 6], |leg| leg.mac),
            dmac: found.address.dmac,
            gid_type: self.origin.map_or(0, |origin| match origin.version {
                None => uapi::GID_TYPE_INFINIBAND,
                Some(RoceVersion::V1) => uapi::GID_TYPE_ROCE_V1,
                Some(RoceVersion::V2) => uapi::GID_TYPE_ROCE_V2,
            }),
            ..Default::default()
        }
    }
}

impl Object for Resolution {
    fn standing(&mut self) -> &mut Standing {
        &mut self.standing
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

    fn state(&self) -> u16 {
        match self.state {
            State::Resolving { .. } => uapi::STATE_RESOLVING,
            State::Resolved => uapi::STATE_RESOLVED,
            State::Ended(_) => uapi::STATE_ENDED,
        }
    }

    fn describe(&self) -> uapi::ib_accord_info {
        let fields = self.fields();
        uapi::ib_accord_info {
            local: fields.local,
            peer: fields.peer,
            dgid: fields.qp.dgid,
            device: fields.device,
            port_num: fields.port_num,
            ifindex: fields.ifindex,
            cause: code(self.cause()),
            ..Default::default()
        }
    }

    fn has_event(&self) -> bool {
        self.event().is_some()
    }

    fn take_event(&mut self, handle: Handle, out: &mut [u8]) -> Option<usize> {
        let (type_, cause) = self.event()?;
        let fields = Event {
            hdr: event::header::<Event>(uapi::OBJECT_ROUTE, type_, handle.0),
            cause: code(cause),
            ..self.fields()
        };
        event::encode(out, &fields).inspect(|_| self.told += 1)
    }
}
