// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How many unanswered requests a remote port can take.
//!
//! The CM repeats each REQ and REP at a fixed pace, by default after two seconds. If a host's queue
//! is longer than that, the repeats can come faster than it works them off, and it never catches
//! up. So the window opens only as far as answers stay prompt.

use crate::{Instant, Millis};

const FIRST_SIZE: u8 = 8;
const FULL_SIZE: u8 = 64;
/// An answer within this opens the window further.
const PROMPT: Millis = Millis(250);
/// It shuts unless something that was sent within this has been answered.
const LAPSE: Millis = Millis(1000);

/// The evidence of how long one remote port's queue is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    answered: Option<Instant>,
    size: u8,
}

impl Window {
    /// When the newest message was sent that it has answered.
    pub fn answered(&self) -> Option<Instant> {
        self.answered
    }

    /// How many requests may be out.
    pub fn size(&self, now: Instant) -> usize {
        match self.is_open(now) {
            true => self.size.into(),
            false => 1,
        }
    }

    /// Takes the answer to a message that was first sent at `sent`, and may have waited for a program.
    ///
    /// `is_full` is whether others wait for room. If none does, the answer says nothing of more.
    pub fn answer(&mut self, now: Instant, sent: Instant, is_full: bool) {
        self.widen(now, sent, is_full, |size| size + 1);
    }

    /// The same for a probe, which waits only for the requests before it. Returns whether another
    /// is worth sending at once.
    pub fn report(&mut self, now: Instant, sent: Instant, is_full: bool) -> bool {
        self.widen(now, sent, is_full, |size| 2 * size) && self.size < FULL_SIZE
    }

    fn is_open(&self, now: Instant) -> bool {
        self.answered.is_some_and(|sent| now < sent.after(LAPSE))
    }

    /// Returns whether the answer speaks for a wider window. One that opens it does no more.
    fn widen(&mut self, now: Instant, sent: Instant, is_full: bool, wider: fn(u8) -> u8) -> bool {
        let has_room = is_full && now < sent.after(PROMPT);
        if !self.is_open(now) {
            self.size = FIRST_SIZE;
        } else if has_room {
            self.size = wider(self.size).min(FULL_SIZE);
        }
        self.answered = self.answered.max(Some(sent));
        has_room
    }
}
