// SPDX-License-Identifier: GPL-2.0

//! rdma_cm's defaults for a device's RoCE ports. Reading them is slow, so calls share a reading.

use crate::{
    api::Cause,
    proto::{Instant, Millis},
    util::alloc::no_memory,
};
use kernel::{new_mutex, prelude::*, rbtree::RBTree, sync::Mutex};
use kext::net::Namespace;
use rdma::{GidAttr, RoceDefaults};

/// Nothing tells of a change in configfs.
const LIFETIME: Millis = Millis(100);

#[pin_data]
pub(crate) struct RoceDefaultsCache {
    /// By port: what was read, and when.
    #[pin]
    readings: Mutex<RBTree<u32, (RoceDefaults, Instant)>>,
}

impl RoceDefaultsCache {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            readings <- new_mutex!(RBTree::new(), "RoceDefaultsCache::readings"),
        })
    }

    /// Those of the port of `entry`, as read after `since`. No context may be locked.
    pub(crate) fn of(
        &self,
        namespace: &Namespace,
        entry: &GidAttr,
        since: Instant,
    ) -> Result<RoceDefaults, Cause> {
        let (port, mut readings) = (entry.port().number(), self.readings.lock());
        let (last, now) = (readings.get(&port).copied(), Instant(kext::now_ms()));
        if let Some((defaults, _)) = last.filter(|it| since < it.1 && now < it.1.after(LIFETIME)) {
            return Ok(defaults);
        }
        let interface = entry.interface().ok_or(Cause::NoGid)?.index();
        match RoceDefaults::read(namespace, entry.gid().to_ip(), interface) {
            Ok(defaults) => {
                let kept = readings.try_create_and_insert(port, (defaults, now), GFP_KERNEL);
                kept.map(|_| defaults).map_err(no_memory)
            }
            Err(error) if error == ENOMEM => Err(Cause::NoMemory),
            Err(_) if entry.interface().is_none() => Err(Cause::NoGid),
            // rdma_cm could not send from this address at all, so its last word stands.
            Err(_) => Ok(last.map(|it| it.0).unwrap_or_default()),
        }
    }
}
