// SPDX-License-Identifier: GPL-2.0

//! The TOS and the RoCE version that the administrator has set for a group's port.
//!
//! They cannot be read under a session's lock. `GROUP_JOIN` reads them before it takes that. A
//! group that gets its port later, or moves to another, has a worker read them.

use crate::{api::Cause, errno::no_memory, proto::Instant, source::Source, watch, CORE};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{aref::ARef, Arc, Mutex, SetOnce},
};
use kext::{
    net::Namespace,
    work::{Job, Timer},
};
use rdma::RoceVersion;

/// A RoCE port's defaults.
#[derive(Clone, Copy)]
pub(super) struct Class {
    device: u32,
    port: u32,
    pub(super) tos: u8,
    pub(super) version: Option<RoceVersion>,
}

impl Class {
    /// As read after `since`. No session may be locked.
    pub(super) fn read(
        mut source: Source,
        namespace: &Namespace,
        since: Instant,
    ) -> Result<Self, Cause> {
        source.follow_defaults(namespace, since, None)?;
        Ok(Self {
            device: source.site.device,
            port: source.site.port,
            tos: source.default_tos(),
            version: source.entry.roce_version(),
        })
    }

    pub(super) fn is_for(&self, source: &Source) -> bool {
        (self.device, self.port) == (source.site.device, source.site.port)
    }
}

/// Filled in by the worker. A glance follows.
pub(super) type Reading = Arc<SetOnce<Result<Class, Cause>>>;

struct Read;

impl Job for Read {
    fn run(&self) {
        CORE.with(|core| {
            let orders = core::mem::take(&mut *core.classes.orders.lock());
            for (source, namespace, reading) in orders {
                reading.populate(Class::read(source, &namespace, Instant::default()));
                watch::glance_soon();
            }
        });
    }
}

/// The readings that the worker has yet to make.
#[pin_data]
pub(crate) struct Classes {
    #[pin]
    orders: Mutex<KVVec<(Source, ARef<Namespace>, Reading)>>,
    #[pin]
    timer: Timer<Read>,
}

impl Classes {
    /// A group that finds so many waiting tries again after its pause.
    const MAX_ORDERS: usize = 16384;

    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            orders <- new_mutex!(KVVec::new(), "Classes::orders"),
            timer <- Timer::new(Read),
        })
    }

    pub(super) fn order(&self, source: Source, namespace: &Namespace) -> Result<Reading, Cause> {
        let reading = Arc::new(SetOnce::new(), GFP_KERNEL).map_err(no_memory)?;
        let mut orders = self.orders.lock();
        if orders.len() >= Self::MAX_ORDERS {
            return Err(Cause::NoMemory);
        }
        let order = (source, namespace.into(), reading.clone());
        orders.push(order, GFP_KERNEL).map_err(no_memory)?;
        self.timer.set(0);
        Ok(reading)
    }
}
