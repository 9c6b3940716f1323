// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Asks the supplier again after it has run short.
//!
//! To give a request up is to reject it for good, while a shortage often passes in a moment: a
//! burst of crossings, for one, leaves as many QPs resting as are in use.

use crate::state::{Engine, Phase, Response};
use crate::system::{System, Types};
use crate::value::Prompt;
use alloc::boxed::Box;
use core::time::Duration;

/// The pauses double from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// About 1 s of pauses, after which our own connect tells its caller.
const CONNECT_TRIES: u32 = 7;
/// About 6 s, for a request to a listener.
const REQUEST_TRIES: u32 = 12;

impl<T: Types> Engine<T> {
    /// Sets a time for another try, unless `error` is no shortage or has lasted too long.
    pub(crate) fn put_off(
        &mut self,
        sys: &impl System<T>,
        mut response: Response<T::Info>,
        error: T::Error,
    ) -> Result<(), T::Error> {
        let patience = match response.prompt {
            Prompt::Replied => return Err(error),
            Prompt::Request => REQUEST_TRIES,
            Prompt::NeedQp | Prompt::Called => CONNECT_TRIES,
        };
        // Resting QPs will make room. The connection's deadline bounds that wait.
        if !T::is_shortage(&error) || (response.tries >= patience && self.resting.is_empty()) {
            return Err(error);
        }
        let conn = T::header(&response.info).conn;
        let pause = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << response.tries.min(8)));
        response.tries += 1;
        self.entry(conn).phase = Phase::Short(Box::new(response), error);
        self.set_timer(conn, Some(sys.now() + pause));
        Ok(())
    }
}
