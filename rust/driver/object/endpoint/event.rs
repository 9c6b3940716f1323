// SPDX-License-Identifier: GPL-2.0

//! What becomes of an endpoint's address, and how that is told.

use super::Endpoint;
use crate::{
    api::{
        self,
        event::{Details, Event, EventType},
        Addr, Cause, Description, Handle, Specifics,
    },
    device::Devices,
    object::{Bookkeeping, Object},
    proto::Instant,
};
use kext::net::Namespace;

impl Endpoint {
    /// Notes what has changed.
    pub(crate) fn revalidate(&mut self, devices: &Devices) {
        let Some(sgid) = &mut self.sgid else {
            return;
        };
        let outcome = sgid
            .find_again(devices, &self.namespace, self.key.host)
            .and_then(|now| {
                if !core::mem::replace(sgid, now).is_like(&now) {
                    self.notice.change(Cause::GidChanged);
                }
                now.check(devices, &self.namespace, self.key.host).map(drop)
            });
        self.notice.set(outcome);
    }

    pub(crate) fn remove_device(&mut self, device: u32) {
        if self.sgid.is_some_and(|sgid| sgid.device == device) {
            match self.format.is_rdma_cm() {
                // Programs of rdma_cm hold the device open until they hear of this.
                true => self.notice.overrule(Some(Cause::DeviceRemoved)),
                false => self.notice.set(Err(Cause::DeviceRemoved)),
            }
        }
    }

    fn local(&self) -> Addr {
        let (host, port) = (self.key.host, self.sender.port);
        Addr { host, port }
    }
}

impl Object for Endpoint {
    fn bookkeeping(&mut self) -> &mut Bookkeeping {
        &mut self.bookkeeping
    }

    fn namespace(&self) -> &Namespace {
        &self.namespace
    }

    fn timeout(&self) -> Option<Instant> {
        None
    }

    fn state(&self) -> api::State {
        match self.backlog {
            0 => api::State::Bound,
            _ => api::State::Listening,
        }
    }

    fn describe(&self) -> Description {
        Description {
            cause: self.notice.fault(),
            local: self.local(),
            peer: Addr::default(),
            dgid: [0; 16],
            port: self.sgid.map(|it| it.port_id()).unwrap_or_default(),
            specifics: Specifics::Endpoint {
                format: self.format,
                backlog: self.backlog,
            },
        }
    }

    fn has_event(&self) -> bool {
        self.notice.is_unread()
    }

    fn event(&self, handle: Handle) -> Option<Event<'_>> {
        self.has_event().then(|| Event {
            type_: EventType::Changed,
            handle,
            cause: self.notice.cause(),
            details: Details::Endpoint {
                local: self.local(),
            },
        })
    }

    fn consume_event(&mut self) {
        self.notice.consume();
    }
}
