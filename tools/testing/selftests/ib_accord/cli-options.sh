#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The options of `ibaccord` for class of service, timers and paths do what they say.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"

# resolves FILTER EXPECTED OPTION...
resolves() {
	start route 1 ibaccord resolve --json 192.0.2.2 "${@:3}"
	ends route 0
	shows route resolved "$1" "$2"
}

a_group_has_its_tos() {
	member ours 1 239.1.2.9 --tos 0x68 --count 1
	shows ours joined .tos $((0x68))
	ip netns exec node2 nft 'table ip count { chain out { type filter hook output priority 0;
		ip daddr 239.1.2.9 udp dport 4791 ip dscp 0x0a counter; }; }'
	defer ip netns exec node2 nft destroy table ip count
	keep_sending ours ip netns exec node2 ibaccord send 239.1.2.9 --dev eth2 --tos 0x28
	expect_match "$(ip netns exec node2 nft list table ip count)" 'packets [1-9]'
}

# rxe has no v1 GIDs.
the_roce_version_can_be_named() {
	resolves .gid_type '"roce_v2"' --roce-v2
	refuses 1 'GID' resolve 192.0.2.2 --roce-v1
	refuses 2 'cannot be used with' resolve 192.0.2.2 --roce-v1 --roce-v2
}

# has_timer NODE CODE
has_timer() {
	grep "state=RTS owner=user .* rnr_timer=$2\$" "/sys/kernel/debug/ibdevsim/sim$1/qps"
}

each_side_has_its_rnr_timer() {
	listen server 2 --min-rnr-timer 3
	connect client 1 192.0.2.2 --min-rnr-timer 25 --hold 600
	awaits client up
	awaits server up
	has_timer 1 25
	has_timer 2 3
	refuses 2 'not in 0..=31' listen --port 7000 --min-rnr-timer 32
}

path_queries() {
	ibaccord show --json counters | jq .path_queries
}

fresh_asks_again() {
	local before

	resolves .pkey 65535
	before=$(path_queries)
	resolves .pkey 65535 --fresh
	resolves .pkey 65535 --fresh
	expect_eq $(($(path_queries) - before)) 2
}

# The module has yet to ask for a path in this partition.
omni_paths_mtus_are_printed() {
	omni_path_partition
	start route 1 ibaccord resolve 198.51.100.2
	ends route 0
	has_printed route 'MTU 10240,'
	listen server 2 --count 1
	connect client 1 198.51.100.2 --ping 1
	ends client 0
	shows client up .mtu 10240
	shows server up .mtu 10240
	start group 1 ibaccord join --json 239.1.2.9 --dev big --hold 0
	ends group 0
	shows group joined .mtu 8192
}

if [[ $LAB_FABRIC == ib ]]; then
	ktap_main each_side_has_its_rnr_timer fresh_asks_again omni_paths_mtus_are_printed
else
	ktap_main a_group_has_its_tos the_roce_version_can_be_named
fi
