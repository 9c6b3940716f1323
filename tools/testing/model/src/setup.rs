// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What stays the same throughout a search.

use accord_proto::{conn::Rules, wire::Format};

/// Which of a host's chores can be overtaken. The others are done as soon as they arise.
///
/// At every pace, packets arrive in any order and an application takes any time to answer.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Pace {
    /// None.
    Prompt,
    /// ib_cm's callbacks, and the destruction of released ids.
    Lagging,
    /// Those, timers that are due, and the reading of events.
    Loose,
}

/// How many faults a run may have, and of what kinds.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Faults {
    /// Packets that are lost, late or duplicated.
    Network(usize),
    /// One process that dies, and so many packets that are lost, late or duplicated.
    Restart(usize),
    /// Those, and timers, closes, rejects and restarts.
    Any(usize),
}

/// A fault seeded around the real code, to show that the checker finds it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Bug {
    /// The loser of a crossing accepts on the QP that it offered.
    ReuseLosingQp,
    /// Each side takes itself for the winner of a crossing.
    NeverYield,
    /// A request goes to the listener although a connection holds the pair.
    ListenerFirst,
    /// A request to a connection that is up is taken for a restart, without a challenge.
    TrustLateRequest,
    /// A parked id is forgotten rather than destroyed.
    LeakParkedId,
    /// The REP does not say that requests crossed.
    HideCrossing,
    /// A connection is freed before its last event is read.
    FreeEarly,
    /// A side accepts with as many lanes as it wanted, not as the request has.
    KeepOwnLanes,
    /// The library is told that spent QPs need no rest.
    SkipRest,
    /// Its look at an accepted QP never finds data.
    MissData,
    /// Any answer to a probe is taken to mean that the peer holds what it named.
    TrustAnswer,
    /// A REP that gets no RTU leads to no probe.
    NeverVerify,
    /// A REJ is not followed by a probe.
    NeverTell,
    /// A dead process's QPN is used at once.
    NeverRest,
}

/// Two peers, and what their applications do. Side 0 has the larger GUID, GID and port.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// For reports.
    pub name: &'static str,
    /// The wire profile.
    pub format: Format,
    /// How often each side calls. A further call waits until the last no longer holds the pair.
    pub calls: [u8; 2],
    /// Whether each side listens.
    pub listens: [bool; 2],
    /// Whether calls keep asking a peer that is not there.
    pub wait: bool,
    /// Whether the callers decide on each request and reply, or the library accepts by itself.
    pub confirm: bool,
    /// How many lanes each side asks for, up to 3.
    pub lanes: [u8; 2],
    /// Whether both have one GUID. Each QP offered then has a low or a high number.
    pub same_guid: bool,
    /// Whether both have called before the first request arrives.
    pub together: bool,
    /// How many connections are up at the start.
    pub existing: usize,
    /// Whether each request has to wait for its turn at the port.
    pub is_crowded: bool,
    /// The seeded fault.
    pub bug: Option<Bug>,
}

const PEERS: Setup = Setup {
    name: "peers",
    format: Format::Native,
    calls: [1, 1],
    listens: [false, false],
    wait: true,
    confirm: true,
    lanes: [1, 1],
    same_guid: false,
    together: false,
    existing: 0,
    is_crowded: false,
    bug: None,
};

const RFC4755: Setup = Setup {
    name: "rfc4755",
    format: Format::Rfc4755,
    existing: 1,
    ..PEERS
};

const CLIENT: Setup = Setup {
    name: "client",
    calls: [1, 0],
    listens: [false, true],
    ..PEERS
};

/// The setups that are checked.
pub const SETUPS: [Setup; 15] = [
    PEERS,
    Setup {
        name: "same-guid",
        same_guid: true,
        ..PEERS
    },
    Setup {
        name: "on-demand",
        listens: [true, true],
        ..PEERS
    },
    Setup {
        name: "automatic",
        listens: [true, true],
        confirm: false,
        ..PEERS
    },
    Setup {
        name: "crowded",
        is_crowded: true,
        confirm: false,
        ..PEERS
    },
    Setup {
        name: "lanes",
        listens: [true, true],
        lanes: [3, 2],
        ..PEERS
    },
    Setup {
        name: "winner-listens",
        listens: [true, false],
        ..PEERS
    },
    Setup {
        name: "loser-listens",
        listens: [false, true],
        ..PEERS
    },
    Setup {
        name: "no-wait",
        listens: [true, true],
        wait: false,
        ..PEERS
    },
    Setup {
        name: "reconnect",
        listens: [true, true],
        existing: 1,
        ..PEERS
    },
    CLIENT,
    Setup {
        name: "client-retries",
        calls: [0, 2],
        listens: [true, false],
        ..PEERS
    },
    RFC4755,
    Setup {
        name: "rfc4755-listening",
        listens: [true, true],
        together: true,
        ..RFC4755
    },
    Setup {
        name: "rdma-cm",
        format: Format::RdmaCm,
        ..CLIENT
    },
];

impl Setup {
    /// The one of [`SETUPS`] that has this name.
    pub fn named(name: &str) -> Option<Self> {
        SETUPS.into_iter().find(|setup| setup.name == name)
    }

    pub(crate) fn rules(&self) -> Rules {
        self.format.rules()
    }

    pub(crate) fn has(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }
}
