// SPDX-License-Identifier: GPL-2.0

//! Management datagrams.

use crate::ids::Lid;

/// Management classes.
pub mod class {
    /// Subnet management, routed by LID.
    pub const SMP: u8 = 0x01;
    /// Subnet administration.
    pub const SA: u8 = 0x03;
    /// Performance management.
    pub const PERF: u8 = 0x04;
    /// Communication management.
    pub const CM: u8 = 0x07;
    /// Subnet management, by directed route.
    pub const SMP_DIRECTED: u8 = 0x81;
}

pub(crate) mod method {
    pub(crate) const GET: u8 = 0x01;
    pub(crate) const SET: u8 = 0x02;
    pub(crate) const TRAP: u8 = 0x05;
    pub(crate) const GET_RESPONSE: u8 = 0x81;
}

/// Why an agent refuses a request, as the code in the response's status.
#[derive(Clone, Copy)]
pub(crate) enum MadStatus {
    Version = 0x04,
    Attribute = 0x0c,
    Value = 0x1c,
}

/// A big-endian field at a fixed place in an attribute or header.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    at: usize,
    len: usize,
    shift: u32,
    mask: u64,
}

impl Field {
    pub(crate) const fn bytes(at: usize, len: usize) -> Self {
        Self {
            at,
            len,
            shift: 0,
            mask: u64::MAX >> (64 - 8 * len),
        }
    }

    /// `width` bits of the byte `at`, above its lowest `shift`.
    pub(crate) const fn bits(at: usize, shift: u32, width: u32) -> Self {
        Self {
            at,
            len: 1,
            shift,
            mask: (1 << width) - 1,
        }
    }

    fn word(self, data: &[u8]) -> u64 {
        let bytes = data[self.at..][..self.len].iter();
        bytes.fold(0, |word, &byte| (word << 8) | u64::from(byte))
    }

    pub(crate) fn get(self, data: &[u8]) -> u64 {
        (self.word(data) >> self.shift) & self.mask
    }

    pub(crate) fn set(self, data: &mut [u8], value: impl Into<u64>) {
        let others = self.word(data) & !(self.mask << self.shift);
        let word = others | ((value.into() & self.mask) << self.shift);
        data[self.at..][..self.len].copy_from_slice(&word.to_be_bytes()[8 - self.len..]);
    }

    /// For counters, which stop at their largest value.
    pub(crate) fn set_saturating(self, data: &mut [u8], value: u64) {
        self.set(data, value.min(self.mask));
    }

    pub(crate) fn copy(self, from: &[u8], to: &mut [u8]) {
        self.set(to, self.get(from));
    }
}

/// The size of an SMP's attribute.
pub(crate) const BLOCK: usize = 64;

const BASE_VERSION: usize = 0;
const CLASS: usize = 1;
const CLASS_VERSION: usize = 2;
const METHOD: usize = 3;
const STATUS: Field = Field::bytes(4, 2);
const RETURNING: Field = Field::bits(4, 7, 1);
const HOP_POINTER: usize = 6;
const HOP_COUNT: usize = 7;
const TRANSACTION: Field = Field::bytes(8, 8);
const ATTRIBUTE: Field = Field::bytes(16, 2);
const MODIFIER: Field = Field::bytes(20, 4);
const DIRECTED_SLID: Field = Field::bytes(32, 2);
const DATA: usize = 64;
const INITIAL_PATH: usize = 128;
const RETURN_PATH: usize = 192;
const MAX_HOPS: u8 = 63;

/// A management datagram, as on the wire.
#[derive(Clone)]
pub struct Mad(pub [u8; Mad::SIZE]);

/// What a switch does with a directed-route SMP.
pub(crate) enum Hop {
    /// It has arrived.
    Here,
    /// It leaves by this port.
    Port(u8),
    /// The directed part of its way back is over.
    Lid(Lid),
}

impl Mad {
    /// The size of every MAD.
    pub const SIZE: usize = 256;

    pub(crate) fn trap(transaction: u64, attribute: u16) -> Self {
        let mut mad = [0; Self::SIZE];
        mad[..=METHOD].copy_from_slice(&[1, class::SMP, 1, method::TRAP]);
        TRANSACTION.set(&mut mad, transaction);
        ATTRIBUTE.set(&mut mad, attribute);
        Self(mad)
    }

    /// The management class.
    pub fn class(&self) -> u8 {
        self.0[CLASS]
    }

    /// The method, with the response bit.
    pub fn method(&self) -> u8 {
        self.0[METHOD]
    }

    /// The attribute's ID.
    pub fn attribute(&self) -> u16 {
        ATTRIBUTE.get(&self.0) as u16
    }

    pub(crate) fn modifier(&self) -> u32 {
        MODIFIER.get(&self.0) as u32
    }

    pub(crate) fn is_smp(&self) -> bool {
        matches!(self.class(), class::SMP | class::SMP_DIRECTED)
    }

    pub(crate) fn is_request(&self) -> bool {
        matches!(self.method(), method::GET | method::SET)
    }

    /// The attribute of an SMP, or the start of a performance MAD's.
    pub(crate) fn data(&mut self) -> &mut [u8] {
        &mut self.0[DATA..][..BLOCK]
    }

    /// Turns a request into its response. `agent` gets the new value if this is a Set, and
    /// fills in the attribute, which starts as zeros.
    pub(crate) fn answer(
        &mut self,
        agent: impl FnOnce(Option<&[u8]>, &mut [u8]) -> Result<(), MadStatus>,
    ) {
        let mut request = [0; BLOCK];
        request.swap_with_slice(self.data());
        let result = if self.0[BASE_VERSION] != 1 || self.0[CLASS_VERSION] != 1 {
            Err(MadStatus::Version)
        } else {
            let new = (self.method() == method::SET).then_some(&request[..]);
            agent(new, self.data())
        };
        self.0[METHOD] = method::GET_RESPONSE;
        STATUS.set(&mut self.0, result.err().map_or(0, |code| code as u16));
        if self.class() == class::SMP_DIRECTED {
            RETURNING.set(&mut self.0, true);
        }
    }

    /// Advances a directed route through a switch that it entered by `port`.
    pub(crate) fn hop(&mut self, port: u8) -> Option<Hop> {
        let (pointer, count) = (self.0[HOP_POINTER], self.0[HOP_COUNT]);
        if count > MAX_HOPS || pointer > count {
            return None;
        }
        let at = usize::from(pointer);
        if RETURNING.get(&self.0) != 0 {
            self.0[HOP_POINTER] = pointer.checked_sub(1)?;
            return Some(match pointer {
                1 => Hop::Lid(Lid(DIRECTED_SLID.get(&self.0) as u16)),
                _ => Hop::Port(self.0[RETURN_PATH + at - 1]),
            });
        }
        // The pointer is 0 if the SMP came this far by LID.
        if pointer != 0 {
            self.0[RETURN_PATH + at] = port;
        }
        if pointer == count {
            return Some(Hop::Here);
        }
        self.0[HOP_POINTER] = pointer + 1;
        Some(Hop::Port(self.0[INITIAL_PATH + at + 1]))
    }
}
