// SPDX-License-Identifier: GPL-2.0

//! Queue pairs: their states, queues and completions. The transports are in `ud` and `rc`.

use ibdevsim_subnet::Qpn;
use kernel::prelude::*;
use provider::{
    Access, Event, Handle, Operation, Outcome, PdId, QpAttr, QpInitAttr, QpModify, QpState,
    RecvInfo, RecvRing, Request, SendRequest, SendRing, WcOpcode, WcStatus,
};

use crate::schedule::{Element, EventQueue, Schedule, Task, Timer};
use crate::{context::Context, queue::WorkQueue};

/// A send request that a connection has begun to carry out.
pub(crate) struct SendWqe {
    pub(crate) work: SendRequest,
    /// How much of it has been acknowledged.
    pub(crate) offset: u32,
    /// How often in a row the current packet went unanswered, and how often it met an RNR NAK.
    pub(crate) timeouts: u8,
    pub(crate) rnr_naks: u8,
}

/// A receive request that a message has begun to fill.
pub(crate) struct RecvWqe {
    request: Request,
    pd: PdId,
    /// How much of it is used.
    pub(crate) len: usize,
}

impl RecvWqe {
    pub(crate) fn append(&mut self, cx: &Context<'_>, bytes: &[u8]) -> Result<(), WcStatus> {
        let end = self.len + bytes.len();
        if end as u64 > self.request.size()? {
            return Err(WcStatus::Length);
        }
        let find = |sge: &_| cx.objects.find(self.pd, sge, Access::LOCAL_WRITE);
        self.request.write(self.len, bytes, find)?;
        self.len = end;
        Ok(())
    }
}

/// Packets, not counting acknowledgements.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub(crate) sent: u64,
    pub(crate) received: u64,
    /// Those that were addressed to the QP, and that it did not take.
    pub(crate) dropped: u64,
    pub(crate) retries: u64,
}

pub(crate) struct Qp {
    pub(crate) qpn: Qpn,
    pub(crate) init: QpInitAttr,
    pub(crate) attr: QpAttr,
    pub(crate) events: EventQueue,
    /// For the task that sends its next packet.
    pub(crate) timer: Timer,
    pub(crate) sends: WorkQueue<SendRing>,
    recvs: WorkQueue<RecvRing>,
    /// On a connection, the message on its way out and the one on its way in.
    pub(crate) sending: Option<SendWqe>,
    pub(crate) receiving: Option<RecvWqe>,
    /// Whether the peer has been heard from.
    pub(crate) established: bool,
    pub(crate) ever_attached: bool,
    pub(crate) counts: Counts,
}

impl Qp {
    pub(crate) fn new(
        handle: Handle,
        init: QpInitAttr,
        send: Option<SendRing>,
        recv: Option<RecvRing>,
    ) -> Result<Self> {
        Ok(Self {
            qpn: Qpn::default(),
            init,
            attr: QpAttr::default(),
            events: EventQueue::new(handle)?,
            timer: Timer::new(GFP_KERNEL)?,
            sends: WorkQueue::new(send, init.send)?,
            recvs: WorkQueue::new(recv, init.recv)?,
            sending: None,
            receiving: None,
            established: false,
            ever_attached: false,
            counts: Counts::default(),
        })
    }

    pub(crate) fn can_receive(&self) -> bool {
        matches!(
            self.attr.state,
            QpState::Rtr | QpState::Rts | QpState::SendError
        )
    }

    /// Whether it has a packet to send, and is not waiting for its turn or for a timer.
    pub(crate) fn is_ready(&self) -> bool {
        self.attr.state == QpState::Rts
            && !self.timer.is_queued()
            && match &self.sending {
                // With a timeout of 0, it waits for ever for an acknowledgement.
                Some(sending) => sending.timeouts == 0 || self.attr.timeout != 0,
                None => self.sends.waiting() != 0,
            }
    }

    pub(crate) fn kick(&mut self, cx: &mut Context<'_>) {
        if self.is_ready() {
            cx.schedule
                .soon(&mut self.timer, Task::Send(cx.slot, self.qpn));
        }
    }

    pub(crate) fn raise(&mut self, cx: &mut Context<'_>, event: Event) {
        self.events
            .post(cx.schedule, cx.slot, Element::Qp(self.qpn), event);
    }

    pub(crate) fn modify(&mut self, cx: &mut Context<'_>, change: &QpModify<'_>) -> Result {
        let attr = change.apply(self.init.kind, cx.quirks, self.attr)?;
        match attr.state {
            QpState::Reset => self.reset(cx),
            QpState::Error => self.fail(cx),
            _ => {}
        }
        self.attr = attr;
        Ok(())
    }

    /// Takes its tasks off the schedule.
    pub(crate) fn cancel(&mut self, schedule: &mut Schedule) {
        schedule.cancel(&mut self.timer);
        self.events.cancel(schedule);
    }

    /// Forgets all requests, without completing them.
    fn reset(&mut self, cx: &mut Context<'_>) {
        self.cancel(cx.schedule);
        self.sends.clear();
        self.recvs.clear();
        (self.sending, self.receiving, self.established) = (None, None, false);
    }

    /// Enters the error state.
    pub(crate) fn fail(&mut self, cx: &mut Context<'_>) {
        if self.init.srq.is_some() && self.attr.state != QpState::Error {
            self.raise(cx, Event::LastWqe);
        }
        self.attr.state = QpState::Error;
        cx.schedule.cancel(&mut self.timer);
        self.flush(cx);
    }

    /// Completes the requests that a QP in its state will not carry out.
    pub(crate) fn flush(&mut self, cx: &mut Context<'_>) {
        if !matches!(self.attr.state, QpState::Error | QpState::SendError) {
            return;
        }
        if let Some(sending) = self.sending.take() {
            self.complete_send(cx, sending.work, Err(WcStatus::Flushed));
        }
        for _ in 0..self.sends.waiting() {
            let Some(work) = self.sends.pop() else { break };
            self.complete_send(cx, work, Err(WcStatus::Flushed));
        }
        if self.attr.state == QpState::SendError {
            return;
        }
        if let Some(receiving) = self.receiving.take() {
            self.fail_receive(cx, receiving, WcStatus::Flushed);
        }
        for _ in 0..self.recvs.waiting() {
            let Some(receiving) = self.take_receive(cx) else {
                break;
            };
            self.fail_receive(cx, receiving, WcStatus::Flushed);
        }
    }

    /// Takes on a request of the kernel's or, with none, those in user space's ring.
    pub(crate) fn post_send(&mut self, cx: &mut Context<'_>, work: Option<SendRequest>) -> Result {
        if matches!(
            self.attr.state,
            QpState::Reset | QpState::Init | QpState::Rtr
        ) {
            // The call fails, so what it put in the ring must not be sent later.
            self.sends.clear();
            return Err(EINVAL);
        }
        if let Some(work) = work {
            self.sends.push(work)?;
        }
        self.flush(cx);
        Ok(())
    }

    pub(crate) fn post_recv(&mut self, cx: &mut Context<'_>, request: Request) -> Result {
        if self.attr.state == QpState::Reset || self.init.srq.is_some() {
            return Err(EINVAL);
        }
        self.recvs.push(request)?;
        self.flush(cx);
        Ok(())
    }

    pub(crate) fn take_receive(&mut self, cx: &mut Context<'_>) -> Option<RecvWqe> {
        let (request, pd) = match self.init.srq {
            Some(srq) => cx.take_shared(srq)?,
            None => (self.recvs.pop()?, self.init.pd),
        };
        Some(RecvWqe {
            request,
            pd,
            len: 0,
        })
    }

    pub(crate) fn complete_send(
        &self,
        cx: &mut Context<'_>,
        work: SendRequest,
        result: Result<u32, WcStatus>,
    ) {
        if result.is_ok() && !work.signaled && !self.init.signal_all {
            return;
        }
        let outcome = Outcome {
            opcode: match work.operation {
                Operation::Write(_) => WcOpcode::Write,
                Operation::Read(_) => WcOpcode::Read,
                _ => WcOpcode::Send,
            },
            result,
            recv: RecvInfo::default(),
        };
        let completion = work
            .request
            .complete((&self.events.handle, self.qpn), outcome);
        cx.complete(self.init.send_cq, completion, result.is_err());
    }

    pub(crate) fn complete_receive(
        &self,
        cx: &mut Context<'_>,
        receiving: RecvWqe,
        outcome: Outcome,
        solicited: bool,
    ) {
        let completion = receiving
            .request
            .complete((&self.events.handle, self.qpn), outcome);
        cx.complete(self.init.recv_cq, completion, solicited);
    }

    pub(crate) fn fail_receive(&self, cx: &mut Context<'_>, receiving: RecvWqe, status: WcStatus) {
        let outcome = Outcome {
            opcode: WcOpcode::Recv,
            result: Err(status),
            recv: RecvInfo::default(),
        };
        self.complete_receive(cx, receiving, outcome, true);
    }
}
