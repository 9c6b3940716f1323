// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What becomes of a REQ or SIDR_REQ that has found its endpoint.

use super::{transport::Transport, Cm, HandshakeData, RemoteQp};
use crate::{
    conn::{Request, Verdict},
    wire::{self, Format, Reason, Reject, Sender},
    Conn, Instant, Millis,
};
use core::borrow::BorrowMut;

/// What a request says.
#[derive(Clone, Copy)]
pub struct Req<'a> {
    /// Its private data.
    pub header: wire::Request<'a>,
    /// Its sender's CA GUID.
    pub guid: u64,
    /// Its sender's GID.
    pub gid: [u8; 16],
    /// How long it can wait for its answer, before it needs an MRA.
    pub patience: Millis,
}

impl Req<'_> {
    /// In the state machine's terms.
    pub fn judged(&self, outranks: bool) -> Request {
        Request {
            outranks,
            echo: self.header.echo,
            patience: self.patience,
        }
    }
}

/// An endpoint's connections and backlog, as the request `R` finds them.
pub trait Endpoint<R> {
    /// Gives it to [`Cm::peer_compare`] of the connection that holds its pair, or else gives it back.
    fn give_to_holder(&mut self, request: R) -> Option<R>;

    /// How many requests wait for the application, and how many may.
    fn backlog(&self) -> (u32, u32);

    /// Makes a connection that [adopts](Cm::adopt) it, or else gives it back.
    fn add_conn(&mut self, request: R) -> Option<R>;

    /// Answers it with a REJ.
    fn refuse(&mut self, request: R, reason: Reason, data: &[u8]);
}

/// Gives a request to the connection that holds its pair, or else to the listener.
pub fn dispatch<R>(endpoint: &mut impl Endpoint<R>, format: Format, sender: Sender, request: R) {
    let Some(request) = endpoint.give_to_holder(request) else {
        return;
    };
    let (left, reason) = match endpoint.backlog() {
        (_, 0) => (Some(request), Reason::INVALID_SERVICE_ID),
        (waiting, most) if waiting >= most => (Some(request), Reason::NO_RESOURCES),
        _ => (endpoint.add_conn(request), Reason::NO_RESOURCES),
    };
    if let Some(request) = left {
        if let Some(data) = format.encode_refusal(sender, reason) {
            endpoint.refuse(request, reason, &data);
        }
    }
}

impl<T: Transport, H: BorrowMut<HandshakeData>> Cm<'_, T, H> {
    /// Adopts or refuses a request for the pair that `conn` holds, or else gives it back.
    ///
    /// If we `must_yield`, it wins a crossing whatever its rank.
    pub fn peer_compare<'r>(
        &mut self,
        conn: &mut Conn,
        now: Instant,
        (req, must_yield): (&Req<'_>, bool),
        request: T::Request<'r>,
    ) -> Option<T::Request<'r>> {
        let qpn = req.header.qpns.primary();
        let outranks = must_yield || self.is_outranked(req.guid, qpn, req.gid);
        match conn.peer_compare(now, &req.judged(outranks), self) {
            Verdict::Pass => return Some(request),
            Verdict::Adopt => self.adopt(req, request),
            Verdict::Refuse(refusal) => {
                let (format, sender) = (self.exchange.format, self.exchange.sender);
                let data = format.encode_reject(sender, Reject::Refusal(refusal))?;
                self.transport.refuse(request, &data);
            }
        }
        None
    }

    /// Makes a request the current exchange.
    pub fn adopt(&mut self, req: &Req<'_>, request: T::Request<'_>) {
        let (exchange, header) = (&mut *self.exchange, &req.header);
        debug_assert!(exchange.current.is_none());
        exchange.current = Some(self.transport.keep(request));
        let remote = RemoteQp {
            guid: req.guid,
            qpn: header.qpns.primary(),
            recv_mtu: header.sender.recv_mtu,
            is_home: header.names.is_some_and(|names| names.is_home),
            ..RemoteQp::default()
        };
        exchange.hear(remote, header.qpns, header.data);
        exchange.lanes = header.qpns.len().max(1) as u8;
        (exchange.reason, exchange.has_local_qps) = (0, false);
    }
}
