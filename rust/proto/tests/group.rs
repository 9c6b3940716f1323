// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The membership machine on virtual time, the terms with IPoIB, and the MGID mapping.

use accord_proto::{
    group::{Event, Group, SaOps, Setback, State},
    mgid, Instant, Millis, Tally, Terms,
};
use std::net::Ipv6Addr;

type Cause = &'static str;
type Outcome = Result<(), Setback<Cause>>;

const DEADLINE: Instant = Instant(10_000);

/// Records what the machine does. The test gives the answers.
#[derive(Default)]
struct Sa {
    is_held: bool,
    /// `may_create` of each attempt.
    attempts: Vec<bool>,
    at_once: Option<Outcome>,
}

impl SaOps<Cause> for Sa {
    fn join(&mut self, may_create: bool) -> Option<Outcome> {
        assert!(!self.is_held, "two attempts at once");
        self.is_held = true;
        self.attempts.push(may_create);
        self.at_once
    }

    fn leave(&mut self) {
        self.is_held = false;
    }
}

struct Rig {
    now: Instant,
    group: Group<Cause>,
    sa: Sa,
}

impl Rig {
    fn new() -> Self {
        Self {
            now: Instant(0),
            group: Group::new(Instant(0), DEADLINE, "silence"),
            sa: Sa::default(),
        }
    }

    fn member() -> Self {
        let mut rig = Self::new();
        rig.attempt(Ok(()));
        assert_eq!(rig.events(), [Event::Joined]);
        rig
    }

    /// Goes to the next timeout, and returns how far that was.
    fn wait(&mut self) -> u32 {
        let pause = self.now.until(self.group.timeout().unwrap());
        self.now = self.now.after(pause);
        self.group.expire(self.now, &mut self.sa);
        pause.0
    }

    fn attempt(&mut self, outcome: Outcome) -> u32 {
        let pause = self.wait();
        self.group.answer(self.now, outcome, &mut self.sa);
        pause
    }

    fn lose(&mut self, cause: Cause) {
        self.group.lose(self.now, cause, &mut self.sa);
    }

    fn read(&mut self) -> Option<Event<Cause>> {
        let event = self.group.event();
        self.group.consume_event();
        event
    }

    fn events(&mut self) -> Vec<Event<Cause>> {
        std::iter::from_fn(|| self.read()).collect()
    }
}

#[test]
fn silence_fails_at_the_deadline() {
    let mut rig = Rig::new();
    assert_eq!((rig.wait(), rig.wait()), (0, 10_000));
    assert_eq!(rig.events(), [Event::Failed("silence")]);
    assert!(!rig.sa.is_held);
}

#[test]
fn refusals_try_both_kinds_of_join_and_fail_early() {
    let mut rig = Rig::new();
    let pauses = [(); 4].map(|()| rig.attempt(Err(Setback::Refused("no"))));
    assert_eq!(pauses, [0, 16, 32, 64]);
    assert_eq!(rig.sa.attempts, [true, false, true, false]);
    assert_eq!(rig.events(), [Event::Failed("no")]);
}

#[test]
fn doubtful_answers_try_both_kinds_of_join_until_the_deadline() {
    let mut rig = Rig::new();
    while !rig.group.has_ended() {
        rig.attempt(Err(Setback::Doubtful("perhaps")));
    }
    assert_eq!(rig.now, DEADLINE);
    assert_eq!(rig.sa.attempts[..6], [true, false].repeat(3));
    assert_eq!(rig.events(), [Event::Failed("perhaps")]);
}

#[test]
fn refusals_do_not_add_up_across_an_outage() {
    let mut rig = Rig::new();
    for outage in [Setback::Unavailable("away"), Setback::Doubtful("perhaps")].repeat(2) {
        for _ in 0..3 {
            rig.attempt(Err(Setback::Refused("no")));
        }
        rig.attempt(Err(outage));
    }
    rig.attempt(Ok(()));
    assert_eq!(rig.events(), [Event::Joined]);
}

#[test]
fn rejoining_backs_off_and_never_gives_up() {
    let mut rig = Rig::member();
    rig.lose("flap");
    let pauses = [(); 600].map(|()| rig.attempt(Err(Setback::Refused("no"))));
    assert_eq!(pauses[..9], [16, 16, 32, 64, 128, 256, 512, 1024, 2048]);
    assert_eq!(pauses[599], 2048);
    assert_eq!(rig.events(), [Event::Lost("flap")]);
    rig.group.hurry(rig.now);
    assert_eq!(rig.attempt(Ok(())), 16);
    assert_eq!(rig.events(), [Event::Rejoined]);
}

#[test]
fn gaps_that_nobody_read_between_are_one() {
    let mut rig = Rig::member();
    for cause in ["first", "second"] {
        rig.lose(cause);
        rig.attempt(Ok(()));
    }
    assert_eq!(rig.events(), [Event::Lost("first"), Event::Rejoined]);
}

/// Gives one random input, and returns whether it opened a gap.
fn disturb(rig: &mut Rig, random: &mut fastrand::Rng) -> bool {
    let outcomes = [
        Ok(()),
        Ok(()),
        Err(Setback::Refused("no")),
        Err(Setback::Doubtful("perhaps")),
        Err(Setback::Unavailable("away")),
    ];
    let was_member = rig.group.state() == State::Member;
    let outcome = random.choice(outcomes).unwrap();
    match random.u8(..100) {
        0 => rig.group.end("left", &mut rig.sa),
        1..=9 => rig.group.hurry(rig.now),
        10..=29 => rig.lose("flap"),
        30..=59 => rig.group.answer(rig.now, outcome, &mut rig.sa),
        _ => {
            rig.sa.at_once = random.bool().then_some(outcome);
            rig.now = rig.now.after(Millis(random.u32(..1500)));
            rig.group.expire(rig.now, &mut rig.sa);
            assert!(rig.group.timeout().is_none_or(|due| due > rig.now));
        }
    }
    was_member && rig.group.state() == State::Rejoining
}

#[test]
fn random_runs_keep_the_promises() {
    let (mut rejoins, mut failures) = (0, 0);
    for seed in 0..5000 {
        let (mut rig, mut random) = (Rig::new(), fastrand::Rng::with_seed(seed));
        let (mut last, mut is_gap_untold) = (None, false);
        for step in 0..=100 {
            if step == 100 {
                rig.group.end("left", &mut rig.sa);
            }
            let has_lost = disturb(&mut rig, &mut random);
            is_gap_untold |= has_lost && !matches!(last, Some(Event::Lost(_)));

            let (is_held, has_timeout) = (rig.sa.is_held, rig.group.timeout().is_some());
            match rig.group.state() {
                State::Member => assert!(is_held && !has_timeout, "seed {seed}"),
                State::Joining => assert!(has_timeout, "seed {seed}"),
                State::Rejoining => assert!(is_held != has_timeout, "seed {seed}"),
                _ => assert!(!is_held && !has_timeout, "seed {seed}"),
            }

            while step == 100 || random.bool() {
                use Event::*;
                let Some(event) = rig.read() else {
                    let is_member = matches!(last, Some(Joined | Rejoined));
                    assert_eq!(is_member, rig.group.state() == State::Member, "seed {seed}");
                    assert!(!is_gap_untold || rig.group.has_ended(), "seed {seed}");
                    break;
                };
                match (last.replace(event), event) {
                    (None, Joined) | (Some(Joined | Rejoined | Lost(_)), Down(_)) => (),
                    (None, Failed(_)) => failures += 1,
                    (Some(Joined | Rejoined), Lost(_)) if is_gap_untold => is_gap_untold = false,
                    (Some(Lost(_)), Rejoined) => rejoins += 1,
                    order => panic!("seed {seed}: {order:?}"),
                }
            }
        }
        let has_last = matches!(last, Some(Event::Failed(_) | Event::Down(_)));
        assert!(has_last, "seed {seed}");
    }
    assert!(rejoins > 1000 && failures > 100, "{rejoins} {failures}");
}

#[test]
fn terms_depend_on_the_claims_that_stand_and_not_on_their_order() {
    for seed in 0..1000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut tally, mut claims) = (Tally::default(), Vec::new());
        for _ in 0..30 {
            if claims.is_empty() || random.bool() {
                let all = [Terms::Bypass, Terms::Share, Terms::Exclusive];
                let terms = random.choice(all).unwrap();
                claims.push(terms);
                tally.add(terms);
            } else {
                tally.remove(claims.swap_remove(random.usize(..claims.len())));
            }
            let without_and_with_socket = match &claims {
                all if all.contains(&Terms::Exclusive) => [false, false],
                all if all.contains(&Terms::Share) => [true, true],
                _ => [false, true],
            };
            let found = [false, true].map(|socket| tally.attaches(socket));
            assert_eq!(found, without_and_with_socket, "seed {seed}");
            assert_eq!(tally.is_empty(), claims.is_empty(), "seed {seed}");
        }
    }
}

fn gid(text: &str) -> [u8; 16] {
    text.parse::<Ipv6Addr>().unwrap().octets()
}

#[test]
fn groups_map_into_the_partition() {
    let broadcast = gid("ff12:401b:8006::ffff:ffff");
    for (group, mapped) in [
        ("224.0.0.2", "ff12:401b:8006::2"),
        ("239.255.1.2", "ff12:401b:8006::fff:102"),
        ("ff02::2", "ff12:601b:8006::2"),
        ("ff05:1:2:3:4:5:6:7", "ff12:601b:8006:3:4:5:6:7"),
    ] {
        assert_eq!(mgid::of_ip(group.parse().unwrap(), broadcast), gid(mapped));
    }
    let udp = mgid::of_rdma_udp("239.0.0.1".parse().unwrap(), broadcast);
    assert_eq!(udp, gid("ff12:4001:8006::f00:1"));
}

#[test]
fn groups_on_roce_are_rdma_cms() {
    for (group, v1, v2) in [
        ("239.1.2.3", "ff0e::ffff:239.1.2.3", "::ffff:239.1.2.3"),
        ("ff05::1:3", "ff05::1:3", "ff05::1:3"),
    ] {
        let found = [true, false].map(|is_v1| mgid::of_roce(group.parse().unwrap(), is_v1));
        assert_eq!(found, [gid(v1), gid(v2)]);
    }
}

#[test]
fn the_hosts_groups_are_known_under_every_alias() {
    let broadcast = gid("ff12:401b:ffff::ffff:ffff");
    let is_needed =
        |group: &str| mgid::is_needed_by_host(mgid::of_ip(group.parse().unwrap(), broadcast));
    assert!(mgid::is_needed_by_host(broadcast));
    for group in ["224.0.0.1", "ff02::1", "ff05::1", "ff02::1:ff12:3456"] {
        assert!(is_needed(group), "{group}");
    }
    for group in ["224.0.0.2", "239.255.255.255", "ff02::2", "ff05::1:3"] {
        assert!(!is_needed(group), "{group}");
    }
}
