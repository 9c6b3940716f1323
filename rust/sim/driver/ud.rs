// SPDX-License-Identifier: GPL-2.0

//! The unreliable datagram service, of UD QPs and of QPs 0 and 1.

use ibdevsim_subnet::{Qpn, Slot};
use kernel::prelude::*;
use provider::{Access, Destination, Operation, Outcome, QpType, RecvInfo, WcOpcode};
use provider::{QpState, SendRequest, WcStatus};

use crate::packet::{Datagram, Grh, Header};
use crate::qp::{Qp, RecvWqe};
use crate::{context::Context, fabric::Fabric};

/// A request's Q_Key with this bit stands for the QP's own.
const OWN_QKEY: u32 = 1 << 31;
/// The BTH, the DETH and the invariant CRC.
const TRANSPORT_BYTES: usize = 12 + 8 + 4;

impl Qp {
    /// Completes the next send request, and returns its datagram unless it failed.
    pub(crate) fn next_datagram<'a>(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &'a mut [u8],
    ) -> Option<(Datagram, &'a [u8])> {
        let work = self.sends.pop()?;
        let built = self.build(cx, &work, buffer);
        self.complete_send(cx, work, built.map(|(_, payload)| payload.len() as u32));
        if built.is_ok() {
            self.counts.sent += 1;
        } else {
            self.attr.state = QpState::SendError;
            self.flush(cx);
        }
        built.ok()
    }

    /// The datagram that a request asks for, and its payload, which is put in `buffer`.
    fn build<'a>(
        &self,
        cx: &Context<'_>,
        work: &SendRequest,
        buffer: &'a mut [u8],
    ) -> Result<(Datagram, &'a [u8]), WcStatus> {
        let Operation::Datagram {
            to,
            qpn,
            qkey,
            pkey_index,
        } = work.operation
        else {
            return Err(WcStatus::Operation);
        };
        let address = match to {
            Destination::Address(address) => address,
            Destination::Handle(id) => match cx.objects.ahs.get(id.0) {
                Some(&(pd, address)) if pd == self.init.pd => address,
                _ => return Err(WcStatus::Operation),
            },
        };
        let size = work.request.size()?;
        if size > cx.quirks.datagram_mtu(cx.port.mtu()).bytes() as u64 {
            return Err(WcStatus::Length);
        }
        let payload = &mut buffer[..size as usize];
        let find = |sge: &_| cx.objects.find(self.init.pd, sge, Access::LOCAL_READ);
        work.request.read(0, payload, find)?;

        let pkey_index = match self.init.kind {
            QpType::Gsi => pkey_index,
            _ => self.attr.pkey_index,
        };
        let datagram = Datagram {
            header: Header::new(cx.port, &address, qpn, pkey_index),
            source: self.qpn,
            qkey: if qkey & OWN_QKEY == 0 {
                qkey
            } else {
                self.attr.qkey
            },
            immediate: work.immediate,
            solicited: work.solicited,
        };
        Ok((datagram, payload))
    }

    /// The entry of the P_Key table under which this QP takes a datagram, if it does.
    fn admit(&self, cx: &mut Context<'_>, datagram: &Datagram) -> Option<u16> {
        let index = match self.init.kind {
            _ if !self.can_receive() => return None,
            QpType::Rc => return None,
            QpType::Smi => return Some(0),
            QpType::Gsi => cx.port.find_pkey(datagram.header.pkey).unwrap_or(0),
            QpType::Ud => self.attr.pkey_index,
        };
        if !datagram.header.passes_pkey(cx.port, index) {
            return None;
        }
        if datagram.qkey != self.attr.qkey {
            cx.port.count_qkey_violation();
            return None;
        }
        Some(index)
    }

    /// Says whether the datagram was received.
    fn receive(&mut self, cx: &mut Context<'_>, datagram: &Datagram, payload: &[u8]) -> bool {
        let admitted = self.admit(cx, datagram);
        let taken = admitted.and_then(|index| Some((index, self.take_receive(cx)?)));
        let Some((pkey_index, mut receiving)) = taken else {
            self.counts.dropped += 1;
            return false;
        };
        if let Err(status) = fill(cx, &mut receiving, datagram, payload) {
            self.counts.dropped += 1;
            self.fail_receive(cx, receiving, status);
            self.fail(cx);
            return false;
        }
        let header = &datagram.header;
        let outcome = Outcome {
            opcode: WcOpcode::Recv,
            result: Ok(receiving.len as u32),
            recv: RecvInfo {
                pkey_index,
                has_grh: header.grh.is_some(),
                ..header.recv_info(cx.port, datagram.source, datagram.immediate)
            },
        };
        self.counts.received += 1;
        self.complete_receive(cx, receiving, outcome, datagram.solicited);
        true
    }
}

/// The payload comes after the GRH's place, whether or not there is a GRH.
fn fill(
    cx: &Context<'_>,
    receiving: &mut RecvWqe,
    datagram: &Datagram,
    payload: &[u8],
) -> Result<(), WcStatus> {
    if let Some(grh) = datagram.header.grh {
        let immediate = datagram.immediate.map_or(0, |data| size_of_val(&data));
        let len = TRANSPORT_BYTES + immediate + payload.len().next_multiple_of(4);
        receiving.append(cx, &grh.to_bytes(len))?;
    }
    receiving.len = Grh::SIZE;
    receiving.append(cx, payload)
}

impl Fabric {
    /// Takes a datagram to the QPs that it is addressed to.
    pub(crate) fn deliver(&mut self, from: Slot, datagram: &Datagram, payload: &[u8]) {
        let lid = datagram.header.lids.destination;
        for to in self.subnet.forward(from, lid, payload.len()) {
            if lid.is_multicast() {
                self.receive_multicast(to, (from, datagram.source), datagram, payload);
            } else {
                self.receive_unicast(to, datagram, payload);
            }
        }
    }

    /// Says whether a QP received the datagram.
    pub(crate) fn receive_unicast(
        &mut self,
        at: Slot,
        datagram: &Datagram,
        payload: &[u8],
    ) -> bool {
        self.qp(at, datagram.header.qpn)
            .is_some_and(|(qp, mut cx)| {
                datagram.header.is_for(cx.port) && qp.receive(&mut cx, datagram, payload)
            })
    }

    fn receive_multicast(
        &mut self,
        at: Slot,
        sender: (Slot, Qpn),
        datagram: &Datagram,
        payload: &[u8],
    ) -> Option<()> {
        let header = &datagram.header;
        let grh = header.grh.filter(|_| header.qpn == Qpn::MULTICAST)?;
        let group = (grh.destination(), header.lids.destination);
        let mut next = Qpn(0);
        loop {
            let (gid, lid, qpn) = self.hca(at)?.mcast.first_from((group.0, group.1, next))?;
            let (qp, mut cx) = self.qp(at, qpn).filter(|_| (gid, lid) == group)?;
            if !(qp.init.block_loopback && (at, qpn) == sender) {
                qp.receive(&mut cx, datagram, payload);
            }
            next = Qpn(qpn.0 + 1);
        }
    }
}
