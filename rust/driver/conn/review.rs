// SPDX-License-Identifier: GPL-2.0

//! Whether what a connection was set up with still holds.

use super::Connection;
use crate::{
    abi::{Cause, Host},
    hca::Hcas,
    proto::conn::State,
    route::{lookup, mac},
    source::Site,
};
use kext::net::{NamespaceId, Neighbour};
use rdma::GidEntry;

/// All that a review depends on. Connections to one peer have the same.
#[derive(Eq, PartialEq)]
pub(crate) struct Footing {
    namespace: NamespaceId,
    site: Site,
    hosts: [Host; 2],
    next_hop: [u8; 6],
}

impl Connection {
    /// Notes what has changed. Returns whether its local address has gone, so that it cannot come up.
    ///
    /// `sound` is what this survey has last found to hold, and need not look up again.
    pub(crate) fn review(&mut self, hcas: &Hcas, sound: &mut Option<Footing>) -> bool {
        let (state, body) = (self.machine.state(), &self.body);
        if matches!(state, State::Closing | State::Ended(_)) {
            return false;
        }
        let footing = Some(Footing {
            namespace: body.identity.namespace.id(),
            site: body.site,
            hosts: [body.local.host, body.peer.host],
            next_hop: body.theirs.qp.address.dmac,
        });
        if footing == *sound && self.notice.fault().is_none() {
            return false;
        }
        let checked = body
            .site
            .check(hcas, &body.identity.namespace, body.local.host);
        match checked {
            Err(cause @ (Cause::NotLocal | Cause::NoGid | Cause::GidChanged))
                if state != State::Up =>
            {
                self.body.unresolved = cause;
                return true;
            }
            // The next exchange starts afresh.
            _ if matches!(state, State::Resolving { .. }) => self.notice.set(Ok(())),
            checked => {
                let checked = checked.and_then(|entry| self.check_next_hop(&entry));
                self.notice.set(checked);
                *sound = footing.filter(|_| checked.is_ok());
            }
        }
        false
    }

    /// A RoCE QP goes on sending to the MAC that it was given.
    fn check_next_hop(&self, entry: &GidEntry) -> Result<(), Cause> {
        let (body, namespace) = (&self.body, &self.body.identity.namespace);
        let given = body.theirs.qp.address.dmac;
        let (Host::Ip { addr: to, zone }, Some(interface)) = (body.peer.host, entry.interface())
        else {
            return Ok(());
        };
        if given == [0; 6] || namespace.device_with(to, zone).is_some() {
            return Ok(());
        }
        if !interface.is_usable() {
            return Err(Cause::PortDown);
        }
        let route = lookup(namespace, to, Some(entry.gid().to_ip()), interface.index())?;
        match (route.peek_neighbour(), self.notice.fault()) {
            (Some(Neighbour::Known(address)), _) if mac(&address) == given => Ok(()),
            (Some(Neighbour::Known(_)), _) => Err(Cause::NeighbourChanged),
            (Some(Neighbour::Failed), _) => Err(Cause::NoNeighbour),
            // Entries lapse, since RDMA traffic passes them by. That says nothing either way.
            (_, Some(old @ (Cause::NeighbourChanged | Cause::NoNeighbour))) => Err(old),
            _ => Ok(()),
        }
    }
}
