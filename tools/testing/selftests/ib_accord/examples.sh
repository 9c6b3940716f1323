#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The programs of tools/examples, run by an ordinary user.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"
# shellcheck source=lose.sh
. "$here/lose.sh"

# mesh PREFIX [RANKS]: accord for the program in Rust, and accord-c for that in C. Likewise for retry.
mesh() {
	local rank size=${2:-4} peers=(192.0.2.1:7000 192.0.2.2:7000 192.0.2.1:7001 192.0.2.2:7001)

	for ((rank = 0; rank < size; rank++)); do
		start "rank$rank" $((rank % 2 + 1)) "$1-mesh" "$rank" "${peers[@]:0:size}"
	done
	for ((rank = 0; rank < size; rank++)); do
		ends "rank$rank" 0
		expect_eq "$(sort "$TMP/rank$rank")" \
			"$(seq -f 'hello from rank %g' 0 $((size - 1)) | grep -v "$rank")"
	done
}

# Rank 1 is a server that disconnects at once.
a_mesh_names_a_rank_that_leaves() {
	start server 2 accord-c-retry serve '*:7000' ''
	start rank0 1 accord-c-mesh 0 192.0.2.{1,2}:7000
	ends rank0 1
	complains rank0 'rank 1 left before it said hello'
}

# rxe sends no ACK if its QP goes to ERR right after a receive. Here node 1 never gets one.
a_mesh_ends_without_its_last_ack() {
	lose_acks
	mesh "$1" 2
}

publish() {
	ip netns exec node2 "${NOBODY[@]}" "$@" 239.1.2.3:7000 "${NETDEV}2" <<<'IBM 99.5'
}

# Each language receives from the other.
feed() {
	start reader 1 accord-feed receive 239.1.2.3:7000 "${NETDEV}1" 1
	keep_sending reader publish accord-c-send
	expect_eq "$(<"$TMP/reader")" 'IBM 99.5'
	start reader 1 accord-c-receive 239.1.2.3:7000 "${NETDEV}1" 1
	keep_sending reader publish accord-feed send
	expect_eq "$(<"$TMP/reader")" 'IBM 99.5'
}

retry() {
	local port=7000

	[[ $1 == accord ]] || port='*:7000'
	start server 2 "$1-retry" serve "$port" sesame
	start client 1 "$1-retry" call node2:7000 barley
	ends client 0
	expect_match "$(<"$TMP/client")" $'^refused[^\n]*trying ("sesame"|the server.s key)\nup$'
	wait_until 60 has_printed server up
	expect_match "$(<"$TMP/server")" $'^refusing( "barley")?\nup$'
}

in_a_reactor() {
	start one 1 accord-async node2:7000 'from one'
	start two 2 accord-async node1:7000 'from two'
	ends one 0
	ends two 0
	expect_eq "$(<"$TMP/one"), $(<"$TMP/two")" 'from two, from one'
}

a_write_with_the_rkey_in_private_data() {
	start one 1 accord-c-write node2:7000 'from one'
	start two 2 accord-c-write node1:7000 'from two'
	ends one 0
	ends two 0
	expect_eq "$(<"$TMP/one"), $(<"$TMP/two")" 'from two, from one'
}

a_server_has_printed() {
	has_printed server "$1" || has_printed twin "$1"
}

an_epoll_server_with_workers() {
	start server 2 accord-c-server '*:7000'
	start twin 2 accord-c-server '*:7000'
	wait_until 60 has_printed server listening
	wait_until 60 has_printed twin listening
	start one 1 accord-c-client node2:7000 a b c
	start two 2 accord-c-client node2:7000 'x y' z
	ends one 0
	ends two 0
	expect_eq "$(<"$TMP/one"), $(<"$TMP/two")" $'A\nB\nC, X Y\nZ'
	wait_until 60 a_server_has_printed 'has left after 3 answers'
	wait_until 60 a_server_has_printed 'has left after 2 answers'
	kill -TERM "${pids[server]}" "${pids[twin]}"
	ends server 0
	ends twin 0
}

a_feed_on_a_qp_of_its_own() {
	start reader 1 accord-c-feed 239.1.2.3:7000 "${NETDEV}1" 2
	keep_sending reader publish accord-c-send
	expect_eq "$(<"$TMP/reader")" $'IBM 99.5\nIBM 99.5'
}

# The guest's half of scripts/try.
a_program_builds_with_pkg_config() {
	local status=0

	cat >"$TMP/mine.c" <<-'END'
		#include <ibaccord.h>
		#include <stdio.h>
		int main(int argc, char **argv)
		{
			fputs(argv[1], argc > 2 ? stderr : stdout);
			return ibaccord_close(ibaccord_open(NULL)) ? 1 : 3 * (argc > 2);
		}
	END
	lab-try "$TMP/mine.c" -- '{rank} {node} {peer}' -- it fails >"$TMP/out" 2>"$TMP/err" || status=$?
	expect_eq "$status $(<"$TMP/out")" '3 node1: 0 1 node2'
	expect_match "$(<"$TMP/err")" $'^node2: it\n.*node2 ended with status 3$'
}

on_roce=()
[[ $LAB_FABRIC == ib ]] || on_roce=('a_mesh_ends_without_its_last_ack '{accord,accord-c})
ktap_main {mesh,retry}' '{accord,accord-c} feed in_a_reactor a_write_with_the_rkey_in_private_data \
	an_epoll_server_with_workers a_feed_on_a_qp_of_its_own a_program_builds_with_pkg_config \
	a_mesh_names_a_rank_that_leaves "${on_roce[@]}"
