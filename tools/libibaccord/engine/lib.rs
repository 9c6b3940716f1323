// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The library's half of the connection protocol: which QPs a connection has, what state they are
//! in, and how the module's prompts are answered.
//!
//! An [`Engine`] has no I/O and no clock, and acts through a [`System`]. The `ibaccord` crate gives
//! it the module and libibverbs, and the model checker gives it models of those.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod answer;
mod ending;
mod event;
mod pace;
mod shortage;
mod state;
mod system;
mod timer;
mod value;

pub use state::{Connection, Engine};
pub use system::{Header, QpState, Reply, System, Types};
pub use value::{Accept, Answer, Conn, Prompt, Qpn};
