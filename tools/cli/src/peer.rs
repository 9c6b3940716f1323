// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A connection that is up: what to send on it, and when to hang up.

use crate::ping::{Pinger, Plan, Verdict, WINDOW};
use ibaccord::{ffi, Accord, Cause, Error, ErrorKind, Info, Result, Verbs};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// How many echoes may wait for the send queue, when the peer sends and does not receive.
const MAX_UNSENT: usize = 16384;
/// How long to wait for the peer to confirm a disconnect. The module goes on after that.
const FAREWELL: Duration = Duration::from_secs(10);

/// What to do with each connection.
#[derive(Clone, Copy)]
pub struct Job {
    pub plan: Plan,
    /// `None` leaves hanging up to the peer.
    pub hold: Option<Duration>,
    /// How long to wait for the next of the messages that are due.
    pub deadline: Duration,
    /// How long to wait for a peer that may never send.
    pub patience: Duration,
}

pub struct Peer {
    pub info: Info,
    pub pinger: Pinger,
    job: Job,
    unsent: VecDeque<(usize, Vec<u8>)>,
    unacknowledged: usize,
    up: Instant,
    heard: Instant,
    answered: Instant,
    closed: Option<Instant>,
    failure: Option<Error>,
}

fn failure(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Other, message)
}

impl Peer {
    pub fn new(info: Info, job: Job) -> Self {
        let now = Instant::now();
        Self {
            pinger: Pinger::new(job.plan, info.role),
            info,
            job,
            unsent: VecDeque::new(),
            unacknowledged: 0,
            up: now,
            heard: now,
            answered: now,
            closed: None,
            failure: None,
        }
    }

    /// Returns whether this was the answer to the last ping.
    pub fn receive(&mut self, lane: usize, data: Vec<u8>) -> bool {
        let was_answered = self.pinger.is_answered();
        self.heard = Instant::now();
        match self.pinger.receive(&data) {
            Verdict::Answer => self.answered = self.heard,
            Verdict::Echo if self.unsent.len() < MAX_UNSENT => self.unsent.push_back((lane, data)),
            Verdict::Echo => self.fail(failure("the peer sends, but does not take its echoes")),
            Verdict::Corrupt => self.fail(failure("an echo differs from its ping")),
        }
        !was_answered && self.pinger.is_answered()
    }

    pub fn acknowledged(&mut self) {
        self.unacknowledged -= 1;
    }

    fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }

    /// Sends what the queues take.
    pub fn send(&mut self, accord: &mut Accord<Verbs>) {
        while self.closed.is_none() && self.failure.is_none() {
            if self.unsent.is_empty() && self.unacknowledged < WINDOW {
                let ping = self.pinger.next_ping();
                let lanes = self.info.lanes();
                self.unsent
                    .extend(ping.map(|(number, ping)| (number as usize % lanes, ping)));
            }
            let Some((lane, data)) = self.unsent.front() else {
                return;
            };
            match accord.send(self.info.conn, *lane, data) {
                Ok(()) => self.unacknowledged += 1,
                Err(error) if error.kind() == ErrorKind::Full => return,
                Err(error) => return self.fail(error),
            }
            self.unsent.pop_front();
        }
    }

    /// When to hang up, if nothing more happens; or, once that is done, when to stop waiting.
    ///
    /// With `impatient`, a stranger that falls silent is not left to hang up first.
    pub fn due(&self, impatient: bool) -> Option<Instant> {
        if let Some(closed) = self.closed {
            return Some(closed + FAREWELL);
        }
        if self.failure.is_some() {
            return Some(self.up);
        }
        if !self.pinger.is_answered() {
            return Some(self.answered + self.job.deadline);
        }
        let held = match self.job.hold {
            Some(hold) => self.up + hold,
            None if impatient && !self.pinger.knows_peer() => self.heard + self.job.patience,
            None => return None,
        };
        let idle = self.unsent.is_empty() && self.unacknowledged == 0;
        let wait = match self.pinger.is_finished() && idle {
            true => Duration::ZERO,
            false if self.pinger.knows_peer() => self.job.deadline,
            false => self.job.patience,
        };
        Some(held.max(self.heard + wait))
    }

    /// Hangs up. Returns `false` if that had been done already.
    pub fn close(&mut self, accord: &mut Accord<Verbs>) -> Result<bool> {
        if self.closed.is_some() {
            return Ok(false);
        }
        self.closed = Some(Instant::now());
        accord.close(self.info.conn).map(|()| true)
    }

    pub fn ping_time(&self) -> Duration {
        self.answered - self.up
    }

    /// Whether the job was done, now that the connection is down.
    pub fn verdict(&self, down: &Info) -> Result<()> {
        if let Some(failure) = &self.failure {
            // Verbs on a device that has gone fail with no more than an errno.
            return Err(match down.cause {
                Some(cause @ Cause::DeviceRemoved) => cause.into(),
                _ => failure.clone(),
            });
        }
        if !self.pinger.is_answered() {
            let why = match (self.closed, &down.fault) {
                (Some(_), None) => failure(format!("none came for {:?}", self.job.deadline)),
                _ => down.error(),
            };
            let (answered, pings) = (self.pinger.answered(), self.job.plan.pings);
            let why = why.context(format_args!("only {answered} of {pings} echoes came"));
            return Err(match self.pinger.echoes > 0 && !self.pinger.knows_peer() {
                true => failure(format!(
                    "{why}; to count its other messages, use --any-reply"
                )),
                false => why,
            });
        }
        let held = self.up.elapsed() >= self.job.hold.unwrap_or_default();
        // A peer that has all it needs may be gone before our last echo is acknowledged.
        let gone = ErrorKind::Completion(ffi::ibv_wc_status::IBV_WC_RETRY_EXC_ERR);
        match &down.fault {
            Some(fault) if fault.kind() == gone && held && self.pinger.is_finished() => Ok(()),
            None if held || down.cause == Some(Cause::PeerClosed) => Ok(()),
            _ => Err(down.error()),
        }
    }
}
