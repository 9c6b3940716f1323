// SPDX-License-Identifier: GPL-2.0

//! What only InfiniBand has: GIDs as addresses, partitions, and paths from the SA.

use crate::fixture::nodes::{self, expect_carrier, ipv4};
use crate::fixture::*;
use crate::ktap::{cases, Case};
use ibaccord::{Addr, Bind, Cause, Connect, Gid, Host, Info};
use std::{fs, path::Path};

pub fn cases() -> Vec<Case> {
    cases![
        by_gid(),
        a_gid_and_an_ip_address_name_one_peer(0),
        a_gid_and_an_ip_address_name_one_peer(1),
        connections_share_one_path_query(),
        a_refusal_is_retried_with_backoff(),
        a_silent_sa_is_asked_again(),
        a_path_that_leads_nowhere_is_dropped(),
        // These two stir up the fabric, which would spoil the counts of those above.
        partitions(),
        a_new_lid_is_followed(),
    ]
}

const PARTITIONS: &str = "/etc/opensm/partitions.conf";
const LIDS: &str = "/var/cache/opensm/guid2lid";

fn gid(node: u8, pkey: u16) -> Host {
    let gid = nodes::gid(node, 0).unwrap();
    Host::Gid { gid, pkey }
}

fn guid(node: u8) -> String {
    let gid = u128::from_be_bytes(nodes::gid(node, 0).unwrap().0);
    format!("{:#018x}", gid as u64)
}

fn number(node: u8, file: &str) -> u16 {
    u16::from_str_radix(nodes::port_file(node, file).trim_start_matches("0x"), 16).unwrap_or(0)
}

fn at(peer: &Peer, pkey: u16) -> Addr {
    Addr::new(gid(peer.node, pkey), peer.endpoint.port())
}

/// Options whose path nobody has asked for yet, and their TOS.
fn new_path(options: Connect) -> (Connect, u8) {
    let tos = unused_tos();
    (
        Connect {
            tos: Some(tos),
            ..options
        },
        tos,
    )
}

/// Connects to a server that accepts by itself, and sends data both ways.
#[track_caller]
fn reach(client: &Peer, server: &Peer, to: Addr, options: &Connect) -> (Info, Info) {
    let ours = client.up(client.connect(to, options));
    let theirs = server.up_with(&ours);
    assert_joined(&ours, &theirs);
    assert_echo((client, &ours), (server, &theirs));
    (ours, theirs)
}

fn by_gid() {
    let [client, server] = [1, 2].map(|node| {
        Peer::open(
            node,
            Qps::real(),
            Addr::new(gid(node, 0), port()),
            &Bind::default(),
        )
    });
    server.serve();
    let (ours, theirs) = reach(&client, &server, at(&server, 0), &patient());
    assert_eq!(
        (theirs.local, theirs.peer),
        (at(&server, 0xffff), at(&client, 0xffff))
    );
    assert_eq!(
        (ours.qp.dlid, theirs.qp.dlid),
        (number(2, "lid"), number(1, "lid"))
    );
    let error = client.try_connect(at(&client, 0), &patient()).unwrap_err();
    assert_eq!(error.cause(), Some(Cause::ToSelf));
}

/// The call to the GID is refused. If that is heard first, its sender never sees a crossing.
fn a_gid_and_an_ip_address_name_one_peer(first: usize) {
    let ((a, b), options) = (Peer::pair(Qps::numbers), patient());
    let mut calls = [(&a, at(&b, 0), &options), (&b, a.addr(), &options)];
    calls.rotate_left(first);
    let mut conns = launch(calls);
    conns.rotate_left(first);
    a.resume();
    b.resume();
    let ours = a.up(conns[0]);
    assert_joined(&ours, &b.up(conns[1]));
    assert!(ours.crossed || first == 0);
    for (from, to, conn) in [(&a, b.addr(), conns[0]), (&b, at(&a, 0), conns[1])] {
        assert_eq!(from.connect(to, &patient()), conn);
    }
    expect_held(2);
}

fn pkey_index(node: u8, pkey: u16) -> Option<u16> {
    (0..4).find(|index| number(node, &format!("pkeys/{index}")) == pkey)
}

fn partitions() {
    nodes::need(3);
    let reread = || nodes::shell(0, "kill -HUP $(cat /run/opensm.pid)");
    assert!(!Path::new(PARTITIONS).exists(), "{PARTITIONS} is in use");
    let _undo = Undo(|| {
        fs::remove_file(PARTITIONS).unwrap();
        reread();
        wait("the partitions to go", || {
            (1..=3).all(|node| (1..4).all(|i| number(node, &format!("pkeys/{i}")) & 0x7fff == 0))
        });
    });
    let [one, two, three] = [1, 2, 3].map(guid);
    let text = format!(
        "Default=0x7fff, ipoib : ALL=full;
         five=0x5, ipoib : {one}=full, {two}=full;
         six=0x6 : {one}=full, {two}=limited, {three}=limited;\n"
    );
    fs::write(PARTITIONS, text).unwrap();
    reread();
    let members = [(1, 0x8005), (2, 0x8005), (1, 0x8006), (2, 6), (3, 6)];
    wait("the P_Keys", || {
        members
            .iter()
            .all(|&(node, pkey)| pkey_index(node, pkey).is_some())
    });

    let port = port();
    let [a, b, c] = [1, 2, 3].map(|node| Peer::new(node, Qps::real(), port));
    [&a, &b, &c].map(Peer::serve);
    // One pair and key have a connection in each partition.
    for (to, our_pkey, their_pkey) in [
        (0, 0xffff, 0xffff),
        (0x8005, 0x8005, 0x8005),
        (6, 0x8006, 6),
    ] {
        wire::restart_capture();
        let (ours, theirs) = reach(&a, &b, at(&b, to), &patient());
        assert_eq!(Some(ours.qp.pkey_index), pkey_index(1, our_pkey));
        assert_eq!(Some(theirs.qp.pkey_index), pkey_index(2, their_pkey));
        assert_eq!(
            wire::only(Kind::Req).field(48, 1, 15),
            (our_pkey & 0x7fff).into()
        );
    }
    reach(&c, &a, at(&a, 6), &patient());

    let error = c.try_connect(at(&a, 0x8005), &patient()).unwrap_err();
    assert_eq!(error.cause(), Some(Cause::NoGid));
    // To one outside the partition, and between two limited members.
    for (from, to) in [(&a, at(&c, 0x8005)), (&b, at(&c, 6))] {
        let conn = from.connect(to, &patient().no_wait());
        assert_end(from.last(conn), End::Failed, Cause::NoPath);
    }

    let _children = [1, 2].map(|node| {
        let script = format!(
            "echo 'link add child link ib{node} type ipoib pkey 0x8005
                   address add 198.51.100.{node}/24 dev child
                   link set child up' | ip -batch -"
        );
        nodes::shell(node, &script);
        Undo(move || drop(nodes::shell(node, "ip link delete child")))
    });
    [1, 2].map(|node| expect_carrier(node, "child"));
    let to = Addr::new("198.51.100.2".parse().unwrap(), port);
    let (ours, _) = reach(&a, &b, to, &patient().key(1));
    assert_eq!(Some(ours.qp.pkey_index), pkey_index(1, 0x8005));
    close_all();
}

fn connections_share_one_path_query() {
    let (options, tos) = new_path(patient());
    let server = Peer::new(2, Qps::numbers(), port());
    server.serve();
    let clients = [port(), port()].map(|port| Peer::new(1, Qps::numbers(), port));
    // The first 50 find the question still out, and the others its answer.
    wire::fault(1, "delay ms=200 attr=path");
    for client in &clients {
        for conn in client.connect_keys(at(&server, 0), &options, 0..50) {
            client.up(conn);
        }
    }
    assert_eq!(counted(|it| it.path_queries), 1);
    assert!(!wire::path_queries(tos).is_empty());
}

fn a_refusal_is_retried_with_backoff() {
    let (options, tos) = new_path(patient());
    let client = Peer::new(1, Qps::numbers(), port());
    let Gid(mut nobody) = nodes::gid(2, 0).unwrap();
    nobody[9] ^= 0xff;
    let to = Addr::new(
        Host::Gid {
            gid: Gid(nobody),
            pkey: 0,
        },
        port(),
    );
    let conn = client.connect(to, &options);
    // A connect looks less and less often by itself, so new ones keep coming, and look at once.
    let brief = Connect {
        deadline: Some(ms(20)),
        ..options.key(1)
    };
    wait("five questions", || {
        assert_end(
            client.last(client.connect(to, &brief)),
            End::Failed,
            Cause::NoPath,
        );
        counted(|it| it.path_queries) >= 5
    });
    let queries = find("them in the log", || {
        let mut queries = wire::path_queries(tos);
        queries.dedup_by(|a, b| a.transaction() == b.transaction());
        Some(queries).filter(|it| it.len() >= 5)
    });
    for (number, pair) in queries.windows(2).take(4).enumerate() {
        assert!(pair[1].time - pair[0].time >= ms((64 << number) - 1));
    }
    assert!(!client.has_ended(conn));
    assert!(wire::sent(Kind::Req).is_empty());
}

fn a_silent_sa_is_asked_again() {
    let (options, _) = new_path(patient());
    let (client, server) = Peer::pair(Qps::numbers);
    server.serve();
    wire::fault(1, "drop attr=path");
    let conn = client.connect(at(&server, 0), &options);
    wait("a second question", || counted(|it| it.path_queries) == 2);
    wire::heal();
    server.up_with(&client.up(conn));
}

fn a_path_that_leads_nowhere_is_dropped() {
    let (options, _) = new_path(Connect {
        cm_retries: Some(1),
        ..hasty()
    });
    let (client, server) = listening();
    wire::fault(1, "drop attr=req count=2");
    client.connect(at(&server, 0), &options);
    server.request();
    assert!(counted(|it| it.path_queries) >= 2);
}

/// Restarts OpenSM, with another LID for node 2 in its cache.
fn move_to(lid: u16) {
    let line = format!("{} {lid:#06x} {lid:#06x}", guid(2));
    let script = format!(
        "kill -KILL $(cat /run/opensm.pid)
         sed -i 's/^{} .*/{line}/' {LIDS}
         lab-opensm --honor_guid2lid",
        guid(2)
    );
    nodes::shell(0, &script);
    wait("the LID", || number(2, "lid") == lid);
    (1..=nodes::count()).for_each(|node| expect_carrier(node, &nodes::interface(node)));
}

fn a_new_lid_is_followed() {
    let (client, server) = Peer::pair(Qps::real);
    server.serve();
    let (to, before) = (at(&server, 0), number(2, "lid"));
    // This would take minutes to give up on a path that is out of date.
    let (options, _) = new_path(patient());
    let (old, _) = reach(&client, &server, to, &options);
    assert_eq!(old.qp.dlid, before);
    close_all();

    let _undo = Undo(|| move_to(before));
    move_to(before + 0x40);
    wire::restart_capture();
    let (new, _) = reach(&client, &server, to, &options);
    assert_eq!(new.qp.dlid, before + 0x40);
    assert_eq!(
        wire::sent(Kind::Req)[0].field(54, 0, 16),
        new.qp.dlid.into()
    );
    reach(
        &client,
        &server,
        Addr::new(ipv4(2), to.port),
        &patient().key(1),
    );
    close_all();
}
