// SPDX-License-Identifier: GPL-2.0

//! How many objects each user has, over all files.

use crate::{api::Cause, util::index};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
    task::Kuid,
};

pub(crate) struct Account {
    user: u32,
    limit: usize,
    objects: Atomic<usize>,
}

impl Account {
    /// Counts one more object, unless that is past the limit.
    pub(crate) fn take(&self) -> Result<(), Cause> {
        if self.objects.fetch_add(1, Relaxed) >= self.limit {
            self.give_back();
            kext::warn_ratelimited!(
                "user {} has reached max_objects_per_user ({})\n",
                self.user,
                self.limit
            );
            return Err(Cause::UserLimit);
        }
        Ok(())
    }

    /// Counts what is left of an object, whatever the limit.
    pub(crate) fn overdraw(&self) {
        self.objects.add(1, Relaxed);
    }

    pub(crate) fn user(&self) -> u32 {
        self.user
    }

    pub(crate) fn give_back(&self) {
        self.objects.fetch_sub(1, Relaxed);
    }
}

#[pin_data]
pub(crate) struct Accounts {
    /// Each account, with the number of its open files.
    #[pin]
    by_id: Mutex<RBTree<u32, (Arc<Account>, usize)>>,
    limit: usize,
}

impl Accounts {
    pub(crate) fn new(limit: u32) -> impl PinInit<Self> {
        pin_init!(Self {
            by_id <- new_mutex!(RBTree::new(), "Accounts::by_id"),
            limit: limit as usize,
        })
    }

    /// A user's account, for a context that is to [`close`](Self::close) it.
    pub(crate) fn open(&self, user: Kuid) -> Result<Arc<Account>> {
        let user = user.into_raw().val;
        let mut by_id = self.by_id.lock();
        if let Some((account, files)) = by_id.get_mut(&user) {
            *files += 1;
            return Ok(account.clone());
        }
        let (limit, objects) = (self.limit, Atomic::new(0));
        let account = Arc::new(
            Account {
                user,
                limit,
                objects,
            },
            GFP_KERNEL,
        )?;
        by_id.try_create_and_insert(user, (account.clone(), 1), GFP_KERNEL)?;
        Ok(account)
    }

    pub(crate) fn close(&self, account: &Account) {
        let mut by_id = self.by_id.lock();
        if let Some((_, files)) = by_id.get_mut(&account.user) {
            *files -= 1;
        }
        // Endings outlive their file, and their account goes at some later close.
        index::retain(by_id.cursor_front_mut(), |_, (account, files)| {
            Some(*files > 0 || account.objects.load(Relaxed) > 0)
        });
    }
}
