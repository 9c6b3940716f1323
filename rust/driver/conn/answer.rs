// SPDX-License-Identifier: GPL-2.0

//! The application's answers to prompts.

use super::{link::Reply, lowest, Link};
use crate::{
    abi::{
        request::{Answer, Qps},
        uapi::{ATTR_DATA, ATTR_EXCHANGE, ATTR_QKEY, ATTR_QPNS},
        Cause, Error,
    },
    proto::{
        conn::{self, BadAnswer},
        wire::Kind,
        Conn, Qpn, Qpns,
    },
};
use rdma::cm::Ece;

fn refused(why: BadAnswer) -> Error {
    match why {
        BadAnswer::Superseded => Cause::Superseded.at(ATTR_EXCHANGE),
        BadAnswer::WrongState => Cause::WrongState.into(),
    }
}

impl Link<'_> {
    /// Takes an answer. An error changes nothing.
    pub(crate) fn answer(
        &mut self,
        conn: &mut Conn,
        exchange: u32,
        answer: &Answer,
    ) -> Result<(), Error> {
        let kind = match answer {
            Answer::Offer(_) => conn::Answer::Offer,
            Answer::Accept { .. } => conn::Answer::Accept,
            Answer::Ready => conn::Answer::Ready,
            Answer::Reject(_) => conn::Answer::Reject,
        };
        conn.check_answer(exchange, kind).map_err(refused)?;

        let mut reply = Reply::default();
        match answer {
            Answer::Offer(qps) => self.name_qps(qps)?,
            Answer::Accept {
                qps,
                data,
                resources,
                qkey,
            } => {
                reply.data = self.check_data(Kind::Reply, data.as_deref())?;
                reply.rnr_retry_count = resources.rnr_retry_count;
                reply.qkey = match (self.body.identity.format.is_lookup(), qkey) {
                    (true, None) => return Err(Cause::MissingAttr.at(ATTR_QKEY)),
                    (false, Some(_)) => return Err(Cause::NotInProfile.at(ATTR_QKEY)),
                    _ => qkey.unwrap_or(0),
                };
                self.name_qps(qps)?;
                let qp = &mut self.body.theirs.qp;
                qp.max_dest_rd_atomic =
                    lowest(qp.max_dest_rd_atomic, resources.responder_resources);
                qp.max_rd_atomic = lowest(qp.max_rd_atomic, resources.initiator_depth);
            }
            Answer::Ready => (),
            Answer::Reject(data) => reply.data = self.check_data(Kind::Reject, data.as_deref())?,
        }
        let mut link = Link {
            reply,
            ..Link::new(self.now, self.body, self.pairs, self.ids)
        };
        conn.answer(self.now, exchange, kind, &mut link)
            .map_err(refused)
    }

    fn check_data<'d>(
        &self,
        kind: Kind,
        data: Option<&'d [u8]>,
    ) -> Result<Option<&'d [u8]>, Error> {
        let room = self.body.identity.format.room(kind, self.body.lanes.into());
        match data {
            Some(data) if data.len() > room => Err(Cause::DataTooLong.at(ATTR_DATA)),
            _ => Ok(data),
        }
    }

    /// Makes these the QPs of the current exchange, unless they will not do.
    fn name_qps(&mut self, qps: &Qps) -> Result<(), Error> {
        let (ours, qpns) = (
            &mut self.body.ours,
            Qpns::from_iter(qps.qpns.iter().copied().map(Qpn::new)),
        );
        if qpns.len() != usize::from(self.body.lanes) {
            return Err(Cause::BadLength.at(ATTR_QPNS));
        }
        let bulk = self.body.bulk.as_mut().ok_or(Cause::WrongState)?;
        if qpns.iter().any(|qpn| bulk.ours.contains(qpn)) {
            return Err(Cause::QpnSpent.at(ATTR_QPNS));
        }
        bulk.ours = qpns;
        (ours.qpn, ours.are_current, ours.srq) = (qpns.primary(), true, qps.srq);
        ours.ece = Ece {
            vendor: qps.ece_vendor,
            options: qps.ece_options,
        };
        Ok(())
    }
}
