// SPDX-License-Identifier: GPL-2.0

//! A multicast membership: the protocol's state machine, and all that it acts on.

mod event;
mod join;
mod link;

pub(crate) use join::join;
pub(crate) use link::Link;

use crate::{
    abi::{request::Join, uapi, Cause, Host},
    claims::Claim,
    counters::{self, Counted},
    hca::Hcas,
    object::Standing,
    proto::{self, group::State, mgid, Instant},
    source::{ip_host, Site, Source},
};
use core::net::{IpAddr, Ipv4Addr};
use kext::net::{Namespace, NetDevice};
use rdma::{Gid, GroupRecord, Membership, RoceVersion};

pub(crate) type Machine = proto::group::Group<Cause>;

/// A group on an interface.
struct Target {
    namespace: Namespace,
    ifindex: u32,
    join: Join,
}

/// Where a membership is, or would be if it were asked for now.
#[derive(Clone, Copy)]
struct Seat {
    site: Site,
    mgid: Gid,
    /// The interface's address of the group's family, or the wildcard.
    local: Host,
    is_roce: bool,
}

impl Target {
    fn has(&self, flag: u32) -> bool {
        self.join.flags & flag != 0
    }

    fn interface(&self) -> Result<NetDevice, Cause> {
        self.namespace
            .device(self.ifindex)
            .ok_or(Cause::NoInterface)
    }

    fn locate(&self, hcas: &Hcas, interface: &NetDevice) -> Result<(Source, Seat), Cause> {
        let is_roce = !interface.is_infiniband();
        let broadcast = Gid::of_ipoib(&interface.broadcast()).0;
        let (mgid, address) = match self.join.group {
            Host::Ip { addr, .. } => {
                let mgid = match (is_roce, self.has(uapi::JOIN_RDMA_UDP)) {
                    (true, _) => addr.into(),
                    (false, true) => Gid(mgid::of_rdma_udp(addr, broadcast)),
                    (false, false) => Gid(mgid::of_ip(addr, broadcast)),
                };
                (mgid, self.namespace.source_for(interface, addr))
            }
            Host::Gid { gid, .. } if !is_roce => (Gid(gid), None),
            _ => return Err(Cause::BadValue),
        };
        // InfiniBand needs no address, and RoCE has no GID for this one.
        let from = address.unwrap_or(IpAddr::V4(Ipv4Addr::UNSPECIFIED));
        let source = Source::on(hcas, &self.namespace, interface, from, RoceVersion::V2)?;
        let seat = Seat {
            site: source.site,
            mgid,
            local: address.map_or(Host::Any, |address| ip_host(address, self.ifindex)),
            is_roce,
        };
        Ok((source, seat))
    }
}

/// All of a group but its state machine.
struct Body {
    target: Target,
    /// Of the last attempt.
    seat: Seat,
    /// Of the last attempt that succeeded, with the attributes that it gave.
    joined: Option<(Seat, uapi::ib_accord_qp_attr)>,
    /// On InfiniBand, the attempt or what it gave.
    membership: Option<Membership>,
    /// The broadcast group, as last seen. IPoIB is not a member of it while the interface is down.
    template: Option<GroupRecord>,
    /// Whether the host itself is in the way. A pause is cut short when it no longer is.
    is_blocked: bool,
    /// Until the group has ended.
    claim: Option<Claim>,
}

pub(crate) struct Group {
    machine: Machine,
    body: Body,
    /// The local address and IPoIB's state, as in the last event that was read.
    told: Option<(Host, u32)>,
    /// IPoIB's state, as of the last input.
    ipoib: u32,
    standing: Standing,
    _counted: Counted<{ uapi::COUNTER_GROUPS }>,
}

impl Group {
    fn new(target: Target, seat: Seat) -> Result<Self, Cause> {
        let now = Instant(kext::now_ms());
        let deadline = now.after(proto::Millis(target.join.deadline_ms));
        Ok(Self {
            machine: Machine::new(now, deadline, Cause::NoSa),
            body: Body {
                target,
                seat,
                joined: None,
                membership: None,
                template: None,
                is_blocked: false,
                claim: None,
            },
            told: None,
            ipoib: 0,
            standing: Standing::new()?,
            _counted: Counted::new(),
        })
    }

    /// Gives it an input. Every change to a group goes through here.
    pub(crate) fn drive(
        &mut self,
        now: Instant,
        hcas: &Hcas,
        f: impl FnOnce(&mut Machine, &mut Link<'_>),
    ) {
        let before = self.machine.state();
        f(&mut self.machine, &mut Link::new(now, hcas, &mut self.body));
        self.ipoib = self.ipoib_flags();
        match (before, self.machine.state()) {
            (State::Rejoining, State::Member) => counters::count(uapi::COUNTER_REJOINS),
            (State::Joining, State::Failed(_)) if now >= self.machine.deadline() => {
                counters::count(uapi::COUNTER_TIMEOUTS);
            }
            _ => (),
        }
    }

    /// Whether [`Link::glance`] would find nothing new.
    pub(crate) fn is_quiet(&self) -> bool {
        let is_known = match self.body.membership.as_ref().and_then(Membership::status) {
            Some(status) => status.is_ok() && self.machine.state() == State::Member,
            None => true,
        };
        let is_void = self.body.claim.as_ref().is_some_and(Claim::is_void);
        is_known && !is_void && self.ipoib == self.ipoib_flags()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.machine.has_ended()
    }

    /// An `enum ib_accord_ipoib_flags`.
    pub(crate) fn ipoib_flags(&self) -> u32 {
        self.body.claim.as_ref().map_or(0, Claim::flags)
    }

    pub(crate) fn give_claim(&mut self, claim: Claim) {
        self.body.claim = Some(claim);
    }

    /// A claim must not be dropped under a session's lock.
    pub(crate) fn take_claim(&mut self) -> Option<Claim> {
        self.body.claim.take()
    }
}
