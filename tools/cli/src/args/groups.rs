// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The command lines of `join` and `send`.

use super::{number, seconds};
use clap::{value_parser, Args, ValueEnum};
use ibaccord::{interface_index, Join, Result, Terms};
use std::{ffi::OsString, time::Duration};

#[derive(Args)]
pub struct JoinArgs {
    /// An IPv4 or IPv6 group, or on InfiniBand gid:MGID
    #[arg(value_name = "GROUP", required = true)]
    pub groups: Vec<String>,
    #[command(flatten)]
    pub common: GroupArgs,
    /// Be a member, but attach no QP
    #[arg(long)]
    pub no_attach: bool,
    /// Join only as a sender
    #[arg(long)]
    pub send_only: bool,
    /// When IPoIB receives the group too
    #[arg(
        long,
        value_name = "MODE",
        default_value = "bypass",
        ignore_case = true
    )]
    pub ipoib: Mode,
    /// Send no IGMP or MLD
    #[arg(long)]
    pub no_announce: bool,
    /// Announce interest in this sender only; may be repeated
    #[arg(long, value_name = "ADDR")]
    pub source: Vec<String>,
    /// Wait for N datagrams
    #[arg(long, value_name = "N")]
    pub count: Option<u64>,
    /// Keep the membership for S seconds [default: until --count is reached, or for ever]
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub hold: Option<Duration>,
}

#[derive(Args)]
pub struct SendArgs {
    /// An IPv4 or IPv6 group, or on InfiniBand gid:MGID
    pub group: String,
    #[command(flatten)]
    pub common: GroupArgs,
    /// How many datagrams
    #[arg(long, value_name = "N", default_value = "1")]
    pub count: u64,
    /// What each says [default: "datagram" and its number, from 1]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub data: Option<OsString>,
    /// Pad it with dots, or cut it, to this size
    #[arg(long, value_name = "BYTES", value_parser = value_parser!(u16).range(..=4096))]
    pub size: Option<u16>,
    /// Seconds from one to the next
    #[arg(long, value_name = "S", default_value = "0", value_parser = seconds)]
    pub interval: Duration,
    /// The UDP port, for an IP group on InfiniBand
    #[arg(long, value_name = "P", default_value = "7000", value_parser = number::<u16>)]
    pub port: u16,
    /// Its TTL or hop limit
    #[arg(long, value_name = "N", default_value = "1", value_parser = value_parser!(u8).range(1..))]
    pub ttl: u8,
    /// Leave the IP and UDP headers out, so that only QPs can read it
    #[arg(long, conflicts_with_all = ["port", "ttl"])]
    pub raw: bool,
}

#[derive(Args)]
pub struct GroupArgs {
    /// The IPoIB or Ethernet interface [default: the group's zone, or by the route]
    #[arg(long, value_name = "IF")]
    pub dev: Option<String>,
    /// Take the MGID and Q_Key of librdmacm's RDMA_PS_UDP, as mckey does by default
    #[arg(long)]
    pub rdma_udp: bool,
    /// The Q_Key that a new group gets, and an existing one must have
    #[arg(long, value_name = "K", value_parser = number::<u32>)]
    pub qkey: Option<u32>,
    /// The type of service of what is sent [default: on RoCE, rdma_cm's default_roce_tos]
    #[arg(long, value_name = "N", value_parser = number::<u8>)]
    pub tos: Option<u8>,
    /// Seconds to wait for the join
    #[arg(long, value_name = "S", default_value = "60", value_parser = seconds)]
    pub deadline: Duration,
}

impl GroupArgs {
    pub fn options(&self) -> Result<Join> {
        Ok(Join {
            interface: self.dev.as_deref().map(interface_index).transpose()?,
            rdma_udp: self.rdma_udp,
            qkey: self.qkey,
            tos: self.tos,
            deadline: Some(self.deadline),
            ..Join::default()
        })
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Mode {
    /// Always
    Share,
    /// While an ordinary socket is a member
    Bypass,
    /// Never; needs CAP_NET_ADMIN
    Exclusive,
}

impl From<Mode> for Terms {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Share => Self::Share,
            Mode::Bypass => Self::Bypass,
            Mode::Exclusive => Self::Exclusive,
        }
    }
}
