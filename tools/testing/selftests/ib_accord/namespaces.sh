#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Network namespaces are kept apart, in whichever mode the RDMA core is in: see host/exclusive.sh.
# Nodes A and B are made here, each with a device. The last test deletes A.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"

HCAS=/sys/kernel/config/ibdevsim
PARTITIONS=/etc/opensm/partitions.conf
read -r _ MODE _ < <(rdma system show)
declare -A ADDRESS=([A]=198.51.100.1 [B]=198.51.100.2)

on() {
	ip netns exec "node$1" "${@:2}"
}

resolves() {
	on "$1" ibaccord resolve --deadline 1 "$2" &>/dev/null
}

# Its device is devNODE, and its interface link0.
give_device() {
	local netdev

	if [[ $LAB_FABRIC == ib ]]; then
		mkdir "$HCAS/dev$1"
		if [[ $MODE == exclusive ]]; then
			rdma dev set "dev$1" netns "node$1"
			netdev=$(on "$1" ls "/sys/class/infiniband/dev$1/device/net")
			ip -n "node$1" link set "$netdev" name link0
		else
			netdev=$(ls "/sys/class/infiniband/dev$1/device/net")
			ip link set "$netdev" netns "node$1" name link0
		fi
	else
		on "$1" rdma link add "dev$1" type rxe netdev link0
		[[ $MODE == shared ]] || rdma dev set "dev$1" netns "node$1"
	fi
	ip -n "node$1" -batch - <<-END
		link set lo up
		address add ${ADDRESS[$1]}/24 dev link0
		link set link0 up
	END
}

make_nodes() {
	ip -batch - <<<$'netns add nodeA\nnetns add nodeB'
	[[ $LAB_FABRIC == ib ]] || ip -n nodeA link add link0 type veth peer link0 netns nodeB
	give_device A
	give_device B
	wait_until 120 resolves A "${ADDRESS[B]}"
	wait_until 120 resolves B "${ADDRESS[A]}"
}

remove_nodes() {
	[[ $LAB_FABRIC != ib ]] || rmdir "$HCAS"/dev[AB]
	[[ $LAB_FABRIC != roce ]] || on B rdma link delete devB
	ip -force -batch - <<<$'netns delete nodeA\nnetns delete nodeB'
} 2>/dev/null

# calls NAME NODE ADDRESS OPTION...: with its name for private data.
calls() {
	connect "$@" --local-port 0 --data "$1" --ping 1
}

# lists NODE PART FILTER EXPECTED
lists() {
	expect_eq "$(on "$1" ibaccord show --json "$2" | jq -r "$3" | xargs)" "$4" "$1's $2"
}

two_listen_on_one_port() {
	local name

	listen a A --count 1 --wire "$1"
	listen b B --count 1 --wire "$1"
	lists A endpoints .pid "${pids[a]}"
	lists B endpoints .pid "${pids[b]}"
	calls from-a A "${ADDRESS[B]}" --wire "$1"
	calls from-b B "${ADDRESS[A]}" --wire "$1"
	for name in a b from-a from-b; do
		ends "$name" 0
	done
	shows a up .data '"from-b"'
	shows b up .data '"from-a"'
}

neither_sees_the_others_objects() {
	start monitor A ibaccord monitor --json --count 1
	awaits monitor monitoring
	listen b B
	start route B ibaccord resolve --json "${ADDRESS[A]}" --hold 600
	awaits route resolved
	expect_eq "$(on A ibaccord show --json endpoints connections routes groups)" ""
	expect_eq "$(ibaccord show --json endpoints connections routes groups)" ""
	listen a A
	ends monitor 0
	shows monitor state .pid "${pids[a]}"
}

forget_partition() {
	rm "$PARTITIONS"
	kill -HUP "$(</run/opensm.pid)"
}

# Node C has a VLAN or a partition of A's device, and no device of its own.
one_device_serves_two_namespaces() {
	local node kind=(vlan id 5)

	ip netns add nodeC
	defer ip netns delete nodeC
	if [[ $LAB_FABRIC == ib ]]; then
		[[ ! -e $PARTITIONS ]] || fail "$PARTITIONS is in use"
		defer forget_partition
		printf '%s, ipoib : ALL=full;\n' Default=0x7fff five=0x5 >"$PARTITIONS"
		kill -HUP "$(</run/opensm.pid)"
		kind=(ipoib pkey 0x8005)
	else
		# rxe listens to UDP only in the namespaces where one of its devices was made.
		ip -n nodeC link add unused type veth
		on C rdma link add devC type rxe netdev unused
		defer on C rdma link delete devC
	fi
	for node in A B; do
		ip -n "node$node" link add child link link0 type "${kind[@]}"
	done
	defer ip -n nodeB link delete child
	ip -n nodeA link set child netns nodeC
	defer ip -n nodeC link delete child
	ip -n nodeB -batch - <<<$'address add 203.0.113.2/24 dev child\nlink set child up'
	ip -n nodeC -batch - <<<$'address add 203.0.113.3/24 dev child\nlink set child up'
	wait_until 120 resolves B 203.0.113.3
	wait_until 120 resolves C 203.0.113.2

	start route C ibaccord resolve --json 203.0.113.2
	ends route 0
	shows route resolved '.device, .vlan // .pkey' "\"devA\",$((kind[2]))"

	listen a A --count 1
	calls to-c B 203.0.113.3 --no-wait
	ends to-c 1
	shows to-c rejected .reason 8
	listen c C --count 1
	calls to-c B 203.0.113.3
	calls to-a B "${ADDRESS[A]}"
	for node in a c to-a to-c; do
		ends "$node" 0
	done
	shows a up '.data, .device' '"to-a","devA"'
	shows c up '.data, .device' '"to-c","devA"'
}

each_sees_only_its_own_device() {
	lists A ports .device devA
	lists B ports .device devB
	expect_fail grep 'dev[AB]' <<<"$(ibaccord show ports)"
}

# For the namespace that loses it, this is a removal.
a_device_moves_away() {
	listen a A --count 1
	connect b B "${ADDRESS[A]}" --ping 1 --hold 600
	awaits b up
	awaits a up
	on B rdma dev set devB netns nodeA
	ends b 1
	shows b down .cause '"device_removed"'
	lists A ports .device "devA devB"
	on A rdma dev set devB netns nodeB
	if [[ $LAB_FABRIC == ib ]]; then
		rmdir "$HCAS/devB"
		give_device B
	fi
	wait_until 120 resolves B "${ADDRESS[A]}"
}

# witness NODE: an interface of ours, which goes when the node's namespace is dismantled.
witness() {
	ip link add "witness$1" type veth peer name witness netns "node$1"
}

a_deleted_namespace_goes_with_its_last_file() {
	local name

	listen b B --count 1
	listen a A --wire rdma-cm
	connect up A "${ADDRESS[B]}" --hold 600 --local-port 0
	connect unresolved A 198.51.100.99
	start route A ibaccord resolve --json "${ADDRESS[B]}" --hold 600
	start group A ibaccord join --json 239.1.2.6 --dev link0 --hold 600
	awaits up up
	awaits route resolved
	awaits group joined
	witness A
	ip netns delete nodeA

	for name in a up unresolved route group; do
		kill -KILL "${pids[$name]}"
		ends "$name" 137
	done
	wait_until 120 test ! -e /sys/class/net/witnessA
	awaits b down

	# Namespaces are dismantled in turn, so a reference to one of A's interfaces would hold this up.
	ip netns add nodeD
	witness D
	ip netns delete nodeD
	wait_until 120 test ! -e /sys/class/net/witnessD
	if [[ $LAB_FABRIC == ib ]]; then
		wait_until 120 test -e /sys/class/infiniband/devA
	else
		wait_until 120 test ! -e /sys/class/infiniband/devA
	fi
	expect_eq "$(ibaccord show --json counters | jq -c '[.endpoints, .conns, .routes, .groups]')" \
		'[0,0,0,0]'
}

tests=(neither_sees_the_others_objects "two_listen_on_one_port "{native,rdma-cm})
case $MODE-$LAB_FABRIC in
shared-*) tests+=(one_device_serves_two_namespaces a_deleted_namespace_goes_with_its_last_file) ;;
*-ib) tests+=(each_sees_only_its_own_device a_device_moves_away a_deleted_namespace_goes_with_its_last_file) ;;
# rxe cannot make QP 1 a second time, so a device that has moved has no CM.
*) tests=(neither_sees_the_others_objects each_sees_only_its_own_device) ;;
esac
trap remove_nodes EXIT
set -e
make_nodes
ktap_main "${tests[@]}"
