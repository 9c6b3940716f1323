// SPDX-License-Identifier: GPL-2.0

//! Sorted indexes of objects, which never allocate once the object exists.

use super::alloc::no_memory;
use crate::api::{Cause, Handle};
use kernel::{
    prelude::*,
    rbtree::{self, RBTree, RBTreeNodeReservation},
};

/// An object's place in an [`Index`]: its key, or else the memory for one.
pub(crate) enum Entry<K, V = Handle> {
    Indexed(K),
    Spare(RBTreeNodeReservation<K, V>),
    /// It will never have a key again.
    Retired,
}

impl<K, V> Entry<K, V> {
    pub(crate) fn new() -> Result<Self, Cause> {
        let spare = RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT);
        spare.map(Self::Spare).map_err(no_memory)
    }

    pub(crate) fn key(&self) -> Option<&K> {
        match self {
            Self::Indexed(key) => Some(key),
            _ => None,
        }
    }

    /// Frees the memory of an entry that is out of its index for good.
    pub(crate) fn retire(&mut self) {
        if self.key().is_none() {
            *self = Self::Retired;
        }
    }
}

pub(crate) struct Index<K, V = Handle>(RBTree<K, V>);

impl<K: Copy + Ord, V: Copy> Index<K, V> {
    pub(crate) fn new() -> Self {
        Self(RBTree::new())
    }

    pub(crate) fn get(&self, key: &K) -> Option<V> {
        self.0.get(key).copied()
    }

    pub(crate) fn first(&self) -> Option<(K, V)> {
        self.0.iter().next().map(|(key, value)| (*key, *value))
    }

    /// The entries whose keys are at least `from`, in order.
    pub(crate) fn starting_at(&self, from: &K) -> impl Iterator<Item = (K, V)> + '_ {
        let (from, mut cursor) = (*from, None::<Option<rbtree::Cursor<'_, K, V>>>);
        core::iter::from_fn(move || {
            let at = match cursor.take() {
                None => self.0.cursor_lower_bound(&from),
                Some(last) => last.and_then(|it| self.0.cursor_lower_bound(it.peek_next()?.0)),
            };
            let (key, value) = cursor.insert(at).as_ref()?.current();
            Some((*key, *value))
        })
    }

    /// Moves an object to `key`, or out of the index. A key that is taken stays with its holder.
    pub(crate) fn set(&mut self, entry: &mut Entry<K, V>, key: Option<K>, value: V) {
        if entry.key() == key.as_ref() {
            return;
        }
        let spare = match core::mem::replace(entry, Entry::Retired) {
            Entry::Indexed(old) => self.0.remove_node(&old).map(|node| node.into_reservation()),
            Entry::Spare(spare) => Some(spare),
            Entry::Retired => None,
        };
        let Some(spare) = spare else {
            return;
        };
        *entry = match key.map(|key| (key, self.0.entry(key))) {
            Some((key, rbtree::Entry::Vacant(vacant))) => {
                vacant.insert(value, spare);
                Entry::Indexed(key)
            }
            _ => Entry::Spare(spare),
        };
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

/// Goes through a tree from `cursor` on, and removes the entries for which `keeps` says `false`.
/// It stops at the first for which that says `None`.
pub(crate) fn retain<K, V>(
    mut cursor: Option<rbtree::CursorMut<'_, K, V>>,
    mut keeps: impl FnMut(&K, &mut V) -> Option<bool>,
) {
    while let Some(mut at) = cursor {
        let (key, value) = at.current_mut();
        cursor = match keeps(key, value) {
            Some(true) => at.move_next(),
            Some(false) => {
                // Removing the last moves the cursor back.
                let has_next = at.peek_next().is_some();
                at.remove_current().0.filter(|_| has_next)
            }
            None => None,
        };
    }
}
