// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The core's events and objects, in the ABI's structures.

use crate::{event::encode_conn, uapi::*};
use accord_api::{
    event::{ConnDetails, Details, Event, GroupDetails, QpAttr, RouteDetails},
    Addr, Cause, ConnFlags, Host, Info, Owner, Specifics,
};
use accord_proto::Terms;
use zerocopy::{Immutable, IntoBytes};

const _: () = {
    assert!(MAX_LANES == accord_proto::MAX_LANES && MAX_DATA == accord_proto::cm::MAX_DATA);
    assert!(MAX_OBJECTS == accord_api::MAX_OBJECTS && MAX_UNREAD == accord_api::event::MAX_UNREAD);
};

/// Writes an event at the start of `out`, and returns its length, if it fits.
pub fn encode_event(out: &mut [u8], event: &Event<'_>) -> Option<usize> {
    match &event.details {
        Details::Conn(it) => {
            let [ours, theirs] = it
                .qpns
                .each_ref()
                .map(|side| side.iter().map(|qpn| qpn.get()));
            encode_conn(out, conn(event, it), ours, theirs, it.data)
        }
        Details::Endpoint { local } => put(out, OBJECT_ENDPOINT, event, |hdr| {
            ib_accord_endpoint_event {
                hdr,
                local: (*local).into(),
                cause: code(event.cause),
                ..Default::default()
            }
        }),
        Details::Group(it) => put(out, OBJECT_GROUP, event, |hdr| group(hdr, event.cause, it)),
        Details::Route(it) => put(out, OBJECT_ROUTE, event, |hdr| route(hdr, event.cause, it)),
        Details::Change(change, owner) => {
            put(out, OBJECT_MODULE, event, |hdr| ib_accord_state_event {
                hdr,
                time_ms: change.time_ms,
                missed: change.missed,
                reserved: 0,
                info: encode_info(&change.info, owner),
            })
        }
    }
}

/// An object, as `MODULE_QUERY` lists it.
pub fn encode_info(info: &Info, owner: &Owner) -> ib_accord_info {
    let it = &info.description;
    let mut raw = ib_accord_info {
        handle: info.handle.0,
        local: it.local.into(),
        peer: it.peer.into(),
        dgid: it.dgid,
        command: owner.command,
        file: info.context,
        uid: owner.uid,
        pid: owner.pid,
        device: it.port.device,
        port_num: it.port.num,
        state: info.state as u16,
        cause: code(it.cause),
        age_ms: info.age_ms,
        ..Default::default()
    };
    match it.specifics {
        Specifics::Endpoint { format, backlog } => {
            (raw.object, raw.profile, raw.backlog) = (OBJECT_ENDPOINT, format.number(), backlog);
            raw.flags = bit(BIND_DATAGRAM, format.is_lookup());
        }
        Specifics::Conn {
            format,
            key,
            lanes,
            qpns,
            flags,
            obstacle,
            ..
        } => {
            raw.obstacle = code(obstacle) as u8;
            (raw.object, raw.profile, raw.flags) = (OBJECT_CONN, format.number(), bits(flags));
            (raw.key, raw.lanes, [raw.local_qpn, raw.peer_qpn]) = (key, lanes, qpns);
        }
        Specifics::Group {
            ifindex,
            flags,
            terms,
            ipoib,
            mlid,
        } => {
            (raw.object, raw.ifindex, raw.ipoib, raw.mlid) = (OBJECT_GROUP, ifindex, ipoib.0, mlid);
            raw.flags = bit(JOIN_SEND_ONLY, flags.send_only)
                | bit(JOIN_NO_ANNOUNCE, flags.no_announce)
                | bit(JOIN_RDMA_UDP, flags.rdma_udp);
            raw.terms = match terms {
                Terms::Bypass => TERMS_BYPASS,
                Terms::Share => TERMS_SHARE,
                Terms::Exclusive => TERMS_EXCLUSIVE,
            };
        }
        Specifics::Route { ifindex } => (raw.object, raw.ifindex) = (OBJECT_ROUTE, ifindex),
    }
    raw
}

fn header(object: u16, event: &Event<'_>, length: usize) -> ib_accord_event {
    ib_accord_event {
        object,
        type_: event.type_ as u16,
        length: length as u32,
        handle: event.handle.0,
    }
}

/// Writes an event that is one `T`, which `make` makes from its header.
fn put<T: IntoBytes + Immutable>(
    out: &mut [u8],
    object: u16,
    event: &Event<'_>,
    make: impl FnOnce(ib_accord_event) -> T,
) -> Option<usize> {
    const { assert!(size_of::<T>() % 8 == 0 && size_of::<T>() <= MAX_EVENT) };
    let raw = make(header(object, event, size_of::<T>()));
    raw.write_to_prefix(out).ok().map(|()| size_of::<T>())
}

fn conn(event: &Event<'_>, it: &ConnDetails<'_>) -> ib_accord_conn_event {
    ib_accord_conn_event {
        hdr: header(OBJECT_CONN, event, 0),
        endpoint: it.endpoint.0,
        key: it.key,
        other: it.other.0,
        local_guid: it.local_guid,
        peer_guid: it.peer_guid,
        local: it.local.into(),
        peer: it.peer.into(),
        qp: qp_attr(&it.qp),
        exchange: it.exchange,
        flags: bits(it.flags),
        device: it.port.device,
        port_num: it.port.num,
        linger_ms: it.linger_ms,
        ece_vendor: it.ece_vendor,
        ece_options: it.ece_options,
        peer_recv_mtu: it.peer_recv_mtu,
        cause: code(event.cause),
        reason: it.reason,
        lanes: it.lanes.into(),
        pkey: it.pkey,
        ..Default::default()
    }
}

fn group(hdr: ib_accord_event, cause: Option<Cause>, it: &GroupDetails) -> ib_accord_group_event {
    ib_accord_group_event {
        hdr,
        group: host(it.group),
        local: host(it.local),
        qp: qp_attr(&it.qp),
        device: it.port.device,
        port_num: it.port.num,
        ifindex: it.ifindex,
        ipoib: it.ipoib.0,
        cause: code(cause),
        link: match it.is_roce {
            true => LINK_ETHERNET,
            false => LINK_INFINIBAND,
        },
        ..Default::default()
    }
}

fn route(hdr: ib_accord_event, cause: Option<Cause>, it: &RouteDetails) -> ib_accord_route_event {
    let port = it.port.unwrap_or_default();
    ib_accord_route_event {
        hdr,
        local: host(it.local),
        peer: host(it.peer),
        next_hop: host(it.next_hop),
        qp: qp_attr(&it.qp),
        device: port.device,
        port_num: port.num,
        ifindex: it.ifindex,
        flags: bit(ROUTE_F_LOCAL, it.is_local)
            | bit(ROUTE_F_VLAN, it.vlan.is_some())
            | bit(ROUTE_F_DEVICE, it.port.is_some()),
        cause: code(cause),
        vlan: it.vlan.unwrap_or(0),
        pkey: it.pkey,
        slid: it.slid,
        smac: it.smac,
        dmac: it.dmac,
        gid_type: it.gid_type.map_or(0, |it| it as u8),
        ..Default::default()
    }
}

fn qp_attr(it: &QpAttr) -> ib_accord_qp_attr {
    ib_accord_qp_attr {
        sgid: it.sgid,
        dgid: it.dgid,
        flow_label: it.flow_label,
        rq_psn: it.rq_psn,
        sq_psn: it.sq_psn,
        qkey: it.qkey,
        pkey_index: it.pkey_index,
        dlid: it.dlid,
        sgid_index: it.sgid_index,
        is_global: it.is_global.into(),
        hop_limit: it.hop_limit,
        traffic_class: it.traffic_class,
        sl: it.sl,
        src_path_bits: it.src_path_bits,
        static_rate: it.static_rate,
        path_mtu: it.path_mtu,
        timeout: it.timeout,
        retry_cnt: it.retry_cnt,
        rnr_retry: it.rnr_retry,
        max_rd_atomic: it.max_rd_atomic,
        max_dest_rd_atomic: it.max_dest_rd_atomic,
        reserved: [0; 6],
    }
}

fn host(host: Host) -> ib_accord_addr {
    Addr::from(host).into()
}

fn code(cause: Option<Cause>) -> u16 {
    cause.map_or(CAUSE_NONE, |cause| cause as u16)
}

fn bit(flag: u32, is_set: bool) -> u32 {
    flag * u32::from(is_set)
}

fn bits(flags: ConnFlags) -> u32 {
    bit(CONN_F_ACTIVE, flags.is_active)
        | bit(CONN_F_CROSSED, flags.has_crossed)
        | bit(CONN_F_PEER_SRQ, flags.peer_srq)
        | bit(CONN_F_PEER_MRA, flags.peer_mra)
        | bit(CONN_F_PEER_NO_FLOW_CONTROL, flags.peer_no_flow_control)
}
