// SPDX-License-Identifier: GPL-2.0

//! Posting work requests, and the address handles that datagrams are posted with.

use ibdevsim_subnet::Qpn;
use kernel::prelude::*;

use super::srq::SrqObject;
use super::{qp, status, Object, Queue, User};
use crate::attr::{AhAttr, AhId, Key, PdId, SrqId};
use crate::c;
use crate::completion::WcOpcode;
use crate::verbs::{driver, Provider};
use crate::work::{Destination, Operation, RemoteAddr, Request, SendRequest};

/// The address and, for user space's handles, the driver's number.
pub(super) type AhObject = Object<c::ib_ah, (AhAttr, Option<AhId>)>;

pub(super) unsafe extern "C" fn create_ah<T: Provider>(
    ah: *mut c::ib_ah,
    init: *mut c::rdma_ah_init_attr,
    udata: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The core is calling.
    let (driver, pd, attr) = unsafe { (driver::<T>((*ah).device), (*ah).pd, &*(*init).ah_attr) };
    status(|| {
        let (address, mut id) = (AhAttr::read(attr)?, None);
        // SAFETY: The core is creating `ah`, and no mapping is made.
        if let Some(user) = unsafe { User::new(udata) } {
            let new = *id.insert(driver.create_ah(PdId::new(pd), address)?);
            let response = c::rxe_create_ah_resp {
                ah_num: new.0,
                reserved: 0,
            };
            // SAFETY: The response has no padding.
            unsafe { user.respond(response) }.inspect_err(|_| driver.destroy_ah(new))?;
        }
        // SAFETY: The core is creating `ah`.
        unsafe { AhObject::init(ah, (address, id)) };
        Ok(())
    })
}

pub(super) unsafe extern "C" fn query_ah(ah: *mut c::ib_ah, attr: *mut c::rdma_ah_attr) -> c_int {
    // SAFETY: The core is calling, and `attr` is ours to fill.
    unsafe { attr.write(AhObject::state(ah).0.to_c()) };
    0
}

pub(super) unsafe extern "C" fn destroy_ah<T: Provider>(ah: *mut c::ib_ah, _flags: u32) -> c_int {
    // SAFETY: The core is destroying `ah`.
    unsafe {
        if let (_, Some(id)) = AhObject::take(ah) {
            driver::<T>((*ah).device).destroy_ah(id);
        }
    }
    0
}

/// Posts a list of requests until one fails, and leaves that one in `bad`.
///
/// # Safety
///
/// `request` is null or starts a valid list, and `bad` may be written.
unsafe fn each<W>(
    mut request: *const W,
    bad: *mut *const W,
    next: impl Fn(&W) -> *const W,
    post: impl Fn(*const W) -> Result,
) -> c_int {
    while !request.is_null() {
        // Once a request is posted it may complete, and be freed.
        // SAFETY: By the caller's promise.
        let following = next(unsafe { &*request });
        if let Err(error) = post(request) {
            // SAFETY: By the caller's promise.
            unsafe { bad.write(request) };
            return error.to_errno();
        }
        request = following;
    }
    0
}

/// # Safety
///
/// A kernel consumer is posting `raw` to a QP with the type `qp_type` and the state `state`.
unsafe fn read_send(raw: *const c::ib_send_wr, qp_type: u32, state: &Queue) -> Result<SendRequest> {
    // SAFETY: By the caller's promise. The opcode and the QP's type say which struct the request
    // is the start of, and the members read from its unions are integers.
    unsafe {
        let wr = &*raw;
        let remote = || {
            let rdma = &*raw.cast::<c::ib_rdma_wr>();
            RemoteAddr {
                address: rdma.remote_addr,
                key: Key(rdma.rkey),
            }
        };
        let is_signaled = state.signal_all || wr.send_flags & c::IB_SEND_SIGNALED != 0;
        let operation = match wr.opcode {
            // A later request's completion gives such buffers back, and no lease would end then.
            _ if !is_signaled && wr.num_sge != 0 => return Err(EINVAL),
            _ if wr.send_flags & c::IB_SEND_INLINE != 0 => return Err(EINVAL),
            c::IB_WR_SEND | c::IB_WR_SEND_WITH_IMM if qp_type == c::IB_QPT_RC => Operation::Send,
            c::IB_WR_SEND | c::IB_WR_SEND_WITH_IMM => {
                let ud = &*raw.cast::<c::ib_ud_wr>();
                if ud.ah.is_null() {
                    return Err(EINVAL);
                }
                Operation::Datagram {
                    to: Destination::Address(AhObject::state(ud.ah).0),
                    qpn: Qpn::truncate(ud.remote_qpn),
                    qkey: ud.remote_qkey,
                    pkey_index: ud.pkey_index,
                }
            }
            c::IB_WR_RDMA_WRITE | c::IB_WR_RDMA_WRITE_WITH_IMM => Operation::Write(remote()),
            c::IB_WR_RDMA_READ => Operation::Read(remote()),
            _ => return Err(EINVAL),
        };
        let request = Request::from_kernel(
            wr.__bindgen_anon_1.wr_id,
            (wr.sg_list, wr.num_sge),
            state.max_sges[0],
            match operation {
                Operation::Read(_) => WcOpcode::Read,
                Operation::Write(_) => WcOpcode::Write,
                _ => WcOpcode::Send,
            },
            &state.handle,
        )?;
        let extras = (wr.opcode, wr.send_flags, wr.ex.imm_data);
        Ok(SendRequest::new(request, operation, extras))
    }
}

pub(super) unsafe extern "C" fn send<T: Provider>(
    qp: *mut c::ib_qp,
    list: *const c::ib_send_wr,
    bad: *mut *const c::ib_send_wr,
) -> c_int {
    // SAFETY: The core is calling.
    let ((driver, qpn, state), qp_type) = unsafe { (qp::parts::<T>(qp), (*qp).qp_type) };
    if state.is_user() && list.is_null() {
        return status(|| driver.doorbell(qpn));
    }
    let post = |raw| {
        // uverbs passes on requests from user space too, whose addresses are not to be trusted.
        if state.is_user() {
            return Err(EINVAL);
        }
        // SAFETY: The QP is the kernel's, so the request is too.
        driver.post_send(qpn, unsafe { read_send(raw, qp_type, state) }?)
    };
    // SAFETY: The core passes a valid list.
    unsafe { each(list, bad, |wr| wr.next, post) }
}

/// # Safety
///
/// The core is posting `list` to the queue with the state `state`.
unsafe fn receives(
    state: &Queue,
    list: *const c::ib_recv_wr,
    bad: *mut *const c::ib_recv_wr,
    post: impl Fn(Request) -> Result,
) -> c_int {
    let post = |raw: *const c::ib_recv_wr| {
        if state.is_user() {
            return Err(EINVAL);
        }
        // SAFETY: The queue is the kernel's, so the request is too. `wr_id` is an integer.
        post(unsafe {
            let (id, sges) = (
                (*raw).__bindgen_anon_1.wr_id,
                ((*raw).sg_list.cast_const(), (*raw).num_sge),
            );
            Request::from_kernel(id, sges, state.max_sges[1], WcOpcode::Recv, &state.handle)
        }?)
    };
    // SAFETY: By the caller's promise.
    unsafe { each(list, bad, |wr| wr.next, post) }
}

pub(super) unsafe extern "C" fn recv<T: Provider>(
    qp: *mut c::ib_qp,
    list: *const c::ib_recv_wr,
    bad: *mut *const c::ib_recv_wr,
) -> c_int {
    // SAFETY: The core is calling.
    unsafe {
        let (driver, qpn, state) = qp::parts::<T>(qp);
        receives(state, list, bad, |request| driver.post_recv(qpn, request))
    }
}

pub(super) unsafe extern "C" fn srq_recv<T: Provider>(
    srq: *mut c::ib_srq,
    list: *const c::ib_recv_wr,
    bad: *mut *const c::ib_recv_wr,
) -> c_int {
    // SAFETY: The core is calling.
    unsafe {
        let (driver, state) = (driver::<T>((*srq).device), SrqObject::state(srq));
        receives(state, list, bad, |request| {
            driver.post_srq_recv(SrqId(state.id), request)
        })
    }
}
