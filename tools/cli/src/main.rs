// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The `ibaccord` command. `Documentation/cli.md` is its manual.

#![forbid(unsafe_code)]

mod args;
mod bench;
mod connect;
mod doctor;
mod filter;
mod history;
mod join;
mod listen;
mod manual;
mod member;
mod metrics;
mod monitor;
mod peer;
mod ping;
mod report;
mod resolve;
mod run;
mod send;
mod session;
mod show;
mod wait;

use args::{Cli, Command};
use clap::Parser;
use ibaccord::Profile;
use report::Report;
use std::process::ExitCode;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let report = Report {
        json: cli.json,
        verbose: cli.verbose,
        profile: match &cli.command {
            Command::Connect(args) => args.common.wire.into(),
            Command::Listen(args) => args.common.wire.into(),
            _ => Profile::Native,
        },
    };
    let done = match &cli.command {
        Command::Run(args) => return run::run(args, report),
        Command::Connect(args) => connect::run(args, report),
        Command::Listen(args) => listen::run(args, report),
        Command::Join(args) => join::run(args, report),
        Command::Send(args) => send::run(args, report),
        Command::Resolve(args) => resolve::run(args, report),
        Command::Show(args) => show::run(args, report),
        Command::History(args) => history::run(args, report),
        Command::Metrics => metrics::run(report),
        Command::Monitor(args) => monitor::run(args, report),
        Command::Doctor(args) => doctor::run(args, report),
        Command::Bench(args) => bench::run(args, report),
        Command::Completions { shell } => manual::completions(*shell),
        Command::ManPages { dir } => manual::man_pages(dir),
    };
    match done.inspect_err(|error| report.error(error)) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) | Err(_) => ExitCode::FAILURE,
    }
}
