// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Enums whose numbers never change, since programs, traces and logs show them.

macro_rules! numbered {
    ($(#[$doc:meta])* $type:ident: $($(#[$variant_doc:meta])* $name:ident = $value:literal,)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        #[repr(u16)]
        pub enum $type {
            $($(#[$variant_doc])* $name = $value,)*
        }

        impl $type {
            /// Every one, in the order of their numbers.
            pub const ALL: &'static [Self] = &[$(Self::$name),*];

            /// Returns `None` for a number that this release does not have.
            pub fn from_raw(raw: u16) -> Option<Self> {
                match raw {
                    $($value => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

pub(crate) use numbered;
