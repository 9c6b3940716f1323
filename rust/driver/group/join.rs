// SPDX-License-Identifier: GPL-2.0

//! `GROUP_JOIN`.

use super::{Group, Target};
use crate::{
    abi::{
        request::{self, Join, Sources},
        uapi::*,
        Call, Cause, Error, Host, Memory,
    },
    claims::Wish,
    errno::no_memory,
    proto::{mgid, Terms},
    route::lookup,
    session::Session,
    slab::Handle,
    Core,
};
use core::net::IpAddr;
use kernel::prelude::{KBox, GFP_KERNEL};
use kext::net::Namespace;

fn find_interface(session: &Session, namespace: &Namespace, join: &Join) -> Result<u32, Error> {
    match (join.route, join.ifindex, join.group) {
        (Some(route), ..) => match session.with(|state| state.resolved(Handle(route), namespace)) {
            Ok(route) if route.interface != 0 => Ok(route.interface),
            found => Err(found.err().unwrap_or(Cause::NoInterface).at(ATTR_ROUTE)),
        },
        (None, 0, Host::Ip { addr, .. }) => {
            let route = lookup(namespace, addr, None, 0);
            let interface = route.and_then(|route| route.device().ok_or(Cause::NoRoute));
            Ok(interface.map_err(|cause| cause.at(ATTR_GROUP))?.index())
        }
        (None, 0, _) => Err(Cause::MissingAttr.at(ATTR_IFINDEX)),
        (None, ifindex, _) => Ok(ifindex),
    }
}

/// The group as the IP stack knows it, if the join is a member of that one.
fn ip_group(target: &Target, is_roce: bool) -> Option<IpAddr> {
    match target.join.group {
        Host::Ip { addr, .. } if is_roce || !target.has(JOIN_RDMA_UDP) => Some(addr),
        _ => None,
    }
}

#[inline(never)]
pub(crate) fn join(
    core: &Core,
    session: &Session,
    call: &Call<'_, impl Memory>,
    join: &Join,
) -> Result<Handle, Error> {
    let mut room = KBox::<Sources>::zeroed(GFP_KERNEL).map_err(no_memory)?;
    let sources = join.sources(call, &mut room)?;
    let namespace = Namespace::current().ok_or(Cause::NotLocal)?;
    let mut target = Target {
        ifindex: find_interface(session, &namespace, join)?,
        namespace: namespace.clone(),
        join: *join,
        class: None,
    };
    let interface = target.interface().map_err(|cause| cause.at(ATTR_IFINDEX))?;
    let seat = target
        .first_seat(&core.hcas, &interface, session.opened())
        .map_err(|cause| match cause {
            Cause::BadValue => cause.at(ATTR_GROUP),
            Cause::NoMemory => cause.into(),
            _ => cause.at(ATTR_IFINDEX),
        })?;
    drop(interface);

    let group = ip_group(&target, seat.is_roce);
    // The rule is the same on RoCE, so that a program behaves alike on both.
    let judged = group.map_or(seat.mgid.0, |group| mgid::of_ip(group, [0; 16]));
    if mgid::is_needed_by_host(judged) {
        return Err(Cause::HostGroup.at(ATTR_GROUP));
    }
    let receives = group.is_some() && !target.has(JOIN_SEND_ONLY);
    let announces = receives && !target.has(JOIN_NO_ANNOUNCE);
    let terms = match join.terms {
        request::Terms::Bypass => Terms::Bypass,
        request::Terms::Share if announces => Terms::Share,
        request::Terms::Exclusive if receives && namespace.may_administer(true) => Terms::Exclusive,
        request::Terms::Exclusive if receives => return Err(Cause::NeedsAdmin.at(ATTR_TERMS)),
        _ => return Err(Cause::BadValue.at(ATTR_TERMS)),
    };
    if !announces && sources.clone().next().is_some() {
        return Err(Cause::BadValue.at(ATTR_SOURCES));
    }

    let wish = Wish {
        interface: target.ifindex,
        mgid: seat.mgid,
        group,
        terms,
    };
    let made = Group::new(target, seat)?;
    let claim = core
        .claims
        .claim(&namespace, wish, announces.then_some(sources));
    let claim = claim.map_err(|cause| match cause {
        Cause::TooManySources => cause.at(ATTR_SOURCES),
        Cause::NoMemory | Cause::TooManyObjects => cause.into(),
        _ => cause.at(ATTR_IFINDEX),
    })?;
    Ok(session.with(|state| state.join(&core.hcas, made, claim))?)
}
