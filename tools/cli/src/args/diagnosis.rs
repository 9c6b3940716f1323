// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The command lines of `resolve`, `show` and `monitor`.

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
    /// The type of service [default: 0]
    #[arg(long, value_name = "N", value_parser = number::<u8>)]
    pub tos: Option<u8>,
    /// Take a RoCE v1 GID
    #[arg(long)]
    pub roce_v1: bool,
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
