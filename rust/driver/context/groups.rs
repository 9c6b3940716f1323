// SPDX-License-Identifier: GPL-2.0

//! The ways in to a context's groups.

use super::State;
use crate::{
    api::{Cause, Handle, IpoibFlags},
    ipoib::Claim,
    object::group::{Group, Machine, Sa},
};

impl State {
    /// Adds a group, and starts its join.
    pub(crate) fn join(&mut self, group: Group, claim: Claim) -> Result<Handle, Cause> {
        let added = self.objects.add(|all| all.groups.insert(|_| group));
        match added
            .ok()
            .and_then(|handle| self.objects.groups.get_mut(handle))
        {
            Some(group) => group.give_claim(claim),
            None => self.deferred.extend(Some(claim)),
        }
        // The device or the interface may have gone since the caller found it.
        self.drive_group(added?, |group, sa| sa.check_presence(group));
        added
    }

    pub(crate) fn leave(&mut self, handle: Handle) -> Result<(), Cause> {
        self.objects.groups.get(handle).ok_or(Cause::BadHandle)?;
        self.drive_group(handle, |group, sa| group.end(Cause::Closed, sa));
        Ok(())
    }

    pub(crate) fn ipoib_flags(&self, handle: Handle) -> Result<IpoibFlags, Cause> {
        let group = self.objects.groups.get(handle).ok_or(Cause::BadHandle)?;
        Ok(group.ipoib_flags())
    }

    /// Gives a group an input, and does what is then due. Does nothing if `handle` is no group's.
    pub(super) fn drive_group(
        &mut self,
        handle: Handle,
        f: impl FnOnce(&mut Machine, &mut Sa<'_>),
    ) {
        let Some(group) = self.objects.groups.get_mut(handle) else {
            return;
        };
        group.drive(self.now, &self.shared, f);
        self.reporter.note(handle, group);
        group.drive(self.now, &self.shared, |group, sa| {
            group.expire(self.now, sa)
        });
        if group.has_ended() {
            self.deferred.extend(group.take_claim());
        }
        self.refresh(handle);
    }
}
