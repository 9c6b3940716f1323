// SPDX-License-Identifier: GPL-2.0

//! Operations on memory regions.

use compat::errno::EOPNOTSUPP;
use kernel::prelude::*;

use crate::attr::{Access, Key, PdId};
use crate::verbs::{driver, Provider};
use crate::{c, memory::Umem};

/// The core demands this operation. The kernel's local key needs no region, and a region that
/// opened all of memory to peers is not offered.
pub(super) extern "C" fn get_dma_mr(_: *mut c::ib_pd, _access: c_int) -> *mut c::ib_mr {
    EOPNOTSUPP.to_ptr()
}

pub(super) unsafe extern "C" fn reg_mr<T: Provider>(
    pd: *mut c::ib_pd,
    address: u64,
    len: u64,
    start: u64,
    access: c_int,
    dmah: *mut c::ib_dmah,
    _: *mut c::ib_udata,
) -> *mut c::ib_mr {
    const KNOWN: u32 = c::IB_ACCESS_LOCAL_WRITE
        | c::IB_ACCESS_REMOTE_WRITE
        | c::IB_ACCESS_REMOTE_READ
        | c::IB_ACCESS_REMOTE_ATOMIC
        | c::IB_ACCESS_MW_BIND
        | c::IB_ACCESS_HUGETLB
        | c::IB_ACCESS_OPTIONAL;

    let body = || {
        if !dmah.is_null() || access as u32 & !KNOWN != 0 {
            return Err(EOPNOTSUPP);
        }
        let mut mr = KBox::new(c::ib_mr::default(), GFP_KERNEL)?;
        // SAFETY: The core is calling, so the PD and its device are valid.
        let (driver, memory) = unsafe {
            let device = (*pd).device;
            let memory = Umem::pin(device, address.try_into()?, len.try_into()?, access)?;
            (driver::<T>(device), memory)
        };
        let Key(key) = driver.reg_mr(PdId::new(pd), memory, start, Access(access as u32))?;
        (mr.lkey, mr.rkey) = (key, key);
        Ok(KBox::into_raw(mr))
    };
    body().unwrap_or_else(Error::to_ptr)
}

pub(super) unsafe extern "C" fn dereg_mr<T: Provider>(
    mr: *mut c::ib_mr,
    _: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The core is calling, and hands back the box that `reg_mr` leaked.
    unsafe {
        let mr = KBox::from_raw(mr);
        driver::<T>(mr.device).dereg_mr(Key(mr.lkey));
    }
    0
}
