// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One call of a batch: its attributes, and its results.

use crate::uapi::{self, ib_accord_attr, ib_accord_call};
use accord_api::{Cause, Handle};
use core::ops::RangeInclusive;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// What an element is padded with, up to the longest stride.
const PADDING: [u8; 1024] = [0; 1024];
/// The room that a caller may give each element of an output array.
pub(crate) const STRIDE: RangeInclusive<usize> = 1..=PADDING.len();

/// The failure of a call. Its argument is the id of an attribute, or 0.
pub type Error = accord_api::Error<u16>;

/// An access outside the caller's memory.
#[derive(Clone, Copy, Debug)]
pub struct Fault;

/// The caller's address space.
pub trait Memory {
    /// Fills `buffer` from `address`.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Fault>;

    /// Copies `bytes` to `address`.
    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Fault>;
}

/// A call, copied once from the caller, who cannot change it between a check and a use.
pub struct Call<'a, M> {
    memory: &'a M,
    address: u64,
    raw: ib_accord_call,
    attrs: [ib_accord_attr; uapi::MAX_ATTRS],
    num_attrs: usize,
}

/// The address of `array[index]`.
fn element<T>(array: u64, index: usize) -> Result<u64, Fault> {
    index
        .checked_mul(size_of::<T>())
        .and_then(|offset| array.checked_add(offset as u64))
        .ok_or(Fault)
}

impl<'a, M: Memory> Call<'a, M> {
    /// Loads `calls[index]` and clears its outputs, which shows that [`Self::finish`] can write.
    pub fn load(memory: &'a M, calls: u64, index: usize) -> Result<Self, Fault> {
        let address = element::<ib_accord_call>(calls, index)?;
        let mut raw = ib_accord_call::default();
        memory.read(address, raw.as_mut_bytes())?;
        (raw.result, raw.cause, raw.bad_attr) = (0, 0, 0);
        memory.write(address, raw.as_bytes())?;
        Ok(Self {
            memory,
            address,
            raw,
            attrs: Default::default(),
            num_attrs: 0,
        })
    }

    /// Tells the caller how the call ended: with a new handle or 0, or with an error.
    pub fn finish(&mut self, outcome: Result<u64, Error>) -> Result<(), Fault> {
        match outcome {
            Ok(0) => return Ok(()),
            Ok(handle) => self.raw.result = handle,
            Err(error) => (self.raw.cause, self.raw.bad_attr) = (error.cause as u16, error.arg),
        }
        self.memory.write(self.address, self.raw.as_bytes())
    }

    /// What the method acts on.
    pub fn handle(&self) -> Handle {
        Handle(self.raw.handle)
    }

    pub(crate) fn method(&self) -> (u16, u16) {
        (self.raw.object, self.raw.method)
    }

    /// Loads the attributes of a method that knows those in `known`.
    pub(crate) fn load_attrs(&mut self, known: &[u16]) -> Result<(), Error> {
        if self.raw.reserved != 0 || self.raw.reserved2 != 0 {
            return Err(Cause::Reserved.into());
        }
        let attrs = self.attrs.get_mut(..self.raw.num_attrs.into());
        let attrs = attrs.ok_or(Cause::TooManyAttrs)?;
        if !attrs.is_empty() {
            let read = self.memory.read(self.raw.attrs, attrs.as_mut_bytes());
            read.map_err(|Fault| Cause::BadPointer)?;
        }
        for (index, attr) in attrs.iter().enumerate() {
            if attr.flags & !(uapi::ATTR_F_MANDATORY | uapi::ATTR_F_VALID_OUTPUT) != 0 {
                return Err(Cause::Reserved.at(attr.id));
            }
            if attrs.iter().take(index).any(|other| other.id == attr.id) {
                return Err(Cause::DuplicateAttr.at(attr.id));
            }
            if attr.flags & uapi::ATTR_F_MANDATORY != 0 && !known.contains(&attr.id) {
                return Err(Cause::UnknownAttr.at(attr.id));
            }
        }
        self.num_attrs = attrs.len();
        Ok(())
    }

    fn find(&self, id: u16) -> Option<(usize, ib_accord_attr)> {
        let attrs = self.attrs.iter().copied().take(self.num_attrs);
        attrs.enumerate().find(|(_, attr)| attr.id == id)
    }

    /// A number within `range`, if it was given.
    pub(crate) fn number<T>(&self, id: u16, range: RangeInclusive<T>) -> Result<Option<T>, Error>
    where
        T: TryFrom<u64> + PartialOrd,
    {
        let Some((_, attr)) = self.find(id) else {
            return Ok(None);
        };
        if attr.len != 0 {
            return Err(Cause::BadLength.at(id));
        }
        match T::try_from(attr.data) {
            Ok(value) if range.contains(&value) => Ok(Some(value)),
            _ => Err(Cause::BadValue.at(id)),
        }
    }

    /// Copies a buffer, if it was given, to the start of `room`, and returns its length.
    pub(crate) fn bytes(
        &self,
        id: u16,
        room: &mut [u8],
        too_long: Cause,
    ) -> Result<Option<usize>, Error> {
        let Some((_, attr)) = self.find(id) else {
            return Ok(None);
        };
        let room = room.get_mut(..attr.len as usize).ok_or(too_long.at(id))?;
        if !room.is_empty() {
            let read = self.memory.read(attr.data, room);
            read.map_err(|Fault| Cause::BadPointer.at(id))?;
        }
        Ok(Some(room.len()))
    }

    /// A buffer that holds exactly one `T`, if it was given.
    pub(crate) fn structure<T: FromBytes + IntoBytes>(&self, id: u16) -> Result<Option<T>, Error> {
        let mut value = T::new_zeroed();
        match self.bytes(id, value.as_mut_bytes(), Cause::BadLength)? {
            Some(len) if len != size_of::<T>() => Err(Cause::BadLength.at(id)),
            len => Ok(len.map(|_| value)),
        }
    }

    /// Lets `change` edit the caller's copy of an attribute, if it was given.
    fn update(&self, id: u16, change: impl FnOnce(&mut ib_accord_attr)) -> Result<(), Error> {
        let Some((index, mut attr)) = self.find(id) else {
            return Ok(());
        };
        attr.flags &= !uapi::ATTR_F_VALID_OUTPUT;
        change(&mut attr);
        element::<ib_accord_attr>(self.raw.attrs, index)
            .and_then(|address| self.memory.write(address, attr.as_bytes()))
            .map_err(|Fault| Cause::BadPointer.at(id))
    }

    /// Clears the mark that an earlier use may have left, which shows that it can be written.
    pub(crate) fn prepare_output(&self, id: u16) -> Result<(), Error> {
        self.update(id, |_| ())
    }

    /// Gives an output number, if the caller asked for it.
    pub fn set_number(&self, id: u16, value: u64) -> Result<(), Error> {
        self.update(id, |attr| {
            attr.data = value;
            attr.flags |= uapi::ATTR_F_VALID_OUTPUT;
        })
    }

    /// The length of an output buffer, if the caller gave one.
    pub fn room(&self, id: u16) -> Option<usize> {
        self.find(id).map(|(_, attr)| attr.len as usize)
    }

    /// Fills an output buffer, if the caller gave one, or else tells the length needed.
    pub fn set_bytes(&self, id: u16, bytes: &[u8]) -> Result<(), Error> {
        self.fill(id, bytes.len(), |start| self.memory.write(start, bytes))
    }

    /// The same for an array. Each element is cut or padded to the number in `stride_id`, if given.
    pub fn set_array<T>(&self, id: u16, stride_id: u16, elements: &[T]) -> Result<(), Error>
    where
        T: IntoBytes + Immutable,
    {
        let stride = self.number(stride_id, STRIDE)?;
        let Some(stride) = stride.filter(|&stride| stride != size_of::<T>()) else {
            return self.set_bytes(id, elements.as_bytes());
        };
        self.fill(id, elements.len().saturating_mul(stride), |mut address| {
            for bytes in elements.iter().map(T::as_bytes) {
                let known = bytes.get(..stride).unwrap_or(bytes);
                for part in [known, PADDING.get(known.len()..stride).unwrap_or(&[])] {
                    if !part.is_empty() {
                        self.memory.write(address, part)?;
                    }
                    address = element::<u8>(address, part.len())?;
                }
            }
            Ok(())
        })
    }

    fn fill(
        &self,
        id: u16,
        len: usize,
        write: impl FnOnce(u64) -> Result<(), Fault>,
    ) -> Result<(), Error> {
        let Some((_, attr)) = self.find(id) else {
            return Ok(());
        };
        let Some(len) = u32::try_from(len).ok().filter(|&len| len <= attr.len) else {
            self.update(id, |attr| attr.len = len.try_into().unwrap_or(u32::MAX))?;
            return Err(Cause::BufferTooShort.at(id));
        };
        if len != 0 {
            write(attr.data).map_err(|Fault| Cause::BadPointer.at(id))?;
        }
        self.update(id, |attr| {
            attr.len = len;
            attr.flags |= uapi::ATTR_F_VALID_OUTPUT;
        })
    }
}
