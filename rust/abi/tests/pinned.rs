// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Numbers and layouts that compiled programs rely on. Lines here may be added, never changed.

use accord_abi::{uapi::*, Cause};
use accord_api::{
    event::{EventType, GidType},
    Counter, IpoibFlag, Kind, State,
};
use std::{collections::BTreeMap, mem::offset_of};

macro_rules! numbers {
    ($($name:ident = $value:literal)*) => {
        $(assert_eq!($name, $value, stringify!($name));)*
    };
}

macro_rules! layout {
    ($type:ident, $size:literal bytes: $($field:ident @ $offset:literal)*) => {
        assert_eq!(size_of::<$type>(), $size, stringify!($type));
        $(assert_eq!(offset_of!($type, $field), $offset, stringify!($type.$field));)*
    };
}

#[test]
fn history_peers_and_metrics() {
    numbers! {
        BIND_REUSEPORT = 16  MAX_RECORDS = 4096  QUERY_PROBE = 1
        ATTR_OUT_HISTORY = 47  ATTR_RECORD_STRIDE = 48  ATTR_OUT_PEERS = 49  ATTR_PEER_STRIDE = 50
        ATTR_OUT_METRICS = 51  ATTR_METRIC_STRIDE = 52
        STAGE_RESOLVE = 0  STAGE_LOCAL = 1  STAGE_PEER = 2  STAGE_BACKOFF = 3  STAGE_CLOSE = 4
        STAGE_UP = 5
        PEER_F_HEARD = 1  PEER_F_SILENT = 2  PEER_F_CM = 4  PEER_F_ACCORD = 8
        METRIC_OBJECTS = 1  METRIC_UPS = 2  METRIC_ENDS = 3  METRIC_BUCKET = 4  METRIC_SUM = 5
        HISTOGRAM_SETUP = 0  HISTOGRAM_PATH_QUERY = 1  HISTOGRAM_JOIN = 2
    }
}

#[test]
fn limits() {
    numbers! {
        ABI_VERSION = 1  MAX_CALLS = 4096  MAX_ATTRS = 32  MAX_LANES = 16  MAX_DATA = 196
        MAX_BACKLOG = 65536  MAX_OBJECTS = 262144  MAX_EVENT = 1024  IOCTL_TYPE = 27
        IOCTL_NR = 172
        MAX_SOURCES = 64  MAX_UNREAD = 4096
    }
}

#[test]
fn attributes() {
    numbers! {
        ATTR_F_MANDATORY = 1  ATTR_F_VALID_OUTPUT = 2  ATTR_LOCAL = 1  ATTR_PEER = 2
        ATTR_DATA = 3  ATTR_QPNS = 4  ATTR_FLAGS = 5  ATTR_PROFILE = 6  ATTR_RECV_MTU = 7
        ATTR_BACKLOG = 8  ATTR_KEY = 9  ATTR_LANES = 10  ATTR_DEADLINE_MS = 11
        ATTR_CM_TIMEOUT = 12  ATTR_CM_RETRIES = 13  ATTR_RESPONDER_RESOURCES = 14
        ATTR_INITIATOR_DEPTH = 15  ATTR_RETRY_COUNT = 16  ATTR_RNR_RETRY_COUNT = 17
        ATTR_ACK_TIMEOUT = 18  ATTR_TOS = 19  ATTR_FLOW_LABEL = 20  ATTR_MTU = 21
        ATTR_EXCHANGE = 22  ATTR_ECE_VENDOR = 23  ATTR_ECE_OPTIONS = 24  ATTR_QKEY = 25
        ATTR_OUT_VERSION = 26  ATTR_OUT_PORTS = 27  ATTR_OUT_COUNTERS = 28  ATTR_OUT_PORT = 29
        ATTR_OUT_EXISTING = 30
        ATTR_ROUTE = 31  ATTR_GROUP = 32  ATTR_IFINDEX = 33  ATTR_TERMS = 34  ATTR_SOURCES = 35
        ATTR_OUT_IPOIB = 36  ATTR_OUT_OBJECTS = 37
        ATTR_PORT_STRIDE = 38  ATTR_OBJECT_STRIDE = 39
        ATTR_KEEPALIVE_MS = 40
        ATTR_PORT_SPACE = 41  ATTR_QP_FLAGS = 42  ATTR_REASON = 43  ATTR_SERVICE_ID = 44
        ATTR_OUT_EVENT = 45  ATTR_DEVICE = 46
    }
}

#[test]
fn objects_and_methods() {
    numbers! {
        OBJECT_MODULE = 1  OBJECT_ENDPOINT = 2  OBJECT_CONN = 3  OBJECT_GROUP = 4
        OBJECT_ROUTE = 5  MODULE_QUERY = 1  ENDPOINT_BIND = 1  ENDPOINT_LISTEN = 2
        ENDPOINT_CONNECT = 3  ENDPOINT_DESTROY = 4  CONN_OFFER = 1  CONN_ACCEPT = 2
        CONN_READY = 3  CONN_REJECT = 4  CONN_NOTIFY = 5  CONN_CLOSE = 6
        MODULE_MONITOR = 2  GROUP_JOIN = 1  GROUP_LEAVE = 2  GROUP_QUERY = 3  ROUTE_RESOLVE = 1
        ROUTE_CLOSE = 2
    }
}

#[test]
fn values() {
    numbers! {
        PROFILE_NATIVE = 0  PROFILE_RFC4755 = 1  PROFILE_RFC4755_LINUX = 2  PROFILE_RDMA_CM = 3
        BIND_DATAGRAM = 1  CONNECT_NO_WAIT = 1  QP_SRQ = 1  FAMILY_ANY = 0  FAMILY_IP = 1
        FAMILY_GID = 2  LINK_INFINIBAND = 1  LINK_ETHERNET = 2  COUNTER_FILES = 0
        COUNTER_ENDPOINTS = 1  COUNTER_CONNS = 2  COUNTER_CM_IDS = 3  COUNTER_ESTABLISHED = 4
        COUNTER_CROSSINGS = 5  COUNTER_RETRIES = 6  COUNTER_REJECTS = 7  COUNTER_TIMEOUTS = 8
        COUNTER_PATH_QUERIES = 9
        JOIN_SEND_ONLY = 1  JOIN_NO_ANNOUNCE = 2  JOIN_RDMA_UDP = 4  TERMS_BYPASS = 0
        TERMS_SHARE = 1  TERMS_EXCLUSIVE = 2  IPOIB_ATTACHED = 1  IPOIB_SHARED = 2
        IPOIB_EXCLUDED = 4  IPOIB_SOCKET = 8  IPOIB_ALIAS = 16  IPOIB_UMCAST = 32
        RESOLVE_ROCE_V1 = 1  COUNTER_GROUPS = 10  COUNTER_ROUTES = 11  COUNTER_REJOINS = 12
        COUNTER_PEERS = 13  COUNTER_ENDINGS = 14  COUNTER_PROBES = 15  COUNTER_LOSSES = 16
        RESOLVE_ROCE_V2 = 2  RESOLVE_FRESH = 4  CONN_F_PEER_MRA = 8
        BIND_REUSEADDR = 2  BIND_IPV4_ONLY = 4  BIND_IPV6_ONLY = 8  DESTROY_KEEP_CONNS = 1
        QP_NO_FLOW_CONTROL = 2  QP_VERBATIM = 4  RESOLVE_ONCE = 8  RESOLVE_NO_SA = 16
        RESOLVE_WAIT = 32  PORT_F_FLUSH = 1  CONN_F_PEER_NO_FLOW_CONTROL = 16
        STATE_ENDED = 0  STATE_BOUND = 1  STATE_LISTENING = 2  STATE_RESOLVING = 3
        STATE_AWAITING_QP = 4  STATE_REQUESTING = 5  STATE_REFUSED = 6  STATE_REPLIED = 7
        STATE_REQUESTED = 8  STATE_ACCEPTED = 9  STATE_UP = 10  STATE_CLOSING = 11
        STATE_RESOLVED = 12  STATE_JOINING = 13  STATE_JOINED = 14  STATE_REJOINING = 15
    }
}

#[test]
fn causes() {
    numbers! {
        CAUSE_NONE = 0  CAUSE_BAD_POINTER = 1  CAUSE_RESERVED = 2  CAUSE_UNKNOWN_METHOD = 3
        CAUSE_UNKNOWN_ATTR = 4  CAUSE_DUPLICATE_ATTR = 5  CAUSE_MISSING_ATTR = 6
        CAUSE_TOO_MANY_ATTRS = 7  CAUSE_BAD_LENGTH = 8  CAUSE_BAD_VALUE = 9
        CAUSE_DATA_TOO_LONG = 10  CAUSE_BUFFER_TOO_SHORT = 11  CAUSE_BAD_HANDLE = 12
        CAUSE_WRONG_STATE = 13  CAUSE_SUPERSEDED = 14  CAUSE_NOT_IN_PROFILE = 15
        CAUSE_QPN_SPENT = 16  CAUSE_NO_MEMORY = 17  CAUSE_TOO_MANY_OBJECTS = 18
        CAUSE_PORT_IN_USE = 32  CAUSE_PRIVILEGED_PORT = 33  CAUSE_NOT_LOCAL = 34  CAUSE_SELF = 35
        CAUSE_NEEDS_ZONE = 36  CAUSE_NO_ROUTE = 37  CAUSE_NO_DEVICE = 38  CAUSE_NO_GID = 39
        CAUSE_PORT_DOWN = 40  CAUSE_NO_NEIGHBOUR = 41  CAUSE_NO_PATH = 42  CAUSE_NO_ANSWER = 64
        CAUSE_NO_LISTENER = 65  CAUSE_PEER_BUSY = 66  CAUSE_PEER_APPLICATION = 67
        CAUSE_PEER_STACK = 68  CAUSE_PEER_CLOSED = 69  CAUSE_PEER_RESTARTED = 70
        CAUSE_PEER_GAVE_UP = 71  CAUSE_CLOSED = 72  CAUSE_UNANSWERED = 73
        CAUSE_DEVICE_REMOVED = 74  CAUSE_SEND_FAILED = 75
        CAUSE_NO_INTERFACE = 43  CAUSE_HOST_GROUP = 44  CAUSE_NEEDS_ADMIN = 45
        CAUSE_USER_LIMIT = 19
        CAUSE_TOO_MANY_SOURCES = 46  CAUSE_GID_CHANGED = 76  CAUSE_NEIGHBOUR_CHANGED = 77
        CAUSE_ROUTE_CHANGED = 78  CAUSE_FABRIC_CHANGED = 79  CAUSE_NO_SA = 80  CAUSE_SA_REFUSED = 81
        CAUSE_SAME_GUID = 82  CAUSE_PEER_SILENT = 83  CAUSE_PEER_LOST = 84
    }
}

#[test]
fn events() {
    numbers! {
        EVENT_NEED_QP = 1  EVENT_REPLIED = 2  EVENT_CALLED = 3  EVENT_REQUEST = 4  EVENT_UP = 5
        EVENT_REJECTED = 6  EVENT_FAILED = 7  EVENT_DOWN = 8  EVENT_MERGED = 9  EVENT_FOUND = 10
        CONN_F_ACTIVE = 1  CONN_F_CROSSED = 2  CONN_F_PEER_SRQ = 4
        EVENT_CHANGED = 11  EVENT_RESOLVED = 12  EVENT_JOINED = 13  EVENT_LOST = 14
        EVENT_REJOINED = 15  EVENT_IPOIB = 16  EVENT_STATE = 17  GID_TYPE_INFINIBAND = 1
        GID_TYPE_ROCE_V1 = 2  GID_TYPE_ROCE_V2 = 3  ROUTE_F_LOCAL = 1  ROUTE_F_VLAN = 2
        ROUTE_F_DEVICE = 4
    }
}

#[test]
fn layouts() {
    layout! {
        ib_accord_attr, 16 bytes:
        id @ 0  flags @ 2  len @ 4  data @ 8
    }
    layout! {
        ib_accord_call, 40 bytes:
        object @ 0  method @ 2  num_attrs @ 4  reserved @ 6  attrs @ 8  handle @ 16  result @ 24
        cause @ 32  bad_attr @ 34  reserved2 @ 36
    }
    layout! {
        ib_accord_batch, 24 bytes:
        calls @ 0  num_calls @ 8  num_done @ 12  reserved @ 16
    }
    layout! {
        ib_accord_addr, 32 bytes:
        family @ 0  pkey @ 2  port @ 4  ifindex @ 8  reserved @ 12  addr @ 16
    }
    layout! {
        ib_accord_port, 96 bytes:
        node_guid @ 0  device @ 8  port_num @ 12  ifindex @ 16  mtu @ 20  link @ 22  state @ 23
        name @ 24  flags @ 88  lid @ 92
    }
    layout! {
        ib_accord_event, 16 bytes:
        object @ 0  type_ @ 2  length @ 4  handle @ 8
    }
    layout! {
        ib_accord_qp_attr, 72 bytes:
        sgid @ 0  dgid @ 16  flow_label @ 32  rq_psn @ 36  sq_psn @ 40  qkey @ 44  pkey_index @ 48
        dlid @ 50  sgid_index @ 52  is_global @ 54  hop_limit @ 55  traffic_class @ 56  sl @ 57
        src_path_bits @ 58  static_rate @ 59  path_mtu @ 60  timeout @ 61  retry_cnt @ 62
        rnr_retry @ 63  max_rd_atomic @ 64  max_dest_rd_atomic @ 65  reserved @ 66
    }
    layout! {
        ib_accord_conn_event, 240 bytes:
        hdr @ 0  endpoint @ 16  key @ 24  other @ 32  local_guid @ 40  peer_guid @ 48  local @ 56
        peer @ 88  qp @ 120  exchange @ 192  flags @ 196  device @ 200  port_num @ 204
        linger_ms @ 208  ece_vendor @ 212  ece_options @ 216  peer_recv_mtu @ 220  cause @ 224
        reason @ 226  lanes @ 228  data_len @ 230  qpns_offset @ 232  data_offset @ 234
        pkey @ 236
    }
    layout! {
        ib_accord_info, 176 bytes:
        handle @ 0  key @ 8  local @ 16  peer @ 48  dgid @ 80  command @ 96  file @ 112  uid @ 116
        pid @ 120  device @ 124  port_num @ 128  ifindex @ 132  local_qpn @ 136  peer_qpn @ 140
        flags @ 144  ipoib @ 148  backlog @ 152  object @ 156  state @ 158  cause @ 160  mlid @ 162
        profile @ 164  terms @ 165  lanes @ 166  obstacle @ 167  age_ms @ 168
    }
    layout! {
        ib_accord_record, 240 bytes:
        info @ 0  time_ms @ 176  stage_ms @ 184  attempts @ 232  last_state @ 236  reason @ 238
    }
    layout! {
        ib_accord_peer, 72 bytes:
        sgid @ 0  dgid @ 16  device @ 32  port_num @ 36  flags @ 40  heard_ms @ 44  rtt_us @ 48
        conns @ 52  queued @ 56  unanswered @ 60  endings @ 64  pkey_index @ 68  reserved @ 70
    }
    layout! {
        ib_accord_metric, 32 bytes:
        value @ 0  bound_us @ 8  device @ 16  port_num @ 20  type_ @ 24  object @ 26  label @ 28
        reserved @ 30
    }
    layout! {
        ib_accord_endpoint_event, 56 bytes:
        hdr @ 0  local @ 16  cause @ 48  reserved @ 50
    }
    layout! {
        ib_accord_group_event, 176 bytes:
        hdr @ 0  group @ 16  local @ 48  qp @ 80  device @ 152  port_num @ 156  ifindex @ 160
        ipoib @ 164  cause @ 168  link @ 170  reserved @ 171
    }
    layout! {
        ib_accord_route_event, 224 bytes:
        hdr @ 0  local @ 16  peer @ 48  next_hop @ 80  qp @ 112  device @ 184  port_num @ 188
        ifindex @ 192  flags @ 196  cause @ 200  vlan @ 202  pkey @ 204  slid @ 206  smac @ 208
        dmac @ 214  gid_type @ 220  reserved @ 221
    }
    layout! {
        ib_accord_state_event, 208 bytes:
        hdr @ 0  time_ms @ 16  missed @ 24  reserved @ 28  info @ 32
    }
}

#[test]
fn every_cause_has_a_variant() {
    for raw in (1..=18).chain(32..=46).chain(64..=81) {
        assert_eq!(Cause::from_raw(raw).map(|cause| cause as u16), Some(raw));
    }
    assert_eq!(
        (Cause::from_raw(0), Cause::from_raw(u16::MAX)),
        (None, None)
    );
}

/// The core's enums are cast to the header's numbers, so each must have all and only those.
#[test]
fn the_core_has_the_headers_numbers() {
    let header = |prefix: &str| {
        let constant = |line: &str| {
            let (name, rest) = line.strip_prefix("pub const ")?.split_once(':')?;
            let name = name.strip_prefix(prefix)?.replace('_', "");
            let number = rest.split_once("= ")?.1.trim_end_matches(';');
            Some((name, number.parse::<u16>().unwrap()))
        };
        let all = include_str!("../uapi.rs").lines().filter_map(constant);
        all.filter(|(name, _)| name != "NONE" && name != "MODULE")
            .collect::<BTreeMap<_, _>>()
    };
    macro_rules! compare {
        ($($type:ident = $prefix:literal)*) => {$(
            let name = |it: &$type| format!("{it:?}").replace("ToSelf", "Self").to_uppercase();
            let ours = $type::ALL.iter().map(|it| (name(it), *it as u16));
            assert_eq!(ours.collect::<BTreeMap<_, _>>(), header($prefix));
        )*};
    }
    compare! {
        Cause = "CAUSE_"  Counter = "COUNTER_"  EventType = "EVENT_"  GidType = "GID_TYPE_"
        IpoibFlag = "IPOIB_"  Kind = "OBJECT_"  State = "STATE_"
    }
}
