// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The calls that start connections.

use super::Accord;
use crate::error::{Error, Result};
use crate::sys::ioctl::{Connect, Endpoint};
use crate::{addr::Addr, event::Event, supplier::Supplier};
use accord_abi::uapi;
use ibaccord_engine::Conn;

/// The result of [`Accord::connect`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Connecting {
    /// The connection.
    pub conn: Conn,
    /// This peer and key had it already, up or on its way. It has no second [`Event::Up`].
    pub existing: bool,
}

/// What [`Accord::connect_with`] gives a connection from its start.
#[derive(Debug)]
pub struct ConnectWith<Q> {
    /// As for [`Accord::set_user_data`].
    pub user_data: u64,
    /// As for [`Accord::hand_over`].
    pub qps: Vec<Q>,
}

impl<Q> Default for ConnectWith<Q> {
    fn default() -> Self {
        0.into()
    }
}

/// Only a pointer.
impl<Q> From<u64> for ConnectWith<Q> {
    fn from(user_data: u64) -> Self {
        Self {
            user_data,
            qps: Vec::new(),
        }
    }
}

impl<S: Supplier> Accord<S> {
    /// Starts to connect, whether the peer listens, calls us too, or has yet to start.
    ///
    /// If you have been shown the peer's [`Event::Request`], this gives that connection, and it
    /// stays yours to accept or reject. On a datagram endpoint this looks up a UD service, and ends in
    /// [`Event::Found`].
    pub fn connect(
        &mut self,
        endpoint: Endpoint,
        peer: Addr,
        options: &Connect,
    ) -> Result<Connecting> {
        self.connect_with(endpoint, peer, options, ConnectWith::default())
    }

    /// [`connect`](Self::connect), with your own pointer, or that and your own QPs.
    ///
    /// A connection that you have started or had an event of keeps the pointer that it has.
    pub fn connect_with(
        &mut self,
        endpoint: Endpoint,
        peer: Addr,
        options: &Connect,
        with: impl Into<ConnectWith<S::Qp>>,
    ) -> Result<Connecting> {
        let peers = vec![(peer, options, with.into())];
        self.connect_all_with(endpoint, peers).remove(0)
    }

    /// [`connect`](Self::connect) for many peers in one system call, with a result for each.
    pub fn connect_all(
        &mut self,
        endpoint: Endpoint,
        peers: &[(Addr, &Connect)],
    ) -> Vec<Result<Connecting>> {
        let plain = |&(peer, options)| (peer, options, ConnectWith::default());
        self.connect_all_with(endpoint, peers.iter().map(plain).collect())
    }

    /// [`connect_with`](Self::connect_with) for many peers in one system call.
    pub fn connect_all_with(
        &mut self,
        endpoint: Endpoint,
        peers: Vec<(Addr, &Connect, ConnectWith<S::Qp>)>,
    ) -> Vec<Result<Connecting>> {
        let results = self.start_connects(endpoint, peers);
        // If this fails, the next turn tries again and reports it.
        let _ = self.set_timer();
        results
    }

    pub(crate) fn start_connects(
        &mut self,
        endpoint: Endpoint,
        mut peers: Vec<(Addr, &Connect, ConnectWith<S::Qp>)>,
    ) -> Vec<Result<Connecting>> {
        let calls = peers.iter_mut().map(|(peer, options, with)| {
            let admitted = self.pool.admit(std::mem::take(&mut with.qps), Ok(false));
            let admitted = admitted.map(|qps| with.qps = qps);
            options.call(endpoint, *peer).unless(admitted)
        });
        let mut calls: Vec<_> = calls.collect();
        self.file.run(&mut calls);
        let results = calls
            .iter()
            .zip(peers)
            .map(|(call, (peer, options, with))| {
                let failed = |error: Error| {
                    let error = error.involving(options.from.into_iter().chain([peer.host]));
                    error.context(format_args!("cannot connect to {peer}"))
                };
                let conn = match call.result() {
                    Ok(handle) => Conn::from_id(handle),
                    Err(error) => {
                        self.pool.withdraw(with.qps);
                        return Err(failed(error));
                    }
                };
                self.take_up(conn, options, with);
                let existing = call.out_number(uapi::ATTR_OUT_EXISTING) != 0;
                Ok(Connecting { conn, existing })
            });
        let results = results.collect();
        self.flush();
        results
    }

    fn take_up(&mut self, conn: Conn, options: &Connect, with: ConnectWith<S::Qp>) {
        if self.pool.labels.is_unknown(conn) {
            self.label(conn.into(), with.user_data);
        }
        self.give(conn.into(), with.qps);
        // A request that was read, but not yet shown, serves the connect.
        let may_serve = (self.engine).connect(conn, options.confirm, options.min_rnr_timer);
        if may_serve && self.accept_soon(conn, &options.as_accept()) {
            (self.events).retain(|event| !matches!(event, Event::Request(it) if it.conn == conn));
        }
    }
}
