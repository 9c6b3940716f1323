// SPDX-License-Identifier: GPL-2.0

//! The ways in from the RDMA core, the CM and the network stack.

mod neighbours;
mod routes;
mod watch;

pub(crate) use watch::Watch;

use crate::{
    context::Contexts,
    object::conn,
    ops::{self, Core},
    peer::{Courier, News},
    proto::wire::probe,
    wake::Wake,
};
use kernel::{prelude::*, sync::Arc};
use kext::net;
use neighbours::Neighbours;
use rdma::cm;

pub(crate) struct Callbacks {
    core: Core,
    watch: Arc<Watch>,
    neighbours: Neighbours,
}

impl Callbacks {
    pub(crate) fn new(core: Core, watch: Arc<Watch>) -> Result<Self> {
        let neighbours = Neighbours::new()?;
        Ok(Self {
            core,
            watch,
            neighbours,
        })
    }
}

impl Drop for Callbacks {
    /// A job may hold a closed context. It must end first, or it might drop its own timer.
    fn drop(&mut self) {
        self.watch.stop();
        self.core.shared.peers.stop();
    }
}

impl rdma::Client for Callbacks {
    fn add(&self, device: &rdma::Device) -> Result {
        self.core.add_device(device, self.watch.clone())
    }

    fn remove(&self, device: &rdma::Device) {
        self.core.remove_device(device);
    }

    fn port_changed(&self) {
        self.watch.revalidate_soon();
    }
}

impl net::Observer for Callbacks {
    fn changed(&self) {
        self.watch.revalidate_soon();
    }

    fn neighbour_updated(&self, entry: &net::NeighbourEntry) {
        if self.neighbours.is_news(entry) {
            self.watch.revalidate_soon();
        }
    }

    fn interface_up(&self) {
        self.core.shared.claims.set(0);
    }

    fn interface_unregistering(&self, interface: &net::NetDevice) {
        self.core.shared.claims.remove_interface(interface);
    }
}

impl cm::Handler for Callbacks {
    fn request(&self, request: cm::Request<'_>) {
        match request.service_id {
            probe::SERVICE_ID => self.core.shared.peers.answer(request),
            _ => ops::deliver(&self.core, request),
        }
    }

    fn event(&self, tag: cm::IdTag, event: cm::Event<'_>) {
        self.core.shared.peers.observe(tag, event, |event| {
            let (token, slot) = conn::split_id_context(tag.context);
            if let Some(context) = self.core.contexts.get(token) {
                context.with(|state| state.receive(slot, tag, event));
            }
        });
    }
}

impl Courier for Contexts {
    fn bring(&self, tag: cm::IdTag, news: News) {
        let (token, slot) = conn::split_id_context(tag.context);
        if let Some(context) = self.get(token) {
            context.serve(|state| state.take_news(slot, tag, news));
        }
    }
}
