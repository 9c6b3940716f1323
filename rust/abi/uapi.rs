// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The numbers and layouts of `include/uapi/rdma/ib_accord.h`. Made by `scripts/gen-uapi`.

#![allow(missing_docs, non_camel_case_types)]

use zerocopy_derive::{FromBytes, Immutable, IntoBytes, KnownLayout};

pub const ABI_VERSION: u32 = 1;
pub const MAX_CALLS: usize = 4096;
pub const MAX_ATTRS: usize = 32;
pub const MAX_LANES: usize = 16;
pub const MAX_DATA: usize = 196;
pub const MAX_BACKLOG: usize = 65536;
pub const MAX_OBJECTS: usize = 262144;
pub const MAX_SOURCES: usize = 64;
pub const MAX_UNREAD: usize = 4096;
pub const MAX_RECORDS: usize = 4096;
pub const MAX_EVENT: usize = 1024;
pub const IOCTL_TYPE: u32 = 27;
pub const IOCTL_NR: u32 = 172;
pub const ATTR_F_MANDATORY: u16 = 1;
pub const ATTR_F_VALID_OUTPUT: u16 = 2;

#[repr(C, align(8))]
#[derive(
    Clone, Copy, Debug, Default, Eq, PartialEq, FromBytes, Immutable, IntoBytes, KnownLayout,
)]
pub struct ib_accord_attr {
    pub id: u16,
    pub flags: u16,
    pub len: u32,
    pub data: u64,
}

#[repr(C, align(8))]
#[derive(
    Clone, Copy, Debug, Default, Eq, PartialEq, FromBytes, Immutable, IntoBytes, KnownLayout,
)]
pub struct ib_accord_call {
    pub object: u16,
    pub method: u16,
    pub num_attrs: u16,
    pub reserved: u16,
    pub attrs: u64,
    pub handle: u64,
    pub result: u64,
    pub cause: u16,
    pub bad_attr: u16,
    pub reserved2: u32,
}

#[repr(C, align(8))]
#[derive(
    Clone, Copy, Debug, Default, Eq, PartialEq, FromBytes, Immutable, IntoBytes, KnownLayout,
)]
pub struct ib_accord_batch {
    pub calls: u64,
    pub num_calls: u32,
    pub num_done: u32,
    pub reserved: u64,
}

pub const OBJECT_MODULE: u16 = 1;
pub const OBJECT_ENDPOINT: u16 = 2;
pub const OBJECT_CONN: u16 = 3;
pub const OBJECT_GROUP: u16 = 4;
pub const OBJECT_ROUTE: u16 = 5;
pub const MODULE_QUERY: u16 = 1;
pub const MODULE_MONITOR: u16 = 2;
pub const ENDPOINT_BIND: u16 = 1;
pub const ENDPOINT_LISTEN: u16 = 2;
pub const ENDPOINT_CONNECT: u16 = 3;
pub const ENDPOINT_DESTROY: u16 = 4;
pub const CONN_OFFER: u16 = 1;
pub const CONN_ACCEPT: u16 = 2;
pub const CONN_READY: u16 = 3;
pub const CONN_REJECT: u16 = 4;
pub const CONN_NOTIFY: u16 = 5;
pub const CONN_CLOSE: u16 = 6;
pub const GROUP_JOIN: u16 = 1;
pub const GROUP_LEAVE: u16 = 2;
pub const GROUP_QUERY: u16 = 3;
pub const ROUTE_RESOLVE: u16 = 1;
pub const ROUTE_CLOSE: u16 = 2;
pub const ATTR_LOCAL: u16 = 1;
pub const ATTR_PEER: u16 = 2;
pub const ATTR_DATA: u16 = 3;
pub const ATTR_QPNS: u16 = 4;
pub const ATTR_FLAGS: u16 = 5;
pub const ATTR_PROFILE: u16 = 6;
pub const ATTR_RECV_MTU: u16 = 7;
pub const ATTR_BACKLOG: u16 = 8;
pub const ATTR_KEY: u16 = 9;
pub const ATTR_LANES: u16 = 10;
pub const ATTR_DEADLINE_MS: u16 = 11;
pub const ATTR_CM_TIMEOUT: u16 = 12;
pub const ATTR_CM_RETRIES: u16 = 13;
pub const ATTR_RESPONDER_RESOURCES: u16 = 14;
pub const ATTR_INITIATOR_DEPTH: u16 = 15;
pub const ATTR_RETRY_COUNT: u16 = 16;
pub const ATTR_RNR_RETRY_COUNT: u16 = 17;
pub const ATTR_ACK_TIMEOUT: u16 = 18;
pub const ATTR_TOS: u16 = 19;
pub const ATTR_FLOW_LABEL: u16 = 20;
pub const ATTR_MTU: u16 = 21;
pub const ATTR_EXCHANGE: u16 = 22;
pub const ATTR_ECE_VENDOR: u16 = 23;
pub const ATTR_ECE_OPTIONS: u16 = 24;
pub const ATTR_QKEY: u16 = 25;
pub const ATTR_OUT_VERSION: u16 = 26;
pub const ATTR_OUT_PORTS: u16 = 27;
pub const ATTR_OUT_COUNTERS: u16 = 28;
pub const ATTR_OUT_PORT: u16 = 29;
pub const ATTR_OUT_EXISTING: u16 = 30;
pub const ATTR_ROUTE: u16 = 31;
pub const ATTR_GROUP: u16 = 32;
pub const ATTR_IFINDEX: u16 = 33;
pub const ATTR_TERMS: u16 = 34;
pub const ATTR_SOURCES: u16 = 35;
pub const ATTR_OUT_IPOIB: u16 = 36;
pub const ATTR_OUT_OBJECTS: u16 = 37;
pub const ATTR_PORT_STRIDE: u16 = 38;
pub const ATTR_OBJECT_STRIDE: u16 = 39;
pub const ATTR_KEEPALIVE_MS: u16 = 40;
pub const ATTR_PORT_SPACE: u16 = 41;
pub const ATTR_QP_FLAGS: u16 = 42;
pub const ATTR_REASON: u16 = 43;
pub const ATTR_SERVICE_ID: u16 = 44;
pub const ATTR_OUT_EVENT: u16 = 45;
pub const ATTR_DEVICE: u16 = 46;
pub const ATTR_OUT_HISTORY: u16 = 47;
pub const ATTR_RECORD_STRIDE: u16 = 48;
pub const ATTR_OUT_PEERS: u16 = 49;
pub const ATTR_PEER_STRIDE: u16 = 50;
pub const ATTR_OUT_METRICS: u16 = 51;
pub const ATTR_METRIC_STRIDE: u16 = 52;
pub const QUERY_PROBE: u32 = 1;
pub const PROFILE_NATIVE: u32 = 0;
pub const PROFILE_RFC4755: u32 = 1;
pub const PROFILE_RFC4755_LINUX: u32 = 2;
pub const PROFILE_RDMA_CM: u32 = 3;
pub const BIND_DATAGRAM: u32 = 1;
pub const BIND_REUSEADDR: u32 = 2;
pub const BIND_IPV4_ONLY: u32 = 4;
pub const BIND_IPV6_ONLY: u32 = 8;
pub const BIND_REUSEPORT: u32 = 16;
pub const DESTROY_KEEP_CONNS: u32 = 1;
pub const CONNECT_NO_WAIT: u32 = 1;
pub const QP_SRQ: u32 = 1;
pub const QP_NO_FLOW_CONTROL: u32 = 2;
pub const QP_VERBATIM: u32 = 4;
pub const JOIN_SEND_ONLY: u32 = 1;
pub const JOIN_NO_ANNOUNCE: u32 = 2;
pub const JOIN_RDMA_UDP: u32 = 4;
pub const TERMS_BYPASS: u8 = 0;
pub const TERMS_SHARE: u8 = 1;
pub const TERMS_EXCLUSIVE: u8 = 2;
pub const IPOIB_ATTACHED: u32 = 1;
pub const IPOIB_SHARED: u32 = 2;
pub const IPOIB_EXCLUDED: u32 = 4;
pub const IPOIB_SOCKET: u32 = 8;
pub const IPOIB_ALIAS: u32 = 16;
pub const IPOIB_UMCAST: u32 = 32;
pub const RESOLVE_ROCE_V1: u32 = 1;
pub const RESOLVE_ROCE_V2: u32 = 2;
pub const RESOLVE_FRESH: u32 = 4;
pub const RESOLVE_ONCE: u32 = 8;
pub const RESOLVE_NO_SA: u32 = 16;
pub const RESOLVE_WAIT: u32 = 32;
pub const FAMILY_ANY: u16 = 0;
pub const FAMILY_IP: u16 = 1;
pub const FAMILY_GID: u16 = 2;

#[repr(C)]
#[derive(
    Clone, Copy, Debug, Default, Eq, PartialEq, FromBytes, Immutable, IntoBytes, KnownLayout,
)]
pub struct ib_accord_addr {
    pub family: u16,
    pub pkey: u16,
    pub port: u32,
    pub ifindex: u32,
    pub reserved: u32,
    pub addr: [u8; 16usize],
}

pub const LINK_INFINIBAND: u8 = 1;
pub const LINK_ETHERNET: u8 = 2;
pub const PORT_F_FLUSH: u32 = 1;

#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, Eq, PartialEq, FromBytes, Immutable, IntoBytes, KnownLayout)]
pub struct ib_accord_port {
    pub node_guid: u64,
    pub device: u32,
    pub port_num: u32,
    pub ifindex: u32,
    pub mtu: u16,
    pub link: u8,
    pub state: u8,
    pub name: [u8; 64usize],
    pub flags: u32,
    pub lid: u16,
    pub reserved: u16,
}

pub const COUNTER_FILES: u32 = 0;
pub const COUNTER_ENDPOINTS: u32 = 1;
pub const COUNTER_CONNS: u32 = 2;
pub const COUNTER_CM_IDS: u32 = 3;
pub const COUNTER_ESTABLISHED: u32 = 4;
pub const COUNTER_CROSSINGS: u32 = 5;
pub const COUNTER_RETRIES: u32 = 6;
pub const COUNTER_REJECTS: u32 = 7;
pub const COUNTER_TIMEOUTS: u32 = 8;
pub const COUNTER_PATH_QUERIES: u32 = 9;
pub const COUNTER_GROUPS: u32 = 10;
pub const COUNTER_ROUTES: u32 = 11;
pub const COUNTER_REJOINS: u32 = 12;
pub const COUNTER_PEERS: u32 = 13;
pub const COUNTER_ENDINGS: u32 = 14;
pub const COUNTER_PROBES: u32 = 15;
pub const COUNTER_LOSSES: u32 = 16;
pub const STATE_ENDED: u16 = 0;
pub const STATE_BOUND: u16 = 1;
pub const STATE_LISTENING: u16 = 2;
pub const STATE_RESOLVING: u16 = 3;
pub const STATE_AWAITING_QP: u16 = 4;
pub const STATE_REQUESTING: u16 = 5;
pub const STATE_REFUSED: u16 = 6;
pub const STATE_REPLIED: u16 = 7;
pub const STATE_REQUESTED: u16 = 8;
pub const STATE_ACCEPTED: u16 = 9;
pub const STATE_UP: u16 = 10;
pub const STATE_CLOSING: u16 = 11;
pub const STATE_RESOLVED: u16 = 12;
pub const STATE_JOINING: u16 = 13;
pub const STATE_JOINED: u16 = 14;
pub const STATE_REJOINING: u16 = 15;

#[repr(C, align(8))]
#[derive(
    Clone, Copy, Debug, Default, Eq, PartialEq, FromBytes, Immutable, IntoBytes, KnownLayout,
)]
pub struct ib_accord_info {
    pub handle: u64,
    pub key: u64,
    pub local: ib_accord_addr,
    pub peer: ib_accord_addr,
    pub dgid: [u8; 16usize],
    pub command: [u8; 16usize],
    pub file: u32,
    pub uid: u32,
    pub pid: u32,
    pub device: u32,
    pub port_num: u32,
    pub ifindex: u32,
    pub local_qpn: u32,
    pub peer_qpn: u32,
    pub flags: u32,
    pub ipoib: u32,
    pub backlog: u32,
    pub object: u16,
    pub state: u16,
    pub cause: u16,
    pub mlid: u16,
    pub profile: u8,
    pub terms: u8,
    pub lanes: u8,
    pub obstacle: u8,
    pub age_ms: u64,
}

pub const STAGE_RESOLVE: u16 = 0;
pub const STAGE_LOCAL: u16 = 1;
pub const STAGE_PEER: u16 = 2;
pub const STAGE_BACKOFF: u16 = 3;
pub const STAGE_CLOSE: u16 = 4;
pub const STAGE_UP: u16 = 5;

#[repr(C, align(8))]
#[derive(
    Clone, Copy, Debug, Default, Eq, PartialEq, FromBytes, Immutable, IntoBytes, KnownLayout,
)]
pub struct ib_accord_record {
    pub info: ib_accord_info,
    pub time_ms: u64,
    pub stage_ms: [u64; 6usize],
    pub attempts: u32,
    pub last_state: u16,
    pub reason: u16,
}

pub const PEER_F_HEARD: u32 = 1;
pub const PEER_F_SILENT: u32 = 2;
pub const PEER_F_CM: u32 = 4;
pub const PEER_F_ACCORD: u32 = 8;

#[repr(C)]
#[derive(
    Clone, Copy, Debug, Default, Eq, PartialEq, FromBytes, Immutable, IntoBytes, KnownLayout,
)]
pub struct ib_accord_peer {
    pub sgid: [u8; 16usize],
    pub dgid: [u8; 16usize],
    pub device: u32,
    pub port_num: u32,
    pub flags: u32,
    pub heard_ms: u32,
    pub rtt_us: u32,
    pub conns: u32,
    pub queued: u32,
    pub unanswered: u32,
    pub endings: u32,
    pub pkey_index: u16,
    pub reserved: u16,
}

pub const METRIC_OBJECTS: u16 = 1;
pub const METRIC_UPS: u16 = 2;
pub const METRIC_ENDS: u16 = 3;
pub const METRIC_BUCKET: u16 = 4;
pub const METRIC_SUM: u16 = 5;
pub const HISTOGRAM_SETUP: u16 = 0;
pub const HISTOGRAM_PATH_QUERY: u16 = 1;
pub const HISTOGRAM_JOIN: u16 = 2;

#[repr(C, align(8))]
#[derive(
    Clone, Copy, Debug, Default, Eq, PartialEq, FromBytes, Immutable, IntoBytes, KnownLayout,
)]
pub struct ib_accord_metric {
    pub value: u64,
    pub bound_us: u64,
    pub device: u32,
    pub port_num: u32,
    pub type_: u16,
    pub object: u16,
    pub label: u16,
    pub reserved: u16,
}

pub const CAUSE_NONE: u16 = 0;
pub const CAUSE_BAD_POINTER: u16 = 1;
pub const CAUSE_RESERVED: u16 = 2;
pub const CAUSE_UNKNOWN_METHOD: u16 = 3;
pub const CAUSE_UNKNOWN_ATTR: u16 = 4;
pub const CAUSE_DUPLICATE_ATTR: u16 = 5;
pub const CAUSE_MISSING_ATTR: u16 = 6;
pub const CAUSE_TOO_MANY_ATTRS: u16 = 7;
pub const CAUSE_BAD_LENGTH: u16 = 8;
pub const CAUSE_BAD_VALUE: u16 = 9;
pub const CAUSE_DATA_TOO_LONG: u16 = 10;
pub const CAUSE_BUFFER_TOO_SHORT: u16 = 11;
pub const CAUSE_BAD_HANDLE: u16 = 12;
pub const CAUSE_WRONG_STATE: u16 = 13;
pub const CAUSE_SUPERSEDED: u16 = 14;
pub const CAUSE_NOT_IN_PROFILE: u16 = 15;
pub const CAUSE_QPN_SPENT: u16 = 16;
pub const CAUSE_NO_MEMORY: u16 = 17;
pub const CAUSE_TOO_MANY_OBJECTS: u16 = 18;
pub const CAUSE_USER_LIMIT: u16 = 19;
pub const CAUSE_PORT_IN_USE: u16 = 32;
pub const CAUSE_PRIVILEGED_PORT: u16 = 33;
pub const CAUSE_NOT_LOCAL: u16 = 34;
pub const CAUSE_SELF: u16 = 35;
pub const CAUSE_NEEDS_ZONE: u16 = 36;
pub const CAUSE_NO_ROUTE: u16 = 37;
pub const CAUSE_NO_DEVICE: u16 = 38;
pub const CAUSE_NO_GID: u16 = 39;
pub const CAUSE_PORT_DOWN: u16 = 40;
pub const CAUSE_NO_NEIGHBOUR: u16 = 41;
pub const CAUSE_NO_PATH: u16 = 42;
pub const CAUSE_NO_INTERFACE: u16 = 43;
pub const CAUSE_HOST_GROUP: u16 = 44;
pub const CAUSE_NEEDS_ADMIN: u16 = 45;
pub const CAUSE_TOO_MANY_SOURCES: u16 = 46;
pub const CAUSE_NO_ANSWER: u16 = 64;
pub const CAUSE_NO_LISTENER: u16 = 65;
pub const CAUSE_PEER_BUSY: u16 = 66;
pub const CAUSE_PEER_APPLICATION: u16 = 67;
pub const CAUSE_PEER_STACK: u16 = 68;
pub const CAUSE_PEER_CLOSED: u16 = 69;
pub const CAUSE_PEER_RESTARTED: u16 = 70;
pub const CAUSE_PEER_GAVE_UP: u16 = 71;
pub const CAUSE_CLOSED: u16 = 72;
pub const CAUSE_UNANSWERED: u16 = 73;
pub const CAUSE_DEVICE_REMOVED: u16 = 74;
pub const CAUSE_SEND_FAILED: u16 = 75;
pub const CAUSE_GID_CHANGED: u16 = 76;
pub const CAUSE_NEIGHBOUR_CHANGED: u16 = 77;
pub const CAUSE_ROUTE_CHANGED: u16 = 78;
pub const CAUSE_FABRIC_CHANGED: u16 = 79;
pub const CAUSE_NO_SA: u16 = 80;
pub const CAUSE_SA_REFUSED: u16 = 81;
pub const CAUSE_SAME_GUID: u16 = 82;
pub const CAUSE_PEER_SILENT: u16 = 83;
pub const CAUSE_PEER_LOST: u16 = 84;
pub const EVENT_NEED_QP: u16 = 1;
pub const EVENT_REPLIED: u16 = 2;
pub const EVENT_CALLED: u16 = 3;
pub const EVENT_REQUEST: u16 = 4;
pub const EVENT_UP: u16 = 5;
pub const EVENT_REJECTED: u16 = 6;
pub const EVENT_FAILED: u16 = 7;
pub const EVENT_DOWN: u16 = 8;
pub const EVENT_MERGED: u16 = 9;
pub const EVENT_FOUND: u16 = 10;
pub const EVENT_CHANGED: u16 = 11;
pub const EVENT_RESOLVED: u16 = 12;
pub const EVENT_JOINED: u16 = 13;
pub const EVENT_LOST: u16 = 14;
pub const EVENT_REJOINED: u16 = 15;
pub const EVENT_IPOIB: u16 = 16;
pub const EVENT_STATE: u16 = 17;

#[repr(C, align(8))]
#[derive(
    Clone, Copy, Debug, Default, Eq, PartialEq, FromBytes, Immutable, IntoBytes, KnownLayout,
)]
pub struct ib_accord_event {
    pub object: u16,
    pub type_: u16,
    pub length: u32,
    pub handle: u64,
}

#[repr(C)]
#[derive(
    Clone, Copy, Debug, Default, Eq, PartialEq, FromBytes, Immutable, IntoBytes, KnownLayout,
)]
pub struct ib_accord_qp_attr {
    pub sgid: [u8; 16usize],
    pub dgid: [u8; 16usize],
    pub flow_label: u32,
    pub rq_psn: u32,
    pub sq_psn: u32,
    pub qkey: u32,
    pub pkey_index: u16,
    pub dlid: u16,
    pub sgid_index: u16,
    pub is_global: u8,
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
    pub reserved: [u8; 6usize],
}

pub const CONN_F_ACTIVE: u32 = 1;
pub const CONN_F_CROSSED: u32 = 2;
pub const CONN_F_PEER_SRQ: u32 = 4;
pub const CONN_F_PEER_MRA: u32 = 8;
pub const CONN_F_PEER_NO_FLOW_CONTROL: u32 = 16;

#[repr(C, align(8))]
#[derive(
    Clone, Copy, Debug, Default, Eq, PartialEq, FromBytes, Immutable, IntoBytes, KnownLayout,
)]
pub struct ib_accord_conn_event {
    pub hdr: ib_accord_event,
    pub endpoint: u64,
    pub key: u64,
    pub other: u64,
    pub local_guid: u64,
    pub peer_guid: u64,
    pub local: ib_accord_addr,
    pub peer: ib_accord_addr,
    pub qp: ib_accord_qp_attr,
    pub exchange: u32,
    pub flags: u32,
    pub device: u32,
    pub port_num: u32,
    pub linger_ms: u32,
    pub ece_vendor: u32,
    pub ece_options: u32,
    pub peer_recv_mtu: u32,
    pub cause: u16,
    pub reason: u16,
    pub lanes: u16,
    pub data_len: u16,
    pub qpns_offset: u16,
    pub data_offset: u16,
    pub pkey: u16,
    pub reserved: u16,
}

#[repr(C)]
#[derive(
    Clone, Copy, Debug, Default, Eq, PartialEq, FromBytes, Immutable, IntoBytes, KnownLayout,
)]
pub struct ib_accord_endpoint_event {
    pub hdr: ib_accord_event,
    pub local: ib_accord_addr,
    pub cause: u16,
    pub reserved: [u16; 3usize],
}

#[repr(C)]
#[derive(
    Clone, Copy, Debug, Default, Eq, PartialEq, FromBytes, Immutable, IntoBytes, KnownLayout,
)]
pub struct ib_accord_group_event {
    pub hdr: ib_accord_event,
    pub group: ib_accord_addr,
    pub local: ib_accord_addr,
    pub qp: ib_accord_qp_attr,
    pub device: u32,
    pub port_num: u32,
    pub ifindex: u32,
    pub ipoib: u32,
    pub cause: u16,
    pub link: u8,
    pub reserved: [u8; 5usize],
}

pub const GID_TYPE_INFINIBAND: u8 = 1;
pub const GID_TYPE_ROCE_V1: u8 = 2;
pub const GID_TYPE_ROCE_V2: u8 = 3;
pub const ROUTE_F_LOCAL: u32 = 1;
pub const ROUTE_F_VLAN: u32 = 2;
pub const ROUTE_F_DEVICE: u32 = 4;

#[repr(C)]
#[derive(
    Clone, Copy, Debug, Default, Eq, PartialEq, FromBytes, Immutable, IntoBytes, KnownLayout,
)]
pub struct ib_accord_route_event {
    pub hdr: ib_accord_event,
    pub local: ib_accord_addr,
    pub peer: ib_accord_addr,
    pub next_hop: ib_accord_addr,
    pub qp: ib_accord_qp_attr,
    pub device: u32,
    pub port_num: u32,
    pub ifindex: u32,
    pub flags: u32,
    pub cause: u16,
    pub vlan: u16,
    pub pkey: u16,
    pub slid: u16,
    pub smac: [u8; 6usize],
    pub dmac: [u8; 6usize],
    pub gid_type: u8,
    pub reserved: [u8; 3usize],
}

#[repr(C, align(8))]
#[derive(
    Clone, Copy, Debug, Default, Eq, PartialEq, FromBytes, Immutable, IntoBytes, KnownLayout,
)]
pub struct ib_accord_state_event {
    pub hdr: ib_accord_event,
    pub time_ms: u64,
    pub missed: u32,
    pub reserved: u32,
    pub info: ib_accord_info,
}
