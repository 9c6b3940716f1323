// SPDX-License-Identifier: GPL-2.0

//! What is under a context's lock, and what is done alike for objects of every type.

use super::{objects::Objects, reporter::Reporter, schedule::Schedule};
use crate::{
    account::Account,
    addr::resolver::{Ends, Resolver},
    api::{self, Cause, Description, Handle, Info, Kind, Owner},
    ipoib::DeferredClaims,
    monitor::{Sink, Viewer},
    object::{
        conn::{Dependencies, Finding, Pair},
        endpoint::Endpoint,
        group::Pending,
        route::Route,
    },
    peer::Caller,
    proto::{conn::CmOps, Instant, Millis},
    service_ids::Key,
    shared::Shared,
    util::index::Index,
};
use kernel::{prelude::*, sync::Arc};
use kext::{net::Namespace, Process};
use rdma::{cm, PathClass};

/// How many timeouts are handled before CM handlers get a turn at the lock.
const TIMEOUTS_PER_TICK: usize = 64;

/// The route of a batch's last connect, for its next. It holds a device, so it is kept where a
/// removal finds it, and not by a caller who may be stuck in a page fault.
pub(crate) struct CachedRoute {
    pub(crate) endpoint: Handle,
    pub(crate) since: Instant,
    pub(crate) ends: Ends,
    pub(crate) class: PathClass,
    pub(crate) resolver: Resolver,
}

pub(crate) struct State {
    pub(super) shared: Arc<Shared>,
    pub(super) now: Instant,
    pub(super) objects: Objects,
    /// The connection that holds each pair.
    pub(super) pairs: Index<Pair>,
    /// The groups that wait for something, each with its turn.
    pub(super) pending: Index<(Pending, u64)>,
    pub(super) last_turn: u64,
    pub(super) ids: cm::IdOwner,
    pub(super) caller: Arc<Caller>,
    pub(super) cached: Option<CachedRoute>,
    pub(super) schedule: Schedule,
    pub(super) reporter: Reporter,
    /// To be released once the lock has been.
    pub(super) deferred: DeferredClaims,
    /// Whether the file holds events that a read could not deliver.
    has_undelivered: bool,
    /// Whether the context is a monitor with something to read.
    has_changes: bool,
    /// Whether its objects are being dropped, so that nobody may add any.
    pub(super) is_closing: bool,
}

impl State {
    pub(super) fn new(
        shared: &Arc<Shared>,
        token: u32,
        owner: Arc<Process>,
        account: &Arc<Account>,
        (ids, caller): (cm::IdOwner, Arc<Caller>),
    ) -> Self {
        Self {
            shared: shared.clone(),
            now: Instant::default(),
            objects: Objects::new(account),
            pairs: Index::new(),
            pending: Index::new(),
            last_turn: 0,
            ids,
            caller,
            cached: None,
            schedule: Schedule::new(),
            reporter: Reporter {
                token,
                owner,
                shared: shared.clone(),
            },
            deferred: DeferredClaims::default(),
            has_undelivered: false,
            has_changes: false,
            is_closing: false,
        }
    }

    pub(super) fn read_clock(&mut self) {
        self.now = Instant(kext::now_ms());
    }

    /// The delay to set the timer to, if it is not set early enough.
    pub(super) fn earlier_timeout(&mut self) -> Option<Millis> {
        self.schedule.arm(self.now)
    }

    pub(super) fn tick(&mut self) {
        self.schedule.disarm();
        for _ in 0..TIMEOUTS_PER_TICK {
            let Some(handle) = self.schedule.first_due(self.now) else {
                return;
            };
            match handle.kind() {
                Some(Kind::Group) => self.drive_group(handle, |_, _| ()),
                Some(Kind::Route) => self.drive_route(handle, |_, _, _| ()),
                _ => self.settle(handle),
            }
        }
    }

    pub(super) fn is_readable(&self) -> bool {
        self.has_undelivered || self.has_changes || self.schedule.first_ready().is_some()
    }

    pub(crate) fn set_undelivered(&mut self, any: bool) {
        self.has_undelivered = any;
        self.schedule.add_news();
    }

    pub(crate) fn wake_monitor(&mut self) {
        self.has_changes = self.shared.monitors.has_unread(self.reporter.token);
        self.schedule.add_news();
    }

    /// Gives `sink` as many events as it takes, and says whether any are left.
    pub(crate) fn take_events(&mut self, sink: Sink<'_>) -> bool {
        while let Some(handle) = self.schedule.first_ready() {
            let object = self.objects.get_mut(handle);
            let Some(object) = object.filter(|it| it.event(handle).is_some_and(|it| sink(&it)))
            else {
                break;
            };
            object.consume_event();
            match handle.kind() {
                Some(Kind::Conn) => self.reindex(handle),
                _ => self.refresh(handle),
            }
        }
        if self.shared.monitors.any() {
            self.has_changes = self.shared.monitors.take_events(self.reporter.token, sink);
        }
        self.is_readable()
    }

    /// Follows every change to an object: reports it, indexes it, and frees it if it has finished.
    pub(crate) fn refresh(&mut self, handle: Handle) {
        let Some(object) = self.objects.get_mut(handle) else {
            return;
        };
        self.reporter.note(handle, object);
        self.schedule.update(handle, object);
        if object.state() == api::State::Ended && !object.has_event() {
            self.objects.remove(handle);
        }
    }

    pub(crate) fn describe(&mut self, handle: Handle, viewer: &Viewer) -> Option<(Info, Owner)> {
        self.reporter
            .show(handle, self.objects.get_mut(handle)?, viewer)
    }

    /// Has the history keep a call that has failed, unless that was only for a bad argument.
    pub(crate) fn note_failure(&self, namespace: &Namespace, description: Description) {
        if description
            .cause
            .is_some_and(|cause| cause >= Cause::NoMemory)
        {
            self.reporter.note_failure(namespace, description);
        }
    }

    pub(crate) fn add_endpoint(&mut self, endpoint: Endpoint) -> Result<Handle, Cause> {
        let handle = self.objects.add(|all| all.endpoints.insert(|_| endpoint))?;
        self.refresh(handle);
        Ok(handle)
    }

    pub(crate) fn endpoint(&mut self, handle: Handle) -> Result<&mut Endpoint, Cause> {
        self.objects
            .endpoints
            .get_mut(handle)
            .ok_or(Cause::BadHandle)
    }

    /// Drops an endpoint. Returns the key of its port, and whether it has connections.
    pub(crate) fn remove_endpoint(&mut self, handle: Handle) -> Result<(Key, bool), Cause> {
        let removed = self.endpoint(handle).map(|it| (it.key, it.conns > 0))?;
        self.discard(handle);
        Ok(removed)
    }

    /// Closes a connection, if it is that endpoint's.
    pub(crate) fn close_if_of(&mut self, handle: Handle, endpoint: Handle) {
        if self
            .objects
            .conns
            .get(handle)
            .is_some_and(|it| it.endpoint() == endpoint)
        {
            self.drive(handle, |conn, cm| conn.close(cm));
        }
    }

    /// Compares an object with the devices and the network stack as they are now.
    pub(crate) fn revalidate(&mut self, handle: Handle, valid: &mut Option<Dependencies>) {
        if let Some(endpoint) = self.objects.endpoints.get_mut(handle) {
            endpoint.revalidate(&self.shared.devices);
        } else if let Some(conn) = self.objects.conns.get_mut(handle) {
            if let (Some(finding), now) = (conn.revalidate(&self.shared.devices, valid), self.now) {
                self.drive(handle, |conn, cm| match finding {
                    Finding::Moved => conn.reroute(now, cm),
                    Finding::Gone => conn.remove_source(cm),
                });
            }
        }
        self.drive_group(handle, |group, sa| sa.revalidate(group));
        self.drive_route(handle, Route::revalidate);
        self.refresh(handle);
    }

    /// Has an object let go of a device.
    pub(crate) fn remove_device(&mut self, handle: Handle, device: u32) {
        if let Some(endpoint) = self.objects.endpoints.get_mut(handle) {
            endpoint.remove_device(device);
            self.refresh(handle);
        } else if self
            .objects
            .conns
            .get(handle)
            .is_some_and(|it| it.uses(device))
        {
            self.drive(handle, |conn, cm| conn.remove_device(cm));
        }
        self.drive_group(handle, |group, sa| sa.remove_device(group, device));
        self.drive_route(handle, |route, _, _| route.remove_device(device));
    }

    /// Drops an object in whatever state it has.
    pub(super) fn discard(&mut self, handle: Handle) {
        let Some(object) = self.objects.get_mut(handle) else {
            return;
        };
        self.reporter.note_dropped(handle, object);
        self.schedule.forget(handle, object.bookkeeping());
        self.with_conn(handle, |conn, env| {
            conn.drive(env, |_, cm| {
                cm.release();
                cm.release_parked();
            })
        });
        if let Some(conn) = self.objects.conns.get_mut(handle) {
            self.pairs.set(&mut conn.entries.pair, None, handle);
        }
        if let Some(group) = self.objects.groups.get_mut(handle) {
            group.leave(&self.shared);
            self.deferred.extend(group.take_claim());
            self.pending.set(&mut group.place, None, handle);
        }
        if self.objects.routes.get(handle).is_some() {
            self.shared.wake.routes_recount();
        }
        self.objects.remove(handle);
    }
}
