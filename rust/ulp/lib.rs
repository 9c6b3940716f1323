// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers of `include/rdma/ib_accord_kernel.h`, the C interface for upper-layer protocols.
//!
//! The driver is the [`Provider`] behind the exported functions, and calls back through a [`Ulp`].

mod addr;
mod callbacks;
mod exports;

pub use callbacks::{Conn, Cookie, LentQp, Ulp};
pub use exports::{Endpoint, Provider, Registration};

use accord_api::Cause;
use accord_bindings as bindings;
use kernel::prelude::Error;

/// The errno of a cause, as for the ioctls.
pub fn errno(cause: Cause) -> Error {
    accord_abi::errno!(cause, compat::errno)
}
