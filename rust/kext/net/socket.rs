// SPDX-License-Identifier: GPL-2.0

//! Kernel sockets that join IP groups, which the stack announces by IGMP or MLD.

use super::{Namespace, NetDevice};
use crate::bindings;
use compat::errno::ENOBUFS;
use core::{net::IpAddr, ptr};
use kernel::{error::to_result, prelude::*, sync::aref::ARef};

/// The length of a `struct sockaddr_storage`.
const STORAGE: usize = size_of::<bindings::__kernel_sockaddr_storage>();

const IPPROTO_IGMP: c_int = 2;
const IPPROTO_ICMPV6: c_int = 58;

/// A member of one group: a socket that is never bound, and so receives nothing.
///
/// Making and dropping one take the RTNL.
pub struct Member {
    _socket: Socket,
}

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
        let kind = bindings::sock_type_SOCK_DGRAM;
        let socket = Socket::new(namespace, family(group), kind, 0).map_err(no_memory)?;
        // The stack has one errno for both, but no limit stops the first source.
        let first = socket.join(interface, group, sources.next());
        first.map_err(no_memory)?;
        // IPv4 reports success even if it could not allocate the interface's record of the group.
        if !namespace.device(interface).ok_or(ENODEV)?.has_group(group) {
            return Err(ENOMEM);
        }
        sources.try_for_each(|source| socket.join(interface, group, Some(source)))?;
        Ok(Self { _socket: socket })
    }
}

/// Picks the packets that a [`RawSocket`] keeps.
pub trait Sieve {
    /// This is called as the packet arrives, with interrupts off.
    fn keeps(packet: &[u8]) -> bool;
}

/// Gets a copy of each packet of one protocol that an interface receives.
///
/// Joining and dropping take the RTNL.
pub struct RawSocket(Socket);

impl RawSocket {
    /// For IGMP, with the IP header. Packets that wait may take up `room` bytes.
    pub fn igmp(namespace: &Namespace, interface: &NetDevice, room: u32) -> Result<Self> {
        Self::new(namespace, interface, room, bindings::AF_INET, IPPROTO_IGMP)
    }

    /// For ICMPv6 of these types, without the IP header.
    pub fn icmpv6(
        namespace: &Namespace,
        interface: &NetDevice,
        room: u32,
        types: &[u8],
    ) -> Result<Self> {
        let this = Self::new(
            namespace,
            interface,
            room,
            bindings::AF_INET6,
            IPPROTO_ICMPV6,
        )?;
        let mut blocked = [u32::MAX; 8];
        for &kind in types {
            blocked[usize::from(kind / 32)] &= !(1 << (kind % 32));
        }
        let mut filter = blocked.map(u32::to_ne_bytes);
        let (level, name) = (bindings::SOL_ICMPV6, bindings::ICMPV6_FILTER);
        this.0.set(level, name, filter.as_flattened_mut())?;
        Ok(this)
    }

    fn new(
        namespace: &Namespace,
        interface: &NetDevice,
        room: u32,
        family: u32,
        protocol: c_int,
    ) -> Result<Self> {
        let kind = bindings::sock_type_SOCK_RAW;
        let socket = Socket::new(namespace, family as u16, kind, protocol)?;
        // SAFETY: The socket is ours, and has its `sk` until it is released.
        to_result(unsafe {
            let sk = (*socket.raw).sk.cast();
            // The stack doubles it.
            bindings::sock_set_rcvbuf(sk, (room / 2) as c_int);
            bindings::sock_bindtoindex(sk, interface.index() as c_int, true)
        })?;
        Ok(Self(socket))
    }

    /// Has the packets that `S` does not keep take up no room. A few may still get through.
    pub fn sift<S: Sieve>(&mut self) {
        /// # Safety
        ///
        /// `packet` must be valid for `length` bytes.
        unsafe extern "C" fn keep<S: Sieve>(packet: *const u8, length: usize) -> bool {
            // SAFETY: By the caller's promise.
            S::keeps(unsafe { core::slice::from_raw_parts(packet, length) })
        }

        // SAFETY: The socket is ours, and is never waited for. The shim passes the data of a packet
        // that is queued, under the queue's lock.
        unsafe { bindings::accord_sift_packets(self.0.raw, Some(keep::<S>)) }
    }

    /// Joins a group of its family.
    pub fn join(&self, interface: &NetDevice, group: IpAddr) -> Result {
        self.0.join(interface.index(), group, None)
    }

    /// As much as fits of the next packet, if one is waiting.
    pub fn receive<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        // SAFETY: The socket is ours, and the buffer has that length.
        let length = unsafe {
            bindings::accord_receive_now(self.0.raw, buffer.as_mut_ptr().cast(), buffer.len())
        };
        buffer.get(..length.try_into().ok()?)
    }

    /// Counts the packets that it has lost.
    pub fn drops(&self) -> u32 {
        // SAFETY: The socket is ours.
        unsafe { bindings::accord_socket_drops(self.0.raw) as u32 }
    }
}

/// # Invariants
///
/// It owns `raw`, an IP socket of `_namespace`.
struct Socket {
    raw: *mut bindings::socket,
    /// A kernel socket does not hold its namespace.
    _namespace: ARef<Namespace>,
}

// SAFETY: Any thread may use or release a socket.
unsafe impl Send for Socket {}

impl Socket {
    fn new(
        namespace: &Namespace,
        family: u16,
        kind: bindings::sock_type,
        protocol: c_int,
    ) -> Result<Self> {
        let (net, mut raw) = (namespace.as_raw(), ptr::null_mut());
        // SAFETY: Both pointers are valid.
        to_result(unsafe {
            bindings::sock_create_kern(net, family.into(), kind as c_int, protocol, &mut raw)
        })?;
        Ok(Self {
            raw,
            _namespace: namespace.into(),
        })
    }

    fn join(&self, interface: u32, group: IpAddr, source: Option<IpAddr>) -> Result {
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
        self.set(level, name, &mut request[start..end])
    }

    fn set(&self, level: u32, name: u32, value: &mut [u8]) -> Result {
        let (length, value) = (value.len() as c_uint, value.as_mut_ptr().cast());
        // SAFETY: The socket is ours. The options that this file sets hold no pointers, and are
        // copied during the call.
        to_result(unsafe {
            bindings::accord_setsockopt(self.raw, level as c_int, name as c_int, value, length)
        })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // SAFETY: The socket is ours, and its namespace is still held.
        unsafe { bindings::sock_release(self.raw) }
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
