// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which packets count as a leave, and when it is answered.

use accord_proto::leaves::{left_groups, Owed};
use accord_proto::Instant;
use std::net::IpAddr;

fn group(is_ipv6: bool, number: u8) -> (IpAddr, Vec<u8>) {
    if is_ipv6 {
        let bytes = ((0xff05 << 112) | u128::from(number)).to_be_bytes();
        (bytes.into(), bytes.into())
    } else {
        let bytes = [239, 0, 0, number];
        (bytes.into(), bytes.into())
    }
}

/// An IGMP message gets an IP header with Router Alert.
fn left(message: &[u8], is_ipv6: bool) -> Vec<IpAddr> {
    let header = if is_ipv6 { &[][..] } else { &[0x46; 24] };
    let mut found = Vec::new();
    left_groups(&[header, message].concat(), is_ipv6, |it| found.push(it));
    found
}

/// Each record is a type, a number of sources and a number of auxiliary words.
fn report(is_ipv6: bool, records: &[(u8, u8, u8)]) -> Vec<u8> {
    let kind = if is_ipv6 { 143 } else { 0x22 };
    let mut message = vec![kind, 0, 0, 0, 0, 0, 0, records.len() as u8];
    for (number, &(kind, sources, words)) in (0..).zip(records) {
        let group = group(is_ipv6, number).1;
        message.extend([kind, words, 0, sources].iter().chain(&group));
        let rest = usize::from(sources) * group.len() + 4 * usize::from(words);
        message.extend(vec![3; rest]);
    }
    message
}

#[test]
fn of_the_older_messages_only_a_leave_counts() {
    for (is_ipv6, leave, head) in [(false, 0x17, 4), (true, 132, 8)] {
        let (group, bytes) = group(is_ipv6, 7);
        for kind in 0..=255 {
            let message = [vec![kind], vec![0; head - 1], bytes.clone()].concat();
            let wanted = Vec::from_iter((kind == leave).then_some(group));
            assert_eq!(left(&message, is_ipv6), wanted, "type {kind}");
        }
    }
}

#[test]
fn a_record_counts_if_a_router_would_ask() {
    let answers = [(1, 2, 0), (2, 0, 1), (2, 1, 0)];
    let joins = [(4, 0, 0), (5, 1, 2), (6, 0, 0)];
    let leaves = [(3, 0, 0), (3, 2, 1), (4, 1, 0), (6, 3, 0)];
    for is_ipv6 in [false, true] {
        let mut message = report(is_ipv6, &[&answers[..], &joins, &leaves].concat());
        let wanted = [6, 7, 8, 9].map(|number| group(is_ipv6, number).0);
        assert_eq!(left(&message, is_ipv6), wanted);
        for length in 0..message.len() {
            assert!(wanted.starts_with(&left(&message[..length], is_ipv6)));
        }
        message[7] = 8;
        assert_eq!(left(&message, is_ipv6), wanted[..2]);
    }
}

#[test]
fn a_damaged_report_names_no_more_groups_than_fit() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let is_ipv6 = random.bool();
        let mut packet = report(is_ipv6, &[(3, 1, 0), (6, 2, 1), (3, 0, 0)]);
        if !is_ipv6 {
            packet.splice(..0, [0x45; 20]);
        }
        for _ in 0..4 {
            let at = random.usize(..packet.len());
            packet[at] = random.u8(..);
        }
        let mut count = 0;
        left_groups(&packet, is_ipv6, |_| count += 1);
        assert!(count <= packet.len() / 8);
    }
}

#[test]
fn a_leave_earns_two_reports_and_then_silence() {
    let times = |mut owed: Owed| {
        let polls = (0..100).map(|poll| poll * 100);
        Vec::from_iter(polls.filter(|&now| owed.take(Instant(now))))
    };
    assert_eq!(times(Owed::default()), []);
    assert_eq!(times(Owed::Both), [0, 500]);
}
