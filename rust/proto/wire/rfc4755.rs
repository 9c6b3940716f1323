// SPDX-License-Identifier: GPL-2.0 OR MIT

//! IPoIB's connected mode. RFC 4755 puts one header on every set-up message.

use super::{
    bytes::{PrivateData, Reader},
    profile::{Codec, PortSpace, Profile},
    Kind, Request, Sender,
};
use crate::{
    conn::{Refuser, Rej, Rules},
    Qpn, Qpns,
};

pub(super) const STANDARD: Profile = Profile {
    number: 1,
    rules: Rules::Rfc4755,
    ports: PortSpace::Qpn,
    service_prefix: 0x0100_0000_0000_0000,
    codec: &Rfc4755,
};

pub(super) const LINUX: Profile = Profile {
    number: 2,
    ports: PortSpace::KernelQpn,
    service_prefix: 0x1000_0000_0000_0000,
    ..STANDARD
};

struct Rfc4755;

impl Codec for Rfc4755 {
    fn header_len(&self, _: Kind, _: usize) -> usize {
        8
    }

    fn put_sender(&self, out: &mut PrivateData, sender: Sender) -> Option<()> {
        out.put(&[0])?;
        out.put(&Qpn::new(sender.port).to_wire())?;
        out.put(&sender.recv_mtu.to_be_bytes())
    }

    fn take_sender(&self, field: &mut Reader<'_>) -> Option<Sender> {
        let [_reserved] = field.take()?;
        Some(Sender {
            port: Qpn::from_wire(field.take()?).get(),
            recv_mtu: u32::from_be_bytes(field.take()?),
        })
    }

    fn put_request(&self, out: &mut PrivateData, request: &Request<'_>) -> Option<()> {
        self.put_sender(out, request.sender)?;
        out.put(request.data)
    }

    fn take_request<'a>(&self, mut field: Reader<'a>, primary: Qpn) -> Option<Request<'a>> {
        Some(Request {
            sender: self.take_sender(&mut field)?,
            qpns: Qpns::from_iter([primary]),
            data: field.rest(),
            ..Request::default()
        })
    }

    fn take_reject<'a>(&self, mut field: Reader<'a>, outranked: bool) -> (Rej, &'a [u8]) {
        let sender = self.take_sender(&mut field).unwrap_or_default();
        let data = field.rest();
        match data.iter().all(|&byte| byte == 0) {
            // No QP has the number 0: the peer's CM sent this as it destroyed the id.
            true if sender.port == 0 => (Rej::GaveUp, &[]),
            true if outranked => (Rej::MaybeCrossed, data),
            _ => (Rej::Final(Refuser::Application), data),
        }
    }
}
