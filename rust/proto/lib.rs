// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The protocols of ib_accord: the state machines of connections and groups, and wire formats.
//!
//! This crate does no I/O, reads no clock and allocates nothing, so the code that is
//! model-checked on the host is the code that runs in the kernel.
//! `Documentation/` describes them, in `connections.md`, `wire.md` and `multicast.md`.

#![no_std]
#![forbid(unsafe_code)]

pub mod cm;
pub mod conn;
pub mod group;
pub mod leaves;
pub mod mgid;
pub mod peer;
mod qpn;
mod rank;
mod terms;
mod time;
pub mod wire;

pub use conn::Conn;
pub use qpn::{Qpn, Qpns, MAX_LANES};
pub use rank::Rank;
pub use terms::{Tally, Terms};
pub use time::{Instant, Millis};
