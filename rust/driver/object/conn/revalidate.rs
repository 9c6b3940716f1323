// SPDX-License-Identifier: GPL-2.0

//! Whether what a connection was set up with still holds.

use super::Connection;
use crate::{
    addr::{
        ip_route::{lookup, mac},
        src_addr::SgidAttr,
    },
    api::{Cause, Host},
    device::Devices,
    proto::conn::State,
};
use kext::net::{NamespaceId, Neighbour};
use rdma::{Gid, GidAttr};

/// All that a revalidation depends on. Connections to one peer have the same.
#[derive(Eq, PartialEq)]
pub(crate) struct Dependencies {
    namespace: NamespaceId,
    sgid: SgidAttr,
    hosts: [Host; 2],
    next_hop: [u8; 6],
    peer_gid: Option<Gid>,
    is_calling: bool,
}

/// What a revalidation calls for.
pub(crate) enum Finding {
    /// The connect is to start afresh, on the way as it is now.
    Moved,
    /// The local address has gone, so that it cannot come up.
    Gone,
}

impl Connection {
    /// Notes what has changed.
    ///
    /// `valid` is what this revalidation has last found to hold, and need not look up again.
    pub(crate) fn revalidate(
        &mut self,
        devices: &Devices,
        valid: &mut Option<Dependencies>,
    ) -> Option<Finding> {
        let (state, is_calling) = (self.machine.state(), self.machine.is_calling());
        // Whatever else is wrong is found when the peer answers again.
        let is_silent = self.notice.fault() == Some(Cause::PeerSilent);
        if is_silent || matches!(state, State::Closing | State::Ended(_)) {
            return None;
        }
        let body = &mut self.body;
        let mut resolver = body.param.as_deref_mut().map(|it| &mut it.resolver);
        let next_hop = resolver
            .as_ref()
            .filter(|_| is_calling)
            .map(|it| it.last_mac());
        let dependencies = Some(Dependencies {
            namespace: body.identity.namespace.id(),
            sgid: body.sgid,
            hosts: [body.local.host, body.peer.host],
            next_hop: next_hop.unwrap_or(body.remote_qp.qp.address.dmac),
            peer_gid: body.peer_gid,
            is_calling,
        });
        if dependencies == *valid && self.notice.fault().is_none() {
            return None;
        }

        let is_resolving = matches!(state, State::Resolving { .. });
        if let Some(resolver) = &mut resolver {
            if resolver.follow_source(devices)
                || (is_calling && !is_resolving && resolver.has_hop_moved())
            {
                self.notice.set(Ok(()));
                return Some(Finding::Moved);
            }
        }
        let can_follow = resolver.is_some() && matches!(body.local.host, Host::Ip { .. });
        let checked = body
            .sgid
            .check(devices, &body.identity.namespace, body.local.host);
        match checked {
            // In a failover, the GID leaves one table before it comes to the next.
            Err(Cause::NoGid | Cause::GidChanged) if can_follow => {
                body.unresolved = Cause::NoGid;
                self.notice.set(Ok(()));
                return (!is_resolving).then_some(Finding::Moved);
            }
            Err(cause @ (Cause::NotLocal | Cause::NoGid | Cause::GidChanged))
                if state != State::Up =>
            {
                body.unresolved = cause;
                return Some(Finding::Gone);
            }
            // The next exchange starts afresh.
            _ if is_resolving => self.notice.set(Ok(())),
            checked => {
                let checked = checked.and_then(|entry| self.check_next_hop(&entry));
                self.notice.set(checked);
                *valid = dependencies.filter(|_| checked.is_ok());
            }
        }
        None
    }

    /// A RoCE QP goes on sending to the MAC that it was given.
    fn check_next_hop(&self, entry: &GidAttr) -> Result<(), Cause> {
        let (body, namespace) = (&self.body, &self.body.identity.namespace);
        let given = body.remote_qp.qp.address.dmac;
        let (Host::Ip { addr: to, zone }, Some(interface)) = (body.peer.host, entry.interface())
        else {
            return Ok(());
        };
        if given == [0; 6] || namespace.device_with(to, zone).is_some() {
            return Ok(());
        }
        let ip_route = lookup(namespace, to, Some(entry.gid().to_ip()), interface.index())?;
        match (ip_route.peek_neighbour(), self.notice.fault()) {
            (Some(Neighbour::Known(address)), _) if mac(&address) == given => Ok(()),
            (Some(Neighbour::Known(_)), _) => Err(Cause::NeighbourChanged),
            (Some(Neighbour::Failed), _) => Err(Cause::NoNeighbour),
            // Entries lapse, since RDMA traffic passes them by. That says nothing either way.
            (_, Some(old @ (Cause::NeighbourChanged | Cause::NoNeighbour))) => Err(old),
            _ => Ok(()),
        }
    }
}
