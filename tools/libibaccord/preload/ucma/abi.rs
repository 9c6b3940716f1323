// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The numbers and layouts of the kernel's `rdma/rdma_user_cm.h`.

use super::Sockaddr;
use zerocopy::{network_endian as be, FromZeros};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

pub const CREATE_ID: u32 = 0;
pub const DESTROY_ID: u32 = 1;
pub const BIND_IP: u32 = 2;
pub const RESOLVE_IP: u32 = 3;
pub const RESOLVE_ROUTE: u32 = 4;
pub const QUERY_ROUTE: u32 = 5;
pub const CONNECT: u32 = 6;
pub const LISTEN: u32 = 7;
pub const ACCEPT: u32 = 8;
pub const REJECT: u32 = 9;
pub const DISCONNECT: u32 = 10;
pub const INIT_QP_ATTR: u32 = 11;
pub const GET_EVENT: u32 = 12;
pub const SET_OPTION: u32 = 14;
pub const NOTIFY: u32 = 15;
pub const JOIN_IP_MCAST: u32 = 16;
pub const LEAVE_MCAST: u32 = 17;
pub const MIGRATE_ID: u32 = 18;
pub const QUERY: u32 = 19;
pub const BIND: u32 = 20;
pub const RESOLVE_ADDR: u32 = 21;
pub const JOIN_MCAST: u32 = 22;
pub const WRITE_CM_EVENT: u32 = 24;

pub const PS_IPOIB: u16 = 0x0002;
pub const PS_TCP: u16 = 0x0106;
pub const PS_UDP: u16 = 0x0111;
pub const PS_IB: u16 = 0x013f;
pub const UDP_QKEY: u32 = 0x0123_4567;
pub const QPT_RC: u8 = 2;

/// A level and a name.
pub const OPTION_TOS: (u32, u32) = (0, 0);
pub const OPTION_REUSEADDR: (u32, u32) = (0, 1);
pub const OPTION_AFONLY: (u32, u32) = (0, 2);
pub const OPTION_ACK_TIMEOUT: (u32, u32) = (0, 3);
pub const OPTION_IB_PATH: (u32, u32) = (1, 1);

/// The flags of a path that is for the CM, the primary one, and for both directions.
pub const PATH_FLAGS: u32 = 0b10_1011;

pub const QPS_INIT: u32 = 1;
pub const QPS_RTR: u32 = 2;
pub const QPS_RTS: u32 = 3;
pub const QPS_ERR: u32 = 6;

/// `enum rdma_cm_event_type`.
#[derive(Clone, Copy)]
pub enum Kind {
    AddrResolved = 0,
    AddrError = 1,
    RouteResolved = 2,
    RouteError = 3,
    ConnectRequest = 4,
    ConnectResponse = 5,
    ConnectError = 6,
    Unreachable = 7,
    Rejected = 8,
    Established = 9,
    Disconnected = 10,
    DeviceRemoval = 11,
    MulticastJoin = 12,
    MulticastError = 13,
    TimewaitExit = 15,
    User = 18,
    Internal = 19,
}

macro_rules! layouts {
    ($($name:ident = $size:literal { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
        #[repr(C)]
        pub struct $name {
            $(pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self::new_zeroed()
            }
        }

        const _: () = assert!(size_of::<$name>() == $size);
    )*};
}

layouts! {
    Header = 8 { cmd: u32, in_len: u16, out_len: u16 }

    CreateId = 24 { uid: u64, response: u64, space: u16, qp_type: u8, reserved: [u8; 5] }
    // Destroy, leave, migrate, query and init_qp_attr.
    Question = 16 { response: u64, id: u32, argument: u32 }
    // Resolve_route, listen and notify.
    Order = 8 { id: u32, argument: u32 }
    Bind = 136 { id: u32, len: u16, reserved: u16, addr: Sockaddr }
    ResolveAddr = 272 {
        id: u32, timeout_ms: u32, src_len: u16, dst_len: u16, reserved: u32,
        src: Sockaddr, dst: Sockaddr,
    }
    ConnParam = 272 {
        qp_num: u32, qkey: u32, data: [u8; 256], data_len: u8, srq: u8, responder_resources: u8,
        initiator_depth: u8, flow_control: u8, retry_count: u8, rnr_retry_count: u8, valid: u8,
    }
    Ece = 8 { vendor: u32, options: u32 }
    Connect = 288 { param: ConnParam, id: u32, reserved: u32, ece: Ece }
    Accept = 296 { uid: u64, connect: Connect }
    Reject = 264 { id: u32, data_len: u8, reason: u8, reserved: [u8; 2], data: [u8; 256] }
    Join = 152 { response: u64, uid: u64, id: u32, len: u16, flags: u16, addr: Sockaddr }
    SetOption = 24 { value: u64, id: u32, level: u32, name: u32, len: u32 }
    WriteEvent = 320 { id: u32, reserved: u32, kind: u32, status: i32, argument: u64, rest: [u8; 296] }

    AhAttr = 32 {
        dgid: [u8; 16], flow_label: u32, sgid_index: u8, hop_limit: u8, traffic_class: u8,
        reserved: u8, dlid: u16, sl: u8, src_path_bits: u8, static_rate: u8, is_global: u8,
        port_num: u8, reserved2: u8,
    }
    UdParam = 304 { qp_num: u32, qkey: u32, ah: AhAttr, data: [u8; 256], data_len: u8, reserved: [u8; 7] }
    Event = 336 { uid: u64, id: u32, kind: u32, status: i32, param: [u8; 304], reserved: u32, ece: Ece }
    Addresses = 280 {
        node_guid: be::U64, port_num: u8, reserved: u8, pkey: be::U16, src_len: u16, dst_len: u16,
        src: Sockaddr, dst: Sockaddr, device: u32, reserved2: u32,
    }
    // A path record as the SA sends it, after flags of the kernel's.
    Path = 72 {
        flags: u32, reserved: u32, service_id: be::U64, dgid: [u8; 16], sgid: [u8; 16],
        dlid: be::U16, slid: be::U16, flow_label_and_hop_limit: be::U32, traffic_class: u8,
        reversible: u8, pkey: be::U16, sl: be::U16, mtu: u8, rate: u8, packet_lifetime: u8,
        reserved2: [u8; 7],
    }
    Paths = 80 { count: u32, reserved: u32, first: Path }
    QpAttr = 144 {
        mask: u32, state: u32, cur_state: u32, path_mtu: u32, path_mig_state: u32, qkey: u32,
        rq_psn: u32, sq_psn: u32, dest_qp_num: u32, access_flags: u32, ah: AhAttr, alt_ah: AhAttr,
        caps: [u32; 5], pkey_index: u16, alt_pkey_index: u16, draining: [u8; 2], max_rd_atomic: u8,
        max_dest_rd_atomic: u8, min_rnr_timer: u8, port_num: u8, timeout: u8, retry_cnt: u8,
        rnr_retry: u8, rest: [u8; 7],
    }
}
