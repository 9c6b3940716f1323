// SPDX-License-Identifier: GPL-2.0 OR MIT

//! rdma_cm's commands and events, for all of a process's channels.

mod bind;
mod conn;
mod group;
mod handover;
mod listen;
mod module;
mod resolve;

use crate::accord::Accord;
use crate::id::{event, Id, Shadow, State};
use crate::ucma::abi::{self, Kind};
use crate::ucma::{deputy, Channel, Command, Token};
use accord_abi::event::{split, ConnEvent};
use accord_abi::{uapi, Cause};
use foldhash::{HashMap, HashMapExt};
use group::Membership;
use listen::Request;
use module::{Module, StartReader};
use rustix::io::Errno;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use std::{mem, os::fd::RawFd, thread::ThreadId};
use zerocopy::FromBytes;

/// Why a command was not carried out.
enum Refusal {
    Errno(Errno),
    /// ib_accord cannot carry the id, for this reason.
    Foreign(String),
}

impl From<Errno> for Refusal {
    fn from(errno: Errno) -> Self {
        Self::Errno(errno)
    }
}

impl From<Cause> for Refusal {
    fn from(cause: Cause) -> Self {
        Self::Errno(crate::accord::errno(cause))
    }
}

type Result<T = ()> = std::result::Result<T, Refusal>;

fn foreign<T>(why: &str) -> Result<T> {
    Err(Refusal::Foreign(why.into()))
}

fn require(condition: bool) -> Result {
    condition.then_some(()).ok_or(Errno::INVAL.into())
}

/// An id is taken out of `ids` while it is worked on, so that the rest can be lent with it.
pub struct Cm {
    module: Module,
    /// The ids that we carry, in each.
    channels: BTreeMap<Channel, BTreeSet<u32>>,
    ids: HashMap<u32, Box<Id>>,
    memberships: HashMap<u32, Membership>,
    /// The id or membership of each of the module's objects.
    owners: HashMap<u64, u32>,
    /// Those that the program has yet to read.
    requests: HashMap<u64, Request>,
    /// Why each of these ids is rdma_cm's.
    foreign: HashMap<u32, String>,
    timewaits: BTreeSet<(Instant, u32)>,
    /// When the timer is set for.
    armed: Option<Instant>,
    /// Whether the channels have been opened with different credentials.
    needs_deputies: bool,
    /// Whether the program has read an event since the reader last looked, with more behind it.
    is_behind: bool,
    /// Whether the reader leaves the module's events to the program's own thread, for a moment.
    is_reader_resting: bool,
    buffer: Vec<u8>,
}

impl Cm {
    pub fn new(start_reader: StartReader) -> Self {
        Self {
            module: Module::new(start_reader),
            channels: BTreeMap::new(),
            ids: HashMap::new(),
            memberships: HashMap::new(),
            owners: HashMap::new(),
            requests: HashMap::new(),
            foreign: HashMap::new(),
            timewaits: BTreeSet::new(),
            armed: None,
            needs_deputies: false,
            is_behind: false,
            is_reader_resting: false,
            buffer: Vec::new(),
        }
    }

    pub fn channels(&self) -> impl Iterator<Item = RawFd> + '_ {
        self.channels.keys().map(|channel| channel.0)
    }

    pub fn accord(&self) -> Option<&Accord> {
        self.module.accord()
    }

    pub fn is_reader(&self, thread: ThreadId) -> bool {
        self.module.is_reader(thread)
    }

    pub fn open_channel(&mut self, fd: RawFd) {
        self.close_channel(fd);
        self.needs_deputies |= self.channels.keys().next().is_some_and(|it| it.is_denied());
        self.channels.insert(Channel(fd), BTreeSet::new());
    }

    pub fn close_channel(&mut self, fd: RawFd) {
        for number in self.channels.remove(&Channel(fd)).unwrap_or_default() {
            if let Some(mut id) = self.ids.remove(&number) {
                self.dissolve(&mut id);
            }
        }
        if self.channels.is_empty() {
            self.module.close();
            (self.armed, self.needs_deputies) = (None, false);
            deputy::dismiss();
        }
    }

    fn add(&mut self, id: Box<Id>) {
        let Shadow {
            channel, number, ..
        } = id.shadow;
        self.channels.entry(channel).or_default().insert(number);
        self.ids.insert(number, id);
    }

    /// Follows the taking of an id out of `ids`, for good or to be added anew.
    fn unlist(&mut self, id: &Id) {
        if let Some(numbers) = self.channels.get_mut(&id.shadow.channel) {
            numbers.remove(&id.shadow.number);
        }
    }

    fn with_id(&mut self, number: u32, f: impl FnOnce(&mut Self, &mut Id)) {
        if let Some(mut id) = self.ids.remove(&number) {
            f(self, &mut id);
            self.ids.insert(number, id);
        }
    }

    /// Ends an object of the module's, whose further events are then ignored.
    fn release(&mut self, (object, handle): (u16, u64)) {
        self.owners.remove(&handle);
        self.requests.remove(&handle);
        if let Some(accord) = self.module.accord() {
            accord.release(object, handle);
        }
    }

    fn release_object(&mut self, id: &mut Id) {
        if let Some(object) = id.object.take() {
            self.release(object);
        }
    }

    /// Gives back all that an id has of the module.
    fn dissolve(&mut self, id: &mut Id) {
        self.release_object(id);
        self.unbind(id);
        for request in id.shadow.unread.iter().filter_map(|it| it.request) {
            self.release((uapi::OBJECT_CONN, request));
        }
        for number in mem::take(&mut id.groups) {
            self.end_membership(number);
        }
        if let State::Timewait(until) = id.state {
            self.timewaits.remove(&(until, id.shadow.number));
        }
    }

    /// Runs any command but the one that gets an event.
    pub fn execute(&mut self, command: &Command<'_>) -> rustix::io::Result<()> {
        let brings_events = [abi::BIND, abi::LISTEN, abi::RESOLVE_ADDR, abi::MIGRATE_ID];
        if self.needs_deputies
            && brings_events.contains(&command.code())
            && !command.channel.is_denied()
        {
            deputy::appoint(command.channel.0)?;
        }
        match command.code() {
            abi::CREATE_ID => return self.create_id(command),
            abi::LEAVE_MCAST => return self.leave(command),
            abi::MIGRATE_ID => return self.migrate_id(command),
            _ => (),
        }
        let ours = |number: &u32| {
            self.ids
                .get(number)
                .filter(|it| it.shadow.channel == command.channel)
        };
        let number = command.id();
        let state = number.as_ref().and_then(ours).map(|it| it.state);
        // What these do depends on whether the RTU has come, which the QP may have shown already.
        if state == Some(State::Accepted)
            && [abi::DISCONNECT, abi::NOTIFY].contains(&command.code())
        {
            self.catch_up();
        }
        let Some(mut id) = number
            .filter(|_| state.is_some())
            .and_then(|it| self.ids.remove(&it))
        else {
            return self.forward(command);
        };
        if command.code() == abi::DESTROY_ID {
            self.dissolve(&mut id);
            self.unlist(&id);
            command.channel.destroy_id(id.shadow.number);
            return command.respond(&id.shadow.reported);
        }
        let result = match self.run(&mut id, command) {
            Ok(()) => Ok(()),
            Err(Refusal::Errno(errno)) => Err(errno),
            Err(Refusal::Foreign(why)) => return self.hand_over(id, command, why),
        };
        self.ids.insert(id.shadow.number, id);
        result
    }

    fn run(&mut self, id: &mut Id, command: &Command<'_>) -> Result {
        let order: abi::Order = command.body();
        match command.code() {
            _ if id.state == State::Removed => Err(Errno::NXIO.into()),
            abi::BIND => self.bind_addr(id, &command.body()),
            abi::SET_OPTION => self.set_option(id, command),
            abi::LISTEN => self.listen(id),
            abi::RESOLVE_ADDR => self.resolve_addr(id, &command.body()),
            abi::RESOLVE_ROUTE => self.resolve_route(id, order.argument),
            abi::CONNECT => self.connect(id, &command.body()),
            abi::ACCEPT => self.accept(id, &command.body()),
            abi::REJECT => self.reject(id, &command.body()),
            abi::NOTIFY => self.notify(id, order.argument),
            abi::DISCONNECT => self.disconnect(id),
            abi::JOIN_MCAST => self.join(id, command),
            abi::QUERY => Ok(id.query(command)?),
            abi::INIT_QP_ATTR => {
                let attr = id.qp_attr(command.body::<abi::Question>().argument)?;
                Ok(command.respond(&attr)?)
            }
            abi::WRITE_CM_EVENT => {
                let it: abi::WriteEvent = command.body();
                let kind = [Kind::User, Kind::Internal]
                    .into_iter()
                    .find(|&kind| kind as u32 == it.kind);
                let kind = kind.filter(|_| id.shadow.uid != 0).ok_or(Errno::INVAL)?;
                id.shadow.post(event::with(kind, it.status, &it.argument));
                Ok(())
            }
            _ => foreign("this librdmacm uses the commands of a kernel without AF_IB"),
        }
    }

    fn create_id(&mut self, command: &Command<'_>) -> rustix::io::Result<()> {
        command.forward()?;
        let it: abi::CreateId = command.body();
        let number = command.responded().ok_or(Errno::FAULT)?;
        self.foreign.remove(&number);
        if it.space == abi::PS_IB && it.qp_type != abi::QPT_RC {
            let why = "RDMA_PS_IB is carried only for RC QPs, and not for XRC, UC or UD";
            self.foreign.insert(number, why.into());
        } else {
            let shadow = Shadow::new(command.channel, number, it.uid);
            self.add(Box::new(Id::new(shadow, it.space)));
        }
        Ok(())
    }

    fn migrate_id(&mut self, command: &Command<'_>) -> rustix::io::Result<()> {
        command.forward()?;
        let Some(mut id) = command.id().and_then(|it| self.ids.remove(&it)) else {
            return Ok(());
        };
        self.unlist(&id);
        let from = mem::replace(&mut id.shadow.channel, command.channel);
        for number in &id.groups {
            if let Some(membership) = self.memberships.get_mut(number) {
                membership.shadow.channel = command.channel;
                let _ = command.channel.migrate_id(*number, from);
            }
        }
        let reported = id.shadow.reported;
        self.add(id);
        command.respond(&reported)
    }

    /// Gives the program the event that a token stands for, unless there is none any more.
    pub fn deliver(&mut self, command: &Command<'_>, token: Token) -> bool {
        let mut event = self.take_group_event(token);
        self.with_id(token.id, |cm, id| {
            event = id
                .shadow
                .take(token)
                .and_then(|unread| match unread.request {
                    Some(request) => cm.adopt(id, request, unread.event),
                    None => Some(unread.event),
                });
            id.shadow.reported += u32::from(event.is_some());
        });
        if self.is_reader_resting && token.is_latest() {
            self.catch_up();
        }
        self.is_behind = self.channels.len() == 1 && !token.is_latest();
        if !self.is_behind && mem::take(&mut self.is_reader_resting) {
            self.module.rouse_reader();
        }
        event.is_some_and(|event| command.respond(&event).is_ok())
    }

    /// Whether the reader may rest. While the program works through its only channel, a new event
    /// would just wait at the back, and waking for each takes the CPU and the lock from the program.
    pub fn lets_reader_rest(&mut self) -> bool {
        self.is_reader_resting = mem::take(&mut self.is_behind) && self.channels.len() == 1;
        self.is_reader_resting
    }

    /// Takes the module's events, and does what is due.
    pub fn catch_up(&mut self) {
        let mut buffer = mem::take(&mut self.buffer);
        buffer.resize(64 << 10, 0);
        loop {
            let mut stream = self
                .module
                .accord()
                .map_or(&[][..], |it| it.read(&mut buffer));
            let is_all = stream.len() + uapi::MAX_EVENT <= 64 << 10;
            while let Some((header, event, rest)) = split(stream) {
                self.dispatch(header, event);
                stream = rest;
            }
            if is_all {
                break;
            }
        }
        self.buffer = buffer;

        let now = Instant::now();
        while let Some(&(until, number)) = self.timewaits.first().filter(|it| it.0 <= now) {
            self.timewaits.remove(&(until, number));
            self.with_id(number, |_, id| {
                id.state = State::Ended;
                id.shadow.post(event::bare(Kind::TimewaitExit));
            });
        }
        self.set_timer();
    }

    fn set_timer(&mut self) {
        let next = self.timewaits.first().map(|it| it.0);
        if let Some(accord) = self.module.accord().filter(|_| next != self.armed) {
            accord.set_timer(next.map(|it| it.saturating_duration_since(Instant::now())));
            self.armed = next;
        }
    }

    fn dispatch(&mut self, header: uapi::ib_accord_event, bytes: &[u8]) {
        fn decode<T: FromBytes>(bytes: &[u8]) -> Option<T> {
            T::read_from_prefix(bytes).ok().map(|(event, _)| event)
        }

        let owner = self.owners.get(&header.handle).copied();
        let cause_and_device = match (header.object, owner) {
            (uapi::OBJECT_CONN, _) => ConnEvent::decode(bytes).map(|event| {
                match owner {
                    Some(number) => self.with_id(number, |cm, id| cm.take_conn_event(id, &event)),
                    None => self.take_request(&event),
                }
                (event.fields.cause, event.fields.device)
            }),
            (uapi::OBJECT_ROUTE, Some(number)) => {
                decode(bytes).map(|event: uapi::ib_accord_route_event| {
                    self.owners.remove(&header.handle);
                    self.with_id(number, |cm, id| cm.take_route(id, &event));
                    (uapi::CAUSE_NONE, event.device)
                })
            }
            (uapi::OBJECT_GROUP, Some(number)) => {
                decode(bytes).map(|it: uapi::ib_accord_group_event| {
                    (self.take_membership_event(number, &it), it.device)
                })
            }
            (uapi::OBJECT_ENDPOINT, Some(number)) => decode(bytes)
                .map(|it: uapi::ib_accord_endpoint_event| it.cause)
                .filter(|&cause| cause == uapi::CAUSE_DEVICE_REMOVED)
                .and_then(|cause| Some((cause, self.lost_device_of(number)?))),
            _ => None,
        };
        if let Some((uapi::CAUSE_DEVICE_REMOVED, device)) = cause_and_device {
            self.remove_device(device);
        }
    }

    /// An id's device, if it has gone. Its endpoint may have followed its address to another.
    fn lost_device_of(&mut self, number: u32) -> Option<u32> {
        let port = self.ids.get(&number)?.source?.port;
        let now = self.module.port(port.device, port.port_num, Duration::ZERO);
        now.is_none().then_some(port.device)
    }

    /// Tells every id on a device that it has gone.
    fn remove_device(&mut self, gone: u32) {
        let device = |id: &Id| {
            id.source
                .filter(|_| id.state != State::Removed)
                .map(|it| it.port.device)
        };
        let there = self.ids.iter().filter(|(_, id)| device(id) == Some(gone));
        for number in there.map(|(&number, _)| number).collect::<Vec<_>>() {
            self.with_id(number, |cm, id| {
                cm.dissolve(id);
                id.state = State::Removed;
                id.shadow.post(event::bare(Kind::DeviceRemoval));
            });
        }
    }
}
