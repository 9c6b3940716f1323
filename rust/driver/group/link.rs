// SPDX-License-Identifier: GPL-2.0

//! What the state machine does, done with the SA, and what the fabric does, put in its terms.

use super::{Body, Machine, Seat};
use crate::{
    abi::{uapi, Cause},
    hca::Hcas,
    proto::{
        self,
        group::{Setback, State},
        Instant,
    },
    source::Source,
    watch,
};
use kernel::prelude::*;
use kext::net::NetDevice;
use rdma::{Address, Gid, GroupRecord, Membership, Mtu};

/// rdma_cm's Q_Key in `RDMA_PS_UDP`. RoCE has no SA to say otherwise.
const RDMA_UDP_QKEY: u32 = 0x0123_4567;
/// As for rdma_cm's groups.
const ROCE_HOP_LIMIT: u8 = 64;

/// A group's body, for the length of one input.
pub(crate) struct Link<'a> {
    now: Instant,
    hcas: &'a Hcas,
    body: &'a mut Body,
}

impl<'a> Link<'a> {
    pub(super) fn new(now: Instant, hcas: &'a Hcas, body: &'a mut Body) -> Self {
        Self { now, hcas, body }
    }

    /// Where a join would be made now, if one could be.
    fn locate(&self) -> Result<(NetDevice, Source, Seat), Cause> {
        let interface = self.body.target.interface()?;
        let (source, seat) = self.body.target.locate(self.hcas, &interface)?;
        // An InfiniBand QP does not need the interface.
        if !source.entry.port().is_active() || (seat.is_roce && !interface.is_usable()) {
            return Err(Cause::PortDown);
        }
        Ok((interface, source, seat))
    }

    fn succeed(&mut self, address: &Address, path_mtu: u8, qkey: u32) {
        let seat = self.body.seat;
        let attr = uapi::ib_accord_qp_attr {
            qkey,
            path_mtu,
            ..seat.site.address_attr(seat.mgid, address)
        };
        self.body.joined = Some((seat, attr));
    }

    /// Returns whether the join is complete.
    fn attempt(&mut self, may_create: bool) -> Result<bool, Cause> {
        let (interface, source, seat) = self.locate()?;
        let body = &mut *self.body;
        body.seat = seat;
        let is_udp = seat.is_roce || body.target.has(uapi::JOIN_RDMA_UDP);
        let qkey = body.target.join.qkey.or(is_udp.then_some(RDMA_UDP_QKEY));
        if seat.is_roce {
            let address = Address {
                is_global: true,
                hop_limit: ROCE_HOP_LIMIT,
                ..Address::default()
            };
            let mtu = Mtu::of_ethernet(&interface).ok_or(Cause::NoPath)?;
            self.succeed(&address, mtu.code(), qkey.unwrap_or(RDMA_UDP_QKEY));
            return Ok(true);
        }

        // RFC 4391 has a link's groups take after its broadcast group.
        let broadcast = GroupRecord::of(source.entry.port(), Gid::of_ipoib(&interface.broadcast()));
        body.template = broadcast.or(body.template);
        let join = rdma::Join {
            source: &source.entry,
            mgid: seat.mgid,
            pkey: source.pkey,
            send_only: body.target.has(uapi::JOIN_SEND_ONLY),
            qkey,
            template: body.template.as_ref().filter(|_| may_create),
        };
        let membership = Membership::join(&join, watch::glance_soon);
        body.membership = Some(membership.map_err(|error| match error {
            _ if error == ENOMEM => Cause::NoMemory,
            _ => Cause::NoSa,
        })?);
        Ok(false)
    }

    /// Takes the news of the SA and of the claim.
    pub(crate) fn glance(&mut self, group: &mut Machine) {
        if self
            .body
            .claim
            .as_ref()
            .is_some_and(|claim| claim.is_void())
        {
            let has_device = self.hcas.get(self.body.seat.site.device).is_some();
            let cause = if has_device {
                Cause::NoInterface
            } else {
                Cause::DeviceRemoved
            };
            return group.end(cause, self);
        }
        let Some(status) = self.body.membership.as_ref().and_then(Membership::status) else {
            return;
        };
        let outcome = match (status, group.state()) {
            (Ok(_), State::Member) => return,
            (Err(_), State::Member) => {
                let cause = self.locate().err().unwrap_or(Cause::FabricChanged);
                return group.lose(self.now, cause, self);
            }
            (Ok(record), _) => {
                self.succeed(&record.address(), record.mtu_code(), record.qkey());
                Ok(())
            }
            // Without a template, the group may only be waiting to be created.
            (Err(error), _) if error == EINVAL && self.body.template.is_some() => {
                Err(Setback::Refused(Cause::SaRefused))
            }
            (Err(_), _) => Err(Setback::Unavailable(Cause::NoSa)),
        };
        group.answer(self.now, outcome, self);
    }

    /// Ends it if its device or its interface has gone.
    pub(crate) fn check_presence(&mut self, group: &mut Machine) {
        self.glance(group);
        if self.hcas.get(self.body.seat.site.device).is_none() {
            group.end(Cause::DeviceRemoved, self);
        }
    }

    /// Compares the membership with the device and the interface as they are now.
    pub(crate) fn review(&mut self, group: &mut Machine) {
        self.check_presence(group);
        let old = self.body.seat;
        if group.has_ended() {
            return;
        }
        match (self.locate().map(|(_, _, seat)| seat), group.state()) {
            (Ok(seat), State::Member) if seat.site.is_like(&old.site) && seat.mgid == old.mgid => {
                self.body.seat.local = seat.local;
                if let Some((joined, _)) = &mut self.body.joined {
                    joined.local = seat.local;
                }
            }
            (Ok(_), State::Member) if old.is_roce => group.lose(self.now, Cause::GidChanged, self),
            (Ok(_), State::Member) => group.lose(self.now, Cause::FabricChanged, self),
            (Ok(_), _) => {
                if core::mem::take(&mut self.body.is_blocked) {
                    group.hurry(self.now);
                }
            }
            (Err(cause), _) => {
                self.body.is_blocked = true;
                group.lose(self.now, cause, self);
            }
        }
    }

    pub(crate) fn remove_device(&mut self, group: &mut Machine, device: u32) {
        if self.body.seat.site.device == device {
            group.end(Cause::DeviceRemoved, self);
        }
    }
}

impl proto::group::Link<Cause> for Link<'_> {
    fn join(&mut self, may_create: bool) -> Option<Result<(), Setback<Cause>>> {
        match self.attempt(may_create) {
            Ok(is_complete) => is_complete.then_some(Ok(())),
            Err(cause) => {
                self.body.is_blocked = true;
                Some(Err(Setback::Unavailable(cause)))
            }
        }
    }

    fn leave(&mut self) {
        self.body.membership = None;
    }
}
