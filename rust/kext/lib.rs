// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers that the `kernel` crate lacks.
