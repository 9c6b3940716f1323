// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The RDMA IP CM service, which puts a header on requests only.

use super::{
    bytes::{PrivateData, Reader},
    profile::{Codec, PortSpace, Profile},
    reason::Reason,
    Kind, Request, Sender,
};
use crate::{conn::Rules, Qpn, Qpns};
use core::net::{IpAddr, Ipv6Addr};

pub(super) const TCP: Profile = Profile {
    number: 3,
    rules: Rules::Plain,
    ports: PortSpace::RdmaCm,
    service_prefix: 0x0000_0000_0106_0000,
    codec: &RdmaCm,
};

pub(super) const UDP: Profile = Profile {
    rules: Rules::Lookup,
    service_prefix: 0x0000_0000_0111_0000,
    ..TCP
};

pub(super) const IB: Profile = Profile {
    service_prefix: 0x0000_0000_013f_0000,
    ..TCP
};

pub(super) const IPOIB: Profile = Profile {
    service_prefix: 0x0000_0000_0002_0000,
    ..UDP
};

const VERSION: u8 = 0;

struct RdmaCm;

impl Codec for RdmaCm {
    fn header_len(&self, kind: Kind, _: usize) -> usize {
        match kind {
            Kind::Request => 36,
            Kind::Reply | Kind::Reject => 0,
        }
    }

    fn put_request(&self, out: &mut PrivateData, request: &Request<'_>) -> Option<()> {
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
        out.put(&destination.octets())?;
        out.put(request.data)
    }

    fn take_request<'a>(&self, mut field: Reader<'a>, primary: Qpn) -> Option<Request<'a>> {
        let [VERSION, ip_version] = field.take()? else {
            return None;
        };
        let port = u16::from_be_bytes(field.take()?).into();
        let mut address = || match (ip_version >> 4, field.take::<16>()?) {
            (4, [.., a, b, c, d]) => Some(IpAddr::from([a, b, c, d])),
            (6, all) => Some(Ipv6Addr::from(all).to_canonical()),
            _ => None,
        };
        let (from, to) = (address()?, address()?);
        // With only one of them IPv4-mapped, they name no connection.
        (from.is_ipv4() == to.is_ipv4()).then(|| Request {
            sender: Sender { port, recv_mtu: 0 },
            qpns: Qpns::from_iter([primary]),
            ips: Some((from, to)),
            data: field.rest(),
            ..Request::default()
        })
    }

    /// `rdma_reject_ece` has a reason of its own.
    fn is_consumers(&self, reason: Reason) -> bool {
        matches!(reason, Reason::CONSUMER | Reason::VENDOR_OPTION)
    }

    /// rdma_cm sends one if its listener on the port is for another address or namespace, or if a
    /// process ends before it has answered. Its programs' rejects without data look the same.
    fn could_be_the_stacks(&self, field: &[u8]) -> bool {
        field.iter().all(|&byte| byte == 0)
    }
}
