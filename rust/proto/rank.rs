// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Peer compare: whose request is used when two cross.

use crate::{conn::Rules, Qpn};

/// What one side of a crossing is compared by. Both sides can read all of it from a REQ.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Rank {
    /// The CA GUID, as a number.
    pub guid: u64,
    /// The QP that the request offers.
    pub qpn: Qpn,
    /// The GID that the request comes from.
    pub gid: [u8; 16],
    /// The endpoint's port, which is its UD QPN under RFC 4755.
    pub port: u32,
}

impl Rank {
    /// Whether this side stays active when its request crosses that of `other`.
    pub fn outranks(&self, other: &Self, rules: Rules) -> bool {
        match rules {
            // The link-layer address with its flags zeroed, first byte first.
            Rules::Rfc4755 => (self.port, self.gid) > (other.port, other.gid),
            // The IBA's rule has no winner if GUID and QPN are both equal, as they can be on
            // cloned machines. Two endpoints always differ in GID or port.
            _ => self.key() > other.key(),
        }
    }

    fn key(&self) -> (u64, Qpn, [u8; 16], u32) {
        (self.guid, self.qpn, self.gid, self.port)
    }
}
