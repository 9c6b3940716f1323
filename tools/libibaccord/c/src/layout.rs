// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The caller's structures, which are shorter than ours if it was built for an earlier release.

use crate::edge::refuse;
use crate::sys::*;
use ::ibaccord::Result;
use std::mem::{self, offset_of};

/// A structure that grows behind its `comp_mask`.
///
/// # Safety
///
/// It opens with the mask, as a `u64`, and all zeros are a value of it. The lengths are within it.
pub unsafe trait Growing: Sized {
    /// How many bytes the first release had, without padding at the end.
    const FIRST: usize;
    /// The bits of the first release.
    const BITS: u32;
    /// Each later bit, and how many bytes a structure has that sets it.
    const LATER: &[(u32, usize)];
}

const fn size_of_field<T, F>(_: fn(T) -> F) -> usize {
    size_of::<F>()
}

macro_rules! end {
    ($type:ty, $field:ident) => {
        offset_of!($type, $field) + size_of_field(|it: $type| it.$field)
    };
}

/// For each structure: the first release's last field and its bits, and then what came later.
macro_rules! growing {
    ($($type:ty: $last:ident, $bits:expr $(, $bit:ident => $field:ident)*;)*) => {$(
        const _: () = assert!(end!($type, comp_mask) == size_of::<u64>());
        // SAFETY: The header's structures hold only numbers, raw pointers and optional functions.
        unsafe impl Growing for $type {
            const FIRST: usize = end!($type, $last);
            const BITS: u32 = $bits;
            const LATER: &[(u32, usize)] = &[$(($bit, end!($type, $field))),*];
        }
    )*};
}

const ACCEPT_BITS: u32 = IBACCORD_CONN_RESPONDER_RESOURCES
    | IBACCORD_CONN_INITIATOR_DEPTH
    | IBACCORD_CONN_RNR_RETRY_COUNT;
const CONNECT_BITS: u32 =
    ACCEPT_BITS | IBACCORD_CONN_RETRY_COUNT | IBACCORD_CONN_TOS | IBACCORD_CONN_FLOW_LABEL;

growing! {
    ibaccord_supplier: take_back, 0, IBACCORD_SUPPLIER_DISCARD => discard, IBACCORD_SUPPLIER_MAKE => assign;
    ibaccord_verbs_attr: srq_depth, 0;
    ibaccord_bind_attr: recv_mtu, IBACCORD_BIND_QKEY, IBACCORD_BIND_USER_DATA => user_data;
    ibaccord_accept_attr: rnr_retry_count, ACCEPT_BITS, IBACCORD_CONN_MIN_RNR_TIMER => min_rnr_timer,
        IBACCORD_CONN_KEEPALIVE => keepalive_ms, IBACCORD_CONN_USER_DATA => user_data;
    ibaccord_listen_attr: accept, 0;
    ibaccord_connect_attr: tos, CONNECT_BITS, IBACCORD_CONN_MIN_RNR_TIMER => min_rnr_timer,
        IBACCORD_CONN_KEEPALIVE => keepalive_ms, IBACCORD_CONN_USER_DATA => user_data,
        IBACCORD_CONN_QPS => num_qps;
    ibaccord_mesh_attr: arg, 0;
    ibaccord_join_attr: attach, IBACCORD_JOIN_QKEY, IBACCORD_JOIN_TOS => tos,
        IBACCORD_JOIN_USER_DATA => user_data;
    ibaccord_resolve_attr: tos, IBACCORD_RESOLVE_TOS, IBACCORD_RESOLVE_USER_DATA => user_data;
}

/// Copies as much as the mask says that the caller has, and leaves the rest zero.
///
/// # Safety
///
/// `theirs` is by the header's contract.
pub unsafe fn read<T: Growing>(theirs: *const T) -> Result<Option<(T, Bits)>> {
    if theirs.is_null() {
        return Ok(None);
    }
    let all = T::LATER.iter().fold(T::BITS, |all, later| all | later.0);
    // SAFETY: Every release's structure opens with the mask.
    let mask = known(unsafe { theirs.cast::<u64>().read_unaligned() }, all)?;
    let present = T::LATER.iter().filter(|later| mask.has(later.0));
    let len = present.fold(T::FIRST, |len, later| len.max(later.1));
    // SAFETY: Zeros are a `T`, which has `len` bytes. So has the caller's, by its mask.
    let ours = unsafe {
        let mut ours: T = mem::zeroed();
        (&raw mut ours)
            .cast::<u8>()
            .copy_from_nonoverlapping(theirs.cast(), len);
        ours
    };
    Ok(Some((ours, mask)))
}

/// A mask or flags, with no bit that this release lacks.
pub struct Bits(u64);

pub fn known(bits: impl Into<u64>, all: u32) -> Result<Bits> {
    let bits = bits.into();
    match bits & !u64::from(all) {
        0 => Ok(Bits(bits)),
        rest => Err(refuse(
            libc::EOPNOTSUPP,
            &format!("the library does not know the bits {rest:#x} of comp_mask or flags"),
        )),
    }
}

impl Bits {
    pub fn has(&self, bit: u32) -> bool {
        self.0 & u64::from(bit) != 0
    }

    pub fn pick<T>(&self, bit: u32, value: T) -> Option<T> {
        self.has(bit).then_some(value)
    }
}
