// SPDX-License-Identifier: GPL-2.0

//! Where a RoCE v2 QP's packets come from: the UDP port, by which ECMP and bonds spread them, and
//! the GID.

use crate::fixture::frames::Capture;
use crate::fixture::route::Setup;
use crate::fixture::*;
use crate::ktap::{cases, Case};
use ibaccord::{Addr, Cause, Connect, Event, Host, Info, Profile};
use std::collections::HashSet;

pub fn cases() -> Vec<Case> {
    cases![
        each_lane_has_its_own_port(nodes::ipv4(2)),
        each_lane_has_its_own_port(nodes::ipv6(2)),
        a_given_label_is_every_lanes(),
        rdma_cm_connections_have_their_own_ports(),
        a_gid_index_over_255_is_refused(),
    ]
}

fn serving(profile: Profile) -> (Peer, Peer) {
    let [client, server] = [1, 2].map(|node| Peer::speaking(profile, node, Qps::real(), port()));
    server.serve();
    (client, server)
}

/// Connects, and gives the source port of each lane's packets, from the client and to it.
fn ports((client, server): &(Peer, Peer), to: Host, options: &Connect) -> [Vec<u16>; 2] {
    let ours = client.up(client.connect(Addr::new(to, server.addr().port), options));
    let theirs = server.up_with(&ours);
    let mut ports = [Vec::new(), Vec::new()];
    for lane in 0..ours.lanes() {
        let port = |from: &Peer, near: &Info, to: &Peer, far: &Info| {
            let capture = Capture::start(from.node, &nodes::interface(from.node));
            from.send(near.conn, lane, b"flow");
            to.message(far.conn, lane);
            let mut frames = capture.finish().into_iter();
            frames
                .find(|it| it.qpn == far.local_qpns[lane].0)
                .unwrap()
                .source_port
        };
        ports[0].push(port(client, &ours, server, &theirs));
        ports[1].push(port(server, &theirs, client, &ours));
    }
    ports
}

fn distinct(ports: &[u16]) -> usize {
    ports.iter().collect::<HashSet<_>>().len()
}

fn each_lane_has_its_own_port(to: Host) {
    let options = Connect {
        lanes: Some(16),
        ..patient()
    };
    let [there, back] = ports(&serving(Profile::Native), to, &options);
    assert_eq!((distinct(&there), distinct(&back)), (16, 16), "{there:?}");
    // Consecutive ports are shared out evenly even by a hash that only adds or XORs.
    let low: Vec<_> = there.iter().map(|port| port % 16).collect();
    assert_eq!((distinct(&low), &there), (16, &back));
}

fn a_given_label_is_every_lanes() {
    let options = Connect {
        lanes: Some(2),
        flow_label: Some(0x1234),
        ..patient()
    };
    let both = ports(&serving(Profile::Native), nodes::ipv4(2), &options);
    assert_eq!(both.concat(), [0xc000 | 0x1234; 4]);
}

fn rdma_cm_connections_have_their_own_ports() {
    let peers = serving(Profile::RdmaCm);
    let all = [(); 6].map(|()| ports(&peers, nodes::ipv4(2), &patient()));
    for direction in 0..2 {
        let ports = all.each_ref().map(|it| it[direction][0]);
        // There are 16,384 ports, so two may meet by chance.
        assert!(distinct(&ports) >= 4, "{ports:?}");
    }
}

/// libibverbs has eight bits for the index, and the rest would name another address's GID.
fn a_gid_index_over_255_is_refused() {
    let mut setup = Setup::default();
    setup.cable("many", [1, 2]);
    for node in [1, 2] {
        Setup::ip(node, "address add 10.77.0.N/16 dev manyN");
    }
    let device = setup.rxe(1, "many1", &["10.77.0.N"]);
    setup.rxe(2, "many2", &["10.77.0.N"]);
    let add = |i| format!("address add 10.77.1.{i}/16 dev many1\n");
    Setup::ip(1, (0..=255).map(add).collect::<String>().trim_end());
    let path = format!("/sys/class/infiniband/{device}/ports/1/gids/256");
    let high: std::net::Ipv6Addr = find("the 257th GID", || {
        let gid = std::fs::read_to_string(&path).ok()?.trim().parse().ok();
        gid.filter(|gid: &std::net::Ipv6Addr| !gid.is_unspecified())
    });

    let (client, server) = serving(Profile::Native);
    let options = Connect {
        from: Some(std::net::IpAddr::from(high).into()),
        ..patient()
    };
    let to = Addr::new(route::host("10.77.0.2"), server.addr().port);
    let conn = client.connect(to, &options);
    wait("an outcome", || {
        client.is_up(conn) || client.has_ended(conn)
    });
    assert!(
        !client.is_up(conn),
        "it is up, on the GID of another address"
    );
    let Event::Failed(failed) = client.last(conn) else {
        panic!("the peer refused");
    };
    assert_eq!(failed.error().cause(), Some(Cause::NoGid));
    assert!(failed.error().message().contains("index 256"));
    assert_eq!(server.handles(), 0);
}
