#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The advice that comes with an error names what really is in the way.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"

CGROUP=/sys/fs/cgroup/advice

# limited REGEX COMMAND...: a connect that COMMAND starts fails with that advice.
limited() {
	start cli 1 "${@:2}" ibaccord connect 192.0.2.2 --port 7471
	ends cli 1
	complains cli "$1"
}

# Each of these stops it at another step.
too_few_descriptors() {
	local limit

	for limit in 5 7 8 9; do
		limited "Too many open files.*ulimit -n.* $limit\$" prlimit --nofile="$limit"
	done
}

too_many_files_on_the_host() {
	local max

	max=$(</proc/sys/fs/file-max)
	defer sh -c "echo $max >/proc/sys/fs/file-max"
	listen server 2
	# Root may go past this limit, and the listener has opened all that it needs but the device.
	# Only 0 always holds: the kernel first compares an estimate, which can be 0 with files open.
	echo 0 >/proc/sys/fs/file-max
	expect_fail ip netns exec node1 ibaccord connect 192.0.2.2 --port 7471
	awaits server failed
	complains server 'Too many open files in system.*fs.file-max'
}

too_little_locked_memory() {
	limited 'ibv_reg_mr.*ulimit -l.* 0 KiB' prlimit --memlock=0
	limited 'ibv_reg_mr.*ulimit -l.* 36 KiB' prlimit --memlock=36864
}

an_rdma_cgroup() {
	local limit

	echo +rdma >/sys/fs/cgroup/cgroup.subtree_control
	mkdir "$CGROUP"
	defer rmdir "$CGROUP"
	for limit in 'hca_handle=0' 'hca_handle=max hca_object=3'; do
		echo "${DEVICE}1 $limit" >"$CGROUP/rdma.max"
		expect_fail sh -c "echo \$\$ >$CGROUP/cgroup.procs
			exec nsenter --net=/run/netns/node1 ibaccord connect 192.0.2.2 --port 7471" 2>"$TMP/cli.err"
		complains cli 'rdma cgroup.*rdma.max'
	done
}

loopback_addresses() {
	local advice='loopback address.*address of an RDMA interface'

	refuses 1 "$advice" connect 127.0.0.1 --port 7471
	refuses 1 "$advice" connect ::1 --port 7471
	refuses 1 "$advice" connect 192.0.2.2 --port 7471 --from 127.0.0.1
	refuses 1 "$advice" listen --port 7471 --from ::1
	start cli 1 ibaccord resolve 127.0.0.2
	ends cli 1
	expect_match "$(<"$TMP/cli")" "$advice"
}

a_listener_that_is_stopped() {
	listen server 2
	kill -STOP "${pids[server]}"
	connect client 1 192.0.2.2 --cm-timeout 16 --ack-timeout 14 --deadline 8
	ends client 1
	shows client failed .cause '"no_answer"'
	complains client 'has the request, but its program did not answer.*stopped'
}

# The listener is for another address, so rdma_cm itself sends the REJ 28.
rdma_cms_own_reject() {
	defer ip -n node2 address del 192.0.2.202/24 dev "${NETDEV}2"
	ip -n node2 address add 192.0.2.202/24 dev "${NETDEV}2"
	start stock 2 rping -s -a 192.0.2.202 -p 7471
	wait_until 60 stock_listens
	refuses 1 'as rdma_cm does by itself.*that very address' connect 192.0.2.2 --port 7471 --wire rdma-cm
}

stock_listens() {
	[[ $(ip netns exec node2 rdma resource show cm_id) == *LISTEN*:7471* ]]
}

ktap_main too_few_descriptors too_many_files_on_the_host too_little_locked_memory an_rdma_cgroup \
	loopback_addresses a_listener_that_is_stopped rdma_cms_own_reject
