// SPDX-License-Identifier: GPL-2.0

//! A detached group is reported when another host leaves it, and not while nothing happens.
//!
//! Node 2 only listens: the link has no querier.

use crate::member::{attached, Member};
use crate::net::{Family, Link, Socket};
use crate::router::*;
use crate::{ensure, wait};
use ibaccord::{Join, Terms};
use std::net::IpAddr;

/// multicast.sh makes nodes 1 and 3 speak it.
#[derive(Clone, Copy)]
pub enum Protocol {
    IgmpV2,
    IgmpV3,
    MldV1,
    MldV2,
}

/// Waits until what a node sends to `group` reaches node 2.
///
/// IPoIB joins in the background at both ends, and a host reports a change only twice.
fn wait_for_the_way(node: u8, group: IpAddr) {
    let [from, to] = [node, 2].map(|node| Socket::udp(&Link::main(node), Family::of(group)));
    wait(|| {
        from.inner.send_to(b"there?", (group, to.port())).unwrap();
        ensure(to.take().is_some(), || {
            format!("node {node} does not reach {group}")
        })
    });
}

/// Has node 3 join and leave. Under the older protocols, only a host that has reported says so.
///
/// They also have a host keep quiet once another has reported. So if `rival` may be about to
/// answer an earlier leave, its report ends the wait too.
fn come_and_go(router: &mut Router, record: &Record, rival: Option<IpAddr>) {
    let group = record.group;
    let mut other = Member::new(&Link::main(3));
    let (from, before) = (reporter(&other.link, Family::of(group)), router.heard.len());
    let options = Join {
        sources: record.sources.clone(),
        terms: Terms::Share,
        ..Join::default()
    };
    let handle = other.join(group, &options).group;
    wait(|| {
        router.listen();
        let mut heard = router.heard[before..].iter();
        let has_reported =
            heard.any(|it| it.group == group && (it.from == from || Some(it.from) == rival));
        ensure(has_reported, || format!("node 3 does not report {group}"))
    });
    other.leave(handle);
}

pub fn only_a_leave_is_answered(protocol: Protocol) {
    let (family, has_sources) = match protocol {
        Protocol::IgmpV2 => (Family::V4, false),
        Protocol::IgmpV3 => (Family::V4, true),
        Protocol::MldV1 => (Family::V6, false),
        Protocol::MldV2 => (Family::V6, true),
    };
    let (link, far) = (Link::main(1), Link::main(2));
    let (us, news) = (reporter(&link, family), Socket::link_news(&link));
    let (mut member, mut router) = (Member::new(&link), Router::new(&far, family));
    let _neighbour = join_the_routers(&Link::main(3), family);
    let [plain, excluded, specific, idle, foreign] = [(); 5].map(|()| {
        let group = family.new_group();
        router.watch(group);
        group
    });
    let sources = Vec::from_iter(has_sources.then(|| far.address(family)));
    let _sockets = [excluded, foreign].map(|group| Socket::member(&link, group));
    let mut options = [
        Terms::Bypass,
        Terms::Exclusive,
        Terms::Bypass,
        Terms::Bypass,
    ]
    .map(attached);
    (options[1].no_announce, options[2].sources) = (true, sources.clone());
    for (group, options) in [plain, excluded, specific, idle].iter().zip(&options) {
        member.join(*group, options);
    }
    let reported_to = match protocol {
        Protocol::IgmpV2 | Protocol::MldV1 => vec![plain, excluded, specific, idle, foreign],
        Protocol::IgmpV3 | Protocol::MldV2 => vec![all_routers(family)],
    };
    for group in reported_to {
        wait_for_the_way(1, group);
        wait_for_the_way(3, group);
    }
    router.wait_for_silence(us);
    router.heard.clear();

    let wanted = [(plain, vec![]), (excluded, vec![]), (specific, sources)];
    let wanted = wanted.map(|(group, sources)| Record {
        from: us,
        kind: [IS_INCLUDE, IS_EXCLUDE][usize::from(sources.is_empty())],
        group,
        sources,
    });
    for (turn, record) in wanted.iter().enumerate() {
        come_and_go(&mut router, record, None);
        wait(|| {
            // Node 3's first leaves are lost, until the switch knows that it sends to the routers.
            if turn == 0 {
                come_and_go(&mut router, record, Some(us));
            }
            router.listen();
            ensure(router.heard.contains(record), || format!("no {record:?}"))
        });
        let is_uncalled_for = |it: &&Record| it.from == us && !wanted[..=turn].contains(it);
        assert_eq!(router.heard.iter().find(is_uncalled_for), None);
    }
    router.wait_for_silence(us);
    let is_uncalled_for = |it: &&Record| it.from == us && !wanted.contains(it);
    assert_eq!(router.heard.iter().find(is_uncalled_for), None);
    assert!(news.inner.recv(&mut [0]).is_err(), "a link notification");
}
