// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The calls that users make.

mod attach;
mod bell;
mod connect;
mod ending;
mod groups;
mod handed;
mod io;
mod jobs;
mod labels;
mod listen;
mod own;
mod pool;
mod routes;
mod service;
mod shared;
mod stock;
mod turn;
mod workers;

pub(crate) use bell::Bell;
pub use connect::{ConnectWith, Connecting};
pub(crate) use jobs::Job;
pub use shared::{Guard, Next, Shared};
pub use workers::Workers;

use crate::addr::{Addr, Host};
use crate::error::{Error, Result};
use crate::event::{Delivery, Event, Step};
use crate::supplier::Supplier;
use crate::sys::ioctl::{
    check_rnr_timer, Bind, Call, Endpoint, File, Group, Info, Listen, Object, Port, Profile, Route,
    Status,
};
use crate::sys::poll::{Epoll, Timer};
use accord_abi::{uapi, Cause};
use attach::UdQps;
use groups::GroupState;
use ibaccord_engine::{Accept, Answer, Conn};
use io::{Engine, Io};
use pool::QpPool;
use service::Service;
use std::collections::{HashMap, HashSet, VecDeque};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// librdmacm's, so that its programs can reply to our datagrams.
const DEFAULT_QKEY: u32 = 0x0123_4567;

/// The tokens of the descriptors in the epoll set.
const FILE: u64 = 0;
const OTHER: u64 = 1;
pub(crate) const BELL: u64 = 2;

pub(crate) struct EndpointState<Q> {
    host: Host,
    port: u32,
    /// Only a datagram endpoint has one.
    qkey: Option<u32>,
    /// Whether its connections have keys.
    pub(crate) is_paired: bool,
    /// As the caller has set it.
    listen: Listen,
    /// How many are on their way, for which it listens in any case.
    meshes: usize,
    /// The UD QPs, by device, port and P_Key index.
    qps: HashMap<(u32, u8, u16), Service<Q>>,
}

/// An open `/dev/infiniband/accord`, with its endpoints, connections, groups, routes and QPs.
///
/// Connections advance only inside [`wait`](Self::wait), [`wait_for`](Self::wait_for) and
/// [`try_next`](Self::try_next). Dropping it puts their QPs in ERR, and tells the peers.
///
/// [`Shared`] lets threads use it at once. By itself, it may move between them:
///
/// ```no_run
/// let mut accord = ibaccord::Accord::open(ibaccord::Verbs::new()?)?;
/// std::thread::spawn(move || accord.wait());
/// # Ok::<(), ibaccord::Error>(())
/// ```
pub struct Accord<S: Supplier> {
    // Field order is teardown order: connections end before their QPs, and QPs before the supplier.
    file: File,
    pub(crate) endpoints: HashMap<u64, EndpointState<S::Qp>>,
    pub(crate) engine: Engine<S::Qp>,
    /// Connections that are closing, of which the caller is to hear nothing.
    disowned: HashSet<Conn>,
    groups: HashMap<Group, GroupState>,
    ud_qps: UdQps<S::Qp>,
    /// Whether the module has freed the handle, with the caller yet to see the last event.
    routes: HashMap<Route, bool>,
    /// At most what one read and one poll of the supplier gave.
    pub(crate) events: VecDeque<Event>,
    buffer: Vec<u8>,
    pub(crate) jobs: Vec<Box<dyn Job<S>>>,
    /// How many there have been.
    turns: u64,
    /// If threads share it.
    bell: Option<Bell>,
    epoll: Arc<Epoll>,
    timer: Timer,
    pool: QpPool<S>,
}

impl<S: Supplier> Accord<S> {
    /// Opens the module, to connect QPs from `supplier`.
    pub fn open(supplier: S) -> Result<Self> {
        let (file, epoll, timer) = (File::open()?, Epoll::new()?, Timer::new()?);
        let accord = Self {
            pool: QpPool::new(supplier, file.query()?.ports),
            file,
            endpoints: HashMap::new(),
            engine: Engine::default(),
            disowned: HashSet::new(),
            groups: HashMap::new(),
            ud_qps: UdQps::new(),
            routes: HashMap::new(),
            events: VecDeque::new(),
            buffer: vec![0; 64 << 10],
            jobs: Vec::new(),
            turns: 0,
            bell: None,
            epoll: epoll.into(),
            timer,
        };
        accord.watch(&accord.epoll)?;
        Ok(accord)
    }

    /// Has `observer` told of each step between events.
    pub fn observe(&mut self, observer: impl FnMut(Step<'_>) + Send + 'static) {
        self.pool.observer = Box::new(observer);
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
        let port = self.pool.port(&self.file, device, port_num)?;
        Ok(Port::clone(&port))
    }

    /// The port that a connection uses.
    pub fn port(&mut self, info: &Info) -> Result<Port> {
        self.port_at(info.device, info.port_num)
    }

    /// The supplier.
    pub fn supplier(&self) -> &S {
        &self.pool.supplier
    }

    /// The supplier.
    pub fn supplier_mut(&mut self) -> &mut S {
        &mut self.pool.supplier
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
        let port = call.out_number(uapi::ATTR_OUT_PORT) as u32;
        let state = EndpointState {
            host: local.host,
            port,
            meshes: 0,
            qkey: options.datagram.then_some(qkey),
            is_paired: options.profile == Profile::Native && !options.datagram,
            listen: Listen {
                backlog: Some(0),
                ..Listen::default()
            },
            qps: HashMap::new(),
        };
        self.endpoints.insert(handle, state);
        if !options.datagram {
            self.plan_qps(local.host, 0);
        }
        let endpoint = Endpoint(handle, port);
        self.pool.labels.set(endpoint, 0);
        Ok(endpoint)
    }

    /// The endpoint with this handle.
    pub fn endpoint(&self, id: u64) -> Result<Endpoint> {
        let state = self.endpoints.get(&id).ok_or(Cause::BadHandle)?;
        Ok(Endpoint(id, state.port))
    }

    /// Agrees to an [`Event::Request`]. After an error, the request still waits.
    ///
    /// It is no error if the peer has withdrawn meanwhile, or if the supplier is short of memory
    /// and is to be asked again: the next event tells. When the request is a reply that
    /// [`Connect::confirm`] showed, `options` come too late and are not used.
    pub fn accept(&mut self, conn: Conn, options: &Accept) -> Result<()> {
        let options = check_rnr_timer(options.min_rnr_timer).map(|()| options.clone());
        self.decide(conn, true, options)
            .map_err(|error| error.context("cannot accept"))
    }

    /// Says that data has come on an accepted QP, so that it is up without waiting for the RTU.
    ///
    /// The library finds that out by itself too, only later.
    pub fn notify(&mut self, conn: Conn) -> Result<()> {
        let (engine, io) = &mut self.split();
        engine
            .tell(io, conn, Answer::Notify)
            .map_err(|error| error.context("cannot notify"))
    }

    /// A connection's QP in each lane, from [`Event::Up`] until [`Event::Down`] is returned.
    pub fn qps(&self, conn: Conn) -> Option<&[S::Qp]> {
        let state = self.engine.conns().get(&conn)?;
        let set = state.sets.last()?;
        state.is_up().then_some(&set.qps)
    }

    /// How many spent QPs have yet to go back to the supplier.
    pub fn resting(&self) -> usize {
        self.engine.resting().map(|set| set.qps.len()).sum()
    }

    /// Sets how many new requests may be unanswered at once. The default is 64, and the least 1.
    ///
    /// Further connects wait their turn, and take no QP until then. A request stops counting
    /// after a second at most, and a peer that has none unanswered gets one in any case.
    pub fn set_window(&mut self, requests: usize) {
        self.engine.set_window(requests);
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
        while !self.has_events() {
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
        Ok(self.try_deliver()?.map(|delivery| delivery.event))
    }

    /// [`try_next`](Self::try_next), with the pointer and the count of the event's handle.
    pub fn try_deliver(&mut self) -> Result<Option<Delivery>> {
        while !self.has_events() && self.turn(Some(Duration::ZERO))? {}
        Ok(self.deliver())
    }

    /// The engine, and what it acts through.
    fn split(&mut self) -> (&mut Engine<S::Qp>, Io<'_, S>) {
        let io = Io {
            file: &self.file,
            endpoints: &mut self.endpoints,
            timer: &self.timer,
            pool: &mut self.pool,
        };
        (&mut self.engine, io)
    }

    fn decide(&mut self, conn: Conn, accept: bool, options: Result<Accept>) -> Result<()> {
        let (engine, io) = &mut self.split();
        engine.decide(io, conn, accept, options)?;
        self.set_timer()
    }

    pub(crate) fn accept_soon(&mut self, conn: Conn, options: &Accept) -> bool {
        let (engine, io) = &mut self.split();
        engine.accept_soon(io, conn, options)
    }

    pub(crate) fn flush(&mut self) {
        let (engine, io) = &mut self.split();
        engine.flush(io);
    }
}

/// Readable when [`Accord::try_next`] has work.
impl<S: Supplier> AsFd for Accord<S> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

impl<S: Supplier> AsRawFd for Accord<S> {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}
