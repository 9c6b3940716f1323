// SPDX-License-Identifier: GPL-2.0

//! The terms with IPoIB, and what the caller is told about it.

use crate::member::{attached, Member, Told};
use crate::net::{enter, run, Family, Link, Socket, FAMILIES};
use crate::trial::{flush, Step, Step::*, Trial, TERMS};
use crate::{ensure, fabric, wait};
use ibaccord::{Ipoib, Join, Membership, Terms};
use std::net::{IpAddr, Ipv6Addr};
use std::time::Instant;

/// Each order of a socket's join and leave and a claim and its release, for all terms.
fn every_order() -> Vec<(Family, Vec<Step>)> {
    let mut scripts = Vec::new();
    for (family, terms) in FAMILIES
        .iter()
        .flat_map(|&it| TERMS.map(|terms| (it, terms)))
    {
        for (claim, release) in [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)] {
            let mut steps = vec![SocketJoins, SocketLeaves];
            steps.insert(claim, Claim(0, terms));
            steps.insert(release, Release(0));
            scripts.push((family, steps));
        }
    }
    scripts
}

pub fn hold_in_every_order() {
    Trial::new(Link::main).play(&every_order());
}

pub fn hold_in_every_order_on_a_child() {
    Trial::new(Link::child).play(&every_order());

    // The parent's terms for the same group are its own.
    let mut trials = [Trial::new(Link::main), Trial::new(Link::child)];
    for family in FAMILIES {
        for terms in [
            [Terms::Share, Terms::Exclusive],
            [Terms::Exclusive, Terms::Share],
        ] {
            let group = family.new_group();
            for (trial, terms) in trials.iter_mut().zip(terms) {
                trial.add(group, &[Claim(0, terms)]);
            }
        }
    }
    trials.iter_mut().for_each(Trial::check);
}

pub fn claims_combine() {
    let mut scripts = Vec::new();
    for (first, second) in TERMS.iter().flat_map(|&it| TERMS.map(|other| (it, other))) {
        for (leaver, has_socket) in [(0, false), (1, false), (0, true), (1, true)] {
            let claims = [Claim(0, first), Claim(1, second)];
            let mut steps = Vec::from_iter(has_socket.then_some(SocketJoins));
            steps.extend([claims, [Release(leaver), Release(1 - leaver)]].concat());
            scripts.push((FAMILIES[(scripts.len() + scripts.len() / 4) % 2], steps));
        }
    }
    Trial::new(Link::main).play(&scripts);
}

/// The time is shown, not asserted: under emulation it depends on the host's load.
pub fn a_later_socket_receives() {
    let mut trial = Trial::new(Link::main);
    for family in FAMILIES {
        trial.add(family.new_group(), &[Claim(0, Terms::Bypass)]);
    }
    let mut times = Vec::new();
    for lane in [0, 1, 0, 1, 0, 1] {
        trial.check();
        let start = Instant::now();
        trial.take(lane, SocketJoins);
        wait(|| {
            trial.lanes[lane].send(b"late");
            let has_come = trial.lanes[lane].received(b"late") > 0;
            ensure(has_come, || "the socket gets nothing".into())
        });
        times.push(start.elapsed().as_millis());
        trial.take(lane, SocketLeaves);
    }
    trial.check();
    println!("note: from a socket's join to its first datagram: {times:?} ms");
}

pub fn ten_thousand_datagrams(terms: Terms) {
    const COUNT: u32 = 10_000;
    // Neither the QP nor the socket can overflow with so few on their way.
    const BURST: u32 = 50;
    let mut trial = Trial::new(Link::main);
    trial.add(Family::V4.new_group(), &[Claim(0, terms)]);
    trial.check();
    let (lane, file) = (&trial.lanes[0], &mut trial.files[0]);
    let (_, group) = lane.handles().next().unwrap();
    let room = 1i32 << 22;
    lane.socket
        .set(libc::SOL_SOCKET, libc::SO_RCVBUFFORCE, &room.to_ne_bytes());
    let (mut on_qp, mut on_socket) = (Vec::new(), Vec::new());
    let number = |data: &[u8]| data.try_into().ok().map(u32::from_be_bytes);
    let before = trial.link.packets_received();

    for end in (BURST..=COUNT).step_by(BURST as usize) {
        (end - BURST..end).for_each(|number| lane.send(&number.to_be_bytes()));
        wait(|| {
            file.run();
            for (_, packet) in file.log(group).packets.drain(..) {
                on_qp.extend(ibaccord::udp::unframe(&packet.data).and_then(|udp| number(udp.data)));
            }
            let datagrams = std::iter::from_fn(|| lane.socket.take());
            on_socket.extend(datagrams.filter_map(|datagram| number(&datagram.0)));
            let got = (on_qp.len() as u32, on_socket.len() as u32);
            let has_all = got.0 >= end && (got.1 >= end || terms != Terms::Share);
            ensure(has_all, || format!("of {end}, QP and socket got {got:?}"))
        });
    }
    flush(&trial.far, &trial.link);
    let on_interface = trial.link.packets_received() - before;
    assert!(on_qp.into_iter().eq(0..COUNT));
    if terms == Terms::Share {
        assert!(on_socket.into_iter().eq(0..COUNT));
        assert!(on_interface >= COUNT.into(), "{on_interface}");
    } else {
        assert!(on_socket.is_empty() && lane.socket.take().is_none());
        // The flush and neighbour discovery count too.
        assert!(on_interface < BURST.into(), "{on_interface}");
    }
}

/// Waits until the latest event, a query and the fabric all have this state.
#[track_caller]
fn expect_state(member: &mut Member, joined: &Membership, set: fn(&mut Ipoib)) {
    let mut state = Ipoib::default();
    set(&mut state);
    wait(|| {
        member.run();
        let told = member.log(joined.group).events.last().unwrap().1.ipoib;
        let answer = member.accord.ipoib(joined.group).unwrap();
        let is_attached = fabric::attached_to(1, joined.mgid().0.into()).ipoib;
        let holds = told == state && answer == state && is_attached == state.attached;
        ensure(holds, || {
            format!("told {told}, asked {answer}, fabric {is_attached}")
        })
    });
}

pub fn an_alias_keeps_ipoib_attached() {
    let (link, far) = (Link::main(1), Link::main(2));
    let mut member = Member::new(&link);
    for terms in [Terms::Bypass, Terms::Exclusive] {
        let IpAddr::V6(group) = Family::V6.new_group() else {
            unreachable!()
        };
        let alias = IpAddr::V6(Ipv6Addr::from(group.to_bits() | (7 << 80)));
        let joined = member.join(IpAddr::V6(group), &attached(terms));
        let (socket, feed) = (Socket::member(&link, alias), Socket::member(&far, alias));
        let [with, without]: [fn(&mut Ipoib); 2] = match terms {
            Terms::Bypass => [|it| (it.attached, it.alias) = (true, true), |_| ()],
            _ => [
                |it| (it.attached, it.alias, it.excluded) = (true, true, true),
                |it| it.excluded = true,
            ],
        };
        expect_state(&mut member, &joined, with);
        wait(|| {
            feed.inner
                .send_to(b"alias", (alias, socket.port()))
                .unwrap();
            socket.take().ok_or_else(|| "the alias gets nothing".into())
        });
        drop(socket);
        expect_state(&mut member, &joined, without);

        // Nor does the claim's end take the alias's place on the list.
        let _socket = Socket::member(&link, alias);
        expect_state(&mut member, &joined, with);
        member.leave(joined.group);
        assert!(fabric::listed(&link).contains(&joined.mgid().0.into()));
    }
}

pub fn umcast_is_reported_and_left_alone() {
    let link = Link::main(1);
    let mut member = Member::new(&link);
    let joined = member.join(Family::V4.new_group(), &attached(Terms::Bypass));
    expect_state(&mut member, &joined, |_| ());
    link.set("type ipoib umcast 1");
    expect_state(&mut member, &joined, |it| it.umcast = true);
    assert!(member.expect(joined.group, Told::Change).ipoib.umcast);
    member.leave(joined.group);
    assert!(run("ip -details link show ib1").contains("umcast 0001"));

    let joined = member.join(Family::V6.new_group(), &attached(Terms::Bypass));
    assert!(joined.ipoib.umcast);
    link.set("type ipoib umcast 0");
    expect_state(&mut member, &joined, |_| ());
}

/// Such a claim has no socket of its own in the kernel.
pub fn hold_without_an_announcement() {
    let link = Link::main(1);
    let mut member = Member::new(&link);
    for family in FAMILIES {
        let quiet = |terms| Join {
            no_announce: true,
            ..attached(terms)
        };
        let group = family.new_group();
        let bypass = member.join(group, &quiet(Terms::Bypass));
        expect_state(&mut member, &bypass, |_| ());
        let with_socket = |it: &mut Ipoib| (it.socket, it.attached) = (true, true);
        let socket = Socket::member(&link, group);
        expect_state(&mut member, &bypass, with_socket);

        let exclusive = member.join(group, &quiet(Terms::Exclusive));
        let excluded = |it: &mut Ipoib| (it.socket, it.excluded) = (true, true);
        expect_state(&mut member, &bypass, excluded);
        drop(socket);
        expect_state(&mut member, &bypass, |it| it.excluded = true);
        let _socket = Socket::member(&link, group);
        expect_state(&mut member, &bypass, excluded);
        member.leave(exclusive.group);
        expect_state(&mut member, &bypass, with_socket);
    }
}

pub fn show_lists_members_and_ipoib() {
    let link = Link::main(1);
    let group = Family::V4.new_group();
    let mut members = [Member::new(&link), Member::new(&link)];
    members[0].join(group, &attached(Terms::Bypass));
    let joined = members[1].join(group, &attached(Terms::Share));
    enter(1);
    let json = run("ibaccord show groups --json");
    assert_eq!(json.lines().count(), 1, "{json}");
    for (text, count) in [
        (format!(r#""group":"{group}""#), 1),
        (format!(r#""mgid":"{}""#, fabric::mgid(&link, group)), 1),
        (format!(r#""mlid":{}"#, joined.mlid()), 1),
        (format!(r#""pid":{}"#, std::process::id()), 2),
        (r#""terms":"bypass""#.into(), 1),
        (r#""terms":"share""#.into(), 1),
        (r#""attached":true"#.into(), 1),
        (r#""shared":true"#.into(), 1),
    ] {
        assert_eq!(json.matches(&text).count(), count, "{text} in {json}");
    }
}
