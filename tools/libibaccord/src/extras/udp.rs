// SPDX-License-Identifier: GPL-2.0 OR MIT

//! UDP datagrams as IPoIB carries them (RFC 4391), so that QPs and IP sockets can talk.
//!
//! ```
//! use ibaccord::udp::{frame, unframe, Udp};
//!
//! let sent = Udp {
//!     from: "192.0.2.1:7000".parse()?,
//!     to: "239.1.2.3:7000".parse()?,
//!     hop_limit: 1,
//!     data: b"tick",
//! };
//! assert_eq!(unframe(&frame(&sent)?), Some(sent));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use crate::error::{Error, ErrorKind, Result};
use accord_abi::Cause;
use etherparse::{checksum::Sum16BitWords, IpNumber, IpSlice, PacketBuilder, UdpSlice};
use std::net::{IpAddr, SocketAddr};

/// The EtherTypes that open the 4-byte IPoIB header. The rest is reserved.
const IPV4: [u8; 2] = [0x08, 0x00];
const IPV6: [u8; 2] = [0x86, 0xdd];

/// A UDP datagram.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Udp<'a> {
    /// The sender. Receivers may drop a datagram whose source they have no route to.
    pub from: SocketAddr,
    /// The group or host, of the same IP version.
    pub to: SocketAddr,
    /// The TTL or hop limit. 1 keeps it on the subnet.
    pub hop_limit: u8,
    /// The payload.
    pub data: &'a [u8],
}

/// How many bytes [`frame`] adds to the payload of a datagram for `to`.
pub fn overhead(to: IpAddr) -> usize {
    4 + if to.is_ipv4() { 20 } else { 40 } + 8
}

/// Puts IPoIB, IP and UDP headers, with checksums, before the payload. It never fragments.
pub fn frame(udp: &Udp<'_>) -> Result<Vec<u8>> {
    let (kind, ip) = match (udp.from.ip(), udp.to.ip()) {
        (IpAddr::V4(from), IpAddr::V4(to)) => {
            let ip = PacketBuilder::ipv4(from.octets(), to.octets(), udp.hop_limit);
            (IPV4, ip)
        }
        (IpAddr::V6(from), IpAddr::V6(to)) => {
            let ip = PacketBuilder::ipv6(from.octets(), to.octets(), udp.hop_limit);
            (IPV6, ip)
        }
        (from, to) => {
            let message = format!("{from} and {to} are of different IP versions");
            return Err(Error::new(ErrorKind::Address, message));
        }
    };
    let mut bytes = Vec::with_capacity(overhead(udp.to.ip()) + udp.data.len());
    bytes.extend([kind[0], kind[1], 0, 0]);
    let packet = ip.udp(udp.from.port(), udp.to.port());
    let written = packet.write_to_vec(&mut bytes, udp.data);
    written.map_err(|_| {
        let message = format!("{} bytes do not fit a UDP datagram", udp.data.len());
        Error::new(ErrorKind::Cause(Cause::DataTooLong), message)
    })?;
    Ok(bytes)
}

/// Reads what a UD QP received from IPoIB, less the 40 bytes of the GRH.
///
/// Gives `None` for all but a whole UDP datagram with good checksums: for IGMP and fragments, say.
/// Several IPv6 groups can share an MGID, and all ports do, so check [`Udp::to`].
pub fn unframe(bytes: &[u8]) -> Option<Udp<'_>> {
    let (&[high, low, _, _], packet) = bytes.split_first_chunk()?;
    let ip = IpSlice::from_slice(packet).ok()?;
    if ip.is_fragmenting_payload() || ip.payload_ip_number() != IpNumber::UDP {
        return None;
    }
    let udp = UdpSlice::from_slice(ip.payload().payload).ok()?;
    let (header, data) = (udp.to_header(), udp.payload());
    let (hop_limit, is_intact) = match (&ip, [high, low]) {
        (IpSlice::Ipv4(ip), IPV4) => {
            let sum = Sum16BitWords::new().add_slice(ip.header().slice());
            let ip = ip.header().to_header();
            // Only IPv4 lets a sender leave the UDP checksum out.
            let is_intact = sum.ones_complement() == 0
                && (header.checksum == 0
                    || header.calc_checksum_ipv4(&ip, data) == Ok(header.checksum));
            (ip.time_to_live, is_intact)
        }
        (IpSlice::Ipv6(ip), IPV6) => {
            let ip = ip.header().to_header();
            let checksum = header.calc_checksum_ipv6(&ip, data);
            (ip.hop_limit, checksum == Ok(header.checksum))
        }
        _ => return None,
    };
    is_intact.then(|| Udp {
        from: SocketAddr::new(ip.source_addr(), header.source_port),
        to: SocketAddr::new(ip.destination_addr(), header.destination_port),
        hop_limit,
        data,
    })
}
