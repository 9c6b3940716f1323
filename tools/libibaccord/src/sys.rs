// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The system: the module's ioctl, libibverbs, and descriptors to wait on.

pub(crate) mod ioctl;
pub(crate) mod poll;
pub(crate) mod threads;
pub(crate) mod verbs;
