#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The library's own work: suppliers, late decisions, batches, datagrams, groups and routes.
# The cases are in tools/libibaccord/selftest.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=lose.sh
. "$here/lose.sh"

library() {
	[[ $1 != *without_an_rtu ]] || lose rtu
	timeout 200 ibaccord-selftest "$@"
}

ktap_main "library "{own_qps_rest_and_are_reused,own_qps_come_up_without_an_rtu} \
	"library "{messages_come_between_up_and_down,both_sides_decide_with_the_data_in_hand} \
	"library "{a_late_accept_is_no_error,a_batch_goes_on_past_a_bad_call} \
	"library "{a_suppliers_failure_ends_the_connect,"lookup native","lookup rdma-cm"} \
	"library "{qps_receive_only_while_attached,an_attach_that_fails_ends_the_join} \
	"library "{a_mesh_spends_nothing_twice,a_mesh_names_who_is_missing_and_leaves_nothing} \
	"library "{many_requests_both_ways_keep_moving,absent_peers_hold_up_nobody} \
	"library "{a_reject_and_an_early_close_stop_the_qps,a_mesh_that_fails_stops_its_qps} \
	"library "{a_connect_takes_over_only_what_was_not_shown,a_mesh_leaves_a_shown_request_to_the_caller} \
	"library "{a_shortage_ends_a_connection_only_if_it_lasts,an_endpoints_failed_qp_is_replaced} \
	"library "{a_wake_is_told_from_a_timeout,a_mesh_runs_in_slices_and_can_be_cancelled} \
	"library "{a_route_serves_a_connect_and_a_join,handed_qps_carry_data_and_come_back}
