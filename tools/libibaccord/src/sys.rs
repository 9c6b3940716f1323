// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The system: the module's ioctl, libibverbs, descriptors to wait on, threads and locks.

pub(crate) mod ioctl;
pub(crate) mod lock;
pub(crate) mod poll;
pub(crate) mod threads;
pub(crate) mod verbs;
