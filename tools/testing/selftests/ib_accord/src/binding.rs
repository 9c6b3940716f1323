// SPDX-License-Identifier: GPL-2.0

//! Who gets which port.

use crate::fixture::nodes::{self, ipv4, ipv6};
use crate::fixture::route::{host, Setup};
use crate::fixture::*;
use crate::ktap::{cases, Case};
use ibaccord::{Accord, Addr, Bind, Cause, Connect, Host, NoQp, Profile};
use std::{collections::HashSet, fs, ops::RangeInclusive};

pub fn cases() -> Vec<Case> {
    let mut cases = cases![
        the_wildcard_takes_every_address(),
        a_connect_chooses_its_source(),
        a_port_has_one_owner(),
        each_address_has_its_own_ports(),
        ephemeral_ports(Profile::Native),
        ephemeral_ports(Profile::RdmaCm),
        low_ports_need_the_capability(Profile::Native),
        low_ports_need_the_capability(Profile::RdmaCm),
        ipoibs_service_ids_need_the_capability(),
    ];
    if is_ib() {
        cases.extend(cases![an_address_that_nobody_has_is_refused()]);
    }
    cases
}

fn file(node: u8) -> Accord<NoQp> {
    nodes::enter(node);
    Accord::open(NoQp::new([])).unwrap()
}

/// Gives the port that was bound.
fn bind(file: &mut Accord<NoQp>, profile: Profile, local: Addr) -> Result<u32, Cause> {
    let options = Bind {
        profile,
        ..Bind::default()
    };
    let bound = file.bind(local, &options);
    bound.map(|it| it.port()).map_err(|it| it.cause().unwrap())
}

/// Sets an IPv4 sysctl of node 1, for as long as the result lives.
fn sysctl(name: &str, value: &str) -> Undo<impl FnMut()> {
    nodes::enter(1);
    let path = format!("/proc/sys/net/ipv4/{name}");
    let before = fs::read_to_string(&path).unwrap();
    fs::write(&path, value).unwrap();
    Undo(move || {
        nodes::enter(1);
        fs::write(&path, &before).unwrap();
    })
}

/// Takes `CAP_NET_BIND_SERVICE`, and nothing else, from this thread for as long as the result lives.
fn without_the_capability() -> Undo<impl FnMut()> {
    fn set(is_effective: bool) {
        // Version 3, and this thread. Then the effective, permitted and inheritable sets, twice.
        let (mut header, mut sets) = ([0x2008_0522u32, 0], [0u32; 6]);
        // SAFETY: Both arrays have the layout that the version calls for.
        unsafe {
            assert_eq!(
                libc::syscall(libc::SYS_capget, &raw mut header, &raw mut sets),
                0
            );
            sets[0] = (sets[0] & !(1 << 10)) | (u32::from(is_effective) << 10);
            assert_eq!(
                libc::syscall(libc::SYS_capset, &raw mut header, &raw const sets),
                0
            );
        }
    }
    set(false);
    Undo(|| set(true))
}

fn the_wildcard_takes_every_address() {
    let (client, server) = Peer::pair(Qps::numbers);
    server.serve();
    for (key, host) in [(4, ipv4 as fn(u8) -> Host), (6, ipv6)] {
        let to = Addr::new(host(2), server.endpoint.port());
        let up = client.up(client.connect(to, &patient().key(key)));
        assert_eq!((up.local.host, up.peer), (host(1), to));
        assert_joined(&up, &server.up_with(&up));
    }
}

/// In the profile whose requests name an IP address on both fabrics.
fn a_connect_chooses_its_source() {
    let second: Host = "192.0.2.101".parse().unwrap();
    let change = |verb| {
        let interface = nodes::interface(1);
        nodes::shell(1, &format!("ip address {verb} {second}/24 dev {interface}"));
    };
    change("add");
    let _undo = Undo(|| change("delete"));
    let [client, server] =
        [1, 2].map(|node| Peer::speaking(Profile::RdmaCm, node, Qps::numbers(), port()));
    server.serve();
    let from = |host| Connect {
        from: Some(host),
        ..patient()
    };
    // RoCE's GID table follows the addresses from a work queue.
    let conn = find("the address's GID", || {
        match client.try_connect(server.addr(), &from(second)) {
            Err(error) if error.cause() == Some(Cause::NoGid) => None,
            made => Some(made.unwrap().conn),
        }
    });
    assert_eq!(server.up_with(&client.up(conn)).peer.host, second);
    let error = client
        .try_connect(server.addr(), &from(ipv4(2)))
        .unwrap_err();
    assert_eq!(error.cause(), Some(Cause::NotLocal));
    client.close(conn);
    client.last(conn);
}

fn a_port_has_one_owner() {
    let (mut first, mut second) = (file(1), file(1));
    let (any, own) = (Host::Any, ipv4(1));
    for (held, wanted) in [(any, any), (any, own), (own, any), (own, own)] {
        let port = port();
        assert_eq!(
            bind(&mut first, Profile::Native, Addr::new(held, port)),
            Ok(port)
        );
        let wanted = Addr::new(wanted, port);
        assert_eq!(
            bind(&mut second, Profile::Native, wanted),
            Err(Cause::PortInUse)
        );
        assert_eq!(bind(&mut second, Profile::RdmaCm, wanted), Ok(port));
    }
    let foreign = Addr::new(ipv4(2), port());
    assert_eq!(
        bind(&mut first, Profile::Native, foreign),
        Err(Cause::NotLocal)
    );

    let taken = Addr::any(bind(&mut first, Profile::Native, Addr::any(0)).unwrap());
    drop(first);
    assert_eq!(bind(&mut second, Profile::Native, taken), Ok(taken.port));
}

fn each_address_has_its_own_ports() {
    let mut setup = Setup::default();
    setup.address(2, "192.0.2.102/24");
    let (hosts, port) = ([ipv4(2), host("192.0.2.102"), ipv6(2)], port());
    for profile in [Profile::Native, Profile::Rfc4755] {
        let options = Bind {
            profile,
            ..Bind::default()
        };
        let client = Peer::speaking(profile, 1, Qps::numbers(), port);
        client.tell_addresses_apart();
        for to in hosts.map(|host| Addr::new(host, port)) {
            let conn = client.connect(to, &patient().no_wait());
            assert_end(client.last(conn), End::Rejected, Cause::PeerStack);
            let server = Peer::open(2, Qps::numbers(), to, &options);
            server.serve();
            server.up_with(&client.up(client.connect(to, &patient())));
        }
    }
    close_all();
}

/// As after an address has moved, while the caller's neighbour entry has not.
fn an_address_that_nobody_has_is_refused() {
    let link = nodes::shell(2, "ip -brief link show ib2");
    let entry = "192.0.2.103 dev ib1";
    let lladdr = link.split_whitespace().nth(2).unwrap();
    let mut setup = Setup::default();
    let add = format!("neighbour add {entry} lladdr {lladdr}");
    setup.change(1, &add, &format!("neighbour del {entry}"));
    for (profile, size) in [
        (Profile::RdmaCm, 0),
        (Profile::Native, 0),
        (Profile::Native, 64),
    ] {
        let [client, server] = [1, 2].map(|it| Peer::speaking(profile, it, Qps::numbers(), port()));
        server.serve();
        let to = Addr::new(host("192.0.2.103"), server.endpoint.port());
        let conn = client.connect(to, &patient().data(&countdown(size)).no_wait());
        assert_end(client.last(conn), End::Rejected, Cause::PeerStack);
    }
}

fn ephemeral_ports(profile: Profile) {
    const RANGE: RangeInclusive<u32> = 61_000..=61_007;

    let _undo = sysctl(
        "ip_local_port_range",
        &format!("{} {}", RANGE.start(), RANGE.end()),
    );
    let mut file = file(1);
    let mut next = || bind(&mut file, profile, Addr::any(0));
    let ports: HashSet<_> = RANGE.map(|_| next().unwrap()).collect();
    assert_eq!(ports, RANGE.collect());
    assert_eq!(next(), Err(Cause::PortInUse));
}

fn low_ports_need_the_capability(profile: Profile) {
    let mut file = file(1);
    let mut take = |port| bind(&mut file, profile, Addr::any(port));
    assert_eq!(take(1), Ok(1));
    let _undo = without_the_capability();
    assert_eq!(take(1023), Err(Cause::PrivilegedPort));
    assert_eq!(take(1024), Ok(1024));
    assert!(take(0).unwrap() >= 1024);

    let _undo = sysctl("ip_unprivileged_port_start", "2000");
    assert_eq!(take(1999), Err(Cause::PrivilegedPort));
    assert_eq!(take(2000), Ok(2000));
}

fn ipoibs_service_ids_need_the_capability() {
    let (mut file, local) = (file(1), Addr::any(qpns(1)));
    let undo = without_the_capability();
    assert_eq!(
        bind(&mut file, Profile::Rfc4755Linux, local),
        Err(Cause::PrivilegedPort)
    );
    assert_eq!(bind(&mut file, Profile::Rfc4755, local), Ok(local.port));
    drop(undo);
    assert_eq!(
        bind(&mut file, Profile::Rfc4755Linux, local),
        Ok(local.port)
    );
}
