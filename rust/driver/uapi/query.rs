// SPDX-License-Identifier: GPL-2.0

//! `MODULE_QUERY`.

use crate::{
    api::Cause, counters, device::Devices, monitor::Viewer, ops::Core, util::alloc::no_memory,
};
use accord_abi as abi;
use accord_abi::{uapi, Call, Memory};
use kernel::prelude::{IntoBytes, KVVec, GFP_KERNEL, GFP_KERNEL_ACCOUNT};
use kext::net::Namespace;
use rdma::{Mtu, Port};

#[inline(never)]
pub(crate) fn query(
    core: &Core,
    call: &Call<'_, impl Memory>,
    probe: bool,
) -> Result<(), abi::Error> {
    call.set_number(uapi::ATTR_OUT_VERSION, uapi::ABI_VERSION.into())?;
    if let Some(room) = call.room(uapi::ATTR_OUT_COUNTERS) {
        let counters = counters::read();
        let fitting = counters.get(..room / size_of::<u64>()).unwrap_or(&counters);
        call.set_bytes(uapi::ATTR_OUT_COUNTERS, fitting.as_bytes())?;
    }
    if call.room(uapi::ATTR_OUT_PORTS).is_some() {
        // No device is held during the copy, which user space can make as slow as it likes.
        let ports = ports(&core.shared.devices)?;
        call.set_array(uapi::ATTR_OUT_PORTS, uapi::ATTR_PORT_STRIDE, &ports)?;
    }
    if call.room(uapi::ATTR_OUT_OBJECTS).is_some() {
        let viewer = Viewer::current()?;
        let objects =
            gather(|add| core.describe(&viewer, |info, owner| add(abi::encode_info(info, owner))))?;
        call.set_array(uapi::ATTR_OUT_OBJECTS, uapi::ATTR_OBJECT_STRIDE, &objects)?;
    }
    if call.room(uapi::ATTR_OUT_HISTORY).is_some() {
        let (viewer, history) = (Viewer::current()?, &core.shared.history);
        let records = gather(|add| {
            history.each(&viewer, |record, owner| {
                add(abi::encode_record(record, owner))
            })
        })?;
        call.set_array(uapi::ATTR_OUT_HISTORY, uapi::ATTR_RECORD_STRIDE, &records)?;
    }
    if call.room(uapi::ATTR_OUT_PEERS).is_some() {
        let seen = core
            .shared
            .peers
            .list(&Viewer::current()?, probe)
            .map_err(no_memory)?;
        let peers = gather(|add| seen.values().map(abi::encode_peer).for_each(add))?;
        call.set_array(uapi::ATTR_OUT_PEERS, uapi::ATTR_PEER_STRIDE, &peers)?;
    }
    if call.room(uapi::ATTR_OUT_METRICS).is_some() {
        call.set_array(
            uapi::ATTR_OUT_METRICS,
            uapi::ATTR_METRIC_STRIDE,
            &metrics(core)?,
        )?;
    }
    Ok(())
}

/// All that `walk` adds.
#[inline(never)]
fn gather<T>(walk: impl FnOnce(&mut dyn FnMut(T))) -> Result<KVVec<T>, Cause> {
    let (mut all, mut outcome) = (KVVec::new(), Ok(()));
    walk(&mut |it| outcome = outcome.and_then(|()| all.push(it, GFP_KERNEL_ACCOUNT)));
    outcome.map(|()| all).map_err(no_memory)
}

fn metrics(core: &Core) -> Result<KVVec<uapi::ib_accord_metric>, Cause> {
    let (namespace, shared) = (Namespace::current().ok_or(Cause::NotLocal)?, &core.shared);
    let is_visible = |device| {
        shared
            .devices
            .get(device)
            .is_some_and(|it| it.ib.is_visible_in(&namespace))
    };
    gather(|add| {
        counters::each_metric(|metric, value| add(abi::encode_metric(metric, value)));
        for (port, metric, value) in shared.port_counters.iter() {
            if port.num == 0 || is_visible(port.device) {
                add(abi::encode_metric(metric, value));
            }
        }
    })
}

fn ports(devices: &Devices) -> Result<KVVec<uapi::ib_accord_port>, Cause> {
    let namespace = Namespace::current().ok_or(Cause::NotLocal)?;
    let mut ports = KVVec::new();
    for device in devices.visible_in(&namespace) {
        for port in device.ib.ports() {
            ports
                .push(describe(port, &namespace), GFP_KERNEL)
                .map_err(no_memory)?;
        }
    }
    Ok(ports)
}

fn describe(port: Port<'_>, namespace: &Namespace) -> uapi::ib_accord_port {
    let status = port.query().ok();
    let interface = port
        .ethernet()
        .filter(|interface| interface.namespace() == namespace.id());
    uapi::ib_accord_port {
        node_guid: port.device().node_guid(),
        device: port.device().index(),
        port_num: port.number(),
        ifindex: interface.map_or(0, |interface| interface.index()),
        mtu: status
            .as_ref()
            .and_then(|status| status.mtu)
            .map_or(0, Mtu::bytes),
        link: if port.is_roce() {
            uapi::LINK_ETHERNET
        } else {
            uapi::LINK_INFINIBAND
        },
        state: status.as_ref().map_or(0, |status| status.state),
        name: port.device().name(),
        flags: uapi::PORT_F_FLUSH * u32::from(port.device().can_flush()),
        lid: status.map_or(0, |status| status.lid),
        reserved: 0,
    }
}
