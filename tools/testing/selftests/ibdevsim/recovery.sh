#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Links, HCAs and the subnet manager go away, and the fabric comes back.
# shellcheck disable=SC2317 # ktap_main calls the functions
# shellcheck source=tools/testing/selftests/ibdevsim/lib.sh
. "$(dirname "$0")/lib.sh"

link() {
	echo "$2" >"$CONFIG/sim$1/link"
}

link_goes_down_and_up() {
	defer link 2 up
	link 2 down
	port_is 2 DOWN
	expect_eq "$(./reach 1 0xffff 2 0xffff)" "ud=0 rc=0"
	expect_eq "$(./reach 1 0xffff 3 0xffff)" "ud=1 rc=1"
	expect_match "$(iblinkinfo -C sim1 --switches-only)" ' 3\[ *\] ==\( *Down/ *Polling'
	link 2 up
	fabric_works
}

only_a_subnet_manager_makes_a_port_active() {
	defer fabric_works
	defer lab-opensm
	kill -KILL "$(</run/opensm.pid)"
	link 2 down
	link 2 up
	expect_eq "$(./reach 1 0xffff 2 0xffff)" "ud=0 rc=0"
	port_is 2 INIT
	# The switch goes on by the tables that it has.
	expect_eq "$(./reach 1 0xffff 3 0xffff)" "ud=1 rc=1"
}

# The new OpenSM knows of no group until IPoIB is told to join again.
multicast_recovers_after_a_restart() {
	lab-opensm
	on 1 ip neighbour flush dev ib1
	wait_until "$DEADLINE" pings 1 2001:db8::2
	wait_until "$DEADLINE" eval 'saquery -C sim1 -g | grep -q ff12:601b:ffff::1:ff00:3'
	fabric_works
}

# busy NODE PATTERN: some QP that matches has sent a hundred packets.
busy() {
	grep -Eq "$2.* sent=[0-9]{3}" "$DEBUG/sim$1/qps"
}

hca_is_unplugged_under_traffic() {
	defer fabric_works
	defer set_mode datagram 1 2
	defer lab-hca 2
	defer link 2 up
	set_mode connected 1 2
	on 1 ping -q -i 0.02 -s 20000 192.0.2.2 &
	on 3 ping -q -i 0.05 192.0.2.2 &
	on 2 ibv_rc_pingpong -d sim2 --events --iters 100000000 &
	wait_until "$DEADLINE" listens 2 18515
	on 1 ibv_rc_pingpong -d sim1 --events --iters 100000000 192.0.2.2 &
	wait_until "$DEADLINE" busy 2 'type=RC .* owner=kernel'
	wait_until "$DEADLINE" busy 2 'type=RC .* owner=user'
	echo 'delay ms=600000 class=sa attr=1' >"$CONFIG/sim2/faults"
	expect_fail saquery -C sim2 -t 100 ClassPortInfo

	rmdir "$CONFIG/sim2"
	[[ ! -e /sys/class/infiniband/sim2 ]] || fail "the device is still there"
	expect_fail ip -n node2 link show ib2
	wait_until "$DEADLINE" pings 3 192.0.2.1

	lab-hca 2
	expect_eq "$(./reach 1 0xffff 2 0xffff)" "ud=1 rc=1"
	wait_until "$DEADLINE" pings 2 192.0.2.1
}

ktap_main link_goes_down_and_up only_a_subnet_manager_makes_a_port_active \
	multicast_recovers_after_a_restart hca_is_unplugged_under_traffic
