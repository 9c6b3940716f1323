// SPDX-License-Identifier: GPL-2.0

//! All that touches more than one object, or more than one context.
//!
//! A front end calls these for a caller, with the namespace that the caller is in.

mod connect;
mod endpoint;
mod incoming;
mod join;

pub(crate) use connect::connect;
pub(crate) use endpoint::{bind, destroy, listen};
pub(crate) use incoming::deliver;
pub(crate) use join::join;

use crate::{
    api::{self, request::Resolve, Handle, Info, Kind, Owner},
    context::{Context, Contexts, Opener},
    monitor::{Sink, Viewer},
    object::{route::Route, Object},
    proto::Instant,
    shared::Shared,
};
use compat::errno::EOPNOTSUPP;
use kernel::{
    prelude::*,
    sync::{aref::ARef, Arc},
};
use kext::net::Namespace;
use rdma::SaCallback;

/// What a front end is given.
#[derive(Clone)]
pub(crate) struct Core {
    pub(crate) shared: Arc<Shared>,
    pub(crate) contexts: Arc<Contexts>,
}

impl Core {
    /// Makes a context for a caller, who must [`close`](Self::close) it.
    pub(crate) fn open(&self, opener: Opener) -> Result<Arc<Context>> {
        let account = self.shared.accounts.open(opener.process.user)?;
        let context = self.contexts.open(&self.shared, &account, opener);
        context.inspect_err(|_| self.shared.accounts.close(&account))
    }

    /// Drops a context's objects. Peers that do not answer at once are told later.
    pub(crate) fn close(&self, context: &Context) {
        self.shared.monitors.remove(context.token());
        context.clear(|key| self.shared.service_ids.configure().unbind(&key));
        self.contexts.close(context);
        self.shared.accounts.close(context.account());
        self.shared.peers.flush(context.caller());
        context.wait_for_dropped_ids();
    }

    /// Calls `f` for each object that `viewer` may see, under the lock of its context.
    pub(crate) fn describe(&self, viewer: &Viewer, mut f: impl FnMut(&Info, &Owner)) {
        for context in self.contexts.iter() {
            context.each(Kind::ALL, |state, handle| {
                if let Some((info, owner)) = state.describe(handle, viewer) {
                    f(&info, &owner);
                }
            });
        }
    }

    pub(crate) fn add_device(
        &self,
        device: &rdma::Device,
        sa_callback: Arc<dyn SaCallback>,
    ) -> Result {
        if device.ports().next().is_none() {
            return Err(EOPNOTSUPP);
        }
        let mut config = self.shared.service_ids.configure();
        self.shared.peers.add_device(device)?;
        let added = self.shared.devices.add(device, sa_callback);
        added.inspect_err(|_| self.shared.peers.remove_device(device.index()))?;
        config.add_device(device);
        self.shared.wake.revalidate_soon();
        Ok(())
    }

    pub(crate) fn remove_device(&self, device: &rdma::Device) {
        // Once no connect can find the device and no request can come from it, the
        // connections that have it are all that there will be.
        let mut config = self.shared.service_ids.configure();
        self.shared.devices.remove(device);
        config.remove_device(device);
        drop(config);
        for context in self.contexts.iter() {
            context.with(|state| state.forget_route());
            context.each(Kind::ALL, |state, it| {
                state.remove_device(it, device.index())
            });
            context.release_device(device);
        }
        self.shared.peers.remove_device(device.index());
        self.shared.port_counters.forget_device(device.index());
    }
}

/// Makes a route. If its only event is known at once, and `at_once` takes that, none is made.
#[inline(never)]
pub(crate) fn resolve(
    context: &Context,
    namespace: ARef<Namespace>,
    resolve: &Resolve,
    at_once: Option<Sink<'_>>,
) -> Result<Handle, api::Error> {
    let mut route = Route::new(
        &context.shared().devices,
        namespace,
        resolve,
        context.opened(),
    )?;
    if let (Some(sink), none) = (at_once, Handle::default()) {
        route.expire(Instant(kext::now_ms()));
        if route.event(none).is_some_and(|event| sink(&event)) {
            if route.has_failed() {
                context.with(|state| state.note_failure(route.namespace(), route.describe()));
            } else {
                context
                    .shared()
                    .port_counters
                    .count(route.describe().port, Kind::Route, None);
            }
            return Ok(none);
        }
    }
    Ok(context.with(|state| state.resolve(route))?)
}
