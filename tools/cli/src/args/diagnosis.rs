// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The command lines of `resolve`, `show`, `monitor` and `doctor`.

use super::{number, seconds};
use clap::{Args, ValueEnum};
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
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Part {
    #[value(alias = "devices")]
    Ports,
    Gids,
    Endpoints,
    Connections,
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
    /// Seconds to wait for each port's answer
    #[arg(long, value_name = "S", default_value = "10", value_parser = seconds)]
    pub deadline: Duration,
}
