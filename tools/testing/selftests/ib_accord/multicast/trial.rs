// SPDX-License-Identifier: GPL-2.0

//! Many groups on one interface of node 1, each with a history of its own.
//!
//! They take their steps together, so that the waits for the fabric are shared. After a step,
//! the documented rule must agree with the fabric, the module's word, and who gets a datagram.

use crate::fabric;
use crate::member::{attached, Member, Process, Told};
use crate::net::{Family, Link, Socket};
use crate::{ensure, wait, Verdict};
use ibaccord::{Group, Ipoib, Terms};
use std::net::{IpAddr, Ipv6Addr};

pub const TERMS: [Terms; 3] = [Terms::Bypass, Terms::Share, Terms::Exclusive];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    SocketJoins,
    SocketLeaves,
    /// By the first or the second of two files.
    Claim(usize, Terms),
    Release(usize),
}

pub struct Lane {
    pub group: IpAddr,
    pub mgid: Ipv6Addr,
    history: Vec<Step>,
    pub socket: Socket,
    pub has_socket: bool,
    /// The claim of each file. That of another process has no handle.
    pub claims: [Option<(Terms, Option<Group>)>; 2],
    /// On node 2. It is a member, so that the group exists whatever node 1 does.
    feed: Socket,
}

impl Lane {
    fn rule(&self) -> Ipoib {
        let has = |terms| self.claims.iter().flatten().any(|claim| claim.0 == terms);
        let mut rule = Ipoib::default();
        (rule.shared, rule.excluded) = (has(Terms::Share), has(Terms::Exclusive));
        rule.socket = self.has_socket;
        rule.attached = (rule.shared || rule.socket) && !rule.excluded;
        rule
    }

    /// The claims of our own files.
    pub fn handles(&self) -> impl Iterator<Item = (usize, Group)> + '_ {
        (0..2).filter_map(|file| Some((file, self.claims[file]?.1?)))
    }

    pub fn send(&self, data: &[u8]) {
        let to = (self.group, self.socket.port());
        self.feed.inner.send_to(data, to).unwrap();
    }

    /// Empties the socket, and counts the copies of `data` in it.
    pub fn received(&self, data: &[u8]) -> usize {
        let datagrams = std::iter::from_fn(|| self.socket.take());
        datagrams.filter(|datagram| datagram.0 == data).count()
    }

    fn ensure(&self, holds: bool, what: impl Fn() -> String) -> Verdict {
        let Self { group, history, .. } = self;
        ensure(holds, || format!("{group} after {history:?}: {}", what()))
    }
}

pub struct Trial {
    pub link: Link,
    pub files: Vec<Member>,
    pub lanes: Vec<Lane>,
    pub far: Link,
    checks: u32,
}

impl Trial {
    /// `link` gives a node's interface.
    pub fn new(link: fn(u8) -> Link) -> Self {
        let (link, far) = (link(1), link(2));
        Self {
            files: vec![Member::new(&link), Member::new(&link)],
            lanes: Vec::new(),
            checks: 0,
            link,
            far,
        }
    }

    /// Adds a lane, takes these steps on it, and gives its number.
    pub fn add(&mut self, group: IpAddr, steps: &[Step]) -> usize {
        self.lanes.push(Lane {
            group,
            mgid: fabric::mgid(&self.link, group),
            history: Vec::new(),
            socket: Socket::udp(&self.link, Family::of(group)),
            has_socket: false,
            claims: [None; 2],
            feed: Socket::member(&self.far, group),
        });
        let lane = self.lanes.len() - 1;
        steps.iter().for_each(|&step| self.take(lane, step));
        lane
    }

    pub fn take(&mut self, lane: usize, step: Step) {
        let lane = &mut self.lanes[lane];
        lane.history.push(step);
        match step {
            Step::SocketJoins | Step::SocketLeaves => {
                lane.has_socket = step == Step::SocketJoins;
                lane.socket.set_member(lane.group, lane.has_socket);
            }
            Step::Claim(file, terms) => {
                let handle = self.files[file].start(lane.group, &attached(terms));
                lane.claims[file] = Some((terms, Some(handle.unwrap())));
            }
            Step::Release(file) => {
                let handle = lane.claims[file].take().unwrap().1.unwrap();
                self.files[file].accord.leave(handle).unwrap();
            }
        }
    }

    /// Has `ibaccord join` claim these lanes' groups, in place of the first file.
    pub fn claim_elsewhere(&mut self, lanes: &[usize], terms: Terms) -> Process {
        let mut line = format!("ibaccord join --dev {} --ipoib {terms:?}", self.link.name);
        for &lane in lanes {
            let lane = &mut self.lanes[lane];
            lane.history.push(Step::Claim(0, terms));
            lane.claims[0] = Some((terms, None));
            line += &format!(" {}", lane.group);
        }
        Process::start(1, &line)
    }

    /// Notes that all claims have ended, without a leave.
    pub fn forget_claims(&mut self) {
        for lane in &mut self.lanes {
            lane.history.push(Step::Release(0));
            lane.claims = [None; 2];
        }
    }

    /// Takes the first step of each script on a new lane, checks, takes the second, and so on.
    #[track_caller]
    pub fn play(&mut self, scripts: &[(Family, Vec<Step>)]) {
        let first = self.lanes.len();
        for (family, _) in scripts {
            self.add(family.new_group(), &[]);
        }
        for turn in 0..scripts.iter().map(|script| script.1.len()).max().unwrap() {
            for (lane, (_, steps)) in (first..).zip(scripts) {
                steps.get(turn).inspect(|&&step| self.take(lane, step));
            }
            self.check();
        }
    }

    fn agrees(&mut self) -> Verdict {
        self.files.iter_mut().for_each(Member::run);
        let listed = fabric::listed(&self.link);
        for lane in &self.lanes {
            let (rule, is_listed) = (lane.rule(), listed.contains(&lane.mgid));
            lane.ensure(is_listed == rule.attached, || {
                format!("listed is {is_listed}")
            })?;
            for (file, group) in lane.handles() {
                let log = self.files[file].log(group);
                let is_member = matches!(log.state(), Some((Told::Joined | Told::Rejoined, _)));
                lane.ensure(is_member, || format!("{:?}", log.state()))?;
                let told = log.events.last().unwrap().1.ipoib;
                lane.ensure(told == rule, || format!("was told: {told}"))?;
                let answer = self.files[file].accord.ipoib(group).unwrap();
                lane.ensure(answer == rule, || format!("the query gives: {answer}"))?;
            }
        }
        let mut attached = fabric::attached(self.link.hca);
        self.lanes.iter().try_for_each(|lane| {
            let qps = attached.remove(&lane.mgid).unwrap_or_default();
            let claims = lane.claims.iter().flatten().count();
            let holds = qps.ipoib == lane.rule().attached && qps.users.len() == claims;
            lane.ensure(holds, || format!("{qps:?}"))
        })
    }

    #[track_caller]
    pub fn check(&mut self) {
        wait(|| self.agrees());

        self.checks += 1;
        let data = format!("check {}", self.checks).into_bytes();
        let mut pending: Vec<_> = self.lanes.iter().map(|lane| (lane, 0)).collect();
        wait(|| {
            pending.iter().for_each(|(lane, _)| lane.send(&data));
            flush(&self.far, &self.link);
            self.files.iter_mut().for_each(Member::run);
            let mut verdict = Ok(());
            pending.retain_mut(|(lane, copies)| {
                *copies += lane.received(&data);
                let wanted = lane.rule().attached;
                lane.ensure(wanted || *copies == 0, || "the socket receives".into())
                    .unwrap();
                let lacks = |&(file, group): &(usize, _)| {
                    self.files[file].receivers(group, &data).is_empty()
                };
                let qps = lane.handles().filter(lacks).count();
                let is_done = qps == 0 && wanted == (*copies > 0);
                let what = || format!("the socket got {copies}, and {qps} QPs got nothing");
                verdict = verdict.clone().and(lane.ensure(is_done, what));
                !is_done
            });
            verdict
        });
        wait(|| self.agrees());
    }
}

/// Returns when the IP stack behind `to` has handled all that `from` has sent so far.
pub fn flush(from: &Link, to: &Link) {
    let [sender, receiver] = [from, to].map(|link| Socket::udp(link, Family::V4));
    let address = (to.address(Family::V4), receiver.port());
    wait(|| {
        sender.inner.send_to(b"flush", address).unwrap();
        receiver.take().ok_or_else(|| "no unicast arrives".into())
    });
}
