// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ways in which this side ends a connection.
//!
//! Each puts the QPs in ERR before it returns. The peer may take a minute to answer, or never do so,
//! and until then it could write to memory that the caller has reused.

use super::{answer, Accord, Service};
use crate::file::Call;
use crate::{uapi, Answer, Cause, Conn, Endpoint, Error, Result, Supplier};
use std::mem;

impl<S: Supplier> Accord<S> {
    /// Cancels, refuses or disconnects. The last event follows.
    ///
    /// The QPs are in ERR when this returns, so unfinished sends may be lost.
    pub fn close(&mut self, conn: Conn) -> Result<()> {
        self.stop(conn);
        self.tell(conn, Answer::Close)
            .map_err(|error| error.context("cannot close"))
    }

    /// Refuses an [`Event::Request`](crate::Event), with private data. `Failed` follows.
    pub fn reject(&mut self, conn: Conn, data: &[u8]) -> Result<()> {
        self.decide(conn, |accord, _, info| {
            accord.run_now(answer::reject(info, data))
        })
        .map_err(|error| error.context("cannot reject"))
    }

    /// Frees the port and [closes](Self::close) the endpoint's connections. Each still gets its
    /// last event.
    pub fn unbind(&mut self, endpoint: Endpoint) -> Result<()> {
        self.stop_all(|handle| handle == endpoint.0);
        let mut call = Call::new(uapi::OBJECT_ENDPOINT, uapi::ENDPOINT_DESTROY, endpoint.0);
        let done = self.file.call(&mut call);
        done.map_err(|error| error.context("cannot unbind"))?;
        if let Some(state) = self.endpoints.remove(&endpoint.0) {
            for set in state.qps.into_values().flat_map(Service::into_sets) {
                self.stock.give_back(set);
            }
        }
        Ok(())
    }

    pub(super) fn stop(&mut self, conn: Conn) {
        if let Some(state) = self.conns.get_mut(&conn) {
            state.request = None;
            state.sets.iter_mut().for_each(|set| self.stock.stop(set));
        }
    }

    fn stop_all(&mut self, is_wanted: impl Fn(u64) -> bool) {
        let states = self.conns.values_mut().filter(|it| is_wanted(it.endpoint));
        for set in states.flat_map(|state| &mut state.sets) {
            self.stock.stop(set);
        }
    }

    /// Closes a connection that cannot go on. Its last event will carry `error`.
    pub(super) fn abandon(&mut self, conn: Conn, error: Error) {
        let Some(state) = self.conns.get_mut(&conn) else {
            return;
        };
        if error.cause() != Some(Cause::Superseded) && !state.ended && state.fault.is_none() {
            state.fault = Some(error);
            self.answers.push(answer::bare(conn, Answer::Close));
        }
    }

    /// Closes connections that the caller does not know of.
    pub(super) fn disown(&mut self, conns: impl Iterator<Item = Conn>) {
        for conn in conns {
            self.stop(conn);
            if let Some(state) = self.conns.get(&conn) {
                let close = (!state.ended).then(|| answer::bare(conn, Answer::Close));
                self.answers.extend(close);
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
        self.stop_all(|_| true);
        let services = self
            .endpoints
            .values_mut()
            .flat_map(|it| it.qps.values_mut());
        for set in services.flat_map(|it| &mut it.set).chain(self.uds.sets()) {
            self.stock.stop(set);
        }
    }
}
