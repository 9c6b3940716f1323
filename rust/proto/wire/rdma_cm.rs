// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The header that the RDMA IP CM service puts on a request.

use super::{PrivateData, Reader, Request};
use core::net::{IpAddr, Ipv6Addr};

pub(super) const HEADER: usize = 36;
const VERSION: u8 = 0;

pub(super) fn put(out: &mut PrivateData, request: &Request<'_>) -> Option<()> {
    let (ip_version, source, destination) = match request.ips? {
        (IpAddr::V4(from), IpAddr::V4(to)) => {
            (4, from.to_ipv6_compatible(), to.to_ipv6_compatible())
        }
        (IpAddr::V6(from), IpAddr::V6(to)) => (6, from, to),
        _ => return None,
    };
    out.put(&[VERSION, ip_version << 4])?;
    out.put(&u16::try_from(request.sender.port).ok()?.to_be_bytes())?;
    out.put(&source.octets())?;
    out.put(&destination.octets())
}

pub(super) fn take(field: &mut Reader<'_>, request: &mut Request<'_>) -> Option<()> {
    let [VERSION, ip_version] = field.take()? else {
        return None;
    };
    request.sender.port = u16::from_be_bytes(field.take()?).into();
    let mut address = || match (ip_version >> 4, field.take::<16>()?) {
        (4, [.., a, b, c, d]) => Some(IpAddr::from([a, b, c, d])),
        (6, all) => Some(Ipv6Addr::from(all).to_canonical()),
        _ => None,
    };
    let (from, to) = (address()?, address()?);
    request.ips = Some((from, to));
    // With only one of them IPv4-mapped, they name no connection.
    (from.is_ipv4() == to.is_ipv4()).then_some(())
}
