// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Addresses, as people type them.

use ibaccord::{Addr, ErrorKind, Host};

#[test]
fn hosts_are_read_in_every_usual_spelling() {
    for (typed, printed) in [
        (" 192.0.2.1\n", "192.0.2.1"),
        ("::ffff:192.0.2.1", "192.0.2.1"),
        ("2001:DB8:0::A", "2001:db8::a"),
        ("[2001:db8::1]", "2001:db8::1"),
        ("fe80::1%lo", "fe80::1%lo"),
        ("[fe80::1%1]", "fe80::1%lo"),
        ("[fe80::1]%lo", "fe80::1%lo"),
        ("0.0.0.0", "*"),
        ("[::]", "*"),
        ("*", "*"),
        (
            "GID:FE80:0000:0000:0000:0002:C903:0000:0001",
            "gid:fe80::2:c903:0:1",
        ),
        ("gid:[fe80::1]", "gid:fe80::1"),
        ("[gid:fe80::1%8001]", "gid:fe80::1%0x8001"),
        ("gid:fe80::1%0XA", "gid:fe80::1%0x000a"),
    ] {
        let host: Host = typed.parse().unwrap();
        assert_eq!(host.to_string(), printed);
        let addr = Addr::new(host, 7000);
        assert_eq!(addr.to_string().parse(), Ok(addr));
    }
}

#[test]
fn names_go_to_the_resolver() {
    let hosts = Host::lookup("LocalHost").unwrap();
    assert!(hosts.contains(&"127.0.0.1".parse().unwrap()), "{hosts:?}");
}

#[test]
fn a_bad_host_is_told_why() {
    for (typed, why) in [
        ("", "expected a host name"),
        ("192.0.2", "expected a host name"),
        ("192.0.2.256", "expected a host name"),
        ("010.0.0.1", "expected a host name"),
        ("192.0.2.1/24", "expected a host name"),
        ("2001:db8:::1", "expected a host name"),
        ("[2001:db8::1", "expected a host name"),
        ("192.0.2.1:7000", "end in a port"),
        ("[::1]:7000", "end in a port"),
        ("node1:7000", "end in a port"),
        ("fe80::1%nosuch0", "no interface \"nosuch0\""),
        ("fe80::1%0", "no interface \"0\""),
        ("gid:192.0.2.1", "a GID is written"),
        ("gid:fe80::1%18001", "a P_Key is"),
    ] {
        let error = typed.parse::<Host>().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Address);
        assert!(error.message().contains(why), "{error}");
    }
}

#[test]
fn a_port_needs_brackets_after_ipv6() {
    for (typed, why) in [
        ("2001:db8::1:7000", "write [ADDRESS]:PORT"),
        ("[2001:db8::1]", "expected HOST:PORT"),
        ("192.0.2.1", "expected HOST:PORT"),
    ] {
        let error = typed.parse::<Addr>().unwrap_err();
        assert!(error.message().contains(why), "{error}");
    }
}
