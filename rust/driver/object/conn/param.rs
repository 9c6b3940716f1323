// SPDX-License-Identifier: GPL-2.0

//! What each side brings to a connection.

use super::{Addresses, Pair};
use crate::{
    addr::resolver::Resolver,
    api::{
        request::{Connect, Options, Qps, Resources},
        Addr, Cause, Handle,
    },
    proto::{conn::Call, Instant, Millis},
    util::alloc::no_memory,
};
use kernel::prelude::*;
use rdma::{cm, Gid, Mtu, Path, PathClass};

/// The parameters of a connect.
pub(crate) struct ConnParam {
    pub(crate) resolver: Resolver,
    pub(super) call: Call,
    pub(super) keepalive: Millis,
    pub(super) peer: Addr,
    pub(super) key: u64,
    pub(super) lanes: u8,
    pub(super) data: KVec<u8>,
    pub(super) resources: Resources,
    pub(super) options: Options,
    /// What is offered at each prompt, if the connect has brought its QP, and that one's device.
    pub(super) qps: Option<(Qps, u32)>,
    pub(super) class: PathClass,
    /// Whether a call to our GID would reach our namespace.
    pub(super) is_home: bool,
    /// Whether the peer has shown that it takes all the addresses of a port for one.
    pub(super) is_port_one_peer: bool,
    /// For the current exchange, once it is known.
    pub(super) path: Option<Path>,
    pub(super) has_requested: bool,
}

impl ConnParam {
    pub(crate) fn new(
        resolver: Resolver,
        connect: &Connect,
        class: PathClass,
        is_home: bool,
    ) -> Result<Self, Cause> {
        let mut data = KVec::new();
        let given = connect.data.as_deref().unwrap_or(&[]);
        data.extend_from_slice(given, GFP_KERNEL_ACCOUNT)
            .map_err(no_memory)?;
        Ok(Self {
            resolver,
            call: Call {
                deadline: Instant(kext::now_ms()).after(Millis(connect.deadline_ms)),
                wait: !connect.no_wait,
            },
            keepalive: Millis(connect.keepalive_ms),
            peer: connect.peer,
            key: connect.key,
            lanes: connect.lanes,
            data,
            resources: connect.resources,
            options: connect.options,
            qps: connect.qps,
            class,
            is_home,
            is_port_one_peer: false,
            path: None,
            has_requested: false,
        })
    }

    pub(super) fn is_roce(&self) -> bool {
        self.resolver.source.entry.port().is_roce()
    }

    pub(super) fn addresses(&self) -> Addresses {
        match self.is_roce() {
            true => Addresses::ALL,
            false => Addresses::of(self.resolver.source.host, self.peer.host),
        }
    }

    /// Goes to the next smaller MTU, for this exchange and any later one. Says if there is one.
    pub(super) fn lower_mtu(&mut self) -> bool {
        let Some(path) = &mut self.path else {
            return false;
        };
        let lower = Mtu::from_code(path.mtu_code().saturating_sub(1));
        if let Some(mtu) = lower {
            path.limit_mtu(mtu);
            self.options.mtu = Some(mtu.bytes());
        }
        lower.is_some()
    }

    pub(crate) fn pair(&self, endpoint: Handle, peer: Gid) -> Pair {
        Pair {
            endpoint,
            scoped_gid: self.resolver.source.sgid.scoped_gid,
            peer,
            port: self.peer.port,
            key: self.key,
            addresses: self.addresses(),
        }
    }
}

/// What we say of our QPs, besides their numbers.
#[derive(Default)]
pub(super) struct LocalQp {
    pub(super) srq: bool,
    pub(super) no_flow_control: bool,
    /// Whether the read depths are as each side says, and not the lower of the two.
    pub(super) is_verbatim: bool,
    /// For a reply: whether a call to our GID would reach our namespace.
    pub(super) is_home: bool,
    pub(super) ece: cm::Ece,
    /// The first PSN that they receive.
    pub(super) psn: u32,
}

impl LocalQp {
    pub(super) fn begin_exchange(&mut self) {
        self.psn = kext::random() as u32 & 0xff_ffff;
    }
}

/// What the peer has said of its QPs in the current exchange, besides their numbers.
#[derive(Clone, Copy, Default)]
pub(crate) struct RemoteQp {
    pub(super) srq: bool,
    pub(super) no_flow_control: bool,
    pub(super) ece: cm::Ece,
    /// What follows for our QP.
    pub(super) qp: cm::QpAttr,
}

impl RemoteQp {
    /// A lookup has no `remote`.
    pub(crate) fn new(remote: Option<cm::Remote>, qp: cm::QpAttr) -> Self {
        let cm::Remote { srq, ece, .. } = remote.unwrap_or_default();
        let no_flow_control = remote.is_some_and(|it| !it.flow_control);
        Self {
            srq,
            no_flow_control,
            ece,
            qp,
        }
    }
}
