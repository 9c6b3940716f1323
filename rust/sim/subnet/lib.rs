// SPDX-License-Identifier: GPL-2.0

//! An InfiniBand subnet of one switch, as a subnet manager sees it: ports, links, forwarding
//! tables and the agents that answer for them. There is no I/O, clock or lock here, and the
//! caller supplies the memory, so the same code runs in the kernel and in tests on the host.

#![no_std]
#![forbid(unsafe_code)]

mod agent;
pub mod fault;
mod forward;
mod ids;
pub mod mad;
mod perf;
mod port;
mod quirk;
mod subnet;
mod switch;

pub use forward::Lids;
pub use ids::{Gid, Guid, Lid, Mtu, Pkey, Psn, Qpn, Slot, Slots};
pub use mad::Mad;
pub use port::{LinkState, Port, PortEvent, PortEvents};
pub use quirk::{Quirks, UnknownQuirk};
pub use subnet::Subnet;
pub use switch::Storage;
