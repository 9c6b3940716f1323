// SPDX-License-Identifier: GPL-2.0

//! The `ib_accord_state` event of `include/trace/events/ib_accord.h`.

use crate::bindings;

/// The bytes of a `struct ib_accord_info`.
pub type Info = [u8; size_of::<bindings::ib_accord_info>()];

/// Whether anybody traces [`state`].
pub fn is_enabled() -> bool {
    // SAFETY: This may be called in any context.
    unsafe { bindings::accord_trace_state_enabled() }
}

/// An object has entered a state.
pub fn state(info: Info) {
    // SAFETY: The structure is all numbers, so any bytes make one. It is read during the call.
    unsafe {
        let info = core::mem::transmute::<Info, bindings::ib_accord_info>(info);
        bindings::accord_trace_state(&info);
    }
}
