// SPDX-License-Identifier: GPL-2.0

//! Hears other hosts' leaves on an IPoIB interface, for the groups that it is detached from.

use super::interface::Interface;
use crate::proto::leaves;
use kernel::prelude::*;
use kext::net::{Namespace, NetDevice, RawSocket, Sieve};

/// The longest datagram that InfiniBand multicasts.
const MAX_PACKET: usize = 4096;
/// What may wait between two polls, in bytes of the kernel's memory.
const MAX_QUEUED: u32 = 2 << 20;
/// How many packets a poll takes from a socket. A full queue has no more.
const MAX_PER_POLL: usize = 4096;

/// Keeps only the packets that tell of a leave.
///
/// An overflow has every group reported. If such reports could fill a queue, ours or another
/// host's, they would bring each other about for ever.
struct Leaves<const IS_IPV6: bool>;

impl<const IS_IPV6: bool> Sieve for Leaves<IS_IPV6> {
    fn keeps(packet: &[u8]) -> bool {
        let mut has_any = false;
        leaves::left_groups(packet, IS_IPV6, |_| has_any = true);
        has_any
    }
}

struct Socket {
    socket: RawSocket,
    buffer: KVec<u8>,
    /// The socket's count of drops at the last poll, if there has been one.
    drops: Option<u32>,
}

impl Socket {
    fn open(namespace: &Namespace, device: &NetDevice, is_ipv6: bool) -> Result<Self> {
        let mut socket = if is_ipv6 {
            RawSocket::icmpv6(namespace, device, MAX_QUEUED, &leaves::MLD_TYPES)?
        } else {
            RawSocket::igmp(namespace, device, MAX_QUEUED)?
        };
        match is_ipv6 {
            true => socket.sift::<Leaves<true>>(),
            false => socket.sift::<Leaves<false>>(),
        }
        for group in leaves::routers(is_ipv6) {
            socket.join(device, group)?;
        }
        Ok(Self {
            socket,
            buffer: KVec::from_elem(0, MAX_PACKET, GFP_KERNEL)?,
            drops: None,
        })
    }
}

/// A socket for IGMP and one for MLD, each while it is needed. Dropping it takes the RTNL.
#[derive(Default)]
pub(super) struct Listener([Option<Socket>; 2]);

impl Listener {
    /// Opens and closes sockets, for which it takes the RTNL. What fails is left to the next call.
    pub(super) fn adjust(
        &mut self,
        namespace: &Namespace,
        device: &NetDevice,
        wanted: [bool; 2],
        has_changed: bool,
    ) {
        for ((line, is_wanted), is_ipv6) in self.0.iter_mut().zip(wanted).zip([false, true]) {
            // The stack may have forgotten the interface's groups, or not allocated one.
            let is_joined = |group| !has_changed || device.has_group(group);
            if !is_wanted || !leaves::routers(is_ipv6).into_iter().all(is_joined) {
                *line = None;
            }
            if is_wanted && line.is_none() {
                *line = Socket::open(namespace, device, is_ipv6).ok();
            }
        }
    }

    /// Tells the interface of the leaves that have come, or may have.
    pub(super) fn drain(&mut self, interface: &mut Interface) {
        for (line, is_ipv6) in self.0.iter_mut().zip([false, true]) {
            let Some(line) = line else { continue };
            for _ in 0..MAX_PER_POLL {
                let Some(packet) = line.socket.receive(&mut line.buffer) else {
                    break;
                };
                leaves::left_groups(packet, is_ipv6, |group| interface.hear_leave(group));
            }
            let drops = Some(line.socket.drops());
            if core::mem::replace(&mut line.drops, drops) != drops {
                interface.assume_leaves(is_ipv6);
            }
        }
    }
}
