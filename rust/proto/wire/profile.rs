// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the file of a wire profile provides.

use super::{
    bytes::{PrivateData, Reader},
    reason::Reason,
    Kind, Reject, Reply, Request, Sender,
};
use crate::{
    conn::{Refuser, Rej, Rules},
    Qpn, Qpns,
};

/// What a profile's ports are, and whom it shares them with.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum PortSpace {
    /// 16-bit numbers that nobody else uses.
    Own,
    /// Those of rdma_cm. Requests name IP addresses.
    RdmaCm,
    /// The numbers of UD QPs.
    Qpn,
    /// The same, with Service IDs that the kernel's own drivers use.
    KernelQpn,
}

/// A wire profile, for connections or for lookups.
pub(super) struct Profile {
    /// By which callers choose it. The two kinds of one profile have the same.
    pub(super) number: u8,
    pub(super) rules: Rules,
    pub(super) ports: PortSpace,
    /// The Service ID of port 0.
    pub(super) service_prefix: u64,
    pub(super) codec: &'static dyn Codec,
}

/// A profile's headers. The defaults are for a message that has none.
pub(super) trait Codec {
    /// How many bytes of a message are not the application's.
    fn header_len(&self, kind: Kind, lanes: usize) -> usize;

    /// Writes all of a request.
    fn put_request(&self, out: &mut PrivateData, request: &Request<'_>) -> Option<()>;

    fn take_request<'a>(&self, field: Reader<'a>, primary: Qpn) -> Option<Request<'a>>;

    /// Writes what every reply, RTU and REJ opens with.
    fn put_sender(&self, _out: &mut PrivateData, _sender: Sender) -> Option<()> {
        Some(())
    }

    fn take_sender(&self, _field: &mut Reader<'_>) -> Option<Sender> {
        Some(Sender::default())
    }

    /// Writes what comes between the sender and the application's data in a reply.
    fn put_reply(&self, _out: &mut PrivateData, _reply: &Reply<'_>) -> Option<()> {
        Some(())
    }

    fn take_reply<'a>(&self, mut field: Reader<'a>, primary: Qpn) -> Option<Reply<'a>> {
        Some(Reply {
            sender: self.take_sender(&mut field)?,
            qpns: Qpns::from_iter([primary]),
            data: field.rest(),
            ..Reply::default()
        })
    }

    /// Writes what follows the sender in a consumer's REJ.
    fn put_reject(&self, out: &mut PrivateData, reject: Reject<'_>) -> Option<()> {
        match reject {
            Reject::Application(data) => out.put(data),
            Reject::Refusal(_) => Some(()),
        }
    }

    /// `outranked` is whether its sender would win a crossing.
    fn take_reject<'a>(&self, field: Reader<'a>, _outranked: bool) -> (Rej, &'a [u8]) {
        (Rej::Final(Refuser::Application), field.rest())
    }

    /// Whether a REJ for this reason comes from the peer's program.
    fn is_consumers(&self, reason: Reason) -> bool {
        reason == Reason::CONSUMER
    }

    /// Whether a consumer's REJ with this data is what the peer's kernel sends by itself.
    fn could_be_the_stacks(&self, _field: &[u8]) -> bool {
        false
    }
}
