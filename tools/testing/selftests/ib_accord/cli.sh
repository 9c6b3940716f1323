#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The ibaccord command, run by an ordinary user, against itself and against rdma-core's programs.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=lose.sh
. "$here/lose.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"

text_of() {
	printf "%0$1d" 7
}

show_lists_ports_and_counts() {
	local device=rxe1 link=ethernet guid

	[[ $LAB_FABRIC == roce ]] || device=sim1 link=infiniband
	guid=$(<"/sys/class/infiniband/$device/node_guid")
	listen server 1
	start json 1 ibaccord show --json
	start text 1 ibaccord show
	ends json 0
	ends text 0
	expect_eq "$(jq -c "select(.device == \"$device\") | [.link, .state, .guid]" "$TMP/json")" \
		"[\"$link\",\"active\",\"$guid\"]"
	expect_eq "$(jq 'select(.type == "counters") | .endpoints' "$TMP/json")" 1
	expect_match "$(<"$TMP/text")" "$device +1 +$link +active +[0-9]+ +$guid"
}

connect_meets_listen() {
	listen server 2 --count 1 --data "$(text_of 192)"
	connect client 1 192.0.2.2 --data "$(text_of 64)" --ping 30
	ends client 0
	ends server 0
	expect_eq "$(jq -r .event "$TMP/client" | xargs)" "up down"
	shows client up '.role, .crossed, .data' "\"active\",false,\"$(text_of 192)\""
	shows server up '.role, .crossed, .data' "\"passive\",false,\"$(text_of 64)\""
	shows client down '.cause, .answered' '"closed",30'
	shows server down '.cause, .echoed' '"peer_closed",30'
}

# both_ping PINGS1 PINGS2 OPTION...
both_ping() {
	connect one 1 192.0.2.2 --ping "$1" "${@:3}"
	connect two 2 192.0.2.1 --ping "$2" "${@:3}"
	ends one 0
	ends two 0
	shows one down '.answered, .echoed' "$1,$2"
	shows two down '.answered, .echoed' "$2,$1"
}

# The pinger is stopped while the other side comes up, and finds nothing to do.
connect_waits_for_a_slow_pinger() {
	lose rep
	listen server 2 --count 1 --ping 50
	connect client 1 192.0.2.2 --cm-timeout 17
	wait_until 60 has_printed server '"step":"accept"'
	kill -STOP "${pids[server]}"
	lose_nothing
	awaits client up
	expect_fail has_ended client
	kill -CONT "${pids[server]}"
	ends client 0
	ends server 0
	shows client down .echoed 50
}

listen_waits_for_a_pinger() {
	listen server 2 --count 1 --hold 0
	connect client 1 192.0.2.2 --ping 200
	ends client 0
	ends server 0
}

data_covers_a_lost_rtu() {
	lose rtu
	listen server 2 --count 1
	connect client 1 192.0.2.2 --ping 3
	ends client 0
	ends server 0
	has_printed server '"step":"notify"'
}

hold_keeps_the_connection() {
	listen server 2 --count 1
	connect client 1 192.0.2.2 --hold 2.5
	ends client 0
	ends server 0
	expect_eq "$(jq -s '.[1].time - .[0].time >= 2.5' "$TMP/client")" true
}

a_dead_peer_fails_the_pings() {
	listen server 2
	connect client 1 192.0.2.2 --ping 100000000
	awaits server up
	kill -KILL "${pids[server]}"
	ends client 1
	complains client 'only [0-9]+ of 100000000 echoes came'
}

a_silent_peer_fails_the_pings() {
	listen server 2
	connect client 1 192.0.2.2 --ping 100000000 --deadline 8
	awaits server up
	kill -STOP "${pids[server]}"
	ends client 1
	complains client 'none came for 8s'
}

count_counts_connections() {
	local key

	listen server 2 --count 3
	for key in 1 2 0xffffffffffffffff; do
		connect "client$key" 1 192.0.2.2 --local-port 0 --key "$key" --ping 5
	done
	for key in 1 2 0xffffffffffffffff; do
		ends "client$key" 0
	done
	ends server 0
	expect_eq "$(grep -c '"event":"up"' "$TMP/server")" 3
	has_printed server '"key":18446744073709551615'
}

# reject WIRE LENGTH
reject() {
	listen server 2 --wire "$1" --count 1 --reject "$(text_of "$2")"
	connect client 1 192.0.2.2 --wire "$1" --data let-me-in
	ends client 1
	ends server 0
	shows client rejected '.reason, .cause, .data' "28,\"peer_application\",\"$(text_of "$2")\""
	shows server rejected .request_data '"let-me-in"'
	refuses 1 "room for $2" listen --port 7471 --wire "$1" --reject "$(text_of $(($2 + 1)))"
}

an_absent_peer_is_named() {
	listen other 2 --from 192.0.2.2 --count 1
	start hasty 1 ibaccord connect 192.0.2.2 --json --port 7001 --no-wait
	start patient 1 ibaccord connect 192.0.2.2 --json --port 7002 --deadline 5
	ends hasty 1
	ends patient 1
	shows hasty rejected '.reason, .cause' '8,"peer_stack"'
	shows patient failed .cause '"no_listener"'
	complains patient 'nobody at the peer listens.*start the other side'
}

options_reach_the_qps() {
	listen server 2 --count 1 --srq --rnr-retry-count 5 --responder-resources 2
	connect client 1 192.0.2.2 --from 192.0.2.1 --mtu 512 --retry-count 4 --rnr-retry-count 6 \
		--ack-timeout 20 --responder-resources 3 --initiator-depth 8 --ping 5 --size 2000
	ends client 0
	ends server 0
	shows client up '.mtu, .retry_count, .rnr_retry_count, .ack_timeout, .peer_srq' 512,4,5,20,true
	shows server up '.mtu, .retry_count, .rnr_retry_count, .ack_timeout, .peer_srq' 512,4,6,20,false
	shows client up '.responder_resources, .initiator_depth' 3,2
	shows server up '.responder_resources, .initiator_depth' 2,3
}

tos_and_flow_label_reach_the_qps() {
	listen server 2 --count 1
	connect client 1 2001:db8::2 --tos 0x68 --flow-label 0xabcde
	ends client 0
	shows server up '.tos, .flow_label' "$((0x68)),$((0xabcde))"
}

# reaches ADDR
reaches() {
	listen server 2 --count 1
	connect client 1 "$1" --ping 1
	ends client 0
	ends server 0
}

a_name_is_an_address() {
	# Its first address leads to no RDMA device.
	mkdir -p /etc/netns/node1
	defer rm /etc/netns/node1/hosts
	printf '%s peer.test\n' 127.0.0.9 192.0.2.2 >/etc/netns/node1/hosts
	reaches Peer.TEST
}

a_link_local_address_needs_its_zone() {
	reaches '[FE80::FF:FE00:2%eth1]'
	refuses 1 'link-local.*fe80::1%eth0' connect fe80::ff:fe00:2 --port 7471
}

a_gid_is_an_address() {
	reaches "gid:$(</sys/class/infiniband/sim2/ports/1/gids/0)%0xffff"
}

people_see_the_steps_and_no_control_characters() {
	start server 2 ibaccord listen --port 7471 --count 1 --data $'\e[2J\n'
	start client 1 ibaccord connect 192.0.2.2 --port 7471 --ping 2 --verbose
	ends client 0
	ends server 0
	expect_match "$(<"$TMP/client")" \
		'sent REQ with QP.*got REP from.*GUID.*sent RTU.*up: 192.0.2.2:7471.*ping: 2 of 2.*down: '
	has_printed client 'saying "\u{1b}[2J\n"'
}

errors_give_the_cure() {
	refuses 1 'bad address.*expected a host name' connect 192.0.2 --port 7471
	refuses 1 'no route.*ip route' connect 198.51.100.1 --port 7471
	refuses 1 'itself.*different local ports' connect 192.0.2.1 --port 7471
	refuses 1 'privileged.*CAP_NET_BIND_SERVICE' listen --port 80
	refuses 1 'not this host.*ip address' listen --port 7471 --from 192.0.2.2
	refuses 1 'port.*not allowed' listen --port 65536
	refuses 1 'MTU.*not allowed' connect 192.0.2.2 --port 7471 --mtu 1000
	refuses 1 'key.*native profile' connect 192.0.2.2 --port 7471 --wire rdma-cm --key 1
	refuses 1 '20 bytes.*room for 19' connect 192.0.2.2 --port 7471 --lanes 16 --data "$(text_of 20)"
	refuses 2 'number of seconds' connect 192.0.2.2 --port 7471 --hold soon
	listen server 1
	refuses 1 'port is in use' connect 192.0.2.2 --port 7471 --json
	shows cli failed .cause '"port_in_use"'
}

no_device_gives_the_cure() {
	ip -n node1 link add plain0 up type veth peer plain1
	defer ip -n node1 link del plain0
	ip -n node1 link set plain1 up
	ip -n node1 address add 203.0.113.1/24 dev plain0
	refuses 1 'no RDMA device.*rdma link add' connect 203.0.113.2 --port 7471
}

no_module_gives_the_cure() {
	expect_fail unshare -m sh -ec 'mount -t tmpfs none /dev/infiniband
		mount -t tmpfs none /sys/module; exec ibaccord show' 2>"$TMP/cli.err"
	complains cli 'not loaded.*modprobe ib_accord'
}

# rdma_server takes one message of 16 bytes, and sends one of its own.
we_call_rdma_server() {
	start stock 2 rdma_server -s 192.0.2.2
	connect ours 1 192.0.2.2 --wire rdma-cm --ping 1 --any-reply
	ends ours 0
	ends stock 0
	has_printed stock 'end 0'
	shows ours down .answered 1
}

a_reply_is_not_an_echo() {
	start stock 2 rdma_server -s 192.0.2.2
	connect ours 1 192.0.2.2 --wire rdma-cm --ping 1
	ends ours 1
	complains ours 'only 0 of 1 echoes.*--any-reply'
}

rdma_client_calls_us() {
	listen ours 2 --wire rdma-cm --count 1
	start stock 1 rdma_client -s 192.0.2.2
	ends stock 0
	ends ours 0
	has_printed stock 'end 0'
	shows ours down .echoed 1
}

# ucmatose's server sends 10 messages, waits for 10, and hangs up.
we_call_ucmatose() {
	start stock 2 ucmatose -b 192.0.2.2
	connect ours 1 192.0.2.2 --wire rdma-cm --no-greeting --hold 100
	ends ours 0
	ends stock 0
	has_printed stock 'data transfers complete'
	shows ours down '.cause, .echoed' '"peer_closed",10'
}

ucmatose_calls_us() {
	listen ours 2 --wire rdma-cm --count 2 --ping 10 --any-reply --hold 0
	start stock 1 ucmatose -s 192.0.2.2 -c 2
	ends stock 0
	ends ours 0
	has_printed stock 'data transfers complete'
	expect_eq "$(jq 'select(.event == "down").answered' "$TMP/ours" | xargs)" "10 10"
}

a_silent_ucmatose_is_hung_up_on() {
	listen ours 2 --wire rdma-cm --count 1
	start stock 1 ucmatose -s 192.0.2.2 -C 0
	ends stock 0
	ends ours 0
	shows ours down .cause '"closed"'
}

if [[ $LAB_FABRIC == ib ]]; then
	by_fabric=(a_gid_is_an_address)
else
	by_fabric=(a_link_local_address_needs_its_zone tos_and_flow_label_reach_the_qps)
fi

ktap_main show_lists_ports_and_counts connect_meets_listen \
	"both_ping "{"0 0","300 0","0 300","1 300","300 300"} \
	"both_ping 100 40 --lanes 16 --size 4096" "both_ping 100 40 --lanes 3 --srq" \
	connect_waits_for_a_slow_pinger listen_waits_for_a_pinger data_covers_a_lost_rtu \
	hold_keeps_the_connection a_dead_peer_fails_the_pings a_silent_peer_fails_the_pings \
	count_counts_connections "reject "{"native 144","rfc4755 140","rdma-cm 148"} \
	an_absent_peer_is_named options_reach_the_qps a_name_is_an_address "${by_fabric[@]}" \
	people_see_the_steps_and_no_control_characters \
	errors_give_the_cure no_device_gives_the_cure no_module_gives_the_cure \
	we_call_rdma_server a_reply_is_not_an_echo rdma_client_calls_us \
	we_call_ucmatose ucmatose_calls_us a_silent_ucmatose_is_hung_up_on
