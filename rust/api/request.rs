// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a caller asks for. The defaults are what it gets unless it says otherwise.

use crate::{
    addr::{Addr, Host},
    object::{Handle, JoinFlags},
};
use accord_proto::{
    cm::MAX_DATA,
    wire::{Format, Reason},
    Qpns, Terms,
};

const DEADLINE_MS: u32 = 60_000;
/// How long a peer may be silent, unless a connect or an accept says otherwise.
pub const KEEPALIVE_MS: u32 = 60_000;

/// An application's private data.
#[derive(Clone, Copy, Debug)]
pub struct Data {
    bytes: [u8; MAX_DATA],
    len: usize,
}

impl Data {
    /// Takes what `fill` puts at the start of a buffer, if it returns a length.
    pub fn fill<E>(
        fill: impl FnOnce(&mut [u8]) -> Result<Option<usize>, E>,
    ) -> Result<Option<Self>, E> {
        let mut bytes = [0; MAX_DATA];
        Ok(fill(&mut bytes)?.map(|len| Self { bytes, len }))
    }

    /// A copy, if it fits.
    pub fn copy_of(data: &[u8]) -> Option<Self> {
        let (mut bytes, len) = ([0; MAX_DATA], data.len());
        bytes.get_mut(..len)?.copy_from_slice(data);
        Some(Self { bytes, len })
    }
}

impl core::ops::Deref for Data {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or(&[])
    }
}

/// Declares a structure and its defaults. A field that is given none has its type's.
macro_rules! with_defaults {
    ($(#[$doc:meta])* $name:ident {
        $($(#[$field_doc:meta])* $field:ident: $type:ty $(= $default:expr)?,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        #[allow(missing_docs)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: with_defaults!(@ $($default)?),)* }
            }
        }
    };
    (@ $default:expr) => { $default };
    (@) => { Default::default() };
}

with_defaults! {
    /// Who else may have an endpoint's port. All but the first are for rdma_cm's port spaces.
    Sharing {
        /// The user's other endpoints on the same address that say so too. They share the peers.
        reuse_port: bool,
        /// Others who say so too.
        reuse_addr: bool,
        /// Those who take only the other IP version.
        ipv4_only: bool,
        ipv6_only: bool,
        /// Those who call another peer than this.
        peer: Option<Addr>,
    }
}

with_defaults! {
    /// Makes an endpoint.
    Bind {
        local: Addr,
        format: Format = Format::Native,
        recv_mtu: Option<u32>,
        sharing: Sharing,
    }
}

with_defaults! {
    /// Has an endpoint take requests, or with a backlog of 0 stop.
    Listen {
        backlog: u32 = 1024,
        deadline_ms: u32 = DEADLINE_MS,
    }
}

with_defaults! {
    /// What each side asks of the QPs.
    Resources {
        responder_resources: Option<u8>,
        initiator_depth: Option<u8>,
        rnr_retry_count: Option<u8>,
    }
}

with_defaults! {
    /// What the asking side alone chooses.
    Options {
        cm_timeout: u8 = 19,
        cm_retries: u8 = 15,
        retry_count: u8 = 7,
        ack_timeout: Option<u8>,
        tos: Option<u8>,
        flow_label: Option<u32>,
        /// In bytes.
        mtu: Option<u16>,
    }
}

with_defaults! {
    /// Makes a connection.
    Connect {
        peer: Addr,
        local: Host,
        /// If there is one, it stands for `local` and for the peer's host.
        route: Option<Handle>,
        key: u64,
        data: Option<Data>,
        lanes: u8 = 1,
        no_wait: bool,
        deadline_ms: u32 = DEADLINE_MS,
        /// How long its peer may be silent. 0 is for ever.
        keepalive_ms: u32 = KEEPALIVE_MS,
        resources: Resources,
        options: Options,
        /// The QP for all its requests, in place of prompts for one, and the device that has it.
        qps: Option<(Qps, u32)>,
    }
}

with_defaults! {
    /// The QPs in an offer or an accept.
    Qps {
        /// At least one, and all different.
        qpns: Qpns,
        srq: bool,
        no_flow_control: bool,
        /// Whether the read depths are as each side says, and not the lower of the two.
        is_verbatim: bool,
        ece_vendor: u32,
        ece_options: u32,
    }
}

with_defaults! {
    /// Accepts a request.
    Accept {
        qps: Qps,
        data: Option<Data>,
        resources: Resources,
        qkey: Option<u32>,
        /// In place of the connect's, or of the default.
        keepalive_ms: Option<u32>,
    }
}

/// The answer to a prompt.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Answer {
    Offer(Qps),
    Accept(Accept),
    Ready,
    Reject { reason: Reason, data: Option<Data> },
}

with_defaults! {
    /// Makes a route. With neither version of RoCE, it has the administrator's.
    Resolve {
        peer: Host,
        local: Host,
        roce_v1: bool,
        roce_v2: bool,
        /// Whether to ask the SA even if the path is known.
        fresh: bool,
        /// Whether it ends once it is resolved.
        once: bool,
        /// Whether it stops at the peer's GID, on InfiniBand.
        no_sa: bool,
        /// Whether a neighbour or an SA that has not answered is asked again, until the deadline.
        wait: bool,
        /// For the path query.
        service_id: Option<u64>,
        tos: Option<u8>,
        deadline_ms: u32 = DEADLINE_MS,
    }
}

with_defaults! {
    /// Makes a group. Its sources go beside this, since they are too large for a kernel stack.
    Join {
        /// A multicast address, with no zone.
        group: Host,
        /// 0 leaves the choice to `route`, or else to the routing tables.
        ifindex: u32,
        route: Option<Handle>,
        flags: JoinFlags,
        terms: Terms = Terms::Bypass,
        qkey: Option<u32>,
        tos: Option<u8>,
        deadline_ms: u32 = DEADLINE_MS,
    }
}
