// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The device file: calls go in, and events come out.

use crate::addr::{Addr, Host};
use crate::error::{Error, ErrorKind, Result};
use accord_abi::uapi::{self, ib_accord_attr, ib_accord_batch, ib_accord_call};
use accord_abi::Cause;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::{fs, path::Path, slice, time::Duration};
use zerocopy::{FromBytes, IntoBytes};

const PATH: &str = "/dev/infiniband/accord";

// A module that ignores the strides writes these sizes. Once one grows, its stride is mandatory.
const _: () = assert!(size_of::<uapi::ib_accord_port>() == 96);
const _: () = assert!(size_of::<uapi::ib_accord_info>() == 176);

/// The elements of an output array.
pub(super) fn array<'a, T: FromBytes + 'a>(bytes: &'a [u8]) -> impl Iterator<Item = T> + 'a {
    let items = bytes.chunks_exact(size_of::<T>());
    items.filter_map(|item| T::read_from_bytes(item).ok())
}

/// A call, with the memory that its attributes point to.
pub(crate) struct Call {
    raw: ib_accord_call,
    attrs: Vec<ib_accord_attr>,
    /// By the attribute's id.
    buffers: Vec<(u16, Vec<u8>)>,
    error: Option<Error>,
}

impl Call {
    pub(crate) fn new(object: u16, method: u16, handle: u64) -> Self {
        Self {
            raw: ib_accord_call {
                object,
                method,
                handle,
                ..Default::default()
            },
            attrs: Vec::with_capacity(8),
            buffers: Vec::new(),
            error: None,
        }
    }

    /// Has the call fail without being made, if `check` has failed.
    pub(crate) fn unless(mut self, check: Result<()>) -> Self {
        self.error = self.error.or(check.err());
        self
    }

    /// It is mandatory: an option that an older module ignored would be a silent fault.
    fn attr(mut self, id: u16, data: u64, len: usize) -> Self {
        self.attrs.push(ib_accord_attr {
            id,
            flags: uapi::ATTR_F_MANDATORY,
            len: len.try_into().unwrap_or(u32::MAX),
            data,
        });
        self
    }

    pub(crate) fn number(self, id: u16, value: impl Into<u64>) -> Self {
        self.attr(id, value.into(), 0)
    }

    /// A number that a module may ignore, because one that does not know it needs none.
    fn hint(mut self, id: u16, value: u64) -> Self {
        self = self.number(id, value);
        if let Some(attr) = self.attrs.last_mut() {
            attr.flags = 0;
        }
        self
    }

    pub(crate) fn optional(self, id: u16, value: Option<impl Into<u64>>) -> Self {
        match value {
            Some(value) => self.number(id, value),
            None => self,
        }
    }

    /// `ATTR_FLAGS`, with each bit that is wanted.
    pub(crate) fn flags(self, flags: &[(bool, u32)]) -> Self {
        let wanted = flags.iter().filter(|flag| flag.0).map(|flag| flag.1);
        self.number(uapi::ATTR_FLAGS, wanted.sum::<u32>())
    }

    pub(crate) fn buffer(mut self, id: u16, bytes: impl Into<Vec<u8>>) -> Self {
        let mut bytes = bytes.into();
        self = self.attr(id, bytes.as_mut_ptr() as u64, bytes.len());
        self.buffers.push((id, bytes));
        self
    }

    pub(crate) fn addr(self, id: u16, addr: Addr) -> Self {
        self.buffer(id, addr.to_raw().as_bytes())
    }

    pub(crate) fn deadline(self, deadline: Option<Duration>) -> Self {
        self.millis(uapi::ATTR_DEADLINE_MS, deadline)
    }

    pub(crate) fn millis(self, id: u16, span: Option<Duration>) -> Self {
        let millis = span.map(|it| it.as_nanos().div_ceil(1_000_000));
        self.optional(id, millis.map(|it| it.try_into().unwrap_or(u64::MAX)))
    }

    /// The source address, unless that is left to the route.
    pub(crate) fn source(self, from: Option<Host>) -> Self {
        match from.filter(|&from| from != Host::Any) {
            Some(from) => self.addr(uapi::ATTR_LOCAL, Addr::new(from, 0)),
            None => self,
        }
    }

    /// The handle that the call made, once it has run.
    pub(crate) fn result(&self) -> Result<u64> {
        self.error.clone().map_or(Ok(self.raw.result), Err)
    }

    fn output(&self, id: u16) -> Option<&ib_accord_attr> {
        let mut attrs = self.attrs.iter();
        attrs.find(|attr| attr.id == id && attr.flags & uapi::ATTR_F_VALID_OUTPUT != 0)
    }

    pub(crate) fn out_number(&self, id: u16) -> u64 {
        self.output(id).map_or(0, |attr| attr.data)
    }

    pub(crate) fn out_bytes(&self, id: u16) -> &[u8] {
        let found = self
            .output(id)
            .zip(self.buffers.iter().find(|it| it.0 == id));
        let bytes = found.and_then(|(attr, (_, buffer))| buffer.get(..attr.len as usize));
        bytes.unwrap_or_default()
    }
}

pub(crate) struct File(fs::File);

impl File {
    pub(crate) fn open() -> Result<Self> {
        let mut options = fs::File::options();
        options.read(true).write(true);
        let file = options.custom_flags(libc::O_NONBLOCK).open(PATH);
        file.map(Self).map_err(cannot_open)
    }

    /// Runs one call, and gives the handle that it made.
    pub(crate) fn call(&self, call: &mut Call) -> Result<u64> {
        self.run(slice::from_mut(call));
        call.result()
    }

    /// Runs a call with the output array `id` of `T`, which grows from `count` until all fits.
    pub(crate) fn list<T>(
        &self,
        (id, stride): (u16, u16),
        count: usize,
        make: impl Fn() -> Call,
    ) -> Result<Call> {
        let mut room = count * size_of::<T>();
        loop {
            let mut call = make()
                .hint(stride, size_of::<T>() as u64)
                .buffer(id, vec![0; room]);
            match self.call(&mut call) {
                Ok(_) => return Ok(call),
                Err(error) if error.cause() != Some(Cause::BufferTooShort) => return Err(error),
                Err(_) => {
                    // The list may grow meanwhile.
                    let needed = call.attrs.last().map_or(0, |attr| attr.len as usize);
                    room = needed.max(room) / 4 * 5;
                }
            }
        }
    }

    /// Runs every call, in as few ioctls as their failures allow.
    pub(crate) fn run(&self, calls: &mut [Call]) {
        let mut calls: Vec<_> = calls.iter_mut().filter(|it| it.error.is_none()).collect();
        let raw = calls.iter_mut().map(|call| ib_accord_call {
            num_attrs: call.attrs.len() as u16,
            attrs: call.attrs.as_mut_ptr() as u64,
            ..call.raw
        });
        let mut raw: Vec<_> = raw.collect();
        let mut next = 0;
        while next < raw.len() {
            let mut batch = ib_accord_batch {
                calls: raw[next..].as_mut_ptr() as u64,
                num_calls: (raw.len() - next).min(uapi::MAX_CALLS) as u32,
                ..Default::default()
            };
            let request = libc::_IOWR::<ib_accord_batch>(uapi::IOCTL_TYPE, uapi::IOCTL_NR);
            // SAFETY: `batch` points into `raw`, that to the attributes of `calls`, and those to
            // their buffers, with the right lengths. We hold all of them exclusively.
            if unsafe { libc::ioctl(self.0.as_raw_fd(), request, &mut batch) } >= 0 {
                next += batch.num_calls as usize;
                continue;
            }
            let os = io::Error::last_os_error();
            next += batch.num_done as usize;
            if os.kind() != io::ErrorKind::Interrupted && next < raw.len() {
                calls[next].error = Some(Error::refused(raw[next].cause, raw[next].bad_attr, os));
                next += 1;
            }
        }
        for (call, raw) in calls.iter_mut().zip(raw) {
            call.raw = raw;
        }
    }

    /// The events that wait, as far as they fit.
    pub(crate) fn read<'a>(&self, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
        use io::ErrorKind::{Interrupted, WouldBlock};

        match (&self.0).read(buffer) {
            Ok(len) => Ok(&buffer[..len]),
            Err(error) if matches!(error.kind(), Interrupted | WouldBlock) => Ok(&[]),
            Err(error) => Err(Error::from(error).context(format_args!("cannot read {PATH}"))),
        }
    }
}

impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn cannot_open(error: io::Error) -> Error {
    let error = Error::from(error).context(format_args!("cannot open {PATH}"));
    match error.errno() {
        Some(libc::ENOENT) if Path::new("/sys/module/ib_accord").exists() => error.with_cure(
            "the module is loaded, but its node is not in this /dev: pass it to the container",
        ),
        Some(libc::ENOENT | libc::ENODEV | libc::ENXIO) => error
            .with_kind(ErrorKind::NoModule)
            .with_cure("the module is not loaded: run `modprobe ib_accord` as root"),
        Some(libc::EACCES | libc::EPERM) => {
            error.with_cure("it should have mode 0666, and a container must be allowed the device")
        }
        _ => error,
    }
}
