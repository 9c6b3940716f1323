// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reject and retry. The server refuses a stale key and names the good one; the client asks again.
//!
//! `accord-retry serve PORT KEY`, and `accord-retry call HOST:PORT KEY`.

use ibaccord::{Accept, Accord, Addr, Bind, Cause, Connect, Event, Listen, Verbs};
use std::error::Error;

type Result = std::result::Result<(), Box<dyn Error>>;

fn serve(port: u32, key: &[u8]) -> Result {
    let mut accord = Accord::open(Verbs::new()?)?;
    let endpoint = accord.bind(Addr::any(port), &Bind::default())?;
    accord.listen(endpoint, &Listen::default())?;
    loop {
        match accord.wait()? {
            Event::Request(info) if info.data == key => {
                accord.accept(info.conn, &Accept::default())?;
            }
            // Nothing is kept: the retry is a new request.
            Event::Request(info) => {
                println!("refusing \"{}\"", info.data.escape_ascii());
                accord.reject(info.conn, key)?;
            }
            Event::Up(info) => {
                println!("up");
                accord.close(info.conn)?;
            }
            _ => {}
        }
    }
}

fn call(server: Addr, key: &[u8]) -> Result {
    let mut accord = Accord::open(Verbs::new()?)?;
    let endpoint = accord.bind(Addr::any(0), &Bind::default())?;
    let mut options = Connect {
        data: key.to_vec(),
        ..Connect::default()
    };
    accord.connect(endpoint, server, &options)?;
    loop {
        match accord.wait()? {
            Event::Rejected(info)
                if info.cause == Some(Cause::PeerApplication) && info.data != options.data =>
            {
                let (old, new) = (options.data.escape_ascii(), info.data.escape_ascii());
                println!("refused with \"{old}\", so trying \"{new}\"");
                options.data = info.data;
                accord.connect(endpoint, server, &options)?;
            }
            Event::Up(_) => println!("up"),
            Event::Down(_) => return Ok(()),
            Event::Rejected(info) | Event::Failed(info) => return Err(info.error().into()),
            _ => {}
        }
    }
}

fn main() -> Result {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [verb, port, key] if verb == "serve" => serve(port.parse()?, key.as_bytes()),
        [verb, server, key] if verb == "call" => call(server.parse()?, key.as_bytes()),
        _ => Err("usage: accord-retry serve PORT KEY | call HOST:PORT KEY".into()),
    }
}
