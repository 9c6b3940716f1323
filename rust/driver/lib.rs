// SPDX-License-Identifier: GPL-2.0

//! An RDMA control plane: crossing connects, multicast joins and address resolution.
//!
//! `Documentation/architecture.md` has a map of the parts, and the lock order.

#![forbid(unsafe_code)]

mod claims;
mod conn;
mod counters;
mod defaults;
mod endpoint;
mod errno;
mod file;
mod group;
mod hca;
mod incoming;
mod index;
mod monitor;
mod object;
mod paths;
mod ports;
mod query;
mod resolution;
mod route;
mod session;
mod shards;
mod slab;
mod source;
mod users;
mod watch;

pub(crate) use accord_abi as abi;
pub(crate) use accord_api as api;
pub(crate) use accord_proto as proto;

use api::Info;
use claims::Claims;
use group::{Classes, Senders};
use hca::Hcas;
use kernel::{prelude::*, sync::Arc};
use kext::{chardev, net, Global, Published};
use monitor::Monitors;
use ports::Ports;
use rdma::{cm, Device};
use session::Sessions;
use users::Users;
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

/// What all open files share.
#[pin_data]
struct Core {
    #[pin]
    hcas: Hcas,
    #[pin]
    ports: Ports,
    #[pin]
    sessions: Sessions,
    #[pin]
    users: Users,
    #[pin]
    claims: Claims,
    #[pin]
    classes: Classes,
    #[pin]
    senders: Senders,
    #[pin]
    monitors: Monitors,
    #[pin]
    watch: Watch,
    /// Fires the tracepoint of a change of state.
    trace: fn(&Info),
}

/// For the callbacks of the RDMA core, the CM and timers.
static CORE: Global<Core> = Global::empty();

/// Field order is teardown order. No file is open by then, since each holds the module.
struct Accord {
    _node: Pin<KBox<chardev::Registration<file::File>>>,
    _notifiers: net::Notifiers,
    _client: rdma::Registration,
    _core: Published<Core>,
}

impl kernel::Module for Accord {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let core = pin_init!(Core {
            hcas <- Hcas::new(),
            ports <- Ports::new(),
            sessions <- Sessions::new(),
            users <- Users::new(),
            claims <- Claims::new(),
            classes <- Classes::new(),
            senders <- Senders::new(),
            monitors <- Monitors::new(),
            watch <- Watch::new(),
            trace: file::trace,
        });
        let core = Arc::pin_init(core, GFP_KERNEL)?;
        let options = chardev::Options {
            name: c"ib_accord",
            node: c"infiniband/accord",
            mode: 0o666,
        };
        Ok(Self {
            _core: CORE.publish(core.clone())?,
            _client: rdma::Registration::new(c"accord", core.clone())?,
            _notifiers: net::Notifiers::new(core.clone())?,
            _node: KBox::pin_init(
                chardev::Registration::new::<LocalModule>(options, core),
                GFP_KERNEL,
            )?,
        })
    }
}

impl rdma::Client for Core {
    fn add(&self, device: &Device) -> Result {
        if device.ports().next().is_none() {
            return Err(EOPNOTSUPP);
        }
        let mut config = self.ports.configure(&self.hcas);
        self.hcas.add(device)?;
        config.add_device(device);
        watch::survey_soon();
        Ok(())
    }

    fn remove(&self, device: &Device) {
        // Once no connect can find the device and no request can come from it, the
        // connections that have it are all that there will be.
        let mut config = self.ports.configure(&self.hcas);
        self.hcas.remove(device);
        config.remove_device(device);
        drop(config);
        for session in self.sessions.iter() {
            session.with(|state| state.remove_device(&self.hcas, device.index()));
        }
    }

    fn port_changed(&self) {
        watch::survey_soon();
    }
}

impl net::Observer for Core {
    fn changed(&self) {
        watch::survey_soon();
    }

    fn interface_up(&self) {
        self.claims.poll_now();
    }

    fn interface_unregistering(&self, interface: &net::NetDevice) {
        self.claims.remove_interface(interface);
    }
}

impl cm::Handler for Core {
    fn request(&self, request: cm::Request<'_>) {
        incoming::deliver(self, request);
    }

    fn event(&self, source: cm::Source, event: cm::Event<'_>) {
        let (token, slot) = conn::split_context(source.context);
        if let Some(session) = self.sessions.get(token) {
            session.with(|state| state.receive(slot, source, event));
        }
    }
}
