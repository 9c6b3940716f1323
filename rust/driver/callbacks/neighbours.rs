// SPDX-License-Identifier: GPL-2.0

//! Tells the neighbour events that change something from those that do not.
//!
//! An entry that is in use goes stale and is confirmed about twice a minute, so on a large cluster
//! these events never cease.

use crate::util::hash::Hash;
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Full, Relaxed},
};
use kext::net::{Namespace, Neighbour, NeighbourEntry};

/// A neighbour that finds its set full displaces another, whose next event then counts as news.
const SETS: usize = 2048;
const WAYS: usize = 8;
const TAG_BITS: u64 = !0 << 32;

/// What was last seen of each neighbour, and of each namespace's routes. It takes no lock.
pub(super) struct Neighbours {
    /// The upper half of a word is from the hash of a key, and the lower from that of its value.
    sets: KVVec<[Atomic<u64>; WAYS]>,
    seed: Hash,
}

impl Neighbours {
    pub(super) fn new() -> Result<Self> {
        let mut sets = KVVec::with_capacity(SETS, GFP_KERNEL)?;
        for _ in 0..SETS {
            sets.push_within_capacity([const { Atomic::new(0) }; WAYS])?;
        }
        let seed = Hash::default().add(kext::random());
        Ok(Self { sets, seed })
    }

    /// Whether it has another address than before, has failed, or has come back.
    ///
    /// Every failure is news, since the entry may have been asked for again before the last was seen.
    /// Connections hear of no routing change, so the first event after one is news too.
    pub(super) fn is_news(&self, entry: &NeighbourEntry) -> bool {
        let Some(namespace) = Namespace::of(entry.interface()) else {
            return false;
        };
        let routes = self.seed.add(namespace.as_raw().addr() as u64);
        let neighbour = routes.add(entry.interface().index().into());
        let generation = || Some(self.seed.add(namespace.route_generation().into()));
        let state = || match entry.state() {
            Neighbour::Known(address) => Some(self.seed.add_bytes(&address)),
            Neighbour::Failed => Some(self.seed),
            Neighbour::Pending => None,
        };
        matches!(entry.state(), Neighbour::Failed)
            | self.follow(routes, generation)
            | self.follow(neighbour.add_bytes(&entry.key()), state)
    }

    /// Notes what `read` gives. Another CPU may have noted a later value first, so it reads again.
    fn follow(&self, key: Hash, read: impl Fn() -> Option<Hash>) -> bool {
        let (mut is_news, mut noted) = (false, None);
        while let Some(value) = read().filter(|&it| Some(it) != noted) {
            is_news |= self.note(key.finish(), value.finish());
            noted = Some(value);
        }
        is_news
    }

    fn note(&self, key: u64, value: u64) -> bool {
        let (tag, word) = (key & TAG_BITS, (key & TAG_BITS) | (value >> 32));
        let Some(set) = self.sets.get(key as usize % SETS) else {
            return true;
        };
        // Two CPUs may each have given the key a place.
        let own = set.iter().filter(|it| it.load(Relaxed) & TAG_BITS == tag);
        let changed = own.map(|it| it.xchg(word, Full) != word);
        changed.reduce(|a, b| a | b).unwrap_or_else(|| {
            let free = set.iter().find(|it| it.load(Relaxed) == 0);
            let place = free.or_else(|| set.get(kext::random() as usize % WAYS));
            place.map(|it| it.xchg(word, Full));
            true
        })
    }
}
