// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The interface of `/dev/infiniband/rdma_cm`: what the program writes to it, and what we do.

pub mod abi;
mod channel;
mod command;
pub mod deputy;
mod sockaddr;

pub use channel::{Channel, Token};
pub use command::Command;
pub use sockaddr::Sockaddr;
