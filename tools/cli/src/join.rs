// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `ibaccord join`.

use crate::args::JoinArgs;
use crate::member::{Member, News};
use crate::report::{group, Report};
use crate::wait::Span;
use ibaccord::{Error, ErrorKind, Host, Join, Result, VerbsConfig};
use std::net::IpAddr;
use std::time::Instant;

/// The address of a sender, of the group's IP version if its name has one.
fn source(text: &str, group: Host) -> Result<IpAddr> {
    let addrs: Vec<_> = Host::lookup(text)?
        .iter()
        .filter_map(|host| host.ip())
        .collect();
    let fits = |addr: &&IpAddr| group.ip().map(|group| group.is_ipv4()) == Some(addr.is_ipv4());
    let addr = addrs.iter().find(fits).or(addrs.first()).copied();
    let message = || format!("the source {text:?} is not the IP address of a host");
    addr.ok_or_else(|| Error::new(ErrorKind::Address, message()))
}

pub fn run(args: &JoinArgs, report: Report) -> Result<bool> {
    let hosts = args.groups.iter().map(|text| text.parse());
    let hosts = hosts.collect::<Result<Vec<Host>>>()?;
    let sources = args.source.iter().map(|text| source(text, hosts[0]));
    let options = Join {
        attach: !args.no_attach && !args.send_only,
        send_only: args.send_only,
        no_announce: args.no_announce,
        terms: args.ipoib.into(),
        sources: sources.collect::<Result<_>>()?,
        ..args.common.options()?
    };
    let sizes = VerbsConfig {
        // Printing is slower than the wire, so have room for a whole burst.
        multicast_depth: args
            .count
            .map_or(4096, |count| count.clamp(256, 16384) as usize),
        depth: 1,
        ..VerbsConfig::default()
    };
    // Besides the datagrams, the library may hold a batch of them, and news of the groups.
    let mut span = Span::new(None, 2 * sizes.multicast_depth + hosts.len());
    let mut member = Member::join(&hosts, &options, sizes, report)?;

    let mut received = 0;
    loop {
        if member.has_joined() {
            match args.hold {
                Some(hold) => span.end = span.end.or_else(|| Some(Instant::now() + hold)),
                None if args.count.is_some_and(|count| received >= count) => break,
                None => {}
            }
        }
        let event = span.next(&mut member.accord)?;
        match event.map_or(News::Timeout, |event| member.handle(event)) {
            News::Received(group, packet) => {
                if let Some(membership) = member.accord.membership(group) {
                    received += 1;
                    group::message(report, membership, &packet);
                }
            }
            News::Sent { .. } | News::Changed => {}
            News::Ended => return Ok(false),
            News::Timeout => break,
        }
    }
    member.leave()?;
    match args.count {
        Some(count) if received < count => {
            let message = format!("only {received} of {count} datagrams came");
            Err(Error::new(ErrorKind::Other, message))
        }
        _ => Ok(true),
    }
}
