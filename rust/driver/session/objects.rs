// SPDX-License-Identifier: GPL-2.0

//! A session's objects of all types.

use crate::{
    abi::{uapi::*, Cause},
    conn::Connection,
    endpoint::Endpoint,
    group::Group,
    object::Object,
    resolution::Resolution,
    slab::{Handle, Slab},
    users::Account,
};
use kernel::sync::Arc;

pub(super) struct Objects {
    pub(super) endpoints: Slab<Endpoint, OBJECT_ENDPOINT>,
    pub(super) conns: Slab<Connection, OBJECT_CONN>,
    pub(super) groups: Slab<Group, OBJECT_GROUP>,
    pub(super) routes: Slab<Resolution, OBJECT_ROUTE>,
}

/// Evaluates `$body` with `$slab` bound to the slab of the type `$kind`.
macro_rules! by_kind {
    ($objects:ident, $kind:expr, $slab:ident => $body:expr) => {
        match $kind {
            OBJECT_ENDPOINT => {
                let Self {
                    endpoints: $slab, ..
                } = $objects;
                $body
            }
            OBJECT_CONN => {
                let Self { conns: $slab, .. } = $objects;
                $body
            }
            OBJECT_GROUP => {
                let Self { groups: $slab, .. } = $objects;
                $body
            }
            // A slab refuses a handle of another type.
            _ => {
                let Self { routes: $slab, .. } = $objects;
                $body
            }
        }
    };
}

impl Objects {
    pub(super) fn new(account: &Arc<Account>) -> Self {
        Self {
            endpoints: Slab::new(account),
            conns: Slab::new(account),
            groups: Slab::new(account),
            routes: Slab::new(account),
        }
    }

    pub(super) fn check_room(&self) -> Result<(), Cause> {
        let all = self.endpoints.len() + self.conns.len() + self.groups.len() + self.routes.len();
        if all >= MAX_OBJECTS {
            return Err(Cause::TooManyObjects);
        }
        Ok(())
    }

    /// The number of slots that may be in use.
    pub(super) fn slots(&self, kind: u16) -> u32 {
        by_kind!(self, kind, slab => slab.slots().end)
    }

    pub(super) fn handle_at(&self, kind: u16, slot: u32) -> Option<Handle> {
        by_kind!(self, kind, slab => slab.handle_at(slot))
    }

    pub(super) fn get_mut(&mut self, handle: Handle) -> Option<&mut dyn Object> {
        by_kind!(self, handle.object(), slab => Some(slab.get_mut(handle)?))
    }

    pub(super) fn remove(&mut self, handle: Handle) {
        by_kind!(self, handle.object(), slab => drop(slab.remove(handle)))
    }
}
