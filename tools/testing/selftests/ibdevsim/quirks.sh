#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The switches that make an HCA behave as some real one does.
# shellcheck disable=SC2317,SC2016 # ktap_main calls the functions, and eval expands the quoted text
# shellcheck source=tools/testing/selftests/ibdevsim/lib.sh
. "$(dirname "$0")/lib.sh"

# quirk NODE NAME
quirk() {
	defer eval "echo none >$CONFIG/sim$1/quirks"
	echo "$2" >"$CONFIG/sim$1/quirks"
}

# mtus NODE OPTION...: the MTUs, with their selectors, in the records that the SA gives the node.
mtus() {
	saquery -C "sim$1" -t "${DEADLINE}000" "${@:2}" | sed -n 's/.*[Mm]tu\.\.*//p' | sort -u | xargs
}

# rping_to NODE ADDRESS: 20,000 bytes at a time, from node 1.
rping_to() {
	on "$1" rping -s -a "$2" -C 2 -S 20000 -V &
	wait_until "$DEADLINE" cm_listens "$1"
	echo >"$DEBUG/gsi.log"
	on 1 rping -c -a "$2" -C 2 -S 20000 -V
	wait $!
}

# req_field OFFSET DIGITS: of the last REQ, in hexadecimal, from that byte of the MAD on.
req_field() {
	local mad

	mad=$(sed -n 's/.*class=0x07 .*attr=0x0010 .*mad=//p' "$DEBUG/gsi.log" | tail -1)
	echo "${mad:2*$1:$2}"
}

opa_mtu_is_in_path_records() {
	quirk 1 opa_mtu
	expect_eq "$(<"$CONFIG/sim1/quirks")" opa_mtu
	expect_eq "$(mtus 1 --src-to-dst "$(lid 1):$(lid 2)")" 0x87
	# This table is longer than one segment.
	expect_eq "$(mtus 1 -p)" 0x87
	expect_eq "$(mtus 2 -p)" 0x85 "another HCA's"
	expect_match "$(ibv_devinfo -d sim1)" 'max_mtu:[[:space:]]+4096.*active_mtu:[[:space:]]+4096'
}

opa_mtu_is_taken_by_connections() {
	quirk 1 opa_mtu
	quirk 2 opa_mtu
	rping_to 2 192.0.2.2
	expect_eq "$(req_field 74 1)" 7 "the REQ's MTU"
}

# The broadcast group's record is what IPoIB asks with when it joins another group.
opa_mtu_is_in_multicast_records() {
	local i

	defer lab-partitions
	lab-partitions 'big=0x7, ipoib, mtu=5 : ALL=full'
	for i in 1 2; do
		quirk "$i" opa_mtu
		wait_until "$DEADLINE" grep -qrx 0x8007 "/sys/class/infiniband/sim$i/ports/1/pkeys"
		ip -n "node$i" link add big link "ib$i" type ipoib pkey 0x8007
		defer ip -n "node$i" link delete big
		ip -n "node$i" link set big up
		wait_until "$DEADLINE" has_carrier "$i" big
		ip -n "node$i" address add "2001:db8:7::$i/64" dev big nodad
	done
	expect_eq "$(mtus 1 -g)" "0x84 0x86"
	expect_eq "$(mtus 3 -g)" "0x84 0x85" "another HCA's"
	wait_until "$DEADLINE" pings 1 2001:db8:7::2
}

plug_again() {
	rmdir "$CONFIG/sim$1"
	lab-hca "$1"
}

node_guid_can_be_chosen() {
	defer eval 'plug_again 1; fabric_works'
	echo 0 >"$CONFIG/next_node_guid"
	expect_eq "$(<"$CONFIG/next_node_guid")" 0x0000000000000000
	plug_again 1
	expect_eq "$(<"$CONFIG/next_node_guid")" default
	expect_eq "$(</sys/class/infiniband/sim1/node_guid)" 0000:0000:0000:0000
	wait_until "$DEADLINE" pings 1 192.0.2.2
	# librdmacm cannot use a device whose GUID is 0.
	echo 0x1234 >"$CONFIG/next_node_guid"
	plug_again 1
	wait_until "$DEADLINE" pings 1 192.0.2.2
	rping_to 2 192.0.2.2
	expect_eq "$(req_field 40 16)" 0000000000001234 "the REQ's CA GUID"
}

bad_words_change_nothing() {
	quirk 1 opa_mtu
	expect_fail eval "echo none opa >$CONFIG/sim1/quirks"
	expect_eq "$(<"$CONFIG/sim1/quirks")" opa_mtu
	expect_fail eval "echo 0x10000000000000000 >$CONFIG/next_node_guid"
	expect_eq "$(<"$CONFIG/next_node_guid")" default
}

# The pingpong makes a QP, moves it to INIT, RTR and RTS, asks about it, and destroys it.
qp_commands_take_their_time() {
	local switch=$CONFIG/sim1/command_us start word

	expect_eq "$(<"$switch")" 0
	defer eval "echo 0 >$switch"
	echo 1000000 >"$switch"
	for word in 1000001 -1 slow; do
		expect_fail eval "echo $word >$switch"
	done
	expect_eq "$(<"$switch")" 1000000
	on 2 ibv_rc_pingpong -d sim2 -n 1 &
	wait_until "$DEADLINE" eval '[[ $(ss -N node2 -Hltn sport 18515) ]]'
	start=${EPOCHREALTIME/./}
	on 1 ibv_rc_pingpong -d sim1 -n 1 192.0.2.2
	((${EPOCHREALTIME/./} - start >= 6000000)) || fail "six commands took under six seconds"
	wait $!
}

ktap_main qp_commands_take_their_time opa_mtu_is_in_path_records opa_mtu_is_taken_by_connections \
	opa_mtu_is_in_multicast_records node_guid_can_be_chosen bad_words_change_nothing
