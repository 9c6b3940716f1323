// SPDX-License-Identifier: GPL-2.0

//! The ways in to a context's groups.

use super::State;
use crate::{
    api::{Cause, Handle, IpoibFlags},
    ipoib::Claim,
    object::group::{Group, Machine, Pending, Sa},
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

    /// The part of revalidating a group that costs next to nothing if nothing has happened.
    pub(crate) fn poll_group(&mut self, handle: Handle) {
        if self
            .objects
            .groups
            .get(handle)
            .is_some_and(|it| !it.is_quiet())
        {
            self.drive_group(handle, |group, sa| sa.poll(group));
        }
    }

    /// Polls the first pending group at `from` or after, and returns where to go on.
    pub(super) fn poll_pending(&mut self, from: (Pending, u64)) -> Option<(Pending, u64)> {
        let (place @ (pending, turn), handle) = self.pending.starting_at(&from).next()?;
        self.poll_group(handle);
        // If this one must go on waiting for its turn, so must those behind it.
        let is_last = pending != Pending::Answer && self.pending.get(&place).is_some();
        Some((pending, if is_last { u64::MAX } else { turn + 1 }))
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
        let pending = group.pending();
        if group.place.key().map(|it| it.0) != pending {
            self.last_turn += 1;
            let place = pending.map(|it| (it, self.last_turn));
            self.pending.set(&mut group.place, place, handle);
        }
        self.refresh(handle);
    }
}
