#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The programs of tools/examples, run by an ordinary user.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"

# mesh PREFIX: accord for the program in Rust, and accord-c for that in C. Likewise for retry.
mesh() {
	local rank peers=(192.0.2.1:7000 192.0.2.2:7000 192.0.2.1:7001 192.0.2.2:7001)

	for rank in 0 1 2 3; do
		start "rank$rank" $((rank % 2 + 1)) "$1-mesh" "$rank" "${peers[@]}"
	done
	for rank in 0 1 2 3; do
		ends "rank$rank" 0
		expect_eq "$(sort "$TMP/rank$rank")" "$(seq -f 'hello from rank %g' 0 3 | grep -v "$rank")"
	done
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

ktap_main {mesh,retry}' '{accord,accord-c} feed in_a_reactor
