// SPDX-License-Identifier: GPL-2.0 OR MIT

//! QPs on their way from the supplier and back.

use crate::file::File;
use crate::{Cause, Info, Need, Owner, Port, QpAttr, QpRef, Qpn, Result, Step, Supplier};

/// The QPs of one exchange, a lane each; or a lone UD QP.
pub(super) struct Set<Q> {
    pub(super) qps: Vec<Q>,
    pub(super) qpns: Vec<Qpn>,
    /// What they were moved to RTR with.
    pub(super) attr: QpAttr,
    retired: bool,
}

pub(super) struct Stock<S> {
    pub(super) supplier: S,
    pub(super) observer: Box<dyn FnMut(Step<'_>) + Send>,
    ports: Vec<Port>,
}

impl<S: Supplier> Stock<S> {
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

    /// RC QPs for the connection's lanes: in INIT, with receives posted, and then `finish`ed.
    pub(super) fn lanes(
        &mut self,
        file: &File,
        info: &Info,
        finish: impl Fn(QpRef<'_>, usize) -> Result<()>,
    ) -> Result<Set<S::Qp>> {
        let port = self.port(file, info.device, info.port_num)?;
        let needs = (0..info.lanes()).map(|lane| Need {
            owner: Owner::Lane(info.conn, lane),
            port: &port,
            pkey_index: info.qp.pkey_index,
            qkey: None,
            info: Some(info),
        });
        self.take(needs, finish)
    }

    /// A QP for each need, or none at all.
    pub(super) fn take<'a>(
        &mut self,
        needs: impl Iterator<Item = Need<'a>>,
        finish: impl Fn(QpRef<'_>, usize) -> Result<()>,
    ) -> Result<Set<S::Qp>> {
        let mut set = Set {
            qps: Vec::new(),
            qpns: Vec::new(),
            attr: QpAttr::default(),
            retired: false,
        };
        let supplier = &mut self.supplier;
        let taken = needs.enumerate().try_for_each(|(lane, need)| {
            set.qps.push(supplier.supply(&need)?);
            let qp = supplier.lend(&set.qps[lane]);
            set.qpns.push(qp.qpn);
            qp.init(need.port.port_num, need.pkey_index, need.qkey)?;
            supplier.post_receives(&mut set.qps[lane])?;
            finish(supplier.lend(&set.qps[lane]), lane)
        });
        if taken.is_err() {
            // The device may have been renamed.
            self.ports.clear();
        }
        match taken {
            Ok(()) => Ok(set),
            Err(error) => {
                self.give_back(set);
                Err(error)
            }
        }
    }

    pub(super) fn lend<'a>(&'a self, set: &'a Set<S::Qp>) -> impl Iterator<Item = QpRef<'a>> {
        set.qps.iter().map(|qp| self.supplier.lend(qp))
    }

    pub(super) fn retire(&mut self, set: &mut Set<S::Qp>) {
        if !std::mem::replace(&mut set.retired, true) {
            for qp in &mut set.qps {
                self.supplier.lend(qp).stop();
                self.supplier.retire(qp);
            }
        }
    }

    pub(super) fn give_back(&mut self, mut set: Set<S::Qp>) {
        self.retire(&mut set);
        for qp in set.qps {
            self.supplier.take_back(qp);
        }
        if !set.qpns.is_empty() {
            (self.observer)(Step::Returned(&set.qpns));
        }
    }
}
