// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A QP that stays the caller's.

use super::qp::QpRef;
use crate::ffi;
use std::ptr::NonNull;

/// A QP of your own, to [hand over](crate::Accord::hand_over). Dropping this does nothing to it.
#[derive(Debug)]
pub struct OwnQp(NonNull<ffi::ibv_qp>);

// SAFETY: libibverbs ties no QP to a thread.
unsafe impl Send for OwnQp {}

impl OwnQp {
    /// The QP at this address.
    ///
    /// # Safety
    ///
    /// `qp` comes from libibverbs, and is not destroyed while the result lives. The library drops
    /// it before the [`Event::Returned`](crate::Event::Returned) that names the QP.
    pub unsafe fn from_raw(qp: NonNull<ffi::ibv_qp>) -> Self {
        Self(qp)
    }

    /// The `ibv_qp`.
    pub fn as_ptr(&self) -> *mut ffi::ibv_qp {
        self.0.as_ptr()
    }

    /// For [`Supplier::lend`](crate::Supplier::lend).
    pub fn lend(&self) -> QpRef<'_> {
        // SAFETY: By the promise to `from_raw`.
        unsafe { QpRef::from_raw(self.0) }
    }
}
