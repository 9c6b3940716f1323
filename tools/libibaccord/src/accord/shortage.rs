// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Asks the supplier again after it has run short.
//!
//! To give a request up is to reject it for good, while a shortage often passes in a moment: a
//! burst of crossings, for one, leaves as many QPs resting as are in use.

use super::{Accord, Phase, Timer};
use crate::{Accept, Error, Info, Prompt, Result, Supplier};
use libc::{EAGAIN, EMFILE, ENFILE, ENOBUFS, ENOMEM};
use std::time::Duration;

/// The pauses double from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// About 1 s of pauses, after which our own connect tells its caller.
const CONNECT_TRIES: u32 = 7;
/// About 6 s, for a request to a listener.
const REQUEST_TRIES: u32 = 12;

/// An answer that is still to be given.
pub(super) struct Retry {
    prompt: Prompt,
    info: Info,
    options: Accept,
    tries: u32,
}

impl Retry {
    pub(super) fn first(prompt: Prompt, info: &Info, options: &Accept) -> Box<Self> {
        Box::new(Self {
            prompt,
            info: info.clone(),
            options: options.clone(),
            tries: 0,
        })
    }
}

impl<S: Supplier> Accord<S> {
    /// Sets a time for another try, unless `error` is no shortage or has lasted too long.
    pub(super) fn put_off(&mut self, mut retry: Box<Retry>, error: Error) -> Result<()> {
        let patience = match retry.prompt {
            Prompt::Replied => return Err(error),
            Prompt::Request => REQUEST_TRIES,
            Prompt::NeedQp | Prompt::Called => CONNECT_TRIES,
        };
        let is_shortage = matches!(
            error.errno(),
            Some(ENOMEM | EAGAIN | ENOBUFS | EMFILE | ENFILE)
        );
        // Resting QPs will make room. The connection's deadline bounds that wait.
        if !is_shortage || (retry.tries >= patience && self.resting() == 0) {
            return Err(error);
        }
        self.state(retry.info.conn)?.phase = Phase::Short(retry.info.exchange, error);
        let pause = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << retry.tries.min(8)));
        retry.tries += 1;
        self.after(pause, Timer::Retry(retry));
        Ok(())
    }

    pub(super) fn retry(&mut self, retry: Box<Retry>) {
        let conn = retry.info.conn;
        let Some(state) = self.conns.get_mut(&conn).filter(|state| !state.ended) else {
            return;
        };
        if !matches!(state.phase, Phase::Short(exchange, _) if exchange == retry.info.exchange) {
            return;
        }
        state.phase = Phase::Waiting;
        let made = self.agree(retry.prompt, &retry.info, &retry.options);
        let queued = made.map(|made| self.answers.push(made));
        if let Err(error) = queued.or_else(|error| self.put_off(retry, error)) {
            self.abandon(conn, error);
        }
    }
}
