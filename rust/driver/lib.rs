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
mod ipoib;
mod monitor;
mod object;
mod ops;
mod senders;
mod service_ids;
mod shared;
mod uapi;
mod util;
mod wake;

pub(crate) use accord_api as api;
pub(crate) use accord_proto as proto;

use account::Users;
use addr::port_defaults::Classes;
use callbacks::{Callbacks, Watch};
use context::Sessions;
use device::Hcas;
use ipoib::Claims;
use kernel::{prelude::*, sync::Arc};
use kext::{chardev, net};
use monitor::Monitors;
use ops::Core;
use senders::Senders;
use service_ids::Ports;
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

/// Field order is teardown order. No file is open by then, since each holds the module.
struct Accord {
    _node: Pin<KBox<chardev::Registration<uapi::File>>>,
    _notifiers: net::Notifiers,
    _client: rdma::Registration,
}

impl kernel::Module for Accord {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let hcas = Arc::pin_init(Hcas::new(), GFP_KERNEL)?;
        let ports = Arc::pin_init(Ports::new(hcas.clone()), GFP_KERNEL)?;
        let sessions = Arc::pin_init(Sessions::new(), GFP_KERNEL)?;
        let watch = Arc::pin_init(Watch::new(&sessions, &ports), GFP_KERNEL)?;
        let wake: Arc<dyn Wake> = watch.clone();
        let claims = Arc::pin_init(Claims::new(wake.clone()), GFP_KERNEL)?;
        let max_objects = module_parameters::max_objects_per_user.value();
        let shared = pin_init!(Shared {
            users <- Users::new(max_objects),
            classes <- Classes::new(wake.clone()),
            senders <- Senders::new(hcas.clone()),
            monitors <- Monitors::new(wake.clone()),
            trace: uapi::trace,
            hcas,
            ports,
            claims,
            wake,
        });
        let core = Core {
            shared: Arc::pin_init(shared, GFP_KERNEL)?,
            sessions,
        };
        let callbacks = Arc::new(Callbacks::new(core.clone(), watch), GFP_KERNEL)?;
        let options = chardev::Options {
            name: c"ib_accord",
            node: c"infiniband/accord",
            mode: 0o666,
        };
        Ok(Self {
            _client: rdma::Registration::new(c"accord", callbacks.clone())?,
            _notifiers: net::Notifiers::new(callbacks)?,
            _node: KBox::pin_init(
                chardev::Registration::new::<LocalModule>(options, core),
                GFP_KERNEL,
            )?,
        })
    }
}
