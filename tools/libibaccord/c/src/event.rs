// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The crate's events, as C reads them.

use crate::edge;
use crate::sys::*;
use ::ibaccord::{
    uapi, Addr, Cause, Conn, Delivery, Destination, Error, Event, GidType, Host, Info,
};
use ::ibaccord::{Handle, Membership, Path, Prompt, Qpn, Role, Step};
use std::{array, ffi::CString, mem, ptr};

fn flag(flag: u32, is_set: bool) -> u32 {
    flag * u32::from(is_set)
}

fn host(host: Host) -> uapi::ib_accord_addr {
    Addr::new(host, 0).to_raw()
}

/// It points into `info`.
pub fn conn(info: &Info) -> ibaccord_conn {
    let numbers = |qpns: &[Qpn]| array::from_fn(|lane| qpns.get(lane).map_or(0, |qpn| qpn.0));
    ibaccord_conn {
        handle: info.conn.id(),
        endpoint: info.endpoint.id(),
        key: info.key,
        other: info.other.map_or(0, Conn::id),
        local_guid: info.local_guid.0,
        peer_guid: info.peer_guid.0,
        local: info.local.to_raw(),
        peer: info.peer.to_raw(),
        qp: info.qp,
        flags: flag(uapi::CONN_F_ACTIVE, info.role == Role::Active)
            | flag(uapi::CONN_F_CROSSED, info.crossed)
            | flag(uapi::CONN_F_PEER_SRQ, info.peer_srq)
            | flag(uapi::CONN_F_PEER_MRA, info.peer_mra),
        device: info.device,
        linger_ms: info.linger.as_millis() as u32,
        ece_vendor: info.peer_ece.map_or(0, |ece| ece.vendor),
        ece_options: info.peer_ece.map_or(0, |ece| ece.options),
        peer_recv_mtu: info.peer_recv_mtu,
        reason: info.reason,
        port_num: info.port_num,
        lanes: info.lanes() as u8,
        local_qpns: numbers(&info.local_qpns),
        peer_qpns: numbers(&info.peer_qpns),
        data: info.data.as_ptr().cast(),
        data_len: info.data.len(),
        user_data: info.user_data as _,
    }
}

pub fn group(now: &Membership) -> ibaccord_group {
    ibaccord_group {
        handle: now.group.id(),
        addr: host(now.addr),
        local: host(now.local),
        qp: now.qp,
        device: now.device,
        ifindex: now.ifindex,
        ipoib: now.ipoib.to_raw(),
        mtu: now.mtu() as u16,
        port_num: now.port_num,
        link: now.link.to_raw(),
        user_data: now.user_data as _,
    }
}

pub fn gid_type(gid_type: GidType) -> u8 {
    match gid_type {
        GidType::InfiniBand => uapi::GID_TYPE_INFINIBAND,
        GidType::RoceV1 => uapi::GID_TYPE_ROCE_V1,
        GidType::RoceV2 => uapi::GID_TYPE_ROCE_V2,
    }
}

fn path(path: &Path) -> ibaccord_path {
    let (device, port_num) = path.port.unwrap_or_default();
    ibaccord_path {
        handle: path.route.id(),
        local: host(path.local),
        peer: host(path.peer),
        next_hop: host(path.next_hop),
        qp: path.qp,
        flags: flag(uapi::ROUTE_F_LOCAL, path.is_local)
            | flag(uapi::ROUTE_F_VLAN, path.vlan.is_some())
            | flag(uapi::ROUTE_F_DEVICE, path.port.is_some()),
        device,
        ifindex: path.ifindex,
        vlan: path.vlan.unwrap_or(0),
        pkey: path.pkey,
        slid: path.slid,
        port_num,
        gid_type: path.gid_type.map_or(0, gid_type),
        smac: path.smac.map_or([0; 6], |mac| mac.0),
        dmac: path.dmac.map_or([0; 6], |mac| mac.0),
        user_data: path.user_data as _,
    }
}

fn destination(to: &Destination) -> ibaccord_destination {
    ibaccord_destination {
        endpoint: to.endpoint.id(),
        path: to.path,
        device: to.device,
        qpn: to.qpn.0,
        port_num: to.port_num,
        reserved: [0; 7],
    }
}

fn type_of(event: &Event) -> u32 {
    match event {
        Event::Request(_) => IBACCORD_EVENT_REQUEST,
        Event::Up(_) => IBACCORD_EVENT_UP,
        Event::Changed(_) => IBACCORD_EVENT_CHANGED,
        Event::Down(_) => IBACCORD_EVENT_DOWN,
        Event::Rejected(_) => IBACCORD_EVENT_REJECTED,
        Event::Failed(_) => IBACCORD_EVENT_FAILED,
        Event::Merged(_) => IBACCORD_EVENT_MERGED,
        Event::Found(_) => IBACCORD_EVENT_FOUND,
        Event::Joined(_) => IBACCORD_EVENT_JOINED,
        Event::Lost(_) => IBACCORD_EVENT_LOST,
        Event::Rejoined(_) => IBACCORD_EVENT_REJOINED,
        Event::Ipoib(_) => IBACCORD_EVENT_IPOIB,
        Event::GroupChanged(_) => IBACCORD_EVENT_GROUP_CHANGED,
        Event::JoinFailed(_) => IBACCORD_EVENT_JOIN_FAILED,
        Event::Left(_) => IBACCORD_EVENT_LEFT,
        Event::Resolved(_) => IBACCORD_EVENT_RESOLVED,
        Event::Unresolved(_) => IBACCORD_EVENT_UNRESOLVED,
        Event::Stale(_) => IBACCORD_EVENT_STALE,
        Event::EndpointChanged { .. } => IBACCORD_EVENT_ENDPOINT_CHANGED,
        Event::State(_) => IBACCORD_EVENT_STATE,
        Event::Message { .. } => IBACCORD_EVENT_MESSAGE,
        Event::Sent { .. } => IBACCORD_EVENT_SENT,
        Event::Datagram { .. } => IBACCORD_EVENT_DATAGRAM,
        Event::Multicast { .. } => IBACCORD_EVENT_MULTICAST,
        Event::MulticastSent { .. } => IBACCORD_EVENT_MULTICAST_SENT,
        Event::Returned(_) => IBACCORD_EVENT_QP_RETURNED,
        _ => 0,
    }
}

/// An event, and all that its C form points to.
pub struct Held {
    source: Event,
    raw: ibaccord_event,
    error: Option<CString>,
    conn: Option<ibaccord_conn>,
    group: Option<ibaccord_group>,
    path: Option<ibaccord_path>,
    destination: Option<ibaccord_destination>,
    local: Option<uapi::ib_accord_addr>,
    change: Option<uapi::ib_accord_state_event>,
}

impl Held {
    pub fn new(delivery: Delivery) -> Self {
        let raw = ibaccord_event {
            handle: delivery.handle.map_or(0, Handle::id),
            user_data: delivery.user_data as _,
            sequence: delivery.sequence,
            // SAFETY: The structure holds only numbers and raw pointers.
            ..unsafe { mem::zeroed() }
        };
        Self {
            source: delivery.event,
            raw,
            error: None,
            conn: None,
            group: None,
            path: None,
            destination: None,
            local: None,
            change: None,
        }
    }

    /// The result is valid until `self` is moved or used again.
    pub fn publish(&mut self) -> *const ibaccord_event {
        use Event::*;

        let (raw, mut payload) = (&mut self.raw, None);
        let (mut cause, mut fault) = (None, None);
        raw.type_ = type_of(&self.source);
        if let Some(info) = self.source.info() {
            raw.conn = self.conn.insert(conn(info));
            cause = info.cause;
            fault = (cause.is_some() || info.fault.is_some()).then(|| info.error());
        }
        match &self.source {
            Found(info) => {
                raw.destination = self.destination.insert(destination(&info.destination()))
            }
            Joined(now) | Lost(now) | Rejoined(now) | Ipoib(now) | GroupChanged(now)
            | JoinFailed(now) | Left(now) => {
                raw.group = self.group.insert(group(now));
                (cause, fault) = (now.cause, now.fault.clone());
            }
            Resolved(way) | Unresolved(way) | Stale(way) => {
                raw.path = self.path.insert(path(way));
                (cause, fault) = (way.cause, way.cause.map(|_| way.error()));
            }
            EndpointChanged {
                local, cause: why, ..
            } => {
                raw.local = self.local.insert(local.to_raw());
                cause = *why;
            }
            State(change) => {
                raw.change = self.change.insert(uapi::ib_accord_state_event {
                    time_ms: change.time.as_millis() as u64,
                    missed: change.missed,
                    info: change.object.raw,
                    ..Default::default()
                });
            }
            Message { lane, data, .. } => (raw.lane, payload) = (*lane as u32, Some(data)),
            Sent { lane, .. } => raw.lane = *lane as u32,
            Datagram { from, data } => {
                raw.destination = self.destination.insert(destination(from));
                payload = Some(data);
            }
            Multicast { qp, packet, .. } => {
                (raw.ud_qp, payload) = (qp.id(), Some(&packet.data));
                (raw.sgid, raw.src_qpn) = (packet.sgid.0, packet.src_qpn.0);
            }
            MulticastSent { qp, dropped } => {
                raw.ud_qp = qp.id();
                fault = dropped.then(|| edge::refuse(libc::ECANCELED, "the QP was replaced"));
            }
            Returned(qp) => (raw.qp, raw.qp_was_used) = (qp.as_ptr(), qp.was_used.into()),
            _ => (),
        }
        if let Some(data) = payload {
            (raw.data, raw.data_len) = (data.as_ptr().cast(), data.len());
        }
        raw.cause = edge::cause(cause).into();
        // A cause of a later module still needs words.
        let needs_words = self.source.is_last() && !matches!(self.source, Found(_));
        let unknown = match self.source {
            Merged(_) => "the peer has a connection under this key already",
            _ => "the module gave no known cause",
        };
        let error = fault.or(cause.map(<Error as From<Cause>>::from));
        self.error = error.as_ref().map(edge::text);
        if self.error.is_none() && needs_words {
            self.error = CString::new(unknown).ok();
        }
        raw.error = self
            .error
            .as_ref()
            .map_or(ptr::null(), |text| text.as_ptr());
        raw
    }
}

/// A mesh's connections. Each list points into the one before.
pub struct HeldMesh {
    _infos: Vec<Option<Info>>,
    _conns: Vec<Option<ibaccord_conn>>,
    pub pointers: Vec<*const ibaccord_conn>,
}

impl HeldMesh {
    pub fn new(infos: Vec<Option<Info>>) -> Self {
        let conns: Vec<_> = infos.iter().map(|info| info.as_ref().map(conn)).collect();
        let pointer = |conn: &Option<_>| conn.as_ref().map_or(ptr::null(), ptr::from_ref);
        Self {
            pointers: conns.iter().map(pointer).collect(),
            _infos: infos,
            _conns: conns,
        }
    }
}

pub fn step(step: Step<'_>, tell: impl Fn(&ibaccord_step)) {
    let (mut info, mut error) = (None, None);
    let (type_, code, handle, qpns) = match step {
        Step::Prompt(prompt, it) => {
            let code = match prompt {
                Prompt::NeedQp => uapi::EVENT_NEED_QP,
                Prompt::Replied => uapi::EVENT_REPLIED,
                Prompt::Called => uapi::EVENT_CALLED,
                Prompt::Request => uapi::EVENT_REQUEST,
            };
            info = Some(conn(it));
            (IBACCORD_STEP_PROMPT, code.into(), it.conn.id(), &[][..])
        }
        Step::Answer {
            conn,
            answer,
            qpns,
            error: why,
        } => {
            error = why.map(edge::text);
            (IBACCORD_STEP_ANSWER, answer as u32, conn.id(), qpns)
        }
        Step::Resting { conn, qpns, linger } => (
            IBACCORD_STEP_RESTING,
            linger.as_millis() as u32,
            conn.id(),
            qpns,
        ),
        Step::Returned(qpns) => (IBACCORD_STEP_RETURNED, 0, 0, qpns),
        _ => return,
    };
    let qpns: Vec<_> = qpns.iter().map(|qpn| qpn.0).collect();
    tell(&ibaccord_step {
        type_,
        code,
        handle,
        conn: info.as_ref().map_or(ptr::null(), ptr::from_ref),
        error: error.as_ref().map_or(ptr::null(), |text| text.as_ptr()),
        qpns: qpns.as_ptr(),
        num_qpns: qpns.len(),
    });
}
