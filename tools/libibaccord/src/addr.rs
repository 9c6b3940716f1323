// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Addresses, as people type them.

use crate::error::{Error, ErrorKind, Result};
use crate::limit;
use accord_abi::uapi::ib_accord_addr;
use accord_abi::Cause;
use std::ffi::{CStr, CString};
use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;

/// The address of an RDMA port, in network byte order.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub struct Gid(pub [u8; 16]);

impl fmt::Display for Gid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ipv6Addr::from(self.0).fmt(f)
    }
}

/// An address without its port.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Host {
    /// The wildcard: `*`, `0.0.0.0` or `::`. It covers both IP versions, and GIDs.
    Any,
    /// `192.0.2.1`, `2001:db8::1`, `[2001:db8::1]` or `fe80::1%eth0`.
    Ip {
        /// The address.
        addr: IpAddr,
        /// The index of an interface, or 0.
        zone: u32,
    },
    /// An InfiniBand port: `gid:fe80::1`, or with a P_Key, `gid:fe80::1%0x8001`.
    Gid {
        /// The port's GID.
        gid: Gid,
        /// The partition; 0 is the default one.
        pkey: u16,
    },
}

impl Host {
    /// The IP address, if it is one.
    pub fn ip(self) -> Option<IpAddr> {
        match self {
            Self::Ip { addr, .. } => Some(addr),
            Self::Any | Self::Gid { .. } => None,
        }
    }

    /// Every address that `text` stands for, best first, and at least one.
    ///
    /// A host name goes to the system's resolver, which may block.
    pub fn lookup(text: &str) -> Result<Vec<Self>> {
        lookup(text.trim()).map_err(|why| bad_address(text, &why))
    }
}

impl Error {
    /// For the failure of a call or a connection that names these addresses.
    pub(crate) fn involving(self, hosts: impl IntoIterator<Item = Host>) -> Self {
        use Cause::*;

        let mut ips = hosts.into_iter().filter_map(Host::ip);
        match self.cause() {
            Some(NoRoute | NotLocal | NoDevice | NoGid) if ips.any(|ip| ip.is_loopback()) => self
                .with_cure(
                    "a loopback address has no RDMA device, so use the address of an RDMA \
                     interface, which also reaches this host; `rdma link` lists those",
                ),
            _ => self,
        }
    }
}

fn bad_address(text: &str, why: &str) -> Error {
    Error::new(ErrorKind::Address, format!("bad address {text:?}: {why}"))
}

fn unbracket(text: &str) -> &str {
    let inner = text.strip_prefix('[').and_then(|t| t.strip_suffix(']'));
    inner.unwrap_or(text)
}

fn split_zone(text: &str) -> (&str, Option<&str>) {
    match unbracket(text).split_once('%') {
        Some((addr, zone)) => (unbracket(addr), Some(zone)),
        None => (unbracket(text), None),
    }
}

fn strip_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (head, rest) = text.split_at_checked(prefix.len())?;
    head.eq_ignore_ascii_case(prefix).then_some(rest)
}

fn lookup(text: &str) -> Result<Vec<Host>, String> {
    if let Some(gid) = strip_prefix(unbracket(text), "gid:") {
        return Ok(vec![parse_gid(gid)?]);
    }
    let (name, zone) = split_zone(text);
    if let Ok(addr) = name.parse() {
        return Ok(vec![ip(addr, zone.map_or(Ok(0), zone_index)?)]);
    }
    if text == "*" {
        return Ok(vec![Host::Any]);
    }
    if text.parse::<SocketAddr>().is_ok() || name.matches(':').count() == 1 {
        return Err("it seems to end in a port, which is given separately here".into());
    }
    // The resolver would read "10.1" as 10.0.0.1, and "010.0.0.1" as 8.0.0.1.
    let numeric = name.bytes().all(|c| c.is_ascii_digit() || c == b'.');
    if numeric || zone.is_some() || name.contains([':', '[', ']', '/', ' ']) {
        return Err(
            "expected a host name, or an address such as 192.0.2.1, 2001:db8::1, \
                    fe80::1%eth0 or gid:fe80::1"
                .into(),
        );
    }
    let found = (name, 0).to_socket_addrs();
    let found = found
        .map_err(|error| unless_short(format!("{error}; check the name, or give an address")))?;
    let hosts: Vec<_> = found.map(|addr| Addr::from(addr).host).collect();
    if hosts.is_empty() {
        return Err("the name has no IP address".into());
    }
    Ok(hosts)
}

/// The C library reports a name as unknown if it could open no file or socket to look for it.
fn unless_short(why: String) -> String {
    limit::check_files(1).map_or_else(|error| Error::from(error).to_string(), |()| why)
}

fn parse_gid(text: &str) -> Result<Host, String> {
    let (gid, pkey) = split_zone(text);
    let gid: Ipv6Addr = gid
        .parse()
        .map_err(|_| "a GID is written as an IPv6 address is, such as gid:fe80::2:c903:0:1")?;
    let pkey = pkey.map_or(Ok(0), |pkey| {
        u16::from_str_radix(strip_prefix(pkey, "0x").unwrap_or(pkey), 16)
    });
    Ok(Host::Gid {
        gid: Gid(gid.octets()),
        pkey: pkey.map_err(|_| "a P_Key is up to four hexadecimal digits, such as %0x8001")?,
    })
}

fn ip(addr: IpAddr, zone: u32) -> Host {
    match addr.to_canonical() {
        addr if addr.is_unspecified() => Host::Any,
        addr => Host::Ip { addr, zone },
    }
}

fn zone_index(zone: &str) -> Result<u32, String> {
    let name = CString::new(zone).unwrap_or_default();
    // SAFETY: `name` ends in a NUL.
    match unsafe { libc::if_nametoindex(name.as_ptr()) } {
        0 => zone.parse().ok().filter(|&i| interface_name(i).is_some()),
        index => Some(index),
    }
    .ok_or_else(|| {
        unless_short(format!(
            "there is no interface {zone:?}; `ip link` lists them"
        ))
    })
}

/// The index of the interface with this name or number, in this network namespace.
pub fn interface_index(name: &str) -> Result<u32> {
    zone_index(name.trim()).map_err(|why| Error::new(ErrorKind::Address, why))
}

/// The name of the interface with this index, in this network namespace.
pub fn interface_name(index: u32) -> Option<String> {
    let mut name = [0u8; libc::IF_NAMESIZE];
    // SAFETY: The call writes at most `IF_NAMESIZE` bytes.
    if unsafe { libc::if_indextoname(index, name.as_mut_ptr().cast()) }.is_null() {
        return None;
    }
    let name = CStr::from_bytes_until_nul(&name).ok()?;
    Some(name.to_string_lossy().into_owned())
}

impl From<IpAddr> for Host {
    fn from(addr: IpAddr) -> Self {
        ip(addr, 0)
    }
}

/// Gives the first result of [`Host::lookup`].
impl FromStr for Host {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self::lookup(text)?[0])
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Any => write!(f, "*"),
            Self::Ip { addr, zone: 0 } => write!(f, "{addr}"),
            Self::Ip { addr, zone } => match interface_name(zone) {
                Some(name) => write!(f, "{addr}%{name}"),
                None => write!(f, "{addr}%{zone}"),
            },
            Self::Gid { gid, pkey: 0 } => write!(f, "gid:{gid}"),
            Self::Gid { gid, pkey } => write!(f, "gid:{gid}%{pkey:#06x}"),
        }
    }
}

/// An address and a port: `node1:7000`, `[2001:db8::1]:7000`, `[gid:fe80::1]:7000`.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Addr {
    /// The address.
    pub host: Host,
    /// A 16-bit port, or a UD QPN in the RFC 4755 profiles.
    pub port: u32,
}

impl Addr {
    /// `port` at `host`.
    pub fn new(host: Host, port: u32) -> Self {
        Self { host, port }
    }

    /// `port` at the wildcard.
    pub fn any(port: u32) -> Self {
        Self::new(Host::Any, port)
    }

    /// A family of a later release becomes the wildcard.
    pub(crate) fn from_raw(raw: ib_accord_addr) -> Self {
        raw.try_into().unwrap_or(Self::any(raw.port))
    }

    /// As the ABI has it.
    pub fn to_raw(self) -> ib_accord_addr {
        let host = match self.host {
            Host::Any => accord_abi::Host::Any,
            Host::Ip { addr, zone } => accord_abi::Host::Ip { addr, zone },
            Host::Gid { gid, pkey } => accord_abi::Host::Gid { gid: gid.0, pkey },
        };
        let port = self.port;
        accord_abi::Addr { host, port }.into()
    }
}

impl TryFrom<ib_accord_addr> for Addr {
    type Error = Error;

    fn try_from(raw: ib_accord_addr) -> Result<Self> {
        let addr = accord_abi::Addr::try_from(raw);
        let host = match addr
            .map_err(|e| Error::from(e).context("bad address"))?
            .host
        {
            accord_abi::Host::Ip { addr, zone } => Host::Ip { addr, zone },
            accord_abi::Host::Gid { gid, pkey } => Host::Gid {
                gid: Gid(gid),
                pkey,
            },
            accord_abi::Host::Any => Host::Any,
        };
        Ok(Self::new(host, raw.port))
    }
}

impl From<SocketAddr> for Addr {
    fn from(addr: SocketAddr) -> Self {
        let zone = match addr {
            SocketAddr::V4(_) => 0,
            SocketAddr::V6(addr) => addr.scope_id(),
        };
        Self::new(ip(addr.ip(), zone), addr.port().into())
    }
}

impl FromStr for Addr {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.trim().rsplit_once(':');
        let Some((host, Ok(port))) = parts.map(|(host, port)| (host, port.parse())) else {
            return Err(bad_address(text, "expected HOST:PORT"));
        };
        if host.contains(':') && !host.contains(']') {
            let why = "its last group could be the port or not; write [ADDRESS]:PORT";
            return Err(bad_address(text, why));
        }
        Ok(Self::new(host.parse()?, port))
    }
}

impl fmt::Display for Addr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.to_string() {
            host if host.contains(':') => write!(f, "[{host}]:{}", self.port),
            host => write!(f, "{host}:{}", self.port),
        }
    }
}
