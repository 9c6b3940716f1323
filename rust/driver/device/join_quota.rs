// SPDX-License-Identifier: GPL-2.0

//! Limits how many joins each user has out at a device.
//!
//! ib_sa serves joins and path queries from one queue, in order. This keeps that queue short, so
//! that thousands of joins hold up nobody else's question.

use crate::{api::Cause, util::alloc::no_memory};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{Arc, Mutex},
};
use rdma::SaCallback;

const MAX_JOINS: u32 = 128;

#[pin_data]
pub(crate) struct JoinQuota {
    #[pin]
    by_user: Mutex<RBTree<u32, u32>>,
    callback: Arc<dyn SaCallback>,
}

/// Stands for one join that is out.
pub(crate) struct Permit {
    quota: Arc<JoinQuota>,
    user: u32,
}

impl JoinQuota {
    pub(crate) fn new(callback: Arc<dyn SaCallback>) -> Result<Arc<Self>> {
        let quota = pin_init!(Self {
            by_user <- new_mutex!(RBTree::new(), "JoinQuota::by_user"),
            callback,
        });
        Arc::pin_init(quota, GFP_KERNEL)
    }

    pub(crate) fn is_used_up(&self, user: u32) -> bool {
        self.by_user.lock().get(&user) == Some(&MAX_JOINS)
    }

    /// After `None`, a poll follows when there is room.
    pub(crate) fn take(self: &Arc<Self>, user: u32) -> Result<Option<Permit>, Cause> {
        let mut by_user = self.by_user.lock();
        match by_user.get_mut(&user) {
            Some(&mut MAX_JOINS) => return Ok(None),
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

impl Drop for Permit {
    fn drop(&mut self) {
        let mut by_user = self.quota.by_user.lock();
        match by_user.get_mut(&self.user) {
            Some(count @ 2..) => {
                if *count == MAX_JOINS {
                    self.quota.callback.answered();
                }
                *count -= 1;
            }
            _ => drop(by_user.remove(&self.user)),
        }
    }
}
