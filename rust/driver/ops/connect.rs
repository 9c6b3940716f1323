// SPDX-License-Identifier: GPL-2.0

//! All that is done for a connect before the context takes it.

use super::endpoint::check_addr;
use crate::{
    addr::{
        failover::outlast_failover,
        resolver::{Ends, Progress, Resolver},
        src_addr::{home, wild},
    },
    api::{request::Connect, Arg, Cause, ConnFlags, Description, Error, Handle, Host, Specifics},
    context::{CachedRoute, Context},
    object::{conn::ConnParam, Object},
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
fn is_home(resolver: &Resolver, namespace: &Namespace) -> bool {
    let (source, port) = (&resolver.source, resolver.source.entry.port());
    !port.is_roce() && home(port, source.sgid.gid(), source.pkey) == namespace.id()
}

fn check_connect(format: Format, connect: &Connect) -> Result<(), Error> {
    check_addr(format, connect.peer, 1).map_err(|cause| cause.at(Arg::Peer))?;
    if format.rules() != Rules::Paired && connect.key != 0 {
        return Err(Cause::NotInProfile.at(Arg::Key));
    }
    if format.rules() != Rules::Paired && connect.lanes != 1 {
        return Err(Cause::NotInProfile.at(Arg::Lanes));
    }
    match connect.qps {
        Some(_) if format.rules() != Rules::Plain => return Err(Cause::NotInProfile.at(Arg::Qpns)),
        Some((qps, _)) if qps.qpns.len() != 1 => return Err(Cause::BadLength.at(Arg::Qpns)),
        _ => (),
    }
    let room = format.room(Kind::Request, connect.lanes.into());
    if connect.data.is_some_and(|data| data.len() > room) {
        return Err(Cause::DataTooLong.at(Arg::Data));
    }
    Ok(())
}

/// Returns the connection, and whether it existed already.
pub(crate) fn connect(
    context: &Context,
    handle: Handle,
    connect: &mut Connect,
) -> Result<(Handle, bool), Error> {
    start(context, handle, connect)
        .inspect_err(|error| note_failure(context, handle, connect, error.cause))
}

#[inline(never)]
fn note_failure(context: &Context, handle: Handle, connect: &Connect, cause: Cause) {
    context.with(|state| {
        let endpoint = state.endpoint(handle).ok()?;
        let description = Description {
            cause: Some(cause),
            peer: connect.peer,
            specifics: Specifics::Conn {
                format: endpoint.format,
                key: connect.key,
                lanes: connect.lanes,
                qpns: [0; 2],
                flags: ConnFlags {
                    is_active: true,
                    ..ConnFlags::default()
                },
                obstacle: None,
                reason: 0,
            },
            ..endpoint.describe()
        };
        let namespace = endpoint.namespace.clone();
        state.note_failure(&namespace, description);
        Some(())
    });
}

#[inline(never)]
fn start(
    context: &Context,
    handle: Handle,
    connect: &mut Connect,
) -> Result<(Handle, bool), Error> {
    let (namespace, format, bound, port, cached) = context.with(|state| {
        let cached = state.take_route(handle);
        let it = state.endpoint(handle)?;
        let namespace = it.namespace.clone();
        Ok::<_, Cause>((namespace, it.format, it.key.host, it.sender.port, cached))
    })?;
    let mut asked = wild(connect.local);
    let (mut version, mut blamed) = (None, Arg::Local);
    if let Some(route) = connect.route {
        let found = context.with(|state| state.resolved(route, &namespace));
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
    let cached = cached.filter(|it| (it.ends.local, it.ends.version) == (local, version));
    let since = cached.as_ref().map(|it| it.since);
    let resolver = match cached {
        Some(mut cached) if cached.ends == ends => {
            if cached.class != class {
                cached.resolver.unprepare();
            }
            Ok(cached.resolver)
        }
        _ => {
            let mut near = cached.as_ref().map(|it| &it.resolver);
            outlast_failover(&namespace, [local, peer], || {
                let (progress, near) = (&mut Progress::default(), near.take());
                let mut resolver = Resolver::find_near(
                    &context.shared().devices,
                    namespace.clone(),
                    ends,
                    progress,
                    near,
                )?;
                resolver
                    .follow_defaults(context.opened())
                    .map(|()| resolver)
            })
        }
    };
    // A port that is down is waited for, as a peer is.
    let resolver = resolver.and_then(|resolver| match connect.no_wait {
        true => resolver.check_source().map(|()| resolver),
        false => Ok(resolver),
    });
    let mut resolver = resolver.map_err(|cause| match cause {
        Cause::NoMemory => cause.into(),
        Cause::NotLocal if asked != Host::Any => cause.at(blamed),
        _ => cause.at(Arg::Peer),
    })?;
    let peer_gid = resolver.peer_gid().ok();
    let is_ours = match (bound, peer) {
        (Host::Any, _) => true,
        (Host::Ip { addr: ours, .. }, Host::Ip { addr, .. }) => ours == addr,
        _ => peer_gid == Some(resolver.source.sgid.gid()),
    };
    if resolver.is_local && is_ours && connect.peer.port == port {
        return Err(Cause::ToSelf.at(Arg::Peer));
    }
    let now = Instant(kext::now_ms());
    resolver.prepare(now, class);
    let is_home = !format.is_rdma_cm() && is_home(&resolver, &namespace);
    let param = ConnParam::new(resolver.clone(), connect, class, is_home)?;
    let param = KBox::new(param, GFP_KERNEL_ACCOUNT).map_err(no_memory)?;
    let cached = CachedRoute {
        endpoint: handle,
        since: since.unwrap_or(now),
        ends,
        class,
        resolver,
    };
    Ok(context.with(|state| state.connect(cached, param, peer_gid))?)
}
