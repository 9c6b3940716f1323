// SPDX-License-Identifier: GPL-2.0

//! Address resolution follows the kernel's tables, and a failure names its stage.

use crate::fixture::nodes::{self, interface, ipv4, ipv6};
use crate::fixture::route::*;
use crate::fixture::*;
use crate::ktap::{cases, Case};
use ibaccord::{Addr, Cause, Connect, Event, Gid, Host, Join, Path, Resolve};

pub fn cases() -> Vec<Case> {
    let mut cases = cases![
        a_neighbour(ipv4),
        a_neighbour(ipv6),
        a_local_address(),
        the_source_picks_the_routing_table(),
        a_link_local_address_follows_its_zone(),
        a_join_takes_the_result(),
        a_batch_goes_on_past_failures(),
        no_route_and_no_device(),
        no_gid(),
        port_down(),
        no_neighbour(),
    ];
    cases.extend(match is_ib() {
        true => cases![no_path()],
        false => cases![
            through_a_gateway(),
            on_a_vlan_with_jumbo_frames(),
            on_a_bond(),
            a_bond_uses_its_active_ports_device(),
            two_interfaces_in_one_subnet(),
        ],
    });
    cases
}

fn plain() -> Resolve {
    Resolve::default()
}

fn a_neighbour(address: fn(u8) -> Host) {
    let (client, server) = client_and_server();
    Setup::ip(1, &format!("neighbour flush dev {}", interface(1)));
    let options = Resolve {
        tos: Some(0x28),
        ..plain()
    };
    let path = client.resolve(address(2), &options);
    assert_eq!(
        (path.local, path.peer, path.next_hop),
        (address(1), address(2), address(2))
    );
    assert_eq!(client.device_of(&path), nodes::device(1));
    assert_eq!(path.ifindex, nodes::index(1, &interface(1)));
    assert!(!path.is_local && (is_ib() || path.qp.traffic_class == 0x28));
    assert_carries(&client, &server, &path, &interface(1));
}

fn a_local_address() {
    let [client, server] = [port(), port()].map(|port| Peer::new(1, Qps::real(), port));
    server.serve();
    for address in [ipv4(1), ipv6(1)] {
        let path = client.resolve(address, &plain());
        assert!(path.is_local && path.sgid() == path.dgid());
        assert_eq!(path.ifindex, nodes::index(1, &interface(1)));
        assert_carries(&client, &server, &path, &interface(1));
    }
}

fn the_source_picks_the_routing_table() {
    let mut setup = Setup::default();
    setup.address(1, "192.0.2.101/32");
    setup.address(2, "203.0.113.2/32");
    setup.change(
        1,
        "rule add from 192.0.2.101 table 7
         route add 203.0.113.0/24 via 192.0.2.2 table 7",
        "rule del table 7
         route flush table 7",
    );
    let (client, server) = client_and_server();
    let to = host("203.0.113.2");
    assert_fails(&client, to, &plain(), Cause::NoRoute);
    let path = client.resolve(to, &from("192.0.2.101"));
    assert_eq!((path.local, path.next_hop), (host("192.0.2.101"), ipv4(2)));
    assert_carries(&client, &server, &path, &interface(1));
    client.close_route(&path);

    // As for TCP, the rule also holds for a source that the main table has chosen.
    setup.change(
        1,
        "route add 203.0.113.0/24 via 192.0.2.99 src 192.0.2.101",
        "route del 203.0.113.0/24",
    );
    let path = client.resolve(to, &plain());
    assert_eq!((path.local, path.next_hop), (host("192.0.2.101"), ipv4(2)));
    assert_carries(&client, &server, &path, &interface(1));
    close_all();
}

fn zoned(address: &str, interface: &str) -> Host {
    nodes::enter(1);
    host(&format!("{address}%{interface}"))
}

fn a_link_local_address_follows_its_zone() {
    let mut setup = Setup::default();
    setup.address(1, "fe80::1/64");
    setup.address(2, "fe80::2/64");
    let mut ways = vec![(interface(1), nodes::device(1))];
    if !is_ib() {
        setup.cable("x", [1, 2]);
        let [device, _] = [1, 2].map(|node| {
            Setup::ip(node, "address add fe80::N/64 dev xN nodad");
            setup.rxe(node, &format!("x{node}"), &["fe80::N"])
        });
        ways.push(("x1".into(), device));
    }
    let (client, server) = client_and_server();
    for (interface, device) in ways {
        let options = Resolve {
            from: Some(zoned("fe80::1", &interface)),
            ..plain()
        };
        let path = client.resolve(zoned("fe80::2", &interface), &options);
        assert_eq!(client.device_of(&path), device);
        assert_carries(&client, &server, &path, &interface);
    }
    close_all();
}

fn a_join_takes_the_result() {
    let client = Peer::new(1, Qps::real(), port());
    let path = client.resolve(ipv4(2), &plain());
    let options = Join {
        route: Some(path.route),
        ..Join::default()
    };
    client
        .verbs(|accord| accord.join(host("239.1.2.9"), &options))
        .unwrap();
    assert!(matches!(client.notice(), Event::Joined(it) if it.ifindex == path.ifindex));
}

fn a_batch_goes_on_past_failures() {
    let client = Peer::new(1, Qps::real(), port());
    let hosts = [ipv4(2), host("203.0.113.1"), ipv6(2), host("127.0.0.1")].repeat(50);
    let routes = client.verbs(|accord| accord.resolve_all(&hosts, &plain()));
    let outcomes: Vec<_> = std::iter::repeat_with(|| client.notice())
        .take(hosts.len())
        .collect();
    let causes = [None, Some(Cause::NoRoute), None, Some(Cause::NoDevice)].repeat(50);
    for ((route, host), cause) in routes
        .into_iter()
        .map(Result::unwrap)
        .zip(hosts)
        .zip(causes)
    {
        assert!(outcomes.iter().any(|event| match event {
            Event::Resolved(it) | Event::Unresolved(it) =>
                (it.route, it.peer, it.cause) == (route, host, cause),
            _ => false,
        }));
    }
    assert_eq!(counted(|it| it.routes), 100);
    assert!(counted(|it| it.path_queries) <= 1);
}

/// Both resolving and connecting fail at this stage. Gives what the stages before it found.
#[track_caller]
fn assert_fails(client: &Peer, to: Host, options: &Resolve, stage: Cause) -> Box<Path> {
    let connect = Connect {
        from: options.from,
        ..patient().no_wait()
    };
    let connecting = client.try_connect(Addr::new(to, port()), &connect);
    let path = client.try_resolve(to, options).unwrap_err();
    assert_eq!(path.cause, Some(stage));
    match connecting {
        Ok(made) => drop(assert_end(client.last(made.conn), End::Failed, stage)),
        Err(error) => assert_eq!(error.cause(), Some(stage)),
    }
    path
}

fn no_route_and_no_device() {
    let mut setup = Setup::default();
    setup.cable("x", [1, 2]);
    setup.change(
        1,
        "address add 198.51.100.1/24 dev x1
         route add unreachable 203.0.113.7
         route add blackhole 2001:db8:7::/64",
        "route del 203.0.113.7
         route del 2001:db8:7::/64",
    );
    let client = Peer::new(1, Qps::real(), port());
    for to in [
        "203.0.113.1",
        "203.0.113.7",
        "2001:db8:6::1",
        "2001:db8:7::1",
    ] {
        assert_eq!(
            assert_fails(&client, host(to), &plain(), Cause::NoRoute).ifindex,
            0
        );
    }
    assert_fails(&client, ipv4(2), &from("192.0.2.77"), Cause::NotLocal);
    let path = assert_fails(&client, host("198.51.100.2"), &plain(), Cause::NoDevice);
    assert_eq!((path.ifindex, path.port), (nodes::index(1, "x1"), None));
    assert_eq!(path.local, host("198.51.100.1"));
}

fn no_gid() {
    let client = Peer::new(1, Qps::real(), port());
    if is_ib() {
        let gid = nodes::gid(2, 0).unwrap();
        assert_fails(
            &client,
            Host::Gid { gid, pkey: 0x8007 },
            &plain(),
            Cause::NoGid,
        );
        return;
    }
    let mut setup = Setup::default();
    setup.change(
        1,
        "address add 198.51.100.1/32 dev lo
         route add 192.0.2.2 dev eth1 src 198.51.100.1",
        "address del 198.51.100.1/32 dev lo",
    );
    let path = assert_fails(&client, ipv4(2), &plain(), Cause::NoGid);
    assert_eq!(
        (client.device_of(&path), path.gid_type),
        (nodes::device(1), None)
    );

    // rxe has only RoCE v2 GIDs.
    let roce_v1 = Resolve {
        roce_v1: true,
        ..plain()
    };
    assert_eq!(
        client.try_resolve(ipv6(2), &roce_v1).unwrap_err().cause,
        Some(Cause::NoGid)
    );
}

fn port_down() {
    let (client, server) = client_and_server();
    let _undo = Undo(|| set_link(1, true));
    set_link(1, false);
    wait("the module to see it", || {
        let error = client
            .try_connect(server.addr(), &patient().no_wait())
            .err();
        error.is_some_and(|error| error.cause() == Some(Cause::PortDown))
    });
    let path = assert_fails(&client, ipv4(2), &plain(), Cause::PortDown);
    assert_eq!(client.device_of(&path), nodes::device(1));

    // A connect waits for it until its deadline.
    let conn = client.connect(server.addr(), &patient().key(1));
    let brief = Connect {
        deadline: Some(ms(50)),
        ..patient().key(2)
    };
    let end = client.last(client.connect(server.addr(), &brief));
    assert_end(end, End::Failed, Cause::PortDown);
    set_link(1, true);
    let ours = client.up(conn);
    assert_echo((&client, &ours), (&server, &server.up_with(&ours)));
}

fn no_neighbour() {
    let client = Peer::new(1, Qps::real(), port());
    // All that wait for one neighbour learn of its silence together, long before their deadline.
    let crowd = Peer::new(1, Qps::real(), port());
    let routes = crowd.verbs(|accord| accord.resolve_all(&[ipv4(98); 100], &plain()));
    let path = assert_fails(&client, ipv4(98), &plain(), Cause::NoNeighbour);
    for _ in routes {
        assert!(matches!(crowd.notice(), Event::Unresolved(it) if it.cause == path.cause));
    }
    assert_eq!((path.next_hop, path.dmac), (ipv4(98), None));
    assert!(path.gid_type.is_some());
    assert_eq!(
        counted(|it| it.timeouts),
        0,
        "it should not wait for the deadline"
    );
}

fn no_path() {
    let client = Peer::new(1, Qps::real(), port());
    let Gid(mut nobody) = nodes::gid(2, 0).unwrap();
    nobody[10] ^= 0xff;
    let gid = Gid(nobody);
    let path = assert_fails(&client, Host::Gid { gid, pkey: 0 }, &plain(), Cause::NoPath);
    assert_eq!((path.dgid(), path.qp.dlid), (gid, 0));
}

fn through_a_gateway() {
    let mut setup = Setup::default();
    for (node, name) in [(1, "x"), (2, "y")] {
        setup.cable(name, [node, 0]);
        let (ours, theirs) = (format!("dev {name}N"), format!("dev {name}0"));
        let router = format!(
            "echo 'address add 10.77.{node}.254/24 {theirs}
                   address add 2001:db8:{node}::fe/64 {theirs} nodad' | ip -batch -
             echo 1 >/proc/sys/net/ipv4/conf/{name}0/forwarding
             echo 1 >/proc/sys/net/ipv6/conf/{name}0/force_forwarding"
        );
        nodes::shell(0, &router);
        let far = 3 - node;
        let commands = format!(
            "address add 10.77.N.1/24 {ours}
             address add 2001:db8:N::1/64 {ours} nodad
             route add 10.77.{far}.0/24 via 10.77.N.254 hoplimit 7
             route add 2001:db8:{far}::/64 via 2001:db8:N::fe hoplimit 9"
        );
        Setup::ip(node, &commands);
        setup.rxe(
            node,
            &format!("{name}{node}"),
            &["10.77.N.1", "2001:db8:N::1"],
        );
    }
    let (client, server) = client_and_server();
    for (to, gateway, hops) in [
        ("10.77.2.1", "10.77.1.254", 7),
        ("2001:db8:2::1", "2001:db8:1::fe", 9),
    ] {
        let path = client.resolve(host(to), &plain());
        assert_eq!((path.next_hop, path.qp.hop_limit), (host(gateway), hops));
        assert_carries(&client, &server, &path, "x1");
    }
    close_all();
}

fn on_a_vlan_with_jumbo_frames() {
    let mut setup = Setup::default();
    setup.cable("x", [1, 2]);
    nodes::shell(1, "ethtool -K x1 txvlan off");
    let [device, _] = [1, 2].map(|node| {
        Setup::ip(
            node,
            "link set xN mtu 9000
             link add narrow link xN up mtu 1500 type vlan id 5
             link add wide link xN up type vlan id 4000 egress-qos-map 6:3
             address add 10.77.5.N/24 dev narrow
             address add 10.77.6.N/24 dev wide",
        );
        setup.rxe(node, &format!("x{node}"), &["10.77.5.N", "10.77.6.N"])
    });
    let (client, server) = client_and_server();
    // The stack gives this TOS the priority 6.
    let options = Resolve {
        tos: Some(0x10),
        ..plain()
    };
    for (to, vlan, mtu, sl) in [("10.77.5.2", 5, 1024, 0), ("10.77.6.2", 4000, 4096, 3)] {
        let path = client.resolve(host(to), &options);
        assert_eq!((path.vlan, path.mtu(), path.qp.sl), (Some(vlan), mtu, sl));
        assert_eq!(client.device_of(&path), device);
        assert_carries(&client, &server, &path, "x1");
    }
    close_all();
}

/// Each node's bondN has the ports xN, which is active, and yN.
fn bond(setup: &mut Setup) {
    setup.cable("x", [1, 2]);
    setup.cable("y", [1, 2]);
    nodes::shell(0, "modprobe bonding max_bonds=0 || :");
    for node in [1, 2] {
        setup.change(
            node,
            "link add bondN up type bond mode active-backup
             link set xN down
             link set yN down
             link set xN master bondN
             link set yN master bondN
             address add 10.77.7.N/24 dev bondN",
            "link del bondN",
        );
    }
}

fn on_a_bond() {
    let mut setup = Setup::default();
    bond(&mut setup);
    let devices = [1, 2].map(|node| setup.rxe(node, &format!("bond{node}"), &["10.77.7.N"]));
    let (client, server) = client_and_server();
    let path = client.resolve(host("10.77.7.2"), &plain());
    assert_eq!(client.device_of(&path), devices[0]);
    assert_carries(&client, &server, &path, "x1");

    // At a failover the core makes the bond's GIDs anew, and the old connection is lost.
    for node in [2, 1] {
        Setup::ip(node, "link set bondN type bond active_slave yN");
    }
    let news = [client.notice(), client.notice()];
    assert!(
        matches!(
            news,
            [Event::Changed(_), Event::Stale(_)] | [Event::Stale(_), Event::Changed(_)]
        ),
        "{news:?}"
    );
    assert!(matches!(server.notice(), Event::Changed(_)));
    expect_gid(&devices[0], "10.77.7.1");
    expect_gid(&devices[1], "10.77.7.2");
    let path = client.resolve(host("10.77.7.2"), &plain());
    assert_carries(&client, &server, &path, "y1");
    client.close_file();
    server.close_file();
}

/// As with cards that have a device for each port. rxe cannot receive in this arrangement.
fn a_bond_uses_its_active_ports_device() {
    let mut setup = Setup::default();
    bond(&mut setup);
    let devices = [setup.rxe(1, "x1", &["10.77.7.1"]), setup.rxe(1, "y1", &[])];
    let client = Peer::new(1, Qps::real(), port());
    let path = client.resolve(host("10.77.7.2"), &plain());
    assert_eq!(client.device_of(&path), devices[0]);
    assert_eq!(path.ifindex, nodes::index(1, "bond1"));

    for node in [2, 1] {
        Setup::ip(node, "link set bondN type bond active_slave yN");
    }
    assert!(matches!(client.notice(), Event::Stale(it) if it.route == path.route));
    expect_gid(&devices[1], "10.77.7.1");
    let path = client.resolve(host("10.77.7.2"), &plain());
    assert_eq!(client.device_of(&path), devices[1]);
}

/// RDMA traffic leaves by the interface of its source GID, whatever the main table prefers.
fn two_interfaces_in_one_subnet() {
    let mut setup = Setup::default();
    setup.cable("x", [1, 2]);
    let [device, _] = [1, 2].map(|node| {
        Setup::ip(node, "address add 192.0.2.10N/24 dev xN metric 100");
        setup.rxe(node, &format!("x{node}"), &["192.0.2.10N"])
    });
    // The server's stack would answer ARP only on the interface that it prefers.
    Setup::ip(2, "route add 192.0.2.101 dev x2");
    let (client, server) = client_and_server();
    let path = client.resolve(host("192.0.2.102"), &from("192.0.2.101"));
    assert_eq!(client.device_of(&path), device);
    assert_carries(&client, &server, &path, "x1");
    close_all();
}
