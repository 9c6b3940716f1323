#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Multicast, against the kernel's IPoIB and IP stack, and OpenSM. The cases are in multicast/.
# This gives them what they need, and repairs node 1 after those that break it.
# shellcheck disable=SC2317 # ktap_main calls the functions
# shellcheck source=../ktap.sh
. "$(dirname "$0")/../ktap.sh"

HCAS=/sys/kernel/config/ibdevsim
NETDEV=eth
[[ ${LAB_FABRIC:-} != ib ]] || NETDEV=ib

[[ -e /run/netns/node3 ]] || fail "Bail out! Run this in the lab, with --nodes 3 or more."

# setting NODE NAME VALUE: sets a sysctl under net/ for this case.
setting() {
	local set=(nsenter --net="/run/netns/node$1" busybox sysctl)

	defer "${set[@]}" -qw "net.$2=$("${set[@]}" -n "net.$2")"
	"${set[@]}" -qw "net.$2=$3"
}

# quick_reports FAMILY PROTOCOL [SETTING VALUE]
quick_reports() {
	local i

	for i in 1 3; do
		(($# == 2)) || setting "$i" "$1.conf.$NETDEV$i.$3" "$4"
		setting "$i" "$1.conf.$NETDEV$i.$2_unsolicited_report_interval" 50
	done
	# The bridge would go on believing in the case's router.
	if [[ $NETDEV == eth ]]; then
		defer ip link set br0 type bridge mcast_snooping 1
		ip link set br0 type bridge mcast_snooping 0
	fi
}

# roce_defaults DEVICE: lets the case set rdma_cm's defaults for it.
roce_defaults() {
	local directory=/sys/kernel/config/rdma_cm/$1

	mkdir "$directory"
	defer rmdir "$directory"
	defer sh -c "echo 0 >$directory/ports/1/default_roce_tos"
}

has_carrier() {
	[[ $(ip -n "node$1" link show "$2") == *LOWER_UP* ]]
}

# child NODE WORD...: makes the node's interface "child" with these words of `ip link add`.
child() {
	defer ip -n "node$1" link delete child
	ip -n "node$1" link add child "${@:2}"
}

# raise NODE...: gives each node's child its addresses, and waits for its carrier.
raise() {
	local i

	for i; do
		ip -n "node$i" -batch - <<-END
			address add 198.51.100.$i/24 dev child
			address add 2001:db8:5::$i/64 dev child nodad
			link set child up
		END
	done
	for i; do
		wait_until 120 has_carrier "$i" child
	done
}

# A second partition, with node 2 in it.
partition() {
	defer lab-partitions
	lab-partitions 'five=0x5, ipoib : ALL=full'
	child 2 link ib2 type ipoib pkey 0x8005
}

# lend NODE NAME: gives node 1 an interface in that partition, on this node's HCA.
lend() {
	defer ip -n node1 link delete "$2"
	ip -n "node$1" link add "$2" link "ib$1" type ipoib pkey 0x8005
	ip -n "node$1" link set "$2" netns node1
}

vrf() {
	defer ip -n node1 link delete red
	ip -n node1 link add red up type vrf table 10
	ip -n node1 link set child master red
}

# Node 1's child is a bond of leg1, which is active, and leg3. Each has a device of its own.
bond() {
	local i

	child 1 type bond mode active-backup miimon 100
	for i in 1 3; do
		if [[ $NETDEV == ib ]]; then
			lend "$i" "leg$i"
		else
			defer ip link delete "legport$i"
			ip link add "legport$i" up master br0 type veth peer "leg$i" netns node1
			defer ip netns exec node1 rdma link delete "rxeleg$i"
			ip netns exec node1 rdma link add "rxeleg$i" type rxe netdev "leg$i"
			roce_defaults "rxeleg$i"
		fi
		ip -n node1 link set "leg$i" master child
	done
	raise 1
	wait_until 120 ip -n node1 link set child type bond active_slave leg3
	wait_until 120 ip -n node1 link set child type bond active_slave leg1
}

# stack CASE: makes the children that it needs.
stack() {
	[[ $NETDEV == eth ]] || partition
	case $1 in
	*_child) lend 1 child ;;
	*container) lend 3 child ;;
	*_vlan) child 1 link eth1 type vlan id 5 egress-qos-map 4:3 6:5 ;;
	*macvlan) child 1 link eth1 type macvlan ;;
	*ipvlan) child 1 link eth1 type ipvlan mode l2 ;;
	*hold_in_a_vrf) lend 1 child ;;&
	*::in_a_vrf) child 1 link eth1 type macvlan ;;&
	*vrf) vrf ;;
	esac
	if [[ $1 == *bond* ]]; then bond; else raise 1; fi
	[[ $1 != *_vlan ]] || child 2 link eth2 type vlan id 5
	[[ $NETDEV == eth && $1 != *_vlan ]] || raise 2
}

repair() {
	local i

	if [[ $NETDEV == ib ]]; then
		for i in 1 3; do
			[[ -d $HCAS/sim$i ]] || lab-hca "$i"
			echo up >"$HCAS/sim$i/link"
			echo clear >"$HCAS/sim$i/faults"
		done
		# The port's IsSM bit.
		(($(</sys/class/infiniband/sim0/ports/1/cap_mask) & 2)) || lab-opensm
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
	reports::*V4* | *IgmpV3*) quick_reports ipv4 igmpv3 ;;
	reports::*V6* | *MldV2*) quick_reports ipv6 mldv2 ;;
	*IgmpV2*) quick_reports ipv4 igmpv2 force_igmp_version 2 ;;
	*MldV1*) quick_reports ipv6 mldv1 force_mld_version 1 ;;
	# The module remembers that the SA was slow.
	*its_turn)
		wait_until 60 rmmod ib_accord
		modprobe ib_accord
		;;&
	recovery::* | waiting::* | *unplugging* | *ipoib_bond* | *waited*) defer repair ;;&
	qos::*) [[ $NETDEV == ib ]] || roce_defaults rxe1 ;;&
	*down_and_up) setting 1 "ipv6.conf.${NETDEV}1.keep_addr_on_down" 1 ;;
	*child | stacked::* | *_vlan) stack "$1" ;;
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
