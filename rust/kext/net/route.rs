// SPDX-License-Identifier: GPL-2.0

//! The routing and neighbour tables.

use super::{in6_addr, HardwareAddress, Namespace, NetDevice};
use crate::bindings;
use compat::errno::EAFNOSUPPORT;
use core::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    ptr,
};
use kernel::{
    error::from_err_ptr,
    prelude::*,
    sync::{aref::ARef, rcu},
    types::Opaque,
};

/// What is known of a route's next hop.
pub enum Neighbour {
    /// Its address.
    Known(HardwareAddress),
    /// A solicitation is out.
    Pending,
    /// The last solicitation went unanswered.
    Failed,
}

/// The result of a route lookup.
///
/// # Invariants
///
/// It owns a reference count of `dst`, which is of the family of `destination`.
pub struct Route {
    dst: *mut bindings::dst_entry,
    destination: IpAddr,
    /// The source address that was asked for, or else the one that the route prefers.
    pub source: IpAddr,
    /// Whether the destination is an address of this namespace.
    pub is_local: bool,
    /// Whether the destination is one host.
    pub is_unicast: bool,
}

impl Route {
    /// Finds the route that a socket would take. Unless `zone` is 0, it leaves by that interface.
    pub fn lookup(net: &Namespace, to: IpAddr, from: Option<IpAddr>, zone: u32) -> Result<Self> {
        let zone = zone.try_into().map_err(|_| ENODEV)?;
        match (to, from) {
            (IpAddr::V4(to), None) => Self::ipv4(net, to, Ipv4Addr::UNSPECIFIED, zone),
            (IpAddr::V4(to), Some(IpAddr::V4(from))) => Self::ipv4(net, to, from, zone),
            (IpAddr::V6(to), None) => Self::ipv6(net, to, Ipv6Addr::UNSPECIFIED, zone),
            (IpAddr::V6(to), Some(IpAddr::V6(from))) => Self::ipv6(net, to, from, zone),
            _ => Err(EAFNOSUPPORT),
        }
    }

    fn ipv4(net: &Namespace, to: Ipv4Addr, from: Ipv4Addr, zone: c_int) -> Result<Self> {
        let mut flow = bindings::flowi4 {
            daddr: to.to_bits().to_be(),
            saddr: from.to_bits().to_be(),
            ..Default::default()
        };
        flow.__fl_common.flowic_oif = zone;
        // SAFETY: Both are valid.
        let table = unsafe { bindings::accord_ip_route_output_key(net.as_raw(), &mut flow) };
        let table = from_err_ptr(table)?;
        // SAFETY: The lookup has given us a reference.
        let (dst, kind) = unsafe { (&raw mut (*table).dst, u32::from((*table).rt_type)) };
        Ok(Self {
            dst,
            destination: to.into(),
            source: Ipv4Addr::from_bits(u32::from_be(flow.saddr)).into(),
            is_local: kind == bindings::RTN_LOCAL,
            is_unicast: matches!(kind, bindings::RTN_LOCAL | bindings::RTN_UNICAST),
        })
    }

    fn ipv6(net: &Namespace, to: Ipv6Addr, from: Ipv6Addr, zone: c_int) -> Result<Self> {
        let mut flow = bindings::flowi6 {
            daddr: in6_addr(to),
            saddr: in6_addr(from),
            ..Default::default()
        };
        flow.__fl_common.flowic_oif = zone;
        // SAFETY: The namespace and the flow are valid, and the others may be null.
        let dst = from_err_ptr(unsafe {
            bindings::ip6_dst_lookup_flow(net.as_raw(), ptr::null(), &mut flow, ptr::null())
        })?;
        Ok(Self {
            dst,
            destination: to.into(),
            // SAFETY: Every member of the union is plain bytes.
            source: unsafe { flow.saddr.in6_u.u6_addr8 }.into(),
            // SAFETY: The lookup has given us a reference to an IPv6 route.
            is_local: unsafe { bindings::accord_rt6_flags(dst) } & bindings::RTF_LOCAL != 0,
            is_unicast: !to.is_multicast(),
        })
    }

    /// The interface that it leaves by.
    pub fn device(&self) -> Option<ARef<NetDevice>> {
        let _rcu = rcu::read_lock();
        // SAFETY: The route is valid, and its interface is protected by RCU.
        unsafe { NetDevice::hold(bindings::accord_dst_dev_rcu(self.dst)) }
    }

    /// The TTL or hop limit.
    pub fn hop_limit(&self) -> u8 {
        // SAFETY: The route is valid, and of this family.
        let limit = unsafe {
            match self.destination {
                IpAddr::V4(_) => bindings::accord_ip4_dst_hoplimit(self.dst),
                IpAddr::V6(_) => bindings::ip6_dst_hoplimit(self.dst),
            }
        };
        limit.try_into().unwrap_or(u8::MAX)
    }

    /// The gateway, or else the destination.
    pub fn next_hop(&self) -> IpAddr {
        // SAFETY: The route is valid and of this family, and its gateway never changes. An IPv4
        // route opens with its `dst`, and says which member of its union is in use.
        unsafe {
            match self.destination {
                IpAddr::V4(_) => {
                    let table = self.dst.cast::<bindings::rtable>();
                    let gateway = (*table).__bindgen_anon_1;
                    match u32::from((*table).rt_gw_family) {
                        bindings::AF_INET => gateway.rt_gw4.to_ne_bytes().into(),
                        bindings::AF_INET6 => gateway.rt_gw6.in6_u.u6_addr8.into(),
                        _ => self.destination,
                    }
                }
                IpAddr::V6(to) => {
                    let to = in6_addr(to);
                    (*bindings::accord_rt6_nexthop(self.dst, &to))
                        .in6_u
                        .u6_addr8
                        .into()
                }
            }
        }
    }

    /// Looks at the next hop, and has the stack solicit or confirm it as a packet would.
    pub fn neighbour(&self) -> Neighbour {
        let key = neighbour_key(self.destination);
        // SAFETY: The route is valid, and the key opens with an address of its family.
        let entry = unsafe { bindings::accord_dst_neigh_lookup(self.dst, (&raw const key).cast()) };
        // SAFETY: The entry is null, or comes with a reference.
        unsafe { Neighbour::take(entry, true) }.unwrap_or(Neighbour::Failed)
    }

    /// Looks at the next hop, if the table has it. This makes no entry, and sends nothing.
    pub fn peek_neighbour(&self) -> Option<Neighbour> {
        let (hop, interface) = (self.next_hop(), self.device()?);
        let key = neighbour_key(hop);
        // SAFETY: The interface is valid, and the key opens with an address of the table's family.
        // The entry is null, or comes with a reference.
        unsafe {
            let key = (&raw const key).cast();
            Neighbour::take(
                bindings::accord_neigh_lookup(hop.is_ipv6(), key, interface.as_raw()),
                false,
            )
        }
    }
}

fn neighbour_key(address: IpAddr) -> bindings::in6_addr {
    in6_addr(match address {
        IpAddr::V4(address) => Ipv6Addr::from_bits(u128::from(address.to_bits()) << 96),
        IpAddr::V6(address) => address,
    })
}

impl Neighbour {
    /// # Safety
    ///
    /// `entry` must be null, or come with a reference count, which this takes over.
    unsafe fn take(entry: *mut bindings::neighbour, solicit: bool) -> Option<Self> {
        if entry.is_null() {
            return None;
        }
        // SAFETY: We own a reference.
        unsafe {
            let state = NeighbourEntry::from_raw(entry).state();
            if solicit {
                bindings::accord_neigh_event_send(entry);
            }
            bindings::accord_neigh_release(entry);
            Some(state)
        }
    }
}

/// An entry of the ARP table, or of IPv6's.
#[repr(transparent)]
pub struct NeighbourEntry(Opaque<bindings::neighbour>);

impl NeighbourEntry {
    /// # Safety
    ///
    /// `raw` must be held during `'a`.
    pub(super) unsafe fn from_raw<'a>(raw: *mut bindings::neighbour) -> &'a Self {
        // SAFETY: By the caller's promise. `Self` is transparent.
        unsafe { &*raw.cast() }
    }

    /// The interface that it is on.
    pub fn interface(&self) -> &NetDevice {
        // SAFETY: An entry holds its interface, which never changes.
        unsafe { NetDevice::from_raw(bindings::accord_neigh_dev(self.0.get())) }
    }

    /// Its IP address, followed by zeros.
    pub fn key(&self) -> [u8; 16] {
        let mut key = bindings::in6_addr::default();
        // SAFETY: Both are valid, and every member of the union is plain bytes.
        unsafe {
            bindings::accord_neigh_key(&mut key, self.0.get());
            key.in6_u.u6_addr8
        }
    }

    /// What it says now.
    pub fn state(&self) -> Neighbour {
        let mut address = HardwareAddress::default();
        // SAFETY: The entry is valid, and `address` is of the longest length.
        let state = unsafe {
            let state = bindings::accord_neigh_state(self.0.get());
            bindings::accord_neigh_ha_snapshot(address.as_mut_ptr().cast(), self.0.get());
            state
        };
        // An entry turns valid just before its address is written.
        let is_valid = state & bindings::ACCORD_NUD_VALID != 0;
        if is_valid && address != HardwareAddress::default() {
            Neighbour::Known(address)
        } else if u32::from(state) == bindings::NUD_FAILED {
            Neighbour::Failed
        } else {
            Neighbour::Pending
        }
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        // SAFETY: We own a reference.
        unsafe { bindings::dst_release(self.dst) }
    }
}
