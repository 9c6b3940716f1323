// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One host's connections, and the ways in to them. What then happens is `accord_proto::cm`.

use crate::{
    cm::{Cm, CmEvent},
    names::{self, InUse, Name},
    packet::{Data, Kind},
    probe::Peers,
    setup::{Bug, Setup},
    transport::{self, Wire, PATIENCE},
};
use accord_proto::{
    cm::{self, Exchange, HandshakeData, Inbound, Req},
    conn::{Call, Refusal, Rej, State, Verdict},
    wire::Reason,
    Conn, Instant, Qpn,
};

/// The time stands still. A timer is fired by passing `Conn` the time when it is due.
pub const NOW: Instant = Instant(0);
pub const DEADLINE: Instant = Instant(1 << 20);

/// What the properties need to know of a connection's past.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Past {
    pub told_up: bool,
    pub told_end: bool,
    /// It was closed, or its deadline passed.
    pub given_up: bool,
    /// How many RFC 4755 rejects it had that may have meant a crossing.
    pub doubts: u8,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Slot {
    pub conn: Conn,
    pub exchange: Exchange<Name, HandshakeData>,
    pub past: Past,
    seed: Name,
    /// The seed behind the nonce that `Conn` would echo, or 0.
    peer_seed: Name,
}

impl Slot {
    /// Its current id, or 0.
    pub fn id(&self) -> Name {
        self.exchange.current.unwrap_or(0)
    }

    pub fn handle(&self) -> ibaccord_engine::Conn {
        ibaccord_engine::Conn::from_id(self.seed.into())
    }

    /// The QP that its application has last named, or 0.
    pub fn qpn(&self) -> Name {
        self.exchange.local_qpn.get() as Name
    }

    /// Clears what only an event would show, so that runs which differ in nothing else meet.
    fn forget(&mut self) {
        let exchange = &mut self.exchange;
        (exchange.reason, exchange.remote.has_sent_mra) = (0, false);
        let [local, remote] = exchange
            .handshake
            .take()
            .map(|it| [it.local, it.remote])
            .unwrap();
        let handshake = exchange.handshake.insert(HandshakeData::default());
        handshake.local = local;
        match exchange.current {
            Some(_) => handshake.remote = remote,
            None => exchange.remote = Default::default(),
        }
    }
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Host {
    pub cm: Cm,
    pub slots: Vec<Slot>,
    /// The ids that a work item is to destroy.
    pub released: Vec<Name>,
    pub peers: Peers,
}

impl Host {
    pub fn mark(&self, ours: &mut InUse, theirs: &mut InUse) {
        self.cm.mark(ours, theirs);
        self.peers.mark(ours, theirs);
        for slot in &self.slots {
            ours.qpns.add(slot.qpn());
            ours.seeds.add(slot.seed);
            theirs.qpns.add(slot.exchange.remote.qpn.get() as Name);
            theirs.seeds.add(slot.peer_seed);
        }
    }

    pub fn holder(&self) -> Option<usize> {
        self.slots.iter().position(|slot| slot.conn.holds_pair())
    }

    pub fn up(&self) -> impl Iterator<Item = &Slot> {
        let slots = self.slots.iter();
        slots.filter(|slot| slot.conn.state() == State::Up)
    }
}

pub type Ops<'a> = cm::Cm<'a, Wire<'a>, HandshakeData>;

/// One host's module, for the length of a step.
pub struct Driver<'a> {
    pub setup: &'a Setup,
    pub side: usize,
    pub host: &'a mut Host,
    pub names: InUse,
}

impl Driver<'_> {
    pub fn with<T>(&mut self, slot: usize, f: impl FnOnce(&mut Conn, &mut Ops<'_>) -> T) -> T {
        let slot = &mut self.host.slots[slot];
        let wire = Wire {
            setup: self.setup,
            side: self.side,
            cm: &mut self.host.cm,
            released: &mut self.host.released,
            peers: &mut self.host.peers,
            is_full: self.setup.is_crowded && !matches!(slot.conn.state(), State::Queued { .. }),
            names: &mut self.names,
            parked: slot.exchange.parked,
        };
        let result = f(&mut slot.conn, &mut Ops::new(&mut slot.exchange, wire));
        slot.forget();
        result
    }

    fn add(&mut self, conn: impl FnOnce(u64) -> Conn) -> usize {
        let (seed, sender) = (self.names.seeds.fresh(), transport::sender(self.side));
        self.host.slots.push(Slot {
            conn: conn(names::seed(seed)),
            exchange: Exchange::new(self.setup.format, sender, HandshakeData::default()),
            past: Past::default(),
            seed,
            peer_seed: 0,
        });
        self.host.slots.len() - 1
    }

    pub fn connect(&mut self) -> ibaccord_engine::Conn {
        let (rules, wait) = (self.setup.rules(), self.setup.wait);
        let call = Call {
            deadline: DEADLINE,
            wait,
        };
        let holder = self.host.holder();
        let holder = holder.inspect(|&slot| _ = self.host.slots[slot].conn.call(call));
        let slot = holder.unwrap_or_else(|| self.add(|seed| Conn::connect(NOW, rules, call, seed)));
        self.host.slots[slot].handle()
    }

    /// Runs the callback of `id` for its next event.
    pub fn callback(&mut self, id: Name) {
        let packet = match self.host.cm.next_event(id) {
            None | Some(CmEvent::TimewaitExit) => return,
            Some(CmEvent::SendError) => {
                self.host.end_dreq(id, false);
                return self.receive(id, Inbound::Timeout);
            }
            Some(CmEvent::UserEstablished) => return self.receive(id, Inbound::Established),
            Some(CmEvent::Received(packet)) => packet,
        };
        if let Kind::Rej(..) | Kind::Dreq | Kind::Drep = packet.kind {
            self.host.end_dreq(id, true);
            self.host.peers.forget(id);
        }
        let (field, qpn) = (packet.data.field(), Qpn::new(packet.qpn.into()));
        let event = match packet.kind {
            Kind::Req => return self.request(id, qpn, &field[..92]),
            Kind::Rep => Inbound::Rep {
                guid: transport::guid(self.setup, 1 - self.side),
                qpn,
                rest: (),
                data: &field,
            },
            Kind::Rej(_, reason) => {
                self.note_rej(id, Reason(reason), &field[..148]);
                Inbound::Rej {
                    reason: Reason(reason),
                    is_marked: packet.data.is_marked,
                    data: &field[..148],
                }
            }
            Kind::Mra(_) => Inbound::Mra,
            Kind::Rtu => Inbound::Established,
            Kind::Dreq => Inbound::Dreq,
            Kind::Drep => Inbound::Drep,
        };
        self.receive(id, event);
    }

    pub fn receive(&mut self, id: Name, event: Inbound<'_, ()>) {
        let has_id =
            |slot: &Slot| [slot.exchange.current, slot.exchange.parked].contains(&Some(id));
        if let Some(slot) = self.host.slots.iter().position(has_id) {
            self.with(slot, |conn, cm| {
                cm.receive(conn, NOW, |&it| it == id, event)
            });
        }
    }

    /// For the names and the properties.
    fn note_rej(&mut self, id: Name, reason: Reason, field: &[u8]) {
        let (rej, _) = self
            .setup
            .format
            .decode_reject(reason, field, self.side == 1);
        for slot in self.host.slots.iter_mut().filter(|slot| slot.id() == id) {
            if let Rej::Refusal(Refusal::Challenge(nonce)) = rej {
                slot.peer_seed = names::seed_of(nonce);
            }
            slot.past.doubts += u8::from(rej == Rej::MaybeCrossed);
        }
    }

    fn request(&mut self, id: Name, qpn: Qpn, field: &[u8]) {
        let (format, peer) = (self.setup.format, 1 - self.side);
        let req = Req {
            header: format
                .decode_request(qpn, field)
                .expect("our own REQ does not decode"),
            guid: transport::guid(self.setup, peer),
            gid: transport::gid(peer),
            patience: PATIENCE,
        };
        cm::dispatch(self, format, transport::sender(self.side), (id, req));
    }

    /// The nonce that the connection in `slot` would challenge this request with, if it would.
    fn challenge(&mut self, slot: usize, req: &Req<'_>) -> Option<u64> {
        let host = &mut self.host.clone();
        let judge =
            |conn: &mut Conn, cm: &mut Ops<'_>| conn.peer_compare(NOW, &req.judged(false), cm);
        match (Driver { host, ..*self }).with(slot, judge) {
            Verdict::Refuse(Refusal::Challenge(nonce)) => Some(nonce),
            _ => None,
        }
    }
}

impl<'r> cm::Endpoint<(Name, Req<'r>)> for Driver<'_> {
    fn give_to_holder(&mut self, (id, mut req): (Name, Req<'r>)) -> Option<(Name, Req<'r>)> {
        let is_hidden = self.setup.listens[self.side] && self.setup.has(Bug::ListenerFirst);
        let Some(slot) = self.host.holder().filter(|_| !is_hidden) else {
            return Some((id, req));
        };
        if self.setup.has(Bug::TrustLateRequest) {
            req.header.echo = self.challenge(slot, &req).unwrap_or(req.header.echo);
        }
        let id = self.with(slot, |conn, cm| {
            cm.peer_compare(conn, NOW, (&req, false), id)
        })?;
        Some((id, req))
    }

    fn backlog(&self) -> (u32, u32) {
        (0, self.setup.listens[self.side].into())
    }

    fn add_conn(&mut self, (id, req): (Name, Req<'r>)) -> Option<(Name, Req<'r>)> {
        let rules = self.setup.rules();
        let slot = self.add(|seed| Conn::requested(NOW, rules, &req.judged(false), DEADLINE, seed));
        self.with(slot, |_, cm| cm.adopt(&req, id));
        None
    }

    fn refuse(&mut self, (id, _): (Name, Req<'r>), reason: Reason, data: &[u8]) {
        self.host.cm.refuse(id, reason, Data::new(data, 0));
    }
}
