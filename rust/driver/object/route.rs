// SPDX-License-Identifier: GPL-2.0

//! A caller's route: a search for the way to a peer, and then a watch over what it found.

mod event;

use super::Standing;
use crate::{
    addr::{
        failover::outlast_failover,
        ip_route::{lookup, mac},
        resolver::{Ends, Route, Stall, Trail},
        src_addr::wild,
    },
    api::{request::Resolve, Arg, Cause, Counter, Error, Host},
    counters::{self, Counted},
    device::Hcas,
    proto::{Instant, Millis},
};
use kernel::sync::aref::ARef;
use kext::net::{Namespace, Neighbour};
use rdma::{Address, Gid, PathClass, RoceVersion};

/// The longest pause between looks at a question that is out. It doubles from 1 ms.
const LONGEST_PAUSE: Millis = Millis(128);

enum State {
    Resolving {
        route: Route,
        deadline: Instant,
        next_look: Instant,
        pause: Millis,
        /// Whether a path that is known already is still to be set aside.
        is_wary: bool,
    },
    Resolved,
    Ended(Cause),
}

/// What the last stages found.
#[derive(Clone, Copy, Default)]
struct Found {
    address: Address,
    path_mtu: u8,
    ack_timeout: u8,
    slid: u16,
}

/// What the first stages found, beyond their trail.
#[derive(Clone, Copy)]
struct Origin {
    host: Host,
    pkey: u16,
    version: Option<RoceVersion>,
    is_local: bool,
}

pub(crate) struct Resolution {
    state: State,
    namespace: ARef<Namespace>,
    /// As the caller gave them, but with the version that was found.
    ends: Ends,
    tos: Option<u8>,
    trail: Trail,
    origin: Option<Origin>,
    /// Zero until it is known, which on InfiniBand is before the SA has answered.
    peer_gid: Gid,
    found: Option<Found>,
    /// The namespace's route generation, and the port's count of changes, that all this is from.
    generation: u32,
    changes: u32,
    /// How many of its events have been read.
    told: u8,
    standing: Standing,
    _counted: Counted<{ Counter::Routes as usize }>,
}

/// What a route gives to a connect or a join.
pub(crate) struct Resolved {
    pub(crate) ends: Ends,
    pub(crate) tos: Option<u8>,
    /// 0 for a route to a GID.
    pub(crate) interface: u32,
}

/// Asks the neighbour and the SA, without waiting.
fn look(
    route: &mut Route,
    now: Instant,
    tos: Option<u8>,
    is_wary: &mut bool,
    peer_gid: &mut Gid,
) -> Result<Found, Stall> {
    *peer_gid = route.peer_gid()?;
    let service_id = None;
    let class = PathClass { tos, service_id };
    if core::mem::take(is_wary) {
        route.distrust_path(*peer_gid, class);
    }
    let path = route.path(now, *peer_gid, class)?;
    let address = path.address(&route.source.entry);
    Ok(Found {
        address: address.map_err(|_| Stall::Failed(Cause::NoPath))?,
        path_mtu: path.mtu_code(),
        ack_timeout: path.ack_timeout(),
        slid: path.slid(),
    })
}

impl Resolution {
    /// Does the first stages, by the defaults as read after `since`. No session may be locked.
    pub(crate) fn new(
        hcas: &Hcas,
        namespace: ARef<Namespace>,
        resolve: &Resolve,
        since: Instant,
    ) -> Result<Self, Error> {
        let mut trail = Trail::default();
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
            let mut route = Route::find(hcas, namespace.clone(), ends, &mut trail)?;
            route.check_source()?;
            route.follow_defaults(since).map(|()| route)
        });
        let (state, origin) = match found {
            Err(Cause::NoMemory) => return Err(Cause::NoMemory.into()),
            Err(Cause::BadValue) => return Err(Cause::BadValue.at(Arg::Peer)),
            Err(cause) => (State::Ended(cause), None),
            Ok(route) => {
                ends.version = route.source.entry.roce_version();
                let origin = Origin {
                    host: route.source.host,
                    pkey: route.source.pkey,
                    version: ends.version,
                    is_local: route.is_local,
                };
                let state = State::Resolving {
                    route,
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
            tos: resolve.tos,
            trail,
            origin,
            peer_gid: Gid::default(),
            found: None,
            generation,
            changes: 0,
            told: 0,
            standing: Standing::new()?,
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
            tos: self.tos,
            interface: self.trail.leg.map_or(0, |leg| leg.interface),
        })
    }

    /// Does what is due at `now`, if anything.
    pub(crate) fn expire(&mut self, now: Instant) {
        let State::Resolving {
            route,
            deadline,
            next_look,
            pause,
            is_wary,
        } = &mut self.state
        else {
            return;
        };
        if now < *next_look {
            return;
        }
        self.changes = route.source.entry.port().changes();
        match look(route, now, self.tos, is_wary, &mut self.peer_gid) {
            Ok(found) => {
                self.trail.site = Some(route.source.site_now());
                (self.state, self.found) = (State::Resolved, Some(found));
            }
            Err(Stall::Failed(cause)) => self.end(cause),
            Err(Stall::Pending(cause)) if now >= *deadline => {
                counters::count(Counter::Timeouts);
                self.end(cause);
            }
            Err(Stall::Pending(_)) => {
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
        if self.trail.site.is_some_and(|site| site.device == device) {
            self.end(Cause::DeviceRemoved);
        }
    }

    /// Ends the route if the routing tables have changed under it.
    pub(crate) fn glance(&mut self, hcas: &Hcas, now: Instant) {
        if self.generation != self.namespace.route_generation() {
            self.review(hcas, now);
        }
    }

    /// Ends the route if anything that it has found no longer holds.
    pub(crate) fn review(&mut self, hcas: &Hcas, now: Instant) {
        match &mut self.state {
            State::Ended(_) => return,
            State::Resolved => (),
            State::Resolving {
                route, next_look, ..
            } => {
                (self.trail.site, *next_look) = (Some(route.source.site_now()), now);
            }
        }
        self.generation = self.namespace.route_generation();
        match self.check(hcas) {
            Ok(()) | Err(Cause::NoMemory) => (),
            Err(cause) => self.end(cause),
        }
    }

    fn check(&self, hcas: &Hcas) -> Result<(), Cause> {
        let (Some(site), Some(origin)) = (self.trail.site, self.origin) else {
            return Ok(());
        };
        let entry = site.check(hcas, &self.namespace, origin.host)?;
        let is_roce = origin.version.is_some();
        // Any of these events may come with a new path, and only the SA could say.
        if !is_roce && self.found.is_some() && entry.port().changes() != self.changes {
            return Err(Cause::FabricChanged);
        }
        let (Some(leg), Host::Ip { addr: to, .. }) = (self.trail.leg, self.ends.peer) else {
            return Ok(());
        };

        let (mut ends, mut trail) = (self.ends, Trail::default());
        if matches!(ends.local, Host::Gid { .. }) {
            ends.local = Host::Any;
        }
        let again = Route::find(hcas, self.namespace.clone(), ends, &mut trail);
        if trail.leg.is_some_and(|now| now != leg) {
            return Err(Cause::RouteChanged);
        }
        if !again?.source.site.is_like(&site) {
            return Err(Cause::GidChanged);
        }

        let Some(found) = self.found.filter(|_| !leg.is_local) else {
            return Ok(());
        };
        let route = lookup(&self.namespace, to, Some(leg.source), leg.interface)?;
        let is_same = match route.peek_neighbour() {
            Some(Neighbour::Known(address)) if is_roce => mac(&address) == found.address.dmac,
            Some(Neighbour::Known(address)) => Gid::of_ipoib(&address) == self.peer_gid,
            Some(Neighbour::Failed) => return Err(Cause::NoNeighbour),
            Some(Neighbour::Pending) | None => true,
        };
        is_same.then_some(()).ok_or(Cause::NeighbourChanged)
    }
}
