// SPDX-License-Identifier: GPL-2.0

//! An endpoint: a port, on one address or on all.

mod event;

use super::{Bookkeeping, Notice};
use crate::{
    addr::src_addr::SgidAttr,
    api::{Cause, Counter},
    counters::Counted,
    proto::{
        wire::{Format, Sender},
        Millis,
    },
    service_ids::{Key, SharedPort},
};
use kernel::sync::{aref::ARef, Arc};
use kext::net::Namespace;

pub(crate) struct Endpoint {
    pub(crate) format: Format,
    pub(crate) sender: Sender,
    pub(crate) key: Key,
    pub(crate) namespace: ARef<Namespace>,
    /// If others may have its port too, and its connections hold pairs.
    pub(crate) shared_port: Option<Arc<SharedPort>>,
    /// Where its address was last seen, unless it is the wildcard.
    sgid: Option<SgidAttr>,
    notice: Notice,
    bookkeeping: Bookkeeping,
    /// How many requests may wait for the application; 0 if it does not listen.
    pub(crate) backlog: u32,
    /// How many do.
    pub(crate) waiting: u32,
    /// How long each has, from its arrival to `UP`.
    pub(crate) request_deadline: Millis,
    /// How many connections name it.
    pub(crate) conns: u32,
    _counted: Counted<{ Counter::Endpoints as usize }>,
}

impl Endpoint {
    pub(crate) fn new(
        format: Format,
        sender: Sender,
        key: Key,
        namespace: ARef<Namespace>,
        sgid: Option<SgidAttr>,
    ) -> Result<Self, Cause> {
        Ok(Self {
            format,
            sender,
            key,
            namespace,
            shared_port: None,
            sgid,
            notice: Notice::default(),
            bookkeeping: Bookkeeping::new()?,
            backlog: 0,
            waiting: 0,
            request_deadline: Millis(0),
            conns: 0,
            _counted: Counted::new(),
        })
    }
}
