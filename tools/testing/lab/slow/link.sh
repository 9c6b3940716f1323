#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Two guests on one link, of which one loses power and boots again.
# shellcheck disable=SC2317,SC2016 # ktap_main calls the functions; the guest expands the quoted text
# shellcheck source=tools/testing/lab/lib.sh
. "$(dirname "$0")/../lib.sh"

# boot SIDE SCRIPT: the guest runs in the background, as process $!.
boot() {
	scripts/lab run --link "$TMP" --side "$1" --share "$TMP" --timeout 600 -- \
		ip netns exec "node$1" bash -ec "cd /mnt/share; $2" &
}

rdma_crosses_before_and_after_a_reboot() {
	local client server
	local serve='cat /proc/sys/kernel/random/boot_id >>boots
		rping -s -a 192.0.2.2 -C 3 -V &
		until rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done
		touch listening-$(wc -l <boots)
		wait $!'

	boot 1 'for life in 1 2; do
			until test -e listening-$life; do sleep 0.1; done
			rping -c -a 192.0.2.2 -C 3 -V -v | grep -c "ping data" >pings
			mv pings pings-$life
		done'
	client=$!
	boot 2 "$serve; sleep 1000"
	server=$!
	wait_until 300 test -e "$TMP/pings-1"

	kill "$server"
	wait "$server" || STATUS=$?
	ended 143
	boot 2 "$serve"
	wait $!
	wait "$client"
	expect_eq "$(cat "$TMP"/pings-[12] | xargs)" '3 3' "echoes in each life"
	expect_eq "$(sort -u "$TMP/boots" | wc -l)" 2 "boots"
}

scripts/lab build || exit
ktap_main rdma_crosses_before_and_after_a_reboot
