// SPDX-License-Identifier: GPL-2.0

//! CM messages that are lost, doubled or late: each kind in turn, and then all at once.

use crate::fixture::{nodes::ipv4, *};
use crate::ktap::{cases, note, Case};
use crate::lookup::{datagram_pair, found};
use ibaccord::{Accept, Cause, Conn, Role};

/// Both delays are longer than the pause after which a `hasty` message is repeated.
const FAULTS: [&str; 3] = ["drop", "duplicate ms=200", "delay ms=300"];

/// Something that sends a kind of message, and puts a rule against it in force.
type Scene = fn(Kind, &str);

pub fn cases() -> Vec<Case> {
    use Kind::*;

    let scenes: [(&str, Scene, &[Kind]); 5] = [
        ("connection", connection, &[Req, Rep, Rtu, Dreq, Drep]),
        ("crossing", crossing, &[Req, Rej, Rep, Rtu]),
        ("reject", reject, &[Rej]),
        ("slow accept", slow_accept, &[Mra]),
        ("lookup", lookup, &[SidrReq, SidrRep]),
    ];
    let mut all = Vec::new();
    for (name, scene, kinds) in scenes {
        for (&kind, fault) in kinds.iter().flat_map(|kind| FAULTS.map(|it| (kind, it))) {
            let rule = format!("{fault} attr={} count=1", kind.word());
            let title = format!("{name} with {rule}");
            let body = move || scene(kind, &rule);
            all.push(Case::new(module_path!(), &title, body));
        }
    }
    all.extend(cases![a_thousand_crossings_in_bad_weather()]);
    all
}

/// Waits until all that is late has arrived, and a later message has been answered each way.
fn settle() {
    wire::drain();
    for (from, to) in [(1, 2), (2, 1)] {
        let peer = Peer::new(from, Qps::numbers(), port());
        peer.warm_up(ipv4(to));
        peer.close_file();
    }
}

/// Asserts that these are one working connection, and that there is no other.
#[track_caller]
fn assert_sound([(a, ours), (b, theirs)]: [(&Peer, Conn); 2]) {
    let (ours, theirs) = (a.up(ours), b.up(theirs));
    assert_joined(&ours, &theirs);
    settle();
    assert_echo((a, &ours), (b, &theirs));
    expect_held(2);
    assert_eq!((a.ups().len(), b.ups().len()), (1, 1));
    assert_eq!(counted(|it| it.established), 2);
}

fn connection(kind: Kind, rule: &str) {
    let (client, server) = Peer::pair(Qps::real);
    server.serve();
    let is_farewell = matches!(kind, Kind::Dreq | Kind::Drep);
    let sender = if matches!(kind, Kind::Rep | Kind::Drep) {
        2
    } else {
        1
    };
    wire::fault(sender, rule);
    let (ours, theirs) = join(&client, &server, &hasty());
    if !is_farewell {
        wire::expect_fault(kind);
        assert_sound([(&client, ours.conn), (&server, theirs.conn)]);
    }
    client.close(ours.conn);
    assert_end(client.last(ours.conn), End::Down, Cause::Closed);
    assert_end(server.last(theirs.conn), End::Down, Cause::PeerClosed);
    if is_farewell {
        wire::expect_fault(kind);
        // What is late must not harm the next connection of the pair.
        let (ours, theirs) = join(&client, &server, &hasty());
        settle();
        assert_echo((&client, &ours), (&server, &theirs));
        assert_eq!(server.handles(), 2);
    }
}

/// The loser's REQ arrives first, so that each of the four kinds is sent.
fn crossing(kind: Kind, rule: &str) {
    let (loser, winner) = Peer::pair(Qps::real);
    let [lost, won] = cross([&loser, &winner], &hasty());
    // The winner's rule against REQs stays for now, but lets its REJ meet the fault.
    wire::fault(winner.node, rule);
    wire::replace(loser.node, rule);
    wire::expect(Kind::Rej, 1);
    wire::replace(winner.node, rule);
    let active = winner.up(won);
    assert_eq!(active.role, Role::Active);
    wire::expect_fault(kind);
    assert_sound([(&winner, won), (&loser, lost)]);
}

fn reject(kind: Kind, rule: &str) {
    let (client, server) = listening();
    wire::fault(server.node, rule);
    let conn = client.connect(server.addr(), &hasty());
    wait("the reject", || {
        server.reject_all(b"no");
        client.has_ended(conn)
    });
    let end = assert_end(client.last(conn), End::Rejected, Cause::PeerApplication);
    assert_eq!(end.data, b"no");
    wire::expect_fault(kind);
    settle();
    wait("the server to hold nothing", || {
        server.reject_all(b"no") == 0 && holds(0)
    });
}

fn slow_accept(kind: Kind, rule: &str) {
    let (client, server) = Peer::pair(Qps::real);
    server.listen(&Default::default());
    wire::fault(server.node, rule);
    let conn = client.connect(server.addr(), &hasty().no_wait());
    let request = server.request().conn;
    wire::expect_fault(kind);
    settle();
    server.accept(request, &Accept::default()).unwrap();
    assert_sound([(&client, conn), (&server, request)]);
    assert_eq!(server.handles(), 1);
}

fn lookup(kind: Kind, rule: &str) {
    let [client, server] = datagram_pair();
    server.serve();
    wire::fault(if kind == Kind::SidrReq { 1 } else { 2 }, rule);
    let answer = found(client.last(client.connect(server.addr(), &hasty().no_wait())));
    wire::expect_fault(kind);
    settle();
    let replies = wire::sent(Kind::SidrRep);
    assert!(replies.iter().all(|rep| rep.qpn() == answer.peer_qpns[0].0));
    expect_held(0);
}

fn bad_weather(node: u8) {
    let flight = if is_debug_kernel() { 1200 } else { 100 };
    let rules = [
        "drop class=cm percent=20",
        "duplicate class=cm percent=5",
        "duplicate ms=1500 class=cm percent=10",
        "delay ms=1500 class=cm percent=3",
        "delay ms=30 class=cm percent=20",
        // Long enough for most requests to meet the peer's.
        &format!("delay ms={flight} attr=req"),
    ];
    for (number, rule) in (0u32..).zip(rules) {
        let seed = (number << 8) | u32::from(node);
        wire::fault(node, &format!("{rule} seed={seed}"));
    }
}

fn a_thousand_crossings_in_bad_weather() {
    let (at_once, batch) = if is_debug_kernel() {
        (24, 2)
    } else {
        (120, 10)
    };
    let (a, b) = Peer::pair(Qps::numbers);
    [a.node, b.node].map(bad_weather);
    let (wanted, mut calls, mut crossed) = (scaled(1000), 0, 0);
    let mut pending = Vec::new();
    while crossed < wanted || !pending.is_empty() {
        if crossed + pending.len() < wanted {
            let keys = calls as u64..(calls + batch) as u64;
            let ours = a.connect_keys(b.addr(), &steady(), keys.clone());
            pending.extend(
                ours.into_iter()
                    .zip(b.connect_keys(a.addr(), &steady(), keys)),
            );
            calls += batch;
        }
        wait("connections to come up", || {
            pending.retain(|&(ours, theirs)| {
                assert!(!a.has_ended(ours) && !b.has_ended(theirs), "one has ended");
                let is_up = a.is_up(ours) && b.is_up(theirs);
                if is_up {
                    let (ours, theirs) = (a.up(ours), b.up(theirs));
                    assert_joined(&ours, &theirs);
                    assert!(!ours.crossed || theirs.role == Role::Active);
                    crossed += usize::from(ours.crossed);
                }
                !is_up
            });
            let needs_more = crossed + pending.len() < wanted;
            pending.is_empty() || needs_more && pending.len() + batch <= at_once
        });
        assert!(
            calls <= 2 * wanted,
            "only {crossed} of {calls} have crossed"
        );
    }
    for kind in [Kind::Rej, Kind::Rep, Kind::Rtu] {
        wire::expect_fault(kind);
    }
    settle();
    expect_held(2 * calls);
    for peer in [&a, &b] {
        assert_eq!((peer.ups().len(), peer.handles()), (calls, calls));
    }
    assert_eq!(counted(|it| it.established), 2 * calls as i64);
    note(format_args!("{crossed} of {calls} crossed"));
}
