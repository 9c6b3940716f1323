// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What holds for every method.

use crate::caller::*;

const UNKNOWN: u16 = 999;

#[test]
fn required_attributes_are_enough_and_each_is_needed() {
    for method in METHODS {
        call(method).decode().unwrap();
        for attr in call(method).attrs {
            call(method)
                .without(attr.id)
                .fails(Cause::MissingAttr, attr.id);
        }
    }
}

#[test]
fn unknown_methods() {
    let later = [
        (OBJECT_MODULE, 3),
        (OBJECT_GROUP, 4),
        (OBJECT_ROUTE, 3),
        (OBJECT_ENDPOINT, 5),
        (OBJECT_CONN, 7),
        (0xffff, 1),
    ];
    for method in later.into_iter().chain([(0, 0), (0, 1), (OBJECT_CONN, 0)]) {
        call(method).fails(Cause::UnknownMethod, 0);
    }
}

#[test]
fn reserved_fields_and_flags() {
    for method in METHODS {
        call(method)
            .edit(|call| call.reserved = 1)
            .fails(Cause::Reserved, 0);
        call(method)
            .edit(|call| call.reserved2 = 1 << 31)
            .fails(Cause::Reserved, 0);
        for bit in 2..16 {
            call(method)
                .number(UNKNOWN, 0)
                .flags(1 << bit)
                .fails(Cause::Reserved, UNKNOWN);
        }
    }
    for (method, known) in [
        (BIND, 5),
        (CONNECT, 1),
        (DESTROY, 1),
        (OFFER, 3),
        (ACCEPT, 3),
    ] {
        for bit in known..64 {
            call(method)
                .number(ATTR_FLAGS, 1 << bit)
                .fails(Cause::Reserved, ATTR_FLAGS);
        }
    }
}

#[test]
fn an_unknown_attribute_is_ignored_unless_mandatory() {
    for method in METHODS {
        let caller = call(method).attr(UNKNOWN, u32::MAX, u64::MAX);
        caller.fails(Cause::UnknownAttr, UNKNOWN);
        caller.flags(0).decode().unwrap();
    }
    call(OFFER)
        .buffer(ATTR_DATA, b"x")
        .fails(Cause::UnknownAttr, ATTR_DATA);
}

#[test]
fn an_attribute_given_twice() {
    let mut caller = call(CONNECT).number(ATTR_KEY, 1).number(ATTR_TOS, 1);
    caller.attrs.push(caller.attrs[1]);
    caller.fails(Cause::DuplicateAttr, ATTR_KEY);
}

#[test]
fn up_to_32_attributes() {
    let with = |count| {
        (0..count).fold(call(CLOSE), |caller, n| {
            caller.number(UNKNOWN + n, 0).flags(0)
        })
    };
    with(32).decode().unwrap();
    with(33).fails(Cause::TooManyAttrs, 0);
    call(CLOSE)
        .edit(|call| call.num_attrs = u16::MAX)
        .fails(Cause::TooManyAttrs, 0);
}

#[test]
fn bad_pointers() {
    for pointer in [0, END - 1, u64::MAX] {
        call(READY)
            .edit(|call| call.attrs = pointer)
            .fails(Cause::BadPointer, 0);
        call(BIND)
            .attr(ATTR_LOCAL, 32, pointer)
            .fails(Cause::BadPointer, ATTR_LOCAL);
        call(OFFER)
            .attr(ATTR_QPNS, 4, pointer)
            .fails(Cause::BadPointer, ATTR_QPNS);
        call(REJECT)
            .attr(ATTR_DATA, 2, pointer)
            .fails(Cause::BadPointer, ATTR_DATA);
        // A pointer to nothing is not followed.
        call(CLOSE)
            .edit(|call| call.attrs = pointer)
            .decode()
            .unwrap();
        call(REJECT).attr(ATTR_DATA, 0, pointer).decode().unwrap();
    }
}

#[test]
fn a_call_outside_the_callers_memory_is_not_loaded() {
    let mut space = call(CLOSE).edit(|call| call.handle = 9).space();
    assert_eq!(
        Call::load(&space, CALL - 80, 2).unwrap().handle(),
        Handle(9)
    );
    let wraps = CALL.wrapping_sub(40 * 200);
    for (calls, index) in [
        (0, 0),
        (END - 39, 0),
        (wraps, 200),
        (CALL, usize::MAX / 2 + 1),
    ] {
        assert!(
            Call::load(&space, calls, index).is_err(),
            "{calls:#x}[{index}]"
        );
    }
    // Its result could not be told.
    space.read_only = CALL..ATTRS;
    assert!(Call::load(&space, CALL, 0).is_err());
}

#[test]
fn methods_that_act_on_no_object_take_no_handle() {
    for method in METHODS {
        let caller = call(method).edit(|call| call.handle = 1);
        match method {
            QUERY | BIND | MONITOR | JOIN | RESOLVE => caller.fails(Cause::BadHandle, 0),
            _ => _ = caller.decode().unwrap(),
        }
    }
}
