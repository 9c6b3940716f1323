// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `ibaccord show peers`.

use crate::report::object::{find_port, Seen};
use crate::report::{name, span, Report};
use ibaccord::query::{self, Peer, Responder};
use ibaccord::{Detail, Host, Link, Port, Result};
use serde_json::{json, Value};
use std::{collections::HashMap, net::Ipv6Addr};

struct Row<'a> {
    peer: Peer,
    port: Option<&'a Port>,
    /// Its IP address, if that is known.
    address: String,
}

impl Row<'_> {
    fn state(&self) -> &'static str {
        match (self.peer.is_silent, self.peer.heard) {
            (true, _) => "silent",
            (_, Some(_)) => "heard",
            (_, None) => "unheard",
        }
    }

    fn fields(&self) -> Value {
        let Self {
            peer,
            port,
            address,
        } = self;
        json!({
            "type": "peer", "peer": address, "dgid": peer.dgid.to_string(), "sgid": peer.sgid.to_string(),
            "device": port.map(|it| &it.name), "port": peer.port.1, "pkey_index": peer.pkey_index,
            "state": self.state(), "responder": peer.responder.map(name),
            "heard": peer.heard.map(|it| it.as_secs_f64()), "rtt": peer.rtt.map(|it| it.as_secs_f64()),
            "connections": peer.conns, "queued": peer.queued, "unanswered": peer.unanswered,
            "endings": peer.endings,
        })
    }

    fn cells(&self) -> [String; 10] {
        let Self {
            peer,
            port,
            address,
        } = self;
        let runs = match peer.responder {
            Some(Responder::IbAccord) => "ib_accord",
            Some(Responder::Cm) => "CM only",
            None => "-",
        };
        [
            address.clone(),
            self.state().into(),
            port.map_or("-".into(), |it| format!("{}/{}", it.name, it.port_num)),
            peer.conns.to_string(),
            peer.heard
                .map_or("never".into(), |it| format!("{} ago", span(it))),
            peer.rtt.map_or("-".into(), span),
            peer.queued.to_string(),
            peer.unanswered.to_string(),
            peer.endings.to_string(),
            runs.into(),
        ]
    }
}

/// `is_wanted` is also told whether any of `objects` is a connection to that peer.
pub fn show(
    report: Report,
    ports: &[Port],
    objects: &[Seen<'_>],
    is_wanted: impl Fn(&Peer, bool) -> bool,
) -> Result<()> {
    let mut hosts = HashMap::new();
    for object in objects.iter().map(|seen| seen.object) {
        if let Detail::Conn { .. } = object.detail {
            let host: &mut Option<Host> = hosts.entry((object.port, object.dgid.0)).or_default();
            *host = host.or(object.peer.host.ip().map(|_| object.peer.host));
        }
    }
    let row = |peer: Peer| {
        let (port, host) = (
            find_port(ports, Some(peer.port)),
            hosts.get(&(Some(peer.port), peer.dgid.0)),
        );
        let address = match (host.copied().flatten(), port.map(|it| it.link)) {
            (Some(host), _) => host.to_string(),
            (_, Some(Link::Ethernet)) => Ipv6Addr::from(peer.dgid.0).to_canonical().to_string(),
            _ => format!("gid:{}", peer.dgid),
        };
        is_wanted(&peer, host.is_some()).then_some(Row {
            peer,
            port,
            address,
        })
    };
    let mut rows: Vec<_> = query::peers()?.into_iter().filter_map(row).collect();
    rows.sort_by_key(|row| (row.peer.port, row.peer.dgid.0));
    let heads = [
        "PEER",
        "STATE",
        "ON",
        "CONNECTIONS",
        "HEARD",
        "RTT",
        "QUEUED",
        "UNANSWERED",
        "ENDINGS",
        "RUNS",
    ];
    report.table(heads, &rows, Row::fields, Row::cells);
    Ok(())
}
