// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the engine acts through: the module, the supplier's QPs and the clock.

use super::pool::{QpPool, QpSet};
use super::EndpointState;
use crate::error::{Error, Result};
use crate::sys::ioctl::{add_accept, Call, File, Info, Link};
use crate::sys::poll::Timer;
use crate::sys::verbs::{QpAttr, QpRef, Rtr, Transition};
use crate::{event::Step, supplier::Supplier};
use accord_abi::{uapi, Cause};
use ibaccord_engine::{self as engine, Header, QpState, Reply, System};
use ibaccord_engine::{Accept, Conn, Qpn};
use libc::{EAGAIN, EMFILE, ENFILE, ENOBUFS, ENOMEM};
use std::{collections::HashMap, marker::PhantomData, time::Duration};
use zerocopy::IntoBytes;

pub(crate) type Engine<Q> = engine::Engine<Types<Q>>;

pub(crate) struct Types<Q>(PhantomData<Q>);

impl<Q> engine::Types for Types<Q> {
    type Qps = QpSet<Q>;
    type Info = Info;
    type Error = Error;

    fn header(info: &Info) -> Header {
        Header {
            conn: info.conn,
            endpoint: info.endpoint.0,
            peer_gid: info.qp.dgid,
            pair: (info.peer.port, info.key),
            exchange: info.exchange,
            linger: info.linger,
            cause: info.cause,
        }
    }

    fn names(info: &Info, set: &QpSet<Q>) -> bool {
        set.qpns == info.local_qpns
    }

    fn state(set: &QpSet<Q>) -> QpState {
        set.state
    }

    fn is_superseded(error: &Error) -> bool {
        error.cause() == Some(Cause::Superseded)
    }

    fn is_shortage(error: &Error) -> bool {
        matches!(
            error.errno(),
            Some(ENOMEM | EAGAIN | ENOBUFS | EMFILE | ENFILE)
        )
    }
}

/// The parts of an `Accord` that are lent to the engine for one call.
pub(crate) struct Io<'a, S: Supplier> {
    pub(super) file: &'a File,
    pub(super) endpoints: &'a mut HashMap<u64, EndpointState<S::Qp>>,
    pub(super) timer: &'a Timer,
    pub(super) pool: &'a mut QpPool<S>,
}

/// On RoCE a label gives the UDP source port, by which ECMP and bonds spread the traffic.
///
/// The lanes' labels differ in the low four bits, and so do their ports. Both sides find the
/// same ones in the PSNs, which are random. The top bit keeps a label from being 0.
fn flow_label(attr: &QpAttr, link: Link, lane: usize) -> u32 {
    match (link, attr.flow_label) {
        (Link::Ethernet, 0) => 0x8_0000 | ((attr.rq_psn ^ attr.sq_psn) & 0x7_fff0) | lane as u32,
        (_, given) => given,
    }
}

impl<S: Supplier> Io<'_, S> {
    /// An unbind overtakes the prompts of the endpoint's connections.
    fn endpoint(&self, info: &Info) -> Result<&EndpointState<S::Qp>> {
        Ok(self
            .endpoints
            .get(&info.endpoint.0)
            .ok_or(Cause::Superseded)?)
    }

    fn encode(&self, reply: &Reply<QpSet<S::Qp>>) -> Call {
        let mut call = Call::new(uapi::OBJECT_CONN, reply.answer as u16, reply.conn.id())
            .optional(uapi::ATTR_EXCHANGE, reply.exchange);
        if let Some((qpn, qkey)) = reply.service {
            call = call
                .buffer(uapi::ATTR_QPNS, qpn.0.as_bytes())
                .number(uapi::ATTR_QKEY, qkey);
        }
        if let Some(set) = &reply.qps {
            let first = self.pool.lend(set).next();
            let srq = first.is_some_and(|qp| qp.srq);
            let ece = first.filter(|_| set.announces_ece).and_then(QpRef::ece);
            let qpns: Vec<_> = set.qpns.iter().map(|qpn| qpn.0).collect();
            call = call
                .buffer(uapi::ATTR_QPNS, qpns.as_bytes())
                .optional(uapi::ATTR_FLAGS, srq.then_some(uapi::QP_SRQ))
                .optional(uapi::ATTR_ECE_VENDOR, ece.map(|ece| ece.vendor))
                .optional(uapi::ATTR_ECE_OPTIONS, ece.map(|ece| ece.options));
        }
        add_accept(call, &reply.options)
    }
}

impl<S: Supplier> System<Types<S::Qp>> for Io<'_, S> {
    fn now(&self) -> Duration {
        self.timer.now()
    }

    fn send<'a>(
        &mut self,
        replies: &'a [Reply<QpSet<S::Qp>>],
        offered: impl Fn(Conn) -> Option<&'a QpSet<S::Qp>>,
    ) -> Vec<Result<()>> {
        let sets = replies.iter().map(|reply| match reply.answer {
            engine::Answer::Ready => offered(reply.conn),
            _ => reply.qps.as_ref(),
        });
        let calls = replies.iter().zip(self.pool.settle(sets));
        let calls = calls.map(|(reply, is_ready)| self.encode(reply).unless(is_ready));
        let mut calls: Vec<_> = calls.collect();
        self.file.run(&mut calls);
        let done = replies
            .iter()
            .zip(&calls)
            .filter(|it| it.1.result().is_ok());
        self.pool.hurry(done.filter_map(|it| it.0.qps.as_ref()));
        let results = calls.iter().zip(replies).map(|(call, reply)| {
            let result = call.result().map(drop);
            (self.pool.observer)(Step::Answer {
                conn: reply.conn,
                answer: reply.answer,
                qpns: reply.qps.as_ref().map_or(&[], |set| &set.qpns),
                error: result.as_ref().err(),
            });
            result
        });
        results.collect()
    }

    fn service(&mut self, info: &Info) -> Result<Option<(Qpn, u32)>> {
        let qkey = self.endpoint(info)?.qkey;
        let service = qkey.map(|qkey| Ok((self.service_qpn(&info.destination())?, qkey)));
        service.transpose()
    }

    fn supply(&mut self, info: &Info) -> Result<QpSet<S::Qp>> {
        self.endpoint(info)?;
        self.pool.lanes(self.file, info)
    }

    fn modify_rtr(&mut self, set: &mut QpSet<S::Qp>, info: &Info, options: &Accept) -> Result<()> {
        self.endpoint(info)?;
        let link = self.pool.port(self.file, info.device, info.port_num)?.link;
        let lower = |given: u8, limit: Option<u8>| given.min(limit.unwrap_or(given));
        set.attr = QpAttr {
            max_dest_rd_atomic: lower(info.qp.max_dest_rd_atomic, options.responder_resources),
            max_rd_atomic: lower(info.qp.max_rd_atomic, options.initiator_depth),
            ..info.qp
        };
        // A reply carries ECE only if the request did.
        set.announces_ece = info.peer_ece.is_some();
        let steps = (0..set.qps.len()).map(|lane| Transition {
            attr: QpAttr {
                flow_label: flow_label(&set.attr, link, lane),
                ..set.attr
            },
            rtr: Some(Rtr {
                port_num: info.port_num,
                peer: info.peer_qpns[lane],
                peer_ece: info.peer_ece,
                min_rnr_timer: options.min_rnr_timer,
            }),
            rts: false,
        });
        match self.pool.stock {
            Some(_) => set.owed.set(steps.collect()),
            None => self
                .pool
                .lend(set)
                .zip(steps)
                .try_for_each(|(qp, it)| it.apply(qp))?,
        }
        set.state = set.state.max(QpState::Rtr);
        Ok(())
    }

    fn modify_rts(&mut self, set: &mut QpSet<S::Qp>) -> Result<()> {
        match set.owed.get_mut() {
            _ if set.is_ahead.get() => (),
            owed if !owed.is_empty() => owed.iter_mut().for_each(|it| it.rts = true),
            _ => self
                .pool
                .lend(set)
                .try_for_each(|qp| qp.modify_rts(&set.attr))?,
        }
        set.state = set.state.max(QpState::Rts);
        Ok(())
    }

    fn modify_err(&mut self, set: &mut QpSet<S::Qp>) {
        self.pool.modify_err(set);
    }

    fn has_received(&self, set: &QpSet<S::Qp>) -> bool {
        self.pool
            .lend(set)
            .any(|qp| qp.has_received(set.attr.rq_psn))
    }

    fn retire(&mut self, set: &mut QpSet<S::Qp>, info: &Info) {
        self.pool.retire(set);
        (self.pool.observer)(Step::Resting {
            conn: info.conn,
            qpns: &set.qpns,
            linger: info.linger,
        });
    }

    fn give_back(&mut self, set: QpSet<S::Qp>) {
        self.pool.give_back(set);
    }
}
