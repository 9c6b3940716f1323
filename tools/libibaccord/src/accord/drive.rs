// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One turn of the engine: read events, poll the supplier, run timers, and answer in a batch.

use super::{answer, Accord, Phase, Set, Timer, FILE};
use crate::{uapi, Accept, Activity, Answer, Conn, Event, Info, Owner, Prompt, Qpn, Result, Role};
use crate::{Addr, Cause, Change, Endpoint, Membership, Path, Step, Supplier};
use accord_abi::event::{self, ConnEvent};
use std::mem;
use std::time::{Duration, Instant};
use zerocopy::FromBytes;

const LONGEST_PROBE: Duration = Duration::from_secs(2);

/// An event of the module's, with its type where that is yet to be acted on.
enum News {
    Conn(u16, Info),
    Group(u16, Membership),
    Route(u16, Path),
    Ready(Event),
}

fn fixed<T: FromBytes>(bytes: &[u8]) -> Option<T> {
    Some(T::read_from_prefix(bytes).ok()?.0)
}

impl News {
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
    pub(super) fn turn(&mut self, timeout: Option<Duration>) -> Result<bool> {
        let ready = self.poller.wait(timeout)?;
        if ready.is_empty() {
            return Ok(false);
        }
        let news = match ready.contains(&FILE) {
            true => self.read()?,
            false => Vec::new(),
        };
        // After the read and before its events, so that a peer's last message precedes its `Down`.
        let mut seen = Vec::new();
        let supplier = &mut self.stock.supplier;
        let polled = supplier.poll(&mut |owner, qpn, what| seen.push((owner, qpn, what)));
        for (owner, qpn, what) in seen {
            self.on_activity(owner, qpn, what);
        }
        for news in news {
            match news {
                News::Conn(kind, info) => self.on_event(kind, info),
                News::Group(kind, membership) => self.on_group(kind, membership),
                News::Route(kind, path) => self.on_route(kind, path),
                News::Ready(event) => self.events.push_back(event),
            }
        }
        self.run_timers();
        self.admit();
        self.flush();
        self.hide_disowned();
        self.set_alarm()?;
        polled.map(|()| true)
    }

    fn read(&mut self) -> Result<Vec<News>> {
        let mut stream = self.file.read(&mut self.buffer)?;
        let mut news = Vec::new();
        while let Some((header, bytes, rest)) = event::split(stream) {
            stream = rest;
            news.extend(News::decode(header, bytes));
        }
        Ok(news)
    }

    pub(super) fn pop(&mut self) -> Option<Event> {
        let event = self.events.pop_front()?;
        if let Event::Request(info) = &event {
            self.conns.entry(info.conn).and_modify(|it| it.shown = true);
        }
        self.finish(&event);
        Some(event)
    }

    /// A connection or a group keeps its QPs until the caller sees its last event.
    pub(super) fn finish(&mut self, event: &Event) {
        if let Some(info) = event.info().filter(|_| event.is_last()) {
            if let Some(state) = self.conns.remove(&info.conn) {
                self.rest(info, state.sets);
                // If this fails, the next turn tries again and reports it.
                let _ = self.set_alarm();
            }
        }
        match event {
            Event::JoinFailed(last) | Event::Left(last) => {
                self.release_shared(last.group);
                self.groups.remove(&last.group);
            }
            Event::Unresolved(last) | Event::Stale(last) => drop(self.routes.remove(&last.route)),
            _ => {}
        }
    }

    fn on_event(&mut self, kind: u16, info: Info) {
        self.pace.release(info.conn);
        match kind {
            uapi::EVENT_NEED_QP => self.on_prompt(Prompt::NeedQp, info),
            uapi::EVENT_REPLIED => self.on_prompt(Prompt::Replied, info),
            uapi::EVENT_CALLED => self.on_prompt(Prompt::Called, info),
            uapi::EVENT_REQUEST => self.on_prompt(Prompt::Request, info),
            uapi::EVENT_UP => self.on_up(info),
            uapi::EVENT_CHANGED => self.events.push_back(Event::Changed(info)),
            uapi::EVENT_REJECTED => self.on_last(Event::Rejected, info),
            uapi::EVENT_FAILED => self.on_last(Event::Failed, info),
            uapi::EVENT_DOWN => self.on_last(Event::Down, info),
            uapi::EVENT_MERGED => self.on_last(Event::Merged, info),
            uapi::EVENT_FOUND => self.on_last(Event::Found, info),
            _ => {}
        }
    }

    fn on_prompt(&mut self, prompt: Prompt, info: Info) {
        (self.stock.observer)(Step::Prompt(prompt, &info));
        if prompt != Prompt::Replied {
            // A new exchange has begun. The QPs of the last may be in RTR, and are spent.
            self.stop(info.conn);
        }
        let state = self.conns.entry(info.conn).or_default();
        state.endpoint = info.endpoint.0;
        let before = mem::replace(&mut state.phase, Phase::Waiting);
        state.overtaken |= mem::take(&mut state.shown) && matches!(before, Phase::Asked(..));
        let options = match prompt {
            Prompt::Request => {
                state.request = Some((info.peer.port, info.key));
                let endpoint = self.endpoints.get(&info.endpoint.0);
                endpoint.and_then(|endpoint| endpoint.listen.accept.clone())
            }
            Prompt::NeedQp => return self.await_turn(info),
            Prompt::Called | Prompt::Replied if state.confirm => None,
            _ => Some(Accept::default()),
        };
        let Some(options) = options else {
            state.phase = Phase::Asked(prompt, Box::new(info.clone()));
            return self.events.push_back(Event::Request(info));
        };
        self.agree_soon(prompt, &info, &options);
    }

    fn on_up(&mut self, info: Info) {
        let state = self.conns.entry(info.conn).or_default();
        let mut spent = mem::take(&mut state.sets);
        let used = spent.iter().rposition(|set| set.qpns == info.local_qpns);
        state.sets.extend(used.map(|used| spent.remove(used)));
        let passive = state
            .sets
            .iter()
            .filter(|set| info.role == Role::Passive && !set.stopped);
        let mut qps = passive.flat_map(|set| self.stock.lend(set).map(|qp| (qp, &set.attr)));
        let ready = qps.try_for_each(|(qp, attr)| qp.ready_to_send(attr));
        drop(qps);
        let early = mem::take(&mut state.early).into_iter();
        state.phase = match ready {
            Ok(()) => Phase::Up,
            Err(_) => Phase::Waiting,
        };
        self.rest(&info, spent);
        if let Err(error) = ready {
            return self.abandon(info.conn, error);
        }
        let ours = early.filter(|(qpn, _)| info.local_qpns.contains(qpn));
        let ours: Vec<_> = ours.map(|(_, event)| event).collect();
        self.events.push_back(Event::Up(info));
        self.events.extend(ours);
    }

    fn on_last(&mut self, make: fn(Info) -> Event, mut info: Info) {
        let state = self.conns.entry(info.conn).or_default();
        state.ended = true;
        info.fault = match &state.phase {
            Phase::Short(_, error) if info.cause != Some(Cause::Closed) => Some(error.clone()),
            _ => state.fault.take(),
        };
        self.events.push_back(match make(info) {
            // Its QPs never reached RTS, so the caller saw no `Up`.
            Event::Down(info) if !matches!(state.phase, Phase::Up) => Event::Failed(info),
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
                return self.on_broken_service(endpoint, qpn);
            }
            (Owner::Endpoint(_), _) => return,
            (Owner::Lane(conn, lane), what) => (conn, lane, what),
        };
        let Some(state) = self.conns.get_mut(&conn).filter(|state| !state.ended) else {
            return;
        };
        let Some(set) = state
            .sets
            .last()
            .filter(|set| set.qpns.get(lane) == Some(&qpn))
        else {
            return;
        };
        let event = match what {
            Activity::Broken(_) if set.stopped => return,
            Activity::Broken(error) => return self.abandon(conn, error),
            Activity::Received(data) => Some(Event::Message { conn, lane, data }),
            Activity::Sent => Some(Event::Sent { conn, lane }),
            Activity::Arrived | Activity::Datagram(..) | Activity::Multicast(_) => None,
        };
        match state.phase {
            Phase::Up => self.events.extend(event),
            _ => state.early.extend(event.map(|event| (qpn, event))),
        }
        if matches!(state.phase, Phase::Accepted) {
            state.phase = Phase::Waiting;
            self.answers.push(answer::bare(conn, Answer::Notify));
        }
    }

    fn rest(&mut self, info: &Info, sets: Vec<Set<S::Qp>>) {
        for mut set in sets {
            self.stock.retire(&mut set);
            (self.stock.observer)(Step::Resting {
                conn: info.conn,
                qpns: &set.qpns,
                linger: info.linger,
            });
            self.after(info.linger, Timer::Return(set));
        }
    }

    pub(super) fn after(&mut self, delay: Duration, timer: Timer<S::Qp>) {
        self.timers_made += 1;
        let key = (Instant::now() + delay, self.timers_made);
        self.timers.insert(key, timer);
    }

    pub(super) fn set_alarm(&mut self) -> Result<()> {
        self.alarm.set(self.timers.keys().next().map(|key| key.0))
    }

    fn run_timers(&mut self) {
        let now = Instant::now();
        while let Some(due) = self.timers.first_entry().filter(|t| t.key().0 <= now) {
            match due.remove() {
                Timer::Return(set) => self.stock.give_back(set),
                Timer::Probe(conn, waited) => self.probe(conn, waited),
                Timer::Retry(retry) => self.retry(retry),
                Timer::Period => self.pace.end_period(),
            }
        }
    }

    /// Covers a lost RTU when the completions and asynchronous events are the caller's, not ours.
    fn probe(&mut self, conn: Conn, waited: Duration) {
        let Some(state) = self.conns.get_mut(&conn).filter(|state| !state.ended) else {
            return;
        };
        let (Phase::Accepted, Some(set)) = (&state.phase, state.sets.last()) else {
            return;
        };
        let first = set.attr.rq_psn;
        if self.stock.lend(set).any(|qp| qp.has_received(first)) {
            state.phase = Phase::Waiting;
            self.answers.push(answer::bare(conn, Answer::Notify));
        } else {
            let wait = LONGEST_PROBE.min(2 * waited);
            self.after(wait, Timer::Probe(conn, wait));
        }
    }
}
