// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `ibaccord history`.

use crate::args::HistoryArgs;
use crate::filter::Filter;
use crate::report::{merge, name, object::Seen, span, Report};
use ibaccord::query::{self, Record};
use ibaccord::{Detail, Result, State};
use serde_json::{json, Map, Value};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

fn stages(record: &Record) -> [(&'static str, Duration); 6] {
    let it = &record.stages;
    [
        ("resolve", it.resolve),
        ("local", it.local),
        ("peer", it.peer),
        ("backoff", it.backoff),
        ("up", it.up),
        ("close", it.close),
    ]
}

fn was_up(record: &Record) -> bool {
    use State::*;

    matches!(
        record.last_state,
        Up | Closing | Resolved | Joined | Rejoining
    )
}

fn fields(record: &Record, seen: Seen<'_>) -> Value {
    let seconds = |(stage, time): (&str, Duration)| (stage.into(), time.as_secs_f64().into());
    let stages: Map<_, _> = stages(record).into_iter().map(seconds).collect();
    let time = record.time.duration_since(UNIX_EPOCH).unwrap_or_default();
    let mut own = json!({
        "time": time.as_secs_f64(), "was_up": was_up(record), "last_state": name(record.last_state),
        "attempts": record.attempts, "reason": Some(record.reason).filter(|&it| it != 0),
        "stages": stages,
    });
    if let Detail::Group { .. } = record.object.detail {
        own["peer"] = record.object.peer.host.to_string().into();
    }
    merge(seen.fields(), own)
}

fn cells(record: &Record, seen: Seen<'_>) -> [String; 7] {
    let spent = stages(record).into_iter().filter(|it| !it.1.is_zero());
    let spent: Vec<_> = spent
        .map(|(stage, time)| format!("{stage} {}", span(time)))
        .collect();
    let outcome = if was_up(record) { "down" } else { "failed" };
    let mut cause = format!(
        "{outcome}: {}",
        record.object.cause.map(name).unwrap_or_default()
    );
    cause.extend(record.object.obstacle.map(|it| format!(" ({})", name(it))));
    [
        humantime::format_rfc3339_millis(record.time).to_string(),
        format!("{} {}", seen.kind(), seen.title()),
        cause,
        seen.place(),
        seen.owner(),
        record.attempts.to_string(),
        spent.join(", "),
    ]
}

pub fn run(args: &HistoryArgs, report: Report) -> Result<bool> {
    let (ports, mut records, now) = (
        ibaccord::query()?.ports,
        query::history()?,
        SystemTime::now(),
    );
    let filter = Filter::new(&args.filter, records.iter().map(|it| &it.object))?;
    records
        .retain(|it| filter.matches(&it.object, now.duration_since(it.time).unwrap_or_default()));
    report.table(
        [
            "TIME",
            "WHAT",
            "CAUSE",
            "ON",
            "OWNER",
            "ATTEMPTS",
            "TIME SPENT",
        ],
        &records,
        |record| fields(record, Seen::among(&ports, &record.object)),
        |record| cells(record, Seen::among(&ports, &record.object)),
    );
    Ok(true)
}
