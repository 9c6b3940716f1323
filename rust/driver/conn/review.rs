// SPDX-License-Identifier: GPL-2.0

//! Whether what a connection was set up with still holds.

use super::Connection;
use crate::{
    abi::{Cause, Host},
    hca::Hcas,
    proto::conn::State,
    route::{lookup, mac},
};
use kext::net::Neighbour;
use rdma::GidEntry;

impl Connection {
    /// Notes what has changed. Returns whether its local address has gone, so that it cannot come up.
    pub(crate) fn review(&mut self, hcas: &Hcas) -> bool {
        let (state, body) = (self.machine.state(), &self.body);
        if matches!(state, State::Closing | State::Ended(_)) {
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
            checked => self
                .notice
                .set(checked.and_then(|entry| self.check_next_hop(&entry))),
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
