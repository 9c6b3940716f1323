// SPDX-License-Identifier: GPL-2.0

//! Sorted indexes of a file's objects, which never allocate once the object exists.

use crate::{abi::Cause, errno::no_memory, slab::Handle};
use kernel::{
    prelude::*,
    rbtree::{self, RBTree, RBTreeNodeReservation},
};

/// An object's place in an [`Index`]: its key, or else the memory for one.
pub(crate) struct Entry<K> {
    key: Option<K>,
    spare: Option<RBTreeNodeReservation<K, Handle>>,
}

impl<K> Entry<K> {
    pub(crate) fn new() -> Result<Self, Cause> {
        let spare = RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT).map_err(no_memory)?;
        Ok(Self {
            key: None,
            spare: Some(spare),
        })
    }

    pub(crate) fn is_indexed(&self) -> bool {
        self.key.is_some()
    }
}

pub(crate) struct Index<K>(RBTree<K, Handle>);

impl<K: Copy + Ord> Index<K> {
    pub(crate) fn new() -> Self {
        Self(RBTree::new())
    }

    pub(crate) fn get(&self, key: &K) -> Option<Handle> {
        self.0.get(key).copied()
    }

    pub(crate) fn first(&self) -> Option<(K, Handle)> {
        self.0.iter().next().map(|(key, handle)| (*key, *handle))
    }

    /// Moves an object to `key`, or out of the index. A key that is taken stays with its holder.
    pub(crate) fn set(&mut self, entry: &mut Entry<K>, key: Option<K>, handle: Handle) {
        if entry.key == key {
            return;
        }
        if let Some(old) = entry.key.take() {
            entry.spare = self.0.remove_node(&old).map(|node| node.into_reservation());
        }
        if let Some(rbtree::Entry::Vacant(vacant)) = key.map(|key| self.0.entry(key)) {
            if let Some(spare) = entry.spare.take() {
                vacant.insert(handle, spare);
                entry.key = key;
            }
        }
    }
}

/// The values of a shared table, taking its lock for one step at a time.
///
/// `first_from` returns the first entry whose key is at least the one given.
pub(crate) fn walk<V>(
    mut first_from: impl FnMut(u32) -> Option<(u32, V)>,
) -> impl Iterator<Item = V> {
    let mut next = Some(0);
    core::iter::from_fn(move || {
        let (key, value) = first_from(next?)?;
        next = key.checked_add(1);
        Some(value)
    })
}

/// The first entry of `tree` whose key is at least `from`.
pub(crate) fn first_from<K: Copy + Ord, V: Clone>(tree: &RBTree<K, V>, from: K) -> Option<(K, V)> {
    let cursor = tree.cursor_lower_bound(&from)?;
    let (key, value) = cursor.current();
    Some((*key, value.clone()))
}
