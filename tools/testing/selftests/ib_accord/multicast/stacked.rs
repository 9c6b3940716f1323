// SPDX-License-Identifier: GPL-2.0

//! Joins on an interface that is stacked on a port. multicast.sh makes it, as node 1's `child`.

use crate::ending::{assert_put_back, claimed_on, expect_all};
use crate::member::{attached, Member, Told};
use crate::net::{enter, run, Family, Link, FAMILIES};
use crate::{ensure, fabric, qos, wait};
use ibaccord::{Cause, Membership, Terms};
use std::fs;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

/// The device's name, and the interface of the membership's source GID.
fn origin(joined: &Membership) -> (String, String) {
    let ports = ibaccord::query().unwrap().ports;
    let port = ports.iter().find(|port| port.device == joined.device);
    let (name, index) = (port.unwrap().name.clone(), joined.qp.sgid_index);
    let path = format!("/sys/class/infiniband/{name}/ports/1/gid_attrs/ndevs/{index}");
    let interface = fs::read_to_string(path).unwrap_or_default();
    (name, interface.trim().into())
}

/// A group of each family, on node 1's child and on `far`.
struct Pair {
    member: Member,
    other: Member,
    groups: [(IpAddr, Membership, Membership); 2],
}

impl Pair {
    fn new(far: &Link) -> Self {
        let (mut member, mut other) = (Member::new(&Link::child(1)), Member::new(far));
        let groups = FAMILIES.map(|family| {
            let (group, options) = (family.new_group(), attached(Terms::Bypass));
            (
                group,
                member.join(group, &options),
                other.join(group, &options),
            )
        });
        Self {
            member,
            other,
            groups,
        }
    }

    /// Checks that the child is the member, and that it sends from its own address on `device`.
    #[track_caller]
    fn assert_sends(&mut self, device: &str, data: &[u8]) {
        for (group, ours, theirs) in &self.groups {
            let (member, address) = (&mut self.member, Link::child(1).address(Family::of(*group)));
            // A failover changes the GID tables in several steps.
            let now = wait(|| {
                member.run();
                let (told, now) = member.log(ours.group).state().unwrap().clone();
                let found = origin(&now);
                let is_there = told != Told::Lost && found == (device.into(), "child".into());
                ensure(is_there, || format!("{told:?} on {found:?}")).map(|()| now)
            });
            assert_eq!(Ipv6Addr::from(now.qp.sgid).to_canonical(), address);
            assert!(run("ip maddress show dev child").contains(&group.to_string()));
            member.reach(ours.group, &mut self.other, theirs.group, data);
        }
    }
}

pub fn on_a_vlan() {
    let mut pair = Pair::new(&Link::child(2));
    pair.assert_sends("rxe1", b"out");
    for (_, ours, theirs) in &pair.groups {
        let other = &mut pair.other;
        other.reach(theirs.group, &mut pair.member, ours.group, b"in");
    }
}

/// rxe receives only on its own interface and on VLANs of that, so the rest can only send.
pub fn on_a_macvlan() {
    Pair::new(&Link::main(2)).assert_sends("rxe1", b"out");
}

pub use {on_a_macvlan as on_an_ipvlan, on_a_macvlan as in_a_vrf};

fn activate(leg: u8) {
    enter(1);
    run(&format!(
        "ip link set child type bond active_slave leg{leg}"
    ));
}

pub fn an_ethernet_bond_fails_over() {
    qos::set_default("rxeleg3", 0x68);
    let mut pair = Pair::new(&Link::main(2));
    pair.assert_sends("rxeleg1", b"before");
    Link::named(1, "leg1").set("down");
    pair.assert_sends("rxeleg3", b"after");
    for (_, ours, _) in &pair.groups {
        let moved = &pair.member.log(ours.group).state().unwrap().1;
        assert_eq!([ours, moved].map(|it| it.qp.traffic_class), [0, 0x68]);
    }
}

/// Node 1's child while it is on node 3's HCA, and node 2's.
fn on_the_other_hca(node: u8) -> Link {
    let hca = if node == 1 { 3 } else { node };
    Link {
        hca,
        ..Link::child(node)
    }
}

pub fn terms_hold_in_a_container() {
    let mut trial = claimed_on(on_the_other_hca);
    trial.files.clear();
    assert_put_back(&mut trial);
}

pub fn terms_hold_in_a_vrf() {
    let mut trial = claimed_on(Link::child);
    trial.files.clear();
    assert_put_back(&mut trial);
}

pub fn an_ipoib_bond_fails_over() {
    let mut trial = claimed_on(Link::child);
    activate(3);
    trial.link.hca = 3;
    expect_all(&mut trial, Told::Rejoined);
    trial.check();
    wait(|| {
        let mut members = fabric::members(None).into_iter();
        let is_ours = |mgid| trial.lanes.iter().any(|lane| lane.mgid == mgid);
        let stale = members.find(|it| it.node == 1 && is_ours(it.mgid));
        ensure(stale.is_none(), || {
            format!("the standby port has {stale:?}")
        })
    });

    fabric::switch(3, "link", "down");
    trial.link.hca = 1;
    trial.check();

    Link::named(1, "leg1").set("type ipoib umcast 1");
    let (_, group) = trial.lanes[0].handles().next().unwrap();
    wait(|| {
        let ipoib = trial.files[0].accord.ipoib(group).unwrap();
        ensure(ipoib.umcast, || format!("IPoIB is {ipoib}"))
    });
    Link::named(1, "leg1").set("type ipoib umcast 0");
    trial.files.clear();
    assert_put_back(&mut trial);
}

/// The SA's answer comes for a port that is no longer the bond's.
pub fn an_ipoib_bond_fails_over_during_a_join() {
    let mut member = Member::new(&Link::child(1));
    fabric::switch(1, "faults", "delay attr=mcmember ms=2000");
    let options = attached(Terms::Bypass);
    let start = Instant::now();
    let group = member.start(Family::V4.new_group(), &options).unwrap();
    activate(3);
    let is_host_slow = start.elapsed() > Duration::from_secs(1);
    let mut first = member.expect(group, Told::Joined);
    // The answer may then have come before the failover.
    if is_host_slow && origin(&first).0 == "sim1" {
        first = member.expect(group, Told::Rejoined);
    }
    assert_eq!(origin(&first).0, "sim3");
    assert_eq!(fabric::attached_to(3, first.mgid().0.into()).users.len(), 1);

    // IPoIB frees a deleted interface's PD before it drains its worker, which may still wait for
    // a delayed answer, and then oopses. That worker has finished once it attaches another group.
    fabric::switch(1, "faults", "clear");
    activate(1);
    member.expect(group, Told::Lost);
    member.expect(group, Told::Rejoined);
    let later = member.join(Family::V4.new_group(), &attached(Terms::Share));
    wait(|| {
        let is_attached = fabric::attached_to(1, later.mgid().0.into()).ipoib;
        ensure(is_attached, || "IPoIB has not attached".into())
    });
}

pub fn an_ipoib_bond_loses_an_hca() {
    // The module that was loaded last hears first, while the bond is still on that HCA.
    run("rmmod ib_accord");
    run("modprobe ib_accord");
    let mut pair = Pair::new(&Link::child(2));
    fs::remove_dir("/sys/kernel/config/ibdevsim/sim1").unwrap();
    for (_, ours, theirs) in &pair.groups {
        let (member, other) = (&mut pair.member, &mut pair.other);
        let cause = member.expect(ours.group, Told::Lost).cause;
        assert_ne!(cause, Some(Cause::NoInterface));
        assert_eq!(origin(&member.expect(ours.group, Told::Rejoined)).0, "sim3");
        other.reach(theirs.group, member, ours.group, b"in");
        member.reach(ours.group, other, theirs.group, b"out");
    }
}
