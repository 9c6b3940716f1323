// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a program may ask of an id: its addresses, its path, and the attributes for its QP.

use super::{event::ah_attr, gid_of, Id, State};
use crate::ucma::abi::{self, Addresses, Path, Paths, QpAttr};
use crate::ucma::{Command, Sockaddr};
use accord_abi::uapi::{self, ib_accord_qp_attr};
use rustix::io::{Errno, Result};

/// The bits of `enum ib_qp_attr_mask`.
mod mask {
    pub const STATE: u32 = 1 << 0;
    pub const ACCESS_FLAGS: u32 = 1 << 3;
    pub const PKEY_INDEX: u32 = 1 << 4;
    pub const PORT: u32 = 1 << 5;
    pub const QKEY: u32 = 1 << 6;
    pub const AV: u32 = 1 << 7;
    pub const PATH_MTU: u32 = 1 << 8;
    pub const TIMEOUT: u32 = 1 << 9;
    pub const RETRY_CNT: u32 = 1 << 10;
    pub const RNR_RETRY: u32 = 1 << 11;
    pub const RQ_PSN: u32 = 1 << 12;
    pub const MAX_QP_RD_ATOMIC: u32 = 1 << 13;
    pub const MIN_RNR_TIMER: u32 = 1 << 15;
    pub const SQ_PSN: u32 = 1 << 16;
    pub const MAX_DEST_RD_ATOMIC: u32 = 1 << 17;
    pub const DEST_QPN: u32 = 1 << 20;
}

const ACCESS_WRITE: u32 = 1 << 1;
const ACCESS_READ_AND_ATOMIC: u32 = 0b11 << 2;
const ACCESS_FLUSH: u32 = 0b11 << 8;
/// The selector of a path's MTU, rate or lifetime.
const EXACTLY: u8 = 2 << 6;

pub fn path_record(qp: &ib_accord_qp_attr, service_id: u64, slid: u16, pkey: u16) -> Path {
    Path {
        flags: abi::PATH_FLAGS,
        service_id: service_id.into(),
        dgid: qp.dgid,
        sgid: qp.sgid,
        dlid: qp.dlid.into(),
        slid: slid.into(),
        flow_label_and_hop_limit: ((qp.flow_label << 8) | u32::from(qp.hop_limit)).into(),
        traffic_class: qp.traffic_class,
        reversible: 1 << 7,
        pkey: pkey.into(),
        sl: u16::from(qp.sl).into(),
        mtu: EXACTLY | qp.path_mtu,
        rate: EXACTLY | qp.static_rate,
        packet_lifetime: EXACTLY | qp.timeout.saturating_sub(1),
        ..Default::default()
    }
}

impl Id {
    pub fn query(&self, command: &Command<'_>) -> Result<()> {
        match command.body::<abi::Question>().argument {
            0 => command.respond(&self.addresses([self.src, self.dst].map(Sockaddr::from))),
            1 => command.respond(&Paths {
                count: self.path.is_some().into(),
                first: self.path.unwrap_or_default(),
                reserved: 0,
            }),
            2 => {
                let gids = match (self.src, self.dst) {
                    (Some(src), Some(dst)) if self.is_roce() => [src, dst].map(gid_of),
                    _ => [self.qp.sgid, self.qp.dgid],
                };
                let named = [(gids[0], self.src), (gids[1], self.dst)];
                let named = named
                    .map(|(gid, addr)| Sockaddr::of_gid(gid, self.pkey(), self.service_id(addr)));
                command.respond(&self.addresses(named))
            }
            _ => command.forward(),
        }
    }

    /// rdma_cm takes it from the interface's broadcast address, where Ethernet has none.
    fn pkey(&self) -> u16 {
        self.source
            .filter(|it| !it.is_roce())
            .map_or(0, |it| it.pkey)
    }

    fn addresses(&self, [src, dst]: [Sockaddr; 2]) -> Addresses {
        let (guid, device) = self
            .source
            .map_or((0, 0), |it| (it.port.node_guid, it.port.device));
        Addresses {
            node_guid: guid.into(),
            device,
            port_num: self.port_num(),
            pkey: self.pkey().into(),
            src_len: src.size(),
            dst_len: dst.size(),
            src,
            dst,
            ..Default::default()
        }
    }

    /// That of its port space. IPoIB's is the broadcast group's, which rdma_cm knows.
    pub fn default_qkey(&mut self) -> Result<u32> {
        let (channel, mut src) = (self.shadow.channel, self.src.ok_or(Errno::INVAL)?);
        src.set_port(0);
        let ask = |id| {
            channel
                .bind(id, src)
                .and_then(|()| channel.init_qp_attr(id))
        };
        let qkey = match self.space {
            abi::PS_IPOIB => channel.try_out(self.space, ask)?.qkey,
            _ => abi::UDP_QKEY,
        };
        Ok(*self.qkey.insert(qkey))
    }

    pub fn qp_attr(&mut self, state: u32) -> Result<QpAttr> {
        let source = self
            .source
            .filter(|_| state <= abi::QPS_ERR)
            .ok_or(Errno::INVAL)?;
        let (qp, port_num) = (self.qp, self.port_num());
        let init = QpAttr {
            mask: mask::STATE | mask::PKEY_INDEX | mask::PORT | mask::ACCESS_FLAGS,
            state,
            pkey_index: qp.pkey_index,
            port_num,
            ..Default::default()
        };
        if self.is_datagram() {
            let mask = (init.mask & !mask::ACCESS_FLAGS) | mask::QKEY;
            return self
                .default_qkey()
                .map(|qkey| QpAttr { mask, qkey, ..init });
        }
        let is_answered = (State::Requested..=State::Up).contains(&self.state);
        match state {
            _ if self.state == State::Listening => Err(Errno::INVAL),
            _ if !self.has_exchange() => Ok(init),
            abi::QPS_INIT if self.state <= State::Up => {
                let can_flush = source.port.flags & uapi::PORT_F_FLUSH != 0;
                let serves = ACCESS_READ_AND_ATOMIC | if can_flush { ACCESS_FLUSH } else { 0 };
                let access_flags =
                    ACCESS_WRITE | if qp.max_dest_rd_atomic > 0 { serves } else { 0 };
                Ok(QpAttr {
                    access_flags,
                    ..init
                })
            }
            abi::QPS_RTR if is_answered => Ok(QpAttr {
                mask: mask::STATE
                    | mask::AV
                    | mask::PATH_MTU
                    | mask::DEST_QPN
                    | mask::RQ_PSN
                    | mask::MAX_DEST_RD_ATOMIC
                    | mask::MIN_RNR_TIMER,
                state,
                ah: ah_attr(&qp, port_num),
                path_mtu: qp.path_mtu.into(),
                dest_qp_num: self.peer_qpn,
                rq_psn: qp.rq_psn,
                max_dest_rd_atomic: qp.max_dest_rd_atomic,
                ..Default::default()
            }),
            abi::QPS_RTS if is_answered => Ok(QpAttr {
                mask: mask::STATE
                    | mask::SQ_PSN
                    | mask::RETRY_CNT
                    | mask::RNR_RETRY
                    | mask::MAX_QP_RD_ATOMIC
                    | mask::TIMEOUT,
                state,
                sq_psn: qp.sq_psn,
                retry_cnt: qp.retry_cnt,
                rnr_retry: qp.rnr_retry,
                max_rd_atomic: qp.max_rd_atomic,
                timeout: self.options.ack_timeout.unwrap_or(qp.timeout),
                ..Default::default()
            }),
            _ => Err(Errno::INVAL),
        }
    }
}
