// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the state machine acts on.

/// The CM would not send a message, perhaps because it has heard something that we have not yet.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct SendFailed;

/// When a request goes.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Turn {
    /// It has gone.
    Now,
    /// The port has no room for it. [`Message::Turn`](super::Message::Turn) follows.
    Later,
}

/// How far the search for the way to the peer has come.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Resolution {
    /// A request can be sent.
    Ready,
    /// A question is out.
    Pending,
    /// The last question got no answer, or a refusal. Another may fare better.
    Failed,
    /// The peer turned out to be one for which another connection holds the pair.
    Taken,
}

/// A connection's CM ids: the *current* one, and at most one that is *parked*.
///
/// Only messages for the current id go to [`Conn::receive`](super::Conn::receive). The owner
/// releases a parked id as soon as anything happens on it.
pub trait CmOps {
    /// Looks for the way to the peer, without waiting.
    fn resolve(&mut self) -> Resolution;

    /// Reports that the way found led nowhere.
    fn forget_path(&mut self);

    /// Sends a REQ or SIDR_REQ with the QPs offered. Makes a current id, if there is none.
    fn send_req(&mut self, echo: u64) -> Result<Turn, SendFailed>;

    /// Whether a late request of another process may name the QPs that have just been given. If
    /// so, they are spent.
    fn pass_over_resting(&mut self) -> bool;

    /// Sends a REP or SIDR_REP with the QPs that accept.
    fn send_rep(&mut self, crossed: bool) -> Result<(), SendFailed>;

    /// Sends the RTU.
    fn send_rtu(&mut self) -> Result<(), SendFailed>;

    /// Rejects the peer's REQ, REP or SIDR_REQ in the application's name.
    fn send_rej(&mut self);

    /// Releases the current id, which is up. Returns whether
    /// [`Message::Parted`](super::Message::Parted) follows; if not, there is nothing to wait for.
    fn disconnect(&mut self) -> bool;

    /// Has the peer watched, now that the connection is up.
    fn watch(&mut self);

    /// Has the peer asked whether it still holds the exchange.
    fn verify(&mut self);

    /// Has the CM answer the peer's repetitions with an MRA.
    fn prepare_mra(&mut self);

    /// Tells the CM that data has come, which it confirms as it would an RTU.
    fn notify(&mut self);

    /// Parks the current id, whose REQ has lost a crossing. None is parked yet.
    ///
    /// The winner's REJ is on its way, and will leave the id idle. Destroying it now would cost
    /// each crossing one more message.
    fn park(&mut self);

    /// Gives up the current id, if there is one. The peer is told, as the id's state calls for.
    fn release(&mut self);

    /// Gives up the parked id, if there is one.
    fn release_parked(&mut self);
}
