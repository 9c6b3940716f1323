// SPDX-License-Identifier: GPL-2.0

//! A REQ or SIDR_REQ, once it is known what it is for.

use super::{
    pair::{Addresses, Pair},
    param::RemoteQp,
};
use crate::{
    addr::src_addr::SgidAttr,
    api::{Addr, Handle},
    proto::{
        cm::Req,
        wire::{Format, Reason, Sender, SidrStatus},
    },
};
use rdma::{cm, Gid};

/// A request that makes sense.
pub(crate) struct ReqInfo<'a> {
    pub(crate) req: Req<'a>,
    pub(crate) sgid: SgidAttr,
    pub(crate) local: Addr,
    pub(crate) peer: Addr,
    pub(crate) addresses: Addresses,
    /// Whether a call to our GID would have reached the same namespace.
    pub(crate) is_home: bool,
    pub(crate) remote_qp: RemoteQp,
}

impl ReqInfo<'_> {
    pub(crate) fn pair(&self, endpoint: Handle) -> Pair {
        Pair {
            endpoint,
            scoped_gid: self.sgid.scoped_gid,
            peer: Gid(self.req.gid),
            port: self.peer.port,
            key: self.req.header.key,
            addresses: self.addresses,
        }
    }
}

/// A request with all that a connection needs to keep it.
pub(crate) struct Incoming<'a> {
    pub(crate) info: &'a ReqInfo<'a>,
    pub(crate) request: cm::Request<'a>,
    pub(crate) space: cm::IdReservation,
}

/// Refuses in the stack's name, on behalf of `port` whether or not it has an endpoint.
pub(crate) fn refuse(request: cm::Request<'_>, format: Format, port: u32, reason: Reason) {
    if let Some(data) = format.encode_refusal(Sender { port, recv_mtu: 0 }, reason) {
        request.refuse(reason.0, SidrStatus::from(reason).0, &data);
    }
}

impl Incoming<'_> {
    pub(crate) fn refuse(self, reason: Reason, data: &[u8]) {
        self.request
            .refuse(reason.0, SidrStatus::from(reason).0, data);
    }
}
