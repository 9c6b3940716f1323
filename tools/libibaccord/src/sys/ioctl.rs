// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The module's ABI: options encoded as calls, and events and answers decoded into values.

/// Declares a type that is a number and nothing else. `$whose` documents the number.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident, $whose:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        pub struct $name(pub(crate) u64);

        impl $name {
            /// The one with this handle.
            pub fn from_id(id: u64) -> Self {
                Self(id)
            }

            #[doc = $whose]
            pub fn id(self) -> u64 {
                self.0
            }
        }
    };
}

mod advice;
mod conn;
mod endpoint;
mod file;
mod group;
mod object;
mod port;
pub mod query;
mod route;

pub use conn::{Destination, Info, Role};
pub(crate) use endpoint::{add_accept, check_rnr_timer};
pub use endpoint::{Bind, Connect, Endpoint, Listen, Profile, Room};
pub(crate) use file::{Call, File};
pub use group::{Group, Ipoib, Join, Membership, Packet, Terms, UdQp, MULTICAST_QPN};
pub use object::{Change, Detail, Object, State};
pub use port::{Guid, Link, Port};
pub use query::{query, Counters, Status};
pub use route::{Mac, Path, Resolve, Route};
