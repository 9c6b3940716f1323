// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A multicast feed, which bypasses the IP stack. On InfiniBand, either end may be a UDP socket.
//!
//! `accord-feed receive GROUP:PORT INTERFACE COUNT` prints datagrams, and
//! `accord-feed send GROUP:PORT INTERFACE` sends one for each line of its input.

use ibaccord::udp::{frame, unframe, Udp};
use ibaccord::{interface_index, Accord, Event, Join, Verbs};
use std::{error::Error, net::SocketAddr};

type Result = std::result::Result<(), Box<dyn Error>>;

fn receive(feed: SocketAddr, interface: u32, mut count: u64) -> Result {
    let mut accord = Accord::open(Verbs::new()?)?;
    let options = Join {
        interface: Some(interface),
        attach: true,
        ..Join::default()
    };
    accord.join(feed.ip().into(), &options)?;
    while count > 0 {
        match accord.wait()? {
            Event::Multicast { packet, .. } => {
                if let Some(udp) = unframe(&packet.data).filter(|udp| udp.to == feed) {
                    println!("{}", udp.data.escape_ascii());
                    count -= 1;
                }
            }
            Event::Lost(now) => eprintln!("a gap begins: {}", now.error().message()),
            Event::Rejoined(_) => eprintln!("the gap is over"),
            Event::JoinFailed(last) | Event::Left(last) => return Err(last.error().into()),
            _ => {}
        }
    }
    Ok(())
}

fn send(to: SocketAddr, interface: u32) -> Result {
    let mut accord = Accord::open(Verbs::new()?)?;
    let options = Join {
        interface: Some(interface),
        send_only: true,
        ..Join::default()
    };
    let group = accord.join(to.ip().into(), &options)?;
    let mut lines = std::io::stdin().lines();
    loop {
        match accord.wait()? {
            Event::Joined(_) | Event::MulticastSent { .. } => {
                let Some(line) = lines.next().transpose()? else {
                    return Ok(());
                };
                let local = accord.membership(group).and_then(|now| now.local.ip());
                let udp = Udp {
                    from: (local.ok_or("the interface has no address")?, to.port()).into(),
                    to,
                    hop_limit: 1,
                    data: line.as_bytes(),
                };
                accord.multicast(group, &frame(&udp)?)?;
            }
            Event::JoinFailed(last) | Event::Left(last) => return Err(last.error().into()),
            _ => {}
        }
    }
}

fn main() -> Result {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [verb, feed, name, count] if verb == "receive" => {
            receive(feed.parse()?, interface_index(name)?, count.parse()?)
        }
        [verb, feed, name] if verb == "send" => send(feed.parse()?, interface_index(name)?),
        _ => Err("usage: accord-feed receive GROUP:PORT IF COUNT | send GROUP:PORT IF".into()),
    }
}
