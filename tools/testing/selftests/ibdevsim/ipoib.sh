#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The kernel's IPoIB, in both modes and on a partition.
# shellcheck disable=SC2317 # ktap_main calls the functions
# shellcheck source=tools/testing/selftests/ibdevsim/lib.sh
. "$(dirname "$0")/lib.sh"

# OpenSM answers the sender's join before it programs the switch, so a first datagram may be lost.
sends_to_group() {
	on 1 socat -u - "UDP-SENDTO:239.2.2.2:5000,ip-multicast-if=$1.1" <<<"to the group"
	[[ -s $TMP/datagram ]]
}

# carries NETWORK: ping, TCP and UDP multicast from node 1 to node 2.
carries() {
	on 1 ping -q -c1 -s 30000 -w "$DEADLINE" "$1.2"

	head -c 500000 /dev/urandom >"$TMP/sent"
	on 2 socat -u TCP-LISTEN:5000,reuseaddr "CREATE:$TMP/got" &
	wait_until "$DEADLINE" listens 2 5000
	on 1 socat -u "OPEN:$TMP/sent" "TCP:$1.2:5000"
	wait $!
	cmp "$TMP/sent" "$TMP/got"

	on 2 socat -u "UDP-RECVFROM:5000,ip-add-membership=239.2.2.2:$1.2" "CREATE:$TMP/datagram" &
	wait_until "$DEADLINE" attached 2 '.*:0f02:0202'
	wait_until "$DEADLINE" sends_to_group "$1"
	wait $!
	expect_eq "$(<"$TMP/datagram")" "to the group"
	wait_until "$DEADLINE" eval '! attached 2 ".*:0f02:0202"'
}

rc_packets() {
	awk '/type=RC/ && /owner=kernel/ { sub(/.*sent=/, ""); n += $1 } END { print n + 0 }' "$DEBUG/sim1/qps"
}

datagram_mode() {
	carries 192.0.2
	on 1 ping -q -c1 -w "$DEADLINE" 2001:db8::2
	expect_eq "$(rc_packets)" 0
}

connected_mode() {
	defer set_mode datagram 1 2
	set_mode connected 1 2
	carries 192.0.2
	(($(rc_packets) > 500000 / 4096)) || fail "the data did not go over RC"
}

has_pkey() {
	grep -qx "$2" /sys/class/infiniband/sim"$1"/ports/1/pkeys/[0-3]
}

forget_partitions() {
	lab-partitions
	wait_until "$DEADLINE" eval '! has_pkey 1 0x8005 && ! has_pkey 3 0x0006'
	fabric_works
}

partitions() {
	local i

	defer forget_partitions
	lab-partitions "five=0x5, ipoib : $(port_guid 1)=full, $(port_guid 2)=full" \
		"six=0x6 : $(port_guid 1)=full, $(port_guid 2)=limited, $(port_guid 3)=limited"
	wait_until "$DEADLINE" eval 'has_pkey 1 0x8006 && has_pkey 2 0x0006 && has_pkey 3 0x0006'

	for i in 1 2 3; do
		ip -n "node$i" link add child link "ib$i" type ipoib pkey 0x8005
		defer ip -n "node$i" link delete child
		ip -n "node$i" address add "198.51.100.$i/24" dev child
		ip -n "node$i" link set child up
	done
	wait_until "$DEADLINE" has_carrier 1 child
	wait_until "$DEADLINE" has_carrier 2 child
	carries 198.51.100

	# Node 3 is outside partition 5.
	expect_fail has_carrier 3 child
	expect_fail pings 3 198.51.100.1
	expect_eq "$(./reach 1 0x8005 2 0x8005)" "ud=1 rc=1"
	expect_eq "$(./reach 3 0xffff 2 0x8005)" "ud=0 rc=0"
	# Limited members reach a full one, but not each other.
	expect_eq "$(./reach 3 0x0006 1 0x8006)" "ud=1 rc=1"
	expect_eq "$(./reach 3 0x0006 2 0x0006)" "ud=0 rc=0"
}

ktap_main datagram_mode connected_mode partitions
