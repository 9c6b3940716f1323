// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The event stream.

use accord_abi::{
    event::{encode_conn, split, ConnEvent},
    uapi::*,
};
use zerocopy::IntoBytes;

const FIXED: usize = 240;

fn up(lanes: usize) -> ib_accord_conn_event {
    let hdr = ib_accord_event {
        type_: EVENT_UP,
        handle: 77,
        ..Default::default()
    };
    ib_accord_conn_event {
        hdr,
        key: 5,
        lanes: lanes as u16,
        ..Default::default()
    }
}

fn encoded(lanes: usize, data: &[u8]) -> Vec<u8> {
    let mut out = vec![0xee; MAX_EVENT];
    let length = encode_conn(&mut out, up(lanes), 100.., 200.., data).unwrap();
    assert!(out.drain(length..).all(|byte| byte == 0xee));
    out
}

#[test]
fn every_shape_comes_back() {
    for lanes in 0..=MAX_LANES {
        for len in [0, 1, 7, 8, MAX_DATA] {
            let data: Vec<u8> = (1..=len as u8).collect();
            let stream = [encoded(lanes, &data), b"next".to_vec()].concat();
            let (header, bytes, rest) = split(&stream).unwrap();
            assert_eq!(
                (header.object, header.type_, header.handle),
                (OBJECT_CONN, EVENT_UP, 77)
            );
            assert_eq!(bytes.len(), (FIXED + 8 * lanes + len).next_multiple_of(8));
            assert_eq!(rest, b"next");

            let event = ConnEvent::decode(bytes).unwrap();
            assert_eq!((event.fields.key, event.data), (5, &data[..]));
            assert!(event.local_qpns().eq((100..).take(lanes)));
            assert!(event.peer_qpns().eq((200..).take(lanes)));
        }
    }
}

/// The kernel hands these bytes to user space.
#[test]
fn padding_and_unknown_qpns_are_zero() {
    let mut out = [0xee; FIXED + 24];
    assert_eq!(encode_conn(&mut out, up(2), [9], [], b"x"), Some(out.len()));
    let tail = [[9u32, 0, 0, 0].as_bytes(), b"x\0\0\0\0\0\0\0"].concat();
    assert_eq!(out[FIXED..], tail);
}

#[test]
fn one_that_does_not_fit_writes_nothing() {
    let mut out = [0xee; FIXED + 15];
    assert_eq!(encode_conn(&mut out, up(1), [9], [9], b"x"), None);
    assert_eq!(encode_conn(&mut out, up(0xffff), [9], [9], b""), None);
    assert_eq!(out, [0xee; FIXED + 15]);
}

#[test]
fn only_whole_events_are_split_off() {
    let mut event = encoded(1, b"x");
    assert!((0..event.len()).all(|len| split(&event[..len]).is_none()));
    for length in [0u32, 15] {
        event[4..8].copy_from_slice(length.as_bytes());
        assert!(split(&event).is_none());
    }
}

#[test]
fn a_later_release_may_lengthen_the_fixed_part() {
    let mut fields = up(1);
    fields.hdr.object = OBJECT_CONN;
    (fields.qpns_offset, fields.data_offset, fields.data_len) = (248, 256, 1);
    let bytes = [fields.as_bytes(), &[0xee; 8], [3u32, 4].as_bytes(), b"x"].concat();
    let event = ConnEvent::decode(&bytes).unwrap();
    assert!(event.local_qpns().eq([3]) && event.peer_qpns().eq([4]) && event.data == b"x");
}

#[test]
fn another_objects_event_is_not_a_connections() {
    let mut event = encoded(1, b"");
    event[..2].copy_from_slice(OBJECT_GROUP.as_bytes());
    assert!(split(&event).is_some() && ConnEvent::decode(&event).is_none());
}

#[test]
fn damaged_events_are_refused_or_consistent() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut decoded = 0;
    for _ in 0..20_000 {
        let mut stream = encoded(
            rng.usize(..=MAX_LANES),
            &[1; MAX_DATA][..rng.usize(..MAX_DATA)],
        );
        for _ in 0..rng.u8(1..4) {
            // Lengths and offsets are at both ends of the fixed part.
            let at = if rng.bool() {
                rng.usize(..8)
            } else {
                rng.usize(FIXED - 12..FIXED)
            };
            stream[at] = rng.u8(..);
        }
        if let Some(event) = split(&stream).and_then(|(_, bytes, _)| ConnEvent::decode(bytes)) {
            let lanes = usize::from(event.fields.lanes);
            assert_eq!(
                (event.local_qpns().count(), event.peer_qpns().count()),
                (lanes, lanes)
            );
            assert_eq!(event.data.len(), event.fields.data_len.into());
            decoded += 1;
        }
    }
    assert!((1000..19_000).contains(&decoded), "{decoded}");
}
