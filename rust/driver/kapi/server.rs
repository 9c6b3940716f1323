// SPDX-License-Identifier: GPL-2.0

//! Takes an endpoint's events, answers its prompts, and runs its callbacks.
//!
//! A callback may make calls, so none runs under the lock of [`Conns`]. That includes dropping a QP.

use super::{
    conns::{Conn, ConnEvent, Conns},
    qps::{source_of, QpSet, Resting},
};
use crate::{
    api::{
        event::{Event, EventType},
        request::{Accept, Answer},
        Cause, Handle, MAX_OBJECTS,
    },
    context::Context,
    proto::Millis,
};
use compat::errno::EBADFD;
use core::mem;
use kernel::{
    prelude::*,
    sync::{aref::ARef, Arc, Mutex},
};
use rdma::Device;
use ulp::{errno, Ulp};

pub(super) struct Server {
    context: Arc<Context>,
    conns: Arc<Mutex<Conns>>,
    ulp: Arc<Ulp>,
    resting: Resting,
    /// Those that the caller has been shown, and has not been told to release.
    devices: KVec<ARef<Device>>,
}

impl Server {
    pub(super) fn new(context: Arc<Context>, conns: Arc<Mutex<Conns>>, ulp: Arc<Ulp>) -> Self {
        Self {
            context,
            conns,
            ulp,
            resting: Resting::new(),
            devices: KVec::new(),
        }
    }

    /// Takes up to `limit` events, and says whether there may be more.
    pub(super) fn serve(&mut self, limit: usize) -> bool {
        (0..limit).all(|_| {
            let accepted = mem::take(&mut self.conns.lock().accepted);
            for request in accepted {
                self.agree(&request);
            }
            kext::cond_resched();
            self.step()
        })
    }

    /// Returns how long it is until the next QPs have rested.
    pub(super) fn give_back_rested(&mut self) -> Option<Millis> {
        self.resting.expire()
    }

    /// Takes one event, if there is one.
    #[inline(never)]
    fn step(&mut self) -> bool {
        let mut conns = self.conns.lock();
        let mut taken = None;
        let mut sink =
            |event: &Event<'_>| taken.is_none() && taken.replace(ConnEvent::of(event)).is_none();
        self.context.with(|state| state.take_events(&mut sink));
        let Some(Some(event)) = &mut taken else {
            return taken.is_some();
        };
        let (handle, all) = (event.handle, &mut conns.by_handle);
        // A merge gives the caller the other's handle too.
        for named in [handle, event.details.other] {
            if named != Handle::default() && all.get(&named).is_none() {
                let _ = all.try_create_and_insert(named, Conn::new(named), GFP_KERNEL);
            }
        }
        let Some(conn) = all.get_mut(&handle) else {
            // The caller has not heard of it.
            let _ = self.context.with(|state| state.close(handle));
            return true;
        };
        conn.update(event);
        match event.type_ {
            EventType::Changed => (),
            EventType::Request if self.ulp.vets_requests() => {
                match KBox::new(*event, GFP_KERNEL) {
                    Ok(request) => conn.request = Some(request),
                    Err(error) => conn.close(&self.context, Some(error.into())),
                }
                drop(conns);
                self.tell(event, |ulp, view, device| {
                    ulp.request(view, device, event.data())
                });
            }
            EventType::NeedQp | EventType::Replied | EventType::Called | EventType::Request => {
                drop(conns);
                event.data = None;
                self.agree(event);
            }
            EventType::Up => {
                let qps = conn.sets.last().map(QpSet::cookies).unwrap_or_default();
                let spent = conn.take_spent();
                drop(conns);
                self.resting.add(spent, Millis(event.details.linger_ms));
                self.tell(event, |ulp, view, device| {
                    view.qps = qps;
                    ulp.up(view, device, event.data());
                });
            }
            _ => {
                let conn = all.remove(&handle);
                drop(conns);
                if let Some(conn) = conn {
                    self.end(
                        conn,
                        event.cause,
                        event.data(),
                        Millis(event.details.linger_ms),
                    );
                }
            }
        }
        true
    }

    /// The device of an event, which the caller is about to be shown.
    fn device(&mut self, event: &ConnEvent) -> Result<ARef<Device>> {
        let found = self.context.shared().devices.get(event.details.port.device);
        let device = found.ok_or(ENODEV)?.ib.clone();
        if !self.devices.iter().any(|it| it.index() == device.index()) {
            self.devices.push(device.clone(), GFP_KERNEL)?;
        }
        Ok(device)
    }

    /// Lends a connection to callbacks, and keeps the context that they gave and the QPs that they saw.
    fn lend<R>(&self, handle: Handle, f: impl FnOnce(&mut ulp::Conn) -> R) -> Option<R> {
        let mut view = self
            .conns
            .lock()
            .by_handle
            .get(&handle)
            .filter(|it| !it.is_closed)?
            .view;
        let result = f(&mut view);
        let mut conns = self.conns.lock();
        let kept = &mut conns.by_handle.get_mut(&handle)?.view;
        (kept.context, kept.qps) = (view.context, view.qps);
        Some(result)
    }

    fn tell(&mut self, event: &ConnEvent, callback: impl FnOnce(&Ulp, &mut ulp::Conn, &Device)) {
        match self.device(event) {
            Ok(device) => _ = self.lend(event.handle, |view| callback(&self.ulp, view, &device)),
            Err(error) => self.abandon(event, error),
        }
    }

    /// Closes a connection that cannot go on, unless the removal of its device is about to.
    fn abandon(&self, event: &ConnEvent, error: Error) {
        let devices = &self.context.shared().devices;
        if devices.get(event.details.port.device).is_some() {
            if let Some(conn) = self.conns.lock().by_handle.get_mut(&event.handle) {
                conn.close(&self.context, Some(error));
            }
        }
    }

    fn agree(&mut self, prompt: &ConnEvent) {
        if let Err(error) = self.answer(prompt) {
            self.abandon(prompt, error);
        }
    }

    /// Sets up QPs as a prompt asks, and says so.
    #[inline(never)]
    fn answer(&mut self, prompt: &ConnEvent) -> Result {
        let (handle, details, device) = (prompt.handle, &prompt.details, self.device(prompt)?);
        let make =
            |view: &mut ulp::Conn| QpSet::new(&self.ulp, view, &device, details.qp.pkey_index);
        // It is declared before the guard, so that it is dropped after that.
        let mut fresh = None;
        if prompt.type_ != EventType::Replied {
            if let Some(conn) = self.conns.lock().by_handle.get_mut(&handle) {
                conn.stop();
            }
            fresh = self.lend(handle, make).transpose()?;
        }

        let mut conns = self.conns.lock();
        let Some(conn) = conns.by_handle.get_mut(&handle).filter(|it| !it.is_closed) else {
            return Ok(());
        };
        conn.sets.reserve(fresh.iter().len(), GFP_KERNEL)?;
        if let Some(set) = fresh.take() {
            conn.sets.push(set, GFP_KERNEL)?;
        }
        let set = conn.sets.last_mut().ok_or(EBADFD)?;
        if prompt.type_ != EventType::NeedQp {
            // If the GID has gone, the core is about to start the connect afresh, or to end it.
            let Some(source) = source_of(&device, details) else {
                return Ok(());
            };
            set.connect(&source, details)?;
        }
        let answer = match prompt.type_ {
            EventType::NeedQp => Answer::Offer(set.describe()),
            EventType::Replied => Answer::Ready,
            _ => Answer::Accept(Accept {
                qps: set.describe(),
                data: prompt.data,
                ..Accept::default()
            }),
        };
        let taken = self
            .context
            .with(|state| state.answer(handle, details.exchange, &answer));
        // After a prompt that was overtaken, another event follows.
        taken.or_else(|error| {
            (error.cause == Cause::Superseded)
                .then_some(())
                .ok_or(errno(error.cause))
        })
    }

    fn end(&mut self, mut conn: Conn, cause: Option<Cause>, data: &[u8], linger: Millis) {
        conn.stop();
        conn.view.cause = cause;
        self.ulp.down(&mut conn.view, data);
        self.resting.add(conn.sets, linger);
    }

    /// Takes one set of a device's QPs from the first connection at `from` or after that has any.
    fn take_set(&self, from: Handle, device: u32) -> Option<(Handle, QpSet)> {
        let mut conns = self.conns.lock();
        let mut at = conns.by_handle.cursor_lower_bound_mut(&from)?;
        loop {
            let (&handle, conn) = at.current_mut();
            if let Some(position) = conn.sets.iter().position(|set| set.device == device) {
                return Some((handle, conn.sets.remove(position).ok()?));
            }
            at = at.move_next()?;
        }
    }

    /// Lets go of a device whose connections the core has ended.
    pub(super) fn release_device(&mut self, device: &Device) {
        // Events come in order, and each connection has at most its `UP` and its last unread.
        self.serve(2 * MAX_OBJECTS);
        // A connect that has moved to another device still has the QPs of its earlier exchanges.
        let mut from = Handle::default();
        while let Some((handle, _spent)) = self.take_set(from, device.index()) {
            from = handle;
        }
        self.resting.clear(Some(device.index()));
        let position = self
            .devices
            .iter()
            .position(|it| it.index() == device.index());
        if let Some(device) = position.and_then(|it| self.devices.remove(it).ok()) {
            self.ulp.release_device(&device);
        }
    }

    /// Runs the last callbacks of an endpoint whose context has been closed.
    pub(super) fn finish(mut self) {
        let left = mem::replace(&mut *self.conns.lock(), Conns::new());
        let mut left = left.by_handle;
        while let Some(first) = left.cursor_front_mut() {
            let (_, conn) = first.remove_current().1.to_key_value();
            self.end(conn, Some(Cause::Closed), &[], Millis(0));
            kext::cond_resched();
        }
        self.resting.clear(None);
        for device in &self.devices {
            self.ulp.release_device(device);
        }
    }
}
