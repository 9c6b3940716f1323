#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `ibaccord run`: the command, its likeness to rdma_cm, and what a stock program gains by it.
# CALL_SEEDS and FIRST_SEED choose the sequences of calls.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$(realpath "$0")")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"
# shellcheck source=lose.sh
. "$here/lose.sh"
# shellcheck source=run-lib.sh
. "$here/run-lib.sh"
PATH=$here:$PATH
RPING=(stdbuf -oL rping -c -a "$SERVER" -C 1 -v)

the_status_and_signals_are_the_programs() {
	# shellcheck disable=SC2016
	start it 1 ibaccord run sh -c 'echo "$$ $*"; exit 7' sh --strict --json --help
	ends it 7
	expect_eq "$(<"$TMP/it")" "${pids[it]} --strict --json --help"
	expect_eq "$(ibaccord run grep '^Sig[BI]' /proc/self/status)" "$(grep '^Sig[BI]' /proc/self/status)"
	expect_eq "$(trap '' PIPE && ibaccord run grep ^SigI /proc/self/status)" \
		"$(trap '' PIPE && grep ^SigI /proc/self/status)"
}

what_cannot_be_run_is_explained() {
	refuses 127 'no-such-program.*not found' run no-such-program
	refuses 127 'No such file' run ./no-such-program
	refuses 126 'Permission denied' run /etc/passwd
	refuses 126 'statically linked' run busybox true
	refuses 126 'another architecture' run "$here/compat"
	install -m 4755 /usr/bin/true "$TMP/setuid"
	refuses 126 setuid run "$TMP/setuid"
	refuses 2 'expected at most 49 days' run --keepalive 5000000 true
}

it_can_be_named_in_ld_preload() {
	on client
	server rping -s -a "$SERVER"
	start client 1 env LD_PRELOAD="$(ibaccord run printenv LD_PRELOAD)" "${RPING[@]}"
	prints client rdma-ping-0
	carried REQ
}

a_connect_waits_only_if_asked() {
	on client
	side client rping -c -a "$SERVER" -C 1
	prints client.err 'RDMA_CM_EVENT_REJECTED, error 8'

	: >"$INSTANCE/trace"
	start client 1 ibaccord run --wait "${RPING[@]}"
	# shellcheck disable=SC2016
	wait_until 60 eval '(($(grep -c "message=REQ " "$INSTANCE/trace") > 1))'
	side server rping -s -a "$SERVER"
	prints client rdma-ping-0
}

xrc_goes_to_rdma_cm() {
	on neither
	start server 2 ibaccord run --verbose rdma_xserver -c x
	prints server.err 'listens through rdma_cm: RDMA_PS_IB is carried only for RC'
	start strict 2 ibaccord run --strict rdma_xserver -c x -p 7472
	wait_until 60 has_ended strict
	complains strict 'may not listen through rdma_cm under --strict.*Operation not supported'
}

af_ib_goes_to_rdma_cm() {
	local gids=(/sys/class/infiniband/sim{1,2}/ports/1/gids/0) options=(-f gid -P ib)

	on neither
	start server 2 ibaccord run --verbose ucmatose "${options[@]}" -b "$(<"${gids[1]}")"
	prints server.err 'listens through rdma_cm: it has an AF_IB address'
	start strict 2 ibaccord run --strict ucmatose "${options[@]}" -b "$(<"${gids[0]}")"
	wait_until 60 has_ended strict
	complains strict 'may not listen through rdma_cm under --strict.*Operation not supported'
}

calls_give_what_they_do_on_stock() {
	local seeds=${CALL_SEEDS:-6} name
	local calls=(rdmacm_calls "${FIRST_SEED:-1}" "$seeds" 200)

	on both
	know_each_other
	"${calls[@]}" >"$TMP/stock" || fail "on stock: $(tail -n 30 "$TMP/stock")"
	ibaccord run --strict "${calls[@]}" >"$TMP/ours" || echo failed >>"$TMP/ours"
	diff -F '^seed' -U 12 "$TMP/stock" "$TMP/ours" >"$TMP/diff" || fail "$(head -n 200 "$TMP/diff")"
	carried REQ
	for name in CONNECT_REQUEST ESTABLISHED REJECTED DISCONNECTED; do
		has_printed ours "RDMA_CM_EVENT_$name"
	done
	note "$(grep -cE '^[0-9] \w+: ' "$TMP/ours") calls, $(grep -c ' gets ' "$TMP/ours") events"
}

a_process_behaves() {
	local run=()

	on "$1"
	know_each_other
	! is_ours client || run=(ibaccord run --strict)
	ip netns exec node1 env -u KTAP_ONLY "${run[@]}" rdmacm_process
	carried REQ
}

the_connections_can_be_shown() {
	on both
	server rping -s -a "$SERVER"
	side client rping -c -a "$SERVER" -v
	prints client rdma-ping-0
	kill -STOP "${pids[client]}"
	expect_match "$(ip netns exec node1 ibaccord show)" "to $SERVER:7174 +up .* rping"
}

counter() {
	ibaccord show --json counters | jq ".$1"
}

has_counted() {
	(($(counter "$1") >= $2))
}

a_server_learns_that_its_idle_client_has_died() {
	on both
	IBACCORD_KEEPALIVE=3 server rping -s -a "$SERVER"
	side client rping -c -a "$SERVER" -v
	prints client rdma-ping-0
	kill -STOP "${pids[client]}"
	# A peer that has never answered a probe is not judged.
	wait_until 60 has_counted probes $(($(counter probes) + 3))
	lose_everything
	prints server.err 'DISCONNECT EVENT'
}

path_queries() {
	awk '/class=0x03 attr=0x0035/ { sub(/.*sent=/, ""); sum += $1 } END { print sum + 0 }' \
		/sys/kernel/debug/ibdevsim/sim1/mads
}

a_thousand_connections_make_one_path_query() {
	local count=1000 before

	[[ $LAB_KERNEL == stock ]] || count=100
	on client
	server accord-bench-pairs listen 7702 "$count" $((0x200000))
	# IPoIB has a query of its own.
	know_each_other
	before=$(path_queries)
	side client accord-bench-pairs call 7702 "$count" $((0x200000))
	wait_until 120 has_printed client up
	expect_eq "$(($(path_queries) - before))" 1 "path queries"
}

mckey_receives_again_after_the_sm_restarts() {
	local before

	before=$(counter rejoins)
	on server
	side server mckey -m 239.1.3.2 -b "$SERVER"
	prints server 'joined dgid'
	lab-opensm
	wait_until 120 has_counted rejoins $((before + 1))
	start talker 1 ibaccord send 239.1.3.2 --dev ib1 --rdma-udp --count 100000 --interval 0.1
	ends server 0
	has_printed server 'data transfers complete'
}

# This is the last test, since a module that is loaded again is not traced.
a_missing_module_is_explained() {
	local preload

	preload=$(ibaccord run printenv LD_PRELOAD)
	defer modprobe ib_accord
	wait_until 60 rmmod ib_accord
	refuses 125 'modprobe ib_accord' run true

	on neither
	server rping -s -a "$SERVER"
	start client 1 env LD_PRELOAD="$preload" "${RPING[@]}"
	prints client rdma-ping-0
	complains client 'going on with rdma_cm.*modprobe ib_accord'
}

tests=(the_status_and_signals_are_the_programs what_cannot_be_run_is_explained
	it_can_be_named_in_ld_preload a_connect_waits_only_if_asked
	xrc_goes_to_rdma_cm calls_give_what_they_do_on_stock 'a_process_behaves '{neither,both}
	the_connections_can_be_shown a_server_learns_that_its_idle_client_has_died)
[[ $LAB_FABRIC == roce ]] || tests+=(af_ib_goes_to_rdma_cm
	a_thousand_connections_make_one_path_query mckey_receives_again_after_the_sm_restarts)
start_tracing
ktap_main "${tests[@]}" a_missing_module_is_explained
