#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Multicast, against the kernel's IPoIB and IP stack, and OpenSM. The cases are in multicast/.
# This gives them what they need, and repairs node 1 after those that break it.
# shellcheck disable=SC2317 # ktap_main calls the functions
# shellcheck source=../ktap.sh
. "$(dirname "$0")/../ktap.sh"

HCA=/sys/kernel/config/ibdevsim/sim1
NETDEV=eth
[[ ${LAB_FABRIC:-} != ib ]] || NETDEV=ib

[[ -e /run/netns/node3 ]] || fail "Bail out! Run this in the lab, with --nodes 3 or more."

# setting NODE NAME VALUE: sets a sysctl under net/ for this case.
setting() {
	local set=(nsenter --net="/run/netns/node$1" busybox sysctl)

	defer "${set[@]}" -qw "net.$2=$("${set[@]}" -n "net.$2")"
	"${set[@]}" -qw "net.$2=$3"
}

quick_reports() {
	local i

	for i in 1 3; do
		setting "$i" "$1.conf.$NETDEV$i.$2_unsolicited_report_interval" 50
	done
	# The bridge would go on believing in the case's router.
	if [[ $NETDEV == eth ]]; then
		defer ip link set br0 type bridge mcast_snooping 1
		ip link set br0 type bridge mcast_snooping 0
	fi
}

has_carrier() {
	[[ $(ip -n "node$1" link show "$2") == *LOWER_UP* ]]
}

children() {
	local i

	defer lab-partitions
	lab-partitions 'five=0x5, ipoib : ALL=full'
	for i in 1 2; do
		defer ip -n "node$i" link delete child
		ip -n "node$i" -batch - <<-END
			link add child link ib$i type ipoib pkey 0x8005
			address add 198.51.100.$i/24 dev child
			address add 2001:db8:5::$i/64 dev child nodad
			link set child up
		END
	done
	wait_until 120 has_carrier 1 child
	wait_until 120 has_carrier 2 child
}

repair() {
	if [[ $NETDEV == ib ]]; then
		[[ -d $HCA ]] || lab-hca 1
		echo up >"$HCA/link"
		echo clear >"$HCA/faults"
	fi
	ip -n node1 -batch - <<-END
		address replace 192.0.2.1/24 dev ${NETDEV}1
		address replace 2001:db8::1/64 dev ${NETDEV}1 nodad
		link set ${NETDEV}1 up
	END
	# rxe stops QP 1 for good when its interface goes down.
	if [[ $NETDEV == eth ]]; then
		ip netns exec node1 sh -ec 'rdma link delete rxe1; rdma link add rxe1 type rxe netdev eth1'
		wait_until 60 grep -qrs ^2001:0db8 /sys/class/infiniband/rxe1/ports/1/gids
	fi
	wait_until 120 ip netns exec node1 ping -q -c1 -W1 192.0.2.2
}

multicast() {
	case $1 in
	reports::*V4*) quick_reports ipv4 igmpv3 ;;
	reports::*V6*) quick_reports ipv6 mldv2 ;;
	recovery::* | *unplugging*) defer repair ;;&
	*down_and_up) setting 1 "ipv6.conf.${NETDEV}1.keep_addr_on_down" 1 ;;
	*child) children ;;
	*mtu*)
		defer repair
		defer ip -n node1 link set ib1 mtu 2044
		;;
	*umcast*) defer ip -n node1 link set ib1 type ipoib umcast 0 ;;
	*unloading*) defer modprobe ib_accord ;;
	*namespace)
		defer repair
		defer ip -n node3 link set ib1 netns node1
		;;
	esac
	defer cat "$TMP/out"
	ib_accord_multicast "$1" >"$TMP/out"
	while read -r word text; do
		[[ $word != note: ]] || note "$text"
	done <"$TMP/out"
}

mapfile -t cases < <(ib_accord_multicast)
ktap_main "${cases[@]/#/multicast }"
