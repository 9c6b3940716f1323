// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Objects, and what can be seen of them.

use crate::{addr::Addr, cause::Cause, numbered::numbered};
use accord_proto::{wire::Format, Terms};

/// How many objects a context may hold.
pub const MAX_OBJECTS: usize = 262_144;

/// Names an object of a context. The default names none.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Handle(pub u64);

const SLOT_BITS: u32 = 24;
const _: () = assert!(MAX_OBJECTS <= 1 << SLOT_BITS);

impl Handle {
    /// Of the object in a slot of its type's table. The generation tells it from earlier ones.
    pub fn new(kind: Kind, slot: u32, generation: u32) -> Self {
        Self((u64::from(generation) << 32) | ((kind as u64) << SLOT_BITS) | u64::from(slot))
    }

    /// The type of its object, unless it is malformed.
    pub fn kind(self) -> Option<Kind> {
        Kind::from_raw((self.0 as u32 >> SLOT_BITS) as u16)
    }

    /// The slot of its object.
    pub fn slot(self) -> u32 {
        self.0 as u32 & ((1 << SLOT_BITS) - 1)
    }
}

numbered! {
    /// The types of object.
    #[allow(missing_docs)]
    Kind:
    Endpoint = 2,
    Conn = 3,
    Group = 4,
    Route = 5,
}

numbered! {
    /// Where an object stands.
    #[allow(missing_docs)]
    State:
    Ended = 0,
    Bound = 1,
    Listening = 2,
    Resolving = 3,
    AwaitingQp = 4,
    Requesting = 5,
    Refused = 6,
    Replied = 7,
    Requested = 8,
    Accepted = 9,
    Up = 10,
    Closing = 11,
    Resolved = 12,
    Joining = 13,
    Joined = 14,
    Rejoining = 15,
}

numbered! {
    /// What is counted over all contexts. Those named after an object count what exists now.
    #[allow(missing_docs)]
    Counter:
    Files = 0,
    Endpoints = 1,
    Conns = 2,
    CmIds = 3,
    Established = 4,
    Crossings = 5,
    Retries = 6,
    Rejects = 7,
    Timeouts = 8,
    PathQueries = 9,
    Groups = 10,
    Routes = 11,
    Rejoins = 12,
    Peers = 13,
    Endings = 14,
    Probes = 15,
    Losses = 16,
}

numbered! {
    /// The bits that say whether IPoIB's QP is attached to a group, and why.
    #[allow(missing_docs)]
    IpoibFlag:
    Attached = 1,
    Shared = 2,
    Excluded = 4,
    Socket = 8,
    Alias = 16,
    Umcast = 32,
}

/// A set of [`IpoibFlag`]s.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct IpoibFlags(pub u32);

impl IpoibFlags {
    /// Adds `flag`, if it `is_set`.
    pub fn with(self, flag: IpoibFlag, is_set: bool) -> Self {
        Self(self.0 | if is_set { flag as u32 } else { 0 })
    }
}

/// How a connection's current exchange has gone.
#[derive(Clone, Copy, Debug, Default)]
pub struct ConnFlags {
    /// Our request is the one in use.
    pub is_active: bool,
    /// Both sides had sent a request.
    pub has_crossed: bool,
    /// The peer's QPs have a shared receive queue.
    pub peer_srq: bool,
    /// They give no end-to-end credits.
    pub peer_no_flow_control: bool,
    /// Our request waits for the peer's program.
    pub peer_mra: bool,
}

/// The kinds of membership.
#[derive(Clone, Copy, Debug, Default)]
pub struct JoinFlags {
    /// It receives nothing.
    pub send_only: bool,
    /// No IGMP or MLD.
    pub no_announce: bool,
    /// The MGID and Q_Key of `RDMA_PS_UDP`.
    pub rdma_udp: bool,
}

/// A port of a device.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct PortId {
    /// The device's index.
    pub device: u32,
    /// The port's number.
    pub num: u32,
}

/// What an object is for. What is not known yet is zero.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Description {
    /// Why it ended, or what is wrong with it.
    pub cause: Option<Cause>,
    pub local: Addr,
    /// Or the group.
    pub peer: Addr,
    pub dgid: [u8; 16],
    pub port: PortId,
    pub specifics: Specifics,
}

/// What only one type of object has.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Specifics {
    Endpoint {
        format: Format,
        backlog: u32,
    },
    Conn {
        format: Format,
        key: u64,
        lanes: u8,
        /// Of the first lane: ours, and the peer's.
        qpns: [u32; 2],
        flags: ConnFlags,
        /// Of a connect on its way: the cause, were it to fail now.
        obstacle: Option<Cause>,
        /// Of the last REJ.
        reason: u16,
    },
    Group {
        ifindex: u32,
        flags: JoinFlags,
        terms: Terms,
        ipoib: IpoibFlags,
        mlid: u16,
    },
    Route {
        ifindex: u32,
    },
}

impl Specifics {
    /// The type of object.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Endpoint { .. } => Kind::Endpoint,
            Self::Conn { .. } => Kind::Conn,
            Self::Group { .. } => Kind::Group,
            Self::Route { .. } => Kind::Route,
        }
    }
}

/// An object of any context.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Info {
    /// Tells one context from another.
    pub context: u32,
    pub handle: Handle,
    pub state: State,
    pub age_ms: u64,
    pub description: Description,
}

/// Who opened a context, as the namespaces of the task that asks number it.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Owner {
    pub uid: u32,
    pub pid: u32,
    pub command: [u8; 16],
}
