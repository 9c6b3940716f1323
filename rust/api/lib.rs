// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The requests that the core of ib_accord takes, and the events that it gives.
//!
//! Nothing here has a layout. A front end, such as the char device, puts these in its own terms.

#![no_std]
#![forbid(unsafe_code)]

mod addr;
mod cause;
pub mod event;
mod numbered;
mod object;
pub mod report;
pub mod request;

pub use addr::{Addr, Host};
pub use cause::{Arg, Cause, Error};
pub use object::*;
