// SPDX-License-Identifier: GPL-2.0

//! What the state machine does, done with the CM.

use super::{lowest, Body, Outgoing, Pair, Theirs};
use crate::{
    abi::{uapi, Cause},
    counters,
    index::Index,
    proto::{
        self,
        conn::{Resolution, Rules, SendFailed},
        wire::{self, Names, Reason, Reject, SidrStatus},
        Instant, Millis, Qpns,
    },
    route::Stall,
    slab::Handle,
    watch,
};
use kernel::prelude::*;
use rdma::{cm, Mtu, Path};

/// "Retry for ever".
const DEFAULT_RNR_RETRY_COUNT: u8 = 7;
/// The bits of a flow label that become the UDP source port. The next is XORed into the lowest.
const UDP_PORT_BITS: u32 = 0x3fff;
/// In the Q_Key of a SIDR_REP that refuses, which has no other use. The CM's own refusals have 0.
const REFUSAL_MARK: u32 = 1;

/// What the application has given for the message that its answer sends.
#[derive(Default)]
pub(super) struct Reply<'a> {
    pub(super) data: Option<&'a [u8]>,
    pub(super) rnr_retry_count: Option<u8>,
    pub(super) qkey: u32,
}

/// A connection's body, for the length of one input.
pub(crate) struct Link<'a> {
    pub(super) now: Instant,
    pub(super) body: &'a mut Body,
    pub(super) pairs: &'a Index<Pair>,
    pub(super) ids: &'a cm::IdOwner,
    pub(super) reply: Reply<'a>,
}

impl<'a> Link<'a> {
    pub(super) fn new(
        now: Instant,
        body: &'a mut Body,
        pairs: &'a Index<Pair>,
        ids: &'a cm::IdOwner,
    ) -> Self {
        Self {
            now,
            body,
            pairs,
            ids,
            reply: Reply::default(),
        }
    }

    fn id(&mut self) -> Result<&mut cm::Id> {
        self.body.current.as_mut().ok_or(ENOTCONN)
    }

    fn terms(&self, (responder_resources, initiator_depth): (u8, u8)) -> cm::Terms {
        let (ours, outgoing) = (&self.body.ours, self.body.outgoing.as_ref());
        let rnr_retry_count = self
            .reply
            .rnr_retry_count
            .or_else(|| outgoing?.resources.rnr_retry_count);
        cm::Terms {
            qpn: ours.qpn.get(),
            psn: ours.psn,
            responder_resources,
            initiator_depth,
            rnr_retry_count: rnr_retry_count.unwrap_or(DEFAULT_RNR_RETRY_COUNT),
            srq: ours.srq,
            ece: ours.ece,
        }
    }

    fn find_path(&mut self) -> Result<Resolution, Stall> {
        let body = &mut *self.body;
        body.hear(Theirs::default(), Qpns::default(), &[]);
        let (Some(outgoing), Some(bulk)) = (body.outgoing.as_deref_mut(), &mut body.bulk) else {
            return Ok(Resolution::Failed);
        };
        (body.site, body.lanes) = (outgoing.route.source.site_now(), outgoing.lanes);
        body.ours.begin_exchange();
        let source = outgoing.route.check_source();
        if source == Err(Cause::NoGid) {
            // The GID may have moved before this connect was there to be told.
            watch::survey_soon();
        }
        source.map_err(Stall::Failed)?;

        let peer = outgoing.route.peer_gid()?;
        let pair = outgoing.pair(body.identity.endpoint, peer);
        let is_other = |holder: &Handle| *holder != body.identity.handle;
        bulk.other = match outgoing.is_port_one_peer {
            true => pair.kin(self.pairs).find(is_other),
            false => pair.holder(self.pairs).filter(is_other),
        };
        if bulk.other.is_some() {
            return Ok(Resolution::Taken);
        }
        (body.peer_gid, body.addresses) = (Some(peer), pair.addresses);
        let path = outgoing.route.path(self.now, peer, outgoing.class)?;
        outgoing.path = Some(tuned(path, outgoing));
        Ok(Resolution::Ready)
    }

    fn request(&mut self, echo: u64) -> Result {
        let (serves, issues) = self.body.site.read_depths;
        let asked = self.body.outgoing.as_ref().ok_or(EINVAL)?.resources;
        let terms = self.terms((
            lowest(serves, asked.responder_resources),
            lowest(issues, asked.initiator_depth),
        ));

        let ([qpns, _], body) = (self.body.qpns(), &mut *self.body);
        let (outgoing, format) = (
            body.outgoing.as_deref_mut().ok_or(EINVAL)?,
            body.identity.format,
        );
        if core::mem::replace(&mut outgoing.has_requested, true) {
            counters::count(uapi::COUNTER_RETRIES);
        }
        let label = flow_label(outgoing, format.rules(), terms.qpn);
        if let (Some(path), Some(label)) = (&mut outgoing.path, label) {
            path.set_flow_label(label);
        }
        let addresses = outgoing.addresses();
        let data = format.encode_request(&wire::Request {
            sender: body.identity.sender,
            key: body.key,
            echo,
            qpns,
            gid: body.site.place.gid.0,
            names: (!outgoing.is_roce()).then(|| Names {
                to: addresses.peer.tag(),
                from: addresses.local,
                is_home: outgoing.is_home,
            }),
            ips: outgoing.route.ips(),
            data: &outgoing.data,
        });
        let (data, path) = data.as_deref().zip(outgoing.path.as_ref()).ok_or(EINVAL)?;
        let (source, options) = (&outgoing.route.source.entry, outgoing.options);
        let service_id = format.service_id(body.peer.port);
        let id = match &mut body.current {
            Some(id) => id,
            none => none.insert(cm::Id::new(
                self.ids,
                source.port().device(),
                body.identity.context(),
            )?),
        };
        if format.is_lookup() {
            return id.send_sidr_req(&cm::SidrReq {
                source,
                path,
                service_id,
                timeout_ms: Millis::from_cm_timeout(options.cm_timeout).0,
                cm_retries: options.cm_retries,
                data,
            });
        }
        id.send_req(&cm::Req {
            source,
            path,
            service_id,
            terms,
            retry_count: options.retry_count,
            cm_timeout: options.cm_timeout,
            cm_retries: options.cm_retries,
            data,
        })
    }

    fn accept(&mut self, crossed: bool) -> Result {
        let (body, format) = (&*self.body, self.body.identity.format);
        let data = self
            .reply
            .data
            .or(body.outgoing.as_ref().map(|it| it.data.as_slice()));
        let data = format.encode_reply(&wire::Reply {
            sender: body.identity.sender,
            crossed,
            is_home: body.ours.is_home,
            mtu: body.theirs.qp.path_mtu * u8::from(format.is_lookup()),
            qpns: body.qpns()[0],
            data: data.unwrap_or(&[]),
        });
        let data = data.as_deref().ok_or(EINVAL)?;
        let terms = self.terms((
            body.theirs.qp.max_dest_rd_atomic,
            body.theirs.qp.max_rd_atomic,
        ));
        if !format.is_lookup() {
            return self.id()?.send_rep(&cm::Rep { terms, data });
        }
        let rep = cm::SidrRep {
            status: SidrStatus::SUCCESS.0,
            qpn: terms.qpn,
            qkey: self.reply.qkey,
            data,
        };
        self.id()?.send_sidr_rep(&rep)
    }

    fn reject(&mut self) -> Result {
        let (format, sender) = (self.body.identity.format, self.body.identity.sender);
        let data =
            format.encode_reject(sender, Reject::Application(self.reply.data.unwrap_or(&[])));
        let data = data.as_deref().ok_or(EINVAL)?;
        if !format.is_lookup() {
            return self.id()?.send_rej(Reason::CONSUMER.0, data);
        }
        self.id()?.send_sidr_rep(&cm::SidrRep {
            status: SidrStatus::REJECT.0,
            qkey: REFUSAL_MARK,
            data,
            ..Default::default()
        })
    }
}

/// Applies a connect's options to a path.
fn tuned(mut path: Path, outgoing: &Outgoing) -> Path {
    let options = &outgoing.options;
    if let Some(mtu) = options.mtu.and_then(Mtu::at_most) {
        path.limit_mtu(mtu);
    }
    if let Some(timeout) = options.ack_timeout {
        path.set_ack_timeout(timeout);
    }
    path
}

/// The flow label for a request that offers `qpn`, unless the path's own is to stay.
///
/// On RoCE the UDP source port comes from it, in both directions, and with that the choice among
/// equal paths and a bond's members. Lanes share the REQ, so theirs stays 0, which has each QP
/// get its own port.
fn flow_label(outgoing: &Outgoing, rules: Rules, qpn: u32) -> Option<u32> {
    let own = |number: u32| (number.wrapping_mul(0x9e37) & UDP_PORT_BITS) | (UDP_PORT_BITS + 1);
    let chosen = match (outgoing.is_roce(), rules) {
        (true, Rules::Lookup) => Some(own(kext::random() as u32)),
        (true, _) => (outgoing.lanes == 1).then(|| own(qpn)),
        // This header has no room to name the address that was called.
        (false, Rules::Rfc4755) => Some(outgoing.addresses().peer.tag()),
        (false, _) => None,
    };
    outgoing.options.flow_label.or(chosen)
}

fn sent(result: Result) -> Result<(), SendFailed> {
    result.map_err(|_| SendFailed)
}

/// Where a failure is ignored here, the id has moved on and its next event will tell, or the
/// message is as good as lost on the wire.
impl proto::conn::CmOps for Link<'_> {
    fn resolve(&mut self) -> Resolution {
        self.find_path().unwrap_or_else(|stall| {
            let resolution;
            (resolution, self.body.unresolved) = match stall {
                Stall::Pending(cause) => (Resolution::Pending, cause),
                Stall::Failed(cause) => (Resolution::Failed, cause),
            };
            resolution
        })
    }

    fn forget_path(&mut self) {
        if let Some(outgoing) = &mut self.body.outgoing {
            outgoing.route.forget_path();
        }
    }

    fn send_req(&mut self, echo: u64) -> Result<(), SendFailed> {
        sent(self.request(echo))
    }

    fn send_rep(&mut self, crossed: bool) -> Result<(), SendFailed> {
        sent(self.accept(crossed))
    }

    fn send_rtu(&mut self) -> Result<(), SendFailed> {
        let data = self
            .body
            .identity
            .format
            .encode_bare(self.body.identity.sender);
        sent(self.id().and_then(|id| id.send_rtu(&data)))
    }

    fn send_rej(&mut self) {
        let _ = self.reject();
    }

    fn send_dreq(&mut self) -> Result<(), SendFailed> {
        sent(self.id().and_then(cm::Id::send_dreq))
    }

    fn prepare_mra(&mut self) {
        let _ = self.id().and_then(cm::Id::prepare_mra);
    }

    fn notify(&mut self) {
        let _ = self.id().and_then(cm::Id::notify);
    }

    fn park(&mut self) {
        self.body.parked = self.body.current.take();
    }

    fn release(&mut self) {
        self.body.current = None;
    }

    fn release_parked(&mut self) {
        self.body.parked = None;
    }
}
