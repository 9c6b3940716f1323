// SPDX-License-Identifier: GPL-2.0 OR MIT

//! CM messages.

use crate::names::{InUse, Name};
use std::fmt;

/// The longest header. The model's applications send no data of their own.
const HEADER: usize = 36;

/// The message that a REJ or MRA answers.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum About {
    Req,
    Rep,
    Other,
}

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Kind {
    Req,
    Rep,
    Rtu,
    Mra(About),
    Rej(About, u16),
    Dreq,
    Drep,
}

/// Private data, from the real encoders.
#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Data {
    bytes: [u8; HEADER],
    /// The seed behind the nonce in it, so that its name stays taken.
    seed: Name,
    /// Whether it is of a REJ that a consumer has sent.
    pub is_marked: bool,
}

impl Data {
    pub const NONE: Self = Self {
        bytes: [0; HEADER],
        seed: 0,
        is_marked: false,
    };

    pub fn new(bytes: &[u8], seed: Name) -> Self {
        let mut data = Self { seed, ..Self::NONE };
        data.bytes[..bytes.len()].copy_from_slice(bytes);
        data
    }

    /// Padded to the field of a REP, which is the largest.
    pub fn field(&self) -> [u8; 196] {
        let mut field = [0; 196];
        field[..HEADER].copy_from_slice(&self.bytes);
        field
    }
}

#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Packet {
    pub kind: Kind,
    /// The sender's communication ID.
    pub local: Name,
    /// The receiver's.
    pub remote: Name,
    /// The sender's QPN in a REQ or REP, and the receiver's in a DREQ.
    pub qpn: Name,
    pub data: Data,
}

impl Packet {
    pub fn new(kind: Kind, local: Name, remote: Name) -> Self {
        Self {
            kind,
            local,
            remote,
            qpn: 0,
            data: Data::NONE,
        }
    }

    /// An answer that ib_cm makes without an id.
    pub fn answer(&self, kind: Kind) -> Self {
        Self::new(kind, self.remote, self.local)
    }

    pub fn mark(&self, sender: &mut InUse, receiver: &mut InUse) {
        sender.ids.add(self.local);
        receiver.ids.add(self.remote);
        match self.kind {
            Kind::Dreq => receiver.qpns.add(self.qpn),
            _ => sender.qpns.add(self.qpn),
        }
        match self.kind {
            Kind::Req => receiver.seeds.add(self.data.seed),
            _ => sender.seeds.add(self.data.seed),
        }
    }
}

impl fmt::Debug for Packet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, local, remote, qpn) = (self.kind, self.local, self.remote, self.qpn);
        write!(f, "{kind:?} id {local} to {remote}, QPN {qpn}, data ")?;
        let bytes = &self.data.bytes;
        let len = bytes.iter().rposition(|&b| b != 0).map_or(0, |at| at + 1);
        bytes[..len].iter().try_for_each(|b| write!(f, "{b:02x}"))
    }
}
