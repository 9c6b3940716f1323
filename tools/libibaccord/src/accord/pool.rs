// SPDX-License-Identifier: GPL-2.0 OR MIT

//! QPs on their way from the supplier and back.

use crate::error::Result;
use crate::event::{Event, Step};
use crate::supplier::{Need, Owner, Supplier};
use crate::sys::ioctl::{File, Info, Port};
use crate::sys::verbs::{mtu_bytes, QpAttr, QpRef};
use accord_abi::Cause;
use ibaccord_engine::{QpState, Qpn};

/// How many QPs that cannot be reused are discarded in search of one that will do.
const MAX_DISCARDS: usize = 4096;
/// No InfiniBand or RoCE port carries a longer datagram.
const USUAL_DATAGRAM: usize = 4096;

/// The room that a UD QP needs for what comes by this path.
pub(super) fn max_datagram(path: &QpAttr) -> usize {
    mtu_bytes(path).max(USUAL_DATAGRAM)
}

/// The QPs of one exchange, a lane each; or a lone UD QP.
pub(crate) struct QpSet<Q> {
    pub(super) qps: Vec<Q>,
    pub(super) qpns: Vec<Qpn>,
    /// What they were moved to RTR with.
    pub(super) attr: QpAttr,
    pub(super) state: QpState,
    /// Whether the peer is to be told their ECE options.
    pub(super) announces_ece: bool,
    /// The events of data that overtook `UP`.
    pub(super) early: Vec<Event>,
}

pub(super) struct QpPool<S> {
    pub(super) supplier: S,
    pub(super) observer: Box<dyn FnMut(Step<'_>) + Send>,
    ports: Vec<Port>,
}

impl<S: Supplier> QpPool<S> {
    pub(super) fn new(supplier: S, ports: Vec<Port>) -> Self {
        Self {
            supplier,
            observer: Box::new(|_| ()),
            ports,
        }
    }

    pub(super) fn port(&mut self, file: &File, device: u32, port_num: u8) -> Result<Port> {
        let is_it = |port: &&Port| (port.device, port.port_num) == (device, port_num);
        if !self.ports.iter().any(|port| is_it(&port)) {
            self.ports = file.query()?.ports;
        }
        let port = self.ports.iter().find(is_it);
        Ok(port.ok_or(Cause::DeviceRemoved)?.clone())
    }

    /// RC QPs for the connection's lanes: in INIT, with receives posted.
    pub(super) fn lanes(&mut self, file: &File, info: &Info) -> Result<QpSet<S::Qp>> {
        let port = self.port(file, info.device, info.port_num)?;
        let needs = (0..info.lanes()).map(|lane| Need {
            owner: Owner::Lane(info.conn, lane),
            port: &port,
            pkey_index: info.qp.pkey_index,
            qkey: None,
            max_datagram: 0,
            info: Some(info),
        });
        self.take(needs, |qp| qp.check_path(&info.qp))
    }

    /// A UD QP in RTS, with receives posted.
    pub(super) fn datagram(&mut self, need: Need<'_>) -> Result<QpSet<S::Qp>> {
        self.take([need].into_iter(), |qp| qp.modify_ud_rts())
    }

    /// A QP for each need, or none at all.
    fn take<'a>(
        &mut self,
        needs: impl Iterator<Item = Need<'a>>,
        finish: impl Fn(QpRef<'_>) -> Result<()>,
    ) -> Result<QpSet<S::Qp>> {
        let mut set = QpSet {
            qps: Vec::new(),
            qpns: Vec::new(),
            attr: QpAttr::default(),
            state: QpState::Init,
            announces_ece: true,
            early: Vec::new(),
        };
        let taken = needs.enumerate().try_for_each(|(lane, need)| {
            self.add(&mut set, &need)?;
            self.supplier.post_receives(&mut set.qps[lane])?;
            finish(self.supplier.lend(&set.qps[lane]))
        });
        if let Err(error) = taken {
            // The device may have been renamed.
            self.ports.clear();
            self.give_back(set);
            return Err(error);
        }
        Ok(set)
    }

    /// Adds a QP to `set`, and moves it to INIT.
    fn add(&mut self, set: &mut QpSet<S::Qp>, need: &Need<'_>) -> Result<()> {
        let mut discards = 0..MAX_DISCARDS;
        loop {
            let mut qp = self.supplier.supply(need)?;
            let lent = self.supplier.lend(&qp);
            let was_used = lent.is_used();
            let result = lent.modify_init(need.port.port_num, need.pkey_index, need.qkey);
            let is_refused = result
                .as_ref()
                .is_err_and(|it| it.errno() == Some(libc::EINVAL));
            if !(was_used && is_refused && discards.next().is_some()) {
                set.qpns.push(lent.qpn);
                set.qps.push(qp);
                return result;
            }
            lent.modify_err();
            self.supplier.retire(&mut qp);
            self.supplier.discard(qp);
        }
    }

    pub(super) fn lend<'a>(&'a self, set: &'a QpSet<S::Qp>) -> impl Iterator<Item = QpRef<'a>> {
        set.qps.iter().map(|qp| self.supplier.lend(qp))
    }

    /// Puts them in ERR, after which no peer can reach memory through them.
    pub(super) fn modify_err(&self, set: &mut QpSet<S::Qp>) {
        if set.state < QpState::Err {
            set.state = QpState::Err;
            self.lend(set).for_each(QpRef::modify_err);
        }
    }

    pub(super) fn retire(&mut self, set: &mut QpSet<S::Qp>) {
        self.modify_err(set);
        if set.state < QpState::Retired {
            (set.state, set.early) = (QpState::Retired, Vec::new());
            set.qps.iter_mut().for_each(|qp| self.supplier.retire(qp));
        }
    }

    pub(super) fn give_back(&mut self, mut set: QpSet<S::Qp>) {
        self.retire(&mut set);
        for qp in set.qps {
            self.supplier.take_back(qp);
        }
        if !set.qpns.is_empty() {
            (self.observer)(Step::Returned(&set.qpns));
        }
    }
}
