// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `ibaccord metrics`, in version 0.0.4 of Prometheus' text format.

use crate::report::{name, object::find_port, write, Report};
use ibaccord::query::{self, Histogram, Metric};
use ibaccord::{Counters, Port, Result};
use serde_json::{json, Map, Value};
use std::collections::BTreeMap;

/// A name without its prefix, the type, and the help.
type Family = (&'static str, &'static str, &'static str);
type Labels = Vec<(&'static str, String)>;

const OBJECTS: Family = (
    "objects",
    "gauge",
    "Endpoints, connections, groups and routes, by state.",
);
const UPS: Family = (
    "ups_total",
    "counter",
    "Connections that came up, groups that were joined and routes that were resolved.",
);
const ENDS: Family = (
    "ends_total",
    "counter",
    "Connections, groups and routes that ended or failed, by cause.",
);
const PORT_ACTIVE: Family = ("port_active", "gauge", "Whether a port is active.");

/// Those of `show counters` that no other family has.
fn totals(it: &Counters) -> [(Family, u64); 10] {
    [
        (("files", "gauge", "Open files of the module."), it.files),
        (("cm_ids", "gauge", "CM ids of connections."), it.cm_ids),
        (
            ("peers", "gauge", "Pairs of a local and a remote port."),
            it.peers,
        ),
        (
            (
                "pending_endings",
                "gauge",
                "Endings that a peer has yet to hear of.",
            ),
            it.endings,
        ),
        (
            (
                "crossings_total",
                "counter",
                "Connections that came up with a request from each side.",
            ),
            it.crossings,
        ),
        (
            (
                "retries_total",
                "counter",
                "Requests after the first of a connect.",
            ),
            it.retries,
        ),
        (
            ("timeouts_total", "counter", "Deadlines that passed."),
            it.timeouts,
        ),
        (
            (
                "path_queries_total",
                "counter",
                "Path queries sent to the subnet administrator.",
            ),
            it.path_queries,
        ),
        (
            (
                "rejoins_total",
                "counter",
                "Groups that were joined again after a loss.",
            ),
            it.rejoins,
        ),
        (
            ("probes_total", "counter", "Probes sent to peers."),
            it.probes,
        ),
    ]
}

fn histogram(histogram: Histogram) -> Option<Family> {
    let (name, help) = match histogram {
        Histogram::Setup => (
            "setup_seconds",
            "From a connect or a request until the connection is up.",
        ),
        Histogram::PathQuery => (
            "sa_path_query_seconds",
            "From a path query until the subnet administrator's answer, or its timeout.",
        ),
        Histogram::Join => (
            "join_seconds",
            "From a multicast join until it is granted, on InfiniBand by the subnet administrator.",
        ),
        _ => return None,
    };
    Some((name, "histogram", help))
}

/// Empty for what had no port.
fn port_labels(port: Option<&Port>) -> Labels {
    let (device, number) = port
        .map(|it| (it.name.clone(), it.port_num.to_string()))
        .unwrap_or_default();
    vec![("device", device), ("port", number)]
}

/// Each family's samples: the suffix of the name, the labels and the value.
#[derive(Default)]
struct Samples(BTreeMap<Family, Vec<(&'static str, Labels, Value)>>);

impl Samples {
    fn add(
        &mut self,
        family: Family,
        suffix: &'static str,
        labels: Labels,
        value: impl Into<Value>,
    ) {
        self.0
            .entry(family)
            .or_default()
            .push((suffix, labels, value.into()));
    }

    fn add_metric(&mut self, ports: &[Port], metric: Metric, value: u64) -> Option<()> {
        // A port that has come or gone between the two queries has no name to give.
        let on = |id: Option<_>, more: Labels| {
            let port = find_port(ports, id);
            (port.is_some() == id.is_some()).then(|| [port_labels(port), more].concat())
        };
        match metric {
            Metric::Objects(kind, state) => self.add(
                OBJECTS,
                "",
                vec![("type", name(kind)), ("state", name(state))],
                value,
            ),
            Metric::Ups(port, kind) => {
                self.add(UPS, "", on(port, vec![("type", name(kind))])?, value)
            }
            Metric::Ends(port, kind, cause) => {
                self.add(
                    ENDS,
                    "",
                    on(port, vec![("type", name(kind)), ("cause", name(cause))])?,
                    value,
                );
            }
            Metric::Bucket(it, Some(bound)) => self.add(
                histogram(it)?,
                "_bucket",
                vec![("le", (bound.as_micros() as f64 / 1e6).to_string())],
                value,
            ),
            Metric::Bucket(it, None) => {
                self.add(
                    histogram(it)?,
                    "_bucket",
                    vec![("le", "+Inf".into())],
                    value,
                );
                self.add(histogram(it)?, "_count", vec![], value);
            }
            Metric::Sum(it) => self.add(histogram(it)?, "_sum", vec![], value as f64 / 1e6),
            _ => (),
        }
        Some(())
    }

    fn print(self, report: Report) {
        let mut text = String::new();
        for ((family, kind, help), samples) in self.0 {
            let family = format!("ib_accord_{family}");
            if !report.json {
                text += &format!("# HELP {family} {help}\n# TYPE {family} {kind}\n");
            }
            for (suffix, labels, value) in samples {
                let labels = labels
                    .into_iter()
                    .map(|(label, text)| (label, Value::from(text)));
                text += &if report.json {
                    let labels: Map<_, _> =
                        labels.map(|(label, text)| (label.into(), text)).collect();
                    format!(
                        "{}\n",
                        json!({"name": format!("{family}{suffix}"), "labels": labels, "value": value})
                    )
                } else {
                    // The format quotes a label's value as JSON does.
                    let labels: Vec<_> = labels
                        .map(|(label, text)| format!("{label}={text}"))
                        .collect();
                    match labels.is_empty() {
                        true => format!("{family}{suffix} {value}\n"),
                        false => format!("{family}{suffix}{{{}}} {value}\n", labels.join(",")),
                    }
                };
            }
        }
        write(&text);
    }
}

pub fn run(report: Report) -> Result<bool> {
    let (status, mut samples) = (ibaccord::query()?, Samples::default());
    for (family, value) in totals(&status.counters) {
        samples.add(family, "", vec![], value);
    }
    for port in &status.ports {
        samples.add(
            PORT_ACTIVE,
            "",
            port_labels(Some(port)),
            u8::from(port.state_name() == "active"),
        );
    }
    for (metric, value) in query::metrics()? {
        samples.add_metric(&status.ports, metric, value);
    }
    samples.print(report);
    Ok(true)
}
