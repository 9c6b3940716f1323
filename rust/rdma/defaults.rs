// SPDX-License-Identifier: GPL-2.0

//! What the administrator has set for a RoCE port, in rdma_cm's configfs.
//!
//! No function gives these values. An id of rdma_cm shows them, once it has a route. A route to
//! the wildcard needs no neighbour, so nothing is sent.

use crate::{bindings, ip_port::socket_address, RoceVersion};
use compat::errno::EOPNOTSUPP;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    time::msecs_to_jiffies,
    types::{Opaque, ScopeGuard},
};
use kext::net::Namespace;

/// rdma_cm has one worker for all its users, and ours may have to wait for it.
const PATIENCE_MS: u32 = 5000;

/// `default_roce_tos` and `default_roce_mode`.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct RoceDefaults {
    pub tos: u8,
    pub version: Option<RoceVersion>,
}

/// # Safety
///
/// `id` must be valid, with a completion for its context.
unsafe extern "C" fn wake(id: *mut bindings::rdma_cm_id, _: *mut bindings::rdma_cm_event) -> c_int {
    // SAFETY: By the caller's promise.
    unsafe { bindings::complete((*id).context.cast()) };
    0
}

impl RoceDefaults {
    /// Those that a program would get from `address`, on the Ethernet interface with this index.
    ///
    /// This waits for rdma_cm's locks and its worker.
    pub fn read(namespace: &Namespace, address: IpAddr, interface: u32) -> Result<Self> {
        let resolved = Opaque::<bindings::completion>::uninit();
        // SAFETY: The completion stays where it is until the id has been destroyed. The namespace
        // is valid, and the name is static. This port space is the one that programs use least.
        let id = from_err_ptr(unsafe {
            bindings::init_completion(resolved.get());
            bindings::__rdma_create_kernel_id(
                namespace.as_raw(),
                Some(wake),
                resolved.get().cast(),
                bindings::rdma_ucm_port_space_RDMA_PS_IB,
                bindings::ib_qp_type_IB_QPT_RC,
                c"ib_accord".as_char_ptr(),
            )
        })?;
        // SAFETY: The id is ours. This waits for its handler.
        let _destroy = ScopeGuard::new(move || unsafe { bindings::rdma_destroy_id(id) });

        let mut from = socket_address(address, 0);
        from.sin6_scope_id = interface;
        let to = match address {
            IpAddr::V4(_) => socket_address(Ipv4Addr::UNSPECIFIED.into(), 0),
            IpAddr::V6(_) => socket_address(Ipv6Addr::UNSPECIFIED.into(), 0),
        };
        // SAFETY: All are valid, and nobody else knows of the id before it is bound.
        to_result(unsafe {
            (*id).route.addr.dev_addr.bound_dev_if = interface.try_into()?;
            let (from, to) = ((&raw mut from).cast(), (&raw const to).cast());
            bindings::rdma_resolve_addr(id, from, to, PATIENCE_MS as c_ulong)
        })?;
        let patience = msecs_to_jiffies(PATIENCE_MS);
        // SAFETY: The completion is initialised.
        if unsafe { bindings::wait_for_completion_killable_timeout(resolved.get(), patience) } <= 0
        {
            return Err(ETIMEDOUT);
        }
        // SAFETY: The id has a device, which stays until the id is destroyed.
        if !unsafe { bindings::accord_protocol_roce((*id).device, (*id).port_num) } {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: The id is valid.
        to_result(unsafe { bindings::rdma_resolve_route(id, PATIENCE_MS as c_ulong) })?;
        // SAFETY: On RoCE that call has filled in the path record. The id keeps it, and the entry
        // that it was bound with, until it is destroyed.
        let (tos, kind) = unsafe {
            let route = &raw const (*id).route;
            let entry = (*route).addr.dev_addr.sgid_attr;
            ((*(*route).path_rec).traffic_class, (*entry).gid_type)
        };
        let version = RoceVersion::of(kind);
        Ok(Self { tos, version })
    }
}
