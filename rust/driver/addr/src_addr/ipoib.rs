// SPDX-License-Identifier: GPL-2.0

//! Which IPoIB interface, and so which namespace, has what on an InfiniBand port.
//!
//! A port's interfaces share its GID. A child may be in its parent's partition too, as in most
//! container networks, and then only an IP address tells them apart.

use crate::proto::wire::Digest;
use core::net::IpAddr;
use kext::net::{each_interface, NamespaceId, NetDevice};
use rdma::{Gid, Port};

/// The P_Key of an IPoIB interface, which its broadcast MGID holds.
pub(super) fn pkey_of(interface: &NetDevice) -> u16 {
    let Gid([_, _, _, _, high, low, ..]) = Gid::of_ipoib(&interface.broadcast());
    u16::from_be_bytes([high, low])
}

/// What `search` finds, unless it finds things that differ.
fn unique<T: Copy + PartialEq>(search: impl FnOnce(&mut dyn FnMut(T))) -> Option<T> {
    let (mut first, mut is_unique) = (None, true);
    search(&mut |found| is_unique &= *first.get_or_insert(found) == found);
    first.filter(|_| is_unique)
}

/// The namespace that gets the requests which name only a GID and a partition.
///
/// It is that of the partition's IPoIB interface, if there is just one, or else that of the port's
/// parent interface, or else that of the device. This takes IPoIB's locks.
pub(crate) fn home(port: Port<'_>, gid: Gid, pkey: u16) -> NamespaceId {
    let parent = || {
        unique(|found| {
            each_interface(None, |it| {
                if it.is_infiniband() && !it.is_child() && Gid::of_ipoib(&it.address()) == gid {
                    found(it.namespace());
                }
            })
        })
    };
    let only = port.ipoib(gid, pkey, None).map(|it| it.namespace());
    only.or_else(parent).unwrap_or(port.device().namespace())
}

/// The one address with this tag among all the host's IPoIB interfaces.
pub(crate) fn address_with(tag: u32) -> Option<IpAddr> {
    unique(|found| {
        each_interface(None, |it| {
            if it.is_infiniband() {
                it.each_address(|address| {
                    if Digest::of(address).tag() == tag {
                        found(address);
                    }
                });
            }
        })
    })
}
