// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The way to one peer: its address, its CM, its module, and packets of the full MTU.

use super::{fault, Finding};
use crate::report::{route, span};
use crate::{resolve, wait};
use ibaccord::query::{self, Peer, Responder};
use ibaccord::Verbs;
use ibaccord::{Accord, Addr, Bind, Conn, Connect, Event, Host, NoQp, Path, Result};
use std::time::{Duration, Instant};

/// The module probes only peers that somebody calls. A lookup of this port is such a call, and
/// no program is likely to be disturbed by it.
const UNUSED_PORT: u32 = 1;
const LOOK: Duration = Duration::from_millis(50);
/// The sizes to try, as far as the MTU goes. The first fits in any packet.
const SIZES: [usize; 6] = [16, 256, 512, 1024, 2048, 4096];

type Findings = Vec<(&'static str, Finding)>;

/// The peer as the module knows it once a probe has been answered, or at the deadline.
fn probe(accord: &mut Accord<NoQp>, path: &Path, deadline: Duration) -> Result<Option<Peer>> {
    let options = Bind {
        datagram: true,
        ..Bind::default()
    };
    let endpoint = accord.bind(Addr::new(path.local, 0), &options)?;
    let options = Connect {
        deadline: Some(2 * deadline),
        ..Connect::default()
    };
    let is_it =
        |it: &Peer| (Some(it.port), it.sgid, it.dgid) == (path.port, path.sgid(), path.dgid());
    let (service, start, mut lookup) = (Addr::new(path.peer, UNUSED_PORT), Instant::now(), None);
    loop {
        if lookup.is_none() {
            lookup = Some(accord.connect(endpoint, service, &options)?.conn);
        }
        query::probe_peers()?;
        let event = accord.wait_for(LOOK)?;
        lookup.take_if(|&mut conn| event.is_some_and(|it| it.is_last() && it.conn() == Some(conn)));
        // An answer from before we asked may be of a host that has died since.
        let is_fresh = |it: &Peer| it.heard.is_some_and(|ago| ago <= start.elapsed());
        let peer = query::peers()?.into_iter().find(is_it).filter(is_fresh);
        if peer.as_ref().is_some_and(|it| it.responder.is_some()) || start.elapsed() >= deadline {
            return Ok(peer);
        }
    }
}

/// Returns whether the CM answers.
fn control(findings: &mut Findings, host: Host, peer: Option<Peer>, deadline: Duration) -> bool {
    let Some(peer) = peer else {
        findings.push((
            "cm",
            Finding::Fault(
                format!("{host} resolves, but its CM has not answered in {}", span(deadline)),
                "run `ibaccord doctor` there; check that its RDMA device is up and ib_cm is loaded, \
                 that both ports are in the partition, and on RoCE that UDP port 4791 gets through"
                    .into(),
            ),
        ));
        return false;
    };
    let rtt = peer
        .rtt
        .map(|rtt| format!(", in {}", span(rtt)))
        .unwrap_or_default();
    findings.push(("cm", Finding::Ok(format!("the CM of {host} answers{rtt}"))));
    findings.push((
        "accord",
        match peer.responder {
            Some(Responder::IbAccord) => Finding::Ok(format!("ib_accord runs on {host}")),
            _ => Finding::Warning(
                format!("ib_accord does not run on {host}, or is of release 0.1.0"),
                "run `modprobe ib_accord` there, or reach its librdmacm programs with --wire rdma-cm".into(),
            ),
        },
    ));
    true
}

/// How far a message has come.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Reach {
    Nowhere,
    There,
    Back,
}

fn send(
    accord: &mut Accord<Verbs>,
    conn: Conn,
    size: usize,
    wanted: Reach,
    deadline: Duration,
) -> Result<Reach> {
    let message: Vec<_> = (0..size).map(|at| (at % 251) as u8).collect();
    accord.send(conn, 0, &message)?;
    let (end, mut is_sent, mut is_echoed) = (Instant::now() + deadline, false, false);
    while !is_sent || (wanted == Reach::Back && !is_echoed) {
        match wait::until(accord, Some(end))? {
            Some(Event::Sent { .. }) => is_sent = true,
            Some(Event::Message { data, .. }) => is_echoed |= data == message,
            // A listener whose echo does not get through hangs up too, but it has had our message.
            Some(Event::Down(info)) if info.fault.is_none() && !is_sent => {
                let error = info
                    .error()
                    .context(format_args!("{} did not stay for the test", info.peer));
                return Err(error.with_cure("run `ibaccord listen` on that port, with no --hold"));
            }
            Some(Event::Down(_)) | None => break,
            Some(_) => (),
        }
    }
    Ok(match (is_echoed, is_sent) {
        (true, _) => Reach::Back,
        (_, true) => Reach::There,
        _ => Reach::Nowhere,
    })
}

/// Sends ever larger messages to a listener, each in one packet.
fn data(path: &Path, port: u32, deadline: Duration) -> Result<Finding> {
    let mut accord = Accord::open(Verbs::new()?)?;
    let (endpoint, peer) = (
        accord.bind(Addr::new(path.local, 0), &Bind::default())?,
        Addr::new(path.peer, port),
    );
    let options = Connect {
        no_wait: true,
        deadline: Some(deadline),
        ..Connect::default()
    };
    accord.connect(endpoint, peer, &options)?;
    let up = loop {
        match accord.wait()? {
            Event::Up(info) => break info,
            Event::Rejected(info) | Event::Failed(info) => {
                let error = info
                    .error()
                    .context(format_args!("cannot connect to {peer}"));
                return Err(error.with_cure(format!("run `ibaccord listen --port {port}` there")));
            }
            _ => (),
        }
    };
    // `ibaccord listen` takes messages of up to 4,096 bytes.
    let mtu = up.mtu().min(crate::ping::MAX_SIZE.into());
    let (mut wanted, mut passed) = (Reach::Back, None);
    for size in SIZES.into_iter().filter(|&size| size <= mtu) {
        let reach = send(&mut accord, up.conn, size, wanted, deadline)?;
        let way = if reach == Reach::There {
            "come back from"
        } else {
            "reach"
        };
        match passed {
            _ if reach >= wanted => (),
            // The listener does not echo.
            None if reach == Reach::There => wanted = reach,
            None => {
                let fix = "check that the listener posts receives, and that the network carries this traffic class";
                return Ok(Finding::Fault(
                    format!("{peer} connects, but no data reaches it"),
                    fix.into(),
                ));
            }
            Some(passed) => {
                let message = format!("packets of {size} bytes do not {way} {peer}");
                let mut fix =
                    String::from("raise the MTU of the switches on the way, or lower both hosts'");
                if passed > SIZES[0] {
                    fix += &format!("; until then, connect with --mtu {passed}");
                }
                return Ok(Finding::Fault(
                    format!("{message}, though those of {passed} do"),
                    fix,
                ));
            }
        }
        passed = Some(size);
    }
    Ok(Finding::Ok(match wanted {
        Reach::Back => format!("packets of {mtu} bytes reach {peer}, and come back"),
        _ => format!(
            "packets of {mtu} bytes reach {peer}, which echoes nothing, so the way back is untried"
        ),
    }))
}

fn run(
    findings: &mut Findings,
    hosts: &[Host],
    port: Option<u32>,
    deadline: Duration,
) -> Result<()> {
    let mut accord = Accord::open(NoQp::new([]))?;
    let path = resolve::first(&mut accord, hosts, deadline)?;
    if path.cause.is_some() {
        let error = path
            .error()
            .context(format_args!("cannot resolve {}", path.peer));
        findings.push(("route", fault(&error)));
        return Ok(());
    }
    let device = path
        .port
        .and_then(|(device, number)| accord.port_at(device, number).ok());
    let steps: Vec<_> = route::chain(&path, device.as_ref(), true)
        .into_iter()
        .filter(|it| it.0 != "gid" && it.0 != "neighbour")
        .map(|it| it.1)
        .collect();
    findings.push((
        "route",
        Finding::Ok(format!("{}: {}", path.peer, steps.join("; "))),
    ));

    let peer = probe(&mut accord, &path, deadline)?;
    if let (true, Some(port)) = (control(findings, path.peer, peer, deadline), port) {
        findings.push((
            "mtu",
            data(&path, port, deadline).unwrap_or_else(|error| fault(&error)),
        ));
    }
    Ok(())
}

/// The checks, up to the first that leaves no point in more. `port` is that of a listener.
pub fn check(hosts: &[Host], port: Option<u32>, deadline: Duration) -> Findings {
    let mut findings = Vec::new();
    if let Err(error) = run(&mut findings, hosts, port, deadline) {
        findings.push(("peer", fault(&error)));
    }
    findings
}
