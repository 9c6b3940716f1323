// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The calls by which objects get what is the caller's own: its pointer, and its QPs.

use super::Accord;
use crate::addr::{Addr, Host};
use crate::error::{Error, Result};
use crate::sys::ioctl::{Bind, Endpoint, Group, Join, Resolve, Route};
use crate::{handle::Handle, supplier::Supplier};
use ibaccord_engine::{Accept, Conn};

impl<S: Supplier> Accord<S> {
    /// Gives an endpoint, a connection, a group or a route a pointer or number of your own.
    ///
    /// It comes back in each event that is returned from now on, as
    /// [`Delivery::user_data`](crate::Delivery::user_data), and in each [`Need`](crate::Need). A
    /// listener's requests start with their endpoint's. The library never follows it.
    pub fn set_user_data(&mut self, handle: impl Into<Handle>, user_data: u64) -> Result<()> {
        let handle = handle.into();
        self.user_data(handle)?;
        self.label(handle, user_data);
        Ok(())
    }

    /// What [`set_user_data`](Self::set_user_data) has set, or 0.
    pub fn user_data(&self, handle: impl Into<Handle>) -> Result<u64> {
        self.pool.labels.get(handle)
    }

    /// [`bind`](Self::bind), with [your own pointer](Self::set_user_data).
    pub fn bind_with(&mut self, local: Addr, options: &Bind, user_data: u64) -> Result<Endpoint> {
        let endpoint = self.bind(local, options)?;
        self.label(endpoint.into(), user_data);
        Ok(endpoint)
    }

    /// [`accept`](Self::accept), with [your own pointer](Self::set_user_data). After an error, the
    /// request has the one that it had.
    pub fn accept_with(&mut self, conn: Conn, options: &Accept, user_data: u64) -> Result<()> {
        let before = self.user_data(conn);
        let before = before.map_err(|error| error.context("cannot accept"))?;
        self.label(conn.into(), user_data);
        let accepted = self.accept(conn, options);
        accepted.inspect_err(|_| self.label(conn.into(), before))
    }

    /// [`join`](Self::join), with [your own pointer](Self::set_user_data).
    pub fn join_with(&mut self, group: Host, options: &Join, user_data: u64) -> Result<Group> {
        let group = self.join(group, options)?;
        self.label(group.into(), user_data);
        Ok(group)
    }

    /// [`resolve`](Self::resolve), with [your own pointer](Self::set_user_data).
    pub fn resolve_with(&mut self, peer: Host, options: &Resolve, user_data: u64) -> Result<Route> {
        let route = self.resolve(peer, options)?;
        self.label(route.into(), user_data);
        Ok(route)
    }

    /// Lends QPs that you have made, which the library takes before it asks the supplier. With
    /// [`OwnQps`](crate::OwnQps) there is no supplier to write.
    ///
    /// A connection takes a QP for each lane, and as many again if it loses a crossing. Once its
    /// own are used up, it takes those of its endpoint. A group or a datagram endpoint takes UD QPs.
    ///
    /// Each QP comes back in one [`Event::Returned`](crate::Event::Returned), and must live until
    /// then or until the context is dropped. One that was not needed comes back untouched when its
    /// connection is up, or its object ends. Receives that you have posted in INIT stay posted.
    ///
    /// After an error they have gone to the supplier's `take_back`, and have no event. One that
    /// an earlier call has handed over stays where it is.
    pub fn hand_over(&mut self, to: impl Into<Handle>, qps: Vec<S::Qp>) -> Result<()> {
        let to = to.into();
        let endpoint = self.endpoints.get(&to.id());
        let is_datagram = endpoint.is_some_and(|it| it.qkey.is_some())
            || self.groups.contains_key(&Group(to.id()));
        let mut checked = self.user_data(to).map(drop);
        if self.routes.contains_key(&Route(to.id())) {
            checked = Err(Error::os(libc::EINVAL, "a route has no QPs"));
        }
        let admitted = self.pool.admit(qps, checked.map(|()| is_datagram));
        self.give(to, admitted.map_err(|it| it.context("cannot hand over"))?);
        Ok(())
    }

    /// Puts QPs that the pool has admitted where they will be found.
    pub(super) fn give(&mut self, to: Handle, qps: Vec<S::Qp>) {
        self.pool.handed.put(to, qps);
        let conn = self.engine.conns().get(&Conn::from_id(to.id()));
        if conn.is_some_and(|conn| conn.is_up()) {
            self.pool.return_unused(to);
        }
    }

    pub(crate) fn label(&mut self, handle: Handle, user_data: u64) {
        self.pool.labels.set(handle, user_data);
        let conn = self.engine.get_mut(Conn::from_id(handle.id()));
        let sets = conn.into_iter().flat_map(|conn| &mut conn.sets);
        for qp in sets.flat_map(|set| &mut set.qps) {
            self.pool.supplier.set_user_data(qp, user_data);
        }
    }
}
