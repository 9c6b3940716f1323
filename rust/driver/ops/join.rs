// SPDX-License-Identifier: GPL-2.0

//! All that is done for a join before the context takes it.

use crate::{
    addr::ip_route::lookup,
    api::{request::Join, Arg, Cause, Description, Error, Handle, Host, Specifics},
    context::Context,
    ipoib::ClaimParam,
    object::group::{Group, Target},
    proto::{mgid, Terms},
};
use core::net::IpAddr;
use kernel::sync::aref::ARef;
use kext::net::Namespace;

fn find_interface(context: &Context, namespace: &Namespace, join: &Join) -> Result<u32, Error> {
    match (join.route, join.ifindex, join.group) {
        (Some(route), ..) => match context.with(|state| state.resolved(route, namespace)) {
            Ok(route) if route.interface != 0 => Ok(route.interface),
            found => Err(found.err().unwrap_or(Cause::NoInterface).at(Arg::Route)),
        },
        (None, 0, Host::Ip { addr, .. }) => {
            let route = lookup(namespace, addr, None, 0);
            let interface = route.and_then(|route| route.device().ok_or(Cause::NoRoute));
            Ok(interface.map_err(|cause| cause.at(Arg::Group))?.index())
        }
        (None, 0, _) => Err(Cause::MissingAttr.at(Arg::Interface)),
        (None, ifindex, _) => Ok(ifindex),
    }
}

/// The group as the IP stack knows it, if the join is a member of that one.
fn ip_group(target: &Target, is_roce: bool) -> Option<IpAddr> {
    match target.join.group {
        Host::Ip { addr, .. } if is_roce || !target.join.flags.rdma_udp => Some(addr),
        _ => None,
    }
}

pub(crate) fn join(
    context: &Context,
    namespace: ARef<Namespace>,
    join: &Join,
    sources: impl Iterator<Item = IpAddr> + Clone,
) -> Result<Handle, Error> {
    start(context, &namespace, join, sources)
        .inspect_err(|error| note_failure(context, &namespace, join, error.cause))
}

#[inline(never)]
fn note_failure(context: &Context, namespace: &Namespace, join: &Join, cause: Cause) {
    let description = Description {
        cause: Some(cause),
        local: Default::default(),
        peer: join.group.into(),
        dgid: [0; 16],
        port: Default::default(),
        specifics: Specifics::Group {
            ifindex: join.ifindex,
            flags: join.flags,
            terms: join.terms,
            ipoib: Default::default(),
            mlid: 0,
        },
    };
    context.with(|state| state.note_failure(namespace, description));
}

#[inline(never)]
fn start(
    context: &Context,
    namespace: &Namespace,
    join: &Join,
    sources: impl Iterator<Item = IpAddr> + Clone,
) -> Result<Handle, Error> {
    let mut target = Target {
        ifindex: find_interface(context, namespace, join)?,
        namespace: namespace.into(),
        join: *join,
        class: None,
        user: context.account().user(),
    };
    let interface = target
        .interface()
        .map_err(|cause| cause.at(Arg::Interface))?;
    let mcast = target
        .first_addr(&context.shared().devices, &interface, context.opened())
        .map_err(|cause| match cause {
            Cause::BadValue => cause.at(Arg::Group),
            Cause::NoMemory => cause.into(),
            _ => cause.at(Arg::Interface),
        })?;
    drop(interface);

    let group = ip_group(&target, mcast.is_roce);
    // The rule is the same on RoCE, so that a program behaves alike on both.
    let judged = group.map_or(mcast.mgid.0, |group| mgid::of_ip(group, [0; 16]));
    if mgid::is_needed_by_host(judged) {
        return Err(Cause::HostGroup.at(Arg::Group));
    }
    let receives = group.is_some() && !target.join.flags.send_only;
    let announces = receives && !target.join.flags.no_announce;
    let terms = match join.terms {
        Terms::Bypass => Terms::Bypass,
        Terms::Share if announces => Terms::Share,
        Terms::Exclusive if receives && namespace.may_administer(true) => Terms::Exclusive,
        Terms::Exclusive if receives => return Err(Cause::NeedsAdmin.at(Arg::Terms)),
        _ => return Err(Cause::BadValue.at(Arg::Terms)),
    };
    if !announces && sources.clone().next().is_some() {
        return Err(Cause::BadValue.at(Arg::Sources));
    }

    let wish = ClaimParam {
        interface: target.ifindex,
        mgid: mcast.mgid,
        group,
        terms,
    };
    let made = Group::new(target, mcast)?;
    let claim = context
        .shared()
        .claims
        .claim(namespace, wish, announces.then_some(sources));
    let claim = claim.map_err(|cause| match cause {
        Cause::TooManySources => cause.at(Arg::Sources),
        Cause::NoMemory | Cause::TooManyObjects => cause.into(),
        _ => cause.at(Arg::Interface),
    })?;
    Ok(context.with(|state| state.join(made, claim))?)
}
