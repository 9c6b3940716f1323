// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Opening and closing, and events.

use crate::edge::{given, refuse};
use crate::event::{self, Held};
use crate::supplier::{Arg, Theirs};
use crate::threads::{Threads, Visit};
use crate::{attr, sys};
use ibaccord::{Accord, Endpoint, Guard, Next, Result, Shared, Verbs, Workers};
use std::ffi::{c_int, c_uint, c_void};
use std::os::fd::AsRawFd;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::time::Duration;

pub enum Engine {
    Theirs(Shared<Theirs>),
    Verbs(Shared<Verbs>),
}

pub enum Locked<'a> {
    Theirs(Guard<'a, Theirs>),
    Verbs(Guard<'a, Verbs>),
}

/// Evaluates `$body` on the `Shared`, whichever its supplier.
macro_rules! unlocked {
    ($context:expr, $shared:ident => $body:expr) => {
        match &$context.engine {
            $crate::context::Engine::Theirs($shared) => $body,
            $crate::context::Engine::Verbs($shared) => $body,
        }
    };
}

/// Evaluates `$body` on the locked `Accord`, whichever its supplier.
macro_rules! on {
    ($entered:expr, $accord:ident => $body:expr) => {
        match &mut $entered.locked {
            $crate::context::Locked::Theirs(guard) => {
                let $accord = &mut **guard;
                $body
            }
            $crate::context::Locked::Verbs(guard) => {
                let $accord = &mut **guard;
                $body
            }
        }
    };
}

/// What a `struct ibaccord` is.
pub struct Context {
    pub engine: Engine,
    threads: Threads,
}

/// A context that is locked for one call.
pub struct Entered<'a> {
    // Field order is teardown order: once the visit has ended, a close may free the lock.
    pub locked: Locked<'a>,
    pub visit: Visit<'a>,
}

impl Context {
    fn open(engine: Engine) -> *mut sys::ibaccord {
        let threads = Threads::new();
        Box::into_raw(Box::new(Self { engine, threads })).cast()
    }

    fn open_with(supplier: Theirs) -> Result<*mut sys::ibaccord> {
        let shared = Shared::new(Accord::open(supplier)?)?;
        Ok(Self::open(Engine::Theirs(shared)))
    }

    /// # Safety
    ///
    /// `accord` is null, or from an open and not freed during `'a`.
    unsafe fn get<'a>(accord: *mut sys::ibaccord) -> Result<&'a Self> {
        // SAFETY: By the caller's promise.
        unsafe { given(accord.cast(), "the context") }
    }

    /// For a call that waits, and so must not hold the lock.
    ///
    /// # Safety
    ///
    /// `accord` is null, or from an open, and its close has not begun or is this thread's. The
    /// context is not used after the visit.
    pub unsafe fn visit<'a>(accord: *mut sys::ibaccord) -> Result<(&'a Self, Visit<'a>)> {
        // SAFETY: By the caller's promise, and since a close waits for the visit to end.
        let context = unsafe { Self::get(accord) }?;
        Ok((context, context.threads.visit()))
    }

    /// # Safety
    ///
    /// As for [`Self::visit`].
    pub unsafe fn enter<'a>(accord: *mut sys::ibaccord) -> Result<Entered<'a>> {
        // SAFETY: By the caller's promise.
        let (context, visit) = unsafe { Self::visit(accord) }?;
        let locked = match &context.engine {
            Engine::Theirs(shared) => Locked::Theirs(shared.lock()?),
            Engine::Verbs(shared) => Locked::Verbs(shared.lock()?),
        };
        Ok(Entered { locked, visit })
    }
}

impl Entered<'_> {
    pub fn endpoint(&mut self, id: u64) -> Result<Endpoint> {
        on!(self, it => it.endpoint(id))
    }

    pub fn verbs(&mut self) -> Result<&mut Accord<Verbs>> {
        match &mut self.locked {
            Locked::Verbs(accord) => Ok(accord),
            Locked::Theirs(_) => Err(refuse(libc::EOPNOTSUPP, "the QPs are not the library's")
                .with_cure("post on them yourself, or use ibaccord_open_verbs()")),
        }
    }
}

type Observer = Option<unsafe extern "C" fn(*mut c_void, *const sys::ibaccord_step)>;

export! {
    fn ibaccord_open(supplier: *const sys::ibaccord_supplier) -> *mut sys::ibaccord {
        // SAFETY: By the header's contract, which covers the callbacks until the close.
        let supplier = unsafe { Theirs::new(supplier) }?;
        Context::open_with(supplier)
    }

    fn ibaccord_open_verbs(attr: *const sys::ibaccord_verbs_attr) -> *mut sys::ibaccord {
        // SAFETY: By the header's contract.
        let config = unsafe { attr::verbs(attr) }?;
        let accord = Accord::open(Verbs::with(config)?)?;
        Ok(Context::open(Engine::Verbs(Shared::new(accord)?)))
    }

    fn ibaccord_open_no_qp(first_qpn: u32) -> *mut sys::ibaccord {
        Context::open_with(Theirs::numbers(first_qpn))
    }

    fn ibaccord_close(accord: *mut sys::ibaccord) -> c_int {
        // SAFETY: By the header's contract.
        let (context, visit) = unsafe { Context::visit(accord) }?;
        if visit.is_nested() {
            return Err(refuse(libc::EBUSY, "a callback cannot close its context"));
        }
        // After a panic in the middle there is nothing left to close again.
        let close = AssertUnwindSafe(|| unlocked!(context, it => it.close()));
        catch_unwind(close).unwrap_or(Ok(()))?;
        visit.outstay();
        // SAFETY: It is from an open, no call is in it, and the caller makes no more.
        drop(unsafe { Box::from_raw(accord.cast::<Context>()) });
        Ok(0)
    }

    fn ibaccord_shutdown(accord: *mut sys::ibaccord) -> c_int {
        // SAFETY: By the header's contract.
        let (context, _visit) = unsafe { Context::visit(accord) }?;
        unlocked!(context, it => it.shutdown()).map(|()| 0)
    }

    fn ibaccord_wake(accord: *mut sys::ibaccord) -> c_int {
        // SAFETY: By the header's contract.
        unlocked!(unsafe { Context::get(accord) }?, it => it.wake());
        Ok(0)
    }

    fn ibaccord_set_workers(accord: *mut sys::ibaccord, threads: c_uint, stock: c_uint) -> c_int {
        let workers = Workers { threads: threads as usize, stock: stock as usize };
        // SAFETY: By the header's contract.
        on!(unsafe { Context::enter(accord) }?, it => it.set_workers(&workers)).map(|()| 0)
    }

    fn ibaccord_fd(accord: *mut sys::ibaccord) -> c_int {
        // SAFETY: By the header's contract.
        Ok(unlocked!(unsafe { Context::get(accord) }?, it => it.as_raw_fd()))
    }

    fn ibaccord_get_event(
        accord: *mut sys::ibaccord,
        timeout_ms: c_int,
    ) -> *const sys::ibaccord_event {
        // SAFETY: By the header's contract.
        let (context, visit) = unsafe { Context::visit(accord) }?;
        let timeout = u64::try_from(timeout_ms).ok().map(Duration::from_millis);
        match unlocked!(context, it => it.next(timeout))? {
            Next::Event(delivery) => Ok(visit.keep(Held::new(delivery), Held::publish)),
            Next::Woken => Err(refuse(libc::EINTR, "the context was woken")),
            Next::TimedOut => Err(refuse(libc::EAGAIN, "there is no event")),
        }
    }

    fn ibaccord_observe(accord: *mut sys::ibaccord, observer: Observer, arg: *mut c_void) -> c_int {
        let arg = Arg(arg);
        let tell = move |step: &sys::ibaccord_step| {
            if let Some(observer) = observer {
                // SAFETY: By the header's contract, and `step` outlives the call.
                unsafe { observer(arg.get(), step) };
            }
        };
        // SAFETY: By the header's contract.
        let mut context = unsafe { Context::enter(accord) }?;
        on!(context, it => it.observe(move |step| event::step(step, tell)));
        Ok(0)
    }
}
