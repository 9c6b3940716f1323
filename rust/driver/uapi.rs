// SPDX-License-Identifier: GPL-2.0

//! The file operations of `/dev/infiniband/accord`.

mod query;

use crate::{
    api::{
        self,
        event::Event,
        request::{Join, Resolve},
        Cause, Counter, Handle, Info, Owner,
    },
    context::{Context, Opener},
    counters::Counted,
    monitor::Sink,
    ops::{self, Core},
    util::alloc::no_memory,
};
use accord_abi as abi;
use accord_abi::{event, uapi, Call, Fault, Memory, Request};
use core::mem::offset_of;
use kernel::{
    ioctl::_IOWR,
    new_mutex,
    prelude::*,
    sync::{aref::ARef, poll::PollCondVar, Arc, Mutex},
    uaccess::{UserSlice, UserSliceWriter},
};
use kext::{chardev::Operations, net::Namespace};
use ulp::errno;

const IOCTL: u32 = _IOWR::<uapi::ib_accord_batch>(uapi::IOCTL_TYPE, uapi::IOCTL_NR);
const MAX_READ: usize = 64 << 10;

/// The calling task's address space.
struct User;

impl User {
    fn slice(address: u64, length: usize) -> UserSlice {
        UserSlice::new(UserPtr::from_addr(address as usize), length)
    }
}

impl Memory for User {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Fault> {
        Self::slice(address, buffer.len())
            .reader()
            .read_slice(buffer)
            .map_err(|_| Fault)
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Fault> {
        Self::slice(address, bytes.len())
            .writer()
            .write_slice(bytes)
            .map_err(|_| Fault)
    }
}

/// Events on their way from the context, whose lock must not be held over a copy, to the reader.
#[derive(Default)]
struct Staging {
    buffer: KVVec<u8>,
    /// What a read that faulted has left.
    undelivered: core::ops::Range<usize>,
}

#[pin_data]
pub(crate) struct File {
    core: Core,
    context: Arc<Context>,
    #[pin]
    staging: Mutex<Staging>,
    _counted: Counted<{ Counter::Files as usize }>,
}

impl File {
    /// Runs a call, and returns the handle that it made, or 0.
    ///
    /// The larger methods are never inlined, or their frames would add up to a third of the stack.
    fn run(&self, call: &mut Call<'_, User>) -> Result<u64, abi::Error> {
        let (core, context, handle) = (&self.core, &*self.context, call.handle());
        // Outputs have been found writable. If another thread has unmapped them since, the
        // object stays, as it would had the thread been a moment later.
        let mut request = Request::decode(call)?;
        let give = |id, (made, value): (Handle, u32)| {
            let _ = call.set_number(id, value.into());
            made
        };
        let made = match &mut request {
            Request::Query { probe } => return query::query(core, call, *probe).map(|()| 0),
            Request::Join(join) => return self.join(call, join).map(|it| it.0),
            Request::Monitor => done(core.shared.monitors.add(context.token())),
            Request::Bind(bind) => {
                ops::bind(context, namespace()?, bind).map(|it| give(uapi::ATTR_OUT_PORT, it))
            }
            Request::Listen(listen) => done(ops::listen(context, handle, *listen)),
            Request::Connect(connect) => ops::connect(context, handle, connect)
                .map(|(made, existed)| give(uapi::ATTR_OUT_EXISTING, (made, existed.into()))),
            Request::Destroy { keep_conns } => done(ops::destroy(context, handle, *keep_conns)),
            Request::Answer { exchange, answer } => {
                done(context.with(|state| state.answer(handle, *exchange, answer)))
            }
            Request::Notify => done(context.with(|state| state.notify(handle))),
            Request::Close => done(context.with(|state| state.close(handle))),
            Request::QueryGroup => {
                let flags = context.with(|state| state.ipoib_flags(handle))?;
                Ok(give(uapi::ATTR_OUT_IPOIB, (Handle::default(), flags.0)))
            }
            Request::Leave => done(context.with(|state| state.leave(handle))),
            Request::Resolve(resolve) => return self.resolve(call, resolve).map(|it| it.0),
            Request::CloseRoute => done(context.with(|state| state.close_route(handle))),
        };
        made.map(|it| it.0).map_err(abi::blame)
    }

    #[inline(never)]
    fn join(&self, call: &Call<'_, User>, join: &Join) -> Result<Handle, abi::Error> {
        let mut room = KBox::<abi::Sources>::zeroed(GFP_KERNEL).map_err(no_memory)?;
        let sources = call.sources(join, &mut room)?;
        ops::join(&self.context, namespace()?, join, sources).map_err(abi::blame)
    }

    #[inline(never)]
    fn resolve(&self, call: &Call<'_, User>, resolve: &Resolve) -> Result<Handle, abi::Error> {
        let mut buffer = [0; size_of::<uapi::ib_accord_route_event>()];
        let is_wanted = call.room(uapi::ATTR_OUT_EVENT).is_some();
        let mut sink = |event: &Event<'_>| abi::encode_event(&mut buffer, event).is_some();
        let at_once = is_wanted.then_some::<Sink<'_>>(&mut sink);
        let made =
            ops::resolve(&self.context, namespace()?, resolve, at_once).map_err(abi::blame)?;
        if made == Handle::default() {
            call.set_bytes(uapi::ATTR_OUT_EVENT, &buffer)?;
        }
        Ok(made)
    }

    /// Runs the calls of a batch up to the first that fails, and counts the others in `done`.
    fn run_batch(&self, batch: &uapi::ib_accord_batch, done: &mut u32) -> Result {
        for index in 0..batch.num_calls {
            let mut call =
                Call::load(&User, batch.calls, index as usize).map_err(|Fault| EFAULT)?;
            let outcome = self.run(&mut call);
            let _ = call.finish(outcome);
            outcome.map_err(|error| errno(error.cause))?;
            *done += 1;
        }
        Ok(())
    }

    /// Gives the reader the events that there are. Returns 0 if there are none.
    fn deliver(&self, out: &mut UserSliceWriter) -> Result<usize> {
        let room = out.len().min(MAX_READ);
        let staging = &mut *self.staging.lock();
        let had_undelivered = !staging.undelivered.is_empty();
        if !had_undelivered {
            if staging.buffer.len() < room {
                staging.buffer.resize(room, 0, GFP_KERNEL_ACCOUNT)?;
            }
            let buffer = staging.buffer.get_mut(..room).ok_or(ENOMEM)?;
            let mut used = 0;
            let mut sink = |event: &Event<'_>| {
                let length = abi::encode_event(buffer.get_mut(used..).unwrap_or_default(), event);
                length.map(|length| used += length).is_some()
            };
            if self.context.with(|state| state.take_events(&mut sink)) && used == 0 {
                return Err(ENOSPC);
            }
            staging.undelivered = 0..used;
        }

        let events = staging
            .buffer
            .get(staging.undelivered.clone())
            .unwrap_or(&[]);
        let length = whole_events(events, room);
        let result = match events.get(..length) {
            Some([]) if had_undelivered => Err(ENOSPC),
            fitting => out.write_slice(fitting.unwrap_or(&[])),
        };
        if result.is_ok() {
            staging.undelivered.start += length;
        }
        let has_undelivered = !staging.undelivered.is_empty();
        if has_undelivered != had_undelivered {
            self.context
                .with(|state| state.set_undelivered(has_undelivered));
        }
        result.map(|()| length)
    }
}

/// The outcome of a request that makes no object.
fn done(result: Result<(), impl Into<api::Error>>) -> Result<Handle, api::Error> {
    result.map(|()| Handle::default()).map_err(Into::into)
}

/// That of the calling task, unless it is exiting.
fn namespace() -> Result<ARef<Namespace>, Cause> {
    Namespace::current().ok_or(Cause::NotLocal)
}

/// Fires the tracepoint of a change of state, which takes the ABI's structure.
pub(crate) fn trace(info: &Info) {
    kext::trace::state(zerocopy::transmute!(abi::encode_info(
        info,
        &Owner::default()
    )));
}

/// The length of the events at the start of `stream` that fit in `room`.
fn whole_events(stream: &[u8], room: usize) -> usize {
    let fitting = stream.get(..room).unwrap_or(stream);
    let mut rest = fitting;
    while let Some((_, _, after)) = event::split(rest) {
        rest = after;
    }
    fitting.len() - rest.len()
}

impl Operations for File {
    type Context = Core;

    fn open(core: &Core) -> Result<Arc<Self>> {
        let context = core.open(Opener::current())?;
        let ours = context.clone();
        let file = pin_init!(Self {
            core: core.clone(),
            context: ours,
            staging <- new_mutex!(Staging::default(), "File::staging"),
            _counted: Counted::new(),
        });
        Arc::pin_init(file, GFP_KERNEL_ACCOUNT).inspect_err(|_| core.close(&context))
    }

    fn release(&self) {
        self.core.close(&self.context);
    }

    fn ioctl(&self, command: u32, argument: UserPtr) -> Result {
        if command != IOCTL {
            return Err(ENOTTY);
        }
        let mut batch = uapi::ib_accord_batch::default();
        UserSlice::new(argument, size_of_val(&batch))
            .reader()
            .read_slice(batch.as_mut_bytes())?;
        let report = |done: u32| {
            let address = argument.wrapping_byte_add(offset_of!(uapi::ib_accord_batch, num_done));
            UserSlice::new(address, size_of::<u32>())
                .writer()
                .write(&done)
        };
        report(0)?;
        if batch.reserved != 0 {
            return Err(EINVAL);
        }
        if batch.num_calls as usize > uapi::MAX_CALLS {
            return Err(E2BIG);
        }
        let mut done = 0;
        let result = self.run_batch(&batch, &mut done);
        self.context.with(|state| state.forget_route());
        report(done).and(result)
    }

    fn read(&self, mut buffer: UserSliceWriter, may_block: bool) -> Result<usize> {
        loop {
            match self.deliver(&mut buffer)? {
                0 if may_block => self.context.wait_until_readable()?,
                0 => return Err(EAGAIN),
                length => return Ok(length),
            }
        }
    }

    fn readable(&self) -> &PollCondVar {
        self.context.readable()
    }

    fn is_readable(&self) -> bool {
        self.context.is_readable()
    }
}
