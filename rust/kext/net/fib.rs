// SPDX-License-Identifier: GPL-2.0

//! News of one namespace's routes, rules and next hops.

use super::Namespace;
use crate::bindings;
use core::ptr;
use kernel::{container_of, error::to_result, prelude::*, sync::aref::ARef, types::Opaque};

/// Who is told.
pub trait FibObserver: Send + Sync + 'static {
    /// The tables have changed, or are about to. This must not sleep.
    fn changing(&self);
}

struct Blocks<T> {
    fib: Opaque<bindings::notifier_block>,
    /// A next hop that is an object of its own changes without a word about its routes.
    nexthop: Opaque<bindings::notifier_block>,
    observer: T,
}

/// A [`FibObserver`] is told for as long as this exists, and at first of every route that there is.
///
/// Making and dropping one take the RTNL.
///
/// # Invariants
///
/// Both blocks are on their chains in `namespace`.
pub struct FibNotifiers<T> {
    blocks: Pin<KBox<Blocks<T>>>,
    namespace: ARef<Namespace>,
}

// SAFETY: Any thread may unregister a notifier, and the observer is `Send`.
unsafe impl<T: FibObserver> Send for FibNotifiers<T> {}

impl<T: FibObserver> FibNotifiers<T> {
    /// Fails with `EBUSY` if the tables do not keep still for long enough to be listed.
    pub fn new(namespace: &Namespace, observer: T) -> Result<Self> {
        let block = |callback| {
            Opaque::new(bindings::notifier_block {
                notifier_call: Some(callback),
                ..Default::default()
            })
        };
        let blocks = Blocks {
            fib: block(Self::of_fib as super::notifier::Callback),
            nexthop: block(Self::of_nexthop),
            observer,
        };
        let (blocks, net) = (KBox::pin(blocks, GFP_KERNEL)?, namespace.as_raw());
        let (fib, nexthop) = (blocks.fib.get(), blocks.nexthop.get());
        // SAFETY: The namespace is valid. The blocks are pinned, and each is unregistered before
        // it is freed.
        unsafe {
            let no_extack = ptr::null_mut();
            to_result(bindings::register_fib_notifier(net, fib, None, no_extack))?;
            to_result(bindings::register_nexthop_notifier(net, nexthop, no_extack))
                .inspect_err(|_| _ = bindings::unregister_fib_notifier(net, fib))?;
        }
        let namespace = namespace.into();
        Ok(Self { blocks, namespace })
    }

    /// # Safety
    ///
    /// Only the FIB's chain may call this, for the `fib` of a [`Blocks`].
    unsafe extern "C" fn of_fib(
        block: *mut bindings::notifier_block,
        _event: c_ulong,
        _info: *mut c_void,
    ) -> c_int {
        // SAFETY: Unregistering the block waits for this function.
        let blocks = unsafe { &*container_of!(Opaque::cast_from(block), Blocks<T>, fib) };
        blocks.observer.changing();
        bindings::NOTIFY_DONE as c_int
    }

    /// # Safety
    ///
    /// Only the next hops' chain may call this, for the `nexthop` of a [`Blocks`].
    unsafe extern "C" fn of_nexthop(
        block: *mut bindings::notifier_block,
        _event: c_ulong,
        _info: *mut c_void,
    ) -> c_int {
        // SAFETY: Unregistering the block waits for this function.
        let blocks = unsafe { &*container_of!(Opaque::cast_from(block), Blocks<T>, nexthop) };
        blocks.observer.changing();
        bindings::NOTIFY_DONE as c_int
    }
}

impl<T> Drop for FibNotifiers<T> {
    fn drop(&mut self) {
        let net = self.namespace.as_raw();
        // SAFETY: By the invariant. Both wait for running callbacks.
        unsafe {
            bindings::unregister_nexthop_notifier(net, self.blocks.nexthop.get());
            bindings::unregister_fib_notifier(net, self.blocks.fib.get());
        }
    }
}
