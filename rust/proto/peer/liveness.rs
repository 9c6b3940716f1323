// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Whether a remote port is silent, and since when.
//!
//! Silence is judged by probes that went unanswered, never by the clock alone. So a host that was
//! suspended, or too busy to ask, blames nobody.

use crate::{Instant, Millis};

/// How often the CM sends one probe.
pub const TRIES: u8 = 16;
/// How many sends go unanswered before a peer is called silent, and before it is lost. At 20% loss
/// each way, the chance of the first is one in ten million.
const SILENT_TRIES: u8 = TRIES;
const LOST_TRIES: u8 = 2 * TRIES;
/// The pause between a probe's sends, by how many probes have failed. The CM takes an answer until
/// the last pause is over, so a peer that is slow is heard in the end.
const TIMEOUTS: [Millis; 4] = [Millis(64), Millis(64), Millis(256), Millis(512)];
/// The most that a slow peer stretches them to.
const LONGEST_DELAY: Millis = Millis(2000);

const SHORTEST_INTERVAL: Millis = Millis(250);
const LONGEST_INTERVAL: Millis = Millis(5000);
/// For a port that has never answered, and probably cannot.
const HOPELESS_INTERVAL: Millis = Millis(60_000);
const LONGEST_WARNING: Millis = Millis(10_000);

/// Who answered the last probe.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub enum Responder {
    /// Nobody ever has.
    #[default]
    Unknown,
    /// A CM, which knows nothing of probes.
    Cm,
    /// A module like this one.
    Module,
}

/// How a probe is to be sent.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Pace {
    /// The pause between its sends.
    pub timeout: Millis,
    /// Whether a verdict waits for it, so that it must not be cut short.
    pub is_decisive: bool,
}

/// The evidence about one remote port.
#[derive(Clone, Copy, Debug, Default)]
pub struct Liveness {
    responder: Responder,
    heard: Option<Instant>,
    /// When the first probe since then was sent.
    asked: Option<Instant>,
    /// How many probes have failed since then, and how many sends that was.
    failures: u8,
    missed: u8,
    /// When the last of them ended that the CM had sent to the end.
    proven: Option<Instant>,
    /// How long it takes to answer. To repeat a probe sooner would add to the load that slows it.
    delay: Millis,
}

impl Liveness {
    /// Who answered the last probe.
    pub fn responder(&self) -> Responder {
        self.responder
    }

    /// When anything last came from it.
    pub fn heard(&self) -> Option<Instant> {
        self.heard
    }

    /// How many probes have failed since then.
    pub fn failures(&self) -> u8 {
        self.failures
    }

    /// How long it has lately taken to answer.
    pub fn delay(&self) -> Millis {
        self.delay
    }

    /// Takes any message from it.
    pub fn hear(&mut self, now: Instant) {
        self.heard = Some(now);
        self.excuse();
    }

    /// Notes how long the answer to a probe has taken.
    pub fn time(&mut self, delay: Millis) {
        self.delay = delay.min(LONGEST_DELAY);
    }

    /// Takes the answer to a probe.
    pub fn answer(&mut self, now: Instant, responder: Responder) {
        self.responder = responder;
        self.hear(now);
    }

    /// Forgets its silence, as when our own port cannot send.
    pub fn excuse(&mut self) {
        (self.asked, self.proven, self.failures, self.missed) = (None, None, 0, 0);
    }

    /// Notes that a probe goes now, when the next verdict is due after a silence of `patience`.
    pub fn ask(&mut self, now: Instant, patience: Millis) -> Pace {
        let left = now.until(self.asked.get_or_insert(now).after(patience));
        let [shortest, .., longest] = TIMEOUTS;
        let shortest = self
            .delay
            .min(Millis(patience.0 / u32::from(TRIES)))
            .max(shortest);
        let usual = TIMEOUTS.get(usize::from(self.failures)).unwrap_or(&longest);
        let usual = shortest.max(*usual);
        // The last one is to end when the verdict is due.
        let fitting = Millis(left.0.div_ceil(TRIES.into()));
        match (self.responder, self.is_lost(patience)) {
            (Responder::Unknown, _) | (_, true) => Pace {
                timeout: usual,
                is_decisive: false,
            },
            _ => Pace {
                timeout: fitting.clamp(shortest, usual),
                is_decisive: fitting <= shortest,
            },
        }
    }

    /// Notes that a probe has ended with no answer, after so many sends.
    ///
    /// One that was cut short may never have left the port's queue, so it proves nothing.
    pub fn miss(&mut self, now: Instant, sends: u8, is_cut_short: bool) {
        if self.asked.is_some() {
            self.failures = self.failures.saturating_add(1);
            self.missed = self.missed.saturating_add(sends.min(TRIES));
            if sends >= TRIES && !is_cut_short {
                self.proven = Some(now);
            }
        } else if !is_cut_short {
            // It has been heard meanwhile, so its answers may only be late.
            self.time(Millis(4 * self.delay.max(TIMEOUTS[0]).0));
        }
    }

    /// The pause after a probe, if the shortest keepalive time of its connections is `keepalive`.
    pub fn interval(&self, keepalive: Millis) -> Millis {
        match (self.responder, usize::from(self.failures)) {
            (_, 0) => Millis(keepalive.0 / 12).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL),
            (Responder::Unknown, failures) if failures >= TIMEOUTS.len() => HOPELESS_INTERVAL,
            _ => Millis(0),
        }
    }

    /// When its connections are to be warned, unless it is heard first.
    pub fn silent_at(&self, keepalive: Millis) -> Option<Instant> {
        self.verdict(SILENT_TRIES, Millis(keepalive.0 / 3).min(LONGEST_WARNING))
    }

    /// Whether it is lost to a connection with this keepalive time.
    pub fn is_lost(&self, keepalive: Millis) -> bool {
        let due = self.verdict(LOST_TRIES, keepalive);
        due.is_some_and(|due| Some(due) <= self.proven)
    }

    fn verdict(&self, tries: u8, patience: Millis) -> Option<Instant> {
        let is_proven = self.responder != Responder::Unknown && self.missed >= tries;
        Some(self.asked.filter(|_| is_proven)?.after(patience))
    }
}
