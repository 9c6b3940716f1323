// SPDX-License-Identifier: GPL-2.0

//! Tables and allocation.

pub(crate) mod alloc;
pub(crate) mod hash;
pub(crate) mod index;
pub(crate) mod shards;
pub(crate) mod slab;
