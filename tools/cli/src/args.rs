// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The command line.

mod bench;
mod diagnosis;
mod groups;

pub use bench::BenchArgs;
pub use diagnosis::{
    DoctorArgs, FilterArgs, HistoryArgs, MonitorArgs, Part, ResolveArgs, ShowArgs,
};
pub use groups::{JoinArgs, SendArgs};

use crate::ping::{MAX_SIZE, MIN_SIZE};
use clap::{value_parser, Args, Parser, Subcommand, ValueEnum, ValueHint};
use ibaccord::Profile;
use std::{ffi::OsString, path::PathBuf, time::Duration};

/// Try and diagnose RDMA connections, multicast groups and routes.
#[derive(Parser)]
#[command(name = "ibaccord", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object a line
    #[arg(long, global = true, help_heading = "Output")]
    pub json: bool,
    /// Show each step of the exchange
    #[arg(long, short, global = true, help_heading = "Output")]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a librdmacm program, unchanged, on ib_accord
    Run(RunArgs),
    /// Connect to a peer that listens, or that connects to us
    Connect(ConnectArgs),
    /// Accept connections, and echo what they send
    Listen(ListenArgs),
    /// Join multicast groups, and print what comes
    Join(JoinArgs),
    /// Send datagrams to a multicast group
    Send(SendArgs),
    /// Show the way to an address, step by step
    Resolve(ResolveArgs),
    /// List ports, GIDs, endpoints, connections, peers, groups, routes and counters
    Show(ShowArgs),
    /// List the latest endings and failures
    History(HistoryArgs),
    /// Print counters, gauges and histograms in Prometheus' text format
    Metrics,
    /// Follow the changes of endpoints, connections, groups and routes
    Monitor(MonitorArgs),
    /// Check this host and the way to a peer, and say what to fix
    Doctor(DoctorArgs),
    /// Time the set-up of many connections
    Bench(BenchArgs),
    /// Print a shell's completion script
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write the man pages to a directory
    #[command(hide = true)]
    ManPages { dir: PathBuf },
}

#[derive(Args)]
pub struct RunArgs {
    /// Fail what ib_accord cannot carry, in place of leaving it to rdma_cm
    #[arg(long)]
    pub strict: bool,
    /// Have a connect outlast a server that has not started yet
    #[arg(long)]
    pub wait: bool,
    /// Seconds for which a peer's host may be silent, or 0 for ever [default: 60]
    #[arg(long, value_name = "S", value_parser = keepalive)]
    pub keepalive: Option<Duration>,
    /// The program, and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct ConnectArgs {
    /// A host name, an IP address (fe80::1%eth0 if link-local), or gid:GID[%PKEY]
    pub addr: String,
    /// The peer's port, or its UD QPN on the RFC 4755 wires
    #[arg(long, value_name = "P", value_parser = number::<u32>)]
    pub port: u32,
    /// Our port, or 0 for any [default: the same as the peer's]
    #[arg(long, value_name = "P", value_parser = number::<u32>)]
    pub local_port: Option<u32>,
    /// Keeps several connections between one pair apart; both sides give the same
    #[arg(long, value_name = "K", default_value = "0", value_parser = number::<u64>)]
    pub key: u64,
    /// QPs in the connection, up to 16
    #[arg(long, value_name = "N", default_value = "1", value_parser = value_parser!(u8).range(1..=16))]
    pub lanes: u8,
    /// Fail at once if the peer is not there yet
    #[arg(long)]
    pub no_wait: bool,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub tuning: Tuning,
}

#[derive(Args)]
pub struct ListenArgs {
    /// Our port, or 0 for any; our UD QPN on the RFC 4755 wires
    #[arg(long, value_name = "P", value_parser = number::<u32>)]
    pub port: u32,
    /// Refuse each request, with this private data
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with_all = ["data", "ping", "hold"])]
    pub reject: Option<OsString>,
    /// Exit when N connections have ended or been refused [default: never]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub count: Option<u64>,
    /// Requests that may wait [default: 1024]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub backlog: Option<u32>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Common {
    /// Our address [default: any]
    #[arg(long, value_name = "ADDR")]
    pub from: Option<String>,
    /// The wire profile
    #[arg(
        long,
        value_name = "PROFILE",
        default_value = "native",
        ignore_case = true
    )]
    pub wire: Wire,
    /// Private data for the peer
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub data: Option<OsString>,
    /// Seconds to wait for the connection, and for each echo
    #[arg(long, value_name = "S", default_value = "60", value_parser = seconds)]
    pub deadline: Duration,
    /// Seconds for which the peer's host may be silent, or 0 for ever [default: 60]
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub keepalive: Option<Duration>,
    /// Send N messages, and check their echoes
    #[arg(long, value_name = "N")]
    pub ping: Option<u32>,
    /// The size of each
    #[arg(long, value_name = "BYTES", default_value_t = MIN_SIZE, requires = "ping",
          value_parser = value_parser!(u16).range(i64::from(MIN_SIZE)..=i64::from(MAX_SIZE)))]
    pub size: u16,
    /// Take any message as a ping's answer, for peers that do not echo
    #[arg(long, requires = "ping")]
    pub any_reply: bool,
    /// Keep the connection for S seconds
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub hold: Option<Duration>,
    /// Without --ping, do not send the one message that finds out whether the peer pings
    #[arg(long)]
    pub no_greeting: bool,
    /// Receive through a shared receive queue
    #[arg(long, help_heading = "Tuning")]
    pub srq: bool,
    /// Reads that the peer may have outstanding [default: the device's limit]
    #[arg(long, value_name = "N", help_heading = "Tuning")]
    pub responder_resources: Option<u8>,
    /// Reads that we may [default: the device's limit]
    #[arg(long, value_name = "N", help_heading = "Tuning")]
    pub initiator_depth: Option<u8>,
    /// How often the peer repeats a send that found no receive; 7 is for ever [default: 7]
    #[arg(long, value_name = "N", help_heading = "Tuning", value_parser = value_parser!(u8).range(..=7))]
    pub rnr_retry_count: Option<u8>,
    /// How long it pauses before that: a code from 1 (0.01 ms) to 31 (492 ms), or 0 (655 ms) [default: 18]
    #[arg(long, value_name = "N", help_heading = "Tuning", value_parser = value_parser!(u8).range(..=31))]
    pub min_rnr_timer: Option<u8>,
    /// The receive MTU to announce on the RFC 4755 wires [default: 2048]
    #[arg(long, value_name = "BYTES", help_heading = "Tuning")]
    pub recv_mtu: Option<u32>,
}

/// What only the asking side chooses. The module checks the ranges.
#[derive(Args)]
#[command(next_help_heading = "Tuning")]
pub struct Tuning {
    /// Repeat a CM message after 4.096 µs × 2^N, 8 to 24 [default: 19]
    #[arg(long, value_name = "N")]
    pub cm_timeout: Option<u8>,
    /// How often, 1 to 15 [default: 15]
    #[arg(long, value_name = "N")]
    pub cm_retries: Option<u8>,
    /// Repeat a data packet after 4.096 µs × 2^N, 1 to 31 [default: by the path]
    #[arg(long, value_name = "N")]
    pub ack_timeout: Option<u8>,
    /// How often, 0 to 7 [default: 7]
    #[arg(long, value_name = "N")]
    pub retry_count: Option<u8>,
    /// The type of service [default: on RoCE, rdma_cm's default_roce_tos]
    #[arg(long, value_name = "N", value_parser = number::<u8>)]
    pub tos: Option<u8>,
    /// The flow label, 20 bits [default: on RoCE, each QP has its own]
    #[arg(long, value_name = "N", value_parser = number::<u32>)]
    pub flow_label: Option<u32>,
    /// At most this path MTU: 256, 512, 1024, 2048 or 4096
    #[arg(long, value_name = "BYTES")]
    pub mtu: Option<u16>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Wire {
    Native,
    Rfc4755,
    Rfc4755Linux,
    RdmaCm,
}

impl From<Wire> for Profile {
    fn from(wire: Wire) -> Self {
        match wire {
            Wire::Native => Self::Native,
            Wire::Rfc4755 => Self::Rfc4755,
            Wire::Rfc4755Linux => Self::Rfc4755Linux,
            Wire::RdmaCm => Self::RdmaCm,
        }
    }
}

fn number<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let number = match text.to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    let bits = 8 * size_of::<T>();
    let number = number.ok().and_then(|number| number.try_into().ok());
    number.ok_or_else(|| format!("expected a number of up to {bits} bits, decimal or after 0x"))
}

fn keepalive(text: &str) -> Result<Duration, &'static str> {
    let span = Some(seconds(text)?).filter(|it| it.as_millis() < u32::MAX.into());
    span.ok_or("expected at most 49 days, or 0 for ever")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|s| (0.0..=1e9).contains(s));
    let duration = seconds.map(Duration::from_secs_f64);
    duration.ok_or("expected a number of seconds, such as 5 or 0.5")
}
