// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `ibaccord show`.

mod peers;

use crate::args::{Part, ShowArgs};
use crate::filter::Filter;
use crate::report::{complain, object::Seen, route::gid_type, span, Report};
use ibaccord::{Accord, Counters, Link, NoQp, Object, Port, Result};
use serde_json::{json, Value};
use std::collections::BTreeMap;

/// For short lists, whose rows are made in both forms. A null object is left out.
fn table<const N: usize>(report: Report, heads: [&str; N], rows: Vec<(Value, [String; N])>) {
    report.table(heads, &rows, |row| row.0.clone(), |row| row.1.clone());
}

fn ports(report: Report, ports: &[Port]) {
    let row = |port: &Port| {
        let link = match port.link {
            Link::InfiniBand => "infiniband",
            Link::Ethernet => "ethernet",
        };
        let (state, guid, netdev) = (port.state_name(), port.guid.to_string(), port.netdev());
        let object = json!({
            "type": "port", "device": port.name, "port": port.port_num, "link": link,
            "state": state, "mtu": port.mtu, "guid": guid, "netdev": netdev,
        });
        let (number, mtu) = (port.port_num.to_string(), port.mtu.to_string());
        let netdev = netdev.as_deref().unwrap_or("-");
        let cells = [&port.name, &number, link, state, &mtu, &guid, netdev];
        (object, cells.map(String::from))
    };
    let heads = ["DEVICE", "PORT", "LINK", "STATE", "MTU", "GUID", "NETDEV"];
    table(report, heads, ports.iter().map(row).collect());
    if ports.is_empty() {
        report.no_device();
    }
}

/// A device that cannot be opened is named, and does not keep the rest from being shown.
fn gids(report: Report, ports: &[Port]) {
    let mut rows = Vec::new();
    for port in ports {
        let entries = port
            .gids()
            .inspect_err(|error| complain(&error.to_string()));
        for entry in entries.unwrap_or_default() {
            let object = json!({
                "type": "gid", "device": port.name, "port": port.port_num, "index": entry.index,
                "gid": entry.gid.to_string(), "gid_type": gid_type(entry.gid_type),
                "netdev": entry.netdev,
            });
            let cells = [
                format!("{}/{}", port.name, port.port_num),
                entry.index.to_string(),
                entry.gid.to_string(),
                entry.gid_type.to_string(),
                entry.netdev.unwrap_or("-".into()),
            ];
            rows.push((object, cells));
        }
    }
    table(report, ["PORT", "INDEX", "GID", "TYPE", "NETDEV"], rows);
}

fn objects(report: Report, kind: &str, all: &[Seen<'_>]) {
    let cells = |seen: &&Seen<'_>| {
        [
            seen.title(),
            seen.state(),
            seen.place(),
            seen.owner(),
            span(seen.object.age),
            seen.notes(),
        ]
    };
    let rows: Vec<_> = all.iter().filter(|seen| seen.kind() == kind).collect();
    let heads = [&kind.to_uppercase(), "STATE", "ON", "OWNER", "AGE", "NOTES"];
    report.table(heads, &rows, |seen| seen.fields(), cells);
}

/// Each group of each interface, with its members under it.
fn groups(report: Report, all: &[Seen<'_>]) {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for seen in all.iter().filter(|seen| seen.kind() == "group") {
        let key = (seen.object.ifindex, seen.object.dgid.0, seen.title());
        groups.entry(key).or_default().push(*seen);
    }
    let mut rows = Vec::new();
    for members in groups.values() {
        // A member that is still joining knows the least.
        let joined = members
            .iter()
            .find(|seen| seen.object.state == ibaccord::State::Joined);
        let group = joined.unwrap_or(&members[0]);
        let mut object = group.common_fields();
        object["members"] = members.iter().map(|seen| seen.own_fields()).collect();
        rows.push((object, [group.title(), group.place(), group.group_notes()]));
        for seen in members {
            let notes = format!("{}, age {}", seen.notes(), span(seen.object.age));
            let cells = [format!("  {}", seen.owner()), seen.state(), notes];
            rows.push((Value::Null, cells));
        }
    }
    table(report, ["GROUP AND MEMBERS", "ON, STATE", "NOTES"], rows);
}

fn counters(report: Report, counters: &Counters) {
    let mut object = json!({"type": "counters"});
    let mut text = String::new();
    for (name, value) in counters.named() {
        object[name] = Value::from(value);
        text += &format!("\n{:<12} {value:>10}", name.replace('_', " "));
    }
    report.print(object, &text);
}

pub fn run(args: &ShowArgs, report: Report) -> Result<bool> {
    let wants = |part| args.parts.is_empty() || args.parts.contains(&part);
    let accord = Accord::open(NoQp::new([]))?;
    let status = accord.query()?;
    let kinds = [
        Part::Endpoints,
        Part::Connections,
        Part::Peers,
        Part::Groups,
        Part::Routes,
    ];
    let all = kinds.into_iter().any(wants).then(|| accord.objects());
    let mut all = all.transpose()?.unwrap_or_default();
    let filter = Filter::new(&args.filter, all.iter())?;
    let has_state = |object: &Object| args.state.is_empty() || args.state.contains(&object.state);
    all.retain(|object| has_state(object) && filter.matches(object, object.age));
    let mut all: Vec<_> = all
        .iter()
        .map(|object| Seen::among(&status.ports, object))
        .collect();
    all.sort_unstable_by_key(|seen| (seen.object.file, seen.object.handle));

    if args.parts.is_empty() {
        let heading = format!("ib_accord, ABI {}", status.version);
        report.print(json!({"type": "module", "abi": status.version}), &heading);
    }
    for &part in <Part as clap::ValueEnum>::value_variants() {
        match part {
            _ if !wants(part) => {}
            Part::Ports => ports(report, &status.ports),
            Part::Gids => gids(report, &status.ports),
            Part::Endpoints => objects(report, "endpoint", &all),
            Part::Connections => objects(report, "connection", &all),
            Part::Peers => {
                let is_narrowed = filter.needs_objects() || !args.state.is_empty();
                peers::show(report, &status.ports, &all, |peer, is_of_any| {
                    filter.matches_gid(peer.dgid) && (is_of_any || !is_narrowed)
                })?;
            }
            Part::Groups => groups(report, &all),
            Part::Routes => objects(report, "route", &all),
            Part::Counters => counters(report, &status.counters),
        }
    }
    Ok(true)
}
