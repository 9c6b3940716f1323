// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The methods and their arguments. What can be checked without the object is checked here.

mod group;

pub use group::{Join, Sources, Terms};

use crate::{uapi::*, Addr, Call, Cause, Error, Host, Memory};
use zerocopy::IntoBytes;

/// The largest QPN. 0 and 1 are the management QPs, and all ones means multicast.
const MAX_QPN: u32 = 0xff_fffe;
const DEFAULT_DEADLINE_MS: u32 = 60_000;

/// Up to `N` items.
#[derive(Clone, Copy, Debug)]
pub struct Few<T, const N: usize> {
    items: [T; N],
    len: usize,
}

impl<T, const N: usize> core::ops::Deref for Few<T, N> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.items.get(..self.len).unwrap_or(&[])
    }
}

/// Private data.
pub type Data = Few<u8, MAX_DATA>;

/// `enum ib_accord_profile`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[allow(missing_docs)]
pub enum Profile {
    Native,
    Rfc4755,
    Rfc4755Linux,
    RdmaCm,
}

/// The arguments of `BIND`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Bind {
    pub local: Addr,
    pub profile: Profile,
    pub datagram: bool,
    pub recv_mtu: Option<u32>,
}

/// What each side asks of the QPs.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Resources {
    pub responder_resources: Option<u8>,
    pub initiator_depth: Option<u8>,
    pub rnr_retry_count: Option<u8>,
}

/// What the asking side alone chooses.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Options {
    pub cm_timeout: u8,
    pub cm_retries: u8,
    pub retry_count: u8,
    pub ack_timeout: Option<u8>,
    pub tos: Option<u8>,
    pub flow_label: Option<u32>,
    /// In bytes.
    pub mtu: Option<u16>,
}

/// The arguments of `CONNECT`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Connect {
    pub peer: Addr,
    pub local: Option<Addr>,
    /// A route's handle. If there is one, `peer` is the wildcard and `local` is `None`.
    pub route: Option<u64>,
    pub key: u64,
    pub data: Option<Data>,
    pub lanes: u8,
    pub no_wait: bool,
    pub deadline_ms: u32,
    pub resources: Resources,
    pub options: Options,
}

/// The arguments of `RESOLVE`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Resolve {
    pub peer: Host,
    pub local: Option<Addr>,
    pub roce_v1: bool,
    pub roce_v2: bool,
    pub fresh: bool,
    pub tos: Option<u8>,
    pub deadline_ms: u32,
}

/// The QPs in `OFFER` and `ACCEPT`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Qps {
    /// At least one, and all different.
    pub qpns: Few<u32, MAX_LANES>,
    pub srq: bool,
    pub ece_vendor: u32,
    pub ece_options: u32,
}

/// The answer to a prompt.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Answer {
    Offer(Qps),
    Accept {
        qps: Qps,
        data: Option<Data>,
        resources: Resources,
        qkey: Option<u32>,
    },
    Ready,
    Reject(Option<Data>),
}

/// A method with its arguments.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Request {
    Query,
    Monitor,
    Bind(Bind),
    Listen { backlog: u32, deadline_ms: u32 },
    Connect(Connect),
    Destroy,
    Answer { exchange: u32, answer: Answer },
    Notify,
    Close,
    Join(Join),
    QueryGroup,
    Leave,
    Resolve(Resolve),
    CloseRoute,
}

impl Request {
    /// Reads and checks the attributes of `call`.
    #[inline(never)]
    pub fn decode<M: Memory>(call: &mut Call<'_, M>) -> Result<Self, Error> {
        let request = match call.method() {
            (OBJECT_MODULE, MODULE_QUERY) => {
                call.load_attrs(&[
                    ATTR_OUT_VERSION,
                    ATTR_OUT_PORTS,
                    ATTR_OUT_COUNTERS,
                    ATTR_OUT_OBJECTS,
                    ATTR_PORT_STRIDE,
                    ATTR_OBJECT_STRIDE,
                ])?;
                call.stride(ATTR_PORT_STRIDE)?;
                call.stride(ATTR_OBJECT_STRIDE)?;
                call.prepare_number(ATTR_OUT_VERSION)?;
                call.prepare_output(ATTR_OUT_PORTS)?;
                call.prepare_output(ATTR_OUT_COUNTERS)?;
                call.prepare_output(ATTR_OUT_OBJECTS)?;
                Self::Query
            }
            (OBJECT_MODULE, MODULE_MONITOR) => call.load_attrs(&[]).map(|()| Self::Monitor)?,
            (OBJECT_ENDPOINT, ENDPOINT_BIND) => Self::Bind(bind(call)?),
            (OBJECT_ENDPOINT, ENDPOINT_LISTEN) => {
                call.load_attrs(&[ATTR_BACKLOG, ATTR_DEADLINE_MS])?;
                let backlog = call.number(ATTR_BACKLOG, 0..=MAX_BACKLOG as u32)?;
                Self::Listen {
                    backlog: backlog.unwrap_or(1024),
                    deadline_ms: deadline_ms(call)?,
                }
            }
            (OBJECT_ENDPOINT, ENDPOINT_CONNECT) => Self::Connect(connect(call)?),
            (OBJECT_ENDPOINT, ENDPOINT_DESTROY) => call.load_attrs(&[]).map(|()| Self::Destroy)?,
            (OBJECT_CONN, CONN_NOTIFY) => call.load_attrs(&[]).map(|()| Self::Notify)?,
            (OBJECT_CONN, CONN_CLOSE) => call.load_attrs(&[]).map(|()| Self::Close)?,
            (OBJECT_CONN, method) => Self::Answer {
                answer: answer(call, method)?,
                exchange: required(call.number(ATTR_EXCHANGE, 0..=u32::MAX), ATTR_EXCHANGE)?,
            },
            (OBJECT_GROUP, GROUP_JOIN) => Self::Join(group::join(call)?),
            (OBJECT_GROUP, GROUP_QUERY) => {
                call.load_attrs(&[ATTR_OUT_IPOIB])?;
                call.prepare_number(ATTR_OUT_IPOIB)?;
                Self::QueryGroup
            }
            (OBJECT_GROUP, GROUP_LEAVE) => call.load_attrs(&[]).map(|()| Self::Leave)?,
            (OBJECT_ROUTE, ROUTE_RESOLVE) => Self::Resolve(resolve(call)?),
            (OBJECT_ROUTE, ROUTE_CLOSE) => call.load_attrs(&[]).map(|()| Self::CloseRoute)?,
            _ => return Err(Cause::UnknownMethod.into()),
        };
        let takes_no_handle = matches!(
            request,
            Self::Query | Self::Monitor | Self::Bind(_) | Self::Join(_) | Self::Resolve(_)
        );
        if takes_no_handle && call.handle() != 0 {
            return Err(Cause::BadHandle.into());
        }
        Ok(request)
    }
}

fn required<T>(value: Result<Option<T>, Error>, id: u16) -> Result<T, Error> {
    value?.ok_or(Cause::MissingAttr.at(id))
}

fn addr<M: Memory>(call: &Call<'_, M>, id: u16) -> Result<Option<Addr>, Error> {
    let raw = call.structure::<ib_accord_addr>(id)?;
    raw.map(|raw| Addr::try_from(raw).map_err(|cause| cause.at(id)))
        .transpose()
}

/// A source address, which has no port.
fn source<M: Memory>(call: &Call<'_, M>) -> Result<Option<Addr>, Error> {
    match addr(call, ATTR_LOCAL)? {
        Some(local) if local.port != 0 => Err(Cause::BadValue.at(ATTR_LOCAL)),
        local => Ok(local),
    }
}

fn data<M: Memory>(call: &Call<'_, M>) -> Result<Option<Data>, Error> {
    let mut items = [0; MAX_DATA];
    let len = call.bytes(ATTR_DATA, &mut items, Cause::DataTooLong)?;
    Ok(len.map(|len| Few { items, len }))
}

fn deadline_ms<M: Memory>(call: &Call<'_, M>) -> Result<u32, Error> {
    let deadline = call.number(ATTR_DEADLINE_MS, 1..=u32::MAX)?;
    Ok(deadline.unwrap_or(DEFAULT_DEADLINE_MS))
}

fn resources<M: Memory>(call: &Call<'_, M>) -> Result<Resources, Error> {
    Ok(Resources {
        responder_resources: call.number(ATTR_RESPONDER_RESOURCES, 0..=u8::MAX)?,
        initiator_depth: call.number(ATTR_INITIATOR_DEPTH, 0..=u8::MAX)?,
        rnr_retry_count: call.number(ATTR_RNR_RETRY_COUNT, 0..=7)?,
    })
}

fn bind<M: Memory>(call: &mut Call<'_, M>) -> Result<Bind, Error> {
    call.load_attrs(&[
        ATTR_LOCAL,
        ATTR_PROFILE,
        ATTR_FLAGS,
        ATTR_RECV_MTU,
        ATTR_OUT_PORT,
    ])?;
    call.prepare_number(ATTR_OUT_PORT)?;
    Ok(Bind {
        local: required(addr(call, ATTR_LOCAL), ATTR_LOCAL)?,
        profile: match call.number(ATTR_PROFILE, 0..=u32::MAX)? {
            None | Some(PROFILE_NATIVE) => Profile::Native,
            Some(PROFILE_RFC4755) => Profile::Rfc4755,
            Some(PROFILE_RFC4755_LINUX) => Profile::Rfc4755Linux,
            Some(PROFILE_RDMA_CM) => Profile::RdmaCm,
            Some(_) => return Err(Cause::BadValue.at(ATTR_PROFILE)),
        },
        datagram: call.flag(BIND_DATAGRAM)?,
        recv_mtu: call.number(ATTR_RECV_MTU, 1..=u32::MAX)?,
    })
}

fn connect<M: Memory>(call: &mut Call<'_, M>) -> Result<Connect, Error> {
    call.load_attrs(&[
        ATTR_PEER,
        ATTR_LOCAL,
        ATTR_ROUTE,
        ATTR_KEY,
        ATTR_DATA,
        ATTR_LANES,
        ATTR_FLAGS,
        ATTR_DEADLINE_MS,
        ATTR_CM_TIMEOUT,
        ATTR_CM_RETRIES,
        ATTR_RESPONDER_RESOURCES,
        ATTR_INITIATOR_DEPTH,
        ATTR_RETRY_COUNT,
        ATTR_RNR_RETRY_COUNT,
        ATTR_ACK_TIMEOUT,
        ATTR_TOS,
        ATTR_FLOW_LABEL,
        ATTR_MTU,
        ATTR_OUT_EXISTING,
    ])?;
    call.prepare_number(ATTR_OUT_EXISTING)?;
    let local = source(call)?;
    let mtu = call.number(ATTR_MTU, 256..=4096u16)?;
    if mtu.is_some_and(|mtu| !mtu.is_power_of_two()) {
        return Err(Cause::BadValue.at(ATTR_MTU));
    }
    let peer = required(addr(call, ATTR_PEER), ATTR_PEER)?;
    let route = call.number(ATTR_ROUTE, 0..=u64::MAX)?;
    if route.is_some() && local.is_some() {
        return Err(Cause::BadValue.at(ATTR_LOCAL));
    }
    if route.is_some() && peer.host != Host::Any {
        return Err(Cause::BadValue.at(ATTR_PEER));
    }
    Ok(Connect {
        peer,
        local,
        route,
        key: call.number(ATTR_KEY, 0..=u64::MAX)?.unwrap_or(0),
        data: data(call)?,
        lanes: call.number(ATTR_LANES, 1..=MAX_LANES as u8)?.unwrap_or(1),
        no_wait: call.flag(CONNECT_NO_WAIT)?,
        deadline_ms: deadline_ms(call)?,
        resources: resources(call)?,
        options: Options {
            cm_timeout: call.number(ATTR_CM_TIMEOUT, 8..=24)?.unwrap_or(19),
            cm_retries: call.number(ATTR_CM_RETRIES, 1..=15)?.unwrap_or(15),
            retry_count: call.number(ATTR_RETRY_COUNT, 0..=7)?.unwrap_or(7),
            ack_timeout: call.number(ATTR_ACK_TIMEOUT, 1..=31)?,
            tos: call.number(ATTR_TOS, 0..=u8::MAX)?,
            flow_label: call.number(ATTR_FLOW_LABEL, 0..=0xf_ffff)?,
            mtu,
        },
    })
}

fn resolve<M: Memory>(call: &mut Call<'_, M>) -> Result<Resolve, Error> {
    call.load_attrs(&[
        ATTR_PEER,
        ATTR_LOCAL,
        ATTR_FLAGS,
        ATTR_TOS,
        ATTR_DEADLINE_MS,
    ])?;
    let flags = call.flags(RESOLVE_ROCE_V1 | RESOLVE_ROCE_V2 | RESOLVE_FRESH)?;
    let (roce_v1, roce_v2) = (flags & RESOLVE_ROCE_V1 != 0, flags & RESOLVE_ROCE_V2 != 0);
    if roce_v1 && roce_v2 {
        return Err(Cause::BadValue.at(ATTR_FLAGS));
    }
    Ok(Resolve {
        peer: required(addr(call, ATTR_PEER), ATTR_PEER)?.host,
        local: source(call)?,
        roce_v1,
        roce_v2,
        fresh: flags & RESOLVE_FRESH != 0,
        tos: call.number(ATTR_TOS, 0..=u8::MAX)?,
        deadline_ms: deadline_ms(call)?,
    })
}

fn qps<M: Memory>(call: &Call<'_, M>) -> Result<Qps, Error> {
    let mut items = [0u32; MAX_LANES];
    let len = call.bytes(ATTR_QPNS, items.as_mut_bytes(), Cause::BadLength);
    let len = required(len, ATTR_QPNS)?;
    if len == 0 || len % size_of::<u32>() != 0 {
        return Err(Cause::BadLength.at(ATTR_QPNS));
    }
    let qpns = Few {
        items,
        len: len / size_of::<u32>(),
    };
    for (index, qpn) in qpns.iter().enumerate() {
        if !(2..=MAX_QPN).contains(qpn) || qpns.iter().take(index).any(|other| other == qpn) {
            return Err(Cause::BadValue.at(ATTR_QPNS));
        }
    }
    Ok(Qps {
        qpns,
        srq: call.flag(QP_SRQ)?,
        ece_vendor: call.number(ATTR_ECE_VENDOR, 0..=0xff_ffff)?.unwrap_or(0),
        ece_options: call.number(ATTR_ECE_OPTIONS, 0..=u32::MAX)?.unwrap_or(0),
    })
}

fn answer<M: Memory>(call: &mut Call<'_, M>, method: u16) -> Result<Answer, Error> {
    Ok(match method {
        CONN_OFFER => {
            call.load_attrs(&[
                ATTR_EXCHANGE,
                ATTR_QPNS,
                ATTR_FLAGS,
                ATTR_ECE_VENDOR,
                ATTR_ECE_OPTIONS,
            ])?;
            Answer::Offer(qps(call)?)
        }
        CONN_ACCEPT => {
            call.load_attrs(&[
                ATTR_EXCHANGE,
                ATTR_QPNS,
                ATTR_FLAGS,
                ATTR_ECE_VENDOR,
                ATTR_ECE_OPTIONS,
                ATTR_DATA,
                ATTR_RESPONDER_RESOURCES,
                ATTR_INITIATOR_DEPTH,
                ATTR_RNR_RETRY_COUNT,
                ATTR_QKEY,
            ])?;
            Answer::Accept {
                qps: qps(call)?,
                data: data(call)?,
                resources: resources(call)?,
                qkey: call.number(ATTR_QKEY, 0..=u32::MAX)?,
            }
        }
        CONN_READY => call.load_attrs(&[ATTR_EXCHANGE]).map(|()| Answer::Ready)?,
        CONN_REJECT => {
            call.load_attrs(&[ATTR_EXCHANGE, ATTR_DATA])?;
            Answer::Reject(data(call)?)
        }
        _ => return Err(Cause::UnknownMethod.into()),
    })
}
