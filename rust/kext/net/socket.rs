// SPDX-License-Identifier: GPL-2.0

//! IP multicast memberships, which the stack announces by IGMP or MLD.

use super::Namespace;
use crate::bindings;
use core::{net::IpAddr, ptr};
use kernel::{error::to_result, prelude::*};

/// The length of a `struct sockaddr_storage`.
const STORAGE: usize = size_of::<bindings::__kernel_sockaddr_storage>();

/// A member of one group: a kernel socket that is never bound, and so receives nothing.
///
/// Making and dropping one take the RTNL.
///
/// # Invariants
///
/// It owns `socket`, which is of `_namespace`.
pub struct Member {
    socket: *mut bindings::socket,
    /// A kernel socket does not hold its namespace.
    _namespace: Namespace,
}

// SAFETY: Any thread may release a socket.
unsafe impl Send for Member {}

impl Member {
    /// Joins `group` on the interface with this index, for `sources`, or for any if there are none.
    ///
    /// Fails with `ENOBUFS` for too many sources, and with `ENOMEM` for lack of memory.
    pub fn join(
        namespace: &Namespace,
        interface: u32,
        group: IpAddr,
        mut sources: impl Iterator<Item = IpAddr>,
    ) -> Result<Self> {
        let no_memory = |error| match error {
            _ if error == ENFILE || error == ENOBUFS => ENOMEM,
            _ => error,
        };
        let mut socket = ptr::null_mut();
        // SAFETY: Both pointers are valid.
        to_result(unsafe {
            let kind = bindings::sock_type_SOCK_DGRAM as c_int;
            bindings::sock_create_kern(
                namespace.as_raw(),
                family(group).into(),
                kind,
                0,
                &mut socket,
            )
        })
        .map_err(no_memory)?;
        let member = Self {
            socket,
            _namespace: namespace.clone(),
        };
        // The stack has one errno for both, but no limit stops the first source.
        let first = member.request(interface, group, sources.next());
        first.map_err(no_memory)?;
        // IPv4 reports success even if it could not allocate the interface's record of the group.
        let (device, mut is_member) = (namespace.device(interface).ok_or(ENODEV)?, false);
        device.each_group(|it| is_member |= it.address == group);
        if !is_member {
            return Err(ENOMEM);
        }
        drop(device);
        sources.try_for_each(|source| member.request(interface, group, Some(source)))?;
        Ok(member)
    }

    fn request(&self, interface: u32, group: IpAddr, source: Option<IpAddr>) -> Result {
        // A `group_req` is the start of a `group_source_req`. In a 32-bit caller's system call
        // the stack expects both without the padding after the index.
        let mut request = [0; 8 + 2 * STORAGE];
        // SAFETY: This may be called in any context.
        let start = if unsafe { bindings::accord_in_compat_syscall() } {
            4
        } else {
            0
        };
        request[start..][..4].copy_from_slice(&interface.to_ne_bytes());
        request[8..][..STORAGE].copy_from_slice(&storage(group));
        let (name, end) = match source {
            None => (bindings::MCAST_JOIN_GROUP, 8 + STORAGE),
            Some(source) => {
                request[8 + STORAGE..].copy_from_slice(&storage(source));
                (bindings::MCAST_JOIN_SOURCE_GROUP, request.len())
            }
        };
        let level = match group {
            IpAddr::V4(_) => bindings::SOL_IP,
            IpAddr::V6(_) => bindings::SOL_IPV6,
        };
        let request = &mut request[start..end];
        // SAFETY: The socket is ours, and the request is copied during the call.
        to_result(unsafe {
            bindings::accord_setsockopt(
                self.socket,
                level as c_int,
                name as c_int,
                request.as_mut_ptr().cast(),
                request.len() as c_uint,
            )
        })
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        // SAFETY: The socket is ours, and its namespace is still held.
        unsafe { bindings::sock_release(self.socket) }
    }
}

fn family(address: IpAddr) -> u16 {
    match address {
        IpAddr::V4(_) => bindings::AF_INET as u16,
        IpAddr::V6(_) => bindings::AF_INET6 as u16,
    }
}

/// A `struct sockaddr_in` or `sockaddr_in6`.
fn storage(address: IpAddr) -> [u8; STORAGE] {
    let mut storage = [0; STORAGE];
    storage[..2].copy_from_slice(&family(address).to_ne_bytes());
    match address {
        IpAddr::V4(address) => storage[4..8].copy_from_slice(&address.octets()),
        IpAddr::V6(address) => storage[8..24].copy_from_slice(&address.octets()),
    }
    storage
}
