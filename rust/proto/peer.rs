// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What is known of a remote port: whether it lives, whether it keeps up, and whether it holds the
//! exchanges that we do.
//!
//! The messages are in [`wire::probe`](crate::wire::probe).

mod audit;
mod liveness;
mod window;

pub use audit::{Audit, CommIds};
pub use liveness::{Liveness, Pace, Responder, TRIES};
pub use window::Window;
