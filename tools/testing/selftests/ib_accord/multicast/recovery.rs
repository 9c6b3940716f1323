// SPDX-License-Identifier: GPL-2.0

//! The fabric or the interface goes away and comes back. Memberships and terms outlast that.

use crate::ending::{assert_put_back, claimed, expect_all, flip_sockets};
use crate::member::{attached, send_only, Member, Told};
use crate::net::{is_ib, run, Family, Link, FAMILIES};
use crate::trial::Trial;
use crate::{ensure, fabric, wait};
use ibaccord::{Cause, Terms};
use std::{fs, process::Command};

#[track_caller]
pub fn assert_recovered(mut trial: Trial) {
    expect_all(&mut trial, Told::Lost);
    expect_all(&mut trial, Told::Rejoined);
    trial.check();
    trial.files.clear();
    assert_put_back(&mut trial);
}

pub fn the_subnet_manager_restarts() {
    let trial = claimed();
    run("lab-opensm");
    assert_recovered(trial);
}

pub fn the_lid_changes() {
    let trial = claimed();
    let lid = || fs::read_to_string("/sys/class/infiniband/sim1/ports/1/lid").unwrap();
    let old = lid();
    run("ibportstate -C sim1 -D 0 1 lid 999");
    // A sweep gives the port its own LID again.
    let opensm = fs::read_to_string("/run/opensm.pid").unwrap();
    run(&format!("kill -HUP {}", opensm.trim()));
    wait(|| ensure(lid() == old, || format!("the LID is {}", lid())));
    assert_recovered(trial);
}

pub fn the_link_flaps() {
    let mut trial = claimed();
    fabric::switch(1, "link", "down");
    assert_eq!(expect_all(&mut trial, Told::Lost), [Some(Cause::PortDown)]);
    flip_sockets(&mut trial);
    fabric::switch(1, "link", "up");
    assert_recovered(trial);
}

pub fn terms_outlast_down_and_up() {
    let mut trial = claimed();
    trial.link.set("down");
    wait(|| {
        let mut handles = trial.lanes.iter().flat_map(|lane| lane.handles());
        let is_attached =
            |(file, it): (usize, _)| trial.files[file].accord.ipoib(it).unwrap().attached;
        ensure(!handles.any(is_attached), || {
            "IPoIB counts as attached".into()
        })
    });
    flip_sockets(&mut trial);
    trial.link.set("up");
    trial.check();
    trial.files.clear();
    assert_put_back(&mut trial);
}

/// RoCE needs the interface. An InfiniBand QP does not, and misses nothing.
pub fn qps_outlast_down_and_up() {
    let link = Link::main(1);
    let (mut member, mut sender) = (Member::new(&link), Member::new(&Link::main(2)));
    let groups = FAMILIES.map(|family| {
        let group = family.new_group();
        let ours = member.join(group, &attached(Terms::Bypass)).group;
        (ours, sender.join(group, &send_only()).group)
    });
    link.set("down");
    for (ours, theirs) in groups {
        match is_ib() {
            true => sender.reach(theirs, &mut member, ours, b"while down"),
            false => drop(member.expect(ours, Told::Lost)),
        }
    }
    link.set("up");
    for (ours, theirs) in groups {
        if !is_ib() {
            member.expect(ours, Told::Rejoined);
        }
        sender.reach(theirs, &mut member, ours, b"again");
        if is_ib() {
            assert_eq!(member.log(ours).state().unwrap().0, Told::Joined);
        }
    }
}

pub fn qps_follow_a_new_mlid() {
    let (mut member, mut other) = (Member::new(&Link::main(1)), Member::new(&Link::main(2)));
    let group = Family::V4.new_group();
    let old = member.join(group, &attached(Terms::Bypass));
    let (ours, mgid) = (old.group, old.mgid().0.into());
    let second = member.accord.new_qp(ours).unwrap();
    member.accord.attach(ours, second).unwrap();

    fabric::switch(1, "link", "down");
    member.expect(ours, Told::Lost);
    wait(|| {
        ensure(fabric::members(Some(mgid)).is_empty(), || {
            "the group is there".into()
        })
    });
    // OpenSM hands out the lowest free MLID.
    while other.join(Family::V4.new_group(), &send_only()).mlid() < old.mlid() {}
    fabric::switch(1, "link", "up");

    let new = member.expect(ours, Told::Rejoined);
    assert_ne!(new.mlid(), old.mlid());
    assert_eq!(fabric::attached_to(1, mgid).users, [new.mlid(); 2]);
    let theirs = other.join(group, &attached(Terms::Bypass)).group;
    other.reach(theirs, &mut member, ours, b"in");
    member.reach(ours, &mut other, theirs, b"out");
}

pub fn the_pkey_moves_under_a_child() {
    let [mut member, mut other] = [1, 2].map(|node| Member::new(&Link::child(node)));
    let group = Family::V4.new_group();
    let [old, theirs] =
        [&mut member, &mut other].map(|it| it.join(group, &attached(Terms::Bypass)));
    let partitions = |lines: &[&str]| {
        assert!(Command::new("lab-partitions")
            .args(lines)
            .status()
            .unwrap()
            .success());
    };
    partitions(&[]);
    member.expect(old.group, Told::Lost);
    other.expect(theirs.group, Told::Lost);
    // Another P_Key takes the place in the table, once OpenSM has forgotten whose it was.
    run("lab-opensm");
    partitions(&["four=0x4 : ALL=full"]);
    partitions(&["four=0x4 : ALL=full", "five=0x5, ipoib : ALL=full"]);

    let new = member.expect(old.group, Told::Rejoined);
    assert_ne!(new.qp.pkey_index, old.qp.pkey_index);
    other.expect(theirs.group, Told::Rejoined);
    other.reach(theirs.group, &mut member, old.group, b"in");
    member.reach(old.group, &mut other, theirs.group, b"out");
}
