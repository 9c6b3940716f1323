// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Our own headers.
//!
//! Each opens with the version, a byte of flags or a kind, the length of the application's data,
//! and the number of lanes. Flags and reserved bytes that a reader does not know are ignored.

use super::{Kind, PrivateData, Reader, Reject, Reply, Request, Sender};
use crate::{
    conn::{Refusal, Refuser, Rej},
    Qpn, Qpns, MAX_LANES,
};

const VERSION: u8 = 1;
const OPENING: usize = 4;
const REQUEST_HEADER: usize = 28;
pub(super) const LOOKUP_HEADER: usize = 24;

const REPLY_CROSSED: u8 = 1 << 0;

const REJECT_APPLICATION: u8 = 1;
const REJECT_CROSSED: u8 = 2;
const REJECT_WILL_CALL: u8 = 3;
const REJECT_CHALLENGE: u8 = 4;

pub(super) fn header(kind: Kind, lanes: usize) -> usize {
    let qpns = 3 * (lanes.clamp(1, MAX_LANES) - 1);
    match kind {
        Kind::Request => REQUEST_HEADER + qpns,
        Kind::Reply => OPENING + qpns,
        Kind::Reject => OPENING,
    }
}

struct Opening {
    flags: u8,
    length: u8,
    lanes: u8,
}

impl Opening {
    fn put(out: &mut PrivateData, flags: u8, data: &[u8], qpns: &[Qpn]) -> Option<()> {
        let (length, lanes) = (data.len().try_into().ok()?, qpns.len().try_into().ok()?);
        out.put(&[VERSION, flags, length, lanes])
    }

    fn take(field: &mut Reader<'_>) -> Option<Self> {
        let [version, flags, length, lanes] = field.take()?;
        (version == VERSION).then_some(Self {
            flags,
            length,
            lanes,
        })
    }

    fn qpns(&self, field: &mut Reader<'_>, primary: Qpn) -> Option<Qpns> {
        let others = (1..self.lanes).map_while(|_| field.take().map(Qpn::from_wire));
        let qpns: Qpns = [primary].into_iter().chain(others).collect();
        (qpns.len() == usize::from(self.lanes)).then_some(qpns)
    }

    fn data<'a>(&self, field: Reader<'a>) -> Option<&'a [u8]> {
        field.rest().get(..self.length.into())
    }
}

fn put_qpns(out: &mut PrivateData, qpns: &[Qpn]) -> Option<()> {
    let mut others = qpns.iter().skip(1);
    others.try_for_each(|qpn| out.put(&qpn.to_wire()))
}

fn put_sender(out: &mut PrivateData, sender: Sender) -> Option<()> {
    out.put(&u16::try_from(sender.port).ok()?.to_be_bytes())?;
    out.put(&[0; 2])
}

fn take_sender(field: &mut Reader<'_>) -> Option<Sender> {
    let [high, low, _, _] = field.take()?;
    Some(Sender {
        port: u16::from_be_bytes([high, low]).into(),
        recv_mtu: 0,
    })
}

pub(super) fn put_request(out: &mut PrivateData, request: &Request<'_>) -> Option<()> {
    Opening::put(out, 0, request.data, &request.qpns)?;
    put_sender(out, request.sender)?;
    out.put(&request.key.to_be_bytes())?;
    out.put(&request.echo.to_be_bytes())?;
    out.put(&[0; 4])?;
    put_qpns(out, &request.qpns)
}

pub(super) fn take_request(mut field: Reader<'_>, primary: Qpn) -> Option<Request<'_>> {
    let opening = Opening::take(&mut field)?;
    let sender = take_sender(&mut field)?;
    let key = u64::from_be_bytes(field.take()?);
    let echo = u64::from_be_bytes(field.take()?);
    let _reserved: [u8; 4] = field.take()?;
    Some(Request {
        sender,
        key,
        echo,
        qpns: opening.qpns(&mut field, primary)?,
        data: opening.data(field)?,
        ..Request::default()
    })
}

pub(super) fn put_lookup(out: &mut PrivateData, request: &Request<'_>) -> Option<()> {
    Opening::put(out, 0, request.data, &[])?;
    put_sender(out, request.sender)?;
    out.put(&request.gid)
}

pub(super) fn take_lookup(mut field: Reader<'_>) -> Option<Request<'_>> {
    let opening = Opening::take(&mut field)?;
    Some(Request {
        sender: take_sender(&mut field)?,
        gid: field.take()?,
        data: opening.data(field)?,
        ..Request::default()
    })
}

pub(super) fn put_reply(out: &mut PrivateData, reply: &Reply<'_>) -> Option<()> {
    let flags = if reply.crossed { REPLY_CROSSED } else { 0 };
    Opening::put(out, flags, reply.data, &reply.qpns)?;
    put_qpns(out, &reply.qpns)
}

pub(super) fn take_reply(mut field: Reader<'_>, primary: Qpn) -> Option<Reply<'_>> {
    let opening = Opening::take(&mut field)?;
    Some(Reply {
        sender: Sender::default(),
        crossed: opening.flags & REPLY_CROSSED != 0,
        qpns: opening.qpns(&mut field, primary)?,
        data: opening.data(field)?,
    })
}

pub(super) fn put_reject(out: &mut PrivateData, reject: Reject<'_>) -> Option<()> {
    let nonce;
    let (kind, data): (u8, &[u8]) = match reject {
        Reject::Application(data) => (REJECT_APPLICATION, data),
        Reject::Refusal(Refusal::Crossed) => (REJECT_CROSSED, &[]),
        Reject::Refusal(Refusal::WillCall) => (REJECT_WILL_CALL, &[]),
        Reject::Refusal(Refusal::Challenge(value)) => {
            nonce = value.to_be_bytes();
            (REJECT_CHALLENGE, &nonce)
        }
    };
    Opening::put(out, kind, data, &[])?;
    out.put(data)
}

pub(super) fn take_reject(mut field: Reader<'_>) -> Option<(Rej, &[u8])> {
    let (kind, data) = match field.take()? {
        // What the peer's CM sends when an id is destroyed.
        [0, 0, 0, 0] => return Some((Rej::GaveUp, &[])),
        [VERSION, kind, length, _] => (kind, field.rest().get(..length.into())?),
        _ => return None,
    };
    let refusal = match kind {
        REJECT_APPLICATION => return Some((Rej::Final(Refuser::Application), data)),
        REJECT_CROSSED => Refusal::Crossed,
        REJECT_WILL_CALL => Refusal::WillCall,
        REJECT_CHALLENGE => match u64::from_be_bytes(*data.first_chunk()?) {
            0 => return None,
            nonce => Refusal::Challenge(nonce),
        },
        _ => return None,
    };
    Some((Rej::Refusal(refusal), &[]))
}
