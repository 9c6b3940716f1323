// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Connection and group state machines.

#![no_std]
