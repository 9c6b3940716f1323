// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ways in which this side ends connections. Each puts their QPs in ERR before it returns.

use super::{Accord, Service};
use crate::sys::ioctl::{Call, Endpoint};
use crate::{error::Result, supplier::Supplier};
use accord_abi::uapi;
use ibaccord_engine::{Accept, Answer, Conn};
use std::mem;

impl<S: Supplier> Accord<S> {
    /// Cancels, refuses or disconnects. The last event follows.
    ///
    /// The QPs are in ERR when this returns, so unfinished sends may be lost.
    pub fn close(&mut self, conn: Conn) -> Result<()> {
        let (engine, io) = &mut self.split();
        engine
            .tell(io, conn, Answer::Close)
            .map_err(|error| error.context("cannot close"))
    }

    /// Refuses an [`Event::Request`](crate::Event), with private data. `Failed` follows.
    pub fn reject(&mut self, conn: Conn, data: &[u8]) -> Result<()> {
        self.decide(conn, false, Ok(Accept::with_data(data)))
            .map_err(|error| error.context("cannot reject"))
    }

    /// Frees the port and [closes](Self::close) the endpoint's connections. Each still gets its
    /// last event.
    pub fn unbind(&mut self, endpoint: Endpoint) -> Result<()> {
        let (engine, io) = &mut self.split();
        engine.stop_all(io, Some(endpoint.0));
        let mut call = Call::new(uapi::OBJECT_ENDPOINT, uapi::ENDPOINT_DESTROY, endpoint.0);
        let done = self.file.call(&mut call);
        done.map_err(|error| error.context("cannot unbind"))?;
        if let Some(state) = self.endpoints.remove(&endpoint.0) {
            for set in state.qps.into_values().flat_map(Service::into_sets) {
                self.pool.give_back(set);
            }
        }
        // The caller may now free what the endpoint's pointer points to.
        let handle = endpoint.into();
        self.events.retain(|event| event.handle() != Some(handle));
        self.pool.forget(handle);
        self.run_jobs(self.events.len());
        Ok(())
    }

    /// Closes connections that the caller does not know of.
    pub(crate) fn disown(&mut self, conns: impl Iterator<Item = Conn>) {
        for conn in conns {
            let (engine, io) = &mut self.split();
            if engine.close_soon(io, conn) {
                self.disowned.insert(conn);
            }
        }
        self.hide_disowned();
    }

    pub(super) fn hide_disowned(&mut self) {
        if self.disowned.is_empty() {
            return;
        }
        for event in mem::take(&mut self.events) {
            match event.conn().filter(|conn| self.disowned.contains(conn)) {
                Some(conn) if event.is_last() => {
                    self.finish(&event);
                    self.disowned.remove(&conn);
                }
                Some(_) => (),
                None => self.events.push_back(event),
            }
        }
    }
}

impl<S: Supplier> Drop for Accord<S> {
    fn drop(&mut self) {
        // A QP that is attached cannot be destroyed.
        for group in self.groups.keys().copied().collect::<Vec<_>>() {
            self.detach_all(group);
        }
        // A supplier's QPs may outlive its handles on them.
        let (engine, io) = &mut self.split();
        engine.stop_all(io, None);
        let services = self
            .endpoints
            .values_mut()
            .flat_map(|it| it.qps.values_mut());
        for set in services
            .flat_map(|it| &mut it.set)
            .chain(self.ud_qps.sets())
        {
            self.pool.modify_err(set);
        }
    }
}
