// SPDX-License-Identifier: GPL-2.0

//! `struct ib_accord_addr`, of which the bindings and the ABI's crate each have a copy.

use crate::{bindings, errno};
use accord_abi::uapi;
use accord_api::Addr;
use core::mem::transmute;
use kernel::prelude::Result;

pub(crate) fn decode(raw: bindings::ib_accord_addr) -> Result<Addr> {
    // SAFETY: Both are made from one C structure, which is all numbers and has no padding.
    let raw = unsafe { transmute::<bindings::ib_accord_addr, uapi::ib_accord_addr>(raw) };
    Addr::try_from(raw).map_err(errno)
}

pub(crate) fn encode(addr: Addr) -> bindings::ib_accord_addr {
    // SAFETY: Both are made from one C structure, which is all numbers and has no padding.
    unsafe { transmute::<uapi::ib_accord_addr, bindings::ib_accord_addr>(addr.into()) }
}
