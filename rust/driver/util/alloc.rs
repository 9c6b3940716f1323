// SPDX-License-Identifier: GPL-2.0

//! Failures to allocate.

use crate::api::Cause;

/// For `map_err`, on what can fail only for lack of memory.
pub(crate) fn no_memory<E>(_: E) -> Cause {
    Cause::NoMemory
}
