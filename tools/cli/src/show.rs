// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `ibaccord show`.

use crate::report::Report;
use ibaccord::{Link, Result};
use serde_json::{json, Value};

fn row([name, port, link, state, mtu, guid, netdev]: [&str; 7]) -> String {
    format!("{name:<12} {port:>4}  {link:<10}  {state:<6} {mtu:>5}  {guid:<19}  {netdev}")
}

pub fn run(report: Report) -> Result<bool> {
    let status = ibaccord::query()?;
    let mut heading = format!("ib_accord, ABI {}\n", status.version);
    if !status.ports.is_empty() {
        heading += "\n";
        heading += &row(["DEVICE", "PORT", "LINK", "STATE", "MTU", "GUID", "NETDEV"]);
    }
    report.print(json!({"type": "module", "abi": status.version}), &heading);

    for port in &status.ports {
        let link = match port.link {
            Link::InfiniBand => "infiniband",
            Link::Ethernet => "ethernet",
        };
        let (state, guid, netdev) = (port.state_name(), port.guid.to_string(), port.netdev());
        let text = row([
            &port.name,
            &port.port_num.to_string(),
            link,
            state,
            &port.mtu.to_string(),
            &guid,
            netdev.as_deref().unwrap_or("-"),
        ]);
        let object = json!({
            "type": "port", "device": port.name, "port": port.port_num, "link": link,
            "state": state, "mtu": port.mtu, "guid": guid, "netdev": netdev,
        });
        report.print(object, &text);
    }
    if status.ports.is_empty() {
        report.no_device();
    }

    let mut object = json!({"type": "counters"});
    let mut text = String::new();
    for (name, value) in status.counters.named() {
        object[name] = Value::from(value);
        text += &format!("\n{:<12} {value:>10}", name.replace('_', " "));
    }
    report.print(object, &text);
    Ok(true)
}
