// SPDX-License-Identifier: GPL-2.0

//! Members of groups: a file of ours with all that it was told, or another process.

use crate::net::{enter, Link};
use crate::wait;
use ibaccord::{Accord, Event, Group, Host, Join, Membership, Packet, Terms, UdQp, Verbs};
use std::collections::HashMap;
use std::process::{Child, Command};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Told {
    Joined,
    Lost,
    Rejoined,
    /// Of IPoIB's state, or of the interface's address.
    Change,
    Failed,
    Left,
}

#[derive(Debug, Default)]
pub struct Log {
    pub events: Vec<(Told, Membership)>,
    pub packets: Vec<(UdQp, Packet)>,
}

impl Log {
    /// The latest event about the membership itself.
    pub fn state(&self) -> Option<&(Told, Membership)> {
        self.events.iter().rfind(|event| event.0 != Told::Change)
    }

    fn keep(&mut self, told: Told, now: Membership) {
        let is_in_turn = match self.state().map(|event| event.0) {
            None => matches!(told, Told::Joined | Told::Failed),
            Some(Told::Lost) => matches!(told, Told::Rejoined | Told::Change | Told::Left),
            Some(Told::Failed | Told::Left) => false,
            Some(_) => matches!(told, Told::Lost | Told::Change | Told::Left),
        };
        assert!(is_in_turn, "{told:?} after {:?}", self.state());
        self.events.push((told, now));
    }
}

pub struct Member {
    pub accord: Accord<Verbs>,
    pub link: Link,
    logs: HashMap<Group, Log>,
}

pub fn attached(terms: Terms) -> Join {
    Join {
        attach: true,
        terms,
        ..Join::default()
    }
}

pub fn send_only() -> Join {
    Join {
        send_only: true,
        ..Join::default()
    }
}

impl Member {
    pub fn new(link: &Link) -> Self {
        enter(link.node);
        Self {
            accord: Accord::open(Verbs::new().unwrap()).unwrap(),
            link: link.clone(),
            logs: HashMap::new(),
        }
    }

    /// Starts to join, on this member's interface unless the options name another.
    pub fn start(&mut self, group: impl Into<Host>, options: &Join) -> ibaccord::Result<Group> {
        enter(self.link.node);
        let options = Join {
            interface: options.interface.or(Some(self.link.index)),
            ..options.clone()
        };
        self.accord.join(group.into(), &options)
    }

    #[track_caller]
    pub fn join(&mut self, group: impl Into<Host>, options: &Join) -> Membership {
        let group = self.start(group, options).unwrap();
        self.expect(group, Told::Joined)
    }

    #[track_caller]
    pub fn leave(&mut self, group: Group) {
        self.accord.leave(group).unwrap();
        self.expect(group, Told::Left);
    }

    /// Takes the events that are waiting.
    pub fn run(&mut self) {
        enter(self.link.node);
        while let Some(event) = self.accord.try_next().unwrap() {
            let (told, now) = match event {
                Event::Joined(now) => (Told::Joined, now),
                Event::Lost(now) => (Told::Lost, now),
                Event::Rejoined(now) => (Told::Rejoined, now),
                Event::Ipoib(now) | Event::GroupChanged(now) => (Told::Change, now),
                Event::JoinFailed(now) => (Told::Failed, now),
                Event::Left(now) => (Told::Left, now),
                Event::Multicast { group, qp, packet } => {
                    self.log(group).packets.push((qp, packet));
                    continue;
                }
                Event::MulticastSent { .. } => continue,
                event => panic!("not about a group: {event:?}"),
            };
            self.log(now.group).keep(told, now);
        }
    }

    pub fn log(&mut self, group: Group) -> &mut Log {
        self.logs.entry(group).or_default()
    }

    /// Waits for the first event of this kind.
    #[track_caller]
    pub fn expect(&mut self, group: Group, told: Told) -> Membership {
        wait(|| {
            if self.first(group, told).is_none() {
                self.run();
            }
            let found = self.first(group, told);
            let state = self.log(group).state();
            let has_ended = matches!(state, Some((Told::Failed | Told::Left, _)));
            assert!(found.is_some() || !has_ended, "{state:?}, not {told:?}");
            found.ok_or_else(|| format!("{state:?}, not {told:?}"))
        })
    }

    fn first(&mut self, group: Group, told: Told) -> Option<Membership> {
        let found = self.log(group).events.iter().find(|event| event.0 == told);
        found.map(|event| event.1.clone())
    }

    /// The QP of each datagram that has come for the group and ends with `data`.
    pub fn receivers(&mut self, group: Group, data: &[u8]) -> Vec<UdQp> {
        let packets = self.log(group).packets.iter();
        let found = packets.filter(|(_, packet)| packet.data.ends_with(data));
        found.map(|(qp, _)| *qp).collect()
    }

    pub fn send(&mut self, group: Group, data: &[u8]) {
        self.run();
        self.accord.multicast(group, data).unwrap();
    }

    /// Sends until the other has `data`: the SA answers a join before the switch is programmed.
    #[track_caller]
    pub fn reach(&mut self, ours: Group, other: &mut Self, theirs: Group, data: &[u8]) {
        wait(|| {
            self.send(ours, data);
            other.run();
            let found = other.receivers(theirs, data).pop();
            found.ok_or_else(|| format!("'{}' has not come", data.escape_ascii()))
        });
    }
}

/// A process, which gets SIGKILL when this is dropped.
pub struct Process(Child);

impl Process {
    /// Starts a command whose words have no spaces.
    pub fn start(node: u8, line: &str) -> Self {
        enter(node);
        let words: Vec<_> = line.split(' ').collect();
        Self(Command::new(words[0]).args(&words[1..]).spawn().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
