// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The findings about RDMA ports, and their devices' GUIDs.

use super::interfaces::Interface;
use super::probe::{Outcome, Prober};
use super::Finding::{self, Fault, Warning};
use ibaccord::{Error, GidEntry, GidType, Link, Port};

/// A port that is out of order is only a warning, as another may do.
enum Health {
    Works(String),
    /// It is not at fault, but is of no use here.
    Spare(String),
    Broken(String, String),
}

use Health::{Spare, Works};

fn broken(what: &str, fix: &str) -> Health {
    Health::Broken(what.into(), fix.into())
}

fn unusable(error: &Error) -> Health {
    let fix = error.cure().unwrap_or("check `ibv_devinfo`");
    broken(&format!("cannot be used: {}", error.message()), fix)
}

/// The core gives every Ethernet port a link-local GID, address or not.
fn is_routable(entry: &GidEntry) -> bool {
    entry.gid_type == GidType::RoceV2 && entry.gid.0[..2] != [0xfe, 0x80]
}

fn bond<'a>(port: &Port, interfaces: &'a [Interface]) -> Option<&'a str> {
    let interface = interfaces.iter().find(|it| it.index == port.ifindex)?;
    interface.bond.as_deref()
}

fn health(port: &Port, interfaces: &[Interface], prober: &mut Prober) -> Health {
    match (port.state_name(), port.link) {
        ("active", _) => {}
        ("init" | "armed", Link::InfiniBand) => {
            return broken("has a link, but is not active", "start a subnet manager");
        }
        _ => return broken("is down", "check the cable, and `ip link`"),
    }
    let gids = match port.gids() {
        Ok(gids) => gids,
        Err(error) => return unusable(&error),
    };
    if let Some(netdev) = port.netdev().filter(|_| !gids.iter().any(is_routable)) {
        return match bond(port, interfaces) {
            Some(bond) => Spare(format!(
                "is active, in {bond}, and has none of its addresses"
            )),
            None => broken(
                "has no RoCE v2 GID beyond the link-local one",
                &format!("give {netdev} an IP address"),
            ),
        };
    }
    let outcome = match prober.probe(port, &gids, interfaces) {
        Ok(outcome) => outcome,
        Err(error) => return unusable(&error),
    };
    match (outcome, port.link) {
        (Outcome::Elsewhere, _) => Spare("is active, but has no address in this namespace".into()),
        (Outcome::Untried, _) => Works(
            "is active, on InfiniBand, but was not tried: it is a limited member, with no IPoIB"
                .into(),
        ),
        (Outcome::Answered, Link::InfiniBand) => {
            Works("is active, on InfiniBand, and the subnet administrator answers".into())
        }
        (Outcome::Answered, Link::Ethernet) => {
            let netdev = port
                .netdev()
                .unwrap_or("an interface of another namespace".into());
            Works(format!("is active, on {netdev}, and its QP 1 answers"))
        }
        (Outcome::Silent, Link::InfiniBand) => broken(
            "is active, but no subnet administrator serves it",
            "if `sminfo` fails, start a subnet manager; if not, see that one's log, and whether \
             the GSI QP is in error in `rdma resource show qp`",
        ),
        (Outcome::Silent, Link::Ethernet) => broken(
            "is active, but its QP 1 does not answer, so nothing can connect",
            "reload the adapter's driver; for rxe, `rdma link delete` the device and add it again",
        ),
    }
}

pub fn check(ports: &[Port], interfaces: &[Interface], prober: &mut Prober) -> Vec<Finding> {
    let (mut findings, mut any_works) = (Vec::new(), false);
    for port in ports {
        let name = format!("{} port {}", port.name, port.port_num);
        let health = health(port, interfaces, prober);
        any_works |= matches!(health, Works(_));
        findings.push(match health {
            Works(what) | Spare(what) => Finding::Ok(format!("{name} {what}")),
            Health::Broken(what, fix) => Warning(format!("{name} {what}"), fix),
        });
    }
    if !any_works {
        let fix = if ports.is_empty() {
            "load the adapter's driver, or run `rdma link add rxe0 type rxe netdev INTERFACE`"
        } else if findings.iter().any(|it| matches!(it, Warning(..))) {
            "mend one of those above"
        } else {
            "give this namespace an interface on one of them, with an IP address"
        };
        findings.push(Fault("no RDMA port is usable".into(), fix.into()));
    }
    findings
}

/// A peer's ib_cm tells QPs apart by node GUID and QP number.
pub fn guids(ports: &[Port], interfaces: &[Interface]) -> Vec<Finding> {
    // The members of a bond have one MAC address, and take turns.
    let are_bonded = |one, other| {
        bond(one, interfaces).is_some_and(|name| bond(other, interfaces) == Some(name))
    };
    let mut devices: Vec<_> = ports.iter().collect();
    devices.dedup_by_key(|port| port.device);
    let findings = devices.iter().enumerate().filter_map(|(index, device)| {
        let name = &device.name;
        let mut twins = devices[..index].iter().filter(|it| it.guid == device.guid);
        let what = match twins.find(|it| !are_bonded(it, device)) {
            _ if device.guid.0 == 0 => format!("{name} has the node GUID 0, as others may"),
            twin => format!("{} and {name} have the same node GUID", twin?.name),
        };
        Some(Warning(
            format!("{what}, and ib_cm can take the QPs of one for those of another"),
            "give each device a GUID of its own: on RoCE by its MAC address, and for a virtual \
             function by `ip link set PF vf N node_guid GUID`; then reload its driver"
                .into(),
        ))
    });
    findings.collect()
}
