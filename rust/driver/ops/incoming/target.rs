// SPDX-License-Identifier: GPL-2.0

//! Which namespace and address a request is for, and whom it is from.

use crate::{
    addr::src_addr::{address_with, home, ip_host, is_link_local, SgidAttr},
    api::Host,
    object::conn::Addresses,
    proto::{
        conn::Rules,
        wire::{self, Digest, Format},
    },
};
use core::net::IpAddr;
use kext::net::{Namespace, NamespaceId};
use rdma::{cm::Request, Gid, GidAttr, Mtu};

pub(super) struct Target {
    pub(super) sgid: SgidAttr,
    pub(super) namespace: NamespaceId,
    /// What the caller has named.
    pub(super) called: Host,
    /// The local end and the peer, as the application is told them.
    pub(super) hosts: [Host; 2],
    pub(super) peer_gid: Gid,
    pub(super) addresses: Addresses,
    /// Whether a call to the GID would have reached the same namespace, on InfiniBand.
    pub(super) is_home: bool,
    /// The most that a RoCE interface carries. On InfiniBand the SA has seen to the MTU.
    pub(super) mtu: Option<Mtu>,
}

fn peer_gid(request: &Request<'_>, header: &wire::Request<'_>) -> Gid {
    let req = request.connection;
    req.map_or(Gid(header.gid), |req| req.remote_gid)
}

impl Target {
    /// Returns `None` if the request is for nobody on this port.
    pub(super) fn of(
        request: &Request<'_>,
        format: Format,
        header: &wire::Request<'_>,
    ) -> Option<Self> {
        match request.port().is_roce() {
            true => Self::on_roce(request, header),
            false => Self::on_infiniband(request, format, header),
        }
    }

    fn on_roce(request: &Request<'_>, header: &wire::Request<'_>) -> Option<Self> {
        let entry = request.entry.as_ref()?;
        let (interface, sgid) = (entry.interface()?, SgidAttr::new(entry, request.pkey)?);
        let peer_gid = match header.ips {
            Some((_, to)) if Gid::from(to) != sgid.gid() => return None,
            Some((from, _)) if request.connection.is_none() => from.into(),
            _ => peer_gid(request, header),
        };
        let hosts = [sgid.gid(), peer_gid].map(|gid| ip_host(gid.to_ip(), interface.index()));
        Some(Self {
            sgid,
            namespace: interface.namespace(),
            called: hosts[0],
            hosts,
            peer_gid,
            addresses: Addresses::ALL,
            is_home: false,
            mtu: Some(Mtu::of_ethernet(&interface)?),
        })
    }

    fn on_infiniband(
        request: &Request<'_>,
        format: Format,
        header: &wire::Request<'_>,
    ) -> Option<Self> {
        let (port, pkey, req) = (request.port(), request.pkey, request.connection);
        let named = req.map(|req| req.local_gid);
        let entry = match named.or(request.entry.as_ref().map(GidAttr::gid)) {
            Some(gid) => port.infiniband_gid(gid)?,
            None => port.default_gid()?,
        };
        let (gid, peer_gid) = (entry.gid(), peer_gid(request, header));
        let hosts = [gid, peer_gid].map(|Gid(gid)| Host::Gid { gid, pkey });
        let mut target = Self {
            sgid: SgidAttr::new(&entry, pkey)?,
            namespace: home(port, gid, pkey),
            called: hosts[0],
            hosts,
            peer_gid,
            addresses: Addresses::ALL,
            is_home: true,
            mtu: None,
        };

        let to = match (header.ips, header.names, req) {
            (Some((_, to)), ..) => Some(to),
            (None, Some(names), _) if names.to != 0 => Some(address_with(names.to)?),
            // Other senders' flow labels are no tags, and are almost always 0.
            (None, None, Some(req)) if format.rules() == Rules::Rfc4755 && req.flow_label != 0 => {
                address_with(req.flow_label)
            }
            _ => None,
        };
        if let Some(to) = to {
            // IPoIB looks at the address only if it has several interfaces to choose from.
            let interface = port.ipoib(gid, pkey, Some(to))?;
            let (namespace, zone) = (Namespace::of(&interface)?, interface.index());
            if to.is_loopback() || !(interface.has_address(to) || has_global(&namespace, to)) {
                return None;
            }
            target.is_home = target.namespace == namespace.id();
            (target.namespace, target.called) = (namespace.id(), ip_host(to, zone));

            // A GID is shown wherever it names that end, and the wire is not IP's own.
            let is_peer_home = header.names.is_some_and(|names| names.is_home);
            let from = header.ips.map(|(from, _)| from).or_else(|| {
                let from = header.names?.from;
                (to.is_ipv4() && from != Digest::NONE).then(|| from.to_ipv4().into())
            });
            if format.is_rdma_cm() || !target.is_home {
                target.hosts[0] = target.called;
            }
            if let Some(from) = from.filter(|_| !(is_peer_home && target.is_home)) {
                target.hosts = [target.called, ip_host(from, zone)];
            }
        }
        if let Some(names) = header.names {
            let (local, peer) = (to.map_or(Digest::NONE, Digest::of), names.from);
            target.addresses = Addresses { local, peer };
        }
        Some(target)
    }
}

/// An interface answers ARP for the addresses of the others in its namespace too.
fn has_global(namespace: &Namespace, address: IpAddr) -> bool {
    !is_link_local(address) && namespace.device_with(address, 0).is_some()
}
