// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Two peers that run the real `accord_proto` and `ibaccord_engine` over a model of ib_cm and a
//! faulty network.
//!
//! `Documentation/proof.md` says what is modelled, what is checked, and what is not.

#![forbid(unsafe_code)]

mod cm;
mod host;
mod names;
mod packet;
mod probe;
mod process;
mod property;
mod search;
mod setup;
mod step;
mod system;
mod transport;
mod world;

pub use property::Property;
pub use search::{exhaust, wander, Counterexample, Coverage};
pub use setup::{Bug, Faults, Pace, Setup, SETUPS};
