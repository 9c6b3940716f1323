// SPDX-License-Identifier: GPL-2.0

//! Binding a port, listening on it, and giving it back.

use crate::{
    addr::{
        failover::outlast_failover,
        src_addr::{wild, SrcAddr},
    },
    api::{
        request::{Bind, Listen},
        Addr, Arg, Cause, Error, Handle, Host, Kind,
    },
    context::Context,
    object::endpoint::Endpoint,
    proto::{
        conn::Rules,
        wire::{Format, PortSpace, Sender},
        Millis,
    },
    service_ids::{Bound, Config},
};
use kernel::sync::aref::ARef;
use kext::net::{may_bind_anything, Namespace};

const DEFAULT_RECV_MTU: u32 = 2048;
/// QPs 0 and 1 are for management.
const FIRST_UD_QPN: u32 = 2;

/// Whether an endpoint needs the peers' requests even if it does not listen, to settle crossings.
fn arbitrates(format: Format) -> bool {
    matches!(format.rules(), Rules::Paired | Rules::Rfc4755)
}

/// Checks an address against the profile. `lowest` is the lowest port, where ports are not QPNs.
pub(super) fn check_addr(format: Format, addr: Addr, lowest: u32) -> Result<(), Cause> {
    let lowest = if format.rules() == Rules::Rfc4755 {
        FIRST_UD_QPN
    } else {
        lowest
    };
    if !(lowest..=format.max_port()).contains(&addr.port) {
        return Err(Cause::BadValue);
    }
    match addr.host {
        Host::Gid { .. } if format.is_rdma_cm() => Err(Cause::NotInProfile),
        _ => Ok(()),
    }
}

fn may_bind(namespace: &Namespace, format: Format, port: u32) -> bool {
    match format.ports() {
        // These Service IDs are the kernel's own, on devices that namespaces may share.
        PortSpace::KernelQpn => may_bind_anything(),
        PortSpace::Qpn => true,
        _ => port == 0 || namespace.may_bind(port as u16),
    }
}

/// Returns the endpoint and its port.
#[inline(never)]
pub(crate) fn bind(
    context: &Context,
    namespace: ARef<Namespace>,
    bind: &Bind,
) -> Result<(Handle, u32), Error> {
    let format = bind.format;
    if bind.recv_mtu.is_some() && format.rules() != Rules::Rfc4755 {
        return Err(Cause::NotInProfile.at(Arg::RecvMtu));
    }
    let (host, port) = (wild(bind.local.host), bind.local.port);
    let local = |cause: Cause| match cause {
        Cause::NoMemory => cause.into(),
        _ => cause.at(Arg::Local),
    };
    check_addr(format, bind.local, 0).map_err(local)?;
    if !context.is_kernel() && !may_bind(&namespace, format, bind.local.port) {
        return Err(local(Cause::PrivilegedPort));
    }
    let find = || match host {
        Host::Any => Ok(None),
        _ => {
            SrcAddr::of(&context.shared().devices, &namespace, host).map(|source| Some(source.sgid))
        }
    };
    let sgid = outlast_failover(&namespace, [host, Host::Any], find).map_err(local)?;

    let mut config = context.shared().service_ids.configure();
    let Bound {
        key,
        port,
        shared_port,
    } = config
        .bind(
            &namespace,
            format,
            (Addr { host, port }, sgid),
            (bind.sharing, context.account().user()),
        )
        .map_err(local)?;
    let add = |config: &mut Config<'_>| {
        config
            .want_requests(&key, arbitrates(format))
            .map_err(local)?;
        let recv_mtu = bind.recv_mtu.unwrap_or(DEFAULT_RECV_MTU);
        let mut endpoint = Endpoint::new(format, Sender { port, recv_mtu }, key, namespace, sgid)?;
        endpoint.shared_port = shared_port.filter(|_| arbitrates(format));
        Ok(context.with(|state| state.add_endpoint(endpoint))?)
    };
    let handle = add(&mut config).inspect_err(|_: &Error| config.unbind(&key))?;
    config.set_owner(&key, (context.token(), handle));
    Ok((handle, port))
}

pub(crate) fn listen(
    context: &Context,
    handle: Handle,
    Listen {
        backlog,
        deadline_ms,
    }: Listen,
) -> Result<(), Cause> {
    let mut config = context.shared().service_ids.configure();
    let (key, format, is_unprivileged) = context.with(|state| {
        let it = state.endpoint(handle)?;
        Ok((it.key, it.format, it.namespace.is_unprivileged()))
    })?;
    // Our listener keeps rdma_cm from the port on the whole device, in every namespace.
    let is_trusted = || context.is_kernel() || may_bind_anything();
    if backlog > 0 && format.is_rdma_cm() && is_unprivileged && !is_trusted() {
        return Err(Cause::PrivilegedPort);
    }
    if backlog > 0 && config.only_calls(&key) {
        return Err(Cause::WrongState);
    }
    config.want_requests(&key, backlog > 0 || arbitrates(format))?;
    config.set_listening(&key, backlog > 0);
    context.with(|state| {
        let endpoint = state.endpoint(handle)?;
        (endpoint.backlog, endpoint.request_deadline) = (backlog, Millis(deadline_ms));
        state.refresh(handle);
        Ok(())
    })
}

/// Frees an endpoint's port, and closes its connections unless they are to be kept.
pub(crate) fn destroy(context: &Context, handle: Handle, keep_conns: bool) -> Result<(), Error> {
    let mut config = context.shared().service_ids.configure();
    let (key, has_conns) = context.with(|state| {
        // The port's next holder would know nothing of their pairs.
        if keep_conns && arbitrates(state.endpoint(handle)?.format) {
            return Err(Cause::NotInProfile.at(Arg::Flags));
        }
        Ok(state.remove_endpoint(handle)?)
    })?;
    config.unbind(&key);
    drop(config);
    if has_conns && !keep_conns {
        context.each(&[Kind::Conn], |state, conn| state.close_if_of(conn, handle));
    }
    Ok(())
}
