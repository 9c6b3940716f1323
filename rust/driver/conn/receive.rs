// SPDX-License-Identifier: GPL-2.0

//! The peer's messages, put in the state machine's terms.

use super::{Link, Theirs};
use crate::{
    incoming::{self, Arrival},
    proto::{
        conn::{Message, Refusal, Refuser, Rej, Request, State, Verdict},
        wire::{Digest, Reason, Reject, SidrStatus},
        Conn, Millis, Qpn, Rank,
    },
};
use rdma::{cm, Gid, Mtu};

impl Link<'_> {
    /// Whether the peer, asking with this GUID and QP, would win a crossing.
    fn is_outranked(&self, guid: u64, qpn: Qpn, gid: Gid) -> bool {
        let body = &*self.body;
        let ours = Rank {
            guid: body.site.guid,
            qpn: body.ours.qpn,
            gid: body.site.place.gid.0,
            port: body.identity.sender.port,
        };
        let theirs = Rank {
            guid,
            qpn,
            gid: gid.0,
            port: body.peer.port,
        };
        theirs.outranks(&ours, body.identity.format.rules())
    }

    /// Adopts or refuses a request for the pair that we hold, or else gives it back.
    pub(crate) fn judge<'r>(
        &mut self,
        conn: &mut Conn,
        arrival: &Arrival<'_>,
        request: cm::Request<'r>,
        space: cm::IdSpace,
    ) -> Option<(cm::Request<'r>, cm::IdSpace)> {
        let theirs = &arrival.theirs;
        // We call the peer's GID, and it our IP address. It cannot tell that the two cross.
        let must_yield = self.body.addresses.peer == Digest::NONE
            && ![Digest::NONE, Digest::ALL].contains(&arrival.addresses.local);
        let asked = Request {
            outranks: must_yield
                || self.is_outranked(theirs.remote.guid, theirs.qpn(), arrival.peer_gid),
            echo: arrival.echo,
            patience: arrival.patience,
        };
        match conn.peer_compare(self.now, &asked, self) {
            Verdict::Pass => return Some((request, space)),
            Verdict::Adopt => self.adopt(arrival, request, space),
            Verdict::Refuse(refusal) => {
                let identity = &self.body.identity;
                let data = identity
                    .format
                    .encode_reject(identity.sender, Reject::Refusal(refusal))?;
                incoming::refuse(request, Reason::CONSUMER, &data);
            }
        }
        None
    }

    /// Makes a request the current exchange.
    pub(crate) fn adopt(
        &mut self,
        arrival: &Arrival<'_>,
        request: cm::Request<'_>,
        space: cm::IdSpace,
    ) {
        let body = &mut *self.body;
        body.current = Some(request.keep(space, body.identity.context()));
        (body.site, body.peer_gid) = (arrival.site, Some(arrival.peer_gid));
        (body.addresses, body.ours.is_home) = (arrival.addresses, arrival.is_home);
        body.hear(arrival.theirs, arrival.qpns, arrival.data);
        (body.lanes, body.reason) = (arrival.qpns.len().max(1) as u8, 0);
        body.ours.begin_exchange();
        body.limit_qp();
    }

    /// Takes an event. Those of ids that have been released are ignored.
    pub(crate) fn receive(&mut self, conn: &mut Conn, source: cm::Source, event: cm::Event<'_>) {
        let is_source = |id: &Option<cm::Id>| id.as_ref().is_some_and(|id| id.source() == source);
        if is_source(&self.body.parked) {
            self.body.parked = None;
        }
        if !is_source(&self.body.current) {
            return;
        }
        let (format, state) = (self.body.identity.format, conn.state());
        let message = match event {
            cm::Event::Rep(..) | cm::Event::SidrRep(_) if state != State::Requesting => return,
            cm::Event::Rep(remote, data) => self.reply(remote, data, None),
            cm::Event::SidrRep(rep) if SidrStatus(rep.status) == SidrStatus::SUCCESS => {
                let remote = cm::Remote {
                    qpn: rep.qpn,
                    ..Default::default()
                };
                self.reply(remote, rep.data, Some(rep.qkey))
            }
            cm::Event::SidrRep(rep) => {
                let refusal = match SidrStatus(rep.status) {
                    SidrStatus::REJECT if rep.qkey == 0 && format.could_be_the_stacks(rep.data) => {
                        (Rej::Final(Refuser::Stack), &[][..])
                    }
                    status => format.decode_lookup_refusal(status, rep.data),
                };
                self.rejection(state, rep.status.into(), refusal)
            }
            cm::Event::Rej {
                reason,
                is_marked,
                data,
            } => {
                let meaning = self.interpret(state, Reason(reason), is_marked, data);
                self.rejection(state, reason, meaning)
            }
            cm::Event::Established => Message::Rtu,
            cm::Event::Mra => {
                self.body.theirs.has_sent_mra |= state == State::Requesting;
                return;
            }
            // Destroying the id would send the DREP too, but later, from a worker. Until then the
            // CM would take a new request from the peer's QPN for a stale one.
            cm::Event::Dreq => {
                let _ = self.body.current.as_mut().map(cm::Id::send_drep);
                Message::Dreq
            }
            cm::Event::Drep => Message::Drep,
            cm::Event::Timeout => Message::Timeout,
        };
        conn.receive(self.now, message, self);
    }

    /// The meaning of a REJ, in the light of what we have sent, and the application's data in it.
    fn interpret<'d>(
        &mut self,
        state: State,
        reason: Reason,
        is_marked: bool,
        field: &'d [u8],
    ) -> (Rej, &'d [u8]) {
        // Only RFC 4755 asks, and its rule needs neither GUID nor QPN.
        let outranked =
            self.is_outranked(0, Qpn::default(), self.body.peer_gid.unwrap_or_default());
        let (body, pairs) = (&mut *self.body, self.pairs);
        let (format, handle) = (body.identity.format, body.identity.handle);
        let is_clash =
            (body.site.guid, body.ours.qpn) == (body.theirs.remote.guid, body.theirs.qpn());
        let pair = body.pair();
        let has_kin = || pair.is_some_and(|pair| pair.kin(pairs).any(|other| other != handle));
        let requester = body
            .outgoing
            .as_deref_mut()
            .filter(|_| state == State::Requesting);

        let decoded = format.decode_reject(reason, field, outranked);
        let rej = match (reason, decoded.0, requester) {
            (Reason::CONSUMER, ..) if !is_marked && format.could_be_the_stacks(field) => {
                Rej::Final(Refuser::Stack)
            }
            (Reason::STALE_CONNECTION, ..) if state == State::Accepted && is_clash => Rej::SameGuid,
            (Reason::INVALID_MTU, rej, Some(outgoing)) => match outgoing.lower_mtu() {
                true => Rej::TooLarge,
                false => rej,
            },
            // A peer that does not mark its rejects does not read addresses either. The exchange
            // that it speaks of is our own to another of them, which an answer would end.
            (_, Rej::Refusal(Refusal::Challenge(_)), Some(outgoing)) if !is_marked && has_kin() => {
                outgoing.is_port_one_peer = true;
                Rej::Stale
            }
            _ => return decoded,
        };
        (rej, &[])
    }

    /// Keeps what a REP says, or a SIDR_REP with its `qkey`.
    fn reply(&mut self, remote: cm::Remote, data: &[u8], qkey: Option<u32>) -> Message {
        let body = &mut *self.body;
        let reply = body
            .identity
            .format
            .decode_reply(Qpn::new(remote.qpn), data);
        let reply = reply.filter(|reply| reply.qpns.len() == usize::from(body.lanes));
        let (Some(reply), Some(outgoing)) = (reply, body.outgoing.as_deref()) else {
            body.reason = Reason::UNSUPPORTED.0;
            return Message::BadRep;
        };
        let qp = match qkey {
            None => body.current.as_ref().and_then(|id| id.qp_attr().ok()),
            Some(_) => outgoing.path.and_then(|path| {
                Some(cm::QpAttr {
                    address: path.address(&outgoing.route.source.entry).ok()?,
                    path_mtu: Mtu::from_code(reply.mtu)
                        .map_or(path.mtu_code(), |theirs| theirs.code().min(path.mtu_code())),
                    ..Default::default()
                })
            }),
        };
        // The peer has taken its REP back already, and an id that has seen one cannot ask again.
        let Some(qp) = qp else {
            return Message::Timeout;
        };
        let timeout = Millis::from_cm_timeout(outgoing.options.cm_timeout).0;
        let patience = Millis(timeout.saturating_mul(outgoing.options.cm_retries.into()) / 2);

        let theirs = Theirs {
            remote,
            recv_mtu: reply.sender.recv_mtu,
            qkey: qkey.unwrap_or(0),
            is_home: reply.is_home,
            has_sent_mra: false,
            qp,
        };
        body.hear(theirs, reply.qpns, reply.data);
        body.reason = 0;
        body.limit_qp();
        Message::Rep {
            crossed: reply.crossed,
            patience,
        }
    }

    fn rejection(&mut self, state: State, reason: u16, (rej, data): (Rej, &[u8])) -> Message {
        (self.body.reason, self.body.theirs.has_sent_mra) = (reason, false);
        // An `UP` that is still unread keeps its data.
        if let (Some(bulk), false) = (
            &mut self.body.bulk,
            matches!(state, State::Up | State::Closing),
        ) {
            bulk.set_data(data);
        }
        Message::Rej(rej)
    }
}
