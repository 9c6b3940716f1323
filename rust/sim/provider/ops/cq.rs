// SPDX-License-Identifier: GPL-2.0

//! Operations on CQs.

use core::iter;

use compat::errno::EOPNOTSUPP;
use kernel::prelude::*;

use super::{status, Object, Queue, User};
use crate::attr::{CqId, CqNotify};
use crate::c;
use crate::handle::{Handle, Target};
use crate::rxe::CompletionRing;
use crate::verbs::{driver, Provider};

type CqObject = Object<c::ib_cq>;

/// # Safety
///
/// `cq` is a CQ that exists.
pub(super) unsafe fn id(cq: *mut c::ib_cq) -> CqId {
    // SAFETY: By the caller's promise.
    CqId(unsafe { CqObject::state(cq) }.id)
}

/// Lets a CQ's handle work. The core sets up the handlers only after it has created the CQ, so
/// this waits for a QP, without which there is nothing to tell.
///
/// # Safety
///
/// The core is creating a QP that uses `cq`.
pub(super) unsafe fn open(cq: *mut c::ib_cq) {
    // SAFETY: The CQ is whole by now. Destroying it drops its state, which revokes the handle.
    unsafe { CqObject::state(cq).handle.open() }
}

pub(super) unsafe extern "C" fn create<T: Provider>(
    cq: *mut c::ib_cq,
    attr: *const c::ib_cq_init_attr,
    attrs: *mut c::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: The core is calling, with a bundle if user space is.
    let (driver, attr, user) = unsafe {
        let udata = (!attrs.is_null()).then(|| c::ibdevsim_bundle_udata(attrs));
        let user = udata.and_then(|udata| User::new(udata));
        (driver::<T>((*cq).device), &*attr, user)
    };
    status(|| {
        let mut state = Queue::new(Handle::new(Target::Cq(cq))?);
        if attr.flags != 0 {
            return Err(EOPNOTSUPP);
        }
        let (mut entries, mut ring) = (attr.cqe, None);
        if !(1..=T::LIMITS.completions).contains(&entries) {
            return Err(EINVAL);
        }
        if let Some(user) = user {
            let size = size_of::<c::ib_uverbs_wc>();
            let (new, mi) = user.ring(entries, size, &mut state.mappings[0])?;
            // SAFETY: The response has no padding.
            unsafe { user.respond(c::rxe_create_cq_resp { mi }) }?;
            (entries, ring) = (new.capacity(), Some(CompletionRing(new)));
        }
        state.id = driver.create_cq(state.handle.clone(), entries, ring)?.0;
        // SAFETY: The core is creating `cq`.
        unsafe {
            (*cq).cqe = entries as c_int;
            CqObject::init(cq, state);
        }
        Ok(())
    })
}

/// The core cancels a CQ's work before it destroys the CQ, and an event in between would queue
/// that work again.
pub(super) unsafe extern "C" fn silence(cq: *mut c::ib_cq) -> c_int {
    // SAFETY: The core is calling.
    unsafe { CqObject::state(cq) }.handle.silence();
    0
}

pub(super) unsafe extern "C" fn destroy<T: Provider>(
    cq: *mut c::ib_cq,
    _: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The core is destroying `cq`.
    let (driver, state) = unsafe { (driver::<T>((*cq).device), CqObject::close(cq)) };
    driver.destroy_cq(CqId(state.id));
    0
}

pub(super) unsafe extern "C" fn poll<T: Provider>(
    cq: *mut c::ib_cq,
    max: c_int,
    entries: *mut c::ib_wc,
) -> c_int {
    // SAFETY: The core is calling.
    let (driver, id) = unsafe { (driver::<T>((*cq).device), id(cq)) };
    let completions = iter::from_fn(|| driver.poll_cq(id)).filter_map(|entry| entry.to_kernel(cq));
    let mut count = 0;
    for wc in completions.take(max.try_into().unwrap_or(0)) {
        // SAFETY: There is room for `max` entries.
        unsafe { entries.add(count).write(wc) };
        count += 1;
    }
    count as c_int
}

pub(super) unsafe extern "C" fn arm<T: Provider>(
    cq: *mut c::ib_cq,
    flags: c::ib_cq_notify_flags,
) -> c_int {
    let arm = match flags & c::IB_CQ_SOLICITED_MASK {
        c::IB_CQ_SOLICITED => CqNotify::Solicited,
        _ => CqNotify::Any,
    };
    // SAFETY: The core is calling.
    let has_entries = unsafe { driver::<T>((*cq).device).req_notify_cq(id(cq), arm) };
    (has_entries && flags & c::IB_CQ_REPORT_MISSED_EVENTS != 0).into()
}
