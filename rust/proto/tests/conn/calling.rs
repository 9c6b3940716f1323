// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A connect that meets no other.

use crate::rig::*;

fn requesting() -> Rig {
    Rig::requesting(Rules::Paired, WAIT)
}

#[test]
fn comes_up_and_disconnects() {
    let mut rig = Rig::up(Rules::Paired);
    assert!(rig.conn.is_active() && !rig.conn.has_crossed() && rig.conn.holds_pair());
    assert_eq!(rig.conn.timeout(), None);
    rig.close();
    rig.close();
    rig.did(&[Disconnect]);
    rig.tells(&[]);
    assert!(!rig.conn.holds_pair());
    rig.receive(Message::Parted);
    rig.ends(End::Down(Why::Closed));
}

#[test]
fn pauses_double_up_to_a_second_while_nobody_listens() {
    let mut rig = requesting();
    for pause in [8, 16, 32, 64, 128, 256, 512, 1024, 1024, 1024] {
        rig.refused(Rej::NoListener);
        assert_eq!(rig.wait(), pause);
        rig.did(&[SendReq { echo: 0 }]);
        rig.tells(&[]);
    }
}

#[test]
fn a_timer_does_nothing_before_it_is_due() {
    let mut rig = requesting();
    rig.refused(Rej::Busy);
    let before = rig.conn.clone();
    rig.conn.expire(Instant(7), &mut rig.cm);
    assert_eq!(rig.conn, before);
    rig.did(&[]);
}

#[test]
fn no_pause_outlasts_the_deadline() {
    let mut rig = Rig::requesting(
        Rules::Paired,
        Call {
            deadline: Instant(5),
            ..WAIT
        },
    );
    rig.refused(Rej::NoListener);
    assert_eq!(rig.wait(), 5);
    rig.ends(End::Failed(Why::NoListener));
}

#[test]
fn a_deadline_that_comes_before_the_look_names_what_is_really_in_the_way() {
    for (resolution, end) in [
        (Resolution::Ready, End::Failed(Why::NoAnswer)),
        (Resolution::Taken, End::Merged),
        (Resolution::Pending, End::Failed(Why::Unresolved)),
        (Resolution::Failed, End::Failed(Why::Unresolved)),
    ] {
        let fresh = Rig::called(Rules::Paired, WAIT);
        assert_eq!(fresh.conn.obstacle(), None);
        let mut rerouted = requesting();
        rerouted.conn.reroute(rerouted.now, &mut rerouted.cm);
        for mut rig in [fresh, rerouted] {
            rig.cm.resolution = resolution;
            rig.pass_deadline();
            rig.ends(end);
        }
    }
}

#[test]
fn an_address_is_looked_for_ever_less_often() {
    for resolution in [Resolution::Pending, Resolution::Failed] {
        let mut rig = Rig::called(Rules::Paired, WAIT);
        rig.cm.resolution = resolution;
        let pauses = [(); 13].map(|()| rig.wait());
        assert_eq!(
            pauses,
            [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 1024]
        );
        rig.pass_deadline();
        rig.ends(End::Failed(Why::Unresolved));
    }
}

#[test]
fn merges_if_the_peer_turns_out_to_be_connected() {
    let mut rig = Rig::called(Rules::Paired, WAIT);
    rig.cm.resolution = Resolution::Taken;
    rig.wait();
    rig.ends(End::Merged);
}

#[test]
fn the_deadline_names_what_was_in_the_way() {
    for (message, why) in [
        (None, Why::NoAnswer),
        (Some(Message::Rej(Rej::NoListener)), Why::NoListener),
        (Some(Message::Rej(Rej::GaveUp)), Why::NoListener),
        (Some(Message::Rej(Rej::Busy)), Why::PeerBusy),
        (Some(Message::Timeout), Why::NoAnswer),
        (Some(REP), Why::Unanswered),
    ] {
        let mut rig = requesting();
        message.inspect(|&message| rig.receive(message));
        rig.pass_deadline();
        rig.ends(End::Failed(why));
    }

    let mut rig = Rig::called(Rules::Paired, WAIT);
    rig.wait();
    assert_eq!(rig.wait(), 60_000);
    rig.ends(End::Failed(Why::Unanswered));
}

#[test]
fn the_obstacle_is_remembered_while_the_next_request_is_out() {
    let mut rig = requesting();
    rig.refused(Rej::Busy);
    rig.wait();
    rig.pass_deadline();
    rig.ends(End::Failed(Why::PeerBusy));
}

#[test]
fn no_wait_ends_at_the_first_obstacle() {
    for (message, end) in [
        (Message::Rej(Rej::NoListener), End::Rejected(Refuser::Stack)),
        (Message::Rej(Rej::Busy), End::Rejected(Refuser::Stack)),
        (Message::Rej(Rej::GaveUp), End::Rejected(Refuser::Stack)),
        (Message::Timeout, End::Failed(Why::NoAnswer)),
    ] {
        let mut rig = Rig::requesting(Rules::Paired, NO_WAIT);
        rig.receive(message);
        rig.ends(end);
    }

    let mut rig = Rig::called(Rules::Paired, NO_WAIT);
    rig.cm.resolution = Resolution::Pending;
    rig.wait();
    rig.tells(&[]);
    rig.cm.resolution = Resolution::Failed;
    rig.wait();
    rig.ends(End::Failed(Why::Unresolved));
}

#[test]
fn a_final_refusal_ends_even_a_connect_that_waits() {
    for (message, refuser) in [
        (
            Message::Rej(Rej::Final(Refuser::Application)),
            Refuser::Application,
        ),
        (Message::Rej(Rej::Final(Refuser::Stack)), Refuser::Stack),
        (Message::BadRep, Refuser::Stack),
    ] {
        let mut rig = requesting();
        rig.receive(message);
        rig.ends(End::Rejected(refuser));
    }
}

#[test]
fn silence_or_a_stale_qpn_is_followed_by_a_new_id_and_new_qps() {
    for (message, did) in [
        (Message::Timeout, &[ForgetPath, Release][..]),
        (Message::Rej(Rej::Stale), &[Release]),
    ] {
        let mut rig = requesting();
        let first = rig.conn.exchange();
        rig.receive(message);
        rig.did(did);
        assert_eq!(rig.wait(), 8);
        rig.tells(&[Event::NeedQp]);
        assert_eq!(rig.answer(first, Answer::Offer), Err(BadAnswer::Superseded));
    }
}

#[test]
fn a_slow_answer_to_the_reply_is_covered_by_an_mra() {
    let mut rig = requesting();
    rig.receive(REP);
    assert_eq!(rig.wait(), PATIENCE.0);
    rig.did(&[PrepareMra]);
    assert_eq!(rig.conn.timeout(), Some(DEADLINE));
    rig.reply(Event::Replied, Answer::Ready);
    rig.tells(&[Event::Up]);
}

#[test]
fn a_wrong_answer_changes_nothing() {
    let mut rig = requesting();
    rig.receive(REP);
    let (before, exchange) = (rig.conn.clone(), rig.conn.exchange());
    assert_eq!(
        rig.answer(exchange, Answer::Offer),
        Err(BadAnswer::WrongState)
    );
    assert_eq!(
        rig.answer(exchange, Answer::Accept),
        Err(BadAnswer::WrongState)
    );
    assert_eq!(
        rig.answer(exchange + 1, Answer::Ready),
        Err(BadAnswer::Superseded)
    );
    assert_eq!(rig.conn, before);
    rig.did(&[]);
    rig.close();
    assert_eq!(
        rig.answer(exchange, Answer::Ready),
        Err(BadAnswer::Superseded)
    );
}

#[test]
fn what_cannot_be_sent_is_tried_afresh_by_a_connect_that_waits() {
    let mut rig = Rig::called(Rules::Paired, WAIT);
    rig.cm.sends_fail = true;
    for _ in 0..2 {
        rig.wait();
        rig.reply(Event::NeedQp, Answer::Offer);
    }
    rig.pass_deadline();
    rig.ends(End::Failed(Why::SendFailed));

    let mut rig = Rig::called(Rules::Paired, NO_WAIT);
    rig.cm.sends_fail = true;
    rig.wait();
    rig.reply(Event::NeedQp, Answer::Offer);
    rig.ends(End::Failed(Why::SendFailed));

    let mut rig = requesting();
    rig.receive(REP);
    rig.cm.sends_fail = true;
    rig.reply(Event::Replied, Answer::Ready);
    rig.did(&[SendRtu, Release]);
    rig.wait();
    rig.tells(&[Event::NeedQp]);
}

#[test]
fn a_cancel_only_releases_the_id() {
    let mut rig = requesting();
    rig.close();
    rig.did(&[Release]);
    rig.ends(End::Failed(Why::Closed));
}

#[test]
fn going_down_names_its_cause() {
    for (message, why) in [
        (Message::Dreq, Why::PeerClosed),
        (Message::Rej(Rej::GaveUp), Why::PeerGaveUp),
        (Message::Drep, Why::PeerRestarted),
        (Message::Gone(Why::PeerLost), Why::PeerLost),
        (Message::Timeout, Why::PeerRestarted),
    ] {
        let mut rig = Rig::up(Rules::Paired);
        rig.receive(message);
        rig.ends(End::Down(why));
    }
}

#[test]
fn removing_the_device_ends_it_once() {
    for (mut rig, end) in [
        (requesting(), End::Failed(Why::DeviceRemoved)),
        (Rig::up(Rules::Paired), End::Down(Why::DeviceRemoved)),
    ] {
        rig.conn.remove_device(&mut rig.cm);
        rig.ends(end);
        rig.conn.remove_device(&mut rig.cm);
        rig.tells(&[]);
    }
}

#[test]
fn a_smaller_mtu_is_tried_at_once_with_the_same_qps() {
    let mut rig = Rig::requesting(Rules::Plain, NO_WAIT);
    rig.refused(Rej::TooLarge);
    assert_eq!(rig.wait(), 0);
    rig.did(&[SendReq { echo: 0 }]);
    rig.tells(&[]);
}

#[test]
fn a_new_way_starts_a_new_exchange_unless_it_is_up() {
    let mut rig = Rig::requesting(Rules::Paired, WAIT);
    rig.conn.reroute(rig.now, &mut rig.cm);
    rig.did(&[Release]);
    rig.wait();
    rig.tells(&[Event::NeedQp]);

    let mut rig = Rig::up(Rules::Paired);
    rig.conn.reroute(rig.now, &mut rig.cm);
    assert_eq!(rig.conn.state(), State::Up);
}

#[test]
fn a_request_waits_for_its_turn_and_may_lose_a_crossing_meanwhile() {
    let queued = || {
        let mut rig = Rig::called(Rules::Paired, NO_WAIT);
        rig.cm.is_full = true;
        rig.wait();
        rig.reply(Event::NeedQp, Answer::Offer);
        rig.did(&[]);
        assert_eq!(rig.conn.timeout(), Some(DEADLINE));
        rig.cm.is_full = false;
        rig
    };
    let mut rig = queued();
    assert_eq!(
        rig.peer_compare(SMALLER),
        Verdict::Refuse(Refusal::WillCall)
    );
    rig.receive(Message::Turn);
    rig.did(&[SendReq { echo: 0 }]);

    let mut rig = queued();
    assert_eq!(rig.peer_compare(LARGER), Verdict::Adopt);
    rig.did(&[Release]);
    assert!(!rig.conn.has_crossed());

    let mut rig = queued();
    rig.pass_deadline();
    rig.ends(End::Failed(Why::NoAnswer));
}

#[test]
fn a_request_that_is_recalled_starts_over_even_without_waiting() {
    let mut rig = Rig::requesting(Rules::Plain, NO_WAIT);
    rig.receive(Message::Recalled);
    rig.did(&[ForgetPath, Release]);
    rig.wait();
    rig.tells(&[Event::NeedQp]);
}

#[test]
fn resting_qps_are_passed_over_sixteen_times() {
    let mut rig = Rig::called(Rules::Paired, WAIT);
    rig.cm.is_resting = true;
    for _ in 0..=16 {
        rig.did(&[]);
        assert_eq!(rig.wait(), 0);
        rig.reply(Event::NeedQp, Answer::Offer);
    }
    rig.did(&[SendReq { echo: 0 }]);
}

fn keeping_its_qp(call: Call) -> Rig {
    let mut rig = Rig::called(Rules::Plain, call);
    rig.conn.keep_qp();
    rig.cm.is_resting = true;
    rig.wait();
    rig.reply(Event::NeedQp, Answer::Offer);
    rig.did(&[SendReq { echo: 0 }]);
    rig
}

#[test]
fn one_qp_serves_until_the_peer_has_answered() {
    let mut rig = keeping_its_qp(WAIT);
    rig.receive(Message::Recalled);
    rig.wait();
    rig.reply(Event::NeedQp, Answer::Offer);
    assert_eq!(rig.conn.timeout(), Some(DEADLINE));
    rig.receive(REP);
    rig.refused(Rej::GaveUp);
    rig.ends(End::Failed(Why::PeerGaveUp));
}

#[test]
fn an_mra_lifts_the_deadline_only_with_one_qp() {
    let (mut one, mut any) = (keeping_its_qp(NO_WAIT), requesting());
    one.conn.acknowledge();
    any.conn.acknowledge();
    assert_eq!(
        (one.conn.timeout(), any.conn.timeout()),
        (None, Some(DEADLINE))
    );
    one.receive(Message::Timeout);
    one.ends(End::Failed(Why::NoAnswer));
}

#[test]
fn one_qp_that_is_stale_is_rejected() {
    let mut rig = keeping_its_qp(NO_WAIT);
    rig.refused(Rej::Stale);
    rig.ends(End::Rejected(Refuser::Stack));
}
