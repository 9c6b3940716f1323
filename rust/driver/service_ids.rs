// SPDX-License-Identifier: GPL-2.0

//! Who holds which port, and the CM listeners that this calls for.
//!
//! The CM gives a Service ID on a device to one listener, whatever the namespace or address. So
//! endpoints share listeners, and a request finds its endpoint in the table here.

mod reservation;
mod shared_port;

pub(crate) use shared_port::{PairClaim, SharedPort, Tuple};

use crate::{
    addr::src_addr::{may_carry, zone_of, ScopedGid, SgidAttr},
    api::{request::Sharing, Addr, Cause, Handle, Host},
    device::Devices,
    proto::wire::Format,
    util::{alloc::no_memory, shards::Shards},
};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
        Arc, Mutex, MutexGuard,
    },
};
use kext::net::{Namespace, NamespaceId};
use rdma::cm::Listener;
use reservation::Reservation;

/// How many endpoints may share a port. Each request is weighed against them all.
const MAX_SHARERS: usize = 1024;

/// What an endpoint is bound to, or what a request is for.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) struct Key {
    pub(crate) service_id: u64,
    /// Tells apart the endpoints that share a port. A request has 0.
    pub(crate) serial: u64,
    pub(crate) namespace: NamespaceId,
    pub(crate) host: Host,
    /// Where `host` was at the time, unless it is the wildcard.
    pub(crate) scoped_gid: Option<ScopedGid>,
}

/// An endpoint: its context's token, and its handle.
pub(crate) type Owner = (u32, Handle);

struct Binding {
    key: Key,
    /// `None` until the endpoint exists.
    owner: Option<Owner>,
    wants_requests: bool,
    /// Whether it takes them from peers that it has not called.
    listens: bool,
    namespace: ARef<Namespace>,
    /// Where a specific address was last seen.
    sgid: Option<SgidAttr>,
    sharing: Sharing,
    /// With `reuse_port`.
    shared_port: Option<Arc<SharedPort>>,
    /// In rdma_cm's port spaces. Of those that share a port, one has it.
    reservation: Option<Reservation>,
}

impl Binding {
    /// Whether the two name something in common. A GID names all the addresses that are at it.
    fn overlaps(&self, key: &Key) -> bool {
        let shares = |(ours, theirs): (SgidAttr, ScopedGid)| match (self.key.host, key.host) {
            (Host::Ip { addr: a, zone: x }, Host::Ip { addr: b, zone: y }) => {
                (a, zone_of(a, x), ours.scoped_gid.scope) == (b, zone_of(b, y), theirs.scope)
            }
            _ => ours.scoped_gid == theirs,
        };
        self.key.namespace == key.namespace && self.sgid.zip(key.scoped_gid).is_none_or(shares)
    }

    /// Whether it keeps a new endpoint from the port.
    fn excludes(&self, key: &Key, theirs: &Sharing) -> bool {
        let ours = &self.sharing;
        let may_share = (ours.reuse_addr && theirs.reuse_addr)
            || (ours.ipv4_only && theirs.ipv6_only)
            || (ours.ipv6_only && theirs.ipv4_only)
            // rdma_cm has seen to it that the peers differ.
            || (ours.peer.is_some() && theirs.peer.is_some());
        let is_same = (self.key.namespace, self.key.host, self.key.scoped_gid)
            == (key.namespace, key.host, key.scoped_gid);
        (is_same || self.overlaps(key)) && !may_share
    }

    /// Whether a request for `key` is its own.
    fn takes(&self, key: &Key) -> bool {
        let is_barred = match key.host {
            Host::Ip { addr, .. } if addr.is_ipv4() => self.sharing.ipv6_only,
            _ => self.sharing.ipv4_only,
        };
        !is_barred && !self.only_calls() && self.overlaps(key)
    }

    /// Whether strangers may have the very same port, so that it cannot listen.
    fn only_calls(&self) -> bool {
        self.sharing.reuse_addr || self.sharing.peer.is_some()
    }

    /// Its port, if a new endpoint of `user` may share that.
    fn invites(&self, key: &Key, theirs: &Sharing, user: u32) -> Option<Arc<SharedPort>> {
        let terms = |key: &Key, it: &Sharing| {
            (
                key.namespace,
                key.host,
                it.reuse_port,
                it.ipv4_only,
                it.ipv6_only,
            )
        };
        let is_alike = terms(&self.key, &self.sharing) == terms(key, theirs);
        (self.shared_port.clone()).filter(|port| is_alike && port.user == user)
    }

    fn shares_with(&self, other: &Self) -> bool {
        let ports = self.shared_port.as_ref().zip(other.shared_port.as_ref());
        ports.is_some_and(|(ours, theirs)| Arc::ptr_eq(ours, theirs))
    }

    /// A bond's address needs a listener on each member, or a failover would leave it deaf.
    fn needs(&self, device: &rdma::Device) -> bool {
        let may_move_there = || {
            let Host::Ip { addr, zone } = self.key.host else {
                return false;
            };
            let interface = self.namespace.device_with(addr, zone);
            interface.is_some_and(|it| device.ports().any(|port| may_carry(port, &it)))
        };
        // A GUID is the same when the device comes back.
        self.wants_requests
            && device.is_visible_in(&self.namespace)
            && (self.sgid.is_none_or(|sgid| sgid.guid == device.node_guid()) || may_move_there())
    }
}

#[pin_data]
pub(crate) struct ServiceIds {
    /// By device and Service ID. Whoever changes ports or devices holds this, and no handler does.
    #[pin]
    listeners: Mutex<RBTree<(u32, u64), Listener>>,
    /// By Service ID.
    #[pin]
    bindings: Shards<Mutex<RBTree<u64, KVVec<Binding>>>>,
    last_serial: Atomic<u64>,
    devices: Arc<Devices>,
}

impl ServiceIds {
    pub(crate) fn new(devices: Arc<Devices>) -> impl PinInit<Self> {
        pin_init!(Self {
            listeners <- new_mutex!(RBTree::new(), "ServiceIds::listeners"),
            bindings <- Shards::new(|| new_mutex!(RBTree::new(), "ServiceIds::bindings")),
            last_serial: Atomic::new(0),
            devices,
        })
    }

    fn any<R>(&self, service_id: u64, f: impl FnMut(&Binding) -> Option<R>) -> Option<R> {
        let bindings = self.bindings.of(service_id).lock();
        bindings.get(&service_id)?.iter().find_map(f)
    }

    /// The endpoint that a request for `key` goes to. Of several at one GID, none is meant.
    pub(crate) fn owner(&self, key: &Key, tuple: &Tuple) -> Option<Owner> {
        let bindings = self.bindings.of(key.service_id).lock();
        let service = bindings.get(&key.service_id)?;
        let takers = service.iter().filter(|binding| binding.takes(key));
        let mut others = takers.clone();
        let first = others.next()?;
        if !others.all(|it| it.shares_with(first)) {
            return None;
        }
        let Some(port) = &first.shared_port else {
            return first.owner;
        };
        let rank = |it: &&Binding| (it.listens, tuple.weight(it.key.serial));
        port.holder(tuple)
            .or_else(|| takers.max_by_key(rank)?.owner)
    }

    fn services(&self) -> impl Iterator<Item = u64> + '_ {
        self.bindings.iter().flat_map(|shard| {
            let first = move |from| Some(*shard.lock().cursor_lower_bound(&from)?.current().0);
            core::iter::successors(first(0), move |last| first(last.checked_add(1)?))
        })
    }

    /// Takes the lock under which ports and devices change.
    pub(crate) fn configure(&self) -> Config<'_> {
        Config {
            listeners: self.listeners.lock(),
            service_ids: self,
        }
    }
}

/// What a new endpoint has been given.
pub(crate) struct Bound {
    pub(crate) key: Key,
    pub(crate) port: u32,
    pub(crate) shared_port: Option<Arc<SharedPort>>,
}

pub(crate) struct Config<'a> {
    listeners: MutexGuard<'a, RBTree<(u32, u64), Listener>>,
    service_ids: &'a ServiceIds,
}

impl Config<'_> {
    /// Takes `port`, or a free one if that is 0, on one address or all.
    pub(crate) fn bind(
        &mut self,
        namespace: &Namespace,
        format: Format,
        (Addr { host, port }, sgid): (Addr, Option<SgidAttr>),
        (sharing, user): (Sharing, u32),
    ) -> Result<Bound, Cause> {
        let serial = self
            .service_ids
            .last_serial
            .fetch_add(1, Relaxed)
            .wrapping_add(1);
        let key_of = |port| Key {
            service_id: format.service_id(port),
            serial,
            namespace: namespace.id(),
            host,
            scoped_gid: sgid.map(|sgid| sgid.scoped_gid),
        };
        let is_free = |&port: &u32| {
            let key = key_of(port);
            let clash = |binding: &Binding| binding.excludes(&key, &sharing).then_some(());
            self.service_ids.any(key.service_id, clash).is_none()
        };
        let reserve = |space| {
            let (devices, local) = (&self.service_ids.devices, Addr { host, port });
            Reservation::new(devices, namespace, (space, local), &sharing).map_err(port_error)
        };
        let invites = |binding: &Binding| binding.invites(&key_of(port), &sharing, user);
        let joined = self.service_ids.any(format.service_id(port), invites);
        if joined
            .as_ref()
            .is_some_and(|it| self.sharers(format.service_id(port), it) >= MAX_SHARERS)
        {
            return Err(Cause::TooManyObjects);
        }
        let space = format.rdma_cm_space().filter(|_| joined.is_none());
        let reservation = space.map(reserve).transpose()?;
        let port = match reservation.as_ref().map_or(port, Reservation::port) {
            port if joined.is_some() => Some(port),
            0 => shuffled_ports(namespace).find(is_free),
            port => Some(port).filter(is_free),
        };
        let port = port.ok_or(Cause::PortInUse)?;

        let shared_port = match joined {
            None if sharing.reuse_port => Some(SharedPort::new(user)?),
            joined => joined,
        };
        let key = key_of(port);
        let binding = Binding {
            key,
            owner: None,
            wants_requests: false,
            listens: false,
            shared_port: shared_port.clone(),
            namespace: namespace.into(),
            sgid,
            sharing,
            reservation,
        };
        let mut bindings = self.service_ids.bindings.of(key.service_id).lock();
        match bindings.get_mut(&key.service_id) {
            Some(service) => service
                .push(binding, GFP_KERNEL_ACCOUNT)
                .map_err(no_memory)?,
            None => {
                let mut service = KVVec::new();
                service
                    .push(binding, GFP_KERNEL_ACCOUNT)
                    .map_err(no_memory)?;
                let inserted =
                    bindings.try_create_and_insert(key.service_id, service, GFP_KERNEL_ACCOUNT);
                inserted.map_err(no_memory)?;
            }
        }
        Ok(Bound {
            key,
            port,
            shared_port,
        })
    }

    fn sharers(&self, service_id: u64, port: &Arc<SharedPort>) -> usize {
        let bindings = self.service_ids.bindings.of(service_id).lock();
        let ports = bindings
            .get(&service_id)
            .into_iter()
            .flatten()
            .filter_map(|it| it.shared_port.as_ref());
        ports.filter(|it| Arc::ptr_eq(it, port)).count()
    }

    fn change(&mut self, key: &Key, f: impl FnOnce(&mut Binding)) {
        let mut bindings = self.service_ids.bindings.of(key.service_id).lock();
        let mut service = bindings.get_mut(&key.service_id).into_iter().flatten();
        if let Some(binding) = service.find(|binding| binding.key == *key) {
            f(binding);
        }
    }

    pub(crate) fn set_owner(&mut self, key: &Key, owner: Owner) {
        self.change(key, |binding| binding.owner = Some(owner));
    }

    pub(crate) fn set_listening(&mut self, key: &Key, listens: bool) {
        self.change(key, |binding| binding.listens = listens);
    }

    /// Whether strangers may have the very same port, so that this endpoint cannot listen.
    pub(crate) fn only_calls(&self, key: &Key) -> bool {
        let only_calls = |it: &Binding| (it.key == *key && it.only_calls()).then_some(());
        self.service_ids.any(key.service_id, only_calls).is_some()
    }

    /// Starts or stops taking requests. An error changes nothing.
    pub(crate) fn want_requests(&mut self, key: &Key, wanted: bool) -> Result<(), Cause> {
        let mut before = wanted;
        self.change(key, |binding| {
            core::mem::swap(&mut binding.wants_requests, &mut before)
        });
        match self.reconcile(key.service_id) {
            Err(cause) if wanted && !before => self.want_requests(key, false).and(Err(cause)),
            // Any other failure is of a listener that some other endpoint lacked already.
            _ => Ok(()),
        }
    }

    pub(crate) fn unbind(&mut self, key: &Key) {
        // The listeners go first, since rdma_cm may want them as soon as it has the port back.
        let _ = self.want_requests(key, false);
        let mut bindings = self.service_ids.bindings.of(key.service_id).lock();
        let Some(service) = bindings.get_mut(&key.service_id) else {
            return;
        };
        let position = service.iter().position(|binding| binding.key == *key);
        let mut removed = position.and_then(|position| service.remove(position).ok());
        if let Some(removed) = removed.as_mut().filter(|it| it.reservation.is_some()) {
            if let Some(heir) = service.iter_mut().find(|it| it.shares_with(removed)) {
                heir.reservation = removed.reservation.take();
            }
        }
        if service.is_empty() {
            bindings.remove(&key.service_id);
        }
        // Giving a port back takes rdma_cm's lock, which handlers should not wait behind.
        drop(bindings);
        drop(removed);
    }

    /// Makes and destroys listeners, so that a service has those that its bindings need.
    fn reconcile(&mut self, service_id: u64) -> Result<(), Cause> {
        let mut outcome = Ok(());
        for device in self.service_ids.devices.iter() {
            outcome = outcome.and(self.reconcile_on(&device.ib, service_id));
        }
        outcome
    }

    fn reconcile_on(&mut self, device: &rdma::Device, service_id: u64) -> Result<(), Cause> {
        let key = (device.index(), service_id);
        if self
            .service_ids
            .any(service_id, |binding| binding.needs(device).then_some(()))
            .is_none()
        {
            self.listeners.remove(&key);
        } else if self.listeners.get(&key).is_none() {
            let listener = Listener::new(device, service_id).map_err(port_error)?;
            let inserted = self
                .listeners
                .try_create_and_insert(key, listener, GFP_KERNEL_ACCOUNT);
            inserted.map_err(no_memory)?;
        }
        Ok(())
    }

    /// The same with no caller to tell of a failure. It is tried again after the next change.
    fn catch_up(&mut self, device: &rdma::Device, service_id: u64) {
        if let Err(cause) = self.reconcile_on(device, service_id) {
            let index = device.index();
            kext::warn_ratelimited!(
                "device {} cannot take requests for Service ID {:#018x}: {:?}\n",
                index,
                service_id,
                cause
            );
        }
    }

    /// Listens on a new device for the endpoints that exist.
    pub(crate) fn add_device(&mut self, device: &rdma::Device) {
        for service_id in self.service_ids.services() {
            self.catch_up(device, service_id);
        }
    }

    /// Has the bindings of IP addresses, and their listeners, go where those addresses are now.
    pub(crate) fn follow_addresses(&mut self) {
        for service_id in self.service_ids.services() {
            let mut bindings = self.service_ids.bindings.of(service_id).lock();
            let mut has_address = false;
            for it in bindings.get_mut(&service_id).into_iter().flatten() {
                if let (host @ Host::Ip { .. }, Some(sgid)) = (it.key.host, &mut it.sgid) {
                    let found = sgid.find_again(&self.service_ids.devices, &it.namespace, host);
                    if let (Ok(found), Some(reservation)) = (found, &mut it.reservation) {
                        reservation.follow(found.is_like(sgid));
                    }
                    (*sgid, has_address) = (found.unwrap_or(*sgid), true);
                }
            }
            drop(bindings);
            if has_address {
                self.renew(service_id, Reservation::is_due);
                // The wildcard that a later one had held may have been in the way.
                self.renew(service_id, Reservation::is_lacking);
                for device in self.service_ids.devices.iter() {
                    self.catch_up(&device.ib, service_id);
                }
            }
        }
    }

    /// Takes a service's ports from rdma_cm again, as far as they are `due`.
    fn renew(&mut self, service_id: u64, due: impl Fn(&Reservation) -> bool) {
        let shard = self.service_ids.bindings.of(service_id);
        for index in 0.. {
            let mut bindings = shard.lock();
            let Some(it) = bindings
                .get_mut(&service_id)
                .and_then(|all| all.get_mut(index))
            else {
                return;
            };
            if let Some(mut reservation) = it.reservation.take_if(|it| due(it)) {
                let (key, namespace) = (it.key, it.namespace.clone());
                drop(bindings);
                reservation.renew(&self.service_ids.devices, &namespace);
                self.change(&key, |it| it.reservation = Some(reservation));
            }
        }
    }

    /// Lets go of a device, and waits for the requests that are being handled.
    pub(crate) fn remove_device(&mut self, device: &rdma::Device) {
        let index = device.index();
        while let Some(at) = self.listeners.cursor_lower_bound_mut(&(index, 0)) {
            if at.current().0 .0 != index {
                break;
            }
            at.remove_current();
        }
        for service_id in self.service_ids.services() {
            self.renew(service_id, |it| it.holds(device));
        }
    }
}

fn port_error(error: Error) -> Cause {
    match error {
        _ if error == ENOMEM => Cause::NoMemory,
        _ if error == EACCES => Cause::PrivilegedPort,
        _ => Cause::PortInUse,
    }
}

/// The namespace's ephemeral ports, from a random one round to the one before.
fn shuffled_ports(namespace: &Namespace) -> impl Iterator<Item = u32> {
    let ports = namespace.ephemeral_ports().map(u32::from);
    let count = ports.len();
    let start = (kext::random() as usize).checked_rem(count).unwrap_or(0);
    ports.cycle().skip(start).take(count)
}
