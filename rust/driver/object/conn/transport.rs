// SPDX-License-Identifier: GPL-2.0

//! A connection's transport: ib_cm, and the path to the peer.

use super::{lowest, Body, ConnParam, Env, Incoming, RemoteQp};
use crate::{
    addr::resolver::Unresolved,
    api::{Cause, Counter, Handle},
    counters,
    peer::{Applicant, PeerKey},
    proto::{
        self,
        cm::{Outbound, Transport},
        conn::{Resolution, Rules, SendFailed, Turn},
        wire::{self, Format, Names, Reason},
        Millis, Qpn,
    },
};
use kernel::prelude::*;
use rdma::{cm, Gid, Mtu, Path};

/// "Retry for ever".
const DEFAULT_RNR_RETRY_COUNT: u8 = 7;
/// The bits of a flow label that become the UDP source port. The next is XORed into the lowest.
const UDP_PORT_BITS: u32 = 0x3fff;

/// A connection's body, for the length of one input.
pub(crate) struct CmTransport<'a> {
    pub(super) env: Env<'a>,
    pub(super) format: Format,
    pub(super) body: &'a mut Body,
    /// What the application has given with its accept.
    pub(super) rnr_retry_count: Option<u8>,
    /// The same with its reject.
    pub(super) reason: Reason,
}

impl CmTransport<'_> {
    fn qp_param(&self, qpn: Qpn, responder_resources: u8, initiator_depth: u8) -> cm::QpParam {
        let (local_qp, param) = (&self.body.local_qp, self.body.param.as_ref());
        let rnr_retry_count = self
            .rnr_retry_count
            .or_else(|| param?.resources.rnr_retry_count);
        cm::QpParam {
            qpn: qpn.get(),
            psn: local_qp.psn,
            responder_resources,
            initiator_depth,
            rnr_retry_count: rnr_retry_count.unwrap_or(DEFAULT_RNR_RETRY_COUNT),
            srq: local_qp.srq,
            flow_control: !local_qp.no_flow_control,
            ece: local_qp.ece,
        }
    }

    fn peer_key(&self) -> PeerKey {
        PeerKey::new(&self.body.sgid, self.body.peer_gid.unwrap_or_default())
    }

    fn applicant<'a>(&'a self, id: &'a cm::Id) -> Applicant<'a> {
        Applicant {
            id,
            caller: self.env.caller,
            namespace: self.body.identity.namespace.cookie(),
        }
    }

    fn is_native(&self) -> bool {
        self.format.rules() == Rules::Paired
    }

    /// Comes before a message after which the peer will not repeat its request.
    fn open(&self, id: &cm::Id) -> Result {
        let peer = (self.peer_key(), self.body.remote_qp.qp.address);
        self.env
            .shared
            .peers
            .open(self.applicant(id), peer, self.is_native())
    }

    fn find_path(&mut self) -> Result<Resolution, Unresolved> {
        let (body, Env { now, pairs, .. }) = (&mut *self.body, self.env);
        let Some(param) = body.param.as_deref_mut() else {
            return Ok(Resolution::Failed);
        };
        (body.sgid, body.remote_qp) = (param.resolver.source.sgid_now(), RemoteQp::default());
        body.local_qp.begin_exchange();
        // The removal may have passed the connection that this would be merged into.
        if param.resolver.source.device.is_gone() {
            return Err(Unresolved::Failed(Cause::DeviceRemoved));
        }
        let source = param.resolver.check_source();
        if source == Err(Cause::NoGid) {
            // The GID may have moved before this connect was there to be told.
            self.env.shared.wake.revalidate_soon();
        }
        source.map_err(Unresolved::Failed)?;

        let peer = param.resolver.peer_gid()?;
        let pair = param.pair(body.identity.endpoint, peer);
        let is_other = |holder: &Handle| *holder != body.identity.handle;
        let other = match param.is_port_one_peer {
            true => pair.kin(pairs).find(is_other),
            false => pair.holder(pairs).filter(is_other),
        };
        if let Some(other) = other {
            body.other = other;
            return Ok(Resolution::Taken);
        }
        if let Some(claim) = &mut body.identity.claim {
            claim.hold(pair.tuple()).map_err(Unresolved::Failed)?;
        }
        (body.peer_gid, body.addresses) = (Some(peer), pair.addresses);
        let path = param.resolver.path(now, peer, param.class)?;
        param.path = Some(tuned(path, param));
        Ok(Resolution::Ready)
    }

    fn request(&mut self, id: &mut cm::Id, qpn: Qpn, data: &[u8]) -> Result {
        let (serves, issues) = self.body.sgid.read_depths;
        let asked = self.body.param.as_ref().ok_or(EINVAL)?.resources;
        let qp = self.qp_param(
            qpn,
            lowest(serves, asked.responder_resources),
            lowest(issues, asked.initiator_depth),
        );

        let param = self.body.param.as_deref_mut().ok_or(EINVAL)?;
        if core::mem::replace(&mut param.has_requested, true) {
            counters::count(Counter::Retries);
        }
        let label = flow_label(param, self.format.rules(), qp.qpn);
        let path = param.path.as_mut().ok_or(EINVAL)?;
        if let Some(label) = label {
            path.set_flow_label(label);
        }
        let (source, options) = (&param.resolver.source.entry, param.options);
        let service_id = self.format.service_id(self.body.peer.port);
        if self.format.is_lookup() {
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
            qp,
            retry_count: options.retry_count,
            cm_timeout: options.cm_timeout,
            cm_retries: options.cm_retries,
            data,
        })
    }
}

/// Applies a connect's options to a path.
fn tuned(mut path: Path, param: &ConnParam) -> Path {
    let options = &param.options;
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
fn flow_label(param: &ConnParam, rules: Rules, qpn: u32) -> Option<u32> {
    let own = |number: u32| (number.wrapping_mul(0x9e37) & UDP_PORT_BITS) | (UDP_PORT_BITS + 1);
    let chosen = match (param.is_roce(), rules) {
        (true, Rules::Lookup) => Some(own(kext::random() as u32)),
        (true, _) => (param.lanes == 1).then(|| own(qpn)),
        // This header has no room to name the address that was called.
        (false, Rules::Rfc4755) => Some(param.addresses().peer.tag()),
        (false, _) => None,
    };
    param.options.flow_label.or(chosen)
}

impl Transport for CmTransport<'_> {
    type Id = cm::Id;
    type Request<'r> = Incoming<'r>;
    type Rep = cm::Remote;

    fn ends(&self) -> proto::cm::Ends {
        let body = &*self.body;
        proto::cm::Ends {
            local_guid: body.sgid.guid,
            local_gid: body.sgid.gid().0,
            peer_gid: body.peer_gid.unwrap_or_default().0,
            peer_port: body.peer.port,
        }
    }

    fn resolve(&mut self) -> Resolution {
        self.find_path().unwrap_or_else(|unresolved| {
            let resolution;
            (resolution, self.body.unresolved) = match unresolved {
                Unresolved::Pending(cause) => (Resolution::Pending, cause),
                Unresolved::Failed(cause) => (Resolution::Failed, cause),
            };
            resolution
        })
    }

    fn forget_path(&mut self) {
        if let Some(param) = &mut self.body.param {
            param.resolver.forget_path();
        }
    }

    fn lower_mtu(&mut self) -> bool {
        let param = self.body.param.as_deref_mut();
        param.is_some_and(ConnParam::lower_mtu)
    }

    fn merge_addresses(&mut self) -> bool {
        let (pair, handle) = (self.body.pair(), self.body.identity.handle);
        let has_kin = pair.is_some_and(|it| it.kin(self.env.pairs).any(|other| other != handle));
        let param = self.body.param.as_deref_mut().filter(|_| has_kin);
        param.map(|it| it.is_port_one_peer = true).is_some()
    }

    fn lanes(&self) -> Option<u8> {
        self.body.param.as_ref().map(|it| it.lanes)
    }

    fn request_header(&self) -> Option<wire::Request<'_>> {
        let param = self.body.param.as_deref()?;
        let addresses = param.addresses();
        Some(wire::Request {
            key: self.body.key,
            gid: self.body.sgid.gid().0,
            names: (!param.is_roce()).then(|| Names {
                to: addresses.peer.tag(),
                from: addresses.local,
                is_home: param.is_home,
            }),
            ips: param.resolver.ips(),
            data: &param.data,
            ..Default::default()
        })
    }

    fn reply_header(&self) -> wire::Reply<'_> {
        wire::Reply {
            is_home: self.body.local_qp.is_home,
            mtu: self.body.remote_qp.qp.path_mtu,
            data: self.body.param.as_ref().map_or(&[], |it| &it.data),
            ..Default::default()
        }
    }

    fn create_id(&mut self) -> Result<cm::Id, SendFailed> {
        let source = &self.body.param.as_ref().ok_or(SendFailed)?.resolver.source;
        let (device, context) = (
            source.entry.port().device(),
            self.body.identity.id_context(self.env.caller),
        );
        cm::Id::new(self.env.ids, device, context).map_err(|_| SendFailed)
    }

    fn release_id(&mut self, id: cm::Id) {
        self.env.shared.peers.release(id, false);
    }

    fn disconnect(&mut self, id: cm::Id) -> bool {
        self.env.shared.peers.release(id, true)
    }

    fn take_turn(&mut self, id: &cm::Id, qpn: Qpn) -> Result<Turn, SendFailed> {
        let param = self.body.param.as_deref().ok_or(SendFailed)?;
        let address = || {
            param
                .path
                .ok_or(EINVAL)?
                .address(&param.resolver.source.entry)
        };
        let request = (qpn.get(), Millis::from_cm_timeout(param.options.cm_timeout));
        let (peers, peer) = (&self.env.shared.peers, (self.peer_key(), address));
        peers
            .take_turn(self.applicant(id), peer, request)
            .map_err(|_| SendFailed)
    }

    fn is_resting(&mut self, qpn: Qpn) -> bool {
        let (peers, device) = (&self.env.shared.peers, self.body.sgid.device);
        let is_listener = self.body.param.is_none();
        !self.format.is_lookup()
            && peers.is_resting(self.env.caller, (device, qpn.get()), is_listener)
    }

    fn watch(&mut self, id: &cm::Id) {
        let (address, keepalive) = (self.body.remote_qp.qp.address, self.body.keepalive);
        self.env
            .shared
            .peers
            .watch(id, address, keepalive, self.is_native());
    }

    fn verify(&mut self, id: &cm::Id) {
        self.env.shared.peers.verify(id);
    }

    fn send(&mut self, id: &mut cm::Id, message: Outbound<'_>) -> Result<(), SendFailed> {
        let sent = match message {
            Outbound::Req { qpn, data } => self.request(id, qpn, data),
            Outbound::Rep { qpn, data } => {
                let qp = &self.body.remote_qp.qp;
                let qp = self.qp_param(qpn, qp.max_dest_rd_atomic, qp.max_rd_atomic);
                self.open(id)
                    .and_then(|()| id.send_rep(&cm::Rep { qp, data }))
            }
            Outbound::SidrRep {
                status,
                qpn,
                qkey,
                data,
            } => id.send_sidr_rep(&cm::SidrRep {
                status: status.0,
                qpn: qpn.get(),
                qkey,
                data,
            }),
            Outbound::Rtu(data) => id.send_rtu(data),
            Outbound::Rej(data) => id.send_rej(self.reason.0, data),
            Outbound::Drep => id.send_drep(),
            Outbound::Mra => self.open(id).and_then(|()| id.prepare_mra()),
            Outbound::Established => id.notify(),
        };
        sent.map_err(|_| SendFailed)
    }

    fn keep(&mut self, incoming: Incoming<'_>) -> cm::Id {
        let (body, info) = (&mut *self.body, incoming.info);
        (body.sgid, body.peer_gid) = (info.sgid, Some(Gid(info.req.gid)));
        (body.addresses, body.remote_qp) = (info.addresses, info.remote_qp);
        body.local_qp.is_home = info.is_home;
        body.local_qp.begin_exchange();
        body.limit_qp();
        incoming
            .request
            .keep(incoming.space, body.identity.id_context(self.env.caller))
    }

    fn refuse(&mut self, incoming: Incoming<'_>, data: &[u8]) {
        incoming.refuse(Reason::CONSUMER, data);
    }

    fn take_reply(&mut self, id: &cm::Id, rep: Option<cm::Remote>, mtu: u8) -> Option<Millis> {
        let param = self.body.param.as_deref()?;
        let qp = match (rep, &param.path) {
            (Some(_), _) => id.qp_attr().ok()?,
            (None, Some(path)) => cm::QpAttr {
                address: path.address(&param.resolver.source.entry).ok()?,
                path_mtu: path
                    .mtu_code()
                    .min(Mtu::from_code(mtu).map_or(u8::MAX, Mtu::code)),
                ..Default::default()
            },
            (None, None) => return None,
        };
        let options = param.options;
        self.body.remote_qp = RemoteQp::new(rep, qp);
        self.body.limit_qp();
        let timeout = Millis::from_cm_timeout(options.cm_timeout).0;
        Some(Millis(
            timeout.saturating_mul(options.cm_retries.into()) / 2,
        ))
    }
}
