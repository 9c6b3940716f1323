// SPDX-License-Identifier: GPL-2.0

//! An endpoint's hold on a port of rdma_cm's.
//!
//! rdma_cm ties a port on an address to that address's device. An endpoint outlasts both, so it
//! takes the port again when they change. While it has no device, it holds all addresses if it can.

use crate::{
    api::{request::Sharing, Addr, Host},
    device::Devices,
};
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use kernel::prelude::*;
use kext::net::Namespace;
use rdma::{IpPort, IpPortParam};

pub(super) struct Reservation {
    host: Host,
    /// For the wildcard.
    param: IpPortParam,
    held: Option<IpPort>,
    /// Whether that is on the address, and not in place of it.
    is_exact: bool,
    is_due: bool,
}

impl Reservation {
    /// Takes a port of a port space, or a free one if that is 0.
    pub(super) fn new(
        devices: &Devices,
        namespace: &Namespace,
        (space, Addr { host, port }): (u16, Addr),
        sharing: &Sharing,
    ) -> Result<Self> {
        let any: IpAddr = match sharing.ipv4_only {
            true => Ipv4Addr::UNSPECIFIED.into(),
            false => Ipv6Addr::UNSPECIFIED.into(),
        };
        let peer = sharing.peer.and_then(|peer| match peer.host {
            Host::Ip { addr, .. } => Some(SocketAddr::new(addr, peer.port.try_into().ok()?)),
            _ => None,
        });
        let mut it = Self {
            host,
            param: IpPortParam {
                space,
                local: SocketAddr::new(any, port.try_into()?),
                interface: 0,
                reuse_addr: sharing.reuse_addr,
                af_only: sharing.ipv4_only || sharing.ipv6_only,
                peer,
            },
            held: None,
            is_exact: false,
            is_due: false,
        };
        it.take(devices, namespace).map(|()| it)
    }

    fn take(&mut self, devices: &Devices, namespace: &Namespace) -> Result {
        let exact = self.on_address(devices, namespace);
        self.is_exact = exact.is_some();
        let held = exact.map_or_else(|| IpPort::reserve(namespace, &self.param), Ok)?;
        self.param.local.set_port(held.number());
        self.held = Some(held);
        Ok(())
    }

    /// Fails too if rdma_cm picks a device of whose removal we would not hear.
    fn on_address(&self, devices: &Devices, namespace: &Namespace) -> Option<IpPort> {
        let Host::Ip { addr, zone } = self.host else {
            return None;
        };
        let param = IpPortParam {
            local: SocketAddr::new(addr, self.param.local.port()),
            interface: namespace.device_with(addr, zone)?.index(),
            ..self.param
        };
        let held = IpPort::reserve(namespace, &param).ok()?;
        let is_known = devices.iter().any(|device| held.holds(&device.ib));
        is_known.then_some(held)
    }

    pub(super) fn port(&self) -> u32 {
        self.param.local.port().into()
    }

    pub(super) fn holds(&self, device: &rdma::Device) -> bool {
        self.held.as_ref().is_some_and(|it| it.holds(device))
    }

    /// Notes that the address has a GID, and whether that is the one that it had.
    pub(super) fn follow(&mut self, is_same: bool) {
        self.is_due = !is_same || !self.is_exact;
    }

    pub(super) fn is_due(&self) -> bool {
        self.is_due
    }

    pub(super) fn is_lacking(&self) -> bool {
        self.held.is_none()
    }

    /// If somebody else has the port by then, that one's listener and ours exclude each other.
    pub(super) fn renew(&mut self, devices: &Devices, namespace: &Namespace) {
        (self.held, self.is_due) = (None, false);
        let _ = self.take(devices, namespace);
    }
}
