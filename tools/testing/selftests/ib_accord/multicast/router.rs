// SPDX-License-Identifier: GPL-2.0

//! The querier's side of IGMPv3 (RFC 3376) and MLDv2 (RFC 3810), on raw sockets. It also hears
//! the reports of IGMPv2 and MLDv1.

use crate::net::{Family, Link, Socket};
use crate::{ensure, wait};
use std::net::IpAddr;
use std::time::{Duration, Instant};

/// The types of group record, which both protocols number alike.
pub const IS_INCLUDE: u8 = 1;
pub const IS_EXCLUDE: u8 = 2;
pub const TO_INCLUDE: u8 = 3;
pub const TO_EXCLUDE: u8 = 4;
pub const ALLOW: u8 = 5;
pub const BLOCK: u8 = 6;

/// The time that a query gives hosts to answer.
const RESPONSE_MS: u16 = 200;
const SILENCE: Duration = Duration::from_millis(1200);

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub from: IpAddr,
    pub kind: u8,
    pub group: IpAddr,
    /// In ascending order.
    pub sources: Vec<IpAddr>,
}

pub struct Router {
    socket: Socket,
    family: Family,
    /// The group records that have come, in order.
    pub heard: Vec<Record>,
}

/// The address from which an interface reports.
pub fn reporter(link: &Link, family: Family) -> IpAddr {
    match family {
        Family::V4 => link.address(family),
        Family::V6 => link.link_local().into(),
    }
}

/// Where IGMPv3 and MLDv2 send their reports.
pub fn all_routers(family: Family) -> IpAddr {
    let group = match family {
        Family::V4 => "224.0.0.22",
        Family::V6 => "ff02::16",
    };
    group.parse().unwrap()
}

/// Makes a host's port a member of the routers' groups, so that its reports and leaves arrive.
///
/// Between cases these groups have no router. A port that is both a full and a send-only member,
/// and is the last full one to leave, loses both at OpenSM. IPoIB is not told, and the module has
/// no part in these groups, so nobody restores the port's record. A full join does.
pub fn join_the_routers(link: &Link, family: Family) -> [Socket; 2] {
    let older = match family {
        Family::V4 => "224.0.0.2",
        Family::V6 => "ff02::2",
    };
    [older.parse().unwrap(), all_routers(family)].map(|group| Socket::member(link, group))
}

fn address(bytes: &[u8]) -> IpAddr {
    let v6 = <[u8; 16]>::try_from(bytes).map(IpAddr::from);
    v6.unwrap_or_else(|_| <[u8; 4]>::try_from(bytes).unwrap().into())
}

fn checksum(bytes: &[u8]) -> [u8; 2] {
    let word = |pair: &[u8]| u32::from(u16::from_be_bytes([pair[0], pair[1]]));
    let sum: u32 = bytes.chunks(2).map(word).sum();
    (!(((sum - 1) % 0xffff + 1) as u16)).to_be_bytes()
}

impl Router {
    pub fn new(link: &Link, family: Family) -> Self {
        let socket = Socket::raw(link, family);
        // Queries carry the Router Alert option.
        match family {
            Family::V4 => socket.set(libc::SOL_IP, libc::IP_OPTIONS, &[148, 4, 0, 0]),
            Family::V6 => {
                let options = [0, 0, 5, 2, 0, 0, 1, 0];
                socket.set(libc::SOL_IPV6, libc::IPV6_HOPOPTS, &options);
                // Hosts ignore a query from any other address.
                socket.bind_link_local();
            }
        }
        socket.set_member(all_routers(family), true);
        let heard = Vec::new();
        Self {
            socket,
            family,
            heard,
        }
    }

    /// Asks about one group, at that group's address, or about all.
    pub fn query(&self, group: Option<IpAddr>) {
        // The default robustness and query interval, and no sources.
        const TAIL: [u8; 4] = [2, 125, 0, 0];
        let (nothing, everyone) = match self.family {
            Family::V4 => ("0.0.0.0", "224.0.0.1"),
            Family::V6 => ("::", "ff02::1"),
        };
        let message = match group.unwrap_or(nothing.parse().unwrap()) {
            IpAddr::V4(group) => {
                let head = [0x11, (RESPONSE_MS / 100) as u8, 0, 0];
                let mut message = [head, group.octets(), TAIL].concat();
                let sum = checksum(&message);
                message[2..4].copy_from_slice(&sum);
                message
            }
            IpAddr::V6(group) => {
                let [high, low] = RESPONSE_MS.to_be_bytes();
                [&[130, 0, 0, 0, high, low, 0, 0][..], &group.octets(), &TAIL].concat()
            }
        };
        let to = group.unwrap_or(everyone.parse().unwrap());
        self.socket.inner.send_to(&message, (to, 0)).unwrap();
    }

    /// Waits until `host` has sent no report for longer than any report is put off.
    #[track_caller]
    pub fn wait_for_silence(&mut self, host: IpAddr) {
        let (mut count, mut since) = (0, Instant::now());
        wait(|| {
            self.listen();
            let heard: Vec<_> = self.heard.iter().filter(|it| it.from == host).collect();
            if heard.len() != count {
                (count, since) = (heard.len(), Instant::now());
            }
            ensure(since.elapsed() > SILENCE, || {
                format!("{count} reports, and still {:?}", heard.last())
            })
        });
    }

    /// Has it hear the older protocols' reports on a group, which go to the group's own address.
    pub fn watch(&self, group: IpAddr) {
        self.socket.set_member(group, true);
    }

    /// Adds the reports that are waiting to `heard`.
    pub fn listen(&mut self) {
        while let Some((packet, from)) = self.socket.take() {
            let (message, report, size) = match self.family {
                Family::V4 => (&packet[4 * usize::from(packet[0] & 15)..], 0x22, 4),
                Family::V6 => (&packet[..], 143, 16),
            };
            if let (Family::V4, [0x16, _, _, _, group @ ..])
            | (Family::V6, [131, _, _, _, _, _, _, _, group @ ..]) = (self.family, message)
            {
                self.heard.push(Record {
                    from: from.ip(),
                    kind: IS_EXCLUDE,
                    group: address(group),
                    sources: Vec::new(),
                });
            }
            let mut records = if message[0] == report {
                &message[8..]
            } else {
                &[]
            };
            while let [kind, _, high, low, rest @ ..] = records {
                let count = usize::from(u16::from_be_bytes([*high, *low]));
                let (addresses, next) = rest.split_at((1 + count) * size);
                let mut sources: Vec<_> = addresses.chunks(size).map(address).collect();
                let group = sources.remove(0);
                sources.sort();
                self.heard.push(Record {
                    from: from.ip(),
                    kind: *kind,
                    group,
                    sources,
                });
                records = next;
            }
        }
    }
}
