// SPDX-License-Identifier: GPL-2.0

//! Whoever holds an object is told, once, when what it rests on changes, and can recover.
//!
//! Devices that go are in `lifecycle.sh`.

use crate::fixture::nodes::{self, interface, ipv4};
use crate::fixture::route::*;
use crate::fixture::*;
use crate::ktap::{cases, Case};
use ibaccord::{Addr, Bind, Cause, Event, Host, Info, Join, Path, Resolve};

pub fn cases() -> Vec<Case> {
    let mut cases = cases![
        the_address_goes_and_returns(),
        the_port_goes_down_and_up(),
        the_neighbour_changes(),
        the_route_changes("203.0.113.2", "192.0.2.2"),
        the_route_changes("2001:db8:7::2", "2001:db8::2"),
        other_changes_are_no_news(),
    ];
    cases.extend(match is_ib() {
        true => cases![the_subnet_manager_restarts()],
        false => cases![the_gid_index_changes(), the_mtu_changes()],
    });
    cases
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Of {
    Endpoint,
    Conn,
    Route,
    Group,
}

/// Exactly this news comes, in any order. No cause means that all is well again.
///
/// News that came twice would be found by the next call, or by [`expect_no_news`].
#[track_caller]
fn expect_news(peer: &Peer, expected: &[(Of, Option<Cause>)]) {
    let mut missing = expected.to_vec();
    while !missing.is_empty() {
        let news = match peer.notice() {
            Event::EndpointChanged { cause, .. } => (Of::Endpoint, cause),
            Event::Changed(info) => (Of::Conn, info.cause),
            Event::Stale(path) => (Of::Route, path.cause),
            Event::Lost(group) | Event::Rejoined(group) => (Of::Group, group.cause),
            Event::Ipoib(_) => continue,
            event => panic!("expected {missing:?}, got {event:?}"),
        };
        let position = missing.iter().position(|&it| it == news);
        missing.remove(position.unwrap_or_else(|| panic!("expected {missing:?}, got {news:?}")));
    }
}

/// The module looks at all objects after a change, and at routes last. So once a route has been
/// told of a change made here, nothing is left to tell of earlier ones.
#[track_caller]
fn expect_no_news(peer: &Peer) {
    let mut setup = Setup::default();
    setup.address(1, "192.0.2.111/32");
    peer.resolve(ipv4(2), &from("192.0.2.111"));
    drop(setup);
    expect_news(peer, &[(Of::Route, Some(Cause::NotLocal))]);
}

/// An endpoint on one address of node 1, with a route and a connection to node 2.
struct Holder {
    client: Peer,
    server: Peer,
    source: &'static str,
    path: Path,
    ends: (Info, Info),
}

impl Holder {
    #[track_caller]
    fn new(source: &'static str) -> Self {
        let local = Addr::new(host(source), port());
        let client = Peer::open(1, Qps::real(), local, &Bind::default());
        let server = Peer::new(2, Qps::real(), port());
        server.serve();
        let path = client.resolve(ipv4(2), &from(source));
        Self {
            ends: assert_carries(&client, &server, &path, &interface(1)),
            client,
            server,
            source,
            path,
        }
    }

    #[track_caller]
    fn join(&self) {
        let options = Join {
            interface: Some(self.path.ifindex),
            ..Join::default()
        };
        let group = host("239.1.2.10");
        self.client.verbs(|it| it.join(group, &options)).unwrap();
        assert!(matches!(self.client.notice(), Event::Joined(_)));
    }

    #[track_caller]
    fn assert_old_connection_works(&self) {
        assert_echo((&self.client, &self.ends.0), (&self.server, &self.ends.1));
    }

    /// With the same file and endpoint, finds the way again and sends along it.
    #[track_caller]
    fn recover(&self) -> Path {
        let path = self.client.resolve(ipv4(2), &from(self.source));
        assert_carries(&self.client, &self.server, &path, &interface(1));
        expect_no_news(&self.client);
        path
    }
}

const SPARE: &str = "192.0.2.101";

fn spare_address(verb: &str) {
    Setup::ip(
        1,
        &format!("address {verb} {SPARE}/32 dev {}", interface(1)),
    );
}

fn the_address_goes_and_returns() {
    let mut setup = Setup::default();
    setup.address(1, &format!("{SPARE}/32"));
    let it = Holder::new(SPARE);
    spare_address("del");
    let gone = [Of::Endpoint, Of::Conn, Of::Route].map(|of| (of, Some(Cause::NotLocal)));
    expect_news(&it.client, &gone);
    let error = it.client.try_resolve(ipv4(2), &from(SPARE)).unwrap_err();
    assert_eq!(error.cause, Some(Cause::NotLocal));

    // A RoCE QP holds the old entry of the GID table, so there the connection is lost for good.
    spare_address("add");
    if is_ib() {
        expect_news(&it.client, &[(Of::Endpoint, None), (Of::Conn, None)]);
        it.assert_old_connection_works();
    } else {
        expect_news(&it.client, &[(Of::Endpoint, None)]);
        it.server.close(it.ends.1.conn);
    }
    let path = it.recover();
    assert_eq!(path.qp.sgid_index == it.path.qp.sgid_index, is_ib());
    // No DREQ or DREP could leave by the old entry.
    it.client.close_file();
    it.server.close_file();
}

fn the_gid_index_changes() {
    let mut setup = Setup::default();
    setup.address(1, &format!("{SPARE}/32"));
    let client = Peer::new(1, Qps::real(), port());
    let before = client.resolve(ipv4(2), &from(SPARE));

    // Another address takes its index.
    spare_address("del");
    wait("the GID to go", || {
        gid_index(&nodes::device(1), SPARE).is_none()
    });
    setup.address(1, "192.0.2.102/32");
    spare_address("add");
    let index = expect_gid(&nodes::device(1), SPARE);
    assert_ne!(index, before.qp.sgid_index);
    assert!(matches!(client.notice(), Event::Stale(it) if it.route == before.route));
    assert_eq!(client.resolve(ipv4(2), &from(SPARE)).qp.sgid_index, index);
}

fn the_port_goes_down_and_up() {
    let it = Holder::new("192.0.2.1");
    it.join();
    let _undo = Undo(|| set_link(1, true));
    set_link(1, false);
    let down = [Of::Endpoint, Of::Conn, Of::Route, Of::Group].map(|of| (of, Some(Cause::PortDown)));
    expect_news(&it.client, &down);
    set_link(1, true);
    expect_news(
        &it.client,
        &[Of::Endpoint, Of::Conn, Of::Group].map(|of| (of, None)),
    );
    it.assert_old_connection_works();
    it.recover();
}

fn set_neighbour(address: &str) {
    Setup::ip(
        1,
        &format!(
            "neighbour replace 192.0.2.2 lladdr {address} dev {}",
            interface(1)
        ),
    );
}

fn the_neighbour_changes() {
    let it = Holder::new("192.0.2.1");
    let entry = nodes::shell(1, "ip neighbour show 192.0.2.2");
    let right = entry.split_whitespace().nth(4).unwrap();
    let wrong = format!("{}77", &right[..right.len() - 2]);
    let mut setup = Setup::default();
    setup.change(
        1,
        "",
        &format!("neighbour del 192.0.2.2 dev {}", interface(1)),
    );

    // An InfiniBand QP sends to a LID, and owes nothing more to the neighbour entry.
    let holders: &[_] = if is_ib() {
        &[Of::Route]
    } else {
        &[Of::Route, Of::Conn]
    };
    set_neighbour(&wrong);
    let changed: Vec<_> = holders
        .iter()
        .map(|&of| (of, Some(Cause::NeighbourChanged)))
        .collect();
    expect_news(&it.client, &changed);
    match it.client.try_resolve(ipv4(2), &Resolve::default()) {
        Ok(path) => {
            assert_eq!(path.dmac.unwrap().to_string(), wrong);
            it.client.close_route(&path);
        }
        Err(path) => assert!(is_ib() && path.cause == Some(Cause::NoPath)),
    }

    set_neighbour(right);
    if !is_ib() {
        expect_news(&it.client, &[(Of::Conn, None)]);
    }
    it.assert_old_connection_works();
    it.recover();
}

fn the_route_changes(to: &str, gateway: &str) {
    let mut setup = Setup::default();
    let (route, to) = (format!("{to} via {gateway}"), host(to));
    setup.change(
        1,
        &format!("route add {route}"),
        &format!("route flush {to}"),
    );
    let client = Peer::new(1, Qps::real(), port());
    assert_eq!(
        client.resolve(to, &Resolve::default()).next_hop,
        host(gateway)
    );
    Setup::ip(1, &format!("route replace {route} hoplimit 5"));
    expect_news(&client, &[(Of::Route, Some(Cause::RouteChanged))]);

    // A witness makes sure that the module has finished with what came before.
    client.resolve(to, &Resolve::default());
    expect_no_news(&client);
    Setup::ip(1, &format!("route del {route}"));
    expect_news(&client, &[(Of::Route, Some(Cause::NoRoute))]);
}

fn the_mtu_changes() {
    let it = Holder::new("192.0.2.1");
    let mut setup = Setup::default();
    // Below 1,280 bytes the interface loses its IPv6 addresses.
    let undo = "link set eth1 mtu 1500\naddress replace 2001:db8::1/64 dev eth1 nodad";
    setup.change(1, "link set eth1 mtu 1000", undo);
    expect_news(&it.client, &[(Of::Route, Some(Cause::RouteChanged))]);
    assert_eq!(it.recover().mtu(), 512);
}

fn other_changes_are_no_news() {
    let it = Holder::new("192.0.2.1");
    it.join();
    let mut setup = Setup::default();
    setup.address(1, "198.51.100.1/24");
    setup.cable("x", [1, 2]);
    setup.change(
        1,
        &format!(
            "route add 203.0.113.0/24 via 192.0.2.3\nneighbour flush dev {}",
            interface(1)
        ),
        "route del 203.0.113.0/24",
    );
    expect_no_news(&it.client);
    assert_carries(&it.client, &it.server, &it.path, &interface(1));
}

fn the_subnet_manager_restarts() {
    let it = Holder::new("192.0.2.1");
    let to = Host::Gid {
        gid: it.path.dgid(),
        pkey: 0,
    };
    let by_gid = it.client.resolve(to, &Resolve::default());
    assert_eq!(by_gid.qp.dlid, it.path.qp.dlid);
    let queries = counted(|it| it.path_queries);

    nodes::shell(0, "lab-opensm");
    expect_news(&it.client, &[(Of::Route, Some(Cause::FabricChanged)); 2]);
    (1..=nodes::count()).for_each(|node| nodes::expect_carrier(node, &interface(node)));
    it.assert_old_connection_works();
    it.recover();
    assert!(
        counted(|it| it.path_queries) > queries,
        "the old path was used"
    );
}
