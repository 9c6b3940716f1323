#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `ibaccord bench` does the work that it reports.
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
	local before ends

	before=$(established)
	start server 2 ibaccord bench --json --listen --port 7000 --connections "$1" "${@:3}"
	start client 1 ibaccord bench --json node2 --port 7000 --connections "$1" "${@:3}"
	ends client 0
	ends server 0
	shows server bench .connections "$1"
	shows client bench '.exchanges, .us_per_connection > 0' "$2,true"
	# Both ends count, and so do the first and the last connection. The server leaves at the first
	# DREQ, which may overtake the last connection's RTU, so that end need not have come up.
	ends=$((2 * ($2 + 2)))
	expect_match $(($(established) - before)) "^($((ends - 1))|$ends)\$"
}

bench_says_what_is_amiss() {
	refuses 2 'required' bench --port 7000
	refuses 2 '0..=256' bench --listen --port 7000 --workers 257
	refuses 2 'connections' bench node2 --port 7000
	refuses 1 'nobody at the peer|did not answer' bench node2 --port 7000 --connections 1 --deadline 2
	start server 2 ibaccord bench --listen --port 7000 --connections 5 --no-qp
	start client 1 ibaccord bench node2 --port 7000 --connections 6 --no-qp --deadline 10
	ends server 1
	complains server 'makes 6 connections, and we expect 5'
	ends client 1
	expect_eq "$(<"$TMP/client")" '' "the client's result"
}

ktap_main "bench 300 300 --no-qp" "bench 40 3 --lanes 16" "bench 100 100 --workers 4" \
	bench_says_what_is_amiss
