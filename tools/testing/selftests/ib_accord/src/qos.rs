// SPDX-License-Identifier: GPL-2.0

//! Traffic gets the class that the administrator has given to rdma_cm's.

use crate::fixture::nodes::{self, ipv4, ipv6};
use crate::fixture::route::*;
use crate::fixture::*;
use crate::ktap::{cases, Case};
use ibaccord::{Connect, Profile, Resolve};
use std::fs;

pub fn cases() -> Vec<Case> {
    match is_ib() {
        true => cases![
            a_path_is_asked_for_by_service(),
            a_fresh_resolution_asks_again()
        ],
        false => cases![
            the_default_tos_is_rdma_cms(),
            a_vlan_under_a_macvlan_sets_the_priority(),
            connections_have_their_own_flow_labels(),
        ],
    }
}

/// For as long as the result lives.
fn set_default_tos(device: &str, tos: u8) -> Undo<impl FnMut()> {
    let directory = format!("/sys/kernel/config/rdma_cm/{device}");
    fs::create_dir(&directory).unwrap();
    let file = format!("{directory}/ports/1/default_roce_tos");
    fs::write(&file, tos.to_string()).unwrap();
    Undo(move || {
        fs::write(&file, "0").unwrap();
        fs::remove_dir(&directory).unwrap();
    })
}

fn last_req() -> Mad {
    wire::sent(Kind::Req).pop().unwrap()
}

fn the_default_tos_is_rdma_cms() {
    let (client, server) = client_and_server();
    assert_eq!(join(&client, &server, &patient()).0.qp.traffic_class, 0);
    let _undo = set_default_tos(&nodes::device(1), 0x68);
    stock::assert_connects((1, ipv4(1)), (2, ipv4(2)));
    assert_eq!(last_req().field(92, 0, 8), 0x68);

    // A file that is opened now has it at once.
    let newcomer = Peer::new(1, Qps::real(), port());
    for to in [ipv4(2), ipv6(2)] {
        let path = newcomer.resolve(to, &Resolve::default());
        assert_eq!(path.qp.traffic_class, 0x68);
        assert_carries(&newcomer, &server, &path, "eth1");
    }
    for (key, tos, expected) in [(1, None, 0x68), (2, Some(0), 0), (3, Some(0x20), 0x20)] {
        let options = Connect {
            tos,
            ..patient().key(key)
        };
        let (ours, theirs) = join(&client, &server, &options);
        assert_eq!(
            [ours.qp.traffic_class, theirs.qp.traffic_class],
            [expected; 2]
        );
    }
    // Each port has its own.
    client.serve();
    assert_eq!(
        join(&server, &client, &patient().key(4)).0.qp.traffic_class,
        0
    );
}

/// rxe cannot receive in this arrangement.
fn a_vlan_under_a_macvlan_sets_the_priority() {
    let mut setup = Setup::default();
    setup.cable("x", [1, 2]);
    for node in [1, 2] {
        Setup::ip(
            node,
            "link add tagged link xN up type vlan id 5 egress-qos-map 6:3
             link add top link tagged up type macvlan mode bridge
             address add 10.77.8.N/24 dev top",
        );
    }
    setup.rxe(1, "x1", &["10.77.8.1"]);
    let options = Resolve {
        // The stack gives this TOS the priority 6.
        tos: Some(0x10),
        ..Resolve::default()
    };
    let path = Peer::new(1, Qps::real(), port()).resolve(host("10.77.8.2"), &options);
    assert_eq!((path.qp.sl, path.vlan), (3, Some(5)));
}

fn connections_have_their_own_flow_labels() {
    let [client, server] =
        [1, 2].map(|node| Peer::speaking(Profile::RdmaCm, node, Qps::numbers(), port()));
    server.serve();
    let udp_port = |_| {
        let (ours, theirs) = join(&client, &server, &patient());
        let label = ours.qp.flow_label;
        assert!(label != 0 && label == theirs.qp.flow_label);
        // `rdma_flow_label_to_udp_sport`
        (label & 0x3fff) ^ (label >> 14)
    };
    let ports: std::collections::HashSet<_> = (0..16).map(udp_port).collect();
    assert_eq!(ports.len(), 16);
}

/// OpenSM's QoS rules match on it.
fn a_path_is_asked_for_by_service() {
    const HAS_SERVICE_ID: u64 = 0b11;

    let assert_named = || {
        // The SA header ends on the component mask, and the record opens with the Service ID.
        let asked = wire::sent(Kind::PathQuery);
        let asked = asked
            .iter()
            .filter(|it| it.field(24, 0, 64) & HAS_SERVICE_ID != 0);
        let services: Vec<_> = asked.map(|it| it.field(32, 0, 64)).collect();
        assert!(services.contains(&last_req().service_id()), "{services:x?}");
    };
    stock::assert_connects((1, ipv4(1)), (2, ipv4(2)));
    assert_named();
    let client = Peer::new(1, Qps::numbers(), port());
    for server in [port(), port()].map(|port| Peer::new(2, Qps::numbers(), port)) {
        server.serve();
        join(&client, &server, &patient());
        assert_named();
    }
}

fn a_fresh_resolution_asks_again() {
    let (client, tos) = (Peer::new(1, Qps::real(), port()), Some(unused_tos()));
    for (fresh, queries) in [(false, 1), (false, 1), (true, 2)] {
        let options = Resolve {
            tos,
            fresh,
            ..Resolve::default()
        };
        client.resolve(ipv4(2), &options);
        assert_eq!(counted(|it| it.path_queries), queries);
    }
}
