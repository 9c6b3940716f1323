// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the application reads and does.

use super::{Call, CmOps, Conn, End, Event, Origin, Rules, SendFailed, State, Why};
use crate::Instant;

/// How many QPs a connection passes over for resting, before it takes the risk.
const MAX_PASSES: u8 = 16;

/// The answer to a prompt. The owner holds what goes with it: QPs and private data.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Answer {
    /// Request, with these QPs.
    Offer,
    /// Reply, with these QPs. They must not be ones that an earlier exchange named.
    Accept,
    /// The QPs offered are ready to send.
    Ready,
    /// Refuse the peer's request or reply.
    Reject,
}

/// Why an answer was not taken.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum BadAnswer {
    /// The prompt was overtaken, and another event follows.
    Superseded,
    /// No prompt that is open takes this answer.
    WrongState,
}

impl Conn {
    /// The next event. It stays the next until [`Self::consume_event`].
    pub fn event(&self) -> Option<Event> {
        if self.up_unread {
            return Some(Event::Up);
        }
        let event = match self.state {
            State::AwaitingQp => Event::NeedQp,
            State::Replied => Event::Replied,
            State::Requested if self.is_called() => Event::Called,
            State::Requested => Event::Request,
            State::Ended(end) => Event::End(end),
            _ => return None,
        };
        self.state_unread.then_some(event)
    }

    /// Notes that the application has read [`Self::event`].
    pub fn consume_event(&mut self) {
        if !core::mem::take(&mut self.up_unread) {
            self.state_unread = false;
        }
        if let Origin::Listener { seen } = &mut self.origin {
            *seen = true;
        }
    }

    /// Whether the application has been given this connection's handle.
    pub fn is_known(&self) -> bool {
        self.origin != Origin::Listener { seen: false }
    }

    /// Lets a listener's connection serve a connect to its peer, and returns whether it does.
    ///
    /// One that is called stays as it is. So does a request that the application has been shown,
    /// and has yet to accept or reject: only it may decide whether that peer gets anything.
    pub fn call(&mut self, call: Call) -> bool {
        if self.is_called() || (self.is_known() && self.state == State::Requested) {
            return false;
        }
        self.origin = Origin::Call { wait: call.wait };
        self.deadline = call.deadline;
        if self.state == State::Requested {
            self.exchange = self.exchange.wrapping_add(1);
            self.state_unread = true;
        }
        true
    }

    /// Whether [`Self::answer`] would take this answer to the prompt of `exchange`.
    pub fn check_answer(&self, exchange: u32, answer: Answer) -> Result<(), BadAnswer> {
        match (self.state, answer) {
            _ if exchange != self.exchange => Err(BadAnswer::Superseded),
            (State::Ended(_), _) => Err(BadAnswer::Superseded),
            (State::AwaitingQp, Answer::Offer)
            | (State::Requested, Answer::Accept | Answer::Reject)
            | (State::Replied, Answer::Ready | Answer::Reject) => Ok(()),
            _ => Err(BadAnswer::WrongState),
        }
    }

    /// Takes the answer to the prompt of `exchange`. An error changes nothing.
    pub fn answer(
        &mut self,
        now: Instant,
        exchange: u32,
        answer: Answer,
        cm: &mut impl CmOps,
    ) -> Result<(), BadAnswer> {
        self.check_answer(exchange, answer)?;
        match answer {
            Answer::Offer if core::mem::take(&mut self.skips_offer) => {
                self.lose_exchange(now, Why::SameGuid, cm);
            }
            Answer::Offer if self.passes_over(cm) => {
                self.enter(State::Resolving { looks: 0 });
                self.timer = now;
            }
            Answer::Offer => self.send_request(now, cm),
            Answer::Accept if self.is_called() && self.passes_over(cm) => {
                self.exchange = self.exchange.wrapping_add(1);
                self.state_unread = true;
            }
            // A listener cannot be asked twice, but this peer repeats a request that is withdrawn.
            Answer::Accept if self.rules == Rules::Paired && self.passes_over(cm) => {
                self.end(End::Failed(Why::QpnResting), cm);
            }
            Answer::Accept => match cm.send_rep(self.crossed) {
                Ok(()) if self.rules == Rules::Lookup => self.end(End::Found, cm),
                Ok(()) => self.await_rtu(now),
                Err(SendFailed) => self.lose_exchange(now, Why::SendFailed, cm),
            },
            Answer::Ready => match cm.send_rtu() {
                Ok(()) => self.come_up(cm),
                Err(SendFailed) => self.lose_exchange(now, Why::SendFailed, cm),
            },
            Answer::Reject => {
                cm.send_rej();
                self.end(End::Failed(Why::Closed), cm);
            }
        }
        Ok(())
    }

    /// A late request that names a QP would have the peer's CM end the connection that uses it.
    fn passes_over(&mut self, cm: &mut impl CmOps) -> bool {
        let passes = !self.keeps_qp && self.passes < MAX_PASSES && cm.pass_over_resting();
        self.passes += u8::from(passes);
        passes
    }

    /// Data has come on the QP, which shows that the peer has our REP.
    pub fn notify(&mut self, cm: &mut impl CmOps) {
        if self.state == State::Accepted {
            cm.notify();
        }
    }

    /// Cancels a connect, rejects a listener's request, or disconnects.
    pub fn close(&mut self, cm: &mut impl CmOps) {
        match self.state {
            State::Closing => (),
            State::Up if cm.disconnect() => self.enter(State::Closing),
            // A cancelled connect is no refusal: the peer goes on as if we had not called yet.
            State::Requested if self.is_known() && !self.is_called() => {
                cm.send_rej();
                self.abort(Why::Closed, cm);
            }
            _ => self.abort(Why::Closed, cm),
        }
    }
}
