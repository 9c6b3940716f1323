// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Our own headers.
//!
//! Each opens with the version, a byte of flags or a kind, the length of the application's data,
//! and the number of lanes. Flags and reserved bytes that a reader does not know are ignored.

use super::{
    bytes::{PrivateData, Reader},
    names::{Digest, Names},
    profile::{Codec, PortSpace, Profile},
    Kind, Reject, Reply, Request, Sender,
};
use crate::{
    conn::{Refusal, Refuser, Rej, Rules},
    Qpn, Qpns, MAX_LANES,
};
use core::net::IpAddr;

/// The Service IDs are in the block of an external organisation, with the local ID 02-41-43.
pub(super) const CONNECTED: Profile = Profile {
    number: 0,
    rules: Rules::Paired,
    ports: PortSpace::Own,
    service_prefix: 0x1102_4143_0000_0000,
    codec: &Native { is_lookup: false },
};

pub(super) const LOOKUP: Profile = Profile {
    rules: Rules::Lookup,
    service_prefix: 0x1102_4143_0001_0000,
    codec: &Native { is_lookup: true },
    ..CONNECTED
};

const VERSION: u8 = 1;
const OPENING: usize = 4;
const REQUEST_HEADER: usize = 28;
const LOOKUP_HEADER: usize = 24;

/// The high half of a request's flags has the top of the destination's tag.
const REQUEST_NAMED: u8 = 1 << 0;
const REQUEST_IPV4: u8 = 1 << 2;
const REQUEST_IPV6: u8 = 1 << 3;
/// That of a reply's has the MTU.
const REPLY_CROSSED: u8 = 1 << 0;
/// In both.
const HOME: u8 = 1 << 1;

const REJECT_APPLICATION: u8 = 1;
const REJECT_CROSSED: u8 = 2;
const REJECT_WILL_CALL: u8 = 3;
const REJECT_CHALLENGE: u8 = 4;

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

    fn data<'a>(&self, field: &mut Reader<'a>) -> Option<&'a [u8]> {
        field.take_slice(self.length.into())
    }

    fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

fn put_qpns(out: &mut PrivateData, qpns: &[Qpn]) -> Option<()> {
    let mut others = qpns.iter().skip(1);
    others.try_for_each(|qpn| out.put(&qpn.to_wire()))
}

/// The first eight bytes of a request, whose header has `header` in all. Returns its flags.
fn put_start(
    out: &mut PrivateData,
    request: &Request<'_>,
    qpns: &[Qpn],
    header: usize,
) -> Option<u8> {
    let spare = out.free().checked_sub(header + request.data.len())?;
    let [_, top, high, low] = request.names.unwrap_or_default().to.to_be_bytes();
    let flags = request.names.map_or(0, |names| {
        let addresses = match request.ips {
            Some((IpAddr::V4(_), IpAddr::V4(_))) if spare >= 2 * 4 => REQUEST_IPV4,
            Some((IpAddr::V6(_), IpAddr::V6(_))) if spare >= 2 * 16 => REQUEST_IPV6,
            _ => 0,
        };
        (top << 4) | addresses | if names.is_home { HOME } else { 0 } | REQUEST_NAMED
    });
    Opening::put(out, flags, request.data, qpns)?;
    out.put(&u16::try_from(request.sender.port).ok()?.to_be_bytes())?;
    out.put(&[high, low]).map(|()| flags)
}

/// The data of a request, and the addresses that its flags announce.
fn put_end(out: &mut PrivateData, request: &Request<'_>, flags: u8) -> Option<()> {
    out.put(request.data)?;
    let announced = flags & (REQUEST_IPV4 | REQUEST_IPV6) != 0;
    let ips = request.ips.filter(|_| announced).into_iter();
    ips.flat_map(|(from, to)| [from, to])
        .try_for_each(|address| match address {
            IpAddr::V4(address) => out.put(&address.octets()),
            IpAddr::V6(address) => out.put(&address.octets()),
        })
}

fn take_start<'a>(field: &mut Reader<'a>) -> Option<(Opening, Request<'a>)> {
    let opening = Opening::take(field)?;
    let port = u16::from_be_bytes(field.take()?).into();
    let [high, low] = field.take()?;
    let request = Request {
        sender: Sender { port, recv_mtu: 0 },
        names: opening.has(REQUEST_NAMED).then(|| Names {
            to: u32::from_be_bytes([0, opening.flags >> 4, high, low]),
            from: Digest::NONE,
            is_home: opening.has(HOME),
        }),
        ..Request::default()
    };
    Some((opening, request))
}

fn take_end<'a>(
    mut field: Reader<'a>,
    opening: &Opening,
    mut request: Request<'a>,
) -> Option<Request<'a>> {
    request.data = opening.data(&mut field)?;
    request.ips = match opening.flags & (REQUEST_IPV4 | REQUEST_IPV6) {
        _ if request.names.is_none() => None,
        REQUEST_IPV4 => Some((field.take::<4>()?.into(), field.take::<4>()?.into())),
        REQUEST_IPV6 => Some((field.take::<16>()?.into(), field.take::<16>()?.into())),
        _ => None,
    };
    Some(request)
}

struct Native {
    is_lookup: bool,
}

impl Codec for Native {
    fn header_len(&self, kind: Kind, lanes: usize) -> usize {
        let qpns = 3 * (lanes.clamp(1, MAX_LANES) - 1);
        match kind {
            Kind::Request if self.is_lookup => LOOKUP_HEADER,
            Kind::Request => REQUEST_HEADER + qpns,
            Kind::Reply => OPENING + qpns,
            Kind::Reject => OPENING,
        }
    }

    fn put_request(&self, out: &mut PrivateData, request: &Request<'_>) -> Option<()> {
        if self.is_lookup {
            let flags = put_start(out, request, &[], LOOKUP_HEADER)?;
            out.put(&request.gid)?;
            return put_end(out, request, flags);
        }
        let header = self.header_len(Kind::Request, request.qpns.len());
        let flags = put_start(out, request, &request.qpns, header)?;
        out.put(&request.key.to_be_bytes())?;
        out.put(&request.echo.to_be_bytes())?;
        out.put(&request.names.unwrap_or_default().from.0.to_be_bytes())?;
        put_qpns(out, &request.qpns)?;
        put_end(out, request, flags)
    }

    fn take_request<'a>(&self, mut field: Reader<'a>, primary: Qpn) -> Option<Request<'a>> {
        let (opening, mut request) = take_start(&mut field)?;
        if self.is_lookup {
            request.gid = field.take()?;
            return take_end(field, &opening, request);
        }
        request.key = u64::from_be_bytes(field.take()?);
        request.echo = u64::from_be_bytes(field.take()?);
        let from = Digest(u32::from_be_bytes(field.take()?));
        request.names = request.names.map(|names| Names { from, ..names });
        request.qpns = opening.qpns(&mut field, primary)?;
        take_end(field, &opening, request)
    }

    fn put_reply(&self, out: &mut PrivateData, reply: &Reply<'_>) -> Option<()> {
        let flag = |flag, is_set| if is_set { flag } else { 0 };
        let flags =
            (reply.mtu << 4) | flag(HOME, reply.is_home) | flag(REPLY_CROSSED, reply.crossed);
        Opening::put(out, flags, reply.data, &reply.qpns)?;
        put_qpns(out, &reply.qpns)
    }

    fn take_reply<'a>(&self, mut field: Reader<'a>, primary: Qpn) -> Option<Reply<'a>> {
        let opening = Opening::take(&mut field)?;
        Some(Reply {
            sender: Sender::default(),
            crossed: opening.has(REPLY_CROSSED),
            is_home: opening.has(HOME),
            mtu: opening.flags >> 4,
            qpns: opening.qpns(&mut field, primary)?,
            data: opening.data(&mut field)?,
        })
    }

    fn put_reject(&self, out: &mut PrivateData, reject: Reject<'_>) -> Option<()> {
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

    fn take_reject<'a>(&self, field: Reader<'a>, _: bool) -> (Rej, &'a [u8]) {
        take_reject(field).unwrap_or((Rej::Final(Refuser::Stack), &[]))
    }
}

fn take_reject(mut field: Reader<'_>) -> Option<(Rej, &[u8])> {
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
