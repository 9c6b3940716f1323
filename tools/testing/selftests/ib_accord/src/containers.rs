// SPDX-License-Identifier: GPL-2.0

//! Namespaces that share an InfiniBand port and a partition, and so a GID.
//!
//! Node 2 is the host. Nodes 3 and 0 stand for its containers, with a child of its interface each.

use crate::fixture::route::{host, Setup};
use crate::fixture::*;
use crate::ktap::{cases, Case};
use crate::lookup::{datagram_peer, found};
use ibaccord::{Accept, Addr, Bind, Cause, Host, Listen, Profile};

pub fn cases() -> Vec<Case> {
    cases![
        a_request_reaches_the_one_it_names(Profile::Native),
        a_request_reaches_the_one_it_names(Profile::RdmaCm),
        a_request_reaches_the_one_it_names(Profile::Rfc4755),
        a_lookup_reaches_the_one_it_names(),
        two_callers_with_one_port_are_two_peers(),
        two_on_one_port_cross(),
        a_gid_names_the_host(),
    ]
}

const HOST: u8 = 2;
const CONTAINERS: [u8; 2] = [3, 0];
const FAMILIES: [fn(u8) -> Host; 2] = [ipv4, ipv6];

fn ipv4(node: u8) -> Host {
    host(&format!("198.51.100.1{node}"))
}

fn ipv6(node: u8) -> Host {
    host(&format!("2001:db8:5::1{node}"))
}

fn set_up() -> Setup {
    nodes::need(3);
    let mut setup = Setup::default();
    for node in [1, HOST] {
        Setup::ip(node, "neighbour flush dev ibN");
        setup.address(node, &format!("{}/24", ipv4(node)));
        setup.address(node, &format!("{}/64", ipv6(node)));
    }
    for node in CONTAINERS {
        setup.strict_arp(node);
        let path = nodes::path(node);
        Setup::ip(
            HOST,
            &format!("link add child link ibN type ipoib\nlink set child netns {path}"),
        );
        // Neighbour discovery needs a link-local address, and the usual one is the parent's.
        setup.change(
            node,
            "link set child addrgenmode none
             address add fe80::5:1N/64 dev child nodad
             address add 198.51.100.1N/24 dev child
             address add 2001:db8:5::1N/64 dev child nodad
             link set child up",
            "link del child",
        );
    }
    CONTAINERS.map(|node| nodes::expect_carrier(node, "child"));
    setup
}

/// Accepts every request, with the node's number for data.
fn serve(peer: &Peer) {
    peer.listen(&Listen {
        accept: Some(Accept::with_data([peer.node + 1])),
        ..Listen::default()
    });
}

/// With the most data that fits, a native request has no room for the addresses in full.
fn a_request_reaches_the_one_it_names(profile: Profile) {
    let (_setup, port) = (set_up(), port());
    let open = |node| Peer::speaking(profile, node, Qps::numbers(), port);
    let sizes = [0, profile.room(1).connect];
    let calls = || {
        sizes
            .into_iter()
            .flat_map(|size| FAMILIES.map(|it| (size, it)))
    };
    let client = || Peer::speaking(profile, 1, Qps::numbers(), self::port());

    let host = open(HOST);
    serve(&host);
    for (size, address) in calls() {
        let (client, options) = (client(), patient().data(&countdown(size)));
        let conn = client.connect(Addr::new(address(3), port), &options.no_wait());
        let end = assert_end(client.last(conn), End::Rejected, Cause::PeerStack);
        assert_eq!(end.reason, 8);
    }
    assert_eq!(host.handles(), 0);

    CONTAINERS.map(|node| serve(&open(node)));
    for (size, address) in calls() {
        let client = client();
        client.tell_addresses_apart();
        for node in [3, HOST, 0] {
            let to = Addr::new(address(node), port);
            let up = client.up(client.connect(to, &patient().data(&countdown(size))));
            assert_eq!(up.data[0], node + 1, "the answer from {to}");
            assert_eq!(up.qp.dgid, nodes::gid(HOST, 0).unwrap().0);
        }
    }
    close_all();
    if profile == Profile::RdmaCm {
        stock::assert_connects((1, ipv4(1)), (3, ipv4(3)));
    }
}

fn a_lookup_reaches_the_one_it_names() {
    let _setup = set_up();
    for (profile, room) in [(Profile::Native, 192), (Profile::RdmaCm, 180)] {
        let port = port();
        let [client, servers @ ..] =
            [1, HOST, 3, 0].map(|node| datagram_peer(profile, node, Qps::numbers(), port));
        servers.iter().for_each(serve);
        for (size, address) in [(0, FAMILIES[0]), (room, ipv4), (0, ipv6), (room, ipv6)] {
            for server in &servers {
                let to = Addr::new(address(server.node), port);
                let conn = client.connect(to, &patient().data(&countdown(size)));
                assert_eq!(found(client.last(conn)).data[0], server.node + 1);
            }
        }
    }
}

fn two_callers_with_one_port_are_two_peers() {
    let (_setup, port) = (set_up(), port());
    let server = Peer::new(1, Qps::real(), port);
    server.tell_addresses_apart();
    server.serve();
    let clients = [3, HOST, 0].map(|node| Peer::new(node, Qps::real(), port));
    for (key, address) in (0..).zip(FAMILIES) {
        let (to, options) = (Addr::new(address(1), port), patient().key(key));
        let ups = clients.each_ref().map(|it| it.up(it.connect(to, &options)));
        for (client, ours) in clients.iter().zip(&ups) {
            let theirs = server.up_with(ours);
            assert_echo((client, ours), (&server, &theirs));
            // What the server is told names that peer, and no other.
            let is_ip = theirs.peer.host == address(client.node);
            assert_eq!(is_ip, client.node != HOST, "{}", theirs.peer);
            let again = server.connect(theirs.peer, &options);
            let merged = || server.last(again).info().unwrap().other;
            assert!(again == theirs.conn || merged() == Some(theirs.conn));
        }
    }
    close_all();
}

fn two_on_one_port_cross() {
    let (_setup, port) = (set_up(), port());
    let host = Peer::new(HOST, Qps::numbers(), port);
    host.serve();
    let [a, b] = CONTAINERS.map(|node| Peer::new(node, Qps::real(), port));
    for (key, address) in (0..).zip(FAMILIES) {
        wire::fault(HOST, "drop attr=req");
        let conns = [(&a, &b), (&b, &a)].map(|(from, to)| {
            let conn = from.connect(Addr::new(address(to.node), port), &hasty().key(key));
            from.offered(conn);
            conn
        });
        wire::heal();
        let (ours, theirs) = (a.up(conns[0]), b.up(conns[1]));
        assert_joined(&ours, &theirs);
        assert_echo((&a, &ours), (&b, &theirs));
    }
    assert_eq!(host.handles(), 0);
    close_all();
}

fn a_gid_names_the_host() {
    let (_setup, port) = (set_up(), port());
    // Then the first interface with an IPv4 address is a container's.
    let _undo = Undo(|| {
        Setup::ip(
            HOST,
            "address add 192.0.2.N/24 dev ibN\naddress add 198.51.100.1N/24 dev ibN",
        )
    });
    nodes::shell(HOST, "ip -4 address flush dev ib2");
    let gid = nodes::gid(HOST, 0).unwrap();
    let to = Addr::new(Host::Gid { gid, pkey: 0 }, port);
    serve(&Peer::open(HOST, Qps::numbers(), to, &Bind::default()));
    CONTAINERS.map(|node| serve(&Peer::new(node, Qps::numbers(), port)));
    let client = Peer::new(1, Qps::numbers(), port);
    client.tell_addresses_apart();
    for (to, node) in [
        (Addr::new(ipv4(3), port), 3),
        (to, HOST),
        (Addr::new(ipv4(0), port), 0),
    ] {
        assert_eq!(client.up(client.connect(to, &patient())).data, [node + 1]);
    }
    close_all();
}
