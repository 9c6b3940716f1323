// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Opening and closing, and events.

use crate::edge::{self, given, refuse};
use crate::event::{self, Held, HeldMesh};
use crate::supplier::{Arg, Theirs};
use crate::{attr, sys};
use ibaccord::{Accord, Cause, Endpoint, Error, Result, Verbs, Workers};
use std::collections::HashMap;
use std::ffi::{c_int, c_uint, c_void};
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::Duration;

pub enum Engine {
    Theirs(Accord<Theirs>),
    Verbs(Accord<Verbs>),
}

/// Evaluates `$body` on the `Accord`, whichever its supplier.
macro_rules! on {
    ($context:expr, $accord:ident => $body:expr) => {
        match &mut $context.engine {
            $crate::context::Engine::Theirs($accord) => $body,
            $crate::context::Engine::Verbs($accord) => $body,
        }
    };
}

/// What a `struct ibaccord` is. The mutex is only ever tried, and only a close drops its content.
type Shared = Mutex<ManuallyDrop<Context>>;

pub struct Context {
    pub engine: Engine,
    pub endpoints: HashMap<u64, Endpoint>,
    /// What the pointers that were last returned point to.
    event: Option<Box<Held>>,
    pub mesh: Option<HeldMesh>,
    pub membership: Option<sys::ibaccord_group>,
}

impl Context {
    fn open(engine: Engine) -> *mut sys::ibaccord {
        let context = Self {
            engine,
            endpoints: HashMap::new(),
            event: None,
            mesh: None,
            membership: None,
        };
        Box::into_raw(Box::new(Shared::new(ManuallyDrop::new(context)))).cast()
    }

    /// # Safety
    ///
    /// `accord` is null, or from an open and not closed during `'a`.
    pub unsafe fn enter<'a>(
        accord: *mut sys::ibaccord,
    ) -> Result<MutexGuard<'a, ManuallyDrop<Self>>> {
        // SAFETY: By the caller's promise.
        let context = unsafe { given(accord.cast::<Shared>(), "the context") }?;
        context.try_lock().map_err(|error| match error {
            TryLockError::Poisoned(_) => edge::panicked(),
            TryLockError::WouldBlock => busy(),
        })
    }

    pub fn endpoint(&self, id: u64) -> Result<Endpoint> {
        Ok(*self.endpoints.get(&id).ok_or(Cause::BadHandle)?)
    }

    pub fn verbs(&mut self) -> Result<&mut Accord<Verbs>> {
        match &mut self.engine {
            Engine::Verbs(accord) => Ok(accord),
            Engine::Theirs(_) => Err(refuse(libc::EOPNOTSUPP, "the QPs are not the library's")
                .with_cure("post on them yourself, or use ibaccord_open_verbs()")),
        }
    }
}

fn busy() -> Error {
    refuse(libc::EBUSY, "the context is in another call")
        .with_cure("make no call from a callback, or from two threads at once")
}

type Observer = Option<unsafe extern "C" fn(*mut c_void, *const sys::ibaccord_step)>;

export! {
    fn ibaccord_open(supplier: *const sys::ibaccord_supplier) -> *mut sys::ibaccord {
        // SAFETY: By the header's contract, which covers the callbacks until the close.
        let supplier = unsafe { Theirs::new(supplier) }?;
        Ok(Context::open(Engine::Theirs(Accord::open(supplier)?)))
    }

    fn ibaccord_open_verbs(attr: *const sys::ibaccord_verbs_attr) -> *mut sys::ibaccord {
        // SAFETY: By the header's contract.
        let config = unsafe { attr::verbs(attr) }?;
        Ok(Context::open(Engine::Verbs(Accord::open(Verbs::with(config)?)?)))
    }

    fn ibaccord_open_no_qp(first_qpn: u32) -> *mut sys::ibaccord {
        Ok(Context::open(Engine::Theirs(Accord::open(Theirs::numbers(first_qpn))?)))
    }

    fn ibaccord_close(accord: *mut sys::ibaccord) -> c_int {
        // SAFETY: By the header's contract.
        let mut guard = match unsafe { given(accord.cast::<Shared>(), "the context") }?.try_lock() {
            Ok(guard) => guard,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return Err(busy()),
        };
        // The guard stays, so that a call from `take_back` is refused. After a panic there is
        // nothing left to close again.
        // SAFETY: The content is dropped only here, and the mutex is freed before another call.
        let _ = catch_unwind(AssertUnwindSafe(|| unsafe { ManuallyDrop::drop(&mut guard) }));
        drop(guard);
        // SAFETY: It is from an open, no call is in it, and the caller makes no more.
        drop(unsafe { Box::from_raw(accord.cast::<Shared>()) });
        Ok(0)
    }

    fn ibaccord_set_workers(accord: *mut sys::ibaccord, threads: c_uint, stock: c_uint) -> c_int {
        let workers = Workers { threads: threads as usize, stock: stock as usize };
        // SAFETY: By the header's contract.
        on!(unsafe { Context::enter(accord) }?, it => it.set_workers(&workers)).map(|()| 0)
    }

    fn ibaccord_fd(accord: *mut sys::ibaccord) -> c_int {
        // SAFETY: By the header's contract.
        Ok(on!(unsafe { Context::enter(accord) }?, it => it.as_raw_fd()))
    }

    fn ibaccord_get_event(
        accord: *mut sys::ibaccord,
        timeout_ms: c_int,
    ) -> *const sys::ibaccord_event {
        // SAFETY: By the header's contract.
        let mut context = unsafe { Context::enter(accord) }?;
        let event = on!(context, it => match u64::try_from(timeout_ms) {
            Ok(0) => it.try_next(),
            Ok(millis) => it.wait_for(Duration::from_millis(millis)),
            Err(_) => it.wait().map(Some),
        });
        let event = event?.ok_or_else(|| refuse(libc::EAGAIN, "there is no event"))?;
        Ok(context.event.insert(Held::new(event)).publish())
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
