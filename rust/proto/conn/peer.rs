// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the peer sends.

use super::{CmOps, Conn, End, Refuser, Rules, State, Why, LONGEST_PAUSE};
use crate::{Instant, Millis};

/// How often a bare RFC 4755 reject is taken for a crossing, before it is believed.
const MAX_DOUBTS: u8 = 3;
/// How often a connect starts afresh after [`Rej::SameGuid`].
const MAX_CLASHES: u8 = 3;

/// A REQ from the peer, on a new CM id.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Request {
    /// Whether it [outranks](crate::Rank::outranks) the request that we offered QPs for.
    pub outranks: bool,
    /// The nonce that it repeats, or 0.
    pub echo: u64,
    /// How long it can wait before it needs an MRA.
    pub patience: Millis,
}

/// Why a connection turns a request away.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Refusal {
    /// Our request is out, and outranks it.
    Crossed,
    /// Our request outranks it, and is about to go again.
    WillCall,
    /// We are in an exchange with its sender already. If the request is no late copy, and the
    /// sender knows of no such exchange, it shows that by asking again with this nonce.
    Challenge(u64),
}

/// What is to become of a request.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[must_use]
pub enum Verdict {
    /// Its id is the connection's current one now.
    Adopt,
    /// Reject it, and destroy its id.
    Refuse(Refusal),
    /// Treat it as if this connection did not exist.
    Pass,
}

/// The meaning of a REJ, or of a SIDR_REP that refuses.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Rej {
    /// Nobody listens or calls there.
    NoListener,
    /// The backlog is full.
    Busy,
    /// The peer's CM knows our QPN from another exchange.
    Stale,
    /// The same, and that exchange is this one: both sides have named one GUID and QPN.
    SameGuid,
    /// The peer cannot carry the path's MTU, and the owner has lowered it.
    TooLarge,
    /// The peer has destroyed its id.
    GaveUp,
    /// The peer's connection turned our request away.
    Refusal(Refusal),
    /// RFC 4755 gives a crossing and an application's reject without data the same form.
    MaybeCrossed,
    /// A refusal that asking again would not mend.
    Final(Refuser),
}

/// What happened on the current CM id.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Message {
    /// A REP, or a SIDR_REP that accepts.
    Rep {
        /// The peer says that it had a request out.
        crossed: bool,
        /// How long it can wait before it needs an MRA.
        patience: Millis,
    },
    /// A REP that makes no sense.
    BadRep,
    /// An RTU, or the CM's confirmation of [`CmOps::notify`].
    Rtu,
    /// A REJ, or a SIDR_REP that refuses.
    Rej(Rej),
    /// A DREQ.
    Dreq,
    /// A DREP.
    Drep,
    /// The CM has stopped repeating a REQ, REP, DREQ or SIDR_REQ.
    Timeout,
    /// The request that was queued may go.
    Turn,
    /// The port needs the room that our request has, since the peer is silent.
    Recalled,
    /// A probe has shown that the peer has the exchange no longer, or the peer is lost.
    Gone(Why),
    /// The peer has heard of our disconnect, or is silent. This comes with no id.
    Parted,
}

impl Conn {
    /// Never 0, and different in each exchange, so that a late echo cannot end a later one.
    fn nonce(&self) -> u64 {
        (self.seed ^ u64::from(self.exchange)) | (1 << 63)
    }

    /// Judges a request from the peer for which this connection [holds the pair](Self::holds_pair).
    pub fn peer_compare(
        &mut self,
        now: Instant,
        request: &Request,
        cm: &mut impl CmOps,
    ) -> Verdict {
        let crossed = match self.state {
            State::Closing | State::Ended(_) => return Verdict::Pass,
            State::Resolving { .. } | State::AwaitingQp => false,

            State::Requesting if request.outranks => {
                cm.park();
                true
            }
            State::Refused { crossed } | State::Queued { crossed } if request.outranks => {
                cm.release();
                crossed
            }
            State::Requesting => {
                self.crossed = true;
                return Verdict::Refuse(Refusal::Crossed);
            }
            // To accept would be quicker, but a late copy of our request could be accepted too,
            // and then each side would wait for the other's RTU.
            State::Refused { .. } => {
                self.timer = now;
                return Verdict::Refuse(Refusal::WillCall);
            }
            State::Queued { .. } => return Verdict::Refuse(Refusal::WillCall),

            State::Replied if self.rules == Rules::Rfc4755 && !request.outranks => {
                return Verdict::Refuse(Refusal::Crossed);
            }
            _ if self.rules != Rules::Paired => return Verdict::Pass,
            _ if request.echo != self.nonce() => {
                return Verdict::Refuse(Refusal::Challenge(self.nonce()));
            }

            // The peer has heard of our exchange, and still asks: it has left that one for good.
            State::Replied | State::Requested | State::Accepted if self.is_called() => {
                cm.release();
                cm.release_parked();
                false
            }
            State::Replied | State::Requested | State::Accepted | State::Up => {
                self.abort(Why::PeerRestarted, cm);
                return Verdict::Pass;
            }
        };
        self.adopt(now, request, crossed);
        Verdict::Adopt
    }

    /// Takes what happened on the current CM id.
    pub fn receive(&mut self, now: Instant, message: Message, cm: &mut impl CmOps) {
        match (self.state, message) {
            (State::Queued { .. }, Message::Turn) => self.send_request(now, cm),
            (State::Requesting, Message::Recalled) => {
                cm.forget_path();
                self.lose_exchange(now, Why::NoAnswer, cm);
            }
            (State::Requesting, Message::Rep { .. }) if self.rules == Rules::Lookup => {
                self.end(End::Found, cm);
            }
            (State::Requesting, Message::Rep { crossed, patience }) => {
                // Where the REP can say, its word counts, so that both sides agree.
                self.crossed = crossed || (self.crossed && self.rules == Rules::Rfc4755);
                self.acknowledge();
                self.enter(State::Replied);
                self.timer = now.after(patience);
            }
            (State::Requesting, Message::BadRep) => self.end(End::Rejected(Refuser::Stack), cm),
            (State::Requesting, Message::Rej(rej)) => self.request_refused(now, rej, cm),
            (State::Requesting, Message::Timeout) => {
                cm.forget_path();
                if self.waits() {
                    self.lose_exchange(now, Why::NoAnswer, cm);
                } else {
                    self.end(End::Failed(Why::NoAnswer), cm);
                }
            }

            (State::Accepted, Message::Rtu) => self.come_up(cm),
            // The RTU was lost or overtaken. The peer was up, so we were too.
            (State::Accepted, Message::Dreq | Message::Gone(Why::PeerClosed)) => {
                self.come_up(cm);
                self.abort(Why::PeerClosed, cm);
            }
            (State::Accepted, Message::Timeout | Message::Drep) => {
                self.lose_exchange(now, Why::NoAnswer, cm);
            }
            (State::Replied | State::Requested | State::Accepted, Message::Rej(rej)) => match rej {
                Rej::Final(refuser) => self.end(End::Rejected(refuser), cm),
                Rej::MaybeCrossed => self.end(End::Rejected(Refuser::Application), cm),
                Rej::SameGuid => self.clash(now, cm),
                _ => self.lose_exchange(now, Why::PeerGaveUp, cm),
            },

            // If the peer has replied, that was lost.
            (State::Requesting, Message::Gone(_)) => self.lose_exchange(now, Why::NoAnswer, cm),
            (State::Replied | State::Requested | State::Accepted, Message::Gone(_)) => {
                self.lose_exchange(now, Why::PeerGaveUp, cm);
            }

            (State::Up, Message::Dreq) => self.abort(Why::PeerClosed, cm),
            (State::Up, Message::Rej(_)) => self.abort(Why::PeerGaveUp, cm),
            // The DREQ was the CM's own: it has seen the peer's QPN in a new exchange.
            (State::Up, Message::Drep | Message::Timeout) => self.abort(Why::PeerRestarted, cm),
            (State::Up, Message::Gone(why)) => self.abort(why, cm),
            (State::Closing, Message::Parted) => self.abort(Why::Closed, cm),
            _ => (),
        }
    }

    /// Two devices that count their QPs in step would clash again and again, so ours skips some.
    fn clash(&mut self, now: Instant, cm: &mut impl CmOps) {
        if self.clashes >= MAX_CLASHES {
            return self.end(End::Failed(Why::SameGuid), cm);
        }
        (self.clashes, self.skips_offer) = (self.clashes + 1, true);
        self.lose_exchange(now, Why::SameGuid, cm);
    }

    fn request_refused(&mut self, now: Instant, rej: Rej, cm: &mut impl CmOps) {
        let (pause, crossed) = match rej {
            Rej::Final(refuser) => return self.end(End::Rejected(refuser), cm),
            Rej::Stale if self.keeps_qp && !self.waits() => {
                return self.end(End::Rejected(Refuser::Stack), cm);
            }
            Rej::Stale => return self.lose_exchange(now, Why::NoAnswer, cm),
            Rej::SameGuid => return self.clash(now, cm),
            Rej::TooLarge => (Millis(0), false),
            Rej::NoListener | Rej::Busy | Rej::GaveUp if !self.waits() => {
                return self.end(End::Rejected(Refuser::Stack), cm);
            }
            Rej::NoListener | Rej::GaveUp => {
                self.obstacle = Why::NoListener;
                (self.next_pause(), false)
            }
            Rej::Busy => {
                self.obstacle = Why::PeerBusy;
                (self.next_pause(), false)
            }
            Rej::MaybeCrossed if self.doubts >= MAX_DOUBTS => {
                return self.end(End::Rejected(Refuser::Application), cm);
            }
            // The peer's request is on its way. Ours goes again only in case it has given up.
            Rej::MaybeCrossed | Rej::Refusal(Refusal::Crossed | Refusal::WillCall) => {
                self.doubts += u8::from(rej == Rej::MaybeCrossed);
                self.obstacle = Why::NoAnswer;
                (LONGEST_PAUSE, rej != Rej::Refusal(Refusal::WillCall))
            }
            Rej::Refusal(Refusal::Challenge(nonce)) => {
                self.obstacle = Why::NoAnswer;
                match core::mem::replace(&mut self.echo, nonce) {
                    0 => (Millis(0), false),
                    _ => (self.next_pause(), false),
                }
            }
        };
        self.enter(State::Refused { crossed });
        self.timer = now.after(pause);
    }
}
