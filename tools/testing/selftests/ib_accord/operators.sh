#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `ibaccord history`, `metrics`, `show peers`, the filters, and `doctor ADDR`.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=lose.sh
. "$here/lose.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"

STRANGER=(setpriv --reuid=4322 --regid=4322 --clear-groups)

# on NODE FILTER ARGUMENT...: jq's FILTER of each object that the command prints.
on() {
	ip netns exec "node$1" "${AS[@]}" ibaccord --json "${@:3}" | jq -c "[$2]" | xargs -r
}
AS=()

# gives EXPECTED NODE FILTER ARGUMENT...
gives() {
	[[ $(on "${@:2}") == "$1" ]]
}

history_keeps_what_nobody_watched() {
	local before=$EPOCHSECONDS

	listen server 2 --count 1
	connect good 1 192.0.2.2 --ping 1 --hold 0.5
	ends good 0
	ends server 0
	# The others must not keep it from making its QP.
	connect late 1 192.0.2.2 --verbose --deadline $((2 * SLOWDOWN))
	wait_until 60 has_printed late '"step":"offer"'
	connect lost 1 203.0.113.1 --local-port 0
	start route 1 ibaccord resolve 192.0.2.98 --deadline 0.3
	start group 1 ibaccord join 239.1.2.9 --dev "${NETDEV}1" --hold 0.1
	ends late 1
	ends lost 1
	ends route 1
	ends group 0

	expect_eq "$(on 1 ".peer, .cause, .was_up, .attempts, .uid, .stages.up > 0.4, .time >= $before" \
		history --process "${pids[good]}")" '[192.0.2.2:7471,closed,true,1,65534,true,true]'
	expect_eq "$(on 1 '.cause, .was_up, .attempts > 1, .stages.backoff > 0, .stages.up == 0, .age > 1, .reason' \
		history --process "${pids[late]}")" '[no_listener,false,true,true,true,true,8]'
	expect_eq "$(on 1 '.peer, .cause' history --process "${pids[lost]}")" '[203.0.113.1:7471,no_route]'
	expect_eq "$(on 1 '.type, .cause, .stages.resolve > .age / 2' history --peer 192.0.2.98)" '[route,no_neighbour,true]'
	expect_eq "$(on 1 '.peer, .was_up' history --peer 239.1.2.9)" '[239.1.2.9,true]'
	# On InfiniBand the listener knew its caller by GID.
	expect_eq "$(on 2 .cause history --peer node1 --process "${pids[server]}")" '[peer_closed]'

	expect_eq "$(on 1 .pid history --cause No-Listener,peer_lost --peer node2:7471 --since 10m \
		--process "${pids[late]}")" "[${pids[late]}]"
	expect_eq "$(on 1 .pid history --peer 192.0.2.2:7472 --process "${pids[late]}")" ''
	expect_eq "$(on 1 .pid history --since 1 --process "${pids[good]}")" ''
	expect_match "$(ip netns exec node1 ibaccord history --process "${pids[late]}")" \
		"Z +connection 192.0.2.1:7471 to 192.0.2.2:7471 +failed: no_listener +${DEVICE}1/1 .*backoff [0-9]"
	refuses 2 'expected one of .*peer_lost' history --cause nonsense
}

history_keeps_users_and_namespaces_apart() {
	local nowhere AS=()

	expect_fail ip netns exec node1 "${STRANGER[@]}" ibaccord resolve 203.0.113.7
	mapfile -t nowhere < <(yes 203.0.113.8 | head -n 4100)
	expect_fail ip netns exec node1 "${NOBODY[@]}" ibaccord resolve "${nowhere[@]}" 203.0.113.9 &>/dev/null

	expect_eq "$(on 1 .uid history --peer 203.0.113.7)" '[4322]'
	expect_eq "$(on 2 .uid history --peer 203.0.113.7)" ''
	ip netns exec node1 "${NOBODY[@]}" ibaccord history >"$TMP/text"
	expect_eq "$(grep -c 'uid 65534' "$TMP/text") $(grep -c uid "$TMP/text")" '4096 4096'
	expect_match "$(tail -n 1 "$TMP/text")" 203.0.113.9
	AS=("${STRANGER[@]}")
	expect_eq "$(on 1 .peer history)" '[203.0.113.7]'
}

# Sixteen users' records are all that it holds. The module is loaded afresh, so that no others count.
history_takes_from_the_fullest_when_it_is_full() {
	local nowhere uid

	reload_module
	defer reload_module
	expect_fail ip netns exec node1 "${STRANGER[@]}" ibaccord resolve 203.0.113.{6,7}
	mapfile -t nowhere < <(yes 203.0.113.8 | head -n 4096)
	for uid in {5001..5016}; do
		expect_fail ip netns exec node1 setpriv --reuid="$uid" --regid="$uid" --clear-groups \
			ibaccord resolve "${nowhere[@]}" &>/dev/null
	done
	# How many users have how many records.
	expect_eq "$(ip netns exec node1 ibaccord history | grep -o 'uid [0-9]*' | uniq -c |
		awk '{ print $1 }' | sort -n | uniq -c | xargs)" '1 2 2 4095 14 4096'
}

reload_module() {
	wait_until 60 rmmod ib_accord
	modprobe ib_accord
}

history_numbers_a_process_as_the_reader_does() {
	local inner

	# The shell is process 1 of its namespace, and the command process 2.
	inner=$(ip netns exec node1 unshare --pid --fork sh -c \
		'ibaccord resolve 203.0.113.5 >&2; ibaccord history --json --peer 203.0.113.5' | jq .pid)
	expect_eq "$inner" 2
	# Later records are the filter's own, which looks for the address's GID if some peer has only that.
	expect_eq "$(ip netns exec node1 ibaccord history --json --peer 203.0.113.5 | jq -s 'first.pid > 2')" true
	expect_eq "$(ip netns exec node1 unshare --pid --fork ibaccord history --json --peer 203.0.113.5 |
		jq -s first.pid)" 0
}

# sample FILE NAME
sample() {
	awk -v name="ib_accord_$2" '$1 == name { value = $2 } END { print value + 0 }' "$TMP/$1"
}

grew() {
	expect_eq "$(($(sample after "$1") - $(sample before "$1")))" "$2" "$1"
}

metrics_count_by_port_cause_and_state() {
	local port="device=\"${DEVICE}1\",port=\"1\",type=\"connection\""

	listen server 2
	start refuser 2 ibaccord listen --json --verbose --reject no --port 7472
	awaits refuser listening
	ibaccord metrics >"$TMP/before"
	start rejected 1 ibaccord connect 192.0.2.2 --port 7472
	connect up 1 192.0.2.2 --hold 600 --tos 100
	ends rejected 1
	awaits server up
	awaits up up
	ibaccord metrics >"$TMP/after"

	promtool check metrics <"$TMP/after"
	expect_fail grep -v -e '^# ' -e '^ib_accord_' "$TMP/after"
	expect_fail grep -F 192.0.2 "$TMP/after"
	grew "ups_total{$port}" 1
	grew "ends_total{$port,cause=\"peer_application\"}" 1
	grew 'objects{type="connection",state="up"}' 2
	grew 'objects{type="connection",state="requesting"}' 0
	grew setup_seconds_count 2
	grew 'setup_seconds_bucket{le="+Inf"}' 2
	grew 'setup_seconds_bucket{le="0.000064"}' 0
	grew sa_path_query_seconds_count "$([[ $LAB_FABRIC == ib ]] && echo 2 || echo 0)"
}

show_gives_peers_ages_and_obstacles() {
	local AS=()

	listen server 2
	connect one 1 192.0.2.2 --hold 600 --keepalive 600
	connect two 1 192.0.2.2 --hold 600 --local-port 0
	start waiting 1 ibaccord connect 192.0.2.2 --port 7472 --deadline 600
	wait_until 60 gives '[192.0.2.2,2,heard,ib_accord,true,true]' 1 \
		'.peer, .connections, .state, .responder, .rtt > 0, .heard < 30' show peers
	wait_until 60 gives "[${pids[waiting]},no_listener,true]" 1 '.pid, .obstacle, .age > 0' \
		show connections --peer node2:7472
	expect_eq "$(on 1 .pid show connections --state UP --process "${pids[one]}")" "[${pids[one]}]"
	expect_eq "$(on 1 .type show connections peers --peer 192.0.2.9)" ''
	expect_eq "$(on 2 .connections show peers --peer 192.0.2.1)" '[2]'
	expect_match "$(ip netns exec node1 ibaccord show peers)" "192.0.2.2 +heard +${DEVICE}1/1 +2 +[0-9.]+m?s ago .*ib_accord"

	lose_everything
	kill "${pids[two]}"
	wait_until 60 gives '[1,1,1]' 1 '.connections, .unanswered + .queued, .endings' show peers
	AS=("${STRANGER[@]}")
	expect_eq "$(on 1 .peer show peers)" ''
}

# examine STATUS FINDINGS ARGUMENT...
examine() {
	start doctor 1 ibaccord doctor --json "${@:3}"
	ends doctor "$1"
	expect_eq "$(jq -r 'select(.check | test("route|cm|accord|mtu|peer")) | "\(.check):\(.status)"' \
		"$TMP/doctor" | xargs)" "$2"
}

doctor_follows_the_way_to_a_peer() {
	listen server 2
	examine 0 'route:ok cm:ok accord:ok mtu:ok' '[2001:db8::2]:7471'
	has_printed doctor "packets of $([[ $LAB_FABRIC == ib ]] && echo 4096 || echo 1024) bytes reach"
	examine 1 'route:ok cm:ok accord:ok mtu:fault' node2 --port 7472
	has_printed doctor 'ibaccord listen --port 7472'
	examine 1 route:fault 203.0.113.1
}

doctor_finds_a_silent_cm() {
	if [[ $LAB_FABRIC == ib ]]; then
		echo 'drop class=cm' >/sys/kernel/config/ibdevsim/sim2/faults
	else
		ip netns exec node2 nft 'table inet lose {
			chain input { type filter hook input priority 0; udp dport 4791 drop; }; }'
	fi
	defer lose_nothing
	examine 1 'route:ok cm:fault' 192.0.2.2 --deadline 3
}

# doctor_finds_a_link_that_drops_long_packets NODE WAY: those that go to that node.
doctor_finds_a_link_that_drops_long_packets() {
	if [[ $LAB_FABRIC == ib ]]; then
		defer eval "echo none >/sys/kernel/config/ibdevsim/sim$1/quirks"
		echo drop_long >"/sys/kernel/config/ibdevsim/sim$1/quirks"
	else
		defer ip netns exec "node$1" nft destroy table inet long
		ip netns exec "node$1" nft 'table inet long {
			chain input { type filter hook input priority 0; udp dport 4791 udp length > 600 drop; }; }'
	fi
	listen server 2
	examine 1 'route:ok cm:ok accord:ok mtu:fault' 192.0.2.2:7471 --deadline $((4 * SLOWDOWN))
	has_printed doctor "packets of 1024 bytes do not ${*:2} 192.0.2.2:7471, though those of 512 do"
}

# That takes 65,536 calls, which is too many for the checkers.
full=(history_takes_from_the_fullest_when_it_is_full)
[[ $LAB_KERNEL == stock ]] || full=()

ktap_main history_keeps_what_nobody_watched history_keeps_users_and_namespaces_apart \
	"${full[@]}" history_numbers_a_process_as_the_reader_does metrics_count_by_port_cause_and_state \
	show_gives_peers_ages_and_obstacles \
	doctor_follows_the_way_to_a_peer doctor_finds_a_silent_cm \
	"doctor_finds_a_link_that_drops_long_packets "{"2 reach","1 come back from"}
