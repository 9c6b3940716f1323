// SPDX-License-Identifier: GPL-2.0

//! Walks over interfaces and addresses. They run under RCU, so a visitor must not sleep.

use super::{Namespace, NetDevice};
use crate::bindings;
use core::net::{IpAddr, Ipv6Addr};
use kernel::prelude::*;

/// Visits each interface of a namespace, or else of the whole host.
pub fn each_interface<F: FnMut(&NetDevice)>(within: Option<&Namespace>, mut visitor: F) {
    /// # Safety
    ///
    /// `visitor` must be an `F` that nobody else uses, and `raw` must be protected by RCU.
    unsafe extern "C" fn visit<F: FnMut(&NetDevice)>(
        visitor: *mut c_void,
        raw: *mut bindings::net_device,
    ) {
        // SAFETY: By the caller's promise.
        unsafe { (*visitor.cast::<F>())(NetDevice::from_raw(raw)) }
    }

    let net = within.map_or(core::ptr::null_mut(), Namespace::as_raw);
    // SAFETY: The namespace is null or valid, and the visitor is used only during the call.
    unsafe { bindings::accord_each_netdev(net, Some(visit::<F>), (&raw mut visitor).cast()) }
}

impl NetDevice {
    /// Visits each of its addresses that is fit for use.
    pub fn each_address<F: FnMut(IpAddr)>(&self, mut visitor: F) {
        /// # Safety
        ///
        /// `visitor` must be an `F` that nobody else uses, and `raw` must be valid.
        unsafe extern "C" fn visit<F: FnMut(IpAddr)>(
            visitor: *mut c_void,
            raw: *const bindings::in6_addr,
        ) {
            // SAFETY: By the caller's promise. Every member of the union is plain bytes.
            let (visitor, octets) = unsafe { (&mut *visitor.cast::<F>(), (*raw).in6_u.u6_addr8) };
            visitor(Ipv6Addr::from(octets).to_canonical());
        }

        let visitor = (&raw mut visitor).cast();
        // SAFETY: The interface is valid, and the visitor is used only during the call.
        unsafe { bindings::accord_each_address(self.as_raw(), Some(visit::<F>), visitor) }
    }

    /// Whether `address` is one of its own.
    pub fn has_address(&self, address: IpAddr) -> bool {
        let mut found = false;
        self.each_address(|own| found |= own == address);
        found
    }
}
