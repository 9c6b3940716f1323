// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `ibaccord bench`.
//!
//! A first connection, which is not timed, finds the server, opens the devices, and says how many
//! QPs will follow. The server closes it when it has them all up. A server that gives up closes it
//! too, so a last connection, which is not timed either, shows that the server is still there.

use crate::args::BenchArgs;
use crate::report::Report;
use crate::wait;
use ibaccord::{uapi, Accept, Accord, Addr, Bind, Cause, Connect, Endpoint, Error, ErrorKind};
use ibaccord::{Event, Host, IdleQps, Listen, NoQp, Result, Supplier, Workers};
use serde_json::json;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

/// The key of the first connection. The others count from 0.
const CONTROL: u64 = u64::MAX;
/// The key of the last one.
const LAST: u64 = CONTROL - 1;

/// Numbers above those of real QPs. The CM remembers a number for a while, so they follow the
/// clock, which runs faster than a benchmark uses them up.
fn numbers() -> NoQp {
    const RANGE: std::ops::Range<u32> = 0x10_0000..0xff_0000;

    let now = SystemTime::now().duration_since(UNIX_EPOCH);
    let first = (now.unwrap_or_default().as_micros() / 4 % RANGE.len() as u128) as u32;
    NoQp::new((RANGE.start + first..RANGE.end).chain(RANGE))
}

pub fn run(args: &BenchArgs, report: Report) -> Result<bool> {
    fn with(supplier: impl Supplier, args: &BenchArgs, report: Report) -> Result<()> {
        let mut accord = Accord::open(supplier)?;
        // With no stock, so that every QP is made while the clock runs.
        accord.set_workers(&Workers {
            threads: args.workers.into(),
            stock: 0,
        })?;
        match args.addr.as_ref().zip(args.connections) {
            Some((server, pairs)) => call(accord, server, pairs, args, report),
            None => serve(accord, args, report),
        }
    }

    match args.no_qp {
        true => with(numbers(), args, report),
        false => with(IdleQps::default(), args, report),
    }
    .map(|()| true)
}

fn next(accord: &mut Accord<impl Supplier>, args: &BenchArgs) -> Result<Event> {
    let event = accord.wait_for(args.deadline)?;
    event.ok_or(Cause::NoAnswer.into())
}

fn serve(mut accord: Accord<impl Supplier>, args: &BenchArgs, report: Report) -> Result<()> {
    let endpoint = accord.bind(Addr::any(args.port), &Bind::default())?;
    let options = Listen {
        backlog: Some(uapi::MAX_BACKLOG as u32),
        deadline: Some(args.deadline),
        accept: Some(Accept::default()),
    };
    accord.listen(endpoint, &options)?;
    report.listening(Addr::any(endpoint.port()), args.port == 0);

    let (control, wanted) = loop {
        if let Event::Up(info) = accord.wait()? {
            match info.data.first_chunk().filter(|_| info.key == CONTROL) {
                Some(&number) => break (info.conn, u32::from_be_bytes(number)),
                None => accord.close(info.conn)?,
            }
        }
    };
    if let Some(ours) = args.connections.filter(|&ours| ours != wanted) {
        let message = format!("the client makes {wanted} connections, and we expect {ours}");
        return Err(Error::new(ErrorKind::Cause(Cause::BadValue), message));
    }
    let mut up = 0;
    while up < wanted {
        match next(&mut accord, args)? {
            Event::Up(info) => up += info.lanes() as u32,
            Event::Failed(info) | Event::Down(info) => return Err(info.error()),
            _ => {}
        }
    }
    accord.close(control)?;
    report.event(
        "bench",
        json!({"connections": up}),
        &format!("{up} QP pairs are up"),
    );
    while !matches!(accord.wait()?, Event::Down(info) if info.conn != control) {}
    Ok(())
}

/// Returns the one of the server's addresses that a device leads to.
fn greet(
    accord: &mut Accord<impl Supplier>,
    endpoint: Endpoint,
    (server, pairs): (&str, u32),
    args: &BenchArgs,
) -> Result<Addr> {
    let options = Connect {
        key: CONTROL,
        data: pairs.to_be_bytes().into(),
        deadline: Some(args.deadline),
        ..Connect::default()
    };
    let hosts = Host::lookup(server)?;
    let server = crate::connect::call_any(accord, endpoint, &hosts, args.port, &options)?;
    outcome(accord).map(|()| server)
}

/// Waits for the one connect that is under way.
fn outcome(accord: &mut Accord<impl Supplier>) -> Result<()> {
    loop {
        match accord.wait()? {
            Event::Up(_) => return Ok(()),
            Event::Rejected(info) | Event::Failed(info) => return Err(info.error()),
            _ => {}
        }
    }
}

fn call(
    mut accord: Accord<impl Supplier>,
    server: &str,
    pairs: u32,
    args: &BenchArgs,
    report: Report,
) -> Result<()> {
    let (lanes, window) = (u32::from(args.lanes), u32::from(args.window));
    let exchanges = pairs.div_ceil(lanes);
    if exchanges as usize + 2 > uapi::MAX_OBJECTS {
        let error = Error::from(Cause::TooManyObjects);
        return Err(error.with_cure("make fewer connections, or use more lanes"));
    }
    let endpoint = accord.bind(Addr::any(0), &Bind::default())?;
    let server = greet(&mut accord, endpoint, (server, pairs), args)?;
    accord.set_window(args.window.into());
    let options = |key: u32| Connect {
        key: key.into(),
        lanes: Some(lanes.min(pairs - key * lanes) as u8),
        deadline: Some(args.deadline),
        ..Connect::default()
    };

    let start = Instant::now();
    let (mut called, mut up, mut last_up) = (0, 0, start);
    loop {
        // Topping up by halves keeps the batches large.
        if called < exchanges && called - up <= window / 2 {
            let options: Vec<_> = (called..exchanges.min(up + window)).map(options).collect();
            let calls: Vec<_> = options.iter().map(|options| (server, options)).collect();
            for started in accord.connect_all(endpoint, &calls) {
                called += started.map(|_| 1)?;
            }
        }
        match next(&mut accord, args)? {
            Event::Up(_) => {
                up += 1;
                if up == exchanges {
                    last_up = Instant::now();
                }
            }
            Event::Down(info) if info.key == CONTROL && up == exchanges => break,
            Event::Down(info) => return Err(info.error().context("the server gave up")),
            Event::Rejected(info) | Event::Failed(info) => return Err(info.error()),
            _ => {}
        }
    }

    let (ours, both) = (last_up - start, start.elapsed());
    let last = Connect {
        key: LAST,
        no_wait: true,
        deadline: Some(args.deadline),
        ..Connect::default()
    };
    accord.connect(endpoint, server, &last)?;
    outcome(&mut accord).map_err(|error| error.context("the server gave up"))?;

    let [each, confirmed] = [ours, both].map(|time| time.as_secs_f64() * 1e6 / f64::from(pairs));
    let fields = json!({
        "connections": pairs, "lanes": lanes, "exchanges": exchanges, "qps": !args.no_qp,
        "workers": args.workers,
        "seconds": ours.as_secs_f64(), "us_per_connection": each,
        "confirmed_us_per_connection": confirmed,
    });
    let text = format!(
        "{pairs} QP pairs in {exchanges} exchanges took {ours:.1?}: {each:.1} µs each, or \
         {confirmed:.1} until the server had confirmed them"
    );
    report.event("bench", fields, &text);
    if let Some(end) = args.hold.map(|hold| Instant::now() + hold) {
        while wait::until(&mut accord, Some(end))?.is_some() {}
    }
    Ok(())
}
