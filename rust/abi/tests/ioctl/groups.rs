// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The arguments of `JOIN`, and routes as arguments.

use crate::caller::*;
use accord_abi::request::Join;
use std::net::IpAddr;

fn of(group: ib_accord_addr) -> Caller {
    call(JOIN)
        .without(ATTR_GROUP)
        .buffer(ATTR_GROUP, group.as_bytes())
}

fn join(caller: &Caller) -> Join {
    match caller.decode() {
        Ok(Request::Join(join)) => join,
        other => panic!("{other:?}"),
    }
}

fn sources(bytes: &[u8]) -> Result<Vec<IpAddr>, Error> {
    let caller = call(JOIN).buffer(ATTR_SOURCES, bytes);
    let (space, mut room) = (caller.space(), [[0; 16]; MAX_SOURCES]);
    let sources = space.decoded().sources(&join(&caller), &mut room)?;
    Ok(sources.collect())
}

#[test]
fn only_a_multicast_address_is_a_group() {
    for good in ["224.0.0.251", "239.255.255.255", "ff02::fb", "ff0e::1:2"] {
        let addr = good.parse().unwrap();
        assert_eq!(join(&of(ip(good, 0))).group, Host::Ip { addr, zone: 0 });
    }
    for bad in ["192.0.2.1", "240.0.0.1", "fe80::1", "ff01::2", "::"] {
        of(ip(bad, 0)).fails(Cause::BadValue, ATTR_GROUP);
    }
    of(ip("255.255.255.255", 0)).fails(Cause::HostGroup, ATTR_GROUP);
    of(ib_accord_addr {
        port: 1,
        ..ip("239.1.1.1", 0)
    })
    .fails(Cause::BadValue, ATTR_GROUP);

    let gid = |text| ib_accord_addr {
        family: FAMILY_GID,
        ..ip(text, 0)
    };
    assert!(matches!(join(&of(gid("ff12::1"))).group, Host::Gid { .. }));
    of(gid("fe80::1")).fails(Cause::BadValue, ATTR_GROUP);
}

#[test]
fn the_interface_is_named_once() {
    let zoned = || of(ip("ff02::fb", 4));
    assert_eq!(join(&zoned()).ifindex, 4);
    assert_eq!(join(&zoned().number(ATTR_IFINDEX, 4)).ifindex, 4);
    zoned()
        .number(ATTR_IFINDEX, 5)
        .fails(Cause::BadValue, ATTR_IFINDEX);
    zoned()
        .number(ATTR_ROUTE, 9)
        .fails(Cause::BadValue, ATTR_ROUTE);
    assert_eq!(
        join(&call(JOIN).number(ATTR_ROUTE, 9)).route,
        Some(Handle(9))
    );
}

#[test]
fn a_tos_of_zero_is_not_the_default() {
    let with = |tos| call(JOIN).number(ATTR_TOS, tos);
    assert_eq!(join(&call(JOIN)).tos, None);
    assert_eq!(
        [0, 255].map(|tos| join(&with(tos)).tos),
        [Some(0), Some(255)]
    );
}

#[test]
fn sources_are_distinct_hosts_of_the_groups_family() {
    let list = |texts: &[&str]| {
        texts
            .iter()
            .flat_map(|text| ip(text, 0).addr)
            .collect::<Vec<_>>()
    };
    let good = ["192.0.2.1", "192.0.2.2"];
    assert_eq!(
        sources(&list(&good)).unwrap(),
        good.map(|it| it.parse::<IpAddr>().unwrap())
    );
    for bad in ["192.0.2.1", "2001:db8::1", "239.1.1.1", "0.0.0.0"] {
        let refused = sources(&list(&["192.0.2.1", bad]));
        assert_eq!(refused, Err(Cause::BadValue.at(ATTR_SOURCES)), "{bad}");
    }
    assert_eq!(sources(&[1; 17]), Err(Cause::BadLength.at(ATTR_SOURCES)));
    assert_eq!(
        sources(&[1; 16 * 65]),
        Err(Cause::TooManySources.at(ATTR_SOURCES))
    );
}

#[test]
fn a_route_stands_for_both_addresses_of_a_connect() {
    let any = ib_accord_addr {
        port: 7,
        ..Default::default()
    };
    let routed = || {
        let caller = call(CONNECT).without(ATTR_PEER).number(ATTR_ROUTE, 9);
        caller.buffer(ATTR_PEER, any.as_bytes())
    };
    assert!(matches!(routed().decode(), Ok(Request::Connect(it)) if it.route == Some(Handle(9))));
    routed()
        .buffer(ATTR_LOCAL, ADDR.as_bytes())
        .fails(Cause::BadValue, ATTR_LOCAL);
    call(CONNECT)
        .number(ATTR_ROUTE, 9)
        .fails(Cause::BadValue, ATTR_PEER);
}
