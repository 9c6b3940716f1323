// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a caller is told. In the details, what is not known yet is zero.

use crate::{
    addr::{Addr, Host},
    cause::Cause,
    numbered::numbered,
    object::{ConnFlags, Handle, Info, IpoibFlags, Owner, PortId},
};
use accord_proto::Qpns;

/// How many changes of state may wait for a monitor.
pub const MAX_UNREAD: usize = 4096;

numbered! {
    /// What has happened.
    #[allow(missing_docs)]
    EventType:
    NeedQp = 1,
    Replied = 2,
    Called = 3,
    Request = 4,
    Up = 5,
    Rejected = 6,
    Failed = 7,
    Down = 8,
    Merged = 9,
    Found = 10,
    Changed = 11,
    Resolved = 12,
    Joined = 13,
    Lost = 14,
    Rejoined = 15,
    Ipoib = 16,
    State = 17,
}

numbered! {
    /// How a GID's packets are framed.
    #[allow(missing_docs)]
    GidType:
    Infiniband = 1,
    RoceV1 = 2,
    RoceV2 = 3,
}

/// An event of an object, or for a monitor.
#[allow(missing_docs)]
pub struct Event<'a> {
    pub type_: EventType,
    /// None for a monitor.
    pub handle: Handle,
    pub cause: Option<Cause>,
    pub details: Details<'a>,
}

/// What goes with an event, by the type of its object.
#[allow(missing_docs, clippy::large_enum_variant)]
pub enum Details<'a> {
    Endpoint { local: Addr },
    Conn(ConnDetails<'a>),
    Group(GroupDetails),
    Route(RouteDetails),
    Change(Change, Owner),
}

/// What a QP or an address handle is to be given, in the encodings of the verbs.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct QpAttr {
    pub sgid: [u8; 16],
    pub dgid: [u8; 16],
    pub flow_label: u32,
    pub rq_psn: u32,
    pub sq_psn: u32,
    pub qkey: u32,
    pub pkey_index: u16,
    pub dlid: u16,
    /// Only a QP of the kernel needs this. For user space the RDMA core looks it up.
    pub dmac: [u8; 6],
    pub sgid_index: u16,
    pub is_global: bool,
    pub hop_limit: u8,
    pub traffic_class: u8,
    pub sl: u8,
    pub src_path_bits: u8,
    pub static_rate: u8,
    pub path_mtu: u8,
    pub timeout: u8,
    pub retry_cnt: u8,
    pub rnr_retry: u8,
    pub max_rd_atomic: u8,
    pub max_dest_rd_atomic: u8,
}

/// Of a connection.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct ConnDetails<'a> {
    pub endpoint: Handle,
    pub key: u64,
    /// What it has been merged into.
    pub other: Handle,
    pub local_guid: u64,
    pub peer_guid: u64,
    pub local: Addr,
    pub peer: Addr,
    pub qp: QpAttr,
    /// The answer to a prompt repeats this.
    pub exchange: u32,
    pub flags: ConnFlags,
    pub port: PortId,
    pub pkey: u16,
    /// For how long the numbers of spent QPs must not be used again.
    pub linger_ms: u32,
    pub ece_vendor: u32,
    pub ece_options: u32,
    pub peer_recv_mtu: u32,
    /// Of the last REJ, or the status of a SIDR_REP.
    pub reason: u16,
    pub lanes: u8,
    /// Ours, and the peer's.
    pub qpns: [Qpns; 2],
    pub data: &'a [u8],
}

impl ConnDetails<'_> {
    /// A copy that borrows nothing.
    pub fn without_data(&self) -> ConnDetails<'static> {
        ConnDetails { data: &[], ..*self }
    }
}

/// Of a group.
#[allow(missing_docs)]
pub struct GroupDetails {
    pub group: Host,
    /// The interface's address of the group's family, if any.
    pub local: Host,
    pub qp: QpAttr,
    pub port: PortId,
    pub ifindex: u32,
    pub ipoib: IpoibFlags,
    pub is_roce: bool,
}

/// Of a route.
#[allow(missing_docs)]
pub struct RouteDetails {
    pub local: Host,
    pub peer: Host,
    /// The gateway, or else the peer.
    pub next_hop: Host,
    pub qp: QpAttr,
    pub port: Option<PortId>,
    pub ifindex: u32,
    /// Whether the peer is in the same namespace.
    pub is_local: bool,
    pub vlan: Option<u16>,
    pub pkey: u16,
    pub slid: u16,
    pub smac: [u8; 6],
    pub dmac: [u8; 6],
    pub gid_type: Option<GidType>,
}

/// An object has entered a state.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Change {
    pub info: Info,
    /// Of the monotonic clock.
    pub time_ms: u64,
    /// How many changes before this one found no room.
    pub missed: u32,
}
