// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What `join` and `send` say.

use super::{hex, merge, name, trouble, Report};
use ibaccord::udp::{self, Udp};
use ibaccord::{interface_name, Ipoib, Link, Membership, Packet, Port, Qpn};
use serde_json::{json, Value};

pub fn ipoib_fields(ipoib: Ipoib) -> Value {
    json!({
        "attached": ipoib.attached, "shared": ipoib.shared, "excluded": ipoib.excluded,
        "socket": ipoib.socket, "alias": ipoib.alias, "umcast": ipoib.umcast,
    })
}

fn fields(now: &Membership) -> Value {
    json!({
        "group": now.addr.to_string(), "netdev": interface_name(now.ifindex),
        "mgid": now.mgid().to_string(), "mlid": now.mlid(), "qkey": now.qp.qkey,
        "ipoib": (now.link == Link::InfiniBand).then(|| ipoib_fields(now.ipoib)),
        "local": now.local.ip(), "cause": now.cause.map(name),
    })
}

pub fn joined(report: Report, event: &str, now: &Membership, port: Option<Port>, qpn: Option<Qpn>) {
    let device = port.map(|port| port.name);
    let mut text = format!(
        "{event}: {} on {} ({}), MGID {}",
        now.addr,
        interface_name(now.ifindex).unwrap_or_default(),
        device.as_deref().unwrap_or("a removed device"),
        now.mgid(),
    );
    let is_infiniband = now.link == Link::InfiniBand;
    text.extend(is_infiniband.then(|| format!(", MLID {:#x}", now.mlid())));
    text += &format!(", Q_Key {:#x}, MTU {}; ", now.qp.qkey, now.mtu());
    text += &qpn.map_or("no QP is attached".into(), |qpn| {
        format!("QP {qpn} is attached")
    });
    text.extend(is_infiniband.then(|| format!("; IPoIB is {}", now.ipoib)));
    let more = json!({
        "device": device, "port": now.port_num, "qpn": qpn.map(|qpn| qpn.0), "mtu": now.mtu(),
        "sl": now.qp.sl, "tos": now.qp.traffic_class,
    });
    report.event(event, merge(fields(now), more), &text);
}

pub fn lost(report: Report, now: &Membership) {
    let error = now.error();
    let text = format!("lost: {}: {}; rejoining", now.addr, error.message());
    report.event("lost", merge(fields(now), trouble(&error)), &text);
}

pub fn ipoib(report: Report, now: &Membership) {
    if !report.json || report.verbose {
        let text = format!("ipoib: {}: IPoIB is {}", now.addr, now.ipoib);
        report.event("ipoib", fields(now), &text);
    }
}

pub fn changed(report: Report, now: &Membership) {
    let local = now
        .local
        .ip()
        .map_or("no address".into(), |addr| format!("the address {addr}"));
    let text = format!("changed: {}: the interface has {local} now", now.addr);
    report.event("changed", fields(now), &text);
}

pub fn ended(report: Report, last: &Membership, had_joined: bool) {
    let (error, group) = (last.error(), last.addr);
    let (event, text) = match had_joined {
        true => ("down", format!("the membership of {group} ended: {error}")),
        false => ("failed", format!("cannot join {group}: {error}")),
    };
    report.bad_event(event, merge(fields(last), trouble(&error)), &text);
}

pub fn message(report: Report, membership: &Membership, packet: &Packet) {
    let is_ipoibs = membership.link == Link::InfiniBand && membership.addr.ip().is_some();
    let udp = udp::unframe(&packet.data).filter(|_| is_ipoibs);
    let data = udp.map_or(&packet.data[..], |udp| udp.data);
    let from = match (udp, membership.link) {
        (Some(udp), _) => udp.from.to_string(),
        (None, Link::Ethernet) => std::net::IpAddr::from(packet.sgid.0)
            .to_canonical()
            .to_string(),
        (None, Link::InfiniBand) => format!("gid:{}", packet.sgid),
    };
    let (group, length, text) = (membership.addr, data.len(), String::from_utf8_lossy(data));
    if !report.json {
        let to = udp.map_or(group.to_string(), |udp| udp.to.to_string());
        let text = format!("message: {length} bytes from {from} to {to}: {text:?}");
        return report.print(Value::Null, &text);
    }
    let fields = json!({
        "group": group.to_string(), "from": from, "to": udp.map(|udp| udp.to), "udp": udp.is_some(),
        "sgid": packet.sgid.to_string(), "src_qpn": packet.src_qpn.0,
        "length": length, "data": text, "data_hex": hex(data),
    });
    report.event("message", fields, "");
}

pub fn sent(report: Report, membership: &Membership, count: u64, udp: Option<Udp<'_>>) {
    let (group, noun) = (
        membership.addr,
        if count == 1 { "datagram" } else { "datagrams" },
    );
    let text = match udp {
        Some(udp) => format!("sent: {count} UDP {noun} from {} to {}", udp.from, udp.to),
        None => format!("sent: {count} {noun} to {group}"),
    };
    let fields = json!({"group": group.to_string(), "count": count, "udp": udp.is_some()});
    report.event("sent", fields, &text);
}
