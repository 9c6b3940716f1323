// SPDX-License-Identifier: GPL-2.0

//! Who a process is, for others to see.

use crate::bindings;
use kernel::task::Kuid;

/// A process as it was at one moment. It keeps no more alive than the number.
///
/// # Invariants
///
/// It owns a reference count of `pid`, unless that is null.
pub struct Process {
    pid: *mut bindings::pid,
    /// Its effective user.
    pub user: Kuid,
    /// Its name, padded with at least one zero.
    pub command: [u8; bindings::TASK_COMM_LEN as usize],
}

// SAFETY: Any thread may drop a reference.
unsafe impl Send for Process {}
// SAFETY: A pid's numbers never change.
unsafe impl Sync for Process {}

impl Process {
    /// The calling process.
    pub fn current() -> Self {
        let mut command = [0; bindings::TASK_COMM_LEN as usize];
        // SAFETY: The buffer is of the right length. The pid is null, or comes with a reference.
        let pid = unsafe {
            bindings::accord_get_current_comm(command.as_mut_ptr());
            bindings::accord_get_current_tgid()
        };
        Self {
            pid,
            user: Kuid::current_euid(),
            command,
        }
    }

    /// A part of the kernel: root's, with no process id.
    pub fn kernel(mut command: [u8; bindings::TASK_COMM_LEN as usize]) -> Self {
        let [.., last] = &mut command;
        *last = 0;
        Self {
            pid: core::ptr::null_mut(),
            user: Kuid::from_raw(kernel::bindings::kuid_t { val: 0 }),
            command,
        }
    }

    /// Its user id and process id, as the calling task's namespaces number them.
    pub fn ids(&self) -> (u32, u32) {
        // SAFETY: The pid is null or held, and either is allowed.
        unsafe {
            (
                bindings::accord_munged_uid(self.user.into_raw()),
                bindings::pid_vnr(self.pid).unsigned_abs(),
            )
        }
    }
}

/// What is remembered of a process. Unlike a [`Process`], it keeps no PID namespace alive.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct PastProcess {
    /// The id of its PID namespace, its number on the host, and its number in that namespace.
    numbers: (u64, bindings::pid_t, bindings::pid_t),
    pub user: Kuid,
    pub command: [u8; bindings::TASK_COMM_LEN as usize],
}

impl From<&Process> for PastProcess {
    fn from(it: &Process) -> Self {
        let (mut global, mut own) = (0, 0);
        // SAFETY: The pid is null or held, and either is allowed.
        let namespace = unsafe { bindings::accord_pid_numbers(it.pid, &mut global, &mut own) };
        Self {
            numbers: (namespace, global, own),
            user: it.user,
            command: it.command,
        }
    }
}

impl PastProcess {
    /// As [`Process::ids`], but only the host and its own namespace know its process id.
    pub fn ids(&self) -> (u32, u32) {
        let (namespace, global, own) = self.numbers;
        // SAFETY: These take only numbers.
        unsafe {
            (
                bindings::accord_munged_uid(self.user.into_raw()),
                bindings::accord_pid_as_seen(namespace, global, own).unsigned_abs(),
            )
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // SAFETY: We own a reference, and null is ignored.
        unsafe { bindings::put_pid(self.pid) }
    }
}
