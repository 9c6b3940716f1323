// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Joins `accord_proto::cm` to the model of ib_cm. Faults in what is sent are seeded here.

use crate::{
    cm::{Cm, CmState},
    names::{self, InUse, Name},
    packet::Data,
    probe::{Ending, Peers},
    setup::{Bug, Setup},
};
use accord_proto::{
    cm::{Ends, Outbound, Transport},
    conn::{Refusal, Rej, Resolution, Rules, SendFailed, Turn},
    wire::{self, probe::Word, Reason, Sender},
    Millis, Qpn, Qpns,
};
use std::net::IpAddr;

pub const PATIENCE: Millis = Millis(1000);

pub fn sender(side: usize) -> Sender {
    Sender {
        port: 0x4801 - side as u32,
        recv_mtu: 2048,
    }
}

pub fn guid(setup: &Setup, side: usize) -> u64 {
    if setup.same_guid {
        7
    } else {
        8 - side as u64
    }
}

pub fn gid(side: usize) -> [u8; 16] {
    [2 - side as u8; 16]
}

/// ib_cm knows only the first lane's number, so the others need no names of their own.
pub fn qpns(qpn: Name, lanes: u8) -> Qpns {
    let number = |lane| Qpn::new(u16::from_be_bytes([lane, qpn]).into());
    (0..lanes).map(number).collect()
}

/// One connection's transport.
pub struct Wire<'a> {
    pub setup: &'a Setup,
    pub side: usize,
    pub cm: &'a mut Cm,
    pub released: &'a mut Vec<Name>,
    pub peers: &'a mut Peers,
    pub names: &'a mut InUse,
    /// The id that was parked when this input began.
    pub parked: Option<Name>,
    /// Whether a request has to wait for its turn.
    pub is_full: bool,
}

impl Wire<'_> {
    fn rej(&self, bytes: &[u8]) -> Data {
        let field = Data::new(bytes, 0).field();
        let seed = match self
            .setup
            .format
            .decode_reject(Reason::CONSUMER, &field, false)
            .0
        {
            Rej::Refusal(Refusal::Challenge(nonce)) => names::seed_of(nonce),
            _ => 0,
        };
        let mut data = Data::new(bytes, seed);
        data.is_marked = true;
        data
    }

    fn rep(&self, qpn: Qpn, bytes: &[u8]) -> Data {
        let (setup, format) = (self.setup, self.setup.format);
        let mut reply = format
            .decode_reply(qpn, bytes)
            .expect("our own REP does not decode");
        match setup.bug {
            Some(Bug::HideCrossing) => reply.crossed = false,
            Some(Bug::KeepOwnLanes) => reply.qpns = qpns(qpn.get() as Name, setup.lanes[self.side]),
            _ => return Data::new(bytes, 0),
        }
        Data::new(&format.encode_reply(&reply).unwrap(), 0)
    }
}

impl Transport for Wire<'_> {
    type Id = Name;
    type Request<'r> = Name;
    type Rep = ();

    fn ends(&self) -> Ends {
        let boast = u64::from(self.setup.has(Bug::NeverYield)) << 32;
        Ends {
            local_guid: guid(self.setup, self.side) + boast,
            local_gid: gid(self.side),
            peer_gid: gid(1 - self.side),
            peer_port: sender(1 - self.side).port,
        }
    }

    fn resolve(&mut self) -> Resolution {
        Resolution::Ready
    }

    fn forget_path(&mut self) {}

    fn lower_mtu(&mut self) -> bool {
        false
    }

    fn merge_addresses(&mut self) -> bool {
        false
    }

    fn lanes(&self) -> Option<u8> {
        Some(self.setup.lanes[self.side])
    }

    fn request_header(&self) -> Option<wire::Request<'_>> {
        let ip = |side: usize| IpAddr::from([192, 0, 2, 2 - side as u8]);
        Some(wire::Request {
            ips: Some((ip(self.side), ip(1 - self.side))),
            ..Default::default()
        })
    }

    fn reply_header(&self) -> wire::Reply<'_> {
        wire::Reply::default()
    }

    fn create_id(&mut self) -> Result<Name, SendFailed> {
        Ok(self.cm.create(&mut self.names.ids))
    }

    fn release_id(&mut self, id: Name) {
        let (is_up, is_open) = (self.peers.up.has(id), self.peers.open.has(id));
        let is_modules = self.setup.rules() == Rules::Paired || self.peers.vouched.has(id);
        self.peers.forget(id);
        let (local, remote) = (id, self.cm.get(id).remote);
        let mut owe = |word, is_modules| {
            self.peers.owe(Ending {
                local,
                remote,
                word,
                is_modules,
            })
        };
        match is_up {
            true if self.cm.send_dreq(id).is_ok() => return owe(None, is_modules),
            true if is_modules => owe(Some(Word::Closed), true),
            false if is_open && !self.setup.has(Bug::NeverTell) => owe(Some(Word::Withdrawn), true),
            _ => (),
        }
        if !(self.setup.has(Bug::LeakParkedId) && self.parked == Some(id)) {
            self.released.push(id);
            self.released.sort_unstable();
        }
    }

    /// The wait for the peer decides only when the last event comes.
    fn disconnect(&mut self, id: Name) -> bool {
        self.release_id(id);
        false
    }

    fn take_turn(&mut self, _: &Name, _: Qpn) -> Result<Turn, SendFailed> {
        Ok(if core::mem::take(&mut self.is_full) {
            Turn::Later
        } else {
            Turn::Now
        })
    }

    fn is_resting(&mut self, qpn: Qpn) -> bool {
        self.peers.resting.has(qpn.get() as Name % names::HIGH) && !self.setup.has(Bug::NeverRest)
    }

    fn watch(&mut self, &id: &Name) {
        self.peers.open.add(id);
        self.peers.up.add(id);
    }

    /// A probe may go at any time.
    fn verify(&mut self, _: &Name) {}

    fn send(&mut self, &mut id: &mut Name, message: Outbound<'_>) -> Result<(), SendFailed> {
        match message {
            Outbound::Req { qpn, data } => {
                let echo = self.setup.format.decode_request(qpn, data).unwrap().echo;
                let data = Data::new(data, names::seed_of(echo));
                self.cm.send_req(id, qpn.get() as Name, data)?;
            }
            Outbound::Rep { qpn, data } => {
                let data = self.rep(qpn, data);
                self.peers.open.add(id);
                self.cm.send_rep(id, qpn.get() as Name, data)?;
            }
            Outbound::SidrRep { .. } => unreachable!("no setup has lookups"),
            Outbound::Rtu(_) => self.cm.send_rtu(id)?,
            Outbound::Rej(data) => self.cm.send_rej(id, Reason::CONSUMER, self.rej(data)),
            Outbound::Drep => self.cm.send_drep(id)?,
            Outbound::Mra => {
                self.peers.open.add(id);
                self.cm.prepare_mra(id);
            }
            Outbound::Established => self.cm.notify(id),
        }
        Ok(())
    }

    fn keep(&mut self, id: Name) -> Name {
        id
    }

    fn refuse(&mut self, id: Name, data: &[u8]) {
        self.cm.refuse(id, Reason::CONSUMER, self.rej(data));
    }

    /// After a REJ, ib_cm no longer gives the QP's attributes.
    fn take_reply(&mut self, &id: &Name, _: Option<()>, _: u8) -> Option<Millis> {
        let state = self.cm.get(id).state;
        (!matches!(state, CmState::Timewait | CmState::Idle)).then_some(PATIENCE)
    }
}
