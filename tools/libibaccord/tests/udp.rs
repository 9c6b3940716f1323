// SPDX-License-Identifier: GPL-2.0 OR MIT

//! IPoIB's framing, against packets that were put together from the RFCs by other means.

use ibaccord::udp::{frame, overhead, unframe, Udp};
use ibaccord::{Cause, ErrorKind};

const V4: [&str; 3] = [
    "08000000",
    "45000021000040000111c6c6c0000201ef010203",
    "0fa01b58000dde0368656c6c6f",
];
const V6: [&str; 5] = [
    "86dd0000",
    "60000000000d1101",
    "20010db8000000000000000000000001",
    "ff050000000000000000000000000123",
    "0fa01b58000d632768656c6c6f",
];

fn bytes(parts: &[&str]) -> Vec<u8> {
    let text = parts.concat();
    let byte = |at| u8::from_str_radix(&text[at..at + 2], 16).unwrap();
    (0..text.len()).step_by(2).map(byte).collect()
}

fn hello(from: &str, to: &str) -> Udp<'static> {
    Udp {
        from: from.parse().unwrap(),
        to: to.parse().unwrap(),
        hop_limit: 1,
        data: b"hello",
    }
}

fn both() -> [(Udp<'static>, Vec<u8>); 2] {
    [
        (hello("192.0.2.1:4000", "239.1.2.3:7000"), bytes(&V4)),
        (hello("[2001:db8::1]:4000", "[ff05::123]:7000"), bytes(&V6)),
    ]
}

#[test]
fn frames_match_byte_for_byte() {
    for (udp, packet) in both() {
        assert_eq!(frame(&udp).unwrap(), packet);
        assert_eq!(unframe(&packet), Some(udp));
        assert_eq!(overhead(udp.to.ip()) + udp.data.len(), packet.len());
    }
}

#[test]
fn any_length_makes_the_round_trip() {
    let data: Vec<_> = (0..=255).cycle().take(4096).collect();
    for (udp, _) in both() {
        for len in (0..300).chain([4096]) {
            let udp = Udp {
                data: &data[..len],
                ..udp
            };
            assert_eq!(unframe(&frame(&udp).unwrap()), Some(udp));
        }
    }
}

#[test]
fn padding_is_dropped_and_a_cut_is_refused() {
    for (udp, packet) in both() {
        assert_eq!(unframe(&[&packet[..], &[0xff; 3]].concat()), Some(udp));
        for len in 0..packet.len() {
            assert_eq!(unframe(&packet[..len]), None, "{len}");
        }
    }
}

#[test]
fn no_flipped_bit_changes_the_addresses_or_the_data() {
    for (udp, packet) in both() {
        for bit in 0..8 * packet.len() {
            let mut packet = packet.clone();
            packet[bit / 8] ^= 1 << (bit % 8);
            // No checksum covers IPoIB's reserved field, or IPv6's class, label and hop limit.
            let is_free = matches!(bit / 8, 2 | 3)
                || udp.to.is_ipv6() && (matches!(bit / 8, 5..=7 | 11) || (32..36).contains(&bit));
            let seen = unframe(&packet).map(|seen| Udp {
                hop_limit: 1,
                ..seen
            });
            assert_eq!(seen, is_free.then_some(udp), "bit {bit}");
        }
    }
}

#[test]
fn only_ipv4_may_leave_the_checksum_out() {
    for (udp, mut packet) in both() {
        let at = overhead(udp.to.ip()) - 2;
        packet[at..at + 2].fill(0);
        assert_eq!(unframe(&packet), udp.to.is_ipv4().then_some(udp));
    }
}

#[test]
fn options_are_skipped_but_fragments_and_igmp_are_not_udp() {
    let with = |header| bytes(&[V4[0], header, V4[2]]);
    let router_alert = with("4600002500004000011131bec0000201ef01020394040000");
    assert_eq!(unframe(&router_alert), Some(both()[0].0));
    assert_eq!(
        unframe(&with("45000021000020000111e6c6c0000201ef010203")),
        None
    );
    assert_eq!(
        unframe(&with("45000021000040000102c6d5c0000201ef010203")),
        None
    );
}

#[test]
fn what_cannot_be_framed_is_refused() {
    let mixed = frame(&hello("192.0.2.1:1", "[ff05::123]:1"));
    assert_eq!(mixed.unwrap_err().kind(), ErrorKind::Address);
    for (udp, _) in both() {
        let long = frame(&Udp {
            data: &[0; 65536],
            ..udp
        });
        assert_eq!(long.unwrap_err().cause(), Some(Cause::DataTooLong));
    }
}
