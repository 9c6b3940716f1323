// SPDX-License-Identifier: GPL-2.0 OR MIT

//! epoll and timerfd, which make several sources into one descriptor.

use crate::error::{Error, Result};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};
use std::{io, ptr};

/// # Safety
///
/// `fd` is the result of a call that makes a descriptor.
unsafe fn own(fd: RawFd, what: &str) -> Result<OwnedFd> {
    if fd < 0 {
        return Err(Error::last(what));
    }
    // SAFETY: The descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

pub(crate) fn set_nonblocking(fd: BorrowedFd<'_>) -> Result<()> {
    // SAFETY: `F_SETFL` takes a number.
    match unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) } {
        0 => Ok(()),
        _ => Err(Error::last("fcntl")),
    }
}

/// A set of descriptors, itself readable while one of them is.
pub(crate) struct Poller(OwnedFd);

impl Poller {
    pub(crate) fn new() -> Result<Self> {
        // SAFETY: The call takes no pointer, and makes a descriptor.
        unsafe { own(libc::epoll_create1(libc::EPOLL_CLOEXEC), "epoll_create1") }.map(Self)
    }

    pub(crate) fn add(&self, fd: BorrowedFd<'_>, token: u64) -> Result<()> {
        self.control(libc::EPOLL_CTL_ADD, fd, token)
    }

    pub(crate) fn remove(&self, fd: BorrowedFd<'_>) -> Result<()> {
        self.control(libc::EPOLL_CTL_DEL, fd, 0)
    }

    fn control(&self, op: i32, fd: BorrowedFd<'_>, token: u64) -> Result<()> {
        let mut event = libc::epoll_event {
            events: libc::EPOLLIN as u32,
            u64: token,
        };
        // SAFETY: `event` outlives the call.
        match unsafe { libc::epoll_ctl(self.0.as_raw_fd(), op, fd.as_raw_fd(), &mut event) } {
            0 => Ok(()),
            _ => Err(match Error::last("epoll_ctl") {
                error if error.errno() == Some(libc::ENOSPC) => {
                    error.with_cure("raise the user's limit, the sysctl fs.epoll.max_user_watches")
                }
                error => error,
            }),
        }
    }

    /// The tokens of the readable descriptors. A signal ends the wait early, with none.
    pub(crate) fn wait(&self, timeout: Option<Duration>) -> Result<Vec<u64>> {
        const ROOM: usize = 64;

        let millis = timeout.map_or(-1, |timeout| {
            i32::try_from(timeout.as_nanos().div_ceil(1_000_000)).unwrap_or(i32::MAX)
        });
        let mut events = [libc::epoll_event { events: 0, u64: 0 }; ROOM];
        let fd = self.0.as_raw_fd();
        // SAFETY: `events` has room for `ROOM` entries.
        let ready = unsafe { libc::epoll_wait(fd, events.as_mut_ptr(), ROOM as i32, millis) };
        match usize::try_from(ready) {
            Ok(ready) => Ok(events[..ready].iter().map(|event| event.u64).collect()),
            Err(_) if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => Ok(vec![]),
            Err(_) => Err(Error::last("epoll_wait")),
        }
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A descriptor that is readable from a set time on.
pub(crate) struct Alarm {
    fd: OwnedFd,
    epoch: Instant,
    at: Option<Duration>,
}

impl Alarm {
    pub(crate) fn new() -> Result<Self> {
        // SAFETY: The call takes no pointer, and makes a descriptor.
        let fd = unsafe {
            let fd = libc::timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_CLOEXEC);
            own(fd, "timerfd_create")
        }?;
        Ok(Self {
            fd,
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
        // SAFETY: All zeros is a valid `itimerspec`.
        let mut spec: libc::itimerspec = unsafe { std::mem::zeroed() };
        spec.it_value.tv_sec = delay.as_secs() as _;
        spec.it_value.tv_nsec = delay.subsec_nanos() as _;
        // SAFETY: `spec` outlives the call, and the old value is not asked for.
        if unsafe { libc::timerfd_settime(self.fd.as_raw_fd(), 0, &spec, ptr::null_mut()) } != 0 {
            return Err(Error::last("timerfd_settime"));
        }
        self.at = at;
        Ok(())
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
