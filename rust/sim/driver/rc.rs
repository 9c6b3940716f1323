// SPDX-License-Identifier: GPL-2.0

//! The reliable connection service.
//!
//! A QP has one packet in flight, and its answer comes back in the same hold of the lock. Each
//! direction follows its sender's own path, so a connection that is set up wrongly at either
//! end fails as it would on hardware. An RDMA read asks for one packet at a time.

mod requester;
mod responder;

use ibdevsim_subnet::{Psn, Qpn, Slot};
use provider::{Immediate, QpType, RemoteAddr, WcStatus};

use crate::{context::Context, fabric::Fabric, packet::Header, qp::Qp};

pub(crate) const MAX_MESSAGE: u32 = 1 << 31;

#[derive(Clone, Copy)]
enum Opcode {
    Send,
    Write(RemoteAddr),
    Read(RemoteAddr),
}

/// A request packet: `len` bytes at `offset` in a message of `total`.
struct Packet {
    psn: Psn,
    opcode: Opcode,
    offset: u32,
    len: u32,
    total: u32,
    immediate: Option<Immediate>,
    solicited: bool,
}

impl Packet {
    fn is_last(&self) -> bool {
        self.offset + self.len == self.total
    }

    /// The bytes of payload in it, and in its answer.
    fn payloads(&self) -> (usize, usize) {
        match self.opcode {
            Opcode::Read(_) => (0, self.len as usize),
            _ => (self.len as usize, 0),
        }
    }
}

enum Response {
    /// Carried out. For a read, the data comes with it.
    Ack,
    /// There is no receive request: wait for the time that has this code.
    Rnr(u8),
    /// The responder has failed, and the request ends with this status.
    Nak(WcStatus),
}

impl Qp {
    fn header(&self, cx: &Context<'_>) -> Header {
        Header::new(
            cx.port,
            &self.attr.path,
            self.attr.peer,
            self.attr.pkey_index,
        )
    }

    /// Whether a packet belongs to this QP's connection.
    fn is_connected_by(&self, cx: &mut Context<'_>, header: &Header) -> bool {
        self.init.kind == QpType::Rc
            && self.can_receive()
            && header.is_for(cx.port)
            && header.passes_pkey(cx.port, self.attr.pkey_index)
            && header.lids.source == self.attr.path.lid
    }
}

impl Fabric {
    /// Sends a connection's next packet, and acts on the answer or the lack of one.
    pub(crate) fn send_request(&mut self, from: Slot, qpn: Qpn, buffer: &mut [u8]) -> Option<()> {
        let (qp, mut cx) = self.qp(from, qpn)?;
        let packet = qp.next_packet(&mut cx, buffer)?;
        let header = qp.header(&cx);
        let payload = &mut buffer[..packet.len as usize];
        let reply = self.exchange(from, &header, &packet, payload);

        let (qp, mut cx) = self.qp(from, qpn)?;
        let answer = reply.and_then(|(header, answer)| {
            (header.qpn == qpn && qp.is_connected_by(&mut cx, &header)).then_some(answer)
        });
        qp.take_response(&mut cx, answer, payload)
    }

    /// The answer to a packet, if there is one and it reaches the HCA that asked.
    fn exchange(
        &mut self,
        from: Slot,
        header: &Header,
        packet: &Packet,
        payload: &mut [u8],
    ) -> Option<(Header, Response)> {
        let (out, back) = packet.payloads();
        let to = self
            .subnet
            .forward(from, header.lids.destination, out)
            .next()?;
        let (qp, mut cx) = self
            .qp(to, header.qpn)
            .filter(|it| it.1.quirks.receives(out))?;
        let Some(answer) = qp.respond(&mut cx, header, packet, payload) else {
            qp.counts.dropped += 1;
            return None;
        };
        let header = qp.header(&cx);
        let reached = self
            .subnet
            .forward(to, header.lids.destination, back)
            .next()?;
        (reached == from).then_some((header, answer))
    }
}
