// SPDX-License-Identifier: GPL-2.0

//! One HCA's objects.

use core::fmt;

use ibdevsim_subnet::{Gid, Lid, Port, Qpn, Quirks, Slot};
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use provider::Umem;
use provider::{Access, AhAttr, Completion, CqId, Event, Handle, Key, PdId, Request, Sge, SrqId};

use crate::cq::Cq;
use crate::mad::Watch;
use crate::qp::Qp;
use crate::schedule::{Element, Schedule};
use crate::srq::Srq;
use crate::table::Table;

pub(crate) const MAX_ATTACHMENTS: u32 = 1 << 16;

/// An HCA's name, which is also that of its device and of its directories.
#[derive(Clone, Copy)]
pub(crate) struct Name([u8; Self::MAX]);

impl Name {
    pub(crate) const MAX: usize = 31;

    pub(crate) fn new(text: &[u8]) -> Option<Self> {
        let is_plain = |&byte: &u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
        let mut name = [0; Self::MAX];
        name.get_mut(..text.len())?.copy_from_slice(text);
        text.iter().all(is_plain).then_some(Self(name))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = core::str::from_utf8(&self.0).unwrap_or_default();
        f.write_str(text.trim_end_matches('\0'))
    }
}

pub(crate) struct Mr {
    pub(crate) pd: PdId,
    pub(crate) memory: Umem,
    pub(crate) start: u64,
    pub(crate) access: Access,
}

/// What QPs use.
pub(crate) struct Objects {
    pub(crate) cqs: Table<Cq>,
    pub(crate) srqs: Table<Srq>,
    pub(crate) mrs: Table<Mr>,
    pub(crate) ahs: Table<(PdId, AhAttr)>,
}

impl Objects {
    /// The memory of a buffer and its place there, if its key covers all of it for this use.
    pub(crate) fn find(&self, pd: PdId, buffer: &Sge, access: Access) -> Option<(&Umem, usize)> {
        let Key(key) = buffer.key;
        let region = self.mrs.get(key)?;
        let offset = usize::try_from(buffer.address.checked_sub(region.start)?).ok()?;
        let end = offset.checked_add(buffer.len as usize)?;
        (region.pd == pd && region.access.allows(access) && end <= region.memory.size())
            .then_some((&region.memory, offset))
    }
}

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
    pub(crate) groups: McastTable,
    pub(crate) watch: Watch,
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
            groups: McastTable {
                members: RBTree::new(),
                len: 0,
            },
            watch: Watch::new()?,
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

/// What a QP can reach while it works.
pub(crate) struct Context<'a> {
    pub(crate) slot: Slot,
    pub(crate) quirks: Quirks,
    pub(crate) port: &'a mut Port,
    pub(crate) objects: &'a mut Objects,
    pub(crate) schedule: &'a mut Schedule,
}

impl Context<'_> {
    pub(crate) fn complete(&mut self, id: CqId, completion: Completion, solicited: bool) {
        let Some(cq) = self.objects.cqs.get_mut(id.0) else {
            return;
        };
        if let Some(event) = cq.push(completion, solicited) {
            cq.events
                .post(self.schedule, self.slot, Element::Cq(id), event);
        }
    }

    /// The next request of an SRQ, and the domain of its buffers.
    pub(crate) fn take_shared(&mut self, id: SrqId) -> Option<(Request, PdId)> {
        let srq = self.objects.srqs.get_mut(id.0)?;
        let request = srq.queue.pop()?;
        if srq.trip_limit() {
            srq.events
                .post(self.schedule, self.slot, Element::Srq(id), Event::SrqLimit);
        }
        Some((request, srq.pd))
    }
}
