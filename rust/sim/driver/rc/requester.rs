// SPDX-License-Identifier: GPL-2.0

//! The sending side of a connection.

use kernel::prelude::*;
use kernel::time::Delta;
use provider::{Access, Operation, WcStatus};

use super::{Opcode, Packet, Response, MAX_MESSAGE};
use crate::qp::{Qp, SendWqe};
use crate::{context::Context, schedule::Task};

const RNR_FOR_EVER: u8 = 7;

impl SendWqe {
    /// The next packet. Its payload, if it has one, is put in `buffer`.
    fn packet(&self, qp: &Qp, cx: &Context<'_>, buffer: &mut [u8]) -> Result<Packet, WcStatus> {
        if self.timeouts > qp.attr.retries {
            return Err(WcStatus::RetriesExceeded);
        }
        let opcode = match self.work.operation {
            Operation::Send => Opcode::Send,
            Operation::Write(remote) => Opcode::Write(remote),
            Operation::Read(remote) if qp.attr.reads != 0 => Opcode::Read(remote),
            _ => return Err(WcStatus::Operation),
        };
        let total = self.work.request.size()?;
        if total > MAX_MESSAGE.into() {
            return Err(WcStatus::Length);
        }
        let packet = Packet {
            psn: qp.attr.send_psn,
            opcode,
            offset: self.offset,
            len: (total as u32 - self.offset).min(qp.attr.mtu.bytes() as u32),
            total: total as u32,
            immediate: self.work.immediate,
            solicited: self.work.solicited,
        };
        let find = |sge: &_| cx.objects.find(qp.init.pd, sge, Access::LOCAL_READ);
        let payload = &mut buffer[..packet.payloads().0];
        self.work
            .request
            .read(self.offset as usize, payload, find)?;
        Ok(packet)
    }

    /// Moves past a packet that was acknowledged. Says whether that was the last.
    fn advance(&mut self, qp: &Qp, cx: &Context<'_>, payload: &[u8]) -> Result<bool, WcStatus> {
        if let Operation::Read(_) = self.work.operation {
            let find = |sge: &_| cx.objects.find(qp.init.pd, sge, Access::LOCAL_WRITE);
            self.work
                .request
                .write(self.offset as usize, payload, find)?;
        }
        self.offset += payload.len() as u32;
        (self.timeouts, self.rnr_naks) = (0, 0);
        Ok(u64::from(self.offset) == self.work.request.size()?)
    }
}

/// The wait that an RNR NAK's code stands for: 10, 20, 30, 40, 60, 80, 120 µs and so on, with 0
/// coming after 31.
fn rnr_delay(code: u8) -> Delta {
    let code = if code == 0 { 32 } else { code };
    Delta::from_micros(match code {
        1 => 10,
        _ if code % 2 == 0 => 10 << (code / 2),
        _ => 15 << (code / 2),
    })
}

impl Qp {
    fn abort(&mut self, cx: &mut Context<'_>, sending: SendWqe, status: WcStatus) {
        self.complete_send(cx, sending.work, Err(status));
        self.fail(cx);
    }

    fn send_again_after(&mut self, cx: &mut Context<'_>, delay: Delta) {
        let task = Task::Send(cx.slot, self.qpn);
        cx.schedule.after(&mut self.timer, delay, task);
    }

    pub(super) fn next_packet(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Option<Packet> {
        if self.sending.is_none() {
            self.sending = Some(SendWqe {
                work: self.sends.pop()?,
                offset: 0,
                timeouts: 0,
                rnr_naks: 0,
            });
        }
        let sending = self.sending.as_ref()?;
        match sending.packet(self, cx, buffer) {
            Ok(packet) => {
                self.counts.sent += 1;
                self.counts.retries += u64::from(sending.timeouts != 0 || sending.rnr_naks != 0);
                Some(packet)
            }
            Err(status) => {
                let sending = self.sending.take()?;
                self.abort(cx, sending, status);
                None
            }
        }
    }

    /// Acts on the answer to the packet that had, or asked for, `payload`.
    pub(super) fn take_response(
        &mut self,
        cx: &mut Context<'_>,
        answer: Option<Response>,
        payload: &[u8],
    ) -> Option<()> {
        let mut sending = self.sending.take()?;
        let finished = match answer {
            Some(Response::Ack) => {
                self.attr.send_psn = self.attr.send_psn.next();
                sending.advance(self, cx, payload)
            }
            Some(Response::Nak(status)) => Err(status),
            Some(Response::Rnr(code)) => {
                sending.timeouts = 0;
                sending.rnr_naks = sending.rnr_naks.saturating_add(1);
                self.send_again_after(cx, rnr_delay(code));
                let allowed = self.attr.rnr_retries;
                (allowed == RNR_FOR_EVER || sending.rnr_naks <= allowed)
                    .then_some(false)
                    .ok_or(WcStatus::RnrRetriesExceeded)
            }
            None => {
                sending.timeouts += 1;
                if self.attr.timeout != 0 {
                    self.send_again_after(cx, Delta::from_nanos(4096 << self.attr.timeout));
                }
                Ok(false)
            }
        };
        match finished {
            Ok(true) => self.complete_send(cx, sending.work, Ok(sending.offset)),
            Ok(false) => self.sending = Some(sending),
            Err(status) => self.abort(cx, sending, status),
        }
        Some(())
    }
}
