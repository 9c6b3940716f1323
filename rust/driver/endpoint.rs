// SPDX-License-Identifier: GPL-2.0

//! Endpoints, and their methods.

mod event;

pub(crate) use event::profile_of;

use crate::{
    abi::{
        request::{Bind, Connect, Profile},
        uapi::{self, *},
        Addr, Cause, Error, Host,
    },
    conn::Outgoing,
    counters::Counted,
    errno::no_memory,
    object::{Notice, Standing},
    ports::{Config, Key},
    proto::{
        conn::Rules,
        wire::{Format, Kind, Sender},
        Instant, Millis,
    },
    route::{Ends, Route, Trail},
    session::{Recent, Session},
    slab::Handle,
    source::{wild, Site, Source},
    Core,
};
use kernel::prelude::{KBox, GFP_KERNEL_ACCOUNT};
use kext::net::{may_bind_anything, Namespace};
use rdma::RoceVersion;

const DEFAULT_RECV_MTU: u32 = 2048;
/// QPs 0 and 1 are for management.
const FIRST_UD_QPN: u32 = 2;

pub(crate) struct Endpoint {
    pub(crate) format: Format,
    pub(crate) sender: Sender,
    key: Key,
    namespace: Namespace,
    host: Host,
    /// Where `host` was last seen, unless it is the wildcard.
    site: Option<Site>,
    notice: Notice,
    standing: Standing,
    /// How many requests may wait for the application; 0 if it does not listen.
    pub(crate) backlog: u32,
    /// How many do.
    pub(crate) waiting: u32,
    /// How long each has, from its arrival to `UP`.
    pub(crate) request_deadline: Millis,
    /// How many connections name it.
    pub(crate) conns: u32,
    _counted: Counted<{ uapi::COUNTER_ENDPOINTS }>,
}

impl Endpoint {
    /// Whether it takes a request that names `host`. An IPoIB interface's addresses share one GID.
    pub(crate) fn has_address(&self, host: Host) -> bool {
        match (self.host, host) {
            (Host::Ip { addr: bound, .. }, Host::Ip { addr, .. }) => bound == addr,
            _ => true,
        }
    }
}

/// Whether an endpoint needs the peers' requests even if it does not listen, to settle crossings.
fn arbitrates(format: Format) -> bool {
    matches!(format.rules(), Rules::Paired | Rules::Rfc4755)
}

fn format_of(bind: &Bind) -> Result<Format, Error> {
    let format = match (bind.profile, bind.datagram) {
        (Profile::Native, false) => Format::Native,
        (Profile::Native, true) => Format::NativeLookup,
        (Profile::RdmaCm, false) => Format::RdmaCm,
        (Profile::RdmaCm, true) => Format::RdmaCmLookup,
        (Profile::Rfc4755, false) => Format::Rfc4755,
        (Profile::Rfc4755Linux, false) => Format::Rfc4755Linux,
        (Profile::Rfc4755 | Profile::Rfc4755Linux, true) => {
            return Err(Cause::NotInProfile.at(ATTR_FLAGS));
        }
    };
    if bind.recv_mtu.is_some() && format.rules() != Rules::Rfc4755 {
        return Err(Cause::NotInProfile.at(ATTR_RECV_MTU));
    }
    Ok(format)
}

/// Checks an address against the profile. `lowest` is the lowest port, where ports are not QPNs.
fn check_addr(format: Format, addr: Addr, lowest: u32) -> Result<(), Cause> {
    let lowest = if format.rules() == Rules::Rfc4755 {
        FIRST_UD_QPN
    } else {
        lowest
    };
    if !(lowest..=format.max_port()).contains(&addr.port) {
        return Err(Cause::BadValue);
    }
    match addr.host {
        Host::Gid { .. } if format.is_rdma_cm() => Err(Cause::NotInProfile),
        _ => Ok(()),
    }
}

fn may_bind(namespace: &Namespace, format: Format, port: u32) -> bool {
    match format {
        // These Service IDs are the kernel's own, on devices that namespaces may share.
        Format::Rfc4755Linux => may_bind_anything(),
        Format::Rfc4755 => true,
        _ => port == 0 || namespace.may_bind(port as u16),
    }
}

/// Returns the endpoint and its port.
#[inline(never)]
pub(crate) fn bind(core: &Core, session: &Session, bind: &Bind) -> Result<(Handle, u32), Error> {
    let format = format_of(bind)?;
    let (namespace, host) = (Namespace::current(), wild(bind.local.host));
    let local = |cause: Cause| match cause {
        Cause::NoMemory => cause.into(),
        _ => cause.at(ATTR_LOCAL),
    };
    check_addr(format, bind.local, 0).map_err(local)?;
    if !may_bind(&namespace, format, bind.local.port) {
        return Err(local(Cause::PrivilegedPort));
    }
    let site = match host {
        Host::Any => None,
        _ => Some(
            Source::of(&core.hcas, &namespace, host)
                .map_err(local)?
                .site,
        ),
    };

    let mut config = core.ports.configure(&core.hcas);
    let (key, port) = config
        .bind(&namespace, format, bind.local.port, site)
        .map_err(local)?;
    let add = |config: &mut Config<'_>| {
        config
            .want_requests(&key, arbitrates(format))
            .map_err(local)?;
        let recv_mtu = bind.recv_mtu.unwrap_or(DEFAULT_RECV_MTU);
        let endpoint = Endpoint {
            format,
            sender: Sender { port, recv_mtu },
            key,
            namespace,
            host,
            site,
            notice: Notice::default(),
            standing: Standing::new()?,
            backlog: 0,
            waiting: 0,
            request_deadline: Millis(0),
            conns: 0,
            _counted: Counted::new(),
        };
        Ok(session.with(|state| state.add_endpoint(endpoint))?)
    };
    let handle = add(&mut config).inspect_err(|_: &Error| config.unbind(&key))?;
    config.set_owner(&key, (session.token(), handle));
    Ok((handle, port))
}

pub(crate) fn listen(
    core: &Core,
    session: &Session,
    handle: Handle,
    backlog: u32,
    deadline: Millis,
) -> Result<(), Cause> {
    let mut config = core.ports.configure(&core.hcas);
    let (key, format, is_unprivileged) = session.with(|state| {
        let it = state.endpoint(handle)?;
        Ok((it.key, it.format, it.namespace.is_unprivileged()))
    })?;
    // Our listener keeps rdma_cm from the port on the whole device, in every namespace.
    if backlog > 0 && format.is_rdma_cm() && is_unprivileged && !may_bind_anything() {
        return Err(Cause::PrivilegedPort);
    }
    config.want_requests(&key, backlog > 0 || arbitrates(format))?;
    session.with(|state| {
        let endpoint = state.endpoint(handle)?;
        (endpoint.backlog, endpoint.request_deadline) = (backlog, deadline);
        state.refresh(handle);
        Ok(())
    })
}

pub(crate) fn destroy(core: &Core, session: &Session, handle: Handle) -> Result<(), Cause> {
    let mut config = core.ports.configure(&core.hcas);
    let endpoint = session.with(|state| state.remove_endpoint(handle))?;
    config.unbind(&endpoint.key);
    Ok(())
}

/// Frees the port of an endpoint whose session has let it go.
pub(crate) fn release(core: &Core, endpoint: &Endpoint) {
    core.ports.configure(&core.hcas).unbind(&endpoint.key);
}

fn check_connect(format: Format, connect: &Connect) -> Result<(), Error> {
    check_addr(format, connect.peer, 1).map_err(|cause| cause.at(ATTR_PEER))?;
    if format != Format::Native && connect.key != 0 {
        return Err(Cause::NotInProfile.at(ATTR_KEY));
    }
    if format != Format::Native && connect.lanes != 1 {
        return Err(Cause::NotInProfile.at(ATTR_LANES));
    }
    let room = format.room(Kind::Request, connect.lanes.into());
    if connect.data.is_some_and(|data| data.len() > room) {
        return Err(Cause::DataTooLong.at(ATTR_DATA));
    }
    Ok(())
}

/// Returns the connection, and whether it existed already.
#[inline(never)]
pub(crate) fn connect(
    core: &Core,
    session: &Session,
    handle: Handle,
    connect: &mut Connect,
) -> Result<(Handle, bool), Error> {
    let (namespace, format, bound, port, recent) = session.with(|state| {
        let recent = state.take_route(handle);
        let it = state.endpoint(handle)?;
        let namespace = it.namespace.clone();
        Ok::<_, Cause>((namespace, it.format, it.host, it.sender.port, recent))
    })?;
    let mut asked = connect.local.map_or(Host::Any, |local| wild(local.host));
    let (mut version, mut blamed) = (RoceVersion::V2, ATTR_LOCAL);
    if let Some(route) = connect.route {
        let found = session.with(|state| state.resolved(Handle(route), &namespace));
        let found = found.map_err(|cause| cause.at(ATTR_ROUTE))?;
        (asked, connect.peer.host) = (found.ends.local, found.ends.peer);
        (version, blamed) = (found.ends.version, ATTR_ROUTE);
        connect.options.tos = connect.options.tos.or(found.tos);
    }
    check_connect(format, connect)?;
    let local = match (bound, asked) {
        (host, Host::Any) | (Host::Any, host) => host,
        _ if bound == asked => bound,
        _ => return Err(Cause::NotLocal.at(blamed)),
    };

    let (peer, tos) = (connect.peer.host, connect.options.tos);
    let ends = Ends {
        local,
        peer,
        version,
    };
    let recent = recent.filter(|it| (it.ends.local, it.ends.version) == (local, version));
    let since = recent.as_ref().map(|it| it.since);
    let route = match recent {
        Some(recent) if (recent.ends, recent.tos) == (ends, tos) => Ok(recent.route),
        _ => {
            let near = recent.as_ref().map(|it| &it.route);
            Route::find_near(&core.hcas, namespace, ends, &mut Trail::default(), near)
        }
    };
    let mut route = route.map_err(|cause| match cause {
        Cause::NoMemory => cause.into(),
        Cause::NotLocal if asked != Host::Any => cause.at(blamed),
        _ => cause.at(ATTR_PEER),
    })?;
    let peer_gid = route.peer_gid().ok();
    let is_ours = bound == Host::Any || peer_gid == Some(route.source.site.place.gid);
    if route.is_local && is_ours && connect.peer.port == port {
        return Err(Cause::ToSelf.at(ATTR_PEER));
    }
    let now = Instant(kext::now_ms());
    route.prepare(now, tos);
    let outgoing = Outgoing::new(route.clone(), connect)?;
    let outgoing = KBox::new(outgoing, GFP_KERNEL_ACCOUNT).map_err(no_memory)?;
    let recent = Recent {
        endpoint: handle,
        since: since.unwrap_or(now),
        ends,
        tos,
        route,
    };
    Ok(session.with(|state| state.connect(recent, outgoing, peer_gid))?)
}
