// SPDX-License-Identifier: GPL-2.0

//! IGMP and MLD, as a router on node 2 hears them. IPoIB is not attached to these groups.

use crate::member::{attached, send_only, Member};
use crate::net::{Family, Link, Socket};
use crate::router::*;
use crate::{ensure, wait};
use ibaccord::{Join, Terms};
use std::net::IpAddr;
use std::time::Instant;

/// How many times a host reports a change: the default robustness.
const REPEATS: usize = 2;

struct Scene {
    router: Router,
    member: Member,
    family: Family,
    _neighbour: [Socket; 2],
}

impl Scene {
    /// Returns once the router hears both hosts. Until the switch is programmed, reports are lost.
    fn new(family: Family) -> Self {
        let mut router = Router::new(&Link::main(2), family);
        // Node 1's end here, since the module must join them by itself to hear leaves.
        let [_ours, _neighbour] = [1, 3].map(|node| join_the_routers(&Link::main(node), family));
        for link in [1, 3].map(Link::main) {
            let (from, group) = (reporter(&link, family), family.new_group());
            let _socket = Socket::member(&link, group);
            wait(|| {
                router.query(Some(group));
                router.listen();
                let is_heard = router.heard.iter().any(|it| it.from == from);
                ensure(is_heard, || format!("{from} is not heard"))
            });
        }
        Self {
            member: Member::new(&Link::main(1)),
            router,
            family,
            _neighbour,
        }
    }

    /// Waits until the router has heard such a record from a node so many times.
    #[track_caller]
    fn hear(&mut self, node: u8, times: usize, kind: u8, group: IpAddr, sources: &[IpAddr]) {
        let wanted = Record {
            from: reporter(&Link::main(node), self.family),
            kind,
            group,
            sources: sources.into(),
        };
        wait(|| {
            self.member.run();
            self.router.listen();
            let heard = self.router.heard.iter().filter(|it| it.group == group);
            let mut heard: Vec<_> = heard.collect();
            let count = heard.iter().filter(|it| ***it == wanted).count();
            heard.dedup();
            ensure(count >= times, || {
                format!("{count} of {wanted:?} in {heard:?}")
            })
        });
    }
}

pub fn joins_and_leaves_are_reported(family: Family) {
    let mut scene = Scene::new(family);
    let no_announce = Join {
        no_announce: true,
        ..attached(Terms::Bypass)
    };
    let quiet = [no_announce, send_only()].map(|options| {
        let group = family.new_group();
        scene.member.join(group, &options);
        group
    });
    let loud = [Terms::Bypass, Terms::Share, Terms::Exclusive].map(|terms| {
        let group = family.new_group();
        (group, scene.member.join(group, &attached(terms)).group)
    });
    for (group, _) in loud {
        scene.hear(1, 1, TO_EXCLUDE, group, &[]);
    }
    scene
        .router
        .wait_for_silence(reporter(&Link::main(1), family));
    let is_quiet = |it: &Record| quiet.contains(&it.group);
    assert_eq!(scene.router.heard.drain(..).find(is_quiet), None);
    scene.router.query(None);
    for (group, handle) in loud {
        scene.hear(1, 1, IS_EXCLUDE, group, &[]);
        scene.member.leave(handle);
        scene.hear(1, 1, TO_INCLUDE, group, &[]);
    }
    assert_eq!(scene.router.heard.drain(..).find(is_quiet), None);
}

pub fn sources_are_reported(family: Family) {
    let mut scene = Scene::new(family);
    let group = family.new_group();
    let sources = [2, 3].map(|node| Link::main(node).address(family));
    let [first, second] = sources.map(|source| Join {
        sources: vec![source],
        ..attached(Terms::Bypass)
    });

    let first = scene.member.join(group, &first).group;
    scene.hear(1, REPEATS, ALLOW, group, &sources[..1]);
    // A router that heard this would forward every source for a while.
    let heard = &scene.router.heard;
    let is_wide = |it: &Record| it.group == group && it.kind == TO_EXCLUDE;
    assert!(!heard.iter().any(is_wide), "{heard:?}");

    scene.member.join(group, &second);
    scene.router.query(None);
    scene.hear(1, 1, IS_INCLUDE, group, &sources);
    scene.member.leave(first);
    scene.hear(1, 1, BLOCK, group, &sources[..1]);
    scene.router.query(None);
    scene.hear(1, 1, IS_INCLUDE, group, &sources[1..]);
}

/// The router asks at the group's own address, and prunes the group unless somebody reports.
pub fn the_membership_survives_another_hosts_leave(family: Family) {
    let mut scene = Scene::new(family);
    let us = reporter(&Link::main(1), family);
    let groups = [Terms::Bypass, Terms::Exclusive].map(|terms| {
        let group = family.new_group();
        scene.member.join(group, &attached(terms));
        (group, Socket::member(&Link::main(3), group))
    });
    scene.router.wait_for_silence(us);
    for (group, socket) in groups {
        scene.hear(1, REPEATS, TO_EXCLUDE, group, &[]);
        scene.hear(3, REPEATS, TO_EXCLUDE, group, &[]);
        drop(socket);
        scene.hear(3, REPEATS, TO_INCLUDE, group, &[]);

        let is_leave = |it: &Record| it.group == group && it.kind == TO_INCLUDE;
        let leave = scene.router.heard.iter().rposition(is_leave).unwrap();
        let start = Instant::now();
        scene.router.query(Some(group));
        wait(|| {
            scene.member.run();
            scene.router.listen();
            let keeps = |it: &Record| {
                it.from == us && it.group == group && [IS_EXCLUDE, TO_EXCLUDE].contains(&it.kind)
            };
            let is_kept = scene.router.heard[leave..].iter().any(keeps);
            ensure(is_kept, || format!("nobody reports {group}"))
        });
        println!(
            "note: reported {} ms after the query",
            start.elapsed().as_millis()
        );
    }
}
