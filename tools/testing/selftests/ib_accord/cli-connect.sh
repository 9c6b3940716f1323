#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `ibaccord connect` and `listen`, run by an ordinary user.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"
# shellcheck source=lose.sh
. "$here/lose.sh"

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

a_dead_peer_fails_the_pings() {
	listen server 2
	connect client 1 192.0.2.2 --ping 100000000
	awaits server up
	kill -KILL "${pids[server]}"
	ends client 1
	complains client 'only [0-9]+ of 100000000 echoes came'
}

# All that takes seconds by its nature, side by side.
each_wait_ends_as_it_should() {
	listen server 2
	connect silenced 1 192.0.2.2 --ping 100000000 --deadline 8
	awaits server up
	kill -STOP "${pids[server]}"
	# The others must not keep it from making its QP.
	start patient 1 ibaccord connect 192.0.2.2 --json --verbose --port 7002 --deadline $((5 * SLOWDOWN))
	wait_until 60 has_printed patient '"step":"offer"'
	start host 2 ibaccord listen --port 7000 --count 1
	start guest 1 ibaccord connect 192.0.2.2 --json --port 7000 --hold 2.5
	start hasty 1 ibaccord connect 192.0.2.2 --json --port 7001 --no-wait
	start closer 2 ibaccord listen --json --verbose --port 7003 --wire rdma-cm --count 1
	awaits closer listening
	start silent 1 ucmatose -s 192.0.2.2 -p 7003 -C 0

	ends guest 0
	ends host 0
	expect_eq "$(jq -s '.[1].time - .[0].time >= 2.5' "$TMP/guest")" true
	ends hasty 1
	shows hasty rejected '.reason, .cause' '8,"peer_stack"'
	ends patient 1
	shows patient failed .cause '"no_listener"'
	complains patient 'nobody at the peer listens.*start the other side'
	ends silent 0
	ends closer 0
	shows closer down .cause '"closed"'
	ends silenced 1
	complains silenced 'none came for 8s'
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

if [[ $LAB_FABRIC == ib ]]; then
	by_fabric=(a_gid_is_an_address)
else
	by_fabric=(a_link_local_address_needs_its_zone tos_and_flow_label_reach_the_qps)
fi

ktap_main connect_meets_listen "both_ping "{"0 0","300 0","1 300"} \
	"both_ping 100 40 --lanes 16 --size 4096" "both_ping 40 100 --lanes 3 --srq" \
	connect_waits_for_a_slow_pinger listen_waits_for_a_pinger data_covers_a_lost_rtu \
	a_dead_peer_fails_the_pings each_wait_ends_as_it_should count_counts_connections \
	"reject "{"native 144","rfc4755 140","rdma-cm 148"} options_reach_the_qps \
	a_name_is_an_address "${by_fabric[@]}" people_see_the_steps_and_no_control_characters
