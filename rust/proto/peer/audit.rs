// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the exchanges that only one side still holds.
//!
//! Each probe asks about a few, and its answer has a digest of them all. If the digests differ, an
//! audit asks about the rest. Only an answer about one exchange ever ends it.

use crate::{Instant, Millis};

/// After an audit that found nothing, the next waits this long for each exchange. Digests also
/// differ while connections come and go.
const REST_MS: u32 = 2;

/// The communication IDs of an exchange. A CM goes through all 2³² before it reuses one.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct CommIds {
    /// Ours.
    pub local: u32,
    /// The peer's, or 0 before its REP.
    pub remote: u32,
}

impl CommIds {
    /// As the peer sees them.
    pub fn reversed(self) -> Self {
        Self {
            local: self.remote,
            remote: self.local,
        }
    }

    /// Whether this exchange is `named`, or may yet become it.
    pub fn may_be(self, named: Self) -> bool {
        self.local == named.local && [0, named.remote].contains(&self.remote)
    }

    /// Its term of a digest, which is the sum of these. Both sides get the same.
    pub fn term(self) -> u64 {
        let (low, high) = (self.local.min(self.remote), self.local.max(self.remote));
        let product =
            ((u64::from(high) << 32) | u64::from(low)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        product ^ (product >> 32)
    }
}

/// Decides when to ask about all the exchanges with one remote port.
#[derive(Clone, Copy, Debug, Default)]
pub struct Audit {
    /// How many are still to be asked about.
    left: u32,
    /// The difference that the last audit was for. One that stays is of connections to rdma_cm.
    explained: u64,
    has_differed: bool,
    not_before: Instant,
}

impl Audit {
    /// Whether the next probe is to go at once.
    pub fn is_running(&self) -> bool {
        self.left > 0
    }

    /// Ends it, since there is nothing to ask or nobody to answer.
    pub fn stop(&mut self) {
        self.left = 0;
    }

    /// Takes the answer to a probe that asked about `asked` of our `total` exchanges.
    ///
    /// `difference` is that of the digests. `has_found` is whether any exchange turned out gone.
    pub fn report(
        &mut self,
        now: Instant,
        difference: u64,
        [asked, total]: [u32; 2],
        has_found: bool,
    ) {
        let is_called_for = has_found || (self.has_differed && now >= self.not_before);
        self.has_differed = difference != 0;
        if difference == 0 {
            (self.left, self.explained) = (0, 0);
        } else if self.is_running() {
            self.left = self.left.min(total).saturating_sub(asked);
            self.not_before = now.after(Millis(total.saturating_mul(REST_MS)));
        } else if is_called_for && difference != self.explained {
            (self.left, self.explained) = (total.saturating_sub(asked), difference);
        }
    }
}
