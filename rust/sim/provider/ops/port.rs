// SPDX-License-Identifier: GPL-2.0

//! Operations on the device and its port.

use compat::{device_limit, errno::EOPNOTSUPP};
use ibdevsim_subnet::{Mad, Mtu, Port};
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;

use super::status;
use crate::attr::MAX_SGE;
use crate::c;
use crate::verbs::{driver, Provider};

pub(super) unsafe extern "C" fn query_device<T: Provider>(
    device: *mut c::ib_device,
    attr: *mut c::ib_device_attr,
    _: *mut c::ib_udata,
) -> c_int {
    let limits = T::LIMITS;
    // SAFETY: The device is valid.
    let guid = unsafe { (*device).node_guid };
    let value = c::ib_device_attr {
        sys_image_guid: guid,
        device_cap_flags: (c::IB_DEVICE_BAD_PKEY_CNTR
            | c::IB_DEVICE_BAD_QKEY_CNTR
            | c::IB_DEVICE_PORT_ACTIVE_EVENT
            | c::IB_DEVICE_SYS_IMAGE_GUID
            | c::IB_DEVICE_RC_RNR_NAK_GEN) as u64,
        kernel_cap_flags: (c::IBK_LOCAL_DMA_LKEY | c::IBK_BLOCK_MULTICAST_LOOPBACK).into(),
        max_mr_size: u64::MAX,
        page_size_cap: PAGE_SIZE as u64,
        max_pd: device_limit(limits.objects),
        max_mr: device_limit(limits.objects),
        max_ah: device_limit(limits.objects),
        max_cq: device_limit(limits.objects),
        max_cqe: device_limit(limits.completions),
        max_qp: device_limit(limits.objects),
        max_qp_wr: device_limit(limits.requests),
        max_send_sge: device_limit(MAX_SGE as u32),
        max_recv_sge: device_limit(MAX_SGE as u32),
        max_sge_rd: device_limit(MAX_SGE as u32),
        max_qp_rd_atom: limits.reads.into(),
        max_qp_init_rd_atom: limits.reads.into(),
        max_res_rd_atom: device_limit(limits.objects.saturating_mul(limits.reads.into())),
        max_srq: device_limit(limits.objects),
        max_srq_wr: device_limit(limits.requests),
        max_srq_sge: device_limit(MAX_SGE as u32),
        max_mcast_grp: device_limit(limits.attachments),
        max_mcast_qp_attach: device_limit(limits.attachments),
        max_total_mcast_qp_attach: device_limit(limits.attachments),
        max_pkeys: Port::PKEYS as u16,
        local_ca_ack_delay: 15,
        ..Default::default()
    };
    // SAFETY: `attr` is ours to fill.
    unsafe { attr.write(value) };
    0
}

pub(super) unsafe extern "C" fn modify_device<T: Provider>(
    device: *mut c::ib_device,
    mask: c_int,
    change: *mut c::ib_device_modify,
) -> c_int {
    if mask as u32 != c::IB_DEVICE_MODIFY_NODE_DESC {
        return EOPNOTSUPP.to_errno();
    }
    // SAFETY: The core is calling. It leaves the device's copy of the text to the driver.
    unsafe {
        (*device).node_desc = (*change).node_desc;
        driver::<T>(device).set_node_desc(&(*change).node_desc);
    }
    0
}

pub(super) unsafe extern "C" fn immutable(
    _: *mut c::ib_device,
    _: u32,
    immutable: *mut c::ib_port_immutable,
) -> c_int {
    let value = c::ib_port_immutable {
        pkey_tbl_len: Port::PKEYS as c_int,
        gid_tbl_len: Port::GUIDS as c_int,
        core_cap_flags: c::CORE_PORT_IBA_IB,
        max_mad_size: Mad::SIZE as u32,
    };
    // SAFETY: `immutable` is ours to fill.
    unsafe { immutable.write(value) };
    0
}

pub(super) unsafe extern "C" fn query<T: Provider>(
    device: *mut c::ib_device,
    _: u32,
    attr: *mut c::ib_port_attr,
) -> c_int {
    // SAFETY: The core is calling, and has zeroed `attr` for us to fill.
    let (driver, attr) = unsafe { (driver::<T>(device), &mut *attr) };
    status(|| {
        driver.with_port(|port| {
            let (sm_lid, sm_sl) = port.sm();
            let (bad_pkeys, bad_qkeys) = port.violations();
            *attr = c::ib_port_attr {
                state: port.state() as u32,
                phys_state: port.physical_state(),
                subnet_prefix: port.prefix(),
                lid: port.lid().0.into(),
                lmc: port.lmc(),
                sm_lid: sm_lid.0.into(),
                sm_sl,
                subnet_timeout: port.subnet_timeout(),
                port_cap_flags: port.capabilities(),
                bad_pkey_cntr: bad_pkeys.into(),
                qkey_viol_cntr: bad_qkeys.into(),
                max_mtu: Mtu::MAX.code().into(),
                active_mtu: port.mtu().code().into(),
                active_width: Port::WIDTH,
                active_speed: Port::SPEED.into(),
                max_vl_num: 1,
                max_msg_sz: T::LIMITS.message,
                gid_tbl_len: Port::GUIDS as c_int,
                pkey_tbl_len: Port::PKEYS as u16,
                ..Default::default()
            };
        })
    })
}

pub(super) unsafe extern "C" fn modify<T: Provider>(
    device: *mut c::ib_device,
    _: u32,
    mask: c_int,
    change: *mut c::ib_port_modify,
) -> c_int {
    if mask != 0 {
        return EOPNOTSUPP.to_errno();
    }
    // SAFETY: The core is calling.
    let (driver, change) = unsafe { (driver::<T>(device), &*change) };
    status(|| {
        driver.with_port(|port| {
            let mask = port.capabilities() | change.set_port_cap_mask;
            port.set_capabilities(mask & !change.clr_port_cap_mask);
        })
    })
}

pub(super) unsafe extern "C" fn query_gid<T: Provider>(
    device: *mut c::ib_device,
    _: u32,
    index: c_int,
    gid: *mut c::ib_gid,
) -> c_int {
    // SAFETY: The core is calling.
    let driver = unsafe { driver::<T>(device) };
    status(|| {
        let value = driver
            .with_port(|port| port.gid(index as usize))?
            .ok_or(EINVAL)?;
        // SAFETY: `gid` is ours to fill.
        unsafe { (*gid).raw = value.0.to_be_bytes() };
        Ok(())
    })
}

pub(super) unsafe extern "C" fn query_pkey<T: Provider>(
    device: *mut c::ib_device,
    _: u32,
    index: u16,
    pkey: *mut u16,
) -> c_int {
    // SAFETY: The core is calling.
    let driver = unsafe { driver::<T>(device) };
    status(|| {
        let value = driver.with_port(|port| port.pkey(index))?.ok_or(EINVAL)?;
        // SAFETY: `pkey` is ours to fill.
        unsafe { pkey.write(value.0) };
        Ok(())
    })
}

pub(super) unsafe extern "C" fn process_mad<T: Provider>(
    device: *mut c::ib_device,
    _flags: c_int,
    _port: u32,
    _: *const c::ib_wc,
    _: *const c::ib_grh,
    request: *const c::ib_mad,
    response: *mut c::ib_mad,
    _response_size: *mut usize,
    _response_pkey_index: *mut u16,
) -> c_int {
    // SAFETY: The core is calling, and both buffers have the port's `max_mad_size`.
    unsafe {
        let mut mad = Mad(request.cast::<[u8; Mad::SIZE]>().read());
        if !driver::<T>(device).process_mad(&mut mad) {
            return c::IB_MAD_RESULT_SUCCESS as c_int;
        }
        response.cast::<[u8; Mad::SIZE]>().write(mad.0);
    }
    (c::IB_MAD_RESULT_SUCCESS | c::IB_MAD_RESULT_REPLY) as c_int
}
