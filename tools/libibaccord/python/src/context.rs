// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The calls on a context. None of them sleeps: Python waits for the descriptors.
//!
//! `_context.py` makes all but `wake`, `fileno` and `check` under a lock of Python's, which is
//! waited for without the GIL. So no thread holds the GIL while it waits for the library's lock.

use crate::error::{Failure, Result};
use crate::event::{Destination, Draft, Writer};
use crate::handles::Handles;
use crate::options::{bytes, parse, Options};
use crate::supplier::{Callbacks, Objects, Qp, Qps};
use ibaccord::{Accord, Addr, Conn, ConnectWith, Endpoint, Event, Group, Handle, Mesh, Next};
use ibaccord::{Route, Shared, Verbs};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict};
use pyo3::{PyTraverseError, PyVisit};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::Arc;

type Object<'py> = Bound<'py, PyAny>;
/// The peer's rank, how many connections are up, and how many there will be.
type Progress = (usize, usize, usize);
/// The events of a mesh, with none for our own rank.
type ByRank<'py> = Vec<Option<Object<'py>>>;

enum Library {
    ReadyMade(Shared<Verbs>),
    /// Never called without the GIL.
    Pyverbs(Shared<Callbacks>),
}

/// Evaluates `$body` with the GIL, for either kind of QP.
macro_rules! either {
    ($context:expr, |$shared:ident| $body:expr) => {
        match &*$context.library {
            Library::ReadyMade($shared) => $body,
            Library::Pyverbs($shared) => $body,
        }
    };
}

/// As `either`, but other threads run while the commands for ready-made QPs wait for the device.
macro_rules! run {
    ($context:expr, $py:expr, |$shared:ident| $body:expr) => {
        match $context.open()? {
            Library::ReadyMade($shared) => $py.detach(|| $body),
            Library::Pyverbs($shared) => $body,
        }
    };
}

/// Calls a method of the locked `Accord`.
macro_rules! call {
    ($context:expr, $py:expr, $method:ident($($argument:expr),*)) => {
        run!($context, $py, |shared| shared.lock().and_then(|mut it| it.$method($($argument),*)))
    };
}

/// A mesh on its way.
#[pyclass(frozen, module = "ibaccord._native")]
pub struct Meshing(ibaccord::Meshing);

#[pymethods]
impl Meshing {
    fn fileno(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// The part of an Accord that is written in Rust.
#[pyclass(frozen, module = "ibaccord._native")]
pub struct Context {
    library: Arc<Library>,
    /// The process that opened it.
    pid: u32,
    objects: Arc<Objects>,
    is_closed: AtomicBool,
}

fn share<S: Qps>(supplier: S, options: &Options<'_>) -> Result<Shared<S>> {
    let (workers, window) = (options.workers()?, options.get("window")?);
    let mut accord = Accord::open(supplier)?;
    accord.set_workers(&workers)?;
    window.into_iter().for_each(|it| accord.set_window(it));
    Ok(Shared::new(accord)?)
}

/// A child of `fork` shares the QPs and the module's file with its parent, and must not end them.
impl Drop for Context {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.library.clone());
        }
    }
}

impl Context {
    fn is_inherited(&self) -> bool {
        self.pid != std::process::id()
    }

    fn open(&self) -> Result<&Library> {
        match self.closed() {
            true => Err(Failure::Closed),
            false => Ok(&self.library),
        }
    }

    fn handles(&self) -> Result<&Handles> {
        self.open().map(|_| &self.objects.handles)
    }

    fn ready_made(&self, what: &str) -> Result<&Shared<Verbs>> {
        let Library::ReadyMade(shared) = self.open()? else {
            let message = format!("{what} is for ready-made QPs: post on your own with pyverbs");
            return Err(PyTypeError::new_err(message).into());
        };
        Ok(shared)
    }

    fn pyverbs(&self, what: &str) -> Result<&Shared<Callbacks>> {
        let Library::Pyverbs(shared) = self.open()? else {
            let message = format!("{what} is for your own QPs: open the Accord with a supplier");
            return Err(PyTypeError::new_err(message).into());
        };
        Ok(shared)
    }

    fn draft(&self, py: Python<'_>, event: &Event, of: Option<Handle>) -> Result<Option<Draft>> {
        let handles = self.handles()?;
        let draft = either!(self, |shared| {
            let mut accord = shared.lock()?;
            // A `wait` that blocks returns one event, while another thread may watch `fileno`.
            accord.rearm();
            Writer::new(py, &mut *accord, handles).draft(event, of)
        });
        Ok(draft?)
    }

    fn route(&self, route: Option<&Object<'_>>) -> Result<Option<Route>> {
        route.map(|it| self.handles()?.get(it)).transpose()
    }
}

#[pymethods]
impl Context {
    #[new]
    fn new(owner: &Object<'_>, supplier: &Object<'_>, options: &Bound<'_, PyDict>) -> Result<Self> {
        let objects = Objects::new(Handles::new(owner)?, supplier.clone().unbind());
        let objects = Arc::new(objects);
        let library = Options::read(options, |options| {
            if supplier.is_none() {
                return share(Verbs::with(options.verbs()?)?, options).map(Library::ReadyMade);
            }
            // SAFETY: Only `check`, which lends no QP, releases the GIL around `Library::Pyverbs`.
            // Python holds the GIL when it drops the context.
            share(unsafe { Callbacks::new(objects.clone()) }, options).map(Library::Pyverbs)
        })?;
        Ok(Self {
            library: Arc::new(library),
            pid: std::process::id(),
            objects,
            is_closed: AtomicBool::new(false),
        })
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> std::result::Result<(), PyTraverseError> {
        visit.call(&self.objects.supplier)?;
        self.objects.handles.traverse(&visit)
    }

    #[getter]
    fn closed(&self) -> bool {
        self.is_closed.load(Relaxed) || self.is_inherited()
    }

    /// Fails if it is closed, or if this thread is inside a call.
    fn check(&self, py: Python<'_>) -> Result<()> {
        self.open()?;
        // Taking the lock and giving it up touches no QP.
        match py.detach(|| either!(self, |shared| shared.lock().map(drop))) {
            Err(error) if error.errno() == Some(libc::ECANCELED) => Err(Failure::Closed),
            locked => Ok(locked?),
        }
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        if !self.closed() {
            run!(self, py, |shared| shared.close())?;
            self.is_closed.store(true, Relaxed);
        }
        Ok(self.objects.handles.clear(py)?)
    }

    fn fileno(&self) -> Result<RawFd> {
        self.open()?;
        Ok(either!(self, |shared| shared.as_raw_fd()))
    }

    fn wake(&self) {
        if !self.is_inherited() {
            either!(self, |shared| shared.wake());
        }
    }

    /// An event, or else whether there was a wake.
    fn next<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        loop {
            self.objects.check_interrupt()?;
            let next = run!(self, py, |shared| shared.next(Some(Default::default())))?;
            let Next::Event(next) = next else {
                let is_woken = matches!(next, Next::Woken);
                self.objects.check_interrupt()?;
                return Ok(PyBool::new(py, is_woken).to_owned().into_any());
            };
            if let Some(draft) = self.draft(py, &next.event, next.handle)? {
                return Ok(draft.finish(py)?);
            }
        }
    }

    fn bind<'py>(&self, local: &str, options: &Bound<'py, PyDict>) -> Result<Object<'py>> {
        let (py, options) = (options.py(), Options::read(options, Options::bind)?);
        let local = parse(py, local)?;
        let endpoint = call!(self, py, bind(local, &options))?;
        Ok(self.handles()?.add_endpoint(py, endpoint)?)
    }

    fn listen(&self, endpoint: &Object<'_>, options: &Bound<'_, PyDict>) -> Result<()> {
        let (py, options) = (options.py(), Options::read(options, Options::listen)?);
        let endpoint = self.handles()?.get(endpoint)?;
        Ok(call!(self, py, listen(endpoint, &options))?)
    }

    /// Also tells whether the caller has not had this connection before.
    fn connect<'py>(
        &self,
        endpoint: &Object<'py>,
        peer: &str,
        route: Option<&Object<'py>>,
        qps: Vec<Object<'py>>,
        options: &Bound<'py, PyDict>,
    ) -> Result<(Object<'py>, bool)> {
        let (py, handles) = (options.py(), self.handles()?);
        let mut options = Options::read(options, Options::connect)?;
        options.route = self.route(route)?;
        let (endpoint, peer): (Endpoint, Addr) = (handles.get(endpoint)?, parse(py, peer)?);
        let started = if qps.is_empty() {
            call!(self, py, connect(endpoint, peer, &options))?
        } else {
            let shared = self.pyverbs("qps=")?;
            let qps = qps.iter().map(Qp::new).collect::<PyResult<_>>()?;
            let with = ConnectWith { user_data: 0, qps };
            (shared.lock()?).connect_with(endpoint, peer, &options, with)?
        };
        let is_new = handles.find(py, started.conn)?.is_none();
        Ok((handles.conn(py, started.conn, endpoint, peer)?, is_new))
    }

    fn accept(
        &self,
        conn: &Object<'_>,
        qps: Vec<Object<'_>>,
        options: &Bound<'_, PyDict>,
    ) -> Result<()> {
        let (py, options) = (options.py(), Options::read(options, Options::accept)?);
        if let Some(id) = self.handles()?.unless_ended(conn)? {
            if !qps.is_empty() {
                self.hand_over(conn, qps)?;
            }
            call!(self, py, accept(id, &options))?;
        }
        Ok(())
    }

    fn reject(&self, conn: &Object<'_>, data: &Object<'_>) -> Result<()> {
        let (py, data) = (conn.py(), bytes(data)?);
        if let Some(conn) = self.handles()?.unless_ended(conn)? {
            call!(self, py, reject(conn, &data))?;
        }
        Ok(())
    }

    fn notify(&self, conn: &Object<'_>) -> Result<()> {
        if let Some(id) = self.handles()?.unless_ended(conn)? {
            call!(self, conn.py(), notify(id))?;
        }
        Ok(())
    }

    fn hand_over(&self, to: &Object<'_>, qps: Vec<Object<'_>>) -> Result<()> {
        let shared = self.pyverbs("handing over")?;
        let to: Handle = self.handles()?.get(to)?;
        let qps = qps.iter().map(Qp::new).collect::<PyResult<_>>()?;
        Ok(shared.lock()?.hand_over(to, qps)?)
    }

    /// Closes an endpoint, a connection, a group or a route.
    fn end(&self, object: &Object<'_>) -> Result<()> {
        let (py, handles) = (object.py(), &self.objects.handles);
        let Some(handle) = handles.unless_ended::<Handle>(object)? else {
            return Ok(());
        };
        let id = handle.id();
        if handles.is::<Conn>(object)? {
            call!(self, py, close(Conn::from_id(id)))?;
        } else if handles.is::<Group>(object)? {
            call!(self, py, leave(Group::from_id(id)))?;
        } else if handles.is::<Route>(object)? {
            call!(self, py, close_route(Route::from_id(id)))?;
        } else {
            let endpoint = handles.get(object)?;
            call!(self, py, unbind(endpoint))?;
            handles.remove(py, handle)?;
            object.setattr("closed", true)?;
        }
        Ok(())
    }

    fn send(&self, conn: &Object<'_>, data: &Object<'_>, lane: usize) -> Result<()> {
        let (shared, data) = (self.ready_made("send")?, bytes(data)?);
        let conn = self.handles()?.get(conn)?;
        Ok(shared.lock()?.send(conn, lane, &data)?)
    }

    fn send_to(&self, to: &Destination, data: &Object<'_>) -> Result<()> {
        let (shared, data) = (self.ready_made("send_to")?, bytes(data)?);
        Ok(shared.lock()?.send_to(&to.inner, &data)?)
    }

    fn datagram_qp(&self, py: Python<'_>, to: &Destination) -> Result<Option<Py<PyAny>>> {
        let mut accord = self.pyverbs("datagram_qp")?.lock()?;
        let qp = Callbacks::object(accord.datagram_qp(&to.inner)?);
        Ok(qp.map(|qp| qp.clone_ref(py)))
    }

    fn start_mesh(
        &self,
        endpoint: &Object<'_>,
        rank: usize,
        ranks: Vec<String>,
        options: &Bound<'_, PyDict>,
    ) -> Result<Meshing> {
        let (py, endpoint) = (options.py(), self.handles()?.get(endpoint)?);
        let options = Options::read(options, |options| {
            Ok(Mesh {
                connect: options.connect()?,
                window: options.get("window")?,
            })
        })?;
        let ranks = ranks.iter().map(|text| parse(py, text));
        let ranks = ranks.collect::<Result<Vec<Addr>>>()?;
        let meshing = run!(self, py, |it| it
            .start_mesh(endpoint, rank, &ranks, &options));
        Ok(Meshing(meshing?))
    }

    /// What has come up since the last call, and at the end each rank's event.
    fn advance_mesh<'py>(
        &self,
        py: Python<'py>,
        meshing: &Meshing,
    ) -> Result<(Vec<Progress>, Option<ByRank<'py>>)> {
        self.objects.check_interrupt()?;
        let mut news = Vec::new();
        let note = |now: ibaccord::Progress| news.push((now.rank, now.up, now.total));
        let now = Some(Default::default());
        let Some(up) = run!(self, py, |it| it.wait_mesh(&meshing.0, now, note))? else {
            self.objects.check_interrupt()?;
            return Ok((news, None));
        };
        let mut events = Vec::new();
        for info in up {
            let draft = info.map(|info| self.draft(py, &Event::Up(info), None));
            let event = draft.transpose()?.flatten().map(|draft| draft.finish(py));
            events.push(event.transpose()?);
        }
        Ok((news, Some(events)))
    }

    fn cancel_mesh(&self, py: Python<'_>, meshing: &Meshing) -> Result<()> {
        if !self.closed() {
            run!(self, py, |shared| shared.cancel_mesh(&meshing.0))?;
        }
        Ok(())
    }

    fn join<'py>(
        &self,
        address: &str,
        route: Option<&Object<'py>>,
        options: &Bound<'py, PyDict>,
    ) -> Result<Object<'py>> {
        let (py, mut options) = (options.py(), Options::read(options, Options::join)?);
        options.route = self.route(route)?;
        let address = parse(py, address)?;
        let group = call!(self, py, join(address, &options))?;
        Ok(self.handles()?.add(py, group, address)?)
    }

    fn set_attached(&self, group: &Object<'_>, attached: bool) -> Result<()> {
        let (py, group) = (group.py(), self.handles()?.get(group)?);
        let qp = call!(self, py, group_qp(group))?;
        match attached {
            true => Ok(call!(self, py, attach(group, qp))?),
            false => Ok(call!(self, py, detach(group, qp))?),
        }
    }

    fn group_qp(&self, group: &Object<'_>) -> Result<Option<Py<PyAny>>> {
        let (shared, id) = (self.pyverbs("group_qp")?, self.handles()?.get(group)?);
        let mut accord = shared.lock()?;
        let qp = accord.group_qp(id)?;
        let qp = accord.ud_qp(qp).and_then(Callbacks::object);
        Ok(qp.map(|qp| qp.clone_ref(group.py())))
    }

    fn multicast(&self, group: &Object<'_>, data: &Object<'_>) -> Result<()> {
        let (shared, data) = (self.ready_made("multicast")?, bytes(data)?);
        let group = self.handles()?.get(group)?;
        Ok(shared.lock()?.multicast(group, &data)?)
    }

    fn resolve<'py>(&self, address: &str, options: &Bound<'py, PyDict>) -> Result<Object<'py>> {
        let (py, options) = (options.py(), Options::read(options, Options::resolve)?);
        let address = parse(py, address)?;
        let route = call!(self, py, resolve(address, &options))?;
        Ok(self.handles()?.add(py, route, address)?)
    }
}
