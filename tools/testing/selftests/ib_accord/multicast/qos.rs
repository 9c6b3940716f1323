// SPDX-License-Identifier: GPL-2.0

//! A member's datagrams have the TOS that it asks for, or else the administrator's.

use crate::member::{attached, send_only, Member, Told};
use crate::net::{enter, run, Family, Link, Socket, FAMILIES};
use crate::{fabric, wait};
use ibaccord::{Join, Terms};
use std::fs;
use std::net::IpAddr;

/// Sets rdma_cm's `default_roce_tos`. multicast.sh has made the directory, and resets it.
pub fn set_default(device: &str, tos: u8) {
    let file = format!("/sys/kernel/config/rdma_cm/{device}/ports/1/default_roce_tos");
    fs::write(file, tos.to_string()).unwrap();
}

fn with_tos(tos: Option<u8>) -> Join {
    Join { tos, ..send_only() }
}

/// The TOS in the IPv4 header of a datagram to `group` that node 2 gets after `send`.
fn on_the_wire(group: IpAddr, mut send: impl FnMut()) -> u8 {
    let tap = Socket::raw_udp(&Link::main(2));
    tap.set_member(group, true);
    wait(|| {
        send();
        let is_ours =
            |packet: &[u8]| group == IpAddr::from(*packet[16..].first_chunk::<4>().unwrap());
        let found = std::iter::from_fn(|| tap.take()).find(|it| is_ours(&it.0));
        found
            .map(|it| it.0[1])
            .ok_or_else(|| "nothing comes".into())
    })
}

pub fn the_default_is_rdma_cms() {
    set_default("rxe1", 0x68);
    let mut member = Member::new(&Link::main(1));
    for (tos, wanted) in [(None, 0x68), (Some(0), 0), (Some(0x20), 0x20)] {
        let groups = FAMILIES.map(Family::new_group);
        let joined = groups.map(|group| member.join(group, &with_tos(tos)));
        assert!(
            joined.iter().all(|it| it.qp.traffic_class == wanted),
            "{joined:?}"
        );
        let send = || member.send(joined[0].group, b"classy");
        assert_eq!(on_the_wire(groups[0], send), wanted);
    }
    // Each port has its own.
    let other = Member::new(&Link::main(2)).join(Family::V4.new_group(), &send_only());
    assert_eq!(other.qp.traffic_class, 0);
}

/// Stock joins have no TOS, whatever the default. Ours are in the same group all the same.
pub fn beside_mckey() {
    set_default("rxe1", 0x68);
    let group = Family::V4.new_group();
    let mut member = Member::new(&Link::main(3));
    let ours = member.join(group, &attached(Terms::Bypass)).group;
    // mckey does not wait for its sends, so a run may send nothing.
    let tos = on_the_wire(group, || {
        enter(1);
        run(&format!("mckey -m {group} -b 192.0.2.1 -s -C 100"));
    });
    println!("note: mckey sends with the TOS {tos:#x}");
    wait(|| {
        member.run();
        let packet = member.log(ours).packets.pop();
        packet.ok_or_else(|| "our QP gets nothing from mckey".into())
    });
}

pub fn a_join_that_waited_has_the_default() {
    set_default("rxe1", 0x68);
    let mut member = Member::new(&Link::main(1));
    member.link.set("down");
    let group = member.start(Family::V6.new_group(), &send_only()).unwrap();
    member.link.set("up");
    assert_eq!(member.expect(group, Told::Joined).qp.traffic_class, 0x68);
}

/// The stack gives these the priorities 0, 4 and 6, and the VLAN's egress map does the rest.
pub fn the_priority_follows_on_a_vlan() {
    set_default("rxe1", 0x18);
    let mut member = Member::new(&Link::child(1));
    for (tos, sl) in [(Some(0), 0), (None, 3), (Some(0x10), 5)] {
        let joined = member.join(Family::V4.new_group(), &with_tos(tos));
        assert_eq!(joined.qp.sl, sl, "for {tos:?}");
    }
}

/// IPoIB could not join a group that had been created with another class.
pub fn the_group_stays_open_to_ipoib() {
    let (link, group) = (Link::main(1), Family::V4.new_group());
    let mut member = Member::new(&link);
    let joined = member.join(group, &with_tos(Some(0x68)));
    assert_eq!((joined.qp.traffic_class, joined.qp.sl), (0x68, 0));
    assert_eq!(member.join(group, &send_only()).qp.traffic_class, 0);
    let _socket = Socket::member(&link, group);
    wait(|| {
        let qps = fabric::attached_to(1, joined.mgid().0.into());
        qps.ipoib.then_some(()).ok_or_else(|| format!("{qps:?}"))
    });
}
