// SPDX-License-Identifier: GPL-2.0

//! Clients and servers.

use crate::fixture::nodes::{ipv4, ipv6};
use crate::fixture::*;
use crate::ktap::{cases, Case};
use ibaccord::{Accept, Addr, Bind, Cause, Connect, Event, Listen, Profile, Role};
use std::time::Instant;

pub fn cases() -> Vec<Case> {
    cases![
        accept(Profile::Native),
        accept(Profile::RdmaCm),
        private_data_keeps_its_length(),
        a_bound_address_takes_only_its_own(),
        backlog(),
        backlog_zero_stops_listening(),
        cancel(),
        a_request_withdrawn_unread_is_never_seen(),
        cancelling_a_connect_is_no_refusal(),
        connect_returns_the_existing_connection(),
        connect_takes_over_an_unread_request(),
        a_request_that_was_shown_is_the_applications(),
        a_slow_acceptor_is_covered_by_mra(),
        lost_rtus_are_covered_by_data(),
        lost_rtus_are_covered_by_a_disconnect(),
    ]
}

fn accept(profile: Profile) {
    let bind = Bind {
        profile,
        ..Bind::default()
    };
    let client = Peer::open(1, Qps::real(), Addr::any(0), &bind);
    let server = Peer::open(2, Qps::real(), Addr::any(port()), &bind);
    assert_ne!(client.endpoint.port(), 0);
    server.listen(&Listen::default());
    let conn = client.connect(server.addr(), &patient().data(b"question"));
    let request = server.request();
    assert!(request.data.starts_with(b"question"));
    assert_eq!(request.peer.port, client.endpoint.port());
    if !is_ib() || profile == Profile::RdmaCm {
        assert_eq!(
            (request.local, request.peer),
            (server.addr(), client.addr())
        );
    }
    server
        .accept(request.conn, &Accept::with_data("answer"))
        .unwrap();
    let (ours, theirs) = (client.up(conn), server.up(request.conn));
    assert_joined(&ours, &theirs);
    assert!(ours.data.starts_with(b"answer"));
    assert_eq!((ours.role, ours.crossed), (Role::Active, false));
    assert_echo((&client, &ours), (&server, &theirs));
    let mut kinds: Vec<_> = wire::capture().iter().map(|mad| mad.kind).collect();
    kinds.retain(|&kind| kind != Kind::PathQuery);
    assert_eq!(kinds, [Kind::Req, Kind::Rep, Kind::Rtu]);
}

fn private_data_keeps_its_length() {
    let (client, server) = listening();
    let room = Profile::Native.room(1);
    assert!(room.connect >= 56);
    let data = countdown;
    let too_long = patient().data(&data(room.connect + 1));
    let error = client.try_connect(server.addr(), &too_long).unwrap_err();
    assert_eq!(error.cause(), Some(Cause::DataTooLong));

    for (key, (asked, answered)) in (0..).zip([(0, 0), (1, 1), (room.connect, room.accept)]) {
        let conn = client.connect(server.addr(), &patient().key(key).data(&data(asked)));
        let request = server.request();
        assert_eq!(request.data, data(asked));
        let accept = |length| server.accept(request.conn, &Accept::with_data(data(length)));
        assert_eq!(
            accept(room.accept + 1).unwrap_err().cause(),
            Some(Cause::DataTooLong)
        );
        accept(answered).unwrap();
        assert_eq!(client.up(conn).data, data(answered));
        assert_eq!(server.up(request.conn).data, data(asked));
    }
}

/// In the profile whose requests name an IP address on both fabrics.
fn a_bound_address_takes_only_its_own() {
    let (port, bind) = (
        port(),
        Bind {
            profile: Profile::RdmaCm,
            ..Bind::default()
        },
    );
    let client = Peer::open(1, Qps::numbers(), Addr::any(0), &bind);
    let server = Peer::open(2, Qps::numbers(), Addr::new(ipv6(2), port), &bind);
    server.serve();
    let up = client.up(client.connect(Addr::new(ipv6(2), port), &patient()));
    assert_eq!(server.up_with(&up).peer.host, ipv6(1));
    let astray = client.connect(Addr::new(ipv4(2), port), &patient().no_wait());
    assert_eq!(
        assert_end(client.last(astray), End::Rejected, Cause::PeerStack).reason,
        8
    );
}

fn backlog() {
    let (client, server) = Peer::pair(Qps::numbers);
    server.listen(&Listen {
        backlog: Some(2),
        ..Listen::default()
    });
    client.connect_keys(server.addr(), &patient(), 0..2);
    let held = [server.request(), server.request()];

    let impatient = client.connect(server.addr(), &patient().key(2).no_wait());
    assert_eq!(
        assert_end(client.last(impatient), End::Rejected, Cause::PeerStack).reason,
        3
    );
    let waiting = client.connect(server.addr(), &patient().key(3));
    assert!(wire::expect(Kind::Rej, 3)
        .iter()
        .all(|rej| rej.reason() == 3));
    assert_eq!(server.handles(), 2);

    server.accept(held[0].conn, &Accept::default()).unwrap();
    let third = server.request();
    assert_eq!(third.key, 3);
    server.accept(third.conn, &Accept::default()).unwrap();
    assert_joined(&client.up(waiting), &server.up(third.conn));
}

fn backlog_zero_stops_listening() {
    let (client, server) = Peer::pair(Qps::numbers);
    server.serve();
    let (_, theirs) = join(&client, &server, &patient());
    server.listen(&Listen {
        backlog: Some(0),
        ..Listen::default()
    });
    let late = client.connect(server.addr(), &patient().key(1).no_wait());
    assert_eq!(
        assert_end(client.last(late), End::Rejected, Cause::PeerStack).reason,
        8
    );
    assert!(server.is_up(theirs.conn));
}

fn cancel() {
    let (client, server) = listening();
    let conn = client.connect(server.addr(), &patient());
    let request = server.request();
    server.pause();
    client.close(conn);
    assert_end(client.last(conn), End::Failed, Cause::Closed);
    wait("the withdrawal", || counted(|it| it.cm_ids) == 0);
    // The server has not read of it yet.
    server.accept(request.conn, &Accept::default()).unwrap();
    server.resume();
    assert_end(server.last(request.conn), End::Failed, Cause::PeerGaveUp);
    assert_eq!(wire::only(Kind::Rej).reason(), 4);
    assert!(wire::sent(Kind::Rep).is_empty());
}

fn a_request_withdrawn_unread_is_never_seen() {
    let (client, server) = listening();
    server.pause();
    let conn = client.connect(server.addr(), &patient());
    expect_held(2);
    client.close(conn);
    expect_held(0);
    server.resume();
    client.connect(server.addr(), &patient().key(1));
    assert_eq!((server.request().key, server.handles()), (1, 1));
}

fn cancelling_a_connect_is_no_refusal() {
    let (a, b) = Peer::pair(Qps::numbers);
    let first = a.connect(
        b.addr(),
        &Connect {
            confirm: true,
            ..patient()
        },
    );
    a.offered(first);
    let theirs = b.connect(a.addr(), &patient());
    assert_eq!(a.request().conn, first);
    a.close(first);
    assert_end(a.last(first), End::Failed, Cause::Closed);
    wire::restart_capture();
    wait("the peer to ask again", || {
        !wire::sent(Kind::Rej).is_empty()
    });

    let second = a.connect(b.addr(), &patient());
    assert_joined(&a.up(second), &b.up(theirs));
}

fn connect_returns_the_existing_connection() {
    let (a, b) = Peer::pair(Qps::numbers);
    a.serve();
    b.serve();
    b.warm_up(ipv4(1));
    wire::restart_capture();
    let first = a.try_connect(b.addr(), &patient().key(5)).unwrap();
    let on_its_way = a.try_connect(b.addr(), &patient().key(5)).unwrap();
    assert!(!first.existing);
    // Until the neighbour has answered, an IPoIB address does not tell who the peer is.
    let (ours, other) = match on_its_way.existing {
        true => (a.up(first.conn), on_its_way.conn),
        false => merged(&a, [first.conn, on_its_way.conn]),
    };
    assert!(on_its_way.existing || is_ib());
    assert_eq!(other, ours.conn);
    let theirs = b.up_with(&ours);

    for (from, to, up) in [(&a, &b, &ours), (&b, &a, &theirs)] {
        let again = from.try_connect(to.addr(), &patient().key(5)).unwrap();
        assert_eq!((again.conn, again.existing), (up.conn, true));
    }
    wire::only(Kind::Req);
    join(&b, &a, &patient().key(6));
    expect_held(4);
}

/// Of two connects to one peer, the one that came up, and the one that the other names.
fn merged(peer: &Peer, conns: [ibaccord::Conn; 2]) -> (ibaccord::Info, ibaccord::Conn) {
    let ended = find("a merge", || {
        conns.iter().position(|&conn| peer.has_ended(conn))
    });
    match peer.last(conns[ended]) {
        Event::Merged(info) => (peer.up(conns[1 - ended]), info.other.unwrap()),
        other => panic!("expected Merged, got {other:?}"),
    }
}

fn connect_takes_over_an_unread_request() {
    let (client, server) = listening();
    server.warm_up(ipv4(1));
    server.pause();
    let conn = client.connect(server.addr(), &patient());
    expect_held(2);
    let taken = server
        .try_connect(client.addr(), &patient().data(b"mine"))
        .unwrap();
    assert!(taken.existing);
    server.resume();
    let ours = client.up(conn);
    assert_joined(&ours, &server.up(taken.conn));
    assert_eq!(ours.data, b"mine");
}

fn a_request_that_was_shown_is_the_applications() {
    let (client, server) = listening();
    server.warm_up(ipv4(1));
    client.warm_up(ipv4(2));
    for (key, is_welcome) in [(1, false), (2, true)] {
        let conn = client.connect(server.addr(), &patient().key(key));
        let request = server.request().conn;
        let options = patient().key(key).data(b"secret");
        let same = server.try_connect(client.addr(), &options).unwrap();
        assert_eq!((same.conn, same.existing), (request, true));
        // Whatever that connect has set off has happened by the time that another is answered.
        server.warm_up(ipv4(1));
        assert!(wire::sent(Kind::Rep).is_empty());
        if is_welcome {
            server.accept(request, &Accept::default()).unwrap();
            assert_eq!(client.up(conn).data, b"");
        } else {
            server.reject(request, b"no").unwrap();
            assert_end(client.last(conn), End::Rejected, Cause::PeerApplication);
        }
    }
}

fn a_slow_acceptor_is_covered_by_mra() {
    let (client, server) = listening();
    // Without an MRA, the client would give up after four times 280 ms.
    let options = Connect {
        cm_timeout: Some(16),
        cm_retries: Some(3),
        ..hasty().no_wait()
    };
    let conn = client.connect(server.addr(), &options);
    let (request, start) = (server.request(), Instant::now());
    assert_eq!(wire::expect(Kind::Mra, 1)[0].from, server.node);
    wait("the client's own patience to pass", || {
        start.elapsed() > ms(1600)
    });
    server.accept(request.conn, &Accept::default()).unwrap();
    assert_joined(&client.up(conn), &server.up(request.conn));
    assert_eq!((counted(|it| it.retries), server.handles()), (0, 1));
}

/// Leaves the client up, and the server waiting for an RTU that never comes.
fn half_open(qps: fn() -> Qps) -> [(Peer, ibaccord::Conn); 2] {
    let (client, server) = Peer::pair(qps);
    server.listen(&Listen::default());
    wire::fault(client.node, "drop attr=rtu");
    let conn = client.connect(server.addr(), &patient());
    let request = server.request().conn;
    server.accept(request, &Accept::default()).unwrap();
    client.up(conn);
    wire::expect_fault(Kind::Rtu);
    assert_eq!(counted(|it| it.established), 1);
    [(client, conn), (server, request)]
}

fn lost_rtus_are_covered_by_data() {
    let [(client, ours), (server, theirs)] = half_open(Qps::real);
    client.send(ours, 0, b"first");
    assert_eq!(server.message(theirs, 0), b"first");
    assert_echo((&client, &client.up(ours)), (&server, &server.up(theirs)));
    assert!(wire::sent(Kind::Rtu).iter().all(|rtu| rtu.disturbed));
}

fn lost_rtus_are_covered_by_a_disconnect() {
    let [(client, ours), (server, theirs)] = half_open(Qps::numbers);
    client.close(ours);
    assert_joined(&client.up(ours), &server.up(theirs));
    assert_end(server.last(theirs), End::Down, Cause::PeerClosed);
}
