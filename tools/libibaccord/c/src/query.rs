// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Diagnosis.

use crate::context::Context;
use crate::edge::Out;
use crate::{event, sys};
use ibaccord::uapi::{ib_accord_info, ib_accord_port};
use ibaccord::{GidEntry, Port};
use std::ffi::{c_char, c_int};

fn gid(entry: &GidEntry) -> sys::ibaccord_gid {
    let mut netdev = [0; 16];
    let name = entry.netdev.as_deref().unwrap_or_default().bytes();
    for (place, byte) in netdev[..15].iter_mut().zip(name) {
        *place = byte as c_char;
    }
    sys::ibaccord_gid {
        gid: entry.gid.0,
        netdev,
        index: entry.index,
        type_: event::gid_type(entry.gid_type).into(),
    }
}

/// The sizes of the items in release 1.0, whose functions are not told the caller's.
const FIRST_PORT: usize = 96;
const FIRST_GID: usize = 40;
const FIRST_INFO: usize = 176;

export! {
    fn ibaccord_ports_sized(
        accord: *mut sys::ibaccord,
        ports: *mut ib_accord_port,
        room: usize,
        size: usize,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, out) = unsafe { (Context::enter(accord)?, Out::sized(ports, room, size)?) };
        Ok(out.fill(on!(context, it => it.query())?.ports.iter().map(Port::to_raw)))
    }

    fn ibaccord_ports(accord: *mut sys::ibaccord, ports: *mut ib_accord_port, room: usize) -> c_int {
        // SAFETY: By the header's contract.
        Ok(unsafe { ibaccord_ports_sized(accord, ports, room, FIRST_PORT) })
    }

    fn ibaccord_gids_sized(
        accord: *mut sys::ibaccord,
        device: u32,
        port_num: u8,
        gids: *mut sys::ibaccord_gid,
        room: usize,
        size: usize,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, out) = unsafe { (Context::enter(accord)?, Out::sized(gids, room, size)?) };
        Ok(out.fill(on!(context, it => it.port_at(device, port_num))?.gids()?.iter().map(gid)))
    }

    fn ibaccord_gids(
        accord: *mut sys::ibaccord,
        device: u32,
        port_num: u8,
        gids: *mut sys::ibaccord_gid,
        room: usize,
    ) -> c_int {
        // SAFETY: By the header's contract.
        Ok(unsafe { ibaccord_gids_sized(accord, device, port_num, gids, room, FIRST_GID) })
    }

    fn ibaccord_counters(accord: *mut sys::ibaccord, counters: *mut u64, room: usize) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, out) = unsafe { (Context::enter(accord)?, Out::list(counters, room)?) };
        Ok(out.fill(on!(context, it => it.query())?.counters.named().map(|(_, value)| value)))
    }

    fn ibaccord_objects_sized(
        accord: *mut sys::ibaccord,
        objects: *mut ib_accord_info,
        room: usize,
        size: usize,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, out) = unsafe { (Context::enter(accord)?, Out::sized(objects, room, size)?) };
        Ok(out.fill(on!(context, it => it.objects())?.iter().map(|object| object.raw)))
    }

    fn ibaccord_objects(accord: *mut sys::ibaccord, objects: *mut ib_accord_info, room: usize) -> c_int {
        // SAFETY: By the header's contract.
        Ok(unsafe { ibaccord_objects_sized(accord, objects, room, FIRST_INFO) })
    }

    fn ibaccord_monitor(accord: *mut sys::ibaccord) -> c_int {
        // SAFETY: By the header's contract.
        on!(unsafe { Context::enter(accord) }?, it => it.monitor()).map(|()| 0)
    }
}
