// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the driver does between ib_cm and `Conn`.

use crate::{
    cm::{Cm, CmEvent, CmState},
    names::{self, InUse, Name},
    packet::{Data, Kind, Packet},
    setup::{Bug, Setup},
};
use accord_proto::{
    conn::{Call, Link, Message, Refusal, Rej, Request, Resolution, SendFailed, State, Verdict},
    wire::{self, Reason, Reject, Sender},
    Conn, Instant, Millis, Qpn, Qpns, Rank,
};
use std::{mem::take, net::IpAddr};

/// The time stands still. A timer is fired by passing `Conn` the time when it is due.
pub const NOW: Instant = Instant(0);
pub const DEADLINE: Instant = Instant(1 << 20);
const PATIENCE: Millis = Millis(1000);

/// What the driver keeps beside a `Conn`. Any name may be 0.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Held {
    pub current: Name,
    pub parked: Name,
    /// The QP last offered.
    pub offered: Name,
    /// The QPs of the current exchange.
    pub qpn: Name,
    pub peer_qpn: Name,
    /// How many lanes it has, and the numbers that the peer gave for them.
    pub lanes: u8,
    pub peer_lanes: [u16; 3],
    seed: Name,
    /// The seed behind the nonce that `Conn` would echo.
    peer_seed: Name,
}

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
    pub held: Held,
    pub past: Past,
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Host {
    pub cm: Cm,
    pub slots: Vec<Slot>,
    /// The ids that a work item is to destroy.
    pub released: Vec<Name>,
}

impl Host {
    pub fn mark(&self, ours: &mut InUse, theirs: &mut InUse) {
        self.cm.mark(ours, theirs);
        for Slot { held, .. } in &self.slots {
            ours.qpns.add(held.offered);
            ours.qpns.add(held.qpn);
            ours.seeds.add(held.seed);
            theirs.qpns.add(held.peer_qpn);
            theirs.seeds.add(held.peer_seed);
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

fn sender(side: usize) -> Sender {
    Sender {
        port: 0x4801 - side as u32,
        recv_mtu: 2048,
    }
}

/// ib_cm knows only the first lane's number, so the others need no names of their own.
fn qpns(qpn: Name, lanes: u8) -> Qpns {
    let number = |lane| Qpn::new(u16::from_be_bytes([lane, qpn]).into());
    (0..lanes).map(number).collect()
}

fn numbers(qpns: &Qpns) -> [u16; 3] {
    std::array::from_fn(|lane| qpns.get(lane).map_or(0, |qpn| qpn.get() as u16))
}

impl Held {
    /// The numbers of our QPs.
    pub fn own_lanes(&self) -> [u16; 3] {
        numbers(&qpns(self.qpn, self.lanes))
    }

    fn adopt(&mut self, id: Name, theirs: &Qpns) {
        (self.current, self.qpn, self.lanes) = (id, 0, theirs.len() as u8);
        self.hear(theirs);
    }

    fn hear(&mut self, theirs: &Qpns) {
        (self.peer_qpn, self.peer_lanes) = (theirs.primary().get() as Name, numbers(theirs));
    }
}

fn rank(setup: &Setup, side: usize, qpn: Name) -> Rank {
    Rank {
        guid: if setup.same_guid { 7 } else { 8 - side as u64 },
        qpn: Qpn::new(qpn.into()),
        gid: [2 - side as u8; 16],
        port: sender(side).port,
    }
}

/// One host's driver, for the length of a step.
pub struct Driver<'a> {
    pub setup: &'a Setup,
    pub side: usize,
    pub host: &'a mut Host,
    pub names: InUse,
}

impl Driver<'_> {
    pub fn with<T>(&mut self, slot: usize, f: impl FnOnce(&mut Conn, &mut Glue<'_>) -> T) -> T {
        let Slot { conn, held, .. } = &mut self.host.slots[slot];
        let mut glue = Glue {
            setup: self.setup,
            side: self.side,
            cm: &mut self.host.cm,
            released: &mut self.host.released,
            names: &mut self.names,
            held,
        };
        f(conn, &mut glue)
    }

    fn add(&mut self, held: Held, conn: impl FnOnce(u64) -> Conn) {
        let seed = self.names.seeds.fresh();
        self.host.slots.push(Slot {
            conn: conn(names::seed(seed)),
            held: Held { seed, ..held },
            past: Past::default(),
        });
    }

    pub fn connect(&mut self) {
        let (rules, wait) = (self.setup.rules(), self.setup.wait);
        let call = Call {
            deadline: DEADLINE,
            wait,
        };
        match self.host.holder() {
            Some(slot) => _ = self.host.slots[slot].conn.call(call),
            None => self.add(Held::default(), |seed| {
                Conn::connect(NOW, rules, call, seed)
            }),
        }
    }

    /// Runs the callback of `id` for its next event.
    pub fn callback(&mut self, id: Name) {
        let Some(event) = self.host.cm.next_event(id) else {
            return;
        };
        let slots = &self.host.slots;
        if let CmEvent::Received(
            req @ Packet {
                kind: Kind::Req, ..
            },
        ) = event
        {
            self.request(id, req);
        } else if let Some(slot) = slots.iter().position(|slot| slot.held.parked == id) {
            self.with(slot, |_, glue| glue.release_parked());
        } else if let Some(slot) = slots.iter().position(|slot| slot.held.current == id) {
            if let Some(message) = self.decode(slot, event) {
                self.with(slot, |conn, glue| conn.receive(NOW, message, glue));
            }
        }
    }

    fn is_outranked(&self, ours: Name, theirs: Name) -> bool {
        let (setup, side) = (self.setup, self.side);
        !setup.has(Bug::NeverYield)
            && rank(setup, 1 - side, theirs).outranks(&rank(setup, side, ours), setup.rules())
    }

    fn decode(&mut self, slot: usize, event: CmEvent) -> Option<Message> {
        let packet = match event {
            CmEvent::Received(packet) => packet,
            CmEvent::SendError => return Some(Message::Timeout),
            CmEvent::UserEstablished => return Some(Message::Rtu),
            CmEvent::TimewaitExit => return None,
        };
        let (format, outranked) = (self.setup.format, self.is_outranked(0, 0));
        let Slot { held, past, .. } = &mut self.host.slots[slot];
        Some(match packet.kind {
            Kind::Req | Kind::Mra(_) => return None,
            Kind::Rtu => Message::Rtu,
            Kind::Dreq => Message::Dreq,
            Kind::Drep => Message::Drep,
            // A REJ has followed, so ib_cm no longer gives the QP's attributes.
            Kind::Rep
                if matches!(
                    self.host.cm.get(held.current).state,
                    CmState::Timewait | CmState::Idle
                ) =>
            {
                Message::Timeout
            }
            Kind::Rep => {
                let field = packet.data.field::<196>();
                let reply = format.decode_reply(Qpn::new(packet.qpn.into()), &field);
                let reply = reply.expect("our own REP does not decode");
                if reply.qpns.len() != held.lanes.into() {
                    return Some(Message::BadRep);
                }
                held.hear(&reply.qpns);
                Message::Rep {
                    crossed: reply.crossed,
                    patience: PATIENCE,
                }
            }
            Kind::Rej(_, reason) => {
                let field = packet.data.field::<148>();
                let (rej, _) = format.decode_reject(Reason(reason), &field, outranked);
                if let Rej::Refusal(Refusal::Challenge(nonce)) = rej {
                    held.peer_seed = names::seed_of(nonce);
                }
                past.doubts += u8::from(rej == Rej::MaybeCrossed);
                Message::Rej(rej)
            }
        })
    }

    fn request(&mut self, id: Name, req: Packet) {
        let (setup, field) = (self.setup, req.data.field::<92>());
        let decoded = setup
            .format
            .decode_request(Qpn::new(req.qpn.into()), &field);
        let decoded = decoded.expect("our own REQ does not decode");
        let peer_qpn = decoded.qpns.primary().get() as Name;
        let mut request = Request {
            outranks: false,
            echo: decoded.echo,
            patience: PATIENCE,
        };

        let listens = setup.listens[self.side];
        let holder = self.host.holder();
        if let Some(slot) = holder.filter(|_| !(listens && setup.has(Bug::ListenerFirst))) {
            request.outranks = self.is_outranked(self.host.slots[slot].held.offered, peer_qpn);
            let verdict = self.with(slot, |conn, glue| match conn.judge(NOW, &request, glue) {
                Verdict::Refuse(Refusal::Challenge(echo)) if setup.has(Bug::TrustLateRequest) => {
                    conn.judge(NOW, &Request { echo, ..request }, glue)
                }
                verdict => verdict,
            });
            match verdict {
                Verdict::Adopt => {
                    let held = &mut self.host.slots[slot].held;
                    assert_eq!(held.current, 0, "a request is adopted over a live id");
                    return held.adopt(id, &decoded.qpns);
                }
                Verdict::Refuse(refusal) => {
                    let data = reject(setup, self.side, Reject::Refusal(refusal));
                    return self.refuse(id, Reason::CONSUMER, data);
                }
                Verdict::Pass => (),
            }
        }
        if !listens {
            let data = Data::new(&setup.format.encode_bare(sender(self.side)), 0);
            return self.refuse(id, Reason::INVALID_SERVICE_ID, data);
        }
        let mut held = Held::default();
        held.adopt(id, &decoded.qpns);
        self.add(held, |seed| {
            Conn::requested(NOW, setup.rules(), &request, DEADLINE, seed)
        });
    }

    /// The callback returns non-zero after this, so ib_cm destroys the id at once.
    fn refuse(&mut self, id: Name, reason: Reason, data: Data) {
        self.host.cm.send_rej(id, reason, data);
        self.host.cm.destroy(id);
    }
}

fn reject(setup: &Setup, side: usize, reject: Reject<'_>) -> Data {
    let seed = match reject {
        Reject::Refusal(Refusal::Challenge(nonce)) => names::seed_of(nonce),
        _ => 0,
    };
    let bytes = setup.format.encode_reject(sender(side), reject);
    Data::new(&bytes.expect("a REJ does not fit"), seed)
}

/// The `Link` of one connection.
pub struct Glue<'a> {
    setup: &'a Setup,
    side: usize,
    cm: &'a mut Cm,
    released: &'a mut Vec<Name>,
    names: &'a mut InUse,
    held: &'a mut Held,
}

impl Glue<'_> {
    fn destroy_later(&mut self, id: Name) {
        if id != 0 {
            self.released.push(id);
            self.released.sort_unstable();
        }
    }
}

impl Link for Glue<'_> {
    fn resolve(&mut self) -> Resolution {
        Resolution::Ready
    }

    fn forget_path(&mut self) {}

    fn send_req(&mut self, echo: u64) -> Result<(), SendFailed> {
        if self.held.current == 0 {
            self.held.current = self.cm.create(&mut self.names.ids);
        }
        self.held.lanes = self.setup.lanes[self.side];
        let ip = |side: usize| IpAddr::from([192, 0, 2, 2 - side as u8]);
        let bytes = self.setup.format.encode_request(&wire::Request {
            sender: sender(self.side),
            echo,
            qpns: qpns(self.held.qpn, self.held.lanes),
            ips: Some((ip(self.side), ip(1 - self.side))),
            ..Default::default()
        });
        let data = Data::new(&bytes.ok_or(SendFailed)?, names::seed_of(echo));
        self.cm.send_req(self.held.current, self.held.qpn, data)
    }

    fn send_rep(&mut self, crossed: bool) -> Result<(), SendFailed> {
        if self.setup.has(Bug::KeepOwnLanes) {
            self.held.lanes = self.setup.lanes[self.side];
        }
        let bytes = self.setup.format.encode_reply(&wire::Reply {
            sender: sender(self.side),
            crossed: crossed && !self.setup.has(Bug::HideCrossing),
            qpns: qpns(self.held.qpn, self.held.lanes),
            ..Default::default()
        });
        let data = Data::new(&bytes.ok_or(SendFailed)?, 0);
        self.cm.send_rep(self.held.current, self.held.qpn, data)
    }

    fn send_rtu(&mut self) -> Result<(), SendFailed> {
        self.cm.send_rtu(self.held.current)
    }

    fn send_rej(&mut self) {
        let data = reject(self.setup, self.side, Reject::Application(&[]));
        self.cm.send_rej(self.held.current, Reason::CONSUMER, data);
    }

    fn send_dreq(&mut self) -> Result<(), SendFailed> {
        self.cm.send_dreq(self.held.current)
    }

    fn prepare_mra(&mut self) {
        self.cm.prepare_mra(self.held.current);
    }

    fn notify(&mut self) {
        self.cm.notify(self.held.current);
    }

    fn park(&mut self) {
        assert_eq!(self.held.parked, 0, "a second id is parked");
        self.held.parked = take(&mut self.held.current);
    }

    fn release(&mut self) {
        let id = take(&mut self.held.current);
        (self.held.qpn, self.held.lanes) = (0, 0);
        self.held.hear(&Qpns::default());
        self.destroy_later(id);
    }

    fn release_parked(&mut self) {
        let id = take(&mut self.held.parked);
        if !self.setup.has(Bug::LeakParkedId) {
            self.destroy_later(id);
        }
    }
}
