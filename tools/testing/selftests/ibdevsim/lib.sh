# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For the scripts here, which need the lab's InfiniBand fabric with at least three nodes.

# shellcheck source=tools/testing/selftests/ktap.sh
. "$(dirname "$0")/../ktap.sh"

CONFIG=/sys/kernel/config/ibdevsim
DEBUG=/sys/kernel/debug/ibdevsim
DEADLINE=120

[[ -d $CONFIG/sim3 ]] || fail "Bail out! Run this with --fabric ib --nodes 3, or more."

# on NODE COMMAND...
on() {
	timeout "$DEADLINE" nsenter --net="/run/netns/node$1" "${@:2}"
}

# port NODE FILE: an attribute of the node's port.
port() {
	echo "$(<"/sys/class/infiniband/sim$1/ports/1/$2")"
}

node_guid() {
	printf '0x020000000001%02x00' $(($1 + 1))
}

port_guid() {
	printf '0x%016x' $(($(node_guid "$1") + 1))
}

lid() {
	echo $(($(port "$1" lid)))
}

# port_is NODE STATE
port_is() {
	[[ $(port "$1" state) == *": $2" ]]
}

# pings NODE ADDRESS [OPTION...]: one attempt.
pings() {
	on "$1" ping -q -c1 -W2 "${@:3}" "$2"
}

# listens NODE PORT: by TCP or UDP.
listens() {
	[[ $(on "$1" ss -Hltun "sport = :$2") ]]
}

# The listeners of rdma_cm that are on a node.
cm_listens() {
	[[ $(on "$1" rdma resource show cm_id) == *LISTEN* ]]
}

# attached NODE MGID-REGEX
attached() {
	grep -q "^mgid=$2 " "$DEBUG/sim$1/groups"
}

# has_carrier NODE NETDEV
has_carrier() {
	[[ $(ip -n "node$1" link show "$2") == *LOWER_UP* ]]
}

# set_mode MODE NODE...: IPoIB's, with the largest MTU that it then allows.
set_mode() {
	local i mtu=2044

	[[ $1 == datagram ]] || mtu=65520
	for i in "${@:2}"; do
		ip -n "node$i" link set "ib$i" type ipoib mode "$1"
		ip -n "node$i" link set "ib$i" mtu "$mtu"
		ip -n "node$i" neighbour flush dev "ib$i"
	done
}

# Every node has a carrier, and reaches node 1.
fabric_works() {
	local i

	for i in $LAB_NODES; do
		wait_until "$DEADLINE" has_carrier "$i" "ib$i"
		((i == 1)) || wait_until "$DEADLINE" pings "$i" 192.0.2.1
	done
}
