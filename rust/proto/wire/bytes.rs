// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Cursors that cannot run off a private data field.

/// The largest field that we fill, that of a SIDR_REQ.
const LARGEST: usize = 216;

/// The start of a private data field. The CM pads it with zeros.
#[derive(Clone, Copy, Debug)]
pub struct PrivateData {
    bytes: [u8; LARGEST],
    len: usize,
    limit: usize,
}

impl PrivateData {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            bytes: [0; LARGEST],
            len: 0,
            limit,
        }
    }

    pub(super) fn free(&self) -> usize {
        self.limit.saturating_sub(self.len)
    }

    pub(super) fn put(&mut self, bytes: &[u8]) -> Option<()> {
        let free = self.bytes.get_mut(self.len..self.limit)?;
        free.get_mut(..bytes.len())?.copy_from_slice(bytes);
        self.len += bytes.len();
        Some(())
    }
}

impl core::ops::Deref for PrivateData {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or(&[])
    }
}

pub(super) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub(super) fn new(field: &'a [u8]) -> Self {
        Self(field)
    }

    pub(super) fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*first)
    }

    pub(super) fn take_slice(&mut self, length: usize) -> Option<&'a [u8]> {
        let first;
        (first, self.0) = self.0.split_at_checked(length)?;
        Some(first)
    }

    pub(super) fn rest(self) -> &'a [u8] {
        self.0
    }
}
