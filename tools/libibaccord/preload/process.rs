// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What there is one of in a process: the lock, the set of channels, and the thread that reads the
//! module's events.

use crate::{accord::Accord, cm::Cm, ucma::deputy};
use rustix::io::Errno;
use std::cell::Cell;
use std::os::fd::{AsRawFd, RawFd};
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::{io, mem, process, ptr, time::Duration};

/// A channel's descriptor is below this, which is the kernel's default for `fs.nr_open`.
const MAX_FDS: usize = 1 << 20;
/// How long the reader leaves the module's events to a program that is busy with earlier ones.
const REST: Duration = Duration::from_millis(10);
/// glibc's and musl's.
const PTHREAD_CANCEL_DISABLE: libc::c_int = 1;

extern "C" {
    fn pthread_setcancelstate(state: libc::c_int, old: *mut libc::c_int) -> libc::c_int;
}

/// A bit for each descriptor that is a channel.
static CHANNELS: [AtomicU32; MAX_FDS / 32] = [const { AtomicU32::new(0) }; MAX_FDS / 32];
/// The process that has them. A child of `vfork` shares this memory, but closes only its own copies.
static OWNER: AtomicU32 = AtomicU32::new(0);

static CM: LazyLock<Mutex<Cm>> = LazyLock::new(|| {
    // SAFETY: The handlers are valid for as long as this library is loaded.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    Mutex::new(Cm::new(start_reader))
});

thread_local! {
    static FORKING: Cell<Option<MutexGuard<'static, Cm>>> = const { Cell::new(None) };
}

fn bit(fd: RawFd) -> Option<(&'static AtomicU32, u32)> {
    let fd = usize::try_from(fd).ok()?;
    Some((CHANNELS.get(fd / 32)?, 1 << (fd % 32)))
}

pub fn is_channel(fd: RawFd) -> bool {
    bit(fd).is_some_and(|(word, bit)| word.load(Relaxed) & bit != 0)
}

fn unmark(fd: RawFd) {
    if let Some((word, bit)) = bit(fd) {
        word.fetch_and(!bit, Relaxed);
    }
}

pub fn open_channel(fd: RawFd) -> Result<(), Errno> {
    let (word, bit) = bit(fd).ok_or(Errno::MFILE)?;
    with(|cm| cm.open_channel(fd));
    OWNER.store(process::id(), Relaxed);
    word.fetch_or(bit, Relaxed);
    Ok(())
}

pub fn close_channel(fd: RawFd) {
    if OWNER.load(Relaxed) == process::id() {
        with(|cm| cm.close_channel(fd));
        unmark(fd);
    }
}

fn lock() -> MutexGuard<'static, Cm> {
    CM.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `f` as a system call would run: no handler interrupts it, and it cannot be cancelled.
///
/// A thread that it starts has all signals blocked, and so takes none of the program's.
#[inline(never)]
pub fn with<R>(f: impl FnOnce(&mut Cm) -> R) -> R {
    // SAFETY: Zeros are an empty set.
    let [mut all, mut before]: [libc::sigset_t; 2] = unsafe { mem::zeroed() };
    let mut cancel = 0;
    // SAFETY: The pointers are to locals, or to this thread's errno.
    let errno = unsafe {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut cancel);
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        *libc::__errno_location()
    };
    let result = catch_unwind(AssertUnwindSafe(|| f(&mut lock())));
    let result = result.unwrap_or_else(|_| process::abort());
    // SAFETY: As above.
    unsafe {
        *libc::__errno_location() = errno;
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        pthread_setcancelstate(cancel, &mut cancel);
    }
    result
}

fn start_reader(accord: Arc<Accord>) -> io::Result<Thread> {
    let read = move || {
        let mut rests = false;
        while rests || accord.wait().is_ok() {
            let mut cm = lock();
            if !cm.is_reader(thread::current().id()) {
                return;
            }
            cm.catch_up();
            rests = cm.lets_reader_rest();
            drop(cm);
            if rests {
                thread::park_timeout(REST);
            }
        }
    };
    let read = move || catch_unwind(read).unwrap_or_else(|_| process::abort());
    let thread = thread::Builder::new().name("ibaccord".into()).spawn(read)?;
    Ok(thread.thread().clone())
}

extern "C" fn before_fork() {
    let _ = FORKING.try_with(|held| held.set(Some(lock())));
}

extern "C" fn in_parent() {
    let _ = FORKING.try_with(Cell::take);
}

/// The kernel refuses a child the use of its parent's channels, so it starts with none.
extern "C" fn in_child() {
    let Ok(Some(mut cm)) = FORKING.try_with(Cell::take) else {
        return;
    };
    let parents = mem::replace(&mut *cm, Cm::new(start_reader));
    parents.channels().for_each(unmark);
    for fd in parents.accord().into_iter().flat_map(Accord::fds) {
        // SAFETY: Its owner is forgotten, and the thread that shares it is not in this process.
        unsafe { rustix::io::close(fd.as_raw_fd()) };
    }
    mem::forget(parents);
    deputy::forget();
}
