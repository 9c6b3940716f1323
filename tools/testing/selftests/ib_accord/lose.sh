# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash

# lose rep|drep|rtu: until the test ends, drops every REP or DREP of node2's, or every RTU of node1's.
lose() {
	local node=1 attr=0x14

	[[ $1 == rtu ]] || node=2 attr=0x13
	[[ $1 != drep ]] || attr=0x16
	defer lose_nothing
	if [[ $LAB_FABRIC == ib ]]; then
		echo "drop class=cm attr=$1" >"/sys/kernel/config/ibdevsim/sim$node/faults"
	else
		# To QP 1, with this attribute id behind the UDP header, BTH and DETH.
		ip netns exec "node$((3 - node))" nft "table inet lose {
			chain input { type filter hook input priority 0;
			udp dport 4791 @th,104,24 1 @th,352,16 $attr drop; }; }"
	fi
}

# Until the test ends, drops every CM message between nodes 1 and 2.
lose_everything() {
	local node

	defer lose_nothing
	for node in 1 2; do
		if [[ $LAB_FABRIC == ib ]]; then
			echo "drop class=cm" >"/sys/kernel/config/ibdevsim/sim$node/faults"
		else
			ip netns exec "node$node" nft "table inet lose {
				chain input { type filter hook input priority 0; udp dport 4791 @th,104,24 1 drop; }; }"
		fi
	done
}

lose_nothing() {
	local node

	for node in 1 2; do
		if [[ $LAB_FABRIC == ib ]]; then
			echo clear >"/sys/kernel/config/ibdevsim/sim$node/faults"
		else
			ip netns exec "node$node" nft destroy table inet lose
		fi
	done
}
