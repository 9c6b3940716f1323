// SPDX-License-Identifier: GPL-2.0

//! GIDs, and the entries of a port's GID table.

use crate::{bindings, Device, Port};
use core::{
    cmp::Ordering,
    net::{IpAddr, Ipv6Addr},
    ptr::NonNull,
};
use kernel::{
    error::from_err_ptr,
    sync::{aref::ARef, rcu},
};
use kext::net::{HardwareAddress, NetDevice};

/// A GID, as on the wire.
#[derive(Clone, Copy, Default, Eq, PartialEq)]
pub struct Gid(pub [u8; 16]);

/// The order of the bytes, without a call to `memcmp`.
impl Ord for Gid {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        u128::from_be_bytes(self.0).cmp(&u128::from_be_bytes(other.0))
    }
}

impl PartialOrd for Gid {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Gid {
    /// The GID in an IPoIB link-layer address, after its flags and QPN.
    pub fn of_ipoib(address: &HardwareAddress) -> Self {
        Self(core::array::from_fn(|byte| address[4 + byte]))
    }

    /// The IP address that a RoCE GID stands for.
    pub fn to_ip(self) -> IpAddr {
        Ipv6Addr::from(self.0).to_canonical()
    }

    pub(crate) fn from_raw(raw: &bindings::ib_gid) -> Self {
        // SAFETY: Every member of the union is plain bytes.
        Self(unsafe { raw.raw })
    }

    pub(crate) fn into_raw(self) -> bindings::ib_gid {
        bindings::ib_gid { raw: self.0 }
    }
}

/// The RoCE GID of an address.
impl From<IpAddr> for Gid {
    fn from(address: IpAddr) -> Self {
        Self(match address {
            IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
            IpAddr::V6(address) => address.octets(),
        })
    }
}

/// How RoCE packets are framed.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum RoceVersion {
    /// Directly on Ethernet.
    V1,
    /// In UDP.
    V2,
}

impl RoceVersion {
    pub(crate) fn of(kind: bindings::ib_gid_type) -> Option<Self> {
        match kind {
            bindings::ib_gid_type_IB_GID_TYPE_ROCE => Some(Self::V1),
            bindings::ib_gid_type_IB_GID_TYPE_ROCE_UDP_ENCAP => Some(Self::V2),
            _ => None,
        }
    }
}

/// An entry of a GID table. Its index is not reused while this exists.
///
/// # Invariants
///
/// It owns a reference count of `raw`, which is an entry of `device`.
pub struct GidAttr {
    raw: NonNull<bindings::ib_gid_attr>,
    device: ARef<Device>,
}

// SAFETY: Any thread may drop a reference.
unsafe impl Send for GidAttr {}
// SAFETY: The fields that are read here never change.
unsafe impl Sync for GidAttr {}

impl GidAttr {
    /// # Safety
    ///
    /// `raw` must be null, an error, or an entry of `device` that comes with a reference count.
    pub(crate) unsafe fn adopt(device: &Device, raw: *const bindings::ib_gid_attr) -> Option<Self> {
        Some(Self {
            raw: NonNull::new(from_err_ptr(raw.cast_mut()).ok()?)?,
            device: device.into(),
        })
    }

    /// # Safety
    ///
    /// `raw` must be null, or an entry of `device` that somebody holds.
    pub(crate) unsafe fn hold(device: &Device, raw: *const bindings::ib_gid_attr) -> Option<Self> {
        if raw.is_null() {
            return None;
        }
        // SAFETY: By the caller's promise.
        unsafe {
            bindings::rdma_hold_gid_attr(raw);
            Self::adopt(device, raw)
        }
    }

    pub(crate) fn as_raw(&self) -> *const bindings::ib_gid_attr {
        self.raw.as_ptr()
    }

    /// The GID.
    pub fn gid(&self) -> Gid {
        // SAFETY: The entry is valid, and this does not change.
        Gid::from_raw(unsafe { &(*self.as_raw()).gid })
    }

    /// Its index in the table.
    pub fn index(&self) -> u16 {
        // SAFETY: The entry is valid, and this does not change.
        unsafe { (*self.as_raw()).index }
    }

    /// `None` on InfiniBand.
    pub fn roce_version(&self) -> Option<RoceVersion> {
        // SAFETY: The entry is valid, and this does not change.
        RoceVersion::of(unsafe { (*self.as_raw()).gid_type })
    }

    /// Whether packets can leave from it.
    ///
    /// On RoCE its own interface decides: a card that bonds its ports still sends when the
    /// interface by which the core knows the port has lost its carrier.
    pub fn is_usable(&self) -> bool {
        match self.port() {
            port if port.is_roce() => self.interface().is_some_and(|it| it.is_usable()),
            port => port.is_active(),
        }
    }

    /// The port whose table it is in.
    pub fn port(&self) -> Port<'_> {
        // SAFETY: The entry is valid, and is of a port of this device.
        unsafe { Port::new_unchecked(&self.device, (*self.as_raw()).port_num) }
    }

    /// The interface of a RoCE GID, unless the address has been removed.
    pub fn interface(&self) -> Option<ARef<NetDevice>> {
        let _rcu = rcu::read_lock();
        // SAFETY: The entry is valid. The result is an error, or valid under RCU.
        unsafe {
            NetDevice::hold(
                from_err_ptr(bindings::rdma_read_gid_attr_ndev_rcu(self.as_raw())).ok()?,
            )
        }
    }
}

impl Clone for GidAttr {
    fn clone(&self) -> Self {
        // SAFETY: We hold the entry.
        unsafe { bindings::rdma_hold_gid_attr(self.as_raw()) };
        // INVARIANT: The clone owns the count that was just taken.
        Self {
            raw: self.raw,
            device: self.device.clone(),
        }
    }
}

impl Drop for GidAttr {
    fn drop(&mut self) {
        // SAFETY: We own a reference.
        unsafe { bindings::rdma_put_gid_attr(self.as_raw()) }
    }
}
