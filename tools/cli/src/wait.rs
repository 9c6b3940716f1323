// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Waiting for events, up to a point in time.

use ibaccord::{Accord, Event, Result, Supplier};
use std::{collections::VecDeque, iter, time::Instant};

/// The next event, or `None` from `end` on, however many are waiting.
pub fn until<S: Supplier>(accord: &mut Accord<S>, end: Option<Instant>) -> Result<Option<Event>> {
    match end.map(|end| end.saturating_duration_since(Instant::now())) {
        None => accord.wait().map(Some),
        Some(left) if left.is_zero() => Ok(None),
        Some(left) => accord.wait_for(left),
    }
}

/// The events of a span of time. A reader that has fallen behind still gets them all.
pub struct Span {
    /// `None` is never.
    pub end: Option<Instant>,
    /// How many events can be waiting.
    backlog: usize,
    /// Those that were, when the end was noticed.
    rest: Option<VecDeque<Event>>,
}

impl Span {
    pub fn new(end: Option<Instant>, backlog: usize) -> Self {
        Self {
            end,
            backlog,
            rest: None,
        }
    }

    pub fn next<S: Supplier>(&mut self, accord: &mut Accord<S>) -> Result<Option<Event>> {
        if self.rest.is_none() {
            if let Some(event) = until(accord, self.end)? {
                return Ok(Some(event));
            }
            let waiting = iter::from_fn(|| accord.try_next().transpose());
            self.rest = Some(waiting.take(self.backlog).collect::<Result<_>>()?);
        }
        Ok(self.rest.as_mut().and_then(VecDeque::pop_front))
    }
}
