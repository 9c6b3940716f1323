// SPDX-License-Identifier: GPL-2.0

//! The names of HCAs.

use core::fmt;

/// An HCA's name, which is also that of its device and of its directories.
#[derive(Clone, Copy)]
pub(crate) struct Name([u8; Self::MAX]);

impl Name {
    pub(crate) const MAX: usize = 31;

    pub(crate) fn new(text: &[u8]) -> Option<Self> {
        let is_plain = |&byte: &u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
        let mut name = [0; Self::MAX];
        name.get_mut(..text.len())?.copy_from_slice(text);
        text.iter().all(is_plain).then_some(Self(name))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = core::str::from_utf8(&self.0).unwrap_or_default();
        f.write_str(text.trim_end_matches('\0'))
    }
}
