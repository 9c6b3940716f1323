// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The module's events, and the caller's reading of them.

use crate::state::{Engine, Phase, Response};
use crate::system::{QpState, Reply, System, Types};
use crate::value::{Accept, Answer, Conn, Prompt};
use accord_abi::Cause;
use alloc::boxed::Box;
use core::mem;

impl<T: Types> Engine<T> {
    /// Takes a prompt, and returns it if it is the caller's to decide. `listener` has the options
    /// of an endpoint that accepts every request.
    pub fn on_prompt(
        &mut self,
        sys: &mut impl System<T>,
        prompt: Prompt,
        info: T::Info,
        listener: Option<Accept>,
    ) -> Option<T::Info> {
        let header = T::header(&info);
        self.on_change(header.conn);
        if prompt != Prompt::Replied {
            // A new exchange has begun. The QPs of the last may be in RTR, and are spent.
            self.stop(sys, header.conn);
        }
        let before = self.take_phase(header.conn);
        let state = self.entry(header.conn);
        state.endpoint = header.endpoint;
        state.overtaken |= mem::take(&mut state.shown) && matches!(before, Phase::Asked(..));
        let options = match prompt {
            Prompt::Request => {
                state.request = Some(header.pair);
                listener
            }
            Prompt::NeedQp => {
                state.phase = Phase::Queued(Box::new(info));
                self.window.enqueue(header.conn, header.peer_gid);
                return None;
            }
            Prompt::Called | Prompt::Replied => (!state.confirm).then(Accept::default),
        };
        let Some(options) = options else {
            state.phase = Phase::Asked(prompt, Box::new(info.clone()));
            return Some(info);
        };
        self.agree_soon(sys, Response::new(prompt, info, options));
        None
    }

    /// Takes an event that asks for nothing, but shows that a request is in flight no longer.
    pub fn on_change(&mut self, conn: Conn) {
        self.window.release(conn);
    }

    /// Takes `UP`, and returns whether the QPs are ready, so that the caller is to be told.
    pub fn on_up(&mut self, sys: &mut impl System<T>, info: &T::Info) -> bool {
        let conn = T::header(info).conn;
        self.on_change(conn);
        self.take_phase(conn);
        let state = self.entry(conn);
        let used = state.sets.iter().rposition(|qps| T::names(info, qps));
        let used = used.map(|used| state.sets.remove(used));
        let spent = state.sets.drain(..).collect();
        state.sets.extend(used);
        let accepted = state.sets.last_mut();
        let accepted = accepted.filter(|qps| T::state(qps) == QpState::Rtr);
        let ready = accepted.map_or(Ok(()), |qps| sys.modify_rts(qps));
        if ready.is_ok() {
            state.phase = Phase::Up;
        }
        self.rest(sys, info, spent);
        ready.map_err(|error| self.abandon(conn, error)).is_ok()
    }

    /// Takes the last event. Returns whether the caller was told of `UP`, and the failure on this
    /// side that led to the end, if any did.
    pub fn on_end(&mut self, info: &T::Info) -> (bool, Option<T::Error>) {
        let header = T::header(info);
        self.on_change(header.conn);
        self.set_timer(header.conn, None);
        let state = self.entry(header.conn);
        state.ended = true;
        let fault = match &state.phase {
            Phase::Short(_, error) if header.cause != Some(Cause::Closed) => Some(error.clone()),
            _ => state.fault.take(),
        };
        (state.is_up(), fault)
    }

    /// Data has come on the newest QPs, which brings them up if the RTU has not.
    pub fn on_data(&mut self, conn: Conn) {
        if let Some(Phase::Accepted(_)) = self.live(conn).map(|state| &state.phase) {
            self.take_phase(conn);
            self.replies.push(Reply::new(conn, Answer::Notify, None));
        }
    }

    /// The caller has been given the prompt that [`on_prompt`](Self::on_prompt) returned.
    pub fn show(&mut self, conn: Conn) {
        self.conns.entry(conn).and_modify(|it| it.shown = true);
    }

    /// The caller has been given the last event, so the QPs begin their rest.
    pub fn finish(&mut self, sys: &mut impl System<T>, info: &T::Info) {
        let conn = T::header(info).conn;
        self.set_timer(conn, None);
        let sets = self.conns.remove(&conn).map(|state| state.sets);
        self.rest(sys, info, sets.unwrap_or_default());
    }
}
