// SPDX-License-Identifier: GPL-2.0

//! Where an object's time has gone.

use crate::api::{
    report::{Course, Stage},
    State,
};
use kernel::static_assert;

pub(crate) struct Timeline {
    born_us: u64,
    /// A stage has the object's age taken from it when it begins, and added when it ends.
    stage_ms: [u32; Stage::ALL.len()],
    attempts: u16,
    /// The last that was reported.
    pub(crate) state: Option<State>,
}

// Each connection has one.
static_assert!(size_of::<Timeline>() <= 32);

impl Timeline {
    pub(crate) fn new() -> Self {
        Self {
            born_us: kext::now_us(),
            stage_ms: Default::default(),
            attempts: 0,
            state: None,
        }
    }

    pub(crate) fn age_us(&self) -> u64 {
        kext::now_us().saturating_sub(self.born_us)
    }

    /// This holds only while the object waits for nothing.
    pub(crate) fn course(&self) -> Course {
        Course {
            stage_ms: self.stage_ms,
            attempts: self.attempts.into(),
        }
    }

    /// Notes a change of state at some age. The time before its first counts as resolving.
    pub(crate) fn change(&mut self, new: State, age_ms: u64) {
        let old = self
            .state
            .replace(new)
            .map_or(Some(Stage::Resolve), Stage::of);
        if let Some(total) = old.map(|stage| &mut self.stage_ms[stage as usize]) {
            *total = total.wrapping_add(age_ms as u32);
        }
        if let Some(total) = Stage::of(new).map(|stage| &mut self.stage_ms[stage as usize]) {
            *total = total.wrapping_sub(age_ms as u32);
        }
        if let State::Requesting | State::Joining | State::Rejoining = new {
            self.attempts = self.attempts.saturating_add(1);
        }
    }
}
