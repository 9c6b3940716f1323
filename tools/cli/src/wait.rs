// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Waiting for events, up to a point in time.

use ibaccord::{Accord, Event, Result, Supplier};
use std::time::Instant;

/// The next event, or `None` from `end` on, however many are waiting.
pub fn until<S: Supplier>(accord: &mut Accord<S>, end: Option<Instant>) -> Result<Option<Event>> {
    match end.map(|end| end.saturating_duration_since(Instant::now())) {
        None => accord.wait().map(Some),
        Some(left) if left.is_zero() => Ok(None),
        Some(left) => accord.wait_for(left),
    }
}
