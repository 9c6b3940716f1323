// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A process's steps. They call the engine as the `ibaccord` crate does.

use crate::{
    cm::CmState,
    host::Driver,
    names::Name,
    property::{require, Checked, Property::*},
    setup::{Bug, Setup},
    system::{Info, Io, Model, LINGER},
    world::World,
};
use accord_proto::conn::Event;
use ibaccord_engine::{Accept, Answer, Engine, Prompt, QpState};
use std::time::Duration;

impl World {
    /// The engine's clock stands at zero, except that each rest passes within the step that begins
    /// it. The number is then not supplied again for as long as any message names it.
    fn drive<T>(
        &mut self,
        setup: &Setup,
        side: usize,
        f: impl FnOnce(&mut Engine<Model>, &mut Io<'_>) -> T,
    ) -> Checked<T> {
        let names = self.in_use()[side];
        let peer = &mut self.peers[side];
        let (engine, host) = (&mut peer.process.engine, &mut peer.host);
        let driver = Driver {
            setup,
            side,
            host,
            names,
        };
        let io = &mut Io::new(driver, &mut peer.process.supplier);
        let result = f(engine, io);
        for now in [LINGER - Duration::from_nanos(1), LINGER] {
            io.now = now;
            engine.end_rests(io, now);
        }
        io.verdict.map(|()| result)
    }

    pub fn connect(&mut self, setup: &Setup, side: usize) -> Checked {
        self.drive(setup, side, |engine, io| {
            engine.connect(io.driver.connect(), setup.confirm, None);
        })
    }

    /// The first half of a turn: takes an event, and shows it to the caller at once.
    pub fn read(&mut self, setup: &Setup, side: usize, slot: usize) -> Checked {
        self.check_event(setup, side, slot)?;
        self.drive(setup, side, |engine, io| {
            let slot = &mut io.driver.host.slots[slot];
            let (event, is_given_up) = (slot.conn.event(), slot.past.given_up);
            slot.conn.consume_event();
            let info = Info {
                conn: slot.handle(),
                exchange: slot.conn.exchange(),
                qpn: slot.exchange.qpns()[0].primary().get() as Name,
                linger: LINGER * u32::from(!setup.has(Bug::SkipRest)),
            };
            let mut prompt = |prompt| {
                let listener = (!setup.confirm).then(Accept::default);
                if let Some(asked) = engine.on_prompt(io, prompt, info.clone(), listener) {
                    engine.show(asked.conn);
                }
            };
            match event.expect("there is no event to read") {
                Event::NeedQp => prompt(Prompt::NeedQp),
                Event::Replied => prompt(Prompt::Replied),
                Event::Called => prompt(Prompt::Called),
                Event::Request => prompt(Prompt::Request),
                Event::Up => {
                    let is_ready = engine.on_up(io, &info)
                        && matches!(&engine.conns()[&info.conn].sets[..], [qps]
                            if qps.qpn == info.qpn && (qps.state == QpState::Rts || is_given_up));
                    io.require(is_ready, "a connection is up without its QPs in RTS");
                }
                Event::End(_) => {
                    engine.on_end(&info);
                    engine.finish(io, &info);
                }
            }
            if !engine.has_replies() {
                engine.admit(io);
            }
        })
    }

    /// The second half. The module may have moved on since the first.
    pub fn flush(&mut self, setup: &Setup, side: usize, high: bool) -> Checked {
        self.drive(setup, side, |engine, io| {
            io.high = high;
            engine.admit(io);
            engine.flush(io);
        })
    }

    /// A turn in which the engine's timers run out, with data on the QP `receiver` unless that is 0.
    pub fn wake(&mut self, setup: &Setup, side: usize, receiver: Name) -> Checked {
        self.drive(setup, side, |engine, io| {
            io.receiver = receiver;
            engine.expire(io, Duration::MAX);
            engine.admit(io);
            engine.flush(io);
        })
    }

    /// Data comes before the RTU, and nothing but the engine's look at the QP can find it.
    pub fn receive_data(&mut self, setup: &Setup, side: usize, slot: usize) -> Checked {
        let slot = &self.peers[side].host.slots[slot];
        let id = slot.id();
        self.wake(setup, side, slot.qpn())?;
        let is_up = self.peers[side].host.cm.get(id).state == CmState::Established;
        require(is_up, QpLifeCycle, "data does not stand in for the RTU")
    }

    pub fn decide(&mut self, setup: &Setup, side: usize, slot: usize, accept: bool) -> Checked {
        let conn = self.peers[side].host.slots[slot].handle();
        let done = self.drive(setup, side, |engine, io| {
            engine.decide(io, conn, accept, Ok(Accept::default()))
        })?;
        require(done.is_ok(), OneOutcome, "the caller's answer fails")
    }

    pub fn close(&mut self, setup: &Setup, side: usize, slot: usize) -> Checked {
        let conn = self.peers[side].host.slots[slot].handle();
        self.drive(setup, side, |engine, io| {
            if engine.tell(io, conn, Answer::Close).is_err() {
                // An unbind also closes the requests that have not been read.
                return io.driver.with(slot, |conn, cm| conn.close(cm));
            }
            let mut sets = engine.conns()[&conn].sets.iter();
            let is_stopped = sets.all(|qps| qps.state >= QpState::Err);
            io.require(is_stopped, "a close leaves QPs that the peer can reach");
        })
    }
}
