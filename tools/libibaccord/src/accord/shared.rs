// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One context for many threads.
//!
//! Waiters sleep in the context's epoll set, without the lock. What the kernel has for them wakes
//! them by itself. For the rest, whoever gives up the lock with work left rings the bell, unless
//! nobody can be asleep. So a program with one thread makes the system calls of a plain `Accord`.

use super::bell::{Bell, Waker};
use super::{Accord, BELL};
use crate::error::{Error, Result};
use crate::event::Delivery;
use crate::sys::lock::{FairGuard, FairLock};
use crate::sys::{poll::Epoll, threads::is_worker};
use crate::{event::Event, supplier::Supplier};
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{sync::Arc, thread};

/// An [`Accord`] that any number of threads may call and wait on at once.
///
/// Threads get the lock in the order in which they ask, and no waiter holds it while it sleeps.
/// Each event goes to one thread. A supplier's methods and the observer run with the lock held, so
/// they may use only [`wake`](Self::wake) and the descriptor: all else fails with `EBUSY`.
///
/// ```no_run
/// use ibaccord::{Accord, Addr, Bind, Listen, Shared, Verbs};
///
/// let shared = Shared::new(Accord::open(Verbs::new()?)?)?;
/// std::thread::scope(|scope| {
///     scope.spawn(|| while let Ok(Some(_event)) = shared.wait(None) {});
///     let endpoint = shared.lock()?.bind(Addr::any(7000), &Bind::default())?;
///     shared.lock()?.listen(endpoint, &Listen::default())?;
///     shared.shutdown()
/// })?;
/// # Ok::<(), ibaccord::Error>(())
/// ```
pub struct Shared<S: Supplier> {
    state: FairLock<State<S>>,
    epoll: Arc<Epoll>,
    waker: Waker,
    /// Whether the caller has asked for the descriptor, or has polled in vain and may be about to.
    is_watched: AtomicBool,
}

struct State<S: Supplier> {
    /// `None` once it is closed.
    accord: Option<Accord<S>>,
    /// How many threads wait for an event.
    sleepers: usize,
    /// Whether the caller may be waiting for the descriptor. Once it has polled and got an event, it
    /// polls until there is none.
    is_armed: bool,
    /// Whether the last poll would have taken a wake.
    polls_wakes: bool,
    is_shut_down: bool,
    has_panicked: bool,
}

/// The locked [`Accord`]. Wait through [`Shared`], as a wait through this keeps all others out.
pub struct Guard<'a, S: Supplier> {
    state: FairGuard<'a, State<S>>,
    is_watched: &'a AtomicBool,
    was_panicking: bool,
}

/// What ended a [`Shared::next`].
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant)] // Nearly all are events.
pub enum Next {
    /// An event.
    Event(Delivery),
    /// A [`Shared::wake`].
    Woken,
    /// The timeout.
    TimedOut,
}

impl<S: Supplier> Shared<S> {
    /// Takes over a context, with all that it holds.
    pub fn new(mut accord: Accord<S>) -> Result<Self> {
        let bell = Bell::new()?;
        accord.epoll.add(bell.as_fd(), BELL)?;
        Ok(Self {
            epoll: accord.epoll.clone(),
            waker: accord.bell.insert(bell).waker(),
            is_watched: AtomicBool::new(false),
            state: FairLock::new(State {
                accord: Some(accord),
                sleepers: 0,
                is_armed: true,
                polls_wakes: true,
                is_shut_down: false,
                has_panicked: false,
            }),
        })
    }

    /// Locks the context, for any of its calls.
    ///
    /// Fails with `EBUSY` in a callback or while this thread has another guard, with `ECANCELED`
    /// after [`close`](Self::close), and with `ENOTRECOVERABLE` after a panic under the lock.
    pub fn lock(&self) -> Result<Guard<'_, S>> {
        let guard = self.enter()?;
        guard.check()?;
        Ok(guard)
    }

    /// Blocks until there is an event, a wake or the timeout, and tells which.
    ///
    /// With a timeout of zero it polls. Poll until [`Next::TimedOut`] before you wait for the
    /// descriptor, by level or by edge. Fails with `ECANCELED` after [`shutdown`](Self::shutdown).
    pub fn next(&self, timeout: Option<Duration>) -> Result<Next> {
        self.take(timeout, true)
    }

    /// [`next`](Self::next), with `None` for both the timeout and a wake.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<Option<Event>> {
        self.take(timeout, true).map(Next::into_event)
    }

    /// As [`Accord::try_next`]. It leaves a wake for the next [`wait`](Self::wait).
    pub fn try_next(&self) -> Result<Option<Event>> {
        self.take(Some(Duration::ZERO), false).map(Next::into_event)
    }

    /// Ends one wait: one that is under way, or else the next. It makes the descriptor readable.
    ///
    /// It takes no lock, so a callback or a signal handler may call it.
    pub fn wake(&self) {
        self.waker.wake();
    }

    /// Has every wait and every mesh fail with `ECANCELED`, now and from now on.
    ///
    /// The descriptor stays readable. Other calls go on working.
    pub fn shutdown(&self) -> Result<()> {
        let mut guard = self.lock()?;
        guard.state.is_shut_down = true;
        guard.cancel_jobs(&shut_down());
        Ok(())
    }

    /// Drops the [`Accord`], which ends everything. All waits and later calls fail with `ECANCELED`.
    ///
    /// It works after a panic too, and a second call does nothing.
    pub fn close(&self) -> Result<()> {
        let mut guard = self.enter()?;
        drop(guard.state.accord.take());
        Ok(())
    }

    /// [`lock`](Self::lock), for a call that goes on to wait.
    pub(crate) fn lock_to_wait(&self) -> Result<Guard<'_, S>> {
        let guard = self.lock()?;
        guard.check_running()?;
        Ok(guard)
    }

    fn enter(&self) -> Result<Guard<'_, S>> {
        // The holder of the lock may be waiting for this very worker.
        let state = (!is_worker()).then(|| self.state.lock()).flatten();
        let busy = || {
            Error::os(libc::EBUSY, "this thread is inside a call on the context")
                .with_cure("from a callback, only wake the context or ask for its descriptor")
        };
        Ok(Guard {
            state: state.ok_or_else(busy)?,
            is_watched: &self.is_watched,
            was_panicking: thread::panicking(),
        })
    }

    fn take(&self, timeout: Option<Duration>, takes_wakes: bool) -> Result<Next> {
        let is_polling = timeout == Some(Duration::ZERO);
        let (mut start, mut is_over) = (None, false);
        let mut guard = self.lock_to_wait()?;
        if is_polling {
            guard.state.polls_wakes = takes_wakes;
        }
        loop {
            let next = match takes_wakes && guard.take_wake() {
                true => Next::Woken,
                false => guard.deliver().map_or(Next::TimedOut, Next::Event),
            };
            let is_empty = matches!(next, Next::TimedOut);
            if is_over || !is_empty {
                if is_polling {
                    guard.state.is_armed = !matches!(next, Next::Event(_));
                    self.is_watched.fetch_or(guard.state.is_armed, SeqCst);
                }
                return Ok(next);
            }
            let left = timeout.map(|timeout| match is_polling {
                true => timeout,
                false => timeout.saturating_sub(start.get_or_insert_with(Instant::now).elapsed()),
            });
            let (turns, sleepers) = (guard.turns, usize::from(!is_polling));
            guard.state.sleepers += sleepers;
            drop(guard);
            let ready = self.epoll.wait(left);
            guard = self.enter()?;
            guard.state.sleepers -= sleepers;
            guard.check()?;
            guard.check_running()?;
            let ready = ready?;
            // After another thread's turn, what was ready has most likely been read.
            if !ready.is_empty() && (guard.turns == turns || is_polling) {
                guard.work(&ready)?;
            }
            is_over = match is_polling {
                true => ready.is_empty(),
                false => timeout
                    .zip(start)
                    .is_some_and(|(it, at)| at.elapsed() >= it),
            };
        }
    }
}

fn shut_down() -> Error {
    Error::os(libc::ECANCELED, "the context has been shut down")
}

impl Next {
    fn into_event(self) -> Option<Event> {
        match self {
            Self::Event(delivery) => Some(delivery.event),
            Self::Woken | Self::TimedOut => None,
        }
    }
}

impl<S: Supplier> Guard<'_, S> {
    /// Has the descriptor tell of the events that are left. It is for a thread that has polled and
    /// got an event, and may not poll again.
    pub fn rearm(&mut self) {
        self.state.is_armed = true;
    }

    fn check(&self) -> Result<()> {
        match (&self.state.accord, self.state.has_panicked) {
            (None, _) => Err(Error::os(libc::ECANCELED, "the context has been closed")),
            (_, true) => Err(
                Error::os(libc::ENOTRECOVERABLE, "a thread panicked in a call")
                    .with_cure("close the context"),
            ),
            _ => Ok(()),
        }
    }

    fn check_running(&self) -> Result<()> {
        match self.state.is_shut_down {
            true => Err(shut_down()),
            false => Ok(()),
        }
    }

    fn take_wake(&mut self) -> bool {
        let bell = self.bell.as_mut().filter(|bell| bell.wakes > 0);
        bell.map(|bell| bell.wakes -= 1).is_some()
    }
}

impl<S: Supplier> Deref for Guard<'_, S> {
    type Target = Accord<S>;

    fn deref(&self) -> &Accord<S> {
        let accord = self.state.accord.as_ref();
        accord.expect("a closed context is not locked for the caller")
    }
}

impl<S: Supplier> DerefMut for Guard<'_, S> {
    fn deref_mut(&mut self) -> &mut Accord<S> {
        let accord = self.state.accord.as_mut();
        accord.expect("a closed context is not locked for the caller")
    }
}

impl<S: Supplier> Drop for Guard<'_, S> {
    fn drop(&mut self) {
        let state = &mut *self.state;
        state.has_panicked |= thread::panicking() && !self.was_panicking;
        let Some(accord) = &mut state.accord else {
            return;
        };
        let is_awaited = state.sleepers > 0 || (state.is_armed && self.is_watched.load(SeqCst));
        let has_events = accord.has_events();
        if let Some(bell) = &mut accord.bell {
            let has_wakes = bell.wakes > 0 && (state.sleepers > 0 || state.polls_wakes);
            let has_news = is_awaited && (has_events || has_wakes);
            if has_news || state.is_shut_down || state.has_panicked {
                bell.ring();
            }
        }
    }
}

/// Readable when [`Shared::next`] has work. It needs no lock.
impl<S: Supplier> AsFd for Shared<S> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.is_watched.store(true, SeqCst);
        self.epoll.as_fd()
    }
}

impl<S: Supplier> AsRawFd for Shared<S> {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}
