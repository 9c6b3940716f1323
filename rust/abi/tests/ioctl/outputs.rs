// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What is written back.

use crate::caller::*;

const VALID: u16 = ATTR_F_MANDATORY | ATTR_F_VALID_OUTPUT;
const NUMBERS: [(Method, u16); 3] = [
    (QUERY, ATTR_OUT_VERSION),
    (BIND, ATTR_OUT_PORT),
    (CONNECT, ATTR_OUT_EXISTING),
];

#[test]
fn the_outcome_replaces_that_of_an_earlier_use() {
    for (outcome, told) in [
        (Ok(0), (0, 0, 0)),
        (Ok(77), (77, 0, 0)),
        (
            Err(Cause::BadValue.at(ATTR_MTU)),
            (0, CAUSE_BAD_VALUE, ATTR_MTU),
        ),
    ] {
        let space = call(CLOSE)
            .edit(|call| (call.result, call.cause, call.bad_attr) = (1, 2, 3))
            .space();
        space.load().finish(outcome).unwrap();
        let raw: ib_accord_call = space.get(CALL);
        assert_eq!((raw.result, raw.cause, raw.bad_attr), told);
    }
}

#[test]
fn a_number_is_valid_only_once_it_is_written() {
    for (method, id) in NUMBERS {
        let caller = call(method).number(id, 5).flags(VALID);
        let (space, last) = (caller.space(), caller.attrs.len() as u64 - 1);
        let call = space.decoded();
        assert_eq!(space.attr(last).flags, ATTR_F_MANDATORY);
        call.set_number(id, 9).unwrap();
        assert_eq!((space.attr(last).flags, space.attr(last).data), (VALID, 9));
    }
}

#[test]
fn a_number_that_cannot_be_given_fails_before_the_method_runs() {
    for (method, id) in NUMBERS {
        call(method).attr(id, 8, 0).fails(Cause::BadLength, id);
        let mut space = call(method).number(id, 0).space();
        space.read_only = ATTRS..END;
        assert_eq!(
            Request::decode(&mut space.load()).err(),
            Some(Cause::BadPointer.at(id))
        );
    }
}

#[test]
fn outputs_are_optional() {
    let mut space = call(QUERY).space();
    space.read_only = ATTRS..END;
    let call = space.decoded();
    assert_eq!(call.room(ATTR_OUT_PORTS), None);
    assert_eq!(call.set_number(ATTR_OUT_VERSION, 1), Ok(()));
    assert_eq!(call.set_bytes(ATTR_OUT_PORTS, b"abc"), Ok(()));
}

#[test]
fn a_buffer_gets_its_bytes_or_tells_the_length_needed() {
    let short = Err(Cause::BufferTooShort.at(ATTR_OUT_PORTS));
    for (bytes, outcome, flags, after) in [
        (&b""[..], Ok(()), VALID, b"....."),
        (b"ab", Ok(()), VALID, b"ab..."),
        (b"abcd", Ok(()), VALID, b"abcd."),
        (b"abcde", short, ATTR_F_MANDATORY, b"....."),
    ] {
        let mut caller = call(QUERY).buffer(ATTR_OUT_PORTS, b".....").flags(VALID);
        caller.attrs[0].len = 4;
        let space = caller.space();
        let call = space.decoded();
        assert_eq!(call.room(ATTR_OUT_PORTS), Some(4));
        assert_eq!(call.set_bytes(ATTR_OUT_PORTS, bytes), outcome);
        let attr = space.attr(0);
        assert_eq!((attr.flags, attr.len as usize), (flags, bytes.len()));
        assert_eq!(space.get::<[u8; 5]>(attr.data), *after);
    }
}

#[test]
fn a_buffer_that_cannot_be_written_is_named_and_not_valid() {
    for id in [ATTR_OUT_PORTS, ATTR_OUT_COUNTERS] {
        let space = call(QUERY).attr(id, 8, END - 1).flags(VALID).space();
        let outcome = space.decoded().set_bytes(id, &[1; 8]);
        assert_eq!(outcome, Err(Cause::BadPointer.at(id)));
        assert_eq!(space.attr(0).flags, ATTR_F_MANDATORY);
    }
}

#[test]
fn an_array_has_the_callers_stride() {
    for (stride, after) in [
        (None, b"abcd...."),
        (Some(1), b"ac......"),
        (Some(2), b"abcd...."),
        (Some(3), b"ab\0cd\0.."),
    ] {
        let mut caller = call(QUERY).buffer(ATTR_OUT_PORTS, b"........");
        if let Some(stride) = stride {
            caller = caller.number(ATTR_PORT_STRIDE, stride);
        }
        let space = caller.space();
        let outcome =
            space
                .decoded()
                .set_array(ATTR_OUT_PORTS, ATTR_PORT_STRIDE, &[*b"ab", *b"cd"]);
        let attr = space.attr(0);
        assert_eq!(
            (outcome, attr.len.into()),
            (Ok(()), 2 * stride.unwrap_or(2))
        );
        assert_eq!(space.get::<[u8; 8]>(attr.data), *after);
    }
    for id in [ATTR_PORT_STRIDE, ATTR_OBJECT_STRIDE] {
        for stride in [0, 1025] {
            call(QUERY).number(id, stride).fails(Cause::BadValue, id);
        }
    }
}
