// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What crosses the boundary: pointers in, and errors out. Panics do not.

use crate::sys;
use ibaccord::{Cause, Error, ErrorKind, Result};
use std::cell::RefCell;
use std::ffi::{c_char, c_int, c_void, CString};
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::{io, ptr, slice};

thread_local! {
    static LAST: RefCell<(CString, c_int)> = RefCell::default();
}

/// Defines functions whose bodies give a `Result`, and holds each to its prototype in the header.
macro_rules! export {
    ($(fn $name:ident($($arg:ident: $type:ty),* $(,)?) -> $result:ty $body:block)*) => {$(
        #[no_mangle]
        unsafe extern "C" fn $name($($arg: $type),*) -> $result {
            $crate::edge::guard(|| $body)
        }
        const _: [unsafe extern "C" fn($($type),*) -> $result; 2] = [$name, $crate::sys::$name];
    )*};
}

/// What a function returns when it fails.
pub trait Outcome {
    const FAILURE: Self;
}

impl Outcome for c_int {
    const FAILURE: Self = -1;
}

impl<T> Outcome for *const T {
    const FAILURE: Self = ptr::null();
}

impl<T> Outcome for *mut T {
    const FAILURE: Self = ptr::null_mut();
}

pub fn guard<T: Outcome>(body: impl FnOnce() -> Result<T>) -> T {
    let result = catch_unwind(AssertUnwindSafe(body));
    result
        .unwrap_or_else(|_| Err(panicked()))
        .unwrap_or_else(|error| {
            // This fails only in a thread that is exiting.
            let _ = LAST.try_with(|last| last.replace((text(&error), cause(error.cause()).into())));
            // SAFETY: The location is this thread's.
            unsafe { *libc::__errno_location() = errno(&error) };
            T::FAILURE
        })
}

pub fn panicked() -> Error {
    let error = Error::from(io::Error::from_raw_os_error(libc::ENOTRECOVERABLE));
    let error = error.context("the library has failed");
    error.with_cure("close the context, and please report this")
}

pub fn text(error: &Error) -> CString {
    CString::new(error.to_string().replace('\0', " ")).unwrap_or_default()
}

pub fn cause(cause: Option<Cause>) -> u16 {
    cause.map_or(0, |cause| cause as u16)
}

pub fn errno(error: &Error) -> c_int {
    error.errno().unwrap_or(match error.kind() {
        ErrorKind::Cause(cause) => accord_abi::errno!(cause, libc),
        ErrorKind::NoModule => libc::ENODEV,
        ErrorKind::Address => libc::EINVAL,
        ErrorKind::Full => libc::EAGAIN,
        _ => libc::EIO,
    })
}

/// An error of this layer's own.
pub fn refuse(errno: c_int, what: &str) -> Error {
    Error::from(io::Error::from_raw_os_error(errno)).context(what)
}

/// # Safety
///
/// `pointer` is null, or valid for reads during `'a`.
pub unsafe fn given<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: By the caller's promise.
    unsafe { pointer.as_ref() }.ok_or_else(|| null(name))
}

pub fn null(name: &str) -> Error {
    refuse(libc::EINVAL, &format!("{name} is NULL"))
}

/// # Safety
///
/// `start` is null, or `count` items are valid for reads during `'a`.
pub unsafe fn array<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    match (start.is_null(), count) {
        (_, 0) => Ok(&[]),
        (true, _) => Err(null(name)),
        _ if count > isize::MAX as usize / size_of::<T>() => {
            Err(refuse(libc::EINVAL, &format!("{name} is too long")))
        }
        // SAFETY: By the caller's promise.
        _ => Ok(unsafe { slice::from_raw_parts(start, count) }),
    }
}

/// # Safety
///
/// As for [`array`].
pub unsafe fn bytes<'a>(data: *const c_void, length: usize) -> Result<&'a [u8]> {
    // SAFETY: By the caller's promise.
    unsafe { array(data.cast(), length, "the data") }
}

/// Room for results, which need not be initialised.
pub struct Out<T> {
    start: *mut T,
    room: usize,
    /// The size of the caller's items.
    stride: usize,
}

impl<T> Out<T> {
    /// # Safety
    ///
    /// `start` is null, or `room` items are valid for writes while the result lives.
    pub unsafe fn list(start: *mut T, room: usize) -> Result<Self> {
        // SAFETY: By the caller's promise.
        unsafe { Self::sized(start, room, size_of::<T>()) }
    }

    /// For items that are cut, or filled up with zeros, to `stride` bytes.
    ///
    /// # Safety
    ///
    /// As for [`Self::list`], with items of that size.
    pub unsafe fn sized(start: *mut T, room: usize, stride: usize) -> Result<Self> {
        match (start.is_null() && room > 0, stride) {
            (true, _) => Err(null("the place for the result")),
            (_, 0) => Err(refuse(libc::EINVAL, "the size of an item is 0")),
            _ => Ok(Self {
                start,
                room,
                stride,
            }),
        }
    }

    /// # Safety
    ///
    /// As for [`Self::list`], of one.
    pub unsafe fn one(place: *mut T) -> Result<Self> {
        // SAFETY: By the caller's promise.
        unsafe { Self::list(place, 1) }
    }

    /// # Safety
    ///
    /// As for [`Self::one`].
    pub unsafe fn optional(place: *mut T) -> Self {
        Self {
            start: place,
            room: usize::from(!place.is_null()),
            stride: size_of::<T>(),
        }
    }

    /// Stores as many as fit, and returns how many there are.
    pub fn fill(self, items: impl IntoIterator<Item = T>) -> c_int {
        let mut count = 0;
        for item in items {
            if count < self.room {
                let len = self.stride.min(size_of::<T>());
                // SAFETY: The place is within the room, and it and `item` have `len` bytes.
                unsafe {
                    let place = self.start.cast::<u8>().add(count * self.stride);
                    place.copy_from_nonoverlapping((&raw const item).cast(), len);
                    place.add(len).write_bytes(0, self.stride - len);
                }
            }
            count += 1;
        }
        count.try_into().unwrap_or(c_int::MAX)
    }

    /// Stores the result of a call that then returns 0.
    pub fn set(self, item: T) -> c_int {
        self.fill([item]);
        0
    }
}

/// The items of a batch.
pub struct Batch(*mut sys::ibaccord_item, usize);

impl Batch {
    /// Marks each as cancelled, which holds if the call fails as a whole.
    ///
    /// # Safety
    ///
    /// `items` is null, or `count` of them are valid for reads and writes while the result lives.
    pub unsafe fn new(items: *mut sys::ibaccord_item, count: usize) -> Result<Self> {
        // SAFETY: By the caller's promise.
        unsafe { array(items, count, "the batch") }?;
        let mut batch = Self(items, count);
        for item in batch.items() {
            (item.handle, item.error, item.cause, item.existing) = (0, libc::ECANCELED, 0, 0);
        }
        Ok(batch)
    }

    pub fn items(&mut self) -> &mut [sys::ibaccord_item] {
        match self.1 {
            0 => &mut [],
            // SAFETY: By the promise to `new`.
            count => unsafe { slice::from_raw_parts_mut(self.0, count) },
        }
    }

    /// Takes each item's handle, and whether that existed already.
    pub fn finish(mut self, results: impl Iterator<Item = Result<(u64, bool)>>) -> Result<c_int> {
        let mut outcome = Ok(0);
        for (item, result) in self.items().iter_mut().zip(results) {
            match result {
                Ok((handle, existing)) => {
                    (item.handle, item.error, item.existing) = (handle, 0, existing.into());
                }
                Err(error) => {
                    (item.error, item.cause) = (errno(&error), cause(error.cause()));
                    outcome = outcome.and(Err(error));
                }
            }
        }
        outcome
    }
}

#[no_mangle]
extern "C" fn ibaccord_error() -> *const c_char {
    let text = LAST.try_with(|last| last.borrow().0.as_ptr());
    text.unwrap_or(c"".as_ptr())
}

#[no_mangle]
extern "C" fn ibaccord_cause() -> c_int {
    LAST.try_with(|last| last.borrow().1).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The library finds these by itself, or in an event, with no ioctl to give the errno.
    #[test]
    fn a_cause_has_the_errno_that_the_module_gives_it() {
        for (cause, documented) in [
            (Cause::NoRoute, libc::ENETUNREACH),
            (Cause::NoMemory, libc::ENOMEM),
            (Cause::NoGid, libc::EADDRNOTAVAIL),
            (Cause::PortDown, libc::ENETDOWN),
            (Cause::Superseded, libc::ESTALE),
            (Cause::BadHandle, libc::ENOENT),
        ] {
            assert_eq!(errno(&cause.into()), documented, "{cause:?}");
        }
    }

    #[test]
    fn a_panic_becomes_an_error() {
        assert_eq!(guard::<c_int>(|| panic!("a bug")), -1);
        let errno = io::Error::last_os_error().raw_os_error();
        assert_eq!(errno, Some(libc::ENOTRECOVERABLE));
        // SAFETY: The text is valid until this thread's next failure.
        let text = unsafe { std::ffi::CStr::from_ptr(ibaccord_error()) };
        assert!(text.to_bytes().starts_with(b"the library has failed"));
    }
}
