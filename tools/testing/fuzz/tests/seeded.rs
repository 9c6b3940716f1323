// SPDX-License-Identifier: GPL-2.0

//! The fuzz targets on seeded input, shaped so that much of it gets past the first checks.

use fastrand::Rng;

fn holds(target: fn(&[u8]) -> bool, runs: u64, make: fn(&mut Rng) -> Vec<u8>) {
    let is_taken = |&seed: &u64| {
        let input = make(&mut Rng::with_seed(seed));
        std::panic::catch_unwind(|| target(&input)).unwrap_or_else(|_| panic!("seed {seed}"))
    };
    let taken = (0..runs).filter(is_taken).count() as u64;
    assert!((runs / 100..runs).contains(&taken), "{taken} of {runs}");
}

/// Mostly zeros and small numbers.
fn sparse(rng: &mut Rng, len: usize) -> Vec<u8> {
    let byte = |_| [0, 0, 1, rng.u8(..8), rng.u8(..)][rng.usize(..5)];
    (0..len).map(byte).collect()
}

#[test]
fn ioctl() {
    holds(accord_fuzz::ioctl, 20_000, |rng| {
        let attrs = rng.u64(..4);
        let head = rng.u64(1..6) | (rng.u64(1..7) << 16) | (attrs << 32);
        let mut words = vec![head, 40, rng.u64(..2), 0, 0];
        for _ in 0..attrs {
            let len = [0, 0, 4, 32, rng.u64(..300)][rng.usize(..5)];
            words.extend([rng.u64(..40) | (len << 32), rng.u64(..300)]);
        }
        let words = words.into_iter().flat_map(u64::to_le_bytes);
        words.chain(sparse(rng, 300)).collect()
    });
}

#[test]
fn private_data() {
    holds(accord_fuzz::private_data, 20_000, |rng| {
        let len = rng.usize(..230);
        [vec![rng.u8(26..30)], sparse(rng, len)].concat()
    });
}

#[test]
fn smp() {
    const ATTRIBUTES: [u8; 11] = [
        0x10, 0x11, 0x12, 0x14, 0x15, 0x16, 0x17, 0x18, 0x19, 0x1b, 0x1d,
    ];

    holds(accord_fuzz::smp, 400, |rng| {
        let count = rng.usize(..40);
        let record = |_| {
            let mut mad = sparse(rng, 256);
            let class = [0x81, 0x81, 0x01, 0x04][rng.usize(..4)];
            mad[..8].copy_from_slice(&[1, class, 1, rng.u8(1..3), 0, 0, 1, rng.u8(1..3)]);
            mad[16..22].copy_from_slice(&[0, rng.choice(ATTRIBUTES).unwrap(), 0, 0, 0, 0]);
            mad[32..36].fill(0xff);
            let dlid = [0xffff, 0xffff, rng.u16(..4), 0xc000][rng.usize(..4)];
            [&[rng.u8(..)][..], &dlid.to_be_bytes(), &mad].concat()
        };
        (0..count).flat_map(record).collect()
    });
}
