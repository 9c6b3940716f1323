// SPDX-License-Identifier: GPL-2.0

//! All that is done for a connect before the session takes it.

use super::endpoint::check_addr;
use crate::{
    addr::{
        failover::outlast_failover,
        resolver::{Ends, Route, Trail},
        src_addr::{home, wild},
    },
    api::{request::Connect, Arg, Cause, Error, Handle, Host},
    context::{Recent, Session},
    object::conn::Outgoing,
    proto::{
        conn::Rules,
        wire::{Format, Kind},
        Instant,
    },
    util::alloc::no_memory,
};
use kernel::prelude::{KBox, GFP_KERNEL_ACCOUNT};
use kext::net::Namespace;
use rdma::PathClass;

/// Whether it is on InfiniBand, and requests that name only its GID come to `namespace`.
fn is_home(route: &Route, namespace: &Namespace) -> bool {
    let (source, port) = (&route.source, route.source.entry.port());
    !port.is_roce() && home(port, source.site.place.gid, source.pkey) == namespace.id()
}

fn check_connect(format: Format, connect: &Connect) -> Result<(), Error> {
    check_addr(format, connect.peer, 1).map_err(|cause| cause.at(Arg::Peer))?;
    if format.rules() != Rules::Paired && connect.key != 0 {
        return Err(Cause::NotInProfile.at(Arg::Key));
    }
    if format.rules() != Rules::Paired && connect.lanes != 1 {
        return Err(Cause::NotInProfile.at(Arg::Lanes));
    }
    let room = format.room(Kind::Request, connect.lanes.into());
    if connect.data.is_some_and(|data| data.len() > room) {
        return Err(Cause::DataTooLong.at(Arg::Data));
    }
    Ok(())
}

/// Returns the connection, and whether it existed already.
#[inline(never)]
pub(crate) fn connect(
    session: &Session,
    handle: Handle,
    connect: &mut Connect,
) -> Result<(Handle, bool), Error> {
    let (namespace, format, bound, port, recent) = session.with(|state| {
        let recent = state.take_route(handle);
        let it = state.endpoint(handle)?;
        let namespace = it.namespace.clone();
        Ok::<_, Cause>((namespace, it.format, it.key.host, it.sender.port, recent))
    })?;
    let mut asked = wild(connect.local);
    let (mut version, mut blamed) = (None, Arg::Local);
    if let Some(route) = connect.route {
        let found = session.with(|state| state.resolved(route, &namespace));
        let found = found.map_err(|cause| cause.at(Arg::Route))?;
        (asked, connect.peer.host) = (found.ends.local, found.ends.peer);
        (version, blamed) = (found.ends.version, Arg::Route);
        connect.options.tos = connect.options.tos.or(found.tos);
    }
    check_connect(format, connect)?;
    let local = match (bound, asked) {
        (host, Host::Any) | (Host::Any, host) => host,
        _ if bound == asked => bound,
        _ => return Err(Cause::NotLocal.at(blamed)),
    };

    let peer = connect.peer.host;
    let ends = Ends {
        local,
        peer,
        version,
    };
    let class = PathClass {
        tos: connect.options.tos,
        service_id: Some(format.service_id(connect.peer.port)),
    };
    let recent = recent.filter(|it| (it.ends.local, it.ends.version) == (local, version));
    let since = recent.as_ref().map(|it| it.since);
    let route = match recent {
        Some(mut recent) if recent.ends == ends => {
            if recent.class != class {
                recent.route.unprepare();
            }
            Ok(recent.route)
        }
        _ => {
            let mut near = recent.as_ref().map(|it| &it.route);
            outlast_failover(&namespace, [local, peer], || {
                let (trail, near) = (&mut Trail::default(), near.take());
                let mut route =
                    Route::find_near(&session.shared().hcas, namespace.clone(), ends, trail, near)?;
                route.follow_defaults(session.opened()).map(|()| route)
            })
        }
    };
    // A port that is down is waited for, as a peer is.
    let route = route.and_then(|route| match connect.no_wait {
        true => route.check_source().map(|()| route),
        false => Ok(route),
    });
    let mut route = route.map_err(|cause| match cause {
        Cause::NoMemory => cause.into(),
        Cause::NotLocal if asked != Host::Any => cause.at(blamed),
        _ => cause.at(Arg::Peer),
    })?;
    let peer_gid = route.peer_gid().ok();
    let is_ours = match (bound, peer) {
        (Host::Any, _) => true,
        (Host::Ip { addr: ours, .. }, Host::Ip { addr, .. }) => ours == addr,
        _ => peer_gid == Some(route.source.site.place.gid),
    };
    if route.is_local && is_ours && connect.peer.port == port {
        return Err(Cause::ToSelf.at(Arg::Peer));
    }
    let now = Instant(kext::now_ms());
    route.prepare(now, class);
    let is_home = !format.is_rdma_cm() && is_home(&route, &namespace);
    let outgoing = Outgoing::new(route.clone(), connect, class, is_home)?;
    let outgoing = KBox::new(outgoing, GFP_KERNEL_ACCOUNT).map_err(no_memory)?;
    let recent = Recent {
        endpoint: handle,
        since: since.unwrap_or(now),
        ends,
        class,
        route,
    };
    Ok(session.with(|state| state.connect(recent, outgoing, peer_gid))?)
}
