// SPDX-License-Identifier: GPL-2.0

//! Runs one case of ../multicast.sh, which also repairs the nodes. A case fails by panicking.

mod fabric;
mod member;
mod net;
mod router;
mod trial;

mod ending;
mod join;
mod qos;
mod quiet;
mod recovery;
mod refusal;
mod reports;
mod senders;
mod stacked;
mod terms;
mod waiting;

use ibaccord::Terms::{Bypass, Share};
use net::Family::{V4, V6};
use quiet::Protocol::{IgmpV2, IgmpV3, MldV1, MldV2};
use std::time::{Duration, Instant};

/// How long anything may take. Only a failing case waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// What is not yet as it should be.
type Verdict<T = ()> = Result<T, String>;

fn ensure(holds: bool, complaint: impl FnOnce() -> String) -> Verdict {
    holds.then_some(()).ok_or_else(complaint)
}

/// Looks, at growing intervals, until there is no complaint.
#[track_caller]
fn wait<T>(mut look: impl FnMut() -> Verdict<T>) -> T {
    let start = Instant::now();
    loop {
        match look() {
            Ok(found) => return found,
            Err(complaint) => assert!(start.elapsed() < PATIENCE, "waited in vain: {complaint}"),
        }
        std::thread::sleep((start.elapsed() / 8).min(Duration::from_millis(200)));
    }
}

/// Makes a case of each call, named by its text.
macro_rules! cases {
    ($($call:expr),* $(,)?) => {
        vec![$((stringify!($call).trim_end_matches("()"), (|| $call) as fn())),*]
    };
}

fn cases() -> Vec<(&'static str, fn())> {
    let mut cases = cases![
        join::groups_have_their_well_known_mgids(),
        join::a_sender_reaches_a_full_member(),
        join::only_the_chosen_qps_are_attached(),
        refusal::groups_that_the_host_needs(),
        refusal::options_that_make_no_sense(),
        refusal::exclusive_terms_need_an_administrator(),
        reports::joins_and_leaves_are_reported(V4),
        reports::joins_and_leaves_are_reported(V6),
        reports::sources_are_reported(V4),
        reports::sources_are_reported(V6),
        reports::the_membership_survives_another_hosts_leave(V4),
        reports::the_membership_survives_another_hosts_leave(V6),
        recovery::qps_outlast_down_and_up(),
        waiting::for_the_port(),
    ];
    let on_roce = cases![
        qos::the_default_is_rdma_cms(),
        qos::beside_mckey(),
        qos::a_join_that_waited_has_the_default(),
        qos::the_priority_follows_on_a_vlan(),
        stacked::on_a_vlan(),
        stacked::on_a_macvlan(),
        stacked::on_an_ipvlan(),
        stacked::in_a_vrf(),
        stacked::an_ethernet_bond_fails_over(),
    ];
    let on_infiniband = cases![
        join::sockets_and_qps_exchange_datagrams(),
        join::the_last_leave_reaches_the_sa(),
        senders::ours_outlasts_our_member(),
        senders::ours_outlasts_a_socket(),
        senders::a_socket_outlasts_our_member(),
        refusal::a_group_with_another_qkey(),
        terms::hold_in_every_order(),
        terms::hold_in_every_order_on_a_child(),
        terms::hold_without_an_announcement(),
        terms::claims_combine(),
        terms::a_later_socket_receives(),
        terms::ten_thousand_datagrams(Bypass),
        terms::ten_thousand_datagrams(Share),
        terms::an_alias_keeps_ipoib_attached(),
        terms::umcast_is_reported_and_left_alone(),
        terms::show_lists_members_and_ipoib(),
        ending::closing_the_file(),
        ending::sigkill(),
        ending::unloading_the_module(),
        ending::a_move_to_another_namespace(),
        ending::an_mtu_too_low_for_ipv6(),
        ending::unplugging_the_hca(),
        recovery::terms_outlast_down_and_up(),
        recovery::the_link_flaps(),
        recovery::the_lid_changes(),
        recovery::the_subnet_manager_restarts(),
        recovery::qps_follow_a_new_mlid(),
        recovery::the_pkey_moves_under_a_child(),
        waiting::for_a_silent_sa(),
        waiting::for_its_turn(),
        waiting::for_the_subnet_manager(),
        quiet::only_a_leave_is_answered(IgmpV2),
        quiet::only_a_leave_is_answered(IgmpV3),
        quiet::only_a_leave_is_answered(MldV1),
        quiet::only_a_leave_is_answered(MldV2),
        qos::the_group_stays_open_to_ipoib(),
        stacked::terms_hold_in_a_container(),
        stacked::terms_hold_in_a_vrf(),
        stacked::an_ipoib_bond_fails_over(),
        stacked::an_ipoib_bond_fails_over_during_a_join(),
        stacked::an_ipoib_bond_loses_an_hca(),
        join::a_thousand_groups(),
    ];
    cases.extend(if net::is_ib() { on_infiniband } else { on_roce });
    cases
}

/// Without an argument, lists the cases of this fabric.
fn main() {
    let Some(name) = std::env::args().nth(1) else {
        return cases().iter().for_each(|case| println!("{}", case.0));
    };
    let found = cases().into_iter().find(|case| case.0 == name);
    found.expect("no such case").1();
    wait(|| {
        let groups = ibaccord::query().unwrap().counters.groups;
        ensure(groups == 0, || format!("{groups} memberships are left"))
    });
}
