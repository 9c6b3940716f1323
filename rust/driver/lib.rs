// SPDX-License-Identifier: GPL-2.0

//! An RDMA control plane: crossing connects, multicast joins and address resolution.
//!
//! `Documentation/architecture.md` has a map of the parts, and the lock order.

#![forbid(unsafe_code)]

mod callbacks;
mod checks;
mod claims;
mod class;
mod conn;
mod counters;
mod defaults;
mod endpoint;
mod errno;
mod file;
mod group;
mod hca;
mod index;
mod monitor;
mod object;
mod ops;
mod paths;
mod ports;
mod query;
mod resolution;
mod route;
mod senders;
mod session;
mod shards;
mod shared;
mod slab;
mod source;
mod users;
mod wake;
mod watch;

pub(crate) use accord_abi as abi;
pub(crate) use accord_api as api;
pub(crate) use accord_proto as proto;

use callbacks::Callbacks;
use claims::Claims;
use class::Classes;
use hca::Hcas;
use kernel::{prelude::*, sync::Arc};
use kext::{chardev, net};
use monitor::Monitors;
use ops::Core;
use ports::Ports;
use senders::Senders;
use session::Sessions;
use shared::Shared;
use users::Users;
use wake::Wake;
use watch::Watch;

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
    _node: Pin<KBox<chardev::Registration<file::File>>>,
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
            trace: file::trace,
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
