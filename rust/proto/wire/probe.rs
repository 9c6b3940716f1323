// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The private data of a probe, which is a SIDR_REQ, and of its answer. Every profile shares them.

use super::bytes::{PrivateData, Reader};
use crate::{conn::Why, peer::CommIds};

/// In the block of the `native` profile.
pub const SERVICE_ID: u64 = 0x1102_4143_0002_0000;
/// How many exchanges a probe has room for.
pub const MAX_ENTRIES: usize = 23;

const VERSION: u8 = 1;
const PROBE_SIZE: usize = 216;
const REPORT_SIZE: usize = 16;

/// What a probe says of an exchange.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Word {
    /// Its sender holds it, and asks whether the receiver does.
    #[default]
    Held = 0,
    /// Its sender has disconnected. This stands for a DREQ.
    Closed = 1,
    /// Its sender has left it before it was up there. This stands for a REJ.
    Withdrawn = 2,
}

impl Word {
    /// Why the receiver's side ends, if the sender's has.
    pub fn why(self) -> Why {
        match self {
            Self::Closed => Why::PeerClosed,
            Self::Held | Self::Withdrawn => Why::PeerGaveUp,
        }
    }
}

/// A list of exchanges. Their IDs are as this side sees them, whichever side made the list.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Probe {
    entries: [(Word, CommIds); MAX_ENTRIES],
    len: usize,
}

impl Probe {
    /// In order.
    pub fn entries(&self) -> &[(Word, CommIds)] {
        self.entries.get(..self.len).unwrap_or(&[])
    }

    /// Its private data.
    pub fn encode(&self) -> PrivateData {
        let mut out = PrivateData::new(PROBE_SIZE);
        // The field has room for a full list.
        let _ = out.put(&[VERSION, self.len as u8, 0, 0]);
        for &(word, ids) in self.entries() {
            let _ = out.put(&[word as u8]);
            let _ = out.put(&ids.local.to_be_bytes());
            let _ = out.put(&ids.remote.to_be_bytes());
        }
        out
    }

    /// Decodes the peer's. A word that is not known counts as [`Word::Held`].
    pub fn decode(field: &[u8]) -> Option<Self> {
        let (mut field, mut probe) = (Reader::new(field), Self::default());
        let [VERSION, len, ..] = field.take::<4>()? else {
            return None;
        };
        probe.len = len.into();
        for entry in probe.entries.get_mut(..probe.len)? {
            let word = match field.take()? {
                [1] => Word::Closed,
                [2] => Word::Withdrawn,
                _ => Word::Held,
            };
            let remote = u32::from_be_bytes(field.take()?);
            let local = u32::from_be_bytes(field.take()?);
            *entry = (word, CommIds { local, remote });
        }
        Some(probe)
    }
}

/// Takes as many as there is room for, and asks the iterator for no more.
impl Extend<(Word, CommIds)> for Probe {
    fn extend<I: IntoIterator<Item = (Word, CommIds)>>(&mut self, entries: I) {
        for (room, entry) in self.entries.iter_mut().skip(self.len).zip(entries) {
            *room = entry;
            self.len += 1;
        }
    }
}

/// The answer to a probe.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Report {
    /// A bit for each entry, from the lowest.
    held: u32,
    /// Of all its sender's exchanges with the prober's port.
    pub digest: u64,
}

impl Report {
    /// Answers a probe. `find` gives our exchange that has a local ID, and `end` is called for
    /// each that the peer has ended. The digest is left to the caller.
    pub fn answering(
        probe: &Probe,
        find: impl Fn(u32) -> Option<CommIds>,
        mut end: impl FnMut(Word, CommIds),
    ) -> Self {
        let mut report = Self::default();
        for (index, &(word, named)) in probe.entries().iter().enumerate() {
            if find(named.local).is_some_and(|ours| ours.may_be(named)) {
                report.held |= 1 << index;
                if word != Word::Held {
                    end(word, named);
                }
            }
        }
        report
    }

    /// The entries of the probe that it answers, each with whether its sender held that exchange.
    pub fn results<'a>(
        &self,
        probe: &'a Probe,
    ) -> impl Iterator<Item = (Word, CommIds, bool)> + 'a {
        let (held, entries) = (self.held, probe.entries().iter().enumerate());
        entries.map(move |(index, &(word, ids))| (word, ids, (held >> index) & 1 != 0))
    }

    /// Its private data.
    pub fn encode(&self) -> PrivateData {
        let mut out = PrivateData::new(REPORT_SIZE);
        // The field has room for these.
        let _ = out.put(&[VERSION, 0, 0, 0]);
        let _ = out.put(&self.held.to_be_bytes());
        let _ = out.put(&self.digest.to_be_bytes());
        out
    }

    /// Decodes the peer's.
    pub fn decode(field: &[u8]) -> Option<Self> {
        let mut field = Reader::new(field);
        let [VERSION, ..] = field.take::<4>()? else {
            return None;
        };
        Some(Self {
            held: u32::from_be_bytes(field.take()?),
            digest: u64::from_be_bytes(field.take()?),
        })
    }
}
