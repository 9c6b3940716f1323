// SPDX-License-Identifier: GPL-2.0

//! Ports of the RDMA IP CM service, which rdma_cm hands out.

use crate::bindings;
use core::{
    net::{IpAddr, Ipv6Addr},
    ptr,
};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
};
use kext::net::Namespace;

/// A set of port numbers.
#[derive(Clone, Copy)]
pub enum PortSpace {
    /// For connections.
    Tcp,
    /// For UD services.
    Udp,
}

/// Keeps rdma_cm's users in one namespace from a port, on every address.
///
/// # Invariants
///
/// It owns the id, which is at most bound to the wildcard, and so gets no events.
pub struct IpPort(*mut bindings::rdma_cm_id);

// SAFETY: Any thread may destroy an id.
unsafe impl Send for IpPort {}

impl IpPort {
    /// Takes `port`, or a free one if that is 0. Fails with `EADDRINUSE` if it is held.
    pub fn reserve(namespace: &Namespace, space: PortSpace, port: u16) -> Result<Self> {
        extern "C" fn ignore(
            _: *mut bindings::rdma_cm_id,
            _: *mut bindings::rdma_cm_event,
        ) -> c_int {
            0
        }

        let (space, qp) = match space {
            PortSpace::Tcp => (
                bindings::rdma_ucm_port_space_RDMA_PS_TCP,
                bindings::ib_qp_type_IB_QPT_RC,
            ),
            PortSpace::Udp => (
                bindings::rdma_ucm_port_space_RDMA_PS_UDP,
                bindings::ib_qp_type_IB_QPT_UD,
            ),
        };
        let owner = c"ib_accord".as_char_ptr();
        // SAFETY: The namespace is valid, and the name is static.
        let id = Self(from_err_ptr(unsafe {
            bindings::__rdma_create_kernel_id(
                namespace.as_raw(),
                Some(ignore),
                ptr::null_mut(),
                space,
                qp,
                owner,
            )
        })?);
        let mut address = socket_address(Ipv6Addr::UNSPECIFIED.into(), port);
        // SAFETY: The id is valid.
        to_result(unsafe { bindings::rdma_set_afonly(id.0, 0) })?;
        // SAFETY: Both are valid.
        match to_result(unsafe { bindings::rdma_bind_addr(id.0, (&raw mut address).cast()) }) {
            Ok(()) => Ok(id),
            // This is how rdma_cm reports a clash with, or of, a wildcard.
            Err(error) if error == EADDRNOTAVAIL => Err(EADDRINUSE),
            Err(error) => Err(error),
        }
    }

    /// The port.
    pub fn number(&self) -> u16 {
        // SAFETY: The id is bound to an IPv6 address, which does not change.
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
