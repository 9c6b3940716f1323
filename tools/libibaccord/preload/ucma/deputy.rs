// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Threads that write to a channel for those that may not.
//!
//! The kernel lets only threads with the very credentials that opened a channel write to it, and
//! `setuid` gives each thread its own. A new thread shares those of the one that starts it.

use rustix::io::{Errno, Result};
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::mpsc::{channel, Receiver, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{mem, thread};

/// The kernel checks the writer's credentials before it refuses this.
pub(super) const NO_COMMAND: &[u8] = &[0];

struct Deputy {
    commands: Sender<(RawFd, Vec<u8>)>,
    results: Receiver<Result<()>>,
}

/// One for each set of credentials. It is only used under the process's lock.
static DEPUTIES: Mutex<Vec<Deputy>> = Mutex::new(Vec::new());

fn deputies() -> MutexGuard<'static, Vec<Deputy>> {
    DEPUTIES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes to a channel in this thread's own name.
pub(super) fn write_directly(to: RawFd, command: &[u8]) -> Result<()> {
    // SAFETY: A channel is forgotten before it is closed.
    let fd = unsafe { BorrowedFd::borrow_raw(to) };
    rustix::io::write(fd, command).map(drop)
}

/// Has the deputy write that may.
pub(super) fn write(to: RawFd, command: &[u8]) -> Result<()> {
    let ask = |it: &Deputy| {
        it.commands.send((to, command.into())).ok()?;
        it.results.recv().ok()
    };
    let deputies = deputies();
    let mut results = deputies.iter().filter_map(ask);
    let allowed = results.find(|&result| result != Err(Errno::ACCESS));
    allowed.unwrap_or(Err(Errno::ACCESS))
}

/// Sees to it that there is one for a channel that the caller may write to.
pub fn appoint(to: RawFd) -> Result<()> {
    if write(to, NO_COMMAND) != Err(Errno::ACCESS) {
        return Ok(());
    }
    let ((commands, inbox), (outbox, results)) = (channel::<(RawFd, Vec<u8>)>(), channel());
    let serve = move || {
        let mut inbox = inbox.iter();
        inbox.try_for_each(|(to, command)| outbox.send(write_directly(to, &command)))
    };
    let started = thread::Builder::new().name("ibaccord".into()).spawn(serve);
    started.map_err(|_| Errno::AGAIN)?;
    deputies().push(Deputy { commands, results });
    Ok(())
}

/// Ends them all.
pub fn dismiss() {
    deputies().clear();
}

/// For a child of `fork`, in which they do not exist.
pub fn forget() {
    mem::forget(mem::take(&mut *deputies()));
}
