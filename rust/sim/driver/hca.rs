// SPDX-License-Identifier: GPL-2.0

//! One HCA's objects.

use ibdevsim_subnet::{fault::Rule, Gid, Lid, Qpn, Quirks, Slot};
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use provider::Handle;

use crate::{context::Objects, name::Name, qp::Qp, stats::MadCounts, table::Table};

pub(crate) const MAX_ATTACHMENTS: u32 = 1 << 16;
pub(crate) const MAX_RULES: usize = 16;

/// A QP's attachment to a group.
pub(crate) type Member = (Gid, Lid, Qpn);

pub(crate) struct McastTable {
    members: RBTree<Member, ()>,
    len: u32,
}

impl McastTable {
    pub(crate) fn attach(&mut self, node: RBTreeNode<Member, ()>) -> Result {
        if self.len == MAX_ATTACHMENTS {
            return Err(ENOMEM);
        }
        self.len += u32::from(self.members.insert(node).is_none());
        Ok(())
    }

    pub(crate) fn detach(&mut self, member: &Member) -> Result {
        self.members.remove(member).ok_or(EINVAL)?;
        self.len -= 1;
        Ok(())
    }

    pub(crate) fn detach_all(&mut self, qpn: Qpn) {
        let mut cursor = self.members.cursor_front_mut();
        while let Some(at) = cursor {
            cursor = if at.current().0 .2 == qpn {
                self.len -= 1;
                at.remove_current().0
            } else {
                at.move_next()
            };
        }
    }

    /// The first attachment at or after `member`, in order of MGID, MLID and QPN.
    pub(crate) fn first_from(&self, member: Member) -> Option<Member> {
        Some(*self.members.cursor_lower_bound(&member)?.current().0)
    }
}

pub(crate) struct Hca {
    pub(crate) name: Name,
    /// Present once the device is registered.
    pub(crate) handle: Option<Handle>,
    pub(crate) qps: Table<Qp>,
    pub(crate) objects: Objects,
    pub(crate) mcast: McastTable,
    pub(crate) mad_counts: MadCounts,
    /// It keeps the capacity that it starts with.
    pub(crate) faults: KVec<Rule>,
    /// How many MADs the fault rules are holding back.
    pub(crate) delayed: u32,
    pub(crate) quirks: Quirks,
}

impl Hca {
    pub(crate) fn new(name: Name) -> Result<KBox<Self>> {
        let hca = Self {
            name,
            handle: None,
            qps: Table::new(),
            objects: Objects {
                cqs: Table::new(),
                srqs: Table::new(),
                // A key that is off by one names no region.
                mrs: Table::with_numbers(0x100..=u32::MAX, 0x100, 0x100),
                ahs: Table::new(),
            },
            mcast: McastTable {
                members: RBTree::new(),
                len: 0,
            },
            mad_counts: MadCounts::new()?,
            faults: KVec::with_capacity(MAX_RULES, GFP_KERNEL)?,
            delayed: 0,
            quirks: Quirks::default(),
        };
        Ok(KBox::new(hca, GFP_KERNEL)?)
    }

    /// Each HCA's QPNs start somewhere else, so that mixing up the two ends does not go unseen.
    pub(crate) fn number_qps(&mut self, slot: Slot) {
        let numbers = Qpn::GSI.0 + 1..=Qpn::MULTICAST.0 - 1;
        self.qps = Table::with_numbers(numbers, 1, u32::from(slot.number()) << 12);
    }
}
