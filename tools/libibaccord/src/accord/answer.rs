// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Answering the module's prompts.

use super::{Accord, Phase, Retry, Set, Timer};
use crate::file::Call;
use crate::{uapi, Accept, Answer, Cause, Conn, Connect, Event, Info, Link, Prompt};
use crate::{QpAttr, QpRef, Result, Step, Supplier};
use std::{mem, time::Duration};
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

/// What takes a connection's QPs to RTR.
struct Terms<'a> {
    info: &'a Info,
    attr: QpAttr,
    link: Link,
    min_rnr_timer: Option<u8>,
}

impl Terms<'_> {
    /// On RoCE a label gives the UDP source port, by which ECMP and bonds spread the traffic.
    ///
    /// The lanes' labels differ in the low four bits, and so do their ports. Both sides find the
    /// same ones in the PSNs, which are random. The top bit keeps a label from being 0.
    fn flow_label(&self, lane: usize) -> u32 {
        match (self.link, self.attr.flow_label) {
            (Link::Ethernet, 0) => {
                0x8_0000 | ((self.attr.rq_psn ^ self.attr.sq_psn) & 0x7_fff0) | lane as u32
            }
            (_, given) => given,
        }
    }

    fn ready_to_receive(&self, qp: QpRef<'_>, lane: usize) -> Result<()> {
        let Self { info, .. } = self;
        let attr = QpAttr {
            flow_label: self.flow_label(lane),
            ..self.attr
        };
        info.peer_ece.map_or(Ok(()), |ece| qp.agree_ece(ece))?;
        qp.ready_to_receive(
            &attr,
            info.port_num,
            info.peer_qpns[lane],
            self.min_rnr_timer,
        )
    }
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
                let set = self
                    .stock
                    .lanes(&self.file, info, |qp, _| qp.check_path(&info.qp))?;
                Ok(self.name_qps(info, Answer::Offer, set))
            }
            (Prompt::Replied, _) => self.ready(info),
            (Prompt::Called | Prompt::Request, None) => self.accept_lanes(info, options),
            (Prompt::Called | Prompt::Request, Some(qkey)) => {
                let qpn = self.service_qpn(&info.destination())?;
                let (call, pending) = reply(info, Answer::Accept);
                let call = call.buffer(uapi::ATTR_QPNS, qpn.0.as_bytes());
                Ok((options.add_to(call.number(uapi::ATTR_QKEY, qkey)), pending))
            }
        }
    }

    /// Agrees in the next batch, or after a shortage, or else gives the connection up.
    pub(super) fn agree_soon(&mut self, prompt: Prompt, info: &Info, options: &Accept) {
        match self.agree(prompt, info, options) {
            Ok(made) => self.answers.push(made),
            Err(error) => {
                if let Err(error) = self.put_off(Retry::first(prompt, info, options), error) {
                    self.abandon(info.conn, error);
                }
            }
        }
    }

    /// Has a request that was read, but not yet shown, serve a connect.
    pub(super) fn take_over(&mut self, conn: Conn, options: &Connect) {
        let state = self.conns.get_mut(&conn);
        let Some(state) = state.filter(|it| !it.shown && !it.confirm && !it.ended) else {
            return;
        };
        match mem::replace(&mut state.phase, Phase::Waiting) {
            Phase::Asked(Prompt::Request, info) => {
                (self.events)
                    .retain(|event| !matches!(event, Event::Request(it) if it.conn == conn));
                self.agree_soon(Prompt::Request, &info, &options.as_accept());
            }
            other => state.phase = other,
        }
    }

    fn terms<'a>(&mut self, info: &'a Info, options: &Accept) -> Result<Terms<'a>> {
        let lower = |given: u8, limit: Option<u8>| given.min(limit.unwrap_or(given));
        Ok(Terms {
            info,
            attr: QpAttr {
                max_dest_rd_atomic: lower(info.qp.max_dest_rd_atomic, options.responder_resources),
                max_rd_atomic: lower(info.qp.max_rd_atomic, options.initiator_depth),
                ..info.qp
            },
            link: self.port(info)?.link,
            min_rnr_timer: (options.min_rnr_timer).or(self.state(info.conn)?.min_rnr_timer),
        })
    }

    fn ready(&mut self, info: &Info) -> Result<Move<S::Qp>> {
        let terms = self.terms(info, &Accept::default())?;
        let state = self.conns.get(&info.conn).ok_or(Cause::WrongState)?;
        let offered = state.sets.iter().rfind(|set| set.qpns == info.local_qpns);
        let offered = offered.ok_or(Cause::WrongState)?;
        for (lane, qp) in self.stock.lend(offered).enumerate() {
            terms.ready_to_receive(qp, lane)?;
            qp.ready_to_send(&info.qp)?;
        }
        Ok(reply(info, Answer::Ready))
    }

    /// The QPs stay in RTR until `UP`, since only there does data raise `IBV_EVENT_COMM_EST`.
    fn accept_lanes(&mut self, info: &Info, options: &Accept) -> Result<Move<S::Qp>> {
        let terms = self.terms(info, options)?;
        let finish = |qp: QpRef<'_>, lane| terms.ready_to_receive(qp, lane);
        let mut set = self.stock.lanes(&self.file, info, finish)?;
        set.attr = terms.attr;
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

    /// Answers the prompt that waits for the caller, at once.
    pub(super) fn decide(
        &mut self,
        conn: Conn,
        answer: impl FnOnce(&mut Self, Prompt, &Info) -> Result<()>,
    ) -> Result<()> {
        let state = self.state(conn)?;
        if state.ended {
            self.stop(conn);
            return Ok(());
        }
        let (prompt, info) = match &state.phase {
            Phase::Asked(prompt, info) if state.shown || !state.overtaken => {
                (*prompt, info.clone())
            }
            // The decision is on an earlier prompt, and must not settle one that was not shown.
            _ if mem::take(&mut state.overtaken) => return Ok(()),
            _ => return Err(Cause::WrongState.into()),
        };
        match answer(self, prompt, &info) {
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

    pub(super) fn run_now(&mut self, (mut call, pending): Move<S::Qp>) -> Result<()> {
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
        let is_over = result
            .as_ref()
            .err()
            .is_none_or(|it| it.cause() == Some(Cause::Superseded));
        // QPs may have been named since the close was queued.
        if answer == Answer::Close || (answer == Answer::Reject && is_over) {
            self.stop(conn);
        }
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
}
