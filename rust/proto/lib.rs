// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The connection protocol of ib_accord: its state machine and its wire formats.
//!
//! This crate does no I/O, reads no clock and allocates nothing, so the code that is
//! model-checked on the host is the code that runs in the kernel.
//! `Documentation/connections.md` and `Documentation/wire.md` describe the protocol.

#![no_std]
#![forbid(unsafe_code)]

pub mod conn;
mod qpn;
mod rank;
mod time;
pub mod wire;

pub use conn::Conn;
pub use qpn::{Qpn, Qpns, MAX_LANES};
pub use rank::Rank;
pub use time::{Instant, Millis};
