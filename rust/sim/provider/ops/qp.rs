// SPDX-License-Identifier: GPL-2.0

//! Operations on QPs.

use compat::errno::EOPNOTSUPP;
use ibdevsim_subnet::{Lid, Qpn};
use kernel::prelude::*;

use super::{cq, srq, status, Object, Queue, User};
use crate::attr::{read_gid, Capacity, Limits, PdId, QpInitAttr, QpType};
use crate::handle::{Handle, Target};
use crate::rxe::{RecvRing, SendRing, Wqe};
use crate::verbs::{driver, Provider};
use crate::{c, qp_attr::QpModify};

pub(super) type QpObject = Object<c::ib_qp>;

/// # Safety
///
/// The core is calling an operation on `qp`, of a `Registration<T>`'s device.
pub(super) unsafe fn parts<'a, T>(qp: *mut c::ib_qp) -> (&'a T, Qpn, &'a Queue) {
    // SAFETY: By the caller's promise.
    let (driver, state) = unsafe { (driver((*qp).device), QpObject::state(qp)) };
    (driver, Qpn(state.id), state)
}

/// # Safety
///
/// The CQs and the SRQ in `attr` are null, or exist on this device.
unsafe fn read_init(attr: &c::ib_qp_init_attr, pd: PdId, limits: &Limits) -> Result<QpInitAttr> {
    let kind = match attr.qp_type {
        c::IB_QPT_SMI => QpType::Smi,
        c::IB_QPT_GSI => QpType::Gsi,
        c::IB_QPT_RC => QpType::Rc,
        c::IB_QPT_UD => QpType::Ud,
        _ => return Err(EOPNOTSUPP),
    };
    if attr.create_flags as c_int & !c::IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK != 0 {
        return Err(EOPNOTSUPP);
    }
    if attr.send_cq.is_null() || attr.recv_cq.is_null() {
        return Err(EINVAL);
    }
    // SAFETY: By the caller's promise.
    let (send_cq, recv_cq, srq) = unsafe {
        let srq = (!attr.srq.is_null()).then(|| srq::id(attr.srq));
        (cq::id(attr.send_cq), cq::id(attr.recv_cq), srq)
    };
    let cap = &attr.cap;
    Ok(QpInitAttr {
        kind,
        pd,
        send_cq,
        recv_cq,
        srq,
        send: Capacity::new(
            cap.max_send_wr,
            cap.max_send_sge,
            cap.max_inline_data,
            limits,
        )?,
        recv: match srq {
            Some(_) => Capacity::default(),
            None => Capacity::new(cap.max_recv_wr, cap.max_recv_sge, 0, limits)?,
        },
        signal_all: attr.sq_sig_type == c::IB_SIGNAL_ALL_WR,
        block_loopback: attr.create_flags != 0,
    })
}

/// ib_mad indexes an array with the number of a management QP.
fn suits(qpn: Qpn, kind: QpType) -> bool {
    match kind {
        QpType::Smi => qpn == Qpn::SMI,
        QpType::Gsi => qpn == Qpn::GSI,
        QpType::Rc | QpType::Ud => (2..Qpn::MULTICAST.0).contains(&qpn.0),
    }
}

fn write_cap(init: &QpInitAttr, cap: &mut c::ib_qp_cap) {
    cap.max_send_wr = init.send.requests;
    cap.max_send_sge = init.send.sges;
    cap.max_inline_data = init.send.inline;
    cap.max_recv_wr = init.recv.requests;
    cap.max_recv_sge = init.recv.sges;
}

fn rings(
    user: &User,
    init: &mut QpInitAttr,
    state: &mut Queue,
) -> Result<(Option<SendRing>, Option<RecvRing>)> {
    let size = c::rxe_send_wqe::entry_size(init.send);
    let (ring, sq_mi) = user.ring(init.send.requests, size, &mut state.mappings[0])?;
    init.send.requests = ring.capacity();
    let recv = init
        .srq
        .is_none()
        .then(|| srq::recv_ring(user, &mut init.recv, state));
    let (recv, rq_mi) = recv.transpose()?.unzip();
    let rq_mi = rq_mi.unwrap_or_default();
    // SAFETY: The response has no padding.
    unsafe { user.respond(c::rxe_create_qp_resp { rq_mi, sq_mi }) }?;
    let send = SendRing {
        ring,
        capacity: init.send,
        kind: init.kind,
    };
    Ok((Some(send), recv))
}

pub(super) unsafe extern "C" fn create<T: Provider>(
    qp: *mut c::ib_qp,
    attr: *mut c::ib_qp_init_attr,
    udata: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The core is calling.
    let (driver, pd, attr) = unsafe { (driver::<T>((*qp).device), (*qp).pd, &mut *attr) };
    // SAFETY: The core is creating `qp`.
    let user = unsafe { User::new(udata) };
    status(|| {
        let mut state = Queue::new(Handle::new(Target::Qp(qp))?);
        // SAFETY: The core holds the CQs and the SRQ.
        let mut init = unsafe { read_init(attr, PdId::new(pd), &T::LIMITS) }?;
        let (send, recv) = match user {
            Some(user) => rings(&user, &mut init, &mut state)?,
            None => {
                init.send.inline = 0;
                (None, None)
            }
        };
        let qpn = driver.create_qp(state.handle.clone(), init, send, recv)?;
        if !suits(qpn, init.kind) {
            driver.destroy_qp(qpn);
            return Err(EINVAL);
        }
        state.id = qpn.0;
        state.max_sges = [init.send.sges, init.recv.sges];
        state.signal_all = init.signal_all;
        write_cap(&init, &mut attr.cap);
        // SAFETY: The core is creating `qp`, and `read_init` has found both CQs.
        unsafe {
            cq::open(attr.send_cq);
            cq::open(attr.recv_cq);
            (*qp).qp_num = state.id;
            QpObject::open(qp, state);
        }
        Ok(())
    })
}

pub(super) unsafe extern "C" fn modify<T: Provider>(
    qp: *mut c::ib_qp,
    attr: *mut c::ib_qp_attr,
    mask: c_int,
    _: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The core is calling.
    let ((driver, qpn, state), attr) = unsafe { (parts::<T>(qp), &*attr) };
    let change = QpModify {
        attr,
        mask: mask as u32,
        max_reads: T::LIMITS.reads,
    };
    status(|| {
        driver.modify_qp(qpn, &change)?;
        if change.mask & c::IB_QP_STATE != 0 && attr.qp_state == c::IB_QPS_RESET {
            state.handle.reset();
        }
        Ok(())
    })
}

pub(super) unsafe extern "C" fn query<T: Provider>(
    qp: *mut c::ib_qp,
    attr: *mut c::ib_qp_attr,
    _mask: c_int,
    init_attr: *mut c::ib_qp_init_attr,
) -> c_int {
    // SAFETY: The core is calling.
    let (driver, qpn, _) = unsafe { parts::<T>(qp) };
    status(|| {
        let (init, current) = driver.query_qp(qpn)?;
        let mut current = current.to_c();
        write_cap(&init, &mut current.cap);
        // SAFETY: The QP is valid, and both results are ours to fill.
        unsafe {
            init_attr.write(c::ib_qp_init_attr {
                qp_type: init.kind as u32,
                qp_context: (*qp).qp_context,
                send_cq: (*qp).send_cq,
                recv_cq: (*qp).recv_cq,
                srq: (*qp).srq,
                cap: current.cap,
                sq_sig_type: match init.signal_all {
                    true => c::IB_SIGNAL_ALL_WR,
                    false => c::IB_SIGNAL_REQ_WR,
                },
                port_num: 1,
                ..Default::default()
            });
            attr.write(current);
        }
        Ok(())
    })
}

pub(super) unsafe extern "C" fn destroy<T: Provider>(
    qp: *mut c::ib_qp,
    _: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The core is destroying `qp`.
    let (driver, state) = unsafe { (driver::<T>((*qp).device), QpObject::close(qp)) };
    driver.destroy_qp(Qpn(state.id));
    0
}

pub(super) unsafe extern "C" fn attach<T: Provider>(
    qp: *mut c::ib_qp,
    gid: *mut c::ib_gid,
    lid: u16,
) -> c_int {
    // SAFETY: The core is calling.
    let ((driver, qpn, _), gid) = unsafe { (parts::<T>(qp), &*gid) };
    status(|| driver.attach_mcast(qpn, read_gid(gid), Lid(lid)))
}

pub(super) unsafe extern "C" fn detach<T: Provider>(
    qp: *mut c::ib_qp,
    gid: *mut c::ib_gid,
    lid: u16,
) -> c_int {
    // SAFETY: The core is calling.
    let ((driver, qpn, _), gid) = unsafe { (parts::<T>(qp), &*gid) };
    status(|| driver.detach_mcast(qpn, read_gid(gid), Lid(lid)))
}
