// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The wire formats, against literal bytes and at the edges of their room.

use accord_proto::{
    conn::{Refusal, Refuser, Rej},
    wire::{
        Digest, Format, Format::*, Kind, Names, Reason, Reject, Reply, Request, Sender, SidrStatus,
    },
    Qpn, Qpns, MAX_LANES,
};
use std::net::IpAddr;

const FORMATS: [Format; 6] = [
    Native,
    NativeLookup,
    Rfc4755,
    Rfc4755Linux,
    RdmaCm,
    RdmaCmLookup,
];
const PRIMARY: Qpn = Qpn::new(0xa0_0000);
const BY_APPLICATION: Rej = Rej::Final(Refuser::Application);
const BY_STACK: Rej = Rej::Final(Refuser::Stack);

const PORT: Sender = Sender {
    port: 0x1234,
    recv_mtu: 0,
};
const UD_QP: Sender = Sender {
    port: 0x12_3456,
    recv_mtu: 65524,
};
/// RFC 4755, section 6: a reserved byte, the UD QPN and the receive MTU.
const UD_QP_BYTES: &str = "00 123456 0000fff4";

fn hex(text: &str) -> Vec<u8> {
    let digits = text.replace(' ', "");
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    (0..digits.len()).step_by(2).map(byte).collect()
}

/// The size of the private data field, from `include/rdma/ib_cm.h`.
fn field_size(format: Format, kind: Kind) -> usize {
    match (kind, matches!(format, NativeLookup | RdmaCmLookup)) {
        (Kind::Request, false) => 92,
        (Kind::Reply, false) => 196,
        (Kind::Reject, false) => 148,
        (Kind::Request, true) => 216,
        (_, true) => 136,
    }
}

fn padded(bytes: &[u8], size: usize) -> Vec<u8> {
    assert!(bytes.len() <= size);
    [bytes, &vec![0; size - bytes.len()]].concat()
}

fn qpns(lanes: usize) -> Qpns {
    (0..lanes as u32)
        .map(|lane| Qpn::new(PRIMARY.get() + lane))
        .collect()
}

fn ips(source: &str, destination: &str) -> Option<(IpAddr, IpAddr)> {
    Some((source.parse().unwrap(), destination.parse().unwrap()))
}

/// Checks both directions.
fn request_is(format: Format, request: Request<'_>, bytes: &str) {
    assert_eq!(*format.encode_request(&request).unwrap(), hex(bytes));
    assert_eq!(format.decode_request(PRIMARY, &hex(bytes)), Some(request));
}

#[test]
fn service_ids() {
    for (format, port, id) in [
        (Native, 0x1234, 0x1102_4143_0000_1234),
        (NativeLookup, 0x1234, 0x1102_4143_0001_1234),
        // RFC 4755, section 3.5: the IETF's block, type 0, three reserved bytes and the QPN.
        (Rfc4755, 0xab_cdef, 0x0100_0000_00ab_cdef),
        (Rfc4755Linux, 0xab_cdef, 0x1000_0000_00ab_cdef),
        // RDMA_PS_TCP and RDMA_PS_UDP, above the port.
        (RdmaCm, 7471, 0x0106_1d2f),
        (RdmaCmLookup, 7471, 0x0111_1d2f),
        (RdmaCmIb, 7471, 0x013f_1d2f),
        (RdmaCmIpoib, 7471, 0x0002_1d2f),
    ] {
        assert_eq!(format.service_id(port), id);
        for port in [0, port, format.max_port()] {
            let id = format.service_id(port);
            assert_eq!(Format::of_service_id(id), Some((format, port)));
        }
    }
    for foreign in [
        0,
        0x0140_0001,
        0x0100_0000_0100_0000,
        0x1102_4143_0002_0000,
        u64::MAX,
    ] {
        assert_eq!(Format::of_service_id(foreign), None, "{foreign:#x}");
    }
}

#[test]
fn native_request() {
    let request = Request {
        sender: PORT,
        key: 0x0102_0304_0506_0708,
        echo: 0x8182_8384_8586_8788,
        qpns: qpns(3),
        data: b"hi",
        ..Request::default()
    };
    let bytes = "01 00 02 03 1234 0000 0102030405060708 8182838485868788 00000000 \
                 a00001 a00002 6869";
    request_is(Native, request, bytes);
}

#[test]
fn native_lookup() {
    let request = Request {
        sender: PORT,
        gid: [0xfe; 16],
        data: b"hi",
        ..Request::default()
    };
    let bytes = "01 00 02 00 1234 0000 fefefefefefefefefefefefefefefefe 6869";
    request_is(NativeLookup, request, bytes);
}

fn digest(address: &str) -> Digest {
    Digest::of(address.parse().unwrap())
}

fn naming<'a>(from: &str, to: &str, data: &'a [u8]) -> Request<'a> {
    Request {
        sender: PORT,
        qpns: qpns(1),
        names: Some(Names {
            to: digest(to).tag(),
            from: digest(from),
            is_home: true,
        }),
        ips: ips(from, to),
        data,
        ..Request::default()
    }
}

#[test]
fn native_names_both_ends_on_infiniband() {
    // 0xc0000202 leaves 0x2602 by 1,048,573.
    let bytes = "01 07 02 01 1234 2603 0000000000000000 0000000000000000 c0000201 \
                 6869 c0000201 c0000202";
    request_is(Native, naming("192.0.2.1", "192.0.2.2", b"hi"), bytes);
    // 2³² leaves 5 by 4,294,967,291.
    let bytes = "01 fb 00 01 1234 0001 0000000000000000 0000000000000000 00000006 \
                 00000000000000000000000100000001 000000000000000000000000000f0000";
    request_is(Native, naming("::1:0:1", "::f:0", b""), bytes);
}

/// A reader that knows nothing of names finds the data where it always was.
#[test]
fn the_addresses_in_full_give_way_to_data() {
    let bytes = [7; 192];
    for (format, header) in [(Native, 28), (NativeLookup, 24)] {
        let room = format.room(Kind::Request, 1);
        for (from, to, size) in [("10.0.0.1", "10.0.0.2", 8), ("fd00::1", "fd00::2", 32)] {
            for length in [0, room - size, room - size + 1, room] {
                let sent = naming(from, to, &bytes[..length]);
                let field = format.encode_request(&sent).unwrap();
                assert_eq!(
                    (field[2].into(), &field[header..][..length]),
                    (length, sent.data)
                );
                let got = format.decode_request(PRIMARY, &field).unwrap();
                assert_eq!(got.ips, sent.ips.filter(|_| length + size <= room));
                assert_eq!(got.names.unwrap().to, digest(to).tag());
            }
        }
    }
}

#[test]
fn addresses_that_are_close_have_different_tags() {
    let (v4, v6) = (0x0a00_0000u32, 0xfd00u128 << 112);
    let close = |n: u32| -> [IpAddr; 2] {
        [
            (v4 + n).to_be_bytes().into(),
            (v6 + u128::from(n)).to_be_bytes().into(),
        ]
    };
    for family in [0, 1] {
        let mut seen = vec![false; 1 << 20];
        for tag in (0..1 << 19).map(|n| Digest::of(close(n)[family]).tag()) {
            assert!(tag != 0 && !std::mem::replace(&mut seen[tag as usize], true));
        }
    }
}

#[test]
fn a_native_reply_tells_its_home_and_mtu() {
    let reply = Reply {
        is_home: true,
        mtu: 3,
        qpns: qpns(1),
        ..Reply::default()
    };
    let bytes = hex("01 32 00 01");
    assert_eq!(*NativeLookup.encode_reply(&reply).unwrap(), bytes);
    assert_eq!(NativeLookup.decode_reply(PRIMARY, &bytes), Some(reply));
}

#[test]
fn a_reject_of_vendor_options_keeps_its_data() {
    let field = padded(b"not these", 148);
    let decode = |format: Format| format.decode_reject(Reason(35), &field, false);
    assert_eq!(decode(RdmaCm), (BY_APPLICATION, &field[..]));
    assert_eq!(decode(Native), (BY_STACK, &[][..]));
}

#[test]
fn native_reply() {
    for (crossed, bytes) in [
        (false, "01 00 02 02 a00001 6869"),
        (true, "01 01 02 02 a00001 6869"),
    ] {
        let reply = Reply {
            crossed,
            qpns: qpns(2),
            data: b"hi",
            ..Reply::default()
        };
        assert_eq!(*Native.encode_reply(&reply).unwrap(), hex(bytes));
        assert_eq!(Native.decode_reply(PRIMARY, &hex(bytes)), Some(reply));
    }
}

#[test]
fn native_rejects() {
    for (refusal, bytes) in [
        (Refusal::Crossed, "01 02 00 00"),
        (Refusal::WillCall, "01 03 00 00"),
        (
            Refusal::Challenge(0x8102_0304_0506_0708),
            "01 04 08 00 8102030405060708",
        ),
    ] {
        let encoded = Native.encode_reject(PORT, Reject::Refusal(refusal));
        assert_eq!(*encoded.unwrap(), hex(bytes));
        let field = padded(&hex(bytes), 148);
        let decoded = Native.decode_reject(Reason::CONSUMER, &field, false);
        assert_eq!(decoded, (Rej::Refusal(refusal), &[][..]));
    }
    let encoded = Native.encode_reject(PORT, Reject::Application(b"no"));
    assert_eq!(*encoded.unwrap(), hex("01 01 02 00 6e6f"));
}

#[test]
fn native_ignores_unknown_flags_and_reserved_bytes() {
    let plain = hex("01 00 00 01 1234 0000 0000000000000001 0000000000000002 00000000");
    let later = hex("01 fe 00 01 1234 ffff 0000000000000001 0000000000000002 ffffffff");
    let request = Native.decode_request(PRIMARY, &plain).unwrap();
    assert_eq!(Native.decode_request(PRIMARY, &later), Some(request));
    assert!(
        !Native
            .decode_reply(PRIMARY, &hex("01 fe 00 01"))
            .unwrap()
            .crossed
    );
}

#[test]
fn native_refuses_a_bad_opening() {
    for (why, opening) in [
        ("no version", "00 00 00 01"),
        ("a later version", "02 00 00 01"),
        ("no lanes", "01 00 00 00"),
        ("17 lanes", "01 00 00 11"),
        ("data beyond the field", "01 00 c1 01"),
    ] {
        let (request, reply) = (padded(&hex(opening), 92), padded(&hex(opening), 196));
        assert_eq!(Native.decode_request(PRIMARY, &request), None, "{why}");
        assert_eq!(Native.decode_reply(PRIMARY, &reply), None, "{why}");
    }
}

#[test]
fn a_native_reject_that_makes_no_sense_is_the_stacks() {
    for bytes in [
        "02 01 00 00",
        "01 05 00 00",
        "01 01 91 00",
        "01 04 08 00",
        "01 04 07 00 ff",
    ] {
        let field = padded(&hex(bytes), 148);
        let decoded = Native.decode_reject(Reason::CONSUMER, &field, false);
        assert_eq!(decoded, (BY_STACK, &[][..]), "{bytes}");
    }
}

#[test]
fn every_rfc4755_message_opens_with_qpn_and_mtu() {
    let (sender, qpns, header) = (UD_QP, qpns(1), hex(UD_QP_BYTES));
    for format in [Rfc4755, Rfc4755Linux] {
        request_is(
            format,
            Request {
                sender,
                qpns,
                ..Request::default()
            },
            UD_QP_BYTES,
        );
        let reply = Reply {
            sender,
            qpns,
            ..Reply::default()
        };
        assert_eq!(*format.encode_reply(&reply).unwrap(), header);
        assert_eq!(format.decode_reply(PRIMARY, &header), Some(reply));
        assert_eq!(*format.encode_bare(sender), header);
        for reject in [Reject::Refusal(Refusal::Crossed), Reject::Application(&[])] {
            assert_eq!(*format.encode_reject(sender, reject).unwrap(), header);
        }
        let reserved_set = hex("ff 123456 0000fff4");
        assert_eq!(
            format
                .decode_request(PRIMARY, &reserved_set)
                .unwrap()
                .sender,
            sender
        );
    }
    assert!(Native.encode_bare(PORT).is_empty() && RdmaCm.encode_bare(PORT).is_empty());
}

#[test]
fn only_a_bare_rfc4755_reject_from_the_larger_side_may_be_a_crossing() {
    let meaning = |bytes: &str, outranked| {
        let field = padded(&hex(bytes), 148);
        Rfc4755.decode_reject(Reason::CONSUMER, &field, outranked).0
    };
    assert_eq!(meaning(UD_QP_BYTES, true), Rej::MaybeCrossed);
    assert_eq!(meaning(UD_QP_BYTES, false), BY_APPLICATION);
    assert_eq!(meaning("00 123456 0000fff4 0001", true), BY_APPLICATION);
}

/// `struct cma_hdr`: version, IP version in the high nibble, port, source and destination.
#[test]
fn rdma_cm_header() {
    let v4 = "00 40 1234 000000000000000000000000c0000201 000000000000000000000000c0000202 6869";
    let v6 = "00 60 1234 20010db8000000000000000000000001 20010db8000000000000000000000002 6869";
    let request = |ips| Request {
        sender: PORT,
        qpns: qpns(1),
        ips,
        data: b"hi",
        ..Request::default()
    };
    for format in [RdmaCm, RdmaCmLookup] {
        request_is(format, request(ips("192.0.2.1", "192.0.2.2")), v4);
        request_is(format, request(ips("2001:db8::1", "2001:db8::2")), v6);
        for unusable in [None, ips("192.0.2.1", "2001:db8::2")] {
            assert!(format.encode_request(&request(unusable)).is_none());
        }
        let half_mapped = "00 60 1234 00000000000000000000ffffc0000201 20010db8";
        for bad in ["01 40", "00 50", "00 04", half_mapped] {
            assert_eq!(format.decode_request(PRIMARY, &padded(&hex(bad), 92)), None);
        }
    }
}

#[test]
fn a_port_that_does_not_fit_is_not_encoded() {
    let request = Request {
        sender: Sender {
            port: 0x1_0000,
            ..PORT
        },
        qpns: qpns(1),
        ips: ips("::1", "::2"),
        ..Request::default()
    };
    for format in [Native, NativeLookup, RdmaCm, RdmaCmLookup] {
        assert!(format.encode_request(&request).is_none(), "{format:?}");
    }
}

#[test]
fn reasons_and_statuses() {
    for format in FORMATS {
        for (reason, meaning) in [
            (3, Rej::Busy),
            (4, Rej::GaveUp),
            (8, Rej::NoListener),
            (10, Rej::Stale),
            (5, BY_STACK),
            (26, BY_STACK),
        ] {
            let decoded = format.decode_reject(Reason(reason), &[1; 148], true);
            assert_eq!(decoded, (meaning, &[][..]));
        }
        // What ib_cm sends when an id is destroyed. Under rdma_cm an application sends it too.
        let (meaning, _) = format.decode_reject(Reason(28), &[0; 148], true);
        assert_eq!(
            meaning,
            if format.is_rdma_cm() {
                BY_APPLICATION
            } else {
                Rej::GaveUp
            }
        );
    }
    for (reason, status, meaning) in [
        (Reason::INVALID_SERVICE_ID, 1, Rej::NoListener),
        (Reason::CONSUMER, 2, BY_APPLICATION),
        (Reason::NO_RESOURCES, 3, Rej::Busy),
        (Reason::UNSUPPORTED, 5, BY_STACK),
    ] {
        assert_eq!(SidrStatus::from(reason), SidrStatus(status));
        assert_eq!(
            RdmaCmLookup
                .decode_lookup_refusal(SidrStatus(status), &[0; 136])
                .0,
            meaning
        );
    }
}

#[test]
fn room() {
    for (format, lanes, room) in [
        (Native, 1, [64, 192, 144]),
        (Native, 2, [61, 189, 144]),
        (Native, 16, [19, 147, 144]),
        (NativeLookup, 1, [192, 132, 132]),
        (Rfc4755, 1, [84, 188, 140]),
        (Rfc4755Linux, 1, [84, 188, 140]),
        (RdmaCm, 1, [56, 196, 148]),
        (RdmaCmLookup, 1, [180, 136, 136]),
    ] {
        let kinds = [Kind::Request, Kind::Reply, Kind::Reject];
        assert_eq!(
            kinds.map(|kind| format.room(kind, lanes)),
            room,
            "{format:?}"
        );
    }
}

/// Sends `data` in a message, and returns what the peer's application gets.
fn carry(format: Format, kind: Kind, lanes: usize, data: &[u8]) -> Option<Vec<u8>> {
    let (sender, qpns, ips) = (PORT, qpns(lanes), ips("::1", "::2"));
    let encoded = match kind {
        Kind::Request => format.encode_request(&Request {
            sender,
            qpns,
            ips,
            data,
            ..Request::default()
        }),
        Kind::Reply => format.encode_reply(&Reply {
            sender,
            qpns,
            data,
            ..Reply::default()
        }),
        Kind::Reject => format.encode_reject(sender, Reject::Application(data)),
    };
    let field = padded(&encoded?, field_size(format, kind));
    let data = match kind {
        Kind::Request => {
            let request = format.decode_request(PRIMARY, &field).unwrap();
            assert!(request.qpns == qpns || format == NativeLookup);
            request.data
        }
        Kind::Reply => {
            let reply = format.decode_reply(PRIMARY, &field).unwrap();
            assert_eq!(reply.qpns, qpns);
            reply.data
        }
        Kind::Reject => {
            let (meaning, data) = match format.is_lookup() {
                true => format.decode_lookup_refusal(SidrStatus::REJECT, &field),
                false => format.decode_reject(Reason::CONSUMER, &field, false),
            };
            assert_eq!(meaning, BY_APPLICATION);
            data
        }
    };
    Some(data.to_vec())
}

#[test]
fn data_fits_up_to_the_room_and_no_further() {
    let bytes: Vec<u8> = (1..=255).cycle().take(300).collect();
    let lanes = |format| 1..=if format == Native { MAX_LANES } else { 1 };
    let shapes = FORMATS
        .into_iter()
        .flat_map(|format| lanes(format).map(move |n| (format, n)));
    for (format, lanes) in shapes {
        for kind in [Kind::Request, Kind::Reply, Kind::Reject] {
            let room = format.room(kind, lanes);
            for len in [0, 1, room, room + 1, 256, 300] {
                // Only our own formats carry the length.
                let size = if matches!(format, Native | NativeLookup) {
                    len
                } else {
                    room
                };
                let expected = (len <= room).then(|| padded(&bytes[..len], size));
                let carried = carry(format, kind, lanes, &bytes[..len]);
                assert_eq!(
                    carried, expected,
                    "{format:?} {kind:?}, {lanes} lanes, {len} bytes"
                );
            }
        }
    }
}
