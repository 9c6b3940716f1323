// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Answering the module's prompts.

use super::{Accord, Phase, Set, Timer};
use crate::file::Call;
use crate::{uapi, Accept, Answer, Cause, Conn, Destination, Error, Info, Need, Owner, Prompt};
use crate::{QpAttr, QpRef, Result, Step, Supplier};
use std::collections::hash_map::Entry;
use std::{iter, mem, time::Duration};
use zerocopy::IntoBytes;

/// When to look first for data on an accepted QP whose RTU has not come.
const FIRST_PROBE: Duration = Duration::from_millis(250);

/// What depends on the outcome of a call.
pub(super) struct Pending<Q> {
    conn: Conn,
    answer: Answer,
    /// New QPs, which are spent only if the call succeeds.
    set: Option<Set<Q>>,
}

type Move<Q> = (Call, Pending<Q>);

pub(super) fn bare<Q>(conn: Conn, answer: Answer) -> Move<Q> {
    let call = Call::new(uapi::OBJECT_CONN, answer as u16, conn.0);
    let set = None;
    (call, Pending { conn, answer, set })
}

fn reply<Q>(info: &Info, answer: Answer) -> Move<Q> {
    let (call, pending) = bare(info.conn, answer);
    (call.number(uapi::ATTR_EXCHANGE, info.exchange), pending)
}

pub(super) fn reject<Q>(info: &Info, data: &[u8]) -> Move<Q> {
    let (call, pending) = reply(info, Answer::Reject);
    (call.buffer(uapi::ATTR_DATA, data), pending)
}

fn ready_to_receive(qp: QpRef<'_>, lane: usize, info: &Info, attr: &QpAttr) -> Result<()> {
    info.peer_ece.map_or(Ok(()), |ece| qp.agree_ece(ece))?;
    qp.ready_to_receive(attr, info.port_num, info.peer_qpns[lane])
}

impl<S: Supplier> Accord<S> {
    /// Sets up QPs as `prompt` asks, and gives the call that says so.
    pub(super) fn agree(
        &mut self,
        prompt: Prompt,
        info: &Info,
        options: &Accept,
    ) -> Result<Move<S::Qp>> {
        let endpoint = self.endpoints.get(&info.endpoint.0);
        match (prompt, endpoint.ok_or(Cause::Superseded)?.qkey) {
            (Prompt::NeedQp, _) => {
                let set = self.stock.lanes(&self.file, info, |_, _| Ok(()))?;
                Ok(self.name_qps(info, Answer::Offer, set))
            }
            (Prompt::Replied, _) => self.ready(info),
            (Prompt::Called | Prompt::Request, None) => self.accept_lanes(info, options),
            (Prompt::Called | Prompt::Request, Some(qkey)) => {
                let qpn = self.datagram_set(&info.destination())?.qpns[0];
                let (call, pending) = reply(info, Answer::Accept);
                let call = call.buffer(uapi::ATTR_QPNS, qpn.0.as_bytes());
                Ok((options.add_to(call.number(uapi::ATTR_QKEY, qkey)), pending))
            }
        }
    }

    /// Agrees in the next batch, or else gives the connection up.
    pub(super) fn agree_soon(&mut self, prompt: Prompt, info: &Info, options: &Accept) {
        match self.agree(prompt, info, options) {
            Ok(made) => self.answers.push(made),
            Err(error) => self.abandon(info.conn, error),
        }
    }

    fn ready(&mut self, info: &Info) -> Result<Move<S::Qp>> {
        let sets = self.conns.get(&info.conn).map_or(&[][..], |s| &s.sets);
        let offered = sets.iter().rfind(|set| set.qpns == info.local_qpns);
        let offered = offered.ok_or(Cause::WrongState)?;
        for (lane, qp) in self.stock.lend(offered).enumerate() {
            ready_to_receive(qp, lane, info, &info.qp)?;
            qp.ready_to_send(&info.qp)?;
        }
        Ok(reply(info, Answer::Ready))
    }

    /// The QPs stay in RTR until `UP`, since only there does data raise `IBV_EVENT_COMM_EST`.
    fn accept_lanes(&mut self, info: &Info, options: &Accept) -> Result<Move<S::Qp>> {
        let lower = |given: u8, limit: Option<u8>| given.min(limit.unwrap_or(given));
        let attr = QpAttr {
            max_dest_rd_atomic: lower(info.qp.max_dest_rd_atomic, options.responder_resources),
            max_rd_atomic: lower(info.qp.max_rd_atomic, options.initiator_depth),
            ..info.qp
        };
        let finish = |qp: QpRef<'_>, lane| ready_to_receive(qp, lane, info, &attr);
        let mut set = self.stock.lanes(&self.file, info, finish)?;
        set.attr = attr;
        let (call, pending) = self.name_qps(info, Answer::Accept, set);
        Ok((options.add_to(call), pending))
    }

    fn name_qps(&self, info: &Info, answer: Answer, set: Set<S::Qp>) -> Move<S::Qp> {
        let first = self.stock.lend(&set).next();
        let srq = first.is_some_and(|qp| qp.srq);
        // A reply carries ECE only if the request did.
        let wanted = answer == Answer::Offer || info.peer_ece.is_some();
        let ece = first.filter(|_| wanted).and_then(QpRef::ece);
        let qpns: Vec<_> = set.qpns.iter().map(|qpn| qpn.0).collect();
        let (call, pending) = reply(info, answer);
        let call = call
            .buffer(uapi::ATTR_QPNS, qpns.as_bytes())
            .optional(uapi::ATTR_FLAGS, srq.then_some(uapi::QP_SRQ))
            .optional(uapi::ATTR_ECE_VENDOR, ece.map(|ece| ece.vendor))
            .optional(uapi::ATTR_ECE_OPTIONS, ece.map(|ece| ece.options));
        let set = Some(set);
        (call, Pending { set, ..pending })
    }

    pub(super) fn datagram_set(&mut self, to: &Destination) -> Result<&Set<S::Qp>> {
        let state = self.endpoints.get_mut(&to.endpoint.0);
        let state = state.filter(|state| state.qkey.is_some());
        let state = state.ok_or(Cause::BadHandle)?;
        let pkey_index = to.path.pkey_index;
        match state.qps.entry((to.device, to.port_num, pkey_index)) {
            Entry::Occupied(entry) => Ok(entry.into_mut()),
            Entry::Vacant(entry) => {
                let need = Need {
                    owner: Owner::Endpoint(to.endpoint),
                    port: &self.stock.port(&self.file, to.device, to.port_num)?,
                    pkey_index,
                    qkey: state.qkey,
                    info: None,
                };
                let finish = |qp: QpRef<'_>, _| qp.ready_for_datagrams();
                Ok(entry.insert(self.stock.take(iter::once(need), finish)?))
            }
        }
    }

    /// Answers the prompt that waits for the caller, at once.
    pub(super) fn decide(
        &mut self,
        conn: Conn,
        make: impl FnOnce(&mut Self, Prompt, &Info) -> Result<Move<S::Qp>>,
    ) -> Result<()> {
        let state = self.state(conn)?;
        if state.ended {
            return Ok(());
        }
        let Phase::Asked(prompt, info) = &state.phase else {
            // The request may have become a connect's, and been answered as such.
            return match mem::take(&mut state.overtaken) {
                true => Ok(()),
                false => Err(Cause::WrongState.into()),
            };
        };
        let (prompt, info) = (*prompt, info.clone());
        match make(self, prompt, &info).and_then(|made| self.run_now(made)) {
            Err(error) if error.cause() != Some(Cause::Superseded) => Err(error),
            _ => {
                let state = self.state(conn)?;
                if matches!(state.phase, Phase::Asked(..)) {
                    state.phase = Phase::Waiting;
                }
                self.set_alarm()
            }
        }
    }

    /// Makes a call that answers no prompt, at once.
    pub(super) fn tell(&mut self, conn: Conn, answer: Answer) -> Result<()> {
        match self.state(conn)?.ended {
            true => Ok(()),
            false => self.run_now(bare(conn, answer)),
        }
    }

    fn run_now(&mut self, (mut call, pending): Move<S::Qp>) -> Result<()> {
        let result = self.file.call(&mut call);
        self.settle(pending, result.map(drop))
    }

    /// Sends the answers that have gathered, in one batch.
    pub(super) fn flush(&mut self) {
        while !self.answers.is_empty() {
            let (mut calls, pending): (Vec<_>, Vec<_>) = self.answers.drain(..).unzip();
            self.file.run(&mut calls);
            for (call, pending) in calls.iter().zip(pending) {
                let (conn, answer) = (pending.conn, pending.answer);
                match self.settle(pending, call.result().map(drop)) {
                    Err(error) if !matches!(answer, Answer::Close | Answer::Notify) => {
                        self.abandon(conn, error);
                    }
                    _ => {}
                }
            }
        }
    }

    fn settle(&mut self, pending: Pending<S::Qp>, result: Result<()>) -> Result<()> {
        let Pending { conn, answer, set } = pending;
        (self.stock.observer)(Step::Answer {
            conn,
            answer,
            qpns: set.as_ref().map_or(&[], |set| &set.qpns),
            error: result.as_ref().err(),
        });
        match (set, self.conns.get_mut(&conn)) {
            (Some(set), Some(state)) if result.is_ok() => {
                state.sets.push(set);
                if answer == Answer::Accept {
                    state.phase = Phase::Accepted;
                    self.after(FIRST_PROBE, Timer::Probe(conn, FIRST_PROBE));
                }
            }
            (Some(set), _) => self.stock.give_back(set),
            (None, _) => {}
        }
        result
    }

    /// Closes a connection that cannot go on. Its last event will carry `error`.
    pub(super) fn abandon(&mut self, conn: Conn, error: Error) {
        let Some(state) = self.conns.get_mut(&conn) else {
            return;
        };
        if error.cause() != Some(Cause::Superseded) && !state.ended && state.fault.is_none() {
            state.fault = Some(error);
            self.answers.push(bare(conn, Answer::Close));
        }
    }
}
