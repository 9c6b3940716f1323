// SPDX-License-Identifier: GPL-2.0

//! From addresses to a source GID, a next hop and a path.

pub(crate) mod failover;
pub(crate) mod ip_route;
pub(crate) mod port_defaults;
pub(crate) mod resolver;
pub(crate) mod src_addr;
