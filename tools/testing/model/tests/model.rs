// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The searches that are quick enough for every run of the tests.

use accord_model::{exhaust, wander, Bug, Faults, Pace, Property, Setup, SETUPS};
use accord_proto::conn::{End, Refuser, Why};

fn named(name: &str) -> Setup {
    Setup::named(name).unwrap()
}

/// Also makes sure that the search got as far as crossings, where there can be any.
fn check(setup: &Setup, pace: Pace, faults: Faults) {
    let coverage = exhaust(setup, pace, faults).unwrap();
    let can_cross = !setup.calls.contains(&0);
    assert!(coverage.at_rest > 0, "{}: {coverage:?}", setup.name);
    assert_eq!(coverage.crossed > 0, can_cross, "{}", setup.name);
    // A QPN is in one exchange only, so nothing that the network does makes one stale.
    if matches!(faults, Faults::Network(_)) {
        assert_eq!(coverage.stale, 0, "{}", setup.name);
    }
}

#[test]
fn holds_in_every_order_of_events() {
    for setup in &SETUPS {
        check(setup, Pace::Loose, Faults::Any(0));
    }
}

#[test]
fn holds_under_any_one_fault() {
    for setup in &SETUPS {
        check(setup, Pace::Prompt, Faults::Any(1));
    }
}

#[test]
fn holds_under_three_network_faults() {
    for setup in &SETUPS {
        check(setup, Pace::Prompt, Faults::Network(3));
    }
}

#[test]
fn holds_under_any_one_fault_while_ib_cm_is_ahead() {
    for name in ["on-demand", "reconnect", "client-retries", "rdma-cm"] {
        check(&named(name), Pace::Lagging, Faults::Any(1));
    }
}

#[test]
fn holds_under_any_two_faults() {
    for name in ["reconnect", "client-retries", "rdma-cm"] {
        check(&named(name), Pace::Prompt, Faults::Any(2));
    }
}

#[test]
fn a_restart_heals_with_any_one_packet_lost_or_late() {
    for name in ["peers", "on-demand", "client", "reconnect"] {
        check(&named(name), Pace::Prompt, Faults::Restart(1));
    }
}

#[test]
fn holds_in_random_runs_of_twenty_faults() {
    for setup in &SETUPS {
        let coverage = wander(setup, 20, 0..4000).unwrap();
        assert!(coverage.at_rest >= 4000, "{}: {coverage:?}", setup.name);
    }
}

/// A fault that the model could never strike with would leave every property true.
#[test]
fn the_faults_have_their_effects() {
    let coverage = wander(&named("on-demand"), 20, 0..4000).unwrap();
    assert!(coverage.stale > 0, "no QPN was ever stale");
    for end in [
        End::Rejected(Refuser::Application),
        End::Failed(Why::Closed),
        End::Failed(Why::NoAnswer),
        End::Failed(Why::PeerGaveUp),
        End::Failed(Why::PeerRestarted),
        End::Failed(Why::Unanswered),
        End::Down(Why::Closed),
        End::Down(Why::PeerClosed),
        End::Down(Why::PeerGaveUp),
        End::Down(Why::PeerRestarted),
        End::Down(Why::PeerLost),
        End::Failed(Why::QpnResting),
    ] {
        assert!(coverage.ends.contains(&end), "nothing ended in {end:?}");
    }
}

/// Both searches must find the bug, and the exhaustive one must blame `property`.
fn catches(name: &str, bug: Bug, faults: Faults, property: Property) {
    let setup = Setup {
        bug: Some(bug),
        ..named(name)
    };
    let run = exhaust(&setup, Pace::Prompt, faults).unwrap_err();
    println!("{run:?}");
    assert_eq!(run.property, property, "{run:?}");
    wander(&setup, 20, 0..4000).unwrap_err();
}

#[test]
fn catches_reuse_of_the_losing_qp() {
    catches(
        "peers",
        Bug::ReuseLosingQp,
        Faults::Network(0),
        Property::Survival,
    );
}

#[test]
fn catches_a_crossing_that_nobody_loses() {
    for name in ["peers", "same-guid"] {
        catches(
            name,
            Bug::NeverYield,
            Faults::Network(0),
            Property::NoLivelock,
        );
    }
}

#[test]
fn catches_a_listener_that_goes_before_the_call() {
    for name in ["on-demand", "rfc4755-listening"] {
        catches(
            name,
            Bug::ListenerFirst,
            Faults::Network(0),
            Property::OneConnection,
        );
    }
}

#[test]
fn catches_a_late_request_taken_for_a_restart() {
    catches(
        "peers",
        Bug::TrustLateRequest,
        Faults::Network(0),
        Property::Survival,
    );
}

#[test]
fn catches_a_leaked_id() {
    catches(
        "peers",
        Bug::LeakParkedId,
        Faults::Network(0),
        Property::NothingLeft,
    );
}

#[test]
fn catches_a_reply_that_hides_the_crossing() {
    catches(
        "peers",
        Bug::HideCrossing,
        Faults::Network(0),
        Property::Agreement,
    );
}

#[test]
fn catches_a_lost_last_event() {
    catches(
        "client",
        Bug::FreeEarly,
        Faults::Any(1),
        Property::OneOutcome,
    );
}

#[test]
fn catches_a_reply_with_other_lanes_than_its_request() {
    catches(
        "lanes",
        Bug::KeepOwnLanes,
        Faults::Network(0),
        Property::OneOutcome,
    );
}

#[test]
fn catches_faults_around_the_library() {
    for bug in [Bug::SkipRest, Bug::MissData] {
        catches("automatic", bug, Faults::Network(0), Property::QpLifeCycle);
    }
}

#[test]
fn catches_a_probe_that_finds_nothing() {
    catches(
        "client",
        Bug::TrustAnswer,
        Faults::Any(1),
        Property::NoHalfOpen,
    );
}

/// Random runs soon have other faults, which excuse these.
#[test]
fn catches_a_restart_that_does_not_heal() {
    for (bug, property) in [
        (Bug::NeverVerify, Property::Healing),
        (Bug::NeverTell, Property::Healing),
        (Bug::NeverRest, Property::Survival),
    ] {
        let setup = Setup {
            bug: Some(bug),
            ..named("peers")
        };
        let run = exhaust(&setup, Pace::Prompt, Faults::Restart(2)).unwrap_err();
        assert_eq!(run.property, property, "{bug:?}: {run:?}");
    }
}
