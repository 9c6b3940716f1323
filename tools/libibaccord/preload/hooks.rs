// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The functions of the C library that we stand in front of.
//!
//! For anything but a channel they take no lock and allocate nothing, so they stay safe in signal
//! handlers. A thread that is cancelled unwinds through them, so nothing here has a destructor.

use crate::{process, ucma::Command};
use libc::{c_char, c_int, c_uint, c_void, size_t, ssize_t};
use rustix::io::Errno;
use std::ffi::CStr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::{mem, ptr};

const DEVICE: &CStr = c"/dev/infiniband/rdma_cm";

/// Declares a function that gives the next library's function of that name.
macro_rules! next {
    ($($name:ident = $symbol:literal: $type:ty;)*) => {
        $(fn $name() -> $type {
            static FOUND: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

            if FOUND.load(Relaxed).is_null() {
                // SAFETY: The name is a C string.
                FOUND.store(unsafe { libc::dlsym(libc::RTLD_NEXT, $symbol.as_ptr()) }, Relaxed);
            }
            // SAFETY: The C library has the function, with this type.
            unsafe { mem::transmute::<*mut c_void, $type>(FOUND.load(Relaxed)) }
        })*

        /// `dlsym` must not have its first run in a signal handler.
        extern "C" fn find_all() {
            $($name();)*
        }
    };
}

type Open = unsafe extern "C-unwind" fn(*const c_char, c_int, ...) -> c_int;

next! {
    next_open = c"open": Open;
    next_open64 = c"open64": Open;
    next_write = c"write": unsafe extern "C-unwind" fn(c_int, *const c_void, size_t) -> ssize_t;
    next_close = c"close": unsafe extern "C-unwind" fn(c_int) -> c_int;
}

#[used]
#[link_section = ".init_array"]
static ON_LOAD: extern "C" fn() = find_all;

fn fail(errno: Errno) -> c_int {
    // SAFETY: The location is this thread's.
    unsafe { *libc::__errno_location() = errno.raw_os_error() };
    -1
}

/// # Safety
///
/// As for `open`.
unsafe fn open_with(next: Open, path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: By the caller's promise.
    let fd = unsafe { next(path, flags, mode) };
    // SAFETY: The kernel has read the path, so it is a C string.
    if fd < 0 || unsafe { CStr::from_ptr(path) } != DEVICE {
        return fd;
    }
    match process::open_channel(fd) {
        Ok(()) => fd,
        Err(errno) => {
            // SAFETY: Nobody else has the descriptor.
            unsafe { next_close()(fd) };
            fail(errno)
        }
    }
}

/// # Safety
///
/// As for the C library's.
#[no_mangle]
pub unsafe extern "C-unwind" fn open(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: By the caller's promise.
    unsafe { open_with(next_open(), path, flags, mode) }
}

/// # Safety
///
/// As for the C library's.
#[no_mangle]
pub unsafe extern "C-unwind" fn open64(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: By the caller's promise.
    unsafe { open_with(next_open64(), path, flags, mode) }
}

/// # Safety
///
/// As for the C library's.
#[no_mangle]
pub unsafe extern "C-unwind" fn close(fd: c_int) -> c_int {
    if process::is_channel(fd) {
        process::close_channel(fd);
    }
    // SAFETY: By the caller's promise.
    unsafe { next_close()(fd) }
}

/// # Safety
///
/// As for the C library's. The pointers in a command to a channel must be valid.
#[no_mangle]
pub unsafe extern "C-unwind" fn write(fd: c_int, buffer: *const c_void, len: size_t) -> ssize_t {
    // SAFETY: By the caller's promise.
    let pass_on = || unsafe { next_write()(fd, buffer, len) };
    let command = match process::is_channel(fd) {
        // SAFETY: By the caller's promise.
        true => unsafe { Command::new(fd, buffer.cast(), len) },
        false => None,
    };
    let Some(command) = command else {
        return pass_on();
    };
    if !command.gets_event() {
        return match process::with(|cm| cm.execute(&command)) {
            Ok(()) => len as ssize_t,
            Err(errno) => fail(errno) as ssize_t,
        };
    }
    loop {
        let written = pass_on();
        // Another thread may have destroyed the token's id meanwhile.
        match (written >= 0).then(|| command.token()).flatten() {
            Some(token) if !process::with(|cm| cm.deliver(&command, token)) => (),
            _ => return written,
        }
    }
}
