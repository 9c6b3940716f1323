// SPDX-License-Identifier: GPL-2.0

//! What there is at most one connection for, and how a connect or a request finds that one.

use crate::{
    addr::src_addr::ScopedGid,
    api::{Handle, Host},
    proto::wire::Digest,
    service_ids::Tuple,
    util::index::Index,
};
use rdma::Gid;

/// The addresses at the two ends, as far as their GIDs do not show them.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Addresses {
    pub(crate) local: Digest,
    pub(crate) peer: Digest,
}

impl Addresses {
    /// On RoCE, where a GID is an address, and for a peer whose requests name none.
    pub(crate) const ALL: Self = Self {
        local: Digest::ALL,
        peer: Digest::ALL,
    };

    /// On InfiniBand.
    pub(crate) fn of(local: Host, peer: Host) -> Self {
        let [local, peer] = [local, peer].map(|host| match host {
            Host::Ip { addr, .. } => Digest::of(addr),
            _ => Digest::NONE,
        });
        Self { local, peer }
    }
}

/// The order of the fields keeps [kin](Self::kin) together in an index, and has the quickest to
/// compare come first.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Pair {
    pub(crate) key: u64,
    pub(crate) port: u32,
    pub(crate) endpoint: Handle,
    pub(crate) peer: Gid,
    pub(crate) scoped_gid: ScopedGid,
    pub(crate) addresses: Addresses,
}

impl Pair {
    fn with(self, addresses: Addresses) -> Self {
        Self { addresses, ..self }
    }

    /// What it has in common with its kin, whichever endpoint of a port has them.
    pub(crate) fn tuple(self) -> Tuple {
        Tuple {
            key: self.key,
            port: self.port,
            peer: self.peer,
            scoped_gid: self.scoped_gid,
        }
    }

    /// The connection that has this pair.
    pub(crate) fn holder(self, pairs: &Index<Self>) -> Option<Handle> {
        match self.addresses {
            Addresses::ALL => {
                let kin = self.kin(pairs).next()?;
                pairs.get(&self).or(Some(kin))
            }
            _ => (pairs.get(&self)).or_else(|| pairs.get(&self.with(Addresses::ALL))),
        }
    }

    /// The connections whose pairs differ from this in their addresses at most.
    pub(crate) fn kin(self, pairs: &Index<Self>) -> impl Iterator<Item = Handle> + '_ {
        let lowest = self.with(Addresses::of(Host::Any, Host::Any));
        let kin = pairs.starting_at(&lowest);
        kin.map_while(move |(pair, handle)| (pair.with(self.addresses) == self).then_some(handle))
    }
}
