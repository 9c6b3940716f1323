// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The application's answers to prompts.

use super::{transport::Transport, Cm, HandshakeData};
use crate::{
    conn::{self, BadAnswer},
    wire::Kind,
    Conn, Instant, Qpns,
};
use core::borrow::BorrowMut;

/// The answer to a prompt, with what goes with it.
#[derive(Clone, Copy)]
pub struct Answer<'a> {
    /// Which it is.
    pub kind: conn::Answer,
    /// That of the prompt.
    pub exchange: u32,
    /// For an offer or an accept.
    pub qpns: Qpns,
    /// For an accept or a reject.
    pub data: Option<&'a [u8]>,
    /// For the accept of a lookup.
    pub qkey: Option<u32>,
}

/// Why an answer will not do.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Invalid {
    /// It is not for the open prompt.
    Prompt(BadAnswer),
    /// The data does not fit the message.
    DataTooLong,
    /// A lookup needs a Q_Key.
    LacksQkey,
    /// A connection has none.
    HasQkey,
    /// There is not one QP for each lane.
    Lanes,
    /// The last exchange used one of the QPs.
    QpnSpent,
}

impl<'a, T: Transport, H: BorrowMut<HandshakeData>> Cm<'a, T, H> {
    /// Takes an answer. An error changes nothing. `prepare` is called before anything is sent.
    pub fn answer(
        &mut self,
        conn: &mut Conn,
        now: Instant,
        answer: &Answer<'a>,
        prepare: impl FnOnce(&mut T),
    ) -> Result<(), Invalid> {
        use conn::Answer::{Accept, Offer};

        let (kind, exchange) = (answer.kind, &mut *self.exchange);
        let checked = conn.check_answer(answer.exchange, kind);
        checked.map_err(Invalid::Prompt)?;
        let message = if kind == Accept {
            Kind::Reply
        } else {
            Kind::Reject
        };
        let room = exchange.format.room(message, exchange.lanes.into());
        if answer.data.is_some_and(|data| data.len() > room) {
            return Err(Invalid::DataTooLong);
        }
        match (kind, exchange.format.is_lookup(), answer.qkey) {
            (Accept, true, None) => return Err(Invalid::LacksQkey),
            (_, false, Some(_)) => return Err(Invalid::HasQkey),
            _ => (),
        }
        if let Offer | Accept = kind {
            if answer.qpns.len() != usize::from(exchange.lanes) {
                return Err(Invalid::Lanes);
            }
            let handshake = exchange.handshake_mut();
            let handshake = handshake.ok_or(Invalid::Prompt(BadAnswer::WrongState))?;
            if !conn.keeps_qp() && answer.qpns.iter().any(|qpn| handshake.local.contains(qpn)) {
                return Err(Invalid::QpnSpent);
            }
            handshake.local = answer.qpns;
            (exchange.local_qpn, exchange.has_local_qps) = (answer.qpns.primary(), true);
        }
        prepare(&mut self.transport);
        (self.data, self.qkey) = (answer.data, answer.qkey.unwrap_or(0));
        let taken = conn.answer(now, answer.exchange, kind, self);
        taken.map_err(Invalid::Prompt)
    }
}
