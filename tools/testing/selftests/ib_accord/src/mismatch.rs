// SPDX-License-Identifier: GPL-2.0

//! Hosts whose MTUs differ, or whose GUIDs do not.

use crate::fixture::route::*;
use crate::fixture::*;
use crate::ktap::{cases, Case};
use crate::lookup::{datagram_peer, found};
use ibaccord::{Addr, Connect, Info, NoQp, Profile};
use std::fs;

pub fn cases() -> Vec<Case> {
    match is_ib() {
        true => cases![omni_paths_mtus()],
        false => cases![the_smaller_mtu_wins(), equal_guids()],
    }
}

/// The peer's address on the cable `x`.
fn at(peer: &Peer) -> Addr {
    Addr::new(
        host(&format!("10.77.9.{}", peer.node)),
        peer.endpoint.port(),
    )
}

/// Gives nodes 1 and 2 a device each on the cable `x`, after some commands for its ends.
fn wire_up(commands: [&str; 2]) -> Setup {
    let mut setup = Setup::default();
    setup.cable("x", [1, 2]);
    for (node, commands) in (1..).zip(commands) {
        Setup::ip(
            node,
            &format!("{commands}\naddress add 10.77.9.N/24 dev xN"),
        );
        setup.rxe(node, &format!("x{node}"), &["10.77.9.N"]);
    }
    setup
}

/// Has both call, before either reads an event.
#[track_caller]
fn both_call(a: &Peer, b: &Peer, options: &Connect) -> (Info, Info) {
    let conns = [(a, b), (b, a)].map(|(from, to)| {
        from.pause();
        from.connect(at(to), options)
    });
    [a, b].map(Peer::resume);
    let (ours, theirs) = (a.up(conns[0]), b.up(conns[1]));
    assert_joined(&ours, &theirs);
    (ours, theirs)
}

fn the_smaller_mtu_wins() {
    let _setup = wire_up(["link set xN mtu 9000", "link set xN mtu 1500"]);
    let assert_settled = |a: &Peer, b: &Peer, (ours, theirs): (Info, Info)| {
        assert_eq!([ours.qp.path_mtu, theirs.qp.path_mtu], [3; 2]);
        assert_echo((a, &ours), (b, &theirs));
    };
    for profile in [Profile::Native, Profile::RdmaCm, Profile::Rfc4755] {
        for nodes in [[1, 2], [2, 1]] {
            let [client, server] = nodes.map(|it| Peer::speaking(profile, it, Qps::real(), port()));
            server.serve();
            let ours = client.up(client.connect(at(&server), &patient().no_wait()));
            let theirs = server.up_with(&ours);
            assert_settled(&client, &server, (ours, theirs));
        }
    }
    let (a, b) = Peer::pair(Qps::real);
    assert_settled(&a, &b, both_call(&a, &b, &patient()));
    assert_settled(&b, &a, both_call(&b, &a, &patient().key(1)));

    let [client, server] =
        [1, 2].map(|node| datagram_peer(Profile::Native, node, Qps::numbers(), port()));
    server.serve();
    let answer = found(client.last(client.connect(at(&server), &patient())));
    assert_eq!(answer.qp.path_mtu, 3);
    close_all();
}

/// rxe makes its GUID from the MAC that the interface has at the time.
fn equal_guids() {
    let _setup = wire_up(["link set xN address 02:00:00:00:09:01"; 2]);
    Setup::ip(2, "link set xN address 02:00:00:00:09:02");
    // The delay has the requests cross, whatever the machine's pace.
    nodes::shell(
        1,
        "ping -c1 10.77.9.2; tc qdisc add dev x1 root netem delay 100ms",
    );
    nodes::shell(2, "tc qdisc add dev x2 root netem delay 100ms");
    for lead in [0, 1, 2] {
        let (port, first) = (port(), qpns(100));
        let [a, b] = [(1, first), (2, first + lead)]
            .map(|(node, first)| Peer::new(node, Qps::Numbers(NoQp::new(first..)), port));
        let (ours, _) = both_call(&a, &b, &patient());
        assert_eq!(ours.local_guid, ours.peer_guid);
        close_all();
    }
}

fn omni_paths_mtus() {
    let set = |quirks| {
        for node in [1, 2] {
            fs::write(
                format!("/sys/kernel/config/ibdevsim/sim{node}/quirks"),
                quirks,
            )
            .unwrap();
        }
    };
    set("opa_mtu");
    let _undo = Undo(|| set("none"));
    let (client, server) = client_and_server();
    let (ours, theirs) = join(&client, &server, &patient());
    assert_eq!([ours.qp.path_mtu, theirs.qp.path_mtu], [7; 2]);
    assert_echo((&client, &ours), (&server, &theirs));
    close_all();
}
