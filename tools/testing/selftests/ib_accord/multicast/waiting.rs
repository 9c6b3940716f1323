// SPDX-License-Identifier: GPL-2.0

//! A join waits until its deadline for whatever is missing, and then names it.

use crate::member::{attached, send_only, Member, Told};
use crate::net::{is_ib, run, Link, FAMILIES};
use crate::{ensure, fabric, wait};
use ibaccord::{Cause, Join, Terms};
use std::{fs, time::Duration};

/// Starts joins while something is missing. The hasty ones fail, and the rest outlast `mend`.
#[track_caller]
fn assert_waits(cause: Cause, mend: impl FnOnce()) {
    let mut member = Member::new(&Link::main(1));
    let hasty = Join {
        deadline: Some(Duration::from_secs(1)),
        ..Join::default()
    };
    let patient = Join {
        deadline: Some(Duration::from_secs(600)),
        ..attached(Terms::Bypass)
    };
    let mut start = |options: &Join| {
        let groups = (0..15).map(|i| FAMILIES[i % 2].new_group());
        Vec::from_iter(groups.map(|group| (group, member.start(group, options).unwrap())))
    };
    let (patient, hasty) = (start(&patient), start(&hasty));
    for (_, handle) in hasty {
        assert_eq!(member.expect(handle, Told::Failed).cause, Some(cause));
    }
    for &(_, handle) in &patient {
        assert!(member.log(handle).events.is_empty());
    }
    mend();
    for &(_, handle) in &patient {
        member.expect(handle, Told::Joined);
    }
    let mut sender = Member::new(&Link::main(2));
    for &(group, ours) in &patient[..2] {
        let theirs = sender.join(group, &send_only()).group;
        sender.reach(theirs, &mut member, ours, b"at last");
    }
}

fn wait_for_port(device: &str, file: &str, holds: impl Fn(&str) -> bool) {
    wait(|| {
        let text = fs::read_to_string(format!("/sys/class/infiniband/{device}/ports/1/{file}"));
        let text = text.unwrap();
        ensure(holds(text.trim()), || format!("{file} is {text}"))
    });
}

/// On RoCE the interface's IPv6 addresses go, and with them their GIDs.
pub fn for_the_port() {
    let link = Link::main(1);
    let set = |state| match is_ib() {
        true => fabric::switch(1, "link", state),
        false => link.set(state),
    };
    set("down");
    let device = if is_ib() { "sim1" } else { "rxe1" };
    wait_for_port(device, "state", |state| state.ends_with("DOWN"));
    assert_waits(Cause::PortDown, || {
        run(&format!(
            "ip -n node1 address replace 2001:db8::1/64 dev {} nodad",
            link.name
        ));
        set("up");
    });
}

pub fn for_a_silent_sa() {
    fabric::switch(1, "faults", "drop attr=mcmember");
    assert_waits(Cause::NoSa, || fabric::switch(1, "faults", "clear"));
}

/// The kernel of its host then answers each join with an error, which looks like a refusal.
pub fn for_the_subnet_manager() {
    const IS_SM: u32 = 2;
    let opensm = fs::read_to_string("/run/opensm.pid").unwrap();
    run(&format!("kill -KILL {}", opensm.trim()));
    wait_for_port("sim0", "cap_mask", |mask| fabric::hex(mask) & IS_SM == 0);
    assert_waits(Cause::NoSa, || drop(run("lab-opensm")));
}

/// The SA's queue is one for all, so each user has only so many joins in it.
pub fn for_its_turn() {
    const TRACE: &str = "/sys/kernel/tracing/instances/joins";
    if !fs::exists("/sys/kernel/tracing/instances").unwrap() {
        run("mount -t tracefs none /sys/kernel/tracing");
    }
    fs::create_dir(TRACE).unwrap();
    fs::write(
        format!("{TRACE}/set_event"),
        "ib_accord_sa_join\nib_accord_sa_join_done\n",
    )
    .unwrap();
    fabric::switch(1, "faults", "drop attr=mcmember");
    let mut member = Member::new(&Link::main(1));
    let options = Join {
        deadline: Some(Duration::from_secs(600)),
        ..send_only()
    };
    let start = |_| member.start(FAMILIES[0].new_group(), &options).unwrap();
    let mut handles = Vec::from_iter((0..140).map(start));
    // How many were out after each of the trace's events.
    let history = || {
        let trace = fs::read_to_string(format!("{TRACE}/trace")).unwrap();
        let events = trace.lines().filter(|line| line.contains("sa_join"));
        Vec::from_iter(events.scan(0, |out, line| {
            *out += if line.contains("sa_join:") { 1 } else { -1 };
            Some(*out)
        }))
    };
    // On a slow kernel some have timed out by now, and the limit has fallen.
    let early = history();
    let most = *early.iter().max().unwrap();
    assert!(most == 128 || most < 128 && !early.is_sorted(), "{early:?}");
    // An SA that does not answer is left with four at a time.
    wait(|| {
        let all = history();
        let top = all.iter().rev().take(8).max();
        ensure(top == Some(&4), || format!("{top:?} are out"))
    });
    fs::remove_dir(TRACE).unwrap();
    fabric::switch(1, "faults", "clear");
    // They are served in no fixed order, and a slow SA takes minutes for all of them.
    while !handles.is_empty() {
        let next = wait(|| {
            member.run();
            let is_answered = |&handle: &_| member.log(handle).state().is_some();
            let next = handles.iter().position(is_answered);
            next.ok_or_else(|| format!("{} joins have no answer", handles.len()))
        });
        member.expect(handles.remove(next), Told::Joined);
    }
}
