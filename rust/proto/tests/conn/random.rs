// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Inputs in any order, also those that no well-behaved peer or CM gives.

use crate::rig::*;
use fastrand::Rng;

fn message(rng: &mut Rng) -> Message {
    let rejs = [
        Rej::NoListener,
        Rej::Busy,
        Rej::Stale,
        Rej::GaveUp,
        Rej::Refusal(Refusal::Crossed),
        Rej::Refusal(Refusal::WillCall),
        Rej::Refusal(Refusal::Challenge(rng.u64(..))),
        Rej::MaybeCrossed,
        Rej::Final(Refuser::Stack),
    ];
    let rej = Message::Rej(rng.choice(rejs).unwrap());
    let rep = Message::Rep {
        crossed: rng.bool(),
        patience: Millis(rng.u32(..)),
    };
    let others = [
        Message::BadRep,
        Message::Rtu,
        Message::Dreq,
        Message::Drep,
        Message::Timeout,
        Message::Turn,
        Message::Recalled,
        Message::Gone(Why::PeerClosed),
        Message::Gone(Why::PeerLost),
        Message::Parted,
    ];
    let other = rng.choice(others).unwrap();
    rng.choice([rej, rep, other, Message::Rtu]).unwrap()
}

fn act(rig: &mut Rig, rng: &mut Rng) {
    use Resolution::*;
    rig.cm.sends_fail = rng.u8(..20) == 0;
    rig.cm.is_full = rng.u8(..10) == 0;
    rig.cm.is_resting = rng.u8(..20) == 0;
    rig.cm.resolution = rng.choice([Ready, Ready, Ready, Pending, Failed]).unwrap();
    match rng.u8(..40) {
        0 => rig.close(),
        1 => rig.conn.notify(&mut rig.cm),
        2 if rig.conn.holds_pair() => _ = rig.conn.call(WAIT),
        3 => _ = rig.answer(rig.conn.exchange(), Answer::Reject),
        4..8 if rig.conn.holds_pair() => {
            let request = Request {
                outranks: rng.bool(),
                ..LARGER
            };
            if let (Verdict::Refuse(Refusal::Challenge(echo)), true) =
                (rig.peer_compare(request), rng.bool())
            {
                let _ = rig.peer_compare(Request { echo, ..request });
            }
        }
        8..14 if rig.conn.timeout().is_some_and(|due| due < DEADLINE) => _ = rig.wait(),
        14..26 if rig.cm.has_id => rig.receive(message(rng)),
        _ if rig.conn.is_known() => {
            let answer = rng
                .choice([Answer::Offer, Answer::Accept, Answer::Ready])
                .unwrap();
            let _ = rig.answer(rig.conn.exchange(), answer);
        }
        _ => (),
    }
}

/// The rig itself asserts that ids are used, parked and adopted properly.
#[test]
fn every_run_has_one_outcome_and_leaves_no_id() {
    let mut ups = 0;
    for seed in 0..20_000 {
        let rng = &mut Rng::with_seed(seed);
        let rules = rng
            .choice([Rules::Paired, Rules::Rfc4755, Rules::Plain, Rules::Lookup])
            .unwrap();
        let mut rig = match rng.u8(..3) {
            0 => Rig::requested(rules),
            1 => Rig::called(rules, WAIT),
            _ => Rig::called(rules, NO_WAIT),
        };
        let mut events = Vec::new();
        for _ in 0..rng.u8(..60) {
            act(&mut rig, rng);
            events.extend(rng.bool().then(|| rig.read()).flatten());
        }
        rig.conn.remove_device(&mut rig.cm);
        events.extend(std::iter::from_fn(|| rig.read()).take(4));
        assert!(
            rig.conn.is_finished() && !rig.cm.has_id && !rig.cm.has_parked,
            "seed {seed}"
        );

        let outcome = events
            .iter()
            .position(|event| matches!(event, Event::Up | Event::End(_)));
        match events[outcome.unwrap_or(0)..] {
            [] => assert!(!rig.conn.is_known(), "seed {seed}"),
            [Event::Up, Event::End(End::Down(_))] => ups += 1,
            [Event::End(end)] if !matches!(end, End::Down(_)) => (),
            _ => panic!("seed {seed}: {events:?}"),
        }
    }
    assert!(ups > 1000, "{ups}");
}
