// SPDX-License-Identifier: GPL-2.0

//! Network interfaces.

use super::NamespaceId;
use crate::bindings;
use core::ptr::{self, NonNull};
use kernel::{
    sync::{
        aref::{ARef, AlwaysRefCounted},
        atomic::{atomic_load, Relaxed},
        rcu,
    },
    types::Opaque,
};

/// A link-layer address, padded with zeros to the longest there is.
pub type HardwareAddress = [u8; 32];

/// A network interface.
///
/// Removing it waits for every reference, so hold one only briefly. A reference is not `Send`,
/// which keeps it out of shared state.
///
/// # Invariants
///
/// It is held, or protected by RCU or the RTNL.
#[repr(transparent)]
pub struct NetDevice(Opaque<bindings::net_device>);

// SAFETY: An interface is freed only after its last `dev_put`.
unsafe impl AlwaysRefCounted for NetDevice {
    fn inc_ref(&self) {
        // SAFETY: By the invariant, its removal has not yet looked at the count for the last time.
        unsafe { bindings::accord_dev_hold(self.as_raw()) }
    }

    unsafe fn dec_ref(this: NonNull<Self>) {
        // SAFETY: The caller gives up a reference.
        unsafe { bindings::accord_dev_put(this.as_ptr().cast()) }
    }
}

impl NetDevice {
    /// # Safety
    ///
    /// `raw` must be held, or protected by RCU or the RTNL, during `'a`.
    pub(super) unsafe fn from_raw<'a>(raw: *mut bindings::net_device) -> &'a Self {
        // SAFETY: By the caller's promise. `Self` is transparent.
        unsafe { &*raw.cast() }
    }

    /// Takes over a reference.
    ///
    /// # Safety
    ///
    /// `raw` must be null, or come with a reference count.
    pub unsafe fn adopt(raw: *mut bindings::net_device) -> Option<ARef<Self>> {
        // SAFETY: By the caller's promise. `Self` is transparent.
        NonNull::new(raw).map(|raw| unsafe { ARef::from_raw(raw.cast()) })
    }

    /// Takes a new reference.
    ///
    /// # Safety
    ///
    /// `raw` must be null, or be held or protected by RCU.
    pub unsafe fn hold(raw: *mut bindings::net_device) -> Option<ARef<Self>> {
        // SAFETY: By the caller's promise. `Self` is transparent.
        unsafe { raw.cast::<Self>().as_ref() }.map(ARef::from)
    }

    /// The C structure.
    pub fn as_raw(&self) -> *mut bindings::net_device {
        self.0.get()
    }

    /// Its index.
    pub fn index(&self) -> u32 {
        // SAFETY: The interface is valid, and the field is written with `WRITE_ONCE`.
        unsafe { atomic_load(&raw mut (*self.as_raw()).ifindex, Relaxed) }.unsigned_abs()
    }

    /// Its MTU.
    pub fn mtu(&self) -> u32 {
        // SAFETY: The interface is valid, and the field is written with `WRITE_ONCE`.
        unsafe { atomic_load(&raw mut (*self.as_raw()).mtu, Relaxed) }
    }

    /// The namespace that it is in now.
    pub fn namespace(&self) -> NamespaceId {
        // SAFETY: The interface is valid.
        NamespaceId::of(unsafe { bindings::accord_dev_net(self.as_raw()) })
    }

    /// Whether it is up and has a carrier.
    pub fn is_usable(&self) -> bool {
        // SAFETY: The interface is valid.
        unsafe { bindings::accord_netif_usable(self.as_raw()) }
    }

    /// Its VLAN id, if it is a VLAN interface.
    pub fn vlan(&self) -> Option<u16> {
        let raw = self.as_raw();
        // SAFETY: The interface is valid, and only a VLAN is asked for its id.
        unsafe { bindings::accord_is_vlan_dev(raw).then(|| bindings::accord_vlan_id(raw)) }
    }

    /// Whether it is IPoIB, or a bond of such interfaces.
    pub fn is_infiniband(&self) -> bool {
        // SAFETY: The interface is valid.
        let kind = unsafe { (&raw const (*self.as_raw()).type_).read_volatile() };
        u32::from(kind) == bindings::ARPHRD_INFINIBAND
    }

    /// Its link-layer address. One that is being changed may be read half old and half new.
    pub fn address(&self) -> HardwareAddress {
        // SAFETY: The interface is valid, and its address is always of the longest length.
        unsafe {
            (*self.as_raw())
                .dev_addr
                .cast::<HardwareAddress>()
                .read_volatile()
        }
    }

    /// Its link-layer broadcast address.
    pub fn broadcast(&self) -> HardwareAddress {
        // SAFETY: The interface is valid.
        unsafe { (&raw const (*self.as_raw()).broadcast).read_volatile() }
    }

    /// Whether it is `lower`, or is stacked on it as a VLAN or a bond is.
    pub fn rests_on(&self, lower: &Self) -> bool {
        let _rcu = rcu::read_lock();
        // SAFETY: Both are valid, and RCU is held.
        let is_upper =
            unsafe { bindings::netdev_has_upper_dev_all_rcu(lower.as_raw(), self.as_raw()) };
        is_upper || self == lower
    }

    /// The interfaces directly under it, such as a bond's members.
    pub fn lowers(&self) -> impl Iterator<Item = ARef<Self>> + '_ {
        (0..).map_while(|nth| {
            let _rcu = rcu::read_lock();
            // SAFETY: The interface is valid, and RCU is held. The result is null, or valid under it.
            unsafe { Self::hold(bindings::accord_lower_dev_rcu(self.as_raw(), nth)) }
        })
    }

    /// Whether it was made on top of another, as an IPoIB child is.
    pub fn is_child(&self) -> bool {
        // SAFETY: The interface is valid.
        unsafe { bindings::dev_get_iflink(self.as_raw()) }.unsigned_abs() != self.index()
    }

    /// The index of its VRF, or 0.
    pub fn vrf(&self) -> u32 {
        // SAFETY: The interface is valid.
        unsafe { bindings::accord_l3mdev_master_ifindex(self.as_raw()) }.unsigned_abs()
    }

    /// The service level that rdma_cm gives to RoCE traffic with this TOS.
    ///
    /// It comes from a VLAN, or else from the first interface below, if there is one. The map of
    /// traffic classes of a VLAN's real interface goes before the VLAN's own egress map.
    pub fn priority_of(&self, tos: u8) -> u8 {
        let lower = self.lowers().next().filter(|_| self.vlan().is_none());
        let raw = lower.as_deref().unwrap_or(self).as_raw();
        let _rcu = rcu::read_lock();
        // SAFETY: The interface is valid. Only a VLAN is asked for its map and for its real
        // interface, which it holds.
        unsafe {
            let priority = bindings::accord_tos2priority(tos).into();
            let is_vlan = bindings::accord_is_vlan_dev(raw);
            let real = if is_vlan {
                bindings::vlan_dev_real_dev(raw)
            } else {
                raw
            };
            if bindings::accord_get_num_tc(real) != 0 {
                bindings::accord_get_prio_tc_map(real, priority) as u8
            } else if is_vlan {
                let mask = bindings::accord_vlan_egress_qos_mask(raw, priority);
                (mask >> bindings::VLAN_PRIO_SHIFT) as u8
            } else {
                0
            }
        }
    }
}

impl PartialEq for NetDevice {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self, other)
    }
}
