// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The two steps from a peer's address to a path.

use super::{bind::ip_of, foreign, require, Cm, Refusal, Result};
use crate::accord::{errno, from_raw, to_raw, Call};
use crate::id::{event, is_any, path_record, wildcard, Id, Source, State};
use crate::settings::SETTINGS;
use crate::ucma::abi::{self, Kind};
use accord_abi::{uapi::*, Cause};
use accord_proto::mgid;
use rustix::io::Errno;
use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

const FLOW_LABEL_BITS: u32 = 0xf_ffff;

/// What a search for a route has given.
enum Search {
    Ended(Box<ib_accord_route_event>),
    Pending(u64),
}

fn cause_of(route: &ib_accord_route_event) -> Option<Cause> {
    Cause::from_raw(route.cause)
}

/// The address from which the routing tables would send to a group.
fn source_for(group: SocketAddr) -> Result<SocketAddr> {
    let routed = UdpSocket::bind(wildcard(group)).and_then(|socket| {
        socket.connect(group)?;
        socket.local_addr()
    });
    Ok(routed.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::NETUNREACH))?)
}

/// rdma_cm's, on RoCE v2. The connection's UDP source port comes from it.
fn flow_label(src: SocketAddr, dst: SocketAddr) -> u32 {
    match src {
        SocketAddr::V6(src) if src.flowinfo() & FLOW_LABEL_BITS != 0 => {
            src.flowinfo() & FLOW_LABEL_BITS
        }
        _ => (u32::from(src.port()) * 31 + u32::from(dst.port())) & FLOW_LABEL_BITS,
    }
}

impl Cm {
    fn search(
        &self,
        [mut from, to]: [SocketAddr; 2],
        flags: u32,
        more: impl FnOnce(Call<'_>) -> Call<'_>,
    ) -> std::result::Result<Search, Cause> {
        from.set_port(0);
        let (local, peer) = (
            to_raw(if is_any(from) { wildcard(from) } else { from }),
            to_raw(to),
        );
        let mut route = Box::<ib_accord_route_event>::default();
        let call = Call::new(OBJECT_ROUTE, ROUTE_RESOLVE, 0)
            .input(ATTR_LOCAL, &local)
            .input(ATTR_PEER, &peer)
            .number(ATTR_FLAGS, RESOLVE_ONCE | flags)
            .output(ATTR_OUT_EVENT, &mut *route);
        Ok(match self.module.run(more(call))?.handle {
            0 => Search::Ended(route),
            handle => Search::Pending(handle),
        })
    }

    fn source_of(
        &mut self,
        id: &Id,
        route: &ib_accord_route_event,
    ) -> std::result::Result<Source, Cause> {
        let port = self
            .module
            .port(route.device, route.port_num, Duration::MAX);
        let source = Source {
            port: port.ok_or(Cause::NoDevice)?,
            pkey: route.pkey,
            ifindex: route.ifindex,
        };
        match id.space == abi::PS_IPOIB && source.is_roce() {
            true => Err(Cause::NoDevice),
            false => Ok(source),
        }
    }

    /// Finds the port and the GID of a local address.
    pub(super) fn locate(
        &mut self,
        id: &Id,
        addr: SocketAddr,
    ) -> std::result::Result<(Source, ib_accord_qp_attr), Cause> {
        match self.search([addr, addr], RESOLVE_NO_SA, |call| call)? {
            // The later stages may fail, as while the interface is down.
            Search::Ended(route) if route.gid_type != 0 => {
                Ok((self.source_of(id, &route)?, route.qp))
            }
            Search::Ended(route) => Err(cause_of(&route).unwrap_or(Cause::NotLocal)),
            Search::Pending(handle) => {
                self.release((OBJECT_ROUTE, handle));
                Err(Cause::NotLocal)
            }
        }
    }

    pub(super) fn resolve_addr(&mut self, id: &mut Id, command: &abi::ResolveAddr) -> Result {
        require(command.reserved == 0 && matches!(id.state, State::Idle | State::Bound))?;
        let dst = ip_of(&command.dst, command.dst_len)?;
        if is_any(dst) {
            return foreign("its peer is the wildcard or a loopback address");
        }
        if id.state == State::Idle {
            let src = (command.src_len != 0).then(|| ip_of(&command.src, command.src_len));
            let src = src.transpose()?.unwrap_or(wildcard(dst));
            self.bind(id, src, Some(dst))?;
            id.dst = Some((wildcard(src).ip(), dst.port()).into());
            require(src.is_ipv4() == dst.is_ipv4())?;
        }
        id.dst = Some(dst);
        let src = id
            .src
            .filter(|it| it.is_ipv4() == dst.is_ipv4())
            .ok_or(Errno::INVAL)?;
        let ends = match dst.ip().is_multicast() {
            true if is_any(src) => [source_for(dst)?; 2],
            true => [src; 2],
            false => [src, dst],
        };
        let deadline = command.timeout_ms.max(1);
        let flags = RESOLVE_NO_SA | RESOLVE_WAIT;
        let search = self.search(ends, flags, |call| call.number(ATTR_DEADLINE_MS, deadline));
        let cause = match &search {
            Ok(Search::Ended(route)) => cause_of(route).or_else(|| self.source_of(id, route).err()),
            Ok(Search::Pending(_)) => None,
            Err(cause) => Some(*cause),
        };
        match cause {
            Some(
                Cause::NoDevice
                | Cause::NoGid
                | Cause::NotLocal
                | Cause::NeedsZone
                | Cause::BadValue,
            ) => {
                let why = format!(
                    "the way to {} is not by an InfiniBand or RoCE port, as with iWARP",
                    dst.ip()
                );
                return Err(Refusal::Foreign(why));
            }
            Some(cause @ Cause::NoRoute) => return Err(cause.into()),
            _ => (),
        }
        self.pursue(id, State::AddrQuery, search?);
        Ok(())
    }

    pub(super) fn resolve_route(&mut self, id: &mut Id, timeout_ms: u32) -> Result {
        require(timeout_ms != 0 && id.state == State::AddrResolved)?;
        let (src, dst) = id.src.zip(id.dst).ok_or(Errno::INVAL)?;
        let is_group = dst.ip().is_multicast();
        let known = id
            .route
            .clone()
            .filter(|_| id.is_roce() && (id.options.tos.is_none() || is_group));
        let search = match known {
            Some(route) => Search::Ended(route),
            None => self.search(
                [src, dst],
                RESOLVE_WAIT * u32::from(SETTINGS.waits),
                |call| {
                    call.number(ATTR_DEADLINE_MS, timeout_ms)
                        .number(ATTR_SERVICE_ID, id.service_id(id.dst))
                        .optional(ATTR_TOS, id.options.tos)
                },
            )?,
        };
        id.path_options = id.options;
        self.pursue(id, State::RouteQuery, search);
        Ok(())
    }

    fn pursue(&mut self, id: &mut Id, query: State, search: Search) {
        id.state = query;
        match search {
            Search::Ended(route) => self.take_route(id, &route),
            Search::Pending(handle) => {
                id.object = Some((OBJECT_ROUTE, handle));
                self.owners.insert(handle, id.shadow.number);
            }
        }
    }

    /// Takes the one event of a route.
    pub(super) fn take_route(&mut self, id: &mut Id, route: &ib_accord_route_event) {
        id.object = None;
        let found = cause_of(route).map_or_else(|| self.source_of(id, route), Err);
        let status = |cause| match cause {
            Cause::NoNeighbour | Cause::NoPath => Errno::TIMEDOUT,
            _ => errno(cause),
        };
        let event;
        (id.state, event) = match (id.state, found) {
            (State::AddrQuery, Ok(source)) => {
                take_addresses(id, source, route);
                (State::AddrResolved, event::bare(Kind::AddrResolved))
            }
            (State::AddrQuery, Err(cause)) => {
                (State::Bound, event::failure(Kind::AddrError, status(cause)))
            }
            (_, Ok(_)) => {
                take_path(id, route);
                (State::RouteResolved, event::bare(Kind::RouteResolved))
            }
            (_, Err(cause)) => (
                State::AddrResolved,
                event::failure(Kind::RouteError, status(cause)),
            ),
        };
        id.shadow.post(event);
    }
}

fn take_addresses(id: &mut Id, source: Source, route: &ib_accord_route_event) {
    (id.source, id.qp, id.route) = (Some(source), route.qp, Some(Box::new(*route)));
    if let (Some(src), Some(mut local)) = (id.src.filter(|&it| is_any(it)), from_raw(route.local)) {
        local.set_port(src.port());
        if src.is_ipv6() && local.is_ipv4() {
            local.set_ip(route.local.addr.into());
        }
        id.src = Some(local);
    }
    if let Some(group) = id.dst.map(|it| it.ip()).filter(|it| it.is_multicast()) {
        let mut broadcast = [0; 16];
        [broadcast[1], broadcast[4], broadcast[5]] =
            [0x12, (route.pkey >> 8) as u8, route.pkey as u8];
        id.qp.dgid = match source.is_roce() {
            true => mgid::of_roce(group, false),
            false => mgid::of_ip(group, broadcast),
        };
    }
}

fn take_path(id: &mut Id, route: &ib_accord_route_event) {
    let mut qp = ib_accord_qp_attr {
        dgid: id.qp.dgid,
        ..route.qp
    };
    if let (GID_TYPE_ROCE_V2, Some(src), Some(dst)) = (route.gid_type, id.src, id.dst) {
        qp.flow_label = flow_label(src, dst);
    }
    if let (true, Some(timeout @ 1..)) = (id.is_roce(), id.options.ack_timeout) {
        qp.timeout = timeout.min(31);
    }
    id.path = Some(path_record(
        &qp,
        id.service_id(id.dst),
        route.slid,
        route.pkey,
    ));
    (id.qp, id.route) = (qp, None);
}
