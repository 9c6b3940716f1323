// SPDX-License-Identifier: GPL-2.0

//! However a connection ends, its peer hears of it.

use crate::fixture::*;
use crate::ktap::{cases, note, Case};
use ibaccord::{Cause, Conn, Connect, Profile, Profile::*};
use std::time::Instant;

pub fn cases() -> Vec<Case> {
    let mut cases = cases![
        an_exit_ends_them_all(Native, Loss(20)),
        an_exit_ends_them_all(Native, Outage),
        a_close_does_not_wait_for_a_silent_peer(),
        a_probe_stands_in_for_the_dreq(),
        a_probe_stands_in_for_the_rej_of_a_reply(),
    ];
    if is_full_size() {
        cases.extend(cases![
            an_exit_ends_them_all(Native, Clear),
            an_exit_ends_them_all(Native, Loss(5)),
            an_exit_ends_them_all(RdmaCm, Loss(20)),
        ]);
    }
    cases
}

use Weather::*;

enum Weather {
    Clear,
    /// In percent, each way.
    Loss(u8),
    Outage,
}

/// Connects so often to a server that accepts by itself, and gives the client's ends.
pub fn join_many(client: &Peer, server: &Peer, options: &Connect, count: usize) -> Vec<Conn> {
    let before = counted(|it| it.established);
    let (deadline, rest) = (Some(ms(600_000)), options.clone());
    let conns = client.connect_keys(
        server.addr(),
        &Connect { deadline, ..rest },
        0..count as u64,
    );
    wait("all to be up", || {
        counted(|it| it.established) - before == 2 * count as i64
    });
    wait("all to be read", || {
        (client.ups().len(), server.ups().len()) == (count, count)
    });
    conns
}

fn assert_all_down(peer: &Peer, count: usize, cause: Cause) {
    wait("every last event", || peer.ends().len() == count);
    for event in peer.ends() {
        assert_end(event, End::Down, cause);
    }
}

fn an_exit_ends_them_all(profile: Profile, weather: Weather) {
    let [client, server] = [1, 2].map(|node| Peer::speaking(profile, node, Qps::numbers(), port()));
    let count = promised(20_000);
    server.serve();
    // On the other wires the module must first learn that its like holds the other ends.
    let options = Connect {
        keepalive: (profile != Native).then(|| ms(12_000)),
        deadline: Some(ms(600_000)),
        ..Connect::default()
    };
    if profile == Native {
        join_many(&client, &server, &options, count);
    } else {
        client.connect_all(&vec![(server.addr(), &options); count]);
        wait("all to be up", || {
            counted(|it| it.established) == 2 * count as i64
        });
        wire::restart_capture();
        wait("two probes", || wire::reports_to(1) >= 2);
    }
    match weather {
        Clear => (),
        Loss(percent) => wire::lose(&[1, 2], percent),
        Outage => wire::silence(&[1, 2]),
    }
    let start = Instant::now();
    client.close_file();
    note(format!("the exit took {} ms", start.elapsed().as_millis()));
    if let Outage = weather {
        pass(ms(promised(20_000).max(3000) as u64));
        assert_eq!(counted(|it| it.endings), count as i64);
        wire::heal();
    }
    wait("all to end", || holds(0) && counted(|it| it.endings) == 0);
    note(format!(
        "{count} ended in {} ms",
        start.elapsed().as_millis()
    ));
    assert_all_down(&server, count, Cause::PeerClosed);
}

fn a_close_does_not_wait_for_a_silent_peer() {
    nodes::need(3);
    let (client, server) = Peer::pair(Qps::numbers);
    let (other, count) = (Peer::new(3, Qps::numbers(), port()), promised(10_000));
    [&server, &other].map(Peer::serve);
    let conns = join_many(&client, &server, &patient(), count);
    wire::silence(&[2]);
    wire::fault(1, "drop attr=dreq");
    wire::fault(1, "drop attr=sidr-req");
    conns.iter().for_each(|&conn| client.close(conn));

    let start = Instant::now();
    join(&client, &other, &patient());
    note(format!(
        "a connect behind {count} closes took {} ms",
        start.elapsed().as_millis()
    ));
    assert_all_down(&client, count, Cause::Closed);
    stock::assert_connects((1, nodes::ipv4(1)), (3, nodes::ipv4(3)));
    assert_eq!(
        (counted(|it| it.endings), server.ups().len()),
        (count as i64, count)
    );
    wire::heal();
    assert_all_down(&server, count, Cause::PeerClosed);
}

fn a_probe_stands_in_for_the_dreq() {
    let (client, server) = Peer::pair(Qps::numbers);
    server.serve();
    let (ours, theirs) = join(&client, &server, &patient());
    wire::fault(1, "drop attr=dreq");
    client.close(ours.conn);
    assert_end(server.last(theirs.conn), End::Down, Cause::PeerClosed);
    assert_end(client.last(ours.conn), End::Down, Cause::Closed);
}

/// The client is up, and has keepalive off. The server never was.
fn a_probe_stands_in_for_the_rej_of_a_reply() {
    let (client, server) = Peer::pair(Qps::numbers);
    server.serve();
    wire::fault(1, "drop attr=rtu");
    wire::fault(2, "drop attr=rej");
    let keepalive = Some(ms(0));
    let ours = client.up(client.connect(
        server.addr(),
        &Connect {
            keepalive,
            ..patient()
        },
    ));
    server.close_file();
    assert_end(client.last(ours.conn), End::Down, Cause::PeerGaveUp);
}
