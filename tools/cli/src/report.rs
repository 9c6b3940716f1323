// SPDX-License-Identifier: GPL-2.0 OR MIT

//! All output: for people, or as one JSON object a line.

pub mod group;
pub mod object;
pub mod route;
pub mod table;

use crate::peer::Peer;
use ibaccord::{Addr, Answer, Cause, Error, Info, Port, Profile, Prompt, Qpn, Role, Step};
use serde_json::{json, Value};
use std::fmt::Debug;
use std::io::{self, Write};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The REJ reason of an application's refusal.
const CONSUMER_REJECT: u16 = 28;

#[derive(Clone, Copy)]
pub struct Report {
    pub json: bool,
    pub verbose: bool,
    pub profile: Profile,
}

/// `PeerClosed` becomes `peer_closed`.
pub fn name(variant: impl Debug) -> String {
    let mut name = String::new();
    for c in format!("{variant:?}").chars() {
        if c.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(c.to_ascii_lowercase());
    }
    name
}

fn numbers(qpns: &[Qpn]) -> Vec<u32> {
    qpns.iter().map(|qpn| qpn.0).collect()
}

fn qps(qpns: &[Qpn]) -> String {
    let list: Vec<_> = qpns.iter().map(Qpn::to_string).collect();
    let noun = if list.len() == 1 { "QP" } else { "QPs" };
    format!("{noun} {}", list.join(","))
}

fn hex(data: &[u8]) -> String {
    let digits = data.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

pub fn merge(mut object: Value, more: Value) -> Value {
    if let (Some(object), Value::Object(more)) = (object.as_object_mut(), more) {
        object.extend(more);
    }
    object
}

fn trouble(error: &Error) -> Value {
    let cause = error.cause();
    json!({"cause": cause.map(name), "stage": route::stage(cause), "error": error.to_string()})
}

pub fn complain(text: &str) {
    // There is nowhere left to report that this failed.
    let _ = writeln!(io::stderr(), "ibaccord: {text}");
}

/// Ends the program if the output fails.
pub fn write(text: &str) {
    if let Err(error) = io::stdout().write_all(text.as_bytes()) {
        if error.kind() != io::ErrorKind::BrokenPipe {
            complain(&format!("cannot write the output: {error}"));
        }
        std::process::exit(1);
    }
}

/// A span of time to about three digits, or in its two largest units.
pub fn span(span: Duration) -> String {
    match span.as_secs() {
        0 if span.subsec_micros() % 1000 != 0 => format!("{:.2}ms", span.as_secs_f64() * 1e3),
        0 => format!("{}ms", span.as_millis()),
        1..60 => format!("{:.1}s", span.as_secs_f64()),
        seconds => {
            let text = humantime::format_duration(Duration::from_secs(seconds)).to_string();
            text.split(' ').take(2).collect()
        }
    }
}

impl Report {
    pub fn print(self, object: Value, text: &str) {
        let line = match self.json {
            true => format!("{object}\n"),
            false => format!("{text}\n"),
        };
        write(&line);
    }

    pub fn event(self, event: &str, fields: Value, text: &str) {
        let time = SystemTime::now().duration_since(UNIX_EPOCH);
        let head = json!({"event": event, "time": time.unwrap_or_default().as_secs_f64()});
        self.print(merge(head, fields), text);
    }

    /// An event whose text belongs on the standard error.
    fn bad_event(self, event: &str, fields: Value, text: &str) {
        if self.json {
            self.event(event, fields, "");
        }
        complain(text);
    }

    /// Private data, without the padding of the profiles that have no length field.
    fn text(self, mut data: &[u8]) -> String {
        while let (Some((0, rest)), false) = (data.split_last(), self.profile == Profile::Native) {
            data = rest;
        }
        String::from_utf8_lossy(data).into_owned()
    }

    fn saying(self, data: &[u8]) -> String {
        match self.text(data) {
            text if text.is_empty() => text,
            text => format!(", saying {text:?}"),
        }
    }

    fn data(self, data: &[u8]) -> Value {
        json!({"data": self.text(data), "data_hex": hex(data)})
    }

    fn names(info: &Info) -> Value {
        json!({
            "conn": info.conn.id(), "key": info.key,
            "local": info.local.to_string(), "peer": info.peer.to_string(),
        })
    }

    fn details(self, info: &Info) -> Value {
        let details = json!({
            "role": name(info.role), "crossed": info.crossed, "lanes": info.lanes(),
            "qpns": numbers(&info.local_qpns), "peer_qpns": numbers(&info.peer_qpns),
            "guid": info.local_guid.to_string(), "peer_guid": info.peer_guid.to_string(),
        });
        merge(merge(Self::names(info), details), self.data(&info.data))
    }

    pub fn error(self, error: &Error) {
        self.bad_event("failed", trouble(error), &error.to_string());
    }

    pub fn no_device(self) {
        complain(
            "this network namespace has no RDMA device; load its driver and check `rdma link`, \
             or for soft RoCE run `rdma link add rxe0 type rxe netdev INTERFACE`",
        );
    }

    pub fn listening(self, local: Addr, chosen: bool) {
        if !self.json || self.verbose || chosen {
            let fields = json!({"local": local.to_string(), "port": local.port});
            self.event("listening", fields, &format!("listening on {local}"));
        }
    }

    pub fn up(self, info: &Info, port: Option<Port>) {
        let qp = &info.qp;
        let device = port.map(|port| port.name);
        let text = format!(
            "up: {} as the {} side{}, {} on {} to its {}{}",
            info.peer,
            name(info.role),
            if info.crossed { " of a crossing" } else { "" },
            qps(&info.local_qpns),
            device.as_deref().unwrap_or("a removed device"),
            qps(&info.peer_qpns),
            self.saying(&info.data),
        );
        let path = json!({
            "device": device, "mtu": info.mtu(), "tos": qp.traffic_class,
            "flow_label": qp.flow_label, "ack_timeout": qp.timeout, "retry_count": qp.retry_cnt,
            "rnr_retry_count": qp.rnr_retry, "initiator_depth": qp.max_rd_atomic,
            "responder_resources": qp.max_dest_rd_atomic, "peer_srq": info.peer_srq,
            "peer_recv_mtu": Some(info.peer_recv_mtu).filter(|&mtu| mtu != 0),
        });
        self.event("up", merge(self.details(info), path), &text);
    }

    pub fn pinged(self, peer: &Peer) {
        if self.json && !self.verbose {
            return;
        }
        let (plan, time) = (peer.pinger.plan, peer.ping_time());
        let how = if plan.any_reply {
            "answered"
        } else {
            "echoed intact"
        };
        let text = format!(
            "ping: {} of {} messages of {} bytes {how} by {}, in {time:.1?}",
            plan.pings, plan.pings, plan.size, peer.info.peer,
        );
        let fields = json!({"pings": plan.pings, "size": plan.size, "seconds": time.as_secs_f64()});
        self.event("ping", merge(Self::names(&peer.info), fields), &text);
    }

    pub fn down(self, info: &Info, peer: &Peer, failure: Option<&Error>) {
        let pinger = &peer.pinger;
        let mut text = format!("down: {}: {}", info.peer, info.error().message());
        if pinger.echoes > 0 {
            text += &format!(" (messages echoed: {})", pinger.echoes);
        }
        let fields = json!({
            "cause": info.cause.map(name), "error": failure.map(Error::to_string),
            "pings": pinger.plan.pings, "answered": pinger.answered(), "echoed": pinger.echoes,
        });
        self.event("down", merge(Self::names(info), fields), &text);
        if let Some(failure) = failure {
            complain(&format!("{}: {failure}", info.peer));
        }
    }

    /// Something under a connection, or with no `info` under the endpoint, has changed.
    pub fn changed(self, local: Addr, info: Option<&Info>, cause: Option<Cause>) {
        let what = cause.map_or("all is as it was".into(), |cause| {
            Error::from(cause).to_string()
        });
        let text = format!("changed: {}: {what}", info.map_or(local, |info| info.peer));
        let names = info.map_or(json!({"local": local.to_string()}), Self::names);
        self.event(
            "changed",
            merge(names, json!({"cause": cause.map(name)})),
            &text,
        );
    }

    pub fn rejected(self, info: &Info) {
        let (error, reason, saying) = (info.error(), info.reason, self.saying(&info.data));
        let mut text = format!("rejected by {}: {}", info.peer, error.message());
        text += &format!(" (reason {reason}){saying}");
        text.extend(error.cure().map(|cure| format!("; {cure}")));
        let fields = merge(Self::names(info), json!({"reason": reason}));
        let fields = merge(merge(fields, self.data(&info.data)), trouble(&error));
        self.bad_event("rejected", fields, &text);
    }

    /// We rejected a request.
    pub fn refused(self, info: &Info, data: &[u8]) {
        let text = format!(
            "rejected: {}, which asked{}",
            info.peer,
            self.saying(&info.data)
        );
        let fields = json!({
            "reason": CONSUMER_REJECT, "cause": name(Cause::Closed),
            "request_data": self.text(&info.data),
        });
        let fields = merge(merge(Self::names(info), self.data(data)), fields);
        self.event("rejected", fields, &text);
    }

    pub fn failed(self, info: &Info, error: &Error) {
        let text = match info.role {
            Role::Passive if info.peer_qpns.iter().any(|qpn| qpn.0 != 0) => "the request from",
            _ => "the connect to",
        };
        let text = format!("{text} {} failed: {error}", info.peer);
        self.bad_event("failed", merge(Self::names(info), trouble(error)), &text);
    }

    pub fn step(self, step: Step<'_>) {
        if !self.verbose {
            return;
        }
        let (step, fields, text) = match step {
            Step::Prompt(prompt, info) => (name(prompt), self.details(info), asked(prompt, info)),
            Step::Answer {
                conn,
                answer,
                qpns,
                error,
            } => {
                let fields = json!({"conn": conn.id(), "qpns": numbers(qpns)});
                match error {
                    None => (name(answer), fields, answered(answer, qpns)),
                    Some(error) => {
                        let text = format!("could not {}: {}", name(answer), error.message());
                        (name(answer), merge(fields, trouble(error)), text)
                    }
                }
            }
            Step::Resting { conn, qpns, linger } => {
                let seconds = linger.as_secs_f64();
                let fields = json!({"conn": conn.id(), "qpns": numbers(qpns), "seconds": seconds});
                let text = format!("resting spent {} for {linger:.1?}", qps(qpns));
                ("resting".into(), fields, text)
            }
            Step::Returned(qpns) => {
                let text = format!("destroyed {}", qps(qpns));
                ("returned".into(), json!({"qpns": numbers(qpns)}), text)
            }
            _ => return,
        };
        self.event(
            "step",
            merge(json!({"step": step}), fields),
            &format!("  {text}"),
        );
    }
}

fn asked(prompt: Prompt, info: &Info) -> String {
    let (peer, ours) = (info.peer, info.local_guid);
    let message = match prompt {
        Prompt::NeedQp => {
            return format!("found the way from {} (GUID {ours}) to {peer}", info.local)
        }
        Prompt::Replied => "REP",
        Prompt::Called | Prompt::Request => "REQ",
    };
    let crossed = match (prompt, info.crossed) {
        (Prompt::Called, true) => ": it crossed ours, and wins",
        (Prompt::Replied, true) => ": our REQ crossed its own, and won",
        _ => "",
    };
    let (guid, qps) = (info.peer_guid, qps(&info.peer_qpns));
    format!("got {message} from {peer} (GUID {guid}) with {qps}{crossed}")
}

fn answered(answer: Answer, qpns: &[Qpn]) -> String {
    match answer {
        Answer::Offer => format!("sent REQ with {}", qps(qpns)),
        Answer::Accept => format!("sent REP with {}", qps(qpns)),
        Answer::Ready => "sent RTU".into(),
        Answer::Reject => "sent REJ".into(),
        Answer::Notify => "got data before the RTU".into(),
        Answer::Close => "closing".into(),
    }
}
