// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Connections and UD lookups, from the request to the end of timewait.

use super::{require, Cm, Result};
use crate::accord::{errno, to_raw, Call};
use crate::id::{event, is_any, Id, State};
use crate::settings::{note, SETTINGS};
use crate::ucma::abi::{self, Kind};
use accord_abi::event::ConnEvent;
use accord_abi::{uapi::*, Cause};
use accord_proto::wire::{Reason, SidrStatus};
use rustix::io::Errno;
use std::mem;
use std::time::{Duration, Instant};

/// rdma_cm's: a message is repeated after 4.3 s, 15 times.
const CM_TIMEOUT: u8 = 20;
const CM_RETRIES: u8 = 15;
/// A little more than those take. It ends a request that has had to wait for its turn.
const DEADLINE_MS: u32 = 80_000;
const MAX_RETRY_COUNT: u8 = 7;
const QPN_BITS: u32 = 0xff_ffff;
const REJ_DATA: usize = 148;
/// `IBV_EVENT_COMM_EST`.
const COMM_EST: u32 = 4;

fn data_of(param: &abi::ConnParam) -> &[u8] {
    &param.data[..param.data_len.into()]
}

/// Adds what a request and a reply both say of a QP. `flags` is the id of the attribute for those.
fn with_qp<'a>(call: Call<'a>, flags: u16, qpn: &'a u32, it: &abi::Connect) -> Call<'a> {
    let (srq, no_flow_control) = (it.param.srq != 0, it.param.flow_control & 1 == 0);
    call.input(ATTR_QPNS, qpn)
        .number(
            flags,
            QP_VERBATIM
                | (QP_SRQ * u32::from(srq))
                | (QP_NO_FLOW_CONTROL * u32::from(no_flow_control)),
        )
        .number(ATTR_ECE_VENDOR, it.ece.vendor & 0xff_ffff)
        .number(ATTR_ECE_OPTIONS, it.ece.options)
        .number(ATTR_RESPONDER_RESOURCES, it.param.responder_resources)
        .number(ATTR_INITIATOR_DEPTH, it.param.initiator_depth)
        .number(
            ATTR_RNR_RETRY_COUNT,
            it.param.rnr_retry_count.min(MAX_RETRY_COUNT),
        )
        .optional(ATTR_KEEPALIVE_MS, SETTINGS.keepalive_ms)
}

/// An answer to the open prompt.
fn answer<'a>(id: &Id, method: u16) -> Call<'a> {
    let handle = id.object.map_or(0, |(_, handle)| handle);
    Call::new(OBJECT_CONN, method, handle).number(ATTR_EXCHANGE, id.exchange)
}

impl Cm {
    pub(super) fn connect(&mut self, id: &mut Id, command: &abi::Connect) -> Result {
        require(command.param.valid != 0 && id.state == State::RouteResolved)?;
        let (Some(mut src), Some(dst), Some(endpoint)) = (id.src, id.dst, id.endpoint) else {
            return Err(Errno::INVAL.into());
        };
        src.set_port(0);
        let (local, peer, qpn) = (to_raw(src), to_raw(dst), command.param.qp_num & QPN_BITS);
        let (flags, deadline) = match SETTINGS.waits {
            true => (0, u32::MAX),
            false => (CONNECT_NO_WAIT, DEADLINE_MS),
        };
        let (is_roce, timeout) = (id.is_roce(), id.path_options.ack_timeout);
        let mut call = Call::new(OBJECT_ENDPOINT, ENDPOINT_CONNECT, endpoint.handle)
            .input(ATTR_PEER, &peer)
            .input(ATTR_DATA, data_of(&command.param))
            .number(ATTR_FLAGS, flags)
            .number(ATTR_DEADLINE_MS, deadline)
            .number(ATTR_CM_TIMEOUT, CM_TIMEOUT)
            .number(ATTR_CM_RETRIES, CM_RETRIES)
            .number(
                ATTR_RETRY_COUNT,
                command.param.retry_count.min(MAX_RETRY_COUNT),
            )
            .optional(ATTR_TOS, id.path_options.tos)
            .optional(ATTR_FLOW_LABEL, is_roce.then_some(id.qp.flow_label))
            .optional(
                ATTR_ACK_TIMEOUT,
                timeout
                    .filter(|&it| is_roce && it != 0)
                    .map(|it| it.min(31)),
            );
        if is_any(endpoint.addr) {
            call = call.input(ATTR_LOCAL, &local);
        }
        if !id.is_datagram() {
            let device = id.source.map(|it| it.port.device);
            call = with_qp(call, ATTR_QP_FLAGS, &qpn, command).optional(ATTR_DEVICE, device);
        }
        match self.module.run(call) {
            Ok(done) => {
                (id.state, id.object) = (State::Requesting, Some((OBJECT_CONN, done.handle)));
                id.qp.max_dest_rd_atomic = command.param.responder_resources;
                self.owners.insert(done.handle, id.shadow.number);
            }
            // Nobody can listen on port 0, or on the id's own, so the module does not ask.
            Err(cause)
                if cause == Cause::ToSelf || (cause == Cause::BadValue && dst.port() == 0) =>
            {
                let reason = match id.is_datagram() {
                    true => SidrStatus::UNSUPPORTED.0.into(),
                    false => Reason::INVALID_SERVICE_ID.0,
                };
                id.state = State::Ended;
                id.shadow
                    .post(event::refusal(id.is_datagram(), reason, &[]));
            }
            Err(cause) => return Err(cause.into()),
        }
        note(format_args!(
            "id {} connects through ib_accord, to {dst}",
            id.shadow.number
        ));
        Ok(())
    }

    /// Accepts a request, or without parameters a reply. If that fails, the peer is refused.
    pub(super) fn accept(&mut self, id: &mut Id, command: &abi::Accept) -> Result {
        require(id.has_exchange())?;
        let accepted = match command.connect.param.valid == 0 && !id.is_datagram() {
            true => self.confirm(id),
            false => self.reply(id, command),
        };
        accepted.inspect_err(|_| drop(self.refuse(id, Reason::CONSUMER, &[])))
    }

    fn confirm(&mut self, id: &mut Id) -> Result {
        require(id.state == State::Replied)?;
        self.module.run(answer(id, CONN_READY))?;
        id.state = State::Up;
        Ok(())
    }

    fn reply(&mut self, id: &mut Id, abi::Accept { uid, connect }: &abi::Accept) -> Result {
        require(id.state == State::Requested)?;
        let (param, qpn) = (&connect.param, connect.param.qp_num & QPN_BITS);
        let qkey = id.is_datagram().then(|| id.default_qkey()).transpose()?;
        let call = with_qp(answer(id, CONN_ACCEPT), ATTR_FLAGS, &qpn, connect);
        self.module.run(
            call.input(ATTR_DATA, data_of(param))
                .optional(ATTR_QKEY, qkey),
        )?;
        (id.state, id.shadow.uid) = (State::Accepted, *uid);
        (id.qp.max_dest_rd_atomic, id.qp.max_rd_atomic) =
            (param.responder_resources, param.initiator_depth);
        if id.is_datagram() {
            self.end(id);
        }
        Ok(())
    }

    pub(super) fn reject(&mut self, id: &mut Id, command: &abi::Reject) -> Result {
        let reason = match Reason(command.reason.into()) {
            Reason(0) => Reason::CONSUMER,
            reason => reason,
        };
        require([Reason::CONSUMER, Reason::VENDOR_OPTION].contains(&reason))?;
        self.refuse(id, reason, &command.data[..command.data_len.into()])
    }

    fn refuse(&mut self, id: &mut Id, reason: Reason, data: &[u8]) -> Result {
        match id.state {
            State::Requested | State::Replied => {
                let reason = (!id.is_datagram()).then_some(reason.0);
                let call = answer(id, CONN_REJECT).input(ATTR_DATA, data);
                self.module.run(call.optional(ATTR_REASON, reason))?;
            }
            State::Requesting | State::Accepted if !id.is_datagram() && data.len() <= REJ_DATA => {
                self.release_object(id);
            }
            _ => return Err(Errno::INVAL.into()),
        }
        self.end(id);
        Ok(())
    }

    pub(super) fn notify(&mut self, id: &mut Id, event: u32) -> Result {
        match (event, id.state, id.object) {
            (COMM_EST, State::Accepted, Some((object, handle))) => {
                self.module.run(Call::new(object, CONN_NOTIFY, handle))?;
                id.state = State::Notified;
                Ok(())
            }
            (COMM_EST, State::Notified | State::Up, _) => Err(Errno::ISCONN.into()),
            _ => Err(Errno::INVAL.into()),
        }
    }

    pub(super) fn disconnect(&mut self, id: &mut Id) -> Result {
        match (id.state, id.object) {
            (State::Up, Some((object, handle))) => {
                self.module.run(Call::new(object, CONN_CLOSE, handle))?;
                id.state = State::Closing;
            }
            (State::Notified, _) => id.state = State::Dismissed,
            (State::Closed, _) => self.enter_timewait(id),
            // A listener has an id in ib_cm if it is on one device.
            (State::Listening, _) => require(id.source.is_some())?,
            _ => require(id.has_exchange())?,
        }
        Ok(())
    }

    /// It lasts as long as in ib_cm: a round trip, from the ACK timeout.
    fn enter_timewait(&mut self, id: &mut Id) {
        let until = Instant::now()
            + Duration::from_millis(1 << id.qp.timeout.clamp(8, 31).saturating_sub(8));
        id.state = State::Timewait(until);
        self.timewaits.insert((until, id.shadow.number));
        self.set_timer();
    }

    /// Forgets a connection that has had its last event, or whose last event would be no news.
    fn end(&mut self, id: &mut Id) {
        if let Some((_, handle)) = id.object.take() {
            self.owners.remove(&handle);
        }
        id.state = State::Ended;
    }

    pub(super) fn take_conn_event(&mut self, id: &mut Id, from: &ConnEvent<'_>) {
        let it = &from.fields;
        let port = id.source.map(|it| (it.port.device, it.port.port_num));
        let event = match it.hdr.type_ {
            // After a failover the request has gone by another port than the QP's.
            EVENT_REPLIED | EVENT_FOUND if port != Some((it.device, it.port_num)) => {
                self.release_object(id);
                self.end(id);
                event::failure(Kind::Unreachable, Errno::NETRESET)
            }
            EVENT_REPLIED => {
                (id.state, id.qp, id.exchange) = (State::Replied, it.qp, it.exchange);
                id.peer_qpn = from.peer_qpns().next().unwrap_or(0);
                event::message(Kind::ConnectResponse, from)
            }
            EVENT_UP if (State::Accepted..State::Up).contains(&id.state) => {
                if mem::replace(&mut id.state, State::Up) == State::Dismissed {
                    let _ = self.disconnect(id);
                }
                event::bare(Kind::Established)
            }
            EVENT_FOUND | EVENT_REJECTED | EVENT_FAILED | EVENT_DOWN => {
                return self.take_end(id, from)
            }
            _ => return,
        };
        id.shadow.post(event);
    }

    fn take_end(&mut self, id: &mut Id, from: &ConnEvent<'_>) {
        let (it, was_closing) = (&from.fields, id.state == State::Closing);
        self.end(id);
        let event = match (it.hdr.type_, Cause::from_raw(it.cause)) {
            (_, Some(Cause::DeviceRemoved)) => return,
            (EVENT_FOUND, _)
                if it.qp.qkey == 0 || id.qkey.is_some_and(|qkey| qkey != it.qp.qkey) =>
            {
                event::failure(Kind::AddrError, Errno::INVAL)
            }
            (EVENT_FOUND, _) => event::found(from),
            (EVENT_REJECTED, _) => event::refusal(id.is_datagram(), it.reason, from.data),
            (_, Some(Cause::PeerGaveUp)) if it.reason != 0 => event::refusal(false, it.reason, &[]),
            (EVENT_FAILED, Some(Cause::PeerGaveUp)) => {
                event::refusal(false, Reason::TIMEOUT.0, &[])
            }
            (
                EVENT_FAILED,
                Some(cause @ (Cause::SendFailed | Cause::NoMemory | Cause::SameGuid)),
            ) => event::failure(Kind::ConnectError, errno(cause)),
            (EVENT_FAILED, Some(Cause::GidChanged)) => {
                event::failure(Kind::Unreachable, Errno::NETRESET)
            }
            (EVENT_FAILED, _) => event::failure(Kind::Unreachable, Errno::TIMEDOUT),
            (_, Some(Cause::PeerClosed)) if !was_closing => {
                id.state = State::Closed;
                event::bare(Kind::Disconnected)
            }
            (_, cause) => {
                self.enter_timewait(id);
                match cause {
                    Some(Cause::PeerLost) => event::failure(Kind::Disconnected, Errno::TIMEDOUT),
                    _ => event::bare(Kind::Disconnected),
                }
            }
        };
        id.shadow.post(event);
    }
}
