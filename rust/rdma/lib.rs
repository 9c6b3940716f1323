// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers of the RDMA core, for a client that manages connections and groups.
//!
//! Every number is in host byte order here, and a [`Gid`] is its 16 bytes as on the wire.

mod client;
pub mod cm;
mod defaults;
mod device;
mod gid;
mod ip_port;
mod multicast;
mod path;
mod port;
mod qp;
mod sa;

pub use client::{Client, Registration};
pub use defaults::RoceDefaults;
pub use device::Device;
pub use gid::{Gid, GidAttr, RoceVersion};
pub use ip_port::{IpPort, IpPortParam};
pub use multicast::{GroupRecord, Join, JoinState, Membership};
pub use path::{AhAttr, Mtu, Path, RoceHop};
pub use port::{Port, PortStatus};
pub use qp::{Qp, RemoteEnd};
pub use sa::{PathClass, PathQuery, SaCallback, SaCheck};

use accord_bindings as bindings;
