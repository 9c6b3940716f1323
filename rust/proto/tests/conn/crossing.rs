// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A request that meets a connection with its sender.

use crate::rig::*;

fn challenge(rig: &mut Rig, request: Request) -> u64 {
    match rig.peer_compare(request) {
        Verdict::Refuse(Refusal::Challenge(nonce)) => nonce,
        verdict => panic!("{verdict:?} is no challenge"),
    }
}

#[test]
fn the_loser_parks_its_id_and_accepts() {
    let mut rig = Rig::requesting(Rules::Paired, WAIT);
    assert_eq!(rig.peer_compare(LARGER), Verdict::Adopt);
    rig.reply(Event::Called, Answer::Accept);
    rig.receive(Message::Rtu);
    rig.did(&[Park, SendRep { crossed: true }, ReleaseParked]);
    rig.tells(&[Event::Up]);
    assert!(rig.conn.has_crossed() && !rig.conn.is_active());
}

#[test]
fn the_winner_refuses_and_takes_the_replys_word() {
    for (rules, crossed, expected) in [
        (Rules::Paired, true, true),
        (Rules::Paired, false, false),
        (Rules::Rfc4755, false, true),
    ] {
        let mut rig = Rig::requesting(rules, WAIT);
        assert_eq!(rig.peer_compare(SMALLER), Verdict::Refuse(Refusal::Crossed));
        rig.receive(Message::Rep {
            crossed,
            patience: PATIENCE,
        });
        assert_eq!(rig.conn.has_crossed(), expected);
    }
}

#[test]
fn a_request_that_comes_before_ours_is_out_is_no_crossing() {
    let mut rig = Rig::called(Rules::Paired, WAIT);
    rig.wait();
    rig.tells(&[Event::NeedQp]);
    let overtaken = rig.conn.exchange();
    assert_eq!(rig.peer_compare(SMALLER), Verdict::Adopt);
    assert_eq!(
        rig.answer(overtaken, Answer::Offer),
        Err(BadAnswer::Superseded)
    );
    rig.reply(Event::Called, Answer::Accept);
    rig.did(&[SendRep { crossed: false }]);
}

#[test]
fn a_loser_that_hears_the_reject_first_waits_for_the_request() {
    let mut rig = Rig::requesting(Rules::Paired, NO_WAIT);
    rig.refused(Rej::Refusal(Refusal::Crossed));
    assert_eq!(rig.conn.timeout(), Some(Instant(1024)));
    assert_eq!(rig.peer_compare(LARGER), Verdict::Adopt);
    rig.reply(Event::Called, Answer::Accept);
    rig.did(&[Release, SendRep { crossed: true }]);
}

#[test]
fn a_winner_in_a_pause_asks_again_at_once() {
    let mut rig = Rig::requesting(Rules::Paired, WAIT);
    rig.refused(Rej::NoListener);
    assert_eq!(
        rig.peer_compare(SMALLER),
        Verdict::Refuse(Refusal::WillCall)
    );
    assert_eq!(rig.wait(), 0);
    rig.did(&[SendReq { echo: 0 }]);
}

#[test]
fn a_cancelled_loser_does_not_refuse() {
    let mut rig = Rig::requesting(Rules::Paired, WAIT);
    assert_eq!(rig.peer_compare(LARGER), Verdict::Adopt);
    rig.tells(&[Event::Called]);
    rig.close();
    rig.did(&[Park, Release, ReleaseParked]);
}

#[test]
fn only_the_echo_of_its_challenge_ends_a_connection() {
    let mut rig = Rig::up(Rules::Paired);
    let nonce = challenge(&mut rig, LARGER);
    assert_eq!(
        challenge(
            &mut rig,
            Request {
                echo: nonce ^ 1,
                ..LARGER
            }
        ),
        nonce
    );
    assert_eq!(rig.conn.state(), State::Up);
    assert_eq!(
        rig.peer_compare(Request {
            echo: nonce,
            ..SMALLER
        }),
        Verdict::Pass
    );
    rig.ends(End::Down(Why::PeerRestarted));
}

#[test]
fn an_echo_replaces_one_unfinished_exchange() {
    let mut rig = Rig::requesting(Rules::Paired, WAIT);
    rig.receive(REP);
    let echo = challenge(&mut rig, SMALLER);
    assert_eq!(
        rig.peer_compare(Request { echo, ..SMALLER }),
        Verdict::Adopt
    );
    rig.tells(&[Event::Called]);
    assert_ne!(challenge(&mut rig, Request { echo, ..SMALLER }), echo);
}

#[test]
fn the_first_challenge_is_answered_at_once_and_later_ones_after_a_pause() {
    let mut rig = Rig::requesting(Rules::Paired, NO_WAIT);
    for (echo, pause) in [(71, 0), (72, 8), (73, 16)] {
        rig.refused(Rej::Refusal(Refusal::Challenge(echo)));
        assert_eq!(rig.wait(), pause);
        rig.did(&[SendReq { echo }]);
    }
}

#[test]
fn rfc4755_never_challenges() {
    let mut rig = Rig::requesting(Rules::Rfc4755, WAIT);
    rig.receive(REP);
    assert_eq!(rig.peer_compare(SMALLER), Verdict::Refuse(Refusal::Crossed));
    assert_eq!(rig.peer_compare(LARGER), Verdict::Pass);
    assert_eq!(rig.conn.state(), State::Replied);
}

#[test]
fn the_fourth_bare_rfc4755_reject_is_believed() {
    let mut rig = Rig::requesting(Rules::Rfc4755, WAIT);
    for _ in 0..3 {
        rig.refused(Rej::MaybeCrossed);
        assert_eq!(rig.wait(), 1024);
        rig.did(&[SendReq { echo: 0 }]);
    }
    rig.refused(Rej::MaybeCrossed);
    rig.ends(End::Rejected(Refuser::Application));
}

#[test]
fn a_clash_of_guid_and_qpn_skips_an_offer_and_ends_in_the_end() {
    let mut rig = Rig::requesting(Rules::Paired, WAIT);
    for round in 0..4 {
        assert_eq!(rig.peer_compare(LARGER), Verdict::Adopt);
        rig.reply(Event::Called, Answer::Accept);
        rig.refused(Rej::SameGuid);
        rig.did(&[Park, SendRep { crossed: true }, Release, ReleaseParked]);
        if round < 3 {
            for did in [&[][..], &[SendReq { echo: 0 }]] {
                rig.wait();
                rig.reply(Event::NeedQp, Answer::Offer);
                rig.did(did);
            }
        }
    }
    rig.ends(End::Failed(Why::SameGuid));
}
