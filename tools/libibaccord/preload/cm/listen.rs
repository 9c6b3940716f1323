// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Listeners, and the requests that they get.

use super::{foreign, require, Cm, Refusal, Result};
use crate::accord::{from_raw, Call};
use crate::id::{event, is_any, path_record, Id, Shadow, Source, State};
use crate::settings::{note, SETTINGS};
use crate::ucma::abi::{self, Event, Kind};
use accord_abi::event::ConnEvent;
use accord_abi::{uapi::*, Cause};
use std::{fs, net::Ipv4Addr, time::Duration};

/// Unread requests for each listener, as in rdma_cm by default. Further ones are left to be repeated.
const MAX_UNREAD: usize = 1024;
/// A request's path has the port's LID, which can change.
const LID_LIFETIME: Duration = Duration::from_secs(1);

/// One that the program has not read, and that so has no id yet.
pub struct Request {
    event: ib_accord_conn_event,
    peer_qpn: u32,
    has_ended: bool,
}

/// Whether a listener on the wildcard would miss some requests with us.
fn has_iwarp() -> bool {
    let devices = fs::read_dir("/sys/class/infiniband")
        .into_iter()
        .flatten()
        .flatten();
    let mut types = devices.filter_map(|it| fs::read_to_string(it.path().join("node_type")).ok());
    types.any(|it| it.contains("RNIC"))
}

impl Cm {
    /// The module's backlog also counts the requests that have been read, which rdma_cm's does not.
    fn set_full(&self, id: &mut Id, is_full: bool) -> std::result::Result<(), Cause> {
        let endpoint = id.endpoint.ok_or(Cause::WrongState)?.handle;
        let call = Call::new(OBJECT_ENDPOINT, ENDPOINT_LISTEN, endpoint)
            .number(ATTR_BACKLOG, if is_full { 1 } else { MAX_BACKLOG as u32 })
            .number(ATTR_DEADLINE_MS, u32::MAX);
        self.module.run(call).map(|_| id.is_full = is_full)
    }

    pub(super) fn listen(&mut self, id: &mut Id) -> Result {
        if id.state == State::Idle {
            self.bind(id, (Ipv4Addr::UNSPECIFIED, 0).into(), None)?;
        }
        require(id.state == State::Bound)?;
        if id.space == abi::PS_TCP
            && id.src.is_some_and(is_any)
            && !SETTINGS.is_strict
            && has_iwarp()
        {
            return foreign("it listens on all devices, and one is iWARP");
        }
        if id
            .endpoint
            .is_some_and(|it| it.has_peer || it.flags & BIND_REUSEADDR != 0)
        {
            let reuse_addr = std::mem::take(&mut id.options.reuse_addr);
            self.rebind(id)
                .inspect_err(|_| id.options.reuse_addr = reuse_addr)?;
        }
        self.set_full(id, false).map_err(|cause| match cause {
            Cause::PortInUse => {
                Refusal::Foreign("rdma_cm listens on that port too, for another address".into())
            }
            Cause::PrivilegedPort => Refusal::Foreign("it listens in a user namespace".into()),
            _ => cause.into(),
        })?;
        id.state = State::Listening;
        if let Some(src) = id.src {
            note(format_args!(
                "id {} listens through ib_accord, on {src}",
                id.shadow.number
            ));
        }
        Ok(())
    }

    /// Takes an event of a connection that has no id.
    pub(super) fn take_request(&mut self, from: &ConnEvent<'_>) {
        let (event, handle) = (from.fields, from.fields.hdr.handle);
        if event.hdr.type_ != EVENT_REQUEST {
            if let Some(request) = self.requests.get_mut(&handle) {
                request.has_ended |= event.hdr.type_ != EVENT_CHANGED;
            }
            return;
        }
        let mut is_queued = false;
        if let Some(&listener) = self.owners.get(&event.endpoint) {
            self.with_id(listener, |cm, id| {
                let event = match id.is_datagram() {
                    true => event::lookup(from),
                    false => event::message(Kind::ConnectRequest, from),
                };
                // Those that their senders have given up do not count towards the module's backlog.
                is_queued = id.shadow.unread.len() < MAX_BACKLOG
                    && id.shadow.post_request(event, Some(handle));
                if id.shadow.unread.len() >= MAX_UNREAD && !id.is_full {
                    let _ = cm.set_full(id, true);
                }
            });
        }
        if !is_queued {
            return self.release((OBJECT_CONN, handle));
        }
        let peer_qpn = from.peer_qpns().next().unwrap_or(0);
        self.requests.insert(
            handle,
            Request {
                event,
                peer_qpn,
                has_ended: false,
            },
        );
    }

    /// Makes the id for a request that the program is reading. If that fails, the peer is refused.
    pub(super) fn adopt(&mut self, listener: &mut Id, handle: u64, event: Event) -> Option<Event> {
        if listener.is_full && listener.shadow.unread.len() <= MAX_UNREAD / 2 {
            let _ = self.set_full(listener, false);
        }
        let request = self.requests.remove(&handle)?;
        let Some(mut id) = self.passive_id(listener, &request) else {
            self.release((OBJECT_CONN, handle));
            return None;
        };
        let number = id.shadow.number;
        if request.has_ended {
            id.state = State::Ended;
        } else {
            (id.state, id.object) = (State::Requested, Some((OBJECT_CONN, handle)));
            self.owners.insert(handle, number);
        }
        if let Some(peer) = id.dst {
            note(format_args!(
                "id {number} is a request through ib_accord, from {peer}"
            ));
        }
        self.add(Box::new(id));
        Some(Event {
            id: number,
            ..event
        })
    }

    fn passive_id(
        &mut self,
        listener: &Id,
        Request {
            event, peer_qpn, ..
        }: &Request,
    ) -> Option<Id> {
        let max_age = if event.qp.dlid == 0 {
            Duration::MAX
        } else {
            LID_LIFETIME
        };
        let port = self.module.port(event.device, event.port_num, max_age)?;
        let channel = listener.shadow.channel;
        let number = channel.create_id(listener.space).ok()?;
        self.foreign.remove(&number);
        let mut id = Id::new(Shadow::new(channel, number, 0), listener.space);
        (id.src, id.dst) = (from_raw(event.local), from_raw(event.peer));
        id.source = Some(Source {
            port,
            pkey: event.pkey,
            ifindex: 0,
        });
        (id.qp, id.peer_qpn, id.exchange) = (event.qp, *peer_qpn, event.exchange);
        if id.is_datagram() {
            // A lookup has no path, and rdma_cm keeps no GID of its sender.
            id.qp.dgid = [0; 16];
        } else {
            let slid = port.lid | u16::from(event.qp.src_path_bits);
            id.path = Some(path_record(
                &event.qp,
                id.service_id(id.src),
                slid,
                event.pkey,
            ));
        }
        Some(id)
    }
}
