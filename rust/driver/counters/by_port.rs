// SPDX-License-Identifier: GPL-2.0

//! How many objects have come up on each port, and how many have ended for each cause.

use crate::{
    api::{report::Metric, Cause, Kind, PortId},
    util::index,
};
use core::iter::successors;
use kernel::{new_mutex, prelude::*, rbtree::RBTree, sync::Mutex};

/// The cause's number is 0 for those that came up.
type Key = (PortId, Kind, u16);

/// It has at most one entry for each port, type and cause.
#[pin_data]
pub(crate) struct PortCounters {
    #[pin]
    counts: Mutex<RBTree<Key, u64>>,
}

impl PortCounters {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            counts <- new_mutex!(RBTree::new(), "PortCounters::counts"),
        })
    }

    /// With no cause, counts an object that has come up. The first of its sort needs memory, and
    /// goes uncounted without.
    pub(crate) fn count(&self, port: PortId, kind: Kind, cause: Option<Cause>) {
        let (key, mut counts) = (
            (port, kind, cause.map_or(0, |it| it as u16)),
            self.counts.lock(),
        );
        match counts.get_mut(&key) {
            Some(count) => *count = count.wrapping_add(1),
            None => drop(counts.try_create_and_insert(key, 1, GFP_KERNEL)),
        }
    }

    pub(crate) fn forget_device(&self, device: u32) {
        let (first, mut counts) = (
            (PortId { device, num: 1 }, Kind::Endpoint, 0),
            self.counts.lock(),
        );
        while let Some((key, _)) =
            index::first_from(&counts, first).filter(|it| it.0 .0.device == device)
        {
            counts.remove(&key);
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (PortId, Metric, u64)> + '_ {
        let from = |key| index::first_from(&self.counts.lock(), key);
        let first = from((PortId::default(), Kind::Endpoint, 0));
        let all = successors(first, move |&((port, kind, cause), _)| {
            from((port, kind, cause + 1))
        });
        all.map(
            |((port, kind, cause), count)| match Cause::from_raw(cause) {
                Some(cause) => (port, Metric::Ends(port, kind, cause), count),
                None => (port, Metric::Ups(port, kind), count),
            },
        )
    }
}
