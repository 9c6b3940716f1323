// SPDX-License-Identifier: GPL-2.0

//! The device's operations, as the core calls them.
//!
//! Every `extern "C"` function below this module has one safety requirement: that the core
//! calls it, through the table of a device that a `Registration<T>` made. Its pointers are then
//! valid for the call, and each object has the size that the table asks for.

#![expect(
    clippy::missing_safety_doc,
    reason = "it is the same for all, and stated above"
)]

mod cq;
mod memory;
mod port;
mod post;
mod qp;
mod srq;

use core::mem::MaybeUninit;

use kernel::error::{from_result, to_result};
use kernel::prelude::*;

use crate::ring::{Mapping, Ring};
use crate::{c, handle::Handle, verbs::Provider};

/// One of the core's objects, and the room that the core allocates after it.
#[repr(C)]
struct Object<C, S = Queue> {
    object: C,
    state: MaybeUninit<S>,
}

impl<C, S> Object<C, S> {
    /// # Safety
    ///
    /// The core is creating `object`.
    unsafe fn init(object: *mut C, state: S) {
        // SAFETY: The core allocated a whole `Self`.
        unsafe { (*object.cast::<Self>()).state.write(state) };
    }

    /// # Safety
    ///
    /// `object` was created, and is not destroyed while the result is in use.
    unsafe fn state<'a>(object: *mut C) -> &'a S {
        // SAFETY: Creation called `init`.
        unsafe { (*object.cast::<Self>()).state.assume_init_ref() }
    }

    /// # Safety
    ///
    /// The core is destroying `object`.
    unsafe fn take(object: *mut C) -> S {
        // SAFETY: Creation called `init`, and nothing uses the state again.
        unsafe { (*object.cast::<Self>()).state.assume_init_read() }
    }
}

impl<C> Object<C, Queue> {
    /// As [`Self::init`], and from now on the queue's handle works.
    ///
    /// # Safety
    ///
    /// The core is creating `object`, which is the target of the handle in `state`.
    unsafe fn open(object: *mut C, state: Queue) {
        // SAFETY: By the caller's promise. Destroying the object drops `state`, which revokes
        // the handle.
        unsafe {
            Self::init(object, state);
            Self::state(object).handle.open();
        }
    }

    /// As [`Self::take`], once no handler is running that could use the state.
    ///
    /// # Safety
    ///
    /// The core is destroying `object`.
    unsafe fn close(object: *mut C) -> Queue {
        // SAFETY: By the caller's promise.
        unsafe {
            Self::state(object).handle.silence();
            Self::take(object)
        }
    }
}

/// What is kept beside a CQ, QP or SRQ. The core destroys those before their context, so the
/// mappings do not outlive it.
struct Queue {
    /// The driver's number.
    id: u32,
    handle: Handle,
    /// A CQ's or send queue's ring, and a receive queue's. The kernel's objects have neither.
    mappings: [Option<Mapping>; 2],
    /// The most SGEs in a send request, and in a receive request.
    max_sges: [u32; 2],
    /// Whether every send completes, asked to or not.
    signal_all: bool,
}

impl Queue {
    fn new(handle: Handle) -> Self {
        Self {
            id: 0,
            handle,
            mappings: [None, None],
            max_sges: [0; 2],
            signal_all: false,
        }
    }

    fn is_user(&self) -> bool {
        self.mappings.iter().any(Option::is_some)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.handle.revoke();
    }
}

/// The process that is creating an object.
struct User(*mut c::ib_udata);

impl User {
    /// # Safety
    ///
    /// `udata` is null, or is that of a call which creates an object and outlasts the result.
    /// Any mapping that is made goes into that object's [`Queue`].
    unsafe fn new(udata: *mut c::ib_udata) -> Option<Self> {
        (!udata.is_null()).then_some(Self(udata))
    }

    /// Makes a ring, and says where to map it.
    fn ring(
        &self,
        entries: u32,
        entry_size: usize,
        keep: &mut Option<Mapping>,
    ) -> Result<(Ring, c::mminfo)> {
        // SAFETY: The call has a context, which outlives the object that keeps the mapping.
        let made = unsafe { Ring::new(c::ibdevsim_udata_context(self.0), entries, entry_size) };
        let (ring, mapping) = made?;
        Ok((ring, keep.insert(mapping).info()))
    }

    /// # Safety
    ///
    /// `R` has no padding.
    unsafe fn respond<R>(&self, response: R) -> Result {
        // SAFETY: The udata is valid, and all of `response` is initialised.
        unsafe {
            if (*self.0).outlen < size_of::<R>() {
                return Err(EINVAL);
            }
            let from = (&raw const response).cast();
            to_result(c::_ib_respond_udata(self.0, from, size_of::<R>()))
        }
    }
}

/// Runs the body of an operation that returns 0 or an error number.
fn status(body: impl FnOnce() -> Result) -> c_int {
    from_result(|| body().map(|()| 0))
}

extern "C" fn nothing<A>(_: *mut A) {}

extern "C" fn succeed<A>(_: *mut A, _: *mut c::ib_udata) -> c_int {
    0
}

pub(crate) fn table<T: Provider>(module: &'static ThisModule) -> c::ib_device_ops {
    c::ib_device_ops {
        owner: module.as_ptr(),
        // libibverbs picks its provider by these two.
        driver_id: c::RDMA_DRIVER_RXE,
        uverbs_abi_ver: 2,
        dealloc_driver: Some(nothing),

        query_device: Some(port::query_device::<T>),
        modify_device: Some(port::modify_device::<T>),
        get_port_immutable: Some(port::immutable),
        query_port: Some(port::query::<T>),
        modify_port: Some(port::modify::<T>),
        query_gid: Some(port::query_gid::<T>),
        query_pkey: Some(port::query_pkey::<T>),
        process_mad: Some(port::process_mad::<T>),

        size_ib_ucontext: size_of::<c::ib_ucontext>(),
        alloc_ucontext: Some(succeed),
        dealloc_ucontext: Some(nothing),
        disassociate_ucontext: Some(nothing),
        mmap: Some(Mapping::mmap),
        mmap_free: Some(Mapping::free),

        size_ib_pd: size_of::<c::ib_pd>(),
        alloc_pd: Some(succeed),
        dealloc_pd: Some(succeed),
        get_dma_mr: Some(memory::get_dma_mr),
        reg_user_mr: Some(memory::reg_mr::<T>),
        dereg_mr: Some(memory::dereg_mr::<T>),

        size_ib_ah: size_of::<post::AhObject>(),
        create_ah: Some(post::create_ah::<T>),
        create_user_ah: Some(post::create_ah::<T>),
        query_ah: Some(post::query_ah),
        destroy_ah: Some(post::destroy_ah::<T>),

        size_ib_cq: size_of::<Object<c::ib_cq>>(),
        create_cq: Some(cq::create::<T>),
        pre_destroy_cq: Some(cq::silence),
        destroy_cq: Some(cq::destroy::<T>),
        poll_cq: Some(cq::poll::<T>),
        req_notify_cq: Some(cq::arm::<T>),

        size_ib_srq: size_of::<Object<c::ib_srq>>(),
        create_srq: Some(srq::create::<T>),
        modify_srq: Some(srq::modify::<T>),
        query_srq: Some(srq::query::<T>),
        destroy_srq: Some(srq::destroy::<T>),
        post_srq_recv: Some(post::srq_recv::<T>),

        size_ib_qp: size_of::<Object<c::ib_qp>>(),
        create_qp: Some(qp::create::<T>),
        modify_qp: Some(qp::modify::<T>),
        query_qp: Some(qp::query::<T>),
        destroy_qp: Some(qp::destroy::<T>),
        attach_mcast: Some(qp::attach::<T>),
        detach_mcast: Some(qp::detach::<T>),
        post_send: Some(post::send::<T>),
        post_recv: Some(post::recv::<T>),

        ..Default::default()
    }
}
