// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A full mesh. Every rank calls every other, in any order, and each pair gets one connection.
//!
//! `accord-mesh RANK HOST:PORT...`, with the same list of all ranks everywhere.

use ibaccord::{Accord, Addr, Bind, Connect, Event, Verbs};
use std::error::Error;

const USAGE: &str = "usage: accord-mesh RANK HOST:PORT...";

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let rank: usize = args.next().ok_or(USAGE)?.parse()?;
    let mut peers: Vec<Addr> = args.map(|arg| arg.parse()).collect::<Result<_, _>>()?;
    let own = *peers.get(rank).ok_or(USAGE)?;
    peers.remove(rank);

    let mut accord = Accord::open(Verbs::new()?)?;
    let endpoint = accord.bind(Addr::any(own.port), &Bind::default())?;
    let options = Connect::default();
    let calls: Vec<_> = peers.iter().map(|&peer| (peer, &options)).collect();
    for started in accord.connect_all(endpoint, &calls) {
        started?;
    }

    // A peer is done with when its greeting has come, and ours is acknowledged or it has hung up.
    let mut owed = std::collections::HashSet::new();
    let mut heard = 0;
    while heard < peers.len() || !owed.is_empty() {
        match accord.wait()? {
            Event::Up(info) => {
                accord.send(info.conn, 0, format!("hello from rank {rank}").as_bytes())?;
                owed.insert(info.conn);
            }
            Event::Message { data, .. } => {
                println!("{}", data.escape_ascii());
                heard += 1;
            }
            Event::Sent { conn, .. } => drop(owed.remove(&conn)),
            Event::Down(info) => drop(owed.remove(&info.conn)),
            Event::Rejected(info) | Event::Failed(info) => return Err(info.error().into()),
            _ => {}
        }
    }
    Ok(())
}
