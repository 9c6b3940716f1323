// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Other hosts' leaves, and when to answer them.
//!
//! After a leave the router asks who is left, and drops the group if nobody reports within about
//! two seconds. It asks at the group's own address, where a detached IPoIB does not hear. The leave
//! goes to the routers' addresses, so a host can listen there and report without being asked.

use crate::{Instant, Millis};
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The second report makes up for a first that was lost, or that overtook the leave.
const REPEAT_AFTER: Millis = Millis(500);

const IGMPV2_LEAVE: u8 = 0x17;
const IGMPV3_REPORT: u8 = 0x22;
const MLDV1_DONE: u8 = 132;
const MLDV2_REPORT: u8 = 143;

/// The ICMPv6 types that [`left_groups`] looks at.
pub const MLD_TYPES: [u8; 2] = [MLDV1_DONE, MLDV2_REPORT];

/// The types of group record after which a router asks (RFC 3376, section 6.4.2).
const CHANGE_TO_INCLUDE: u8 = 3;
const CHANGE_TO_EXCLUDE: u8 = 4;
const BLOCK_OLD_SOURCES: u8 = 6;

/// Where leaves are sent, in the older and in the newer protocol.
pub fn routers(is_ipv6: bool) -> [IpAddr; 2] {
    if is_ipv6 {
        [2, 0x16].map(|last| Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, last).into())
    } else {
        [2, 22].map(|last| Ipv4Addr::new(224, 0, 0, last).into())
    }
}

/// Calls `f` for each group that a router would ask about after `packet`.
///
/// The packet is as a raw socket gives it: IGMP with its IP header, or MLD without.
pub fn left_groups(packet: &[u8], is_ipv6: bool, f: impl FnMut(IpAddr)) {
    if is_ipv6 {
        match packet {
            [MLDV1_DONE, _, _, _, _, _, _, _, group @ ..] => single::<16>(group, f),
            [MLDV2_REPORT, report @ ..] => records::<16>(report, f),
            _ => (),
        }
    } else {
        let header = packet.first().map_or(0, |it| 4 * usize::from(it & 0xf));
        match packet.get(header..) {
            Some([IGMPV2_LEAVE, _, _, _, group @ ..]) => single::<4>(group, f),
            Some([IGMPV3_REPORT, report @ ..]) => records::<4>(report, f),
            _ => (),
        }
    }
}

fn single<const N: usize>(bytes: &[u8], mut f: impl FnMut(IpAddr))
where
    IpAddr: From<[u8; N]>,
{
    if let Some(&group) = bytes.first_chunk::<N>() {
        f(group.into());
    }
}

/// `report` starts after the type. Both protocols lay it out alike, with addresses of `N` bytes.
fn records<const N: usize>(report: &[u8], mut f: impl FnMut(IpAddr))
where
    IpAddr: From<[u8; N]>,
{
    let Some((&[.., high, low], mut rest)) = report.split_first_chunk::<7>() else {
        return;
    };
    for _ in 0..u16::from_be_bytes([high, low]) {
        let Some((&[kind, aux_words, high, low], body)) = rest.split_first_chunk() else {
            return;
        };
        let sources = usize::from(u16::from_be_bytes([high, low]));
        if matches!(
            (kind, sources),
            (CHANGE_TO_INCLUDE, _) | (CHANGE_TO_EXCLUDE | BLOCK_OLD_SOURCES, 1..)
        ) {
            single::<N>(body, &mut f);
        }
        let length = (1 + sources) * N + 4 * usize::from(aux_words);
        rest = body.get(length..).unwrap_or_default();
    }
}

/// The reports that are owed on one group.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Owed {
    /// None.
    #[default]
    Nothing,
    /// One now, and its repeat. However many leaves there were, that is all.
    Both,
    /// The repeat, at this time.
    Repeat(Instant),
}

impl Owed {
    /// Whether a report is due. It then counts as sent.
    pub fn take(&mut self, now: Instant) -> bool {
        *self = match *self {
            Self::Both => Self::Repeat(now.after(REPEAT_AFTER)),
            Self::Repeat(due) if now >= due => Self::Nothing,
            _ => return false,
        };
        true
    }
}
