// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Tries each port with a management datagram, since its state does not show whether those work.
//!
//! An InfiniBand port asks the subnet administrator for the path to itself. A limited member of a
//! partition has none, so it joins a group as a sender instead. A RoCE port looks up a service at
//! its own address, and is refused. Each question and answer passes through QP 1.

use super::interfaces::Interface;
use ibaccord::{Accord, Addr, Bind, Cause, Connect, Event, GidEntry, Host, Link, NoQp};
use ibaccord::{Join, Path, Port, Resolve, Result};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::{fs, time::Duration};

/// The bit of a P_Key that marks a full member.
const FULL_MEMBER: u16 = 0x8000;
/// Repeats a lookup each second.
const CM_TIMEOUT: u8 = 18;
/// From the range that RFC 6676 keeps out of real use.
const GROUP: Ipv4Addr = Ipv4Addr::new(233, 252, 0, 254);

pub enum Outcome {
    Answered,
    Silent,
    /// There is nothing that it could ask.
    Untried,
    /// None of its addresses is in this namespace.
    Elsewhere,
}

pub struct Prober {
    accord: Accord<NoQp>,
    deadline: Duration,
    /// The indexes of the interfaces that have been found to lead to a port.
    pub interfaces: Vec<u32>,
}

/// The port's P_Key table.
fn pkeys(port: &Port) -> Vec<u16> {
    let table = format!(
        "/sys/class/infiniband/{}/ports/{}/pkeys",
        port.name, port.port_num
    );
    let entries = (0..).map_while(|index| fs::read_to_string(format!("{table}/{index}")).ok());
    let pkey = |text: String| u16::from_str_radix(text.trim().trim_start_matches("0x"), 16);
    entries.map(|text| pkey(text).unwrap_or(0)).collect()
}

fn host(addr: IpAddr) -> Host {
    Host::Ip { addr, zone: 0 }
}

impl Prober {
    pub fn new(deadline: Duration) -> Result<Self> {
        Ok(Self {
            accord: Accord::open(NoQp::new([]))?,
            deadline,
            interfaces: Vec::new(),
        })
    }

    /// The way from each of `hosts` to itself, found or not, if it leads through `port`.
    fn resolve(&mut self, port: &Port, hosts: impl Iterator<Item = Host>) -> Result<Vec<Path>> {
        let (mut paths, mut open) = (Vec::new(), 0);
        for host in hosts {
            let options = Resolve {
                from: Some(host),
                fresh: port.link == Link::InfiniBand,
                deadline: Some(self.deadline),
                ..Resolve::default()
            };
            self.accord.resolve(host, &options)?;
            open += 1;
        }
        while open > 0 {
            match self.accord.wait()? {
                Event::Resolved(path) => {
                    self.accord.close_route(path.route)?;
                    paths.push(path);
                }
                Event::Unresolved(path) => {
                    paths.push(path);
                    open -= 1;
                }
                Event::Stale(_) => open -= 1,
                _ => {}
            }
        }
        paths.retain(|path| path.port == Some((port.device, port.port_num)));
        self.interfaces
            .extend(paths.iter().map(|path| path.ifindex));
        Ok(paths)
    }

    fn infiniband(&mut self, port: &Port, gids: &[GidEntry], all: &[Interface]) -> Result<Outcome> {
        let pkeys = pkeys(port);
        let partitions = pkeys.iter().filter(|&&pkey| pkey & !FULL_MEMBER != 0);
        let by_gid = partitions.filter_map(|&pkey| {
            let gid = gids.first()?.gid;
            Some(Host::Gid { gid, pkey })
        });
        // A container may have only an IPoIB child, and no claim to the GID.
        let ipoib = all.iter().filter(|it| it.is_infiniband);
        let by_address = ipoib.filter_map(|it| Some(host(it.addresses.first()?.0)));
        let mut paths = self.resolve(port, by_gid.chain(by_address))?;
        paths.retain(|path| matches!(path.cause, None | Some(Cause::NoPath | Cause::NoSa)));

        let is_full = |path: &Path| pkeys.contains(&(path.pkey | FULL_MEMBER));
        match paths.iter().map(|path| path.ifindex).max() {
            None => Ok(Outcome::Elsewhere),
            _ if paths.iter().any(|path| path.cause.is_none()) => Ok(Outcome::Answered),
            _ if paths.iter().any(is_full) => Ok(Outcome::Silent),
            Some(0) => Ok(Outcome::Untried),
            Some(interface) => self.join(interface),
        }
    }

    fn join(&mut self, interface: u32) -> Result<Outcome> {
        let options = Join {
            interface: Some(interface),
            attach: false,
            send_only: true,
            deadline: Some(self.deadline),
            ..Join::default()
        };
        let group = self.accord.join(host(GROUP.into()), &options)?;
        loop {
            match self.accord.wait()? {
                Event::Joined(_) => self.accord.leave(group)?,
                Event::Left(_) => return Ok(Outcome::Answered),
                Event::JoinFailed(last) => {
                    return match last.cause {
                        Some(Cause::SaRefused) => Ok(Outcome::Answered),
                        Some(Cause::NoSa) => Ok(Outcome::Silent),
                        _ => Err(last.error()),
                    };
                }
                _ => {}
            }
        }
    }

    fn roce(&mut self, port: &Port, gids: &[GidEntry]) -> Result<Outcome> {
        let addresses = gids.iter().map(|it| Ipv6Addr::from(it.gid.0));
        let addresses = addresses.filter(|it| !it.is_unicast_link_local());
        let paths = self.resolve(port, addresses.map(|it| host(it.to_canonical())))?;
        let Some(path) = paths.iter().find(|path| path.cause.is_none()) else {
            let failure = paths.first().map(Path::error);
            return failure.map_or(Ok(Outcome::Elsewhere), Err);
        };

        let options = Bind {
            datagram: true,
            ..Bind::default()
        };
        // The port that is asked for is our own, so that no program is disturbed.
        let asker = self.accord.bind(Addr::new(path.local, 0), &options)?;
        let deaf = self.accord.bind(Addr::new(path.local, 0), &options)?;
        let options = Connect {
            no_wait: true,
            cm_timeout: Some(CM_TIMEOUT),
            deadline: Some(self.deadline),
            ..Connect::default()
        };
        let service = Addr::new(path.local, deaf.port());
        self.accord.connect(asker, service, &options)?;
        let outcome = loop {
            match self.accord.wait()? {
                Event::Rejected(_) => break Ok(Outcome::Answered),
                Event::Failed(info) => match info.cause {
                    Some(Cause::NoAnswer | Cause::SendFailed) => break Ok(Outcome::Silent),
                    _ => break Err(info.error()),
                },
                _ => {}
            }
        };
        self.accord.unbind(asker)?;
        self.accord.unbind(deaf)?;
        outcome
    }

    pub fn probe(&mut self, port: &Port, gids: &[GidEntry], all: &[Interface]) -> Result<Outcome> {
        match port.link {
            Link::InfiniBand => self.infiniband(port, gids, all),
            Link::Ethernet => self.roce(port, gids),
        }
    }
}
