// SPDX-License-Identifier: GPL-2.0 OR MIT

//! UD service lookups.

use crate::rig::*;

fn asking(call: Call) -> Rig {
    let mut rig = Rig::called(Rules::Lookup, call);
    rig.wait();
    rig.did(&[SendReq { echo: 0 }]);
    rig.tells(&[]);
    assert!(!rig.conn.holds_pair());
    rig
}

#[test]
fn needs_no_qp_and_ends_with_the_answer() {
    let mut rig = asking(WAIT);
    rig.receive(REP);
    rig.did(&[Release]);
    rig.ends(End::Found);
}

#[test]
fn asks_until_somebody_answers() {
    let mut rig = asking(WAIT);
    rig.refused(Rej::NoListener);
    assert_eq!(rig.wait(), 8);
    rig.receive(Message::Timeout);
    assert_eq!(rig.wait(), 16);
    rig.did(&[
        SendReq { echo: 0 },
        ForgetPath,
        Release,
        SendReq { echo: 0 },
    ]);
    rig.receive(REP);
    rig.ends(End::Found);
}

#[test]
fn no_wait_asks_once() {
    let mut rig = asking(NO_WAIT);
    rig.refused(Rej::NoListener);
    rig.ends(End::Rejected(Refuser::Stack));
}

#[test]
fn the_answering_side_has_no_mra_and_ends_with_its_answer() {
    for (answer, did, end) in [
        (Answer::Accept, SendRep { crossed: false }, End::Found),
        (Answer::Reject, SendRej, End::Failed(Why::Closed)),
    ] {
        let mut rig = Rig::requested(Rules::Lookup);
        assert_eq!(rig.conn.timeout(), Some(DEADLINE));
        rig.reply(Event::Request, answer);
        rig.did(&[did, Release]);
        rig.ends(end);
    }
}
