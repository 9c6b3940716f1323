// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The caller's callbacks, as a supplier.

use crate::edge::{null, refuse};
use crate::{event, layout, sys};
use ibaccord::{
    ffi, Error, ErrorKind, Need, Order, OwnQp, Owner, Port, QpRef, Qpn, Result, Supplier, Verbs,
    VerbsQp,
};
use std::ptr::{self, NonNull};
use std::{cell::Cell, ffi::c_void};
use std::{io, ops::Range};

thread_local! {
    static USER_DATA: Cell<u64> = const { Cell::new(0) };
}

/// That of the QP whose callback this thread is in.
pub fn current_user_data() -> u64 {
    USER_DATA.get()
}

fn calling_back<R>(user_data: u64, callback: impl FnOnce() -> R) -> R {
    let outer = USER_DATA.replace(user_data);
    let result = callback();
    USER_DATA.set(outer);
    result
}

/// A callback's argument.
#[derive(Clone, Copy)]
pub struct Arg(pub *mut c_void);

// SAFETY: Callbacks run in whichever thread makes a call, as the header says.
unsafe impl Send for Arg {}

impl Arg {
    pub fn get(self) -> *mut c_void {
        self.0
    }
}

type Callback<R> = unsafe extern "C" fn(*mut c_void, *mut ffi::ibv_qp) -> R;

/// Invariant: the callbacks are as the header describes them.
pub enum Theirs {
    /// With the QPs that cannot be reused, if there is no callback to discard them.
    Callbacks(sys::ibaccord_supplier, Vec<Qp>),
    Numbers(Range<u32>),
}

/// Invariant: the QP is valid until this is dropped, which gives it back.
pub struct Supplied {
    qp: NonNull<ffi::ibv_qp>,
    supplier: sys::ibaccord_supplier,
    user_data: u64,
}

pub enum Qp {
    Supplied(Supplied),
    /// One that was handed over, for which no callback runs.
    Own(OwnQp),
    Number(Qpn),
}

// SAFETY: A QP is not tied to a thread, and the library drops it only inside the caller's calls.
unsafe impl Send for Supplied {}

impl Supplied {
    /// Runs one of its supplier's callbacks on it.
    fn call<R>(&self, pick: fn(&sys::ibaccord_supplier) -> Option<Callback<R>>) -> Option<R> {
        let callback = pick(&self.supplier)?;
        // SAFETY: By the invariants.
        let call = || unsafe { callback(self.supplier.arg, self.qp.as_ptr()) };
        Some(calling_back(self.user_data, call))
    }
}

impl Qp {
    fn supplied(
        qp: NonNull<ffi::ibv_qp>,
        supplier: sys::ibaccord_supplier,
        user_data: u64,
    ) -> Self {
        Self::Supplied(Supplied {
            qp,
            supplier,
            user_data,
        })
    }

    fn lend(&self) -> QpRef<'_> {
        match self {
            // SAFETY: By the invariant.
            Self::Supplied(it) => unsafe { QpRef::from_raw(it.qp) },
            Self::Own(qp) => qp.lend(),
            Self::Number(qpn) => QpRef::number(*qpn, false, None),
        }
    }
}

/// Invariant: as for [`Theirs`].
struct Maker(sys::ibaccord_supplier);

// SAFETY: The header says that workers call `make`.
unsafe impl Send for Maker {}

impl Maker {
    fn make(self, port: &Port) -> Result<Qp> {
        let qp = self.0.make.map(|make| {
            // SAFETY: By the invariant, and the port outlives the call.
            unsafe { make(self.0.arg, &port.to_raw()) }
        });
        let qp = qp
            .and_then(NonNull::new)
            .map(|qp| Qp::supplied(qp, self.0, 0));
        qp.ok_or_else(|| refuse(libc::EIO, "the supplier gave no QP"))
    }
}

impl Drop for Supplied {
    fn drop(&mut self) {
        if self.call(|it| it.take_back).is_none() {
            // SAFETY: By the invariant. The library does not use the QP again.
            unsafe { ffi::ibv_destroy_qp(self.qp.as_ptr()) };
        }
    }
}

impl Theirs {
    /// # Safety
    ///
    /// `supplier` is by the header's contract, and its callbacks for as long as the result lives.
    pub unsafe fn new(supplier: *const sys::ibaccord_supplier) -> Result<Self> {
        // SAFETY: By the caller's promise.
        let Some((mut supplier, mask)) = unsafe { layout::read(supplier) }? else {
            return Ok(Self::Numbers(0..0));
        };
        supplier.discard = mask
            .pick(sys::IBACCORD_SUPPLIER_DISCARD, supplier.discard)
            .flatten();
        supplier.supply.ok_or_else(|| null("the supply callback"))?;
        Ok(Self::Callbacks(supplier, Vec::new()))
    }

    pub fn numbers(first: u32) -> Self {
        Self::Numbers(first..ibaccord::MULTICAST_QPN.0)
    }
}

/// Calls `f` with the need as C has it.
fn with_need<R>(need: &Need<'_>, f: impl FnOnce(&sys::ibaccord_need) -> R) -> R {
    let (port, conn) = (need.port.to_raw(), need.info.map(event::conn));
    let mut raw = sys::ibaccord_need {
        qp_type: ffi::ibv_qp_type::IBV_QPT_UD,
        lane: 0,
        port: &port,
        conn: conn.as_ref().map_or(ptr::null(), ptr::from_ref),
        endpoint: 0,
        ud_qp: 0,
        handle: need.handle.id(),
        user_data: need.user_data as _,
        qkey: need.qkey.unwrap_or(0),
        pkey_index: need.pkey_index,
        max_datagram: need.max_datagram as u16,
    };
    match need.owner {
        Owner::Lane(_, lane) => {
            (raw.qp_type, raw.lane) = (ffi::ibv_qp_type::IBV_QPT_RC, lane as u32);
        }
        Owner::Endpoint(endpoint) => raw.endpoint = endpoint.id(),
        Owner::Multicast(qp) => raw.ud_qp = qp.id(),
    }
    calling_back(need.user_data, || f(&raw))
}

impl Supplier for Theirs {
    type Qp = Qp;

    fn has_qps(&self) -> bool {
        !matches!(self, Self::Numbers(numbers) if numbers.is_empty())
    }

    fn supply(&mut self, need: &Need<'_>) -> Result<Qp> {
        let supplier = match self {
            Self::Callbacks(supplier, _) => *supplier,
            Self::Numbers(numbers) => {
                let none = || {
                    Error::new(ErrorKind::Other, "the context has no QPs to give")
                        .with_cure("hand some over first, or open it with a supplier")
                };
                return Ok(Qp::Number(Qpn(numbers.next().ok_or_else(none)?)));
            }
        };
        let qp = supplier.supply.map(|supply| {
            // SAFETY: The errno is this thread's. The callback is valid by the invariant.
            with_need(need, |need| unsafe {
                *libc::__errno_location() = 0;
                supply(supplier.arg, need)
            })
        });
        match qp.and_then(NonNull::new) {
            Some(qp) => Ok(Qp::supplied(qp, supplier, need.user_data)),
            None => {
                let errno = io::Error::last_os_error()
                    .raw_os_error()
                    .filter(|&e| e != 0);
                Err(refuse(
                    errno.unwrap_or(libc::EIO),
                    "the supplier gave no QP",
                ))
            }
        }
    }

    fn lend<'a>(&'a self, qp: &'a Qp) -> QpRef<'a> {
        qp.lend()
    }

    fn order(&mut self, port: &Port) -> Result<Option<Order<Qp>>> {
        let Self::Callbacks(supplier @ sys::ibaccord_supplier { make: Some(_), .. }, _) = self
        else {
            return Ok(None);
        };
        let (maker, port) = (Maker(*supplier), port.clone());
        Ok(Some(Order::new(move || maker.make(&port), Qp::lend)))
    }

    fn assign(&mut self, qp: &mut Qp, need: &Need<'_>) -> Result<()> {
        self.set_user_data(qp, need.user_data);
        if let Qp::Supplied(Supplied { qp, supplier, .. }) = qp {
            if let Some(assign) = supplier.assign {
                // SAFETY: By the invariants.
                with_need(need, |need| unsafe {
                    assign(supplier.arg, qp.as_ptr(), need)
                });
            }
        }
        Ok(())
    }

    fn set_user_data(&mut self, qp: &mut Qp, user_data: u64) {
        if let Qp::Supplied(qp) = qp {
            qp.user_data = user_data;
        }
    }

    fn post_receives(&mut self, qp: &mut Qp) -> Result<()> {
        let Qp::Supplied(qp) = qp else {
            return Ok(());
        };
        match qp.call(|it| it.post_receives) {
            None | Some(0) => Ok(()),
            Some(errno) => Err(refuse(
                errno.saturating_abs(),
                "the supplier could not post",
            )),
        }
    }

    fn retire(&mut self, qp: &mut Qp) {
        if let Qp::Supplied(qp) = qp {
            qp.call(|it| it.retire);
        }
    }

    fn discard(&mut self, mut qp: Qp) {
        let (Qp::Supplied(Supplied { supplier, .. }), Self::Callbacks(_, unusable)) =
            (&mut qp, self)
        else {
            return;
        };
        match (supplier.discard, supplier.take_back) {
            // It would only be supplied again, so it goes back at the close.
            (None, Some(_)) => unusable.push(qp),
            (discard, _) => supplier.take_back = discard,
        }
    }
}

/// A supplier whose QPs C can use.
pub trait Native: Supplier {
    fn pointer(&self, qp: &Self::Qp) -> Result<*mut ffi::ibv_qp>;
    fn borrow(qp: OwnQp) -> Result<Self::Qp>;
}

impl Native for Theirs {
    fn pointer(&self, qp: &Qp) -> Result<*mut ffi::ibv_qp> {
        match qp {
            Qp::Supplied(it) => Ok(it.qp.as_ptr()),
            Qp::Own(qp) => Ok(qp.as_ptr()),
            Qp::Number(_) => Err(refuse(libc::EOPNOTSUPP, "the context has only QP numbers")),
        }
    }

    fn borrow(qp: OwnQp) -> Result<Qp> {
        Ok(Qp::Own(qp))
    }
}

impl Native for Verbs {
    fn pointer(&self, qp: &VerbsQp) -> Result<*mut ffi::ibv_qp> {
        Ok(self.raw(qp))
    }

    fn borrow(_: OwnQp) -> Result<VerbsQp> {
        Err(makes_its_own())
    }
}

pub fn makes_its_own() -> Error {
    refuse(libc::EOPNOTSUPP, "the context makes its own QPs")
        .with_cure("use ibaccord_open() to hand over yours")
}
