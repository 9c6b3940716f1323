// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ways in which this side ends a connection.
//!
//! Each puts the QPs in ERR at once. The peer may take a minute to answer, or never do so, and until
//! then it could write to memory that the caller has reused.

use crate::state::Engine;
use crate::system::{Reply, System, Types};
use crate::value::{Answer, Conn};

impl<T: Types> Engine<T> {
    /// Stops a connection's QPs now, and closes it in the next batch. Returns whether it exists.
    pub fn close_soon(&mut self, sys: &mut impl System<T>, conn: Conn) -> bool {
        self.stop(sys, conn);
        if self.live(conn).is_some() {
            self.replies.push(Reply::new(conn, Answer::Close, None));
        }
        self.conns.contains_key(&conn)
    }

    /// Closes a connection that cannot go on, in the next batch. Its last event will carry `error`.
    pub fn abandon(&mut self, conn: Conn, error: T::Error) {
        let state = self.live(conn).filter(|state| state.fault.is_none());
        if let Some(state) = state.filter(|_| !T::is_superseded(&error)) {
            state.fault = Some(error);
            self.replies.push(Reply::new(conn, Answer::Close, None));
        }
    }

    /// Stops the QPs of one endpoint's connections, or of all, before the module closes those.
    pub fn stop_all(&mut self, sys: &mut impl System<T>, endpoint: Option<u64>) {
        let states = self.conns.values_mut();
        let states = states.filter(|state| endpoint.is_none_or(|it| it == state.endpoint));
        (states.flat_map(|state| &mut state.sets)).for_each(|qps| sys.modify_err(qps));
    }

    pub(crate) fn stop(&mut self, sys: &mut impl System<T>, conn: Conn) {
        if let Some(state) = self.conns.get_mut(&conn) {
            state.request = None;
            state.sets.iter_mut().for_each(|qps| sys.modify_err(qps));
        }
    }
}
