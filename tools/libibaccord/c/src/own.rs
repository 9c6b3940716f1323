// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The caller's own pointers and QPs.

use crate::context::{Context, Locked};
use crate::edge::{array, null, refuse, Out};
use crate::supplier::{self, Native};
use crate::{layout, sys};
use ibaccord::{ffi, ConnectWith, Handle, OwnQp, Result};
use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

/// The attributes of a call that makes an object.
pub trait Labelled: layout::Growing {
    const BIT: u32;

    fn user_data(&self) -> *mut c_void;
}

macro_rules! labelled {
    ($($type:ident: $bit:ident),*) => {$(
        impl Labelled for sys::$type {
            const BIT: u32 = sys::$bit;

            fn user_data(&self) -> *mut c_void {
                self.user_data
            }
        }
    )*};
}

labelled! {
    ibaccord_bind_attr: IBACCORD_BIND_USER_DATA,
    ibaccord_accept_attr: IBACCORD_CONN_USER_DATA,
    ibaccord_connect_attr: IBACCORD_CONN_USER_DATA,
    ibaccord_join_attr: IBACCORD_JOIN_USER_DATA,
    ibaccord_resolve_attr: IBACCORD_RESOLVE_USER_DATA
}

/// # Safety
///
/// `attr` is by the header's contract.
pub unsafe fn user_data<T: Labelled>(attr: *const T) -> Result<Option<u64>> {
    // SAFETY: By the caller's promise.
    let attr = unsafe { layout::read(attr) }?;
    Ok(attr.and_then(|(attr, mask)| mask.pick(T::BIT, attr.user_data() as u64)))
}

/// # Safety
///
/// `start` and `count` are by the header's contract, which keeps the QPs alive while they are lent.
unsafe fn qps<S: Native>(start: *const *mut ffi::ibv_qp, count: usize) -> Result<Vec<S::Qp>> {
    let own = |&qp| {
        let qp = NonNull::new(qp).ok_or_else(|| null("a QP"))?;
        // SAFETY: By the caller's promise.
        S::borrow(unsafe { OwnQp::from_raw(qp) })
    };
    // SAFETY: By the caller's promise.
    unsafe { array(start, count, "qps") }?
        .iter()
        .map(own)
        .collect()
}

/// # Safety
///
/// `attr` is by the header's contract.
pub unsafe fn of_connect<S: Native>(
    attr: *const sys::ibaccord_connect_attr,
) -> Result<ConnectWith<S::Qp>> {
    // SAFETY: By the caller's promise. Without their bit, the QPs' fields are zero.
    unsafe {
        let given = layout::read(attr)?.map(|(attr, _)| (attr.qps, attr.num_qps));
        Ok(ConnectWith {
            user_data: user_data(attr)?.unwrap_or(0),
            qps: given.map_or(Ok(Vec::new()), |(start, count)| qps::<S>(start, count))?,
        })
    }
}

/// Refuses what is for one connection, in attributes that are for many.
pub fn check_none(mask: &layout::Bits) -> Result<()> {
    match mask.has(sys::IBACCORD_CONN_USER_DATA | sys::IBACCORD_CONN_QPS) {
        true => Err(
            refuse(libc::EINVAL, "these attributes are for many connections")
                .with_cure("give the pointer and the QPs to the endpoint"),
        ),
        false => Ok(()),
    }
}

export! {
    fn ibaccord_set_user_data(accord: *mut sys::ibaccord, handle: u64, user_data: *mut c_void) -> c_int {
        // SAFETY: By the header's contract.
        let mut context = unsafe { Context::enter(accord) }?;
        on!(context, it => it.set_user_data(Handle::from_id(handle), user_data as u64)).map(|()| 0)
    }

    fn ibaccord_get_user_data(
        accord: *mut sys::ibaccord,
        handle: u64,
        user_data: *mut *mut c_void,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, out) = unsafe { (Context::enter(accord)?, Out::one(user_data)?) };
        Ok(out.set(on!(context, it => it.user_data(Handle::from_id(handle)))? as _))
    }

    fn ibaccord_callback_user_data() -> *mut c_void {
        Ok(supplier::current_user_data() as _)
    }

    fn ibaccord_hand_over(
        accord: *mut sys::ibaccord,
        handle: u64,
        start: *const *mut ffi::ibv_qp,
        count: usize,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, qps) =
            unsafe { (Context::enter(accord)?, qps::<supplier::Theirs>(start, count)?) };
        match &mut context.locked {
            Locked::Theirs(it) => it.hand_over(Handle::from_id(handle), qps).map(|()| 0),
            Locked::Verbs(_) => Err(supplier::makes_its_own()),
        }
    }
}
