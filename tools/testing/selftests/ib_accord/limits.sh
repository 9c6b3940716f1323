#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What one user can make the host hold, and who pays for it.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"

FLOOD=$(PATH=$here:$PATH command -v flood)
CGROUP=/sys/fs/cgroup/accord

a_file_is_limited_and_no_outcome_is_dropped() {
	expect_eq "$("${NOBODY[@]}" "$FLOOD" objects)" '262144 EMFILE 18'
}

reload() {
	rmmod ib_accord
	modprobe ib_accord "$@"
}

a_user_is_limited_over_all_files() {
	defer reload
	reload max_objects_per_user=3
	listen server 2
	expect_eq "$("${NOBODY[@]}" "$FLOOD" objects)" '2 EDQUOT 19'
	expect_eq "$("$FLOOD" objects)" '3 EDQUOT 19' "another user's"

	start second 2 ibaccord listen --port 7001
	start third 2 ibaccord listen --port 7002
	wait_until 60 has_printed second listening
	wait_until 60 has_printed third listening
	refuses 1 'as many objects as the host allows.*max_objects_per_user' listen --port 7003
	kill "${pids[server]}"
	ends server 143
	expect_eq "$("${NOBODY[@]}" "$FLOOD" objects)" '1 EDQUOT 19'
}

a_users_limit_is_logged_ten_times_in_five_seconds_at_most() {
	local start=$SECONDS lines

	defer reload
	reload max_objects_per_user=0
	for _ in {1..40}; do
		expect_eq "$("$FLOOD" objects)" '0 EDQUOT 19'
	done
	lines=$(dmesg | grep -cF 'ib_accord: user 0 has reached max_objects_per_user (0)')
	((lines >= 10 && lines <= 10 * (1 + (SECONDS - start + 1) / 5))) || fail "$lines lines"
}

waiting() {
	ip netns exec node2 ibaccord show connections | grep -c ' requested ' || true
}

has_waiting() {
	(($(waiting) >= $1))
}

charged() {
	awk '$1 == "slab_unreclaimable" { print $2 }' "$CGROUP/memory.stat"
}

# The kernel folds a cgroup's counts in every two seconds.
is_charged() {
	(($(charged) > $1))
}

a_deaf_listener_pays_for_its_backlog_and_stalls_nobody() {
	local before

	echo +memory >/sys/fs/cgroup/cgroup.subtree_control
	mkdir "$CGROUP"
	defer rmdir "$CGROUP"
	(
		echo "$BASHPID" >"$CGROUP/cgroup.procs"
		exec nsenter --net=/run/netns/node2 ibaccord listen --port 7000 --backlog 64 --deadline 600
	) >"$TMP/deaf" &
	wait_until 60 has_printed deaf listening
	kill -STOP $!
	before=$(charged)

	start flood 3 "$FLOOD" requests 120
	wait_until 120 has_printed flood sent
	wait_until 60 has_waiting 64
	wait_until 60 is_charged $((before + 64 * 512))

	start stock 2 rdma_server -s 192.0.2.2
	connect caller 1 192.0.2.2 --wire rdma-cm --ping 1 --any-reply --hold 600
	ends caller 0
	ends stock 0
	connect one 1 192.0.2.2 --ping 1
	connect two 2 192.0.2.1 --ping 1
	ends one 0
	ends two 0
	expect_eq "$(waiting)" 64
	expect_fail is_charged $((before + 64 * 8192))
}

# That takes 262,144 objects, which is too many for the checkers.
full=(a_file_is_limited_and_no_outcome_is_dropped)
[[ $LAB_KERNEL == stock ]] || full=()

ktap_main "${full[@]}" a_user_is_limited_over_all_files \
	a_users_limit_is_logged_ten_times_in_five_seconds_at_most \
	a_deaf_listener_pays_for_its_backlog_and_stalls_nobody
