// SPDX-License-Identifier: GPL-2.0

//! Where the peers' requests go in a context.

use super::State;
use crate::{
    api::Handle,
    object::conn::{refuse, Connection, Incoming, ReqInfo},
    proto::{
        self,
        cm::dispatch,
        wire::{Format, Reason},
    },
};
use rdma::cm;

impl State {
    /// Takes a request: for the connection that holds its pair, or else for the listener.
    pub(crate) fn request<'r>(
        &mut self,
        endpoint: Handle,
        format: Format,
        info: &'r ReqInfo<'r>,
        request: cm::Request<'r>,
    ) {
        let port = info.local.port;
        let called = self.objects.endpoints.get(endpoint);
        let Some(sender) = called.filter(|_| !self.is_closing).map(|it| it.sender) else {
            return refuse(request, format, port, Reason::INVALID_SERVICE_ID);
        };
        let Ok(space) = cm::IdReservation::new(&self.ids) else {
            return refuse(request, format, port, Reason::NO_RESOURCES);
        };
        let incoming = Incoming {
            info,
            request,
            space,
        };
        dispatch(&mut Called(self, endpoint), format, sender, incoming);
    }
}

/// The endpoint that a request is for.
struct Called<'a>(&'a mut State, Handle);

impl<'r> proto::cm::Endpoint<Incoming<'r>> for Called<'_> {
    fn give_to_holder(&mut self, incoming: Incoming<'r>) -> Option<Incoming<'r>> {
        let (Self(state, endpoint), info) = (self, incoming.info);
        let is_from_gid = info.req.header.names.is_some_and(|it| it.is_home);
        let pair = info.pair(*endpoint);
        match state.holder(pair, is_from_gid.then_some(Connection::is_calling_gid)) {
            Some(holder) => state.input(holder, |conn, env| conn.peer_compare(env, incoming))?,
            None => Some(incoming),
        }
    }

    fn backlog(&self) -> (u32, u32) {
        let endpoint = self.0.objects.endpoints.get(self.1);
        endpoint.map_or((0, 0), |it| (it.waiting, it.backlog))
    }

    fn add_conn(&mut self, incoming: Incoming<'r>) -> Option<Incoming<'r>> {
        let (Self(state, endpoint), info) = (self, incoming.info);
        let (now, patience) = (
            state.now,
            state.endpoint(*endpoint).map(|it| it.request_deadline),
        );
        let added = patience.and_then(|patience| {
            state.add_conn(*endpoint, Some(info.pair(*endpoint)), |identity, parts| {
                Connection::requested(now, identity, parts, info, now.after(patience))
            })
        });
        let Ok(handle) = added else {
            return Some(incoming);
        };
        state.drive(handle, |_, cm| cm.adopt(&info.req, incoming));
        None
    }

    fn refuse(&mut self, incoming: Incoming<'r>, reason: Reason, data: &[u8]) {
        incoming.refuse(reason, data);
    }
}
