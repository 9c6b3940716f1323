// SPDX-License-Identifier: GPL-2.0 OR MIT

//! UD QPs for multicast, and which of them is attached to what.

use super::groups::{cannot_receive, GroupState};
use super::pool::{self, QpSet};
use super::Accord;
use crate::error::{Error, ErrorKind, Result};
use crate::supplier::{Need, Owner, Supplier};
use crate::sys::ioctl::{Group, Membership, UdQp};
use crate::sys::verbs::QpRef;
use crate::{addr::Gid, event::Event};
use accord_abi::Cause;
use ibaccord_engine::Qpn;
use std::collections::{HashMap, VecDeque};
use std::mem;

/// What a UD QP must have in common with its groups.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(super) struct UdAttr {
    device: u32,
    port_num: u8,
    pkey_index: u16,
    qkey: u32,
    max_datagram: usize,
}

impl From<&Membership> for UdAttr {
    fn from(membership: &Membership) -> Self {
        Self {
            device: membership.device,
            port_num: membership.port_num,
            pkey_index: membership.qp.pkey_index,
            qkey: membership.qp.qkey,
            max_datagram: pool::max_datagram(&membership.qp),
        }
    }
}

/// A device knows one attachment for each QP and MGID, however many joins lead to it.
#[derive(Default)]
struct Attachment {
    /// What the device was given, while it has the QP attached.
    mlid: Option<u16>,
    groups: Vec<Group>,
}

struct Ud<Q> {
    set: QpSet<Q>,
    attr: UdAttr,
    /// The group for which it was made.
    group: Group,
    attachments: HashMap<Gid, Attachment>,
    /// How many groups have it as their shared QP. `None` if it is from `new_qp`.
    sharers: Option<usize>,
    /// The group of each datagram of `multicast` that has yet to get its event.
    sending: VecDeque<Group>,
}

pub(super) struct UdQps<Q> {
    all: HashMap<UdQp, Ud<Q>>,
    shared: HashMap<UdAttr, UdQp>,
    made: u64,
}

impl<Q> UdQps<Q> {
    pub(super) fn new() -> Self {
        Self {
            all: HashMap::new(),
            shared: HashMap::new(),
            made: 0,
        }
    }

    pub(super) fn receivers(&self, qp: UdQp, mgid: Gid) -> &[Group] {
        let attachment = self.all.get(&qp).and_then(|ud| ud.attachments.get(&mgid));
        attachment.map_or(&[], |attachment| &attachment.groups)
    }

    pub(super) fn is_current(&self, qp: UdQp, qpn: Qpn) -> bool {
        self.all.get(&qp).is_some_and(|ud| ud.set.qpns == [qpn])
    }

    /// Keeps later groups off this QP.
    pub(super) fn unshare(&mut self, qp: UdQp) {
        self.shared.retain(|_, shared| *shared != qp);
    }

    pub(super) fn sets(&mut self) -> impl Iterator<Item = &mut QpSet<Q>> {
        self.all.values_mut().map(|ud| &mut ud.set)
    }

    fn get(&mut self, qp: UdQp) -> Result<&mut Ud<Q>> {
        Ok(self.all.get_mut(&qp).ok_or(Cause::BadHandle)?)
    }
}

impl Attachment {
    /// Some devices tell attachments apart by MGID alone, so the old one must go first.
    fn set(&mut self, qp: QpRef<'_>, mgid: Gid, mlid: Option<u16>) -> Result<()> {
        if self.mlid != mlid {
            if let Some(old) = self.mlid.take() {
                qp.detach(mgid, old);
            }
            mlid.map_or(Ok(()), |mlid| qp.attach(mgid, mlid))?;
            self.mlid = mlid;
        }
        Ok(())
    }
}

impl<S: Supplier> Accord<S> {
    /// The QP that the group shares with our others of the same port, partition and Q_Key.
    ///
    /// The first call asks the supplier for it, and it goes back after the last of those groups.
    /// It is ready to send. This does not attach it.
    pub fn group_qp(&mut self, group: Group) -> Result<UdQp> {
        let (state, membership) = self.joined(group)?;
        if let Some(qp) = state.shared {
            return Ok(qp);
        }
        let attr = UdAttr::from(&membership);
        let qp = match self.ud_qps.shared.get(&attr) {
            Some(&qp) => qp,
            None => self.new_qp(group)?,
        };
        self.ud_qps.shared.insert(attr, qp);
        *self.ud_qps.get(qp)?.sharers.get_or_insert(0) += 1;
        self.joined(group)?.0.shared = Some(qp);
        Ok(qp)
    }

    /// Another QP from the supplier, for any groups of this one's port, partition and Q_Key.
    ///
    /// It is ready to send, is not attached, and lives until [`free_qp`](Self::free_qp).
    pub fn new_qp(&mut self, group: Group) -> Result<UdQp> {
        let attr = UdAttr::from(&self.joined(group)?.1);
        self.ud_qps.made += 1;
        let qp = UdQp(self.ud_qps.made);
        let ud = Ud {
            set: self.supply_ud(qp, attr, group)?,
            attr,
            group,
            attachments: HashMap::new(),
            sharers: None,
            sending: VecDeque::new(),
        };
        self.ud_qps.all.insert(qp, ud);
        Ok(qp)
    }

    /// Detaches a QP of [`new_qp`](Self::new_qp) from all groups, and gives it to the supplier.
    pub fn free_qp(&mut self, qp: UdQp) -> Result<()> {
        if self.ud_qps.get(qp)?.sharers.is_some() {
            let kind = ErrorKind::Cause(Cause::BadValue);
            return Err(Error::new(kind, "a shared QP goes with its last group"));
        }
        self.discard(qp)
    }

    /// The supplier's handle on a QP. Ask again after [`Event::Rejoined`](crate::Event), since a
    /// QP is replaced if it has failed, its P_Key has moved or the group's Q_Key is new.
    pub fn ud_qp(&self, qp: UdQp) -> Option<&S::Qp> {
        self.ud_qps.all.get(&qp)?.set.qps.first()
    }

    /// The QPs that are attached to a group.
    pub fn attached(&self, group: Group) -> &[UdQp] {
        self.groups.get(&group).map_or(&[], |state| &state.attached)
    }

    /// Has `qp` receive the group, also after each rejoin. A second call changes nothing.
    pub fn attach(&mut self, group: Group, qp: UdQp) -> Result<()> {
        let (state, membership) = self.joined(group)?;
        if state.send_only {
            return Err(cannot_receive());
        }
        let attr = UdAttr::from(&membership);
        if self.ud_qps.shared.get(&attr) == Some(&qp) {
            // So that the QP lives as long as this group, too.
            self.group_qp(group)?;
        }
        let ud = self.ud_qps.get(qp)?;
        if ud.attr != attr {
            let message = "the QP has another port, partition, Q_Key or MTU than the group";
            let error = Error::new(ErrorKind::Cause(Cause::BadValue), message);
            return Err(error.with_cure("make one for this group"));
        }
        let (lent, mgid) = (self.pool.supplier.lend(&ud.set.qps[0]), membership.mgid());
        let attachment = ud.attachments.entry(mgid).or_default();
        let attached = attachment.set(lent, mgid, Some(membership.mlid()));
        if attached.is_ok() && !attachment.groups.contains(&group) {
            attachment.groups.push(group);
            self.joined(group)?.0.attached.push(qp);
        } else if attachment.groups.is_empty() {
            ud.attachments.remove(&mgid);
        }
        attached
    }

    /// Has `qp` no longer receive the group, if it did. The membership stays.
    pub fn detach(&mut self, group: Group, qp: UdQp) -> Result<()> {
        let state = self.groups.get_mut(&group).ok_or(Cause::BadHandle)?;
        let ud = self.ud_qps.get(qp)?;
        state.attached.retain(|&other| other != qp);
        let Some(mgid) = state.membership.as_ref().map(Membership::mgid) else {
            return Ok(());
        };
        if let Some(attachment) = ud.attachments.get_mut(&mgid) {
            attachment.groups.retain(|&other| other != group);
            if attachment.groups.is_empty() {
                attachment.set(self.pool.supplier.lend(&ud.set.qps[0]), mgid, None)?;
                ud.attachments.remove(&mgid);
            }
        }
        Ok(())
    }

    fn joined(&mut self, group: Group) -> Result<(&mut GroupState, Membership)> {
        let state = self.groups.get_mut(&group).ok_or(Cause::BadHandle)?;
        match state.membership.clone().filter(|_| !state.leaving) {
            Some(membership) => Ok((state, membership)),
            None => {
                let kind = ErrorKind::Cause(Cause::WrongState);
                Err(Error::new(kind, "the group is not joined yet, or any more"))
            }
        }
    }

    fn supply_ud(&mut self, qp: UdQp, attr: UdAttr, group: Group) -> Result<QpSet<S::Qp>> {
        let need = Need {
            owner: Owner::Multicast(qp),
            handle: group.into(),
            user_data: self.pool.labels.of(group),
            port: &*self.pool.port(&self.file, attr.device, attr.port_num)?,
            pkey_index: attr.pkey_index,
            qkey: Some(attr.qkey),
            max_datagram: attr.max_datagram,
            info: None,
        };
        self.pool.datagram(need)
    }

    fn discard(&mut self, qp: UdQp) -> Result<()> {
        let groups = self
            .ud_qps
            .get(qp)?
            .attachments
            .values()
            .flat_map(|a| &a.groups);
        for group in groups.copied().collect::<Vec<_>>() {
            self.detach(group, qp)?;
        }
        self.drop_sends(qp)?;
        self.ud_qps.unshare(qp);
        if let Some(ud) = self.ud_qps.all.remove(&qp) {
            self.pool.give_back(ud.set);
        }
        Ok(())
    }

    /// Follows a group that has rejoined to its new MLID, P_Key index and Q_Key.
    pub(super) fn reattach(&mut self, group: Group) -> Result<()> {
        let (state, membership) = self.joined(group)?;
        let (attr, qps) = (UdAttr::from(&membership), state.attached.clone());
        let shared = state.shared;
        for mut qp in qps.iter().copied() {
            let ud = self.ud_qps.get(qp)?;
            if ud.attr != attr && ud.sharers.is_none() {
                // A QP in RTS cannot change its P_Key index.
                self.replace(qp, Some(attr))?;
            } else if ud.attr != attr {
                // Its other groups may have stayed behind, so this one moves alone.
                self.detach(group, qp)?;
                self.release_shared(group);
                qp = self.group_qp(group)?;
            }
            self.attach(group, qp)?;
        }
        let moved = |qp| self.ud_qps.all.get(&qp).is_some_and(|ud| ud.attr != attr);
        if shared.is_some_and(moved) && self.joined(group)?.0.shared == shared {
            self.release_shared(group);
        }
        Ok(())
    }

    pub(crate) fn count_send(&mut self, qp: UdQp, group: Group) -> Result<()> {
        self.ud_qps.get(qp).map(|ud| ud.sending.push_back(group))
    }

    pub(super) fn finish_send(&mut self, qp: UdQp, dropped: bool) {
        let group = (self.ud_qps.all.get_mut(&qp)).and_then(|ud| ud.sending.pop_front());
        self.pool.labels.sent_to.push_back(group);
        self.events.push_back(Event::MulticastSent { qp, dropped });
    }

    fn drop_sends(&mut self, qp: UdQp) -> Result<()> {
        (0..self.ud_qps.get(qp)?.sending.len()).for_each(|_| self.finish_send(qp, true));
        Ok(())
    }

    /// Has a new QP take its place and its groups, perhaps with another `attr`.
    pub(super) fn replace(&mut self, qp: UdQp, attr: Option<UdAttr>) -> Result<()> {
        let attr = attr.unwrap_or(self.ud_qps.get(qp)?.attr);
        self.drop_sends(qp)?;
        let group = self.ud_qps.get(qp)?.group;
        let new = self.supply_ud(qp, attr, group)?;
        let ud = self.ud_qps.get(qp)?;
        let old = mem::replace(&mut ud.set, new);
        ud.attr = attr;
        let mut moved = Ok(());
        for (&mgid, attachment) in &mut ud.attachments {
            let [from, to] = [&old, &ud.set].map(|set| self.pool.supplier.lend(&set.qps[0]));
            let mlid = attachment.mlid;
            let detached = attachment.set(from, mgid, None);
            moved = moved.and(detached).and(attachment.set(to, mgid, mlid));
        }
        self.pool.give_back(old);
        moved
    }

    /// Also keeps the group from taking more QPs.
    pub(super) fn detach_all(&mut self, group: Group) {
        let Some(state) = self.groups.get_mut(&group) else {
            return;
        };
        state.leaving = true;
        for qp in mem::take(&mut state.attached) {
            // Both handles are good, and nothing else can fail.
            let _ = self.detach(group, qp);
        }
    }

    pub(super) fn release_shared(&mut self, group: Group) {
        let Some(qp) = self.groups.get_mut(&group).and_then(|s| s.shared.take()) else {
            return;
        };
        let Ok(ud) = self.ud_qps.get(qp) else { return };
        ud.sharers = ud.sharers.map(|sharers| sharers - 1);
        if ud.sharers == Some(0) {
            // Its handle and those of its groups are good.
            let _ = self.discard(qp);
        }
    }
}
