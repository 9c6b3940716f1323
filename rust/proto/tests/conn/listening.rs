// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A request that comes to a listener.

use crate::rig::*;

#[test]
fn is_accepted_and_comes_up() {
    let mut rig = Rig::requested(Rules::Paired);
    assert!(rig.conn.is_backlogged() && !rig.conn.is_known());
    rig.reply(Event::Request, Answer::Accept);
    assert!(!rig.conn.is_backlogged() && rig.conn.is_known());
    rig.receive(Message::Rtu);
    rig.tells(&[Event::Up]);
    assert!(!rig.conn.is_active());
}

#[test]
fn a_slow_acceptor_is_covered_by_an_mra_until_the_deadline() {
    let mut rig = Rig::requested(Rules::Paired);
    rig.tells(&[Event::Request]);
    assert_eq!(rig.wait(), PATIENCE.0);
    rig.did(&[PrepareMra]);
    rig.wait();
    assert_eq!(rig.now, DEADLINE);
    rig.ends(End::Failed(Why::Unanswered));
}

#[test]
fn a_quick_acceptor_needs_no_mra_and_asks_after_a_late_rtu() {
    let mut rig = Rig::accepted(Rules::Paired);
    for _ in 0..2 {
        assert_eq!(rig.wait(), 1000);
        rig.did(&[Verify]);
    }
    rig.receive(Message::Gone(Why::PeerRestarted));
    rig.ends(End::Failed(Why::PeerGaveUp));

    let mut rig = Rig::accepted(Rules::Plain);
    rig.wait();
    rig.did(&[Release]);
    rig.ends(End::Failed(Why::NoAnswer));
}

#[test]
fn reject_and_close_both_refuse() {
    let (mut rejected, mut closed) = (Rig::requested(Rules::Paired), Rig::requested(Rules::Paired));
    rejected.reply(Event::Request, Answer::Reject);
    closed.tells(&[Event::Request]);
    closed.close();
    for mut rig in [rejected, closed] {
        rig.did(&[SendRej, Release]);
        rig.ends(End::Failed(Why::Closed));
    }
}

#[test]
fn one_that_is_withdrawn_unread_leaves_no_trace() {
    let mut rig = Rig::requested(Rules::Paired);
    rig.refused(Rej::GaveUp);
    rig.did(&[Release]);
    assert!(rig.conn.is_finished());
}

#[test]
fn is_never_retried() {
    for (message, end) in [
        (Message::Rej(Rej::GaveUp), End::Failed(Why::PeerGaveUp)),
        (Message::Timeout, End::Failed(Why::NoAnswer)),
        (Message::Drep, End::Failed(Why::NoAnswer)),
        (
            Message::Rej(Rej::Final(Refuser::Application)),
            End::Rejected(Refuser::Application),
        ),
        (
            Message::Rej(Rej::MaybeCrossed),
            End::Rejected(Refuser::Application),
        ),
    ] {
        let mut rig = Rig::accepted(Rules::Paired);
        rig.receive(message);
        rig.ends(end);
    }
}

#[test]
fn a_reply_that_cannot_be_sent_fails() {
    let mut rig = Rig::requested(Rules::Paired);
    rig.cm.sends_fail = true;
    rig.reply(Event::Request, Answer::Accept);
    rig.ends(End::Failed(Why::SendFailed));
}

#[test]
fn data_stands_in_for_a_lost_rtu() {
    let mut rig = Rig::accepted(Rules::Paired);
    rig.conn.notify(&mut rig.cm);
    rig.did(&[Notify]);
    rig.receive(Message::Rtu);
    rig.tells(&[Event::Up]);
    rig.conn.notify(&mut rig.cm);
    rig.did(&[]);
}

#[test]
fn a_dreq_that_overtakes_the_rtu_gives_up_and_then_down() {
    let mut rig = Rig::accepted(Rules::Paired);
    rig.receive(Message::Dreq);
    rig.tells(&[Event::Up, Event::End(End::Down(Why::PeerClosed))]);
}

#[test]
fn a_request_that_was_shown_stays_the_applications() {
    let mut rig = Rig::requested(Rules::Paired);
    rig.tells(&[Event::Request]);
    let before = rig.conn.clone();
    assert!(!rig.conn.call(WAIT));
    assert_eq!(rig.conn, before);
}

#[test]
fn a_connect_takes_over_a_request_that_is_unread() {
    let mut rig = Rig::requested(Rules::Paired);
    let old = rig.conn.exchange();
    rig.conn.call(Call {
        deadline: Instant(9000),
        ..WAIT
    });
    rig.conn.call(WAIT);
    assert_eq!(rig.conn.deadline(), Instant(9000));
    assert!(!rig.conn.is_backlogged());
    assert_eq!(rig.answer(old, Answer::Reject), Err(BadAnswer::Superseded));
    rig.reply(Event::Called, Answer::Accept);

    rig.refused(Rej::GaveUp);
    rig.wait();
    rig.tells(&[Event::NeedQp]);
}

#[test]
fn holds_the_pair_only_under_the_native_rules() {
    let holds = |rules| {
        let rigs = [
            Rig::requested(rules),
            Rig::requesting(rules, WAIT),
            Rig::up(rules),
        ];
        rigs.map(|rig| rig.conn.holds_pair())
    };
    assert_eq!(holds(Rules::Paired), [true, true, true]);
    assert_eq!(holds(Rules::Rfc4755), [false, true, false]);
    assert_eq!(holds(Rules::Plain), [false, false, false]);
}
