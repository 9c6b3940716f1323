// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An id's options, its local address and its port.

use super::{foreign, require, Cm, Refusal, Result};
use crate::accord::{to_raw, Call};
use crate::id::{is_any, wildcard, Endpoint, Id, Options, State};
use crate::settings::note;
use crate::ucma::{abi, Command, Sockaddr};
use accord_abi::{uapi::*, Cause};
use rustix::io::Errno;
use std::{fs, net::SocketAddr};
use zerocopy::FromBytes;

/// How long the path of a program that brings its own may take.
const PATH_TIMEOUT_MS: u32 = 60_000;

/// The IP address that a command names.
pub(super) fn ip_of(addr: &Sockaddr, len: u16) -> Result<SocketAddr> {
    require(len != 0 && len == addr.size())?;
    addr.ip().map_or(foreign("it has an AF_IB address"), Ok)
}

fn bind_flags(id: &Id, addr: SocketAddr) -> u32 {
    let bindv6only =
        || fs::read("/proc/sys/net/ipv6/bindv6only").is_ok_and(|it| it.starts_with(b"1"));
    let af_only = id
        .options
        .af_only
        .unwrap_or_else(|| addr.is_ipv4() || bindv6only());
    let version = match addr.ip().to_canonical().is_ipv4() {
        true => BIND_IPV4_ONLY,
        false => BIND_IPV6_ONLY,
    };
    (BIND_DATAGRAM * u32::from(id.is_datagram()))
        | (BIND_REUSEADDR * u32::from(id.options.reuse_addr))
        | (version * u32::from(af_only))
}

impl Cm {
    pub(super) fn set_option(&mut self, id: &mut Id, command: &Command<'_>) -> Result {
        let (option, value) = (command.body::<abi::SetOption>(), command.option());
        let is_set = value.iter().any(|&byte| byte != 0);
        let mut options = id.options;
        match (option.level, option.name) {
            abi::OPTION_TOS => options.tos = value.first().copied(),
            abi::OPTION_ACK_TIMEOUT => options.ack_timeout = value.first().copied(),
            abi::OPTION_REUSEADDR => {
                require(id.state == State::Idle || (is_set && id.state != State::Listening))?;
                options.reuse_addr = is_set;
            }
            abi::OPTION_AFONLY => {
                require(matches!(id.state, State::Idle | State::Bound))?;
                options.af_only = Some(is_set);
            }
            abi::OPTION_IB_PATH => return self.set_path(id, value),
            _ => (),
        }
        command.forward()?;
        let Options {
            reuse_addr,
            af_only,
            ..
        } = std::mem::replace(&mut id.options, options);
        if (reuse_addr, af_only) != (options.reuse_addr, options.af_only)
            && id.state == State::Bound
        {
            // rdma_cm does not look at the port's other holders now.
            let _ = self.rebind(id);
        }
        Ok(())
    }

    /// ibacm's path would be the SA's, which the module asks for itself, once for all ids.
    fn set_path(&mut self, id: &mut Id, paths: &[u8]) -> Result {
        let mut each = paths.chunks_exact(size_of::<abi::Path>());
        let is_usable =
            |path| abi::Path::read_from_bytes(path).is_ok_and(|it| it.flags == abi::PATH_FLAGS);
        require(each.remainder().is_empty() && each.any(is_usable))?;
        self.resolve_route(id, PATH_TIMEOUT_MS)?;
        note(format_args!(
            "id {} takes ib_accord's path in place of its own",
            id.shadow.number
        ));
        Ok(())
    }

    pub(super) fn bind_addr(&mut self, id: &mut Id, command: &abi::Bind) -> Result {
        require(command.reserved == 0 && id.state == State::Idle)?;
        self.bind(id, ip_of(&command.addr, command.len)?, None)
    }

    /// Binds an idle id. If it is to call `peer`, a port that is in use toward others will do.
    pub(super) fn bind(
        &mut self,
        id: &mut Id,
        mut addr: SocketAddr,
        peer: Option<SocketAddr>,
    ) -> Result {
        self.module.open()?;
        let peer = peer.filter(|it| addr.port() == 0 && it.is_ipv4() == addr.is_ipv4());
        let located = (!is_any(addr)).then(|| self.locate(id, addr)).transpose();
        let made = located.and_then(|found| {
            let flags = bind_flags(id, addr);
            Ok((self.make_endpoint(id, addr, flags, peer)?, found))
        });
        let (endpoint, found) = made.map_err(|cause| refusal(id, addr, cause))?;
        addr.set_port(endpoint.addr.port());
        (id.state, id.src, id.dst) = (State::Bound, Some(addr), Some(wildcard(addr)));
        id.endpoint = Some(endpoint);
        if let Some((source, qp)) = found {
            (id.source, id.qp.sgid, id.qp.pkey_index) = (Some(source), qp.sgid, qp.pkey_index);
        }
        Ok(())
    }

    fn make_endpoint(
        &mut self,
        id: &Id,
        mut addr: SocketAddr,
        flags: u32,
        peer: Option<SocketAddr>,
    ) -> std::result::Result<Endpoint, Cause> {
        if is_any(addr) {
            addr.set_ip(wildcard(addr).ip());
        }
        let (local, peer) = (to_raw(addr), peer.map(to_raw));
        let mut call = Call::new(OBJECT_ENDPOINT, ENDPOINT_BIND, 0)
            .input(ATTR_LOCAL, &local)
            .number(ATTR_PROFILE, PROFILE_RDMA_CM)
            .number(ATTR_PORT_SPACE, id.space)
            .number(ATTR_FLAGS, flags);
        if let Some(peer) = &peer {
            call = call.input(ATTR_PEER, peer);
        }
        let done = self.module.run(call.number(ATTR_OUT_PORT, 0u8))?;
        self.owners.insert(done.handle, id.shadow.number);
        addr.set_port(done.last_attr.data as u16);
        Ok(Endpoint {
            handle: done.handle,
            addr,
            flags,
            has_peer: peer.is_some(),
        })
    }

    pub(super) fn unbind(&mut self, id: &mut Id) {
        if let Some(endpoint) = id.endpoint.take() {
            self.release((OBJECT_ENDPOINT, endpoint.handle));
        }
    }

    /// Takes a bound id's port again by its present options, or else as it had it.
    pub(super) fn rebind(&mut self, id: &mut Id) -> Result {
        let old = id.endpoint.ok_or(Errno::INVAL)?;
        self.unbind(id);
        let made = self.make_endpoint(id, old.addr, bind_flags(id, old.addr), None);
        let made = made.map_err(|cause| refusal(id, old.addr, cause));
        id.endpoint = match &made {
            Ok(endpoint) => Some(*endpoint),
            Err(_) => self.make_endpoint(id, old.addr, old.flags, None).ok(),
        };
        if id.endpoint.is_none() {
            (id.state, id.source) = (State::Idle, None);
        }
        made.map(drop)
    }
}

/// rdma_cm's error for a bind that the module has refused, if it has one.
fn refusal(id: &Id, addr: SocketAddr, cause: Cause) -> Refusal {
    let (channel, options) = (id.shadow.channel, id.options);
    let tried = channel.try_out(id.space, |trial| {
        channel.set_flag(trial, abi::OPTION_REUSEADDR, options.reuse_addr)?;
        if let Some(af_only) = options.af_only {
            channel.set_flag(trial, abi::OPTION_AFONLY, af_only)?;
        }
        channel.bind(trial, addr)
    });
    match (tried, cause) {
        (Err(errno), _) => errno.into(),
        (Ok(()), Cause::NoDevice | Cause::NoGid | Cause::NotLocal) => Refusal::Foreign(format!(
            "{} is not on an InfiniBand or RoCE port, as with iWARP",
            addr.ip()
        )),
        _ => cause.into(),
    }
}
