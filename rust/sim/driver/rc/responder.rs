// SPDX-License-Identifier: GPL-2.0

//! The receiving side of a connection.

use core::mem;

use kernel::prelude::*;
use provider::{Access, Event, Outcome, QpState, RemoteAddr, Sge, Umem, WcOpcode, WcStatus};

use super::{Opcode, Packet, Response};
use crate::qp::{Qp, RecvWqe};
use crate::{context::Context, packet::Header};

/// Why a packet was not carried out.
enum RespError {
    Rnr,
    Invalid,
    Access,
    /// A receive request failed, and its completion has told the consumer.
    Receive(WcStatus),
}

impl Qp {
    /// The answer to a packet, or none if it is dropped. A read fills `payload`.
    pub(super) fn respond(
        &mut self,
        cx: &mut Context<'_>,
        header: &Header,
        packet: &Packet,
        payload: &mut [u8],
    ) -> Option<Response> {
        // Hardware acknowledges any old PSN, and NAKs a new one once. But a requester with one
        // packet in flight can use only the answer to the latest, so the rest are left out.
        let is_repeat = packet.psn.next() == self.attr.recv_psn;
        if !self.is_connected_by(cx, header) || !(is_repeat || packet.psn == self.attr.recv_psn) {
            return None;
        }
        if !mem::replace(&mut self.established, true) && self.attr.state == QpState::Rtr {
            self.raise(cx, Event::Established);
        }
        let mtu = self.attr.mtu.bytes();
        let result = match packet.opcode {
            Opcode::Send | Opcode::Write(_) if is_repeat => Ok(()),
            _ if payload.len() > mtu || (payload.len() < mtu && !packet.is_last()) => {
                Err(RespError::Invalid)
            }
            Opcode::Send => self.take_send(cx, header, packet, payload),
            _ if self.receiving.is_some() => Err(RespError::Invalid),
            Opcode::Write(remote) => self.take_write(cx, header, packet, remote, payload),
            Opcode::Read(remote) => self.serve_read(cx, packet, remote, payload),
        };
        if result.is_ok() && !is_repeat {
            self.counts.received += 1;
            self.attr.recv_psn = packet.psn.next();
        } else {
            self.counts.dropped += 1;
        }
        let (status, event) = match result {
            Ok(()) => return Some(Response::Ack),
            Err(RespError::Rnr) => return Some(Response::Rnr(self.attr.rnr_timer)),
            Err(RespError::Invalid) => (WcStatus::RemoteInvalid, Some(Event::QpRequestError)),
            Err(RespError::Access) => (WcStatus::RemoteAccess, Some(Event::QpAccessError)),
            Err(RespError::Receive(WcStatus::Length)) => (WcStatus::RemoteInvalid, None),
            Err(RespError::Receive(_)) => (WcStatus::RemoteOperation, None),
        };
        if let Some(event) = event {
            self.raise(cx, event);
        }
        self.fail(cx);
        Some(Response::Nak(status))
    }

    fn take_send(
        &mut self,
        cx: &mut Context<'_>,
        header: &Header,
        packet: &Packet,
        payload: &[u8],
    ) -> Result<(), RespError> {
        if self.receiving.as_ref().map_or(0, |receiving| receiving.len) != packet.offset as usize {
            return Err(RespError::Invalid);
        }
        let receiving = self.receiving.take().or_else(|| self.take_receive(cx));
        let mut receiving = receiving.ok_or(RespError::Rnr)?;
        if let Err(status) = receiving.append(cx, payload) {
            self.fail_receive(cx, receiving, status);
            return Err(RespError::Receive(status));
        }
        if packet.is_last() {
            self.finish(cx, receiving, WcOpcode::Recv, header, packet);
        } else {
            self.receiving = Some(receiving);
        }
        Ok(())
    }

    fn finish(
        &self,
        cx: &mut Context<'_>,
        receiving: RecvWqe,
        opcode: WcOpcode,
        header: &Header,
        packet: &Packet,
    ) {
        let outcome = Outcome {
            opcode,
            result: Ok(packet.total),
            recv: header.recv_info(cx.port, self.attr.peer, packet.immediate),
        };
        self.complete_receive(cx, receiving, outcome, packet.solicited);
    }

    /// The memory that a packet is about and its place there, if the whole message is allowed.
    /// An empty message has none, and needs no key.
    fn target<'a>(
        &self,
        cx: &'a Context<'_>,
        packet: &Packet,
        remote: RemoteAddr,
        access: Access,
    ) -> Result<Option<(&'a Umem, usize)>, RespError> {
        if !self.attr.access.allows(access) {
            return Err(RespError::Invalid);
        }
        if packet.total == 0 {
            return Ok(None);
        }
        let buffer = Sge {
            address: remote.address,
            len: packet.total,
            key: remote.key,
        };
        let found = cx.objects.find(self.init.pd, &buffer, access);
        let (memory, start) = found.ok_or(RespError::Access)?;
        Ok(Some((memory, start + packet.offset as usize)))
    }

    fn take_write(
        &mut self,
        cx: &mut Context<'_>,
        header: &Header,
        packet: &Packet,
        remote: RemoteAddr,
        payload: &[u8],
    ) -> Result<(), RespError> {
        if packet.is_last() && packet.immediate.is_some() {
            // Kept in the QP, so that a failure below flushes it.
            self.receiving = Some(self.take_receive(cx).ok_or(RespError::Rnr)?);
        }
        if let Some((memory, offset)) = self.target(cx, packet, remote, Access::REMOTE_WRITE)? {
            memory
                .write(offset, payload)
                .map_err(|_| RespError::Access)?;
        }
        if let Some(receiving) = self.receiving.take() {
            self.finish(cx, receiving, WcOpcode::RecvWrite, header, packet);
        }
        Ok(())
    }

    fn serve_read(
        &self,
        cx: &Context<'_>,
        packet: &Packet,
        remote: RemoteAddr,
        payload: &mut [u8],
    ) -> Result<(), RespError> {
        if self.attr.peer_reads == 0 {
            return Err(RespError::Invalid);
        }
        if let Some((memory, offset)) = self.target(cx, packet, remote, Access::REMOTE_READ)? {
            memory
                .read(offset, payload)
                .map_err(|_| RespError::Access)?;
        }
        Ok(())
    }
}
