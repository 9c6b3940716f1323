// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the engine needs from its host.

use crate::value::{Accept, Answer, Conn, Qpn};
use accord_abi::Cause;
use alloc::vec::Vec;
use core::time::Duration;

/// The state of a set of QPs. It only ever rises.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum QpState {
    /// INIT, with receives posted.
    Init,
    /// Ready to receive.
    Rtr,
    /// Ready to send.
    Rts,
    /// In ERR by our doing, so what they flush is no fault.
    Err,
    /// The supplier has also been told that they will carry no more.
    Retired,
}

/// The fields of the module's event that the engine reads.
pub struct Header {
    /// The connection.
    pub conn: Conn,
    /// Its endpoint's handle.
    pub endpoint: u64,
    /// Tells one remote host's port from another.
    pub peer_gid: [u8; 16],
    /// The peer's port and the pairing key.
    pub pair: (u32, u64),
    /// The number that an answer must repeat.
    pub exchange: u32,
    /// How long spent QPs must rest.
    pub linger: Duration,
    /// Why it ended.
    pub cause: Option<Cause>,
}

/// A call on a connection, for the module.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Reply<Q> {
    /// The connection.
    pub conn: Conn,
    /// The call.
    pub answer: Answer,
    /// That of the prompt, if it answers one.
    pub exchange: Option<u32>,
    /// New QPs, which are spent only if the call succeeds.
    pub qps: Option<Q>,
    /// The UD QP and the Q_Key that answer a lookup.
    pub service: Option<(Qpn, u32)>,
    /// The options of an accept, or the private data of a reject.
    pub options: Accept,
}

/// The host's types that an engine holds.
pub trait Types {
    /// The QPs of one exchange, a lane each.
    type Qps;
    /// A connection as it was at an event.
    type Info: Clone;
    /// The failure of a call, a QP or the supplier.
    type Error: Clone + From<Cause>;

    /// The engine's part of an event.
    fn header(info: &Self::Info) -> Header;
    /// Whether these are the local QPs of the event's exchange.
    fn names(info: &Self::Info, qps: &Self::Qps) -> bool;
    /// The state that [`System`] has moved them to.
    fn state(qps: &Self::Qps) -> QpState;
    /// Whether the error is [`Cause::Superseded`], which is no fault.
    fn is_superseded(error: &Self::Error) -> bool;
    /// Whether memory or another resource has run short, which may pass.
    fn is_shortage(error: &Self::Error) -> bool;
}

/// The clock, the module and the QPs.
pub trait System<T: Types> {
    /// The time since any fixed moment.
    fn now(&self) -> Duration;
    /// Makes these calls in order, and gives a result for each.
    ///
    /// The step to RTR, and one to RTS that follows it, may have been put off until here, so that
    /// many are taken at once. `offered` gives the QPs that an [`Answer::Ready`] speaks of.
    fn send<'a>(
        &mut self,
        replies: &'a [Reply<T::Qps>],
        offered: impl Fn(Conn) -> Option<&'a T::Qps>,
    ) -> Vec<Result<(), T::Error>>;
    /// The UD QP and the Q_Key to answer with, if the request is a lookup.
    fn service(&mut self, info: &T::Info) -> Result<Option<(Qpn, u32)>, T::Error>;
    /// Takes unused QPs from the supplier, in INIT.
    fn supply(&mut self, info: &T::Info) -> Result<T::Qps, T::Error>;
    /// Moves them to RTR, connected to the peer's.
    fn modify_rtr(&mut self, qps: &mut T::Qps, info: &T::Info, _: &Accept) -> Result<(), T::Error>;
    /// Moves them to RTS.
    fn modify_rts(&mut self, qps: &mut T::Qps) -> Result<(), T::Error>;
    /// Moves them to ERR, after which no peer can reach memory through them.
    fn modify_err(&mut self, qps: &mut T::Qps);
    /// Whether a packet has arrived on one of them since RTR.
    fn has_received(&self, qps: &T::Qps) -> bool;
    /// Moves them to ERR, and lets the supplier free their buffers. They begin to rest.
    fn retire(&mut self, qps: &mut T::Qps, info: &T::Info);
    /// Returns them to the supplier, which may give their numbers out again.
    fn give_back(&mut self, qps: T::Qps);
}

impl<Q> Reply<Q> {
    pub(crate) fn new(conn: Conn, answer: Answer, exchange: Option<u32>) -> Self {
        Self {
            conn,
            answer,
            exchange,
            qps: None,
            service: None,
            options: Accept::default(),
        }
    }
}
