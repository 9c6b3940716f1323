// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A full mesh in one call.
//!
//! As every rank is known to take part, nothing need cross: of each pair, one calls and the other
//! accepts. Rank `r` calls `r + 1`, `r + 2` and so on, half way round, so ranks that start
//! together never all call the same one.

use crate::error::{Error, ErrorKind, Result};
use crate::sys::ioctl::{check_rnr_timer, Connect, Endpoint, Info, Listen};
use crate::{accord::Accord, addr::Addr, event::Event, supplier::Supplier};
use accord_abi::{uapi, Cause};
use ibaccord_engine::{Accept, Conn};
use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

/// The ranks of one user share 64 slots at a port, and what waits for one already has its QPs.
const DEFAULT_WINDOW: usize = 16;
const DEFAULT_DEADLINE: Duration = Duration::from_secs(60);
/// How many missing ranks an error names.
const NAMED: usize = 4;

/// The options of [`Accord::mesh`], the same on every rank but for the private data.
#[derive(Clone, Debug, Default)]
pub struct Mesh {
    /// For each connection. The deadline is for the whole mesh. The key, of up to 32 bits, keeps
    /// one mesh from another. `route` and `confirm` are not allowed.
    pub connect: Connect,
    /// How many of this rank's connects may be under way at once. The default is 16.
    pub window: Option<usize>,
}

/// One more connection of a mesh is up.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The peer.
    pub rank: usize,
    /// How many are up now.
    pub up: usize,
    /// How many there will be.
    pub total: usize,
}

/// Whether `from` is the one that calls, among `size` ranks.
fn calls(from: usize, to: usize, size: usize) -> bool {
    let ahead = (to + size - from) % size;
    ahead != 0 && (2 * ahead < size || (2 * ahead == size && from < to))
}

/// A mesh on its way.
struct Wiring<'a> {
    endpoint: Endpoint,
    rank: usize,
    ranks: &'a [Addr],
    /// The high half of every key. The low half is the caller's rank.
    job: u64,
    connect: Connect,
    accept: Accept,
    window: usize,
    end: Instant,
    uncalled: VecDeque<usize>,
    calling: usize,
    /// The peer of each connection that we have started or accepted.
    peers: HashMap<Conn, usize>,
    up: Vec<Option<Info>>,
    count: usize,
    /// Events that are the caller's, in order.
    others: VecDeque<Event>,
}

fn bad(message: String) -> Error {
    Error::new(ErrorKind::Cause(Cause::BadValue), message)
}

fn connected_already() -> Error {
    bad("it is connected under this key already".into()).with_cure("give each mesh its own key")
}

impl<'a> Wiring<'a> {
    fn new(endpoint: Endpoint, rank: usize, ranks: &'a [Addr], options: &Mesh) -> Result<Self> {
        let (size, connect) = (ranks.len(), &options.connect);
        let own = ranks.get(rank);
        let own = own.ok_or_else(|| bad(format!("there is no rank {rank} among {size}")))?;
        if own.port != endpoint.port() {
            let port = endpoint.port();
            return Err(bad(format!("rank {rank} is {own}, not on port {port}")));
        }
        let mut seen = HashMap::new();
        for (later, addr) in ranks.iter().enumerate() {
            if let Some(first) = seen.insert(addr, later) {
                return Err(bad(format!("ranks {first} and {later} are both {addr}")));
            }
        }
        if connect.key > u32::MAX.into() || connect.route.is_some() || connect.confirm {
            let message = "it takes a key of up to 32 bits, and neither a route nor confirm";
            return Err(bad(message.into()));
        }
        check_rnr_timer(connect.min_rnr_timer)?;
        let deadline = connect.deadline.unwrap_or(DEFAULT_DEADLINE);
        if !(1..=u32::MAX.into()).contains(&deadline.as_millis()) {
            return Err(bad("the deadline must be 1 ms to 49 days".into()));
        }
        let around = (1..size).map(|step| (rank + step) % size);
        Ok(Self {
            endpoint,
            rank,
            ranks,
            job: connect.key,
            connect: Connect {
                key: (connect.key << 32) | rank as u64,
                ..connect.clone()
            },
            accept: connect.as_accept(),
            window: options.window.unwrap_or(DEFAULT_WINDOW).max(1),
            end: Instant::now() + deadline,
            uncalled: around.filter(|&peer| calls(rank, peer, size)).collect(),
            calling: 0,
            peers: HashMap::new(),
            up: vec![None; size],
            count: 0,
            others: VecDeque::new(),
        })
    }

    fn left(&self) -> Duration {
        self.end.saturating_duration_since(Instant::now())
    }

    /// The rank that a request is from, if it is one of this mesh.
    fn caller(&self, endpoint: u64, (port, key): (u32, u64)) -> Option<usize> {
        let peer = key as u32 as usize;
        let is_ours = endpoint == self.endpoint.0
            && key >> 32 == self.job
            && self.ranks.get(peer)?.port == port
            && calls(peer, self.rank, self.ranks.len());
        (is_ours && self.up[peer].is_none()).then_some(peer)
    }

    fn blame(&self, peer: usize, error: Error) -> Error {
        error.context(format_args!("rank {peer} at {}", self.ranks[peer]))
    }

    fn timed_out(&self) -> Error {
        let is_missing = |&peer: &usize| peer != self.rank && self.up[peer].is_none();
        let missing: Vec<_> = (0..self.ranks.len()).filter(is_missing).collect();
        let name = |&peer: &usize| format!("rank {peer} at {}", self.ranks[peer]);
        let mut names: Vec<_> = missing.iter().take(NAMED).map(name).collect();
        if missing.len() > NAMED {
            names.push(format!("and {} more", missing.len() - NAMED));
        }
        let message = format!("the deadline passed without {}", names.join(", "));
        Error::new(ErrorKind::Cause(Cause::NoAnswer), message)
            .with_cure("check that every rank runs, with the same list and key")
    }
}

impl<S: Supplier> Accord<S> {
    /// Connects to every other rank, and blocks until all are up. Each rank makes this call with
    /// the same `ranks`, of which `rank` is its own, on a native endpoint.
    ///
    /// The result has each peer's [`Event::Up`] under its rank, and [`qps`](Self::qps) then gives
    /// the QPs. Other events, such as early messages, wait until you ask for them. After an error
    /// no connection of the mesh is left.
    ///
    /// The endpoint listens meanwhile. If it listens before the peers learn its address, their
    /// requests wait for this call, rather than be refused and sent again. One that you have been
    /// shown is yours to accept first, or this fails at once.
    pub fn mesh(
        &mut self,
        endpoint: Endpoint,
        rank: usize,
        ranks: &[Addr],
        options: &Mesh,
        mut progress: impl FnMut(Progress),
    ) -> Result<Vec<Option<Info>>> {
        let failed = |error: Error| error.context("cannot make the mesh");
        let mut wiring = Wiring::new(endpoint, rank, ranks, options).map_err(failed)?;
        let state = self.endpoints.get(&endpoint.0).ok_or(Cause::BadHandle);
        let state = state.map_err(|cause| failed(cause.into()))?;
        if !state.is_paired {
            return Err(failed(Cause::NotInProfile.into()));
        }
        let before = state.listen.clone();
        self.check_callers(&wiring).map_err(failed)?;
        let during = Listen {
            backlog: Some(uapi::MAX_BACKLOG as u32),
            deadline: options.connect.deadline,
            accept: None,
        };
        self.listen(endpoint, &during).map_err(failed)?;
        let lanes = usize::from(options.connect.lanes.unwrap_or(1));
        self.plan_qps(ranks[rank].host, (ranks.len() - 1) * lanes);
        let wired = self.wire(&mut wiring, &mut progress);
        self.end_plans();

        wiring.others.append(&mut self.events);
        self.events = wiring.others;
        let wired = wired.and(self.listen(endpoint, &before));
        if wired.is_err() {
            self.disown(wiring.peers.into_keys());
        }
        self.adopt_requests(endpoint);
        self.flush();
        self.set_timer().and(wired).map_err(failed)?;
        Ok(wiring.up)
    }

    fn wire(&mut self, wiring: &mut Wiring<'_>, progress: &mut dyn FnMut(Progress)) -> Result<()> {
        loop {
            while let Some(event) = self.events.pop_front() {
                self.take_in(wiring, event, progress)?;
            }
            self.flush();
            if wiring.count + 1 == wiring.ranks.len() {
                return Ok(());
            }
            if wiring.left().is_zero() {
                return Err(wiring.timed_out());
            }
            self.call_ranks(wiring)?;
            self.turn(Some(wiring.left()))?;
        }
    }

    fn call_ranks(&mut self, wiring: &mut Wiring<'_>) -> Result<()> {
        let room = (wiring.window - wiring.calling).min(wiring.uncalled.len());
        let peers: Vec<_> = wiring.uncalled.drain(..room).collect();
        wiring.connect.deadline = Some(wiring.left().max(Duration::from_millis(1)));
        let call = |&peer: &usize| (wiring.ranks[peer], &wiring.connect);
        let calls: Vec<_> = peers.iter().map(call).collect();
        let mut outcome = Ok(());
        for (peer, started) in peers.iter().zip(self.connect_all(wiring.endpoint, &calls)) {
            let error = match started {
                Ok(started) if !started.existing => {
                    wiring.peers.insert(started.conn, *peer);
                    wiring.calling += 1;
                    continue;
                }
                Ok(_) => connected_already(),
                Err(error) => error,
            };
            outcome = outcome.and(Err(wiring.blame(*peer, error)));
        }
        outcome
    }

    /// Fails if the caller holds a rank's request or connection, for which we would wait in vain.
    fn check_callers(&self, wiring: &Wiring<'_>) -> Result<()> {
        let is_unread = |conn| {
            let mut events = self.events.iter();
            events.any(|event| matches!(event, Event::Up(info) if info.conn == conn))
        };
        for (&conn, state) in self.engine.conns().iter().filter(|(_, state)| !state.ended) {
            let Some(peer) = state
                .request
                .and_then(|it| wiring.caller(state.endpoint, it))
            else {
                continue;
            };
            let error = match state.is_up() {
                false if state.awaits_caller() => {
                    let kind = ErrorKind::Cause(Cause::WrongState);
                    Error::new(kind, "you have been shown its request")
                        .with_cure("accept or reject that first")
                }
                true if !is_unread(conn) => connected_already(),
                _ => continue,
            };
            return Err(wiring.blame(peer, error));
        }
        Ok(())
    }

    /// Takes a connection into the mesh if a rank asked for it, and accepts unless the caller has.
    fn answer_rank(&mut self, wiring: &mut Wiring<'_>, info: &Info) {
        let Some(state) = self.engine.get_mut(info.conn) else {
            return;
        };
        let Some(peer) = state
            .request
            .and_then(|it| wiring.caller(state.endpoint, it))
        else {
            return;
        };
        state.request = None;
        wiring.peers.insert(info.conn, peer);
        self.accept_soon(info.conn, &wiring.accept);
    }

    fn take_in(
        &mut self,
        wiring: &mut Wiring<'_>,
        event: Event,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<()> {
        if let Event::Request(info) | Event::Up(info) = &event {
            self.answer_rank(wiring, info);
        }
        let peer = event.info().and_then(|info| wiring.peers.get(&info.conn));
        let Some(&peer) = peer else {
            wiring.others.push_back(event);
            return Ok(());
        };
        let is_called = calls(wiring.rank, peer, wiring.ranks.len());
        match event {
            Event::Request(_) => (),
            Event::Up(info) => {
                wiring.calling -= usize::from(is_called);
                wiring.count += usize::from(wiring.up[peer].replace(info).is_none());
                progress(Progress {
                    rank: peer,
                    up: wiring.count,
                    total: wiring.ranks.len() - 1,
                });
            }
            Event::Rejected(ref info) | Event::Failed(ref info) | Event::Merged(ref info) => {
                self.finish(&event);
                // A caller that lost its exchange asks again.
                if is_called || info.fault.is_some() {
                    let error = match info.other {
                        Some(_) => bad("it has the address of another rank".into()),
                        None => info.error(),
                    };
                    return Err(wiring.blame(peer, error));
                }
            }
            event => wiring.others.push_back(event),
        }
        Ok(())
    }

    /// Gives the requests of strangers to a listener that accepts without events.
    fn adopt_requests(&mut self, endpoint: Endpoint) {
        let state = self.endpoints.get(&endpoint.0);
        let Some(options) = state.and_then(|state| state.listen.accept.clone()) else {
            return;
        };
        for event in std::mem::take(&mut self.events) {
            match event {
                Event::Request(info)
                    if info.endpoint.0 == endpoint.0 && self.accept_soon(info.conn, &options) => {}
                event => self.events.push_back(event),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::calls;

    #[test]
    fn one_of_each_pair_calls_and_all_call_alike() {
        for size in 1..=33 {
            for a in 0..size {
                for b in 0..size {
                    let callers = usize::from(calls(a, b, size)) + usize::from(calls(b, a, size));
                    assert_eq!(callers, usize::from(a != b), "{a} and {b} of {size}");
                }
                let made = (0..size).filter(|&b| calls(a, b, size)).count();
                assert!(((size - 1) / 2..=size / 2).contains(&made));
            }
        }
    }
}
