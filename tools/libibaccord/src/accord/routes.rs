// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The calls on routes.

use crate::error::{Error, Result};
use crate::sys::ioctl::{Call, Path, Resolve, Route};
use crate::{accord::Accord, addr::Host, event::Event, supplier::Supplier};
use accord_abi::{uapi, Cause};

impl<S: Supplier> Accord<S> {
    /// Starts to find the way to `peer`. [`Event::Resolved`] or [`Event::Unresolved`] follows.
    ///
    /// A resolved route is watched until you close it, and ends in [`Event::Stale`].
    pub fn resolve(&mut self, peer: Host, options: &Resolve) -> Result<Route> {
        self.resolve_all(&[peer], options).remove(0)
    }

    /// [`resolve`](Self::resolve) for many peers in one system call, with a result for each.
    pub fn resolve_all(&mut self, peers: &[Host], options: &Resolve) -> Vec<Result<Route>> {
        let mut calls: Vec<_> = peers.iter().map(|&peer| options.call(peer)).collect();
        self.file.run(&mut calls);
        let results = calls.iter().zip(peers).map(|(call, peer)| {
            let failed = |error: Error| error.context(format_args!("cannot resolve {peer}"));
            let route = Route(call.result().map_err(failed)?);
            self.routes.insert(route, false);
            self.pool.labels.set(route, 0);
            Ok(route)
        });
        results.collect()
    }

    /// Stops resolving or watching. The last event follows. What was made from it lives on.
    pub fn close_route(&mut self, route: Route) -> Result<()> {
        let mut call = Call::new(uapi::OBJECT_ROUTE, uapi::ROUTE_CLOSE, route.0);
        let closed = match self.routes.get(&route) {
            Some(true) => Ok(()),
            Some(false) => self.file.call(&mut call).map(drop),
            None => Err(Cause::BadHandle.into()),
        };
        closed.map_err(|error| error.context("cannot close the route"))
    }

    pub(super) fn on_route(&mut self, kind: u16, path: Path) {
        let make = match kind {
            uapi::EVENT_RESOLVED => Event::Resolved,
            uapi::EVENT_FAILED => Event::Unresolved,
            uapi::EVENT_DOWN => Event::Stale,
            _ => return,
        };
        self.routes.insert(path.route, kind != uapi::EVENT_RESOLVED);
        self.events.push_back(make(path));
    }
}
