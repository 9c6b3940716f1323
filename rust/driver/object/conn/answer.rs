// SPDX-License-Identifier: GPL-2.0

//! The application's answers to prompts.

use super::{lowest, Connection, Env};
use crate::{
    api::{request::Answer, Arg, Cause, Error},
    proto::{
        self,
        cm::Invalid,
        conn::{self, BadAnswer, Rules, State},
        wire::Reason,
        Millis,
    },
};

impl Connection {
    /// Answers the prompt for a QP, if the connect has brought one.
    #[inline(never)]
    pub(crate) fn offer_own_qp(&mut self, env: Env<'_>) {
        let (Some(param), State::AwaitingQp) = (&self.body.param, self.machine.state()) else {
            return;
        };
        let Some((qps, device)) = param.qps else {
            return;
        };
        if device != param.resolver.source.sgid.device {
            // There the number is another QP's, whose connection the peer would end as stale.
            self.body.unresolved = Cause::GidChanged;
            self.drive(env, |conn, cm| conn.remove_source(cm));
        } else {
            // The connect has been checked for all that could make this fail.
            let _ = self.answer(env, self.machine.exchange(), &Answer::Offer(qps));
        }
    }

    /// Takes an answer. An error changes nothing.
    pub(crate) fn answer<'a>(
        &'a mut self,
        env: Env<'a>,
        exchange: u32,
        answer: &'a Answer,
    ) -> Result<(), Error> {
        let (kind, qps, data, accept) = match answer {
            Answer::Offer(qps) => (conn::Answer::Offer, Some(qps), &None, None),
            Answer::Accept(it) => (conn::Answer::Accept, Some(&it.qps), &it.data, Some(it)),
            Answer::Ready => (conn::Answer::Ready, None, &None, None),
            Answer::Reject { data, .. } => (conn::Answer::Reject, None, data, None),
        };
        let reason = match answer {
            Answer::Reject { reason, .. } => *reason,
            _ => Reason::CONSUMER,
        };
        if reason != Reason::CONSUMER && self.exchange.format.rules() != Rules::Plain {
            return Err(Cause::NotInProfile.at(Arg::Reason));
        }
        let answer = proto::cm::Answer {
            kind,
            exchange,
            qpns: qps.map(|it| it.qpns).unwrap_or_default(),
            data: data.as_deref(),
            qkey: accept.and_then(|it| it.qkey),
        };
        let (conn, mut cm) = self.parts(env);
        let taken = cm.answer(conn, env.now, &answer, |transport| {
            transport.reason = reason;
            let (local_qp, qp) = (
                &mut transport.body.local_qp,
                &mut transport.body.remote_qp.qp,
            );
            if let Some(qps) = qps {
                (local_qp.ece.vendor, local_qp.ece.options) = (qps.ece_vendor, qps.ece_options);
                (local_qp.srq, local_qp.no_flow_control) = (qps.srq, qps.no_flow_control);
                local_qp.is_verbatim = qps.is_verbatim;
            }
            if let Some(keepalive_ms) = accept.and_then(|it| it.keepalive_ms) {
                transport.body.keepalive = Millis(keepalive_ms);
            }
            if let Some(asked) = accept.map(|it| it.resources) {
                let depth = |wished: u8, most: u8, asked: Option<u8>| match asked {
                    Some(asked) if local_qp.is_verbatim => asked.min(most),
                    _ => lowest(wished, asked),
                };
                let (serves, issues) = transport.body.sgid.read_depths;
                qp.max_dest_rd_atomic =
                    depth(qp.max_dest_rd_atomic, serves, asked.responder_resources);
                qp.max_rd_atomic = depth(qp.max_rd_atomic, issues, asked.initiator_depth);
                transport.rnr_retry_count = asked.rnr_retry_count;
            }
        });
        taken.map_err(|invalid| match invalid {
            Invalid::Prompt(BadAnswer::Superseded) => Cause::Superseded.at(Arg::Exchange),
            Invalid::Prompt(BadAnswer::WrongState) => Cause::WrongState.into(),
            Invalid::DataTooLong => Cause::DataTooLong.at(Arg::Data),
            Invalid::LacksQkey => Cause::MissingAttr.at(Arg::Qkey),
            Invalid::HasQkey => Cause::NotInProfile.at(Arg::Qkey),
            Invalid::Lanes => Cause::BadLength.at(Arg::Qpns),
            Invalid::QpnSpent => Cause::QpnSpent.at(Arg::Qpns),
        })
    }
}
