// SPDX-License-Identifier: GPL-2.0

//! The profile of IPoIB's connected mode, held against the wire.

use crate::fixture::*;
use crate::ktap::{cases, Case};
use ibaccord::{Accept, Addr, Bind, Cause, Listen, Profile, Role};

pub fn cases() -> Vec<Case> {
    cases![
        every_byte(Profile::Rfc4755, 0x01),
        every_byte(Profile::Rfc4755Linux, 0x10),
        the_larger_address_stays_active(BY_QPN, WINNER_FIRST),
        the_larger_address_stays_active(BY_QPN, LOSER_FIRST),
        the_larger_address_stays_active(BY_GID, WINNER_FIRST),
        the_larger_address_stays_active(BY_GID, LOSER_FIRST),
        a_crossing_adds_one_to_several(WINNER_FIRST),
        a_crossing_adds_one_to_several(LOSER_FIRST),
        a_late_losing_request_adds_none(),
    ]
}

const BY_QPN: bool = true;
const BY_GID: bool = false;

/// Asserts that the private data is these bytes, and then zeros.
#[track_caller]
fn assert_carries(mad: &Mad, parts: &[&[u8]]) {
    let mut wanted = parts.concat();
    wanted.resize(mad.private_data().len(), 0);
    assert_eq!(mad.private_data(), wanted, "in the {:?}", mad.kind);
}

fn every_byte(profile: Profile, prefix: u8) {
    let [client, server] =
        [(1, 0xa1_b2c3, 65_524), (2, 0xd4_e5f6, 2048)].map(|(node, qpn, mtu)| {
            let options = Bind {
                profile,
                recv_mtu: Some(mtu).filter(|_| node == 1),
                ..Bind::default()
            };
            Peer::open(node, Qps::real(), Addr::any(qpn), &options)
        });
    let from_client = [0x00, 0xa1, 0xb2, 0xc3, 0x00, 0x00, 0xff, 0xf4];
    let from_server = [0x00, 0xd4, 0xe5, 0xf6, 0x00, 0x00, 0x08, 0x00];
    server.listen(&Listen::default());

    let conn = client.connect(server.addr(), &patient().data(b"ask"));
    let request = server.request();
    assert_eq!(
        (request.peer.port, request.peer_recv_mtu),
        (0xa1_b2c3, 65_524)
    );
    server
        .accept(request.conn, &Accept::with_data("yes"))
        .unwrap();
    let (ours, theirs) = (client.up(conn), server.up(request.conn));
    assert_joined(&ours, &theirs);
    assert_eq!(ours.peer_recv_mtu, 2048);
    assert_echo((&client, &ours), (&server, &theirs));
    let req = wire::only(Kind::Req);
    assert_eq!(req.bytes(8, 8), [prefix, 0, 0, 0, 0, 0xd4, 0xe5, 0xf6]);
    assert_carries(&req, &[&from_client, b"ask"]);
    assert_carries(&wire::only(Kind::Rep), &[&from_server, b"yes"]);
    assert_carries(&wire::only(Kind::Rtu), &[&from_client]);

    let conn = client.connect(server.addr(), &patient());
    server.reject(server.request().conn, b"no").unwrap();
    assert_end(client.last(conn), End::Rejected, Cause::PeerApplication);
    assert_carries(&wire::only(Kind::Rej), &[&from_server, b"no"]);

    server.listen(&Listen {
        backlog: Some(0),
        ..Listen::default()
    });
    let conn = client.connect(server.addr(), &patient().no_wait());
    assert_end(client.last(conn), End::Rejected, Cause::PeerStack);
    assert_carries(&wire::sent(Kind::Rej)[1], &[&from_server]);
}

/// The loser and the winner. By QPN, the winner is the node whose GUID and GID are smaller.
fn rivals(by_qpn: bool) -> [Peer; 2] {
    // The smaller QPN ends in the larger byte.
    let low = qpns(0x200) | 0xff;
    let sides = if by_qpn {
        [(2, low), (1, low + 1)]
    } else {
        [(1, low), (2, low)]
    };
    sides.map(|(node, qpn)| Peer::speaking(Profile::Rfc4755, node, Qps::real(), qpn))
}

/// Has both REQs arrive before either is answered, and checks how that is settled.
fn settle_crossing(loser: &Peer, winner: &Peer, winner_first: bool) {
    let options = patient();
    let mut sides = [
        (winner, loser.addr(), &options),
        (loser, winner.addr(), &options),
    ];
    sides.rotate_left(usize::from(!winner_first));
    let mut conns = launch(sides);
    conns.rotate_left(usize::from(!winner_first));
    let rej = wire::expect(Kind::Rej, 1).remove(0);
    winner.resume();
    loser.resume();
    let (active, passive) = (winner.up(conns[0]), loser.up(conns[1]));
    assert_joined(&active, &passive);
    assert_eq!((active.role, active.crossed), (Role::Active, true));
    assert_echo((winner, &active), (loser, &passive));

    let mut requests = wire::sent(Kind::Req);
    requests.retain(|req| req.from == loser.node);
    assert_eq!(
        (rej.from, rej.reason(), rej.remote_id()),
        (winner.node, 28, requests[0].local_id())
    );
    assert_carries(
        &rej,
        &[
            &winner.endpoint.port().to_be_bytes(),
            &2048u32.to_be_bytes(),
        ],
    );
    assert_eq!(wire::only(Kind::Rep).from, loser.node);
}

fn the_larger_address_stays_active(by_qpn: bool, winner_first: bool) {
    let [loser, winner] = rivals(by_qpn);
    settle_crossing(&loser, &winner, winner_first);
    expect_held(2);
}

fn several() -> [Peer; 2] {
    let [loser, winner] = rivals(BY_QPN);
    loser.serve();
    winner.serve();
    for (from, to) in [(&loser, &winner), (&winner, &loser), (&loser, &winner)] {
        join(from, to, &patient());
    }
    expect_held(2 * 3);
    [loser, winner]
}

fn assert_four(loser: &Peer, winner: &Peer) {
    expect_held(2 * 4);
    assert_eq!((loser.ups().len(), winner.ups().len()), (4, 4));
    assert_eq!(counted(|it| it.established), 2 * 4);
    for ours in loser.ups() {
        assert_echo((loser, &ours), (winner, &winner.up_with(&ours)));
    }
}

fn a_crossing_adds_one_to_several(winner_first: bool) {
    let [loser, winner] = several();
    settle_crossing(&loser, &winner, winner_first);
    assert_four(&loser, &winner);
}

/// The winner's listener cannot tell that request from a new one, but its sender has withdrawn it.
fn a_late_losing_request_adds_none() {
    let [loser, winner] = several();
    wire::fault(
        loser.node,
        &format!("delay ms={} attr=req", 2 * flight_ms()),
    );
    let options = ibaccord::Connect {
        cm_retries: Some(5),
        ..hasty()
    };
    let lost = loser.connect(winner.addr(), &options);
    loser.offered(lost);
    let won = winner.connect(loser.addr(), &hasty());
    // A REP of this profile cannot tell the winner that there was a crossing.
    let (mut active, passive) = (winner.up(won), loser.up(lost));
    active.crossed = true;
    assert_joined(&active, &passive);
    wire::drain();
    wait("the late request", || winner.handles() > 4);
    assert_four(&loser, &winner);
}
