// SPDX-License-Identifier: GPL-2.0

//! However a claim ends, IPoIB and the SA are as they would have been without it.

use crate::member::{attached, Member, Told};
use crate::net::{enter, run, Link, FAMILIES};
use crate::trial::{Step::*, Trial, TERMS};
use crate::{ensure, fabric, wait};
use ibaccord::{Cause, Terms};
use std::net::Ipv6Addr;

/// Adds a lane of each family, with and without a socket.
fn add_lanes(trial: &mut Trial) -> Vec<usize> {
    let pairs = FAMILIES.map(|family| [(family, &[][..]), (family, &[SocketJoins])]);
    let lanes = pairs.into_iter().flatten();
    lanes
        .map(|(family, steps)| trial.add(family.new_group(), steps))
        .collect()
}

/// A trial in which the first file holds claims of all terms.
pub fn claimed() -> Trial {
    claimed_on(Link::main)
}

pub fn claimed_on(link: fn(u8) -> Link) -> Trial {
    let mut trial = Trial::new(link);
    for terms in TERMS {
        for lane in add_lanes(&mut trial) {
            trial.take(lane, Claim(0, terms));
        }
    }
    trial.check();
    trial
}

/// Each socket joins if it was not a member, and leaves if it was.
pub fn flip_sockets(trial: &mut Trial) {
    for lane in 0..trial.lanes.len() {
        let has_socket = trial.lanes[lane].has_socket;
        trial.take(
            lane,
            if has_socket {
                SocketLeaves
            } else {
                SocketJoins
            },
        );
    }
}

/// Waits for this event on each of the first file's claims, and gives their causes.
#[track_caller]
pub fn expect_all(trial: &mut Trial, told: Told) -> Vec<Option<Cause>> {
    let handles = trial.lanes.iter().flat_map(|lane| lane.handles());
    let cause = |(file, group): (usize, _)| trial.files[file].expect(group, told).cause;
    let mut causes: Vec<_> = handles.map(cause).collect();
    causes.dedup();
    causes
}

#[track_caller]
pub fn assert_put_back(trial: &mut Trial) {
    trial.forget_claims();
    trial.check();
    // A reference too many or too few on the list would show now.
    flip_sockets(trial);
    trial.check();
    wait(|| {
        let members = fabric::members(None).into_iter();
        let ours = members.filter(|it| it.node == trial.link.hca);
        let ours: Vec<Ipv6Addr> = ours.map(|record| record.mgid).collect();
        trial.lanes.iter().try_for_each(|lane| {
            let holds = ours.contains(&lane.mgid) == lane.has_socket;
            ensure(holds, || format!("the SA is wrong about {}", lane.mgid))
        })
    });
}

pub fn closing_the_file() {
    let mut trial = claimed();
    trial.files.clear();
    assert_put_back(&mut trial);
}

/// A trial whose claims were held by processes that have just been killed.
fn orphaned() -> Trial {
    let mut trial = Trial::new(Link::main);
    trial.files.clear();
    let _holders = TERMS.map(|terms| {
        let lanes = add_lanes(&mut trial);
        trial.claim_elsewhere(&lanes, terms)
    });
    trial.check();
    trial
}

pub fn sigkill() {
    assert_put_back(&mut orphaned());
}

/// An open file holds the module, so this is the soonest that it can go.
pub fn unloading_the_module() {
    let mut trial = orphaned();
    run("rmmod ib_accord");
    assert_put_back(&mut trial);
    run("modprobe ib_accord");
}

pub fn a_move_to_another_namespace() {
    let mut trial = claimed();
    let mgids: Vec<_> = trial.lanes.iter().map(|lane| lane.mgid).collect();
    trial.link.set("netns node3");
    assert_eq!(
        expect_all(&mut trial, Told::Left),
        [Some(Cause::NoInterface)]
    );
    drop(trial);

    enter(3);
    run("ip link set ib1 up");
    let link = Link::named(3, "ib1");
    assert!(mgids
        .iter()
        .all(|mgid| !fabric::listed(&link).contains(mgid)));
    let group = FAMILIES[0].new_group();
    let mut member = Member::new(&link);
    let joined = member.join(group, &attached(Terms::Share));
    assert_eq!(joined.ifindex, link.index);
    // The SA may answer us before IPoIB has its carrier.
    wait(|| {
        member.run();
        match member.log(joined.group).events.last() {
            Some((_, now)) if now.ipoib.attached => Ok(()),
            last => Err(format!("{last:?}")),
        }
    });
}

/// The stack then forgets the interface's IPv6 groups, and does not bring them back.
pub fn an_mtu_too_low_for_ipv6() {
    let mut member = Member::new(&Link::main(1));
    let [v4, v6] = FAMILIES.map(|it| member.join(it.new_group(), &attached(Terms::Share)));
    member.link.set("mtu 1200");
    assert_eq!(
        member.expect(v6.group, Told::Left).cause,
        Some(Cause::NoInterface)
    );
    member.link.set("mtu 2044");
    let listed = fabric::listed(&member.link);
    assert_eq!(
        [&v4, &v6].map(|it| listed.contains(&it.mgid().0.into())),
        [true, false]
    );
    assert_eq!(member.log(v4.group).state().unwrap().0, Told::Joined);
}

pub fn unplugging_the_hca() {
    let mut trial = claimed();
    std::fs::remove_dir("/sys/kernel/config/ibdevsim/sim1").unwrap();
    // IPoIB and ib_accord hear of it in the order in which they were loaded.
    for cause in expect_all(&mut trial, Told::Left) {
        let is_removal = matches!(cause, Some(Cause::DeviceRemoved | Cause::NoInterface));
        assert!(is_removal, "{cause:?}");
    }
}
