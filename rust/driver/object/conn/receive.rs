// SPDX-License-Identifier: GPL-2.0

//! The CM's events and requests, put in the protocol's terms.

use super::{Connection, Env, Incoming};
use crate::proto::{
    cm::Inbound,
    wire::{Digest, Reason, SidrStatus},
    Qpn,
};
use rdma::cm;

impl Connection {
    /// Takes an event. Those of ids that have been released are ignored.
    pub(crate) fn receive(&mut self, env: Env<'_>, tag: cm::IdTag, event: cm::Event<'_>) {
        let event = match event {
            cm::Event::Rep(rest, data) => Inbound::Rep {
                guid: rest.guid,
                qpn: Qpn::new(rest.qpn),
                rest,
                data,
            },
            cm::Event::SidrRep(rep) => Inbound::SidrRep {
                status: SidrStatus(rep.status),
                qpn: Qpn::new(rep.qpn),
                qkey: rep.qkey,
                data: rep.data,
            },
            cm::Event::Rej {
                reason,
                is_marked,
                data,
            } => Inbound::Rej {
                reason: Reason(reason),
                is_marked,
                data,
            },
            cm::Event::Established => Inbound::Established,
            cm::Event::Mra => Inbound::Mra,
            cm::Event::Dreq => Inbound::Dreq,
            cm::Event::Drep => Inbound::Drep,
            cm::Event::Timeout => Inbound::Timeout,
        };
        let (conn, mut cm) = self.parts(env);
        cm.receive(conn, env.now, |id| id.tag() == tag, event);
    }

    /// Adopts or refuses a request for the pair that we hold, or else gives it back.
    pub(crate) fn peer_compare<'r>(
        &mut self,
        env: Env<'_>,
        incoming: Incoming<'r>,
    ) -> Option<Incoming<'r>> {
        let info = incoming.info;
        // We call the peer's GID, and it our IP address. It cannot tell that the two cross.
        let must_yield = self.body.addresses.peer == Digest::NONE
            && ![Digest::NONE, Digest::ALL].contains(&info.addresses.local);
        let (conn, mut cm) = self.parts(env);
        cm.peer_compare(conn, env.now, (&info.req, must_yield), incoming)
    }
}
