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

export! {
    fn ibaccord_ports(accord: *mut sys::ibaccord, ports: *mut ib_accord_port, room: usize) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, out) = unsafe { (Context::enter(accord)?, Out::list(ports, room)?) };
        Ok(out.fill(on!(context, it => it.query())?.ports.iter().map(Port::to_raw)))
    }

    fn ibaccord_gids(
        accord: *mut sys::ibaccord,
        device: u32,
        port_num: u8,
        gids: *mut sys::ibaccord_gid,
        room: usize,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, out) = unsafe { (Context::enter(accord)?, Out::list(gids, room)?) };
        Ok(out.fill(on!(context, it => it.port_at(device, port_num))?.gids()?.iter().map(gid)))
    }

    fn ibaccord_counters(accord: *mut sys::ibaccord, counters: *mut u64, room: usize) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, out) = unsafe { (Context::enter(accord)?, Out::list(counters, room)?) };
        Ok(out.fill(on!(context, it => it.query())?.counters.named().map(|(_, value)| value)))
    }

    fn ibaccord_objects(accord: *mut sys::ibaccord, objects: *mut ib_accord_info, room: usize) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, out) = unsafe { (Context::enter(accord)?, Out::list(objects, room)?) };
        Ok(out.fill(on!(context, it => it.objects())?.iter().map(|object| object.raw)))
    }

    fn ibaccord_monitor(accord: *mut sys::ibaccord) -> c_int {
        // SAFETY: By the header's contract.
        on!(unsafe { Context::enter(accord) }?, it => it.monitor()).map(|()| 0)
    }
}
