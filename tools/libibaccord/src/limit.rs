// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names the resource limit that an errno stands for.

use libc::{EACCES, EAGAIN, EMFILE, ENFILE, ENOENT, ENOMEM, EPERM};
use rustix::process::{getrlimit, Resource};
use std::os::unix::fs::OpenOptionsExt;
use std::{ffi::c_int, fs::File, io};

/// The cure for an errno that means the same in every call.
pub(crate) fn of_system(errno: c_int) -> Option<String> {
    match errno {
        EMFILE => {
            let limit = getrlimit(Resource::Nofile).current?;
            Some(format!(
                "raise the limit on open files (`ulimit -n`), which is {limit}"
            ))
        }
        ENFILE => Some("raise the host's limit on open files, the sysctl fs.file-max".into()),
        _ => None,
    }
}

/// The cure for the errno of a verb that makes an object.
pub(crate) fn of_verb(verb: &str, errno: c_int) -> Option<String> {
    let locked = getrlimit(Resource::Memlock).current.map(|bytes| {
        let kib = bytes / 1024;
        format!("the limit on locked memory (`ulimit -l`), which is {kib} KiB")
    });
    Some(match (verb, errno, locked) {
        (_, EAGAIN, _) => {
            "the rdma cgroup allows no more on this device: raise its rdma.max".into()
        }
        ("ibv_open_device", EACCES | EPERM | ENOENT, _) => {
            "check that you may write to /dev/infiniband/uverbs*".into()
        }
        ("ibv_reg_mr", ENOMEM | EPERM, Some(locked)) => {
            format!("raise {locked}, or use fewer QPs and buffers")
        }
        // Most devices lock their queues too.
        (_, ENOMEM, locked) => format!(
            "check the device's limits (`ibv_devinfo -v`), free memory and the memory cgroup{}",
            locked.map_or(String::new(), |locked| format!(", and {locked}"))
        ),
        (_, EPERM, Some(locked)) => format!("check {locked}"),
        _ => return None,
    })
}

/// Fails if so many more files cannot be opened. It is for libraries that hide that errno.
pub(crate) fn check_files(count: usize) -> io::Result<()> {
    let open = |_| {
        File::options()
            .read(true)
            .custom_flags(libc::O_PATH)
            .open("/")
    };
    match (0..count).map(open).collect::<io::Result<Vec<_>>>() {
        Err(error) if matches!(error.raw_os_error(), Some(EMFILE | ENFILE)) => Err(error),
        _ => Ok(()),
    }
}
