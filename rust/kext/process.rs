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

impl Drop for Process {
    fn drop(&mut self) {
        // SAFETY: We own a reference, and null is ignored.
        unsafe { bindings::put_pid(self.pid) }
    }
}
