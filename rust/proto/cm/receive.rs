// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The peer's messages, put in the state machine's terms.

use super::{
    transport::{Inbound, Outbound, Transport},
    Cm, HandshakeData, RemoteQp,
};
use crate::{
    conn::{CmOps, Message, Refusal, Refuser, Rej, State},
    wire::{Reason, SidrStatus},
    Conn, Instant, Qpn,
};
use core::borrow::BorrowMut;

impl<T: Transport, H: BorrowMut<HandshakeData>> Cm<'_, T, H> {
    /// Takes an event of the id that `is_source` knows. Those of released ids are ignored.
    pub fn receive(
        &mut self,
        conn: &mut Conn,
        now: Instant,
        is_source: impl Fn(&T::Id) -> bool,
        event: Inbound<'_, T::Rep>,
    ) {
        if self.exchange.parked.as_ref().is_some_and(&is_source) {
            self.release_parked();
        }
        if !self.exchange.current.as_ref().is_some_and(&is_source) {
            return;
        }
        let (format, state) = (self.exchange.format, conn.state());
        let remote = |guid, qpn, qkey| RemoteQp {
            guid,
            qpn,
            qkey,
            ..RemoteQp::default()
        };
        let message = match event {
            Inbound::Rep { .. } | Inbound::SidrRep { .. } if state != State::Requesting => return,
            Inbound::Rep {
                guid,
                qpn,
                rest,
                data,
            } => self.reply(remote(guid, qpn, 0), Some(rest), data),
            Inbound::SidrRep {
                status,
                qpn,
                qkey,
                data,
            } => match status {
                SidrStatus::SUCCESS => self.reply(remote(0, qpn, qkey), None, data),
                SidrStatus::REJECT if qkey == 0 && format.could_be_the_stacks(data) => {
                    self.rejection(state, status.0.into(), (Rej::Final(Refuser::Stack), &[]))
                }
                _ => {
                    let meaning = format.decode_lookup_refusal(status, data);
                    self.rejection(state, status.0.into(), meaning)
                }
            },
            Inbound::Rej {
                reason,
                is_marked,
                data,
            } => {
                let meaning = self.interpret(state, reason, is_marked, data);
                self.rejection(state, reason.0, meaning)
            }
            Inbound::Established => Message::Rtu,
            Inbound::Mra => {
                self.exchange.remote.has_sent_mra |= state == State::Requesting;
                return conn.acknowledge();
            }
            // Destroying the id would send the DREP too, but later, from a worker. Until then the
            // CM would take a new request from the peer's QPN for a stale one.
            Inbound::Dreq => {
                let _ = self.send(Outbound::Drep);
                Message::Dreq
            }
            Inbound::Drep => Message::Drep,
            Inbound::Timeout => Message::Timeout,
            Inbound::Turn => Message::Turn,
            Inbound::Recalled => Message::Recalled,
            Inbound::Gone(why) => Message::Gone(why),
        };
        conn.receive(now, message, self);
    }

    /// The meaning of a REJ, in the light of what we have sent, and the application's data in it.
    fn interpret<'d>(
        &mut self,
        state: State,
        reason: Reason,
        is_marked: bool,
        field: &'d [u8],
    ) -> (Rej, &'d [u8]) {
        let (exchange, ends) = (&*self.exchange, self.transport.ends());
        // Only RFC 4755 asks, and its rule needs neither GUID nor QPN.
        let outranked = self.is_outranked(0, Qpn::default(), ends.peer_gid);
        let (format, remote) = (exchange.format, exchange.remote);
        let is_clash = (ends.local_guid, exchange.local_qpn) == (remote.guid, remote.qpn);

        let decoded = format.decode_reject(reason, field, outranked);
        let rej = match (reason, decoded.0, state) {
            (Reason::CONSUMER, ..) if !is_marked && format.could_be_the_stacks(field) => {
                Rej::Final(Refuser::Stack)
            }
            (Reason::STALE_CONNECTION, _, State::Accepted) if is_clash => Rej::SameGuid,
            (Reason::INVALID_MTU, _, State::Requesting) if self.transport.lower_mtu() => {
                Rej::TooLarge
            }
            // A peer that does not mark its rejects does not read addresses either. The exchange
            // that it speaks of is our own to another of them, which an answer would end.
            (_, Rej::Refusal(Refusal::Challenge(_)), State::Requesting)
                if !is_marked && self.transport.merge_addresses() =>
            {
                Rej::Stale
            }
            _ => return decoded,
        };
        (rej, &[])
    }

    /// Keeps what a REP says, or a SIDR_REP if there is no `rest`.
    fn reply(&mut self, mut remote: RemoteQp, rest: Option<T::Rep>, field: &[u8]) -> Message {
        let exchange = &mut *self.exchange;
        let reply = exchange.format.decode_reply(remote.qpn, field);
        let Some(reply) = reply.filter(|it| it.qpns.len() == usize::from(exchange.lanes)) else {
            exchange.reason = Reason::UNSUPPORTED.0;
            return Message::BadRep;
        };
        let id = exchange.current.as_ref();
        // An id that has seen a REP cannot ask again.
        let Some(patience) = id.and_then(|id| self.transport.take_reply(id, rest, reply.mtu))
        else {
            return Message::Timeout;
        };
        (remote.recv_mtu, remote.is_home) = (reply.sender.recv_mtu, reply.is_home);
        exchange.hear(remote, reply.qpns, reply.data);
        exchange.reason = 0;
        Message::Rep {
            crossed: reply.crossed,
            patience,
        }
    }

    fn rejection(&mut self, state: State, reason: u16, (rej, data): (Rej, &[u8])) -> Message {
        let exchange = &mut *self.exchange;
        (exchange.reason, exchange.remote.has_sent_mra) = (reason, false);
        // An `UP` that is still unread keeps its data.
        let is_up = state == State::Up;
        if let Some(handshake) = exchange.handshake_mut().filter(|_| !is_up) {
            handshake.set_data(data);
        }
        Message::Rej(rej)
    }
}
