// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Multicast groups: what a join asks for, and what it gets.

use super::file::Call;
use super::port::Link;
use super::route::Route;
use crate::addr::{Addr, Gid, Host};
use crate::sys::verbs::{ah_attr, mtu_bytes, QpAttr};
use crate::{error::Error, ffi};
use accord_abi::{uapi::*, Cause};
use ibaccord_engine::Qpn;
use std::net::IpAddr;
use std::{fmt, time::Duration};

/// The `remote_qpn` of a send to a group.
pub const MULTICAST_QPN: Qpn = Qpn(0xff_ffff);

handle! {
    /// A membership, valid until its last event has been returned.
    Group, "The module's handle."
}

handle! {
    /// A UD QP that the library holds for multicast. It may be attached to any number of groups.
    UdQp, "The library's handle, which is not the QP's number."
}

/// When IPoIB's QP is attached to a group. The highest of an interface's claims counts.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
#[repr(u8)]
pub enum Terms {
    /// While an ordinary socket is a member.
    #[default]
    Bypass = TERMS_BYPASS,
    /// Always: the IP stack receives the group too.
    Share = TERMS_SHARE,
    /// Never, not even for sockets. This needs `CAP_NET_ADMIN`.
    Exclusive = TERMS_EXCLUSIVE,
}

/// Whether IPoIB's QP is attached to a group, and why. All is false on RoCE.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct Ipoib {
    /// The IP stack gets the group's datagrams.
    pub attached: bool,
    /// A claim has [`Terms::Share`].
    pub shared: bool,
    /// A claim has [`Terms::Exclusive`].
    pub excluded: bool,
    /// An ordinary socket is a member.
    pub socket: bool,
    /// Something else on the interface has the same MGID.
    pub alias: bool,
    /// The interface's `umcast` flag is set, so `attached` may be wrong.
    pub umcast: bool,
}

impl Ipoib {
    /// As `enum ib_accord_ipoib_flags`.
    pub fn to_raw(self) -> u32 {
        let flags = [
            (self.attached, IPOIB_ATTACHED),
            (self.shared, IPOIB_SHARED),
            (self.excluded, IPOIB_EXCLUDED),
            (self.socket, IPOIB_SOCKET),
            (self.alias, IPOIB_ALIAS),
            (self.umcast, IPOIB_UMCAST),
        ];
        flags.iter().filter(|flag| flag.0).map(|flag| flag.1).sum()
    }

    pub(crate) fn from_raw(flags: u32) -> Self {
        let has = |flag| flags & flag != 0;
        Self {
            attached: has(IPOIB_ATTACHED),
            shared: has(IPOIB_SHARED),
            excluded: has(IPOIB_EXCLUDED),
            socket: has(IPOIB_SOCKET),
            alias: has(IPOIB_ALIAS),
            umcast: has(IPOIB_UMCAST),
        }
    }
}

/// For instance, `attached (a socket is a member)`.
impl fmt::Display for Ipoib {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reasons = [
            (self.shared, "a claim shares the group"),
            (self.excluded, "a claim is exclusive"),
            (self.socket, "a socket is a member"),
            (self.alias, "another address has the same MGID"),
            (self.umcast, "umcast is set, so this may be wrong"),
        ];
        let reasons: Vec<_> = reasons.iter().filter(|r| r.0).map(|r| r.1).collect();
        f.write_str(["detached", "attached"][usize::from(self.attached)])?;
        match reasons.is_empty() {
            true => Ok(()),
            false => write!(f, " ({})", reasons.join("; ")),
        }
    }
}

/// The options of [`Accord::join`](crate::Accord::join).
#[derive(Clone, Debug, Default)]
pub struct Join {
    /// The interface's [index](crate::interface_index). The default is the group's zone, or else
    /// the interface that the routing table gives for the group.
    pub interface: Option<u32>,
    /// A resolved route, whose interface is used.
    pub route: Option<Route>,
    /// Attaches the [`group_qp`](crate::Accord::group_qp) before [`Event::Joined`](crate::Event).
    pub attach: bool,
    /// Joins only to send. Such a member is not announced, and cannot attach.
    pub send_only: bool,
    /// Sends no IGMP or MLD.
    pub no_announce: bool,
    /// Takes the MGID and Q_Key of librdmacm's `RDMA_PS_UDP`, not those of IPoIB.
    pub rdma_udp: bool,
    /// The terms with IPoIB.
    pub terms: Terms,
    /// Announces interest in these senders only, up to 64. They filter nothing at the QP.
    pub sources: Vec<IpAddr>,
    /// The Q_Key that a new group gets, and that an existing one must have.
    pub qkey: Option<u32>,
    /// The type of service, or traffic class, of what is sent to the group. On RoCE the default is
    /// rdma_cm's `default_roce_tos`.
    pub tos: Option<u8>,
    /// From the call until it has joined.
    pub deadline: Option<Duration>,
}

impl Join {
    pub(crate) fn call(&self, group: Host) -> Call {
        let flags = [
            (self.send_only, JOIN_SEND_ONLY),
            (self.no_announce, JOIN_NO_ANNOUNCE),
            (self.rdma_udp, JOIN_RDMA_UDP),
        ];
        let mut call = Call::new(OBJECT_GROUP, GROUP_JOIN, 0);
        if !self.sources.is_empty() {
            let raw = |&source: &IpAddr| Addr::new(source.into(), 0).to_raw().addr;
            let sources: Vec<_> = self.sources.iter().flat_map(raw).collect();
            call = call.buffer(ATTR_SOURCES, sources);
        }
        call.addr(ATTR_GROUP, Addr::new(group, 0))
            .flags(&flags)
            .number(ATTR_TERMS, self.terms as u8)
            .optional(ATTR_IFINDEX, self.interface)
            .optional(ATTR_ROUTE, self.route.map(Route::id))
            .optional(ATTR_QKEY, self.qkey)
            .optional(ATTR_TOS, self.tos)
            .deadline(self.deadline)
    }
}

/// A membership as it was at an event. What is not known yet is zero.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Membership {
    /// The handle.
    pub group: Group,
    /// The caller's [own pointer](crate::Accord::set_user_data).
    pub user_data: u64,
    /// The group, as it was given.
    pub addr: Host,
    /// The interface's address of the group's family, or [`Host::Any`] if it has none.
    pub local: Host,
    /// The device, as in [`Port::device`](crate::Port::device).
    pub device: u32,
    /// Its port.
    pub port_num: u8,
    /// The interface.
    pub ifindex: u32,
    /// The link layer.
    pub link: Link,
    /// The `pkey_index` and `qkey` of a UD QP, the address attributes, and `path_mtu`.
    pub qp: QpAttr,
    /// What IPoIB does about the group.
    pub ipoib: Ipoib,
    /// Why it was lost, or has ended.
    pub cause: Option<Cause>,
    /// The failure of a QP or its supplier, if that caused the gap or the end.
    pub fault: Option<Error>,
}

impl Membership {
    pub(crate) fn decode(raw: &ib_accord_group_event) -> Self {
        Self {
            group: Group(raw.hdr.handle),
            user_data: 0,
            addr: Addr::from_raw(raw.group).host,
            local: Addr::from_raw(raw.local).host,
            device: raw.device,
            port_num: raw.port_num as u8,
            ifindex: raw.ifindex,
            link: Link::from_raw(raw.link),
            qp: raw.qp,
            ipoib: Ipoib::from_raw(raw.ipoib),
            cause: Cause::from_raw(raw.cause),
            fault: None,
        }
    }

    /// The group's GID.
    pub fn mgid(&self) -> Gid {
        Gid(self.qp.dgid)
    }

    /// The group's LID, which is 0 on RoCE. It may change at each rejoin.
    pub fn mlid(&self) -> u16 {
        self.qp.dlid
    }

    /// The length of the longest datagram.
    pub fn mtu(&self) -> usize {
        mtu_bytes(&self.qp)
    }

    /// The argument of `ibv_create_ah`, for sends to [`MULTICAST_QPN`] with `qp.qkey`.
    pub fn ah_attr(&self) -> ffi::ibv_ah_attr {
        ah_attr(&self.qp, self.port_num)
    }

    /// Why it was lost or has ended, with what to check.
    pub fn error(&self) -> Error {
        Error::of_event(self.fault.as_ref(), self.cause)
    }
}

/// A datagram that came for a group.
#[derive(Clone, Debug)]
pub struct Packet {
    /// The group's GID.
    pub mgid: Gid,
    /// The sender's port.
    pub sgid: Gid,
    /// The sender's QP.
    pub src_qpn: Qpn,
    /// The payload. From an IP socket on InfiniBand, it needs [`unframe`](crate::udp::unframe).
    pub data: Vec<u8>,
}
