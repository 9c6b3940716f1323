// SPDX-License-Identifier: GPL-2.0

//! A connection's events, made from its state when they are read.

use super::{Body, Connection};
use crate::{
    abi::{
        event::encode_conn,
        uapi::{self, ib_accord_conn_event, ib_accord_event, ib_accord_info, ib_accord_qp_attr},
        Cause,
    },
    endpoint::profile_of,
    object::{code, flag, Object, Standing},
    proto::{
        conn::{End, Event, Refuser, State, Why},
        Instant, Millis, Qpn,
    },
    slab::Handle,
};
use kext::net::Namespace;

/// A REQ that has arrived can wait for its turn, and then sleep for a second in the peer's CM.
const QUEUED_MS: u32 = 2000;
/// The ACK timeout to assume while none is known: a round trip on RoCE.
const USUAL_ACK_TIMEOUT: u8 = 17;
/// The peer chooses the ACK timeout, and could otherwise pin our QPs for hours.
const MAX_LINGER_MS: u32 = 120_000;

impl Object for Connection {
    fn standing(&mut self) -> &mut Standing {
        &mut self.entries.standing
    }

    fn namespace(&self) -> &Namespace {
        &self.body.identity.namespace
    }

    fn timeout(&self) -> Option<Instant> {
        self.machine.timeout()
    }

    fn state(&self) -> u16 {
        match self.machine.state() {
            State::Resolving { .. } => uapi::STATE_RESOLVING,
            State::AwaitingQp => uapi::STATE_AWAITING_QP,
            State::Requesting => uapi::STATE_REQUESTING,
            State::Refused { .. } => uapi::STATE_REFUSED,
            State::Replied => uapi::STATE_REPLIED,
            State::Requested => uapi::STATE_REQUESTED,
            State::Accepted => uapi::STATE_ACCEPTED,
            State::Up => uapi::STATE_UP,
            State::Closing => uapi::STATE_CLOSING,
            State::Ended(_) => uapi::STATE_ENDED,
        }
    }

    fn describe(&self) -> ib_accord_info {
        let body = &self.body;
        let cause = match self.machine.state() {
            State::Ended(end) => body.describe(Event::End(end)).1,
            State::Up => self.notice.fault(),
            _ => None,
        };
        ib_accord_info {
            key: body.key,
            local: body.local.into(),
            peer: body.peer.into(),
            dgid: body.peer_gid.unwrap_or_default().0,
            device: body.site.device,
            port_num: body.site.port,
            local_qpn: self.exchange.qpns()[0].primary().get(),
            peer_qpn: self.exchange.remote.qpn.get(),
            flags: self.flags(),
            cause: code(cause),
            profile: profile_of(self.exchange.format),
            lanes: self.exchange.lanes,
            ..Default::default()
        }
    }

    fn has_event(&self) -> bool {
        self.machine.event().is_some()
            || (self.machine.state() == State::Up && self.notice.is_unread())
    }

    fn take_event(&mut self, _: Handle, out: &mut [u8]) -> Option<usize> {
        let Some(event) = self.machine.event() else {
            let what = (uapi::EVENT_CHANGED, self.notice.cause());
            return self
                .encode(None, what, out)
                .inspect(|_| self.notice.consume());
        };
        let length = self.encode(Some(event), self.body.describe(event), out)?;
        self.machine.consume_event();
        if event == Event::Up {
            self.entries.standing.timeout.retire();
            self.exchange
                .handshake
                .take_if(|_| self.exchange.lanes == 1);
        }
        Some(length)
    }
}

impl Connection {
    fn flags(&self) -> u32 {
        flag(uapi::CONN_F_ACTIVE, self.machine.is_active())
            | flag(uapi::CONN_F_CROSSED, self.machine.has_crossed())
            | flag(uapi::CONN_F_PEER_SRQ, self.body.theirs.srq)
            | flag(uapi::CONN_F_PEER_MRA, self.exchange.remote.has_sent_mra)
    }

    /// `event` is `None` for `CHANGED`, which is not the machine's.
    fn encode(
        &self,
        event: Option<Event>,
        (type_, cause): (u16, Option<Cause>),
        out: &mut [u8],
    ) -> Option<usize> {
        let body = &self.body;
        let fields = ib_accord_conn_event {
            hdr: ib_accord_event {
                type_,
                handle: body.identity.handle.0,
                ..Default::default()
            },
            endpoint: body.identity.endpoint.0,
            key: body.key,
            other: body.other.0,
            local_guid: body.site.guid,
            peer_guid: self.exchange.remote.guid,
            local: body.local.into(),
            peer: body.peer.into(),
            qp: body.qp_attr(self.exchange.remote.qkey),
            exchange: self.machine.exchange(),
            flags: self.flags(),
            device: body.site.device,
            port_num: body.site.port,
            linger_ms: match event {
                Some(Event::Up | Event::End(_)) => body.linger_ms(),
                _ => 0,
            },
            ece_vendor: body.theirs.ece.vendor,
            ece_options: body.theirs.ece.options,
            peer_recv_mtu: self.exchange.remote.recv_mtu,
            cause: code(cause),
            reason: if cause.is_some() {
                self.exchange.reason
            } else {
                0
            },
            lanes: self.exchange.lanes.into(),
            ..Default::default()
        };
        let [ours, theirs] = self.exchange.qpns();
        let data = match event {
            None | Some(Event::End(End::Failed(_) | End::Down(_))) => &[],
            _ => self.exchange.data(),
        };
        let number = |qpn: &Qpn| qpn.get();
        encode_conn(
            out,
            fields,
            ours.iter().map(number),
            theirs.iter().map(number),
            data,
        )
    }
}

impl Body {
    fn describe(&self, event: Event) -> (u16, Option<Cause>) {
        match event {
            Event::NeedQp => (uapi::EVENT_NEED_QP, None),
            Event::Replied => (uapi::EVENT_REPLIED, None),
            Event::Called => (uapi::EVENT_CALLED, None),
            Event::Request => (uapi::EVENT_REQUEST, None),
            Event::Up => (uapi::EVENT_UP, None),
            Event::End(End::Merged) => (uapi::EVENT_MERGED, None),
            Event::End(End::Found) => (uapi::EVENT_FOUND, None),
            Event::End(End::Failed(why)) => (uapi::EVENT_FAILED, Some(self.cause(why))),
            Event::End(End::Down(why)) => (uapi::EVENT_DOWN, Some(self.cause(why))),
            Event::End(End::Rejected(Refuser::Application)) => {
                (uapi::EVENT_REJECTED, Some(Cause::PeerApplication))
            }
            Event::End(End::Rejected(Refuser::Stack)) => {
                (uapi::EVENT_REJECTED, Some(Cause::PeerStack))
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
        }
    }

    fn linger_ms(&self) -> u32 {
        let round_trip = Millis::from_cm_timeout(self.theirs.qp.timeout.max(USUAL_ACK_TIMEOUT));
        MAX_LINGER_MS.min(round_trip.0.saturating_mul(2).saturating_add(QUEUED_MS))
    }

    fn qp_attr(&self, qkey: u32) -> ib_accord_qp_attr {
        let qp = &self.theirs.qp;
        ib_accord_qp_attr {
            rq_psn: self.ours.psn,
            sq_psn: qp.sq_psn,
            qkey,
            path_mtu: qp.path_mtu,
            timeout: qp.timeout,
            retry_cnt: qp.retry_cnt,
            rnr_retry: qp.rnr_retry,
            max_rd_atomic: qp.max_rd_atomic,
            max_dest_rd_atomic: qp.max_dest_rd_atomic,
            ..self
                .site
                .address_attr(self.peer_gid.unwrap_or_default(), &qp.address)
        }
    }
}
