#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What `ibaccord join`, `send`, `resolve`, `show` and `monitor` print for an ordinary user.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"

# send NODE GROUP OPTION...
send() {
	start sender "$1" ibaccord send --dev "$NETDEV$1" "${@:2}"
	ends sender 0
}

# lists NAME TYPE FILTER EXPECTED: as `shows`, for `ibaccord show`.
lists() {
	expect_eq "$(jq -c "select(.type == \"$2\") | [$3]" "$TMP/$1")" "[$4]" "$1's $2: $3"
}

# join_prints_what_send_sends GROUP FROM
join_prints_what_send_sends() {
	member first 1 "$1" --count 1
	start people 1 ibaccord join "$1" --dev "${NETDEV}1" --count 1
	member deaf 1 "$1" --no-attach
	wait_until 60 has_printed people joined:
	keep_sending first send 2 "$1" --data $'\e[2J' --size 6
	ends people 0
	expect_match "$(<"$TMP/people")" "joined: .* on ${NETDEV}1 \(${DEVICE}1\).*QP [0-9]+ is attached"
	has_printed people 'message: 6 bytes from '
	has_printed people ': "\u{1b}[2J.."'
	shows first message '.group, .from, .length, .data_hex' "\"${1,,}\",\"$2\",6,\"1b5b324a2e2e\""

	member all 1 "$1" --count 200
	send 2 "$1" --count 200 --json
	shows sender sent .count 200
	ends all 0
	expect_eq "$(jq -r 'select(.event == "message").data' "$TMP/all")" "$(seq -f 'datagram %g' 200)"
	expect_eq "$(jq -c '[.event, .qpn]' "$TMP/deaf")" '["joined",null]'
}

# rxe stops a QP whose packet cannot leave, and the module knows nothing of that.
a_sender_outlives_its_qp() {
	member receiver 1 239.1.2.3 --count 3
	ip netns exec node2 nft 'table ip stop { chain out { type filter hook output priority 0;
		ip daddr 239.1.2.3 drop; }; }'
	defer ip netns exec node2 nft destroy table ip stop
	start sender 2 ibaccord send 239.1.2.3 --dev eth2 --count 3 --json
	awaits sender rejoined
	ip netns exec node2 nft destroy table ip stop
	ends sender 0
	ends receiver 0
	expect_match "$(<"$TMP/sender")" 'QP [0-9]+ failed: [^}]*"event":"lost"'
}

too_few_datagrams_are_a_failure() {
	start held 1 ibaccord join 239.1.2.3 239.1.2.4 --dev "${NETDEV}1" --hold 0.5 --json
	refuses 1 'only 0 of 3 datagrams came' join 239.1.2.5 --dev "${NETDEV}1" --hold 0.5 --count 3
	ends held 0
	expect_eq "$(jq -cs '[(map(.group) | sort), (map(.qpn) | unique | length)]' "$TMP/held")" \
		'[["239.1.2.3","239.1.2.4"],1]'
}

a_slow_member_prints_what_came_in_time() {
	member deaf 1 239.1.2.6 --no-attach
	member first 1 239.1.2.6 --count 1
	keep_sending first send 2 239.1.2.6
	start_stuck slow 1 ibaccord join 239.1.2.6 --dev "${NETDEV}1" --hold 0 --count 100
	member quick 1 239.1.2.6 --count 101
	send 2 239.1.2.6 --count 101
	ends quick 0
	unstick slow
	ends slow 0
}

# socat_send ADDRESS
socat_send() {
	ip netns exec node2 socat -u - "$1,so-bindtodevice=ib2" <<<tick
}

# sockets_and_qps_talk 4|6 GROUP NODE2
sockets_and_qps_talk() {
	local group=$2 any=0.0.0.0 membership=ip-add-membership=$2:ib2

	[[ $1 == 4 ]] || group=[$2] any='[::]' membership=ipv6-join-group=[$2]:ib2
	member ours 1 "$2" --count 1
	keep_sending ours socat_send "udp$1-sendto:$group:7000,bind=$any:4000"
	shows ours message '.udp, .from, .to, .data' "true,\"$3:4000\",\"$group:7000\",\"tick\\n\""

	start socket 2 socat -u "udp$1-recvfrom:7001,$membership" -
	keep_sending socket send 1 "$2" --port 7001 --data tock
	expect_eq "$(<"$TMP/socket")" tock
}

resolve_prints_the_chain() {
	local gid last

	start json 1 ibaccord resolve node2 --json
	start text 1 ibaccord resolve 192.0.2.2 198.51.100.1
	ends json 0
	ends text 1
	if [[ $LAB_FABRIC == ib ]]; then
		gid=$(ibaccord show gids --json | jq 'select(.device == "sim2").gid')
		shows json resolved '.dgid, .dmac, .dlid' "$gid,null,$(($(</sys/class/infiniband/sim2/ports/1/lid)))"
		last='neighbour +has the GID fe80:.*path +LID [0-9]+ to LID [0-9]+, SL 0, P_Key 0xffff.*Gb/s'
	else
		shows json resolved '.sgid, .dgid, .dmac' '"::ffff:192.0.2.1","::ffff:192.0.2.2","02:00:00:00:00:02"'
		last='neighbour +02:00:00:00:00:02, from 02:00:00:00:00:01, no VLAN.*path +to ::ffff:192.0.2.2'
	fi
	shows json resolved '.device, .netdev, .vlan, (.sgid_index | type)' \
		"\"${DEVICE}1\",\"${NETDEV}1\",null,\"number\""
	expect_match "$(<"$TMP/text")" \
		"route +from 192.0.2.1 on ${NETDEV}1, with no gateway.*device +${DEVICE}1 port 1.*gid .*index.*$last"
	expect_match "$(<"$TMP/text")" '198.51.100.1. +route +FAILED: there is no route. +check .*ip route'
}

show_and_monitor_tell_of_each_object() {
	local link=ethernet ipoib=null guid owner

	[[ $LAB_FABRIC == roce ]] || link=infiniband ipoib=true
	guid=$(<"/sys/class/infiniband/${DEVICE}1/node_guid")
	start monitor 1 ibaccord monitor --json
	start people 1 ibaccord monitor
	awaits monitor monitoring
	wait_until 60 has_printed people monitoring
	listen server 1
	connect client 2 192.0.2.1 --key 5 --hold 1000
	start route 1 ibaccord resolve 192.0.2.2 --json --hold 1000
	member sharer 1 239.1.2.3 --ipoib share
	member other 1 239.1.2.3 --no-attach
	awaits server up
	awaits route resolved
	start json 1 ibaccord show --json
	start text 1 ibaccord show
	start part 1 ibaccord show --json Groups counters
	ends json 0
	ends text 0
	ends part 0

	expect_eq "$(jq -r .type "$TMP/part" | xargs)" "group counters"
	expect_eq "$(jq -c "select(.type == \"port\" and .guid == \"$guid\") | [.device, .link, .state]" \
		"$TMP/json")" "[\"${DEVICE}1\",\"$link\",\"active\"]"
	lists json endpoint '.local, .state, .pid, .uid, .command' \
		"\"*:7471\",\"listening\",${pids[server]},65534,\"ibaccord\""
	lists json connection '.key, .state, .role, .qpn' \
		"5,\"up\",\"passive\",$(jq 'select(.event == "up").qpns[0]' "$TMP/server")"
	lists json group '.group, .ipoib.attached, (.members[] | .pid, .terms)' \
		"\"239.1.2.3\",$ipoib,${pids[sharer]},\"share\",${pids[other]},\"bypass\""
	lists json route '.peer, .state' '"192.0.2.2","resolved"'
	lists json counters '.endpoints, .groups, .routes' 2,2,1
	owner='ibaccord\[[0-9]+\] uid 65534'
	expect_match "$(<"$TMP/text")" "${DEVICE}1 +1 +$link +active +[0-9]+ +$guid.*${DEVICE}1/1 +0 +fe80:.*\
\*:7471 +listening .*$owner.*key 5 +up .*passive, QP.*239.1.2.3 +${NETDEV}1 .*MGID.*$owner +joined.*\
192.0.2.1 to 192.0.2.2 +resolved.*rejoins"

	kill "${pids[sharer]}"
	wait_until 60 has_printed people "group 239.1.2.3: ended"
	wait_until 60 has_printed monitor '"state":"ended"'
	expect_eq "$(jq -r "select(.pid == ${pids[sharer]}).state" "$TMP/monitor" | xargs)" "joining joined ended"
	expect_match "$(<"$TMP/people")" "connection .* key 5: up; $owner"
}

if [[ $LAB_FABRIC == ib ]]; then
	by_fabric=("join_prints_what_send_sends "{"239.1.2.3 192.0.2.2:7000","gid:FF12:1::7 gid:$(
		ibaccord show gids --json | jq -r 'select(.device == "sim2").gid')"}
		"sockets_and_qps_talk "{"4 239.1.2.3 192.0.2.2","6 ff05::123 [2001:db8::2]"})
else
	by_fabric=("join_prints_what_send_sends "{"239.1.2.3 192.0.2.2","FF05::123 2001:db8::2"}
		a_sender_outlives_its_qp)
fi

ktap_main "${by_fabric[@]}" too_few_datagrams_are_a_failure a_slow_member_prints_what_came_in_time \
	resolve_prints_the_chain show_and_monitor_tell_of_each_object
