// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Ranks, times and QPNs.

use accord_proto::{conn::Rules, Instant, Millis, Qpn, Qpns, Rank};

fn rank(guid: u64, qpn: u32, gid: [u8; 2], port: u32) -> Rank {
    let mut whole = [0; 16];
    [whole[0], whole[15]] = gid;
    Rank {
        guid,
        qpn: Qpn::new(qpn),
        gid: whole,
        port,
    }
}

fn assert_wins(rules: Rules, winner: Rank, loser: Rank) {
    assert!(winner.outranks(&loser, rules), "{winner:?} {loser:?}");
    assert!(!loser.outranks(&winner, rules), "{winner:?} {loser:?}");
}

#[test]
fn peer_compare_goes_by_guid_then_qpn_then_address() {
    let wins = |winner, loser| assert_wins(Rules::Paired, winner, loser);
    wins(rank(1 << 63, 2, [0, 0], 1), rank(0xff, 9, [9, 9], 9));
    wins(rank(7, 0x80_0000, [0, 0], 1), rank(7, 0xff, [9, 9], 9));
    wins(rank(7, 2, [0, 1], 1), rank(7, 2, [0, 0], 9));
    wins(rank(7, 2, [0, 0], 2), rank(7, 2, [0, 0], 1));
}

#[test]
fn rfc4755_compares_link_layer_addresses_from_their_first_byte() {
    let wins = |winner, loser| assert_wins(Rules::Rfc4755, winner, loser);
    wins(rank(1, 2, [0, 0], 0x01_0000), rank(9, 9, [9, 9], 0xff));
    wins(rank(1, 2, [0x80, 0], 5), rank(9, 9, [0x7f, 0xff], 5));
}

#[test]
fn cm_timeouts_round_up() {
    let millis = [0, 8, 19, 31, 32 + 19].map(|n| Millis::from_cm_timeout(n).0);
    assert_eq!(millis, [1, 2, 2148, 8_796_094, 2148]);
}

#[test]
fn time_saturates() {
    assert_eq!(Instant(u64::MAX - 1).after(Millis(5)), Instant(u64::MAX));
    assert_eq!(Instant(3).until(Instant(8)), Millis(5));
    assert_eq!(Instant(8).until(Instant(3)), Millis(0));
    assert_eq!(Instant(0).until(Instant(1 << 40)), Millis(u32::MAX));
}

#[test]
fn qpns_have_24_bits_and_16_lanes() {
    assert_eq!(Qpn::new(0x1234_5678).get(), 0x34_5678);
    let qpns: Qpns = (5..300).map(Qpn::new).collect();
    assert_eq!((qpns.len(), qpns.primary()), (16, Qpn::new(5)));
    assert_eq!(Qpns::default().primary(), Qpn::new(0));
}
