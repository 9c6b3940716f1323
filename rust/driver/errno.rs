// SPDX-License-Identifier: GPL-2.0

//! The errno of each cause.

use crate::abi::Cause;
use kernel::error::Error;

pub(crate) fn of(cause: Cause) -> Error {
    crate::abi::errno!(cause, kernel::error::code)
}

/// For `map_err`, on what can fail only for lack of memory.
pub(crate) fn no_memory<E>(_: E) -> Cause {
    Cause::NoMemory
}
