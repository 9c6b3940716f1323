// SPDX-License-Identifier: GPL-2.0

//! Saying no.

use crate::fixture::*;
use crate::ktap::{cases, note, Case};
use ibaccord::{Accept, Addr, Cause, Connect, Info, Profile};

pub fn cases() -> Vec<Case> {
    cases![
        data_keeps_its_length(),
        foreign_profiles_pad_the_data(Profile::RdmaCm, 148),
        foreign_profiles_pad_the_data(Profile::Rfc4755, 140),
        the_stack_is_told_from_the_application(),
        rdma_cms_own_reject_is_the_stacks(),
        a_reply_can_be_rejected(),
        a_crossing_can_be_rejected(),
        retry_with_the_good_key(),
        ten_thousand_leave_nothing(),
    ]
}

#[track_caller]
fn assert_rejected(peer: &Peer, conn: ibaccord::Conn) -> Info {
    let end = assert_end(peer.last(conn), End::Rejected, Cause::PeerApplication);
    assert_eq!(end.reason, 28);
    end
}

fn data_keeps_its_length() {
    let (client, server) = listening();
    let room = Profile::Native.room(1).reject;
    // Zeros are what padding would be made of.
    for data in [vec![], vec![0], vec![0; room], countdown(room)] {
        wire::restart_capture();
        let conn = client.connect(server.addr(), &patient());
        let request = server.request().conn;
        let error = server.reject(request, &countdown(room + 1)).unwrap_err();
        assert_eq!(
            (error.cause(), error.errno()),
            (Some(Cause::DataTooLong), Some(libc::EMSGSIZE))
        );
        server.reject(request, &data).unwrap();
        assert_eq!(assert_rejected(&client, conn).data, data);
        assert_end(server.last(request), End::Failed, Cause::Closed);
        assert_eq!(wire::only(Kind::Rej).reason(), 28);
        expect_held(0);
    }
    assert_eq!(counted(|it| it.rejects), 4);
}

fn foreign_profiles_pad_the_data(profile: Profile, room: usize) {
    let [client, server] = [1, 2].map(|node| Peer::speaking(profile, node, Qps::numbers(), port()));
    server.listen(&Default::default());
    for length in [0, 2, room] {
        let conn = client.connect(server.addr(), &patient());
        let (request, mut data) = (server.request().conn, countdown(length));
        let error = server.reject(request, &countdown(room + 1)).unwrap_err();
        assert_eq!(error.cause(), Some(Cause::DataTooLong));
        // RFC 4755 cannot tell an empty reject from a lost crossing, so its caller asks again.
        server.reject(request, &data).unwrap();
        wait("the reject to be believed", || {
            server.reject_all(&data);
            client.has_ended(conn)
        });
        data.resize(room, 0);
        assert_eq!(assert_rejected(&client, conn).data, data);
    }
}

fn the_stack_is_told_from_the_application() {
    let (client, deaf) = Peer::pair(Qps::numbers);
    for to in [deaf.addr(), Addr::new(deaf.addr().host, port())] {
        let conn = client.connect(to, &patient().no_wait());
        let end = assert_end(client.last(conn), End::Rejected, Cause::PeerStack);
        assert_eq!((end.reason, end.data.len()), (8, 0));
    }
    assert_eq!(deaf.handles(), 0);
}

/// It has a listener on the port, but for another address.
fn rdma_cms_own_reject_is_the_stacks() {
    let port = port();
    let _server = stock::Ucmatose::serve(2, Addr::new(nodes::ipv6(2), port));
    let client = Peer::speaking(Profile::RdmaCm, 1, Qps::numbers(), 0);
    let conn = client.connect(Addr::new(nodes::ipv4(2), port), &patient());
    let end = assert_end(client.last(conn), End::Rejected, Cause::PeerStack);
    assert_eq!(end.reason, 28);
}

fn confirming() -> Connect {
    Connect {
        confirm: true,
        ..patient()
    }
}

fn a_reply_can_be_rejected() {
    let (client, server) = listening();
    let conn = client.connect(server.addr(), &confirming());
    let request = server.request().conn;
    server.accept(request, &Accept::with_data("terms")).unwrap();
    assert_eq!(client.request().data, b"terms");
    client.reject(conn, b"no deal").unwrap();
    assert_eq!(assert_rejected(&server, request).data, b"no deal");
    assert_end(client.last(conn), End::Failed, Cause::Closed);
    assert!(wire::sent(Kind::Rtu).is_empty());
}

fn a_crossing_can_be_rejected() {
    let (loser, winner) = Peer::pair(Qps::numbers);
    let options = Connect {
        confirm: true,
        ..hasty()
    };
    let [lost, won] = cross([&loser, &winner], &options);
    wire::heal();
    assert_eq!(loser.request().conn, lost);
    loser.reject(lost, b"not you").unwrap();
    assert_eq!(assert_rejected(&winner, won).data, b"not you");
    assert_end(loser.last(lost), End::Failed, Cause::Closed);
    expect_held(0);
}

fn retry_with_the_good_key() {
    let (client, server) = listening();
    let good = fastrand::u64(2..);

    let first = client.connect(server.addr(), &patient().key(1));
    let bad = server.request();
    assert_eq!(bad.key, 1);
    server.reject(bad.conn, &good.to_be_bytes()).unwrap();
    let hint = assert_rejected(&client, first).data;
    expect_held(0);

    let key = u64::from_be_bytes(hint.try_into().unwrap());
    let second = client.connect(server.addr(), &patient().key(key));
    let request = server.request();
    assert_eq!(request.key, good);
    assert_ne!(request.conn, bad.conn);
    server.accept(request.conn, &Accept::default()).unwrap();
    assert_joined(&client.up(second), &server.up(request.conn));
    let requests = wire::sent(Kind::Req);
    assert_ne!(requests[0].local_id(), requests[1].local_id());
}

fn ten_thousand_leave_nothing() {
    let calls = scaled(400);
    let server = Peer::new(2, Qps::numbers(), port());
    server.listen(&Default::default());
    wire::fault(2, "drop attr=rej percent=5 seed=3");
    // The server never hears that a client has gone.
    wire::fault(1, "drop attr=rej");
    let (wanted, mut rejected, mut clients) = (scaled(10_000), 0, 0);
    while rejected < wanted {
        let client = Peer::new(1, Qps::numbers(), port());
        let mut waiting = client.connect_keys(server.addr(), &steady(), 0..calls as u64);
        wait("a client's rejects", || {
            rejected += server.reject_all(b"full");
            waiting.retain(|&conn| {
                let has_ended = client.has_ended(conn);
                assert!(!has_ended || assert_rejected(&client, conn).data == b"full");
                !has_ended
            });
            waiting.len() <= calls / 4
        });
        // It goes with a quarter of its requests unanswered.
        client.close_file();
        clients += 1;
    }
    wait("the server to hold nothing", || {
        rejected += server.reject_all(b"full");
        holds(0)
    });
    wire::expect_fault(Kind::Rej);
    note(format_args!("{rejected} requests of {clients} clients"));
    assert_eq!(counted(|it| it.established), 0);

    wire::heal();
    let client = Peer::new(1, Qps::numbers(), port());
    server.serve();
    join(&client, &server, &patient());
    server.reject_all(b"full");
}
