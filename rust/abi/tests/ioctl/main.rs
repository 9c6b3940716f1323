// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ioctl codec, against an address space in a vector.

mod caller;
mod framing;
mod groups;
mod methods;
mod outputs;
mod random;
