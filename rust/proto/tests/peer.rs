// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Probes on the wire, and what is concluded from them.

use accord_proto::{
    peer::{Audit, CommIds, Liveness, Responder, Window, TRIES},
    wire::probe::{Probe, Report, Word, MAX_ENTRIES},
    Instant, Millis,
};

const MINUTE: Millis = Millis(60_000);

fn ids(local: u32, remote: u32) -> CommIds {
    CommIds { local, remote }
}

#[test]
fn a_probe_and_its_report_have_the_documented_bytes() {
    let mut probe = Probe::default();
    probe.extend([(Word::Closed, ids(0x0102_0304, 5)), (Word::Held, ids(6, 7))]);
    let bytes = [
        1, 2, 0, 0, 1, 1, 2, 3, 4, 0, 0, 0, 5, 0, 0, 0, 0, 6, 0, 0, 0, 7,
    ];
    assert_eq!(*probe.encode(), bytes);

    let theirs = Probe::decode(&bytes).unwrap();
    assert_eq!(theirs.entries()[0], (Word::Closed, ids(5, 0x0102_0304)));
    let mut report = Report::answering(
        &theirs,
        |local| (local == 7).then_some(ids(7, 6)),
        |_, _| panic!(),
    );
    report.digest = 0x1122_3344_5566_7788;
    let bytes = [
        1, 0, 0, 0, 0, 0, 0, 2, 0x11, 0x22, 0x33, 0x44, 0x55, 0x66, 0x77, 0x88,
    ];
    assert_eq!(*report.encode(), bytes);
    assert_eq!(Report::decode(&bytes), Some(report));
    assert_eq!(ids(1, 2).term(), 0x9ccc_71e3_e386_0df6);
}

#[test]
fn a_full_probe_fits_and_nonsense_is_refused() {
    let (mut probe, mut more) = (
        Probe::default(),
        (1..100).map(|it| (Word::Withdrawn, ids(it, it))),
    );
    probe.extend(more.by_ref());
    assert_eq!(more.next().unwrap().1.local as usize, MAX_ENTRIES + 1);
    let mut field = probe.encode().to_vec();
    assert_eq!(Probe::decode(&field), Some(probe));
    assert_eq!(Probe::decode(&field[..field.len() - 1]), None);
    field.resize(256, 0);
    field[1] += 1;
    assert_eq!(Probe::decode(&field), None);
    assert_eq!(
        (Probe::decode(&[2, 0, 0, 0]), Report::decode(&[0; 136])),
        (None, None)
    );
}

#[test]
fn only_the_exchange_that_is_named_is_held_or_ended() {
    let mut probe = Probe::default();
    probe.extend([1, 2, 3, 4].map(|local| (Word::Withdrawn, ids(local, 9))));
    let ours = [ids(1, 9), ids(2, 8), ids(3, 0)];
    let mut ended = Vec::new();
    let find = |local| ours.into_iter().find(|it| it.local == local);
    let report = Report::answering(&probe, find, |_, ids| ended.push(ids.local));
    assert_eq!(ended, [1, 3]);
    assert!(report
        .results(&probe)
        .map(|it| it.2)
        .eq([true, false, true, false]));
}

#[test]
fn silence_counts_only_with_probes_that_failed() {
    // Sends probes one after another until `end`, and gives the time at which the last ended.
    let fail = |it: &mut Liveness, mut now: Instant, end: u64, is_cut_short| {
        while now.0 < end {
            let pace = it.ask(now, MINUTE);
            now = now.after(Millis(pace.timeout.0 * u32::from(TRIES)));
            it.miss(now, TRIES, is_cut_short);
        }
        now
    };
    let mut it = Liveness::default();
    fail(&mut it, Instant(0), 90_000, false);
    assert_eq!((it.silent_at(MINUTE), it.is_lost(MINUTE)), (None, false));
    assert_eq!(it.interval(MINUTE), MINUTE);

    it.answer(Instant(95_000), Responder::Cm);
    assert_eq!(
        [MINUTE, Millis(1)].map(|keepalive| it.interval(keepalive).0),
        [5000, 250]
    );
    it.ask(Instant(100_000), MINUTE);
    assert_eq!(it.silent_at(MINUTE), None);
    let now = fail(&mut it, Instant(100_000), 150_000, false);
    assert_eq!(
        (it.silent_at(MINUTE), it.is_lost(MINUTE)),
        (Some(Instant(110_000)), false)
    );

    let mut crowded = it;
    let late = fail(&mut crowded, now, 200_000, true);
    assert!(!crowded.is_lost(MINUTE) && crowded.ask(late, MINUTE).is_decisive);
    let end = fail(&mut it, now, 160_000, false);
    assert!(it.is_lost(MINUTE) && end.0 < 160_016, "{end:?}");

    let [mut heard, mut excused] = [it; 2];
    heard.hear(end);
    heard.miss(end, TRIES, false);
    excused.excuse();
    assert_eq!([heard, excused].map(|it| it.silent_at(MINUTE)), [None; 2]);
}

#[test]
fn a_difference_that_lasts_is_audited_once() {
    let mut audit = Audit::default();
    let mut probes = |now, difference, has_found| {
        let mut count = 0;
        while count == 0 || audit.is_running() {
            audit.report(Instant(now), difference, [23, 230], has_found);
            count += 1;
        }
        count
    };
    assert_eq!(
        [7, 0, 7, 7, 7].map(|it| probes(0, it, false)),
        [1, 1, 1, 10, 1]
    );
    assert_eq!((probes(459, 8, false), probes(460, 8, false)), (1, 10));
    assert_eq!((probes(460, 0, false), probes(460, 9, true)), (1, 10));
}

#[test]
fn a_slow_peer_is_asked_slowly() {
    let mut it = Liveness::default();
    let mut timeouts = Vec::new();
    for now in [0, 2000, 8000, 30_000].map(Instant) {
        timeouts.push(it.ask(now, MINUTE).timeout.0);
        it.hear(now);
        it.miss(now, TRIES, false);
    }
    assert_eq!(timeouts, [64, 256, 1024, 2000]);
    for (delay, patience, timeout) in [
        (300, MINUTE, 300),
        (300, Millis(1600), 100),
        (1, MINUTE, 64),
    ] {
        it.time(Millis(delay));
        it.answer(Instant(70_000), Responder::Module);
        assert_eq!(it.ask(Instant(70_000), patience).timeout.0, timeout);
    }
}

#[test]
fn prompt_answers_widen_a_full_window() {
    let mut it = Window::default();
    assert_eq!(it.size(Instant(0)), 1);
    let mut steps = Vec::new();
    for sent in [0, 10, 20, 30, 40] {
        let now = Instant(sent + 10);
        steps.push((it.report(now, Instant(sent), true), it.size(now)));
    }
    let expected = [(true, 8), (true, 16), (true, 32), (false, 64), (false, 64)];
    assert_eq!(steps, expected);

    // After a pause it starts again, and a request's answer is worth one more.
    let (sent, now) = (Instant(2000), Instant(2249));
    for size in 8..100 {
        it.answer(now, sent, true);
        assert_eq!(it.size(now), size.min(64));
    }
}

#[test]
fn other_answers_only_keep_a_window_open() {
    for (delay, is_full, size) in [(249, false, 8), (250, true, 8), (1000, true, 1)] {
        let mut it = Window::default();
        for sent in (0..5000).step_by(100) {
            let now = Instant(sent + delay);
            assert!(!it.report(now, Instant(sent), is_full));
            it.answer(now, Instant(sent), is_full);
            assert_eq!(it.size(now), size);
        }
    }
}

#[test]
fn a_slow_programs_answer_does_not_shut_a_window() {
    let mut it = Window::default();
    it.report(Instant(5010), Instant(5000), true);
    it.answer(Instant(5020), Instant(0), true);
    assert_eq!([5999, 6000].map(|now| it.size(Instant(now))), [8, 1]);
}
