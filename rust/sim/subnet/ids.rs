// SPDX-License-Identifier: GPL-2.0

//! The numbers that name things on a subnet, all in host byte order.

use core::fmt;

/// A local identifier: the address that the switch forwards by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lid(pub u16);

impl Lid {
    /// The lowest multicast LID.
    pub const MULTICAST: Self = Self(0xc000);
    /// Stands for "whoever is at the end of the link" in a directed route.
    pub const PERMISSIVE: Self = Self(0xffff);

    /// Whether it names a group.
    pub fn is_multicast(self) -> bool {
        (Self::MULTICAST..Self::PERMISSIVE).contains(&self)
    }
}

/// The EUI-64 of a node or port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Guid(pub u64);

/// A global identifier: a subnet prefix and a GUID, or a multicast group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gid(pub u128);

impl Gid {
    /// The prefix that every port answers to, whatever its subnet's is.
    pub const LINK_LOCAL: u64 = 0xfe80 << 48;

    /// The GID of a port.
    pub fn new(prefix: u64, guid: Guid) -> Self {
        Self((u128::from(prefix) << 64) | u128::from(guid.0))
    }
}

/// As sysfs prints it.
impl fmt::Display for Gid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for group in (1..8).rev() {
            write!(f, "{:04x}:", (self.0 >> (16 * group)) as u16)?;
        }
        write!(f, "{:04x}", self.0 as u16)
    }
}

/// A partition key: the partition's number, and in the top bit, full membership.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pkey(pub u16);

impl Pkey {
    const FULL: u16 = 0x8000;
    /// Full membership of the default partition.
    pub const DEFAULT: Self = Self(0xffff);

    /// Whether the holders may talk: one partition, of which at least one is a full member.
    pub fn admits(self, other: Self) -> bool {
        let partition = self.0 & !Self::FULL;
        partition != 0 && partition == other.0 & !Self::FULL && (self.0 | other.0) & Self::FULL != 0
    }
}

/// A queue pair's number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Qpn(pub u32);

impl Qpn {
    /// The QP for subnet management.
    pub const SMI: Self = Self(0);
    /// The QP for all other management.
    pub const GSI: Self = Self(1);
    /// The destination of every multicast packet.
    pub const MULTICAST: Self = Self(0xff_ffff);

    /// The 24 bits of `number` that a packet carries.
    pub fn truncate(number: u32) -> Self {
        Self(number & Self::MULTICAST.0)
    }
}

/// A packet sequence number, which wraps at 24 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Psn(u32);

impl Psn {
    const MASK: u32 = 0xff_ffff;

    /// The 24 bits of `number` that a packet carries.
    pub fn truncate(number: u32) -> Self {
        Self(number & Self::MASK)
    }

    /// The number.
    pub fn get(self) -> u32 {
        self.0
    }

    /// The one after it.
    pub fn next(self) -> Self {
        Self::truncate(self.0 + 1)
    }
}

/// The most payload that a packet holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mtu(u8);

impl Mtu {
    /// 4,096 bytes, InfiniBand's largest.
    pub const MAX: Self = Self(5);
    /// 8,192 bytes, which only [a quirk](crate::Quirks::opa_mtu) allows.
    pub const OPA: Self = Self(6);

    /// From the code in MADs and verbs: 1 is 256 bytes, and each step doubles it.
    pub fn from_code(code: u32) -> Option<Self> {
        (1..=5).contains(&code).then_some(Self(code as u8))
    }

    /// The code in MADs and verbs.
    pub fn code(self) -> u8 {
        self.0
    }

    /// The size.
    pub const fn bytes(self) -> usize {
        128 << self.0
    }
}

impl Default for Mtu {
    fn default() -> Self {
        Self(1)
    }
}

/// An external port of the switch, and so the place of one HCA.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(u8);

impl Slot {
    /// How many the switch has.
    pub const COUNT: u8 = 32;

    /// From the switch's port number, which counts from 1.
    pub fn new(number: u8) -> Option<Self> {
        (1..=Self::COUNT).contains(&number).then_some(Self(number))
    }

    /// Every slot, in order.
    pub fn all() -> impl Iterator<Item = Self> {
        (1..=Self::COUNT).map(Self)
    }

    /// The switch's port number.
    pub fn number(self) -> u8 {
        self.0
    }

    /// Its place in an array of [`Self::COUNT`] elements.
    pub fn index(self) -> usize {
        usize::from(self.0 - 1)
    }

    /// The node GUID of the HCA in this slot. Its port's GUID is the next number.
    pub fn node_guid(self) -> Guid {
        Guid(0x0200_0000_0001_0000 | (u64::from(self.0) << 8))
    }
}

/// A set of slots, which yields them in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slots(u32);

impl Slots {
    /// From a mask in which bit N is the switch's port N.
    pub(crate) fn from_port_mask(mask: u64) -> Self {
        Self((mask >> 1) as u32)
    }

    pub(crate) fn insert(&mut self, slot: Slot) {
        self.0 |= 1 << slot.index();
    }

    /// Whether there are none.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl Iterator for Slots {
    type Item = Slot;

    fn next(&mut self) -> Option<Slot> {
        let slot = Slot::new(self.0.trailing_zeros() as u8 + 1)?;
        self.0 &= self.0 - 1;
        Some(slot)
    }
}
