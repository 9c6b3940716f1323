// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The methods, each with the table of its attributes.
//!
//! What can be checked without the object is checked here.

use crate::{
    attr::*,
    call::{Call, Error, Memory, STRIDE},
    uapi::*,
};
use accord_api::{request::*, Addr, Arg, Cause, Handle, Host};
use accord_proto::{
    wire::{Format, Reason},
    Qpns, Terms,
};
use core::{
    net::{IpAddr, Ipv6Addr},
    ops::RangeInclusive,
};
use zerocopy::IntoBytes;

const U8: RangeInclusive<u8> = 0..=u8::MAX;
const U32: RangeInclusive<u32> = 0..=u32::MAX;
const DEADLINE: RangeInclusive<u32> = 1..=u32::MAX;
const RETRIES: RangeInclusive<u8> = 0..=7;
const QP_FLAGS: Flags<3> = Flags([QP_SRQ, QP_NO_FLOW_CONTROL, QP_VERBATIM]);
const VENDOR_ID: RangeInclusive<u32> = 0..=0xff_ffff;

/// Room for the sources of a join.
pub type Sources = [[u8; 16]; MAX_SOURCES];

/// A method with its arguments.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Request {
    Query { probe: bool },
    Monitor,
    Bind(Bind),
    Listen(Listen),
    Connect(Connect),
    Destroy { keep_conns: bool },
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
    pub fn decode(call: &mut Call<'_, impl Memory>) -> Result<Self, Error> {
        let request = match call.method() {
            (OBJECT_MODULE, MODULE_QUERY) => query(call),
            (OBJECT_MODULE, MODULE_MONITOR) => bare(call, Self::Monitor),
            (OBJECT_ENDPOINT, ENDPOINT_BIND) => bind(call),
            (OBJECT_ENDPOINT, ENDPOINT_LISTEN) => listen(call),
            (OBJECT_ENDPOINT, ENDPOINT_CONNECT) => connect(call),
            (OBJECT_ENDPOINT, ENDPOINT_DESTROY) => destroy(call),
            (OBJECT_CONN, CONN_NOTIFY) => bare(call, Self::Notify),
            (OBJECT_CONN, CONN_CLOSE) => bare(call, Self::Close),
            (OBJECT_CONN, method) => answer(call, method),
            (OBJECT_GROUP, GROUP_JOIN) => join(call),
            (OBJECT_GROUP, GROUP_QUERY) => query_group(call),
            (OBJECT_GROUP, GROUP_LEAVE) => bare(call, Self::Leave),
            (OBJECT_ROUTE, ROUTE_RESOLVE) => resolve(call),
            (OBJECT_ROUTE, ROUTE_CLOSE) => bare(call, Self::CloseRoute),
            _ => Err(Cause::UnknownMethod.into()),
        }?;
        let takes_no_handle = matches!(
            request,
            Self::Query { .. } | Self::Monitor | Self::Bind(_) | Self::Join(_) | Self::Resolve(_)
        );
        if takes_no_handle && call.handle() != Handle::default() {
            return Err(Cause::BadHandle.into());
        }
        Ok(request)
    }
}

/// Puts an error of the core in the ABI's terms.
pub fn blame(error: accord_api::Error) -> Error {
    error.cause.at(match error.arg {
        Arg::None => 0,
        Arg::Local => ATTR_LOCAL,
        Arg::Peer => ATTR_PEER,
        Arg::Route => ATTR_ROUTE,
        Arg::RecvMtu => ATTR_RECV_MTU,
        Arg::Flags => ATTR_FLAGS,
        Arg::Key => ATTR_KEY,
        Arg::Lanes => ATTR_LANES,
        Arg::Data => ATTR_DATA,
        Arg::Reason => ATTR_REASON,
        Arg::Exchange => ATTR_EXCHANGE,
        Arg::Qpns => ATTR_QPNS,
        Arg::Qkey => ATTR_QKEY,
        Arg::Group => ATTR_GROUP,
        Arg::Interface => ATTR_IFINDEX,
        Arg::Terms => ATTR_TERMS,
        Arg::Sources => ATTR_SOURCES,
    })
}

fn bare(call: &mut Call<'_, impl Memory>, request: Request) -> Result<Request, Error> {
    call.load_attrs(&[]).map(|()| request)
}

fn query(call: &mut Call<'_, impl Memory>) -> Result<Request, Error> {
    let mut probe = false;
    attributes! { call;
        ATTR_FLAGS: Flags([QUERY_PROBE]) => [probe],
        ATTR_PORT_STRIDE: STRIDE,
        ATTR_OBJECT_STRIDE: STRIDE,
        ATTR_RECORD_STRIDE: STRIDE,
        ATTR_PEER_STRIDE: STRIDE,
        ATTR_METRIC_STRIDE: STRIDE,
        ATTR_OUT_VERSION: OutNumber,
        ATTR_OUT_PORTS: OutBuffer,
        ATTR_OUT_COUNTERS: OutBuffer,
        ATTR_OUT_OBJECTS: OutBuffer,
        ATTR_OUT_HISTORY: OutBuffer,
        ATTR_OUT_PEERS: OutBuffer,
        ATTR_OUT_METRICS: OutBuffer,
    }
    Ok(Request::Query { probe })
}

fn bind(call: &mut Call<'_, impl Memory>) -> Result<Request, Error> {
    let (mut it, mut profile, mut is_lookup) = (Bind::default(), 0u8, false);
    let (mut space, sharing) = (None::<u16>, &mut it.sharing);
    attributes! { call;
        ATTR_OUT_PORT: OutNumber,
        ATTR_LOCAL: Required(Address) => it.local,
        ATTR_PROFILE: U8 => profile,
        ATTR_FLAGS: Flags([BIND_DATAGRAM, BIND_REUSEADDR, BIND_IPV4_ONLY, BIND_IPV6_ONLY, BIND_REUSEPORT])
            => [is_lookup, sharing.reuse_addr, sharing.ipv4_only, sharing.ipv6_only, sharing.reuse_port],
        ATTR_PORT_SPACE: 0..=u16::MAX => space,
        ATTR_PEER: Address => sharing.peer,
        ATTR_RECV_MTU: 1..=u32::MAX => it.recv_mtu,
    }
    it.format = match [is_lookup, !is_lookup].map(|kind| Format::of(profile, kind)) {
        [Some(format), _] => format,
        [None, Some(_)] => return Err(Cause::NotInProfile.at(ATTR_FLAGS)),
        [None, None] => return Err(Cause::BadValue.at(ATTR_PROFILE)),
    };
    if space.is_some() {
        let mut all = Format::ALL.iter().copied();
        let found = all.find(|it| (it.rdma_cm_space(), it.is_lookup()) == (space, is_lookup));
        it.format = match (it.format.is_rdma_cm(), found) {
            (true, Some(format)) => format,
            (true, None) => return Err(Cause::BadValue.at(ATTR_PORT_SPACE)),
            (false, _) => return Err(Cause::NotInProfile.at(ATTR_PORT_SPACE)),
        };
    }
    check_sharing(&it).map(|()| Request::Bind(it))
}

fn check_sharing(
    Bind {
        local,
        format,
        sharing,
        ..
    }: &Bind,
) -> Result<(), Error> {
    let is_ipv4 = match local.host {
        Host::Ip { addr, .. } if !addr.is_unspecified() => Some(addr.is_ipv4()),
        _ => None,
    };
    let (ipv4_only, ipv6_only) = (sharing.ipv4_only, sharing.ipv6_only);
    if !format.is_rdma_cm() && (sharing.reuse_addr || ipv4_only || ipv6_only) {
        return Err(Cause::NotInProfile.at(ATTR_FLAGS));
    }
    if (ipv4_only && (ipv6_only || is_ipv4 == Some(false))) || (ipv6_only && is_ipv4 == Some(true))
    {
        return Err(Cause::BadValue.at(ATTR_FLAGS));
    }
    // Those two are for endpoints that never listen.
    if sharing.reuse_port && (sharing.reuse_addr || sharing.peer.is_some()) {
        return Err(Cause::BadValue.at(ATTR_FLAGS));
    }
    match sharing.peer {
        Some(_) if !format.is_rdma_cm() => Err(Cause::NotInProfile.at(ATTR_PEER)),
        None
        | Some(Addr {
            host: Host::Ip { .. },
            port: 0..=0xffff,
        }) => Ok(()),
        Some(_) => Err(Cause::BadValue.at(ATTR_PEER)),
    }
}

fn destroy(call: &mut Call<'_, impl Memory>) -> Result<Request, Error> {
    let mut keep_conns = false;
    attributes! { call;
        ATTR_FLAGS: Flags([DESTROY_KEEP_CONNS]) => [keep_conns],
    }
    Ok(Request::Destroy { keep_conns })
}

/// The type of the QPNs that go with these flags.
fn lanes(qps: &Qps) -> Lanes {
    Lanes {
        is_verbatim: qps.is_verbatim,
    }
}

fn listen(call: &mut Call<'_, impl Memory>) -> Result<Request, Error> {
    let mut it = Listen::default();
    attributes! { call;
        ATTR_BACKLOG: 0..=MAX_BACKLOG as u32 => it.backlog,
        ATTR_DEADLINE_MS: DEADLINE => it.deadline_ms,
    }
    Ok(Request::Listen(it))
}

fn connect(call: &mut Call<'_, impl Memory>) -> Result<Request, Error> {
    let (mut it, mut local) = (Connect::default(), None::<Host>);
    let (mut qps, mut qpns, mut device) = (Qps::default(), None::<Qpns>, None::<u32>);
    attributes! { call;
        ATTR_OUT_EXISTING: OutNumber,
        ATTR_LOCAL: Portless => local,
        ATTR_PEER: Required(Address) => it.peer,
        ATTR_ROUTE: Object => it.route,
        ATTR_KEY: 0..=u64::MAX => it.key,
        ATTR_DATA: PrivateData => it.data,
        ATTR_LANES: 1..=MAX_LANES as u8 => it.lanes,
        ATTR_FLAGS: Flags([CONNECT_NO_WAIT]) => [it.no_wait],
        ATTR_KEEPALIVE_MS: U32 => it.keepalive_ms,
        ATTR_DEADLINE_MS: DEADLINE => it.deadline_ms,
        ATTR_RESPONDER_RESOURCES: U8 => it.resources.responder_resources,
        ATTR_INITIATOR_DEPTH: U8 => it.resources.initiator_depth,
        ATTR_RNR_RETRY_COUNT: RETRIES => it.resources.rnr_retry_count,
        ATTR_CM_TIMEOUT: 8..=24u8 => it.options.cm_timeout,
        ATTR_CM_RETRIES: 1..=15u8 => it.options.cm_retries,
        ATTR_RETRY_COUNT: RETRIES => it.options.retry_count,
        ATTR_ACK_TIMEOUT: 1..=31u8 => it.options.ack_timeout,
        ATTR_TOS: U8 => it.options.tos,
        ATTR_FLOW_LABEL: 0..=0xf_ffffu32 => it.options.flow_label,
        ATTR_MTU: Mtu => it.options.mtu,
        ATTR_QP_FLAGS: QP_FLAGS => [qps.srq, qps.no_flow_control, qps.is_verbatim],
        ATTR_QPNS: lanes(&qps) => qpns,
        ATTR_DEVICE: U32 => device,
        ATTR_ECE_VENDOR: VENDOR_ID => qps.ece_vendor,
        ATTR_ECE_OPTIONS: U32 => qps.ece_options,
    }
    if let Some(qpns) = qpns {
        let device = device.ok_or(Cause::MissingAttr.at(ATTR_DEVICE))?;
        it.qps = Some((Qps { qpns, ..qps }, device));
    }
    match (it.route, local, it.peer.host) {
        (None, ..) | (_, None, Host::Any) => it.local = local.unwrap_or_default(),
        (_, Some(_), _) => return Err(Cause::BadValue.at(ATTR_LOCAL)),
        _ => return Err(Cause::BadValue.at(ATTR_PEER)),
    }
    Ok(Request::Connect(it))
}

fn answer(call: &mut Call<'_, impl Memory>, method: u16) -> Result<Request, Error> {
    let (mut it, mut exchange) = (Accept::default(), 0u32);
    let answer = match method {
        CONN_OFFER => {
            attributes! { call;
                ATTR_FLAGS: QP_FLAGS => [it.qps.srq, it.qps.no_flow_control, it.qps.is_verbatim],
                ATTR_QPNS: Required(lanes(&it.qps)) => it.qps.qpns,
                ATTR_ECE_VENDOR: VENDOR_ID => it.qps.ece_vendor,
                ATTR_ECE_OPTIONS: U32 => it.qps.ece_options,
                ATTR_EXCHANGE: Required(U32) => exchange,
            }
            Answer::Offer(it.qps)
        }
        CONN_ACCEPT => {
            attributes! { call;
                ATTR_FLAGS: QP_FLAGS => [it.qps.srq, it.qps.no_flow_control, it.qps.is_verbatim],
                ATTR_QPNS: Required(lanes(&it.qps)) => it.qps.qpns,
                ATTR_ECE_VENDOR: VENDOR_ID => it.qps.ece_vendor,
                ATTR_ECE_OPTIONS: U32 => it.qps.ece_options,
                ATTR_DATA: PrivateData => it.data,
                ATTR_RESPONDER_RESOURCES: U8 => it.resources.responder_resources,
                ATTR_INITIATOR_DEPTH: U8 => it.resources.initiator_depth,
                ATTR_RNR_RETRY_COUNT: RETRIES => it.resources.rnr_retry_count,
                ATTR_QKEY: U32 => it.qkey,
                ATTR_KEEPALIVE_MS: U32 => it.keepalive_ms,
                ATTR_EXCHANGE: Required(U32) => exchange,
            }
            Answer::Accept(it)
        }
        CONN_READY => {
            attributes! { call;
                ATTR_EXCHANGE: Required(U32) => exchange,
            }
            Answer::Ready
        }
        CONN_REJECT => {
            let mut reason = Reason::CONSUMER.0;
            attributes! { call;
                ATTR_REASON: 0..=u16::MAX => reason,
                ATTR_DATA: PrivateData => it.data,
                ATTR_EXCHANGE: Required(U32) => exchange,
            }
            let (reason, data) = (Reason(reason), it.data);
            if ![Reason::CONSUMER, Reason::VENDOR_OPTION].contains(&reason) {
                return Err(Cause::BadValue.at(ATTR_REASON));
            }
            Answer::Reject { reason, data }
        }
        _ => return Err(Cause::UnknownMethod.into()),
    };
    Ok(Request::Answer { exchange, answer })
}

fn resolve(call: &mut Call<'_, impl Memory>) -> Result<Request, Error> {
    let (mut it, mut peer) = (Resolve::default(), Addr::default());
    attributes! { call;
        ATTR_OUT_EVENT: OutBuffer,
        ATTR_FLAGS: Flags([
            RESOLVE_ROCE_V1, RESOLVE_ROCE_V2, RESOLVE_FRESH, RESOLVE_ONCE, RESOLVE_NO_SA, RESOLVE_WAIT
        ]) => [it.roce_v1, it.roce_v2, it.fresh, it.once, it.no_sa, it.wait],
        ATTR_SERVICE_ID: 0..=u64::MAX => it.service_id,
        ATTR_PEER: Required(Address) => peer,
        ATTR_LOCAL: Portless => it.local,
        ATTR_TOS: U8 => it.tos,
        ATTR_DEADLINE_MS: DEADLINE => it.deadline_ms,
    }
    if it.roce_v1 && it.roce_v2 {
        return Err(Cause::BadValue.at(ATTR_FLAGS));
    }
    if call.room(ATTR_OUT_EVENT).is_some() && !it.once {
        return Err(Cause::BadValue.at(ATTR_OUT_EVENT));
    }
    it.peer = peer.host;
    Ok(Request::Resolve(it))
}

fn query_group(call: &mut Call<'_, impl Memory>) -> Result<Request, Error> {
    attributes! { call;
        ATTR_OUT_IPOIB: OutNumber,
    }
    Ok(Request::QueryGroup)
}

fn join(call: &mut Call<'_, impl Memory>) -> Result<Request, Error> {
    let (mut it, mut terms) = (Join::default(), TERMS_BYPASS);
    attributes! { call;
        ATTR_GROUP: Required(Portless) => it.group,
        ATTR_IFINDEX: 0..=i32::MAX as u32 => it.ifindex,
        ATTR_ROUTE: Object => it.route,
        ATTR_FLAGS: Flags([JOIN_SEND_ONLY, JOIN_NO_ANNOUNCE, JOIN_RDMA_UDP])
            => [it.flags.send_only, it.flags.no_announce, it.flags.rdma_udp],
        ATTR_TERMS: TERMS_BYPASS..=TERMS_EXCLUSIVE => terms,
        ATTR_SOURCES: Large,
        ATTR_QKEY: U32 => it.qkey,
        ATTR_TOS: U8 => it.tos,
        ATTR_DEADLINE_MS: DEADLINE => it.deadline_ms,
    }
    let zone = match &mut it.group {
        Host::Ip { addr, zone } if is_group(*addr) => core::mem::take(zone),
        Host::Ip { addr, .. } if *addr == IpAddr::from([255; 4]) => {
            return Err(Cause::HostGroup.at(ATTR_GROUP));
        }
        Host::Gid { gid, pkey: 0 } if gid[0] == 0xff => 0,
        _ => return Err(Cause::BadValue.at(ATTR_GROUP)),
    };
    match it.ifindex {
        0 => it.ifindex = zone,
        ifindex if zone == 0 || zone == ifindex => (),
        _ => return Err(Cause::BadValue.at(ATTR_IFINDEX)),
    }
    if it.route.is_some() && it.ifindex != 0 {
        return Err(Cause::BadValue.at(ATTR_ROUTE));
    }
    it.terms = match terms {
        TERMS_SHARE => Terms::Share,
        TERMS_EXCLUSIVE => Terms::Exclusive,
        _ => Terms::Bypass,
    };
    Ok(Request::Join(it))
}

/// IPv6 scopes 0 and 1 never leave the host.
fn is_group(addr: IpAddr) -> bool {
    match addr {
        IpAddr::V4(addr) => addr.is_multicast(),
        IpAddr::V6(addr) => addr.is_multicast() && addr.segments()[0] & 0xf > 1,
    }
}

impl<M: Memory> Call<'_, M> {
    /// Reads a join's sources into `room`. They are all different, and hosts of the group's family.
    pub fn sources<'r>(
        &self,
        join: &Join,
        room: &'r mut Sources,
    ) -> Result<impl Iterator<Item = IpAddr> + Clone + 'r, Error> {
        let len = self.bytes(ATTR_SOURCES, room.as_mut_bytes(), Cause::TooManySources)?;
        let len = len.unwrap_or(0);
        if len % size_of::<Ipv6Addr>() != 0 {
            return Err(Cause::BadLength.at(ATTR_SOURCES));
        }
        let sources = room.iter().take(len / size_of::<Ipv6Addr>());
        let sources = sources.map(|&raw| Ipv6Addr::from(raw).to_canonical());
        for (index, source) in sources.clone().enumerate() {
            let suits =
                matches!(join.group, Host::Ip { addr, .. } if addr.is_ipv4() == source.is_ipv4());
            let is_repeated = sources.clone().take(index).any(|other| other == source);
            if !suits || is_repeated || source.is_multicast() || source.is_unspecified() {
                return Err(Cause::BadValue.at(ATTR_SOURCES));
            }
        }
        Ok(sources)
    }
}
