// SPDX-License-Identifier: GPL-2.0

//! From a request on the wire to its endpoint.

use crate::{
    abi::{Addr, Host},
    conn::{Pair, Theirs},
    ports::Key,
    proto::{
        wire::{Format, Reason, Sender, SidrStatus},
        Millis, Qpn, Qpns,
    },
    slab::Handle,
    source::{home, ip_host, Site},
    Core,
};
use kext::net::NamespaceId;
use rdma::{cm::Request, Gid, GidEntry, Mtu};

/// A request that makes sense.
pub(crate) struct Arrival<'a> {
    format: Format,
    namespace: NamespaceId,
    pub(crate) site: Site,
    pub(crate) local: Addr,
    pub(crate) peer: Addr,
    pub(crate) peer_gid: Gid,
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
    let key = Key::new(
        request.service_id,
        arrival.namespace,
        Some(arrival.site.place),
    );
    let owner = core.ports.owner(&key);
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

/// The entry of the GID table that an InfiniBand request is for.
fn infiniband_entry(request: &Request<'_>) -> Option<GidEntry> {
    let named = request.connection.map(|req| req.local_gid);
    match named.or(request.entry.as_ref().map(GidEntry::gid)) {
        Some(gid) => request.port.infiniband_gid(gid),
        None => request.port.default_gid(),
    }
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
        let mut peer_gid = req.map_or(Gid(header.gid), |req| req.remote_gid);

        let (site, namespace, mtu, mut hosts, zone);
        if request.port.is_roce() {
            let entry = request.entry.as_ref().ok_or(NOBODY)?;
            let interface = entry.interface().ok_or(NOBODY)?;
            if let (None, Some((source, _))) = (req, header.ips) {
                peer_gid = source.into();
            }
            zone = interface.index();
            site = Site::new(entry, request.pkey, zone).ok_or(NOBODY)?;
            (namespace, mtu) = (interface.namespace(), Mtu::of_ethernet(&interface));
            hosts = [site.place.gid, peer_gid].map(|gid| ip_host(gid.to_ip(), zone));
        } else {
            let (entry, pkey) = (infiniband_entry(request).ok_or(NOBODY)?, request.pkey);
            site = Site::new(&entry, pkey, 0).ok_or(NOBODY)?;
            let gid = site.place.gid;
            namespace = home(request.port, gid, pkey, header.ips.map(|(_, to)| to));
            // The SA has chosen an MTU that the whole path can carry.
            mtu = Mtu::at_most(u16::MAX);
            hosts = [gid, peer_gid].map(|Gid(gid)| Host::Gid { gid, pkey });
            if let Some((from, to)) = header.ips {
                zone = request
                    .port
                    .ipoib(gid, pkey, Some(to))
                    .ok_or(NOBODY)?
                    .index();
                hosts = [to, from].map(|address| ip_host(address, zone));
            }
        }
        if req.is_some_and(|req| req.mtu.is_none() || req.mtu > mtu) {
            return Err(Reason::INVALID_MTU);
        }

        let mut theirs = Theirs {
            remote,
            recv_mtu: header.sender.recv_mtu,
            ..Theirs::default()
        };
        if req.is_some() {
            // This fails if the request has been withdrawn, and then no REJ is sent either.
            theirs.qp = request.qp_attr().map_err(|_| NOBODY)?;
        }
        let [local, peer] = hosts;
        Ok(Self {
            format,
            namespace,
            site,
            local: Addr { host: local, port },
            peer: Addr {
                host: peer,
                port: header.sender.port,
            },
            peer_gid,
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
