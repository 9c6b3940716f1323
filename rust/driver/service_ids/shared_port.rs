// SPDX-License-Identifier: GPL-2.0

//! A port that several endpoints hold together, and which of them has which peer.
//!
//! Each endpoint keeps one connection for a pair. So that they do so together, a pair belongs to
//! one of them for as long as a connection holds it, whoever comes or goes meanwhile.

use super::Owner;
use crate::{
    addr::src_addr::ScopedGid,
    api::Cause,
    util::{alloc::no_memory, hash::Hash},
};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{Arc, Mutex},
};
use rdma::Gid;

/// A pair, without the IP addresses that tell containers on one InfiniBand port apart. A request
/// may name none of those, and must then find the connections of them all.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Tuple {
    pub(crate) key: u64,
    pub(crate) port: u32,
    pub(crate) peer: Gid,
    pub(crate) scoped_gid: ScopedGid,
}

impl Tuple {
    /// The endpoint with the highest weight gets a pair that none holds. So one that comes or goes
    /// moves only its own part of the pairs.
    pub(super) fn weight(&self, serial: u64) -> u64 {
        let hash = Hash::default().add_bytes(&self.peer.0).add(self.key);
        hash.add(self.port.into()).add(serial).finish()
    }
}

#[pin_data]
pub(crate) struct SharedPort {
    pub(super) user: u32,
    /// With the number of claims.
    #[pin]
    holders: Mutex<RBTree<Tuple, (Owner, usize)>>,
}

impl SharedPort {
    pub(super) fn new(user: u32) -> Result<Arc<Self>, Cause> {
        let port = pin_init!(Self {
            user,
            holders <- new_mutex!(RBTree::new(), "SharedPort::holders"),
        });
        Arc::pin_init(port, GFP_KERNEL_ACCOUNT).map_err(no_memory)
    }

    pub(super) fn holder(&self, tuple: &Tuple) -> Option<Owner> {
        Some(self.holders.lock().get(tuple)?.0)
    }
}

/// One connection's hold on a pair, for its endpoint.
pub(crate) struct PairClaim {
    port: Arc<SharedPort>,
    owner: Owner,
    held: Option<Tuple>,
}

impl PairClaim {
    /// Holds nothing yet.
    pub(crate) fn new(port: &Arc<SharedPort>, owner: Owner) -> Result<KBox<Self>, Cause> {
        let (port, held) = (port.clone(), None);
        KBox::new(Self { port, owner, held }, GFP_KERNEL_ACCOUNT).map_err(no_memory)
    }

    /// Holds `tuple` in place of what it held, unless another endpoint has that.
    pub(crate) fn hold(&mut self, tuple: Tuple) -> Result<(), Cause> {
        if self.held == Some(tuple) {
            return Ok(());
        }
        let mut holders = self.port.holders.lock();
        match holders.get_mut(&tuple) {
            Some((owner, claims)) if *owner == self.owner => *claims += 1,
            Some(_) => return Err(Cause::PortInUse),
            None => {
                let first = (self.owner, 1);
                let inserted = holders.try_create_and_insert(tuple, first, GFP_KERNEL_ACCOUNT);
                inserted.map_err(no_memory)?;
            }
        }
        drop(holders);
        self.release();
        self.held = Some(tuple);
        Ok(())
    }

    pub(crate) fn release(&mut self) {
        let Some(tuple) = self.held.take() else {
            return;
        };
        let mut holders = self.port.holders.lock();
        match holders.get_mut(&tuple) {
            Some((_, claims @ 2..)) => *claims -= 1,
            _ => drop(holders.remove(&tuple)),
        }
    }
}

impl Drop for PairClaim {
    fn drop(&mut self) {
        self.release();
    }
}
