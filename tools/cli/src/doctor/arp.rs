// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Interfaces in one IPv4 subnet. By default each speaks for the other's addresses in ARP, and a
//! peer then sends RDMA packets to a port that does not have their GID.

use super::interfaces::Interface;
use super::Finding;
use std::fs;
use std::net::{IpAddr, Ipv4Addr};

/// An address of `ours` that lies in one subnet with an address of `other`, and that subnet's mask.
fn overlap(ours: &Interface, other: &Interface) -> Option<(u32, u32)> {
    let ipv4 = |it: &Interface| {
        let addresses = it.addresses.iter().filter_map(|address| match *address {
            (IpAddr::V4(address), prefix @ 1..=30) => {
                Some((address.to_bits(), !0 << (32 - prefix)))
            }
            _ => None,
        });
        addresses.collect::<Vec<(u32, u32)>>()
    };
    let theirs = ipv4(other);
    ipv4(ours).into_iter().find_map(|(address, mask)| {
        let mut near = theirs
            .iter()
            .filter(|it| (it.0 ^ address) & it.1 & mask == 0);
        near.next().map(|it| (address, mask | it.1))
    })
}

fn can_be_confused(one: &Interface, other: &Interface) -> bool {
    (one.answers_arp && other.answers_arp)
        && (one.is_infiniband, &one.vrf) == (other.is_infiniband, &other.vrf)
        && one.hardware_address != other.hardware_address
        && overlap(one, other).is_some()
}

/// The kernel takes the larger of the interface's value and that of `all`.
fn setting(interface: &Interface, name: &str) -> u32 {
    let values = ["all", &interface.name].map(|scope| {
        let text = fs::read_to_string(format!("/proc/sys/net/ipv4/conf/{scope}/{name}"));
        text.ok()?.trim().parse().ok()
    });
    values.into_iter().flatten().max().unwrap_or(0)
}

/// Whether what is sent from its address in the shared subnet leaves by it.
fn is_routed_by_source(ours: &Interface, other: &Interface, all: &[Interface]) -> bool {
    overlap(ours, other).is_some_and(|(address, mask)| {
        let ip = |bits| IpAddr::V4(Ipv4Addr::from_bits(bits));
        let is_local = |host| {
            all.iter()
                .flat_map(|it| &it.addresses)
                .any(|it| it.0 == host)
        };
        let mut hosts = ((address & mask) + 1..address | !mask).map(ip);
        let peer = hosts.find(|&host| !is_local(host));
        peer.is_none_or(|peer| ours.carries(ip(address), peer))
    })
}

fn keep_apart(one: &Interface, other: &Interface, all: &[Interface]) -> bool {
    let both = |test: &dyn Fn(&Interface) -> bool| test(one) && test(other);
    let ignores = |it: &Interface| matches!(setting(it, "arp_ignore"), 1 | 2 | 8);
    let filters = |it: &Interface| setting(it, "arp_filter") != 0 || setting(it, "rp_filter") == 1;
    both(&|it| ignores(it) && setting(it, "arp_announce") == 2)
        || (both(&|it| ignores(it) || filters(it))
            && is_routed_by_source(one, other, all)
            && is_routed_by_source(other, one, all))
}

/// A finding for each interface in `rdma`, by index, that shares a subnet with another.
pub fn check(all: &[Interface], rdma: &[u32]) -> Vec<Finding> {
    let is_rdma = |it: &Interface| rdma.contains(&it.index);
    let findings = all.iter().filter(|it| is_rdma(it)).filter_map(|one| {
        let unseen = all.iter().filter(|it| !is_rdma(it) || it.index > one.index);
        let near: Vec<_> = unseen.filter(|it| can_be_confused(one, it)).collect();
        let confused = near.iter().find(|other| !keep_apart(one, other, all));
        let other = confused.or(near.first())?;
        let what = format!("{} and {} share a subnet", one.name, other.name);
        Some(match confused {
            None => Finding::Ok(format!("{what}, and ARP keeps them apart")),
            Some(_) => Finding::Warning(
                format!("{what}, and ARP can give a peer the wrong one's hardware address"),
                "run `sysctl net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2` \
                 as root, and put that in /etc/sysctl.d"
                    .into(),
            ),
        })
    });
    findings.collect()
}
