# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Starts stock programs with or without `ibaccord run`, and asks the module's trace what it carried.

INSTANCE=/sys/kernel/tracing/instances/ib_accord_run
SERVER=192.0.2.2
# What goes in front of a side's command.
wrapper=()

# Once for a script, since it is slow.
start_tracing() {
	mkdir "$INSTANCE"
	trap 'rmdir "$INSTANCE"' EXIT
	echo 1 >"$INSTANCE/events/ib_accord/ib_accord_cm_send/enable"
	echo 1 >"$INSTANCE/events/ib_accord/ib_accord_state/enable"
}

# on SIDES: says who is ours in this test: client, server, both or neither.
on() {
	sides=$1
	: >"$INSTANCE/trace"
}

# If a neighbour answers before the RDMA core has queued its request, rdma_cm waits out its timeout.
know_each_other() {
	wait_until 60 ip netns exec node1 ping -q -c1 -W1 "$SERVER"
	wait_until 60 ip netns exec node1 ping -q -c1 -W1 2001:db8::2
	wait_until 60 ip netns exec node2 ping -q -c1 -W1 192.0.2.1
	wait_until 60 ip netns exec node2 ping -q -c1 -W1 2001:db8::1
} >/dev/null

is_ours() {
	[[ $sides == both || $sides == "$1" ]]
}

# side client|server COMMAND...
side() {
	local node=1 run=()

	[[ $1 == client ]] || node=2
	! is_ours "$1" || run=(ibaccord run --strict --verbose --)
	start "$1" "$node" "${wrapper[@]}" "${run[@]}" stdbuf -oL "${@:2}"
}

is_listening() {
	if is_ours server; then
		has_printed server.err 'listens through ib_accord'
	else
		[[ $(ip netns exec node2 rdma resource show cm_id) == *"state LISTEN"* ]]
	fi
}

server() {
	side server "$@"
	wait_until 120 is_listening
}

# tcp_server PORT COMMAND...: one that is first called by TCP.
tcp_server() {
	side server "${@:2}"
	wait_until 120 eval "[[ \$(ss -N node2 -Hltn sport $1) ]]"
}

client() {
	side client "$@"
	ends client 0
}

# prints NAME TEXT: for a program whose ending is a race on stock too. rping's threads race with
# each other, and rxe sends no ACK from a QP that has gone to ERR since the completion.
prints() {
	wait_until 120 has_printed "$@"
}

# carried REQ|SIDR_REQ: the module has sent the requests, and the replies, of just the sides that are ours.
carried() {
	local -A messages=([client]=$1 [server]=${1%Q}P)
	local side sent

	for side in client server; do
		# The Service IDs of rdma_cm's port spaces are short, and a probe's is not.
		sent=$(grep -cE "message=${messages[$side]} service_id=0x0*[0-9a-f]{5,7} " "$INSTANCE/trace") || :
		if is_ours "$side"; then
			((sent)) || fail "the module has sent nothing for the $side"
		else
			expect_eq "$sent" 0 "the module's messages for the $side"
		fi
	done
}
