// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The remote ports that connections lead to.

use crate::{addr::Gid, error::Result};
use accord_abi::uapi::*;
use std::time::Duration;

/// Who has answered a peer's last probe.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Responder {
    /// A CM without ib_accord, or with its release 0.1.0.
    Cm,
    /// ib_accord.
    IbAccord,
}

/// A local and a remote port. On RoCE each address counts as a port.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Peer {
    /// Our [device](crate::Port::device) and its port.
    pub port: (u32, u8),
    /// Our GID.
    pub sgid: Gid,
    /// The peer's.
    pub dgid: Gid,
    /// The partition, as its place in our port's table.
    pub pkey_index: u16,
    /// `None` until a probe has been answered.
    pub responder: Option<Responder>,
    /// Whether its connections have been told that it has stopped answering.
    pub is_silent: bool,
    /// How long ago its last message came.
    pub heard: Option<Duration>,
    /// The round trip of the last probe that it answered at once.
    pub rtt: Option<Duration>,
    /// Connections that are up.
    pub conns: u32,
    /// Requests that wait for a turn at our port.
    pub queued: u32,
    /// Requests that have been sent.
    pub unanswered: u32,
    /// Endings that it has yet to hear of.
    pub endings: u32,
}

impl Peer {
    fn decode(raw: ib_accord_peer) -> Self {
        let has = |flag| raw.flags & flag != 0;
        Self {
            port: (raw.device, raw.port_num as u8),
            sgid: Gid(raw.sgid),
            dgid: Gid(raw.dgid),
            pkey_index: raw.pkey_index,
            responder: match has(PEER_F_ACCORD) {
                true => Some(Responder::IbAccord),
                false => has(PEER_F_CM).then_some(Responder::Cm),
            },
            is_silent: has(PEER_F_SILENT),
            heard: has(PEER_F_HEARD).then(|| Duration::from_millis(raw.heard_ms.into())),
            rtt: (raw.rtt_us != 0).then(|| Duration::from_micros(raw.rtt_us.into())),
            conns: raw.conns,
            queued: raw.queued,
            unanswered: raw.unanswered,
            endings: raw.endings,
        }
    }
}

fn list(flags: Option<u32>) -> Result<Vec<Peer>> {
    let all = super::list((ATTR_OUT_PEERS, ATTR_PEER_STRIDE), flags);
    let all = all.map_err(|error| error.context("cannot list the module's peers"))?;
    Ok(all.into_iter().map(Peer::decode).collect())
}

/// The peers of the connections that [`objects`](crate::Accord::objects) gives, and of their
/// endings. Only those are counted.
pub fn peers() -> Result<Vec<Peer>> {
    list(None)
}

/// The same, and has each probed soon. A later call shows what came of that.
pub fn probe_peers() -> Result<Vec<Peer>> {
    list(Some(QUERY_PROBE))
}
