#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The programs of tools/examples, run by an ordinary user.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"

mesh() {
	local rank peers=(192.0.2.1:7000 192.0.2.2:7000 192.0.2.1:7001 192.0.2.2:7001)

	for rank in 0 1 2 3; do
		start "rank$rank" $((rank % 2 + 1)) accord-mesh "$rank" "${peers[@]}"
	done
	for rank in 0 1 2 3; do
		ends "rank$rank" 0
		expect_eq "$(sort "$TMP/rank$rank")" "$(seq -f 'hello from rank %g' 0 3 | grep -v "$rank")"
	done
}

publish() {
	ip netns exec node2 "${NOBODY[@]}" accord-feed send 239.1.2.3:7000 "${NETDEV}2" <<<'IBM 99.5'
}

feed() {
	start reader 1 accord-feed receive 239.1.2.3:7000 "${NETDEV}1" 1
	keep_sending reader publish
	expect_eq "$(<"$TMP/reader")" 'IBM 99.5'
}

retry() {
	start server 2 accord-retry serve 7000 sesame
	start client 1 accord-retry call node2:7000 barley
	ends client 0
	expect_eq "$(<"$TMP/client")" $'refused with "barley", so trying "sesame"\nup'
	wait_until 60 has_printed server up
	expect_eq "$(<"$TMP/server")" $'refusing "barley"\nup'
}

ktap_main mesh feed retry
