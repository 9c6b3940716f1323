// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Terms with IPoIB: from the claims on a group to whether IPoIB is to be attached to it.

/// When IPoIB's QP is attached to a group.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Terms {
    /// While an ordinary socket is a member.
    Bypass,
    /// Always.
    Share,
    /// Never.
    Exclusive,
}

/// The claims on one group of one interface. They are only counted, so their order cannot matter.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Tally {
    bypass: u32,
    share: u32,
    exclusive: u32,
}

impl Tally {
    fn count(&mut self, terms: Terms) -> &mut u32 {
        match terms {
            Terms::Bypass => &mut self.bypass,
            Terms::Share => &mut self.share,
            Terms::Exclusive => &mut self.exclusive,
        }
    }

    /// Counts a claim.
    pub fn add(&mut self, terms: Terms) {
        let count = self.count(terms);
        *count = count.saturating_add(1);
    }

    /// Takes back a claim that was added.
    pub fn remove(&mut self, terms: Terms) {
        let count = self.count(terms);
        *count = count.saturating_sub(1);
    }

    /// Whether there is no claim.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether a claim has these terms.
    pub fn has(mut self, terms: Terms) -> bool {
        *self.count(terms) > 0
    }

    /// Whether IPoIB is to be attached. With no claim, this is the IP stack's own rule.
    pub fn attaches(&self, has_socket: bool) -> bool {
        self.exclusive == 0 && (self.share > 0 || has_socket)
    }
}
