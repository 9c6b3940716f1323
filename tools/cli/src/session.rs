// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What `connect` and `listen` share: an endpoint, and the connections that are up on it.

use crate::args::Common;
use crate::peer::{Job, Peer};
use crate::ping::{Plan, MAX_SIZE, WINDOW};
use crate::report::Report;
use ibaccord::{Accord, Addr, Bind, Cause, Conn, Endpoint, Error, ErrorKind, Event, Host, Info};
use ibaccord::{Profile, Result, Verbs, VerbsConfig};
use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

const SRQ_DEPTH: usize = 256;

/// What the command has to act on.
pub enum News {
    Request(Info),
    Up(Conn),
    /// A connection has ended, with its job done or not.
    Down(bool),
    Rejected(Info),
    Failed(Info),
}

pub struct Session {
    pub accord: Accord<Verbs>,
    pub endpoint: Endpoint,
    pub local: Addr,
    /// See [`Peer::due`].
    pub impatient: bool,
    job: Job,
    report: Report,
    peers: HashMap<Conn, Peer>,
}

/// The text of `option`, which must fit in `room` bytes.
pub fn private_data(option: &str, text: &Option<OsString>, room: usize) -> Result<Vec<u8>> {
    let data = text.as_ref().map_or(&[][..], |text| text.as_bytes());
    if data.len() > room {
        let len = data.len();
        let message = format!("{option} has {len} bytes, but the message has room for {room}");
        return Err(Error::new(ErrorKind::Cause(Cause::DataTooLong), message));
    }
    Ok(data.to_vec())
}

impl Session {
    /// Without `hold`, hanging up is left to the peers.
    pub fn open(args: &Common, port: u32, hold: Option<Duration>, report: Report) -> Result<Self> {
        let host = args.from.as_deref().map_or(Ok(Host::Any), str::parse)?;
        let mut accord = Accord::open(Verbs::with(VerbsConfig {
            message_size: MAX_SIZE.into(),
            // Room for a window of pings and one of echoes, so that no send finds the queue empty.
            depth: 2 * WINDOW,
            srq: args.srq.then_some(SRQ_DEPTH),
            ..VerbsConfig::default()
        })?)?;
        accord.observe(move |step| report.step(step));
        let options = Bind {
            profile: args.wire.into(),
            recv_mtu: args.recv_mtu,
            ..Bind::default()
        };
        let endpoint = accord.bind(Addr::new(host, port), &options)?;
        let job = Job {
            plan: Plan {
                pings: args.ping.unwrap_or(0),
                size: args.size,
                // Only a side that will hang up needs to know whether the peer pings.
                greet: hold.is_some() && !args.no_greeting,
                any_reply: args.any_reply,
            },
            hold,
            deadline: args.deadline,
            patience: args.deadline.min(match options.profile {
                Profile::Native | Profile::Rfc4755 => Duration::from_secs(15),
                Profile::Rfc4755Linux | Profile::RdmaCm => Duration::from_secs(5),
            }),
        };
        Ok(Self {
            accord,
            endpoint,
            local: Addr::new(host, endpoint.port()),
            job,
            impatient: false,
            report,
            peers: HashMap::new(),
        })
    }

    /// Pings, echoes and hangs up, until there is news.
    pub fn run(&mut self) -> Result<News> {
        loop {
            let due = self.peers.iter();
            let due = due.filter_map(|(&conn, peer)| Some((peer.due(self.impatient)?, conn)));
            let news = match due.min() {
                None => {
                    let event = self.accord.wait()?;
                    self.handle(event)
                }
                Some((at, conn)) => self.run_until(at, conn)?,
            };
            if let Some(news) = news {
                return Ok(news);
            }
        }
    }

    fn run_until(&mut self, at: Instant, conn: Conn) -> Result<Option<News>> {
        // Events first: if we were not running for a while, the peer is not to blame.
        let left = at.saturating_duration_since(Instant::now());
        if let Some(event) = self.accord.wait_for(left)? {
            return Ok(self.handle(event));
        }
        let peer = self.peers.get_mut(&conn).ok_or(Cause::BadHandle)?;
        if peer.close(&mut self.accord)? {
            return Ok(None);
        }
        // The peer has not confirmed. Closing the file will finish the job.
        let mut info = peer.info.clone();
        info.cause = Some(Cause::Closed);
        Ok(self.handle(Event::Down(info)))
    }

    fn handle(&mut self, event: Event) -> Option<News> {
        match event {
            Event::Request(info) => return Some(News::Request(info)),
            Event::Rejected(info) => return Some(News::Rejected(info)),
            Event::Failed(info) => return Some(News::Failed(info)),
            Event::Up(info) => {
                let conn = info.conn;
                self.report.up(&info, self.accord.port(&info).ok());
                let peer = self.peers.entry(conn).or_insert(Peer::new(info, self.job));
                peer.send(&mut self.accord);
                return Some(News::Up(conn));
            }
            Event::Down(info) => {
                let peer = self.peers.remove(&info.conn)?;
                let verdict = peer.verdict(&info);
                self.report.down(&info, &peer, verdict.as_ref().err());
                return Some(News::Down(verdict.is_ok()));
            }
            Event::Message { conn, lane, data } => {
                let peer = self.peers.get_mut(&conn)?;
                if peer.receive(lane, data) {
                    self.report.pinged(peer);
                }
                peer.send(&mut self.accord);
            }
            Event::Sent { conn, .. } => {
                let peer = self.peers.get_mut(&conn)?;
                peer.acknowledged();
                peer.send(&mut self.accord);
            }
            Event::Changed(info) => self.report.changed(info.local, Some(&info), info.cause),
            Event::EndpointChanged { local, cause, .. } => self.report.changed(local, None, cause),
            _ => {}
        }
        None
    }
}
