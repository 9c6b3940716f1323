// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `ibaccord resolve`.

use crate::args::ResolveArgs;
use crate::report::{route, Report};
use crate::wait;
use ibaccord::{Accord, Cause, Event, Host, NoQp, Path, Port, Resolve, Result, Route, Supplier};
use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

/// With `--hold`, from a failure to the next try.
const PAUSE: Duration = Duration::from_secs(1);

/// An argument. A name may have addresses that no RDMA device leads to, so each gets its turn.
#[derive(Default)]
struct Target {
    hosts: Vec<Host>,
    turn: usize,
    /// How the first of them failed, which is what is reported if all do.
    failure: Option<Path>,
    /// What was last reported: the route, or the cause of a failure.
    outcome: Option<Result<(), Option<Cause>>>,
}

struct Resolver {
    accord: Accord<NoQp>,
    options: Resolve,
    report: Report,
    targets: Vec<Target>,
    routes: HashMap<Route, usize>,
    /// The targets that have failed, with when to try them again.
    retries: VecDeque<(Instant, usize)>,
}

impl Resolver {
    fn start(&mut self, indexes: &[usize]) -> Result<()> {
        let targets = indexes.iter().map(|&index| &self.targets[index]);
        let hosts: Vec<_> = targets.map(|target| target.hosts[target.turn]).collect();
        let routes = self.accord.resolve_all(&hosts, &self.options);
        for (route, &index) in routes.into_iter().zip(indexes) {
            self.routes.insert(route?, index);
        }
        Ok(())
    }

    fn port(&mut self, path: &Path) -> Option<Port> {
        let (device, port_num) = path.port?;
        self.accord.port_at(device, port_num).ok()
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Resolved(path) => {
                let target = &mut self.targets[self.routes[&path.route]];
                (target.turn, target.failure, target.outcome) = (0, None, Some(Ok(())));
                route::resolved(self.report, &path, self.port(&path).as_ref());
                Ok(())
            }
            Event::Stale(path) => {
                let index = self.routes.remove(&path.route).ok_or(Cause::BadHandle)?;
                self.targets[index].outcome = None;
                route::stale(self.report, &path);
                self.start(&[index])
            }
            Event::Unresolved(path) => self.on_failure(path),
            _ => Ok(()),
        }
    }

    fn on_failure(&mut self, path: Path) -> Result<()> {
        let index = self.routes.remove(&path.route).ok_or(Cause::BadHandle)?;
        let target = &mut self.targets[index];
        let first = target.failure.take().unwrap_or(path);
        target.turn = (target.turn + 1) % target.hosts.len();
        if target.turn != 0 {
            target.failure = Some(first);
            return self.start(&[index]);
        }
        if target.outcome.replace(Err(first.cause)) != Some(Err(first.cause)) {
            route::failed(self.report, &first, self.port(&first).as_ref());
        }
        self.retries.push_back((Instant::now() + PAUSE, index));
        Ok(())
    }

    /// Handles events until each target has an outcome.
    fn settle(&mut self) -> Result<()> {
        while self.targets.iter().any(|target| target.outcome.is_none()) {
            let event = self.accord.wait()?;
            self.handle(event)?;
        }
        Ok(())
    }

    fn watch(&mut self, end: Instant) -> Result<()> {
        while Instant::now() < end {
            let next = self.retries.front().map_or(end, |&(at, _)| at.min(end));
            match wait::until(&mut self.accord, Some(next))? {
                Some(event) => self.handle(event)?,
                None => {
                    let retry = self.retries.pop_front().map(|(_, index)| index);
                    self.start(retry.as_slice())?;
                }
            }
        }
        self.settle()
    }
}

/// The way to the first of a name's addresses that has one, or else the failure of its first.
pub fn first(
    accord: &mut Accord<impl Supplier>,
    hosts: &[Host],
    deadline: Duration,
) -> Result<Path> {
    let options = Resolve {
        deadline: Some(deadline),
        ..Resolve::default()
    };
    let mut failure = None;
    for &host in hosts {
        let route = accord.resolve(host, &options)?;
        loop {
            match accord.wait()? {
                Event::Resolved(path) if path.route == route => return Ok(path),
                Event::Unresolved(path) if path.route == route => {
                    failure.get_or_insert(path);
                    break;
                }
                _ => (),
            }
        }
    }
    Ok(failure.ok_or(Cause::NoRoute)?)
}

pub fn run(args: &ResolveArgs, report: Report) -> Result<bool> {
    let targets = args.addrs.iter().map(|text| {
        Ok(Target {
            hosts: Host::lookup(text)?,
            ..Target::default()
        })
    });
    let mut resolver = Resolver {
        targets: targets.collect::<Result<_>>()?,
        options: Resolve {
            from: args.from.as_deref().map(str::parse).transpose()?,
            roce_v1: args.roce_v1,
            roce_v2: args.roce_v2,
            fresh: args.fresh,
            tos: args.tos,
            deadline: Some(args.deadline),
        },
        accord: Accord::open(NoQp::new([]))?,
        report,
        routes: HashMap::new(),
        retries: VecDeque::new(),
    };
    resolver.start(&(0..args.addrs.len()).collect::<Vec<_>>())?;
    resolver.settle()?;
    if let Some(hold) = args.hold {
        resolver.watch(Instant::now() + hold)?;
    }
    let mut targets = resolver.targets.iter();
    Ok(targets.all(|target| target.outcome == Some(Ok(()))))
}
