// SPDX-License-Identifier: GPL-2.0

//! A peer's host that falls silent is noticed, and one that lives is left alone.

use crate::delivery::join_many;
use crate::fixture::*;
use crate::ktap::{cases, Case};
use ibaccord::{Accept, Cause, Conn, Connect, Event, Profile, Profile::*};
use std::time::{Duration, Instant};

pub fn cases() -> Vec<Case> {
    let mut cases = cases![
        a_silent_peer_is_lost(Native),
        a_silent_peer_is_lost(RdmaCm),
        silence_is_taken_back(),
        one_probe_serves_all_connections(),
        loss_and_a_stopped_process_end_nothing(),
        a_peer_that_has_never_answered_is_not_judged(),
        a_half_open_connection_is_found_among_many(),
        a_refusal_of_a_probe(2, STAYS),
    ];
    if is_full_size() {
        cases.extend(cases![
            the_default_is_a_minute(),
            a_refusal_of_a_probe(1, ENDS)
        ]);
    }
    if is_full_size() && !is_ib() {
        cases.extend(cases![a_lost_host_that_answers_no_arp_stalls_nobody()]);
    }
    cases
}

const STAYS: bool = true;
const ENDS: bool = false;

/// Short, but longer than the guest ever stalls.
fn short() -> Duration {
    ms(if is_debug_kernel() { 9000 } else { 3000 })
}

fn keeping(keepalive: Duration) -> Connect {
    let keepalive = Some(keepalive);
    Connect {
        keepalive,
        ..Connect::default()
    }
}

fn serve_keeping(server: &Peer, keepalive: Duration) {
    let keepalive = Some(keepalive);
    server.serve_with(Accept {
        keepalive,
        ..Accept::default()
    });
}

/// Waits until the node has taken the answer to a probe, since it sends no other before.
fn expect_answered(node: u8) {
    wire::restart_capture();
    wait("two probes", || wire::reports_to(node) >= 2);
}

#[track_caller]
fn expect_change(peer: &Peer, conn: Conn, cause: Option<Cause>) {
    match peer.notice() {
        Event::Changed(info) => assert_eq!((info.conn, info.cause), (conn, cause)),
        event => panic!("expected a change, got {event:?}"),
    }
}

/// The server's time is its own, and so is each connection's.
fn a_silent_peer_is_lost(profile: Profile) {
    let [client, server] = [1, 2].map(|node| Peer::speaking(profile, node, Qps::numbers(), port()));
    let other = Peer::speaking(profile, 1, Qps::numbers(), port());
    serve_keeping(&server, ms(0));
    let (ours, theirs) = join(&client, &server, &keeping(short()));
    let (never, _) = join(&other, &server, &keeping(ms(0)));
    expect_answered(1);

    let start = Instant::now();
    wire::silence(&[1, 2]);
    expect_change(&client, ours.conn, Some(Cause::PeerSilent));
    assert_end(client.last(ours.conn), End::Down, Cause::PeerLost);
    // A probe may have been out already.
    assert!(start.elapsed() > short() * 2 / 3, "{:?}", start.elapsed());
    assert_eq!((counted(|it| it.losses), server.ups().len()), (1, 2));
    wire::heal();
    assert_end(server.last(theirs.conn), End::Down, Cause::PeerClosed);
    assert!(other.is_up(never.conn) && !other.has_notice() && !server.has_notice());
}

fn the_default_is_a_minute() {
    let (client, server) = Peer::pair(Qps::numbers);
    server.serve();
    let (ours, theirs) = join(&client, &server, &Connect::default());
    [1, 2].map(expect_answered);
    let start = Instant::now();
    wire::silence(&[1, 2]);
    for (peer, conn) in [(&client, ours.conn), (&server, theirs.conn)] {
        expect_change(peer, conn, Some(Cause::PeerSilent));
        assert_end(peer.last(conn), End::Down, Cause::PeerLost);
    }
    assert!(
        (59..70).contains(&start.elapsed().as_secs()),
        "{:?}",
        start.elapsed()
    );
    wait("the endings to be dropped", || {
        holds(0) && counted(|it| it.endings) == 0
    });
}

/// rxe sends nothing more while 64 of its packets wait for a neighbour.
fn a_lost_host_that_answers_no_arp_stalls_nobody() {
    let (client, server) = Peer::pair(Qps::numbers);
    let other = Peer::new(3, Qps::numbers(), port());
    [&server, &other].map(Peer::serve);
    join_many(&client, &server, &Connect::default(), 2000);
    expect_answered(1);
    wire::silence(&[1, 2]);
    nodes::shell(0, "ip link set port2 nomaster");
    let _undo = Undo(|| drop(nodes::shell(0, "ip link set port2 master br0")));
    wait("the peer to be lost", || client.ends().len() == 2000);
    wire::replace(1, "drop attr=dreq");
    let deadline = Some(ms(2000));
    for key in 0..5 {
        join(
            &client,
            &other,
            &Connect {
                deadline,
                key,
                ..Connect::default()
            },
        );
        pass(ms(1000));
    }
}

fn silence_is_taken_back() {
    let (client, server) = Peer::pair(Qps::real);
    server.serve();
    let (ours, theirs) = join(&client, &server, &keeping(3 * short()));
    expect_answered(1);
    wire::silence(&[2]);
    expect_change(&client, ours.conn, Some(Cause::PeerSilent));
    wire::heal();
    expect_change(&client, ours.conn, None);
    assert_echo((&client, &ours), (&server, &theirs));
}

fn one_probe_serves_all_connections() {
    let (client, server) = Peer::pair(Qps::numbers);
    serve_keeping(&server, ms(0));
    join_many(&client, &server, &keeping(short()), scaled(500));
    expect_answered(1);
    let (start, before) = (Instant::now(), counted(|it| it.probes));
    wait("five probes", || counted(|it| it.probes) >= before + 5);
    // They are a twelfth of the keepalive time apart, less an eighth at most.
    assert!(start.elapsed() > 4 * short() / 14, "{:?}", start.elapsed());
}

fn loss_and_a_stopped_process_end_nothing() {
    let (client, server) = Peer::pair(Qps::numbers);
    serve_keeping(&server, short());
    let (ours, theirs) = join(&client, &server, &keeping(short()));
    expect_answered(1);
    server.pause();
    wire::lose(&[1, 2], 20);
    if is_ib() && is_full_size() {
        nodes::shell(0, "lab-opensm");
    }
    pass(short() * 4 / 3);
    wait("a loss", || {
        wire::everything().iter().any(|mad| mad.disturbed)
    });
    server.resume();
    assert!(holds(2) && client.is_up(ours.conn) && server.is_up(theirs.conn));
}

fn a_peer_that_has_never_answered_is_not_judged() {
    wait("the earlier cases' peers to be forgotten", || {
        ibaccord::query().unwrap().counters.peers == 0
    });
    let (client, server) = Peer::pair(Qps::numbers);
    serve_keeping(&server, ms(0));
    wire::fault(1, "drop attr=sidr-req");
    let (ours, _) = join(&client, &server, &keeping(ms(1)));
    wait("three probes", || counted(|it| it.probes) >= 3);
    pass(ms(300));
    assert!(client.is_up(ours.conn) && !client.has_notice());
}

/// A forged REJ ends one at the server alone, which then has no reason to tell.
fn a_half_open_connection_is_found_among_many() {
    let (client, server) = Peer::pair(Qps::numbers);
    let count = scaled(1000);
    serve_keeping(&server, ms(0));
    // In their turn, these would take longer than the case waits.
    join_many(&client, &server, &keeping(ms(12_000)), count);
    wire::restart_capture();
    let (ours, theirs) = join(&client, &server, &keeping(ms(12_000)).key(count as u64));
    let rtu = wire::sent(Kind::Rtu).remove(0);
    let rej = rtu
        .rejected(28, &[])
        .with(0, rtu.bytes(0, 8))
        .with(8, &[2 << 6]);
    let _sent = umad::send(1, 2, &rej);
    assert_end(server.last(theirs.conn), End::Down, Cause::PeerGaveUp);
    assert_end(client.last(ours.conn), End::Down, Cause::PeerRestarted);
    expect_held(2 * count);
}

/// A CM sends status 2 if it is short of memory for the module's answer, and 1 if there is no module.
fn a_refusal_of_a_probe(status: u8, stays: bool) {
    let (client, server) = Peer::pair(Qps::numbers);
    serve_keeping(&server, ms(0));
    let (ours, _) = join(&client, &server, &keeping(4 * short()));
    expect_answered(1);
    let report = wire::everything()
        .into_iter()
        .find(|it| it.kind == Kind::Report)
        .unwrap();
    wire::fault(1, "drop attr=sidr-req");
    // The third that fails is repeated for seconds, which leaves the time to forge its answer.
    let probe = find("a third probe", || {
        let mut probes = wire::everything();
        probes.retain(|it| it.kind == Kind::Probe && it.disturbed);
        probes.dedup_by_key(|it| it.local_id());
        probes.into_iter().nth(2)
    });
    let _sent = umad::send(2, 1, &report.with(0, probe.bytes(0, 4)).with(4, &[status]));
    pass(ms(300));
    wire::heal();
    if stays {
        expect_answered(1);
        assert!(client.is_up(ours.conn));
    } else {
        assert_end(client.last(ours.conn), End::Down, Cause::PeerRestarted);
    }
}
