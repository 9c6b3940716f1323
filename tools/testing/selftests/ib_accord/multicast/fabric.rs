// SPDX-License-Identifier: GPL-2.0

//! What ibdevsim and the subnet administrator say, without asking ib_accord.

use crate::net::{is_ib, run, Link};
use std::collections::{HashMap, HashSet};
use std::fs;
use std::net::{IpAddr, Ipv6Addr};

/// The JoinState bits of an MCMemberRecord.
pub const FULL_MEMBER: u32 = 1;
pub const SEND_ONLY_FULL_MEMBER: u32 = 8;

/// The MGID of a group: by RFC 4391, section 4, or as RoCE v2 has it.
pub fn mgid(link: &Link, group: IpAddr) -> Ipv6Addr {
    let (signature, bits) = match group {
        IpAddr::V4(group) if !is_ib() => return group.to_ipv6_mapped(),
        IpAddr::V6(group) if !is_ib() => return group,
        IpAddr::V4(group) => (0x401b, u128::from(group.to_bits() % (1 << 28))),
        IpAddr::V6(group) => (0x601b, group.to_bits() % (1 << 80)),
    };
    let prefix = Ipv6Addr::new(0xff12, signature, link.pkey, 0, 0, 0, 0, 0);
    (prefix.to_bits() | bits).into()
}

pub fn hex(text: &str) -> u32 {
    u32::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

/// The values of each line of one of an HCA's files in debugfs.
fn table(node: u8, file: &str) -> Vec<Vec<String>> {
    let text = fs::read_to_string(format!("/sys/kernel/debug/ibdevsim/sim{node}/{file}"));
    let value = |word: &str| word.split_once('=').unwrap().1.into();
    let values = |line: &str| line.split(' ').map(value).collect();
    text.unwrap().lines().map(values).collect()
}

/// The QPs that are attached to one group.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attached {
    pub ipoib: bool,
    /// The MLID of each QP of user space.
    pub users: Vec<u16>,
}

/// What is attached on a node's HCA, by MGID.
pub fn attached(node: u8) -> HashMap<Ipv6Addr, Attached> {
    let attachments = table(node, "groups");
    let qps = table(node, "qps");
    let owned = qps.iter().filter(|qp| qp[3] == "kernel");
    let kernel: HashSet<_> = owned.map(|qp| &qp[0]).collect();
    let mut groups = HashMap::<_, Attached>::new();
    for line in attachments {
        let group = groups.entry(line[0].parse().unwrap()).or_default();
        match kernel.contains(&line[2]) {
            true => group.ipoib = true,
            false => group.users.push(hex(&line[1]) as u16),
        }
    }
    groups
}

pub fn attached_to(node: u8, mgid: Ipv6Addr) -> Attached {
    attached(node).remove(&mgid).unwrap_or_default()
}

/// The MGIDs on the interface's list of link-layer addresses, which IPoIB will follow.
pub fn listed(link: &Link) -> HashSet<Ipv6Addr> {
    let mgid = |words: &Vec<String>| u128::from_str_radix(&words[4][8..], 16).unwrap().into();
    link.listed_in("dev_mcast").iter().map(mgid).collect()
}

/// One port's membership, as the SA has it.
#[derive(Debug, PartialEq)]
pub struct Record {
    pub node: u8,
    pub mgid: Ipv6Addr,
    pub join_state: u32,
    pub mlid: u16,
    pub qkey: u32,
}

/// The members of one group, or of all.
pub fn members(mgid: Option<Ipv6Addr>) -> Vec<Record> {
    let only = mgid.map_or(String::new(), |mgid| format!(" --mgid {mgid}"));
    // The SA names members only to a query with its key, which in the lab is OpenSM's default.
    let text = run(&format!("saquery -C sim0 -t 60000 --smkey 1 MCMR{only}"));
    let record = |dump: &str| {
        let field = |name: &str| {
            let value = dump.lines().find_map(|line| line.trim().strip_prefix(name));
            value.unwrap().trim_start_matches('.')
        };
        Record {
            // The port's GUID has the number of the switch's port, and sim0 is in the first.
            node: field("PortGid").parse::<Ipv6Addr>().unwrap().octets()[14].saturating_sub(1),
            mgid: field("MGID").parse().unwrap(),
            join_state: hex(field("JoinState")),
            mlid: hex(field("mlid")) as u16,
            qkey: hex(field("qkey")),
        }
    };
    text.split("dump:").skip(1).map(record).collect()
}

/// Writes one of an HCA's switches in configfs.
pub fn switch(node: u8, file: &str, text: &str) {
    fs::write(
        format!("/sys/kernel/config/ibdevsim/sim{node}/{file}"),
        text,
    )
    .unwrap();
}
