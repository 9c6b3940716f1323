// SPDX-License-Identifier: GPL-2.0

//! Operations on SRQs.

use compat::errno::EOPNOTSUPP;
use kernel::prelude::*;

use super::{status, Object, Queue, User};
use crate::attr::{Capacity, PdId, SrqId};
use crate::c;
use crate::handle::{Handle, Target};
use crate::rxe::{RecvRing, Wqe};
use crate::verbs::{driver, Provider};

pub(super) type SrqObject = Object<c::ib_srq>;

/// # Safety
///
/// `srq` is an SRQ that exists.
pub(super) unsafe fn id(srq: *mut c::ib_srq) -> SrqId {
    // SAFETY: By the caller's promise.
    SrqId(unsafe { SrqObject::state(srq) }.id)
}

/// Makes the receive ring of a QP or SRQ, and rounds `capacity` up to what it holds.
pub(super) fn recv_ring(
    user: &User,
    capacity: &mut Capacity,
    state: &mut Queue,
) -> Result<(RecvRing, c::mminfo)> {
    let size = c::rxe_recv_wqe::entry_size(*capacity);
    let (ring, info) = user.ring(capacity.requests, size, &mut state.mappings[1])?;
    capacity.requests = ring.capacity();
    let capacity = *capacity;
    Ok((RecvRing { ring, capacity }, info))
}

pub(super) unsafe extern "C" fn create<T: Provider>(
    srq: *mut c::ib_srq,
    init: *mut c::ib_srq_init_attr,
    udata: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The core is calling.
    let (driver, pd, init) = unsafe { (driver::<T>((*srq).device), (*srq).pd, &mut *init) };
    // SAFETY: The core is creating `srq`.
    let user = unsafe { User::new(udata) };
    status(|| {
        let mut state = Queue::new(Handle::new(Target::Srq(srq))?);
        if init.srq_type != c::IB_SRQT_BASIC {
            return Err(EOPNOTSUPP);
        }
        let mut capacity = Capacity::new(init.attr.max_wr, init.attr.max_sge, 0, &T::LIMITS)?;
        let mut ring = None;
        if let Some(user) = user {
            let (new, mi) = recv_ring(&user, &mut capacity, &mut state)?;
            let response = c::rxe_create_srq_resp {
                mi,
                ..Default::default()
            };
            // SAFETY: The response has no padding.
            unsafe { user.respond(response) }?;
            ring = Some(new);
        }
        state.id = driver
            .create_srq(state.handle.clone(), PdId::new(pd), capacity, ring)?
            .0;
        state.max_sges[1] = capacity.sges;
        init.attr.max_wr = capacity.requests;
        // SAFETY: The core is creating `srq`.
        unsafe { SrqObject::open(srq, state) };
        Ok(())
    })
}

pub(super) unsafe extern "C" fn modify<T: Provider>(
    srq: *mut c::ib_srq,
    attr: *mut c::ib_srq_attr,
    mask: c::ib_srq_attr_mask,
    _: *mut c::ib_udata,
) -> c_int {
    status(|| match mask {
        0 => Ok(()),
        // SAFETY: The core is calling.
        c::IB_SRQ_LIMIT => unsafe {
            driver::<T>((*srq).device).modify_srq(id(srq), (*attr).srq_limit)
        },
        _ => Err(EOPNOTSUPP),
    })
}

pub(super) unsafe extern "C" fn query<T: Provider>(
    srq: *mut c::ib_srq,
    attr: *mut c::ib_srq_attr,
) -> c_int {
    status(|| {
        // SAFETY: The core is calling.
        let state = unsafe { driver::<T>((*srq).device).query_srq(id(srq)) }?;
        let value = c::ib_srq_attr {
            max_wr: state.capacity.requests,
            max_sge: state.capacity.sges,
            srq_limit: state.limit,
        };
        // SAFETY: `attr` is ours to fill.
        unsafe { attr.write(value) };
        Ok(())
    })
}

pub(super) unsafe extern "C" fn destroy<T: Provider>(
    srq: *mut c::ib_srq,
    _: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The core is destroying `srq`.
    let (driver, state) = unsafe { (driver::<T>((*srq).device), SrqObject::close(srq)) };
    driver.destroy_srq(SrqId(state.id));
    0
}
