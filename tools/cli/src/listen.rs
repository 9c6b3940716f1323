// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `ibaccord listen`.

use crate::args::ListenArgs;
use crate::report::Report;
use crate::session::{private_data, News, Session};
use ibaccord::{Accept, Info, Listen, Profile, Result};
use std::collections::{HashSet, VecDeque};

pub fn run(args: &ListenArgs, report: Report) -> Result<bool> {
    let common = &args.common;
    let profile = Profile::from(common.wire);
    let room = profile.room(1);
    let refusal = private_data("--reject", &args.reject, room.reject)?;
    let accept = Accept {
        data: Some(private_data("--data", &common.data, room.accept)?),
        responder_resources: common.responder_resources,
        initiator_depth: common.initiator_depth,
        rnr_retry_count: common.rnr_retry_count,
        min_rnr_timer: common.min_rnr_timer,
        keepalive: common.keepalive,
    };
    let mut options = Listen {
        backlog: args.backlog,
        deadline: Some(common.deadline),
        accept: None,
    };
    let mut session = Session::open(common, args.port, common.hold, report)?;
    session.accord.listen(session.endpoint, &options)?;
    report.listening(session.local, args.port == 0);
    if session.accord.query()?.ports.is_empty() {
        report.no_device();
    }

    let count = args.count.unwrap_or(u64::MAX);
    // A request that fails before it is up does not count, so those beyond the count wait.
    let mut waiting = VecDeque::<Info>::new();
    let mut accepted = HashSet::new();
    let (mut served, mut ended, mut done) = (0, 0, true);
    while ended < count {
        match session.run()? {
            News::Request(info) => waiting.push_back(info),
            News::Up(conn) => {
                accepted.remove(&conn);
                served += 1;
                if served == count {
                    options.backlog = Some(0);
                    session.accord.listen(session.endpoint, &options)?;
                    // Clients such as ucmatose wait for the server to hang up.
                    session.impatient = profile == Profile::RdmaCm;
                }
            }
            News::Down(verdict) => {
                ended += 1;
                done &= verdict;
            }
            News::Rejected(info) | News::Failed(info) => {
                waiting.retain(|other| other.conn != info.conn);
                if accepted.remove(&info.conn) {
                    report.failed(&info, &info.error());
                }
            }
        }
        while served + (accepted.len() as u64) < count {
            let Some(info) = waiting.pop_front() else {
                break;
            };
            if args.reject.is_some() {
                session.accord.reject(info.conn, &refusal)?;
                report.refused(&info, &refusal);
                (served, ended) = (served + 1, ended + 1);
            } else if let Err(error) = session.accord.accept(info.conn, &accept) {
                session.accord.close(info.conn)?;
                report.failed(&info, &error);
            } else {
                accepted.insert(info.conn);
            }
        }
    }
    Ok(done)
}
