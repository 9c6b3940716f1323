// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `ibaccord monitor`.

use crate::args::MonitorArgs;
use crate::report::{complain, merge, object::Seen, Report};
use crate::wait::Span;
use ibaccord::{uapi, Accord, Event, NoQp, Result};
use serde_json::json;
use std::time::Instant;

pub fn run(args: &MonitorArgs, report: Report) -> Result<bool> {
    let mut accord = Accord::open(NoQp::new([]))?;
    accord.monitor()?;
    let text = "monitoring this namespace's endpoints, connections, groups and routes";
    report.event("monitoring", json!({}), text);

    let end = args.hold.map(|hold| Instant::now() + hold);
    // The library holds fewer than the module does.
    let mut span = Span::new(end, 2 * uapi::MAX_UNREAD);
    let mut shown = 0;
    while args.count != Some(shown) {
        let change = match span.next(&mut accord)? {
            Some(Event::State(change)) => change,
            Some(_) => continue,
            None => break,
        };
        shown += 1;
        if change.missed > 0 {
            complain(&format!(
                "fell behind, and missed {} changes",
                change.missed
            ));
        }
        let port = change.object.port;
        let port = port.and_then(|(device, port_num)| accord.port_at(device, port_num).ok());
        let seen = Seen {
            object: &change.object,
            port: port.as_ref(),
        };
        let time = change.time.as_secs_f64();
        let (kind, title, state, owner) = (seen.kind(), seen.title(), seen.outcome(), seen.owner());
        let text = format!("[{time:10.3}] {kind} {title}: {state}; {owner}");
        let fields = json!({"monotonic": time, "missed": change.missed});
        report.event("state", merge(seen.fields(), fields), &text);
    }
    Ok(true)
}
