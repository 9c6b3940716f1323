// SPDX-License-Identifier: GPL-2.0

//! What an endpoint's calls and its worker both know of its connections.

use super::qps::QpSet;
use crate::{
    api::{
        event::{ConnDetails, Details, Event, EventType},
        request::Data,
        Cause, Handle,
    },
    context::Context,
};
use kernel::{prelude::*, rbtree::RBTree};

/// An event of a connection, which can be kept.
#[derive(Clone, Copy)]
pub(super) struct ConnEvent {
    pub(super) type_: EventType,
    pub(super) handle: Handle,
    pub(super) cause: Option<Cause>,
    /// Without the data.
    pub(super) details: ConnDetails<'static>,
    /// The peer's, or once a request has been accepted, ours.
    pub(super) data: Option<Data>,
}

impl ConnEvent {
    pub(super) fn of(event: &Event<'_>) -> Option<Self> {
        let Details::Conn(details) = &event.details else {
            return None;
        };
        Some(Self {
            type_: event.type_,
            handle: event.handle,
            cause: event.cause,
            details: details.without_data(),
            data: Data::copy_of(details.data),
        })
    }

    pub(super) fn data(&self) -> &[u8] {
        self.data.as_deref().unwrap_or(&[])
    }
}

pub(super) struct Conn {
    /// What the callbacks are told.
    pub(super) view: ulp::Conn,
    /// The QPs of each exchange, oldest first. Once up, only those in use. Dropping one runs a
    /// callback, so only the worker takes any out.
    pub(super) sets: KVec<QpSet>,
    /// A request that waits for the caller's decision.
    pub(super) request: Option<KBox<ConnEvent>>,
    /// Whether this side has closed it, so that no QP may be made ready for it.
    pub(super) is_closed: bool,
}

impl Conn {
    pub(super) fn new(handle: Handle) -> Self {
        Self {
            view: ulp::Conn {
                handle,
                ..Default::default()
            },
            sets: KVec::new(),
            request: None,
            is_closed: false,
        }
    }

    pub(super) fn update(&mut self, event: &ConnEvent) {
        let it = &event.details;
        self.view = ulp::Conn {
            key: it.key,
            other: it.other,
            local: it.local,
            peer: it.peer,
            port_num: it.port.num,
            is_active: it.flags.is_active,
            has_crossed: it.flags.has_crossed,
            lanes: it.lanes,
            ..self.view
        };
    }

    /// Takes all QPs but those of the last exchange. Without memory, they stay until the end.
    pub(super) fn take_spent(&mut self) -> KVec<QpSet> {
        let mut newest = KVec::new();
        if self.sets.len() < 2 || newest.reserve(1, GFP_KERNEL).is_err() {
            return newest;
        }
        if let Some(set) = self.sets.pop() {
            // There is room for it.
            let _ = newest.push_within_capacity(set);
        }
        core::mem::replace(&mut self.sets, newest)
    }

    pub(super) fn stop(&mut self) {
        self.sets.iter_mut().for_each(QpSet::stop);
    }

    /// Stops its QPs, and has it end. `error` is what has failed, if anything has.
    pub(super) fn close(&mut self, context: &Context, error: Option<Error>) {
        self.stop();
        if !core::mem::replace(&mut self.is_closed, true) {
            (self.view.error, self.request) = (error, None);
            // This fails only once the endpoint is being unbound.
            let _ = context.with(|state| state.close(self.view.handle));
        }
    }
}

pub(super) struct Conns {
    /// Those whose handle the caller has, until their last event.
    pub(super) by_handle: RBTree<Handle, Conn>,
    /// The requests that the caller has accepted, and that the worker is to answer.
    pub(super) accepted: KVVec<KBox<ConnEvent>>,
}

impl Conns {
    pub(super) fn new() -> Self {
        Self {
            by_handle: RBTree::new(),
            accepted: KVVec::new(),
        }
    }

    pub(super) fn stop_all(&mut self) {
        for conn in self.by_handle.values_mut() {
            conn.stop();
            kext::cond_resched();
        }
    }
}
