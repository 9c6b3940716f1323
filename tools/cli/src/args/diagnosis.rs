// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The command lines of `resolve`, `show`, `history`, `monitor` and `doctor`.

use super::{number, seconds};
use crate::report::name;
use clap::{Args, ValueEnum};
use ibaccord::{Cause, State};
use std::fmt::Debug;
use std::time::Duration;

#[derive(Args)]
pub struct ResolveArgs {
    /// A host name, an IP address (fe80::1%eth0 if link-local), or gid:GID[%PKEY]
    #[arg(value_name = "ADDR", required = true)]
    pub addrs: Vec<String>,
    /// Our address [default: by the route]
    #[arg(long, value_name = "ADDR")]
    pub from: Option<String>,
    /// The type of service [default: on RoCE, rdma_cm's default_roce_tos]
    #[arg(long, value_name = "N", value_parser = number::<u8>)]
    pub tos: Option<u8>,
    /// Take a RoCE v1 GID [default: by rdma_cm's default_roce_mode]
    #[arg(long)]
    pub roce_v1: bool,
    /// Take a RoCE v2 GID
    #[arg(long, conflicts_with = "roce_v1")]
    pub roce_v2: bool,
    /// Ask the subnet administrator even if the module knows the path
    #[arg(long)]
    pub fresh: bool,
    /// Seconds to wait for the neighbour and the subnet administrator
    #[arg(long, value_name = "S", default_value = "60", value_parser = seconds)]
    pub deadline: Duration,
    /// Watch for S seconds, and resolve again after each change
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub hold: Option<Duration>,
}

#[derive(Args)]
pub struct ShowArgs {
    /// What to list [default: all]
    #[arg(value_name = "WHAT", ignore_case = true)]
    pub parts: Vec<Part>,
    #[command(flatten)]
    pub filter: FilterArgs,
    /// Only objects in one of these states, such as up or requesting
    #[arg(long, value_name = "STATE,...", value_delimiter = ',', value_parser = state, help_heading = FILTERS)]
    pub state: Vec<State>,
}

const FILTERS: &str = "Filters";

#[derive(Args)]
pub struct FilterArgs {
    /// Only those with this peer or group
    #[arg(long, value_name = "ADDR[:PORT]", help_heading = FILTERS)]
    pub peer: Option<String>,
    /// Only those of the process with this id or name
    #[arg(long, value_name = "PID|NAME", visible_alias = "pid", help_heading = FILTERS)]
    pub process: Option<String>,
    /// Only those with one of these causes or obstacles, such as peer_lost
    #[arg(long, value_name = "CAUSE,...", value_delimiter = ',', value_parser = cause, help_heading = FILTERS)]
    pub cause: Vec<Cause>,
    /// Only those that are at most this old: seconds, or such as 10m, 8h or 2d
    #[arg(long, value_name = "AGE", visible_alias = "age", value_parser = age, help_heading = FILTERS)]
    pub since: Option<Duration>,
}

#[derive(Args)]
pub struct HistoryArgs {
    #[command(flatten)]
    pub filter: FilterArgs,
}

/// The one of `all` that has this name in the output, in either case and with any word separator.
fn named<T: Copy + Debug>(text: &str, all: &[T]) -> Result<T, String> {
    let wanted = text.trim().to_lowercase().replace(['-', ' '], "_");
    all.iter()
        .copied()
        .find(|it| name(it) == wanted)
        .ok_or_else(|| {
            let names: Vec<_> = all.iter().map(name).collect();
            format!("expected one of {}", names.join(", "))
        })
}

fn cause(text: &str) -> Result<Cause, String> {
    // Those before it are of bad arguments, and no object has them.
    named(
        text,
        &Cause::ALL[Cause::ALL.partition_point(|&it| it < Cause::NoMemory)..],
    )
}

fn state(text: &str) -> Result<State, String> {
    named(text, State::ALL)
}

fn age(text: &str) -> Result<Duration, humantime::DurationError> {
    seconds(text).or_else(|_| humantime::parse_duration(text))
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Part {
    #[value(alias = "devices")]
    Ports,
    Gids,
    Endpoints,
    Connections,
    Peers,
    Groups,
    Routes,
    Counters,
}

#[derive(Args)]
pub struct MonitorArgs {
    /// Exit after N changes
    #[arg(long, value_name = "N")]
    pub count: Option<u64>,
    /// Exit after S seconds
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub hold: Option<Duration>,
}

#[derive(Args)]
pub struct DoctorArgs {
    /// A peer to check the way to. With the port of `ibaccord listen` there, full-sized packets are tried too
    #[arg(value_name = "ADDR[:PORT]")]
    pub peer: Option<String>,
    /// That port
    #[arg(long, value_name = "P", value_parser = number::<u32>, requires = "peer")]
    pub port: Option<u32>,
    /// Seconds to wait for each answer
    #[arg(long, value_name = "S", default_value = "10", value_parser = seconds)]
    pub deadline: Duration,
}
