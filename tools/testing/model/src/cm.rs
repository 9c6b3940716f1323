// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One host's ib_cm, after `drivers/infiniband/core/cm.c`.
//!
//! There is one peer, so the tables of remote IDs and QPNs need no GUID. They are the ids that
//! are `listed`.

use crate::{
    names::{InUse, Name, Names},
    packet::{About, Data, Kind, Packet},
};
use accord_proto::{conn::SendFailed, wire::Reason};
use CmState::*;

pub const STALE: u16 = Reason::STALE_CONNECTION.0;
pub const GAVE_UP: u16 = Reason::TIMEOUT.0;

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum CmState {
    Idle,
    ReqSent,
    MraReqRcvd,
    ReqRcvd,
    MraReqSent,
    RepSent,
    MraRepRcvd,
    RepRcvd,
    MraRepSent,
    Established,
    DreqSent,
    DreqRcvd,
    Timewait,
}

/// What an id's callback is told.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum CmEvent {
    Received(Packet),
    SendError,
    UserEstablished,
    TimewaitExit,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Id {
    pub name: Name,
    pub state: CmState,
    pub remote: Name,
    local_qpn: Name,
    remote_qpn: Name,
    listed: bool,
    /// The REQ, REP or DREQ that is sent again until it is answered.
    pub repeats: Option<Packet>,
    /// Those that the callback has yet to see. The state is ahead of them.
    pub events: Vec<CmEvent>,
}

impl Id {
    fn packet(&self, kind: Kind) -> Packet {
        Packet::new(kind, self.name, self.remote)
    }

    fn dreq(&self) -> Packet {
        Packet {
            qpn: self.remote_qpn,
            ..self.packet(Kind::Dreq)
        }
    }

    fn enter(&mut self, state: CmState) {
        self.state = state;
        self.repeats = None;
        self.listed &= !matches!(state, Idle | Timewait);
    }

    fn expect(&self, states: &[CmState]) -> Result<(), SendFailed> {
        states.contains(&self.state).then_some(()).ok_or(SendFailed)
    }
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Cm {
    /// In order of name.
    pub ids: Vec<Id>,
    /// What has been sent in this step.
    pub sent: Vec<Packet>,
}

impl Cm {
    pub fn get(&self, name: Name) -> &Id {
        let id = self.ids.iter().find(|id| id.name == name);
        id.expect("the driver uses an id that is destroyed")
    }

    pub fn id(&mut self, name: Name) -> &mut Id {
        let id = self.ids.iter_mut().find(|id| id.name == name);
        id.expect("the driver uses an id that is destroyed")
    }

    pub fn names(&self) -> Names {
        self.ids.iter().map(|id| id.name).collect()
    }

    pub fn remote_names(&self) -> Names {
        self.ids.iter().map(|id| id.remote).collect()
    }

    pub fn mark(&self, ours: &mut InUse, theirs: &mut InUse) {
        for id in &self.ids {
            ours.ids.add(id.name);
            ours.qpns.add(id.local_qpn);
            theirs.ids.add(id.remote);
            theirs.qpns.add(id.remote_qpn);
            id.repeats.inspect(|packet| packet.mark(ours, theirs));
            for event in &id.events {
                if let CmEvent::Received(packet) = event {
                    packet.mark(theirs, ours);
                }
            }
        }
    }

    pub fn create(&mut self, names: &mut Names) -> Name {
        let name = names.fresh();
        let id = Id {
            name,
            state: Idle,
            remote: 0,
            local_qpn: 0,
            remote_qpn: 0,
            listed: false,
            repeats: None,
            events: Vec::new(),
        };
        let at = self.ids.partition_point(|id| id.name < name);
        self.ids.insert(at, id);
        name
    }

    fn start(&mut self, state: CmState, packet: Packet) {
        let id = self.id(packet.local);
        (id.state, id.repeats) = (state, Some(packet));
        self.sent.push(packet);
    }

    pub fn send_req(&mut self, name: Name, qpn: Name, data: Data) -> Result<(), SendFailed> {
        let id = self.id(name);
        id.expect(&[Idle])?;
        assert_eq!(id.remote, 0, "an id that has had a peer can take no REP");
        id.local_qpn = qpn;
        let req = id.packet(Kind::Req);
        self.start(ReqSent, Packet { qpn, data, ..req });
        Ok(())
    }

    pub fn send_rep(&mut self, name: Name, qpn: Name, data: Data) -> Result<(), SendFailed> {
        let id = self.id(name);
        id.expect(&[ReqRcvd, MraReqSent])?;
        id.local_qpn = qpn;
        let rep = id.packet(Kind::Rep);
        self.start(RepSent, Packet { qpn, data, ..rep });
        Ok(())
    }

    pub fn send_rtu(&mut self, name: Name) -> Result<(), SendFailed> {
        let id = self.id(name);
        id.expect(&[RepRcvd, MraRepSent])?;
        id.enter(Established);
        let rtu = id.packet(Kind::Rtu);
        self.sent.push(rtu);
        Ok(())
    }

    pub fn send_dreq(&mut self, name: Name) -> Result<(), SendFailed> {
        let id = self.id(name);
        id.expect(&[Established])?;
        let dreq = id.dreq();
        self.start(DreqSent, dreq);
        Ok(())
    }

    pub fn send_drep(&mut self, name: Name) -> Result<(), SendFailed> {
        let id = self.id(name);
        id.expect(&[DreqRcvd])?;
        id.enter(Timewait);
        let drep = id.packet(Kind::Drep);
        self.sent.push(drep);
        Ok(())
    }

    /// For a new id, whose callback then returns non-zero, so that ib_cm destroys it at once.
    pub fn refuse(&mut self, name: Name, reason: Reason, data: Data) {
        self.send_rej(name, reason, data);
        self.destroy(name);
    }

    /// Does nothing in a state that has no REJ.
    pub fn send_rej(&mut self, name: Name, reason: Reason, data: Data) {
        let id = self.id(name);
        let (local, about, next) = match id.state {
            ReqRcvd => (0, About::Req, Idle),
            MraReqSent => (name, About::Req, Idle),
            RepRcvd | MraRepSent => (name, About::Rep, Idle),
            ReqSent | MraReqRcvd => (name, About::Other, Idle),
            RepSent | MraRepRcvd => (name, About::Other, Timewait),
            _ => return,
        };
        id.enter(next);
        let rej = Packet::new(Kind::Rej(about, reason.0), local, id.remote);
        self.sent.push(Packet { data, ..rej });
    }

    pub fn prepare_mra(&mut self, name: Name) {
        let id = self.id(name);
        match id.state {
            ReqRcvd => id.state = MraReqSent,
            RepRcvd => id.state = MraRepSent,
            _ => (),
        }
    }

    pub fn notify(&mut self, name: Name) {
        let id = self.id(name);
        if matches!(id.state, RepSent | MraRepRcvd) {
            id.enter(Established);
            id.events.push(CmEvent::UserEstablished);
        }
    }

    pub fn destroy(&mut self, name: Name) {
        let id = self.get(name);
        match id.state {
            ReqSent | MraReqRcvd => self.send_rej(name, Reason::TIMEOUT, Data::NONE),
            Established => self.sent.push(id.dreq()),
            DreqRcvd => self.sent.push(id.packet(Kind::Drep)),
            _ => self.send_rej(name, Reason::CONSUMER, Data::NONE),
        }
        self.ids.retain(|id| id.name != name);
    }

    /// The retries of the message that an id repeats have run out.
    pub fn time_out(&mut self, name: Name) {
        let id = self.id(name);
        id.enter(if id.state == DreqSent { Timewait } else { Idle });
        id.events.push(CmEvent::SendError);
    }

    pub fn exit_timewait(&mut self, name: Name) {
        let id = self.id(name);
        id.enter(Idle);
        id.events.push(CmEvent::TimewaitExit);
    }

    pub fn next_event(&mut self, name: Name) -> Option<CmEvent> {
        let id = self.id(name);
        let event = id.events.remove(0);
        // `cm_establish_handler` looks at the state again.
        (event != CmEvent::UserEstablished || id.state == Established).then_some(event)
    }

    fn acquire(&mut self, name: Name, remote: Name) -> Option<&mut Id> {
        let mut ids = self.ids.iter_mut();
        ids.find(|id| (id.name, id.remote) == (name, remote))
    }

    fn by_remote_id(&mut self, remote: Name) -> Option<&mut Id> {
        let mut ids = self.ids.iter_mut();
        ids.find(|id| id.listed && id.remote == remote)
    }

    /// Takes a packet. If its QPN was stale, returns the id that knew that QPN.
    pub fn receive(&mut self, packet: Packet, names: &mut Names) -> Option<Name> {
        match packet.kind {
            Kind::Req => return self.receive_req(packet, names),
            Kind::Rep => return self.receive_rep(packet),
            Kind::Dreq => self.receive_dreq(packet),
            _ => self.receive_answer(packet),
        }
        None
    }

    fn check_stale(&mut self, packet: Packet, about: About) -> Option<Name> {
        let mut listed = self.ids.iter().filter(|id| id.listed);
        let name = listed.find(|id| id.remote_qpn == packet.qpn)?.name;
        self.sent.push(packet.answer(Kind::Rej(about, STALE)));
        let _ = self.send_dreq(name);
        Some(name)
    }

    fn meet(&mut self, name: Name, state: CmState, packet: Packet) {
        let id = self.id(name);
        id.enter(state);
        (id.remote, id.remote_qpn, id.listed) = (packet.local, packet.qpn, true);
        id.events.push(CmEvent::Received(packet));
    }

    fn receive_req(&mut self, req: Packet, names: &mut Names) -> Option<Name> {
        if let Some(id) = self.by_remote_id(req.local) {
            let mra = (id.state == MraReqSent).then(|| id.packet(Kind::Mra(About::Req)));
            self.sent.extend(mra);
            return None;
        }
        self.check_stale(req, About::Req).or_else(|| {
            let name = self.create(names);
            self.meet(name, ReqRcvd, req);
            None
        })
    }

    fn receive_rep(&mut self, rep: Packet) -> Option<Name> {
        let Some(id) = self.acquire(rep.remote, 0) else {
            let again = match self.acquire(rep.remote, rep.local)?.state {
                Established => Kind::Rtu,
                MraRepSent => Kind::Mra(About::Rep),
                _ => return None,
            };
            self.sent.push(rep.answer(again));
            return None;
        };
        if !matches!(id.state, ReqSent | MraReqRcvd) || self.by_remote_id(rep.local).is_some() {
            return None;
        }
        self.check_stale(rep, About::Rep).or_else(|| {
            self.meet(rep.remote, RepRcvd, rep);
            None
        })
    }

    fn receive_dreq(&mut self, dreq: Packet) {
        let Some(id) = self.acquire(dreq.remote, dreq.local) else {
            return self.sent.push(dreq.answer(Kind::Drep));
        };
        match id.state {
            _ if id.local_qpn != dreq.qpn => (),
            RepSent | MraRepRcvd | Established | DreqSent => {
                id.enter(DreqRcvd);
                id.events.push(CmEvent::Received(dreq));
            }
            Timewait => self.sent.push(dreq.answer(Kind::Drep)),
            _ => (),
        }
    }

    /// Takes an RTU, MRA, REJ or DREP. None of them is answered.
    fn receive_answer(&mut self, packet: Packet) {
        let id = match packet.kind {
            Kind::Rej(_, GAVE_UP) => self.by_remote_id(packet.local),
            Kind::Rej(About::Req, _) | Kind::Mra(About::Req) => self.acquire(packet.remote, 0),
            _ => self.acquire(packet.remote, packet.local),
        };
        let Some(id) = id else { return };
        match (packet.kind, id.state) {
            (Kind::Rtu, RepSent | MraRepRcvd) => id.enter(Established),
            (Kind::Mra(About::Req), ReqSent) => id.state = MraReqRcvd,
            (Kind::Mra(About::Rep), RepSent) => id.state = MraRepRcvd,
            (Kind::Drep, DreqSent | DreqRcvd) => id.enter(Timewait),
            (Kind::Rej(..), Idle | DreqRcvd | Timewait) => return,
            (Kind::Rej(..), RepRcvd | MraRepSent | Established | DreqSent)
            | (Kind::Rej(_, STALE), _) => id.enter(Timewait),
            (Kind::Rej(..), _) => id.enter(Idle),
            _ => return,
        }
        id.events.push(CmEvent::Received(packet));
    }

    /// Whether `packet` would change nothing, and get no answer.
    pub fn ignores(&self, packet: Packet, mut names: Names) -> bool {
        let mut after = self.clone();
        after.receive(packet, &mut names);
        after == *self
    }
}
