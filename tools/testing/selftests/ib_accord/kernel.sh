#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Callers in the kernel: the sample accord_echo, and kapi/accord_test.c.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=lose.sh
. "$here/lose.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"

unload() {
	[[ ! -d /sys/module/accord_echo ]] || rmmod accord_echo
}

# load NODE
load() {
	defer unload
	ip netns exec "node$1" modprobe accord_echo port=7471
}

# calls NODE ADDR
calls() {
	ip netns exec "node$1" sh -c "echo $2 >/sys/module/accord_echo/parameters/connect"
}

# listed NODE FILTER: of each connection there.
listed() {
	ip netns exec "node$1" ibaccord show --json connections | jq -c "[$2]"
}

# is NODE STATE
is() {
	[[ $(ip netns exec "node$1" ibaccord show connections) == *" $2 "* ]]
}

has_no_qp() {
	[[ $(ip netns exec "node$1" rdma resource show qp link "$DEVICE$1/1") != *"type RC"* ]]
}

# api TEST PROFILE
api() {
	defer eval 'dmesg | grep accord_test: | tail'
	ip netns exec node1 modprobe accord_test "test=$1" "profile=$2"
	rmmod accord_test
}

echoes_and_is_listed() {
	load 2
	connect four 1 192.0.2.2 --ping 40 --size 4096 --lanes 2 --hold 600
	connect six 1 2001:db8::2 --ping 3 --local-port 0
	ends six 0
	awaits four up
	expect_eq "$(ip netns exec node2 ibaccord show --json endpoints | jq -c '[.command, .pid, .uid, .state]')" \
		'["[accord_echo]",0,0,"listening"]'
	expect_eq "$(ip netns exec node2 "${NOBODY[@]}" ibaccord show endpoints connections)" ''
	expect_fail rmmod ib_accord

	rmmod accord_echo
	ends four 0
	shows four down '.cause, .answered' '"peer_closed",40'
	has_no_qp 2
}

# crosses_with_a_program NODE: the module in node 2 wins the crossing, and in node 1 loses it.
crosses_with_a_program() {
	local other=$((3 - $1))

	load "$1"
	lose_everything
	calls "$1" "192.0.2.$other"
	connect program "$other" "192.0.2.$1" --ping 5 --hold 600 --verbose --cm-timeout 17
	wait_until 60 has_printed program '"step":"offer"'
	wait_until 60 is "$1" requesting
	lose_nothing
	awaits program ping
	expect_eq "$(listed "$1" '.state, .crossed, [.peer_qpn], [.qpn]')" \
		"$(jq -c 'select(.event == "up") | ["up", true, .qpns, .peer_qpns]' "$TMP/program")"
}

crosses_with_itself() {
	load 1
	lose_everything
	calls 1 192.0.2.2
	calls 2 192.0.2.1
	wait_until 60 is 1 requesting
	wait_until 60 is 2 requesting
	lose_nothing
	wait_until 60 is 1 up
	wait_until 60 is 2 up
	calls 1 192.0.2.2
	expect_eq "$(listed 1 '.role, .crossed, .qpn, .peer_qpn')" "$(listed 2 '"passive", true, .peer_qpn, .qpn')"
	expect_eq "$(listed 2 .role)" '["active"]'
}

if [[ $LAB_FABRIC == ib ]]; then
	UNPLUG=(rmdir /sys/kernel/config/ibdevsim/sim1)
	PLUG=(lab-hca 1)
else
	UNPLUG=(ip netns exec node1 rdma link delete rxe1)
	PLUG=(ip netns exec node1 rdma link add rxe1 type rxe netdev eth1)
fi

plug_in() {
	[[ -d /sys/class/infiniband/${DEVICE}1 ]] || "${PLUG[@]}"
}

# One connection carries data, one has just ended so that its QP rests, and one is still calling.
busy() {
	load 1
	calls 1 192.0.2.2
	connect flowing 2 192.0.2.1 --local-port 0 --ping 100000000 --keepalive 3
	awaits flowing up
	connect brief 2 192.0.2.1 --local-port 0 --ping 1
	ends brief 0
}

outlives_its_device() {
	busy
	defer plug_in
	"${UNPLUG[@]}"
	expect_eq "$(listed 1 .state)" ''
	expect_match "$(ip netns exec node1 ibaccord history --process accord_echo | tail -n 2)" 'down: device_removed'
	ends flowing 1
	plug_in
	connect again 2 192.0.2.1 --local-port 0 --ping 3
	ends again 0
}

unloads_under_traffic() {
	busy
	rmmod accord_echo
	has_no_qp 1
	expect_eq "$(ip netns exec node1 ibaccord show endpoints connections)" ''
	ends flowing 1
}

unloads_while_its_device_goes() {
	busy
	defer plug_in
	rmmod accord_echo &
	"${UNPLUG[@]}"
	wait $!
	ends flowing 1
}

refuses_what_it_cannot_do() {
	listen holder 1
	expect_fail load 1
	load 2
	expect_fail calls 2 nonsense
	expect_fail calls 2 203.0.113.1
	expect_eq "$(listed 2 .state)" ''
}

ktap_main echoes_and_is_listed "crosses_with_a_program "{1,2} crosses_with_itself \
	"api "{accepts_and_closes,rejects}" "{0,3} \
	"api "{keeps_one_connection_a_pair,fails_with_its_callbacks,refuses_bad_arguments}" 0" \
	"api calls_from_a_callback_until_unbound 0" refuses_what_it_cannot_do unloads_under_traffic \
	outlives_its_device unloads_while_its_device_goes
