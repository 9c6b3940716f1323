// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What `join` and `send` share: memberships, and what is said about them.

use crate::report::{group, Report};
use crate::wait;
use ibaccord::{Accord, Cause, Event, Group, Host, Join, Membership, Packet, Result};
use ibaccord::{Verbs, VerbsConfig};
use std::collections::HashSet;
use std::time::{Duration, Instant};

pub struct Member {
    pub accord: Accord<Verbs>,
    pub groups: Vec<Group>,
    report: Report,
    joining: HashSet<Group>,
    lost: HashSet<Group>,
}

/// What the command has to act on.
pub enum News {
    Received(Group, Packet),
    Sent {
        dropped: bool,
    },
    /// A membership has changed, and that has been reported.
    Changed,
    /// One has ended, and that has been reported.
    Ended,
    Timeout,
}

impl Member {
    pub fn join(
        hosts: &[Host],
        options: &Join,
        sizes: VerbsConfig,
        report: Report,
    ) -> Result<Self> {
        let mut accord = Accord::open(Verbs::with(sizes)?)?;
        let groups = accord.join_all(hosts, options).into_iter();
        let groups = groups.collect::<Result<Vec<_>>>();
        let groups = groups.map_err(|error| match error.cause() {
            Some(Cause::NoRoute | Cause::NeedsZone | Cause::MissingAttr) => {
                error.with_cure("name the interface with --dev")
            }
            _ => error,
        })?;
        Ok(Self {
            accord,
            report,
            joining: groups.iter().copied().collect(),
            lost: HashSet::new(),
            groups,
        })
    }

    /// Whether each group has joined once.
    pub fn has_joined(&self) -> bool {
        self.joining.is_empty()
    }

    pub fn is_lost(&self) -> bool {
        !self.lost.is_empty()
    }

    pub fn next(&mut self, end: Option<Instant>) -> Result<News> {
        let event = wait::until(&mut self.accord, end)?;
        Ok(event.map_or(News::Timeout, |event| self.handle(event)))
    }

    pub fn handle(&mut self, event: Event) -> News {
        match event {
            Event::Joined(now) => {
                self.joining.remove(&now.group);
                self.joined("joined", &now);
            }
            Event::Rejoined(now) => {
                self.lost.remove(&now.group);
                self.joined("rejoined", &now);
            }
            Event::Lost(now) => {
                self.lost.insert(now.group);
                group::lost(self.report, &now);
            }
            Event::Ipoib(now) => group::ipoib(self.report, &now),
            Event::GroupChanged(now) => group::changed(self.report, &now),
            Event::JoinFailed(last) | Event::Left(last) => {
                group::ended(self.report, &last, !self.joining.contains(&last.group));
                return News::Ended;
            }
            Event::Multicast { group, packet, .. } => return News::Received(group, packet),
            Event::MulticastSent { dropped, .. } => return News::Sent { dropped },
            _ => {}
        }
        News::Changed
    }

    fn joined(&mut self, event: &str, now: &Membership) {
        let port = self.accord.port_at(now.device, now.port_num).ok();
        let qp = self.accord.attached(now.group).first();
        let qpn = qp.and_then(|&qp| self.accord.ud_qp(qp)).map(|qp| qp.qpn());
        group::joined(self.report, event, now, port, qpn);
    }

    /// Returns when the module has let go, so that whatever runs next finds things put back.
    pub fn leave(mut self) -> Result<()> {
        for &group in &self.groups {
            self.accord.leave(group)?;
        }
        let end = Instant::now() + Duration::from_secs(10);
        let mut left = 0;
        while left < self.groups.len() {
            match wait::until(&mut self.accord, Some(end))? {
                Some(event) => left += usize::from(event.is_last()),
                None => break,
            }
        }
        Ok(())
    }
}
