// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The arguments of `JOIN`.

use super::{addr, deadline_ms, required};
use crate::{uapi::*, Call, Cause, Error, Host, Memory};
use core::net::{IpAddr, Ipv6Addr};
use zerocopy::IntoBytes;

/// `enum ib_accord_terms`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[allow(missing_docs)]
pub enum Terms {
    Bypass,
    Share,
    Exclusive,
}

/// Room for the sources of a join, which is too large for a kernel stack.
pub type Sources = [[u8; 16]; MAX_SOURCES];

/// The arguments of `JOIN`, but for its sources.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Join {
    /// A multicast address, with no zone.
    pub group: Host,
    /// From the attribute or the group's zone. 0 leaves the choice to `route` or to the tables.
    pub ifindex: u32,
    pub route: Option<u64>,
    /// `enum ib_accord_join_flags`, as given.
    pub flags: u32,
    pub terms: Terms,
    pub qkey: Option<u32>,
    pub tos: Option<u8>,
    pub deadline_ms: u32,
}

impl Join {
    /// Reads the sources into `room`. They are all different, and hosts of the group's family.
    pub fn sources<'r, M: Memory>(
        &self,
        call: &Call<'_, M>,
        room: &'r mut Sources,
    ) -> Result<impl Iterator<Item = IpAddr> + Clone + 'r, Error> {
        let len = call.bytes(ATTR_SOURCES, room.as_mut_bytes(), Cause::TooManySources)?;
        let len = len.unwrap_or(0);
        if len % size_of::<Ipv6Addr>() != 0 {
            return Err(Cause::BadLength.at(ATTR_SOURCES));
        }
        let sources = room.iter().take(len / size_of::<Ipv6Addr>());
        let sources = sources.map(|&raw| Ipv6Addr::from(raw).to_canonical());
        for (index, source) in sources.clone().enumerate() {
            let suits =
                matches!(self.group, Host::Ip { addr, .. } if addr.is_ipv4() == source.is_ipv4());
            let is_repeated = sources.clone().take(index).any(|other| other == source);
            if !suits || is_repeated || source.is_multicast() || source.is_unspecified() {
                return Err(Cause::BadValue.at(ATTR_SOURCES));
            }
        }
        Ok(sources)
    }
}

/// IPv6 scopes 0 and 1 never leave the host.
fn is_group(addr: IpAddr) -> bool {
    match addr {
        IpAddr::V4(addr) => addr.is_multicast(),
        IpAddr::V6(addr) => addr.is_multicast() && addr.segments()[0] & 0xf > 1,
    }
}

pub(super) fn join<M: Memory>(call: &mut Call<'_, M>) -> Result<Join, Error> {
    call.load_attrs(&[
        ATTR_GROUP,
        ATTR_IFINDEX,
        ATTR_ROUTE,
        ATTR_FLAGS,
        ATTR_TERMS,
        ATTR_SOURCES,
        ATTR_QKEY,
        ATTR_TOS,
        ATTR_DEADLINE_MS,
    ])?;
    let given = required(addr(call, ATTR_GROUP), ATTR_GROUP)?;
    let (group, zone) = match (given.host, given.port) {
        (Host::Ip { addr, zone }, 0) if is_group(addr) => (Host::Ip { addr, zone: 0 }, zone),
        (Host::Ip { addr, .. }, 0) if addr == IpAddr::from([255; 4]) => {
            return Err(Cause::HostGroup.at(ATTR_GROUP));
        }
        (Host::Gid { gid, pkey: 0 }, 0) if gid[0] == 0xff => (given.host, 0),
        _ => return Err(Cause::BadValue.at(ATTR_GROUP)),
    };
    let ifindex = match call.number(ATTR_IFINDEX, 0..=i32::MAX as u32)? {
        None | Some(0) => zone,
        Some(ifindex) if zone == 0 || zone == ifindex => ifindex,
        Some(_) => return Err(Cause::BadValue.at(ATTR_IFINDEX)),
    };
    let route = call.number(ATTR_ROUTE, 0..=u64::MAX)?;
    if route.is_some() && ifindex != 0 {
        return Err(Cause::BadValue.at(ATTR_ROUTE));
    }
    Ok(Join {
        group,
        ifindex,
        route,
        flags: call.flags(JOIN_SEND_ONLY | JOIN_NO_ANNOUNCE | JOIN_RDMA_UDP)?,
        terms: match call.number(ATTR_TERMS, 0..=u8::MAX)? {
            None | Some(TERMS_BYPASS) => Terms::Bypass,
            Some(TERMS_SHARE) => Terms::Share,
            Some(TERMS_EXCLUSIVE) => Terms::Exclusive,
            Some(_) => return Err(Cause::BadValue.at(ATTR_TERMS)),
        },
        qkey: call.number(ATTR_QKEY, 0..=u32::MAX)?,
        tos: call.number(ATTR_TOS, 0..=u8::MAX)?,
        deadline_ms: deadline_ms(call)?,
    })
}
