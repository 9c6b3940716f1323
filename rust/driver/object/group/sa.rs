// SPDX-License-Identifier: GPL-2.0

//! What the state machine does, done with the SA, and what the fabric does, put in its terms.

use super::{Body, Machine, McastAddr};
use crate::{
    addr::src_addr::SrcAddr,
    api::{event::QpAttr, Cause},
    proto::{
        self,
        group::{SaOps as _, Setback, State},
        Instant,
    },
    shared::Shared,
};
use kernel::{prelude::*, sync::aref::ARef};
use kext::net::NetDevice;
use rdma::{AhAttr, Gid, GroupRecord, JoinState, Membership, Mtu};

/// rdma_cm's Q_Key in `RDMA_PS_UDP`. RoCE has no SA to say otherwise.
const RDMA_UDP_QKEY: u32 = 0x0123_4567;
/// As for rdma_cm's groups.
const ROCE_V1_HOP_LIMIT: u8 = 1;
const ROCE_V2_HOP_LIMIT: u8 = 64;

/// A group's body, for the length of one input.
pub(crate) struct Sa<'a> {
    now: Instant,
    shared: &'a Shared,
    body: &'a mut Body,
}

impl<'a> Sa<'a> {
    pub(super) fn new(now: Instant, shared: &'a Shared, body: &'a mut Body) -> Self {
        Self { now, shared, body }
    }

    /// Where a join would be made now, if one could be.
    fn locate(&self) -> Result<(ARef<NetDevice>, SrcAddr, McastAddr), Cause> {
        let interface = self.body.target.interface()?;
        let (source, mcast) = self.body.target.locate(&self.shared.devices, &interface)?;
        if !source.entry.is_usable() {
            return Err(Cause::PortDown);
        }
        Ok((interface, source, mcast))
    }

    fn succeed(&mut self, address: &AhAttr, path_mtu: u8, qkey: u32) {
        let mcast = self.body.mcast;
        let attr = QpAttr {
            qkey,
            path_mtu,
            ..mcast.address_attr(address)
        };
        self.body.joined = Some((mcast, attr));
    }

    /// Returns whether the join is complete.
    fn attempt(&mut self, may_create: bool) -> Result<bool, Cause> {
        let (interface, source, mcast) = self.locate()?;
        let body = &mut *self.body;
        body.mcast = mcast;
        let is_udp = mcast.is_roce || body.target.join.flags.rdma_udp;
        let qkey = body.target.join.qkey.or(is_udp.then_some(RDMA_UDP_QKEY));
        if mcast.is_roce {
            let Some(class) = body.target.class.filter(|class| class.is_for(&source)) else {
                body.reading = Some(
                    self.shared
                        .defaults_reader
                        .order(source, &body.target.namespace)?,
                );
                return Ok(false);
            };
            let tos = body.target.join.tos.unwrap_or(class.tos);
            let address = AhAttr {
                is_global: true,
                hop_limit: match body.target.is_roce_v1() {
                    true => ROCE_V1_HOP_LIMIT,
                    false => ROCE_V2_HOP_LIMIT,
                },
                traffic_class: tos,
                sl: interface.priority_of(tos),
                ..AhAttr::default()
            };
            let mtu = Mtu::of_ethernet(&interface).ok_or(Cause::NoPath)?;
            self.succeed(&address, mtu.code(), qkey.unwrap_or(RDMA_UDP_QKEY));
            return Ok(true);
        }

        body.permit = source.device.joins.take(body.target.user)?;
        if body.permit.is_none() {
            body.queued = Some((source.device.joins.clone(), may_create));
            return Ok(false);
        }

        // RFC 4391 has a link's groups take after its broadcast group.
        let broadcast = GroupRecord::of(source.entry.port(), Gid::of_ipoib(&interface.broadcast()));
        body.template = broadcast.or(body.template);
        body.port_changes = source.entry.port().changes();
        let join = rdma::Join {
            source: &source.entry,
            mgid: mcast.mgid,
            pkey: source.pkey,
            state: match body.target.join.flags.send_only {
                true => JoinState::SendOnly,
                false => JoinState::Full,
            },
            qkey,
            template: body.template.as_ref().filter(|_| may_create),
        };
        let membership = Membership::join(&join, source.device.sa_callback.clone());
        body.membership = Some(membership.map_err(|error| match error {
            _ if error == ENOMEM => Cause::NoMemory,
            _ => Cause::NoSa,
        })?);
        Ok(false)
    }

    /// What the attempt's `EINVAL` amounts to, once that is known.
    fn check_refusal(&mut self) -> Option<Setback<Cause>> {
        let source = match self.locate() {
            Ok((_, source, mcast)) if mcast.is_like(&self.body.mcast) => source,
            found => return Some(Setback::Unavailable(found.err().unwrap_or(Cause::NoSa))),
        };
        let (checks, port) = (&source.device.sa_checks, source.entry.port());
        // A subnet manager that has started meanwhile passes the check, but has not refused.
        let is_real = port.changes() == self.body.port_changes
            && checks.verdict(
                &source.entry,
                &mut self.body.ticket,
                &source.device.sa_callback,
            )?;
        Some(if is_real {
            let (device, mgid) = (source.sgid.device, self.body.mcast.mgid.0);
            kext::info_ratelimited!(
                "the SA of device {} has refused a join of MGID {:032x}\n",
                device,
                u128::from_be_bytes(mgid)
            );
            Setback::Refused(Cause::SaRefused)
        } else {
            Setback::Doubtful(Cause::NoSa)
        })
    }

    fn has_lost_device(&self) -> bool {
        let device = self.body.mcast.device();
        device.is_some_and(|device| self.shared.devices.get(device).is_none())
    }

    /// Gives up the membership, or the attempt that is out, for a later attempt.
    fn start_over(&mut self, group: &mut Machine, cause: Cause) {
        match group.state() {
            State::Member => group.lose(self.now, cause, self),
            _ => group.answer(self.now, Err(Setback::Unavailable(cause)), self),
        }
    }

    /// Goes on with an attempt on RoCE, once the port's defaults have been read.
    fn take_reading(&mut self, group: &mut Machine) {
        let Some(class) = self.body.reading.as_ref().and_then(|it| it.copy()) else {
            return;
        };
        self.body.reading = None;
        let outcome = match class {
            Ok(class) => {
                self.body.target.follow(class);
                self.join(true)
            }
            Err(cause) => Some(Err(Setback::Unavailable(cause))),
        };
        if let Some(outcome) = outcome {
            group.answer(self.now, outcome, self);
        }
    }

    /// Takes the news of the SA, of the worker and of the claim.
    pub(crate) fn poll(&mut self, group: &mut Machine) {
        if self
            .body
            .claim
            .as_ref()
            .is_some_and(|claim| claim.is_void())
        {
            let cause = if self.has_lost_device() {
                Cause::DeviceRemoved
            } else {
                Cause::NoInterface
            };
            return group.end(cause, self);
        }
        self.take_reading(group);
        if let Some(outcome) = self
            .body
            .queued
            .take()
            .and_then(|(_, may_create)| self.join(may_create))
        {
            group.answer(self.now, outcome, self);
        }
        let Some(status) = self.body.membership.as_ref().and_then(Membership::status) else {
            return;
        };
        if let Some(permit) = self.body.permit.take() {
            permit.settle(matches!(status, Err(error) if error == ETIMEDOUT));
        }
        let outcome = match (status, group.state()) {
            (Ok(_), State::Member) => return,
            (Err(_), State::Member) => {
                let cause = self.locate().err().unwrap_or(Cause::FabricChanged);
                return group.lose(self.now, cause, self);
            }
            (Ok(record), _) => {
                // Only our datagrams get the class. IPoIB could not join a group that had it.
                let mut address = record.address();
                address.traffic_class = self.body.target.join.tos.unwrap_or(address.traffic_class);
                self.succeed(&address, record.mtu_code(), record.qkey());
                let McastAddr { sgid, mgid, .. } = self.body.mcast;
                if let (true, Some(sgid)) = (self.body.target.join.flags.send_only, sgid) {
                    self.shared.senders.note_sender(&sgid, mgid);
                }
                Ok(())
            }
            // Without a template, the group may only be waiting to be created.
            (Err(error), _) if error == EINVAL && self.body.template.is_some() => {
                let Some(setback) = self.check_refusal() else {
                    return;
                };
                Err(setback)
            }
            (Err(_), _) => Err(Setback::Unavailable(Cause::NoSa)),
        };
        group.answer(self.now, outcome, self);
    }

    /// Ends it if its device or its interface has gone.
    pub(crate) fn check_presence(&mut self, group: &mut Machine) {
        self.poll(group);
        if self.has_lost_device() {
            self.leave_device(group);
        }
    }

    /// Compares the membership with the device and the interface as they are now.
    pub(crate) fn revalidate(&mut self, group: &mut Machine) {
        self.check_presence(group);
        let old = self.body.mcast;
        if group.has_ended() {
            return;
        }
        match self.locate().map(|(_, _, mcast)| mcast) {
            Ok(mcast) if group.state() == State::Member && mcast.is_like(&old) => {
                self.body.mcast.local = mcast.local;
                if let Some((joined, _)) = &mut self.body.joined {
                    joined.local = mcast.local;
                }
            }
            Ok(mcast) => {
                let has_moved = !mcast.is_like(&old);
                match (has_moved, old.is_roce) {
                    (true, true) => self.start_over(group, Cause::GidChanged),
                    (true, false) => self.start_over(group, Cause::FabricChanged),
                    (false, _) => (),
                }
                if core::mem::take(&mut self.body.is_blocked) || has_moved {
                    group.hurry(self.now);
                }
            }
            Err(cause) => {
                self.body.is_blocked = true;
                self.start_over(group, cause);
            }
        }
    }

    pub(crate) fn remove_device(&mut self, group: &mut Machine, device: u32) {
        if self.body.mcast.device() == Some(device) {
            self.leave_device(group);
        }
    }

    /// A device's removal is the end, unless a bond may go on with another.
    fn leave_device(&mut self, group: &mut Machine) {
        if self.body.target.interface().is_ok_and(|it| it.is_bonded()) {
            self.start_over(group, Cause::NoDevice);
            self.body.mcast.sgid = None;
        } else {
            group.end(Cause::DeviceRemoved, self);
        }
    }
}

impl proto::group::SaOps<Cause> for Sa<'_> {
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
        self.body.leave(self.shared);
    }
}
