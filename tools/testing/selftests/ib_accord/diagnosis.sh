#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What `ibaccord resolve`, `show` and `monitor`, and the trace events, tell of the module.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"

DEVICE=rxe1 NETDEV=eth1
[[ $LAB_FABRIC == roce ]] || DEVICE=sim1 NETDEV=ib1
STRANGER=(setpriv --reuid=4321 --regid=4321 --clear-groups)

node1() {
	ip netns exec node1 "$@"
}

resolve_prints_the_chain() {
	local port=/sys/class/infiniband/$DEVICE/ports/1

	start text 1 ibaccord resolve node2
	start json 1 ibaccord resolve --json 192.0.2.2 --from 192.0.2.1
	ends text 0
	ends json 0
	expect_match "$(<"$TMP/text")" \
		"route +from 192.0.2.1 on $NETDEV.*device +$DEVICE port 1.*gid .*neighbour .*path "
	shows json resolved '.device, .netdev, .vlan' "\"$DEVICE\",\"$NETDEV\",null"
	if [[ $LAB_FABRIC == ib ]]; then
		shows json resolved '.slid, .dlid, .pkey, .rate == 10' \
			"$(($(<"$port/lid"))),$(($(<"${port/sim1/sim2}/lid"))),65535,true"
	else
		shows json resolved '.sgid, .dgid, .dmac' \
			'"::ffff:192.0.2.1","::ffff:192.0.2.2","02:00:00:00:00:02"'
		expect_match "$(<"$port/gids/$(jq .sgid_index "$TMP/json")")" 'ffff:c000:0201$'
	fi
}

resolve_says_where_it_breaks_and_what_to_check() {
	start text 1 ibaccord resolve 192.0.2.99 --deadline 0.5
	start json 1 ibaccord resolve --json 192.0.2.99 203.0.113.1 127.0.0.1 192.0.2.2 --deadline 10
	ends text 1
	ends json 1
	expect_match "$(<"$TMP/text")" "route .*device +$DEVICE.*gid .*neighbour +FAILED: .*ping"
	expect_eq "$(jq -r '"\(.peer) \(.stage // .event)"' "$TMP/json" | sort | xargs)" \
		"127.0.0.1 device 192.0.2.2 resolved 192.0.2.99 neighbour 203.0.113.1 route"
}

# owned COMMAND...: each object that `show` gives it in node 1, with its state and owner.
owned() {
	node1 "$@" ibaccord show --json endpoints connections groups routes |
		jq -r '.type as $type | (.members // [.])[] | "\($type):\(.state):\(.uid):\(.pid)"' |
		sort | xargs
}

show_names_owners_and_keeps_users_apart() {
	local ours theirs

	listen server 2
	connect up 1 192.0.2.2 --hold 600
	start route 1 ibaccord resolve --json 192.0.2.2 --hold 600
	ip netns exec node1 "${STRANGER[@]}" ibaccord join --json 239.1.2.7 --dev "$NETDEV" --hold 600 \
		>"$TMP/group" &
	theirs=group:joined:4321:$!
	awaits up up
	awaits route resolved
	awaits group joined

	ours="connection:up:65534:${pids[up]} endpoint:bound:65534:${pids[up]}"
	expect_eq "$(owned)" "$ours $theirs route:resolved:65534:${pids[route]}"
	expect_eq "$(owned "${NOBODY[@]}")" "$ours route:resolved:65534:${pids[route]}"
	expect_eq "$(owned "${STRANGER[@]}")" "$theirs"
	# Root in a user namespace of its own has no say over this network namespace.
	expect_eq "$(owned "${STRANGER[@]}" unshare -r)" "${theirs/4321/0}"

	node1 ibaccord show >"$TMP/text"
	grep -E "192.0.2.1:7471 to 192.0.2.2:7471 +up +$DEVICE/1 +ibaccord\[${pids[up]}\]" "$TMP/text"
	grep -E "^$DEVICE/1 +[0-9]+ +(::ffff:192.0.2.1|fe80::)" "$TMP/text"
	expect_eq "$(node1 ibaccord show --json connections | jq -c '[[.qpn], [.peer_qpn]]')" \
		"$(jq -c 'select(.event == "up") | [.qpns, .peer_qpns]' "$TMP/up")"
}

counters() {
	ibaccord show --json counters | jq -r '"\(.retries) \(.rejects) \(.timeouts)"'
}

counters_follow_retries_rejects_and_timeouts() {
	local before after

	read -ra before < <(counters)
	listen server 2 --reject no --count 1
	connect rejected 1 192.0.2.2
	ends rejected 1
	ends server 0
	connect late 1 192.0.2.2 --deadline $((3 * SLOWDOWN))
	ends late 1
	read -ra after < <(counters)
	((after[0] > before[0])) || fail "no retry was counted"
	expect_eq "$((after[1] - before[1])) $((after[2] - before[2]))" "1 1" "rejects and timeouts"
}

# One object of each type lives its life in node 1.
one_of_each() {
	listen server 2 --count 1
	connect client 1 192.0.2.2 --ping 1
	start route 1 ibaccord resolve 192.0.2.2
	start group 1 ibaccord join 239.1.2.8 --dev "$NETDEV" --hold 0.1
	ends client 0
	ends route 0
	ends group 0
	ends server 0
}

LIVES='connection: resolving awaiting_qp requesting replied up closing ended
endpoint: bound ended
group: joining joined ended
route: resolving resolved ended'

# Turns lines of a type and a state into a line for each type.
lives() {
	awk '{ life[$1] = life[$1] " " $2 } END { for (type in life) print type ":" life[type] }' | sort
}

monitor_follows_each_change() {
	start monitor 1 ibaccord monitor --json
	ip netns exec node1 "${STRANGER[@]}" ibaccord monitor --json --count 1 >"$TMP/stranger" &
	pids[stranger]=$!
	awaits monitor monitoring
	awaits stranger monitoring
	one_of_each
	# The other user's first news is of its own.
	node1 "${STRANGER[@]}" ibaccord resolve 192.0.2.2
	ends stranger 0
	shows stranger state .uid 4321
	wait_until 60 eval "((\$(grep -c '\"state\":\"ended\"' '$TMP/monitor') >= 4))"
	expect_eq "$(jq -r 'select(.event == "state") | "\(.type) \(.state)"' "$TMP/monitor" | lives)" \
		"$LIVES"
}

# a_slow_monitor_shows_or_counts CHANGES MISSED
a_slow_monitor_shows_or_counts() {
	local nowhere

	start_stuck monitor 1 ibaccord monitor --json --hold 0
	# A route that fails at once has one state.
	mapfile -t nowhere < <(yes 203.0.113.1 | head -n "$1")
	expect_fail node1 "${NOBODY[@]}" ibaccord resolve "${nowhere[@]}" &>/dev/null
	unstick monitor
	ends monitor 0
	expect_eq "$(jq -cs 'map(.missed | numbers) | [length, add]' "$TMP/monitor")" "[$(($1 - $2)),$2]"
}

has_connection() {
	[[ $(node1 ibaccord show connections) == *"$1"* ]]
}

a_connect_is_active_until_it_takes_a_request() {
	start monitor 1 ibaccord monitor --json
	awaits monitor monitoring
	connect lost 1 192.0.2.99 --deadline 600
	wait_until 60 has_connection resolving
	expect_eq "$(node1 ibaccord show --json connections | jq -c '[.state, .role]')" '["resolving","active"]'
	kill "${pids[lost]}"
	wait_until 60 has_printed monitor '"role":"active","state":"ended"'
	expect_fail has_printed monitor passive
}

trace_events_cover_each_change() {
	local instance=/sys/kernel/tracing/instances/ib_accord_selftest server

	mkdir "$instance"
	defer rmdir "$instance"
	echo 1 >"$instance/events/ib_accord/enable"
	one_of_each
	sed -En 's/.* file=([0-9]+) .*object=([A-Z]+) state=([A-Z_]+) .*/\L\2 \3 \1/p' "$instance/trace" |
		sed 's/^conn /connection /' >"$TMP/trace"
	server=$(awk '$2 == "listening" { print $3 }' "$TMP/trace")
	expect_eq "$(grep -v " $server\$" "$TMP/trace" | lives)" "$LIVES"
	expect_eq "$(grep " $server\$" "$TMP/trace" | lives | xargs)" \
		"connection: requested accepted up ended endpoint: bound listening bound ended"
}

ktap_main resolve_prints_the_chain resolve_says_where_it_breaks_and_what_to_check \
	show_names_owners_and_keeps_users_apart counters_follow_retries_rejects_and_timeouts \
	monitor_follows_each_change "a_slow_monitor_shows_or_counts "{"2000 0","4200 104"} \
	a_connect_is_active_until_it_takes_a_request trace_events_cover_each_change
