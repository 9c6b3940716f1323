// SPDX-License-Identifier: GPL-2.0 OR MIT

//! libibverbs.

mod gid;
mod object;
mod own;
mod qp;
mod transition;

pub(crate) use gid::gid_table;
pub use gid::{GidEntry, GidType};
pub(crate) use object::{open_device, Owned, Slots};
pub use own::OwnQp;
pub use qp::{ah_attr, check_ah_attr, Ece, QpAttr, QpRef};
pub(crate) use qp::{check, mtu_bytes};
pub(crate) use transition::{Rtr, Transition};
