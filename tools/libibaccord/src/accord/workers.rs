// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Worker threads, and what they are told ahead of the engine.

use super::stock::{Demand, Stock};
use super::Accord;
use crate::error::{Error, ErrorKind, Result};
use crate::sys::ioctl::Info;
use crate::sys::threads::Threads;
use crate::{addr::Host, supplier::Supplier};
use accord_abi::{uapi, Cause};

const MAX_THREADS: usize = 256;
const MAX_STOCK: usize = 4096;

/// The options of [`Accord::set_workers`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Workers {
    /// How many threads make RC QPs and set their states, up to 256. The default is none.
    pub threads: usize,
    /// How many RC QPs they keep ready on each port that is in use, up to 4,096.
    pub stock: usize,
}

impl Workers {
    fn check(&self) -> Result<()> {
        let Self { threads, stock } = *self;
        let message = match (threads, stock) {
            (0, 1..) => "a stock needs at least one thread".into(),
            _ if threads > MAX_THREADS => {
                format!("threads is {threads}, but must be 0 to {MAX_THREADS}")
            }
            _ if stock > MAX_STOCK => format!("stock is {stock}, but must be 0 to {MAX_STOCK}"),
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Cause(Cause::BadValue), message))
    }
}

impl<S: Supplier> Accord<S> {
    /// Has threads issue the QP commands, each of which waits for an HCA's firmware, side by side.
    ///
    /// They set the states of any supplier's RC QPs. They also make those of a supplier that takes
    /// [`order`](Supplier::order)s, as the ready-made ones do. A port's stock begins when an
    /// endpoint is bound to one of its addresses, or else with the first QP that is needed there.
    ///
    /// A second call replaces the threads, and gives their stock back.
    pub fn set_workers(&mut self, workers: &Workers) -> Result<()> {
        let start = || {
            (workers.threads > 0)
                .then(|| Threads::start(workers.threads))
                .transpose()
        };
        let threads = workers.check().and_then(|()| start());
        let threads = threads.map_err(|error| error.context("cannot start the workers"))?;
        self.flush();
        self.pool
            .replace_stock(threads.map(|threads| Stock::new(threads, workers.stock)));
        let connecting = self.endpoints.values().filter(|it| it.qkey.is_none());
        for host in connecting.map(|it| it.host).collect::<Vec<_>>() {
            self.plan_qps(host, 0);
        }
        Ok(())
    }

    /// Tells the workers, if there are any, how many QPs will be needed at one of our addresses.
    pub(crate) fn plan_qps(&mut self, local: Host, count: usize) {
        let is_wanted = self.pool.stock.is_some() && local != Host::Any;
        if let Some(place) = is_wanted.then(|| self.file.locate(local)).flatten() {
            self.pool.expect(&self.file, place, Demand::Plan(count));
        }
    }

    pub(crate) fn end_plans(&mut self) {
        self.pool.stock.iter_mut().for_each(Stock::end_plans);
    }

    /// Orders the QPs that a batch of events calls for, before the engine takes them one by one.
    pub(super) fn look_ahead<'a>(&mut self, events: impl Iterator<Item = (u16, &'a Info)>) {
        if self.pool.stock.is_none() {
            return;
        }
        for (kind, info) in events {
            let endpoint = self.endpoints.get(&info.endpoint.0);
            let needs_qps =
                [uapi::EVENT_NEED_QP, uapi::EVENT_CALLED, uapi::EVENT_REQUEST].contains(&kind);
            if needs_qps && endpoint.is_some_and(|it| it.qkey.is_none()) {
                let place = (info.device, info.port_num, info.qp.pkey_index);
                self.pool
                    .expect(&self.file, place, Demand::Prompt(info.lanes()));
            }
        }
    }
}
