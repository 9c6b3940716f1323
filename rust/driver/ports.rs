// SPDX-License-Identifier: GPL-2.0

//! Who holds which port, and the CM listeners that this calls for.
//!
//! The CM gives a Service ID on a device to one listener, whatever the namespace or address. So
//! endpoints share listeners, and a request finds its endpoint in the table here.

use crate::{
    abi::Cause,
    errno::no_memory,
    hca::Hcas,
    proto::wire::Format,
    shards::Shards,
    slab::Handle,
    source::{Place, Site},
    Core,
};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{Mutex, MutexGuard},
};
use kext::net::{Namespace, NamespaceId};
use rdma::{cm::Listener, Device, IpPort, PortSpace};

/// What an endpoint is bound to.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) struct Key {
    service_id: u64,
    namespace: NamespaceId,
    /// `None` is the wildcard.
    place: Option<Place>,
}

impl Key {
    pub(crate) fn new(service_id: u64, namespace: NamespaceId, place: Option<Place>) -> Self {
        Self {
            service_id,
            namespace,
            place,
        }
    }

    fn overlaps(&self, other: &Self) -> bool {
        let same_place = self.place.zip(other.place).is_none_or(|(a, b)| a == b);
        self.service_id == other.service_id && self.namespace == other.namespace && same_place
    }
}

/// An endpoint: its session's token, and its handle.
pub(crate) type Owner = (u32, Handle);

struct Binding {
    key: Key,
    /// `None` until the endpoint exists.
    owner: Option<Owner>,
    wants_requests: bool,
    namespace: Namespace,
    /// The device of a specific address. A GUID is the same when the device comes back.
    guid: Option<u64>,
    _ip_port: Option<IpPort>,
}

impl Binding {
    fn needs(&self, device: &Device) -> bool {
        self.wants_requests
            && self.guid.is_none_or(|guid| guid == device.node_guid())
            && device.is_visible_in(&self.namespace)
    }
}

#[pin_data]
pub(crate) struct Ports {
    /// By device and Service ID. Whoever changes ports or devices holds this, and no handler does.
    #[pin]
    listeners: Mutex<RBTree<(u32, u64), Listener>>,
    /// By Service ID.
    #[pin]
    bindings: Shards<Mutex<RBTree<u64, KVVec<Binding>>>>,
}

impl Ports {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            listeners <- new_mutex!(RBTree::new(), "Ports::listeners"),
            bindings <- Shards::new(|| new_mutex!(RBTree::new(), "Ports::bindings")),
        })
    }

    fn any<R>(&self, service_id: u64, f: impl FnMut(&Binding) -> Option<R>) -> Option<R> {
        let bindings = self.bindings.of(service_id).lock();
        bindings.get(&service_id)?.iter().find_map(f)
    }

    /// The endpoint that a request for `key` goes to.
    pub(crate) fn owner(&self, key: &Key) -> Option<Owner> {
        self.any(key.service_id, |binding| {
            binding.owner.filter(|_| binding.key.overlaps(key))
        })
    }

    /// Takes the lock under which ports and devices change.
    pub(crate) fn configure<'a>(&'a self, hcas: &'a Hcas) -> Config<'a> {
        Config {
            listeners: self.listeners.lock(),
            ports: self,
            hcas,
        }
    }
}

pub(crate) struct Config<'a> {
    listeners: MutexGuard<'a, RBTree<(u32, u64), Listener>>,
    ports: &'a Ports,
    hcas: &'a Hcas,
}

impl Config<'_> {
    /// Takes `port`, or a free one if that is 0, on one address or all. Returns the port.
    pub(crate) fn bind(
        &mut self,
        namespace: &Namespace,
        format: Format,
        port: u32,
        site: Option<Site>,
    ) -> Result<(Key, u32), Cause> {
        let key_of = |port| {
            Key::new(
                format.service_id(port),
                namespace.id(),
                site.map(|site| site.place),
            )
        };
        let is_free = |&port: &u32| {
            let key = key_of(port);
            let clash = |binding: &Binding| binding.key.overlaps(&key).then_some(());
            self.ports.any(key.service_id, clash).is_none()
        };
        let ip_port = format
            .is_rdma_cm()
            .then(|| reserve(namespace, format, port))
            .transpose()?;
        let port = match ip_port.as_ref().map_or(port, |held| held.number().into()) {
            0 => shuffled_ports(namespace).find(is_free),
            port => Some(port).filter(is_free),
        };
        let port = port.ok_or(Cause::PortInUse)?;

        let key = key_of(port);
        let binding = Binding {
            key,
            owner: None,
            wants_requests: false,
            namespace: namespace.clone(),
            guid: site.map(|site| site.guid),
            _ip_port: ip_port,
        };
        let mut bindings = self.ports.bindings.of(key.service_id).lock();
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
        Ok((key, port))
    }

    fn change(&mut self, key: &Key, f: impl FnOnce(&mut Binding)) {
        let mut bindings = self.ports.bindings.of(key.service_id).lock();
        let mut service = bindings.get_mut(&key.service_id).into_iter().flatten();
        if let Some(binding) = service.find(|binding| binding.key == *key) {
            f(binding);
        }
    }

    pub(crate) fn set_owner(&mut self, key: &Key, owner: Owner) {
        self.change(key, |binding| binding.owner = Some(owner));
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
        let mut bindings = self.ports.bindings.of(key.service_id).lock();
        let Some(service) = bindings.get_mut(&key.service_id) else {
            return;
        };
        let position = service.iter().position(|binding| binding.key == *key);
        let removed = position.and_then(|position| service.remove(position).ok());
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
        for hca in self.hcas.iter() {
            outcome = outcome.and(self.reconcile_on(&hca.device, service_id));
        }
        outcome
    }

    fn reconcile_on(&mut self, device: &Device, service_id: u64) -> Result<(), Cause> {
        let key = (device.index(), service_id);
        if self
            .ports
            .any(service_id, |binding| binding.needs(device).then_some(()))
            .is_none()
        {
            self.listeners.remove(&key);
        } else if self.listeners.get(&key).is_none() {
            let listener = Listener::new::<Core>(device, service_id).map_err(port_error)?;
            let inserted = self
                .listeners
                .try_create_and_insert(key, listener, GFP_KERNEL_ACCOUNT);
            inserted.map_err(no_memory)?;
        }
        Ok(())
    }

    /// Listens on a new device for the endpoints that exist.
    pub(crate) fn add_device(&mut self, device: &Device) {
        for shard in self.ports.bindings.iter() {
            let first = |from| Some(*shard.lock().cursor_lower_bound(&from)?.current().0);
            let all = core::iter::successors(first(0), |last| first(last.checked_add(1)?));
            for service_id in all {
                if let Err(cause) = self.reconcile_on(device, service_id) {
                    pr_warn!(
                        "device {} cannot take requests for {:#018x}: {:?}\n",
                        device.index(),
                        service_id,
                        cause
                    );
                }
            }
        }
    }

    /// Stops listening on a device, and waits for the requests that are being handled.
    pub(crate) fn remove_device(&mut self, device: &Device) {
        let index = device.index();
        while let Some(at) = self.listeners.cursor_lower_bound_mut(&(index, 0)) {
            if at.current().0 .0 != index {
                break;
            }
            at.remove_current();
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

fn reserve(namespace: &Namespace, format: Format, port: u32) -> Result<IpPort, Cause> {
    let space = if format.is_lookup() {
        PortSpace::Udp
    } else {
        PortSpace::Tcp
    };
    let port = port.try_into().map_err(|_| Cause::BadValue)?;
    IpPort::reserve(namespace, space, port).map_err(port_error)
}

/// The namespace's ephemeral ports, from a random one round to the one before.
fn shuffled_ports(namespace: &Namespace) -> impl Iterator<Item = u32> {
    let ports = namespace.ephemeral_ports().map(u32::from);
    let count = ports.len();
    let start = (kext::random() as usize).checked_rem(count).unwrap_or(0);
    ports.cycle().skip(start).take(count)
}
