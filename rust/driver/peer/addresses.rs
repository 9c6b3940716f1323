// SPDX-License-Identifier: GPL-2.0

//! The ways to a peer that probes take.
//!
//! Its connections may differ in gateway, service level or traffic class. If probes kept to one of
//! these, its failure would end the connections that use another.

use rdma::AhAttr;

/// The latest few that connections have come up with. The first is in use.
#[derive(Default)]
pub(crate) struct Addresses([AhAttr; 4]);

impl Addresses {
    pub(crate) fn current(&self) -> &AhAttr {
        &self.0[0]
    }

    /// Forgets all others.
    pub(crate) fn reset(&mut self, address: AhAttr) {
        self.0.fill(address);
    }

    /// Takes one that has just worked.
    pub(crate) fn add(&mut self, address: AhAttr) {
        let way = |it: &AhAttr| (it.dmac, it.sl, it.traffic_class, it.src_path_bits);
        // An old LID may be another port's by now.
        if address.dlid != self.current().dlid {
            self.reset(address);
        } else if self.0.iter().all(|it| way(it) != way(&address)) {
            self.0.rotate_right(1);
            self.0[0] = address;
        }
    }

    /// Goes on to the next, after a probe has failed.
    pub(crate) fn turn(&mut self) {
        self.0.rotate_left(1);
    }
}
