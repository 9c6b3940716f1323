// SPDX-License-Identifier: GPL-2.0

//! The RDMA devices that exist now.

pub(crate) mod join_quota;
pub(crate) mod path_cache;
pub(crate) mod roce_defaults;
pub(crate) mod sa_checks;

use crate::util::index;
use join_quota::JoinQuota;
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{
        aref::ARef,
        atomic::{AtomicFlag, Relaxed},
        Arc, Mutex,
    },
};
use kext::net::Namespace;
use path_cache::PathCache;
use rdma::SaCallback;
use roce_defaults::RoceDefaultsCache;
use sa_checks::SaChecks;

/// A device, whose removal waits until this is dropped.
#[pin_data]
pub(crate) struct Device {
    #[pin]
    pub(crate) paths: PathCache,
    #[pin]
    pub(crate) defaults: RoceDefaultsCache,
    #[pin]
    pub(crate) sa_checks: SaChecks,
    pub(crate) joins: Arc<JoinQuota>,
    pub(crate) sa_callback: Arc<dyn SaCallback>,
    pub(crate) ib: ARef<rdma::Device>,
    gone: AtomicFlag,
}

impl Device {
    /// Whether its removal has begun. If not, a context that is locked now is still to be swept.
    pub(crate) fn is_gone(&self) -> bool {
        self.gone.load(Relaxed)
    }
}

#[pin_data]
pub(crate) struct Devices {
    #[pin]
    by_index: Mutex<RBTree<u32, Arc<Device>>>,
}

impl Devices {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            by_index <- new_mutex!(RBTree::new(), "Devices::by_index"),
        })
    }

    pub(crate) fn add(&self, ib: &rdma::Device, sa_callback: Arc<dyn SaCallback>) -> Result {
        let joins = JoinQuota::new(sa_callback.clone())?;
        let device = pin_init!(Device {
            paths <- PathCache::new(sa_callback.clone()),
            defaults <- RoceDefaultsCache::new(),
            sa_checks <- SaChecks::new(),
            joins,
            sa_callback,
            ib: ib.into(),
            gone: AtomicFlag::new(false),
        });
        let device = Arc::pin_init(device, GFP_KERNEL)?;
        self.by_index
            .lock()
            .try_create_and_insert(ib.index(), device, GFP_KERNEL)?;
        Ok(())
    }

    pub(crate) fn remove(&self, device: &rdma::Device) {
        let removed = self.by_index.lock().remove(&device.index());
        if let Some(device) = removed {
            device.gone.store(true, Relaxed);
        }
    }

    pub(crate) fn get(&self, index: u32) -> Option<Arc<Device>> {
        self.by_index.lock().get(&index).cloned()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Arc<Device>> + '_ {
        index::walk(|from| index::first_from(&self.by_index.lock(), from))
    }

    /// Those that programs in `namespace` can use.
    pub(crate) fn visible_in<'a>(
        &'a self,
        namespace: &'a Namespace,
    ) -> impl Iterator<Item = Arc<Device>> + 'a {
        self.iter()
            .filter(|device| device.ib.is_visible_in(namespace))
    }
}
