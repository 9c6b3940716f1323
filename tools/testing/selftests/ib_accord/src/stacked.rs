// SPDX-License-Identifier: GPL-2.0

//! VRFs, macvlans and bonds: binding, listening and connecting work on them, and outlast a failover.

use crate::fixture::route::*;
use crate::fixture::*;
use crate::ktap::{cases, Case};
use ibaccord::{Accord, Addr, Bind, Connect, Host, NoQp, Profile, Resolve};
use std::fs;

pub fn cases() -> Vec<Case> {
    let mut cases = cases![in_a_vrf()];
    cases.extend(match is_ib() {
        true => cases![an_ipoib_bond_fails_over()],
        false => cases![
            on_a_virtual_interface("macvlan"),
            on_a_virtual_interface("ipvlan mode l2"),
            a_bond_that_gets_its_carrier_late(),
            an_ethernet_bond_fails_over(),
            calls_in_the_midst_of_a_failover(),
        ],
    });
    cases
}

fn bound(profile: Profile, node: u8, host: Host) -> Peer {
    let options = Bind {
        profile,
        ..Bind::default()
    };
    Peer::open(node, Qps::real(), Addr::new(host, port()), &options)
}

#[track_caller]
fn assert_reaches(client: &Peer, server: &Peer, host: Host, options: &Connect) {
    let ours = client.up(client.connect(Addr::new(host, server.endpoint.port()), options));
    assert_echo((client, &ours), (server, &server.up_with(&ours)));
}

/// Node 1's interface is in one, and node 2's is not.
fn in_a_vrf() {
    let mut setup = Setup::default();
    setup.change(1, "link add red up type vrf table 7", "link del red");
    for node in [1, 2].into_iter().filter(|_| is_ib()) {
        setup.change(node, "link add xN link ibN type ipoib", "link del xN");
    }
    if !is_ib() {
        setup.cable("x", [1, 2]);
    }
    Setup::ip(1, "link set x1 master red");
    for node in [1, 2] {
        Setup::ip(
            node,
            "address add fe80::7:N/64 dev xN nodad
             address add 10.77.4.N/24 dev xN
             address add 2001:db8:4::N/64 dev xN nodad
             link set xN up",
        );
        nodes::expect_carrier(node, &format!("x{node}"));
    }
    if !is_ib() {
        setup.rxe(1, "x1", &["10.77.4.1", "2001:db8:4::1"]);
    }

    for prefix in ["10.77.4.", "2001:db8:4::"] {
        let [ours, theirs] = [1, 2].map(|node| host(&format!("{prefix}{node}")));
        let ping = format!("ping -I red -c1 -W1 {theirs} >&2 && echo yes || :");
        wait("the stack", || !nodes::shell(1, &ping).is_empty());
        let options = Resolve {
            from: Some(ours),
            ..Resolve::default()
        };
        let inside = bound(Profile::Native, 1, ours);
        assert_eq!(
            inside.resolve(theirs, &options).ifindex,
            nodes::index(1, "x1")
        );
        assert!(inside.resolve(ours, &options).is_local);
        // rxe hears nothing in a VRF, whoever sends.
        if is_ib() {
            let outside = bound(Profile::Native, 2, theirs);
            [&inside, &outside].map(Peer::serve);
            assert_reaches(&inside, &outside, theirs, &patient());
            assert_reaches(&outside, &inside, ours, &patient().key(1));
        }
    }
    if is_ib() {
        stock::assert_connects((1, host("10.77.4.1")), (2, host("10.77.4.2")));
    }
    close_all();
}

/// Its parent's device has the GID too, but only its own can receive.
fn on_a_virtual_interface(kind: &str) {
    let mut setup = Setup::default();
    setup.cable("x", [1, 2]);
    let [client, server] = [1, 2].map(|node| {
        setup.strict_arp(node);
        let add = format!("link add topN link xN up type {kind}");
        Setup::ip(node, &format!("{add}\naddress add 10.77.8.N/24 dev topN"));
        for name in ["x", "top"] {
            setup.rxe(node, &format!("{name}{node}"), &["10.77.8.N"]);
        }
        bound(Profile::Native, node, host(&format!("10.77.8.{node}")))
    });
    server.serve();
    assert_reaches(&client, &server, host("10.77.8.2"), &patient());
    close_all();
}

const BOND: &str = "10.77.7.2";
const OTHER: &str = "10.77.7.1";

/// Node 2 has a bond of the two members, and the first is active.
///
/// Listeners on its address, and connects from and to it that are waiting, go to the second.
fn fail_over([first, second]: [&str; 2], has_moved: impl Fn() -> bool) {
    let [bond, other] = [BOND, OTHER].map(host);
    let pairs = [Profile::Native, Profile::RdmaCm].map(|profile| {
        let (client, server) = (bound(profile, 1, other), bound(profile, 2, bond));
        server.serve();
        (client, server)
    });
    let [from_bond, to_bond] = [(2, bond), (1, other)].map(|it| bound(Profile::Native, it.0, it.1));
    let [late_other, late_bond] =
        [(1, other), (2, bond)].map(|it| bound(Profile::Native, it.0, it.1));
    let waiting = [
        (&from_bond, &late_other, other),
        (&to_bond, &late_bond, bond),
    ];
    // An Ethernet bond keeps its MAC, so a message may be lost until the bridge has seen it move.
    let options = match is_ib() {
        true => patient(),
        false => Connect::default(),
    };
    let conns = waiting.map(|(client, server, host)| {
        let mut options = options.clone();
        // It waits for all that follows, which takes a debug kernel about a minute.
        options.deadline = Some(std::time::Duration::from_secs(300));
        // rxe stops QP 1 for good if it sends while the bond's GIDs are out of the table. So there
        // the connects wait for their QPs, and on InfiniBand for a listener.
        if !is_ib() {
            client.pause();
        }
        let conn = client.connect(Addr::new(host, server.endpoint.port()), &options);
        if is_ib() {
            client.offered(conn);
        }
        conn
    });

    Setup::ip(
        2,
        &format!("link set bond2 type bond active_slave {second}"),
    );
    Setup::ip(2, &format!("link set {first} down"));
    wait("the address to move", has_moved);
    [&from_bond, &to_bond].map(Peer::resume);
    for (client, server) in &pairs {
        assert_reaches(client, server, bond, &options);
    }
    for ((client, server, _), conn) in waiting.into_iter().zip(conns) {
        server.serve();
        let ours = client.up(conn);
        assert_echo((client, &ours), (server, &server.up_with(&ours)));
    }
    stock::assert_connects((1, other), (2, bond));
    close_all();
}

fn add_bond(setup: &mut Setup, [first, second]: [&str; 2]) {
    nodes::shell(0, "modprobe bonding max_bonds=0 || :");
    setup.change(
        2,
        &format!(
            "link add bond2 type bond mode active-backup miimon 100
             link set {first} down
             link set {second} down
             link set {first} master bond2
             link set {second} master bond2
             address add {BOND}/24 dev bond2
             link set bond2 up"
        ),
        "link del bond2",
    );
}

fn an_ipoib_bond_fails_over() {
    let members = ["left", "right"];
    let _hcas = members.map(|name| {
        let directory = format!("/sys/kernel/config/ibdevsim/{name}");
        fs::create_dir(&directory).unwrap();
        let interface = format!("$(ls /sys/class/infiniband/{name}/device/net)");
        let path = nodes::path(2);
        nodes::shell(
            0,
            &format!("ip link set {interface} netns {path} name {name}"),
        );
        Undo(move || fs::remove_dir(&directory).unwrap())
    });
    let mut setup = Setup::default();
    setup.address(1, &format!("{OTHER}/24"));
    setup.strict_arp(2);
    add_bond(&mut setup, members);
    for name in ["left", "right", "bond2"] {
        nodes::expect_carrier(2, name);
    }
    wait("both members", || {
        nodes::shell(2, "ip -details link show master bond2")
            .matches("mii_status UP")
            .count()
            == 2
    });
    Setup::ip(2, "link set bond2 type bond active_slave left");
    // The bond announces the move, which may be before the new member has joined its groups.
    fail_over(members, || {
        let link = nodes::shell(2, "ip -brief link show right");
        let address = link.split_whitespace().nth(2).unwrap();
        nodes::shell(
            2,
            &format!("ip neighbour flush dev bond2; ping -c1 -W1 {OTHER} || :"),
        );
        nodes::shell(1, &format!("ip neighbour show {BOND}")).contains(&address[12..])
    });
}

/// Node 1 has the far ends of both cables, in a bridge. Gives the name of the bond's device.
fn ethernet_bond(setup: &mut Setup) -> String {
    setup.cable("x", [1, 2]);
    setup.cable("y", [1, 2]);
    setup.change(
        1,
        &format!(
            "link add both up type bridge
             link set x1 down master both
             link set y1 down master both
             address add {OTHER}/24 dev both"
        ),
        "link del both",
    );
    add_bond(setup, ["x2", "y2"]);
    setup.rxe(1, "both", &[OTHER]);
    let device = setup.rxe(2, "bond2", &[BOND]);
    Setup::ip(1, "link set x1 up\nlink set y1 up");
    nodes::expect_carrier(1, "both");
    wait("both members", || {
        nodes::shell(2, "ip -details link show master bond2")
            .matches("mii_status UP")
            .count()
            == 2
    });
    Setup::ip(2, "link set bond2 type bond active_slave x2");
    expect_gid(&device, BOND);
    device
}

/// The core does not follow a bond's carrier, so its copy of this port's state stays "down".
fn a_bond_that_gets_its_carrier_late() {
    let mut setup = Setup::default();
    ethernet_bond(&mut setup);
    let (server, client) = Peer::pair(Qps::real);
    server.serve();
    assert_reaches(&client, &server, host(OTHER), &patient());
    close_all();
}

fn an_ethernet_bond_fails_over() {
    let mut setup = Setup::default();
    let device = ethernet_bond(&mut setup);
    fail_over(["x2", "y2"], || {
        // The core changes GIDs in order, so it has done the failover when it has a later address.
        Setup::ip(2, "address replace 10.77.9.2/24 dev bond2");
        let has_moved = gid_index(&device, "10.77.9.2").is_some();
        let qp1 = nodes::shell(2, &format!("rdma resource show qp link {device}/1 lqpn 1"));
        assert!(qp1.contains("RTS sq-psn 0 "), "it has sent: {qp1}");
        has_moved
    });
}

/// The core takes the bond's GIDs from the table before it adds them again.
fn calls_in_the_midst_of_a_failover() {
    let mut setup = Setup::default();
    ethernet_bond(&mut setup);
    let [bond, other] = [BOND, OTHER].map(host);
    let to = Addr::new(other, port());
    nodes::enter(2);
    let mut file = Accord::open(NoQp::new([])).unwrap();
    let there_and_back = "link set bond2 type bond active_slave y2
                          link set bond2 type bond active_slave x2\n";
    std::thread::scope(|scope| {
        let failovers = scope.spawn(|| Setup::ip(2, &there_and_back.repeat(20)));
        while !failovers.is_finished() {
            let endpoint = file.bind(Addr::new(bond, 0), &Bind::default()).unwrap();
            let conn = file.connect(endpoint, to, &patient()).unwrap().conn;
            file.close(conn).unwrap();
            file.unbind(endpoint).unwrap();
            while file.try_next().unwrap().is_some() {}
        }
    });
}
