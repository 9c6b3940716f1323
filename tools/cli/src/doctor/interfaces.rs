// SPDX-License-Identifier: GPL-2.0 OR MIT

//! This namespace's interfaces and routes, as iproute2 tells them.

use ibaccord::{Error, ErrorKind, Result};
use serde_json::Value;
use std::net::IpAddr;
use std::{io, process::Command};

pub struct Interface {
    pub name: String,
    pub index: u32,
    pub is_infiniband: bool,
    /// Whether it has a carrier, and takes part in ARP.
    pub answers_arp: bool,
    pub hardware_address: String,
    pub bond: Option<String>,
    pub vrf: Option<String>,
    /// Each with the length of its prefix.
    pub addresses: Vec<(IpAddr, u32)>,
}

fn ip(arguments: &[&str]) -> Result<Vec<Value>> {
    let output = Command::new("ip").arg("-json").args(arguments).output();
    let output = output.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::from(error).with_cure("install iproute2"),
        _ => error.into(),
    });
    let output = output.map_err(|error| error.context("cannot run `ip`"))?;
    serde_json::from_slice(&output.stdout).map_err(|_| {
        let complaint = String::from_utf8_lossy(&output.stderr);
        let message = format!("`ip -json` failed: {:?}", complaint.trim());
        Error::new(ErrorKind::Other, message)
    })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn address(it: &Value) -> Option<(IpAddr, u32)> {
    let prefix = it["prefixlen"].as_u64()?.try_into().ok()?;
    Some((it["local"].as_str()?.parse().ok()?, prefix))
}

fn interface(it: &Value) -> Option<Interface> {
    let has = |flag: &str| items(&it["flags"]).any(|it| it == flag);
    let master = |kind: &str| {
        let name = it["master"].as_str().map(String::from);
        name.filter(|_| it["linkinfo"]["info_slave_kind"] == kind)
    };
    Some(Interface {
        name: it["ifname"].as_str()?.into(),
        index: it["ifindex"].as_u64()?.try_into().ok()?,
        is_infiniband: it["link_type"] == "infiniband",
        answers_arp: has("LOWER_UP") && has("BROADCAST") && !has("NOARP"),
        hardware_address: it["address"].as_str().unwrap_or_default().into(),
        bond: master("bond"),
        vrf: master("vrf"),
        addresses: items(&it["addr_info"]).filter_map(address).collect(),
    })
}

pub fn list() -> Result<Vec<Interface>> {
    let all = ip(&["-details", "address", "show"])?;
    Ok(all.iter().filter_map(interface).collect())
}

impl Interface {
    /// Whether the routing rules send what goes from `from` to `to` through it.
    pub fn carries(&self, from: IpAddr, to: IpAddr) -> bool {
        let (from, to) = (from.to_string(), to.to_string());
        let mut arguments = vec!["route", "get", &to, "from", &from];
        arguments.extend(self.vrf.iter().flat_map(|vrf| ["vrf", vrf]));
        ip(&arguments).is_ok_and(|routes| routes.iter().any(|it| it["dev"] == *self.name))
    }
}
