// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What `resolve` says: the chain from an address to a path, as far as it holds.

use super::{complain, merge, name, trouble, Report};
use ibaccord::{interface_name, Cause, GidType, Host, Path, Port};
use serde_json::{json, Value};

/// The stage of resolution that ends with this cause.
pub fn stage(cause: Option<Cause>) -> Option<&'static str> {
    Some(match cause? {
        Cause::NoRoute | Cause::NotLocal | Cause::NeedsZone | Cause::NoInterface => "route",
        Cause::NoDevice | Cause::DeviceRemoved => "device",
        Cause::NoGid => "gid",
        Cause::PortDown => "port",
        Cause::NoNeighbour => "neighbour",
        Cause::NoPath | Cause::NoSa => "path",
        _ => return None,
    })
}

pub fn gid_type(gid_type: GidType) -> &'static str {
    match gid_type {
        GidType::InfiniBand => "infiniband",
        GidType::RoceV1 => "roce_v1",
        GidType::RoceV2 => "roce_v2",
    }
}

/// An `ibv_rate`, in Gb/s.
fn gbps(rate: u8) -> Option<f64> {
    const RATES: [f64; 23] = [
        2.5, 10., 30., 5., 20., 40., 60., 80., 120., 14., 56., 112., 168., 25., 100., 200., 300.,
        28., 50., 400., 600., 800., 1200.,
    ];
    RATES.get(usize::from(rate).checked_sub(2)?).copied()
}

fn known(host: Host) -> Option<String> {
    (host != Host::Any).then(|| host.to_string())
}

fn fields(path: &Path, port: Option<&Port>, whole: bool) -> Value {
    let (qp, has_gid) = (&path.qp, path.gid_type.is_some());
    let routed = whole && path.gid_type == Some(GidType::InfiniBand);
    json!({
        "peer": path.peer.to_string(), "local": known(path.local), "is_local": path.is_local,
        "next_hop": known(path.next_hop), "netdev": interface_name(path.ifindex),
        "device": port.map(|port| &port.name), "port": path.port.map(|(_, port_num)| port_num),
        "sgid": has_gid.then(|| path.sgid().to_string()),
        "sgid_index": has_gid.then_some(qp.sgid_index), "gid_type": path.gid_type.map(gid_type),
        "dgid": (qp.dgid != [0; 16]).then(|| path.dgid().to_string()),
        "smac": path.smac.map(|mac| mac.to_string()), "dmac": path.dmac.map(|mac| mac.to_string()),
        "vlan": path.vlan, "hop_limit": whole.then_some(qp.hop_limit),
        "tos": whole.then_some(qp.traffic_class), "mtu": whole.then(|| path.mtu()),
        "pkey": whole.then_some(path.pkey), "sl": whole.then_some(qp.sl),
        "slid": routed.then_some(path.slid), "dlid": routed.then_some(qp.dlid),
        "rate": gbps(qp.static_rate).filter(|_| routed),
    })
}

/// A line for each stage that found something.
pub fn chain(path: &Path, port: Option<&Port>, whole: bool) -> Vec<(&'static str, String)> {
    let (qp, mut steps) = (&path.qp, Vec::new());
    if let Some(netdev) = interface_name(path.ifindex) {
        let from = known(path.local).map_or(String::new(), |local| format!("from {local} "));
        let way = match path.next_hop.ip() {
            _ if path.is_local => "to this host itself".into(),
            Some(hop) if Some(hop) != path.peer.ip() => format!("through the gateway {hop}"),
            _ => "with no gateway".into(),
        };
        steps.push(("route", format!("{from}on {netdev}, {way}")));
    }
    if let Some(port) = port {
        steps.push(("device", format!("{} port {}", port.name, port.port_num)));
    }
    if let Some(gid_type) = path.gid_type {
        let (sgid, index) = (path.sgid(), qp.sgid_index);
        steps.push(("gid", format!("{sgid}, index {index}, {gid_type}")));
    }
    let is_infiniband = path.gid_type == Some(GidType::InfiniBand);
    if let Some((smac, dmac)) = path.smac.zip(path.dmac) {
        let vlan = path
            .vlan
            .map_or("no VLAN".into(), |id| format!("VLAN {id}"));
        steps.push(("neighbour", format!("{dmac}, from {smac}, {vlan}")));
    } else if is_infiniband && qp.dgid != [0; 16] {
        steps.push(("neighbour", format!("has the GID {}", path.dgid())));
    }
    if whole && is_infiniband {
        let (slid, dlid, sl, pkey) = (path.slid, qp.dlid, qp.sl, path.pkey);
        let mut text = format!("LID {slid} to LID {dlid}, SL {sl}, P_Key {pkey:#06x}");
        text += &format!(", MTU {}", path.mtu());
        text.extend(gbps(qp.static_rate).map(|rate| format!(", {rate} Gb/s")));
        steps.push(("path", text));
    } else if whole {
        let (dgid, hops, mtu) = (path.dgid(), qp.hop_limit, path.mtu());
        steps.push(("path", format!("to {dgid}, hop limit {hops}, MTU {mtu}")));
    }
    steps
}

fn lines(path: &Path, steps: &[(&str, String)]) -> String {
    let steps = steps
        .iter()
        .map(|(stage, text)| format!("\n  {stage:<10} {text}"));
    format!("{}{}", path.peer, steps.collect::<String>())
}

pub fn resolved(report: Report, path: &Path, port: Option<&Port>) {
    let text = lines(path, &chain(path, port, true));
    report.event("resolved", fields(path, port, true), &text);
}

pub fn failed(report: Report, path: &Path, port: Option<&Port>) {
    let (error, stage) = (path.error(), stage(path.cause));
    let mut steps = chain(path, port, false);
    steps.push((stage.unwrap_or(""), format!("FAILED: {}", error.message())));
    steps.extend(error.cure().map(|cure| ("", cure.into())));
    let fields = fields(path, port, false);
    report.event(
        "failed",
        merge(fields, trouble(&error)),
        &lines(path, &steps),
    );
    complain(&format!("cannot resolve {}: {error}", path.peer));
}

pub fn stale(report: Report, path: &Path) {
    let text = format!("{}: {}", path.peer, path.error().message());
    let fields = json!({"peer": path.peer.to_string(), "cause": path.cause.map(name)});
    report.event("down", fields, &text);
}
