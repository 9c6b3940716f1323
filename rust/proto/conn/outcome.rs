// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the application is told.

/// Why a connection failed or went down.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Why {
    /// The way to the peer was not found. The owner knows at which stage.
    Unresolved,
    /// The peer did not answer.
    NoAnswer,
    /// Nobody listened or called at the peer.
    NoListener,
    /// The peer's backlog was full.
    PeerBusy,
    /// The peer disconnected.
    PeerClosed,
    /// The peer came back without the connection.
    PeerRestarted,
    /// The peer left the exchange.
    PeerGaveUp,
    /// The application closed or rejected it.
    Closed,
    /// The application did not answer a prompt.
    Unanswered,
    /// The device was removed.
    DeviceRemoved,
    /// The CM would not send.
    SendFailed,
    /// The CM took our QP for the peer's, since the two devices have one GUID.
    SameGuid,
    /// The peer's port has been silent for the keepalive time.
    PeerLost,
    /// A request in flight may name the QP, which was another process's then.
    QpnResting,
}

/// Who, at the peer, said no.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Refuser {
    /// The program.
    Application,
    /// The kernel.
    Stack,
}

/// How a connection ended.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum End {
    /// The peer refused it.
    Rejected(Refuser),
    /// It never came up.
    Failed(Why),
    /// It had been up.
    Down(Why),
    /// Another connection serves the connect.
    Merged,
    /// A lookup was answered.
    Found,
}

/// Something for the application to read.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Event {
    /// Asks for [`Answer::Offer`](super::Answer::Offer).
    NeedQp,
    /// Asks for [`Answer::Ready`](super::Answer::Ready), or a reject.
    Replied,
    /// The peer's request will serve our connect. Asks for an accept, or a reject.
    Called,
    /// A request for a listener. Asks for an accept, or a reject.
    Request,
    /// Send now.
    Up,
    /// The last event.
    End(End),
}
