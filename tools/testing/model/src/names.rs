// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Communication IDs, QPNs and seeds, as small numbers.
//!
//! A new one is the smallest that nothing refers to. Nothing can tell that from one never used,
//! and runs that differ only in their past meet in the same state.

/// A number from 1 to 63 that belongs to one side. 0 stands for none.
pub type Name = u8;

/// Puts a QPN above all that lack it.
pub const HIGH: Name = 64;

#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub struct Names(u64);

impl Names {
    /// Only the low six bits count, so a QPN can carry its rank above them.
    pub fn add(&mut self, name: Name) {
        self.0 |= (1 << (name % 64)) & !1;
    }

    pub fn add_all(&mut self, others: Self) {
        self.0 |= others.0;
    }

    pub fn remove(&mut self, name: Name) {
        self.0 &= !(1 << (name % 64));
    }

    pub fn has(self, name: Name) -> bool {
        self.0 & (1 << name) != 0
    }

    pub fn keep(&mut self, others: Self) {
        self.0 &= others.0;
    }

    pub fn fresh(&mut self) -> Name {
        let name = (self.0 | 1).trailing_ones() as Name;
        assert!(name < 64, "the model has run out of names");
        self.add(name);
        name
    }
}

impl FromIterator<Name> for Names {
    fn from_iter<I: IntoIterator<Item = Name>>(names: I) -> Self {
        let mut all = Self::default();
        names.into_iter().for_each(|name| all.add(name));
        all
    }
}

/// The names of one side that something refers to.
#[derive(Clone, Copy, Default)]
pub struct InUse {
    pub ids: Names,
    pub qpns: Names,
    pub seeds: Names,
}

/// The seed for a `Conn`. It leaves the low half of a nonce to the exchange.
pub fn seed(name: Name) -> u64 {
    u64::from(name) << 32
}

/// The name of the seed that a nonce was made from.
pub fn seed_of(nonce: u64) -> Name {
    (nonce >> 32) as Name
}
