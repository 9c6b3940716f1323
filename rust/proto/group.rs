// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The state machine of one multicast membership.
//!
//! The first join has a deadline. After it, the membership is regained for as long as it takes.
//! `C` is the caller's type for what went wrong.

use crate::{Instant, Millis};

/// The pause before the second attempt. It doubles from there.
const FIRST_PAUSE: Millis = Millis(16);
/// The longest pause between attempts.
const LONGEST_PAUSE: Millis = Millis(2048);
/// How many refusals in a row end a first join. The middle two, one of each kind of attempt, then
/// came from an SA that was working both before and after.
const MAX_REFUSALS: u8 = 4;

/// Where a membership stands.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum State<C> {
    /// It has never been a member.
    Joining,
    /// Datagrams flow.
    Member,
    /// It has been a member, and will be again.
    Rejoining,
    /// It ended without having been a member.
    Failed(C),
    /// It ended after.
    Down(C),
}

/// Why an attempt did not give a membership.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Setback<C> {
    /// The SA said no, and was then seen to be working.
    Refused(C),
    /// The answer was no, but there is no sign that a working SA gave it.
    Doubtful(C),
    /// There was no way to ask, or no answer.
    Unavailable(C),
}

/// Something for the application to read.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Event<C> {
    /// Attach and send now.
    Joined,
    /// Datagrams are being missed.
    Lost(C),
    /// The gap is over.
    Rejoined,
    /// The last event, in place of `Joined`.
    Failed(C),
    /// The last event, after `Joined`.
    Down(C),
}

/// What the machine acts on: at most one attempt or membership at a time.
pub trait SaOps<C> {
    /// Starts an attempt. Returns its outcome, or `None` if that will go to [`Group::answer`].
    ///
    /// If `may_create`, it names all that a new group needs. An existing group with other
    /// parameters refuses such an attempt, so the two kinds take turns.
    fn join(&mut self, may_create: bool) -> Option<Result<(), Setback<C>>>;

    /// Gives up the attempt or the membership, if there is one.
    fn leave(&mut self);
}

/// One membership, from the call to its last event.
#[derive(Clone, Debug)]
pub struct Group<C> {
    state: State<C>,
    deadline: Instant,
    /// When the next attempt is due. `None` while one is out, or none is needed.
    retry: Option<Instant>,
    pause: Millis,
    /// Since the last outcome of another sort.
    refusals: u8,
    /// The kind of the next attempt.
    may_create: bool,
    /// What is in the way, should the deadline pass now.
    obstacle: C,
    /// The cause of a gap that the application has not been told of.
    gap: Option<C>,
    /// The last event that was read.
    told: Option<Event<C>>,
}

impl<C: Copy> Group<C> {
    /// Starts a join, whose [`Self::timeout`] is due at once. `silence` is for a lack of answers.
    pub fn new(now: Instant, deadline: Instant, silence: C) -> Self {
        Self {
            state: State::Joining,
            deadline,
            retry: Some(now),
            pause: FIRST_PAUSE,
            refusals: 0,
            may_create: true,
            obstacle: silence,
            gap: None,
            told: None,
        }
    }

    /// Where the membership stands.
    pub fn state(&self) -> State<C> {
        self.state
    }

    /// Whether it is over, though its events may still be unread.
    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Failed(_) | State::Down(_))
    }

    /// Why it has ended, or why it is rejoining.
    pub fn trouble(&self) -> Option<C> {
        match self.state {
            State::Joining | State::Member => None,
            State::Rejoining => Some(self.obstacle),
            State::Failed(cause) | State::Down(cause) => Some(cause),
        }
    }

    /// When it gives up, if it has not been a member by then.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// When [`Self::expire`] is next to be called.
    pub fn timeout(&self) -> Option<Instant> {
        match self.state {
            State::Joining => Some(self.retry.unwrap_or(self.deadline).min(self.deadline)),
            _ => self.retry,
        }
    }

    /// Does what is due at `now`, if anything.
    pub fn expire(&mut self, now: Instant, sa: &mut impl SaOps<C>) {
        if self.timeout().is_none_or(|due| now < due) {
            return;
        }
        if matches!(self.state, State::Joining) && now >= self.deadline {
            return self.end(self.obstacle, sa);
        }
        self.retry = None;
        if let Some(outcome) = sa.join(self.may_create) {
            self.answer(now, outcome, sa);
        }
    }

    /// Takes the outcome of the attempt that is out, if one is.
    pub fn answer(
        &mut self,
        now: Instant,
        outcome: Result<(), Setback<C>>,
        sa: &mut impl SaOps<C>,
    ) {
        if !matches!(self.state, State::Joining | State::Rejoining) || self.retry.is_some() {
            return;
        }
        match outcome {
            Ok(()) => {
                (self.state, self.pause, self.refusals) = (State::Member, FIRST_PAUSE, 0);
                self.may_create = true;
                return;
            }
            Err(Setback::Unavailable(cause)) => (self.obstacle, self.refusals) = (cause, 0),
            Err(Setback::Doubtful(cause)) => {
                (self.obstacle, self.refusals, self.may_create) = (cause, 0, !self.may_create);
            }
            Err(Setback::Refused(cause)) => {
                // The SA is back, and the other kind of attempt may be all that it takes.
                if self.refusals == 0 {
                    self.pause = FIRST_PAUSE;
                }
                (self.obstacle, self.may_create) = (cause, !self.may_create);
                self.refusals = self.refusals.saturating_add(1);
            }
        }
        if matches!(self.state, State::Joining) && self.refusals >= MAX_REFUSALS {
            return self.end(self.obstacle, sa);
        }
        self.try_later(now, sa);
    }

    /// The membership no longer holds.
    pub fn lose(&mut self, now: Instant, cause: C, sa: &mut impl SaOps<C>) {
        if !matches!(self.state, State::Member) {
            return;
        }
        (self.state, self.obstacle) = (State::Rejoining, cause);
        if !matches!(self.told, Some(Event::Lost(_))) {
            self.gap.get_or_insert(cause);
        }
        self.try_later(now, sa);
    }

    /// Cuts a pause short, because the fabric has changed.
    pub fn hurry(&mut self, now: Instant) {
        self.retry = self.retry.map(|due| due.min(now.after(FIRST_PAUSE)));
    }

    /// Ends the membership from any state.
    pub fn end(&mut self, cause: C, sa: &mut impl SaOps<C>) {
        self.state = match self.state {
            State::Joining => State::Failed(cause),
            State::Member | State::Rejoining => State::Down(cause),
            State::Failed(_) | State::Down(_) => return,
        };
        self.retry = None;
        sa.leave();
    }

    /// The next event. It stays the next until [`Self::consume_event`].
    pub fn event(&self) -> Option<Event<C>> {
        match (self.told, self.state) {
            (Some(Event::Failed(_) | Event::Down(_)), _) | (_, State::Joining) => None,
            (_, State::Failed(cause)) => Some(Event::Failed(cause)),
            (None, _) => Some(Event::Joined),
            (_, State::Down(cause)) => Some(Event::Down(cause)),
            (Some(Event::Lost(_)), State::Member) => Some(Event::Rejoined),
            _ => self.gap.map(Event::Lost),
        }
    }

    /// Notes that the application has read [`Self::event`].
    pub fn consume_event(&mut self) {
        let Some(event) = self.event() else {
            return;
        };
        if matches!(event, Event::Lost(_)) {
            self.gap = None;
        }
        self.told = Some(event);
    }

    fn try_later(&mut self, now: Instant, sa: &mut impl SaOps<C>) {
        sa.leave();
        self.retry = Some(now.after(self.pause));
        self.pause = LONGEST_PAUSE.min(Millis(self.pause.0.saturating_mul(2)));
    }
}
