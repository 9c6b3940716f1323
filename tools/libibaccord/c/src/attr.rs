// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The caller's attributes, as the crate's options.

use crate::edge::{array, bytes, refuse};
use crate::layout::{known, read, Bits};
use crate::{own, sys::*};
use ::ibaccord::{uapi, Accept, Addr, Bind, Connect, Host, Join, Listen, Profile, Resolve};
use ::ibaccord::{Result, Route, Terms, VerbsConfig};
use std::time::Duration;

pub fn nonzero<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

fn millis(millis: u32) -> Option<Duration> {
    nonzero(millis).map(|millis| Duration::from_millis(millis.into()))
}

pub fn host(addr: uapi::ib_accord_addr) -> Result<Host> {
    Ok(Addr::try_from(addr)?.host)
}

pub fn profile(raw: u32) -> Result<Profile> {
    use Profile::*;

    let mut all = [Native, Rfc4755, Rfc4755Linux, RdmaCm].into_iter();
    let found = all.find(|&profile| profile as u32 == raw);
    found.ok_or_else(|| refuse(libc::EINVAL, &format!("there is no profile {raw}")))
}

/// # Safety
///
/// `attr` is by the header's contract.
pub unsafe fn verbs(attr: *const ibaccord_verbs_attr) -> Result<VerbsConfig> {
    let usual = VerbsConfig::default();
    // SAFETY: By the caller's promise.
    let Some((attr, _)) = unsafe { read(attr) }? else {
        return Ok(usual);
    };
    let size = |given: u32| nonzero(given as usize);
    Ok(VerbsConfig {
        message_size: size(attr.message_size).unwrap_or(usual.message_size),
        depth: size(attr.depth).unwrap_or(usual.depth),
        multicast_depth: size(attr.multicast_depth).unwrap_or(usual.multicast_depth),
        srq: size(attr.srq_depth),
    })
}

/// # Safety
///
/// `attr` is by the header's contract.
pub unsafe fn bind(attr: *const ibaccord_bind_attr) -> Result<Bind> {
    // SAFETY: By the caller's promise.
    let Some((attr, mask)) = unsafe { read(attr) }? else {
        return Ok(Bind::default());
    };
    let flags = known(attr.flags, uapi::BIND_DATAGRAM | uapi::BIND_REUSEPORT)?;
    Ok(Bind {
        profile: profile(attr.profile)?,
        datagram: flags.has(uapi::BIND_DATAGRAM),
        reuse_port: flags.has(uapi::BIND_REUSEPORT),
        qkey: mask.pick(IBACCORD_BIND_QKEY, attr.qkey),
        recv_mtu: nonzero(attr.recv_mtu),
    })
}

/// Here 0 is a value of its own, and not the default.
fn keepalive(mask: &Bits, ms: u32) -> Option<Duration> {
    mask.pick(IBACCORD_CONN_KEEPALIVE, Duration::from_millis(ms.into()))
}

/// # Safety
///
/// `attr` is by the header's contract.
pub unsafe fn accept(attr: *const ibaccord_accept_attr) -> Result<Option<Accept>> {
    // SAFETY: By the caller's promise.
    let Some((attr, mask)) = unsafe { read(attr) }? else {
        return Ok(None);
    };
    // SAFETY: By the caller's promise.
    let data = unsafe { bytes(attr.data, attr.data_len) }?;
    Ok(Some(Accept {
        data: (!attr.data.is_null()).then(|| data.to_vec()),
        responder_resources: mask.pick(IBACCORD_CONN_RESPONDER_RESOURCES, attr.responder_resources),
        initiator_depth: mask.pick(IBACCORD_CONN_INITIATOR_DEPTH, attr.initiator_depth),
        rnr_retry_count: mask.pick(IBACCORD_CONN_RNR_RETRY_COUNT, attr.rnr_retry_count),
        min_rnr_timer: mask.pick(IBACCORD_CONN_MIN_RNR_TIMER, attr.min_rnr_timer),
        keepalive: keepalive(&mask, attr.keepalive_ms),
    }))
}

/// # Safety
///
/// `attr` is by the header's contract.
pub unsafe fn listen(attr: *const ibaccord_listen_attr) -> Result<Listen> {
    // SAFETY: By the caller's promise.
    let Some((attr, _)) = unsafe { read(attr) }? else {
        return Ok(Listen::default());
    };
    // SAFETY: By the caller's promise.
    unsafe { read(attr.accept) }?.map_or(Ok(()), |(_, mask)| own::check_none(&mask))?;
    Ok(Listen {
        // Other negative numbers become too large, and are refused as such.
        backlog: nonzero(attr.backlog).map(|n| if n == -1 { 0 } else { n as u32 }),
        deadline: millis(attr.deadline_ms),
        // SAFETY: By the caller's promise.
        accept: unsafe { accept(attr.accept) }?,
    })
}

/// # Safety
///
/// `attr` is by the header's contract.
pub unsafe fn connect(attr: *const ibaccord_connect_attr) -> Result<Connect> {
    // SAFETY: By the caller's promise.
    let Some((attr, mask)) = unsafe { read(attr) }? else {
        return Ok(Connect::default());
    };
    let flags = known(
        attr.flags,
        IBACCORD_CONNECT_NO_WAIT | IBACCORD_CONNECT_CONFIRM,
    )?;
    Ok(Connect {
        from: Some(host(attr.from)?),
        route: nonzero(attr.route).map(Route::from_id),
        key: attr.key,
        // SAFETY: By the caller's promise.
        data: unsafe { bytes(attr.data, attr.data_len) }?.to_vec(),
        lanes: nonzero(attr.lanes),
        no_wait: flags.has(IBACCORD_CONNECT_NO_WAIT),
        confirm: flags.has(IBACCORD_CONNECT_CONFIRM),
        deadline: millis(attr.deadline_ms),
        keepalive: keepalive(&mask, attr.keepalive_ms),
        cm_timeout: nonzero(attr.cm_timeout),
        cm_retries: nonzero(attr.cm_retries),
        responder_resources: mask.pick(IBACCORD_CONN_RESPONDER_RESOURCES, attr.responder_resources),
        initiator_depth: mask.pick(IBACCORD_CONN_INITIATOR_DEPTH, attr.initiator_depth),
        retry_count: mask.pick(IBACCORD_CONN_RETRY_COUNT, attr.retry_count),
        rnr_retry_count: mask.pick(IBACCORD_CONN_RNR_RETRY_COUNT, attr.rnr_retry_count),
        min_rnr_timer: mask.pick(IBACCORD_CONN_MIN_RNR_TIMER, attr.min_rnr_timer),
        ack_timeout: nonzero(attr.ack_timeout),
        tos: mask.pick(IBACCORD_CONN_TOS, attr.tos),
        flow_label: mask.pick(IBACCORD_CONN_FLOW_LABEL, attr.flow_label),
        mtu: nonzero(attr.mtu),
    })
}

/// # Safety
///
/// `attr` is by the header's contract.
pub unsafe fn join(attr: *const ibaccord_join_attr) -> Result<Join> {
    use uapi::{JOIN_NO_ANNOUNCE, JOIN_RDMA_UDP, JOIN_SEND_ONLY};

    // SAFETY: By the caller's promise.
    let Some((attr, mask)) = unsafe { read(attr) }? else {
        return Ok(Join::default());
    };
    let flags = known(
        attr.flags,
        JOIN_SEND_ONLY | JOIN_NO_ANNOUNCE | JOIN_RDMA_UDP,
    )?;
    let mut terms = [Terms::Bypass, Terms::Share, Terms::Exclusive].into_iter();
    let terms = terms.find(|&terms| terms as u8 == attr.terms);
    let ip = |&source| {
        let ip = host(source)?.ip();
        ip.ok_or_else(|| refuse(libc::EINVAL, "a source is not an IP address"))
    };
    // SAFETY: By the caller's promise.
    let sources = unsafe { array(attr.sources, attr.num_sources, "sources") }?;
    Ok(Join {
        interface: nonzero(attr.ifindex),
        route: nonzero(attr.route).map(Route::from_id),
        attach: attr.attach != 0,
        send_only: flags.has(JOIN_SEND_ONLY),
        no_announce: flags.has(JOIN_NO_ANNOUNCE),
        rdma_udp: flags.has(JOIN_RDMA_UDP),
        terms: terms.ok_or_else(|| refuse(libc::EINVAL, "there are no such terms"))?,
        sources: sources.iter().map(ip).collect::<Result<_>>()?,
        qkey: mask.pick(IBACCORD_JOIN_QKEY, attr.qkey),
        tos: mask.pick(IBACCORD_JOIN_TOS, attr.tos),
        deadline: millis(attr.deadline_ms),
    })
}

/// # Safety
///
/// `attr` is by the header's contract.
pub unsafe fn resolve(attr: *const ibaccord_resolve_attr) -> Result<Resolve> {
    use uapi::{RESOLVE_FRESH, RESOLVE_ROCE_V1, RESOLVE_ROCE_V2};

    // SAFETY: By the caller's promise.
    let Some((attr, mask)) = unsafe { read(attr) }? else {
        return Ok(Resolve::default());
    };
    let flags = known(
        attr.flags,
        RESOLVE_ROCE_V1 | RESOLVE_ROCE_V2 | RESOLVE_FRESH,
    )?;
    Ok(Resolve {
        from: Some(host(attr.from)?),
        roce_v1: flags.has(RESOLVE_ROCE_V1),
        roce_v2: flags.has(RESOLVE_ROCE_V2),
        fresh: flags.has(RESOLVE_FRESH),
        tos: mask.pick(IBACCORD_RESOLVE_TOS, attr.tos),
        deadline: millis(attr.deadline_ms),
    })
}
