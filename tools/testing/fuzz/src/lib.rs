// SPDX-License-Identifier: GPL-2.0

//! The bodies of the fuzz targets. Each panics if a parser does, or breaks one of its promises.
//! It returns whether the input was taken, so that a test can tell that it gets past the checks.

mod ioctl;
mod private_data;
mod smp;

pub use ioctl::ioctl;
pub use private_data::private_data;
pub use smp::smp;
