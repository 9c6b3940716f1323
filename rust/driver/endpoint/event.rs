// SPDX-License-Identifier: GPL-2.0

//! What becomes of an endpoint's address, and how that is told.

use super::Endpoint;
use crate::{
    abi::{event, uapi, Addr, Cause},
    hca::Hcas,
    object::{code, flag, Object, Standing},
    proto::{wire::Format, Instant},
    slab::Handle,
};
use kext::net::Namespace;

/// An `enum ib_accord_profile`.
pub(crate) fn profile_of(format: Format) -> u8 {
    (match format {
        Format::Native | Format::NativeLookup => uapi::PROFILE_NATIVE,
        Format::RdmaCm | Format::RdmaCmLookup => uapi::PROFILE_RDMA_CM,
        Format::Rfc4755 => uapi::PROFILE_RFC4755,
        Format::Rfc4755Linux => uapi::PROFILE_RFC4755_LINUX,
    }) as u8
}

impl Endpoint {
    /// Notes what has changed.
    pub(crate) fn review(&mut self, hcas: &Hcas) {
        let Some(site) = &mut self.site else {
            return;
        };
        let outcome = site
            .find_again(hcas, &self.namespace, self.host)
            .and_then(|now| {
                if !core::mem::replace(site, now).is_like(&now) {
                    self.notice.change(Cause::GidChanged);
                }
                now.check(hcas, &self.namespace, self.host).map(drop)
            });
        self.notice.set(outcome);
    }

    pub(crate) fn remove_device(&mut self, device: u32) {
        if self.site.is_some_and(|site| site.device == device) {
            self.notice.set(Err(Cause::DeviceRemoved));
        }
    }

    fn local(&self) -> uapi::ib_accord_addr {
        let (host, port) = (self.host, self.sender.port);
        Addr { host, port }.into()
    }
}

impl Object for Endpoint {
    fn standing(&mut self) -> &mut Standing {
        &mut self.standing
    }

    fn namespace(&self) -> &Namespace {
        &self.namespace
    }

    fn timeout(&self) -> Option<Instant> {
        None
    }

    fn state(&self) -> u16 {
        match self.backlog {
            0 => uapi::STATE_BOUND,
            _ => uapi::STATE_LISTENING,
        }
    }

    fn describe(&self) -> uapi::ib_accord_info {
        uapi::ib_accord_info {
            local: self.local(),
            device: self.site.map_or(0, |site| site.device),
            port_num: self.site.map_or(0, |site| site.port),
            flags: flag(uapi::BIND_DATAGRAM, self.format.is_lookup()),
            backlog: self.backlog,
            cause: code(self.notice.fault()),
            profile: profile_of(self.format),
            ..Default::default()
        }
    }

    fn has_event(&self) -> bool {
        self.notice.is_unread()
    }

    fn take_event(&mut self, handle: Handle, out: &mut [u8]) -> Option<usize> {
        type Event = uapi::ib_accord_endpoint_event;
        let fields = Event {
            hdr: event::header::<Event>(uapi::OBJECT_ENDPOINT, uapi::EVENT_CHANGED, handle.0),
            local: self.local(),
            cause: code(self.notice.cause()),
            ..Default::default()
        };
        event::encode(out, &fields).inspect(|_| self.notice.consume())
    }
}
