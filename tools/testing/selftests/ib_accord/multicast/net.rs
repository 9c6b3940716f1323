// SPDX-License-Identifier: GPL-2.0

//! The nodes' interfaces, and ordinary sockets on them.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsRawFd, FromRawFd};
use std::process::{self, Command};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    V4,
    V6,
}

pub const FAMILIES: [Family; 2] = [Family::V4, Family::V6];

impl Family {
    pub fn of(address: IpAddr) -> Self {
        FAMILIES[usize::from(address.is_ipv6())]
    }

    /// A group that is new to the fabric, so that nothing remembers it from an earlier case.
    pub fn new_group(self) -> IpAddr {
        static USED: AtomicU16 = AtomicU16::new(0);
        let number = ((process::id() % 0x2000) << 11) | u32::from(USED.fetch_add(1, Relaxed));
        match self {
            Self::V4 => Ipv4Addr::from((239 << 24) | number).into(),
            Self::V6 => Ipv6Addr::from((0xff05 << 112) | (1 << 64) | u128::from(number)).into(),
        }
    }
}

pub fn is_ib() -> bool {
    std::env::var("LAB_FABRIC").is_ok_and(|fabric| fabric == "ib")
}

#[track_caller]
fn checked(result: libc::c_int) -> libc::c_int {
    assert!(result >= 0, "{}", io::Error::last_os_error());
    result
}

/// Moves this thread, and the processes that it will start, to a node.
pub fn enter(node: u8) {
    let namespace = File::open(format!("/run/netns/node{node}")).unwrap();
    // SAFETY: The call takes no pointer.
    checked(unsafe { libc::setns(namespace.as_raw_fd(), libc::CLONE_NEWNET) });
}

/// Runs a command, whose words have no spaces, and gives its output.
#[track_caller]
pub fn run(line: &str) -> String {
    let words: Vec<_> = line.split(' ').collect();
    let output = Command::new(words[0]).args(&words[1..]).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// An interface of a node.
#[derive(Clone, Debug)]
pub struct Link {
    pub node: u8,
    pub name: String,
    pub index: u32,
    pub pkey: u16,
    /// The number of the device that it sends through.
    pub hca: u8,
}

impl Link {
    /// One in the default partition.
    pub fn named(node: u8, name: &str) -> Self {
        enter(node);
        let text = CString::new(name).unwrap();
        // SAFETY: The string is terminated.
        let index = unsafe { libc::if_nametoindex(text.as_ptr()) };
        assert_ne!(index, 0, "node {node} has no {name}");
        Self {
            node,
            name: name.into(),
            index,
            pkey: 0xffff,
            hca: node,
        }
    }

    /// The one that the lab made.
    pub fn main(node: u8) -> Self {
        let kind = if is_ib() { "ib" } else { "eth" };
        Self::named(node, &format!("{kind}{node}"))
    }

    /// The P_Key child, or the stacked interface, that multicast.sh made.
    pub fn child(node: u8) -> Self {
        let (pkey, rest) = (0x8005, Self::named(node, "child"));
        Self { pkey, ..rest }
    }

    pub fn address(&self, family: Family) -> IpAddr {
        let prefix = match (family, self.pkey) {
            (Family::V4, 0xffff) => "192.0.2.",
            (Family::V4, _) => "198.51.100.",
            (Family::V6, 0xffff) => "2001:db8::",
            (Family::V6, _) => "2001:db8:5::",
        };
        format!("{prefix}{}", self.node).parse().unwrap()
    }

    /// The words of each line that names this interface, in one of its node's files in procfs.
    pub fn listed_in(&self, file: &str) -> Vec<Vec<String>> {
        enter(self.node);
        let text = fs::read_to_string(format!("/proc/thread-self/net/{file}")).unwrap();
        let words = |line: &str| line.split_whitespace().map(String::from).collect();
        let is_ours = |word: &String| word.trim_end_matches(':') == self.name;
        let lines = text.lines().map(words);
        lines
            .filter(|words: &Vec<_>| words.iter().any(is_ours))
            .collect()
    }

    pub fn link_local(&self) -> Ipv6Addr {
        let lines = self.listed_in("if_inet6");
        let words = lines.iter().find(|words| words[0].starts_with("fe80"));
        u128::from_str_radix(&words.unwrap()[0], 16).unwrap().into()
    }

    pub fn packets_received(&self) -> u64 {
        self.listed_in("dev")[0][2].parse().unwrap()
    }

    /// `ip link set`, with these words.
    #[track_caller]
    pub fn set(&self, words: &str) {
        enter(self.node);
        run(&format!("ip link set {} {words}", self.name));
    }
}

/// A socket that never blocks, and sends and receives on one interface.
pub struct Socket {
    pub inner: UdpSocket,
    link: Link,
}

impl Socket {
    /// A UDP socket on a free port. Like any such, it gets the datagrams to its port of every
    /// group that the interface receives, whether or not it is the member.
    pub fn udp(link: &Link, family: Family) -> Self {
        enter(link.node);
        let any = if family == Family::V4 {
            "0.0.0.0:0"
        } else {
            "[::]:0"
        };
        Self::new(UdpSocket::bind(any).unwrap(), link)
    }

    /// A raw socket for IGMP, or for ICMPv6.
    pub fn raw(link: &Link, family: Family) -> Self {
        match family {
            Family::V4 => Self::open_raw(link, libc::AF_INET, libc::IPPROTO_IGMP),
            Family::V6 => Self::open_raw(link, libc::AF_INET6, libc::IPPROTO_ICMPV6),
        }
    }

    /// One that gets a copy of each UDP datagram, with its IPv4 header.
    pub fn raw_udp(link: &Link) -> Self {
        Self::open_raw(link, libc::AF_INET, libc::IPPROTO_UDP)
    }

    fn open_raw(link: &Link, domain: libc::c_int, protocol: libc::c_int) -> Self {
        enter(link.node);
        // SAFETY: The call takes no pointer, and the new descriptor has no other owner.
        let inner = unsafe {
            let kind = libc::SOCK_RAW | libc::SOCK_CLOEXEC;
            UdpSocket::from_raw_fd(checked(libc::socket(domain, kind, protocol)))
        };
        Self::new(inner, link)
    }

    /// A netlink socket that gets what `ip monitor link` shows.
    pub fn link_news(link: &Link) -> Self {
        enter(link.node);
        // SAFETY: The new descriptor has no other owner. All zeros are an address, of `len` bytes.
        let inner = unsafe {
            let kind = libc::SOCK_RAW | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
            let fd = checked(libc::socket(libc::AF_NETLINK, kind, libc::NETLINK_ROUTE));
            let mut address: libc::sockaddr_nl = std::mem::zeroed();
            (address.nl_family, address.nl_groups) =
                (libc::AF_NETLINK as _, libc::RTMGRP_LINK as _);
            let len = size_of_val(&address) as _;
            checked(libc::bind(fd, (&raw const address).cast(), len));
            UdpSocket::from_raw_fd(fd)
        };
        let link = link.clone();
        Self { inner, link }
    }

    fn new(inner: UdpSocket, link: &Link) -> Self {
        inner.set_nonblocking(true).unwrap();
        let link = link.clone();
        let socket = Self { inner, link };
        let name = socket.link.name.as_bytes();
        socket.set(libc::SOL_SOCKET, libc::SO_BINDTODEVICE, name);
        socket
    }

    #[track_caller]
    pub fn set(&self, level: libc::c_int, option: libc::c_int, value: &[u8]) {
        let (fd, len) = (self.inner.as_raw_fd(), value.len() as _);
        // SAFETY: `value` has `len` bytes.
        checked(unsafe { libc::setsockopt(fd, level, option, value.as_ptr().cast(), len) });
    }

    pub fn bind_link_local(&self) {
        let address = libc::sockaddr_in6 {
            sin6_family: libc::AF_INET6 as _,
            sin6_port: 0,
            sin6_flowinfo: 0,
            sin6_addr: libc::in6_addr {
                s6_addr: self.link.link_local().octets(),
            },
            sin6_scope_id: self.link.index,
        };
        let (fd, len) = (self.inner.as_raw_fd(), size_of_val(&address) as _);
        // SAFETY: `address` has `len` bytes.
        checked(unsafe { libc::bind(fd, (&raw const address).cast(), len) });
    }

    /// Joins or leaves.
    #[track_caller]
    pub fn set_member(&self, group: IpAddr, is_member: bool) {
        let index = self.link.index.to_ne_bytes();
        match group {
            IpAddr::V4(group) => {
                let option = [libc::IP_DROP_MEMBERSHIP, libc::IP_ADD_MEMBERSHIP];
                let request = [group.octets(), [0; 4], index].concat();
                self.set(libc::SOL_IP, option[usize::from(is_member)], &request);
            }
            IpAddr::V6(group) => {
                let option = [libc::IPV6_DROP_MEMBERSHIP, libc::IPV6_ADD_MEMBERSHIP];
                let request = [&group.octets()[..], &index].concat();
                self.set(libc::SOL_IPV6, option[usize::from(is_member)], &request);
            }
        }
    }

    pub fn member(link: &Link, group: IpAddr) -> Self {
        let socket = Self::udp(link, Family::of(group));
        socket.set_member(group, true);
        socket
    }

    pub fn port(&self) -> u16 {
        self.inner.local_addr().unwrap().port()
    }

    /// The next datagram that is waiting, and its sender.
    pub fn take(&self) -> Option<(Vec<u8>, SocketAddr)> {
        let mut buffer = [0; 2048];
        match self.inner.recv_from(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            result => Some(
                result
                    .map(|(len, from)| (buffer[..len].into(), from))
                    .unwrap(),
            ),
        }
    }
}
