// SPDX-License-Identifier: GPL-2.0

//! A context's objects of all types, within its limit and its user's.

use crate::{
    account::Account,
    api::{Cause, Handle, Kind, MAX_OBJECTS},
    object::{conn::Connection, endpoint::Endpoint, group::Group, route::Route, Object},
    util::slab::Slab,
};
use kernel::sync::Arc;

pub(super) struct Objects {
    pub(super) endpoints: Slab<Endpoint>,
    pub(super) conns: Slab<Connection>,
    pub(super) groups: Slab<Group>,
    pub(super) routes: Slab<Route>,
    len: usize,
    account: Arc<Account>,
}

/// Evaluates `$body` with `$slab` bound to the slab of the type `$kind`.
macro_rules! by_kind {
    ($objects:ident, $kind:expr, $slab:ident => $body:expr) => {
        match ($kind, $objects) {
            (
                Kind::Endpoint,
                Self {
                    endpoints: $slab, ..
                },
            ) => $body,
            (Kind::Conn, Self { conns: $slab, .. }) => $body,
            (Kind::Group, Self { groups: $slab, .. }) => $body,
            (Kind::Route, Self { routes: $slab, .. }) => $body,
        }
    };
}

impl Objects {
    pub(super) fn new(account: &Arc<Account>) -> Self {
        Self {
            endpoints: Slab::new(Kind::Endpoint),
            conns: Slab::new(Kind::Conn),
            groups: Slab::new(Kind::Group),
            routes: Slab::new(Kind::Route),
            len: 0,
            account: account.clone(),
        }
    }

    /// Has `insert` put one more object in a slab, if the limits allow it.
    pub(super) fn add(
        &mut self,
        insert: impl FnOnce(&mut Self) -> Result<Handle, Cause>,
    ) -> Result<Handle, Cause> {
        if self.len >= MAX_OBJECTS {
            return Err(Cause::TooManyObjects);
        }
        self.account.take()?;
        let handle = insert(self).inspect_err(|_| self.account.give_back())?;
        self.len += 1;
        Ok(handle)
    }

    /// The slots that may be in use.
    pub(super) fn slots(&self, kind: Kind) -> core::ops::Range<u32> {
        by_kind!(self, kind, slab => slab.slots())
    }

    pub(super) fn handle_at(&self, kind: Kind, slot: u32) -> Option<Handle> {
        by_kind!(self, kind, slab => slab.handle_at(slot))
    }

    pub(super) fn get_mut(&mut self, handle: Handle) -> Option<&mut dyn Object> {
        by_kind!(self, handle.kind()?, slab => Some(slab.get_mut(handle)?))
    }

    pub(super) fn remove(&mut self, handle: Handle) -> Option<()> {
        let this = &mut *self;
        by_kind!(this, handle.kind()?, slab => drop(slab.remove(handle)?));
        self.len -= 1;
        self.account.give_back();
        Some(())
    }
}
