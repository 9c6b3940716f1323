// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Multicast.

use super::{bind::ip_of, foreign, require, Cm, Result};
use crate::accord::{to_raw, Call};
use crate::id::{event, gid_of, Id, Shadow, State};
use crate::settings::note;
use crate::ucma::abi::{self, Event, Kind};
use crate::ucma::{Command, Token};
use accord_abi::{uapi::*, Addr, Cause, Host};
use rustix::io::Errno;

/// Marks the number of a membership of ours. The kernel counts its own from 0.
const OURS: u32 = 1 << 31;
/// `RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER`.
const SEND_ONLY: u16 = 1;

pub struct Membership {
    /// One of its own, so that its unread events go when it is left.
    pub shadow: Shadow,
    pub id: u32,
    /// The module's, until it has ended.
    handle: Option<u64>,
    /// What the program has last been told.
    joined: Option<ib_accord_group_event>,
}

/// Whether an IPv6 address is an MGID that the SA has given out.
fn is_assigned(gid: [u8; 16]) -> bool {
    matches!(gid, [0xff, 0x10..=0x1f, 0xa0, 0x1b, ..])
}

impl Cm {
    pub(super) fn join(&mut self, id: &mut Id, command: &Command<'_>) -> Result {
        let join: abi::Join = command.body();
        let is_ready = matches!(id.state, State::Bound | State::AddrResolved) && id.is_datagram();
        require(is_ready && join.flags <= SEND_ONLY)?;
        let source = id.source.ok_or(Errno::INVAL)?;
        let mut addr = ip_of(&join.addr, join.len)?;
        addr.set_port(0);

        // On InfiniBand rdma_cm sends no IGMP, and on RoCE its datagrams have no TOS.
        let mut flags = JOIN_SEND_ONLY * u32::from(join.flags);
        flags |= JOIN_NO_ANNOUNCE * u32::from(!source.is_roce());
        let (mut group, mut qkey) = (to_raw(addr), None);
        if !source.is_roce() && is_assigned(gid_of(addr)) {
            let host = Host::Gid {
                gid: gid_of(addr),
                pkey: 0,
            };
            (group, qkey) = (Addr::from(host).into(), Some(id.default_qkey()?));
        } else if id.space == abi::PS_UDP {
            flags |= JOIN_RDMA_UDP;
        }
        let call = Call::new(OBJECT_GROUP, GROUP_JOIN, 0)
            .input(ATTR_GROUP, &group)
            .number(ATTR_IFINDEX, source.ifindex)
            .number(ATTR_FLAGS, flags)
            .optional(ATTR_QKEY, qkey)
            .optional(ATTR_TOS, source.is_roce().then_some(0u8));
        let handle = match self.module.run(call) {
            Err(Cause::HostGroup) => return foreign("it joins a group that the host itself needs"),
            Err(Cause::BadValue) => return foreign("it joins what is not a multicast address"),
            done => done?.handle,
        };
        let created = command.channel.create_id(id.space);
        let number = created.inspect_err(|_| self.release((OBJECT_GROUP, handle)))?;
        let membership = Membership {
            shadow: Shadow::new(command.channel, number, join.uid),
            id: id.shadow.number,
            handle: Some(handle),
            joined: None,
        };
        self.memberships.insert(number, membership);
        self.owners.insert(handle, number);
        id.groups.insert(number);
        note(format_args!(
            "id {} joins through ib_accord, the group {}",
            id.shadow.number,
            addr.ip()
        ));
        Ok(command.respond(&(number | OURS))?)
    }

    pub(super) fn leave(&mut self, command: &Command<'_>) -> rustix::io::Result<()> {
        let number = command.body::<abi::Question>().id ^ OURS;
        let found = self.memberships.get(&number);
        let Some(&Membership {
            id,
            shadow: Shadow { reported, .. },
            ..
        }) = found.filter(|it| it.shadow.channel == command.channel)
        else {
            return command.forward();
        };
        self.end_membership(number);
        if let Some(id) = self.ids.get_mut(&id) {
            id.groups.remove(&number);
        }
        command.respond(&reported)
    }

    pub(super) fn end_membership(&mut self, number: u32) {
        let Some(membership) = self.memberships.remove(&number) else {
            return;
        };
        if let Some(handle) = membership.handle {
            self.release((OBJECT_GROUP, handle));
        }
        // The shadows of a channel that is being closed go with it.
        if self.channels.contains_key(&membership.shadow.channel) {
            membership.shadow.channel.destroy_id(number);
        }
    }

    /// The event of a membership that a token stands for. It counts as its id's too.
    pub(super) fn take_group_event(&mut self, token: Token) -> Option<Event> {
        let membership = self.memberships.get_mut(&token.id)?;
        let event = membership.shadow.take(token)?.event;
        membership.shadow.reported += 1;
        self.ids.get_mut(&membership.id)?.shadow.reported += 1;
        Some(Event {
            id: event.id | OURS,
            ..event
        })
    }

    /// Returns the event's cause.
    ///
    /// A gap is not told, since a program would give up on it. After one, the program hears only of a
    /// new MLID, to which librdmacm attaches its QP.
    pub(super) fn take_membership_event(
        &mut self,
        number: u32,
        event: &ib_accord_group_event,
    ) -> u16 {
        let Some(it) = self.memberships.get_mut(&number) else {
            return CAUSE_NONE;
        };
        let port = self
            .ids
            .get(&it.id)
            .and_then(|id| id.source)
            .map(|it| (it.port.device, it.port.port_num));
        let errno = match (event.hdr.type_, Cause::from_raw(event.cause)) {
            (EVENT_JOINED | EVENT_REJOINED, _) if port == Some((event.device, event.port_num)) => {
                let new = event::joined(event);
                if it
                    .joined
                    .replace(*event)
                    .is_none_or(|old| event::joined(&old).param != new.param)
                {
                    it.shadow.post(new);
                }
                return CAUSE_NONE;
            }
            (EVENT_JOINED | EVENT_REJOINED, _) => Errno::NETRESET,
            (EVENT_FAILED | EVENT_DOWN, Some(Cause::DeviceRemoved)) => return event.cause,
            (EVENT_FAILED, Some(Cause::NoSa | Cause::PortDown)) => Errno::TIMEDOUT,
            (EVENT_FAILED, _) => Errno::INVAL,
            (EVENT_DOWN, _) => Errno::NETRESET,
            _ => return CAUSE_NONE,
        };
        it.shadow.post(event::failure(Kind::MulticastError, errno));
        if let Some(handle) = it.handle.take() {
            self.release((OBJECT_GROUP, handle));
        }
        CAUSE_NONE
    }
}
