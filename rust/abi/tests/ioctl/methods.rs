// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Each method's attributes.

use crate::caller::*;
use accord_abi::request::{Accept, Answer, Bind, Connect, Listen, Qps};
use accord_proto::wire::Format;

const U32: u64 = u32::MAX as u64;

fn bind(caller: Caller) -> Bind {
    match caller.decode() {
        Ok(Request::Bind(bind)) => bind,
        other => panic!("{other:?}"),
    }
}

fn connect(caller: Caller) -> Connect {
    match caller.decode() {
        Ok(Request::Connect(connect)) => connect,
        other => panic!("{other:?}"),
    }
}

fn answer(caller: Caller) -> Answer {
    match caller.decode() {
        Ok(Request::Answer {
            exchange: 7,
            answer,
        }) => answer,
        other => panic!("{other:?}"),
    }
}

fn numbers(qps: &Qps) -> Vec<u32> {
    qps.qpns.iter().map(|qpn| qpn.get()).collect()
}

/// The ranges are those of `Documentation/abi.md`.
#[test]
fn numbers_are_taken_within_their_range_only() {
    let both = &[CONNECT, ACCEPT][..];
    for (methods, id, least, most) in [
        (&[BIND][..], ATTR_PROFILE, 0, 3),
        (&[BIND], ATTR_RECV_MTU, 1, U32),
        (&[LISTEN], ATTR_BACKLOG, 0, 65536),
        (&[LISTEN, CONNECT, JOIN, RESOLVE], ATTR_DEADLINE_MS, 1, U32),
        (&[CONNECT], ATTR_KEY, 0, u64::MAX),
        (&[CONNECT], ATTR_LANES, 1, 16),
        (&[CONNECT], ATTR_CM_TIMEOUT, 8, 24),
        (&[CONNECT], ATTR_CM_RETRIES, 1, 15),
        (&[CONNECT], ATTR_RETRY_COUNT, 0, 7),
        (&[CONNECT], ATTR_ACK_TIMEOUT, 1, 31),
        (&[CONNECT, RESOLVE, JOIN], ATTR_TOS, 0, 255),
        (&[CONNECT], ATTR_FLOW_LABEL, 0, 0xf_ffff),
        (&[CONNECT], ATTR_MTU, 256, 4096),
        (both, ATTR_RESPONDER_RESOURCES, 0, 255),
        (both, ATTR_INITIATOR_DEPTH, 0, 255),
        (both, ATTR_RNR_RETRY_COUNT, 0, 7),
        (&[OFFER, ACCEPT], ATTR_ECE_VENDOR, 0, 0xff_ffff),
        (&[OFFER, ACCEPT], ATTR_ECE_OPTIONS, 0, U32),
        (&[ACCEPT, JOIN], ATTR_QKEY, 0, U32),
        (&[JOIN], ATTR_TERMS, 0, 2),
        (&[JOIN], ATTR_IFINDEX, 0, U32 >> 1),
        (&[OFFER, ACCEPT, READY, REJECT], ATTR_EXCHANGE, 0, U32),
    ] {
        for &method in methods {
            // The last would be in range if it were cut short.
            for value in [
                least,
                most,
                least.wrapping_sub(1),
                most.wrapping_add(1),
                least | (1 << 32),
            ] {
                let caller = call(method).number(id, value);
                match (least..=most).contains(&value) {
                    true => _ = caller.decode().unwrap(),
                    false => caller.fails(Cause::BadValue, id),
                }
            }
            call(method).attr(id, 8, least).fails(Cause::BadLength, id);
        }
    }
    for mtu in [128, 1500, 8192] {
        call(CONNECT)
            .number(ATTR_MTU, mtu)
            .fails(Cause::BadValue, ATTR_MTU);
    }
}

#[test]
fn bind_and_listen() {
    let plain = bind(call(BIND));
    assert_eq!((plain.format, plain.recv_mtu), (Format::Native, None));
    let full = bind(call(BIND).number(ATTR_FLAGS, 1).number(ATTR_RECV_MTU, 9));
    assert_eq!(
        (full.format, full.recv_mtu),
        (Format::NativeLookup, Some(9))
    );
    let profiles = [0, 1, 2, 3].map(|n| bind(call(BIND).number(ATTR_PROFILE, n)).format);
    assert_eq!(
        profiles,
        [
            Format::Native,
            Format::Rfc4755,
            Format::Rfc4755Linux,
            Format::RdmaCm
        ]
    );
    let lookups = |profile| {
        call(BIND)
            .number(ATTR_PROFILE, profile)
            .number(ATTR_FLAGS, 1)
    };
    assert_eq!(bind(lookups(3)).format, Format::RdmaCmLookup);
    for rfc4755 in [1, 2] {
        lookups(rfc4755).fails(Cause::NotInProfile, ATTR_FLAGS);
    }

    let plain = call(LISTEN).decode();
    assert!(matches!(
        plain,
        Ok(Request::Listen(Listen {
            backlog: 1024,
            deadline_ms: 60_000
        }))
    ));
    let full = call(LISTEN)
        .number(ATTR_BACKLOG, 0)
        .number(ATTR_DEADLINE_MS, 5)
        .decode();
    assert!(matches!(
        full,
        Ok(Request::Listen(Listen {
            backlog: 0,
            deadline_ms: 5
        }))
    ));
}

#[test]
fn only_rdma_cms_ports_are_shared() {
    let rdma_cm = |flags: u32| {
        call(BIND)
            .number(ATTR_PROFILE, 3)
            .number(ATTR_FLAGS, flags.into())
    };
    let space = |flags, space| rdma_cm(flags).number(ATTR_PORT_SPACE, space);
    let formats =
        [(0, 0x106), (1, 0x111), (0, 0x13f), (1, 2)].map(|it| bind(space(it.0, it.1)).format);
    assert_eq!(
        formats,
        [
            Format::RdmaCm,
            Format::RdmaCmLookup,
            Format::RdmaCmIb,
            Format::RdmaCmIpoib
        ]
    );
    for (flags, wrong) in [(1, 0x106), (0, 0x111), (0, 0), (0, 0x107)] {
        space(flags, wrong).fails(Cause::BadValue, ATTR_PORT_SPACE);
    }
    call(BIND)
        .number(ATTR_PORT_SPACE, 0x106)
        .fails(Cause::NotInProfile, ATTR_PORT_SPACE);
    for flag in [BIND_REUSEADDR, BIND_IPV4_ONLY, BIND_IPV6_ONLY] {
        call(BIND)
            .number(ATTR_FLAGS, flag.into())
            .fails(Cause::NotInProfile, ATTR_FLAGS);
    }
    assert!(bind(rdma_cm(BIND_REUSEADDR)).sharing.reuse_addr);
    rdma_cm(BIND_IPV4_ONLY | BIND_IPV6_ONLY).fails(Cause::BadValue, ATTR_FLAGS);
}

#[test]
fn a_connect_may_bring_its_qp() {
    let with = |qpn: u32, flags: u32| {
        call(CONNECT)
            .buffer(ATTR_QPNS, qpn.as_bytes())
            .number(ATTR_QP_FLAGS, flags.into())
            .number(ATTR_DEVICE, 5)
    };
    let Ok(Request::Connect(Connect {
        qps: Some((qps, 5)),
        ..
    })) = with(0, QP_VERBATIM | QP_SRQ).decode()
    else {
        panic!("no QP");
    };
    assert_eq!(
        (&*numbers(&qps), qps.srq, qps.no_flow_control),
        (&[0][..], true, false)
    );
    call(CONNECT)
        .buffer(ATTR_QPNS, 2u32.as_bytes())
        .fails(Cause::MissingAttr, ATTR_DEVICE);
    with(0, 0).fails(Cause::BadValue, ATTR_QPNS);
    with(1 << 24, QP_VERBATIM).fails(Cause::BadValue, ATTR_QPNS);
    with(2, 8).fails(Cause::Reserved, ATTR_QP_FLAGS);
}

#[test]
fn a_reject_has_one_of_two_reasons() {
    let with = |reason| call(REJECT).number(ATTR_REASON, reason);
    assert!(matches!(answer(with(35)), Answer::Reject { reason, .. } if reason.0 == 35));
    with(8).fails(Cause::BadValue, ATTR_REASON);
}

#[test]
fn methods_without_arguments() {
    assert!(matches!(
        call(QUERY).decode(),
        Ok(Request::Query { probe: false })
    ));
    assert!(matches!(
        call(DESTROY).decode(),
        Ok(Request::Destroy { keep_conns: false })
    ));
    assert!(matches!(call(NOTIFY).decode(), Ok(Request::Notify)));
    assert!(matches!(call(CLOSE).decode(), Ok(Request::Close)));
    assert!(matches!(answer(call(READY)), Answer::Ready));
}

#[test]
fn connect_has_defaults_and_each_number_goes_to_its_field() {
    type Field = fn(&Connect) -> Option<u64>;
    let fields: [(u16, Option<u64>, u64, Field); 14] = [
        (ATTR_KEY, Some(0), 9, |c| Some(c.key)),
        (ATTR_LANES, Some(1), 9, |c| Some(c.lanes.into())),
        (ATTR_FLAGS, Some(0), 1, |c| Some(c.no_wait.into())),
        (ATTR_DEADLINE_MS, Some(60_000), 9, |c| {
            Some(c.deadline_ms.into())
        }),
        (ATTR_CM_TIMEOUT, Some(19), 9, |c| {
            Some(c.options.cm_timeout.into())
        }),
        (ATTR_CM_RETRIES, Some(15), 9, |c| {
            Some(c.options.cm_retries.into())
        }),
        (ATTR_RETRY_COUNT, Some(7), 3, |c| {
            Some(c.options.retry_count.into())
        }),
        (ATTR_ACK_TIMEOUT, None, 9, |c| {
            c.options.ack_timeout.map(u64::from)
        }),
        (ATTR_TOS, None, 9, |c| c.options.tos.map(u64::from)),
        (ATTR_FLOW_LABEL, None, 9, |c| {
            c.options.flow_label.map(u64::from)
        }),
        (ATTR_MTU, None, 512, |c| c.options.mtu.map(u64::from)),
        (ATTR_RESPONDER_RESOURCES, None, 9, |c| {
            c.resources.responder_resources.map(u64::from)
        }),
        (ATTR_INITIATOR_DEPTH, None, 9, |c| {
            c.resources.initiator_depth.map(u64::from)
        }),
        (ATTR_RNR_RETRY_COUNT, None, 3, |c| {
            c.resources.rnr_retry_count.map(u64::from)
        }),
    ];
    for (given, _, value, _) in fields {
        let connect = connect(call(CONNECT).number(given, value));
        for (id, default, _, field) in fields {
            let expected = if id == given { Some(value) } else { default };
            assert_eq!(field(&connect), expected, "attribute {id}, given {given}");
        }
    }
}

#[test]
fn accept_carries_everything() {
    let caller = call(ACCEPT)
        .buffer(ATTR_QPNS, [5u32, 3].as_bytes())
        .buffer(ATTR_DATA, b"hi")
        .number(ATTR_FLAGS, 1)
        .number(ATTR_ECE_VENDOR, 2)
        .number(ATTR_ECE_OPTIONS, 3)
        .number(ATTR_INITIATOR_DEPTH, 4)
        .number(ATTR_QKEY, 5)
        .number(ATTR_KEEPALIVE_MS, 6);
    let Answer::Accept(Accept {
        qps,
        data,
        resources,
        qkey,
        keepalive_ms,
    }) = answer(caller)
    else {
        panic!("no accept");
    };
    assert_eq!(keepalive_ms, Some(6));
    assert_eq!(
        (&*numbers(&qps), qps.srq, qps.ece_vendor, qps.ece_options),
        (&[5, 3][..], true, 2, 3)
    );
    assert_eq!(
        (data.as_deref(), resources.initiator_depth, qkey),
        (Some(&b"hi"[..]), Some(4), Some(5))
    );
}

#[test]
fn private_data_keeps_its_length_up_to_the_largest_field() {
    let bytes: Vec<u8> = (1..=197).collect();
    let data = |caller: Caller| match caller.decode().unwrap() {
        Request::Connect(Connect { data, .. })
        | Request::Answer {
            answer: Answer::Accept(Accept { data, .. }) | Answer::Reject { data, .. },
            ..
        } => data,
        other => panic!("{other:?}"),
    };
    for method in [CONNECT, ACCEPT, REJECT] {
        assert!(data(call(method)).is_none());
        for len in [0, 1, 196] {
            assert_eq!(
                *data(call(method).buffer(ATTR_DATA, &bytes[..len])).unwrap(),
                bytes[..len]
            );
        }
        call(method)
            .buffer(ATTR_DATA, &bytes)
            .fails(Cause::DataTooLong, ATTR_DATA);
        call(method)
            .attr(ATTR_DATA, u32::MAX, CALL)
            .fails(Cause::DataTooLong, ATTR_DATA);
    }
}

#[test]
fn qpns_are_1_to_16_different_ordinary_ones() {
    let many: Vec<u32> = (2..19).collect();
    for method in [OFFER, ACCEPT] {
        let with = |bytes: &[u8]| call(method).buffer(ATTR_QPNS, bytes);
        for good in [&many[..1], &many[..16], &[0xff_fffe]] {
            let (Answer::Offer(qps) | Answer::Accept(Accept { qps, .. })) =
                answer(with(good.as_bytes()))
            else {
                panic!("no QPs");
            };
            assert_eq!(numbers(&qps), good);
        }
        for len in [0, 3, 5, 68] {
            with(&many.as_bytes()[..len]).fails(Cause::BadLength, ATTR_QPNS);
        }
        for bad in [
            &[0u32][..],
            &[1],
            &[5, 0xff_ffff],
            &[0x100_0005],
            &[5, 6, 5],
        ] {
            with(bad.as_bytes()).fails(Cause::BadValue, ATTR_QPNS);
        }
    }
}

#[test]
fn addresses_go_there_and_back() {
    let ip = |text: &str, zone| Host::Ip {
        addr: text.parse().unwrap(),
        zone,
    };
    let gid = Host::Gid {
        gid: [0xfe; 16],
        pkey: 0x8001,
    };
    for host in [
        Host::Any,
        ip("192.0.2.1", 0),
        ip("::1", 0),
        ip("fe80::1", 3),
        gid,
    ] {
        let addr = Addr {
            host,
            port: 0xab_cdef,
        };
        let raw = ib_accord_addr::from(addr);
        assert_eq!(
            bind(call(BIND).buffer(ATTR_LOCAL, raw.as_bytes())).local,
            addr
        );
        assert_eq!(
            connect(call(CONNECT).buffer(ATTR_PEER, raw.as_bytes())).peer,
            addr
        );
    }
    assert_eq!(
        connect(call(CONNECT).buffer(ATTR_LOCAL, ADDR.as_bytes())).local,
        ip("192.0.2.1", 0)
    );
    assert_eq!(connect(call(CONNECT)).local, Host::Any);
}

#[test]
fn bad_addresses() {
    let any = ib_accord_addr::default();
    for (method, id) in [
        (BIND, ATTR_LOCAL),
        (CONNECT, ATTR_LOCAL),
        (CONNECT, ATTR_PEER),
    ] {
        for (raw, cause) in [
            (
                ib_accord_addr {
                    reserved: 1,
                    ..ADDR
                },
                Cause::Reserved,
            ),
            (ib_accord_addr { family: 3, ..ADDR }, Cause::BadValue),
            (ib_accord_addr { pkey: 1, ..ADDR }, Cause::BadValue),
            (
                ib_accord_addr {
                    ifindex: 1 << 31,
                    ..ADDR
                },
                Cause::BadValue,
            ),
            (
                ib_accord_addr {
                    family: FAMILY_GID,
                    ifindex: 1,
                    ..ADDR
                },
                Cause::BadValue,
            ),
            (
                ib_accord_addr {
                    family: FAMILY_ANY,
                    ..ADDR
                },
                Cause::BadValue,
            ),
            (ib_accord_addr { pkey: 1, ..any }, Cause::BadValue),
            (ib_accord_addr { ifindex: 1, ..any }, Cause::BadValue),
        ] {
            call(method).buffer(id, raw.as_bytes()).fails(cause, id);
        }
        for len in [0, 31, 33] {
            call(method)
                .buffer(id, &[0; 33][..len])
                .fails(Cause::BadLength, id);
        }
    }
    let with_port = ib_accord_addr { port: 1, ..ADDR };
    call(CONNECT)
        .buffer(ATTR_LOCAL, with_port.as_bytes())
        .fails(Cause::BadValue, ATTR_LOCAL);
}
