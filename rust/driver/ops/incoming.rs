// SPDX-License-Identifier: GPL-2.0

//! From a request on the wire to its endpoint.

mod target;

use super::Core;
use crate::{
    api::{Addr, Handle},
    object::conn::{refuse, RemoteQp, ReqInfo},
    proto::{
        cm::Req,
        wire::{Format, Reason},
        Millis, Qpn,
    },
    service_ids::Key,
};
use rdma::{
    cm::{QpAttr, Request},
    Mtu,
};
use target::Target;

pub(crate) fn deliver(core: &Core, request: Request<'_>) {
    let Some((format, port)) = Format::of_service_id(request.service_id) else {
        return;
    };
    let (called, info) = match decode(&request, format, port) {
        Ok(decoded) => decoded,
        Err(reason) => return refuse(request, format, port, reason),
    };
    let tuple = info.pair(Handle::default()).tuple();
    let owner = core.shared.service_ids.owner(&called, &tuple);
    match owner.and_then(|(token, endpoint)| Some((core.contexts.get(token)?, endpoint))) {
        Some((context, endpoint)) => {
            context.serve(|state| state.request(endpoint, format, &info, request))
        }
        None => refuse(request, format, port, Reason::INVALID_SERVICE_ID),
    }
}

/// Says what a request is for, and what it asks.
#[inline(never)]
fn decode<'a>(
    request: &Request<'a>,
    format: Format,
    port: u32,
) -> Result<(Key, ReqInfo<'a>), Reason> {
    const NOBODY: Reason = Reason::INVALID_SERVICE_ID;

    let req = request.connection;
    if req.is_none() != format.is_lookup() {
        return Err(NOBODY);
    }
    if req.is_some_and(|req| !req.is_reliable) {
        return Err(Reason::INVALID_TRANSPORT);
    }
    let remote = req.map(|req| req.remote).unwrap_or_default();
    let header = format.decode_request(Qpn::new(remote.qpn), request.data);
    let header = header.ok_or(Reason::UNSUPPORTED)?;
    let target = Target::of(request, format, &header).ok_or(NOBODY)?;
    if req
        .is_some_and(|req| req.mtu.is_none() || target.mtu.is_some_and(|most| req.mtu > Some(most)))
    {
        return Err(Reason::INVALID_MTU);
    }

    let qp = match req {
        // This fails if the request has been withdrawn, and then no REJ is sent either.
        Some(_) => request.qp_attr().map_err(|_| NOBODY)?,
        None => QpAttr {
            path_mtu: target.mtu.map_or(0, Mtu::code),
            ..QpAttr::default()
        },
    };
    let called = Key {
        service_id: request.service_id,
        serial: 0,
        namespace: target.namespace,
        host: target.called,
        scoped_gid: Some(target.sgid.scoped_gid),
    };
    let [local, peer] = target.hosts;
    let info = ReqInfo {
        req: Req {
            header,
            guid: remote.guid,
            gid: target.peer_gid.0,
            patience: Millis(req.map_or(0, |req| Millis::from_cm_timeout(req.cm_timeout).0 / 2)),
        },
        sgid: target.sgid,
        local: Addr { host: local, port },
        peer: Addr {
            host: peer,
            port: header.sender.port,
        },
        addresses: target.addresses,
        is_home: target.is_home,
        remote_qp: RemoteQp::new(req.map(|req| req.remote), qp),
    };
    Ok((called, info))
}
