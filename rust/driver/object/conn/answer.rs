// SPDX-License-Identifier: GPL-2.0

//! The application's answers to prompts.

use super::{lowest, Connection, Env};
use crate::{
    api::{request::Answer, Arg, Cause, Error},
    proto::{
        self,
        cm::Invalid,
        conn::{self, BadAnswer},
        Millis,
    },
};

impl Connection {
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
            Answer::Reject(data) => (conn::Answer::Reject, None, data, None),
        };
        let answer = proto::cm::Answer {
            kind,
            exchange,
            qpns: qps.map(|it| it.qpns).unwrap_or_default(),
            data: data.as_deref(),
            qkey: accept.and_then(|it| it.qkey),
        };
        let (conn, mut cm) = self.parts(env);
        let taken = cm.answer(conn, env.now, &answer, |transport| {
            let (local_qp, qp) = (
                &mut transport.body.local_qp,
                &mut transport.body.remote_qp.qp,
            );
            if let Some(qps) = qps {
                (local_qp.ece.vendor, local_qp.ece.options) = (qps.ece_vendor, qps.ece_options);
                local_qp.srq = qps.srq;
            }
            if let Some(keepalive_ms) = accept.and_then(|it| it.keepalive_ms) {
                transport.body.keepalive = Millis(keepalive_ms);
            }
            if let Some(asked) = accept.map(|it| it.resources) {
                qp.max_dest_rd_atomic = lowest(qp.max_dest_rd_atomic, asked.responder_resources);
                qp.max_rd_atomic = lowest(qp.max_rd_atomic, asked.initiator_depth);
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
