// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A mesh on its way.
//!
//! As every rank is known to take part, nothing need cross: of each pair, one calls and the other
//! accepts. Rank `r` calls `r + 1`, `r + 2` and so on, half way round, so ranks that start
//! together never all call the same one.

use crate::accord::{Accord, Bell, Job, BELL};
use crate::error::{Error, ErrorKind, Result};
use crate::sys::ioctl::{check_rnr_timer, Connect, Endpoint, Info};
use crate::{addr::Addr, event::Event, supplier::Supplier};
use accord_abi::Cause;
use ibaccord_engine::{Accept, Conn};
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::{any::Any, mem, time::Duration};

/// The ranks of one user share 64 slots at a port, and what waits for one already has its QPs.
const DEFAULT_WINDOW: usize = 16;
const DEFAULT_DEADLINE: Duration = Duration::from_secs(60);
/// How many missing ranks an error names.
const NAMED: usize = 4;
/// How many a context may have on their way.
const MAX_MESHES: usize = 64;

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

/// Names a mesh, which is given up once this has been dropped.
pub(super) struct Ticket(Arc<()>);

type Outcome = Result<Vec<Option<Info>>>;

struct Wiring {
    ticket: Weak<()>,
    /// Tells its driver of what another thread's turn has done.
    bell: Option<Bell>,
    news: Vec<Progress>,
    /// Once it has ended.
    outcome: Option<Result<()>>,
    endpoint: Endpoint,
    rank: usize,
    ranks: Vec<Addr>,
    /// The high half of every key. The low half is the caller's rank.
    job: u64,
    connect: Connect,
    accept: Accept,
    window: usize,
    end: Duration,
    uncalled: VecDeque<usize>,
    calling: usize,
    /// The peer of each connection that we have started or accepted.
    peers: HashMap<Conn, usize>,
    up: Vec<Option<Info>>,
    count: usize,
    /// Later events of those, which wait until the caller has the result.
    held: Vec<Event>,
}

fn bad(message: String) -> Error {
    Error::new(ErrorKind::Cause(Cause::BadValue), message)
}

fn connected_already() -> Error {
    bad("it is connected under this key already".into()).with_cure("give each mesh its own key")
}

impl Wiring {
    fn is(&self, ticket: &Ticket) -> bool {
        self.ticket.as_ptr() == Arc::as_ptr(&ticket.0)
    }

    fn new(
        endpoint: Endpoint,
        (rank, ranks): (usize, &[Addr]),
        options: &Mesh,
        now: Duration,
    ) -> Result<Self> {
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
            ticket: Weak::new(),
            bell: None,
            news: Vec::new(),
            outcome: None,
            endpoint,
            rank,
            ranks: ranks.to_vec(),
            job: connect.key,
            connect: Connect {
                key: (connect.key << 32) | rank as u64,
                ..connect.clone()
            },
            accept: connect.as_accept(),
            window: options.window.unwrap_or(DEFAULT_WINDOW).max(1),
            end: now + deadline,
            uncalled: around.filter(|&peer| calls(rank, peer, size)).collect(),
            calling: 0,
            peers: HashMap::new(),
            up: vec![None; size],
            count: 0,
            held: Vec::new(),
        })
    }

    /// The rank that a request is from, if it is one of this mesh.
    fn caller(&self, endpoint: u64, (port, key): (u32, u64)) -> Option<usize> {
        let peer = key as u32 as usize;
        let is_ours = endpoint == self.endpoint.0
            && key >> 32 == self.job
            && self.ranks.get(peer)?.port == port
            && calls(peer, self.rank, self.ranks.len());
        (is_ours && self.outcome.is_none() && self.up[peer].is_none()).then_some(peer)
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

impl<S: Supplier> Job<S> for Wiring {
    fn advance(&mut self, accord: &mut Accord<S>, events: &mut Vec<Event>) -> bool {
        let mut wired = Ok(());
        for event in mem::take(events) {
            wired = wired.and(accord.take_in(self, event, events));
        }
        if self.ticket.strong_count() == 0 {
            self.cancel(accord, Cause::Closed.into());
            return false;
        }
        if self.outcome.is_none() {
            match wired.and_then(|()| accord.wire(self)) {
                Ok(false) => {}
                Ok(true) => accord.conclude(self, Ok(())),
                Err(error) => accord.conclude(self, Err(error)),
            }
        }
        if let Some(bell) = self.bell.as_mut().filter(|_| !self.news.is_empty()) {
            bell.ring();
        }
        true
    }

    fn cancel(&mut self, accord: &mut Accord<S>, error: Error) {
        if !matches!(self.outcome, Some(Err(_))) {
            accord.conclude(self, Err(error));
        }
    }

    fn deadline(&self) -> Option<Duration> {
        self.outcome.is_none().then_some(self.end)
    }

    fn as_any(&mut self) -> &mut dyn Any {
        self
    }
}

impl<S: Supplier> Accord<S> {
    pub(super) fn begin_mesh(
        &mut self,
        endpoint: Endpoint,
        (rank, ranks): (usize, &[Addr]),
        options: &Mesh,
        bell: Option<Bell>,
    ) -> Result<Ticket> {
        let mut wiring = Wiring::new(endpoint, (rank, ranks), options, self.now())?;
        let state = self.endpoints.get(&endpoint.0).ok_or(Cause::BadHandle)?;
        if !state.is_paired {
            return Err(Cause::NotInProfile.into());
        }
        if self.jobs.len() >= MAX_MESHES {
            let message = format!("{MAX_MESHES} are on their way, which is all that a context may");
            return Err(Error::new(ErrorKind::Cause(Cause::TooManyObjects), message));
        }
        let is_twin = |it: &mut Wiring| (it.endpoint, it.job) == (endpoint, wiring.job);
        if self.wirings().any(is_twin) {
            let error = bad("another with this key is on its way".into());
            return Err(error.with_cure("give each mesh its own key"));
        }
        self.check_callers(&wiring)?;
        self.listen_for_mesh(endpoint, options.connect.deadline)?;
        let lanes = usize::from(options.connect.lanes.unwrap_or(1));
        self.plan_qps(ranks[rank].host, (ranks.len() - 1) * lanes);

        let ticket = Ticket(Arc::default());
        (wiring.ticket, wiring.bell) = (Arc::downgrade(&ticket.0), bell);
        self.jobs.push(Box::new(wiring));
        self.run_jobs(0);
        let timed = self.set_timer();
        timed.inspect_err(|_| self.abort_mesh(&ticket))?;
        Ok(ticket)
    }

    /// Does the work that is `ready`, and gives what is new, and the outcome if the mesh has ended.
    pub(super) fn collect_mesh(
        &mut self,
        ticket: &Ticket,
        ready: &[u64],
    ) -> (Vec<Progress>, Option<Outcome>) {
        let Some(wiring) = self.wiring(ticket) else {
            let error = Error::os(libc::ECANCELED, "it is over, or was cancelled");
            return (Vec::new(), Some(Err(error)));
        };
        // Its driver is here, and need not be called.
        let mut bell = wiring.bell.take();
        if let Some(bell) = bell.as_mut().filter(|bell| bell.is_rung()) {
            bell.hear();
        }
        let has_work = wiring.outcome.is_none() && ready.iter().any(|&token| token != BELL);
        let ready: Vec<_> = ready.iter().copied().filter(|&it| it != BELL).collect();
        if let Some(Err(error)) = has_work.then(|| self.work(&ready)) {
            self.abort_mesh(ticket);
            return (Vec::new(), Some(Err(error)));
        }
        let Some(wiring) = self.wiring(ticket) else {
            return (Vec::new(), None);
        };
        wiring.bell = bell;
        let news = mem::take(&mut wiring.news);
        let Some(outcome) = wiring.outcome.take() else {
            return (news, None);
        };
        let (up, held) = (mem::take(&mut wiring.up), mem::take(&mut wiring.held));
        self.remove_mesh(ticket);
        self.events.extend(held);
        (news, Some(outcome.map(|()| up)))
    }

    pub(super) fn abort_mesh(&mut self, ticket: &Ticket) {
        if let Some(mut job) = self.remove_mesh(ticket) {
            job.cancel(self, Cause::Closed.into());
        }
    }

    fn wirings(&mut self) -> impl Iterator<Item = &mut Wiring> {
        let jobs = self.jobs.iter_mut();
        jobs.filter_map(|job| job.as_any().downcast_mut())
    }

    fn wiring(&mut self, ticket: &Ticket) -> Option<&mut Wiring> {
        self.wirings().find(|wiring| wiring.is(ticket))
    }

    fn remove_mesh(&mut self, ticket: &Ticket) -> Option<Box<dyn Job<S>>> {
        let index = self.jobs.iter_mut().position(|job| {
            let wiring = job.as_any().downcast_ref::<Wiring>();
            wiring.is_some_and(|wiring| wiring.is(ticket))
        })?;
        Some(self.jobs.remove(index))
    }

    /// Calls the next ranks. Returns whether all are up.
    fn wire(&mut self, wiring: &mut Wiring) -> Result<bool> {
        self.flush();
        if !self.endpoints.contains_key(&wiring.endpoint.0) {
            return Err(Error::os(libc::ECANCELED, "its endpoint was unbound"));
        }
        if wiring.count + 1 == wiring.ranks.len() {
            return Ok(true);
        }
        if self.now() >= wiring.end {
            return Err(wiring.timed_out());
        }
        self.call_ranks(wiring).map(|()| false)
    }

    /// A mesh that is up can still fail, for as long as the caller does not have its result.
    fn conclude(&mut self, wiring: &mut Wiring, mut outcome: Result<()>) {
        if wiring.outcome.is_none() {
            self.end_plans();
            outcome = outcome.and(self.end_mesh_listen(wiring.endpoint));
        }
        if outcome.is_err() {
            self.events.extend(mem::take(&mut wiring.held));
            self.disown(mem::take(&mut wiring.peers).into_keys());
            self.flush();
        }
        wiring.outcome = Some(outcome);
        wiring.bell.iter_mut().for_each(Bell::ring);
    }

    fn call_ranks(&mut self, wiring: &mut Wiring) -> Result<()> {
        let room = (wiring.window - wiring.calling).min(wiring.uncalled.len());
        let peers: Vec<_> = wiring.uncalled.drain(..room).collect();
        let left = wiring.end.saturating_sub(self.now());
        wiring.connect.deadline = Some(left.max(Duration::from_millis(1)));
        let user_data = self.user_data(wiring.endpoint)?;
        let call = |&peer: &usize| (wiring.ranks[peer], &wiring.connect, user_data.into());
        let started = self.start_connects(wiring.endpoint, peers.iter().map(call).collect());
        let mut outcome = Ok(());
        for (peer, started) in peers.iter().zip(started) {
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
    fn check_callers(&self, wiring: &Wiring) -> Result<()> {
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
    fn answer_rank(&mut self, wiring: &mut Wiring, info: &Info) {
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

    /// Puts the event in `others` if it is not the mesh's.
    fn take_in(
        &mut self,
        wiring: &mut Wiring,
        event: Event,
        others: &mut Vec<Event>,
    ) -> Result<()> {
        if let Event::Request(info) | Event::Up(info) = &event {
            self.answer_rank(wiring, info);
        }
        let peer = event.conn().and_then(|conn| wiring.peers.get(&conn));
        let Some(&peer) = peer else {
            others.push(event);
            return Ok(());
        };
        let is_called = calls(wiring.rank, peer, wiring.ranks.len());
        match event {
            Event::Request(_) => (),
            Event::Up(info) => {
                // The caller hears of it through the result, so a connect leaves its pointer alone.
                self.label(info.conn.into(), info.user_data);
                wiring.calling -= usize::from(is_called);
                wiring.count += usize::from(wiring.up[peer].replace(info).is_none());
                wiring.news.push(Progress {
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
            event => wiring.held.push(event),
        }
        Ok(())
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
