// SPDX-License-Identifier: GPL-2.0

//! The front end for other modules, which does for their QPs what the library does for a program's.
//!
//! Each endpoint has a context of its own. The calls here run in the caller's task, and leave all
//! that needs a callback to the endpoint's worker.

mod conns;
mod qps;
mod server;

use crate::{
    api::{
        self,
        request::{Answer, Bind, Connect, Data, Listen},
        Cause, Handle,
    },
    context::{Context, Opener, Reader},
    ops::{self, Core},
    proto::wire::{Format, Kind, Reason},
};
use compat::errno::EBADFD;
use conns::{Conn, Conns};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTreeNodeReservation,
    sync::{Arc, Mutex, UniqueArc},
};
use kext::{
    net::Namespace,
    work::{Job, Timer},
};
use server::Server;
use ulp::{errno, Cookie, Ulp};

/// How many events the worker takes before other work gets a turn.
const EVENTS_PER_RUN: usize = 64;

fn failure(error: api::Error) -> Error {
    errno(error.cause)
}

#[pin_data]
struct Worker {
    /// Held during callbacks, so that they do not overlap. It is empty once unbound.
    #[pin]
    server: Mutex<Option<Server>>,
}

impl Job for Worker {
    fn run(self: &Timer<Self>) {
        let mut server = self.server.lock();
        let Some(server) = &mut *server else {
            return;
        };
        let has_more = server.serve(EVENTS_PER_RUN);
        match (has_more, server.give_back_rested()) {
            (true, _) => self.set(0),
            (false, Some(delay)) => self.set_if_idle(delay.0),
            (false, None) => (),
        }
    }
}

impl Reader for Timer<Worker> {
    fn wake(&self) {
        self.set(0);
    }

    fn release_device(&self, device: &rdma::Device) {
        if let Some(server) = &mut *self.server.lock() {
            server.release_device(device);
        }
        self.wake();
    }
}

struct Endpoint {
    core: Core,
    context: Arc<Context>,
    handle: Handle,
    format: Format,
    conns: Arc<Mutex<Conns>>,
    worker: Arc<Timer<Worker>>,
}

impl ulp::Provider for Core {
    fn bind(
        &self,
        namespace: &Namespace,
        bind: &Bind,
        ulp: Arc<Ulp>,
    ) -> Result<(Arc<dyn ulp::Endpoint>, u32)> {
        let room = UniqueArc::new_uninit(GFP_KERNEL)?;
        let conns = Arc::pin_init(new_mutex!(Conns::new(), "Endpoint::conns"), GFP_KERNEL)?;
        let worker = pin_init!(Worker {
            server <- new_mutex!(None, "Worker::server"),
        });
        let worker = Arc::pin_init(Timer::new(worker), GFP_KERNEL)?;
        let context = self.open(Opener::kernel(ulp.command(), worker.clone()))?;
        let (handle, port) = ops::bind(&context, namespace.into(), bind).map_err(|error| {
            worker.stop();
            self.close(&context);
            failure(error)
        })?;
        *worker.server.lock() = Some(Server::new(context.clone(), conns.clone(), ulp));
        let endpoint = room.write(Endpoint {
            core: self.clone(),
            context,
            handle,
            format: bind.format,
            conns,
            worker,
        });
        Ok((Arc::<Endpoint>::from(endpoint), port))
    }
}

impl ulp::Endpoint for Endpoint {
    fn listen(&self, listen: Listen) -> Result {
        ops::listen(&self.context, self.handle, listen).map_err(errno)
    }

    fn connect(&self, connect: &mut Connect, context: Cookie) -> Result<(Handle, bool)> {
        let room = RBTreeNodeReservation::new(GFP_KERNEL)?;
        // Under this lock, the worker cannot take an event of the connection before it is entered.
        let mut conns = self.conns.lock();
        let made = ops::connect(&self.context, self.handle, connect);
        self.context.with(|state| state.forget_route());
        let (handle, _) = made.map_err(failure)?;
        let was_known = conns.by_handle.get(&handle).is_some();
        if !was_known {
            let mut conn = Conn::new(handle);
            (conn.view.context, conn.view.peer, conn.view.key) =
                (context, connect.peer, connect.key);
            conns.by_handle.insert(room.into_node(handle, conn));
        }
        Ok((handle, was_known))
    }

    fn accept(&self, handle: Handle, data: Data) -> Result {
        let conns = &mut *self.conns.lock();
        let conn = conns.by_handle.get_mut(&handle).ok_or(ENOENT)?;
        let lanes = conn.request.as_ref().ok_or(EBADFD)?.details.lanes;
        if data.len() > self.format.room(Kind::Reply, lanes.into()) {
            return Err(EMSGSIZE);
        }
        conns.accepted.reserve(1, GFP_KERNEL)?;
        let mut request = conn.request.take().ok_or(EBADFD)?;
        request.data = Some(data);
        conns.accepted.push(request, GFP_KERNEL)?;
        self.worker.wake();
        Ok(())
    }

    fn reject(&self, handle: Handle, data: Data) -> Result {
        let mut conns = self.conns.lock();
        let conn = conns.by_handle.get_mut(&handle).ok_or(ENOENT)?;
        let exchange = conn.request.as_ref().ok_or(EBADFD)?.details.exchange;
        let answer = Answer::Reject {
            reason: Reason::CONSUMER,
            data: Some(data),
        };
        match self
            .context
            .with(|state| state.answer(handle, exchange, &answer))
        {
            // If the peer has withdrawn, `down` follows all the same.
            Err(error) if error.cause != Cause::Superseded => return Err(failure(error)),
            _ => conn.request = None,
        }
        Ok(())
    }

    fn close(&self, handle: Handle) -> Result {
        let mut conns = self.conns.lock();
        let conn = conns.by_handle.get_mut(&handle).ok_or(ENOENT)?;
        conn.close(&self.context, None);
        Ok(())
    }

    fn unbind(&self) {
        self.worker.stop();
        // A device's removal that finds no server waits for that one's reference instead.
        let server = self.worker.server.lock().take();
        self.conns.lock().stop_all();
        self.core.close(&self.context);
        if let Some(server) = server {
            server.finish();
        }
    }
}
