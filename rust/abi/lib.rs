// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ioctl and event codec.

#![no_std]
