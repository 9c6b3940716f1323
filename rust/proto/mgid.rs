// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The MGIDs of IP groups on InfiniBand (RFC 4391, section 4), and on RoCE.

use core::net::IpAddr;

const IPV4_SIGNATURE: u8 = 0x40;
const IPV6_SIGNATURE: u8 = 0x60;
const IPOIB_SIGNATURE: u8 = 0x1b;
/// What rdma_cm's UDP port space puts in place of [`IPOIB_SIGNATURE`].
const RDMA_UDP_SIGNATURE: u8 = 0x01;
/// The low 80 bits of an IPv6 group, which are all that its MGID keeps.
const IPV6_BITS: u128 = (1 << 80) - 1;
const V1_PREFIX: u128 = 0xff0e << 112;

/// The MGID of `group`, in the scope and partition of the link's `broadcast` MGID.
pub fn of_ip(group: IpAddr, broadcast: [u8; 16]) -> [u8; 16] {
    let (family, bits) = match group {
        IpAddr::V4(group) => (IPV4_SIGNATURE, u128::from(group.to_bits() & 0x0fff_ffff)),
        IpAddr::V6(group) => (IPV6_SIGNATURE, group.to_bits() & IPV6_BITS),
    };
    let [_, scope, _, _, pkey_high, pkey_low, ..] = broadcast;
    let scope = 0x10 | (scope & 0xf);
    let mut mgid = bits.to_be_bytes();
    mgid[..6].copy_from_slice(&[0xff, scope, family, IPOIB_SIGNATURE, pkey_high, pkey_low]);
    mgid
}

/// The MGID that rdma_cm gives `group` in `RDMA_PS_UDP`. IPoIB never joins it.
pub fn of_rdma_udp(group: IpAddr, broadcast: [u8; 16]) -> [u8; 16] {
    let mut mgid = of_ip(group, broadcast);
    mgid[3] = RDMA_UDP_SIGNATURE;
    mgid
}

/// The MGID of `group` on RoCE. Version 1 knows no IPv4, so rdma_cm gives such a group a prefix.
pub fn of_roce(group: IpAddr, is_v1: bool) -> [u8; 16] {
    match group {
        IpAddr::V4(group) if is_v1 => (V1_PREFIX | group.to_ipv6_mapped().to_bits()).to_be_bytes(),
        IpAddr::V4(group) => group.to_ipv6_mapped().octets(),
        IpAddr::V6(group) => group.octets(),
    }
}

/// Whether IPoIB needs the group: broadcast, all-hosts, all-nodes, or a solicited-node one.
pub fn is_needed_by_host(mgid: [u8; 16]) -> bool {
    let bits = u128::from_be_bytes(mgid) & IPV6_BITS;
    match mgid {
        [_, _, IPV4_SIGNATURE, IPOIB_SIGNATURE, ..] => bits == 1 || bits == 0xffff_ffff,
        [_, _, IPV6_SIGNATURE, IPOIB_SIGNATURE, ..] => bits == 1 || bits >> 24 == 0x01ff,
        _ => false,
    }
}
