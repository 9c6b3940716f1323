#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `ibaccord bench` does the work that it reports, and `ibaccord doctor` finds what is wrong.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"

established() {
	ibaccord show --json counters | jq .established
}

# bench PAIRS EXCHANGES OPTION...
bench() {
	local before

	before=$(established)
	start server 2 ibaccord bench --json --listen --port 7000 --connections "$1" "${@:3}"
	start client 1 ibaccord bench --json node2 --port 7000 --connections "$1" "${@:3}"
	ends client 0
	ends server 0
	shows server bench .connections "$1"
	shows client bench '.exchanges, .us_per_connection > 0' "$2,true"
	# Both ends count, and so do the first and the last connection.
	expect_eq $(($(established) - before)) $((2 * ($2 + 2)))
}

bench_says_what_is_amiss() {
	refuses 2 'required' bench --port 7000
	refuses 2 'connections' bench node2 --port 7000
	refuses 1 'nobody at the peer|did not answer' bench node2 --port 7000 --connections 1 --deadline 2
	start server 2 ibaccord bench --listen --port 7000 --connections 5 --no-qp
	start client 1 ibaccord bench node2 --port 7000 --connections 6 --no-qp --deadline 10
	ends server 1
	complains server 'makes 6 connections, and we expect 5'
	ends client 1
	expect_eq "$(<"$TMP/client")" '' "the client's result"
}

# troubles NAME: the checks that are not ok.
troubles() {
	jq -r 'select(.status != "ok") | "\(.status) \(.message): \(.fix)"' "$TMP/$1"
}

doctor_passes_a_good_host() {
	start doctor 1 ibaccord doctor --json
	ends doctor 0
	expect_eq "$(troubles doctor)" ''
	has_printed doctor "${DEVICE}1 port 1 is active"
}

doctor_says_what_to_fix() {
	if [[ $LAB_FABRIC == ib ]]; then
		defer ip -n node1 link set ib1 type ipoib umcast 0
		ip -n node1 link set ib1 type ipoib umcast 1
	fi
	start limited 1 prlimit --memlock=65536 ibaccord doctor --json
	ends limited 0
	expect_match "$(troubles limited)" 'warning only 64 KiB may be locked: raise memlock'
	[[ $LAB_FABRIC == roce ]] || expect_match "$(troubles limited)" 'warning ib1 has umcast set'

	defer modprobe ib_accord
	rmmod ib_accord
	start unloaded 1 ibaccord doctor --json
	ends unloaded 1
	expect_match "$(troubles unloaded)" '^fault not loaded: run .modprobe ib_accord'
}

ktap_main "bench 300 300 --no-qp" "bench 40 3 --lanes 16" bench_says_what_is_amiss \
	doctor_passes_a_good_host doctor_says_what_to_fix
