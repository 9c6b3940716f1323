// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `ibaccord connect`.

use crate::args::ConnectArgs;
use crate::report::Report;
use crate::session::{private_data, News, Session};
use ibaccord::{Accord, Addr, Connect, Endpoint, Host, Profile, Result, Supplier};

/// A name may have addresses that no RDMA device leads to. The first one's error is reported.
pub fn call_any(
    accord: &mut Accord<impl Supplier>,
    endpoint: Endpoint,
    hosts: &[Host],
    port: u32,
    options: &Connect,
) -> Result<Addr> {
    let mut call = |host| {
        let peer = Addr::new(host, port);
        accord.connect(endpoint, peer, options).map(|_| peer)
    };
    call(hosts[0]).or_else(|error| {
        let mut others = hosts[1..].iter();
        others.find_map(|&host| call(host).ok()).ok_or(error)
    })
}

pub fn run(args: &ConnectArgs, report: Report) -> Result<bool> {
    let (common, tuning) = (&args.common, &args.tuning);
    let room = Profile::from(common.wire).room(args.lanes).connect;
    let options = Connect {
        key: args.key,
        data: private_data("--data", &common.data, room)?,
        lanes: Some(args.lanes),
        no_wait: args.no_wait,
        deadline: Some(common.deadline),
        keepalive: common.keepalive,
        responder_resources: common.responder_resources,
        initiator_depth: common.initiator_depth,
        rnr_retry_count: common.rnr_retry_count,
        min_rnr_timer: common.min_rnr_timer,
        cm_timeout: tuning.cm_timeout,
        cm_retries: tuning.cm_retries,
        retry_count: tuning.retry_count,
        ack_timeout: tuning.ack_timeout,
        tos: tuning.tos,
        flow_label: tuning.flow_label,
        mtu: tuning.mtu,
        ..Connect::default()
    };
    let hosts = Host::lookup(&args.addr)?;
    let hold = Some(common.hold.unwrap_or_default());
    let mut session = Session::open(common, args.local_port.unwrap_or(args.port), hold, report)?;
    let Session {
        accord, endpoint, ..
    } = &mut session;
    call_any(accord, *endpoint, &hosts, args.port, &options)?;

    loop {
        match session.run()? {
            News::Request(_) | News::Up(_) => continue,
            News::Down(done) => return Ok(done),
            News::Rejected(info) => report.rejected(&info),
            News::Failed(info) => report.failed(&info, &info.error()),
        }
        return Ok(false);
    }
}
