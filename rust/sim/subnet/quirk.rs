// SPDX-License-Identifier: GPL-2.0

//! Switches that make an HCA depart from plain InfiniBand in the way that a real one does.

use core::fmt;
use core::num::NonZeroUsize;
use core::str::FromStr;

use crate::ids::Mtu;
use crate::mad::{class, Field, Mad};

/// The quirks of one HCA. As text, they are the names of those that are on, or `none`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quirks {
    /// Omni-Path's MTUs, as under hfi1: the port still reports 4,096 bytes, but the SA's records
    /// have larger codes, and QPs take them.
    pub opa_mtu: bool,
    /// A faulty link, which loses the RC packets of over 512 bytes that come to the HCA.
    pub drop_long: bool,
}

/// A word that names no quirk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnknownQuirk;

const OPA_MTU_8192: u8 = 6;
const OPA_MTU_10240: u8 = 7;

/// An SA record that has an MTU.
struct Record {
    attribute: u16,
    /// The distance from one record of a table to the next.
    stride: NonZeroUsize,
    /// The byte with the MTU and its selector.
    mtu_at: usize,
    /// The code that takes the place of 4,096 bytes under `opa_mtu`.
    opa_code: u8,
}

const RECORDS: [Record; 2] = [
    // PathRecord
    Record {
        attribute: 0x35,
        stride: NonZeroUsize::new(64).unwrap(),
        mtu_at: 54,
        opa_code: OPA_MTU_10240,
    },
    // MCMemberRecord
    Record {
        attribute: 0x38,
        stride: NonZeroUsize::new(56).unwrap(),
        mtu_at: 38,
        opa_code: OPA_MTU_8192,
    },
];

const RESPONSE: u8 = 0x80;
const RMPP_ACTIVE: Field = Field::bits(26, 0, 1);
const RMPP_SEGMENT: Field = Field::bytes(28, 4);
const SA_DATA: usize = 56;

/// Maps the MTU of each record in an SA MAD, which may be one segment of a table.
fn map_mtus(mad: &mut Mad, map: impl Fn(&Record, u8) -> u8) {
    let is_its = |record: &&Record| (class::SA, record.attribute) == (mad.class(), mad.attribute());
    let Some(record) = RECORDS.iter().find(is_its) else {
        return;
    };
    let earlier_segments = RMPP_ACTIVE.get(&mad.0) * RMPP_SEGMENT.get(&mad.0).saturating_sub(1);
    let start = (earlier_segments as usize % record.stride) * (Mad::SIZE - SA_DATA);
    for (at, byte) in (start..).zip(&mut mad.0[SA_DATA..]) {
        if at % record.stride == record.mtu_at {
            *byte = (*byte & 0xc0) | map(record, *byte & 0x3f);
        }
    }
}

impl Quirks {
    /// Changes a MAD that the HCA sends: the SA is asked only for MTUs that it knows.
    pub fn on_send(self, mad: &mut Mad) {
        if self.opa_mtu && mad.method() & RESPONSE == 0 {
            map_mtus(mad, |_, code| match code {
                OPA_MTU_8192 | OPA_MTU_10240 => Mtu::MAX.code(),
                _ => code,
            });
        }
    }

    /// Changes a MAD that the HCA receives.
    pub fn on_receive(self, mad: &mut Mad) {
        if self.opa_mtu && mad.method() & RESPONSE != 0 {
            map_mtus(mad, |record, code| match code == Mtu::MAX.code() {
                true => record.opa_code,
                false => code,
            });
        }
    }

    /// What an RC QP uses when it is given this `path_mtu`, if it takes that.
    pub fn path_mtu(self, code: u32) -> Option<Mtu> {
        match code.try_into() {
            // hfi1 keeps packets to 8,192 bytes under either code.
            Ok(OPA_MTU_8192 | OPA_MTU_10240) if self.opa_mtu => Some(Mtu::OPA),
            _ => Mtu::from_code(code),
        }
    }

    /// Whether an RC request with so many bytes of payload reaches the HCA.
    pub fn receives(self, payload: usize) -> bool {
        !self.drop_long || payload <= 512
    }

    /// The largest datagram on a link with this MTU.
    pub fn datagram_mtu(self, link: Mtu) -> Mtu {
        match link {
            Mtu::MAX if self.opa_mtu => Mtu::OPA,
            _ => link,
        }
    }
}

impl FromStr for Quirks {
    type Err = UnknownQuirk;

    fn from_str(text: &str) -> Result<Self, UnknownQuirk> {
        let mut quirks = Self::default();
        for word in text.split_ascii_whitespace() {
            match word {
                "none" => {}
                "opa_mtu" => quirks.opa_mtu = true,
                "drop_long" => quirks.drop_long = true,
                _ => return Err(UnknownQuirk),
            }
        }
        Ok(quirks)
    }
}

impl fmt::Display for Quirks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.opa_mtu, self.drop_long) {
            (false, false) => "none",
            (true, false) => "opa_mtu",
            (false, true) => "drop_long",
            (true, true) => "opa_mtu drop_long",
        })
    }
}
