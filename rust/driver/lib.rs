// SPDX-License-Identifier: GPL-2.0

//! An RDMA control plane: crossing connects, multicast joins and address resolution.
//!
//! `Documentation/architecture.md` has a map of the parts, and the lock order.

#![forbid(unsafe_code)]

mod account;
mod addr;
mod callbacks;
mod context;
mod counters;
mod device;
mod history;
mod ipoib;
mod kapi;
mod monitor;
mod object;
mod ops;
mod peer;
mod senders;
mod service_ids;
mod shared;
mod uapi;
mod util;
mod wake;

pub(crate) use accord_api as api;
pub(crate) use accord_proto as proto;

use account::Accounts;
use addr::port_defaults::DefaultsReader;
use callbacks::{Callbacks, Watch};
use context::Contexts;
use counters::PortCounters;
use device::Devices;
use history::History;
use ipoib::Claims;
use kernel::{prelude::*, sync::Arc};
use kext::{chardev, net};
use monitor::Monitors;
use ops::Core;
use peer::Peers;
use senders::Senders;
use service_ids::ServiceIds;
use shared::Shared;
use wake::Wake;

module! {
    type: Accord,
    name: "ib_accord",
    description: "RDMA control plane",
    license: "GPL",
    params: {
        max_objects_per_user: u32 {
            default: 4194304,
            description: "Endpoints, connections, groups and routes that one user may hold",
        },
    },
}

/// Field order is teardown order. No context is open by then, since each caller holds the module.
struct Accord {
    _kapi: ulp::Registration,
    _node: Pin<KBox<chardev::Registration<uapi::File>>>,
    _drain: Drain,
    _notifiers: net::Notifiers,
    _client: rdma::Registration,
}

/// Lets the peers hear of the last endings, while there are devices.
struct Drain(Arc<Shared>);

impl Drop for Drain {
    fn drop(&mut self) {
        self.0.peers.drain();
    }
}

impl kernel::Module for Accord {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let devices = Arc::pin_init(Devices::new(), GFP_KERNEL)?;
        let service_ids = Arc::pin_init(ServiceIds::new(devices.clone()), GFP_KERNEL)?;
        let contexts = Arc::pin_init(Contexts::new(), GFP_KERNEL)?;
        let watch = Arc::pin_init(Watch::new(&contexts, &service_ids, &devices), GFP_KERNEL)?;
        let wake: Arc<dyn Wake> = watch.clone();
        let claims = Arc::pin_init(Claims::new(wake.clone()), GFP_KERNEL)?;
        let max_objects = compat::parameter(module_parameters::max_objects_per_user.value());
        let courier = contexts.clone();
        let shared = pin_init!(Shared {
            peers <- Peers::new(courier),
            accounts <- Accounts::new(max_objects),
            defaults_reader <- DefaultsReader::new(wake.clone()),
            senders <- Senders::new(devices.clone()),
            monitors <- Monitors::new(wake.clone()),
            history <- History::new(),
            port_counters <- PortCounters::new(),
            trace: uapi::trace,
            devices,
            service_ids,
            claims,
            wake,
        });
        let core = Core {
            shared: Arc::pin_init(shared, GFP_KERNEL)?,
            contexts,
        };
        let callbacks = Arc::new(Callbacks::new(core.clone(), watch)?, GFP_KERNEL)?;
        let options = chardev::Options {
            name: c"ib_accord",
            node: c"infiniband/accord",
            mode: 0o666,
        };
        Ok(Self {
            _client: rdma::Registration::new(c"accord", callbacks.clone())?,
            _notifiers: net::Notifiers::new(callbacks)?,
            _drain: Drain(core.shared.clone()),
            _kapi: ulp::Registration::new(Arc::new(core.clone(), GFP_KERNEL)?)?,
            _node: KBox::pin_init(chardev::Registration::new(options, core), GFP_KERNEL)?,
        })
    }
}
