// SPDX-License-Identifier: GPL-2.0

//! The CM's events and requests, and news of the peer, put in the protocol's terms.

use super::{Connection, Env, Incoming};
use crate::{
    api::Cause,
    peer::News,
    proto::{
        cm::Inbound,
        conn::Message,
        wire::{Digest, Reason, SidrStatus},
        Qpn,
    },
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

    /// Takes news. That of ids that have been released is ignored, but for their parting.
    pub(crate) fn take_news(&mut self, env: Env<'_>, tag: cm::IdTag, news: News) {
        let current = self.exchange.current.as_ref().filter(|id| id.tag() == tag);
        let event = match news {
            News::Turn => Inbound::Turn,
            News::Recalled => Inbound::Recalled,
            News::Gone(_, remote)
                if current.is_some_and(|id| ![0, remote].contains(&id.remote_id())) =>
            {
                return
            }
            News::Gone(why, _) => Inbound::Gone(why),
            News::Silent(_) if current.is_none() => return,
            News::Silent(true) => return self.notice.overrule(Some(Cause::PeerSilent)),
            News::Silent(false) => {
                env.shared.wake.revalidate_soon();
                return self.notice.overrule(None);
            }
            News::Parted => {
                return self.drive(env, |conn, cm| conn.receive(env.now, Message::Parted, cm));
            }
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
