// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An `Accord` in tokio's reactor. Both sides run this, and each prints the other's greeting.
//!
//! `accord-async HOST:PORT TEXT`

use ibaccord::{Accord, Addr, Bind, Connect, Event, Verbs};
use std::{error::Error, time::Duration};
use tokio::io::{unix::AsyncFd, Interest};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// Safe to cancel: an event is taken only by the poll that returns it.
async fn next(accord: &mut AsyncFd<Accord<Verbs>>) -> Result<Event> {
    loop {
        if let Some(event) = accord.get_mut().try_next()? {
            return Ok(event);
        }
        accord.readable().await?.clear_ready();
    }
}

async fn greet(peer: Addr, text: &str) -> Result {
    let mut accord = Accord::open(Verbs::new()?)?;
    let endpoint = accord.bind(Addr::any(peer.port), &Bind::default())?;
    accord.connect(endpoint, peer, &Connect::default())?;

    // SAFETY: An `Accord` owns its descriptor, which stays the same, and this one is never replaced.
    let mut accord = unsafe { AsyncFd::register_with_interest(accord, Interest::READABLE) }?;
    let (mut heard, mut sent) = (false, false);
    while !(heard && sent) {
        match next(&mut accord).await? {
            Event::Up(info) => accord.get_mut().send(info.conn, 0, text.as_bytes())?,
            Event::Message { data, .. } => {
                println!("{}", data.escape_ascii());
                heard = true;
            }
            Event::Sent { .. } => sent = true,
            Event::Down(_) if heard => break,
            Event::Down(info) | Event::Rejected(info) | Event::Failed(info) => {
                return Err(info.error().into());
            }
            _ => {}
        }
    }
    Ok(())
}

fn main() -> Result {
    let [peer, text] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: accord-async HOST:PORT TEXT".into());
    };
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().build()?.block_on(async {
        tokio::time::timeout(Duration::from_secs(90), greet(peer.parse()?, text)).await?
    })
}
