// SPDX-License-Identifier: GPL-2.0 OR MIT

//! RC QPs that workers make ahead of need.

use crate::supplier::{Made, Supplier};
use crate::sys::{ioctl::Port, threads::Threads};
use std::{collections::VecDeque, sync::Arc};

/// How many QPs each worker may be ahead of the connections that are to take them.
const LEAD: usize = 4;

/// The QPs for one port and partition.
struct Shelf<Q> {
    port: Port,
    pkey_index: u16,
    /// Those that are ready or on their way, oldest first.
    qps: VecDeque<Made<Q>>,
    /// How many are still to be taken: by the module's prompts, and by a mesh's plan.
    asked: usize,
    planned: usize,
}

pub(super) struct Stock<Q> {
    // The workers end first, so that their QPs are dropped in the caller's thread.
    pub(super) threads: Threads,
    shelves: Vec<Shelf<Q>>,
    /// How many each shelf keeps for needs that nobody has announced.
    size: usize,
}

/// Why QPs will be needed.
pub(super) enum Demand {
    /// For this many more.
    Prompt(usize),
    /// For this many in all.
    Plan(usize),
}

impl<Q> Shelf<Q> {
    fn is_for(&self, port: &Port, pkey_index: u16) -> bool {
        (self.port.device, self.port.port_num, self.pkey_index)
            == (port.device, port.port_num, pkey_index)
    }

    /// A failure is left for `supply` to meet again, and to report.
    fn fill(&mut self, supplier: &mut impl Supplier<Qp = Q>, threads: &Threads, size: usize) {
        let wanted = size + self.asked.max(self.planned).min(LEAD * threads.count());
        while self.qps.len() < wanted {
            let Ok(Some(order)) = supplier.order(&self.port) else {
                return;
            };
            self.qps
                .push_back(order.place(threads, self.port.port_num, self.pkey_index));
        }
    }
}

impl<Q> Stock<Q> {
    pub(super) fn new(threads: Threads, size: usize) -> Self {
        Self {
            threads,
            shelves: Vec::new(),
            size,
        }
    }

    pub(super) fn expect(
        &mut self,
        supplier: &mut impl Supplier<Qp = Q>,
        (port, pkey_index): (&Port, u16),
        demand: Demand,
    ) {
        let known = self
            .shelves
            .iter()
            .position(|it| it.is_for(port, pkey_index));
        let index = known.unwrap_or_else(|| {
            self.shelves.push(Shelf {
                port: port.clone(),
                pkey_index,
                qps: VecDeque::new(),
                asked: 0,
                planned: 0,
            });
            self.shelves.len() - 1
        });
        let shelf = &mut self.shelves[index];
        match demand {
            Demand::Prompt(count) => shelf.asked += count,
            Demand::Plan(count) => shelf.planned = count,
        }
        shelf.fill(supplier, &self.threads, self.size);
    }

    pub(super) fn end_plans(&mut self) {
        self.shelves.iter_mut().for_each(|it| it.planned = 0);
    }

    /// Waits for the next QP, if one is coming, and says whether it is in INIT.
    pub(super) fn take(
        &mut self,
        supplier: &mut impl Supplier<Qp = Q>,
        (port, pkey_index): (&Port, u16),
    ) -> Option<(Q, bool)> {
        let shelf = self
            .shelves
            .iter_mut()
            .find(|it| it.is_for(port, pkey_index))?;
        (shelf.asked, shelf.planned) = (
            shelf.asked.saturating_sub(1),
            shelf.planned.saturating_sub(1),
        );
        let made = shelf.qps.pop_front();
        shelf.fill(supplier, &self.threads, self.size);
        made?()
    }

    /// Takes out the QPs of all devices but those of `keep`.
    pub(super) fn clear(&mut self, keep: &[Arc<Port>]) -> Vec<Q> {
        let mut qps = Vec::new();
        self.shelves.retain_mut(|shelf| {
            let stays = keep.iter().any(|it| it.device == shelf.port.device);
            if !stays {
                qps.extend(shelf.qps.drain(..).filter_map(|made| Some(made()?.0)));
            }
            stays
        });
        qps
    }
}
