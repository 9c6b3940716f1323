// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Address resolution: from an IP address to a device, GIDs and link-layer addresses.

use super::file::{Call, File};
use crate::addr::{Addr, Gid, Host};
use crate::sys::verbs::{ah_attr, mtu_bytes, GidType, QpAttr};
use crate::{error::Error, ffi};
use accord_abi::{uapi::*, Cause};
use std::{fmt, time::Duration};
use zerocopy::FromBytes;

handle! {
    /// An address that is resolved or being resolved, valid until its last event has been returned.
    Route, "The module's handle."
}

/// An Ethernet address.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Mac(pub [u8; 6]);

impl fmt::Display for Mac {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

/// The options of [`Accord::resolve`](crate::Accord::resolve).
#[derive(Clone, Debug, Default)]
pub struct Resolve {
    /// The source address. The default is the routing table's choice.
    pub from: Option<Host>,
    /// Takes a RoCE v1 GID. The default is the type that rdma_cm's `default_roce_mode` names.
    pub roce_v1: bool,
    /// Takes a RoCE v2 GID. This and `roce_v1` exclude each other.
    pub roce_v2: bool,
    /// On InfiniBand, asks the subnet administrator even if the module knows the path.
    pub fresh: bool,
    /// The type of service, or traffic class.
    pub tos: Option<u8>,
    /// From the call until it is resolved.
    pub deadline: Option<Duration>,
}

impl Resolve {
    pub(crate) fn call(&self, peer: Host) -> Call {
        let flags = [
            (self.roce_v1, RESOLVE_ROCE_V1),
            (self.roce_v2, RESOLVE_ROCE_V2),
            (self.fresh, RESOLVE_FRESH),
        ];
        Call::new(OBJECT_ROUTE, ROUTE_RESOLVE, 0)
            .addr(ATTR_PEER, Addr::new(peer, 0))
            .source(self.from)
            .flags(&flags)
            .optional(ATTR_TOS, self.tos)
            .deadline(self.deadline)
    }
}

impl File {
    /// The device, the port and the P_Key index of one of our own addresses.
    pub(crate) fn locate(&self, local: Host) -> Option<(u32, u8, u16)> {
        let mut call = Call::new(OBJECT_ROUTE, ROUTE_RESOLVE, 0)
            .addr(ATTR_PEER, Addr::new(local, 0))
            .source(Some(local))
            .number(ATTR_FLAGS, RESOLVE_ONCE | RESOLVE_NO_SA)
            .buffer(ATTR_OUT_EVENT, vec![0; size_of::<ib_accord_route_event>()]);
        self.call(&mut call).ok()?;
        let raw = ib_accord_route_event::read_from_bytes(call.out_bytes(ATTR_OUT_EVENT)).ok()?;
        (raw.gid_type != 0).then_some((raw.device, raw.port_num as u8, raw.qp.pkey_index))
    }
}

/// The way to a peer. After a failure, it has what the stages before that found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Path {
    /// The handle.
    pub route: Route,
    /// The caller's [own pointer](crate::Accord::set_user_data).
    pub user_data: u64,
    /// The source address.
    pub local: Host,
    /// The peer.
    pub peer: Host,
    /// The gateway, or else the peer.
    pub next_hop: Host,
    /// Whether the peer's address is in this namespace.
    pub is_local: bool,
    /// The interface, or 0.
    pub ifindex: u32,
    /// The [device](crate::Port::device) and its port.
    pub port: Option<(u32, u8)>,
    /// The type of the source GID, once one is found.
    pub gid_type: Option<GidType>,
    /// The address attributes, `pkey_index`, `path_mtu` and `timeout`.
    pub qp: QpAttr,
    /// The interface's Ethernet address.
    pub smac: Option<Mac>,
    /// The next hop's.
    pub dmac: Option<Mac>,
    /// The VLAN id.
    pub vlan: Option<u16>,
    /// The partition.
    pub pkey: u16,
    /// Our LID, on InfiniBand.
    pub slid: u16,
    /// The stage that failed, or what has changed.
    pub cause: Option<Cause>,
}

impl Path {
    pub(crate) fn decode(raw: &ib_accord_route_event) -> Self {
        let flag = |flag| raw.flags & flag != 0;
        let mac = |mac| (mac != [0; 6]).then_some(Mac(mac));
        Self {
            route: Route(raw.hdr.handle),
            user_data: 0,
            local: Addr::from_raw(raw.local).host,
            peer: Addr::from_raw(raw.peer).host,
            next_hop: Addr::from_raw(raw.next_hop).host,
            is_local: flag(ROUTE_F_LOCAL),
            ifindex: raw.ifindex,
            port: flag(ROUTE_F_DEVICE).then_some((raw.device, raw.port_num as u8)),
            gid_type: match raw.gid_type {
                GID_TYPE_INFINIBAND => Some(GidType::InfiniBand),
                GID_TYPE_ROCE_V1 => Some(GidType::RoceV1),
                GID_TYPE_ROCE_V2 => Some(GidType::RoceV2),
                _ => None,
            },
            qp: raw.qp,
            smac: mac(raw.smac),
            dmac: mac(raw.dmac),
            vlan: flag(ROUTE_F_VLAN).then_some(raw.vlan),
            pkey: raw.pkey,
            slid: raw.slid,
            cause: Cause::from_raw(raw.cause),
        }
    }

    /// Our GID. Its index is `qp.sgid_index`.
    pub fn sgid(&self) -> Gid {
        Gid(self.qp.sgid)
    }

    /// The peer's GID.
    pub fn dgid(&self) -> Gid {
        Gid(self.qp.dgid)
    }

    /// The path MTU, in bytes.
    pub fn mtu(&self) -> usize {
        mtu_bytes(&self.qp)
    }

    /// The argument of `ibv_create_ah`, and the `ah_attr` of `ibv_modify_qp`.
    pub fn ah_attr(&self) -> ffi::ibv_ah_attr {
        ah_attr(&self.qp, self.port.map_or(0, |(_, port_num)| port_num))
    }

    /// Why it failed or no longer holds, with what to check.
    pub fn error(&self) -> Error {
        Error::of_event(None, self.cause).involving([self.local, self.peer])
    }
}
