// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The values that are also part of the library's API.

use accord_abi::uapi;
use alloc::vec::Vec;
use core::fmt;

/// A connection, request or lookup, valid until its last event has been returned.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Conn(u64);

impl Conn {
    /// The connection with this handle.
    pub fn from_id(id: u64) -> Self {
        Self(id)
    }

    /// The module's handle.
    pub fn id(self) -> u64 {
        self.0
    }
}

/// The number of a QP.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Qpn(pub u32);

impl fmt::Display for Qpn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A question of the module's.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Prompt {
    /// The route is known, and the request needs QPs.
    NeedQp,
    /// The peer accepted our request.
    Replied,
    /// The peer's request will serve our connect.
    Called,
    /// A request came to a listener.
    Request,
}

/// A call on a connection.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[repr(u16)]
pub enum Answer {
    /// QPs for our request (REQ).
    Offer = uapi::CONN_OFFER,
    /// QPs for our reply (REP).
    Accept = uapi::CONN_ACCEPT,
    /// Our QPs are ready (RTU).
    Ready = uapi::CONN_READY,
    /// We refuse (REJ).
    Reject = uapi::CONN_REJECT,
    /// Data came before the RTU.
    Notify = uapi::CONN_NOTIFY,
    /// We cancel or disconnect.
    Close = uapi::CONN_CLOSE,
}

/// The options of `Accord::accept`.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Accept {
    /// Private data. The default is none, or that of the connect which the request serves.
    pub data: Option<Vec<u8>>,
    /// Lowers the number of reads and atomics that the peer may have outstanding.
    pub responder_resources: Option<u8>,
    /// Lowers ours.
    pub initiator_depth: Option<u8>,
    /// How often the peer repeats a send that found no receive. 7 is for ever.
    pub rnr_retry_count: Option<u8>,
    /// As `Connect::min_rnr_timer`. The default is that of the connect which the request serves.
    pub min_rnr_timer: Option<u8>,
    /// As `Connect::keepalive`. The default is that of the connect which the request serves.
    pub keepalive: Option<core::time::Duration>,
}

impl Accept {
    /// The defaults, with this private data.
    pub fn with_data(data: impl Into<Vec<u8>>) -> Self {
        Self {
            data: Some(data.into()),
            ..Self::default()
        }
    }
}
