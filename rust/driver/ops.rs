// SPDX-License-Identifier: GPL-2.0

//! All that touches more than one object, or more than one session.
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
    context::{Session, Sessions},
    monitor::Viewer,
    object::route::Resolution,
    shared::Shared,
};
use kernel::{
    prelude::*,
    sync::{aref::ARef, Arc},
};
use kext::net::Namespace;
use rdma::{Device, SaCallback};

/// What a front end is given.
#[derive(Clone)]
pub(crate) struct Core {
    pub(crate) shared: Arc<Shared>,
    pub(crate) sessions: Arc<Sessions>,
}

impl Core {
    /// Makes a session for the calling task, which must [`close`](Self::close) it.
    pub(crate) fn open(&self) -> Result<Arc<Session>> {
        let account = self.shared.users.open()?;
        let session = self.sessions.open(&self.shared, &account);
        session.inspect_err(|_| self.shared.users.close(&account))
    }

    /// When this returns, the peers have been told and the CM has forgotten the session's QPNs.
    pub(crate) fn close(&self, session: &Session) {
        self.shared.monitors.remove(session.token());
        session.clear(|key| self.shared.ports.configure().unbind(&key));
        self.sessions.close(session);
        self.shared.users.close(session.account());
        session.wait_for_dropped_ids();
    }

    /// Calls `f` for each object that `viewer` may see, under the lock of its session.
    pub(crate) fn describe(&self, viewer: &Viewer, mut f: impl FnMut(&Info, &Owner)) {
        for session in self.sessions.iter() {
            session.each(Kind::ALL, |state, handle| {
                if let Some((info, owner)) = state.describe(handle, viewer) {
                    f(&info, &owner);
                }
            });
        }
    }

    pub(crate) fn add_device(&self, device: &Device, sa_callback: Arc<dyn SaCallback>) -> Result {
        if device.ports().next().is_none() {
            return Err(EOPNOTSUPP);
        }
        let mut config = self.shared.ports.configure();
        self.shared.hcas.add(device, sa_callback)?;
        config.add_device(device);
        self.shared.wake.survey_soon();
        Ok(())
    }

    pub(crate) fn remove_device(&self, device: &Device) {
        // Once no connect can find the device and no request can come from it, the
        // connections that have it are all that there will be.
        let mut config = self.shared.ports.configure();
        self.shared.hcas.remove(device);
        config.remove_device(device);
        drop(config);
        for session in self.sessions.iter() {
            session.with(|state| state.forget_route());
            session.each(Kind::ALL, |state, it| {
                state.remove_device(it, device.index())
            });
        }
    }
}

/// Makes a route.
#[inline(never)]
pub(crate) fn resolve(
    session: &Session,
    namespace: ARef<Namespace>,
    resolve: &Resolve,
) -> Result<Handle, api::Error> {
    let route = Resolution::new(&session.shared().hcas, namespace, resolve, session.opened())?;
    Ok(session.with(|state| state.resolve(route))?)
}
