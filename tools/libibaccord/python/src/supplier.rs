// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A Python object of the class `Supplier`, as the library's supplier.

use crate::event::fill;
use crate::{handles::Handles, pyverbs::PyverbsQp};
use ibaccord::ffi::ibv_qp_type::{IBV_QPT_RC, IBV_QPT_UD};
use ibaccord::{Activity, Error, ErrorKind, Need, Owner, QpRef, Qpn, Result, Supplier, Verbs};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use std::cell::{Cell, RefCell};
use std::io;
use std::sync::{Arc, Mutex};

/// A supplier whose QPs may be Python's to see.
pub trait Qps: Supplier {
    fn object(_qp: &Self::Qp) -> Option<&Py<PyAny>> {
        None
    }
}

impl Qps for Verbs {}

impl Qps for Callbacks {
    fn object(qp: &Qp) -> Option<&Py<PyAny>> {
        Some(qp.inner.object())
    }
}

/// What a context has of Python's, and shares with its supplier.
pub struct Objects {
    pub handles: Handles,
    pub supplier: Py<PyAny>,
    /// A `KeyboardInterrupt` or the like from a callback, which the next wait raises.
    interrupt: Mutex<Option<PyErr>>,
}

impl Objects {
    pub fn new(handles: Handles, supplier: Py<PyAny>) -> Self {
        Self {
            handles,
            supplier,
            interrupt: Mutex::default(),
        }
    }

    fn swap_interrupt(&self, new: Option<PyErr>) -> Option<PyErr> {
        std::mem::replace(&mut *self.interrupt.lock().ok()?, new)
    }

    pub fn check_interrupt(&self) -> PyResult<()> {
        self.swap_interrupt(None).map_or(Ok(()), Err)
    }
}

pub struct Qp {
    inner: PyverbsQp,
    /// What it serves, until it is found closed.
    owner: Cell<Option<Owner>>,
}

impl Qp {
    pub fn new(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self {
            inner: PyverbsQp::new(object)?,
            owner: Cell::new(None),
        })
    }
}

/// # Invariants
///
/// A thread that calls a context with this supplier holds the GIL throughout, except inside the
/// callbacks. Those take `&mut self`, so no lent QP lives across one.
pub struct Callbacks {
    objects: Arc<Objects>,
    /// The QPs that the caller was found to have closed since the last poll, each once.
    closed: RefCell<Vec<(Owner, Qpn)>>,
}

impl Callbacks {
    /// # Safety
    ///
    /// The caller keeps the type's invariant.
    pub unsafe fn new(objects: Arc<Objects>) -> Self {
        Self {
            objects,
            closed: RefCell::default(),
        }
    }

    fn need<'py>(&self, py: Python<'py>, need: &Need<'_>) -> PyResult<Bound<'py, PyAny>> {
        let (handles, fields) = (&self.objects.handles, PyDict::new(py));
        let mut holder = handles.find(py, need.handle)?;
        fill!(fields, {
            type: need.info.map_or("ud", |_| "rc"),
            device: &need.port.name,
            port_num: need.port.port_num,
            max_datagram: need.max_datagram,
        });
        if let (Owner::Lane(_, lane), Some(info)) = (need.owner, need.info) {
            fill!(fields, {
                lane: lane,
                conn: &holder,
                peer: info.peer.to_string(),
                key: info.key,
                data: PyBytes::new(py, &info.data),
            });
            holder = holder.or(handles.find(py, info.endpoint)?);
        }
        fill!(fields, { user_data: holder.map(|it| it.getattr("user_data")).transpose()? });
        let class = py.import("ibaccord._supplier")?.getattr("Need")?;
        class.call((), Some(&fields))
    }

    /// The library's error for what a callback has raised.
    fn failure(&self, py: Python<'_>, owner: Option<Owner>, raised: PyErr) -> Error {
        if !raised.is_instance_of::<PyException>(py) {
            // The library asks again, in case the program goes on.
            self.objects.swap_interrupt(Some(raised));
            return io::Error::from_raw_os_error(libc::EAGAIN).into();
        }
        let message = format!("the supplier failed with {raised}");
        let raised = raised.into_value(py).into_bound(py);
        if let Some(Owner::Lane(conn, _)) = owner {
            if let Ok(Some(conn)) = self.objects.handles.find(py, conn) {
                // It only adds a traceback to the last event's error.
                let _ = conn.setattr("_fault", &raised);
            }
        }
        // The second is pyverbs' name for it.
        let errno = |name| raised.getattr(name).ok()?.extract::<i32>().ok();
        match errno("errno").or_else(|| errno("error_code")) {
            Some(errno @ 1..) => Error::from(io::Error::from_raw_os_error(errno)).context(message),
            _ => Error::new(ErrorKind::Other, message),
        }
    }

    /// Calls a method that has nobody to raise to.
    fn tell(&self, method: &str, qp: &Qp) {
        Python::attach(|py| {
            let supplier = self.objects.supplier.bind(py);
            match supplier.call_method1(method, (qp.inner.object(),)) {
                Ok(_) => {}
                Err(raised) if raised.is_instance_of::<PyException>(py) => {
                    raised.write_unraisable(py, Some(supplier));
                }
                Err(raised) => drop(self.objects.swap_interrupt(Some(raised))),
            }
        });
    }
}

impl Supplier for Callbacks {
    type Qp = Qp;

    fn supply(&mut self, need: &Need<'_>) -> Result<Qp> {
        Python::attach(|py| {
            let supply = || {
                let supplier = self.objects.supplier.bind(py);
                let qp = Qp::new(&supplier.call_method1("supply", (self.need(py, need)?,))?)?;
                let qp_type = need.info.map_or(IBV_QPT_UD, |_| IBV_QPT_RC);
                qp.inner.check(py, qp_type, &need.port.name)?;
                qp.owner.set(Some(need.owner));
                Ok(qp)
            };
            supply().map_err(|raised| self.failure(py, Some(need.owner), raised))
        })
    }

    fn has_qps(&self) -> bool {
        Python::attach(|py| {
            let has = self.objects.supplier.call_method0(py, "_has_qps");
            has.and_then(|has| has.extract(py)).unwrap_or(true)
        })
    }

    fn assign(&mut self, qp: &mut Qp, need: &Need<'_>) -> Result<()> {
        qp.owner.set(Some(need.owner));
        Ok(())
    }

    fn lend<'a>(&'a self, qp: &'a Qp) -> QpRef<'a> {
        // SAFETY: By the invariant.
        let lent = unsafe { qp.inner.lend(Python::assume_attached()) };
        lent.unwrap_or_else(|| {
            let qpn = qp.inner.qpn();
            let owner = qp.owner.take();
            self.closed.borrow_mut().extend(owner.zip(Some(qpn)));
            qp.inner.destroyed()
        })
    }

    fn post_receives(&mut self, qp: &mut Qp) -> Result<()> {
        Python::attach(|py| {
            let supplier = self.objects.supplier.bind(py);
            let post = || supplier.call_method1("post_receives", (qp.inner.object(),));
            let posted = qp.inner.check_open(py).and_then(|()| post());
            (posted.map(drop)).map_err(|raised| self.failure(py, qp.owner.get(), raised))
        })
    }

    fn retire(&mut self, qp: &mut Qp) {
        self.tell("retire", qp);
    }

    fn take_back(&mut self, qp: Qp) {
        self.tell("take_back", &qp);
    }

    fn discard(&mut self, qp: Qp) {
        self.tell("discard", &qp);
    }

    fn poll(&mut self, report: &mut dyn FnMut(Owner, Qpn, Activity)) -> Result<()> {
        for (owner, qpn) in self.closed.take() {
            let error = Error::new(
                ErrorKind::Other,
                format!("QP {qpn} was closed while in use"),
            );
            let error = error.with_cure("close a QP only once the supplier has taken it back");
            report(owner, qpn, Activity::Broken(error));
        }
        Ok(())
    }
}
