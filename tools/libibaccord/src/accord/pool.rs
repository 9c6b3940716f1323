// SPDX-License-Identifier: GPL-2.0 OR MIT

//! QPs on their way from the supplier and back.

use super::stock::{Demand, Stock};
use super::{handed::Handed, labels::Labels};
use crate::error::Result;
use crate::event::{Event, Step};
use crate::handle::Handle;
use crate::supplier::{Need, Owner, Supplier};
use crate::sys::ioctl::{File, Info, Port};
use crate::sys::verbs::{mtu_bytes, QpAttr, QpRef, Transition};
use accord_abi::Cause;
use ibaccord_engine::{QpState, Qpn};
use std::{borrow::Cow, cell::Cell, mem, sync::Arc};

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
    /// For each lane, what the workers have yet to do before `state` is true.
    pub(super) owed: Cell<Vec<Transition>>,
    /// Whether they have taken it to RTS ahead of `state`.
    pub(super) is_ahead: Cell<bool>,
}

pub(super) struct QpPool<S: Supplier> {
    /// If there are workers. Its QPs go before the supplier.
    pub(super) stock: Option<Stock<S::Qp>>,
    pub(super) handed: Handed<S::Qp>,
    pub(super) labels: Labels,
    pub(super) supplier: S,
    pub(super) observer: Box<dyn FnMut(Step<'_>) + Send>,
    ports: Vec<Arc<Port>>,
}

impl<S: Supplier> QpPool<S> {
    pub(super) fn new(supplier: S, ports: Vec<Port>) -> Self {
        Self {
            stock: None,
            handed: Handed::new(),
            labels: Labels::default(),
            supplier,
            observer: Box::new(|_| ()),
            ports: ports.into_iter().map(Arc::new).collect(),
        }
    }

    pub(super) fn port(&mut self, file: &File, device: u32, port_num: u8) -> Result<Arc<Port>> {
        let is_it = |port: &&Arc<Port>| (port.device, port.port_num) == (device, port_num);
        if !self.ports.iter().any(|port| is_it(&port)) {
            self.refresh_ports(file)?;
        }
        let port = self.ports.iter().find(is_it);
        Ok(port.ok_or(Cause::DeviceRemoved)?.clone())
    }

    /// Tells the workers of QPs that will be needed on a device, port and P_Key index.
    pub(super) fn expect(
        &mut self,
        file: &File,
        (device, port_num, pkey_index): (u32, u8, u16),
        demand: Demand,
    ) {
        if let (Ok(port), Some(stock)) = (self.port(file, device, port_num), &mut self.stock) {
            stock.expect(&mut self.supplier, (&port, pkey_index), demand);
        }
    }

    /// Lists the ports again, and gives back the stock of the devices that have gone.
    pub(super) fn refresh_ports(&mut self, file: &File) -> Result<()> {
        self.ports = file.query()?.ports.into_iter().map(Arc::new).collect();
        for qp in self.stock.iter_mut().flat_map(|it| it.clear(&self.ports)) {
            self.supplier.take_back(qp);
        }
        Ok(())
    }

    pub(super) fn replace_stock(&mut self, new: Option<Stock<S::Qp>>) {
        for qp in mem::replace(&mut self.stock, new)
            .iter_mut()
            .flat_map(|it| it.clear(&[]))
        {
            self.supplier.take_back(qp);
        }
    }

    /// Has the workers do what is owed to these sets, and gives a result for each.
    pub(super) fn settle<'a>(
        &self,
        sets: impl ExactSizeIterator<Item = Option<&'a QpSet<S::Qp>>>,
    ) -> Vec<Result<()>>
    where
        S::Qp: 'a,
    {
        let mut results = vec![Ok(()); sets.len()];
        let Some(stock) = &self.stock else {
            return results;
        };
        let mut tasks = Vec::new();
        for (index, set) in sets
            .enumerate()
            .filter_map(|(index, set)| Some((index, set?)))
        {
            tasks.extend(
                self.lend(set)
                    .zip(set.owed.take())
                    .map(|task| (index, task)),
            );
        }
        for (task, error) in Transition::apply_all(&stock.threads, tasks.iter().map(|it| it.1)) {
            results[tasks[task].0] = Err(error);
        }
        results
    }

    /// Has the workers take accepted QPs to RTS while the replies travel. If that fails, it is
    /// tried again at `UP`, which meets the error.
    pub(super) fn hurry<'a>(&self, accepted: impl Iterator<Item = &'a QpSet<S::Qp>>)
    where
        S::Qp: 'a,
    {
        let is_due = |set: &&QpSet<S::Qp>| self.stock.is_some() && set.state == QpState::Rtr;
        let sets: Vec<_> = accepted.filter(is_due).collect();
        for set in &sets {
            let step = Transition {
                attr: set.attr,
                rtr: None,
                rts: true,
            };
            set.owed.set(vec![step; set.qps.len()]);
        }
        for (set, result) in sets.iter().zip(self.settle(sets.iter().copied().map(Some))) {
            set.is_ahead.set(result.is_ok());
        }
    }

    /// RC QPs for the connection's lanes: in INIT, with receives posted.
    pub(super) fn lanes(&mut self, file: &File, info: &Info) -> Result<QpSet<S::Qp>> {
        let port = self.port(file, info.device, info.port_num)?;
        let (user_data, mut info) = (self.labels.of(info.conn), Cow::Borrowed(info));
        if info.user_data != user_data {
            info.to_mut().user_data = user_data;
        }
        let info = &*info;
        let needs = (0..info.lanes()).map(|lane| Need {
            owner: Owner::Lane(info.conn, lane),
            handle: info.conn.into(),
            user_data,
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
        needs: impl ExactSizeIterator<Item = Need<'a>>,
        finish: impl Fn(QpRef<'_>) -> Result<()>,
    ) -> Result<QpSet<S::Qp>> {
        let mut set = QpSet {
            qps: Vec::with_capacity(needs.len()),
            qpns: Vec::with_capacity(needs.len()),
            attr: QpAttr::default(),
            state: QpState::Init,
            announces_ece: true,
            early: Vec::new(),
            owed: Cell::default(),
            is_ahead: Cell::default(),
        };
        let count = needs.len();
        let taken = needs.enumerate().try_for_each(|(lane, need)| {
            if lane == 0 {
                self.handed.check(&self.supplier, &need, count)?;
            }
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

    /// A QP of the caller's, or from the stock, or else from the supplier, and whether it is in INIT.
    fn supply(&mut self, need: &Need<'_>) -> Result<(S::Qp, bool)> {
        let stock = self.stock.as_mut().filter(|_| need.qkey.is_none());
        let place = (need.port, need.pkey_index);
        let handed = self.handed.take(&self.supplier, need).map(|qp| (qp, false));
        let Some((mut qp, is_init)) = handed.or_else(|| stock?.take(&mut self.supplier, place))
        else {
            return Ok((self.supplier.supply(need)?, false));
        };
        if let Err(error) = self.supplier.assign(&mut qp, need) {
            self.take_back(qp, false);
            return Err(error);
        }
        Ok((qp, is_init))
    }

    /// Adds a QP to `set`, and moves it to INIT.
    fn add(&mut self, set: &mut QpSet<S::Qp>, need: &Need<'_>) -> Result<()> {
        let mut discards = 0..MAX_DISCARDS;
        loop {
            let (mut qp, is_init) = self.supply(need)?;
            let lent = self.supplier.lend(&qp);
            let was_used = lent.is_used();
            let result = match is_init {
                true => Ok(()),
                false => lent.modify_init(need.port.port_num, need.pkey_index, need.qkey),
            };
            let is_refused = result
                .as_ref()
                .is_err_and(|it| it.errno() == Some(libc::EINVAL));
            if !(was_used && is_refused && discards.next().is_some()) {
                set.qpns.push(lent.qpn);
                set.qps.push(qp);
                return result;
            }
            lent.modify_err();
            self.handed.release(lent, true);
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
            (set.state, set.owed) = (QpState::Err, Cell::default());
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

    /// Takes QPs of the caller's for an object with datagrams or without, unless that has failed.
    pub(super) fn admit(
        &mut self,
        mut qps: Vec<S::Qp>,
        is_datagram: Result<bool>,
    ) -> Result<Vec<S::Qp>> {
        match is_datagram.and_then(|it| self.handed.admit(&self.supplier, &qps, it)) {
            Ok(()) => Ok(qps),
            Err(error) => {
                self.handed.sift(&self.supplier, &mut qps);
                qps.into_iter().for_each(|qp| self.supplier.take_back(qp));
                Err(error)
            }
        }
    }

    /// Gives back QPs that were admitted for a call which then failed.
    pub(super) fn withdraw(&mut self, qps: Vec<S::Qp>) {
        self.handed.withdraw(&self.supplier, &qps);
        qps.into_iter().for_each(|qp| self.supplier.take_back(qp));
    }

    pub(super) fn return_unused(&mut self, of: Handle) {
        for qp in self.handed.unused(of) {
            self.take_back(qp, false);
        }
    }

    /// Lets go of an object that has ended.
    pub(super) fn forget(&mut self, handle: Handle) {
        self.return_unused(handle);
        self.labels.remove(handle);
    }

    fn take_back(&mut self, qp: S::Qp, was_used: bool) {
        self.handed.release(self.supplier.lend(&qp), was_used);
        self.supplier.take_back(qp);
    }

    pub(super) fn give_back(&mut self, mut set: QpSet<S::Qp>) {
        self.retire(&mut set);
        for qp in set.qps {
            self.take_back(qp, true);
        }
        if !set.qpns.is_empty() {
            (self.observer)(Step::Returned(&set.qpns));
        }
    }
}
