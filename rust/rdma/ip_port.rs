// SPDX-License-Identifier: GPL-2.0

//! Ports of the RDMA IP CM service, which rdma_cm hands out.

use crate::{bindings, Device};
use compat::errno::{EADDRINUSE, EADDRNOTAVAIL};
use core::{
    net::{IpAddr, SocketAddr},
    ptr,
};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
};
use kext::net::Namespace;

/// What is asked of rdma_cm.
#[derive(Clone, Copy)]
pub struct IpPortParam {
    /// An `enum rdma_ucm_port_space`.
    pub space: u16,
    /// An address or a wildcard, and a port. 0 takes a free one.
    pub local: SocketAddr,
    /// The index of the interface that has the address, or 0 for a wildcard.
    pub interface: u32,
    /// Whether others who ask the same may have the port too.
    pub reuse_addr: bool,
    /// Whether the port is left free in the other IP version.
    pub af_only: bool,
    /// The only peer that a free port is for. It may be held already, toward other peers.
    pub peer: Option<SocketAddr>,
}

/// Keeps rdma_cm's users in one namespace from a port.
///
/// A port on an address holds that address's device, whose removal waits until this is dropped.
///
/// # Invariants
///
/// It owns the id, which is at most bound, and whose handler never has it destroyed.
pub struct IpPort(*mut bindings::rdma_cm_id);

// SAFETY: Any thread may destroy an id.
unsafe impl Send for IpPort {}

impl IpPort {
    /// Fails with `EADDRINUSE` if the port is held.
    pub fn reserve(namespace: &Namespace, param: &IpPortParam) -> Result<Self> {
        extern "C" fn ignore(
            _: *mut bindings::rdma_cm_id,
            _: *mut bindings::rdma_cm_event,
        ) -> c_int {
            0
        }

        // SAFETY: The namespace is valid, and the name is static. Binding checks the port space.
        let id = Self(from_err_ptr(unsafe {
            bindings::__rdma_create_kernel_id(
                namespace.as_raw(),
                Some(ignore),
                ptr::null_mut(),
                param.space.into(),
                bindings::ib_qp_type_IB_QPT_RC,
                c"ib_accord".as_char_ptr(),
            )
        })?);
        let mut address = socket_address(param.local.ip(), param.local.port());
        address.sin6_scope_id = param.interface;
        let peer = param
            .peer
            .filter(|it| it.is_ipv4() == param.local.is_ipv4());
        // SAFETY: The id is valid, and nobody else knows of it before it is bound. Its destination
        // has room for any address.
        unsafe {
            let ends = &raw mut (*id.0).route.addr;
            (*ends).dev_addr.bound_dev_if = param.interface.try_into()?;
            if let Some(peer) = peer {
                let to = (&raw mut (*ends).dst_addr).cast::<bindings::sockaddr_in6>();
                to.write(socket_address(peer.ip(), peer.port()));
            }
            to_result(bindings::rdma_set_afonly(id.0, param.af_only.into()))?;
            to_result(bindings::rdma_set_reuseaddr(id.0, param.reuse_addr.into()))?;
        }
        // SAFETY: Both are valid.
        match to_result(unsafe { bindings::rdma_bind_addr(id.0, (&raw mut address).cast()) }) {
            Ok(()) => Ok(id),
            // This is how rdma_cm reports a clash with, or of, a wildcard.
            Err(error) if error == EADDRNOTAVAIL => Err(EADDRINUSE),
            Err(error) => Err(error),
        }
    }

    /// Whether it holds `device`.
    pub fn holds(&self, device: &Device) -> bool {
        // SAFETY: The id is bound, so this does not change.
        unsafe { (*self.0).device == device.as_raw() }
    }

    /// The port.
    pub fn number(&self) -> u16 {
        // SAFETY: The id is bound, so this does not change. Both IP versions have it there.
        u16::from_be(unsafe {
            let address = &raw const (*self.0).route.addr.src_addr;
            (*address.cast::<bindings::sockaddr_in6>()).sin6_port
        })
    }
}

impl Drop for IpPort {
    fn drop(&mut self) {
        // SAFETY: The id is ours.
        unsafe { bindings::rdma_destroy_id(self.0) }
    }
}

/// A `struct sockaddr_in6`, or a `struct sockaddr_in` in the space of one.
pub(crate) fn socket_address(address: IpAddr, port: u16) -> bindings::sockaddr_in6 {
    let mut raw = bindings::sockaddr_in6 {
        sin6_port: port.to_be(),
        ..Default::default()
    };
    match address {
        IpAddr::V4(address) => {
            raw.sin6_family = bindings::AF_INET as u16;
            // This is where `sin_addr` is.
            raw.sin6_flowinfo = address.to_bits().to_be();
        }
        IpAddr::V6(address) => {
            raw.sin6_family = bindings::AF_INET6 as u16;
            raw.sin6_addr.in6_u.u6_addr8 = address.octets();
        }
    }
    raw
}
