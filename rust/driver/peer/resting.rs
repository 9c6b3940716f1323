// SPDX-License-Identifier: GPL-2.0

//! The QPNs that requests in flight may name.
//!
//! A caller keeps its spent QPs alive, so that their numbers are not given out again. One that
//! dies cannot. If its REQ then came late, the peer's CM would take the connection of the number's
//! new owner for stale, and end it.

use crate::proto::{Instant, Millis};
use kernel::{prelude::*, rbtree::RBTree};

/// A number rests for one or two of these, or until twice [`MAX_LEN`] others have come.
const PERIOD: Millis = Millis(30_000);
const MAX_LEN: usize = 16_384;

/// A device's index, and a QPN of it.
type Key = (u32, u32);

/// Each number, with the token of the context that named it.
#[derive(Default)]
pub(crate) struct Resting {
    young: RBTree<Key, u32>,
    old: RBTree<Key, u32>,
    len: usize,
    /// When the young ones' period began.
    since: Instant,
}

impl Resting {
    fn age(&mut self, now: Instant) {
        let end = self.since.after(PERIOD);
        if now >= end.after(PERIOD) {
            (self.young, self.old) = Default::default();
        } else if now >= end || self.len >= MAX_LEN {
            self.old = core::mem::take(&mut self.young);
        } else {
            return;
        }
        (self.len, self.since) = (0, now);
    }

    /// Without memory, the number does not rest.
    pub(crate) fn add(&mut self, now: Instant, key: Key, token: u32) {
        self.age(now);
        self.len += 1;
        let _ = self.young.try_create_and_insert(key, token, GFP_KERNEL);
    }

    /// Whether a context other than this one has named it. Its own numbers are its own affair.
    pub(crate) fn has(&mut self, now: Instant, key: Key, token: u32) -> bool {
        self.age(now);
        let named = self.young.get(&key).or(self.old.get(&key));
        named.is_some_and(|&other| other != token)
    }
}
