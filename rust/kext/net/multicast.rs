// SPDX-License-Identifier: GPL-2.0

//! An interface's IP groups, and the list of link-layer addresses that its driver receives.
//!
//! The stack marks a group as *loaded* while the group holds a reference on that list. It adds the
//! reference only if the mark is clear, and takes it away only if the mark is set. So a group can
//! be taken off the list behind the stack's back, provided that the mark goes with it.

use super::{in6_addr, HardwareAddress, NetDevice};
use crate::bindings;
use core::{
    net::{IpAddr, Ipv4Addr},
    ptr::NonNull,
};
use kernel::{
    container_of,
    prelude::*,
    sync::{
        atomic::{atomic_load, atomic_store, Acquire, Relaxed},
        rcu,
    },
    types::{NotThreadSafe, ScopeGuard},
};

/// Holds the RTNL.
pub struct Rtnl(NotThreadSafe);

impl Rtnl {
    /// Takes it.
    pub fn lock() -> Self {
        // SAFETY: `drop` unlocks, on this thread.
        unsafe { bindings::rtnl_lock() };
        Self(NotThreadSafe)
    }
}

impl Drop for Rtnl {
    fn drop(&mut self) {
        // SAFETY: This thread holds it.
        unsafe { bindings::rtnl_unlock() }
    }
}

/// An IP group that an interface is a member of.
#[derive(Clone, Copy)]
pub struct IpGroup {
    /// The group.
    pub address: IpAddr,
    /// How many sockets, and parts of the kernel, have joined it.
    pub users: u32,
    /// Whether it has its link-layer address on the interface's list.
    pub is_loaded: bool,
}

impl NetDevice {
    /// Calls `f`, which must not sleep, for each IP group, or for `only` that one.
    pub fn each_group(&self, only: Option<IpAddr>, mut f: impl FnMut(IpGroup)) {
        let _rcu = rcu::read_lock();
        // SAFETY: RCU is held.
        unsafe {
            self.ipv4_groups(only).for_each(|(_, group)| f(group));
            let ipv6 = bindings::accord_in6_dev_rcu_rtnl(self.as_raw());
            ipv6_groups(ipv6, only).for_each(|(_, group)| f(group));
        }
    }

    /// Whether it is a member of an IP group.
    pub fn has_group(&self, address: IpAddr) -> bool {
        let mut is_member = false;
        self.each_group(Some(address), |_| is_member = true);
        is_member
    }

    /// Calls `f`, which must not sleep, with each listed address and its number of references.
    ///
    /// Those that a bond takes for copying the address to its slaves are not counted.
    pub fn each_listed(&self, mut f: impl FnMut(&HardwareAddress, u32)) {
        let raw = self.as_raw();
        // SAFETY: The interface is valid. The lock keeps the list and its entries as they are.
        unsafe {
            bindings::accord_addr_lock_bh(raw);
            let _unlock = ScopeGuard::new(move || bindings::accord_addr_unlock_bh(raw));
            let head = &raw mut (*raw).mc.list;
            let mut link = (*head).next;
            while link != head {
                let entry = container_of!(link, bindings::netdev_hw_addr, list);
                f(&(*entry).addr, references(&*entry));
                link = (*link).next;
            }
        }
    }

    /// That number for one address, or 0 if it is not listed.
    pub fn references_to(&self, address: &HardwareAddress) -> u32 {
        let raw = self.as_raw();
        // SAFETY: The interface is valid, and the address is of the longest length. The lock keeps
        // the entry as it is.
        unsafe {
            bindings::accord_addr_lock_bh(raw);
            let _unlock = ScopeGuard::new(move || bindings::accord_addr_unlock_bh(raw));
            let entry = bindings::accord_find_listed(raw, address.as_ptr());
            entry.as_ref().map_or(0, references)
        }
    }

    /// Loads and unloads the groups of an IPoIB interface, or `only` one, as `wanted` says of each.
    ///
    /// A group that cannot be loaded for lack of memory stays as it is. The guard is exclusive so
    /// that `wanted` cannot toggle a group again, which would put its mark and the list at odds.
    pub fn reload_groups(
        &self,
        _rtnl: &mut Rtnl,
        only: Option<IpAddr>,
        mut wanted: impl FnMut(IpGroup) -> bool,
    ) {
        if !self.is_infiniband() {
            return;
        }
        let mut toggles = |group: IpGroup| wanted(group) != group.is_loaded && self.toggle(group);
        // SAFETY: The RTNL is held, under which IPv4 groups and their marks change.
        unsafe {
            for (raw, group) in self.ipv4_groups(only).filter(|&(_, group)| toggles(group)) {
                (&raw mut (*raw).loaded).write_volatile((!group.is_loaded).into());
            }
        }
        // SAFETY: The RTNL keeps the IPv6 part. Its groups and their flags change under `mc_lock`.
        unsafe {
            let ipv6 = bindings::accord_in6_dev_rcu_rtnl(self.as_raw());
            if ipv6.is_null() {
                return;
            }
            bindings::accord_mc_lock(ipv6);
            let _unlock = ScopeGuard::new(|| bindings::accord_mc_unlock(ipv6));
            for (raw, _) in ipv6_groups(ipv6, only).filter(|&(_, group)| toggles(group)) {
                let flags = &raw mut (*raw).mca_flags;
                atomic_store(flags, *flags ^ bindings::MAF_LOADED, Relaxed);
            }
        }
    }

    /// Has the stack answer as if it had been asked about each group that `wanted` picks.
    ///
    /// `wanted` must not sleep.
    pub fn report_groups(&self, mut wanted: impl FnMut(IpAddr) -> bool) {
        if !self.is_usable() {
            return;
        }
        let rcu = rcu::read_lock();
        // SAFETY: RCU is held. The shim takes the group's lock, and a reference for its timer.
        unsafe {
            for (raw, _) in self.ipv4_groups(None).filter(|(_, it)| wanted(it.address)) {
                bindings::accord_igmp_report(raw);
            }
        }
        drop(rcu);
        // SAFETY: The reference keeps the IPv6 part, and `mc_lock` its groups.
        unsafe {
            let ipv6 = bindings::accord_in6_dev_get(self.as_raw());
            if ipv6.is_null() {
                return;
            }
            bindings::accord_mc_lock(ipv6);
            for (raw, _) in ipv6_groups(ipv6, None).filter(|(_, it)| wanted(it.address)) {
                bindings::accord_mld_report(raw);
            }
            bindings::accord_mc_unlock(ipv6);
            bindings::accord_in6_dev_put(ipv6);
        }
    }

    /// Whether it is a bond or a team, or is stacked on one, and so can outlast a port.
    pub fn is_bonded(&self) -> bool {
        // SAFETY: The interface is valid.
        unsafe { bindings::accord_is_bonded(self.as_raw()) }
    }

    /// Whether IPoIB leaves alone the groups that others have joined first. For a bond, on any slave.
    pub fn has_umcast(&self) -> Result<bool> {
        // SAFETY: The interface is held, which keeps its driver and the driver's data. The shim
        // looks at slaves under RCU, which does the same.
        match unsafe { bindings::accord_ipoib_umcast(self.as_raw()) } {
            error @ ..0 => Err(Error::from_errno(error)),
            flag => Ok(flag != 0),
        }
    }

    /// Adds the group's reference to the list, or takes it away. Says whether that was done.
    fn toggle(&self, group: IpGroup) -> bool {
        let (mut address, broadcast) = (HardwareAddress::default(), self.broadcast());
        let (out, broadcast) = (address.as_mut_ptr(), broadcast.as_ptr());
        // SAFETY: The interface is valid, and both addresses are of the longest length.
        unsafe {
            match group.address {
                IpAddr::V4(ip) => {
                    bindings::accord_ip_ib_mc_map(ip.to_bits().to_be(), broadcast, out)
                }
                IpAddr::V6(ip) => bindings::accord_ipv6_ib_mc_map(&in6_addr(ip), broadcast, out),
            }
            if group.is_loaded {
                bindings::dev_mc_del(self.as_raw(), out);
                true
            } else {
                bindings::dev_mc_add(self.as_raw(), out) == 0
            }
        }
    }

    /// # Safety
    ///
    /// RCU or the RTNL must be held for as long as the result is used.
    unsafe fn ipv4_groups(
        &self,
        only: Option<IpAddr>,
    ) -> impl Iterator<Item = (*mut bindings::ip_mc_list, IpGroup)> {
        // SAFETY: By the caller's promise, the IPv4 part and its groups are not freed. The fields
        // that may change meanwhile are each read once.
        unsafe {
            let ipv4 = bindings::accord_in_dev_rcu_rtnl(self.as_raw());
            let head = NonNull::new(ipv4).map(|ipv4| &raw mut (*ipv4.as_ptr()).mc_list);
            let found = match (only, head) {
                (Some(IpAddr::V4(ip)), Some(_)) => {
                    NonNull::new(bindings::accord_find_ipv4_group(ipv4, ip.to_bits().to_be()))
                }
                _ => None,
            };
            let all = chain(head.filter(|_| only.is_none()), |raw| {
                &raw mut (*raw).__bindgen_anon_1.next_rcu
            });
            Iterator::chain(all, found.map(NonNull::as_ptr)).map(|raw| {
                let group = IpGroup {
                    address: Ipv4Addr::from_bits(u32::from_be((*raw).multiaddr)).into(),
                    users: atomic_load(&raw mut (*raw).users, Relaxed).unsigned_abs(),
                    is_loaded: (&raw const (*raw).loaded).read_volatile() != 0,
                };
                (raw, group)
            })
        }
    }
}

fn references(entry: &bindings::netdev_hw_addr) -> u32 {
    let references = entry.refcount.saturating_sub(entry.sync_cnt);
    references.try_into().unwrap_or(0)
}

/// The stack has no index of these, but it keeps the newest first.
///
/// # Safety
///
/// `ipv6` must be null, or valid with RCU or its `mc_lock` held for as long as the result is used.
unsafe fn ipv6_groups(
    ipv6: *mut bindings::inet6_dev,
    only: Option<IpAddr>,
) -> impl Iterator<Item = (*mut bindings::ifmcaddr6, IpGroup)> {
    // SAFETY: By the caller's promise, the groups are not freed. The fields that may change
    // meanwhile are each read once.
    unsafe {
        let head = NonNull::new(ipv6).map(|ipv6| &raw mut (*ipv6.as_ptr()).mc_list);
        let all = chain(head.filter(|_| only.is_none_or(|it| it.is_ipv6())), |raw| {
            &raw mut (*raw).next
        });
        let is_meant = move |&raw: &*mut bindings::ifmcaddr6| {
            only.is_none_or(|it| it == IpAddr::from((*raw).mca_addr.in6_u.u6_addr8))
        };
        all.filter(is_meant)
            .take(only.map_or(usize::MAX, |_| 1))
            .map(|raw| {
                let flags = atomic_load(&raw mut (*raw).mca_flags, Relaxed);
                let group = IpGroup {
                    address: (*raw).mca_addr.in6_u.u6_addr8.into(),
                    users: atomic_load(&raw mut (*raw).mca_users, Relaxed).unsigned_abs(),
                    is_loaded: flags & bindings::MAF_LOADED != 0,
                };
                (raw, group)
            })
    }
}

/// The entries of a singly linked list that is published for RCU.
///
/// # Safety
///
/// `head`, and what `next` gives for each entry, must be valid for as long as the result is used.
unsafe fn chain<T>(
    head: Option<*mut *mut T>,
    next: impl Fn(*mut T) -> *mut *mut T,
) -> impl Iterator<Item = *mut T> {
    // SAFETY: By the caller's promise.
    let follow = |link| NonNull::new(unsafe { atomic_load(link, Acquire) }).map(NonNull::as_ptr);
    core::iter::successors(head.and_then(follow), move |&entry| follow(next(entry)))
}
