// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The objects of all files, for diagnosis.

use super::conn::Role;
use super::endpoint::Profile;
use super::file::{array, Call, File};
use super::group::{Ipoib, Terms};
use crate::addr::{Addr, Gid};
use crate::error::Result;
use accord_abi::{uapi::*, Cause};
use ibaccord_engine::Qpn;
use std::{ffi::CStr, time::Duration};

macro_rules! states {
    ($($(#[$doc:meta])* $name:ident = $value:ident,)*) => {
        /// What an object is doing.
        #[derive(Clone, Copy, Debug, Eq, PartialEq)]
        #[non_exhaustive]
        pub enum State {
            $($(#[$doc])* $name,)*
            /// A state of a later release.
            Unknown,
        }

        impl State {
            /// All that this release knows.
            pub const ALL: &'static [Self] = &[$(Self::$name),*];

            pub(super) fn from_raw(raw: u16) -> Self {
                match raw {
                    $($value => Self::$name,)*
                    _ => Self::Unknown,
                }
            }
        }
    };
}

states! {
    /// It is over.
    Ended = STATE_ENDED,
    /// An endpoint holds its port.
    Bound = STATE_BOUND,
    /// It also takes requests.
    Listening = STATE_LISTENING,
    /// A connection or a route waits for the neighbour or the SA.
    Resolving = STATE_RESOLVING,
    /// A connection waits for its owner's QPs.
    AwaitingQp = STATE_AWAITING_QP,
    /// Our request is out.
    Requesting = STATE_REQUESTING,
    /// It was refused for now, and will go again.
    Refused = STATE_REFUSED,
    /// The peer has replied, and the owner is to confirm.
    Replied = STATE_REPLIED,
    /// The peer's request waits for the owner.
    Requested = STATE_REQUESTED,
    /// Our reply is out.
    Accepted = STATE_ACCEPTED,
    /// The connection is up.
    Up = STATE_UP,
    /// The peer has yet to confirm the disconnect.
    Closing = STATE_CLOSING,
    /// The route holds.
    Resolved = STATE_RESOLVED,
    /// A group waits for its first join.
    Joining = STATE_JOINING,
    /// It is joined.
    Joined = STATE_JOINED,
    /// It was lost, and is being joined again.
    Rejoining = STATE_REJOINING,
}

/// What only objects of one type have.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Detail {
    /// An endpoint.
    Endpoint {
        /// Its wire profile.
        profile: Profile,
        /// Whether it is for UD service lookups.
        datagram: bool,
        /// How many requests may wait.
        backlog: u32,
    },
    /// A connection.
    Conn {
        /// Its wire profile.
        profile: Profile,
        /// The pairing key.
        key: u64,
        /// Whose request is in use.
        role: Role,
        /// Whether both sides had sent a request.
        crossed: bool,
        /// How many QPs it has.
        lanes: u8,
        /// Our QP in the first lane.
        local_qpn: Qpn,
        /// The peer's.
        peer_qpn: Qpn,
    },
    /// A membership.
    Group {
        /// The group's LID.
        mlid: u16,
        /// As in [`Join`](crate::Join).
        send_only: bool,
        /// Whether it is announced by IGMP or MLD.
        announced: bool,
        /// As in [`Join`](crate::Join).
        rdma_udp: bool,
        /// This member's terms.
        terms: Terms,
        /// The outcome of all members' terms.
        ipoib: Ipoib,
    },
    /// A route.
    Route,
}

/// An endpoint, connection, membership or route. What is not known is zero.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Object {
    /// Its handle in its owner's file.
    pub handle: u64,
    /// Tells one open file from another.
    pub file: u32,
    /// The user who opened the file.
    pub uid: u32,
    /// The process, or 0 if it is the kernel or in a PID namespace that we cannot see.
    pub pid: u32,
    /// Its name. This is the owner's text: escape it.
    pub command: String,
    /// What it is doing.
    pub state: State,
    /// Why it ended, or what is wrong with it.
    pub cause: Option<Cause>,
    /// Of a connect on its way: the cause, were it to fail now.
    pub obstacle: Option<Cause>,
    /// How long it has existed.
    pub age: Duration,
    /// Our address.
    pub local: Addr,
    /// The peer, or the group.
    pub peer: Addr,
    /// The peer's GID, or the MGID.
    pub dgid: Gid,
    /// The [device](crate::Port::device) and its port.
    pub port: Option<(u32, u8)>,
    /// The interface of a group or a route.
    pub ifindex: u32,
    /// Its type.
    pub detail: Detail,
    /// All of it, as the ABI has it.
    pub raw: ib_accord_info,
}

impl Object {
    /// Gives `None` for a type, profile or terms of a later release.
    pub(super) fn decode(raw: &ib_accord_info) -> Option<Self> {
        use Profile::*;

        let flag = |flag| raw.flags & flag != 0;
        let profile = [Native, Rfc4755, Rfc4755Linux, RdmaCm].into_iter();
        let profile = { profile }.find(|&profile| profile as u32 == raw.profile.into())?;
        let terms = [Terms::Bypass, Terms::Share, Terms::Exclusive].into_iter();
        let detail = match raw.object {
            OBJECT_ENDPOINT => Detail::Endpoint {
                profile,
                datagram: flag(BIND_DATAGRAM),
                backlog: raw.backlog,
            },
            OBJECT_CONN => Detail::Conn {
                profile,
                key: raw.key,
                role: Role::from_flags(raw.flags),
                crossed: flag(CONN_F_CROSSED),
                lanes: raw.lanes,
                local_qpn: Qpn(raw.local_qpn),
                peer_qpn: Qpn(raw.peer_qpn),
            },
            OBJECT_GROUP => Detail::Group {
                mlid: raw.mlid,
                send_only: flag(JOIN_SEND_ONLY),
                announced: !flag(JOIN_SEND_ONLY | JOIN_NO_ANNOUNCE),
                rdma_udp: flag(JOIN_RDMA_UDP),
                terms: { terms }.find(|&terms| terms as u8 == raw.terms)?,
                ipoib: Ipoib::from_raw(raw.ipoib),
            },
            OBJECT_ROUTE => Detail::Route,
            _ => return None,
        };
        let command = CStr::from_bytes_until_nul(&raw.command).unwrap_or_default();
        Some(Self {
            handle: raw.handle,
            file: raw.file,
            uid: raw.uid,
            pid: raw.pid,
            command: command.to_string_lossy().into_owned(),
            state: State::from_raw(raw.state),
            cause: Cause::from_raw(raw.cause),
            obstacle: Cause::from_raw(raw.obstacle.into()),
            age: Duration::from_millis(raw.age_ms),
            local: Addr::from_raw(raw.local),
            peer: Addr::from_raw(raw.peer),
            dgid: Gid(raw.dgid),
            port: (raw.port_num != 0).then_some((raw.device, raw.port_num as u8)),
            ifindex: raw.ifindex,
            detail,
            raw: *raw,
        })
    }
}

/// An object has changed its state.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    /// When, on `CLOCK_MONOTONIC`.
    pub time: Duration,
    /// How many changes before this one were dropped, because 4,096 were waiting.
    pub missed: u32,
    /// The object, after the change.
    pub object: Object,
}

impl Change {
    pub(crate) fn decode(raw: &ib_accord_state_event) -> Option<Self> {
        Some(Self {
            time: Duration::from_millis(raw.time_ms),
            missed: raw.missed,
            object: Object::decode(&raw.info)?,
        })
    }
}

impl File {
    pub(crate) fn objects(&self) -> Result<Vec<Object>> {
        let query = || Call::new(OBJECT_MODULE, MODULE_QUERY, 0);
        let call = self.list::<ib_accord_info>((ATTR_OUT_OBJECTS, ATTR_OBJECT_STRIDE), 256, query);
        let call = call.map_err(|error| error.context("cannot list the module's objects"))?;
        let objects = array(call.out_bytes(ATTR_OUT_OBJECTS));
        Ok(objects.filter_map(|raw| Object::decode(&raw)).collect())
    }
}
