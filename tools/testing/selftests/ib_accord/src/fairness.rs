// SPDX-License-Identifier: GPL-2.0

//! Calls that get no answer hold up no other.
//!
//! None of these is repeated or given up within a case, so a connect that waited behind them fails.

use crate::fixture::nodes::{self, ipv4};
use crate::fixture::*;
use crate::ktap::{cases, note, Case};
use ibaccord::{Addr, Connect, Gid, Host, Listen};
use std::net::{IpAddr, Ipv4Addr};
use std::time::{Duration, Instant};

pub fn cases() -> Vec<Case> {
    let mut cases = cases![
        a_silent_host(SameFile),
        a_silent_host(SameUser),
        a_silent_host(OtherUser),
        a_host_that_dies_with_requests_out(),
        a_program_that_does_not_answer(),
        a_host_that_has_fallen_behind(400, 8),
        a_host_that_has_fallen_behind(1200, 1),
        many_silent_hosts(SameUser),
        many_silent_hosts(OtherUser),
        an_address_that_nobody_has(),
    ];
    if is_ib() {
        cases.extend(cases![questions_to_the_sa_are_few_and_are_cancelled()]);
    }
    cases
}

use Caller::*;

const NOBODY: u32 = 65534;

/// Who makes the calls. Only the first leaves the pacing to the library.
#[derive(Clone, Copy, PartialEq)]
enum Caller {
    SameFile,
    SameUser,
    OtherUser,
}

fn lasting() -> Connect {
    Connect {
        deadline: Some(Duration::from_secs(600)),
        ..patient()
    }
}

/// Gives a peer on node 1, and the one that has made a call to each of these addresses.
fn flood(caller: Caller, addrs: impl Iterator<Item = Addr>) -> [Peer; 2] {
    nodes::need(3);
    let (client, user) = (
        Peer::new(1, Qps::numbers(), port()),
        if caller == OtherUser { NOBODY } else { 0 },
    );
    let calls: Vec<_> = addrs
        .zip(0..)
        .map(|(to, key)| (to, lasting().key(key)))
        .collect();
    let (flooder, conns) = as_user(1, user, || {
        let flooder = match caller {
            SameFile => client.clone(),
            _ => Peer::new(1, Qps::numbers(), port()),
        };
        let conns = flooder.connect_all(&Vec::from_iter(calls.iter().map(|(to, it)| (*to, it))));
        (flooder, conns)
    });
    if caller != SameFile {
        flooder.stop_pacing();
    }
    pass(ms(500));
    assert!(!conns.iter().any(|&conn| flooder.has_ended(conn)));
    [client, flooder]
}

/// Ours connect at full speed, and stock rdma_cm's too.
fn assert_unhindered([client, flooder]: [Peer; 2]) {
    let server = Peer::new(3, Qps::numbers(), port());
    server.serve();
    let start = Instant::now();
    join(&client, &server, &patient());
    note(format!(
        "a connect behind {} took {} ms",
        flooder.handles(),
        start.elapsed().as_millis()
    ));
    for conn in client.connect_keys(server.addr(), &patient(), 1..scaled(200) as u64) {
        client.up(conn);
    }
    stock::assert_connects((1, ipv4(1)), (3, ipv4(3)));
    assert!(flooder.ends().is_empty());
    flooder.close_file();
}

/// Enough to fill a port's slots, on any kernel.
fn many() -> usize {
    promised(10_000).max(200)
}

fn repeated(host: Host) -> impl Iterator<Item = Addr> {
    std::iter::repeat_n(Addr::new(host, port()), many())
}

fn a_silent_host(caller: Caller) {
    wire::silence(&[2]);
    assert_unhindered(flood(caller, repeated(ipv4(2))));
}

/// It keeps all the slots that one peer gets, but only until they are needed.
fn a_host_that_dies_with_requests_out() {
    wire::fault(1, "drop attr=req");
    let [client, flooder] = flood(SameUser, repeated(ipv4(2)));
    wait("64 requests", || wire::sent(Kind::Req).len() >= 64);
    wire::silence(&[2]);
    wire::heal_node(1);
    pass(ms(2500));
    assert!(wire::sent(Kind::Rej).is_empty());

    let slow = Peer::new(3, Qps::numbers(), port());
    slow.listen(&Listen::default());
    client.connect_keys(slow.addr(), &lasting(), 0..40);
    wait("40 requests at the other", || slow.handles() == 40);
    slow.reject_all(b"no");
    wait("their rejection", || client.ends().len() == 40);
    assert_unhindered([Peer::new(1, Qps::numbers(), port()), flooder]);
}

fn a_program_that_does_not_answer() {
    let server = Peer::new(2, Qps::numbers(), port());
    server.listen(&Listen::default());
    assert_unhindered(flood(SameUser, std::iter::repeat_n(server.addr(), many())));
}

/// It is heard all the time, but late. Each request that the CM repeats would add to its backlog.
fn a_host_that_has_fallen_behind(lag_ms: u64, window: usize) {
    let (client, server) = Peer::pair(Qps::numbers);
    server.serve();
    // What an earlier case has shown of the host counts for a second.
    pass(ms(1100));
    wire::fault(2, &format!("delay ms={lag_ms} class=cm"));
    client.connect_keys(server.addr(), &lasting(), 0..100);
    let requests = wire::expect(Kind::Req, 3 * window);
    let rounds = requests.windows(window + 1);
    let gaps = Vec::from_iter(rounds.map(|it| it[window].time - it[0].time));
    assert!(gaps.iter().all(|&gap| gap > ms(lag_ms / 2)), "{gaps:?}");

    // Once the host has caught up, it gets more, even though its program answers none.
    server.pause();
    wire::heal();
    wire::expect(Kind::Req, 64);
    server.resume();
    wait("all to be up", || client.ups().len() == 100);
}

/// On RoCE they are behind a router that drops all, and on InfiniBand the SA knows none of them.
fn many_silent_hosts(caller: Caller) {
    nodes::shell(1, "ip route add 198.18.0.0/15 via 192.0.2.2");
    let _undo = Undo(|| drop(nodes::shell(1, "ip route delete 198.18.0.0/15")));
    let host = |number: u32| match is_ib() {
        true => unknown_gid(number),
        false => IpAddr::V4(Ipv4Addr::from(0xc612_0001 + number)).into(),
    };
    let port = port();
    assert_unhindered(flood(
        caller,
        (0..many() as u32).map(|it| Addr::new(host(it), port)),
    ));
}

fn unknown_gid(number: u32) -> Host {
    let gid = Gid(((0xfe80 << 112) | (0xdead << 32) | u128::from(number)).to_be_bytes());
    Host::Gid { gid, pkey: 0 }
}

fn an_address_that_nobody_has() {
    assert_unhindered(flood(SameFile, repeated(ipv4(201))));
}

fn questions_to_the_sa_are_few_and_are_cancelled() {
    let _trace = Undo(|| drop(nodes::shell(0, "rmdir /sys/kernel/tracing/instances/sa")));
    nodes::shell(
        0,
        "cd /sys/kernel/tracing; mountpoint -q . || mount -t tracefs none .",
    );
    nodes::shell(
        0,
        "cd /sys/kernel/tracing/instances; mkdir sa; echo ib_accord_sa_path_done >sa/set_event",
    );
    wire::fault(1, "drop attr=path");
    let (client, port) = (Peer::new(1, Qps::numbers(), port()), port());
    let options = lasting();
    client.connect_all(&Vec::from_iter(
        (0..50).map(|it| (Addr::new(unknown_gid(it), port), &options)),
    ));
    assert_eq!(counted(|it| it.path_queries), 8);
    client.close_file();
    let ended = || {
        nodes::shell(
            0,
            "grep -v '^#' /sys/kernel/tracing/instances/sa/trace || :",
        )
    };
    wait("eight questions to end", || ended().lines().count() >= 8);
    let cancelled = format!("-{}", libc::EINTR);
    assert!(
        ended().lines().all(|line| line.contains(&cancelled)),
        "{}",
        ended()
    );
    // Those that were wanted last may have a turn before they lapse too.
    assert!(counted(|it| it.path_queries) < 50);
}
