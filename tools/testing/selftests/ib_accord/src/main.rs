// SPDX-License-Identifier: GPL-2.0

//! Selftests of connections, on RoCE and on InfiniBand. They need root, and an idle module.
//!
//! `LAB_FABRIC` names the lab's fabric. Without it, the tests make rxe devices of their own.
//! `KTAP_ONLY` picks cases by a regular expression, and `KTAP_EXCEPT` leaves some out.
//! `KTAP_VERBOSE` shows their events.
//! `FULL_SIZE` gives the cases about dying peers the numbers of the manual, which takes minutes.

mod fixture;
mod ktap;

mod binding;
mod change;
mod containers;
mod crossing;
mod delivery;
mod ending;
mod fairness;
mod faults;
mod flows;
mod foreign;
mod infiniband;
mod ipoib;
mod keepalive;
mod lookup;
mod mismatch;
mod options;
mod qos;
mod reject;
mod resolve;
mod restart;
mod rfc4755;
mod server;
mod shared_port;
mod soak;
mod stacked;

use std::process::ExitCode;

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args().skip(1).collect();
    match args.first().map(String::as_str) {
        Some("soak") => return ktap::run(soak::cases().into_iter()),
        Some("rank") => soak::rank(&args[1..]),
        Some(_) => return fixture::process::main(&args),
        None => (),
    }
    let mut topics = vec![
        crossing::cases(),
        ending::cases(),
        server::cases(),
        binding::cases(),
        shared_port::cases(),
        reject::cases(),
        options::cases(),
        lookup::cases(),
        faults::cases(),
        restart::cases(),
        delivery::cases(),
        keepalive::cases(),
        fairness::cases(),
        rfc4755::cases(),
        resolve::cases(),
        change::cases(),
        qos::cases(),
        mismatch::cases(),
        foreign::cases(),
    ];
    if fixture::is_ib() {
        topics.extend([containers::cases(), ipoib::cases(), infiniband::cases()]);
    } else {
        topics.push(flows::cases());
    }
    // These plug in HCAs, which stirs up the fabric.
    topics.push(stacked::cases());
    ktap::run(topics.into_iter().flatten())
}
