// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Joins the library's engine to the model's module, and to a supplier of QPs that checks their use.

use crate::{
    host::{Driver, NOW},
    names::{Name, Names, HIGH},
    property::{require, Checked, Property::QpLifeCycle},
    setup::Bug,
    transport::qpns,
};
use accord_abi::Cause;
use accord_proto::{
    cm::{self, Invalid},
    conn::{self, BadAnswer},
};
use ibaccord_engine::{Accept, Answer, Conn, Engine, Header, QpState, Qpn, Reply, System, Types};
use std::{mem::take, time::Duration};

pub const LINGER: Duration = Duration::from_secs(3);

/// The QPs of one exchange, by the first lane's number.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Qps {
    pub qpn: Name,
    pub state: QpState,
}

/// What an event tells the engine.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Info {
    pub conn: Conn,
    pub exchange: u32,
    pub qpn: Name,
    pub linger: Duration,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Model;

impl Types for Model {
    type Qps = Qps;
    type Info = Info;
    type Error = Cause;

    fn header(info: &Info) -> Header {
        Header {
            conn: info.conn,
            endpoint: 0,
            peer_gid: [0; 16],
            pair: (0, 0),
            exchange: info.exchange,
            linger: info.linger,
            cause: None,
        }
    }

    fn names(info: &Info, qps: &Qps) -> bool {
        info.qpn == qps.qpn
    }

    fn state(qps: &Qps) -> QpState {
        qps.state
    }

    fn is_superseded(error: &Cause) -> bool {
        *error == Cause::Superseded
    }

    fn is_shortage(_: &Cause) -> bool {
        false
    }
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Supplier {
    /// The QPs that the engine has.
    pub lent: Names,
    /// Those of them that the module has taken, and may have put on the wire.
    spent: Names,
    /// The number that the next QP gets, because the last process had it.
    pub inherited: Name,
}

/// A program that uses the library.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Process {
    pub engine: Engine<Model>,
    pub supplier: Supplier,
}

impl Default for Process {
    fn default() -> Self {
        let (mut engine, supplier) = (Engine::default(), Supplier::default());
        // So a place that is never given up stops the next connect.
        engine.set_window(1);
        Self { engine, supplier }
    }
}

/// What the engine acts through, for the length of a step.
pub struct Io<'a> {
    pub driver: Driver<'a>,
    supplier: &'a mut Supplier,
    pub now: Duration,
    /// Whether a new QP gets a high number.
    pub high: bool,
    /// The QP on which data has come, or 0.
    pub receiver: Name,
    pub verdict: Checked,
}

impl<'a> Io<'a> {
    pub fn new(driver: Driver<'a>, supplier: &'a mut Supplier) -> Self {
        Self {
            driver,
            supplier,
            now: Duration::ZERO,
            high: false,
            receiver: 0,
            verdict: Ok(()),
        }
    }

    pub fn require(&mut self, holds: bool, otherwise: &'static str) {
        self.verdict = self.verdict.and(require(holds, QpLifeCycle, otherwise));
    }

    fn slot(&self, conn: Conn) -> Result<usize, Cause> {
        let mut slots = self.driver.host.slots.iter();
        slots
            .position(|slot| slot.handle() == conn)
            .ok_or(Cause::BadHandle)
    }

    fn call(&mut self, reply: &Reply<Qps>) -> Result<(), Cause> {
        let slot = self.slot(reply.conn)?;
        let kind = match reply.answer {
            Answer::Offer => conn::Answer::Offer,
            Answer::Accept => conn::Answer::Accept,
            Answer::Ready => conn::Answer::Ready,
            Answer::Reject => conn::Answer::Reject,
            Answer::Notify | Answer::Close => {
                self.driver.with(slot, |conn, cm| match reply.answer {
                    Answer::Notify => conn.notify(cm),
                    _ => conn.close(cm),
                });
                return Ok(());
            }
        };
        let (qpn, state) = reply.qps.as_ref().map(|it| (it.qpn, it.state)).unzip();
        let is_deaf = kind == conn::Answer::Accept && state != Some(QpState::Rtr);
        self.require(!is_deaf, "a REP names QPs that are not in RTR");
        let answer = cm::Answer {
            kind,
            exchange: reply.exchange.ok_or(Cause::MissingAttr)?,
            qpns: qpns(
                qpn.unwrap_or(0),
                self.driver.host.slots[slot].exchange.lanes,
            ),
            data: None,
            qkey: None,
        };
        let taken = self
            .driver
            .with(slot, |conn, cm| cm.answer(conn, NOW, &answer, |_| ()));
        taken.map_err(|why| match why {
            Invalid::Prompt(BadAnswer::Superseded) => Cause::Superseded,
            _ => Cause::WrongState,
        })?;
        self.supplier.spent.add(qpn.unwrap_or(0));
        Ok(())
    }
}

/// Fails as a device does, unless the QPs are in the state `from`.
fn modify(qps: &mut Qps, from: QpState, to: QpState) -> Result<(), Cause> {
    (qps.state == from)
        .then(|| qps.state = to)
        .ok_or(Cause::WrongState)
}

impl System<Model> for Io<'_> {
    fn now(&self) -> Duration {
        self.now
    }

    fn send<'a>(
        &mut self,
        replies: &'a [Reply<Qps>],
        _: impl Fn(ibaccord_engine::Conn) -> Option<&'a Qps>,
    ) -> Vec<Result<(), Cause>> {
        replies.iter().map(|reply| self.call(reply)).collect()
    }

    fn service(&mut self, _: &Info) -> Result<Option<(Qpn, u32)>, Cause> {
        Ok(None)
    }

    fn supply(&mut self, info: &Info) -> Result<Qps, Cause> {
        let slot = self.slot(info.conn)?;
        let slot = &mut self.driver.host.slots[slot];
        let has_lost = slot.conn.has_crossed() && slot.conn.exchange() == info.exchange;
        let qpn = match take(&mut self.supplier.inherited) {
            _ if has_lost && self.driver.setup.has(Bug::ReuseLosingQp) => {
                // The module would refuse it, if it still knew.
                slot.exchange.handshake.as_mut().unwrap().local = Default::default();
                slot.qpn()
            }
            0 => self.driver.names.qpns.fresh() + if self.high { HIGH } else { 0 },
            inherited => inherited,
        };
        self.supplier.lent.add(qpn);
        let state = QpState::Init;
        Ok(Qps { qpn, state })
    }

    fn modify_rtr(&mut self, qps: &mut Qps, _: &Info, _: &Accept) -> Result<(), Cause> {
        modify(qps, QpState::Init, QpState::Rtr)
    }

    fn modify_rts(&mut self, qps: &mut Qps) -> Result<(), Cause> {
        modify(qps, QpState::Rtr, QpState::Rts)
    }

    fn modify_err(&mut self, qps: &mut Qps) {
        qps.state = qps.state.max(QpState::Err);
    }

    fn has_received(&self, qps: &Qps) -> bool {
        qps.qpn == self.receiver && !self.driver.setup.has(Bug::MissData)
    }

    fn retire(&mut self, qps: &mut Qps, _: &Info) {
        qps.state = QpState::Retired;
    }

    fn give_back(&mut self, qps: Qps) {
        let has_rested = qps.state == QpState::Retired && self.now >= LINGER;
        let is_free = has_rested || !self.supplier.spent.has(qps.qpn % HIGH);
        self.require(is_free, "a spent QP goes back before it has rested");
        self.supplier.lent.remove(qps.qpn);
        self.supplier.spent.remove(qps.qpn);
    }
}
