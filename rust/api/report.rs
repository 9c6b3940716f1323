// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What an operator is told: of objects that have ended, of peers, and of the whole host.

use crate::{
    cause::Cause,
    numbered::numbered,
    object::{Info, Kind, PortId, State},
};
use accord_proto::{peer::Responder, Millis};

/// How many records are kept of one user.
pub const MAX_RECORDS: usize = 4096;

numbered! {
    /// What an object waits for.
    Stage:
    /// The neighbour or the SA.
    Resolve = 0,
    /// Its owner's QPs or decision.
    Local = 1,
    /// Its turn at the port, or the peer's answer.
    Peer = 2,
    /// The next try, after a refusal or a group's loss.
    Backoff = 3,
    /// The answer to its disconnect.
    Close = 4,
}

impl Stage {
    /// `None` if it waits for nothing.
    pub fn of(state: State) -> Option<Self> {
        match state {
            State::Resolving | State::Joining => Some(Self::Resolve),
            State::AwaitingQp | State::Replied | State::Requested => Some(Self::Local),
            State::Requesting | State::Accepted => Some(Self::Peer),
            State::Refused | State::Rejoining => Some(Self::Backoff),
            State::Closing => Some(Self::Close),
            State::Up | State::Resolved | State::Joined => None,
            State::Bound | State::Listening | State::Ended => None,
        }
    }
}

/// How an object's life has gone so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Course {
    /// By [`Stage`]. For the rest of its age, it was up.
    pub stage_ms: [u32; Stage::ALL.len()],
    /// Requests, without the CM's own repeats; or joins.
    pub attempts: u32,
}

/// An object that has ended, or a call that has failed to make one.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Record {
    pub info: Info,
    /// Since the epoch.
    pub time_ms: u64,
    pub course: Course,
    /// Before the end.
    pub last_state: State,
}

/// A local and a remote port, as one viewer sees them.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct PeerInfo {
    pub sgid: [u8; 16],
    pub dgid: [u8; 16],
    pub port: PortId,
    pub pkey_index: u16,
    pub responder: Responder,
    pub is_silent: bool,
    /// Since its last message.
    pub quiet_for: Option<Millis>,
    /// 0 if it is not known.
    pub rtt_us: u32,
    pub conns: u32,
    pub queued: u32,
    pub unanswered: u32,
    pub endings: u32,
}

numbered! {
    /// What is timed.
    Histogram:
    /// From a connect or a request until the connection is up.
    Setup = 0,
    /// From a question to the SA until its outcome.
    PathQuery = 1,
    /// From a join until it is granted.
    Join = 2,
}

/// What a number counts.
#[derive(Clone, Copy, Debug)]
pub enum Metric {
    /// The objects that are in a state now.
    Objects(Kind, State),
    /// Those that came up on a port.
    Ups(PortId, Kind),
    /// Those that ended there.
    Ends(PortId, Kind, Cause),
    /// The times of up to so many microseconds.
    Bucket(Histogram, u64),
    /// The microseconds of all times together.
    Sum(Histogram),
}
