// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A command that the program has written.

use super::abi::{self, Header};
use super::{Channel, Token};
use rustix::io::{Errno, Result};
use std::{mem::offset_of, os::fd::RawFd, ptr, slice};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// # Invariants
///
/// The pointers in it are valid: its response for `out_len` bytes, and an option's value for its length.
pub struct Command<'a> {
    pub channel: Channel,
    header: Header,
    bytes: &'a [u8],
}

impl Command<'_> {
    /// `None` if that is no command, which the kernel will say.
    ///
    /// # Safety
    ///
    /// `bytes` must be valid for `len` bytes, and so must the pointers in a command.
    pub unsafe fn new(fd: RawFd, bytes: *const u8, len: usize) -> Option<Self> {
        // SAFETY: By the caller's promise.
        let bytes = (!bytes.is_null()).then(|| unsafe { slice::from_raw_parts(bytes, len) })?;
        let (header, body) = Header::read_from_prefix(bytes).ok()?;
        (body.len() == usize::from(header.in_len)).then_some(Self {
            channel: Channel(fd),
            header,
            bytes,
        })
    }

    pub fn code(&self) -> u32 {
        self.header.cmd
    }

    pub fn gets_event(&self) -> bool {
        self.code() == abi::GET_EVENT
    }

    /// Its arguments. What an older librdmacm does not send is zero.
    pub fn body<T: FromBytes + IntoBytes>(&self) -> T {
        let (mut body, given) = (T::new_zeroed(), &self.bytes[size_of::<Header>()..]);
        let len = given.len().min(size_of::<T>());
        body.as_mut_bytes()[..len].copy_from_slice(&given[..len]);
        body
    }

    /// The id that it is for, unless it makes one, or is for a membership or the channel.
    pub fn id(&self) -> Option<u32> {
        use abi::*;

        let offset = match self.code() {
            BIND | RESOLVE_ADDR | RESOLVE_ROUTE | LISTEN | REJECT | DISCONNECT | NOTIFY
            | WRITE_CM_EVENT => 0,
            DESTROY_ID | QUERY | QUERY_ROUTE | INIT_QP_ATTR | MIGRATE_ID | SET_OPTION => 8,
            JOIN_MCAST => offset_of!(Join, id),
            CONNECT => offset_of!(Connect, id),
            ACCEPT => offset_of!(Accept, connect.id),
            BIND_IP => 36,
            JOIN_IP_MCAST => 44,
            RESOLVE_IP => 56,
            _ => return None,
        };
        let bytes = self.bytes.get(size_of::<Header>() + offset..)?;
        u32::read_from_prefix(bytes).ok().map(|(id, _)| id)
    }

    /// Lets the kernel run it.
    pub fn forward(&self) -> Result<()> {
        self.channel.write(self.bytes)
    }

    fn response(&self) -> Option<*mut u8> {
        use abi::*;

        let address = match self.code() {
            CREATE_ID => self.body::<CreateId>().response,
            DESTROY_ID | QUERY | INIT_QP_ATTR | GET_EVENT | MIGRATE_ID | JOIN_MCAST
            | LEAVE_MCAST => self.body(),
            _ => 0,
        };
        (address != 0).then(|| ptr::with_exposed_provenance_mut(address as usize))
    }

    /// Gives the program as much of a response as it has room for.
    pub fn respond(&self, value: &(impl IntoBytes + Immutable)) -> Result<()> {
        let (bytes, to) = (value.as_bytes(), self.response().ok_or(Errno::FAULT)?);
        let len = bytes.len().min(self.header.out_len.into());
        // SAFETY: By the invariant.
        unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), len) };
        Ok(())
    }

    /// The start of the response that the kernel has given.
    pub fn responded<T: FromBytes>(&self) -> Option<T> {
        let fits = size_of::<T>() <= self.header.out_len.into();
        let from = self.response().filter(|_| fits)?;
        // SAFETY: By the invariant. Any bytes are a `T`.
        Some(unsafe { from.cast::<T>().read_unaligned() })
    }

    /// If the event that the kernel has given stands for one of ours.
    pub fn token(&self) -> Option<Token> {
        Token::of(self.responded()?)
    }

    /// The value of the option that it sets.
    pub fn option(&self) -> &[u8] {
        let option: abi::SetOption = self.body();
        let value = ptr::with_exposed_provenance::<u8>(option.value as usize);
        match self.code() == abi::SET_OPTION && !value.is_null() {
            // SAFETY: By the invariant.
            true => unsafe { slice::from_raw_parts(value, option.len as usize) },
            false => &[],
        }
    }
}
