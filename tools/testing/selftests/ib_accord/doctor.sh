#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `ibaccord doctor` finds what is wrong with a host, and nothing on one that works.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"

HCAS=/sys/kernel/config/ibdevsim

on() {
	ip netns exec "node$1" "${@:2}"
}

# examine NODE STATUS [OPTION...]: $troubles then has the checks that are not ok.
examine() {
	start doctor "$1" ibaccord doctor --json "${@:3}"
	ends doctor "$2"
	troubles=$(jq -r 'select(.status != "ok") | "\(.status) \(.message): \(.fix)"' "$TMP/doctor")
}

# is_well NODE
is_well() {
	examine "$1" 0
	expect_eq "$troubles" ''
}

# prints TEXT COMMAND...
prints() {
	[[ $("${@:2}") == *"$1"* ]]
}

resolves() {
	on "$1" ibaccord resolve --deadline 1 "${@:2}" &>/dev/null
}

a_good_host_passes() {
	is_well 1
	has_printed doctor "${DEVICE}1 port 1 is active, on "
	has_printed doctor "${DEVICE}2 port 1 is active, but has no address in this namespace"
}

limits_and_a_missing_module_are_named() {
	if [[ $LAB_FABRIC == ib ]]; then
		defer ip -n node1 link set ib1 type ipoib umcast 0
		ip -n node1 link set ib1 type ipoib umcast 1
	fi
	start limited 1 prlimit --memlock=65536 ibaccord doctor
	ends limited 0
	expect_match "$(<"$TMP/limited")" 'warning +memlock +only 64 KiB may be locked.*raise memlock'
	[[ $LAB_FABRIC == roce ]] || has_printed limited 'ib1 has umcast set'

	defer modprobe ib_accord
	rmmod ib_accord
	examine 1 1
	expect_match "$troubles" '^fault not loaded: run .modprobe ib_accord'
}

too_few_descriptors_are_named() {
	local limit

	for limit in 4 6 7 8; do
		start few 1 prlimit --nofile="$limit" ibaccord doctor --json
		wait "${pids[few]}" || true
		expect_match "$(<"$TMP/few")" 'ulimit -n'
		expect_eq "$(jq -r '.fix | strings' "$TMP/few" | grep -v 'ulimit -n\|mend one of those')" ''
	done
}

# Its loopback stays down.
make_node() {
	ip netns add nodeD
	defer ip netns delete nodeD
}

# plug NAME SETTING...: node D gets devNAME on linkNAME, whose other end is on the lab's bridge.
plug() {
	ip link add "port$1" up master br0 type veth peer "link$1" netns nodeD
	defer ip link delete "port$1"
	ip -n nodeD link set "link$1" "${@:2}"
	on D rdma link add "dev$1" type rxe netdev "link$1"
	defer on D rdma link delete "dev$1"
}

# address INTERFACE
address() {
	ip -n nodeD address add 192.0.2.101/24 dev "$1"
	wait_until 60 resolves D 192.0.2.101 --from 192.0.2.101
}

a_stopped_qp1_is_found() {
	make_node
	plug D up
	address linkD
	is_well D
	wait_until 60 resolves D 192.0.2.1
	# rxe stops a QP whose packet cannot leave.
	on D nft 'table ip stop { chain out { type filter hook output priority 0; udp dport 4791 drop; }; }'
	expect_fail on D ibaccord connect 192.0.2.1 --port 7471 --deadline $((2 * SLOWDOWN))
	wait_until 60 prints 'GSI state ERR' on D rdma resource show qp link devD/1
	on D nft destroy table ip stop
	examine D 1 --deadline 1
	expect_match "$troubles" '^warning devD port 1 .*QP 1.*rdma link delete.*fault no RDMA port is usable'
}

a_standby_port_of_a_bond_is_no_trouble() {
	make_node
	ip -n nodeD link add bond0 up type bond mode active-backup miimon 100
	plug D master bond0
	plug E master bond0
	address bond0
	wait_until 60 grep -q ACTIVE /sys/class/infiniband/devE/ports/1/state
	is_well D
	has_printed doctor 'devE port 1 is active, in bond0'
}

a_port_in_a_vrf_is_tried() {
	make_node
	ip -n nodeD link add apart up type vrf table 7
	plug D up master apart
	address linkD
	is_well D
	has_printed doctor 'devD port 1 is active, on linkD, and its QP 1 answers'
}

# second_nic ADDRESS: node 1 gets the interface `second`, on the same link as its first.
second_nic() {
	if [[ $LAB_FABRIC == ib ]]; then
		mkdir "$HCAS/second"
		defer rmdir "$HCAS/second"
		ip link set "$(ls /sys/class/infiniband/second/device/net)" netns node1 name second
	else
		ip link add portS up master br0 type veth peer second netns node1
		defer ip link delete portS
	fi
	ip -n node1 -batch - <<<"address add $1 dev second"$'\nlink set second up'
	wait_until 120 prints LOWER_UP ip -n node1 link show second
}

# arp INTERFACE SETTING VALUE
arp() {
	defer on 1 sysctl -qew "net.ipv4.conf.$1.$2=0"
	on 1 sysctl -qw "net.ipv4.conf.$1.$2=$3"
}

two_nics_in_one_subnet_need_arp_settings() {
	second_nic 192.0.2.101/24
	examine 1 0
	expect_match "$troubles" "^warning ${NETDEV}1 and second share .*arp_ignore=1.*arp_announce=2"
	arp all arp_announce 2
	arp "${NETDEV}1" arp_ignore 1
	examine 1 0
	expect_match "$troubles" "^warning ${NETDEV}1 and second share "
	arp second arp_ignore 2
	is_well 1
	arp all arp_announce 0
	examine 1 0
	expect_match "$troubles" "^warning ${NETDEV}1 and second share "
}

arp_filter_does_with_a_rule_for_each_source() {
	second_nic 192.0.2.101/24
	arp all arp_filter 1
	examine 1 0
	expect_match "$troubles" "^warning ${NETDEV}1 and second share "
	defer ip -n node1 rule delete from 192.0.2.101 table 7
	ip -n node1 -batch - <<<$'rule add from 192.0.2.101 table 7\nroute add 192.0.2.0/24 dev second table 7'
	is_well 1
}

nics_that_cannot_answer_for_each_other_pass() {
	second_nic 198.51.100.1/24
	ip -n node1 address add 192.0.2.102/32 dev second
	is_well 1
	defer ip -n node1 link delete apart
	ip -n node1 -batch - <<-END
		link add apart up type vrf table 7
		link set second master apart
		address add 192.0.2.101/24 dev second
	END
	examine 1 0
	[[ $troubles != *share* ]] || fail "$troubles"
}

a_silent_subnet_manager_is_found() {
	# The module knows the path now, and must not answer from that.
	is_well 1
	defer kill -CONT "$(</run/opensm.pid)"
	kill -STOP "$(</run/opensm.pid)"
	examine 1 1 --deadline 1
	expect_match "$troubles" '^warning sim1 port 1 .*subnet administrator.*sminfo.*fault no RDMA port'
}

a_dead_subnet_manager_is_found() {
	defer lab-opensm
	kill -KILL "$(</run/opensm.pid)"
	examine 1 1 --deadline 1
	expect_match "$troubles" '^warning sim1 port 1 .*subnet administrator.*sminfo.*fault no RDMA port'
}

# It has no path to itself.
a_limited_member_is_tried_too() {
	defer lab-partitions
	echo 'Default=0x7fff, ipoib : ALL=limited, SELF=full;' >/etc/opensm/partitions.conf
	kill -HUP "$(</run/opensm.pid)"
	wait_until 120 grep -qx 0x7fff /sys/class/infiniband/sim1/ports/1/pkeys/0
	wait_until 120 prints LOWER_UP ip -n node1 link show ib1
	a_silent_subnet_manager_is_found
}

# guid GUID: of one more HCA.
guid() {
	echo "$1" >"$HCAS/next_node_guid"
	mkdir "$HCAS/clone"
	defer rmdir "$HCAS/clone"
	examine 1 0
}

guid_0_is_found() {
	guid 0
	expect_match "$troubles" 'warning clone has the node GUID 0,'
}

a_shared_guid_is_found() {
	guid "$(tr -d : </sys/class/infiniband/sim1/node_guid)"
	expect_match "$troubles" 'warning sim1 and clone have the same node GUID'
}

if [[ $LAB_FABRIC == ib ]]; then
	by_fabric=(guid_0_is_found a_shared_guid_is_found a_limited_member_is_tried_too
		a_silent_subnet_manager_is_found a_dead_subnet_manager_is_found)
else
	by_fabric=(a_stopped_qp1_is_found a_standby_port_of_a_bond_is_no_trouble a_port_in_a_vrf_is_tried
		arp_filter_does_with_a_rule_for_each_source nics_that_cannot_answer_for_each_other_pass)
fi

ktap_main a_good_host_passes limits_and_a_missing_module_are_named too_few_descriptors_are_named \
	two_nics_in_one_subnet_need_arp_settings "${by_fabric[@]}"
