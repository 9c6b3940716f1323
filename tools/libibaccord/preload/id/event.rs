// SPDX-License-Identifier: GPL-2.0 OR MIT

//! rdma_cm's events, made from the module's.

use crate::ucma::abi::{AhAttr, ConnParam, Ece, Event, Kind, UdParam};
use accord_abi::event::ConnEvent;
use accord_abi::uapi::{self, ib_accord_qp_attr};
use rustix::io::Errno;
use zerocopy::{Immutable, IntoBytes};

/// The private data of a REJ, and of a SIDR_REP. A program always gets all of it.
const REJ_DATA: u8 = 148;
const SIDR_REP_DATA: u8 = 136;
const MULTICAST_QPN: u32 = 0xff_ffff;

pub fn bare(kind: Kind) -> Event {
    with(kind, 0, &())
}

pub fn failure(kind: Kind, errno: Errno) -> Event {
    with(kind, -errno.raw_os_error(), &())
}

pub fn with(kind: Kind, status: i32, param: &(impl IntoBytes + Immutable)) -> Event {
    let mut event = Event {
        kind: kind as u32,
        status,
        ..Default::default()
    };
    let _ = param.write_to_prefix(&mut event.param);
    event
}

fn padded(data: &[u8]) -> [u8; 256] {
    let (mut all, len) = ([0; 256], data.len().min(256));
    all[..len].copy_from_slice(&data[..len]);
    all
}

/// The peer's REQ or REP.
pub fn message(kind: Kind, from: &ConnEvent<'_>) -> Event {
    let (it, qp) = (&from.fields, &from.fields.qp);
    let param = ConnParam {
        qp_num: from.peer_qpns().next().unwrap_or(0),
        data: padded(from.data),
        data_len: from.data.len() as u8,
        srq: (it.flags & uapi::CONN_F_PEER_SRQ != 0).into(),
        responder_resources: qp.max_dest_rd_atomic,
        initiator_depth: qp.max_rd_atomic,
        flow_control: (it.flags & uapi::CONN_F_PEER_NO_FLOW_CONTROL == 0).into(),
        retry_count: if it.flags & uapi::CONN_F_ACTIVE == 0 {
            qp.retry_cnt
        } else {
            0
        },
        rnr_retry_count: qp.rnr_retry,
        ..Default::default()
    };
    let (vendor, options) = (it.ece_vendor, it.ece_options);
    Event {
        ece: Ece { vendor, options },
        ..with(kind, 0, &param)
    }
}

/// The peer's SIDR_REQ.
pub fn lookup(from: &ConnEvent<'_>) -> Event {
    let param = UdParam {
        data: padded(from.data),
        data_len: from.data.len() as u8,
        ..Default::default()
    };
    with(Kind::ConnectRequest, 0, &param)
}

/// The peer's SIDR_REP that accepts.
pub fn found(from: &ConnEvent<'_>) -> Event {
    let param = UdParam {
        qp_num: from.peer_qpns().next().unwrap_or(0),
        qkey: from.fields.qp.qkey,
        ah: ah_attr(&from.fields.qp, from.fields.port_num as u8),
        data: padded(from.data),
        data_len: SIDR_REP_DATA,
        ..Default::default()
    };
    with(Kind::Established, 0, &param)
}

/// The peer's REJ, or its SIDR_REP that refuses.
pub fn refusal(is_datagram: bool, reason: u16, data: &[u8]) -> Event {
    let (status, data) = (reason.into(), padded(data));
    match is_datagram {
        true => with(
            Kind::Unreachable,
            status,
            &UdParam {
                data,
                data_len: SIDR_REP_DATA,
                ..Default::default()
            },
        ),
        false => with(
            Kind::Rejected,
            status,
            &ConnParam {
                data,
                data_len: REJ_DATA,
                ..Default::default()
            },
        ),
    }
}

pub fn joined(group: &uapi::ib_accord_group_event) -> Event {
    let param = UdParam {
        qp_num: MULTICAST_QPN,
        qkey: group.qp.qkey,
        ah: ah_attr(&group.qp, group.port_num as u8),
        ..Default::default()
    };
    with(Kind::MulticastJoin, 0, &param)
}

pub fn ah_attr(qp: &ib_accord_qp_attr, port_num: u8) -> AhAttr {
    let local = AhAttr {
        dlid: qp.dlid,
        sl: qp.sl,
        src_path_bits: qp.src_path_bits,
        static_rate: qp.static_rate,
        port_num,
        ..Default::default()
    };
    match qp.is_global {
        0 => local,
        _ => AhAttr {
            is_global: 1,
            dgid: qp.dgid,
            flow_label: qp.flow_label,
            sgid_index: qp.sgid_index as u8,
            hop_limit: qp.hop_limit,
            traffic_class: qp.traffic_class,
            ..local
        },
    }
}
