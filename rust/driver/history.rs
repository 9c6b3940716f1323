// SPDX-License-Identifier: GPL-2.0

//! The latest endings and failures of each user.

use crate::{
    api::{
        report::{Record, MAX_RECORDS},
        Owner,
    },
    monitor::Viewer,
    util::index::{self, Entry, Index},
};
use core::cmp::Reverse;
use kernel::{new_mutex, prelude::*, rbtree::RBTree, sync::Mutex};
use kext::{net::Namespace, PastProcess, Process};

/// Over all users. Beyond this, the one who has the most gives up a record.
const MAX_IN_ALL: usize = 16 * MAX_RECORDS;

#[derive(Clone)]
struct Kept {
    record: Record,
    /// The cookie of its namespace, which it does not keep alive.
    namespace: u64,
    owner: PastProcess,
}

/// How many records a user has, and that user.
type Rank = (Reverse<usize>, u32);

struct Table {
    /// By user, and then in order.
    records: RBTree<(u32, u64), Kept>,
    len: usize,
    serial: u64,
    users: RBTree<u32, Entry<Rank, ()>>,
    fullest: Index<Rank, ()>,
}

impl Table {
    fn count(&self, user: u32) -> usize {
        let rank = self.users.get(&user).and_then(Entry::key);
        rank.map_or(0, |(Reverse(count), _)| *count)
    }

    fn recount(&mut self, user: u32, count: usize) {
        if let Some(entry) = self.users.get_mut(&user) {
            let rank = (count > 0).then_some((Reverse(count), user));
            self.fullest.set(entry, rank, ());
        }
        if count == 0 {
            self.users.remove(&user);
        }
    }

    fn add(&mut self, user: u32, kept: Kept) -> Option<()> {
        self.serial += 1;
        let (key, count) = ((user, self.serial), self.count(user));
        if count == MAX_RECORDS {
            let (_, oldest) = self
                .records
                .cursor_lower_bound_mut(&(user, 0))?
                .remove_current();
            self.records
                .insert(oldest.into_reservation().into_node(key, kept));
            return Some(());
        }
        if count == 0 {
            self.users
                .try_create_and_insert(user, Entry::new().ok()?, GFP_KERNEL)
                .ok()?;
        }
        let added = usize::from(
            self.records
                .try_create_and_insert(key, kept, GFP_KERNEL)
                .is_ok(),
        );
        self.recount(user, count + added);
        self.len += added;
        if self.len > MAX_IN_ALL {
            let ((Reverse(count), user), ()) = self.fullest.first()?;
            self.records
                .cursor_lower_bound_mut(&(user, 0))?
                .remove_current();
            self.recount(user, count - 1);
            self.len -= 1;
        }
        Some(())
    }
}

#[pin_data]
pub(crate) struct History {
    #[pin]
    table: Mutex<Table>,
}

impl History {
    pub(crate) fn new() -> impl PinInit<Self> {
        let table = Table {
            records: RBTree::new(),
            len: 0,
            serial: 0,
            users: RBTree::new(),
            fullest: Index::new(),
        };
        pin_init!(Self {
            table <- new_mutex!(table, "History::table"),
        })
    }

    /// Without memory, the record is lost.
    pub(crate) fn add(&self, record: Record, namespace: &Namespace, owner: &Process) {
        let kept = Kept {
            record,
            namespace: namespace.cookie(),
            owner: owner.into(),
        };
        self.table.lock().add(owner.user.into_raw().val, kept);
    }

    /// Calls `f` for each record that `viewer` may see, by user and then in order.
    pub(crate) fn each(&self, viewer: &Viewer, mut f: impl FnMut(&Record, &Owner)) {
        let (last, mut next) = (self.table.lock().serial, Some((0, 0)));
        while let Some(from) = next {
            let Some(((user, serial), kept)) = index::first_from(&self.table.lock().records, from)
            else {
                return;
            };
            // What has come since the start is left out, or a flood would keep this going.
            if serial > last || !viewer.sees_user(user) {
                next = user.checked_add(1).map(|user| (user, 0));
                continue;
            }
            if viewer.sees(kept.namespace, user) {
                let ((uid, pid), command) = (kept.owner.ids(), kept.owner.command);
                f(&kept.record, &Owner { uid, pid, command });
            }
            next = Some((user, serial + 1));
            kext::cond_resched();
        }
    }
}
