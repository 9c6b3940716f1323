// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Calls with random damage.

use crate::caller::*;
use accord_abi::Memory;
use fastrand::Rng;
use std::collections::HashSet;

fn awkward(rng: &mut Rng) -> u64 {
    let near = [
        0,
        32,
        1 << rng.u8(..64),
        END,
        CALL + rng.u64(..0x800),
        rng.u64(..),
    ];
    rng.choice(near)
        .unwrap()
        .wrapping_add_signed(rng.i64(-2..=2))
}

fn damaged(rng: &mut Rng) -> Space {
    let mut caller = call(rng.choice(METHODS).unwrap());
    for _ in 0..rng.u8(..6) {
        let id = rng.u16(..=ATTR_DEVICE + 1);
        caller = match rng.u8(..4) {
            0 => caller.attr(id, awkward(rng) as u32, awkward(rng)),
            1 => caller.buffer(id, &[rng.u8(..3); 200][..rng.usize(..=200)]),
            _ => caller.number(id, awkward(rng)),
        };
        caller = caller.flags(rng.choice([0, 0, 0, 0, 1, 2]).unwrap());
    }
    let space = caller.space();
    for _ in 0..rng.u8(..3) {
        let at = [CALL + rng.u64(..40), ATTRS + rng.u64(..64)][rng.usize(..2)];
        space.write(at, &[awkward(rng) as u8]).unwrap();
    }
    space
}

#[test]
fn any_call_is_taken_or_refused_with_a_cause() {
    let mut seen = HashSet::new();
    for seed in 0..50_000 {
        let rng = &mut Rng::with_seed(seed);
        let space = damaged(rng);
        let mut call = space.load();
        let outcome = Request::decode(&mut call).and_then(|_| {
            call.set_number(ATTR_OUT_PORT, 1)?;
            call.set_bytes(ATTR_OUT_PORTS, &[0; 96])
        });
        call.finish(outcome.map(|()| 1)).unwrap();
        let told: ib_accord_call = space.get(CALL);
        assert_eq!(
            Cause::from_raw(told.cause),
            outcome.err().map(|error| error.cause),
            "seed {seed}"
        );
        seen.insert(told.cause);
    }
    let all = (CAUSE_NONE..=CAUSE_BAD_HANDLE).chain([CAUSE_NOT_IN_PROFILE]);
    assert_eq!(seen, all.collect());
}

/// Another thread of the caller could change a byte between two reads.
#[test]
fn no_byte_is_read_twice() {
    for method in METHODS {
        let caller = call(method).buffer(ATTR_DATA, b"data").flags(0);
        let space = caller.number(ATTR_OUT_PORT, 0).flags(0).space();
        space.decoded().set_number(ATTR_OUT_PORT, 1).unwrap();
        let mut read = HashSet::new();
        assert!(space
            .reads
            .take()
            .into_iter()
            .flatten()
            .all(|byte| read.insert(byte)));
        assert!(read.contains(&ATTRS));
    }
}
