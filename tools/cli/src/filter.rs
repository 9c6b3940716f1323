// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which objects `show` and `history` are to list.

use crate::args::FilterArgs;
use crate::report::complain;
use crate::resolve;
use ibaccord::{Accord, Gid, Host, NoQp, Object, Result};
use std::{collections::HashSet, net::IpAddr, time::Duration};

/// How long the search for a peer's GID may take.
const PATIENCE: Duration = Duration::from_secs(2);
/// The kernel cuts a process's name to this.
const MAX_COMMAND: usize = 15;

/// The addresses of `HOST` or `HOST:PORT`, and the port.
pub fn lookup(text: &str) -> Result<(Vec<Host>, Option<u32>)> {
    let parts = text.trim().rsplit_once(':');
    let parts = parts.filter(|(host, _)| !host.contains(':') || host.contains(']'));
    match parts.and_then(|(host, port)| Some((host, port.parse().ok()?))) {
        Some((host, port)) => Ok((Host::lookup(host)?, Some(port))),
        None => Ok((Host::lookup(text)?, None)),
    }
}

/// The GID that a host is, or on RoCE has.
fn as_gid(host: Host) -> Option<Gid> {
    match host {
        Host::Gid { gid, .. } => Some(gid),
        Host::Ip {
            addr: IpAddr::V4(addr),
            ..
        } => Some(Gid(addr.to_ipv6_mapped().octets())),
        Host::Ip {
            addr: IpAddr::V6(addr),
            ..
        } => Some(Gid(addr.octets())),
        _ => None,
    }
}

#[derive(Default)]
struct Peer {
    ips: Vec<IpAddr>,
    /// Those that were asked for, and those of the IP addresses' ports.
    gids: Vec<Gid>,
    port: Option<u32>,
}

impl Peer {
    /// On InfiniBand a listener may know its callers only by GID, so this finds that of an address.
    fn new<'a>(text: &str, objects: impl Iterator<Item = &'a Object> + Clone) -> Result<Self> {
        let (hosts, port) = lookup(text)?;
        let ips: Vec<_> = hosts.iter().filter_map(|host| host.ip()).collect();
        let mut gids: Vec<_> = hosts.iter().copied().filter_map(as_gid).collect();
        let is_named = |it: &&Object| it.peer.host.ip().is_some_and(|ip| ips.contains(&ip));
        let known = objects.clone().filter(is_named).map(|it| it.dgid.0);
        let known: HashSet<_> = known.filter(|&gid| gid != [0; 16]).collect();
        let mut by_gid = objects.filter(|it| matches!(it.peer.host, Host::Gid { .. }));
        if !known.is_empty() {
            gids.extend(known.into_iter().map(Gid));
        } else if ips.iter().any(|ip| !ip.is_multicast()) && by_gid.next().is_some() {
            match resolve::first(&mut Accord::open(NoQp::new([]))?, &hosts, PATIENCE)? {
                path if path.qp.dgid != [0; 16] => gids.push(path.dgid()),
                _ => complain(&format!(
                    "{text} does not answer, so peers that are known only by GID are left out; \
                     name those as gid:GID"
                )),
            }
        }
        Ok(Self { ips, gids, port })
    }

    fn matches(&self, object: &Object) -> bool {
        let is_host = match object.peer.host.ip() {
            // Other addresses at the same GID may be other containers.
            Some(ip) if !self.ips.is_empty() => self.ips.contains(&ip),
            _ => {
                self.gids.contains(&object.dgid)
                    || as_gid(object.peer.host).is_some_and(|it| self.gids.contains(&it))
            }
        };
        is_host && self.port.is_none_or(|port| port == object.peer.port)
    }
}

pub struct Filter<'a> {
    args: &'a FilterArgs,
    peer: Option<Peer>,
}

impl<'a> Filter<'a> {
    /// A filter for these objects.
    pub fn new<'o>(
        args: &'a FilterArgs,
        objects: impl Iterator<Item = &'o Object> + Clone,
    ) -> Result<Self> {
        let peer = args.peer.as_ref().map(|text| Peer::new(text, objects));
        Ok(Self {
            args,
            peer: peer.transpose()?,
        })
    }

    /// Whether it asks for something that only an object has, and a peer's port has not.
    pub fn needs_objects(&self) -> bool {
        let FilterArgs {
            process,
            cause,
            since,
            ..
        } = self.args;
        let has_port = self.peer.as_ref().is_some_and(|it| it.port.is_some());
        process.is_some() || !cause.is_empty() || since.is_some() || has_port
    }

    pub fn matches_gid(&self, gid: Gid) -> bool {
        self.peer
            .as_ref()
            .is_none_or(|peer| peer.gids.contains(&gid))
    }

    /// `age` is that of the object, or of its record.
    pub fn matches(&self, object: &Object, age: Duration) -> bool {
        let FilterArgs {
            process,
            cause,
            since,
            ..
        } = self.args;
        let is_owner = |text: &String| {
            let cut = |room| text.get(..room).unwrap_or(text);
            let module = object
                .command
                .strip_prefix('[')
                .and_then(|it| it.strip_suffix(']'));
            text.parse() == Ok(object.pid)
                || object.command == cut(MAX_COMMAND)
                || module == Some(cut(MAX_COMMAND - 2))
        };
        let has_cause = |it| [object.cause, object.obstacle].contains(&Some(it));
        since.is_none_or(|since| age <= since)
            && (cause.is_empty() || cause.iter().copied().any(has_cause))
            && self.peer.as_ref().is_none_or(|peer| peer.matches(object))
            && process.as_ref().is_none_or(is_owner)
    }
}
