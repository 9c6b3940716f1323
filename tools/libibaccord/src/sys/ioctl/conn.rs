// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the module's events tell of a connection.

use super::endpoint::Endpoint;
use super::port::Guid;
use crate::sys::verbs::{ah_attr, mtu_bytes, Ece, QpAttr};
use crate::{addr::Addr, error::Error, ffi};
use accord_abi::event::ConnEvent;
use accord_abi::{uapi, Cause};
use ibaccord_engine::{Conn, Qpn};
use std::time::Duration;

/// Whose request made the connection.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Role {
    /// Ours.
    Active,
    /// The peer's.
    Passive,
}

impl Role {
    pub(crate) fn from_flags(flags: u32) -> Self {
        match flags & uapi::CONN_F_ACTIVE {
            0 => Self::Passive,
            _ => Self::Active,
        }
    }
}

/// A connection as it was at an event. What is not known yet is zero or empty.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// The connection.
    pub conn: Conn,
    /// The caller's [own pointer](crate::Accord::set_user_data).
    pub user_data: u64,
    /// Its endpoint.
    pub endpoint: Endpoint,
    /// Our address.
    pub local: Addr,
    /// The peer's. On InfiniBand, a request that we did not ask for may name only a GID.
    pub peer: Addr,
    /// The pairing key.
    pub key: u64,
    /// Whose request is in use.
    pub role: Role,
    /// Whether both sides had sent a request.
    pub crossed: bool,
    /// The peer's private data. Only the native profile strips the zeros that pad it.
    pub data: Vec<u8>,
    /// Our QP in each lane.
    pub local_qpns: Vec<Qpn>,
    /// The peer's QP in each lane.
    pub peer_qpns: Vec<Qpn>,
    /// Our device's GUID.
    pub local_guid: Guid,
    /// The peer's.
    pub peer_guid: Guid,
    /// Our device, as in [`Port::device`](crate::Port::device).
    pub device: u32,
    /// Its port.
    pub port_num: u8,
    /// The path, and the QPs' attributes.
    pub qp: QpAttr,
    /// Whether the peer receives through an SRQ.
    pub peer_srq: bool,
    /// Whether the peer's CM has acknowledged our request, which waits for its program.
    pub peer_mra: bool,
    /// The peer's ECE options.
    pub peer_ece: Option<Ece>,
    /// The receive MTU of an RFC 4755 peer.
    pub peer_recv_mtu: u32,
    /// Why it ended, or what has changed.
    pub cause: Option<Cause>,
    /// The reason in the last REJ, or the status of a lookup's answer.
    pub reason: u16,
    /// The failure of a QP or its supplier, if that made the library close the connection.
    pub fault: Option<Error>,
    /// In [`Event::Merged`](crate::Event::Merged), the connection to use.
    pub other: Option<Conn>,
    /// How long spent QPs rest before the supplier gets them back.
    pub linger: Duration,
    pub(crate) exchange: u32,
}

impl Info {
    pub(crate) fn decode(event: &ConnEvent<'_>) -> Self {
        let raw = &event.fields;
        let flag = |flag| raw.flags & flag != 0;
        Self {
            conn: Conn::from_id(raw.hdr.handle),
            user_data: 0,
            endpoint: Endpoint(raw.endpoint, raw.local.port),
            local: Addr::from_raw(raw.local),
            peer: Addr::from_raw(raw.peer),
            key: raw.key,
            role: Role::from_flags(raw.flags),
            crossed: flag(uapi::CONN_F_CROSSED),
            data: event.data.to_vec(),
            local_qpns: event.local_qpns().map(Qpn).collect(),
            peer_qpns: event.peer_qpns().map(Qpn).collect(),
            local_guid: Guid(raw.local_guid),
            peer_guid: Guid(raw.peer_guid),
            device: raw.device,
            port_num: raw.port_num as u8,
            qp: raw.qp,
            peer_srq: flag(uapi::CONN_F_PEER_SRQ),
            peer_mra: flag(uapi::CONN_F_PEER_MRA),
            peer_ece: (raw.ece_vendor != 0).then_some(Ece {
                vendor: raw.ece_vendor,
                options: raw.ece_options,
            }),
            peer_recv_mtu: raw.peer_recv_mtu,
            cause: Cause::from_raw(raw.cause),
            reason: raw.reason,
            fault: None,
            other: (raw.other != 0).then_some(Conn::from_id(raw.other)),
            linger: Duration::from_millis(raw.linger_ms.into()),
            exchange: raw.exchange,
        }
    }

    /// How many QPs it has.
    pub fn lanes(&self) -> usize {
        self.local_qpns.len()
    }

    /// The path MTU, in bytes, or 0 while it is not known.
    pub fn mtu(&self) -> usize {
        mtu_bytes(&self.qp)
    }

    /// In [`Event::Found`](crate::Event::Found) on the asking side, the service that answered.
    pub fn destination(&self) -> Destination {
        Destination {
            endpoint: self.endpoint,
            device: self.device,
            port_num: self.port_num,
            qpn: self.peer_qpns.first().copied().unwrap_or_default(),
            path: self.qp,
        }
    }
}

/// A peer's UD QP, and the way there from one of our datagram endpoints.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Destination {
    /// Our endpoint.
    pub endpoint: Endpoint,
    /// Our device.
    pub device: u32,
    /// Its port.
    pub port_num: u8,
    /// The peer's QP.
    pub qpn: Qpn,
    /// The address attributes, `pkey_index` and `qkey`.
    pub path: QpAttr,
}

impl Destination {
    /// From its parts.
    pub fn new(endpoint: Endpoint, (device, port_num): (u32, u8), qpn: Qpn, path: QpAttr) -> Self {
        Self {
            endpoint,
            device,
            port_num,
            qpn,
            path,
        }
    }

    /// The argument of `ibv_create_ah`.
    pub fn ah_attr(&self) -> ffi::ibv_ah_attr {
        ah_attr(&self.path, self.port_num)
    }
}
