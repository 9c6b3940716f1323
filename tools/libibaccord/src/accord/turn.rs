// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One turn of the engine: read events, poll the supplier, run timers, and answer in a batch.

use super::{Accord, BELL, FILE};
use crate::event::{Delivery, Event, Step};
use crate::supplier::{Activity, Owner, Supplier};
use crate::sys::ioctl::{Change, Endpoint, Info, Membership, Path};
use crate::{addr::Addr, error::Result};
use accord_abi::event::{self, ConnEvent};
use accord_abi::{uapi, Cause};
use ibaccord_engine::{Prompt, QpState, Qpn};
use std::{mem, time::Duration};
use zerocopy::FromBytes;

/// An event of the module's, with its type where that is yet to be acted on.
enum ModuleEvent {
    Conn(u16, Info),
    Group(u16, Membership),
    Route(u16, Path),
    Ready(Event),
}

fn fixed<T: FromBytes>(bytes: &[u8]) -> Option<T> {
    Some(T::read_from_prefix(bytes).ok()?.0)
}

impl ModuleEvent {
    /// An endpoint that has lost its address first does not tell of the removal that follows.
    fn may_follow_removal(&self) -> bool {
        match self {
            Self::Conn(_, info) => info.cause == Some(Cause::DeviceRemoved),
            _ => matches!(self, Self::Ready(Event::EndpointChanged { .. })),
        }
    }

    /// Gives `None` for an event of a later release.
    fn decode(header: uapi::ib_accord_event, bytes: &[u8]) -> Option<Self> {
        Some(match (header.object, header.type_) {
            (uapi::OBJECT_CONN, kind) => Self::Conn(kind, Info::decode(&ConnEvent::decode(bytes)?)),
            (uapi::OBJECT_GROUP, kind) => Self::Group(kind, Membership::decode(&fixed(bytes)?)),
            (uapi::OBJECT_ROUTE, kind) => Self::Route(kind, Path::decode(&fixed(bytes)?)),
            (uapi::OBJECT_ENDPOINT, uapi::EVENT_CHANGED) => {
                let raw: uapi::ib_accord_endpoint_event = fixed(bytes)?;
                Self::Ready(Event::EndpointChanged {
                    endpoint: Endpoint(header.handle, raw.local.port),
                    local: Addr::from_raw(raw.local),
                    cause: Cause::from_raw(raw.cause),
                })
            }
            (uapi::OBJECT_MODULE, uapi::EVENT_STATE) => {
                Self::Ready(Event::State(Change::decode(&fixed(bytes)?)?))
            }
            _ => return None,
        })
    }
}

impl<S: Supplier> Accord<S> {
    /// Returns whether there was anything to do.
    pub(crate) fn turn(&mut self, timeout: Option<Duration>) -> Result<bool> {
        let ready = self.epoll.wait(timeout)?;
        match ready.is_empty() {
            true => Ok(false),
            false => self.work(&ready).map(|()| true),
        }
    }

    /// The turn, once it is known which descriptors are ready.
    pub(crate) fn work(&mut self, ready: &[u64]) -> Result<()> {
        self.turns = self.turns.wrapping_add(1);
        if let Some(bell) = self.bell.as_mut().filter(|_| ready.contains(&BELL)) {
            bell.hear();
        }
        if ready == [BELL] {
            return Ok(());
        }
        let first = self.events.len();
        let read = match ready.contains(&FILE) {
            true => self.read()?,
            false => Vec::new(),
        };
        // After the read and before its events, so that a peer's last message precedes its `Down`.
        let mut seen = Vec::new();
        let supplier = &mut self.pool.supplier;
        let polled = supplier.poll(&mut |owner, qpn, what| seen.push((owner, qpn, what)));
        for (owner, qpn, what) in seen {
            self.on_activity(owner, qpn, what);
        }
        if self.pool.stock.is_some() && read.iter().any(ModuleEvent::may_follow_removal) {
            // If this fails, the stock goes when the ports are next listed.
            let _ = self.pool.refresh_ports(&self.file);
        }
        self.look_ahead(read.iter().filter_map(|event| match event {
            ModuleEvent::Conn(kind, info) => Some((*kind, info)),
            _ => None,
        }));
        for event in read {
            match event {
                ModuleEvent::Conn(kind, info) => self.on_event(kind, info),
                ModuleEvent::Group(kind, membership) => self.on_group(kind, membership),
                ModuleEvent::Route(kind, path) => self.on_route(kind, path),
                ModuleEvent::Ready(event) => self.events.push_back(event),
            }
        }
        let now = self.timer.now();
        let (engine, io) = &mut self.split();
        engine.end_rests(io, now);
        engine.expire(io, now);
        engine.admit(io);
        engine.flush(io);
        self.run_jobs(first);
        self.hide_disowned();
        self.set_timer()?;
        polled
    }

    fn read(&mut self) -> Result<Vec<ModuleEvent>> {
        let mut stream = self.file.read(&mut self.buffer)?;
        let mut events = Vec::with_capacity(stream.len() / size_of::<uapi::ib_accord_conn_event>());
        while let Some((header, bytes, rest)) = event::split(stream) {
            stream = rest;
            events.extend(ModuleEvent::decode(header, bytes));
        }
        Ok(events)
    }

    pub(super) fn has_events(&self) -> bool {
        !(self.events.is_empty() && self.pool.handed.returned.is_empty())
    }

    pub(super) fn deliver(&mut self) -> Option<Delivery> {
        self.events.extend(self.pool.handed.returned.drain(..));
        let delivery = self.pool.labels.deliver(self.events.pop_front()?);
        if let Event::Request(info) = &delivery.event {
            self.engine.show(info.conn);
        }
        self.finish(&delivery.event);
        Some(delivery)
    }

    pub(super) fn pop(&mut self) -> Option<Event> {
        self.deliver().map(|delivery| delivery.event)
    }

    /// A connection or a group keeps its QPs until the caller sees its last event.
    pub(crate) fn finish(&mut self, event: &Event) {
        if let Some(info) = event.info().filter(|_| event.is_last()) {
            let (engine, io) = &mut self.split();
            engine.finish(io, info);
            // If this fails, the next turn tries again and reports it.
            let _ = self.set_timer();
        }
        match event {
            Event::JoinFailed(last) | Event::Left(last) => {
                self.release_shared(last.group);
                self.groups.remove(&last.group);
            }
            Event::Unresolved(last) | Event::Stale(last) => drop(self.routes.remove(&last.route)),
            _ => {}
        }
        if let Some(handle) = event.handle().filter(|_| event.is_last()) {
            self.pool.forget(handle);
        }
    }

    fn on_event(&mut self, kind: u16, mut info: Info) {
        info.user_data = (self.pool.labels).inherit(info.conn.into(), info.endpoint.into());
        match kind {
            uapi::EVENT_NEED_QP => self.on_prompt(Prompt::NeedQp, info),
            uapi::EVENT_REPLIED => self.on_prompt(Prompt::Replied, info),
            uapi::EVENT_CALLED => self.on_prompt(Prompt::Called, info),
            uapi::EVENT_REQUEST => self.on_prompt(Prompt::Request, info),
            uapi::EVENT_UP => self.on_up(info),
            uapi::EVENT_CHANGED => {
                self.engine.on_change(info.conn);
                self.events.push_back(Event::Changed(info));
            }
            uapi::EVENT_REJECTED => self.on_last(Event::Rejected, info),
            uapi::EVENT_FAILED => self.on_last(Event::Failed, info),
            uapi::EVENT_DOWN => self.on_last(Event::Down, info),
            uapi::EVENT_MERGED => self.on_last(Event::Merged, info),
            uapi::EVENT_FOUND => self.on_last(Event::Found, info),
            _ => {}
        }
    }

    fn on_prompt(&mut self, prompt: Prompt, info: Info) {
        (self.pool.observer)(Step::Prompt(prompt, &info));
        let endpoint = self.endpoints.get(&info.endpoint.0);
        let endpoint = endpoint.filter(|endpoint| endpoint.meshes == 0);
        let listener = endpoint.and_then(|endpoint| endpoint.listen.accept.clone());
        let (engine, io) = &mut self.split();
        let asked = engine.on_prompt(io, prompt, info, listener);
        self.events.extend(asked.map(Event::Request));
    }

    fn on_up(&mut self, info: Info) {
        let (engine, io) = &mut self.split();
        if engine.on_up(io, &info) {
            let set = engine.live(info.conn).and_then(|it| it.sets.last_mut());
            let early = set.map(|set| mem::take(&mut set.early));
            self.pool.return_unused(info.conn.into());
            self.events.push_back(Event::Up(info));
            self.events.extend(early.unwrap_or_default());
        }
    }

    fn on_last(&mut self, make: fn(Info) -> Event, mut info: Info) {
        let was_up;
        (was_up, info.fault) = self.engine.on_end(&info);
        self.events.push_back(match make(info) {
            // Its QPs never reached RTS, so the caller saw no `Up`.
            Event::Down(info) if !was_up => Event::Failed(info),
            event => event,
        });
    }

    fn on_activity(&mut self, owner: Owner, qpn: Qpn, what: Activity) {
        let (conn, lane, what) = match (owner, what) {
            (Owner::Multicast(qp), what) => return self.on_ud_activity(qp, qpn, what),
            (_, Activity::Datagram(from, data)) => {
                return self.events.push_back(Event::Datagram { from, data });
            }
            (Owner::Endpoint(endpoint), Activity::Broken(_)) => {
                return self.split().1.on_broken_service(endpoint, qpn);
            }
            (Owner::Endpoint(_), _) => return,
            (Owner::Lane(conn, lane), what) => (conn, lane, what),
        };
        let Some(state) = self.engine.live(conn) else {
            return;
        };
        let is_up = state.is_up();
        let newest = state.sets.last_mut();
        let Some(set) = newest.filter(|set| set.qpns.get(lane) == Some(&qpn)) else {
            return;
        };
        let event = match what {
            Activity::Broken(_) if set.state >= QpState::Err => return,
            Activity::Broken(error) => return self.engine.abandon(conn, error),
            Activity::Received(data) => Some(Event::Message { conn, lane, data }),
            Activity::Sent => Some(Event::Sent { conn, lane }),
            Activity::Arrived | Activity::Datagram(..) | Activity::Multicast(_) => None,
        };
        match is_up {
            true => self.events.extend(event),
            false => set.early.extend(event),
        }
        self.engine.on_data(conn);
    }

    pub(crate) fn set_timer(&mut self) -> Result<()> {
        let deadlines = self.jobs.iter().filter_map(|job| job.deadline());
        self.timer.set(deadlines.chain(self.engine.timeout()).min())
    }
}
