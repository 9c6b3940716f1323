// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The state machine of one connection.
//!
//! A connection lives through one or more *exchanges*. An exchange is one CM id with one set of
//! QPs, in either role. Only the current exchange can come up, and one that has been left never
//! comes back: the promise of one connection for each pair rests on that.
//!
//! Inputs come from the application (`user.rs`), the peer (`peer.rs`) and the clock
//! ([`Conn::expire`]). The machine acts through a [`CmOps`].

mod ops;
mod outcome;
mod peer;
mod user;

pub use ops::{CmOps, Resolution, SendFailed, Turn};
pub use outcome::{End, Event, Refuser, Why};
pub use peer::{Message, Refusal, Rej, Request, Verdict};
pub use user::{Answer, BadAnswer};

use crate::{Instant, Millis};

/// The pause before the second request. It doubles from there.
const FIRST_PAUSE: Millis = Millis(8);
/// The longest pause between requests, and between looks at an address that does not resolve.
const LONGEST_PAUSE: Millis = Millis(1024);
/// How long an RTU may take before the peer is asked whether it still holds the exchange.
const RTU_PATIENCE: Millis = Millis(1000);

/// What happens when both sides call.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Rules {
    /// One connection for each pair and key, by the IBA's peer compare.
    Paired,
    /// Any number of connections, but requests that cross give one.
    Rfc4755,
    /// Each request gives a connection.
    Plain,
    /// A UD service lookup: one question and one answer.
    Lookup,
}

/// Where a connection stands.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum State {
    /// The way to the peer is not known yet. There is no CM id.
    Resolving {
        /// How often it has been looked for.
        looks: u8,
    },
    /// The application is to offer QPs.
    AwaitingQp,
    /// Our REQ waits for its turn at the port.
    Queued {
        /// As in [`Self::Refused`], which may have come before.
        crossed: bool,
    },
    /// Our REQ is out.
    Requesting,
    /// Our REQ was refused for now. It will go again on the same id, with the same QPs.
    Refused {
        /// The peer's request was out at the same time, and outranks ours.
        crossed: bool,
    },
    /// The peer's REP is in, and the application is to get its QPs ready.
    Replied,
    /// The peer's REQ is in, and the application is to accept or reject it.
    Requested,
    /// Our REP is out.
    Accepted,
    /// Both sides may send.
    Up,
    /// The peer is being told. There is no CM id.
    Closing,
    /// There is no CM id, and never will be.
    Ended(End),
}

/// The terms of a connect.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// When to give up.
    pub deadline: Instant,
    /// Whether to keep asking a peer that is not there yet.
    pub wait: bool,
}

/// Why a connection exists.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
enum Origin {
    /// The application asked for it, so a lost exchange is followed by another.
    Call { wait: bool },
    /// A listener was asked for it. `seen` is whether the application knows.
    Listener { seen: bool },
}

/// One connection, from the call or the request to its last event.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Conn {
    rules: Rules,
    origin: Origin,
    state: State,
    /// Counts exchanges, so that an answer to an overtaken prompt can be told.
    exchange: u32,
    active: bool,
    crossed: bool,
    deadline: Instant,
    /// When to look, ask again, prepare an MRA or verify, according to the state.
    timer: Instant,
    /// How many pauses there have been, up to the number at which they stop growing.
    pauses: u8,
    /// How many RFC 4755 rejects have been taken for crossings.
    doubts: u8,
    /// How often our reply has named the peer's own GUID and QPN.
    clashes: u8,
    /// Whether the next QPs that are offered are to be passed over, because of that.
    skips_offer: bool,
    /// Whether the connect has one QP for all its requests.
    keeps_qp: bool,
    /// How many QPs have been passed over because they were resting.
    passes: u8,
    /// What is in the way, should the deadline pass now.
    obstacle: Why,
    /// Random. The nonces in our challenges come from it.
    seed: u64,
    /// The nonce in the peer's last challenge, or 0.
    echo: u64,
    /// Whether the prompt or last event that goes with the state is still to be read.
    state_unread: bool,
    up_unread: bool,
}

impl Conn {
    fn new(rules: Rules, origin: Origin, deadline: Instant, seed: u64) -> Self {
        Self {
            rules,
            origin,
            state: State::Resolving { looks: 0 },
            exchange: 0,
            active: matches!(origin, Origin::Call { .. }),
            crossed: false,
            deadline,
            timer: Instant::NEVER,
            pauses: 0,
            doubts: 0,
            clashes: 0,
            skips_offer: false,
            keeps_qp: false,
            passes: 0,
            obstacle: Why::Unresolved,
            seed,
            echo: 0,
            state_unread: false,
            up_unread: false,
        }
    }

    /// Starts a connect. Its [`Self::timeout`] is due at once. `seed` must be random.
    pub fn connect(now: Instant, rules: Rules, call: Call, seed: u64) -> Self {
        let origin = Origin::Call { wait: call.wait };
        Self {
            timer: now,
            ..Self::new(rules, origin, call.deadline, seed)
        }
    }

    /// Has a connect make do with one QP, which it is offered again at each prompt.
    ///
    /// Such a QP is spent once the peer has answered. So the connect then has no deadline, and ends
    /// with that exchange, as one of rdma_cm's does.
    pub fn keep_qp(&mut self) {
        self.keeps_qp = true;
    }

    /// Whether it [does](Self::keep_qp).
    pub fn keeps_qp(&self) -> bool {
        self.keeps_qp
    }

    /// Notes that the peer has answered our request, if only with an MRA.
    pub fn acknowledge(&mut self) {
        if self.keeps_qp && self.state == State::Requesting {
            self.deadline = Instant::NEVER;
        }
    }

    /// Starts with a request that came to a listener, whose id is the current one.
    pub fn requested(
        now: Instant,
        rules: Rules,
        request: &Request,
        deadline: Instant,
        seed: u64,
    ) -> Self {
        let mut conn = Self::new(rules, Origin::Listener { seen: false }, deadline, seed);
        conn.adopt(now, request, false);
        conn
    }

    /// Where the connection stands.
    pub fn state(&self) -> State {
        self.state
    }

    /// The number that an answer to the open prompt must repeat.
    pub fn exchange(&self) -> u32 {
        self.exchange
    }

    /// Whether the current exchange began, or is to begin, with our request.
    pub fn is_active(&self) -> bool {
        self.active
    }

    /// Whether the current exchange won a crossing.
    pub fn has_crossed(&self) -> bool {
        self.crossed
    }

    /// Whether the application has asked for this connection.
    pub fn is_called(&self) -> bool {
        matches!(self.origin, Origin::Call { .. })
    }

    /// Whether it is a connect that the peer has neither accepted nor crossed.
    pub fn is_calling(&self) -> bool {
        matches!(
            self.state,
            State::Resolving { .. }
                | State::AwaitingQp
                | State::Queued { .. }
                | State::Requesting
                | State::Refused { .. }
        )
    }

    /// What has been in the way of a connect that is still calling, if anything has yet.
    pub fn obstacle(&self) -> Option<Why> {
        let is_early = matches!(
            self.state,
            State::Resolving { looks: 0 } | State::AwaitingQp
        );
        let is_unasked = is_early && self.pauses == 0;
        (self.is_calling() && !is_unasked).then_some(self.obstacle)
    }

    /// Whether it takes a place in its listener's backlog.
    pub fn is_backlogged(&self) -> bool {
        !self.is_called() && self.state == State::Requested
    }

    /// Whether connects to its peer and key, and requests from them, must come to it.
    pub fn holds_pair(&self) -> bool {
        match (self.rules, self.state) {
            (Rules::Plain | Rules::Lookup, _) | (_, State::Closing | State::Ended(_)) => false,
            (Rules::Rfc4755, state) => self.is_called() && state != State::Up,
            (Rules::Paired, _) => true,
        }
    }

    /// Whether it has ended and has nothing more to tell, so that it can be freed.
    pub fn is_finished(&self) -> bool {
        matches!(self.state, State::Ended(_)) && self.event().is_none()
    }

    /// When it gives up, if it is not up by then.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// When [`Self::expire`] is next to be called.
    pub fn timeout(&self) -> Option<Instant> {
        match self.state {
            State::Up | State::Closing | State::Ended(_) => None,
            _ => Some(self.timer.min(self.deadline)).filter(|&due| due != Instant::NEVER),
        }
    }

    /// Does what is due at `now`, if anything.
    pub fn expire(&mut self, now: Instant, cm: &mut impl CmOps) {
        if self.timeout().is_none_or(|due| now < due) {
            return;
        }
        if now >= self.deadline {
            let why = match self.state {
                State::AwaitingQp | State::Replied | State::Requested => Why::Unanswered,
                State::Accepted => Why::NoAnswer,
                // Only a look can tell which stage of the way is missing, if any is.
                State::Resolving { looks: 0 } if self.obstacle == Why::Unresolved => {
                    match cm.resolve() {
                        Resolution::Ready => Why::NoAnswer,
                        Resolution::Taken => return self.end(End::Merged, cm),
                        Resolution::Pending | Resolution::Failed => Why::Unresolved,
                    }
                }
                _ => self.obstacle,
            };
            return self.end(End::Failed(why), cm);
        }
        self.timer = Instant::NEVER;
        match self.state {
            State::Resolving { looks } => self.resolve(now, looks, cm),
            State::Refused { .. } => self.send_request(now, cm),
            State::Replied | State::Requested => cm.prepare_mra(),
            State::Accepted => {
                cm.verify();
                self.await_rtu(now);
            }
            _ => (),
        }
    }

    /// Ends the connection, because its device is going.
    pub fn remove_device(&mut self, cm: &mut impl CmOps) {
        self.abort(Why::DeviceRemoved, cm);
    }

    /// Ends a connection that is not up yet, because its local address has gone.
    pub fn remove_source(&mut self, cm: &mut impl CmOps) {
        if !matches!(self.state, State::Up | State::Closing) {
            self.abort(Why::Unresolved, cm);
        }
    }

    /// Has a connect that is not up yet start afresh, because the way to the peer has changed.
    pub fn reroute(&mut self, now: Instant, cm: &mut impl CmOps) {
        if !matches!(self.state, State::Up | State::Closing | State::Ended(_)) {
            self.lose_exchange(now, Why::Unresolved, cm);
        }
    }

    fn enter(&mut self, state: State) {
        self.state = state;
        self.timer = Instant::NEVER;
        self.state_unread = matches!(
            state,
            State::AwaitingQp | State::Replied | State::Requested | State::Ended(_)
        );
    }

    fn begin_exchange(&mut self, active: bool, crossed: bool) {
        self.exchange = self.exchange.wrapping_add(1);
        (self.active, self.crossed) = (active, crossed);
    }

    fn waits(&self) -> bool {
        self.origin == Origin::Call { wait: true }
    }

    fn resolve(&mut self, now: Instant, looks: u8, cm: &mut impl CmOps) {
        match cm.resolve() {
            Resolution::Ready => {
                if self.obstacle == Why::Unresolved {
                    self.obstacle = Why::NoAnswer;
                }
                self.begin_exchange(true, false);
                match self.rules {
                    Rules::Lookup => self.send_request(now, cm),
                    _ => self.enter(State::AwaitingQp),
                }
            }
            Resolution::Taken => self.end(End::Merged, cm),
            Resolution::Failed if !self.waits() => self.end(End::Failed(Why::Unresolved), cm),
            Resolution::Pending | Resolution::Failed => {
                self.obstacle = Why::Unresolved;
                let (pause, looks) = doubled(Millis(1), looks);
                self.enter(State::Resolving { looks });
                self.timer = now.after(pause);
            }
        }
    }

    fn send_request(&mut self, now: Instant, cm: &mut impl CmOps) {
        match cm.send_req(self.echo) {
            Ok(Turn::Now) => self.enter(State::Requesting),
            Ok(Turn::Later) => {
                let crossed = matches!(self.state, State::Refused { crossed: true });
                self.enter(State::Queued { crossed });
            }
            // Memory may be short for a moment, or the GID may have gone in a failover.
            Err(SendFailed) if self.waits() => self.lose_exchange(now, Why::SendFailed, cm),
            Err(SendFailed) => self.end(End::Failed(Why::SendFailed), cm),
        }
    }

    /// Makes the peer's request the current exchange.
    fn adopt(&mut self, now: Instant, request: &Request, crossed: bool) {
        self.begin_exchange(false, crossed);
        self.enter(State::Requested);
        if self.rules != Rules::Lookup {
            self.timer = now.after(request.patience);
        }
    }

    /// Only a peer in our own profile can say that it has no such exchange.
    fn await_rtu(&mut self, now: Instant) {
        self.enter(State::Accepted);
        if self.rules == Rules::Paired {
            self.timer = now.after(RTU_PATIENCE);
        }
    }

    fn next_pause(&mut self) -> Millis {
        let pause;
        (pause, self.pauses) = doubled(FIRST_PAUSE, self.pauses);
        pause
    }

    /// Leaves the current exchange. A connect goes on to another, with a new id and new QPs.
    fn lose_exchange(&mut self, now: Instant, why: Why, cm: &mut impl CmOps) {
        if !self.is_called() || (self.keeps_qp && self.deadline == Instant::NEVER) {
            return self.end(End::Failed(why), cm);
        }
        cm.release();
        cm.release_parked();
        self.obstacle = why;
        self.begin_exchange(true, false);
        self.enter(State::Resolving { looks: 0 });
        self.timer = now.after(self.next_pause());
    }

    fn come_up(&mut self, cm: &mut impl CmOps) {
        cm.release_parked();
        cm.watch();
        self.enter(State::Up);
        self.up_unread = true;
    }

    /// Ends the connection from any state.
    fn abort(&mut self, why: Why, cm: &mut impl CmOps) {
        match self.state {
            State::Ended(_) => (),
            State::Closing => self.end(End::Down(Why::Closed), cm),
            State::Up => self.end(End::Down(why), cm),
            _ => self.end(End::Failed(why), cm),
        }
    }

    fn end(&mut self, end: End, cm: &mut impl CmOps) {
        cm.release();
        cm.release_parked();
        self.enter(State::Ended(end));
        // A request that goes before it is read leaves no trace, whatever the reader's pace.
        self.state_unread = self.origin != Origin::Listener { seen: false };
    }
}

/// `first` doubled `times` times, up to the longest pause, and the count for the next one.
fn doubled(first: Millis, times: u8) -> (Millis, u8) {
    let pause = Millis(first.0 << times.min(16));
    if pause < LONGEST_PAUSE {
        (pause, times.saturating_add(1))
    } else {
        (LONGEST_PAUSE, times)
    }
}
