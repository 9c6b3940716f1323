// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ioctl and event codec of ib_accord, for the kernel and for user space.
//!
//! `Documentation/abi.md` describes the ABI.

#![no_std]
#![forbid(unsafe_code)]

mod addr;
mod call;
mod cause;
mod errno;
pub mod event;
pub mod request;
pub mod uapi;

pub use addr::{Addr, Host};
pub use call::{Call, Fault, Memory};
pub use cause::{Cause, Error};
pub use request::Request;
