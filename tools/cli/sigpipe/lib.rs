// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Passes on the disposition of `SIGPIPE` that this process was started with.
//!
//! Rust ignores the signal before `main`, and gives it its default in the programs that it starts.
//! A service that systemd has started with it ignored would then die of a closed socket.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static INHERITED: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

extern "C" fn remember() {
    // SAFETY: Ignoring a signal runs no code.
    let before = unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    if before == libc::SIG_IGN {
        INHERITED.store(before, Relaxed);
    }
}

#[used]
#[link_section = ".init_array"]
static BEFORE_MAIN: extern "C" fn() = remember;

/// Has `command` start with `SIGPIPE` ignored, if we did.
pub fn pass_on(command: &mut Command) {
    let restore = || {
        // SAFETY: The disposition is `SIG_DFL` or `SIG_IGN`.
        unsafe { libc::signal(libc::SIGPIPE, INHERITED.load(Relaxed)) };
        Ok(())
    };
    // SAFETY: `signal` is async-signal-safe.
    unsafe { command.pre_exec(restore) };
}
