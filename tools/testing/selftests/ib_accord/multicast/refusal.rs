// SPDX-License-Identifier: GPL-2.0

//! Joins that must fail, and leave nothing behind.

use crate::join::raw;
use crate::member::{send_only, Member, Told};
use crate::net::{enter, is_ib, Family, Link};
use ibaccord::{Cause, Host, Join, Terms};
use std::net::IpAddr;
use std::process::Command;

/// Sets one field or more of the default options.
fn with(change: impl FnOnce(&mut Join)) -> Join {
    let mut options = Join::default();
    change(&mut options);
    options
}

#[track_caller]
fn assert_refused(member: &mut Member, group: Host, options: &Join, cause: Cause) {
    let state = |member: &Member| {
        (
            member.link.listed_in("dev_mcast"),
            member.accord.objects().unwrap().len(),
        )
    };
    let before = state(member);
    let outcome = member.start(group, options).map_err(|error| error.cause());
    assert_eq!(outcome, Err(Some(cause)), "{group} with {options:?}");
    assert_eq!(state(member), before, "{group} with {options:?}");
}

pub fn groups_that_the_host_needs() {
    let mut member = Member::new(&Link::main(1));
    let mut groups = vec!["224.0.0.1", "255.255.255.255", "ff02::1", "ff02::1:ff00:1"];
    if is_ib() {
        // The same groups under other names.
        groups.extend([
            "ff05::1",
            "ff0e:7::1:ff00:1",
            "gid:ff12:401b:ffff::ffff:ffff",
        ]);
        groups.extend(["gid:ff12:401b:ffff::1", "gid:ff12:601b:ffff::1"]);
    }
    for group in groups {
        let group: Host = group.parse().unwrap();
        assert_refused(&mut member, group, &Join::default(), Cause::HostGroup);
        if group.ip().is_some() {
            let exclusive = with(|it| it.terms = Terms::Exclusive);
            assert_refused(&mut member, group, &exclusive, Cause::HostGroup);
        }
    }
}

pub fn options_that_make_no_sense() {
    let mut member = Member::new(&Link::main(1));
    let group = Family::V4.new_group().into();
    let sources = |count| {
        (1..=count)
            .map(|i| IpAddr::from([203, 0, 113, i]))
            .collect()
    };
    for (options, cause) in [
        (with(|it| it.interface = Some(1)), Cause::NoDevice),
        (with(|it| it.interface = Some(999_999)), Cause::NoInterface),
        (
            with(|it| (it.terms, it.no_announce) = (Terms::Share, true)),
            Cause::BadValue,
        ),
        (
            with(|it| (it.terms, it.send_only) = (Terms::Exclusive, true)),
            Cause::BadValue,
        ),
        (
            with(|it| (it.sources, it.no_announce) = (sources(1), true)),
            Cause::BadValue,
        ),
        (
            with(|it| it.sources = vec![member.link.address(Family::V6)]),
            Cause::BadValue,
        ),
        // The default of igmp_max_msf is 10.
        (with(|it| it.sources = sources(11)), Cause::TooManySources),
        (with(|it| it.sources = sources(65)), Cause::TooManySources),
    ] {
        assert_refused(&mut member, group, &options, cause);
    }
    for unicast in ["192.0.2.2", "2001:db8::2", "gid:fe80::1"] {
        assert_refused(
            &mut member,
            unicast.parse().unwrap(),
            &Join::default(),
            Cause::BadValue,
        );
    }
}

pub fn exclusive_terms_need_an_administrator() {
    enter(1);
    let (group, name) = (Family::V4.new_group(), Link::main(1).name);
    for (terms, is_allowed) in [("share", true), ("exclusive", false)] {
        let line = format!(
            "--reuid=65534 --regid=65534 --clear-groups \
             ibaccord join {group} --dev {name} --ipoib {terms} --count 0"
        );
        let output = Command::new("setpriv")
            .args(line.split(' '))
            .output()
            .unwrap();
        let names_it = String::from_utf8_lossy(&output.stderr).contains("CAP_NET_ADMIN");
        assert_eq!(
            (output.status.success(), names_it),
            (is_allowed, !is_allowed),
            "{output:?}"
        );
    }
}

pub fn a_group_with_another_qkey() {
    let group = raw("ff15::acc0:2d".parse().unwrap());
    let mut founder = Member::new(&Link::main(2));
    let keyed = |qkey| Join {
        qkey: Some(qkey),
        ..send_only()
    };
    assert_eq!(founder.join(group, &keyed(0x1111)).qp.qkey, 0x1111);

    let mut member = Member::new(&Link::main(1));
    let refused = member.start(group, &keyed(0x2222)).unwrap();
    assert_eq!(
        member.expect(refused, Told::Failed).cause,
        Some(Cause::SaRefused)
    );
    assert_eq!(member.join(group, &Join::default()).qp.qkey, 0x1111);
}
