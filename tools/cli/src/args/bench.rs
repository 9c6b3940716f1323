// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The command line of `bench`.

use super::{number, seconds};
use clap::{value_parser, ArgGroup, Args};
use std::time::Duration;

#[derive(Args)]
#[command(group(ArgGroup::new("side").required(true).args(["addr", "listen"])))]
pub struct BenchArgs {
    /// The host that runs `bench --listen`
    #[arg(requires = "connections")]
    pub addr: Option<String>,
    /// Be the server, for one client
    #[arg(long)]
    pub listen: bool,
    /// The server's port
    #[arg(long, value_name = "P", value_parser = number::<u32>)]
    pub port: u32,
    /// How many pairs of QPs to connect; the server's default is the client's number
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=4_000_000))]
    pub connections: Option<u32>,
    /// Use QP numbers with no QPs behind them
    #[arg(long)]
    pub no_qp: bool,
    /// QPs in each exchange, up to 16; the client's number counts
    #[arg(long, value_name = "K", default_value = "1", value_parser = value_parser!(u8).range(1..=16))]
    pub lanes: u8,
    /// Exchanges under way at once
    #[arg(long, value_name = "N", default_value = "128", value_parser = value_parser!(u16).range(1..))]
    pub window: u16,
    /// Threads that issue this side's QP commands side by side, up to 256
    #[arg(long, value_name = "N", default_value = "0", conflicts_with = "no_qp", value_parser = value_parser!(u16).range(..=256))]
    pub workers: u16,
    /// Seconds to wait for the server, and for each step after that
    #[arg(long, value_name = "S", default_value = "60", value_parser = seconds)]
    pub deadline: Duration,
    /// Have the client keep the connections for S seconds
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub hold: Option<Duration>,
}
