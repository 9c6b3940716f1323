// SPDX-License-Identifier: GPL-2.0

//! What rxe needs, since it sends through the IP stack.
//!
//! A packet that has no route stops its QP for good. Packets that wait for a neighbour stop it
//! once they are 64, until the stack gives up on them. On QP 1 either stops every CM of the port.

use crate::{
    addr::ip_route::lookup,
    proto::{Instant, Millis},
};
use kext::net::{Namespace, Neighbour};
use rdma::{Gid, GidAttr};

/// The stack asks for a neighbour for three seconds.
const PERIOD: Millis = Millis(3500);
const PER_PERIOD: u32 = 24;

/// Whether packets to a peer would have to wait for its neighbour. `None` if they have no route.
pub(super) fn would_wait(source: &GidAttr, to: Gid) -> Option<bool> {
    let port = source.port();
    if !(port.is_roce() && port.device().has_rxe_driver()) {
        return Some(false);
    }
    let (interface, to) = (source.interface()?, to.to_ip());
    let namespace = Namespace::of(&interface)?;
    if namespace.device_with(to, 0).is_some() {
        return Some(false);
    }
    let route = lookup(
        &namespace,
        to,
        Some(source.gid().to_ip()),
        interface.index(),
    )
    .ok()?;
    Some(!matches!(route.peek_neighbour(), Some(Neighbour::Known(_))))
}

/// Paces the endings that a port drops toward such peers, since the CM sends a last DREQ for each.
#[derive(Default)]
pub(super) struct Trickle {
    until: Instant,
    count: u32,
}

impl Trickle {
    /// When the next may go.
    pub(super) fn next(&self) -> Instant {
        match self.count {
            PER_PERIOD => self.until,
            _ => Instant(0),
        }
    }

    pub(super) fn take(&mut self, now: Instant) -> bool {
        if now >= self.until {
            (self.until, self.count) = (now.after(PERIOD), 0);
        }
        let has_room = self.count < PER_PERIOD;
        self.count += u32::from(has_room);
        has_room
    }
}
