// SPDX-License-Identifier: GPL-2.0

//! A caller's route: a search for the way to a peer, and then a watch over what it found.

mod event;

use super::Bookkeeping;
use crate::{
    addr::{
        failover::outlast_failover,
        ip_route::{lookup, mac},
        resolver::{Ends, Progress, Resolver, Unresolved},
        src_addr::wild,
    },
    api::{request::Resolve, Arg, Cause, Counter, Error, Host},
    counters::{self, Counted},
    device::Devices,
    proto::{Instant, Millis},
};
use kernel::sync::aref::ARef;
use kext::net::{Namespace, Neighbour};
use rdma::{AhAttr, Gid, PathClass, RoceVersion};

/// The longest pause between looks at a question that is out. It doubles from 1 ms.
const LONGEST_PAUSE: Millis = Millis(128);

enum State {
    Resolving {
        resolver: Resolver,
        deadline: Instant,
        next_look: Instant,
        pause: Millis,
        /// Whether a path that is known already is still to be set aside.
        is_wary: bool,
        asks_sa: bool,
        /// Whether only the deadline ends it.
        waits: bool,
    },
    Resolved,
    Ended(Cause),
}

/// What the last stages found.
#[derive(Clone, Copy, Default)]
struct Found {
    address: AhAttr,
    path_mtu: u8,
    ack_timeout: u8,
    slid: u16,
}

/// What the first stages found, beyond their progress.
#[derive(Clone, Copy)]
struct Origin {
    host: Host,
    pkey: u16,
    version: Option<RoceVersion>,
    is_local: bool,
}

pub(crate) struct Route {
    state: State,
    namespace: ARef<Namespace>,
    /// As the caller gave them, but with the version that was found.
    ends: Ends,
    class: PathClass,
    /// Whether it ends once it is resolved.
    is_once: bool,
    progress: Progress,
    origin: Option<Origin>,
    /// Zero until it is known, which on InfiniBand is before the SA has answered.
    peer_gid: Gid,
    found: Option<Found>,
    /// The namespace's route generation, and the port's count of changes, that all this is from.
    generation: u32,
    changes: u32,
    /// How many of its events have been read.
    told: u8,
    bookkeeping: Bookkeeping,
    _counted: Counted<{ Counter::Routes as usize }>,
}

/// What a route gives to a connect or a join.
pub(crate) struct Resolved {
    pub(crate) ends: Ends,
    pub(crate) tos: Option<u8>,
    /// 0 for a route to a GID.
    pub(crate) interface: u32,
}

/// Asks the neighbour, and for a path if there is a `class`, without waiting.
fn look(
    resolver: &mut Resolver,
    now: Instant,
    class: Option<PathClass>,
    is_wary: &mut bool,
    peer_gid: &mut Gid,
) -> Result<Found, Unresolved> {
    *peer_gid = resolver.peer_gid()?;
    let Some(class) = class else {
        return Ok(Found::default());
    };
    if core::mem::take(is_wary) {
        resolver.distrust_path(*peer_gid, class);
    }
    let path = resolver.path(now, *peer_gid, class)?;
    let address = path.address(&resolver.source.entry);
    Ok(Found {
        address: address.map_err(|_| Unresolved::Failed(Cause::NoPath))?,
        path_mtu: path.mtu_code(),
        ack_timeout: path.ack_timeout(),
        slid: path.slid(),
    })
}

impl Route {
    /// Does the first stages, by the defaults as read after `since`. No context may be locked.
    pub(crate) fn new(
        devices: &Devices,
        namespace: ARef<Namespace>,
        resolve: &Resolve,
        since: Instant,
    ) -> Result<Self, Error> {
        let mut progress = Progress::default();
        let mut ends = Ends {
            local: wild(resolve.local),
            peer: resolve.peer,
            version: match (resolve.roce_v1, resolve.roce_v2) {
                (true, _) => Some(RoceVersion::V1),
                (_, true) => Some(RoceVersion::V2),
                _ => None,
            },
        };
        let (now, generation) = (Instant(kext::now_ms()), namespace.route_generation());
        let found = outlast_failover(&namespace, [ends.local, ends.peer], || {
            let mut resolver = Resolver::find(devices, namespace.clone(), ends, &mut progress)?;
            match resolver.check_source() {
                // A local address has its device and GID whatever the port's state.
                Err(Cause::PortDown) if resolve.no_sa && resolver.is_local => (),
                checked => checked?,
            }
            resolver.follow_defaults(since).map(|()| resolver)
        });
        let (state, origin) = match found {
            Err(Cause::NoMemory) => return Err(Cause::NoMemory.into()),
            Err(Cause::BadValue) => return Err(Cause::BadValue.at(Arg::Peer)),
            Err(cause) => (State::Ended(cause), None),
            Ok(resolver) => {
                ends.version = resolver.source.entry.roce_version();
                let origin = Origin {
                    host: resolver.source.host,
                    pkey: resolver.source.pkey,
                    version: ends.version,
                    is_local: resolver.is_local,
                };
                let state = State::Resolving {
                    asks_sa: !resolve.no_sa,
                    waits: resolve.wait,
                    resolver,
                    deadline: now.after(Millis(resolve.deadline_ms)),
                    next_look: now,
                    pause: Millis(1),
                    is_wary: resolve.fresh,
                };
                (state, Some(origin))
            }
        };
        Ok(Self {
            state,
            namespace,
            ends,
            class: PathClass {
                tos: resolve.tos,
                service_id: resolve.service_id,
            },
            is_once: resolve.once,
            progress,
            origin,
            peer_gid: Gid::default(),
            found: None,
            generation,
            changes: 0,
            told: 0,
            bookkeeping: Bookkeeping::new()?,
            _counted: Counted::new(),
        })
    }

    pub(crate) fn resolved(&self) -> Option<Resolved> {
        let local = self
            .origin
            .filter(|_| matches!(self.state, State::Resolved))?
            .host;
        Some(Resolved {
            ends: Ends { local, ..self.ends },
            tos: self.class.tos,
            interface: self.progress.egress.map_or(0, |egress| egress.interface),
        })
    }

    /// Does what is due at `now`, if anything.
    pub(crate) fn expire(&mut self, now: Instant) {
        let State::Resolving {
            resolver,
            deadline,
            next_look,
            pause,
            is_wary,
            asks_sa,
            waits,
        } = &mut self.state
        else {
            return;
        };
        if now < *next_look {
            return;
        }
        self.changes = resolver.source.entry.port().changes();
        let class = (*asks_sa || resolver.source.entry.port().is_roce()).then_some(self.class);
        match look(resolver, now, class, is_wary, &mut self.peer_gid) {
            Ok(found) => {
                self.progress.sgid = Some(resolver.source.sgid_now());
                (self.state, self.found) = (State::Resolved, Some(found));
                if self.is_once {
                    self.end(Cause::Closed);
                }
            }
            Err(Unresolved::Failed(cause)) if !*waits => self.end(cause),
            Err(Unresolved::Pending(cause) | Unresolved::Failed(cause)) if now >= *deadline => {
                counters::count(Counter::Timeouts);
                self.end(cause);
            }
            Err(_) => {
                *next_look = now.after(*pause).min(*deadline);
                *pause = LONGEST_PAUSE.min(Millis(pause.0 * 2));
            }
        }
    }

    pub(crate) fn end(&mut self, cause: Cause) {
        if !matches!(self.state, State::Ended(_)) {
            self.state = State::Ended(cause);
        }
    }

    pub(crate) fn remove_device(&mut self, device: u32) {
        if self.progress.sgid.is_some_and(|sgid| sgid.device == device) {
            self.end(Cause::DeviceRemoved);
        }
    }

    /// Ends the route if the routing tables have changed under it.
    pub(crate) fn poll(&mut self, devices: &Devices, now: Instant) {
        if self.generation != self.namespace.route_generation() {
            self.revalidate(devices, now);
        }
    }

    /// Ends the route if anything that it has found no longer holds.
    pub(crate) fn revalidate(&mut self, devices: &Devices, now: Instant) {
        match &mut self.state {
            State::Ended(_) => return,
            State::Resolved => (),
            State::Resolving {
                resolver,
                next_look,
                ..
            } => {
                (self.progress.sgid, *next_look) = (Some(resolver.source.sgid_now()), now);
            }
        }
        self.generation = self.namespace.route_generation();
        match self.check(devices) {
            Ok(()) | Err(Cause::NoMemory) => (),
            Err(cause) => self.end(cause),
        }
    }

    fn check(&self, devices: &Devices) -> Result<(), Cause> {
        let (Some(sgid), Some(origin)) = (self.progress.sgid, self.origin) else {
            return Ok(());
        };
        let entry = sgid.check(devices, &self.namespace, origin.host)?;
        let is_roce = origin.version.is_some();
        // Any of these events may come with a new path, and only the SA could say.
        if !is_roce && self.found.is_some() && entry.port().changes() != self.changes {
            return Err(Cause::FabricChanged);
        }
        let (Some(egress), Host::Ip { addr: to, .. }) = (self.progress.egress, self.ends.peer)
        else {
            return Ok(());
        };

        let (mut ends, mut progress) = (self.ends, Progress::default());
        if matches!(ends.local, Host::Gid { .. }) {
            ends.local = Host::Any;
        }
        let again = Resolver::find(devices, self.namespace.clone(), ends, &mut progress);
        if progress.egress.is_some_and(|now| now != egress) {
            return Err(Cause::RouteChanged);
        }
        if !again?.source.sgid.is_like(&sgid) {
            return Err(Cause::GidChanged);
        }

        let Some(found) = self.found.filter(|_| !egress.is_local) else {
            return Ok(());
        };
        let ip_route = lookup(&self.namespace, to, Some(egress.source), egress.interface)?;
        let is_same = match ip_route.peek_neighbour() {
            Some(Neighbour::Known(address)) if is_roce => mac(&address) == found.address.dmac,
            Some(Neighbour::Known(address)) => Gid::of_ipoib(&address) == self.peer_gid,
            Some(Neighbour::Failed) => return Err(Cause::NoNeighbour),
            Some(Neighbour::Pending) | None => true,
        };
        is_same.then_some(()).ok_or(Cause::NeighbourChanged)
    }
}
