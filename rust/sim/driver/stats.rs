// SPDX-License-Identifier: GPL-2.0

//! The counts and the log of MADs.

use ibdevsim_subnet::{fault::Action, Lids, Mad, Pkey};
use kernel::prelude::*;
use kernel::time::Delta;

use crate::{name::Name, queue::Fifo};

/// Pairs of class and attribute that one HCA counts.
const MAX_COUNTS: usize = 256;
const LOG_ENTRIES: usize = 1024;

/// The MADs of one kind that an HCA has sent and received.
#[derive(Clone, Copy)]
pub(crate) struct MadCount {
    /// The class and the attribute.
    pub(crate) kind: (u8, u16),
    pub(crate) sent: u64,
    pub(crate) received: u64,
}

/// In order of kind. It keeps the capacity that it starts with.
pub(crate) struct MadCounts(KVec<MadCount>);

impl MadCounts {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(KVec::with_capacity(MAX_COUNTS, GFP_KERNEL)?))
    }

    pub(crate) fn add(&mut self, mad: &Mad, sent: u64, received: u64) {
        let kind = (mad.class(), mad.attribute());
        match self.0.binary_search_by_key(&kind, |count| count.kind) {
            Ok(at) => {
                self.0[at].sent += sent;
                self.0[at].received += received;
            }
            // A full table counts only the kinds that it has.
            Err(at) => {
                _ = self.0.insert_within_capacity(
                    at,
                    MadCount {
                        kind,
                        sent,
                        received,
                    },
                )
            }
        }
    }

    pub(crate) fn get(&self, index: usize) -> Option<MadCount> {
        self.0.get(index).copied()
    }
}

/// A MAD that was sent to QP 1.
#[derive(Clone)]
pub(crate) struct LogEntry {
    pub(crate) time: Delta,
    pub(crate) from: Name,
    /// The HCA that received it there and then.
    pub(crate) to: Option<Name>,
    pub(crate) lids: Lids,
    pub(crate) pkey: Pkey,
    pub(crate) fault: Option<Action>,
    pub(crate) mad: Mad,
}

/// The latest MADs, numbered from 1.
pub(crate) struct MadLog {
    entries: Fifo<LogEntry>,
    last: u64,
}

impl MadLog {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            entries: Fifo::new(LOG_ENTRIES)?,
            last: 0,
        })
    }

    pub(crate) fn push(&mut self, entry: LogEntry) {
        if self.entries.is_full() {
            self.entries.pop();
        }
        self.last += u64::from(self.entries.push(entry).is_ok());
    }

    pub(crate) fn clear(&mut self) {
        self.entries.clear();
    }

    /// The numbers of the entries that it holds.
    pub(crate) fn numbers(&self) -> core::ops::Range<u64> {
        self.last + 1 - self.entries.len() as u64..self.last + 1
    }

    pub(crate) fn get(&self, number: u64) -> Option<&LogEntry> {
        self.entries
            .get(number.checked_sub(self.numbers().start)? as usize)
    }
}
