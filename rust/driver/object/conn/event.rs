// SPDX-License-Identifier: GPL-2.0

//! A connection's events, made from its state when they are read.

use super::{Body, Connection};
use crate::{
    api::{
        self,
        event::{ConnDetails, Details, EventType, QpAttr},
        Cause, ConnFlags, Description, Handle, Specifics,
    },
    object::{Bookkeeping, Object},
    proto::{
        conn::{End, Event, Refuser, State, Why},
        Instant, Millis, Qpn,
    },
};
use kext::net::Namespace;

/// A REQ that has arrived can wait for its turn, and then sleep for a second in the peer's CM.
const QUEUED_MS: u32 = 2000;
/// The ACK timeout to assume while none is known: a round trip on RoCE.
const USUAL_ACK_TIMEOUT: u8 = 17;
/// The peer chooses the ACK timeout, and could otherwise pin our QPs for hours.
const MAX_LINGER_MS: u32 = 120_000;

impl Object for Connection {
    fn bookkeeping(&mut self) -> &mut Bookkeeping {
        &mut self.entries.bookkeeping
    }

    fn namespace(&self) -> &Namespace {
        &self.body.identity.namespace
    }

    fn timeout(&self) -> Option<Instant> {
        self.machine.timeout()
    }

    fn state(&self) -> api::State {
        match self.machine.state() {
            State::Resolving { .. } => api::State::Resolving,
            State::AwaitingQp => api::State::AwaitingQp,
            State::Queued { .. } | State::Requesting => api::State::Requesting,
            State::Refused { .. } => api::State::Refused,
            State::Replied => api::State::Replied,
            State::Requested => api::State::Requested,
            State::Accepted => api::State::Accepted,
            State::Up => api::State::Up,
            State::Closing => api::State::Closing,
            State::Ended(_) => api::State::Ended,
        }
    }

    fn describe(&self) -> Description {
        let body = &self.body;
        let cause = match self.machine.state() {
            State::Ended(end) => body.describe(Event::End(end)).1,
            State::Up => self.notice.fault(),
            _ => None,
        };
        let exchange = &self.exchange;
        Description {
            cause,
            local: body.local,
            peer: body.peer,
            dgid: body.peer_gid.unwrap_or_default().0,
            port: body.sgid.port_id(),
            specifics: Specifics::Conn {
                format: exchange.format,
                key: body.key,
                lanes: exchange.lanes,
                qpns: [exchange.qpns()[0].primary(), exchange.remote.qpn].map(Qpn::get),
                flags: self.flags(),
                obstacle: self.machine.obstacle().map(|why| body.cause(why)),
                reason: exchange.reason,
            },
        }
    }

    fn has_event(&self) -> bool {
        self.machine.event().is_some()
            || (self.machine.state() == State::Up && self.notice.is_unread())
    }

    fn event(&self, handle: Handle) -> Option<api::event::Event<'_>> {
        let (body, exchange, event) = (&self.body, &self.exchange, self.machine.event());
        let (type_, cause) = match event {
            Some(event) => body.describe(event),
            None if self.has_event() => (EventType::Changed, self.notice.cause()),
            None => return None,
        };
        let details = Details::Conn(ConnDetails {
            endpoint: body.identity.endpoint,
            key: body.key,
            other: body.other,
            local_guid: body.sgid.guid,
            peer_guid: exchange.remote.guid,
            local: body.local,
            peer: body.peer,
            qp: body.qp_attr(exchange.remote.qkey),
            exchange: self.machine.exchange(),
            flags: self.flags(),
            port: body.sgid.port_id(),
            pkey: body.sgid.pkey,
            linger_ms: match event {
                Some(Event::Up | Event::End(_)) => body.linger_ms(),
                _ => 0,
            },
            ece_vendor: body.remote_qp.ece.vendor,
            ece_options: body.remote_qp.ece.options,
            peer_recv_mtu: exchange.remote.recv_mtu,
            reason: cause.map_or(0, |_| exchange.reason),
            lanes: exchange.lanes,
            qpns: exchange.qpns(),
            data: match event {
                None | Some(Event::End(End::Failed(_) | End::Down(_))) => &[],
                _ => exchange.data(),
            },
        });
        Some(api::event::Event {
            type_,
            handle,
            cause,
            details,
        })
    }

    fn consume_event(&mut self) {
        let Some(event) = self.machine.event() else {
            return self.notice.consume();
        };
        self.machine.consume_event();
        if event == Event::Up {
            self.entries.bookkeeping.timeout.retire();
            self.exchange
                .handshake
                .take_if(|_| self.exchange.lanes == 1);
        }
    }
}

impl Connection {
    fn flags(&self) -> ConnFlags {
        ConnFlags {
            is_active: self.machine.is_active(),
            has_crossed: self.machine.has_crossed(),
            peer_srq: self.body.remote_qp.srq,
            peer_no_flow_control: self.body.remote_qp.no_flow_control,
            peer_mra: self.exchange.remote.has_sent_mra,
        }
    }
}

impl Body {
    fn describe(&self, event: Event) -> (EventType, Option<Cause>) {
        match event {
            Event::NeedQp => (EventType::NeedQp, None),
            Event::Replied => (EventType::Replied, None),
            Event::Called => (EventType::Called, None),
            Event::Request => (EventType::Request, None),
            Event::Up => (EventType::Up, None),
            Event::End(End::Merged) => (EventType::Merged, None),
            Event::End(End::Found) => (EventType::Found, None),
            Event::End(End::Failed(why)) => (EventType::Failed, Some(self.cause(why))),
            Event::End(End::Down(why)) => (EventType::Down, Some(self.cause(why))),
            Event::End(End::Rejected(Refuser::Application)) => {
                (EventType::Rejected, Some(Cause::PeerApplication))
            }
            Event::End(End::Rejected(Refuser::Stack)) => {
                (EventType::Rejected, Some(Cause::PeerStack))
            }
        }
    }

    fn cause(&self, why: Why) -> Cause {
        match why {
            Why::Unresolved => self.unresolved,
            Why::NoAnswer => Cause::NoAnswer,
            Why::NoListener => Cause::NoListener,
            Why::PeerBusy => Cause::PeerBusy,
            Why::PeerClosed => Cause::PeerClosed,
            Why::PeerRestarted => Cause::PeerRestarted,
            Why::PeerGaveUp => Cause::PeerGaveUp,
            Why::Closed => Cause::Closed,
            Why::Unanswered => Cause::Unanswered,
            Why::DeviceRemoved => Cause::DeviceRemoved,
            Why::SendFailed => Cause::SendFailed,
            Why::SameGuid => Cause::SameGuid,
            Why::PeerLost => Cause::PeerLost,
            Why::QpnResting => Cause::QpnSpent,
        }
    }

    fn linger_ms(&self) -> u32 {
        let round_trip = Millis::from_cm_timeout(self.remote_qp.qp.timeout.max(USUAL_ACK_TIMEOUT));
        MAX_LINGER_MS.min(round_trip.0.saturating_mul(2).saturating_add(QUEUED_MS))
    }

    fn qp_attr(&self, qkey: u32) -> QpAttr {
        let qp = &self.remote_qp.qp;
        QpAttr {
            rq_psn: self.local_qp.psn,
            sq_psn: qp.sq_psn,
            qkey,
            path_mtu: qp.path_mtu,
            timeout: qp.timeout,
            retry_cnt: qp.retry_cnt,
            rnr_retry: qp.rnr_retry,
            max_rd_atomic: qp.max_rd_atomic,
            max_dest_rd_atomic: qp.max_dest_rd_atomic,
            ..self
                .sgid
                .address_attr(self.peer_gid.unwrap_or_default(), &qp.address)
        }
    }
}
