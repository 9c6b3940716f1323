// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ports of RDMA devices.

use crate::addr::interface_name;
use crate::error::Result;
use crate::sys::verbs::{gid_table, GidEntry};
use accord_abi::uapi::{self, ib_accord_port};
use std::{ffi::CStr, fmt};

/// The GUID of a channel adapter. Of two that call each other, the larger stays active.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Guid(pub u64);

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d] = [48, 32, 16, 0].map(|shift| (self.0 >> shift) as u16);
        write!(f, "{a:04x}:{b:04x}:{c:04x}:{d:04x}")
    }
}

/// A port's link layer.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Link {
    /// InfiniBand.
    InfiniBand,
    /// RoCE.
    Ethernet,
}

impl Link {
    /// As `enum ib_accord_link`.
    pub fn to_raw(self) -> u8 {
        match self {
            Self::InfiniBand => uapi::LINK_INFINIBAND,
            Self::Ethernet => uapi::LINK_ETHERNET,
        }
    }

    pub(crate) fn from_raw(raw: u8) -> Self {
        match raw {
            uapi::LINK_INFINIBAND => Self::InfiniBand,
            _ => Self::Ethernet,
        }
    }
}

/// A port of an RDMA device.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Port {
    /// The device's name, as from `ibv_get_device_name`.
    pub name: String,
    /// The device's index, as from `ibv_get_device_index`.
    pub device: u32,
    /// The port's number, from 1.
    pub port_num: u8,
    /// The device's GUID.
    pub guid: Guid,
    /// The link layer.
    pub link: Link,
    /// An `ibv_port_state`.
    pub state: u8,
    /// The active MTU, in bytes.
    pub mtu: u16,
    /// The index of its Ethernet interface in this namespace, or 0.
    pub ifindex: u32,
    /// Its LID, on InfiniBand.
    pub lid: u16,
    /// Whether its QPs can serve an RDMA FLUSH.
    pub can_flush: bool,
}

impl Port {
    /// The name of its Ethernet interface in this namespace.
    pub fn netdev(&self) -> Option<String> {
        interface_name(self.ifindex)
    }

    /// The entries of its GID table that are in use. This opens the device for a moment.
    pub fn gids(&self) -> Result<Vec<GidEntry>> {
        let table = gid_table(&self.name, self.port_num, self.link == Link::Ethernet);
        table.map_err(|e| e.context(format_args!("cannot list {}'s GIDs", self.name)))
    }

    /// `state` in a word.
    pub fn state_name(&self) -> &'static str {
        match self.state {
            1 => "down",
            2 => "init",
            3 => "armed",
            4 => "active",
            _ => "unknown",
        }
    }

    /// As the ABI has it.
    pub fn to_raw(&self) -> ib_accord_port {
        let mut name = [0; 64];
        let len = self.name.len().min(name.len() - 1);
        name[..len].copy_from_slice(&self.name.as_bytes()[..len]);
        ib_accord_port {
            node_guid: self.guid.0,
            device: self.device,
            port_num: self.port_num.into(),
            ifindex: self.ifindex,
            mtu: self.mtu,
            link: self.link.to_raw(),
            state: self.state,
            name,
            flags: uapi::PORT_F_FLUSH * u32::from(self.can_flush),
            lid: self.lid,
            reserved: 0,
        }
    }

    pub(super) fn from_raw(raw: ib_accord_port) -> Self {
        let name = CStr::from_bytes_until_nul(&raw.name).unwrap_or_default();
        Self {
            name: name.to_string_lossy().into_owned(),
            device: raw.device,
            port_num: raw.port_num as u8,
            guid: Guid(raw.node_guid),
            link: Link::from_raw(raw.link),
            state: raw.state,
            mtu: raw.mtu,
            ifindex: raw.ifindex,
            lid: raw.lid,
            can_flush: raw.flags & uapi::PORT_F_FLUSH != 0,
        }
    }
}
