// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the state machine does, put in messages.

use super::{
    transport::{Outbound, Transport},
    Cm, HandshakeData, RemoteQp,
};
use crate::{
    conn::{CmOps, Resolution, SendFailed, Turn},
    wire::{self, Reject, SidrStatus},
    Qpn, Qpns,
};
use core::borrow::BorrowMut;

/// In the Q_Key of a SIDR_REP that refuses, which has no other use. The CM's own refusals have 0.
const REFUSAL_MARK: u32 = 1;

impl<T: Transport, H> Cm<'_, T, H> {
    pub(super) fn send(&mut self, message: Outbound<'_>) -> Result<(), SendFailed> {
        let id = self.exchange.current.as_mut().ok_or(SendFailed)?;
        self.transport.send(id, message)
    }
}

/// Where a failure is ignored here, the id has moved on and its next event will tell, or the
/// message is as good as lost on the wire.
impl<T: Transport, H: BorrowMut<HandshakeData>> CmOps for Cm<'_, T, H> {
    fn resolve(&mut self) -> Resolution {
        let exchange = &mut *self.exchange;
        exchange.hear(RemoteQp::default(), Qpns::default(), &[]);
        let Some(lanes) = self.transport.lanes() else {
            return Resolution::Failed;
        };
        (exchange.lanes, exchange.has_local_qps) = (lanes, false);
        self.transport.resolve()
    }

    fn forget_path(&mut self) {
        self.transport.forget_path();
    }

    fn send_req(&mut self, echo: u64) -> Result<Turn, SendFailed> {
        let exchange = &mut *self.exchange;
        let id = match &mut exchange.current {
            Some(id) => id,
            none => none.insert(self.transport.create_id()?),
        };
        if self.transport.take_turn(id, exchange.local_qpn)? == Turn::Later {
            return Ok(Turn::Later);
        }
        let data = exchange.format.encode_request(&wire::Request {
            sender: exchange.sender,
            echo,
            qpns: exchange.qpns()[0],
            ..self.transport.request_header().ok_or(SendFailed)?
        });
        let (qpn, data) = (exchange.local_qpn, data.as_deref().ok_or(SendFailed)?);
        self.send(Outbound::Req { qpn, data }).map(|()| Turn::Now)
    }

    fn pass_over_resting(&mut self) -> bool {
        let exchange = &mut *self.exchange;
        let is_resting = self.transport.is_resting(exchange.local_qpn);
        exchange.has_local_qps &= !is_resting;
        is_resting
    }

    fn send_rep(&mut self, crossed: bool) -> Result<(), SendFailed> {
        let (exchange, header) = (&*self.exchange, self.transport.reply_header());
        let is_lookup = exchange.format.is_lookup();
        let data = exchange.format.encode_reply(&wire::Reply {
            sender: exchange.sender,
            crossed,
            is_home: header.is_home,
            mtu: if is_lookup { header.mtu } else { 0 },
            qpns: exchange.qpns()[0],
            data: self.data.unwrap_or(header.data),
        });
        let (qpn, data) = (exchange.local_qpn, data.as_deref().ok_or(SendFailed)?);
        self.send(match is_lookup {
            false => Outbound::Rep { qpn, data },
            true => Outbound::SidrRep {
                status: SidrStatus::SUCCESS,
                qpn,
                qkey: self.qkey,
                data,
            },
        })
    }

    fn send_rtu(&mut self) -> Result<(), SendFailed> {
        let data = self.exchange.format.encode_bare(self.exchange.sender);
        self.send(Outbound::Rtu(&data))
    }

    fn send_rej(&mut self) {
        let (format, sender) = (self.exchange.format, self.exchange.sender);
        let reject = Reject::Application(self.data.unwrap_or(&[]));
        let Some(data) = &format.encode_reject(sender, reject) else {
            return;
        };
        let _ = self.send(match format.is_lookup() {
            false => Outbound::Rej(data),
            true => Outbound::SidrRep {
                status: SidrStatus::REJECT,
                qpn: Qpn::default(),
                qkey: REFUSAL_MARK,
                data,
            },
        });
    }

    fn disconnect(&mut self) -> bool {
        let id = self.exchange.current.take();
        id.is_some_and(|id| self.transport.disconnect(id))
    }

    fn watch(&mut self) {
        if let Some(id) = &self.exchange.current {
            self.transport.watch(id);
        }
    }

    fn verify(&mut self) {
        if let Some(id) = &self.exchange.current {
            self.transport.verify(id);
        }
    }

    fn prepare_mra(&mut self) {
        let _ = self.send(Outbound::Mra);
    }

    fn notify(&mut self) {
        let _ = self.send(Outbound::Established);
    }

    fn park(&mut self) {
        self.release_parked();
        self.exchange.parked = self.exchange.current.take();
    }

    fn release(&mut self) {
        if let Some(id) = self.exchange.current.take() {
            self.transport.release_id(id);
        }
    }

    fn release_parked(&mut self) {
        if let Some(id) = self.exchange.parked.take() {
            self.transport.release_id(id);
        }
    }
}
