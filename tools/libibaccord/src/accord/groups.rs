// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The calls on groups, and their events.

use crate::error::{Error, ErrorKind, Result};
use crate::supplier::{Activity, Supplier};
use crate::sys::ioctl::{Call, Group, Ipoib, Join, Membership, UdQp};
use crate::{accord::Accord, addr::Host, event::Event};
use accord_abi::{uapi, Cause};
use ibaccord_engine::Qpn;
use std::mem;

#[derive(Default)]
pub(super) struct GroupState {
    /// As at the newest event, once it has joined.
    pub(super) membership: Option<Membership>,
    /// The shared QP, once this group has asked for it.
    pub(super) shared: Option<UdQp>,
    pub(super) attached: Vec<UdQp>,
    pub(super) send_only: bool,
    /// The caller has left, or the module has ended it. It takes no more QPs.
    pub(super) leaving: bool,
    attach: bool,
    /// The caller has been given `Joined`.
    announced: bool,
    lost: bool,
    fault: Option<Error>,
    /// The module has freed the handle, but the caller has yet to see the last event.
    ended: bool,
}

impl<S: Supplier> Accord<S> {
    /// Starts to join an IP group, or on InfiniBand an MGID. [`Event::Joined`] follows.
    ///
    /// No QP is attached unless [`Join::attach`] or [`attach`](Self::attach) says so.
    pub fn join(&mut self, group: Host, options: &Join) -> Result<Group> {
        self.join_all(&[group], options).remove(0)
    }

    /// [`join`](Self::join) for many groups in one system call, with a result for each.
    pub fn join_all(&mut self, groups: &[Host], options: &Join) -> Vec<Result<Group>> {
        let failed = |error: Error, addr| {
            let error = match error.cause() {
                Some(Cause::NoRoute | Cause::NeedsZone) => error.with_cure("name the interface"),
                Some(Cause::TooManyObjects) => error
                    .with_message("the interface has 16384 groups, or this Accord 262144 objects")
                    .with_cure("leave some; the interface's limit is for all programs together"),
                _ => error,
            };
            error.context(format_args!("cannot join {addr}"))
        };
        if options.attach && options.send_only {
            let refuse = |addr| Err(failed(cannot_receive(), addr));
            return groups.iter().map(refuse).collect();
        }
        let mut calls: Vec<_> = groups.iter().map(|&group| options.call(group)).collect();
        self.file.run(&mut calls);
        let results = calls.iter().zip(groups).map(|(call, addr)| {
            let group = Group(call.result().map_err(|error| failed(error, addr))?);
            self.pool.labels.set(group, 0);
            let state = self.groups.entry(group).or_default();
            (state.attach, state.send_only) = (options.attach, options.send_only);
            Ok(group)
        });
        results.collect()
    }

    /// Detaches the group's QPs, and leaves it. The last event follows.
    pub fn leave(&mut self, group: Group) -> Result<()> {
        let mut call = Call::new(uapi::OBJECT_GROUP, uapi::GROUP_LEAVE, group.0);
        let left = match self.groups.get(&group) {
            Some(state) if state.ended => Ok(()),
            Some(_) => self.file.call(&mut call).map(drop),
            None => Err(Cause::BadHandle.into()),
        };
        left.map_err(|error| error.context("cannot leave"))?;
        self.detach_all(group);
        Ok(())
    }

    /// The group as the library last heard of it, once it has joined.
    pub fn membership(&self, group: Group) -> Option<&Membership> {
        self.groups.get(&group)?.membership.as_ref()
    }

    /// Asks whether IPoIB is attached to the group now. [`Event::Ipoib`] tells of changes.
    pub fn ipoib(&self, group: Group) -> Result<Ipoib> {
        let mut call = Call::new(uapi::OBJECT_GROUP, uapi::GROUP_QUERY, group.0)
            .number(uapi::ATTR_OUT_IPOIB, 0u8);
        let done = self.file.call(&mut call);
        done.map_err(|error| error.context("cannot query the group"))?;
        Ok(Ipoib::from_raw(call.out_number(uapi::ATTR_OUT_IPOIB) as u32))
    }

    pub(super) fn on_group(&mut self, kind: u16, mut now: Membership) {
        let group = now.group;
        now.user_data = self.pool.labels.of(group);
        let Some(state) = self.groups.get_mut(&group) else {
            return;
        };
        if matches!(kind, uapi::EVENT_FAILED | uapi::EVENT_DOWN) {
            state.ended = true;
            // If the module ended it first, a QP's failure was only a symptom.
            now.fault = state
                .fault
                .take()
                .filter(|_| now.cause == Some(Cause::Closed));
            self.events.push_back(match state.announced {
                true => Event::Left(now),
                false => Event::JoinFailed(now),
            });
            return self.detach_all(group);
        }
        if state.leaving {
            return;
        }
        let (make, ready): (fn(_) -> _, _) = match kind {
            uapi::EVENT_JOINED => {
                state.membership = Some(now.clone());
                let wanted = mem::take(&mut state.attach);
                let qp = wanted.then(|| self.group_qp(group));
                let attached = qp.map(|qp| self.attach(group, qp?));
                (Event::Joined, attached.unwrap_or(Ok(())))
            }
            uapi::EVENT_REJOINED => {
                state.lost = false;
                state.membership = Some(now.clone());
                (Event::Rejoined, self.reattach(group))
            }
            uapi::EVENT_LOST | uapi::EVENT_IPOIB | uapi::EVENT_CHANGED => {
                // The QPs stay as they are until the rejoin, and so do their attributes.
                let Some(known) = &mut state.membership else {
                    return;
                };
                (known.ipoib, known.cause, known.local) = (now.ipoib, now.cause, now.local);
                state.lost |= kind == uapi::EVENT_LOST;
                match kind {
                    uapi::EVENT_LOST => (Event::Lost, Ok(())),
                    uapi::EVENT_IPOIB => (Event::Ipoib, Ok(())),
                    _ => (Event::GroupChanged, Ok(())),
                }
            }
            _ => return,
        };
        match ready {
            Ok(()) => {
                self.groups.entry(group).or_default().announced = true;
                self.events.push_back(make(now));
            }
            Err(error) => self.abandon_group(group, error),
        }
    }

    pub(super) fn on_ud_activity(&mut self, qp: UdQp, qpn: Qpn, what: Activity) {
        match what {
            Activity::Multicast(packet) => {
                let groups = self.ud_qps.receivers(qp, packet.mgid).iter();
                let packets = std::iter::repeat_n(packet, groups.len());
                let event = |(&group, packet)| Event::Multicast { group, qp, packet };
                self.events.extend(groups.zip(packets).map(event));
            }
            // The rest may be of a QP that has just been replaced.
            _ if !self.ud_qps.is_current(qp, qpn) => {}
            Activity::Sent => self.finish_send(qp, false),
            Activity::Broken(error) => self.on_broken(qp, error),
            Activity::Arrived | Activity::Received(_) | Activity::Datagram(..) => {}
        }
    }

    /// A send can stop a QP, if the link has just gone down. To its groups that is only a gap.
    fn on_broken(&mut self, qp: UdQp, error: Error) {
        let uses = |state: &GroupState| state.shared == Some(qp) || state.attached.contains(&qp);
        let users = self.groups.iter().filter(|(_, s)| uses(s) && !s.leaving);
        let users = users.filter_map(|(_, state)| Some((state.membership.clone()?, state.lost)));
        let users: Vec<_> = users.collect();
        let replaced = self.replace(qp, None);
        if replaced.is_err() {
            self.ud_qps.unshare(qp);
        }
        for (mut now, lost) in users {
            if let Err(why) = &replaced {
                self.abandon_group(now.group, why.clone().context(error.message()));
            } else if !lost {
                now.cause = None;
                let mut gap = now.clone();
                gap.fault = Some(error.clone());
                self.events.extend([Event::Lost(gap), Event::Rejoined(now)]);
            }
        }
    }

    /// Leaves a group that cannot go on. Its last event will carry `error`.
    fn abandon_group(&mut self, group: Group, error: Error) {
        if let Some(state) = self.groups.get_mut(&group).filter(|state| !state.leaving) {
            state.fault = Some(error);
            // The handle is good, so this cannot be refused.
            let _ = self.leave(group);
        }
    }
}

pub(super) fn cannot_receive() -> Error {
    let kind = ErrorKind::Cause(Cause::BadValue);
    Error::new(kind, "a send-only member cannot attach a QP").with_cure("join as a full member")
}
