// SPDX-License-Identifier: GPL-2.0

//! The RDMA devices that exist now.

pub(crate) mod path_cache;
pub(crate) mod roce_defaults;
pub(crate) mod sa_checks;

use crate::util::index;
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
use path_cache::Paths;
use rdma::{Device, SaCallback};
use roce_defaults::Defaults;
use sa_checks::SaChecks;

/// A device, whose removal waits until this is dropped.
#[pin_data]
pub(crate) struct Hca {
    #[pin]
    pub(crate) paths: Paths,
    #[pin]
    pub(crate) defaults: Defaults,
    #[pin]
    pub(crate) sa_checks: SaChecks,
    pub(crate) sa_callback: Arc<dyn SaCallback>,
    pub(crate) device: ARef<Device>,
    gone: AtomicFlag,
}

impl Hca {
    /// Whether its removal has begun. If not, a session that is locked now is still to be swept.
    pub(crate) fn is_gone(&self) -> bool {
        self.gone.load(Relaxed)
    }
}

#[pin_data]
pub(crate) struct Hcas {
    #[pin]
    by_index: Mutex<RBTree<u32, Arc<Hca>>>,
}

impl Hcas {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            by_index <- new_mutex!(RBTree::new(), "Hcas::by_index"),
        })
    }

    pub(crate) fn add(&self, device: &Device, sa_callback: Arc<dyn SaCallback>) -> Result {
        let hca = pin_init!(Hca {
            paths <- Paths::new(),
            defaults <- Defaults::new(),
            sa_checks <- SaChecks::new(),
            sa_callback,
            device: device.into(),
            gone: AtomicFlag::new(false),
        });
        let hca = Arc::pin_init(hca, GFP_KERNEL)?;
        self.by_index
            .lock()
            .try_create_and_insert(device.index(), hca, GFP_KERNEL)?;
        Ok(())
    }

    pub(crate) fn remove(&self, device: &Device) {
        let removed = self.by_index.lock().remove(&device.index());
        if let Some(hca) = removed {
            hca.gone.store(true, Relaxed);
        }
    }

    pub(crate) fn get(&self, index: u32) -> Option<Arc<Hca>> {
        self.by_index.lock().get(&index).cloned()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Arc<Hca>> + '_ {
        index::walk(|from| index::first_from(&self.by_index.lock(), from))
    }

    /// Those that programs in `namespace` can use.
    pub(crate) fn visible_in<'a>(
        &'a self,
        namespace: &'a Namespace,
    ) -> impl Iterator<Item = Arc<Hca>> + 'a {
        self.iter()
            .filter(|hca| hca.device.is_visible_in(namespace))
    }
}
