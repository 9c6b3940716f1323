// SPDX-License-Identifier: GPL-2.0

//! An InfiniBand fabric in software: HCAs on one switch, for a real subnet manager to run.
//!
//! All state is in one [`fabric::Fabric`] under one spinlock, and a packet crosses the fabric in
//! one hold of it. One thread works through the [`schedule`]: sends, timers and consumers' handlers.
//!
//! Lock order: a [`provider::Handle`]'s mutex, the consumers' locks, the fabric, a request's lease.

mod configfs;
mod context;
mod cq;
mod debugfs;
mod fabric;
mod hca;
mod mad;
mod name;
mod packet;
mod qp;
mod queue;
mod rc;
mod schedule;
mod simulator;
mod srq;
mod stats;
mod table;
mod ud;
mod verbs;

use kernel::configfs::Subsystem;
use kernel::prelude::*;

module! {
    type: Ibdevsim,
    name: "ibdevsim",
    description: "Simulated InfiniBand HCAs and switch",
    license: "GPL",
}

#[pin_data]
struct Ibdevsim {
    #[pin]
    config: Subsystem<configfs::Root>,
}

impl kernel::InPlaceModule for Ibdevsim {
    fn init(module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            config <- configfs::subsystem(module),
        })
    }
}
