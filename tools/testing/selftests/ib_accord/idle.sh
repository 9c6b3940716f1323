#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The module's workers run when something has changed, and otherwise seldom.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"

INSTANCE=/sys/kernel/tracing/instances/ib_accord_idle

trace_workers() {
	mkdir "$INSTANCE"
	defer rmdir "$INSTANCE"
	echo 1 >"$INSTANCE/events/workqueue/workqueue_execute_start/enable"
}

# runs_during JOB COMMAND...: sets RUNS to how often that job has run meanwhile.
runs_during() {
	: >"$INSTANCE/trace"
	"${@:2}"
	RUNS=$(grep -c "function .*ib_accord.*$1" "$INSTANCE/trace") || true
}

# is_quiet JOB COMMAND...
is_quiet() {
	runs_during "$@"
	((RUNS == 0))
}

has_run() {
	grep -q "function .*ib_accord.*$1" "$INSTANCE/trace"
}

# set_neighbour ADDRESS LAST-BYTE STATE...
set_neighbour() {
	local link=02:00:00:00:77:$2 state

	[[ $LAB_FABRIC == roce ]] || link=00:00:00:77:fe:80:00:00:00:00:00:00:00:00:$link
	for state in "${@:3}"; do
		echo "neighbour replace $1 lladdr $link nud $state dev ${NETDEV}1"
	done | ip -n node1 -batch -
	# Longer than the module waits for more news.
	pause 0.3
}

only_a_neighbours_change_has_objects_checked() {
	defer ip -n node1 neighbour del "$1" dev "${NETDEV}1"
	trace_workers
	# Earlier tests' changes, and this neighbour's arrival, are news.
	wait_until 30 is_quiet Revalidate set_neighbour "$1" 01 reachable stale reachable
	set_neighbour "$1" 02 reachable
	wait_until 30 has_run Revalidate
}

# The first may have been asked for again before the module looked.
each_failure_of_a_neighbour_is_news() {
	defer ip -n node1 neighbour flush to 192.0.2.178 nud all
	trace_workers
	for _ in 1 2; do
		wait_until 30 is_quiet Revalidate pause 0.3
		expect_fail ip netns exec node1 ping -qc1 -W30 192.0.2.178
		wait_until 5 has_run Revalidate
	done
}

routes_are_not_polled() {
	trace_workers
	start route 1 ibaccord resolve --json node2 --hold 600
	awaits route resolved
	wait_until 30 has_run RouteWatch
	wait_until 30 is_quiet RouteWatch pause 1
	expect_eq "$(grep -c "function .*ib_accord.*Poll" "$INSTANCE/trace")" 0 polls
}

# No route is announced when its next hop changes.
a_route_follows_a_next_hop_object() {
	ip -n node1 nexthop add id 77 via 192.0.2.2 dev "${NETDEV}1"
	defer ip -n node1 nexthop del id 77
	ip -n node1 route add 203.0.113.7 nhid 77
	trace_workers
	start route 1 ibaccord resolve --json 203.0.113.7 --hold 600
	awaits route resolved
	wait_until 30 has_run RouteWatch
	wait_until 30 is_quiet RouteWatch pause 0.5
	ip -n node1 nexthop replace id 77 via 192.0.2.3 dev "${NETDEV}1"
	wait_until 30 has_printed route route_changed
}

sends_nothing_for_a_while() {
	local before sent=(ip netns exec node1 cat /sys/class/net/ib1/statistics/tx_packets)

	before=$("${sent[@]}")
	pause 1.5
	[[ $("${sent[@]}") == "$before" ]]
}

the_sa_has_few_groups() {
	(($(saquery -C sim0 -t 60000 -g | grep -c MGID) < 50))
}

# The host hears its own reports, and so many must not count as leaves that were lost.
thousands_of_groups_fall_silent() {
	local count=4000

	[[ $LAB_KERNEL == stock ]] || count=200
	accord-bench-join announced "$count" hold >"$TMP/joined" &
	wait_until 120 test -s "$TMP/joined"
	wait_until 60 sends_nothing_for_a_while
	kill $!
	wait $! || true
	wait_until 120 the_sa_has_few_groups
}

tests=("only_a_neighbours_change_has_objects_checked "{192.0.2.177,2001:db8::177}
	each_failure_of_a_neighbour_is_news routes_are_not_polled a_route_follows_a_next_hop_object)
[[ $LAB_FABRIC == roce ]] || tests+=(thousands_of_groups_fall_silent)
ktap_main "${tests[@]}"
