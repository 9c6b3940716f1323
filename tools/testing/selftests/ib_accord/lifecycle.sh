#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Devices and the module come and go, whatever user space is doing.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=lose.sh
. "$here/lose.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"

if [[ $LAB_FABRIC == ib ]]; then
	NETDEV=ib1
	UNPLUG='rmdir /sys/kernel/config/ibdevsim/sim1'
	PLUG="nsenter --net=/proc/$$/ns/net lab-hca 1"
else
	NETDEV=eth1
	UNPLUG='ip netns exec node1 rdma link delete rxe1'
	PLUG='ip netns exec node1 rdma link add rxe1 type rxe netdev eth1'
fi

plug_in() {
	[[ $LAB_FABRIC == roce && -d /sys/class/infiniband/rxe1 ]] || $PLUG
}

# Node 1 goes on asking for a neighbour that is not there, so that a route stays unresolved.
solicit() {
	ip netns exec node1 sysctl -qw "net.ipv4.neigh.$NETDEV.mcast_solicit=$1"
}

a_stock_program_hears_that_its_device_has_gone() {
	start it 1 ibaccord run --strict --verbose rping -s -a 192.0.2.1
	wait_until 60 has_printed it.err listens
	defer plug_in
	$UNPLUG
	wait_until 60 has_printed it.err 'detected device removal'
}

# The stopped pair has real QPs, and neither reads an event nor closes anything.
a_device_goes_and_comes_back_under_objects_in_every_state() {
	listen server 2 --count 1
	connect stopped 1 192.0.2.2 --ping 1 --hold 600
	awaits stopped up
	kill -STOP "${pids[stopped]}"

	lose drep
	defer solicit 3
	solicit 1000
	defer plug_in
	"$(PATH=$here:$PATH command -v unplug)" "$UNPLUG" "$PLUG"

	kill -CONT "${pids[stopped]}"
	ends stopped 1
	complains stopped 'device'
}

data_flows() {
	connect one 1 192.0.2.2 --ping 3
	connect two 2 192.0.2.1 --ping 3
	ends one 0
	ends two 0
}

the_module_stays_while_a_file_is_open() {
	local file

	defer modprobe ib_accord
	exec {file}</dev/infiniband/accord
	expect_fail rmmod ib_accord 2>"$TMP/rmmod.err"
	complains rmmod 'in use'
	exec {file}<&-
	rmmod ib_accord
	[[ ! -e /dev/infiniband/accord ]] || fail "the node is still there"

	modprobe ib_accord
	expect_eq "$(stat -c %a /dev/infiniband/accord)" 666
	data_flows
}

# Timers are set, and on InfiniBand a question to the SA is out, when the last file closes.
the_module_unloads_straight_after_its_users_are_killed() {
	local name

	defer modprobe ib_accord
	listen server 2
	connect up 1 192.0.2.2 --hold 600
	awaits up up
	if [[ $LAB_FABRIC == ib ]]; then
		defer kill -CONT "$(</run/opensm.pid)"
		kill -STOP "$(</run/opensm.pid)"
	fi
	connect refused 1 192.0.2.2 --local-port 0 --wire rdma-cm --tos 8
	connect unresolved 2 192.0.2.99 --local-port 0
	wait_until 60 holds_connections 4

	kill -KILL "${pids[@]}"
	for name in "${!pids[@]}"; do
		ends "$name" 137
	done
	timeout 60 rmmod ib_accord
	[[ $LAB_FABRIC != ib ]] || kill -CONT "$(</run/opensm.pid)"
	modprobe ib_accord
	holds_connections 0
	data_flows
}

# They would be kept for a minute.
the_module_unloads_with_endings_owed() {
	defer modprobe ib_accord
	listen server 2
	connect client 1 192.0.2.2 --hold 600
	awaits client up
	awaits server up
	lose_everything
	kill -KILL "${pids[client]}" "${pids[server]}"
	ends client 137
	ends server 137
	expect_eq "$(ibaccord show --json counters | jq '.endings >= 2')" true
	timeout 30 rmmod ib_accord
}

holds_connections() {
	[[ $(ibaccord show --json) == *"\"conns\":$1,"* ]]
}

a_removed_devices_stock_of_qps_is_given_back() {
	defer plug_in
	timeout 120 "$(PATH=$here:$PATH command -v c_workers)" "$UNPLUG && $PLUG"
}

# The rxe of Linux 7.2 cannot be removed while a program keeps it open, as these do.
held=(a_removed_devices_stock_of_qps_is_given_back a_device_goes_and_comes_back_under_objects_in_every_state)
[[ $LAB_FABRIC != roce || $(uname -r) != 7.2.* ]] || held=()

ktap_main a_stock_program_hears_that_its_device_has_gone "${held[@]}" \
	the_module_stays_while_a_file_is_open the_module_unloads_straight_after_its_users_are_killed \
	the_module_unloads_with_endings_owed
