# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash

# drop_roce NODE MATCH: drops the RoCE packets for that node which match, in nft's terms.
drop_roce() {
	ip netns exec "node$1" nft "table inet lose {
		chain input { type filter hook input priority 0; udp dport 4791 $2 drop; }; }"
}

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
		drop_roce $((3 - node)) "@th,104,24 1 @th,352,16 $attr"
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
			drop_roce "$node" '@th,104,24 1'
		fi
	done
}

# On RoCE, until the test ends, drops every RC acknowledgement for node 1, by the BTH's opcode.
lose_acks() {
	defer lose_nothing
	drop_roce 1 '@th,64,8 0x11'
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
