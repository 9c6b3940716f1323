// SPDX-License-Identifier: GPL-2.0

//! The ways in to a context's routes.

use super::State;
use crate::{
    api::{Cause, Handle},
    device::Devices,
    object::{
        route::{Resolved, Route},
        Object,
    },
    proto::Instant,
};
use kext::net::Namespace;

impl State {
    /// Adds a route, and goes on with its search.
    pub(crate) fn resolve(&mut self, route: Route) -> Result<Handle, Cause> {
        let handle = self.objects.add(|all| all.routes.insert(|_| route))?;
        // A change since the search began has not found this route in the context.
        self.drive_route(handle, Route::revalidate);
        Ok(handle)
    }

    pub(crate) fn close_route(&mut self, handle: Handle) -> Result<(), Cause> {
        self.objects.routes.get(handle).ok_or(Cause::BadHandle)?;
        self.drive_route(handle, |route, _, _| route.end(Cause::Closed));
        Ok(())
    }

    /// What a route gives to a connect or a join in `namespace`.
    pub(crate) fn resolved(
        &self,
        handle: Handle,
        namespace: &Namespace,
    ) -> Result<Resolved, Cause> {
        let route = self.objects.routes.get(handle).ok_or(Cause::BadHandle)?;
        if route.namespace().id() != namespace.id() {
            return Err(Cause::NotLocal);
        }
        route.resolved().ok_or(Cause::WrongState)
    }

    /// Ends a route if the tables have changed under it. Returns its namespace, if it still holds.
    ///
    /// A look that is not thorough trusts the tables' generation, which a redirect leaves alone.
    pub(crate) fn poll_route(&mut self, handle: Handle, is_thorough: bool) -> Option<&Namespace> {
        self.drive_route(
            handle,
            if is_thorough {
                Route::revalidate
            } else {
                Route::poll
            },
        );
        let route = self.objects.routes.get(handle)?;
        route.resolved().map(|_| route.namespace())
    }

    /// Gives a route an input, and does what is then due. Does nothing if `handle` is no route's.
    pub(super) fn drive_route(
        &mut self,
        handle: Handle,
        f: impl FnOnce(&mut Route, &Devices, Instant),
    ) {
        let Some(route) = self.objects.routes.get_mut(handle) else {
            return;
        };
        let was_resolved = route.resolved().is_some();
        f(route, &self.shared.devices, self.now);
        self.reporter.note(handle, route);
        route.expire(self.now);
        if route.resolved().is_some() != was_resolved {
            self.shared.wake.routes_recount();
        }
        self.refresh(handle);
    }
}
