// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `ibaccord send`.

use crate::args::SendArgs;
use crate::member::{Member, News};
use crate::report::{group, Report};
use ibaccord::udp::{self, Udp};
use ibaccord::{Cause, Error, ErrorKind, Join, Link, Membership, Result, VerbsConfig};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

const DEPTH: usize = 32;
/// After a QP has failed, so that a fault that lasts does not make us spin.
const PAUSE: Duration = Duration::from_millis(200);

/// The headers that sockets need, if the group is one that they can be in.
fn headers(args: &SendArgs, membership: &Membership) -> Option<Udp<'static>> {
    let is_ipoibs = membership.link == Link::InfiniBand && !args.common.rdma_udp;
    let to = membership.addr.ip().filter(|_| is_ipoibs && !args.raw)?;
    let from = membership.local.ip().unwrap_or(match to {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    });
    Some(Udp {
        from: SocketAddr::new(from, args.port),
        to: SocketAddr::new(to, args.port),
        hop_limit: args.ttl,
        data: &[],
    })
}

fn datagram(args: &SendArgs, membership: &Membership, number: u64) -> Result<Vec<u8>> {
    let mut data = match &args.data {
        Some(text) => text.as_bytes().to_vec(),
        None => format!("datagram {number}").into_bytes(),
    };
    data.resize(args.size.map_or(data.len(), usize::from), b'.');
    let headers = headers(args, membership);
    let overhead = headers.map_or(0, |headers| udp::overhead(headers.to.ip()));
    let (len, mtu) = (data.len(), membership.mtu());
    if len + overhead > mtu {
        let room = mtu.saturating_sub(overhead);
        let message = format!("the data has {len} bytes, but the group's MTU has room for {room}");
        return Err(Error::new(ErrorKind::Cause(Cause::DataTooLong), message));
    }
    match headers {
        Some(headers) => udp::frame(&Udp {
            data: &data,
            ..headers
        }),
        None => Ok(data),
    }
}

pub fn run(args: &SendArgs, report: Report) -> Result<bool> {
    let options = Join {
        send_only: true,
        ..args.common.options()?
    };
    let sizes = VerbsConfig {
        depth: DEPTH,
        multicast_depth: 1,
        ..VerbsConfig::default()
    };
    let mut member = Member::join(&[args.group.parse()?], &options, sizes, report)?;
    let group = member.groups[0];

    let (mut posted, mut sent, mut has_ended) = (0, 0, false);
    let (mut due, mut progress) = (Instant::now(), Instant::now());
    while !member.has_joined() || sent < args.count {
        let had_joined = member.has_joined();
        let limit = progress + args.interval + args.common.deadline;
        let is_ready = had_joined && !member.is_lost() && !has_ended && Instant::now() < limit;
        let can_post = is_ready && posted < args.count && posted - sent < DEPTH as u64;
        if can_post && due <= Instant::now() {
            let membership = member.accord.membership(group).ok_or(Cause::BadHandle)?;
            let data = datagram(args, membership, posted + 1)?;
            match member.accord.multicast(group, &data) {
                // The group has just ended, and its last event tells why.
                Err(error) if error.cause() == Some(Cause::WrongState) => has_ended = true,
                Err(error) => return Err(error),
                Ok(()) => posted += 1,
            }
            due = Instant::now() + args.interval;
            continue;
        }
        let end = match can_post {
            true => due,
            false => limit,
        };
        match member.next(had_joined.then_some(end))? {
            // Another takes the place of one that was dropped.
            News::Sent { dropped: true } => (posted, due) = (posted - 1, Instant::now() + PAUSE),
            News::Sent { dropped: false } => (sent, progress) = (sent + 1, Instant::now()),
            News::Changed if !had_joined => progress = Instant::now(),
            News::Received(..) | News::Changed => {}
            News::Ended => return Ok(false),
            News::Timeout if can_post => {}
            News::Timeout => {
                let (count, deadline) = (args.count, args.common.deadline);
                let message =
                    format!("only {sent} of {count} datagrams left, and none for {deadline:?}");
                return Err(Error::new(ErrorKind::Other, message));
            }
        }
    }
    let membership = member.accord.membership(group).ok_or(Cause::BadHandle)?;
    group::sent(report, membership, sent, headers(args, membership));
    member.leave().map(|()| true)
}
