// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A full mesh, over which every rank greets every other.
//!
//! `accord-mesh RANK HOST:PORT...`, with the same list of all ranks everywhere.

use ibaccord::{Accord, Addr, Bind, Event, Mesh, Verbs};
use std::{collections::HashSet, error::Error};

const USAGE: &str = "usage: accord-mesh RANK HOST:PORT...";

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let rank: usize = args.next().ok_or(USAGE)?.parse()?;
    let ranks: Vec<Addr> = args.map(|arg| arg.parse()).collect::<Result<_, _>>()?;
    let own = *ranks.get(rank).ok_or(USAGE)?;

    let mut accord = Accord::open(Verbs::new()?)?;
    let endpoint = accord.bind(Addr::any(own.port), &Bind::default())?;
    let peers = accord.mesh(endpoint, rank, &ranks, &Mesh::default(), |now| {
        eprintln!("rank {} is up: {} of {}", now.rank, now.up, now.total);
    })?;

    let mut unheard: HashSet<_> = peers.iter().flatten().map(|peer| peer.conn).collect();
    let mut unacknowledged = unheard.clone();
    for &conn in &unheard {
        accord.send(conn, 0, format!("hello from rank {rank}").as_bytes())?;
    }
    while !unheard.is_empty() || !unacknowledged.is_empty() {
        match accord.wait()? {
            Event::Message { conn, data, .. } => {
                println!("{}", data.escape_ascii());
                unheard.remove(&conn);
            }
            Event::Down(info) if unheard.contains(&info.conn) => return Err(info.error().into()),
            Event::Down(info) => drop(unacknowledged.remove(&info.conn)),
            Event::Sent { conn, .. } => drop(unacknowledged.remove(&conn)),
            _ => {}
        }
    }
    Ok(())
}
