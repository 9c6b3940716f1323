// SPDX-License-Identifier: GPL-2.0 OR MIT

//! epoll, eventfd and timerfd, which make several sources into one descriptor.

use crate::error::{Error, Result};
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{eventfd, EventfdFlags};
use rustix::io::{ioctl_fionbio, read, write, Errno};
use rustix::time::{timerfd_create, timerfd_settime, Itimerspec, Timespec};
use rustix::time::{TimerfdClockId, TimerfdFlags, TimerfdTimerFlags};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};
use std::{io, mem::MaybeUninit};

/// The longest timeout of `epoll_wait`.
const LONGEST_WAIT: Duration = Duration::from_millis(i32::MAX as u64);

fn failure(call: &'static str) -> impl Fn(Errno) -> Error {
    move |errno| Error::from(io::Error::from(errno)).context(call)
}

fn timespec(duration: Duration) -> Timespec {
    Timespec {
        tv_sec: duration.as_secs() as _,
        tv_nsec: duration.subsec_nanos() as _,
    }
}

pub(crate) fn set_nonblocking(fd: BorrowedFd<'_>) -> Result<()> {
    ioctl_fionbio(fd, true).map_err(failure("ioctl"))
}

/// A set of descriptors, itself readable while one of them is.
pub(crate) struct Epoll(OwnedFd);

impl Epoll {
    pub(crate) fn new() -> Result<Self> {
        let fd = epoll::create(CreateFlags::CLOEXEC);
        fd.map(Self).map_err(failure("epoll_create1"))
    }

    pub(crate) fn add(&self, fd: BorrowedFd<'_>, token: u64) -> Result<()> {
        let added = epoll::add(&self.0, fd, EventData::new_u64(token), EventFlags::IN);
        added.map_err(|errno| match (errno, failure("epoll_ctl")(errno)) {
            (Errno::NOSPC, error) => {
                error.with_cure("raise the user's limit, the sysctl fs.epoll.max_user_watches")
            }
            (_, error) => error,
        })
    }

    pub(crate) fn remove(&self, fd: BorrowedFd<'_>) -> Result<()> {
        epoll::delete(&self.0, fd).map_err(failure("epoll_ctl"))
    }

    /// The tokens of the readable descriptors. A signal ends the wait early, with none.
    pub(crate) fn wait(&self, timeout: Option<Duration>) -> Result<Vec<u64>> {
        let timeout = timeout.map(|timeout| timespec(timeout.min(LONGEST_WAIT)));
        let mut events = [MaybeUninit::uninit(); 64];
        match epoll::wait(&self.0, &mut events, timeout.as_ref()) {
            Ok((ready, _)) => Ok(ready.iter().map(|event| event.data.u64()).collect()),
            Err(Errno::INTR) => Ok(Vec::new()),
            Err(errno) => Err(failure("epoll_wait")(errno)),
        }
    }
}

impl AsFd for Epoll {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A descriptor that is readable while its sum is not 0.
pub(crate) struct Counter(OwnedFd);

impl Counter {
    pub(crate) fn new() -> Result<Self> {
        let fd = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        fd.map(Self).map_err(failure("eventfd"))
    }

    /// Safe in a signal handler.
    pub(crate) fn add(&self, value: u64) {
        // This fails only if the sum is at its limit, and so readable.
        let _ = write(&self.0, &value.to_ne_bytes());
    }

    /// Gives the sum, and sets it to 0.
    pub(crate) fn take(&self) -> u64 {
        let mut sum = [0; 8];
        read(&self.0, &mut sum).map_or(0, |_| u64::from_ne_bytes(sum))
    }
}

impl AsFd for Counter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A descriptor that is readable from a set time on.
pub(crate) struct Timer {
    fd: OwnedFd,
    epoch: Instant,
    at: Option<Duration>,
}

impl Timer {
    pub(crate) fn new() -> Result<Self> {
        let fd = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC);
        Ok(Self {
            fd: fd.map_err(failure("timerfd_create"))?,
            epoch: Instant::now(),
            at: None,
        })
    }

    /// The time since it was made.
    pub(crate) fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    pub(crate) fn set(&mut self, at: Option<Duration>) -> Result<()> {
        if at == self.at {
            return Ok(());
        }
        // A delay of zero would disarm it.
        let delay = at.map_or(Duration::ZERO, |at| {
            at.saturating_sub(self.now()) + Duration::from_nanos(1)
        });
        let spec = Itimerspec {
            it_interval: timespec(Duration::ZERO),
            it_value: timespec(delay),
        };
        timerfd_settime(&self.fd, TimerfdTimerFlags::empty(), &spec)
            .map_err(failure("timerfd_settime"))?;
        self.at = at;
        Ok(())
    }
}

impl AsFd for Timer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
