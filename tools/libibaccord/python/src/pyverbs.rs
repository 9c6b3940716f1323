// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The `ibv_qp` inside a QP of pyverbs.

use ibaccord::{ffi, QpRef, Qpn};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use std::ptr::NonNull;

/// A reference to a `pyverbs.qp.QP`.
///
/// The reference keeps the object alive, but not its `ibv_qp`: closing the object, or its PD, CQ or
/// context, destroys that and clears the pointer. Those calls hold the GIL from start to end.
///
/// # Invariants
///
/// The object has a pointer at `offset`, which is null or a valid QP while the GIL is held.
pub struct PyverbsQp {
    object: Py<PyAny>,
    offset: usize,
    qpn: Qpn,
    address: usize,
}

impl PyverbsQp {
    pub fn new(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let class = object.py().import("pyverbs.qp")?.getattr("QP")?;
        // Unlike `isinstance`, this cannot be told otherwise by the object.
        if !object.get_type().is_subclass(&class)? {
            let given = object.get_type().name()?;
            let message = format!("expected a pyverbs.qp.QP, not {given}");
            return Err(PyTypeError::new_err(message));
        }
        // Debian 13's pyverbs has no accessor. By qp.pxd, which is its interface to other extension
        // modules, the pointer is the first field that QP adds to its base class.
        let mut qp = Self {
            object: object.clone().unbind(),
            offset: (class.getattr("__base__")?.getattr("__basicsize__")?).extract()?,
            qpn: Qpn(0),
            address: 0,
        };
        let raw = qp.open(object.py())?;
        // SAFETY: By the invariant.
        qp.qpn = Qpn(unsafe { raw.as_ref().qp_num });
        qp.address = raw.as_ptr() as usize;
        Ok(qp)
    }

    pub fn object(&self) -> &Py<PyAny> {
        &self.object
    }

    pub fn qpn(&self) -> Qpn {
        self.qpn
    }

    /// What the library is to have in its place, once the caller has closed it.
    pub fn destroyed(&self) -> QpRef<'_> {
        QpRef::destroyed(self.qpn, self.address)
    }

    fn raw(&self, _: Python<'_>) -> Option<NonNull<ffi::ibv_qp>> {
        // SAFETY: By the invariant. We have a reference to the object, and the GIL.
        NonNull::new(unsafe { *self.object.as_ptr().byte_add(self.offset).cast() })
    }

    fn open(&self, py: Python<'_>) -> PyResult<NonNull<ffi::ibv_qp>> {
        (self.raw(py)).ok_or_else(|| PyValueError::new_err("the QP is closed"))
    }

    pub fn check_open(&self, py: Python<'_>) -> PyResult<()> {
        self.open(py).map(drop)
    }

    /// Fails unless it is open, of this `ibv_qp_type`, and on this device.
    pub fn check(&self, py: Python<'_>, qp_type: u32, device: &str) -> PyResult<()> {
        let refuse = |why: &str| Err(PyValueError::new_err(format!("QP {} {why}", self.qpn)));
        let raw = self.open(py)?;
        // SAFETY: By the invariant. A QP's context and device outlive it, and the name ends in a NUL.
        let (found_type, name) = unsafe {
            let name = (*(*raw.as_ref().context).device).name.as_ptr();
            (raw.as_ref().qp_type, std::ffi::CStr::from_ptr(name))
        };
        match name.to_string_lossy() {
            _ if found_type != qp_type => refuse("is of the wrong type"),
            name if name != device => refuse(&format!("is on {name}, not on {device}")),
            _ => Ok(()),
        }
    }

    /// Gives `None` if the caller has closed it.
    ///
    /// # Safety
    ///
    /// The thread keeps the GIL, and runs no Python code, while the result lives.
    pub unsafe fn lend(&self, py: Python<'_>) -> Option<QpRef<'_>> {
        // SAFETY: By the invariant and the caller's promise, nothing destroys the QP meanwhile.
        self.raw(py).map(|raw| unsafe { QpRef::from_raw(raw) })
    }
}
