// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ioctl and event codec of ib_accord, for the kernel and for user space.
//!
//! `Documentation/abi.md` describes the ABI.

#![no_std]
#![forbid(unsafe_code)]

mod addr;
mod attr;
mod call;
mod encode;
mod errno;
pub mod event;
mod method;
mod report;
pub mod uapi;

pub use accord_api::{request, Addr, Cause, Handle, Host};
pub use call::{Call, Error, Fault, Memory};
pub use encode::{encode_event, encode_info};
pub use method::{blame, Request, Sources};
pub use report::{encode_metric, encode_peer, encode_record};
