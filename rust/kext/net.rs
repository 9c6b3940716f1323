// SPDX-License-Identifier: GPL-2.0

//! Network namespaces, interfaces, routes and multicast groups.

mod device;
mod fib;
mod multicast;
mod notifier;
mod route;
mod socket;
mod walk;

pub use device::{HardwareAddress, NetDevice};
pub use fib::{FibNotifiers, FibObserver};
pub use multicast::{IpGroup, Rtnl};
pub use notifier::{Notifiers, Observer};
pub use route::{Neighbour, NeighbourEntry, Route};
pub use socket::{Member, RawSocket, Sieve};
pub use walk::each_interface;

use crate::bindings;
use core::{
    net::IpAddr,
    ops::RangeInclusive,
    ptr::{self, NonNull},
};
use kernel::{
    sync::{
        aref::{ARef, AlwaysRefCounted},
        rcu,
    },
    types::Opaque,
};

/// Tells a namespace from the others, for as long as it exists.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub struct NamespaceId(usize);

impl NamespaceId {
    /// The id of a namespace, which is not touched.
    pub fn of(net: *const bindings::net) -> Self {
        Self(net.addr())
    }
}

/// A network namespace.
///
/// # Invariants
///
/// Its reference count is not zero.
///
/// # Examples
///
/// ```
/// use core::net::IpAddr;
/// use kext::net::{Namespace, Route};
///
/// fn mtu_towards(peer: IpAddr) -> Result<u32> {
///     let namespace = Namespace::current().ok_or(ESRCH)?;
///     let route = Route::lookup(&namespace, peer, None, 0)?;
///     Ok(route.device().ok_or(ENODEV)?.mtu())
/// }
/// ```
#[repr(transparent)]
pub struct Namespace(Opaque<bindings::net>);

// SAFETY: Any thread may drop a reference.
unsafe impl Send for Namespace {}
// SAFETY: The functions used here do their own locking.
unsafe impl Sync for Namespace {}

// SAFETY: A namespace is dismantled only after its last `put_net`.
unsafe impl AlwaysRefCounted for Namespace {
    fn inc_ref(&self) {
        // SAFETY: By the invariant, the count is not zero.
        unsafe { bindings::accord_get_net(self.as_raw()) }
    }

    unsafe fn dec_ref(this: NonNull<Self>) {
        // SAFETY: The caller gives up a reference.
        unsafe { bindings::accord_put_net(this.as_ptr().cast()) }
    }
}

impl Namespace {
    /// The namespace of the calling task, unless that is exiting.
    pub fn current() -> Option<ARef<Self>> {
        // SAFETY: Only the task itself changes its namespace. The result is null, or comes with
        // a reference.
        unsafe {
            NonNull::new(bindings::accord_get_current_net()).map(|it| ARef::from_raw(it.cast()))
        }
    }

    /// The namespace of `interface`, unless it is being dismantled.
    pub fn of(interface: &NetDevice) -> Option<ARef<Self>> {
        let raw = interface.as_raw();
        // SAFETY: The interface is valid. The result is null, or comes with a reference.
        unsafe {
            NonNull::new(bindings::accord_get_dev_net(raw)).map(|it| ARef::from_raw(it.cast()))
        }
    }

    /// The C structure.
    pub fn as_raw(&self) -> *mut bindings::net {
        self.0.get()
    }

    /// Its id.
    pub fn id(&self) -> NamespaceId {
        NamespaceId::of(self.as_raw())
    }

    /// A number that no other namespace has had, or will have, since the kernel started.
    pub fn cookie(&self) -> u64 {
        // SAFETY: The namespace is valid.
        unsafe { bindings::accord_net_cookie(self.as_raw()) }
    }

    /// Whether the calling task could bind a socket to `port` here.
    pub fn may_bind(&self, port: u16) -> bool {
        let net = self.as_raw();
        // SAFETY: The namespace is valid, and holds its user namespace.
        unsafe {
            !bindings::accord_port_requires_bind_service(net, port)
                || bindings::ns_capable((*net).user_ns, bindings::CAP_NET_BIND_SERVICE as i32)
        }
    }

    /// Whether the calling task has `CAP_NET_ADMIN` here. A "no" is audited if it is `needed`.
    pub fn may_administer(&self, needed: bool) -> bool {
        let check = if needed {
            bindings::ns_capable
        } else {
            bindings::ns_capable_noaudit
        };
        // SAFETY: The namespace is valid, and holds its user namespace.
        unsafe { check((*self.as_raw()).user_ns, bindings::CAP_NET_ADMIN as i32) }
    }

    /// Whether it belongs to a user namespace other than the host's, so that anybody may have made it.
    pub fn is_unprivileged(&self) -> bool {
        // SAFETY: The namespace is valid, and holds its user namespace, whose parent never changes.
        unsafe { !(*(*self.as_raw()).user_ns).parent.is_null() }
    }

    /// A number that changes whenever a route or a routing rule does.
    pub fn route_generation(&self) -> u32 {
        // SAFETY: The namespace is valid.
        unsafe { bindings::accord_rt_genid(self.as_raw()) }
    }

    /// The address from which `interface` sends to `group`, if it has one of that family.
    pub fn source_for(&self, interface: &NetDevice, group: IpAddr) -> Option<IpAddr> {
        if !has_tables_for(group) {
            return None;
        }
        let (net, device) = (self.as_raw(), interface.as_raw());
        // SAFETY: All are valid, the family has its tables, and every member of the union is plain bytes.
        let source: IpAddr = unsafe {
            match group {
                IpAddr::V4(_) => {
                    let scope = bindings::rt_scope_t_RT_SCOPE_LINK as i32;
                    bindings::inet_select_addr(device, 0, scope)
                        .to_ne_bytes()
                        .into()
                }
                IpAddr::V6(group) => {
                    let mut source = bindings::in6_addr::default();
                    bindings::ipv6_dev_get_saddr(net, device, &in6_addr(group), 0, &mut source);
                    source.in6_u.u6_addr8.into()
                }
            }
        };
        // IPv4 falls back on the addresses of other interfaces.
        let is_own =
            !source.is_unspecified() && self.device_with(source, interface.index()).is_some();
        is_own.then_some(source)
    }

    /// The ports that sockets are given when they ask for none.
    pub fn ephemeral_ports(&self) -> RangeInclusive<u16> {
        let (mut low, mut high) = (0, 0);
        // SAFETY: All three are valid.
        unsafe { bindings::accord_get_local_port_range(self.as_raw(), &mut low, &mut high) };
        low as u16..=high as u16
    }

    /// The interface with this index.
    pub fn device(&self, index: u32) -> Option<ARef<NetDevice>> {
        // SAFETY: The namespace is valid. The result is null, or comes with a reference.
        unsafe {
            NetDevice::adopt(bindings::dev_get_by_index(
                self.as_raw(),
                index.try_into().ok()?,
            ))
        }
    }

    /// The interface that has `address`, in any VRF. Unless `zone` is 0, it must have that index.
    pub fn device_with(&self, address: IpAddr, zone: u32) -> Option<ARef<NetDevice>> {
        if zone != 0 {
            return self.device(zone).filter(|it| it.has_address(address));
        }
        if !has_tables_for(address) {
            return None;
        }
        let _rcu = rcu::read_lock();
        // SAFETY: The arguments are valid, and the family has its tables. The result is null, or
        // valid under RCU.
        let mut found = unsafe {
            NetDevice::hold(match address {
                IpAddr::V4(address) => {
                    bindings::__ip_dev_find(self.as_raw(), address.to_bits().to_be(), false)
                }
                IpAddr::V6(address) => {
                    bindings::ipv6_dev_find(self.as_raw(), &in6_addr(address), ptr::null_mut())
                }
            })
        };
        // IPv6 has searched only the interfaces that are in no VRF.
        if found.is_none() && address.is_ipv6() {
            each_interface(Some(self), |it| {
                if found.is_none() && it.vrf() != 0 && it.has_address(address) {
                    found = Some(it.into());
                }
            });
        }
        found
    }
}

/// Whether the calling task has `CAP_NET_BIND_SERVICE` over the whole host.
pub fn may_bind_anything() -> bool {
    // SAFETY: The capability exists.
    unsafe { bindings::capable(bindings::CAP_NET_BIND_SERVICE as i32) }
}

/// With `ipv6.disable=1` the IPv6 tables are never allocated, and most lookups do not check.
pub fn has_tables_for(address: IpAddr) -> bool {
    // SAFETY: This reads a parameter that is fixed at boot.
    address.is_ipv4() || unsafe { bindings::accord_ipv6_mod_enabled() }
}

fn in6_addr(address: core::net::Ipv6Addr) -> bindings::in6_addr {
    let mut raw = bindings::in6_addr::default();
    raw.in6_u.u6_addr8 = address.octets();
    raw
}
