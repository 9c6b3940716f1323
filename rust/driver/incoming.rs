// SPDX-License-Identifier: GPL-2.0

//! From a request on the wire to its endpoint.

mod target;

use crate::{
    abi::Addr,
    conn::{Addresses, Pair, Theirs},
    ports::Key,
    proto::{
        wire::{Format, Reason, Sender, SidrStatus},
        Millis, Qpn, Qpns,
    },
    slab::Handle,
    source::Site,
    Core,
};
use rdma::{cm::Request, Gid, Mtu};
use target::Target;

/// A request that makes sense.
pub(crate) struct Arrival<'a> {
    format: Format,
    called: Key,
    pub(crate) site: Site,
    pub(crate) local: Addr,
    pub(crate) peer: Addr,
    pub(crate) peer_gid: Gid,
    pub(crate) addresses: Addresses,
    /// Whether a call to our GID would have reached the same namespace.
    pub(crate) is_home: bool,
    pub(crate) key: u64,
    pub(crate) echo: u64,
    /// How long it can wait for its answer, before it needs an MRA.
    pub(crate) patience: Millis,
    pub(crate) theirs: Theirs,
    pub(crate) qpns: Qpns,
    pub(crate) data: &'a [u8],
}

pub(crate) fn deliver(core: &Core, request: Request<'_>) {
    let Some((format, port)) = Format::of_service_id(request.service_id) else {
        return;
    };
    let arrival = match Arrival::decode(&request, format, port) {
        Ok(arrival) => arrival,
        Err(reason) => return refuse_bare(request, format, nobody(port), reason),
    };
    let owner = core.ports.owner(&arrival.called);
    match owner.and_then(|(token, endpoint)| Some((core.sessions.get(token)?, endpoint))) {
        Some((session, endpoint)) => {
            session.serve(|state| state.request(endpoint, &arrival, request))
        }
        None => arrival.refuse(request, Reason::INVALID_SERVICE_ID),
    }
}

pub(crate) fn refuse(request: Request<'_>, reason: Reason, data: &[u8]) {
    request.refuse(reason.0, SidrStatus::from(reason).0, data);
}

/// Who answers for a port that has no endpoint.
fn nobody(port: u32) -> Sender {
    Sender { port, recv_mtu: 0 }
}

fn refuse_bare(request: Request<'_>, format: Format, sender: Sender, reason: Reason) {
    // Other programs give up on any REJ, but repeat a request that is ignored, as after a SYN.
    if reason == Reason::NO_RESOURCES && format != Format::Native && !format.is_lookup() {
        return;
    }
    refuse(request, reason, &format.encode_bare(sender));
}

impl<'a> Arrival<'a> {
    #[inline(never)]
    fn decode(request: &Request<'a>, format: Format, port: u32) -> Result<Self, Reason> {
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
        if req.is_some_and(|req| {
            req.mtu.is_none() || target.mtu.is_some_and(|most| req.mtu > Some(most))
        }) {
            return Err(Reason::INVALID_MTU);
        }

        let mut theirs = Theirs {
            remote,
            recv_mtu: header.sender.recv_mtu,
            is_home: header.names.is_some_and(|names| names.is_home),
            ..Theirs::default()
        };
        match req {
            // This fails if the request has been withdrawn, and then no REJ is sent either.
            Some(_) => theirs.qp = request.qp_attr().map_err(|_| NOBODY)?,
            None => theirs.qp.path_mtu = target.mtu.map_or(0, Mtu::code),
        }
        let [local, peer] = target.hosts;
        Ok(Self {
            format,
            called: Key {
                service_id: request.service_id,
                namespace: target.namespace,
                host: target.called,
                place: Some(target.site.place),
            },
            site: target.site,
            local: Addr { host: local, port },
            peer: Addr {
                host: peer,
                port: header.sender.port,
            },
            peer_gid: target.peer_gid,
            addresses: target.addresses,
            is_home: target.is_home,
            key: header.key,
            echo: header.echo,
            patience: Millis(req.map_or(0, |req| Millis::from_cm_timeout(req.cm_timeout).0 / 2)),
            theirs,
            qpns: header.qpns,
            data: header.data,
        })
    }

    pub(crate) fn pair(&self, endpoint: Handle) -> Pair {
        Pair {
            endpoint,
            place: self.site.place,
            peer: self.peer_gid,
            port: self.peer.port,
            key: self.key,
            addresses: self.addresses,
        }
    }

    /// Refuses in the stack's name.
    pub(crate) fn refuse(&self, request: Request<'_>, reason: Reason) {
        self.refuse_as(nobody(self.local.port), request, reason);
    }

    /// The same, on behalf of an endpoint.
    pub(crate) fn refuse_as(&self, sender: Sender, request: Request<'_>, reason: Reason) {
        refuse_bare(request, self.format, sender, reason);
    }
}
