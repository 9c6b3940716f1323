// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Any of the module's objects.

use crate::sys::ioctl::{Endpoint, Group, Route};
use ibaccord_engine::Conn;

/// An endpoint, a connection, a group or a route. No two of a context have the same handle.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Handle(u64);

impl Handle {
    /// The one with this number.
    pub fn from_id(id: u64) -> Self {
        Self(id)
    }

    /// The module's number for it.
    pub fn id(self) -> u64 {
        self.0
    }
}

macro_rules! from {
    ($($type:ty),*) => {$(
        impl From<$type> for Handle {
            fn from(handle: $type) -> Self {
                Self(handle.id())
            }
        }
    )*};
}

from!(Endpoint, Conn, Group, Route);
