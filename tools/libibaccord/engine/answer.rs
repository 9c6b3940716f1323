// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Answering the module's prompts.

use crate::state::{Engine, Phase, Response};
use crate::system::{QpState, Reply, System, Types};
use crate::value::{Accept, Answer, Conn, Prompt};
use accord_abi::Cause;
use alloc::vec::Vec;
use core::{mem, slice};

impl<T: Types> Engine<T> {
    /// Notes a connect that the module has started, or has joined to a connection that exists.
    ///
    /// Returns whether a request that the caller has not been shown yet may serve it.
    pub fn connect(&mut self, conn: Conn, confirm: bool, min_rnr_timer: Option<u8>) -> bool {
        let state = self.entry(conn);
        state.confirm |= confirm;
        state.min_rnr_timer = state.min_rnr_timer.or(min_rnr_timer);
        !(state.shown || state.confirm || state.ended)
    }

    /// Accepts a listener's request in the next batch. Returns whether one was waiting.
    pub fn accept_soon(&mut self, sys: &mut impl System<T>, conn: Conn, options: &Accept) -> bool {
        let phase = self.conns.get(&conn).map(|state| &state.phase);
        let is_asked = matches!(phase, Some(Phase::Asked(Prompt::Request, _)));
        if is_asked && self.live(conn).is_some() {
            if let Phase::Asked(prompt, info) = self.take_phase(conn) {
                self.agree_soon(sys, Response::new(prompt, *info, options.clone()));
            }
        }
        is_asked
    }

    /// The caller's answer to the request that it was shown: an accept, or else a reject with
    /// `options.data`. Bad options are an error only if a request waits for them. After an error,
    /// the request still waits.
    pub fn decide(
        &mut self,
        sys: &mut impl System<T>,
        conn: Conn,
        accept: bool,
        options: Result<Accept, T::Error>,
    ) -> Result<(), T::Error> {
        let state = self.conns.get_mut(&conn).ok_or(Cause::BadHandle)?;
        if state.ended {
            self.stop(sys, conn);
            return Ok(());
        }
        let response = match &state.phase {
            Phase::Asked(prompt, info) if state.shown || !state.overtaken => {
                Response::new(*prompt, T::Info::clone(info), options?)
            }
            // The decision is on an earlier prompt, and must not settle one that was not shown.
            _ if mem::take(&mut state.overtaken) => return Ok(()),
            _ => return Err(Cause::WrongState.into()),
        };
        let done = match accept.then(|| self.agree(sys, &response)) {
            Some(Ok(reply)) => self.send_now(sys, reply),
            Some(Err(error)) => self.put_off(sys, response, error),
            None => {
                let exchange = T::header(&response.info).exchange;
                let mut reply = Reply::new(conn, Answer::Reject, Some(exchange));
                reply.options = response.options;
                self.send_now(sys, reply)
            }
        };
        done.or_else(|error| T::is_superseded(&error).then_some(()).ok_or(error))?;
        if matches!(self.entry(conn).phase, Phase::Asked(..)) {
            self.take_phase(conn);
        }
        Ok(())
    }

    /// Makes a call that answers no prompt, at once: a notify or a close.
    pub fn tell(
        &mut self,
        sys: &mut impl System<T>,
        conn: Conn,
        answer: Answer,
    ) -> Result<(), T::Error> {
        if answer == Answer::Close {
            self.stop(sys, conn);
        }
        match self.conns.get(&conn).ok_or(Cause::BadHandle)?.ended {
            true => Ok(()),
            false => self.send_now(sys, Reply::new(conn, answer, None)),
        }
    }

    /// Offers QPs for as many of the waiting connects as the window has room for.
    pub fn admit(&mut self, sys: &mut impl System<T>) {
        while let Some(conn) = self.window.next() {
            let Some(state) = self.live(conn) else {
                continue;
            };
            match mem::replace(&mut state.phase, Phase::Waiting) {
                Phase::Queued(info) => {
                    self.window.take(conn, T::header(&info).peer_gid);
                    self.agree_soon(sys, Response::new(Prompt::NeedQp, *info, Accept::default()));
                }
                later => state.phase = later,
            }
        }
        self.window.set_timer(sys.now());
    }

    /// Sends the calls that have gathered, in one batch.
    pub fn flush(&mut self, sys: &mut impl System<T>) {
        while !self.replies.is_empty() {
            let replies = mem::take(&mut self.replies);
            for (result, reply) in self.send(sys, &replies).into_iter().zip(replies) {
                let (conn, answers_prompt) = (reply.conn, reply.exchange.is_some());
                match self.settle(sys, reply, result) {
                    Err(error) if answers_prompt => self.abandon(conn, error),
                    _ => {}
                }
            }
        }
    }

    /// Agrees in the next batch, or after a shortage, or else gives the connection up.
    pub(crate) fn agree_soon(&mut self, sys: &mut impl System<T>, response: Response<T::Info>) {
        let conn = T::header(&response.info).conn;
        let agreed = self.agree(sys, &response);
        let queued = agreed.map(|reply| self.replies.push(reply));
        if let Err(error) = queued.or_else(|error| self.put_off(sys, response, error)) {
            self.abandon(conn, error);
        }
    }

    /// Sets up QPs as the prompt asks, and gives the call that says so.
    fn agree(
        &mut self,
        sys: &mut impl System<T>,
        response: &Response<T::Info>,
    ) -> Result<Reply<T::Qps>, T::Error> {
        let (info, header) = (&response.info, T::header(&response.info));
        let state = self.entry(header.conn);
        let mut reply = Reply::new(header.conn, Answer::Accept, Some(header.exchange));
        let mut options = match response.prompt {
            Prompt::Called | Prompt::Request => response.options.clone(),
            Prompt::NeedQp | Prompt::Replied => Accept::default(),
        };
        options.min_rnr_timer = options.min_rnr_timer.or(state.min_rnr_timer);
        match response.prompt {
            Prompt::NeedQp => (reply.answer, reply.qps) = (Answer::Offer, Some(sys.supply(info)?)),
            Prompt::Replied => {
                let offered = state.sets.iter_mut().rfind(|qps| T::names(info, qps));
                let offered = offered.ok_or(Cause::WrongState)?;
                sys.modify_rtr(offered, info, &options)?;
                sys.modify_rts(offered)?;
                reply.answer = Answer::Ready;
            }
            Prompt::Called | Prompt::Request => match sys.service(info)? {
                Some(service) => reply.service = Some(service),
                // They stay in RTR until `UP`, since only there does data raise `COMM_EST`.
                None => {
                    let mut qps = sys.supply(info)?;
                    if let Err(error) = sys.modify_rtr(&mut qps, info, &options) {
                        sys.give_back(qps);
                        return Err(error);
                    }
                    reply.qps = Some(qps);
                }
            },
        }
        Ok(Reply { options, ..reply })
    }

    fn send(
        &self,
        sys: &mut impl System<T>,
        replies: &[Reply<T::Qps>],
    ) -> Vec<Result<(), T::Error>> {
        let is_ready = |qps: &&T::Qps| T::state(qps) == QpState::Rts;
        sys.send(replies, |conn| {
            self.conns.get(&conn)?.sets.iter().rfind(is_ready)
        })
    }

    fn send_now(&mut self, sys: &mut impl System<T>, reply: Reply<T::Qps>) -> Result<(), T::Error> {
        let result = self.send(sys, slice::from_ref(&reply)).remove(0);
        self.settle(sys, reply, result)
    }

    fn settle(
        &mut self,
        sys: &mut impl System<T>,
        reply: Reply<T::Qps>,
        result: Result<(), T::Error>,
    ) -> Result<(), T::Error> {
        let Reply { conn, answer, .. } = reply;
        let is_over = result.as_ref().err().is_none_or(T::is_superseded);
        // QPs may have been named since the close was queued.
        if answer == Answer::Close || (answer == Answer::Reject && is_over) {
            self.stop(sys, conn);
        }
        match (reply.qps, self.conns.get_mut(&conn)) {
            (Some(qps), Some(state)) if result.is_ok() => {
                state.sets.reserve_exact(1);
                state.sets.push(qps);
                if answer == Answer::Accept {
                    self.await_rtu(sys, conn, None);
                }
            }
            (Some(qps), _) => sys.give_back(qps),
            (None, _) => {}
        }
        result
    }
}
