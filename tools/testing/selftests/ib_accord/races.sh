#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Every method races every other, and close, SIGKILL, unplugging and the end of a namespace.
# RACE_SECONDS and RACE_SEED set the length and the choices.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"

: "${RACE_SECONDS:=10}" "${RACE_SEED:=1}"

plug_in() {
	ip netns add node100
	if [[ $LAB_FABRIC == ib ]]; then
		lab-hca 100
		return
	fi
	ip link add port100 up master br0 type veth peer eth100 netns node100
	ip -n node100 -batch - <<<$'address add 192.0.2.100/24 dev eth100\nlink set eth100 up'
	ip netns exec node100 rdma link add rxe100 type rxe netdev eth100
}

unplug() {
	if [[ $LAB_FABRIC == ib ]]; then
		rmdir /sys/kernel/config/ibdevsim/sim100
	elif [[ -e /run/netns/node100 ]]; then
		ip netns exec node100 rdma link delete rxe100
	fi
}

# A namespace that ends takes its veth, and so its rxe device, with it. One that leaked would not.
has_gone() {
	[[ ! -e /sys/class/net/port100 && ! -e /sys/class/infiniband/rxe100 ]]
}

# Endings toward the namespaces that have gone are owed for a minute.
is_idle() {
	local filter='.files + .endpoints + .conns + .groups + .routes == 1 and .cm_ids <= .endings'

	[[ $(ibaccord show --json counters | jq "$filter") == true ]]
}

nothing_breaks_and_nothing_is_left() {
	local racer cycles=0

	RANDOM=$RACE_SEED
	defer modprobe ib_accord
	"$(PATH=$here:$PATH command -v racer)" "$RACE_SECONDS" "$RACE_SEED" >"$TMP/out" &
	racer=$!
	defer cat "$TMP/out"
	while kill -0 "$racer" 2>/dev/null; do
		plug_in
		sleep "$((RANDOM % 2)).$((RANDOM % 10))"
		if ((cycles++ % 2)); then
			unplug
			ip netns delete node100
		else
			ip netns delete node100
			unplug
		fi
		wait_until 300 has_gone
	done
	wait "$racer"
	wait_until 60 is_idle
	timeout 60 rmmod ib_accord
	note "seed $RACE_SEED: $(<"$TMP/out"), while $cycles devices and namespaces came and went"
}

ktap_main nothing_breaks_and_nothing_is_left
