// SPDX-License-Identifier: GPL-2.0

//! The claims on one interface, beside what its IP stack holds.

use crate::{
    api::{Cause, IpoibFlag, IpoibFlags},
    proto::{leaves::Owed, mgid, Instant, Tally, Terms},
    util::{alloc::no_memory, hash::Hash, index},
    wake::Wake,
};
use core::net::IpAddr;
use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::{
        aref::ARef,
        atomic::{Atomic, AtomicFlag, Relaxed},
        Arc,
    },
};
use kext::net::{HardwareAddress, IpGroup, Namespace, NetDevice, Rtnl};
use rdma::Gid;

/// A subnet has no more MLIDs. It also bounds the work of a poll.
const MAX_GROUPS: usize = 16384;
/// The bits of an MGID that are the interface's.
const SCOPE_AND_PKEY: u128 = 0x000f_0000_ffff << 80;

/// A group. Those that share an MGID are neighbours in the order.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Key {
    /// Without its scope and P_Key, which are the interface's and may change.
    mgid: u128,
    group: Option<IpAddr>,
}

impl Key {
    pub(super) fn new(Gid(mgid): Gid, group: Option<IpAddr>) -> Self {
        let mgid = u128::from_be_bytes(mgid) & !SCOPE_AND_PKEY;
        Self { mgid, group }
    }

    fn of(group: IpAddr) -> Self {
        Self::new(Gid(mgid::of_ip(group, [0; 16])), Some(group))
    }

    /// What it is listed as on an IPoIB interface: the multicast QPN, and then the MGID.
    fn link_address(&self, device: &NetDevice) -> HardwareAddress {
        let mut address = device.broadcast();
        let own = u128::from_be_bytes(Gid::of_ipoib(&address).0) & SCOPE_AND_PKEY;
        address[4..20].copy_from_slice(&(self.mgid | own).to_be_bytes());
        address
    }

    fn is_within(&self, only: Option<Self>) -> bool {
        only.is_none_or(|only| only.mgid == self.mgid)
    }
}

fn add_group(hash: Hash, group: IpGroup) -> Hash {
    let state = (u64::from(group.users) << 1) | u64::from(group.is_loaded);
    match group.address {
        IpAddr::V4(address) => hash.add((state << 32) | u64::from(address.to_bits())),
        IpAddr::V6(address) => hash.add(state).add_bytes(&address.octets()),
    }
}

fn add_listed(hash: Hash, address: &HardwareAddress, references: u32) -> Hash {
    hash.add_bytes(&Gid::of_ipoib(address).0)
        .add(references.into())
}

/// What the memberships of a group read, without a lock.
pub(super) struct Status {
    flags: Atomic<u32>,
    is_void: AtomicFlag,
}

impl Status {
    pub(super) fn flags(&self) -> IpoibFlags {
        IpoibFlags(self.flags.load(Relaxed))
    }

    pub(super) fn is_void(&self) -> bool {
        self.is_void.load(Relaxed)
    }
}

struct Entry {
    tally: Tally,
    /// How many of the group's users are our own sockets.
    sockets: u32,
    status: Arc<Status>,
    /// The group in the IP stack, and the references to its address on the list, as last seen.
    seen: Option<IpGroup>,
    references: u32,
    owed: Owed,
    /// Whether any membership can have read its flags.
    is_published: bool,
}

impl Entry {
    fn has_socket(&self, group: IpGroup) -> bool {
        group.users > self.sockets
    }

    fn wants_loaded(&self, group: IpGroup) -> bool {
        self.tally.attaches(self.has_socket(group))
    }

    fn is_amiss(&self) -> bool {
        self.seen
            .is_some_and(|group| group.is_loaded != self.wants_loaded(group))
    }

    /// Whether the stack reports the group, and the claims may keep queries on it from the stack.
    fn may_miss_queries(&self, is_ipv6: bool) -> bool {
        let is_announced = self.seen.is_some_and(|it| it.address.is_ipv6() == is_ipv6);
        is_announced && !self.tally.is_empty() && !self.tally.attaches(false)
    }

    fn flags(&self, is_usable: bool) -> IpoibFlags {
        let own = self.seen.is_some_and(|group| group.is_loaded);
        IpoibFlags::default()
            .with(IpoibFlag::Attached, is_usable && self.references > 0)
            .with(IpoibFlag::Shared, self.tally.has(Terms::Share))
            .with(IpoibFlag::Excluded, self.tally.has(Terms::Exclusive))
            .with(
                IpoibFlag::Socket,
                self.seen.is_some_and(|group| self.has_socket(group)),
            )
            .with(IpoibFlag::Alias, self.references > own.into())
    }
}

/// Dropping it voids its claims.
pub(super) struct Interface {
    pub(super) namespace: ARef<Namespace>,
    entries: RBTree<Key, Entry>,
    len: usize,
    has_umcast: bool,
    is_usable: bool,
    /// The hash of what the last full inspection saw, if no claim or reload has been due since.
    settled: Option<Hash>,
    /// Whether other hosts' leaves were of concern then, for IPv4 and for IPv6.
    pub(super) needs_leaves: [bool; 2],
    /// Whether any entry may owe a report.
    is_owing: bool,
    wake: Arc<dyn Wake>,
}

impl Interface {
    pub(super) fn new(namespace: ARef<Namespace>, wake: Arc<dyn Wake>) -> Self {
        Self {
            namespace,
            entries: RBTree::new(),
            len: 0,
            has_umcast: false,
            is_usable: false,
            settled: None,
            needs_leaves: [false; 2],
            is_owing: false,
            wake,
        }
    }

    pub(super) fn is_unclaimed(&self) -> bool {
        self.entries.is_empty()
    }

    /// An entry may outlast its claims, until its group has been put back.
    pub(super) fn has_claims(&self) -> bool {
        self.entries.values().any(|entry| !entry.tally.is_empty())
    }

    pub(super) fn add(
        &mut self,
        key: Key,
        terms: Terms,
        has_socket: bool,
    ) -> Result<Arc<Status>, Cause> {
        if self.entries.get(&key).is_none() {
            if self.len >= MAX_GROUPS {
                return Err(Cause::TooManyObjects);
            }
            let status = Status {
                flags: Atomic::new(0),
                is_void: AtomicFlag::new(false),
            };
            let entry = Entry {
                tally: Tally::default(),
                sockets: 0,
                status: Arc::new(status, GFP_KERNEL_ACCOUNT).map_err(no_memory)?,
                seen: None,
                references: 0,
                owed: Owed::Nothing,
                is_published: false,
            };
            let added = self
                .entries
                .try_create_and_insert(key, entry, GFP_KERNEL_ACCOUNT);
            added.map_err(no_memory)?;
            self.len += 1;
        }
        let entry = self.entries.get_mut(&key).ok_or(Cause::NoMemory)?;
        entry.tally.add(terms);
        entry.sockets += u32::from(has_socket);
        Ok(entry.status.clone())
    }

    /// Takes back a claim, unless it is void: the entry, if there is one, is then a later one.
    pub(super) fn remove(
        &mut self,
        key: Key,
        status: &Arc<Status>,
        terms: Terms,
        had_socket: bool,
    ) {
        let entry = self.entries.get_mut(&key);
        if let Some(entry) = entry.filter(|entry| Arc::ptr_eq(&entry.status, status)) {
            entry.tally.remove(terms);
            entry.sockets -= u32::from(had_socket);
        }
    }

    /// Calls `f` for every entry, or for those with the MGID of `only`. It says if the entry stays.
    fn retain(&mut self, only: Option<Key>, mut f: impl FnMut(&Key, &mut Entry) -> bool) {
        let first = Key {
            mgid: only.map_or(0, |only| only.mgid),
            group: None,
        };
        index::retain(self.entries.cursor_lower_bound_mut(&first), |key, entry| {
            let stays = key.is_within(only).then(|| f(key, entry))?;
            self.len -= usize::from(!stays);
            Some(stays)
        });
    }

    fn each(&mut self, only: Option<Key>, mut f: impl FnMut(&Key, &mut Entry)) {
        self.retain(only, |key, entry| {
            f(key, entry);
            true
        });
    }

    /// Reads the state of an IPoIB interface, and says whether it needs a reload.
    pub(super) fn inspect(&mut self, device: &NetDevice, only: Option<Key>) -> bool {
        if !device.is_infiniband() {
            return false;
        }
        let switches = self.read_switches(device);
        match only {
            Some(only) => {
                let references = device.references_to(&only.link_address(device));
                self.each(Some(only), |key, entry| {
                    (entry.seen, entry.references) = (None, references);
                    if key.group.is_some() {
                        device.each_group(key.group, |group| entry.seen = Some(group));
                    }
                });
                self.settled = None;
            }
            None => self.settled = Some(self.inspect_all(device, switches)),
        }
        let mut is_amiss = false;
        self.each(only, |_, entry| is_amiss |= entry.is_amiss());
        self.settled = self.settled.filter(|_| !is_amiss);
        is_amiss
    }

    fn read_switches(&mut self, device: &NetDevice) -> Hash {
        self.has_umcast = device.has_umcast().unwrap_or(self.has_umcast);
        self.is_usable = device.is_usable();
        Hash::default()
            .add(self.has_umcast.into())
            .add(self.is_usable.into())
    }

    /// Returns `hash`, with all that it has seen added.
    fn inspect_all(&mut self, device: &NetDevice, mut hash: Hash) -> Hash {
        self.each(None, |_, entry| (entry.seen, entry.references) = (None, 0));
        device.each_group(None, |group| {
            hash = add_group(hash, group);
            if let Some(entry) = self.entries.get_mut(&Key::of(group.address)) {
                entry.seen = Some(group);
            }
        });
        device.each_listed(|address, references| {
            hash = add_listed(hash, address, references);
            let key = Key::new(Gid::of_ipoib(address), None);
            self.each(Some(key), |_, entry| entry.references = references);
        });
        self.needs_leaves = [false, true]
            .map(|is_ipv6| self.entries.values().any(|it| it.may_miss_queries(is_ipv6)));
        hash
    }

    /// Whether all is as at the last full inspection, and was in order then. This is much quicker.
    pub(super) fn is_settled(&mut self, device: &NetDevice) -> bool {
        self.settled.is_some_and(|settled| {
            let mut hash = self.read_switches(device);
            device.each_group(None, |group| hash = add_group(hash, group));
            device.each_listed(|address, references| hash = add_listed(hash, address, references));
            hash == settled
        })
    }

    pub(super) fn hear_leave(&mut self, group: IpAddr) {
        if let Some(entry) = self.entries.get_mut(&Key::of(group)) {
            (entry.owed, self.is_owing) = (Owed::Both, true);
        }
    }

    /// For when leaves may have gone unheard.
    pub(super) fn assume_leaves(&mut self, is_ipv6: bool) {
        let entries = self.entries.values_mut();
        for entry in entries.filter(|it| it.may_miss_queries(is_ipv6)) {
            (entry.owed, self.is_owing) = (Owed::Both, true);
        }
    }

    /// Sends the reports that are due. While IPoIB is attached, the stack hears the query itself.
    pub(super) fn report(&mut self, device: &NetDevice, now: Instant) {
        self.is_owing = self.is_owing && self.entries.values().any(|it| it.owed != Owed::Nothing);
        if !self.is_owing {
            return;
        }
        for entry in self.entries.values_mut().filter(|it| it.seen.is_none()) {
            entry.owed = Owed::Nothing;
        }
        device.report_groups(|group| {
            let entry = self.entries.get_mut(&Key::of(group));
            entry.is_some_and(|entry| entry.owed.take(now) && entry.references == 0)
        });
    }

    pub(super) fn reload(&mut self, device: &NetDevice, rtnl: &mut Rtnl, only: Option<Key>) {
        if only.is_some() {
            return self.each(only, |key, entry| {
                if key.group.is_some() {
                    device.reload_groups(rtnl, key.group, |group| entry.wants_loaded(group));
                }
            });
        }
        device.reload_groups(rtnl, None, |group| {
            let entry = self.entries.get(&Key::of(group.address));
            entry.map_or(group.is_loaded, |entry| entry.wants_loaded(group))
        });
    }

    /// Gives the memberships what was last read, and says whether that is news to any.
    ///
    /// An entry without claims goes only when its group is as the stack would have it.
    pub(super) fn publish(&mut self, device: &NetDevice, only: Option<Key>) -> bool {
        let (is_ipoib, is_usable) = (device.is_infiniband(), self.is_usable);
        let (umcast, mut is_news) = (self.has_umcast, false);
        self.retain(only, |_, entry| {
            if entry.tally.is_empty() {
                return entry.is_amiss();
            }
            // The stack forgets a family's groups when the MTU gets too low for it.
            let is_void = is_ipoib && entry.sockets > 0 && entry.seen.is_none();
            let flags = if is_ipoib {
                entry.flags(is_usable).with(IpoibFlag::Umcast, umcast).0
            } else {
                0
            };
            entry.status.is_void.store(is_void, Relaxed);
            let was_published = core::mem::replace(&mut entry.is_published, true);
            is_news |=
                is_void || (entry.status.flags.xchg(flags, Relaxed) != flags && was_published);
            !is_void
        });
        is_news
    }
}

impl Drop for Interface {
    fn drop(&mut self) {
        if !self.is_unclaimed() {
            self.each(None, |_, entry| entry.status.is_void.store(true, Relaxed));
            self.wake.poll_now();
        }
    }
}
