// SPDX-License-Identifier: GPL-2.0

//! Limits how many joins each user has out at a device.
//!
//! ib_sa serves joins and path queries from one queue, in order. This keeps that queue short, so
//! that thousands of joins hold up nobody else's question.
//!
//! ib_sa also repeats a join ten times before it gives up. An SA that has fallen behind would never
//! catch up with such a load, so each timeout halves the limit, and each answer adds one to it.

use crate::{api::Cause, util::alloc::no_memory};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{Arc, Mutex},
};
use rdma::SaCallback;

const MIN_JOINS: u32 = 4;
const MAX_JOINS: u32 = 128;

struct State {
    by_user: RBTree<u32, u32>,
    /// How many each user may have out at present.
    window: u32,
}

#[pin_data]
pub(crate) struct JoinQuota {
    #[pin]
    state: Mutex<State>,
    callback: Arc<dyn SaCallback>,
}

/// Stands for one join that is out.
pub(crate) struct Permit {
    quota: Arc<JoinQuota>,
    user: u32,
}

impl JoinQuota {
    pub(crate) fn new(callback: Arc<dyn SaCallback>) -> Result<Arc<Self>> {
        let state = State {
            by_user: RBTree::new(),
            window: MAX_JOINS,
        };
        let quota = pin_init!(Self {
            state <- new_mutex!(state, "JoinQuota::state"),
            callback,
        });
        Arc::pin_init(quota, GFP_KERNEL)
    }

    pub(crate) fn is_used_up(&self, user: u32) -> bool {
        let state = self.state.lock();
        state.by_user.get(&user) >= Some(&state.window)
    }

    /// After `None`, a poll follows when there is room.
    pub(crate) fn take(self: &Arc<Self>, user: u32) -> Result<Option<Permit>, Cause> {
        let mut state = self.state.lock();
        let State { by_user, window } = &mut *state;
        match by_user.get_mut(&user) {
            Some(count) if *count >= *window => return Ok(None),
            Some(count) => *count += 1,
            None => drop(
                by_user
                    .try_create_and_insert(user, 1, GFP_KERNEL)
                    .map_err(no_memory)?,
            ),
        }
        let quota = self.clone();
        Ok(Some(Permit { quota, user }))
    }
}

impl Permit {
    /// Gives it back, once the join has an outcome.
    pub(crate) fn settle(self, has_timed_out: bool) {
        let mut state = self.quota.state.lock();
        if has_timed_out {
            state.window = (state.window / 2).max(MIN_JOINS);
        } else if state.window < MAX_JOINS {
            state.window += 1;
            self.quota.callback.answered();
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = self.quota.state.lock();
        let window = state.window;
        match state.by_user.get_mut(&self.user) {
            Some(count @ 2..) => {
                if *count == window {
                    self.quota.callback.answered();
                }
                *count -= 1;
            }
            _ => drop(state.by_user.remove(&self.user)),
        }
    }
}
