// SPDX-License-Identifier: GPL-2.0

//! A quick hash, for seeing whether something has changed. It keeps no secret.

#[derive(Clone, Copy, Default, Eq, PartialEq)]
pub(crate) struct Hash(u64);

impl Hash {
    pub(crate) fn add(self, word: u64) -> Self {
        // 2⁶⁴ divided by the golden ratio, as in the kernel's `hash_64`.
        let product = (self.0 ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self((product ^ (product >> 32)).wrapping_add(1))
    }

    /// A rest of under 8 bytes is left out.
    pub(crate) fn add_bytes(self, bytes: &[u8]) -> Self {
        let words = bytes.chunks_exact(8).filter_map(|it| it.try_into().ok());
        words.map(u64::from_ne_bytes).fold(self, Self::add)
    }

    pub(crate) fn finish(self) -> u64 {
        self.add(0).0
    }
}
