// SPDX-License-Identifier: GPL-2.0

//! A connection's events, made from its state when they are read.

use super::{Body, Connection};
use crate::{
    abi::{
        event::encode_conn,
        uapi::{self, ib_accord_conn_event, ib_accord_event, ib_accord_qp_attr},
        Cause,
    },
    proto::{
        conn::{End, Event, Refuser, Why},
        Millis, Qpn,
    },
};

/// A REQ that has arrived can wait for its turn, and then sleep for a second in the peer's CM.
const QUEUED_MS: u32 = 2000;
/// The ACK timeout to assume while none is known: a round trip on RoCE.
const USUAL_ACK_TIMEOUT: u8 = 17;
/// The peer chooses the ACK timeout, and could otherwise pin our QPs for hours.
const MAX_LINGER_MS: u32 = 120_000;

impl Connection {
    /// Moves the next event to the start of `out`, and returns its length, if it fits.
    pub(crate) fn take_event(&mut self, out: &mut [u8]) -> Option<usize> {
        let (event, body) = (self.machine.event()?, &self.body);
        let (type_, cause) = body.describe(event);
        let flag = |flag, is_set| if is_set { flag } else { 0 };
        let fields = ib_accord_conn_event {
            hdr: ib_accord_event {
                type_,
                handle: body.identity.handle.0,
                ..Default::default()
            },
            endpoint: body.identity.endpoint.0,
            key: body.key,
            other: body.other.unwrap_or_default().0,
            local_guid: body.site.guid,
            peer_guid: body.theirs.remote.guid,
            local: body.local.into(),
            peer: body.peer.into(),
            qp: body.qp_attr(),
            exchange: self.machine.exchange(),
            flags: flag(uapi::CONN_F_ACTIVE, self.machine.is_active())
                | flag(uapi::CONN_F_CROSSED, self.machine.has_crossed())
                | flag(uapi::CONN_F_PEER_SRQ, body.theirs.remote.srq),
            device: body.site.device,
            port_num: body.site.port,
            linger_ms: match event {
                Event::Up | Event::End(_) => body.linger_ms(),
                _ => 0,
            },
            ece_vendor: body.theirs.remote.ece.vendor,
            ece_options: body.theirs.remote.ece.options,
            peer_recv_mtu: body.theirs.recv_mtu,
            cause: cause.map_or(0, |cause| cause as u16),
            reason: if cause.is_some() { body.reason } else { 0 },
            lanes: body.lanes.into(),
            ..Default::default()
        };
        let ours = body.ours.qpns.iter().filter(|_| body.ours.are_current);
        let data = match event {
            Event::End(End::Failed(_) | End::Down(_)) => &[],
            _ => body.theirs.data(),
        };
        let number = |qpn: &Qpn| qpn.get();
        let length = encode_conn(
            out,
            fields,
            ours.map(number),
            body.theirs.qpns.iter().map(number),
            data,
        )?;
        self.machine.consume_event();
        Some(length)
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
        }
    }

    fn linger_ms(&self) -> u32 {
        let round_trip = Millis::from_cm_timeout(self.theirs.qp.timeout.max(USUAL_ACK_TIMEOUT));
        MAX_LINGER_MS.min(round_trip.0.saturating_mul(2).saturating_add(QUEUED_MS))
    }

    fn qp_attr(&self) -> ib_accord_qp_attr {
        let (qp, address) = (&self.theirs.qp, &self.theirs.qp.address);
        ib_accord_qp_attr {
            sgid: self.site.place.gid.0,
            dgid: self.peer_gid.unwrap_or_default().0,
            flow_label: address.flow_label,
            rq_psn: self.ours.psn,
            sq_psn: qp.sq_psn,
            qkey: self.theirs.qkey,
            pkey_index: self.site.pkey_index,
            dlid: address.dlid,
            sgid_index: self.site.gid_index,
            is_global: address.is_global.into(),
            hop_limit: address.hop_limit,
            traffic_class: address.traffic_class,
            sl: address.sl,
            src_path_bits: address.src_path_bits,
            static_rate: address.static_rate,
            path_mtu: qp.path_mtu,
            timeout: qp.timeout,
            retry_cnt: qp.retry_cnt,
            rnr_retry: qp.rnr_retry,
            max_rd_atomic: qp.max_rd_atomic,
            max_dest_rd_atomic: qp.max_dest_rd_atomic,
            reserved: [0; 6],
        }
    }
}
