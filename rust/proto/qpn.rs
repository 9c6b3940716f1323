// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Queue pair numbers.

/// The most QPs that one exchange sets up.
pub const MAX_LANES: usize = 16;

/// A 24-bit queue pair number. The default, 0, stands for none.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Qpn(u32);

impl Qpn {
    /// Takes the low 24 bits of `number`.
    pub const fn new(number: u32) -> Self {
        Self(number & 0xff_ffff)
    }

    /// The number.
    pub const fn get(self) -> u32 {
        self.0
    }

    pub(crate) fn from_wire([a, b, c]: [u8; 3]) -> Self {
        Self(u32::from_be_bytes([0, a, b, c]))
    }

    pub(crate) fn to_wire(self) -> [u8; 3] {
        let [_, rest @ ..] = self.0.to_be_bytes();
        rest
    }
}

/// One side's QPs in a connection, a lane each.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Qpns {
    items: [Qpn; MAX_LANES],
    len: u8,
}

impl Qpns {
    /// The QP that the CM message itself names. Private data carries the others.
    pub fn primary(&self) -> Qpn {
        self.first().copied().unwrap_or_default()
    }
}

impl core::ops::Deref for Qpns {
    type Target = [Qpn];

    fn deref(&self) -> &[Qpn] {
        self.items.get(..self.len.into()).unwrap_or(&[])
    }
}

impl core::hash::Hash for Qpns {
    fn hash<H: core::hash::Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

/// Takes the first [`MAX_LANES`].
impl FromIterator<Qpn> for Qpns {
    fn from_iter<I: IntoIterator<Item = Qpn>>(qpns: I) -> Self {
        let mut all = Self::default();
        for (item, qpn) in all.items.iter_mut().zip(qpns) {
            *item = qpn;
            all.len += 1;
        }
        all
    }
}
