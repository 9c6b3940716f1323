// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The latest endings and failures.

use crate::error::Result;
use crate::sys::ioctl::object::{Object, State};
use accord_abi::uapi::{ib_accord_record, ATTR_OUT_HISTORY, ATTR_RECORD_STRIDE};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// What an object has spent its life on.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Stages {
    /// Waiting for the neighbour or the subnet administrator.
    pub resolve: Duration,
    /// Waiting for its owner's QPs or decision.
    pub local: Duration,
    /// Waiting for its turn at the port, or for the peer's answer.
    pub peer: Duration,
    /// Waiting to try again, after a refusal or a group's loss.
    pub backoff: Duration,
    /// Being up, joined or resolved.
    pub up: Duration,
    /// Waiting for the answer to its disconnect.
    pub close: Duration,
}

/// A connection, group or route that has ended or failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// When.
    pub time: SystemTime,
    /// As it was then. Its handle is 0 if the call itself failed.
    pub object: Object,
    /// Its state before the end.
    pub last_state: State,
    /// How many requests it has made, without the CM's own repeats; or how often it has joined.
    pub attempts: u32,
    /// Of the last REJ, or 0.
    pub reason: u16,
    /// Where its time went.
    pub stages: Stages,
}

impl Record {
    fn decode(raw: &ib_accord_record) -> Option<Self> {
        let [resolve, local, peer, backoff, close, up] = raw.stage_ms.map(Duration::from_millis);
        Some(Self {
            time: UNIX_EPOCH + Duration::from_millis(raw.time_ms),
            object: Object::decode(&raw.info)?,
            last_state: State::from_raw(raw.last_state),
            attempts: raw.attempts,
            reason: raw.reason,
            stages: Stages {
                resolve,
                local,
                peer,
                backoff,
                up,
                close,
            },
        })
    }
}

/// Our user's records in this network namespace, oldest first; with `CAP_NET_ADMIN`, everyone's.
///
/// The module keeps the latest 4,096 of each user.
pub fn history() -> Result<Vec<Record>> {
    let all = super::list((ATTR_OUT_HISTORY, ATTR_RECORD_STRIDE), None);
    let all = all.map_err(|error| error.context("cannot read the module's history"))?;
    let mut all: Vec<_> = all.iter().filter_map(Record::decode).collect();
    all.sort_by_key(|record| record.time);
    Ok(all)
}
