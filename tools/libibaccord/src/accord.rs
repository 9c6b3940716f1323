// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The calls that users make.

mod answer;
mod attach;
mod drive;
mod ending;
mod groups;
mod mesh;
mod pace;
mod routes;
mod service;
mod shortage;
mod stock;

pub use mesh::{Mesh, Progress};

use crate::file::{Call, File};
use crate::options::check_rnr_timer;
use crate::poll::{Alarm, Poller};
use crate::{uapi, Accept, Addr, Answer, Bind, Cause, Conn, Connect, Endpoint};
use crate::{Error, Event, Info, Listen, Port, Prompt, Qpn, Result, Status, Step, Supplier};
use crate::{Group, Object, Profile, Route};
use answer::Pending;
use attach::Uds;
use groups::GroupState;
use pace::Pace;
use service::Service;
use shortage::Retry;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::{Duration, Instant};
use stock::{Set, Stock};

/// librdmacm's, so that its programs can reply to our datagrams.
const DEFAULT_QKEY: u32 = 0x0123_4567;

/// The poller's tokens.
const FILE: u64 = 0;
const OTHER: u64 = 1;

/// The result of [`Accord::connect`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Connecting {
    /// The connection.
    pub conn: Conn,
    /// This peer and key had it already, up or on its way. It has no second [`Event::Up`].
    pub existing: bool,
}

struct EndpointState<Q> {
    /// Only a datagram endpoint has one.
    qkey: Option<u32>,
    /// Whether its connections have keys.
    is_paired: bool,
    listen: Listen,
    /// The UD QPs, by device, port and P_Key index.
    qps: HashMap<(u32, u8, u16), Service<Q>>,
}

struct ConnState<Q> {
    /// Its endpoint's handle, once it has had a prompt.
    endpoint: u64,
    /// The QPs that the module has been given, oldest first. Once up, only those in use.
    sets: Vec<Set<Q>>,
    phase: Phase,
    confirm: bool,
    /// That of its connect.
    min_rnr_timer: Option<u8>,
    /// The peer's port and the key, if it came to a listener and is not closed or in a mesh.
    request: Option<(u32, u64)>,
    /// The caller has been given the event of the newest prompt, which is then its to decide.
    shown: bool,
    /// The caller was shown a request that no longer needs its decision.
    overtaken: bool,
    /// Data that overtook `UP`, with the QP that it came on.
    early: Vec<(Qpn, Event)>,
    fault: Option<Error>,
    /// The module has freed the handle, but the caller has yet to see the last event.
    ended: bool,
}

enum Phase {
    /// The next move is the module's.
    Waiting,
    /// It needs QPs, and waits for its turn.
    Queued(Box<Info>),
    /// The supplier had no QPs for this exchange, and will be asked again.
    Short(u32, Error),
    /// The next move is the caller's.
    Asked(Prompt, Box<Info>),
    /// The newest QPs are in RTR, and the RTU is due.
    Accepted,
    Up,
}

impl<Q> Default for ConnState<Q> {
    fn default() -> Self {
        Self {
            endpoint: 0,
            sets: Vec::new(),
            phase: Phase::Waiting,
            confirm: false,
            min_rnr_timer: None,
            request: None,
            shown: false,
            overtaken: false,
            early: Vec::new(),
            fault: None,
            ended: false,
        }
    }
}

enum Timer<Q> {
    /// These QPs have rested.
    Return(Set<Q>),
    /// Look for data on an accepted connection, which has waited this long since the last look.
    Probe(Conn, Duration),
    /// Ask the supplier again.
    Retry(Box<Retry>),
    /// The requests in flight have aged.
    Period,
}

/// An open `/dev/infiniband/accord`, with its endpoints, connections, groups, routes and QPs.
///
/// Connections advance only inside [`wait`](Self::wait), [`wait_for`](Self::wait_for) and
/// [`try_next`](Self::try_next). Dropping it puts their QPs in ERR, and tells the peers.
///
/// It may move between threads:
///
/// ```no_run
/// let mut accord = ibaccord::Accord::open(ibaccord::Verbs::new()?)?;
/// std::thread::spawn(move || accord.wait());
/// # Ok::<(), ibaccord::Error>(())
/// ```
pub struct Accord<S: Supplier> {
    // Field order is teardown order: connections end before their QPs, and QPs before the supplier.
    file: File,
    endpoints: HashMap<u64, EndpointState<S::Qp>>,
    conns: HashMap<Conn, ConnState<S::Qp>>,
    /// Connections that are closing, of which the caller is to hear nothing.
    disowned: HashSet<Conn>,
    pace: Pace,
    groups: HashMap<Group, GroupState>,
    uds: Uds<S::Qp>,
    /// Whether the module has freed the handle, with the caller yet to see the last event.
    routes: HashMap<Route, bool>,
    /// The number keeps timers of one instant apart.
    timers: BTreeMap<(Instant, u64), Timer<S::Qp>>,
    timers_made: u64,
    /// Calls to go in the next batch.
    answers: Vec<(Call, Pending<S::Qp>)>,
    /// At most what one read and one poll of the supplier gave.
    events: VecDeque<Event>,
    buffer: Vec<u8>,
    poller: Poller,
    alarm: Alarm,
    stock: Stock<S>,
}

impl<S: Supplier> Accord<S> {
    /// Opens the module, to connect QPs from `supplier`.
    pub fn open(supplier: S) -> Result<Self> {
        let (file, poller, alarm) = (File::open()?, Poller::new()?, Alarm::new()?);
        poller.add(file.as_fd(), FILE)?;
        poller.add(alarm.as_fd(), OTHER)?;
        if let Some(fd) = supplier.fd() {
            poller.add(fd, OTHER)?;
        }
        Ok(Self {
            stock: Stock::new(supplier, file.query()?.ports),
            file,
            endpoints: HashMap::new(),
            conns: HashMap::new(),
            disowned: HashSet::new(),
            pace: Pace::new(),
            groups: HashMap::new(),
            uds: Uds::new(),
            routes: HashMap::new(),
            timers: BTreeMap::new(),
            timers_made: 0,
            answers: Vec::new(),
            events: VecDeque::new(),
            buffer: vec![0; 64 << 10],
            poller,
            alarm,
        })
    }

    /// Has `observer` told of each step between events.
    pub fn observe(&mut self, observer: impl FnMut(Step<'_>) + Send + 'static) {
        self.stock.observer = Box::new(observer);
    }

    /// The module's ports and counters.
    pub fn query(&self) -> Result<Status> {
        self.file.query()
    }

    /// Our user's objects in this network namespace, of all files; with `CAP_NET_ADMIN`, everyone's.
    pub fn objects(&self) -> Result<Vec<Object>> {
        self.file.objects()
    }

    /// Asks for an [`Event::State`] at each change of those [`objects`](Self::objects).
    pub fn monitor(&mut self) -> Result<()> {
        let mut call = Call::new(uapi::OBJECT_MODULE, uapi::MODULE_MONITOR, 0);
        let done = self.file.call(&mut call).map(drop);
        let failed = |error: Error| match error.cause() {
            Some(Cause::TooManyObjects) => error
                .with_message("the user has 32 monitors, which is all that one may")
                .with_cure("stop one of them"),
            _ => error,
        };
        done.map_err(|error| failed(error).context("cannot monitor"))
    }

    /// The port that a group, a route or an object names.
    pub fn port_at(&mut self, device: u32, port_num: u8) -> Result<Port> {
        self.stock.port(&self.file, device, port_num)
    }

    /// The port that a connection uses.
    pub fn port(&mut self, info: &Info) -> Result<Port> {
        self.port_at(info.device, info.port_num)
    }

    /// The supplier.
    pub fn supplier(&self) -> &S {
        &self.stock.supplier
    }

    /// The supplier.
    pub fn supplier_mut(&mut self) -> &mut S {
        &mut self.stock.supplier
    }

    /// Takes an address, or the wildcard, and a port. Port 0 picks a free one.
    pub fn bind(&mut self, local: Addr, options: &Bind) -> Result<Endpoint> {
        let mut call = options.call(local);
        let handle = self
            .file
            .call(&mut call)
            .map_err(|error| error.involving([local.host]));
        let handle = handle.map_err(|error| error.context(format_args!("cannot bind {local}")))?;
        let qkey = options.qkey.unwrap_or(DEFAULT_QKEY);
        let state = EndpointState {
            qkey: options.datagram.then_some(qkey),
            is_paired: options.profile == Profile::Native && !options.datagram,
            listen: Listen {
                backlog: Some(0),
                ..Listen::default()
            },
            qps: HashMap::new(),
        };
        self.endpoints.insert(handle, state);
        let port = call.out_number(uapi::ATTR_OUT_PORT);
        Ok(Endpoint(handle, port as u32))
    }

    /// Takes requests from peers that we have not called, or changes how.
    pub fn listen(&mut self, endpoint: Endpoint, options: &Listen) -> Result<()> {
        let done = self.file.call(&mut options.call(endpoint));
        done.map_err(|e| e.context(format_args!("cannot listen on port {}", endpoint.port())))?;
        if let Some(state) = self.endpoints.get_mut(&endpoint.0) {
            state.listen = options.clone();
        }
        Ok(())
    }

    /// Starts to connect, whether the peer listens, calls us too, or has yet to start.
    ///
    /// If you have been shown the peer's [`Event::Request`], this gives that connection, and it
    /// stays yours to accept or reject. On a datagram endpoint this looks up a UD service, and ends in
    /// [`Event::Found`].
    pub fn connect(
        &mut self,
        endpoint: Endpoint,
        peer: Addr,
        options: &Connect,
    ) -> Result<Connecting> {
        self.connect_all(endpoint, &[(peer, options)]).remove(0)
    }

    /// [`connect`](Self::connect) for many peers in one system call, with a result for each.
    pub fn connect_all(
        &mut self,
        endpoint: Endpoint,
        peers: &[(Addr, &Connect)],
    ) -> Vec<Result<Connecting>> {
        let call = |&(peer, options): &(Addr, &Connect)| options.call(endpoint, peer);
        let mut calls: Vec<_> = peers.iter().map(call).collect();
        self.file.run(&mut calls);
        let results = calls.iter().zip(peers).map(|(call, (peer, options))| {
            let failed = |error: Error| {
                let error = error.involving(options.from.into_iter().chain([peer.host]));
                error.context(format_args!("cannot connect to {peer}"))
            };
            let conn = Conn(call.result().map_err(failed)?);
            let existing = call.out_number(uapi::ATTR_OUT_EXISTING) != 0;
            let state = self.conns.entry(conn).or_default();
            state.confirm |= options.confirm;
            state.min_rnr_timer = state.min_rnr_timer.or(options.min_rnr_timer);
            self.take_over(conn, options);
            Ok(Connecting { conn, existing })
        });
        let results = results.collect();
        self.flush();
        // If this fails, the next turn tries again and reports it.
        let _ = self.set_alarm();
        results
    }

    /// Agrees to an [`Event::Request`]. After an error, the request still waits.
    ///
    /// It is no error if the peer has withdrawn meanwhile, or if the supplier is short of memory
    /// and is to be asked again: the next event tells. When the request is a reply that
    /// [`Connect::confirm`] showed, `options` come too late and are not used.
    pub fn accept(&mut self, conn: Conn, options: &Accept) -> Result<()> {
        self.decide(conn, |accord, prompt, info| {
            check_rnr_timer(options.min_rnr_timer)?;
            match accord.agree(prompt, info, options) {
                Ok(made) => accord.run_now(made),
                Err(error) => accord.put_off(Retry::first(prompt, info, options), error),
            }
        })
        .map_err(|error| error.context("cannot accept"))
    }

    /// Says that data has come on an accepted QP, so that it is up without waiting for the RTU.
    ///
    /// The library finds that out by itself too, only later.
    pub fn notify(&mut self, conn: Conn) -> Result<()> {
        self.tell(conn, Answer::Notify)
            .map_err(|error| error.context("cannot notify"))
    }

    /// A connection's QP in each lane, from [`Event::Up`] until [`Event::Down`] is returned.
    pub fn qps(&self, conn: Conn) -> Option<&[S::Qp]> {
        let state = self.conns.get(&conn)?;
        let set = state.sets.last()?;
        matches!(state.phase, Phase::Up).then_some(&set.qps)
    }

    /// How many spent QPs have yet to go back to the supplier.
    pub fn resting(&self) -> usize {
        let counts = self.timers.values().map(|timer| match timer {
            Timer::Return(set) => set.qps.len(),
            Timer::Probe(..) | Timer::Retry(_) | Timer::Period => 0,
        });
        counts.sum()
    }

    /// Blocks until there is an event.
    pub fn wait(&mut self) -> Result<Event> {
        loop {
            match self.pop() {
                Some(event) => return Ok(event),
                None => self.turn(None)?,
            };
        }
    }

    /// Blocks until there is an event, or gives `None` after `timeout`.
    pub fn wait_for(&mut self, timeout: Duration) -> Result<Option<Event>> {
        let start = Instant::now();
        let mut left = timeout;
        while self.events.is_empty() {
            self.turn(Some(left))?;
            left = timeout.saturating_sub(start.elapsed());
            if left.is_zero() {
                break;
            }
        }
        Ok(self.pop())
    }

    /// Does what can be done without blocking, and gives an event if there is one.
    ///
    /// Call this until it gives `None` before you wait for the descriptor, by level or by edge.
    pub fn try_next(&mut self) -> Result<Option<Event>> {
        while self.events.is_empty() && self.turn(Some(Duration::ZERO))? {}
        Ok(self.pop())
    }

    fn state(&mut self, conn: Conn) -> Result<&mut ConnState<S::Qp>> {
        Ok(self.conns.get_mut(&conn).ok_or(Cause::BadHandle)?)
    }
}

/// Readable when [`Accord::try_next`] has work.
impl<S: Supplier> AsFd for Accord<S> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.poller.as_fd()
    }
}

impl<S: Supplier> AsRawFd for Accord<S> {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}
