// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A port's GID table.

use super::object::open_device;
use super::qp::check;
use crate::{addr::Gid, error::Result, ffi};
use std::{fmt, fs, mem};

/// What goes on the wire under a GID.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum GidType {
    /// InfiniBand.
    InfiniBand,
    /// An Ethernet frame with a GRH.
    RoceV1,
    /// UDP.
    RoceV2,
}

impl fmt::Display for GidType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::InfiniBand => "InfiniBand",
            Self::RoceV1 => "RoCE v1",
            Self::RoceV2 => "RoCE v2",
        })
    }
}

/// An entry of a GID table.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct GidEntry {
    /// What `sgid_index` would name it by.
    pub index: u32,
    /// The GID.
    pub gid: Gid,
    /// Its type.
    pub gid_type: GidType,
    /// On RoCE, its interface, which may be in another network namespace.
    pub netdev: Option<String>,
}

impl GidEntry {
    fn new(name: &str, entry: &ffi::ibv_gid_entry, is_roce: bool) -> Self {
        let (port_num, index) = (entry.port_num, entry.gid_index);
        // The entry's own interface index would mean nothing outside that interface's namespace.
        let path = format!("/sys/class/infiniband/{name}/ports/{port_num}/gid_attrs/ndevs/{index}");
        let netdev = is_roce.then(|| fs::read_to_string(path).ok());
        Self {
            index,
            // SAFETY: Any 16 bytes are a GID.
            gid: Gid(unsafe { entry.gid.raw }),
            gid_type: match entry.gid_type {
                ffi::IBV_GID_TYPE_ROCE_V1 => GidType::RoceV1,
                ffi::IBV_GID_TYPE_ROCE_V2 => GidType::RoceV2,
                _ => GidType::InfiniBand,
            },
            netdev: netdev.flatten().map(|name| name.trim_end().into()),
        }
    }
}

/// The entries of one port that are in use.
pub(crate) fn gid_table(device: &str, port_num: u8, is_roce: bool) -> Result<Vec<GidEntry>> {
    /// uverbs takes a buffer of under 64 KiB.
    const ROOM: usize = u16::MAX as usize / size_of::<ffi::ibv_gid_entry>();

    let context = open_device(device)?;
    // SAFETY: An entry holds only numbers.
    let mut table: Vec<_> = (0..ROOM).map(|_| unsafe { mem::zeroed() }).collect();
    // SAFETY: The context is valid, and `table` has `ROOM` entries.
    let count = unsafe { ffi::ibv_query_gid_table(context.as_ptr(), table.as_mut_ptr(), ROOM, 0) };
    check(count.min(0) as i32)?;
    table.truncate(count as usize);
    table.retain(|entry| entry.port_num == port_num.into());
    Ok(table
        .iter()
        .map(|entry| GidEntry::new(device, entry, is_roce))
        .collect())
}
