// SPDX-License-Identifier: GPL-2.0

//! A sender still reaches later members, after the last member has left from the sender's own port.

use crate::fabric::{self, FULL_MEMBER, SEND_ONLY_FULL_MEMBER};
use crate::member::{attached, send_only, Member};
use crate::net::{Link, Socket, FAMILIES};
use crate::{ensure, wait};
use ibaccord::Terms;
use std::net::IpAddr;

/// Waits until node 1 is the group's one member, with this JoinState. `poke` is called meanwhile.
#[track_caller]
fn await_state(link: &Link, group: IpAddr, state: u32, mut poke: impl FnMut()) {
    wait(|| {
        poke();
        let records = fabric::members(Some(fabric::mgid(link, group)));
        let states: Vec<_> = records.iter().map(|it| (it.node, it.join_state)).collect();
        ensure(states == [(1, state)], || format!("the SA has {states:?}"))
    });
}

/// `join` makes node 1 a full member, until its result is dropped.
fn ours_outlasts<T>(join: impl Fn(&Link, IpAddr) -> T) {
    let (link, mut later) = (Link::main(1), Member::new(&Link::main(2)));
    let mut sender = Member::new(&link);
    for group in FAMILIES.map(|family| family.new_group()) {
        let member = join(&link, group);
        await_state(&link, group, FULL_MEMBER, || ());
        let ours = sender.join(group, &send_only()).group;
        await_state(&link, group, FULL_MEMBER | SEND_ONLY_FULL_MEMBER, || ());
        drop(member);
        await_state(&link, group, SEND_ONLY_FULL_MEMBER, || ());
        let theirs = later.join(group, &attached(Terms::Bypass)).group;
        sender.reach(ours, &mut later, theirs, b"still");
    }
}

pub fn ours_outlasts_our_member() {
    ours_outlasts(|link, group| {
        let mut member = Member::new(link);
        member.join(group, &attached(Terms::Bypass));
        member
    });
}

pub fn ours_outlasts_a_socket() {
    ours_outlasts(Socket::member);
}

pub fn a_socket_outlasts_our_member() {
    let (link, mut later) = (Link::main(1), Member::new(&Link::main(2)));
    let mut member = Member::new(&link);
    for family in FAMILIES {
        let (group, socket) = (family.new_group(), Socket::udp(&link, family));
        let send = || _ = socket.inner.send_to(b"still", (group, 7000)).unwrap();
        let ours = member.join(group, &attached(Terms::Bypass)).group;
        await_state(&link, group, FULL_MEMBER | SEND_ONLY_FULL_MEMBER, send);
        member.leave(ours);
        await_state(&link, group, SEND_ONLY_FULL_MEMBER, send);
        let theirs = later.join(group, &attached(Terms::Bypass)).group;
        wait(|| {
            send();
            later.run();
            let found = later.receivers(theirs, b"still").pop();
            found.ok_or_else(|| "the later member gets nothing".into())
        });
    }
}
