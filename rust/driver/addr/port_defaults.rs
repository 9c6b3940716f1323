// SPDX-License-Identifier: GPL-2.0

//! The TOS and the RoCE version that the administrator has set for a group's port.
//!
//! They cannot be read under a context's lock. A join reads them before it takes that. A
//! group that gets its port later, or moves to another, has a worker read them.

use super::src_addr::SrcAddr;
use crate::{api::Cause, proto::Instant, util::alloc::no_memory, wake::Wake};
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
pub(crate) struct PortDefaults {
    device: u32,
    port: u32,
    pub(crate) tos: u8,
    pub(crate) version: Option<RoceVersion>,
}

impl PortDefaults {
    /// As read after `since`. No context may be locked.
    pub(crate) fn read(
        mut source: SrcAddr,
        namespace: &Namespace,
        since: Instant,
    ) -> Result<Self, Cause> {
        source.follow_defaults(namespace, since, None)?;
        Ok(Self {
            device: source.sgid.device,
            port: source.sgid.port,
            tos: source.default_tos(),
            version: source.entry.roce_version(),
        })
    }

    pub(crate) fn is_for(&self, source: &SrcAddr) -> bool {
        (self.device, self.port) == (source.sgid.device, source.sgid.port)
    }
}

/// Filled in by the worker. A poll follows.
pub(crate) type Reading = Arc<SetOnce<Result<PortDefaults, Cause>>>;

/// The readings that the worker has yet to make.
#[pin_data]
pub(crate) struct DefaultsReader {
    #[pin]
    orders: Mutex<KVVec<(SrcAddr, ARef<Namespace>, Reading)>>,
    wake: Arc<dyn Wake>,
}

impl Job for DefaultsReader {
    fn run(self: &Timer<Self>) {
        let orders = core::mem::take(&mut *self.orders.lock());
        for (source, namespace, reading) in orders {
            reading.populate(PortDefaults::read(source, &namespace, Instant::default()));
            self.wake.poll_soon();
        }
    }
}

impl DefaultsReader {
    /// A group that finds so many waiting tries again after its pause.
    const MAX_ORDERS: usize = 16384;

    pub(crate) fn new(wake: Arc<dyn Wake>) -> impl PinInit<Timer<Self>> {
        Timer::new(pin_init!(Self {
            orders <- new_mutex!(KVVec::new(), "DefaultsReader::orders"),
            wake,
        }))
    }

    pub(crate) fn order(
        self: &Timer<Self>,
        source: SrcAddr,
        namespace: &Namespace,
    ) -> Result<Reading, Cause> {
        let reading = Arc::new(SetOnce::new(), GFP_KERNEL).map_err(no_memory)?;
        let mut orders = self.orders.lock();
        if orders.len() >= Self::MAX_ORDERS {
            return Err(Cause::NoMemory);
        }
        let order = (source, namespace.into(), reading.clone());
        orders.push(order, GFP_KERNEL).map_err(no_memory)?;
        self.set(0);
        Ok(reading)
    }
}
