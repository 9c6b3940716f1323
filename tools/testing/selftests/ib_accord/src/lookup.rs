// SPDX-License-Identifier: GPL-2.0

//! UD service lookups (SIDR), from both sides.

use crate::fixture::nodes::{ipv4, ipv6};
use crate::fixture::*;
use crate::ktap::{cases, Case};
use ibaccord::{Accept, Addr, Bind, Cause, Event, Host, Info, Listen, Profile};

pub fn cases() -> Vec<Case> {
    cases![
        datagrams_follow(Profile::Native, ipv4),
        datagrams_follow(Profile::Native, ipv6),
        datagrams_follow(Profile::RdmaCm, ipv4),
        datagrams_follow(Profile::RdmaCm, ipv6),
        a_reject_keeps_its_length(),
        a_late_service_is_found(),
        a_full_backlog_refuses(),
    ]
}

const QKEY: u32 = 0x0bad_cafe;

pub fn datagram_peer(profile: Profile, node: u8, qps: Qps, port: u32) -> Peer {
    let options = Bind {
        profile,
        datagram: true,
        qkey: Some(QKEY),
        ..Bind::default()
    };
    Peer::open(node, qps, Addr::any(port), &options)
}

pub fn datagram_pair() -> [Peer; 2] {
    [1, 2].map(|node| datagram_peer(Profile::Native, node, Qps::numbers(), port()))
}

#[track_caller]
pub fn found(event: Event) -> Info {
    match event {
        Event::Found(info) => info,
        other => panic!("expected Found, got {other:?}"),
    }
}

fn datagrams_follow(profile: Profile, host: fn(u8) -> Host) {
    let [client, server] = [1, 2].map(|node| datagram_peer(profile, node, Qps::real(), port()));
    server.listen(&Listen::default());
    let to = Addr::new(host(2), server.endpoint.port());
    let conn = client.connect(to, &patient().data(b"where"));
    let request = server.request();
    assert!(request.data.starts_with(b"where"));
    assert_eq!(request.peer.port, client.endpoint.port());
    if !is_ib() || profile == Profile::RdmaCm {
        assert_eq!((request.local, request.peer.host), (to, host(1)));
    }
    server
        .accept(request.conn, &Accept::with_data("here"))
        .unwrap();
    let (answer, given) = (found(client.last(conn)), found(server.last(request.conn)));
    assert!(answer.data.starts_with(b"here"));
    assert_eq!(
        (&answer.peer_qpns, answer.qp.qkey),
        (&given.local_qpns, QKEY)
    );

    let (req, rep) = (wire::only(Kind::SidrReq), wire::only(Kind::SidrRep));
    assert_eq!(req.service_id() & 0xffff, to.port.into());
    assert_eq!(rep.transaction(), req.transaction());
    assert_eq!(
        (rep.qpn(), rep.field(20, 0, 32)),
        (given.local_qpns[0].0, QKEY.into())
    );
    expect_held(0);

    client
        .verbs(|it| it.send_to(&answer.destination(), b"ping"))
        .unwrap();
    let (sender, ping) = server.datagram();
    assert_eq!(ping, b"ping");
    server.verbs(|it| it.send_to(&sender, b"pong")).unwrap();
    assert_eq!(client.datagram().1, b"pong");
}

fn a_reject_keeps_its_length() {
    const ROOM: usize = 132;

    let [client, server] = datagram_pair();
    server.listen(&Listen::default());
    for length in [0, 1, ROOM] {
        let conn = client.connect(server.addr(), &patient());
        let request = server.request().conn;
        let error = server.reject(request, &countdown(ROOM + 1)).unwrap_err();
        assert_eq!(error.cause(), Some(Cause::DataTooLong));
        server.reject(request, &countdown(length)).unwrap();
        let end = assert_end(client.last(conn), End::Rejected, Cause::PeerApplication);
        assert_eq!((end.reason, end.data), (2, countdown(length)));
    }
}

fn a_late_service_is_found() {
    let [client, server] = datagram_pair();
    let impatient = client.connect(server.addr(), &patient().no_wait());
    let end = assert_end(client.last(impatient), End::Rejected, Cause::PeerStack);
    assert_eq!(end.reason, 1);

    let conn = client.connect(server.addr(), &patient());
    wire::expect(Kind::SidrRep, 3);
    server.serve();
    assert_eq!(found(client.last(conn)).qp.qkey, QKEY);
}

fn a_full_backlog_refuses() {
    let [client, server] = datagram_pair();
    server.listen(&Listen {
        backlog: Some(1),
        ..Listen::default()
    });
    let first = client.connect(server.addr(), &patient());
    let request = server.request().conn;
    let second = client.connect(server.addr(), &patient().no_wait());
    let end = assert_end(client.last(second), End::Rejected, Cause::PeerStack);
    assert_eq!(end.reason, 3);
    server.accept(request, &Accept::default()).unwrap();
    found(client.last(first));
}
